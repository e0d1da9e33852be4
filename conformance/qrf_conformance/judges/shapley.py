"""Judges of Shapley values. Every value is compared, since wrong values can still add up."""

from collections.abc import Callable, Iterator
from math import comb
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.kinds import (
    MATRIX,
    MODEL,
    TREE_MODEL,
)
from qrf_conformance.core.models import Model, largest_terms
from qrf_conformance.core.operation import operation
from qrf_conformance.core.standard import CORE, Standard
from qrf_conformance.core.trees import Nodes, assert_structure

Predict = Callable[[Floats], Any]
CHUNK = 2**20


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
    if isinstance(model, Model):
        trees = [model.content] if model.kind == "tree" else model.content
        model = model.content._asdict() if model.kind == "booster" else {"trees": trees}
    nodes = assert_structure(model["trees"], X.shape[1])
    share = 1.0 if "base" in model else 1 / len(nodes.roots)
    expected = np.zeros(X.shape)
    terms, scale = len(background), abs(model.get("base", 0.0))
    for root in nodes.roots:
        leaves = list(_boxes(nodes, root))
        for value, box in leaves:
            expected[:, list(box)] += share * value * _box_values(box, X, background)
        terms += len(leaves)
        scale += share * max(abs(value) for value, _ in leaves)
    _assert_values(answer, expected, shapley_tolerance(terms, scale, standard), "SHP-trees")


def _tables(X: ArrayLike, background: ArrayLike) -> tuple[Floats, Floats]:
    return np.asarray(X, dtype=np.float64), np.atleast_2d(np.asarray(background, dtype=np.float64))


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


Box = dict[int, tuple[float, float]]


def _boxes(nodes: Nodes, root: int) -> Iterator[tuple[float, Box]]:
    """Each leaf's value, and the interval (low, high] of each feature on its path."""
    waiting: list[tuple[int, Box]] = [(root, {})]
    while waiting:
        node, box = waiting.pop()
        if nodes.left[node] < 0:
            yield float(nodes.value[node]), box
            continue
        feature, threshold = int(nodes.feature[node]), float(nodes.threshold[node])
        low, high = box.get(feature, (-np.inf, np.inf))
        waiting.append((int(nodes.left[node]), box | {feature: (low, min(high, threshold))}))
        waiting.append((int(nodes.right[node]), box | {feature: (max(low, threshold), high)}))


def _box_values(box: Box, X: Floats, background: Floats) -> Floats:
    """Shapley values, (rows, features of the box), of the function that is 1 inside the box.

    Of the features on which just one row of a pair is inside, say a for the explained row and b
    for the background row. The a share +1/C(a+b, a) equally, and the b share -1/C(a+b, a).
    """
    low, high = np.reshape(list(box.values()), (-1, 2)).T
    x_out, z_out = (
        ((rows[:, list(box)] <= low) | (rows[:, list(box)] > high)).astype(np.float64)
        for rows in (X, background)
    )
    a, b = z_out.sum(axis=1), x_out.sum(axis=1)
    (a_values, a_index), (b_values, b_index) = (np.unique(n, return_inverse=True) for n in (a, b))
    table = np.array([[1 / comb(int(i + j), int(i)) for i in a_values] for j in b_values])
    values = np.empty(x_out.shape)
    step = max(1, CHUNK // len(background))
    for start in range(0, len(X), step):
        rows = slice(start, start + step)
        pair = table[b_index[rows]][:, a_index] * (x_out[rows] @ z_out.T == 0)
        gained = pair / np.maximum(a, 1) @ z_out
        lost = (pair.sum(axis=1) / np.maximum(b[rows], 1))[:, None] * x_out[rows]
        values[rows] = (gained - lost) / len(background)
    return values
