"""Judges of Shapley values. Every value is compared, since wrong values can still add up."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from math import comb
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.kinds import MATRIX, MODEL, TREE_MODEL, VECTOR, ListOf
from qrf_conformance.core.models import Model, Predict, largest_terms
from qrf_conformance.core.operation import operation
from qrf_conformance.core.standard import CORE, Standard
from qrf_conformance.core.trees import Nodes, assert_structure

# For each feature on a path: its interval (low, high], and the product of its cuts' shares.
Box = dict[int, tuple[float, float, float]]
CHUNK = 2**20
_gauss = cache(np.polynomial.legendre.leggauss)


@operation("shapley_values", {"predict": MODEL, "X": MATRIX, "background": MATRIX}, MATRIX)
def assert_shapley_values(
    answer: Any, predict: Predict, X: ArrayLike, background: ArrayLike, standard: Standard = CORE
) -> None:
    """The answer holds the interventional Shapley values, found here by enumeration."""
    X, background = _tables(X, background)
    known = _coalitions(X.shape[1])
    worth = np.empty(len(X) * len(known))
    scale = 0.0
    step = max(1, CHUNK // background.size)
    for start in range(0, len(worth), step):
        row, coalition = np.divmod(np.arange(start, min(start + step, len(worth))), len(known))
        hybrids = np.where(known[coalition, None], X[row, None], background)
        hybrids = hybrids.reshape(-1, X.shape[1])
        predicted = np.reshape(predict(hybrids), (len(row), -1))
        worth[start : start + step] = predicted.mean(axis=1, dtype=np.float64)
        scale = max(scale, largest_terms(predict, hybrids))
    _assert_values(
        answer,
        _from_worth(worth.reshape(len(X), -1)),
        shapley_tolerance(len(known) + len(background), scale, standard),
        "SHP-formula" if len(background) == 1 else "SHP-interventional",
    )


@operation(
    "conditional_shapley_values", {"predict": MODEL, "X": MATRIX, "background": MATRIX}, MATRIX
)
def assert_conditional_shapley_values(
    answer: Any, predict: Predict, X: ArrayLike, background: ArrayLike, standard: Standard = CORE
) -> None:
    """The same where a coalition is worth the mean prediction of the background rows it matches."""
    X, background = _tables(X, background)
    known = _coalitions(X.shape[1])
    of_background = np.asarray(predict(background), dtype=np.float64)
    worth = np.empty((len(X), len(known)))
    worth[:, -1] = predict(X)
    distinct, row_of = np.unique(X, axis=0, return_inverse=True)
    partial = np.empty((len(distinct), len(known) - 1))
    for row, point in enumerate(distinct):
        matches = ~(known[:-1] @ (background != point).T)
        if not matches.any(axis=1).all():
            raise ValueError("background has no row that matches a row of X on some coalition")
        partial[row] = matches @ of_background / matches.sum(axis=1)
    worth[:, :-1] = partial[row_of.ravel()]
    scale = largest_terms(predict, np.vstack([X, background]))
    tolerance = shapley_tolerance(len(known) + len(background), scale, standard)
    _assert_values(answer, _from_worth(worth), tolerance, "SHP-conditional")


@operation("tree_shapley_values", {"model": TREE_MODEL, "X": MATRIX, "background": MATRIX}, MATRIX)
def assert_tree_shapley_values(
    answer: Any, model: Any, X: ArrayLike, background: ArrayLike, standard: Standard = CORE
) -> None:
    """The interventional values of a tree, forest or booster, for any number of features.

    `model` is a `Model` of one of those kinds, or a dict of "trees", whose mean is explained; with
    a "base" too, it is a booster.
    """
    X, background = _tables(X, background)

    def of_leaf(box: Box) -> Floats:
        return _interventional(_outside(box, X), _outside(box, background))

    _assert_sum_over_leaves(answer, model, X, None, of_leaf, len(background), standard)


@operation(
    "path_dependent_shapley_values",
    {"model": TREE_MODEL, "X": MATRIX, "covers": ListOf(VECTOR)},
    MATRIX,
)
def assert_path_dependent_shapley_values(
    answer: Any, model: Any, X: ArrayLike, covers: Sequence[ArrayLike], standard: Standard = CORE
) -> None:
    """The path-dependent values of such a model, given the cover of each node of each tree."""
    X = reals(X)

    def of_leaf(box: Box) -> Floats:
        return _path_dependent(1 - _outside(box, X), np.array([side[2] for side in box.values()]))

    _assert_sum_over_leaves(answer, model, X, np.concatenate(covers), of_leaf, 0, standard)


def _assert_sum_over_leaves(
    answer: Any,
    model: Any,
    X: Floats,
    cover: Floats | None,
    of_leaf: Callable[[Box], Floats],
    terms: int,
    standard: Standard,
) -> None:
    if isinstance(model, Model):
        model = model.content._asdict() if model.kind == "booster" else {"trees": model.trees}
    nodes = assert_structure(model["trees"], X.shape[1])
    share = 1.0 if "base" in model else 1 / len(nodes.roots)
    expected, scale = np.zeros(X.shape), abs(model.get("base", 0.0))
    covered = np.ones(len(nodes.left)) if cover is None else cover
    for root in nodes.roots:
        leaves = list(_boxes(nodes, root, covered))
        for value, box in leaves:
            expected[:, list(box)] += share * value * of_leaf(box)
        terms += len(leaves)
        scale += share * max(abs(value) for value, _ in leaves)
    clause = "SHP-trees" if cover is None else "SHP-path-dependent"
    _assert_values(answer, expected, shapley_tolerance(terms, scale, standard), clause)


def _tables(X: ArrayLike, background: ArrayLike) -> tuple[Floats, Floats]:
    return reals(X), np.atleast_2d(reals(background))


def shapley_tolerance(terms: int, scale: float, standard: Standard) -> float:
    """The rounding allowed in a sum of this many terms, from predictions of at most this size."""
    return 4 * (terms + 16) * standard.roundoff * float(scale)


def _assert_values(answer: Any, expected: Floats, tolerance: float, clause: str) -> None:
    assert_near(answer, expected, tolerance, "the Shapley value", clause, "rows", "feature")


def _coalitions(n_features: int) -> Any:
    """Row s marks the features of coalition s: feature j is bit j."""
    return (np.arange(2**n_features)[:, None] >> np.arange(n_features)) & 1 == 1


def _from_worth(worth: Floats) -> Floats:
    """Shapley values from (rows, coalitions): the mean over sizes of the mean gain at each size."""
    n_features = worth.shape[1].bit_length() - 1
    known = _coalitions(n_features)
    weight = np.array([1 / (n_features * comb(n_features - 1, k)) for k in range(n_features)])
    values = np.empty((len(worth), n_features))
    for feature in range(n_features):
        inside = known[:, feature]
        gain = worth[:, inside] - worth[:, ~inside]
        values[:, feature] = gain @ weight[known[~inside].sum(axis=1)]
    return values


def _boxes(nodes: Nodes, root: int, cover: Floats) -> Iterator[tuple[float, Box]]:
    """Each leaf's value and box."""
    waiting: list[tuple[int, Box]] = [(root, {})]
    while waiting:
        node, box = waiting.pop()
        if nodes.left[node] < 0:
            yield float(nodes.value[node]), box
            continue
        feature, threshold = int(nodes.feature[node]), float(nodes.threshold[node])
        low, high, share = box.get(feature, (-np.inf, np.inf, 1.0))
        left, right = int(nodes.left[node]), int(nodes.right[node])
        to_left, to_right = share * (cover[[left, right]] / (cover[left] + cover[right]))
        waiting.append((left, box | {feature: (low, min(high, threshold), to_left)}))
        waiting.append((right, box | {feature: (max(low, threshold), high, to_right)}))


def _outside(box: Box, rows: Floats) -> Floats:
    """(rows, features of the box): 1 where the row is outside the feature's interval."""
    low, high, _ = np.reshape(list(box.values()), (-1, 3)).T
    return np.asarray((rows[:, list(box)] <= low) | (rows[:, list(box)] > high), dtype=np.float64)


def _path_dependent(inside: Floats, share: Floats) -> Floats:
    """The integral of SHP-path-dependent, by a quadrature that is exact at its degree."""
    points, weights = _gauss(len(share) // 2 + 1)
    t = (points[:, None, None] + 1) / 2
    factors = t * inside + (1 - t) * share
    # A factor is zero only where inside = share = 0, and then that feature's own value is too.
    others = factors.prod(axis=2, keepdims=True) / np.where(factors > 0, factors, 1)
    return np.asarray((inside - share) * np.tensordot(weights / 2, others, 1))


def _interventional(x_out: Floats, z_out: Floats) -> Floats:
    """Shapley values, (rows, features of the box), of the function that is 1 inside the box.

    Of the features on which just one row of a pair is inside, say a for the explained row and b
    for the background row. The a share +1/C(a+b, a) equally, and the b share -1/C(a+b, a).
    """
    a, b = z_out.sum(axis=1), x_out.sum(axis=1)
    (a_values, a_index), (b_values, b_index) = (np.unique(n, return_inverse=True) for n in (a, b))
    table = np.array([[1 / comb(int(i + j), int(i)) for i in a_values] for j in b_values])
    values = np.empty(x_out.shape)
    step = max(1, CHUNK // len(z_out))
    for start in range(0, len(x_out), step):
        rows = slice(start, start + step)
        pair = table[b_index[rows]][:, a_index] * (x_out[rows] @ z_out.T == 0)
        gained = pair / np.maximum(a, 1) @ z_out
        lost = (pair.sum(axis=1) / np.maximum(b[rows], 1))[:, None] * x_out[rows]
        values[rows] = (gained - lost) / len(z_out)
    return values
