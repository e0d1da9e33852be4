"""A library's conventions, as data. A convention is a choice; a bug is never one."""

from dataclasses import dataclass
from typing import Literal

from qrf_conformance.core.standard import Precision
from qrf_conformance.core.trees import Routing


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
