"""Read LightGBM's Booster and LGBMRegressor."""

from dataclasses import replace
from typing import Any

import lightgbm
import numpy as np

from qrf_conformance.auditing.bundle import (
    BINS,
    OUTPUTS,
    ROWS,
    SEARCH,
    TARGETS,
    Answers,
    Bundle,
    Ensemble,
    Live,
    NotCovered,
    reasons,
)
from qrf_conformance.core.arrays import reals
from qrf_conformance.core.tables import Sparse, Table
from qrf_conformance.judges.losses import Loss
from qrf_conformance.libraries.common.reading import (
    SEVERAL_OUTPUTS,
    Unsupported,
    shares,
    some_rounds,
    unfitted,
)
from qrf_conformance.libraries.common.training import Training
from qrf_conformance.libraries.lightgbm import LIVE
from qrf_conformance.libraries.lightgbm.bins import bins_of, matrix
from qrf_conformance.libraries.lightgbm.fitting import (
    settings_of,
    with_bins,
    with_features,
    with_rounds,
    with_tree_count,
)
from qrf_conformance.libraries.lightgbm.history import History
from qrf_conformance.libraries.lightgbm.parameters import Config
from qrf_conformance.libraries.lightgbm.rules import Percentage, loss_of
from qrf_conformance.libraries.lightgbm.text import ZERO, Text, missing_types, recorded, tree_of

GROWTH = (ROWS, TARGETS, BINS)
REFITTED = (
    "refit mixed each leaf with an older value, which the model does not keep: "
    "audit the model from before refit"
)
ELSEWHERE = "a GPU or several machines round and sample in their own way: refit on one CPU"
ZEROS = (
    "with zero_as_missing, LightGBM may not part zeros from the rest of a feature that has both "
    "signs or a constraint: use NaN for missing values"
)
UNSMOOTHED = "at cat_smooth=0, a category with no rows has no place in the order: refit with more"
DART_SIGNS = "DART's rounding may have turned the sign of a residual near zero: refit with gbdt"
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
    header, blocks, parameters = Text.of(booster)
    if not blocks:
        raise unfitted(model)
    if header["num_tree_per_iteration"] != "1":
        raise NotCovered(SEVERAL_OUTPUTS)
    trees, objective = [tree_of(block) for block in blocks], header.get("objective", "custom")
    used = booster.best_iteration if 0 < booster.best_iteration < len(trees) else None
    if "average_output" in header:
        trees = [tree._replace(value=tree.value / (used or len(trees))) for tree in trees]
    zeros = parameters.get("zero_as_missing") == parameters.get("use_missing") == "1" or any(
        (missing_types(block) == ZERO).any() for block in blocks
    )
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


def _signed_root(values: Any) -> Any:
    return np.sign(values) * np.sqrt(np.abs(values))


def _asked(rows: Table) -> Table:
    """LightGBM reads a tiny value as zero only in a dense row."""
    return LIVE.routing.read(rows) if isinstance(rows, Sparse) else rows


def _live(model: Any, ensemble: Ensemble, text: Text, training: Training) -> Live:
    booster, n_trees = _booster(model), len(ensemble.trees)
    first_leaf = np.array([len(tree.left) // 2 for tree in ensemble.trees])
    rooted = text.header.get("objective", "").endswith(" sqrt")
    rounds = () if "average_output" in text.header else some_rounds(n_trees)

    def predict(X: Any, **options: Any) -> Any:
        return (_signed_root if rooted else np.asarray)(model.predict(X, **options))

    def answer(queries: Table, sample: int) -> Answers:
        X = training.as_given(_asked(queries))
        importances = {kind: booster.feature_importance(kind, -1) for kind in ("split", "gain")}
        if model is not booster:
            importances[model.importance_type] = model.feature_importances_
        leaves = booster.predict(X, num_iteration=-1, pred_leaf=True).reshape(-1, n_trees)
        return Answers(
            leaves=(leaves + first_leaf).T,
            predictions=predict(X),
            staged={count: predict(X, num_iteration=count) for count in rounds},
            importances={"cuts": importances["split"], "penalised": shares(importances["gain"])},
        )

    def route(at: int, X: Table) -> Any:
        leaves = booster.predict(
            matrix(_asked(X)), start_iteration=at, num_iteration=1, pred_leaf=True
        )
        return leaves.ravel() + first_leaf[at]

    return Live(answer, route)


def bundle(model: Any, ensemble: Ensemble, training: Training) -> Bundle:
    booster = _booster(model)
    text = Text.of(booster)
    if not text.parameters:
        raise NotCovered(
            "the model's text has lost its parameters: audit the model as it was saved"
        )
    config = Config(model, booster, text.parameters)
    if "refit_decay_rate" in config.given:
        raise NotCovered(REFITTED)
    zeros = ensemble.profile.missing_value is not None
    if zeros and ensemble.categorical:
        raise NotCovered("zero is a missing number, but a category too: use NaN for missing values")
    bins = bins_of(booster, ensemble, text.header["feature_infos"].split(), config, training.table)
    history = History(booster, text, config, ensemble, X := bins.seen(training.table))
    roots = {counts[0] for counts in history.counts[history.inherited :] if len(counts) > 1}
    one_sided = history.sampling == "goss"
    if len(roots) == 1 and not history.sampling:
        training.match_rows(int(*roots))

    objective, *options = text.header.get("objective", "custom").split()
    y, weight = training.y.astype(np.float32), training.weight.astype(np.float32)
    y, weighted = _signed_root(y) if "sqrt" in options else y, bool((weight != 1).any())
    loss = loss_of(objective, config, weighted)
    if isinstance(loss, Percentage):
        weight = weight * loss.relative(y)
    settings = settings_of(config, bins, loss or Loss(), X)
    refits, curved = settings.loss.refits, np.ndim(settings.loss.curvature(reals(y), np.zeros(1)))
    both_signs = any(each.least < 0 < each.greatest for each in bins.mappers.values())
    outside = "the specification does not cover"
    method = config.written["monotone_constraints_method"]
    found = training.bundle(
        ensemble,
        profile=replace(
            ensemble.profile, threshold="random" if config["extra_trees"] else "bin_edge"
        ),
        X=X,
        y=reals(y),
        sample_weight=reals(weight),
        settings=settings,
        model=_live(model, ensemble, text, training),
        not_checked=reasons(
            (ensemble.unread and "sqrt" not in options, [OUTPUTS], ensemble.unread),
            (loss is None, [TARGETS], f"{outside} the objective {objective}: use a regression one"),
            (
                settings.monotone and method != "basic",
                [TARGETS],
                f"{outside} the {method} method of monotone constraints: refit with basic",
            ),
            (
                config["path_smooth"] and (weighted or one_sided or (curved and not refits)),
                [TARGETS],
                f"{outside} path_smooth on rows of unequal curvature or weight: refit without it",
            ),
            (
                one_sided and refits and (weighted or objective == "mape"),
                [TARGETS],
                f"{outside} GOSS with weighted percentiles: refit with bagging",
            ),
        ),
        assumed=reasons(
            (config.written["device_type"] != "cpu", GROWTH, ELSEWHERE),
            (config["num_machines"] > 1, GROWTH, ELSEWHERE),
            (
                zeros and (both_signs or settings.monotone),
                [SEARCH],
                ZEROS,
            ),
            (bins.categorical and config["cat_smooth"] <= 0, [SEARCH], UNSMOOTHED),
            (history.dropouts and refits, [TARGETS], DART_SIGNS),
        ),
    )
    found = with_features(with_bins(config.account(found), bins), history, bins)
    return with_tree_count(with_rounds(found, history), history)
