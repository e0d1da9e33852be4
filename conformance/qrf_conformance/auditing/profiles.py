"""A library's conventions, as data. A convention is a choice; a bug is never one."""

from dataclasses import dataclass
from typing import Literal

from qrf_conformance.core.standard import Precision
from qrf_conformance.core.trees import Routing


@dataclass(frozen=True)
class Profile:
    """Where a library chooses differently from the specification, which gives the defaults.

    conformance/bundle.md explains each field.
    """

    features: Precision = "float64"
    targets: Precision = "float64"
    gradients: Precision = "float64"
    sums: Precision = "float64"
    node_sums: Literal["as_sums", "float64", "float32"] = "as_sums"
    left_if: Literal["<=", "<"] = "<="
    zero_band: float = 0.0
    missing_value: float | None = None
    unseen_missing: Literal["anywhere", "larger_side"] = "anywhere"
    categories_go: Literal["left", "right"] = "left"
    threshold: Literal["midpoint", "lower", "random", "bin_edge"] = "midpoint"
    zero_gain: Literal["splits", "stops"] = "splits"
    min_gain: Literal["stops", "prunes"] = "stops"
    leaf_floor: Literal["rows", "copies", "weight", "estimated"] = "rows"
    zero_weight: Literal["dropped", "counted", "drawn"] = "dropped"
    order: Literal["best_first", "by_depth"] = "best_first"
    feature_draws: Literal["node", "level", "tree"] = "node"
    gainless_features: Literal["retried", "dropped"] = "retried"
    sample_weight: Literal["multiplies", "draws"] = "multiplies"
    members: Literal["all", "in_bag", "out_of_bag", "leaf_bag"] = "all"
    combine: Literal["average", "pooled"] = "average"
    method: Literal["inverse_cdf", "linear"] = "inverse_cdf"
    mean: Literal["trees", "members"] = "trees"
    cover: Literal["weight", "count"] = "weight"
    importance: Literal["total", "per_tree", "per_weight", "penalised", "mean_gain", "cuts"] = (
        "total"
    )

    @property
    def routing(self) -> Routing:
        return Routing(
            self.left_if, self.features, self.zero_band, self.missing_value, self.categories_go
        )
