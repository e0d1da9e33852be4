"""The conventions of each library, as data. A convention is a choice; a bug is never one."""

from dataclasses import dataclass, replace
from typing import Literal

from qrf_conformance.judges.trees import Routing

Precision = Literal["float64", "float32"]


@dataclass(frozen=True)
class Profile:
    """Where a library chooses differently from the specification, which gives the defaults.

    conformance/audit.md explains each field.
    """

    features: Precision = "float64"
    targets: Precision = "float64"
    gradients: Precision = "float64"
    sums: Precision = "float64"
    left_if: Literal["<=", "<"] = "<="
    zero_band: float = 0.0
    threshold: Literal["midpoint", "bin_edge"] = "midpoint"
    zero_gain: Literal["splits", "stops"] = "splits"
    min_gain: Literal["stops", "prunes"] = "stops"
    leaf_floor: Literal["rows", "copies", "weight"] = "rows"
    sample_weight: Literal["multiplies", "draws"] = "multiplies"
    members: Literal["all", "in_bag", "out_of_bag"] = "all"
    combine: Literal["average", "pooled"] = "average"
    method: Literal["inverse_cdf", "linear"] = "inverse_cdf"
    mean: Literal["trees", "members"] = "trees"
    importance: Literal["total", "per_tree", "penalised"] = "total"

    @property
    def routing(self) -> Routing:
        return Routing(self.left_if, self.features)


_SKLEARN = Profile(features="float32")
_SKLEARN_FOREST = replace(_SKLEARN, sample_weight="draws", importance="per_tree")
_HISTOGRAM = Profile(gradients="float32", threshold="bin_edge", zero_gain="stops")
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
    "qrf_ref": Profile(),
    "sklearn": _SKLEARN,
    "sklearn-forest": _SKLEARN_FOREST,
    "sklearn-hist": _HISTOGRAM,
    "quantile-forest": replace(
        _SKLEARN_FOREST, members="in_bag", combine="pooled", method="linear", mean="members"
    ),
    "lightgbm": replace(_HISTOGRAM, targets="float32", zero_band=1.1e-35, importance="penalised"),
    "xgboost-exact": replace(_XGBOOST, min_gain="prunes"),
    "xgboost-hist": replace(_XGBOOST, threshold="bin_edge"),
    "ranger": Profile(
        leaf_floor="copies", sample_weight="draws", combine="pooled", method="linear"
    ),
}
