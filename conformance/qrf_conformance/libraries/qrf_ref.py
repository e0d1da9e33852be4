"""qrf_ref's own estimators."""

from dataclasses import replace
from typing import Any

import numpy as np

import qrf_ref
from qrf_conformance.auditing.bundle import (
    LEVELS,
    Answers,
    Bundle,
    Ensemble,
    Live,
    Settings,
    StoredMembers,
)
from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.core.trees import FittedTree
from qrf_conformance.libraries.common.library import Family, Library, Trait
from qrf_conformance.libraries.common.parameters import Parameters, changed_parameters
from qrf_conformance.libraries.common.reading import Refused, Unsupported, unfitted
from qrf_conformance.libraries.common.training import Training
from qrf_ref.tree_shapley import training_covers

PARAMETERS = Parameters(
    judged="""n_estimators max_depth min_samples_leaf max_features bootstrap max_samples membership
        combine method learning_rate l2_regularization""",
    inert="random_state n_jobs",
    withholding={"max_leaf_values": ("leaf members", "out-of-bag quantiles")},
)


def _trees(model: Any) -> Any:
    if isinstance(model, qrf_ref.GradientBoosting):
        return model.booster_.trees
    return [model.tree_] if isinstance(model, qrf_ref.RegressionTree) else model.trees_


def ensemble(model: Any) -> Ensemble:
    if not isinstance(
        model, qrf_ref.RegressionTree | qrf_ref.QuantileRegressionForest | qrf_ref.GradientBoosting
    ):
        raise Unsupported(model, "a RegressionTree, QuantileRegressionForest or GradientBoosting")
    if not hasattr(model, "n_features_in_"):
        raise unfitted(model)
    booster = getattr(model, "booster_", None)
    return Ensemble(
        library=f"qrf_ref {type(model).__name__}",
        profile=Profile(),
        kind="booster" if booster else "forest",
        trees=[FittedTree(*tree) for tree in _trees(model)],
        n_features=model.n_features_in_,
        base=booster.base if booster else 0.0,
        columns=getattr(model, "feature_names_in_", None),
        node_weights=training_covers(model),
    )


def bundle(model: Any, ensemble: Ensemble, training: Training) -> Bundle:
    training.match_rows(len(model.y_train_))
    for name, given, kept in (
        ("X", training.table, model.X_train_),
        ("y", training.y, model.y_train_),
        ("sample_weight", training.weight, model.sample_weight_),
    ):
        if not np.array_equal(given, kept):  # type: ignore[arg-type]
            raise Refused(f"{name} is not what the model was fitted with")
    params, trees = model.fitted_params_, _trees(model)

    def answer(X: Any, sample: int) -> Answers:
        shares = Answers(importances={"total": model.feature_importances_})
        if isinstance(model, qrf_ref.RegressionTree):
            return replace(shares, leaves=[model.apply(X)], predictions=model.predict(X))
        if isinstance(model, qrf_ref.GradientBoosting):
            return replace(
                shares,
                predictions=model.predict(X),
                staged=dict(enumerate(model.staged_predict(X), 1)),
            )
        return replace(
            shares,
            leaves=model.apply(X).T,
            predictions=model.predict_mean(X),
            quantiles=model.predict(X[:sample], LEVELS),
            out_of_bag_predictions=model.predict_oob_mean() if params["bootstrap"] else None,
            out_of_bag_quantiles=model.predict_oob(LEVELS) if params["bootstrap"] else None,
        )

    def route(at: int, X: Any) -> Any:
        return qrf_ref.apply_tree(trees[at], X)

    settings = Settings(
        max_depth=params["max_depth"],
        min_samples_leaf=params["min_samples_leaf"],
        max_features=qrf_ref.feature_count(ensemble.n_features, params.get("max_features")),
        learning_rate=params.get("learning_rate", 1.0),
        l2_regularization=params.get("l2_regularization", 0.0),
        n_trees=params.get("n_estimators", 1),
        bag_size=qrf_ref.bag_size(
            int(np.count_nonzero(training.weight)), params.get("max_samples")
        ),
    )
    # The node weights were worked out from the same data, so there is no record of them to judge.
    ensemble = replace(ensemble, node_weights=None)
    found = training.bundle(ensemble, settings=settings, model=Live(answer, route))
    if isinstance(model, qrf_ref.QuantileRegressionForest):
        rows, stored = (
            np.arange(len(training.y)),
            zip(model.apply(model.X_train_).T, model.membership_, strict=True),
        )
        found = replace(
            found,
            profile=Profile(
                members=params["membership"], combine=params["combine"], method=params["method"]
            ),
            bags=model.bags_ if params["bootstrap"] else None,
            members=[StoredMembers(leaves, training.y, weight, rows) for leaves, weight in stored],
        )
    return PARAMETERS.account(found, changed_parameters(type(model)(**params)))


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

LIBRARY = Library("qrf_ref", {"qrf_ref": "qrf-ref"}, __name__, {"qrf_ref": Profile()}, FAMILIES)
