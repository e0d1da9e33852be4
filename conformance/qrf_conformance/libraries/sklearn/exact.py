"""scikit-learn's exact trees: alone, in forests, and in GradientBoostingRegressor."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import sklearn
from sklearn.ensemble._gradient_boosting import _random_sample_mask
from sklearn.model_selection import train_test_split

from qrf_conformance.auditing.bundle import (
    LIMITS,
    OUTPUTS,
    ROWS,
    SEARCH,
    TARGETS,
    Answers,
    Bundle,
    Ensemble,
    Live,
    NotCovered,
    Settings,
    reasons,
)
from qrf_conformance.core.tables import Sparse, Table
from qrf_conformance.judges.criteria import AbsoluteError, Criterion, Gains, PoissonDeviance
from qrf_conformance.judges.losses import Loss
from qrf_conformance.libraries.common.reading import SEVERAL_OUTPUTS, Refused, flat_tree
from qrf_conformance.libraries.common.training import Training
from qrf_conformance.libraries.sklearn import PROFILES
from qrf_conformance.libraries.sklearn.rules import AdaptiveHuber, KeptInBounds, Percentile

RELEASE = tuple(int(part) for part in sklearn.__version__.split(".")[:2])
CRITERIA: dict[str, Criterion] = {"poisson": PoissonDeviance, "absolute_error": AbsoluteError}
TREE_SETTINGS = """criterion max_depth min_samples_split min_samples_leaf min_weight_fraction_leaf
    max_features max_leaf_nodes min_impurity_decrease ccp_alpha"""
WARM = "a warm start may have changed the settings or the data: refit in one go"
UNSEEDED = "the rows were drawn without a seed: refit with an integer random_state"


def _estimators(model: Any) -> Sequence[Any]:
    return list(
        model.estimators_[:, 0] if _boosted(model) else getattr(model, "estimators_", [model])
    )


def _boosted(model: Any) -> bool:
    return hasattr(model, "learning_rate")


def ensemble(model: Any) -> Ensemble:
    estimators, boosted = _estimators(model), _boosted(model)
    if estimators[0].n_outputs_ > 1:
        raise NotCovered(SEVERAL_OUTPUTS)
    stored, rate = [each.tree_ for each in estimators], model.learning_rate if boosted else 1.0
    profile = PROFILES["sklearn-forest" if hasattr(model, "bootstrap") else "sklearn"]
    if RELEASE < (1, 9):
        profile = replace(profile, sample_weight="multiplies", zero_weight="drawn")
    splitter = getattr(getattr(model, "estimator", model), "splitter", "best")
    start = getattr(getattr(model, "init_", None), "constant_", 0.0)
    return Ensemble(
        library=f"scikit-learn {sklearn.__version__} {type(model).__name__}",
        profile=replace(
            profile,
            threshold="random" if splitter == "random" else "midpoint",
            unseen_missing="larger_side",
            min_gain="prunes" if model.ccp_alpha else "stops",
        ),
        kind="booster" if boosted else "forest",
        trees=[
            flat_tree(
                t.children_left == -1,
                t.feature,
                t.threshold,
                t.children_left,
                t.children_right,
                rate * t.value[:, 0, 0],
                t.missing_go_to_left,
            )
            for t in stored
        ],
        n_features=model.n_features_in_,
        base=float(np.ravel(start)[0]),
        unread="it starts from another model" if _starts_from_a_model(model) else "",
        takes_missing=not boosted and estimators[0]._support_missing_values(np.zeros((1, 1))),
        columns=getattr(model, "feature_names_in_", None),
        node_weights=[tree.weighted_n_node_samples for tree in stored],
        node_counts=[tree.n_node_samples.astype(float) for tree in stored],
    )


def _starts_from_a_model(model: Any) -> bool:
    return _boosted(model) and model.init_ != "zero" and not hasattr(model.init_, "constant_")


def _count(size: float, n_rows: int) -> int:
    return int(size) if isinstance(size, Integral) else math.ceil(size * n_rows)


def _features_drawn(asked: Any, n_features: int) -> int:
    if isinstance(asked, Integral):
        return int(asked)
    named = {None: n_features, "sqrt": math.sqrt(n_features), "log2": math.log2(n_features)}
    return max(1, int(named[asked] if asked in named else asked * n_features))


def monotone_signs(model: Any) -> list[int]:
    given = getattr(model, "monotonic_cst", None)
    if isinstance(given, dict):
        return [int(given.get(name, 0)) for name in model.feature_names_in_]
    return [] if given is None else [int(sign) for sign in given]


def _trees(model: Any, ensemble: Ensemble, training: Training, answer: Any, n_rows: int) -> Bundle:
    """What holds for any model made of exact trees that were each offered `n_rows`."""
    estimators, sparse = _estimators(model), isinstance(training.table, Sparse)
    total = np.array([weights[0] for weights in ensemble.node_weights or ()])
    # Friedman's criterion, while it was one of its own, did not divide a gain by the total weight.
    unit = 1.0 if model.criterion == "friedman_mse" and RELEASE < (1, 9) else total
    signs, criterion = monotone_signs(model), CRITERIA.get(model.criterion, Gains)
    known = model.criterion in (*CRITERIA, "squared_error", "friedman_mse", "deprecated")
    names = [name for name in TREE_SETTINGS.split() if name != "criterion" or not _boosted(model)]
    changed = any(
        getattr(each, name) != getattr(model, name) for each in estimators for name in names
    )

    def route(at: int, X: Table) -> Any:
        return estimators[at].tree_.apply(training.as_given(X).astype(np.float32))

    return training.bundle(
        ensemble,
        takes_missing=ensemble.takes_missing and not sparse,
        settings=Settings(
            max_depth=model.max_depth,
            max_leaves=model.max_leaf_nodes,
            min_samples_leaf=_count(model.min_samples_leaf, n_rows),
            min_samples_split=max(2, _count(model.min_samples_split, n_rows)),
            min_weight=model.min_weight_fraction_leaf * total,
            min_gain=np.maximum(model.min_impurity_decrease * unit, model.ccp_alpha * total),
            max_features=_features_drawn(model.max_features, ensemble.n_features),
            n_trees=getattr(model, "n_estimators", 1),
            monotone=signs,
            loss=Percentile() if criterion is AbsoluteError else Loss(),
            criterion=partial(KeptInBounds, monotone=signs) if any(signs) else criterion,
        ),
        model=Live(lambda queries, sample: answer(training.as_given(queries)), route),
        not_checked=reasons(
            (not known, [TARGETS], "the criterion is your own"),
            (
                any(signs) and criterion is not Gains,
                [TARGETS],
                f"the specification does not cover monotonic_cst with {model.criterion}",
            ),
            (
                sparse and criterion is AbsoluteError,
                [SEARCH],
                "for absolute_error, give X as a dense array",
            ),
            (
                model.ccp_alpha and model.max_leaf_nodes,
                ["stopping"],
                "pruning hides where max_leaf_nodes ended the growth: refit with one of the two",
            ),
        ),
        assumed=reasons(
            (
                getattr(model, "warm_start", False) and (changed or _boosted(model)),
                [LIMITS, TARGETS, SEARCH],
                WARM,
            )
        ),
    )


def tree(model: Any, ensemble: Ensemble, training: Training) -> Bundle:
    def answer(X: Any) -> Answers:
        return Answers(
            leaves=[model.apply(X)],
            predictions=model.predict(X),
            importances={"total": model.feature_importances_},
        )

    if training.weight.all() and model.tree_.n_node_samples[0] > len(training.y):
        training.match_rows(model.tree_.n_node_samples[0])
    return _trees(model, ensemble, training, answer, len(training.y))


def forest_answers(model: Any, X: Any, predictions: Any) -> Answers:
    """What any forest answers. Its out-of-bag means go stale if a warm start drops oob_score."""
    return Answers(
        leaves=model.apply(X).T,
        predictions=predictions,
        out_of_bag_predictions=model.oob_prediction_ if model.oob_score else None,
        importances={"per_tree": model.feature_importances_},
    )


def forest(model: Any, ensemble: Ensemble, training: Training) -> Bundle:
    """A forest of scikit-learn's, or of a library that builds on it."""
    n_rows = len(training.y)
    training.match_rows(getattr(model, "_n_samples", n_rows))
    fitted_weight = getattr(model, "_sample_weight", training.weight)
    if not np.allclose(1.0 if fitted_weight is None else fitted_weight, training.weight, 1e-6, 0):
        raise Refused("sample_weight is not what the model was fitted with")
    bundle = _trees(
        model, ensemble, training, lambda X: forest_answers(model, X, model.predict(X)), n_rows
    )
    bags, size = None, model.max_samples or n_rows
    if model.bootstrap:
        bags = np.array([np.bincount(d, minlength=n_rows) for d in model.estimators_samples_])
    if not isinstance(size, Integral):
        size = max(
            1, int(size * training.weight.sum()) if RELEASE >= (1, 9) else round(size * n_rows)
        )
    return replace(bundle, settings=replace(bundle.settings, bag_size=int(size)), bags=bags)


def training_rows(n_rows: int, fraction: float, seed: Any) -> Any:
    """The rows that early stopping did not hold out, in the order in which the fit saw them."""
    return train_test_split(np.arange(n_rows), test_size=fraction, random_state=seed)[0]


def boosted_answers(model: Any, X: Any) -> Answers:
    staged = {at: np.array(stage) for at, stage in enumerate(model.staged_predict(X), 1)}
    return Answers(predictions=model.predict(X), staged=staged)


def boosting(model: Any, ensemble: Ensemble, training: Training) -> Bundle:
    rows, stops_early = np.arange(len(training.y)), model.n_iter_no_change is not None
    seeded, bags = isinstance(model.random_state, Integral), None
    if stops_early and seeded:
        rows = training_rows(len(rows), model.validation_fraction, model.random_state)
    if model.subsample < 1 and seeded:
        stream, drawn = (
            np.random.RandomState(model.random_state),
            max(1, int(model.subsample * len(rows))),
        )
        bags = np.zeros((len(ensemble.trees), len(training.y)), bool)
        for bag in bags:
            bag[rows] = _random_sample_mask(len(rows), drawn, stream)
            stream.randint(0, 2**31 - 1)  # the tree's own seed
    training = replace(training, weight=training.weight * np.isin(np.arange(len(training.y)), rows))
    if _starts_from_a_model(model):
        training = replace(training, offset=np.ravel(model.init_.predict(training.given)))

    def answer(X: Any) -> Answers:
        leaves = model.apply(X).reshape(X.shape[0], -1).T
        return replace(
            boosted_answers(model, X),
            leaves=leaves,
            importances={"per_weight": model.feature_importances_},
        )

    loss = {
        "squared_error": Loss(),
        "absolute_error": Percentile(factor=2.0),
        "quantile": Percentile(model.alpha, start_interpolates=not training.weighted),
        "huber": AdaptiveHuber(level=model.alpha),
    }[model.loss]
    bundle = _trees(model, ensemble, training, answer, len(rows))
    return replace(
        bundle,
        settings=replace(
            bundle.settings, learning_rate=model.learning_rate, loss=loss, stops_early=stops_early
        ),
        bags=bags,
        bags_replayed=True,
        start_given=model.init is not None,
        not_checked={**bundle.not_checked}
        | reasons(
            (ensemble.unread, [OUTPUTS], "it starts from another model: refit without init"),
            (model.subsample < 1 and not seeded, [ROWS], UNSEEDED),
            (stops_early and not seeded, [ROWS, "boosting start"], UNSEEDED),
        ),
    )
