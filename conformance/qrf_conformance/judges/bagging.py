"""Judge bags, forests grown on them, and the means of their trees."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core import kinds
from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.assertions import assert_near, numbers_of
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.operation import operation
from qrf_conformance.core.standard import CORE, Standard
from qrf_conformance.core.tables import Sparse
from qrf_conformance.core.trees import SPEC_ROUTING, Routing, tree_predictions
from qrf_conformance.exact.trees import count_of


def assert_bags(
    bags: Any,
    n_trees: int,
    n_rows: int,
    *,
    size: int | None = None,
    sample_weight: ArrayLike | None = None,
    replace: bool = True,
) -> Floats:
    """`bags` holds counts of draws: `size` in each, if given, and none of a weightless row."""
    counts = numbers_of(bags, (n_trees, n_rows), "bags", "BAG-counts")
    whole = np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))
    weightless = np.asarray(1.0 if sample_weight is None else sample_weight) == 0
    for wrong, clause, message in (
        (~whole, "BAG-counts", "a bag count is not a whole number of draws"),
        ((counts > 0) & weightless, "BAG-draws", "a row of weight zero was drawn"),
        ((counts > 1) & (not replace), "BAG-draws", "a row was drawn twice without replacement"),
    ):
        if wrong.any():
            tree, row = np.argwhere(wrong)[0].tolist()
            raise Fault(clause, message, actual=float(counts[tree, row]), tree=tree, rows=[row])
    if size is not None:
        sizes = np.full(n_trees, size)
        assert_near(counts.sum(axis=1), sizes, 0, "the bag's size", "BAG-size", "tree")
    return counts


def _assert_mean(
    answer: Any, values: Floats, voters: ArrayLike, clause: str, standard: Standard
) -> None:
    votes = np.broadcast_to(voters, values.shape)
    with np.errstate(invalid="ignore", divide="ignore"):
        terms = np.where(votes, values, 0.0) / votes.sum(axis=0)
    # A mean over some trees may be found as the sum over all, less the others.
    size = np.abs(values / np.maximum(votes.sum(axis=0), 1)).sum(axis=0)
    tolerance = 2 * (len(values) + 2) * standard.roundoff * size
    assert_near(answer, terms.sum(axis=0), tolerance, "the mean of the trees", clause, "rows")


@operation("forest_mean", {"trees": kinds.TREES, "X": kinds.MATRIX}, kinds.VECTOR)
def assert_forest_mean(
    answer: Any,
    trees: Sequence[Any],
    X: ArrayLike | Sparse,
    standard: Standard = CORE,
    *,
    routing: Routing = SPEC_ROUTING,
) -> None:
    """Judge `forest_mean`: every tree counts equally (BAG-mean)."""
    _assert_mean(answer, tree_predictions(trees, X, routing), True, "BAG-mean", standard)


@operation(
    "out_of_bag_mean", {"trees": kinds.TREES, "X": kinds.MATRIX, "bags": kinds.COUNTS}, kinds.VECTOR
)
def assert_out_of_bag_mean(
    answer: Any,
    trees: Sequence[Any],
    X: ArrayLike | Sparse,
    bags: ArrayLike,
    standard: Standard = CORE,
    *,
    routing: Routing = SPEC_ROUTING,
) -> None:
    """Judge `out_of_bag_mean`: the trees that did not draw a row, or NaN if there are none."""
    values = tree_predictions(trees, X, routing)
    _assert_mean(answer, values, np.asarray(bags) == 0, "BAG-out-of-bag-mean", standard)


@operation(
    "bag_size",
    {"n_rows": kinds.INTEGER, "max_samples": kinds.Maybe(kinds.COUNT_OR_FRACTION)},
    kinds.INTEGER,
)
def assert_bag_size(
    answer: Any, n_rows: int, max_samples: float | None, standard: Standard = CORE
) -> None:
    """Judge `bag_size` (BAG-size)."""
    assert_near(answer, count_of(n_rows, max_samples), 0, "the bag's size", "BAG-size")


@operation("bag_counts", {"draws": kinds.COUNTS, "n_rows": kinds.INTEGER}, kinds.COUNTS)
def assert_bag_counts(
    answer: Any, draws: ArrayLike, n_rows: int, standard: Standard = CORE
) -> None:
    """Judge `bag_counts`: how often each tree drew each row (BAG-counts)."""
    expected = [np.bincount(bag, minlength=n_rows) for bag in np.asarray(draws, dtype=np.intp)]
    assert_near(answer, expected, 0, "the count", "BAG-counts", "tree", "rows")


@operation(
    "forest_variance",
    {"variance": kinds.NUMBER, "correlation": kinds.NUMBER, "n_trees": kinds.NUMBER},
    kinds.NUMBER,
)
def assert_forest_variance(
    answer: Any, variance: float, correlation: float, n_trees: float, standard: Standard = CORE
) -> None:
    """Judge `forest_variance`: ρσ² + (1 − ρ)σ²/B (BAG-variance)."""
    own = 0.0 if math.isinf(n_trees) else (1 - correlation) / n_trees
    expected = variance * (correlation + own)
    tolerance = 16 * standard.roundoff * expected
    assert_near(answer, expected, tolerance, "the variance", "BAG-variance")
