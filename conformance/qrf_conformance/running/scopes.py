"""What people build, and so what a port can conform as."""

from collections.abc import Sequence
from typing import NamedTuple

from qrf_conformance.checks.models import MODELS
from qrf_conformance.strategies.additions import ADDITIONS


class Scope(NamedTuple):
    """The operations that a port must offer, and the chapters where all it offers is checked."""

    operations: tuple[str, ...]
    chapters: tuple[str, ...]


SCOPES = {
    "tree": Scope(("grow_tree", "predict_tree"), ("cart",)),
    "forest": Scope(("random_forest", "forest_mean"), ("cart", "bagging")),
    "quantile-forest": Scope(
        ("random_forest", "forest_mean", "forest_quantiles"),
        ("cart", "bagging", "quantiles", "experiments"),
    ),
    "booster": Scope(("boost", "predict_booster"), ("cart", "boosting")),
    "explainer": Scope(("shapley_values", "permutation_importance"), ("permutation", "shapley")),
    "tree-explainer": Scope(("tree_shapley_values",), ("permutation", "shapley")),
    "path-explainer": Scope(("path_dependent_shapley_values",), ("permutation", "shapley")),
}
# A whole library behind one operation: what it fits, and then what it adds.
MODEL_SCOPES = [f"{model}-model" for model in MODELS]
SCOPES |= dict.fromkeys(MODEL_SCOPES, Scope(("fit_model",), ("models",)))
SCOPES |= {name: Scope(("fit_model",), (each.chapter,)) for name, each in ADDITIONS.items()}
OPTIONAL = ("path_dependent_shapley_values",)  # checked if offered; needed only by its own scope
# With no scope, a port conforms by offering every operation of these chapters. Any other chapter
# is for the ports that name a scope which holds it.
DEFAULT_CHAPTERS = (
    *("cart", "bagging", "quantiles", "boosting", "permutation", "shapley"),
    *("scores", "calibration", "tuning", "dates", "experiments"),
)


def implied(names: Sequence[str]) -> set[str]:
    """The scopes that a port claims by naming these."""
    return {*names, *["forest-model"] * ("quantile-forest-model" in names)}


def joined(names: Sequence[str]) -> Scope:
    """The named scopes as one. With none, a port may lack any operation and still pass."""
    for name in names:
        if name not in SCOPES:
            raise ValueError(f"scope must be one of {', '.join(SCOPES)}, not {name!r}")
        bases = [f"{kind}-model" for kind in ADDITIONS[name].kinds] if name in ADDITIONS else []
        if bases and implied(names).isdisjoint(bases):
            raise ValueError(f"scope {name} is an addition: also name {' or '.join(bases)}")
    operations = dict.fromkeys(each for name in names for each in SCOPES[name].operations)
    chapters = dict.fromkeys(each for name in names for each in SCOPES[name].chapters)
    return Scope(tuple(operations), tuple(chapters) or DEFAULT_CHAPTERS)
