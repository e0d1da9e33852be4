"""quantile-forest: scikit-learn's forest, with members stored in the leaves."""

from dataclasses import replace

from qrf_conformance.libraries import sklearn
from qrf_conformance.libraries.common.library import Family, Library, lazily

PROFILES = {
    "quantile-forest": replace(
        sklearn.PROFILES["sklearn-forest"],
        members="in_bag",
        combine="pooled",
        method="linear",
        mean="members",
    )
}
FAMILIES = {
    name: Family(
        "quantile_forest.RandomForestQuantileRegressor",
        {"random_state": 0, "max_samples_leaf": members},
        (*sklearn.TRAITS, "bagged"),
        sklearn.TREE_NAMES,
        additions="weights row-sampling absolute-loss leaf-limit monotone",
    )
    for name, members in (("one-member", 1), ("all-members", None))
}

LIBRARY = Library(
    "quantile-forest",
    {"quantile_forest": "quantile-forest"},
    f"{__name__}.reading",
    PROFILES,
    FAMILIES,
    lazily(__name__, "options.checks"),
)
