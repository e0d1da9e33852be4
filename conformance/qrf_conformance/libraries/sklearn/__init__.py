"""scikit-learn."""

from dataclasses import replace
from typing import Any

from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.libraries.common.library import Family, Library, Trait, lazily

_EXACT = Profile(features="float32")
PROFILES = {
    "sklearn": _EXACT,
    "sklearn-forest": replace(_EXACT, sample_weight="draws", importance="per_tree"),
    "sklearn-hist": Profile(
        gradients="float32", threshold="bin_edge", zero_gain="stops", zero_weight="counted"
    ),
}

TRAITS: tuple[Trait, ...] = ("wide targets", "sparse", "unbinned", "exact floor", "fractions")
_SEEDED = {"random_state": 0}
_BOOSTED = {**_SEEDED, "learning_rate": 0.5}
_LOSSES = {"absolute": "absolute_error"}
_NAMES: dict[str, Any] = {
    "max_leaves": "max_leaf_nodes",
    "monotone": "monotonic_cst",
    "min_gain": lambda gain: {"min_impurity_decrease": gain / 100},
}
TREE_NAMES: dict[str, Any] = _NAMES | {
    "loss": lambda name: {"criterion": _LOSSES.get(name, name)},
    "row_fraction": "max_samples",
}
_BOOSTER_NAMES: dict[str, Any] = _NAMES | {
    "loss": lambda name: {"loss": _LOSSES.get(name, name)},
    "delta": None,
}
_TREE_ADDITIONS = "weights missing-values absolute-loss poisson-loss leaf-limit gain-limit monotone"
FAMILIES = {
    "tree": Family(
        "sklearn.tree.DecisionTreeRegressor",
        _SEEDED,
        (*TRAITS, "one tree"),
        TREE_NAMES | {"n_estimators": None},
        additions=_TREE_ADDITIONS,
    ),
    "forest": Family(
        "sklearn.ensemble.RandomForestRegressor",
        _SEEDED,
        (*TRAITS, "bagged"),
        TREE_NAMES,
        additions=f"{_TREE_ADDITIONS} row-sampling column-sampling",
    ),
    "boosting": Family(
        "sklearn.ensemble.GradientBoostingRegressor",
        _BOOSTED,
        TRAITS,
        _BOOSTER_NAMES | {"row_fraction": "subsample", "level": "alpha"},
        additions="""weights row-sampling column-sampling absolute-loss quantile-loss huber-loss
            leaf-limit gain-limit""",
    ),
    "hist": Family(
        "sklearn.ensemble.HistGradientBoostingRegressor",
        {**_BOOSTED, "min_samples_leaf": 1, "max_leaf_nodes": None, "early_stopping": False},
        ("wide targets", "exact floor", "quantile bins"),
        _BOOSTER_NAMES
        | {
            "n_estimators": "max_iter",
            "level": "quantile",
            "categorical": "categorical_features",
            "max_features": lambda count: {"max_features": count / 4},
            "row_fraction": lambda share: {
                "early_stopping": True,
                "validation_fraction": 1 - share,
            },
        },
        additions="""weights histograms categories missing-values row-sampling column-sampling
            absolute-loss quantile-loss poisson-loss gamma-loss leaf-limit monotone""",
    ),
}

LIBRARY = Library(
    "sklearn",
    {"sklearn": "scikit-learn"},
    f"{__name__}.reading",
    PROFILES,
    FAMILIES,
    lazily(__name__, "checks.checks"),
)
