"""The bundle: a fitted model, its training data and its answers, in no library's terms.

Adapters make one from a live model and `reader` makes one from a file; the stages see only this.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.core.arrays import Floats, Indices
from qrf_conformance.core.trees import Tree

# Out of order, with a repeat and both ends.
LEVELS = (0.9, 0.0, 0.5, 0.05, 1.0, 0.5)

STAGES = (
    "structure",
    "routing",
    "bags",
    "boosting start",
    "node weights",
    "legal cuts",
    "thresholds",
    "best cuts",
    "stopping",
    "leaf values",
    "leaf members",
    "means",
    "quantiles",
    "out-of-bag means",
    "out-of-bag quantiles",
    "boosting rounds",
    "importance",
)
# Groups of stages, by what they rest on.
SEARCH = ("best cuts", "stopping")
LOSS = (*SEARCH, "leaf values", "importance")
ROWS = ("node weights", "legal cuts", *LOSS)


@dataclass(frozen=True)
class Settings:
    """What the model was fitted with. Sizes are counts, never fractions; None is no limit."""

    max_depth: int | None = None
    min_samples_leaf: float = 1
    min_samples_split: int = 2
    max_features: int | None = None
    min_gain: float = 0.0
    learning_rate: float = 1.0
    l2_regularization: float = 0.0
    bag_size: int | None = None
    replace: bool = True
    max_members: int | None = None


class StoredMembers(NamedTuple):
    """What the leaves of one tree keep, an entry for each member."""

    node: Indices
    value: Floats
    weight: Floats | None = None  # None: each entry is one copy
    row: Indices | None = None


@dataclass(frozen=True)
class Answers:
    """What the model says, None where it says nothing. The judges check the shapes."""

    leaves: Any = None  # (trees, queries)
    predictions: Any = None  # (queries,)
    staged: Mapping[int, Any] | None = None  # rounds -> (queries,)
    levels: Sequence[float] = LEVELS
    quantiles: Any = None  # (sample, levels), for the first queries
    out_of_bag_predictions: Any = None  # (rows,)
    out_of_bag_quantiles: Any = None  # (sample, levels), for the first rows
    importances: Any = None  # (features,)


class Recorded(NamedTuple):
    """Queries and answers that were written down."""

    queries: Floats
    answers: Answers


class Live(NamedTuple):
    """A model that can be asked, which the audit does only if its trees are well formed."""

    answer: Callable[[Floats, int], Answers]  # (queries, how many of them get quantiles)
    route: Callable[[int, Floats], Any]  # (tree, rows) -> the leaf of each


@dataclass(frozen=True)
class Bundle:
    """One model to audit. A single tree is a forest of one, without bags."""

    library: str
    profile: Profile
    kind: Literal["forest", "booster"]
    X: Floats
    y: Floats
    sample_weight: Floats
    trees: Sequence[Tree]
    settings: Settings
    model: Recorded | Live
    base: float = 0.0
    bags: Any = None  # (trees, rows)
    node_weights: Sequence[Floats] | None = None
    members: Sequence[StoredMembers] | None = None
    setting_error: float = 0.0  # relative, in a learning rate or λ that was stored rounded
    not_checked: Mapping[str, str] = field(default_factory=dict)  # stage -> reason


class NotCovered(Exception):
    """The model is of a kind that the specification says nothing about."""


def exclusions(*rules: tuple[object, Iterable[str], str]) -> dict[str, str]:
    """Stage -> reason, from rules (applies, stages, reason). The first reason for a stage wins."""
    return {stage: why for applies, stages, why in reversed(rules) if applies for stage in stages}
