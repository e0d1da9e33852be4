"""scikit-learn."""

from dataclasses import replace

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
FAMILIES = {
    "tree": Family(
        "sklearn.tree.DecisionTreeRegressor", _SEEDED, (*TRAITS, "one tree"), {"n_estimators": None}
    ),
    "forest": Family("sklearn.ensemble.RandomForestRegressor", _SEEDED, (*TRAITS, "bagged")),
    "boosting": Family("sklearn.ensemble.GradientBoostingRegressor", _BOOSTED, TRAITS),
    "hist": Family(
        "sklearn.ensemble.HistGradientBoostingRegressor",
        {**_BOOSTED, "min_samples_leaf": 1, "max_leaf_nodes": None, "early_stopping": False},
        ("wide targets", "exact floor"),
        {"n_estimators": "max_iter"},
    ),
}

LIBRARY = Library(
    "sklearn",
    {"sklearn": "scikit-learn"},
    f"{__name__}.reading",
    PROFILES,
    FAMILIES,
    lazily(__name__, "permutation.checks"),
)
