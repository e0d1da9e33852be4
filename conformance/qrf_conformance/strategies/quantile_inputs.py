"""Seeded weighted values and filled forests, each built to expose one kind of fault."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from qrf_conformance.core.trees import Tree, leaves_reached
from qrf_conformance.strategies.tree_shapes import boxes, deep, ladder, on_thresholds, points

Array = NDArray[Any]

# (combine, method); None leaves the argument to its default.
CONVENTIONS = ((None, None), ("pooled", "inverse_cdf"), ("pooled", "linear"))
SINGLE_LEAF = Tree(np.array([-1]), np.zeros(1), np.array([-1]), np.array([-1]), np.zeros(1))


class Weighted(NamedTuple):
    """The arguments of `weighted_quantile`."""

    values: Array
    weights: Array
    levels: Any


class Filled(NamedTuple):
    """The arguments of the three forest operations; each takes those that it has."""

    trees: list[Tree]
    X_train: Array
    y: Array
    X: Array
    bags: Array
    levels: Any
    membership: Array | None = None
    combine: str | None = None
    method: str | None = None

    @property
    def members(self) -> Array:
        return np.ones(self.bags.shape) if self.membership is None else self.membership


def mixed_levels(rng: Generator, count: int) -> Array:
    """Levels out of order, among them 0, 1 and one that is repeated."""
    levels = rng.random(count - 3)
    return rng.permutation(np.concatenate([levels, [0, 1, levels[0]]]))


def _some_steps(rng: Generator, values: Array, weights: Array) -> Array:
    """The cumulative shares at both ends and at some values between; hundreds, at middle sizes."""
    steps = weights[values.argsort()].cumsum() / weights.sum()
    count = 263 if 500 < len(steps) < 1025 else 6
    return np.concatenate([steps[:1], rng.choice(steps, count), steps[-2:]])


def beside_steps(rng: Generator, values: Array, weights: Array, roundoff: float) -> Weighted:
    """With levels on both sides of some steps, four times as far off as rounding can excuse."""
    chosen = _some_steps(rng, values, weights)
    margin = 4 * (1e-12 + 2 * (len(values) + 4) * roundoff)
    near = np.clip([*(chosen - margin), *(chosen + margin)], 0, 1)
    return Weighted(values, weights, np.append(mixed_levels(rng, 9), near))


def weighted_of_size(rng: Generator, size: int, roundoff: float) -> Iterator[Weighted]:
    """Distinct and tied values, in and out of order, under each sort of weight."""
    values = rng.normal(size=size)
    with_zeros = rng.random(size) * (rng.random(size) < 0.8)
    with_zeros[[values.argmin(), values.argmax()]] = 0
    with_zeros[values.argsort()[size // 2]] = 1
    yield beside_steps(rng, values, with_zeros, roundoff)
    # The last rows of the input hold much of the weight, in case a loop stops short of them.
    heavy_end = rng.integers(1, 4, size) * np.where(np.arange(size) < size - 2, 1.0, size // 4 + 1)
    yield beside_steps(rng, np.round(8 * values) / 2, heavy_end, roundoff)
    if size < 10_000:
        ascending = np.sort(values)
        yield beside_steps(rng, ascending, np.full(size, 1 / size), roundoff)
        yield beside_steps(rng, ascending[::-1], rng.integers(1, 2**21, size) * 1.0, roundoff)
        yield beside_steps(rng, values**5, np.exp(6 * rng.normal(size=size)), roundoff)


def barely_different(rng: Generator, size: int, roundoff: float) -> Iterator[Weighted]:
    """Values and weights that are nearly equal, or nearly zero, and still count as they are."""
    order, tiny = rng.permutation(size), max(2.0**-34, 32 * size * roundoff)
    yield beside_steps(rng, 1 + 2 * roundoff * order, rng.random(size), roundoff)
    yield beside_steps(rng, order * 1.0, 1 + 64 * tiny * (order < size / 2), roundoff)
    yield beside_steps(rng, order * 1.0, rng.dirichlet(np.ones(size)) * (1 + 1e-6), roundoff)
    levels = np.array([0, tiny / 4, 2 * tiny, 1 - 2 * tiny, 1 - tiny / 4, 1])
    at_an_end = (order == 0) | (order == size - 1)
    yield Weighted(order * 1.0, np.where(at_an_end, tiny, 1 / (size - 2)), levels)
    yield Weighted(np.resize([0.0, -0.0, -1, 1], size), np.ones(size), mixed_levels(rng, 9))


def powers_of_two(rng: Generator, size: int) -> Weighted:
    """Weights of 1 and 2 that total a power of two, and levels exactly on their steps."""
    total = 2 ** size.bit_length()
    weights = rng.permutation(np.where(np.arange(size) < total - size, 2.0, 1.0))
    values = rng.permutation(size) - size / 2
    return Weighted(values, weights, _some_steps(rng, values, weights))


def decimal_steps(rng: Generator) -> Iterator[Weighted]:
    """Levels that are meant to be on a step, which rounding moves to either side of it."""
    for size in (3, 7, 10, 12, 25, 49, 100, 300):
        values, counts = rng.permutation(size) * 1.0, rng.integers(1, 10, size)
        for weight in (1.0, 0.1, 1 / size):
            yield Weighted(values, np.full(size, weight), np.arange(size + 1) / size)
        yield Weighted(values, counts / 10, counts[values.argsort()].cumsum() / counts.sum())
    # Well inside the slack, and well outside it.
    yield Weighted(np.arange(4.0), np.ones(4), 0.5 * (1 + np.array([3e-13, 3e-12])))


def drifting_sum() -> Weighted:
    """Each of many additions loses almost half a last place, so a plain sum misses a step."""
    count, small = 50_000, 2.0**-20 + 31 * 2.0**-58
    # The largest weight and the total are powers of two, so that rescaling changes no rounding.
    weights = np.concatenate([[1], np.full(count, small), [1 - count * small, 1, 1]])
    return Weighted(np.arange(count + 4.0), weights, np.array([(1 + count * small) / 4]))


def as_one_leaf(case: Weighted, own_weight: float) -> Filled:
    """The values as the members of one leaf, after a row 0 that is the only one out of bag."""
    rows = np.arange(len(case.values) + 1)
    return Filled(
        [SINGLE_LEAF],
        np.zeros((len(rows), 1)),
        np.append(case.values[0], case.values),
        np.zeros((1, 1)),
        np.sign(rows)[None],
        case.levels,
        np.append(own_weight, case.weights)[None],
    )


def filled(
    rng: Generator, trees: list[Tree], X_train: Array, X: Array, n_levels: int = 6
) -> Filled:
    """Full-precision targets, bootstrap-like bags and copies that differ from the bags."""
    shape = (len(trees), len(X_train))
    y, levels = rng.normal(size=len(X_train)), mixed_levels(rng, n_levels)
    return Filled(
        trees, X_train, y, X, rng.poisson(1, shape), levels, rng.poisson(1.5, shape) * 1.0
    )


def forest(
    rng: Generator, n_trees: int, depth: int, n_rows: int, n_queries: int, n_features: int = 2
) -> Filled:
    """Random boxes, filled with random rows."""
    trees = [boxes(rng, depth, n_features, stop=0.2 * (depth < 8)) for _ in range(n_trees)]
    return filled(rng, trees, points(rng, n_rows, n_features), points(rng, n_queries, n_features))


def in_each_convention(case: Filled) -> Iterator[Filled]:
    """The case averaged, pooled, and pooled with interpolation."""
    return (case._replace(combine=combine, method=method) for combine, method in CONVENTIONS)


def memberships(rng: Generator) -> Iterator[Filled]:
    """Each way to fill the leaves, in forests where some leaves, or all, stay empty."""
    for case in (forest(rng, 5, 2, 37, 19), forest(rng, 3, 4, 11, 33)):
        shape, bags = case.bags.shape, case.bags * 1.0
        for copies in (None, bags, (bags == 0) * 1.0, bags * 0):
            yield from in_each_convention(case._replace(membership=copies))
        for weights in (rng.random(shape), bags * rng.choice([0, 0.25, 1.5], shape[1])):
            for combine in ("average", "pooled"):
                yield case._replace(membership=weights, combine=combine)
        yield from in_each_convention(case._replace(levels=rng.random()))
        yield case._replace(X=case.X_train, membership=None, levels=0.5)
        # Twins of a row are its neighbours, and so is a row of equal target.
        twins = case._replace(X_train=case.X_train // 400 * 400, y=np.round(case.y))
        yield from in_each_convention(twins._replace(trees=[twins.trees[0], *twins.trees[:-1]]))


def beside_thresholds(rng: Generator) -> Iterator[Filled]:
    """Training rows and queries on each threshold, and one step either side of it."""
    for trees, X in on_thresholds(rng):
        for X_train, queries in ((X, X[-61:]), (X[-19:], X)):
            yield filled(rng, trees, X_train, queries)._replace(membership=None)


def _crowded(rng: Generator, n_trees: int, n_rows: int, n_queries: int) -> Filled:
    """Stumps with many members, of which few are out of bag."""
    case = forest(rng, n_trees, 1, n_rows, n_queries)
    return case._replace(bags=np.maximum(case.bags, rng.random(n_rows) > 41 / n_rows))


def large_forests(rng: Generator) -> Iterator[Filled]:
    """Past 2⁸ trees, leaves, members, copies, features, levels and depth."""
    crowded, heavy = _crowded(rng, 3, 4099, 19), forest(rng, 3, 2, 37, 9)
    for case in (
        forest(rng, 37, 3, 19, 67),
        forest(rng, 3, 3, 67, 1031),
        forest(rng, 5, 3, 37, 9, 263),
        crowded,
        heavy._replace(bags=256 * heavy.bags, membership=heavy.members * rng.choice([1, 256], 37)),
        forest(rng, 2, 2, 19, 5)._replace(levels=mixed_levels(rng, 263)),
    ):
        yield from in_each_convention(case)
    yield crowded._replace(membership=crowded.members * rng.random(4099))
    many = forest(rng, 261, 1, 19, 5)._replace(levels=mixed_levels(rng, 131))
    yield many._replace(membership=many.members * rng.random(19))
    yield many._replace(combine="pooled", method="linear")
    yield many._replace(combine="pooled", membership=None)
    sparse = forest(rng, 3, 9, 1031, 263, 3)
    yield sparse._replace(membership=sparse.members / 4)
    ladders, X = deep(rng, 300)
    yield filled(rng, ladders, X.repeat(3, axis=0), X[:67])


def huge_forests(rng: Generator) -> Iterator[Filled]:
    """Past 2¹⁶ members of one leaf, queries and nodes; few rows are out of bag."""
    rows = forest(rng, 1, 1, 70_001, 2, 1)
    bags = np.ones((2, 70_001), dtype=np.int64)
    bags[:, [0, 65_537, -1]] = 0
    y = np.round(64 * rows.y + np.arange(70_001) / 64) / 2
    yield Filled([*rows.trees, SINGLE_LEAF], rows.X_train, y, rows.X, bags, np.array([0.97, 0.4]))
    yield forest(rng, 2, 2, 3, 70_001, 1)._replace(membership=None, levels=0.6)
    yield from in_each_convention(_crowded(rng, 2, 16_411, 2))
    yield from in_each_convention(forest(rng, 2, 2, 5, 4099, 1))
    nodes = forest(rng, 1, 16, 131, 1, 3)
    yield nodes._replace(X_train=nodes.X_train[np.arange(131) // 3], X=nodes.X_train[:44])


def large_together(rng: Generator) -> Iterator[Filled]:
    """Trees times queries, trees times rows, and rows times queries pass 2²⁰."""
    yield forest(rng, 263, 1, 3, 4099)._replace(membership=None, levels=np.array([0.3, 0.8]))
    many = forest(rng, 263, 1, 4099, 3)
    bags = np.maximum(many.bags, np.arange(4099) % 2049 > 0)  # three rows are ever out of bag
    yield many._replace(bags=bags, membership=(rng.random(bags.shape) < 0.05) * 1.0)
    yield forest(rng, 2, 7, 1031, 1031)


def unequal_leaves(rng: Generator, spread: float) -> Iterator[Filled]:
    """Each leaf's weights in a unit of its own, so that a sum shared between queries is ruined."""
    case = forest(rng, 2, 3, 131, 37)
    units = [
        (spread ** rng.integers(-1, 2, len(tree.left)))[leaves_reached(tree, case.X_train)]
        for tree in case.trees
    ]
    for combine in ("average", "pooled"):
        yield case._replace(membership=case.members * units, combine=combine)


def even_forest(rng: Generator, n_trees: int, n_members: int, n_leaves: int = 2) -> Filled:
    """Every leaf holds `n_members`; as many queries again are out of bag and members of nothing."""
    size = n_leaves * n_members
    X_train = rng.permuted(
        np.tile(np.arange(2 * size) % n_leaves, (n_trees, 1)).reshape(n_trees, 2, -1), axis=2
    )
    X_train = X_train.reshape(n_trees, -1).T * 1.0
    trees = [ladder(rng, np.arange(n_leaves - 1.0)) for _ in range(n_trees)]
    trees = [t._replace(feature=np.where(t.feature < 0, -1, j)) for j, t in enumerate(trees)]
    bags = np.tile(np.arange(2 * size) < size, (n_trees, 1)) * 1
    levels = np.arange(n_trees * n_members + 1) / (n_trees * n_members)
    y = rng.permutation(2 * size) * 1.0
    return Filled(trees, X_train, y, X_train[size:], bags, levels, bags * 1.0)
