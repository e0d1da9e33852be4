"""scikit-learn's regression trees, forests and both kinds of gradient boosting."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import sklearn
from sklearn import ensemble
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeRegressor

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
    INTERACTIONS,
    MONOTONE,
    SEVERAL_OUTPUTS,
    UNKNOWN_ROWS,
    Training,
    flat_tree,
    unfitted,
    unsupported,
)
from qrf_conformance.libraries.sklearn import PROFILES

RELEASE = tuple(int(part) for part in sklearn.__version__.split(".")[:2])


def read(model: Any, training: Training) -> Bundle:
    for kinds, reader, stored in (
        (DecisionTreeRegressor, _tree, "tree_"),
        ((ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor), forest, "estimators_"),
        (ensemble.GradientBoostingRegressor, _boosting, "estimators_"),
        (ensemble.HistGradientBoostingRegressor, _histogram_boosting, "_predictors"),
    ):
        if isinstance(model, kinds):
            if not hasattr(model, stored):
                raise unfitted(model)
            training.match(model.n_features_in_, getattr(model, "feature_names_in_", None))
            return reader(model, training)
    raise unsupported(
        model,
        "a regression tree, forest or gradient booster; from a pipeline or a search, pass the "
        "fitted estimator inside it and the data that it saw",
    )


def _flat(estimator: Any, scale: float) -> Tree:
    tree = estimator.tree_
    left, right = tree.children_left, tree.children_right
    value = scale * tree.value[:, 0, 0]
    return flat_tree(left == -1, tree.feature, tree.threshold, left, right, value)


def _count(size: float, n_rows: int) -> int:
    return int(size) if isinstance(size, Integral) else math.ceil(size * n_rows)


def _exact_trees(
    model: Any,
    estimators: Sequence[Any],
    training: Training,
    answer: Any,
    n_rows: int,
    scale: float = 1.0,
) -> Bundle:
    """What holds for any model made of DecisionTreeRegressors that were grown on `n_rows`."""
    first = estimators[0]
    if first.n_outputs_ > 1:
        raise NotCovered(SEVERAL_OUTPUTS)
    keys = [key for key in first.get_params() if key not in ("random_state", "monotonic_cst")]
    changed = any(getattr(e, key) != getattr(first, key) for e in estimators for key in keys)
    total = first.tree_.weighted_n_node_samples[0]
    uneven = any(abs(e.tree_.weighted_n_node_samples[0] / total - 1) > 1e-9 for e in estimators)
    capped = any(e.tree_.n_leaves == e.max_leaf_nodes for e in estimators)
    squared = first.criterion in ("squared_error", "friedman_mse")
    return Bundle(
        library=f"scikit-learn {sklearn.__version__} {type(model).__name__}",
        profile=PROFILES["sklearn"],
        kind="forest",
        X=training.X,
        y=training.y,
        sample_weight=training.weight,
        trees=[_flat(estimator, scale) for estimator in estimators],
        settings=Settings(
            max_depth=first.max_depth,
            min_samples_leaf=_count(first.min_samples_leaf, n_rows),
            min_samples_split=max(2, _count(first.min_samples_split, n_rows)),
            max_features=first.max_features_,
            min_gain=first.min_impurity_decrease * total,
            learning_rate=scale,
        ),
        model=Live(answer, lambda at, X: estimators[at].tree_.apply(X.astype(np.float32))),
        node_weights=[estimator.tree_.weighted_n_node_samples for estimator in estimators],
        not_checked=exclusions(
            (not squared, LOSS, f"the criterion is {first.criterion}"),
            (first.monotonic_cst is not None, LOSS, MONOTONE),
            (first.splitter == "random", ("thresholds", *SEARCH), "thresholds are random"),
            (changed, ("legal cuts", *SEARCH), "the settings changed between warm starts"),
            (first.min_weight_fraction_leaf, SEARCH, "min_weight_fraction_leaf"),
            (first.ccp_alpha, ["stopping"], "the trees were pruned (ccp_alpha)"),
            (capped, ["stopping"], "growth ended at max_leaf_nodes"),
            (
                first.min_impurity_decrease and (uneven or first.criterion == "friedman_mse"),
                ("legal cuts", "stopping"),
                "min_impurity_decrease is not one gain for all trees",
            ),
        ),
    )


def _tree(model: Any, training: Training) -> Bundle:
    def answer(queries: Floats, sample: int) -> Answers:
        return Answers(
            leaves=[model.apply(queries)],
            predictions=model.predict(queries),
            importances=model.feature_importances_,
        )

    if training.weight.all() and model.tree_.n_node_samples[0] > len(training.y):
        training.match(model.n_features_in_, n_rows=model.tree_.n_node_samples[0])
    return _exact_trees(model, [model], training, answer, len(training.y))


def forest_answers(model: Any, queries: Floats, predictions: Any) -> Answers:
    """What any forest answers. Its out-of-bag means go stale if a warm start drops oob_score."""
    return Answers(
        leaves=model.apply(queries).T,
        predictions=predictions,
        out_of_bag_predictions=model.oob_prediction_ if model.oob_score else None,
        importances=model.feature_importances_,
    )


def forest(model: Any, training: Training) -> Bundle:
    """A forest of scikit-learn's, or of a library that builds on it."""
    n_rows = len(training.y)
    training.match(model.n_features_in_, n_rows=model._n_samples)
    fitted_weight = getattr(model, "_sample_weight", training.weight)
    if not np.allclose(1.0 if fitted_weight is None else fitted_weight, training.weight, 1e-6, 0):
        raise ValueError("sample_weight is not what the model was fitted with")

    def answer(queries: Floats, sample: int) -> Answers:
        return forest_answers(model, queries, model.predict(queries))

    bundle = _exact_trees(model, model.estimators_, training, answer, n_rows)
    profile, bags, size = PROFILES["sklearn-forest"], None, model.max_samples or n_rows
    if RELEASE < (1, 9):
        profile = replace(profile, sample_weight="multiplies")
    if model.bootstrap:
        bags = np.array([np.bincount(d, minlength=n_rows) for d in model.estimators_samples_])
    if not isinstance(size, Integral):
        share = size * training.weight.sum()
        size = max(1, int(share) if RELEASE >= (1, 9) else round(size * n_rows))
    # Before 1.9, weights did not enter the draws.
    blind = RELEASE < (1, 9) and not training.weight.all()
    return replace(
        bundle,
        profile=profile,
        settings=replace(bundle.settings, bag_size=int(size)),
        bags=bags,
        not_checked={**bundle.not_checked}
        | exclusions((blind, ["bags"], "rows of weight zero are drawn like the others")),
    )


def _training_part(training: Training, fraction: float, seed: Any) -> Training:
    """Give weight zero to the rows that early stopping held out."""
    rows = np.arange(len(training.y))
    held_out = train_test_split(rows, test_size=fraction, random_state=seed)[1]
    return training._replace(weight=np.where(np.isin(rows, held_out), 0.0, training.weight))


def _boosted_answers(model: Any, queries: Floats) -> Answers:
    return Answers(
        predictions=model.predict(queries),
        staged={at: np.array(stage) for at, stage in enumerate(model.staged_predict(queries), 1)},
        importances=getattr(model, "feature_importances_", None),
    )


def _boosting(model: Any, training: Training) -> Bundle:
    n_rows, stops_early = len(training.y), model.n_iter_no_change is not None
    replayable = isinstance(model.random_state, Integral)
    if stops_early and replayable:
        n_rows -= math.ceil(model.validation_fraction * n_rows)
        training = _training_part(training, model.validation_fraction, model.random_state)

    def answer(queries: Floats, sample: int) -> Answers:
        leaves = model.apply(queries).reshape(len(queries), -1).T
        return replace(_boosted_answers(model, queries), leaves=leaves)

    estimators = model.estimators_[:, 0]
    bundle = _exact_trees(model, estimators, training, answer, n_rows, model.learning_rate)
    constant = getattr(model.init_, "constant_", 0.0 if model.init_ == "zero" else None)
    on_targets = ("boosting start", "legal cuts", *LOSS)
    return replace(
        bundle,
        kind="booster",
        base=float(np.ravel(0.0 if constant is None else constant)[0]),
        not_checked={**bundle.not_checked}
        | exclusions(
            (constant is None, (*on_targets, "boosting rounds"), "it starts from another model"),
            (model.loss != "squared_error", on_targets, f"the loss is {model.loss}"),
            (model.init is not None, ["boosting start"], "init was given"),
            (model.subsample < 1, (*ROWS, "thresholds"), UNKNOWN_ROWS),
            (
                stops_early and not replayable,
                (*ROWS, "thresholds", "boosting start"),
                "without an integer random_state, the rows held out are unknown",
            ),
        ),
    )


def _histogram_boosting(model: Any, training: Training) -> Bundle:
    if model.is_categorical_ is not None:
        raise NotCovered(CATEGORIES)
    predictors = [each for (each,) in model._predictors]
    tables = [predictor.nodes for predictor in predictors]
    weighted, weightless = (training.weight != 1).any(), not training.weight.all()
    held_out = model.do_early_stopping_ and model.validation_fraction is not None
    if held_out and tables[0]["count"][0] < len(training.y):  # else X_val was given
        training = _training_part(training, model.validation_fraction, model._random_seed)
    else:
        training.match(model.n_features_in_, n_rows=int(tables[0]["count"][0]))

    def route(at: int, X: Floats) -> Any:
        # There is no apply, so predict with each node's number in place of its value.
        numbered = copy.copy(predictors[at])
        numbered.nodes = tables[at].copy()
        numbered.nodes["value"] = np.arange(len(tables[at]))
        return numbered.predict(X, *model._bin_mapper.make_known_categories_bitsets(), 1)

    columns = "is_leaf", "feature_idx", "num_threshold", "left", "right", "value"
    on_targets = ("boosting start", "legal cuts", *LOSS)
    linked = type(model._loss.link).__name__ != "IdentityLink"
    return Bundle(
        library=f"scikit-learn {sklearn.__version__} {type(model).__name__}",
        profile=PROFILES["sklearn-hist"],
        kind="booster",
        X=training.X,
        y=training.y,
        sample_weight=training.weight,
        trees=[flat_tree(*(table[column] for column in columns)) for table in tables],
        settings=Settings(
            max_depth=model.max_depth,
            min_samples_leaf=model.min_samples_leaf,
            learning_rate=model.learning_rate,
            l2_regularization=model.l2_regularization,
        ),
        model=Live(lambda queries, sample: _boosted_answers(model, queries), route),
        base=float(np.ravel(model._baseline_prediction)[0]),
        node_weights=None if weighted else [table["count"].astype(float) for table in tables],
        not_checked=exclusions(
            (linked, ["boosting rounds"], f"the loss is {model.loss}"),
            (model.loss != "squared_error", on_targets, f"the loss is {model.loss}"),
            (model.monotonic_cst is not None, ("legal cuts", *LOSS), MONOTONE),
            (model.interaction_cst is not None, SEARCH, INTERACTIONS),
            (weightless, ["legal cuts"], "the leaf floor counts rows of weight zero"),
            (True, SEARCH, BINNED),
        ),
    )
