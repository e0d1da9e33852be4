"""Read LightGBM's Booster and LGBMRegressor."""

from dataclasses import replace
from typing import Any

import lightgbm
import numpy as np

from qrf_conformance.auditing.bundle import (
    BINS,
    OUTPUTS,
    TARGETS,
    Answers,
    Bundle,
    Ensemble,
    Live,
    NotCovered,
    Settings,
    reasons,
)
from qrf_conformance.libraries.common.reading import SEVERAL_OUTPUTS, Unsupported, unfitted
from qrf_conformance.libraries.common.training import Training
from qrf_conformance.libraries.lightgbm import LIVE
from qrf_conformance.libraries.lightgbm.text import ZERO, Text, missing_types, recorded, tree_of

# The objective, as the text names it -> its link. Any other's is the identity.
LINKS = {
    "poisson": "log",
    "gamma": "log",
    "tweedie": "log",
    "cross_entropy": "logit",
    "binary sigmoid:1": "logit",
}


def _booster(model: Any) -> Any:
    if isinstance(model, lightgbm.Booster):
        return model
    if not isinstance(model, lightgbm.LGBMRegressor):
        raise Unsupported(model, "LightGBM's LGBMRegressor or Booster, such as one of cv's")
    if not model.__sklearn_is_fitted__():
        raise unfitted(model)
    return model.booster_


def _categorical(header: dict[str, str]) -> list[int]:
    """The text gives a number's range in brackets, and a category's codes without."""
    infos = header["feature_infos"].split()
    return [at for at, info in enumerate(infos) if info != "none" and not info.startswith("[")]


def ensemble(model: Any) -> Ensemble:
    """The start is part of the first tree. Trees that are averaged come divided by their number."""
    booster = _booster(model)
    header, blocks, _ = Text.of(booster)
    if not blocks:
        raise unfitted(model)
    if header["num_tree_per_iteration"] != "1":
        raise NotCovered(SEVERAL_OUTPUTS)
    trees, objective = [tree_of(block) for block in blocks], header.get("objective", "custom")
    used = booster.best_iteration if 0 < booster.best_iteration < len(trees) else None
    if "average_output" in header:
        trees = [tree._replace(value=tree.value / (used or len(trees))) for tree in trees]
    zeros = any((missing_types(block) == ZERO).any() for block in blocks)
    lists_zero = any(0 in codes for tree in trees for codes in (tree.categories or {}).values())
    own_link = objective.endswith(("sqrt", "_lambda")) or objective.startswith("binary")
    unread = reasons(
        (any(b.get("is_linear") == "1" for b in blocks), [""], "its leaves are linear models"),
        (own_link and objective not in LINKS, [""], f"{objective} has a link of its own"),
        (zeros and lists_zero, [""], "zero is a missing number, but a category too"),
    )
    return Ensemble(
        library=f"LightGBM {lightgbm.__version__} {type(model).__name__}",
        profile=replace(LIVE, missing_value=0.0) if zeros else LIVE,
        kind="booster",
        trees=trees,
        n_features=booster.num_feature(),
        link=LINKS.get(objective, "identity"),
        trees_used=used,
        unread=unread.get("", ""),
        takes_missing=True,
        columns=booster.feature_name(),
        categorical=_categorical(header),
        codes_categories=True,
        category_lists=booster.pandas_categorical or (),
        node_weights=[recorded(block, "weight") for block in blocks],
        node_counts=[recorded(block, "count") for block in blocks],
    )


def bundle(model: Any, ensemble: Ensemble, training: Training) -> Bundle:
    booster = _booster(model)
    first_leaf = np.array([len(tree.left) // 2 for tree in ensemble.trees])

    def route(at: int, X: Any) -> Any:
        leaves = booster.predict(X, start_iteration=at, num_iteration=1, pred_leaf=True)
        return leaves.ravel() + first_leaf[at]

    return training.bundle(
        ensemble,
        settings=Settings(),
        model=Live(lambda X, _: Answers(predictions=model.predict(training.as_given(X))), route),
        not_checked=reasons(
            (ensemble.unread, [OUTPUTS], ensemble.unread),
            (True, [TARGETS, BINS], "the settings of the fit are not read"),
        ),
    )
