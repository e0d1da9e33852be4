"""XGBoost."""

from dataclasses import replace
from functools import partial
from typing import Any

from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.libraries.common.explanation_checks import path_checks
from qrf_conformance.libraries.common.library import Family, Library, Trait

_XGBOOST = Profile(
    features="float32",
    targets="float32",
    gradients="float32",
    sums="float32",
    left_if="<",
    zero_gain="stops",
    leaf_floor="weight",
    importance="penalised",
)
PROFILES = {
    "xgboost-exact": replace(_XGBOOST, min_gain="prunes"),
    "xgboost-hist": replace(_XGBOOST, threshold="bin_edge"),
}

_FREE = {
    "random_state": 0,
    "learning_rate": 0.5,
    "reg_lambda": 0,
    "min_child_weight": 0,
    "n_jobs": 1,
}
_TRAITS: dict[str, tuple[Trait, ...]] = {
    "exact": ("exact floor", "unbinned"),
    "hist": ("exact floor",),
}
FAMILIES = {
    f"xgboost-{method}": Family(
        "xgboost.XGBRegressor",
        {**_FREE, "tree_method": method},
        traits,
        {"min_samples_leaf": "min_child_weight"},
        30,
    )
    for method, traits in _TRAITS.items()
}


def _contributions(model: Any, X: Any, _: None) -> Any:
    """The Booster gives them, and does not stop at the best round by itself."""
    import xgboost

    rows = xgboost.DMatrix(X, missing=model.missing, feature_types=model.feature_types)
    rounds = 0, getattr(model, "best_iteration", -1) + 1
    return model.get_booster().predict(rows, pred_contribs=True, iteration_range=rounds)


LIBRARY = Library(
    "xgboost",
    {"xgboost": "xgboost", "sklearn": "scikit-learn"},
    f"{__name__}.reading",
    PROFILES,
    FAMILIES,
    partial(path_checks, FAMILIES, _contributions),
)
