"""LightGBM's Booster and LGBMRegressor, read from the text form of the model."""

import re
from typing import Any

import lightgbm
import numpy as np

from qrf_conformance.auditing.bundle import (
    LOSS,
    ROWS,
    SEARCH,
    Answers,
    Bundle,
    Live,
    NotCovered,
    Settings,
    exclusions,
)
from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.trees import Tree
from qrf_conformance.libraries.common.training import (
    BINNED,
    CATEGORIES,
    MONOTONE,
    SEVERAL_OUTPUTS,
    UNKNOWN_ROWS,
    Training,
    flat_tree,
    shares,
    some_rounds,
    unfitted,
    unsupported,
)
from qrf_conformance.libraries.lightgbm import PROFILES

ESTIMATED_FLOOR = "the search is binned, and its leaf floor is estimated from the weights"
SIX_DIGITS = 5e-6  # the relative error of a number in the text
# Settings that change leaf values or gains when they are not zero.
PENALTIES = (
    "lambda_l1",
    "max_delta_step",
    "path_smooth",
    "use_quantized_grad",
    "cegb_penalty_split",
)


def read(model: Any, training: Training) -> Bundle:
    if not isinstance(model, lightgbm.Booster | lightgbm.LGBMRegressor):
        raise unsupported(model, "LightGBM's LGBMRegressor or Booster")
    if isinstance(model, lightgbm.LGBMRegressor) and not model.__sklearn_is_fitted__():
        raise unfitted(model)
    booster = getattr(model, "booster_", model)
    training.match(booster.num_feature(), booster.feature_name())
    text, _, tail = booster.model_to_string().partition("end of trees")
    header, *blocks = (dict(re.findall(r"(?m)^(\w+)=(.*)", b)) for b in text.split("\nTree="))
    given = dict(re.findall(r"(?m)^\[(\w+): (.*)\]", tail))
    if not blocks:
        raise unfitted(model)
    for applies, reason in (
        (header["num_tree_per_iteration"] != "1", SEVERAL_OUTPUTS),
        (any(block["num_cat"] != "0" for block in blocks), CATEGORIES),
        (given["linear_tree"] == "1", "the specification does not cover linear trees"),
        (given["zero_as_missing"] == "1", "zeros are missing values (zero_as_missing)"),
    ):
        if applies:
            raise NotCovered(reason)

    not_checked = _not_checked(header, blocks, given, training)
    # LightGBM folds its start into the first tree, where the leaf values test it.
    base = 0.0
    if given["boost_from_average"] == "1" and "leaf values" not in not_checked:
        base = float(np.average(_narrowed(training.y), weights=_narrowed(training.weight)))
    trees = [_tree(block, base if at == 0 else 0.0) for at, block in enumerate(blocks)]
    first_leaf = np.array([int(block["num_leaves"]) - 1 for block in blocks])
    rate, l2 = (_setting(booster, given, name) for name in ("learning_rate", "lambda_l2"))
    raw = header.get("objective") != "regression"

    def answer(queries: Floats, sample: int) -> Answers:
        return Answers(
            leaves=(
                booster.predict(queries, pred_leaf=True).reshape(-1, len(trees)) + first_leaf
            ).T,
            predictions=model.predict(queries, raw_score=raw),
            staged={
                rounds: model.predict(queries, raw_score=raw, num_iteration=rounds)
                for rounds in some_rounds(len(trees))
            },
            importances=shares(booster.feature_importance("gain")),
        )

    def route(at: int, X: Floats) -> Any:
        leaves = booster.predict(X, start_iteration=at, num_iteration=1, pred_leaf=True)
        return leaves.ravel() + first_leaf[at]

    return Bundle(
        library=f"LightGBM {lightgbm.__version__} {type(model).__name__}",
        profile=PROFILES["lightgbm"],
        kind="booster",
        X=training.X,
        y=training.y,
        sample_weight=training.weight,
        trees=trees,
        settings=Settings(
            max_depth=int(given["max_depth"]) if int(given["max_depth"]) > 0 else None,
            min_samples_leaf=int(given["min_data_in_leaf"]),
            min_gain=float(given["min_gain_to_split"]),
            learning_rate=rate,
            l2_regularization=l2,
        ),
        model=Live(answer, route),
        base=base,
        node_weights=[_node_weights(block, training) for block in blocks],
        setting_error=SIX_DIGITS if _looks_rounded(rate) or _looks_rounded(l2) else 0.0,
        not_checked=not_checked,
    )


def _narrowed(values: Floats) -> Floats:
    return values.astype(np.float32).astype(np.float64)


def _setting(booster: Any, given: dict[str, str], name: str) -> float:
    """The text has six digits; the parameters have them all, under one of many aliases."""
    exact = [value for value in booster.params.values() if isinstance(value, float)]
    return next((value for value in exact if f"{value:g}" == given[name]), float(given[name]))


def _looks_rounded(setting: float) -> bool:
    """A model loaded from a file has only the text, where 0.1 is whole but 0.0333333 is not."""
    return float(f"{setting:.6g}") == setting != float(f"{setting:.3g}")


def _numbers(block: dict[str, str], *keys: str) -> Floats:
    return np.array(" ".join(block.get(key, "") for key in keys).split(), dtype=np.float64)


def _tree(block: dict[str, str], base: float) -> Tree:
    """Cuts keep their numbers, and leaf k, which LightGBM calls ~k, follows them."""
    value = _numbers(block, "leaf_value") - base
    n_cuts = len(value) - 1
    feature, threshold, left, right = (
        np.pad(_numbers(block, key), (0, len(value)))
        for key in ("split_feature", "threshold", "left_child", "right_child")
    )
    left, right = (np.where(child < 0, n_cuts - child - 1, child) for child in (left, right))
    leaf = np.arange(len(feature)) >= n_cuts
    return flat_tree(leaf, feature, threshold, left, right, np.pad(value, (n_cuts, 0)))


def _node_weights(block: dict[str, str], training: Training) -> Floats:
    if block["num_leaves"] == "1":  # nothing is recorded for a tree that was not split
        return np.array([training.weight.sum()])
    return _numbers(block, "internal_weight", "leaf_weight")


def _not_checked(
    header: dict[str, str], blocks: list[dict[str, str]], given: dict[str, str], training: Training
) -> dict[str, str]:
    objective = header.get("objective", "custom")
    bagged = float(given["bagging_fraction"]) < 1 and int(given["bagging_freq"]) > 0
    rates = {block["shrinkage"] for block in blocks[1:] if block["num_leaves"] != "1"}
    penalties = [name for name in PENALTIES if float(given.get(name, 0))]
    penalties += [name for name in ("feature_contri", "forcedsplits_filename") if given[name]]
    on_targets = ("legal cuts", *LOSS)
    return exclusions(
        (given["boosting"] == "rf", ["boosting rounds"], "the trees are averaged"),
        (objective != "regression", ROWS, f"the objective is {objective}"),
        (given["boosting"] != "gbdt", ROWS, f"the boosting type is {given['boosting']}"),
        (bagged or given.get("data_sample_strategy") == "goss", ROWS, UNKNOWN_ROWS),
        (given.get("use_quantized_grad") == "1", ROWS, "the gradients are quantised"),
        (penalties, on_targets, f"the specification does not cover {', '.join(penalties)}"),
        (given["monotone_constraints"], on_targets, MONOTONE),
        (rates - {given["learning_rate"]}, on_targets, "the learning rate changed on the way"),
        (np.ptp(training.weight), ("legal cuts", *SEARCH), ESTIMATED_FLOOR),
        (given["forcedbins_filename"], ["thresholds"], "the bins were given"),
        (True, SEARCH, BINNED),
        (True, ["boosting start"], "it is part of the first tree's leaf values"),
    )
