"""LightGBM."""

from dataclasses import replace
from typing import Any

from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.libraries.common.library import Family, Library, lazily

PROFILES = {
    "lightgbm": Profile(
        targets="float32",
        gradients="float32",
        zero_band=1.1e-35,
        threshold="bin_edge",
        zero_gain="stops",
        cover="count",
        importance="penalised",
    )
}
# A live model tells more than a bundle that names the profile above, and is held to more.
LIVE = replace(
    PROFILES["lightgbm"],
    zero_band=1.0000000180025095e-35,  # 1e-35 in float32
    leaf_floor="estimated",
    zero_weight="counted",
    gainless_features="dropped",
)
_FREE = {
    "random_state": 0,
    "learning_rate": 0.5,
    "num_leaves": 2048,
    "min_child_samples": 0,
    "min_child_weight": 1e-10,
    "min_data_in_bin": 1,
    "subsample_freq": 1,  # else subsample is ignored
    "n_jobs": 1,
    "verbose": -1,
}
_NAMES: dict[str, Any] = {
    "min_samples_leaf": "min_child_samples",
    "max_bins": "max_bin",
    "row_fraction": "subsample",
    "max_features": lambda count: {"feature_fraction_bynode": count / 4},
    "categorical": "categorical_column",
    "loss": lambda name: {"objective": "l1" if name == "absolute" else name},
    "level": "alpha",
    "delta": "alpha",
    "power": "tweedie_variance_power",
    "l2_regularization": "reg_lambda",
    "l1_regularization": "reg_alpha",
    "max_step": "max_delta_step",
    "max_leaves": "num_leaves",
    "min_gain": "min_split_gain",
    "monotone": "monotone_constraints",
}
_ADDITIONS = """weights histograms categories missing-values row-sampling column-sampling
    absolute-loss quantile-loss huber-loss poisson-loss tweedie-loss gamma-loss l1-penalty
    step-limit leaf-limit gain-limit monotone"""
FAMILIES = {
    "lightgbm": Family("lightgbm.LGBMRegressor", _FREE, ("sparse",), _NAMES, 30, _ADDITIONS)
}

LIBRARY = Library(
    "lightgbm",
    {"lightgbm": "lightgbm", "sklearn": "scikit-learn"},
    f"{__name__}.reading",
    PROFILES,
    FAMILIES,
    lazily(__name__, "checks.checks"),
)
