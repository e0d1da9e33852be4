"""XGBoost."""

from dataclasses import replace
from typing import Any

from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.libraries.common.library import Family, Library, Trait, lazily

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
_OBJECTIVES = {
    "absolute": "reg:absoluteerror",
    "quantile": "reg:quantileerror",
    "poisson": "count:poisson",
    "tweedie": "reg:tweedie",
    "gamma": "reg:gamma",
}
_NAMES: dict[str, Any] = {
    "min_samples_leaf": "min_child_weight",
    "max_bins": "max_bin",
    "row_fraction": "subsample",
    "max_features": lambda count: {"colsample_bylevel": count / 4},
    "categorical": lambda features: {
        "feature_types": ["c" if at in features else "q" for at in range(4)],
        "enable_categorical": True,
    },
    "loss": lambda name: {"objective": _OBJECTIVES[name]},
    "level": "quantile_alpha",
    "power": "tweedie_variance_power",
    "l1_regularization": "reg_alpha",
    "max_step": "max_delta_step",
    "max_leaves": lambda count: {"max_leaves": count, "grow_policy": "lossguide"},
    "min_gain": "gamma",
    "monotone": lambda signs: {"monotone_constraints": tuple(signs)},
}
_ADDITIONS = """weights missing-values row-sampling column-sampling absolute-loss quantile-loss
    poisson-loss tweedie-loss gamma-loss l1-penalty step-limit gain-limit monotone"""
_METHODS: dict[str, tuple[tuple[Trait, ...], str]] = {
    "exact": (("unbinned",), ""),
    "hist": (("quantile bins",), "histograms categories leaf-limit"),
}
FAMILIES = {
    f"xgboost-{method}": Family(
        "xgboost.XGBRegressor",
        {**_FREE, "tree_method": method},
        ("exact floor", "sparse", *traits),
        _NAMES,
        30,
        f"{_ADDITIONS} {additions}",
    )
    for method, (traits, additions) in _METHODS.items()
}

LIBRARY = Library(
    "xgboost",
    {"xgboost": "xgboost", "sklearn": "scikit-learn"},
    f"{__name__}.reading",
    PROFILES,
    FAMILIES,
    lazily(__name__, "checks.checks"),
)
