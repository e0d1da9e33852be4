"""The bundle: a fitted model, its training data and its answers, in no library's terms.

A library's home makes one from a live model, and `reader` from a file. The stages see only this.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.core.arrays import Floats, Indices
from qrf_conformance.core.tables import Table
from qrf_conformance.core.trees import FittedTree
from qrf_conformance.judges.categories import CategorySearch, ordered_search
from qrf_conformance.judges.columns import Edges
from qrf_conformance.judges.criteria import Criterion, Gains
from qrf_conformance.judges.losses import Loss

# Out of order, with a repeat and both ends.
LEVELS = (0.9, 0.0, 0.5, 0.05, 1.0, 0.5)

# What a stage may rest on, beside the trees. Where one is unknown, those stages are not judged.
ROWS = "rows"  # which rows each tree was grown on
TARGETS = "targets"  # what it was fitted to, and how a leaf's value follows from that
LIMITS = "limits"  # on depth, leaves, gain and the size of a leaf
BINS = "bin edges"
SEARCH = "search"  # how a cut is chosen
OUTPUTS = "outputs"  # how the trees make a prediction


@dataclass(frozen=True)
class Settings:
    """What the model was fitted with. Sizes are counts, never fractions; None is no limit.

    An array has an entry for each tree.
    """

    max_depth: int | None = None
    max_leaves: int | None = None
    min_samples_leaf: float = 1
    min_samples_split: int = 2
    min_weight: float | Floats = 0.0
    min_gain: float | Floats = 0.0
    max_features: int | None = None
    learning_rate: float | Floats = 1.0
    l2_regularization: float = 0.0
    n_trees: int | None = None
    stops_early: bool = False  # whether there may be fewer than n_trees
    trees_per_round: int = 1
    bag_size: int | None = None
    replace: bool = True
    max_members: int | None = None
    max_bins: int | None = None
    exact_bins: int | None = None  # a feature with no more values has a bin for each
    even_bins: bool = False  # whether the others' bins hold about equally many rows
    monotone: Sequence[int] = ()  # for each feature 1, -1 or 0
    interactions: Sequence[Sequence[int]] = ()
    loss: Loss = field(default_factory=Loss)
    criterion: Criterion = Gains
    category_search: CategorySearch = ordered_search


class StoredMembers(NamedTuple):
    """What the leaves of one tree keep, an entry for each member."""

    node: Indices
    value: Floats
    weight: Floats | None = None  # None: each entry is one copy
    row: Indices | None = None
    read_as: Floats | None = None  # where a query gets other values, such as clipped ones


@dataclass(frozen=True)
class Answers:
    """What the model says, None where it says nothing. The judges check the shapes."""

    leaves: Any = None  # (trees, queries)
    predictions: Any = None  # (queries,)
    staged: Mapping[int, Any] | None = None  # a number of trees -> (queries,)
    levels: Sequence[float] = LEVELS
    quantiles: Any = None  # (sample, levels), for the first queries
    out_of_bag_predictions: Any = None  # (rows,)
    out_of_bag_quantiles: Any = None  # (sample, levels), for the first rows
    importances: Mapping[str, Any] | None = None  # a value of Profile.importance -> (features,)


class Recorded(NamedTuple):
    """Queries and answers that were written down."""

    queries: Table
    answers: Answers


class Live(NamedTuple):
    """A model that can be asked, which the audit does only if its trees are well formed."""

    answer: Callable[[Table, int], Answers]  # (queries, how many of them get quantiles)
    route: Callable[[int, Table], Any]  # (tree, rows) -> the leaf of each


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    """All that it takes to predict as a model does. A single tree is a forest of one.

    A forest predicts the mean of its trees; a booster, the link of the base plus their sum.
    """

    library: str
    profile: Profile
    kind: Literal["forest", "booster"]
    trees: Sequence[FittedTree]
    n_features: int
    base: float = 0.0
    link: str = "identity"
    trees_used: int | None = None  # where the predictions stop at the best round
    unread: str = ""  # why these fields do not give the predictions, if they do not
    takes_offset: bool = False  # whether a prediction can be given a start of its own
    takes_missing: bool = False
    absent: float = 0.0  # what an entry that a sparse matrix leaves out is taken for
    columns: Sequence[Any] | None = None  # the features' names
    categorical: Collection[int] = ()  # the features that are cut by category
    labels: Mapping[int, Sequence[Any]] = field(
        default_factory=dict
    )  # feature -> what each code means
    codes_categories: bool = False  # whether it reads any column of categories by its codes
    category_lists: Sequence[Sequence[Any]] = ()  # then the labels of each, if it kept them
    # What the model recorded for each node of each tree; NaN where it recorded nothing.
    node_weights: Sequence[Floats] | None = None
    node_counts: Sequence[Floats] | None = None


@dataclass(frozen=True, kw_only=True)
class Bundle(Ensemble):
    """One model to audit. Labels in X have become their codes."""

    X: Table
    y: Floats
    sample_weight: Floats
    settings: Settings
    model: Recorded | Live
    offset: Floats | None = None  # each row's start while fitting, in place of the base
    start_given: bool = False  # whether the user chose the base
    folded_start: float | None = (
        None  # a start that is part of the first tree's leaves, not the base
    )
    bags: Any = None  # (trees, rows)
    bags_replayed: bool = False  # whether we drew them, as the library would have
    leaf_bags: Any = None  # (trees, rows): an honest forest's rows for the leaves
    allowed: Any = None  # for each tree the features that it drew, or (nodes, features) of them
    starts: Callable[[int], Floats] | None = None  # tree -> its rows' sums, if some trees sat out
    records: Callable[[], str] | None = None  # raises a Fault if the model contradicts itself
    bin_edges: Edges | None = None
    members: Sequence[StoredMembers] | None = None
    setting_error: float = 0.0  # relative, in a learning rate or λ that was stored rounded
    # Each maps a stage, or what stages rest on, to why it is so and how to get it judged.
    not_checked: Mapping[str, str] = field(default_factory=dict)
    assumed: Mapping[str, str] = field(default_factory=dict)  # a guess: a failure is only a gap
    unproved: Mapping[int, str] = field(default_factory=dict)  # the same, from each tree on
    inherited: int = 0  # the same for this many first trees, which came from an earlier fit


class NotCovered(Exception):
    """The model is of a kind that the specification says nothing about."""


def reasons(*rules: tuple[object, Iterable[str], str]) -> dict[str, str]:
    """Name -> reason, from rules (applies, names, reason). The first reason for a name wins."""
    return {name: why for applies, names, why in reversed(rules) if applies for name in names}
