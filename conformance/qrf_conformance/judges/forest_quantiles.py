"""Judges of leaf weights and quantiles that start from the trees and route the rows themselves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core.arrays import Floats, Indices
from qrf_conformance.core.assertions import assert_near, numbers_of
from qrf_conformance.core.kinds import COUNTS, MATRIX, TEXT, TREES, VECTOR, Kind, floats
from qrf_conformance.core.operation import Arguments, operation
from qrf_conformance.core.standard import CORE, Standard
from qrf_conformance.core.trees import assert_structure, leaves_of
from qrf_conformance.judges.quantiles import assert_leaf_quantiles

WEIGHTING: dict[str, Kind] = {"membership": MATRIX, "combine": TEXT}


def _levels_for_each_row(arguments: Arguments) -> Kind:
    return floats(1 + np.ndim(arguments["quantiles"]))


@operation(
    "leaf_weights", {"trees": TREES, "X_train": MATRIX, "X": MATRIX}, MATRIX, optional=WEIGHTING
)
def assert_leaf_weights(
    answer: Any,
    trees: Sequence[Any],
    X_train: ArrayLike,
    X: ArrayLike,
    *,
    membership: Any = None,
    combine: str = "average",
    standard: Standard = CORE,
) -> None:
    """Each query's row holds the weight of every training row, or NaN if no leaf has a member."""
    train_leaves, query_leaves = _leaves(trees, X_train, X)
    found = numbers_of(
        answer, (query_leaves.shape[1], train_leaves.shape[1]), "the answer", "QNT-average"
    )
    weights = np.ones(train_leaves.shape) if membership is None else np.asarray(membership, float)
    weights = np.ldexp(weights, -np.frexp(weights.max())[1])  # so that no sum overflows
    expected = np.zeros(found.shape)
    count, gaps = np.zeros((len(found), 1)), np.zeros((len(found), 1), dtype=bool)
    for stored, reached, weight in zip(train_leaves, query_leaves, weights, strict=True):
        inside = np.where(reached[:, None] == stored, weight, 0.0)
        expected += _shares(inside) if combine == "average" else inside
        count += np.count_nonzero(inside, axis=1, keepdims=True)
        gaps |= ~inside.any(axis=1, keepdims=True)
    expected = np.where(count > 0, _shares(expected), np.nan)
    # Relative, so that a row which is in none of the query's leaves must weigh exactly zero.
    tolerance = 4 * (count + len(trees) + 2) * standard.roundoff * expected

    wrong = ~(np.abs(found - expected) <= tolerance) & ~(np.isnan(found) & np.isnan(expected))
    clause = f"QNT-{combine}"
    if not (wrong & ~gaps).any():
        clause = "QNT-empty-leaf"
    elif (wrong & ((found == 0) != (expected == 0))).any():
        clause = "QNT-membership"
    assert_near(found, expected, tolerance, "the weight", clause, "rows", "training_row")


@operation(
    "forest_quantiles",
    {"trees": TREES, "X_train": MATRIX, "y": VECTOR, "X": MATRIX, "quantiles": floats(0, 1)},
    _levels_for_each_row,
    optional={**WEIGHTING, "method": TEXT},
)
def assert_forest_quantiles(
    answer: Any,
    trees: Sequence[Any],
    X_train: ArrayLike,
    y: ArrayLike,
    X: ArrayLike,
    quantiles: ArrayLike,
    *,
    membership: Any = None,
    combine: str = "average",
    method: str = "inverse_cdf",
    standard: Standard = CORE,
) -> None:
    """The answer holds, for each row of X, the quantiles of the members of its leaves."""
    train_leaves, query_leaves = _leaves(trees, X_train, X)
    assert_leaf_quantiles(
        answer,
        train_leaves,
        y,
        query_leaves,
        quantiles,
        membership=membership,
        combine=combine,
        method=method,
        standard=standard,
    )


@operation(
    "out_of_bag_quantiles",
    {
        "trees": TREES,
        "X_train": MATRIX,
        "y": VECTOR,
        "bags": COUNTS,
        "quantiles": floats(0, 1),
    },
    _levels_for_each_row,
    optional={**WEIGHTING, "method": TEXT},
)
def assert_out_of_bag_quantiles(
    answer: Any,
    trees: Sequence[Any],
    X_train: ArrayLike,
    y: ArrayLike,
    bags: ArrayLike,
    quantiles: ArrayLike,
    *,
    membership: Any = None,
    combine: str = "average",
    method: str = "inverse_cdf",
    standard: Standard = CORE,
) -> None:
    """Each training row is answered from the trees that did not draw it, and without itself."""
    (train_leaves,) = _leaves(trees, X_train)
    assert_leaf_quantiles(
        answer,
        train_leaves,
        y,
        np.where(np.asarray(bags) == 0, train_leaves, -1),
        quantiles,
        membership=membership,
        combine=combine,
        method=method,
        leave_out=True,
        standard=standard,
    )


def _leaves(trees: Sequence[Any], *tables: ArrayLike) -> list[Indices]:
    nodes = assert_structure(trees, np.shape(tables[0])[1])
    return [leaves_of(nodes, table) for table in tables]


def _shares(weights: Floats) -> Floats:
    totals = weights.sum(axis=1, keepdims=True)
    return np.asarray(weights / np.where(totals > 0, totals, 1))
