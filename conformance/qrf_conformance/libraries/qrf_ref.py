"""qrf_ref's own estimators."""

from dataclasses import replace
from typing import Any

import numpy as np

import qrf_ref
from qrf_conformance.auditing.bundle import (
    LEVELS,
    Answers,
    Bundle,
    Live,
    Settings,
    StoredMembers,
)
from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.core.arrays import Floats
from qrf_conformance.libraries.common.library import Family, Library, Trait
from qrf_conformance.libraries.common.training import Training, unfitted, unsupported


def read(model: Any, training: Training) -> Bundle:
    for kind, reader in (
        (qrf_ref.RegressionTree, _tree),
        (qrf_ref.QuantileRegressionForest, _forest),
        (qrf_ref.GradientBoosting, _boosting),
    ):
        if isinstance(model, kind):
            _match(model, training)
            return reader(model, training)
    raise unsupported(model, "a RegressionTree, QuantileRegressionForest or GradientBoosting")


def _match(model: Any, training: Training) -> None:
    if not hasattr(model, "n_features_in_"):
        raise unfitted(model)
    names = getattr(model, "feature_names_in_", None)
    training.match(model.n_features_in_, names, len(model.y_train_))
    for name, given, kept in (
        ("X", training.X, model.X_train_),
        ("y", training.y, model.y_train_),
        ("sample_weight", training.weight, model.sample_weight_),
    ):
        if not np.array_equal(given, kept):
            raise ValueError(f"{name} is not what the model was fitted with")


def _bundle(model: Any, training: Training, trees: Any, answer: Any, **settings: Any) -> Bundle:
    drawn = qrf_ref.feature_count(training.X.shape[1], getattr(model, "max_features", 1.0))
    return Bundle(
        library=f"qrf_ref {type(model).__name__}",
        profile=Profile(),
        kind="forest",
        X=training.X,
        y=training.y,
        sample_weight=training.weight,
        trees=list(trees),
        settings=Settings(model.max_depth, model.min_samples_leaf, max_features=drawn, **settings),
        model=Live(answer, lambda at, X: qrf_ref.apply_tree(trees[at], X)),
    )


def _tree(model: Any, training: Training) -> Bundle:
    def answer(queries: Floats, sample: int) -> Answers:
        return Answers(
            leaves=[model.apply(queries)],
            predictions=model.predict(queries),
            importances=model.feature_importances_,
        )

    return _bundle(model, training, [model.tree_], answer)


def _boosting(model: Any, training: Training) -> Bundle:
    def answer(queries: Floats, sample: int) -> Answers:
        return Answers(
            predictions=model.predict(queries),
            staged=dict(enumerate(model.staged_predict(queries), 1)),
            importances=model.feature_importances_,
        )

    rates = {"learning_rate": model.learning_rate, "l2_regularization": model.l2_regularization}
    bundle = _bundle(model, training, model.booster_.trees, answer, **rates)
    return replace(bundle, kind="booster", base=model.booster_.base)


def _forest(model: Any, training: Training) -> Bundle:
    def answer(queries: Floats, sample: int) -> Answers:
        return Answers(
            leaves=model.apply(queries).T,
            predictions=model.predict_mean(queries),
            quantiles=model.predict(queries[:sample], LEVELS),
            out_of_bag_predictions=model.predict_oob_mean() if model.bootstrap else None,
            out_of_bag_quantiles=model.predict_oob(LEVELS) if model.bootstrap else None,
            importances=model.feature_importances_,
        )

    size = qrf_ref.bag_size(int(np.count_nonzero(training.weight)), model.max_samples)
    bundle = _bundle(model, training, model.trees_, answer, bag_size=size)
    rows = np.arange(len(training.y))
    stored = zip(model.apply(training.X).T, model.membership_, strict=True)
    conventions = {"members": model.membership, "combine": model.combine, "method": model.method}
    summary = ("leaf members", "out-of-bag quantiles") if model.max_leaf_values else ()
    return replace(
        bundle,
        not_checked=dict.fromkeys(
            summary, "the leaves keep summaries: fit without max_leaf_values"
        ),
        profile=replace(bundle.profile, **conventions),
        bags=model.bags_ if model.bootstrap else None,
        members=[StoredMembers(leaves, training.y, weight, rows) for leaves, weight in stored],
    )


_TRAITS: tuple[Trait, ...] = ("wide targets", "unbinned", "exact floor")
FAMILIES = {
    "our-tree": Family(
        "qrf_ref.RegressionTree",
        {"random_state": 0},
        (*_TRAITS, "one tree"),
        {"n_estimators": None},
    ),
    "our-forest": Family(
        "qrf_ref.QuantileRegressionForest",
        {"random_state": 0, "min_samples_leaf": 1},
        (*_TRAITS, "bagged"),
        {"oob_score": None},
    ),
    "our-boosting": Family("qrf_ref.GradientBoosting", {"learning_rate": 0.5}, _TRAITS),
}

LIBRARY = Library("qrf_ref", {"qrf_ref": "qrf-ref"}, read, {"qrf_ref": Profile()}, FAMILIES)
