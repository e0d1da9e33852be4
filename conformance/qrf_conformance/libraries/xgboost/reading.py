"""XGBoost's Booster and XGBRegressor, read from the JSON forms of the model and its settings."""

import json
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import xgboost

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
from qrf_conformance.core.arrays import Floats, Indices
from qrf_conformance.core.trees import Tree
from qrf_conformance.libraries.common.training import (
    BINNED,
    CATEGORIES,
    INTERACTIONS,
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
from qrf_conformance.libraries.xgboost import PROFILES

DELETED = 2**31 - 1  # the feature of a node that pruning has cut off
LOADED = "a model loaded from a file has lost its settings; pickle keeps them"
IDENTITY_LINKS = ("squarederror", "absoluteerror", "quantileerror", "pseudohubererror")


class Parsed(NamedTuple):
    tree: Tree
    weight: Floats
    number: Indices  # ours for each of XGBoost's, which counts deleted nodes too


def read(model: Any, training: Training) -> Bundle:
    wrapped = isinstance(model, xgboost.XGBRegressor)
    if not wrapped and not isinstance(model, xgboost.Booster):
        raise unsupported(model, "XGBoost's XGBRegressor or Booster")
    try:
        booster = model.get_booster() if wrapped else model
        training.match(booster.num_features(), booster.feature_names)
    except (xgboost.core.XGBoostError, AttributeError):  # NotFittedError is the second
        raise unfitted(model) from None
    config = json.loads(booster.save_config())["learner"]
    start = config["learner_model_param"]
    if config["gradient_booster"]["name"] != "gbtree":
        raise NotCovered(f"the booster is {config['gradient_booster']['name']}")
    if int(start["num_class"]) > 1 or int(start["num_target"]) > 1:
        raise NotCovered(SEVERAL_OUTPUTS)
    if wrapped and not np.isnan(model.missing):
        raise NotCovered(f"{model.missing} is a missing value")
    if wrapped and booster.attr("best_iteration"):  # the wrapper predicts from these rounds only
        booster = booster[: model.best_iteration + 1]
    stored = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    if not stored["trees"]:
        raise unfitted(model)
    if any(any(tree["split_type"]) for tree in stored["trees"]):
        raise NotCovered(CATEGORIES)
    parsed = [_parse(tree) for tree in stored["trees"]]
    width = int(stored["gbtree_model_param"]["num_parallel_tree"])

    def ask(X: Floats, part: Any = booster, **options: Any) -> Any:
        return part.predict(xgboost.DMatrix(X), validate_features=False, **options)

    def numbered(at: int, leaves: Any) -> Indices:
        return np.asarray(parsed[at].number[leaves.astype(np.intp)])

    def answer(queries: Floats, sample: int) -> Answers:
        leaves = ask(queries, pred_leaf=True).reshape(len(queries), -1)
        gains = booster.get_score(importance_type="total_gain")
        names = booster.feature_names or [f"f{at}" for at in range(queries.shape[1])]
        return Answers(
            leaves=[numbered(at, column) for at, column in enumerate(leaves.T)],
            predictions=model.predict(queries, validate_features=False)
            if wrapped
            else ask(queries),
            staged={
                rounds * width: ask(queries, iteration_range=(0, rounds))
                for rounds in some_rounds(len(parsed) // width)
            },
            importances=shares([gains.get(name, 0.0) for name in names]),
        )

    def route(at: int, X: Floats) -> Any:
        leaves = ask(X, booster[at // width], pred_leaf=True).reshape(len(X), -1)
        return numbered(at, leaves[:, at % width])

    given = config["gradient_booster"]["tree_train_param"]
    exact = "grow_colmaker" in config["gradient_booster"]["gbtree_train_param"]["updater"]
    drawn = training.X.shape[1]
    for scope in ("tree", "level", "node"):
        drawn = max(1, int(np.float32(given[f"colsample_by{scope}"]) * np.float32(drawn)))
    bundle = Bundle(
        library=f"XGBoost {xgboost.__version__} {type(model).__name__}",
        profile=PROFILES["xgboost-exact" if exact else "xgboost-hist"],
        kind="booster",
        X=training.X,
        y=training.y,
        sample_weight=training.weight,
        trees=[each.tree for each in parsed],
        settings=Settings(
            max_depth=int(given["max_depth"]) or None,
            min_samples_leaf=float(given["min_child_weight"]),
            max_features=drawn,
            min_gain=float(given["gamma"]),
            learning_rate=float(given["eta"]),
            l2_regularization=float(given["lambda"]),
        ),
        model=Live(answer, route),
        base=float(np.float32(start["base_score"].strip("[]"))),
        node_weights=[each.weight for each in parsed],
        not_checked=_not_checked(model, config, training, exact, width),
    )
    # A model file leaves out the training settings; the only sign is that it has no metric.
    return bundle if config["metrics"] else _without_settings(bundle, route(0, training.X))


def _without_settings(bundle: Bundle, leaves: Indices) -> Bundle:
    """Each leaf is η·G/(H + λ), so two leaves of the first tree give η and λ, if the rest agree."""
    first, weight = bundle.trees[0], bundle.sample_weight
    residual = bundle.y.astype(np.float32) - np.float64(bundle.base)
    leaf, value = first.left < 0, first.value[first.left < 0]
    G, H = (np.bincount(leaves, w, len(leaf))[leaf] for w in (weight * residual, weight))
    settings = None
    for pair in combinations(np.argsort(H)[[0, 1 % len(H), -2 % len(H), -1]], 2):
        terms = np.column_stack([G, -value])[list(pair)]
        rate, l2 = np.linalg.lstsq(terms, (value * H)[list(pair)], rcond=None)[0]
        rate, l2 = float(f"{rate:.4g}"), abs(round(float(l2), 2))
        agree = np.abs(value * (H + l2) - rate * G) <= 1e-6 * np.abs(value).max() * (H + l2)
        if agree.sum() >= max(3, len(H) - 1):
            settings = Settings(learning_rate=rate, l2_regularization=l2)
    sampled = abs(next(iter(bundle.node_weights or []))[0] / weight.sum() - 1) > 1e-6
    lost = exclusions(
        (sampled, ROWS, UNKNOWN_ROWS),
        (settings is None, LOSS, LOADED),
        (True, ("legal cuts", "thresholds", *SEARCH), LOADED),
    )
    return replace(
        bundle, settings=settings or Settings(), not_checked={**bundle.not_checked} | lost
    )


def _parse(tree: dict[str, Any]) -> Parsed:
    kept = np.array(tree["split_indices"]) != DELETED
    number = np.cumsum(kept) - 1
    feature, left, right = (
        np.array(tree[key])[kept] for key in ("split_indices", "left_children", "right_children")
    )
    # One array holds the thresholds of cuts and the values of leaves.
    both = np.array(tree["split_conditions"], dtype=np.float32)[kept]
    flat = flat_tree(left == -1, feature, both, number[left], number[right], both)
    return Parsed(flat, np.array(tree["sum_hessian"], dtype=np.float64)[kept], number)


def _not_checked(
    model: Any, config: dict[str, Any], training: Training, exact: bool, width: int
) -> dict[str, str]:
    given, objective = config["gradient_booster"]["tree_train_param"], config["objective"]["name"]
    start = config["learner_model_param"]
    # A Booster forgets a custom objective or a base margin, but then has not estimated its start.
    unestimated = start["boost_from_average"] == "1" and start["base_score"].strip("[]") == "5E-1"
    unestimated &= abs(np.average(training.y, weights=training.weight) - 0.5) > 1e-6
    custom = callable(getattr(model, "objective", None)) or unestimated
    scheduled = any(
        isinstance(callback, xgboost.callback.LearningRateScheduler)
        for callback in getattr(model, "callbacks", None) or ()
    )
    on_rows, on_targets = (*ROWS, "thresholds"), ("legal cuts", *LOSS)
    sampled = float(given["subsample"]) < 1
    return exclusions(
        (
            objective.removeprefix("reg:") not in IDENTITY_LINKS,
            ["boosting rounds"],
            f"the objective is {objective}",
        ),
        (custom, (*ROWS, "boosting start"), "a custom objective or a base margin was used"),
        (
            objective != "reg:squarederror",
            (*ROWS, "boosting start"),
            f"the objective is {objective}",
        ),
        (training.sparse, on_rows, "the gaps of a sparse matrix are missing values"),
        (sampled, on_rows if exact else ROWS, UNKNOWN_ROWS),
        (width > 1, on_targets, "each round has several trees"),
        (scheduled, on_targets, "the learning rate changed on the way"),
        (float(given["alpha"]), on_targets, "the specification does not cover an L1 penalty"),
        (float(given["max_delta_step"]), on_targets, "leaf values are clipped (max_delta_step)"),
        (given["monotone_constraints"].strip("()"), on_targets, MONOTONE),
        (given["interaction_constraints"], SEARCH, INTERACTIONS),
        (not exact, SEARCH, BINNED),
        (start["boost_from_average"] == "0", ["boosting start"], "base_score was given"),
    )
