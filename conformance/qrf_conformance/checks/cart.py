"""Checks of spec/cart.md."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.checks.shared.exactly import assert_agrees, exact_rows, exact_tree
from qrf_conformance.checks.shared.growers import (
    CUT_CLAUSES,
    INVALID,
    TREE_CLAUSES,
    TWO_ROWS,
    Grower,
    growth_checks,
    settings,
)
from qrf_conformance.checks.shared.readers import reading_checks
from qrf_conformance.checks.shared.sampling import counting_checks, sampling_checks
from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.models import Model
from qrf_conformance.core.trees import Tree
from qrf_conformance.exact import trees as exact
from qrf_conformance.judges.cart import LEAF
from qrf_conformance.strategies import training_sets as sets
from qrf_conformance.strategies import tree_shapes as shapes
from qrf_conformance.strategies.training_sets import Sample
from qrf_conformance.strategies.trees import Forest, forests, samples
from qrf_conformance.transport.judged import JudgedPort, under

checks = Checks()
GAIN_CLAUSES = ["CART-gain", *CUT_CLAUSES[1:]]


def _cut_gains(port: JudgedPort, sample: Sample) -> Any:
    return port.cut_gains(sample.X[:, -1], sample.y, **settings(sample))


def _best_split(port: JudgedPort, sample: Sample) -> Any:
    return port.best_split(sample.X, sample.y, **settings(sample))


def _grow_tree(port: JudgedPort, sample: Sample) -> Any:
    return port.grow_tree(sample.X, sample.y, **settings(sample, "max_depth"))


def _tree_fitted(tree: Tree, X: Floats) -> Floats:
    return Model("tree", tree)(X)


def _split_fitted(split: Any, X: Floats) -> Floats:
    if split is None:
        return np.zeros(len(X))
    left = X[:, split.feature] <= split.threshold
    return np.asarray(np.where(left, split.left_value, split.right_value))


def _split_exactly(sample: Sample) -> tuple[Floats, bool]:
    if not exact.cuts(exact_rows(sample), sample.min_samples_leaf):
        return np.zeros(len(sample.y)), True
    return exact_tree(sample._replace(max_depth=1))


def _each_tree(operation: str, port: JudgedPort, trees: list[Tree], X: Floats, _: float) -> None:
    for tree in trees[:2]:
        port.judged(operation, tree, X)


def _importance(port: JudgedPort, trees: list[Tree], X: Floats, unit: float) -> None:
    if X.shape[1] == 1 and len(X) > 2:  # one feature takes every share, whatever the routing
        second = trees[0]._replace(feature=np.where(trees[0].left < 0, -1, 1))
        trees, X = [*trees, second], np.column_stack([X, np.resize(X[::2], len(X))])
    y = np.arange(len(X)) ** 2 % 11 - 5 + 8.0 * (X[:, -1] > 512) - 4
    port.impurity_importance(trees, X, y * unit)


SPLIT_CLAUSES = [*CUT_CLAUSES, "CART-gain"]
growth_checks(checks, Grower("cut_gains", GAIN_CLAUSES, _cut_gains))
growth_checks(
    checks, Grower("best_split", SPLIT_CLAUSES, _best_split, _split_fitted, _split_exactly)
)
growth_checks(checks, Grower("grow_tree", TREE_CLAUSES, _grow_tree, _tree_fitted, exact_tree))
sampling_checks(checks, "grow_tree")
counting_checks(checks, "feature_count", "CART-feature-sampling", too_many=[4])
reading_checks(checks, "apply_tree", "CART-routing", partial(_each_tree, "apply_tree"))
reading_checks(checks, "predict_tree", "CART-prediction", partial(_each_tree, "predict_tree"))
reading_checks(checks, "impurity_importance", "CART-importance", _importance)
checks.refusals(
    "impurity_importance",
    {"trees": [LEAF], **TWO_ROWS},
    id=INVALID,
    trees=[[]],
    y=[[0], [0, np.nan]],
    sample_weight=[[0, 0], [1, -1], [1]],
    bags=[[[0, 0]], [[2, -1]], [[1]], [[1, 1], [1, 1]]],
)


@checks.add("gain-is-drop-in-sse", "cut_gains", GAIN_CLAUSES, given=samples(9, 1))
def gain_is_drop_in_sse(port: JudgedPort, sample: Sample) -> None:
    """The judge has compared each gain with the closed form; here it meets the definition."""
    drops = [cut.gain for cut in exact.cuts(exact_rows(sample), sample.min_samples_leaf)]
    assert_agrees(port, _cut_gains(port, sample).gain, drops, "the gain", "CART-gain")


@checks.add("best-split-anywhere", "best_split", CUT_CLAUSES)
def best_split_anywhere(port: JudgedPort, rng: Generator) -> None:
    """Each position and feature wins in turn, as do the rows beside each power of two."""
    places = [(35, position) for position in range(1, 35)]
    places += [(2**power + 9, 2**power + side) for power in range(6, 13) for side in (-1, 0, 1)]
    for n_rows, position in places:
        sample = sets.step(sets.noise(rng, n_rows, 9), slice(position, None), position % 9, 64)
        _best_split(port, sample)


@checks.add("grow-tree-depth-limits", "grow_tree", "CART-stopping")
def depth_limits(port: JudgedPort, rng: Generator) -> None:
    for depth in (0, 1, 5, 33, 260, None):
        _grow_tree(port, sets.chain(min(300, 9 + (depth or 300)))._replace(max_depth=depth))
    _grow_tree(port, sets.chain(5)._replace(max_depth=0))


@checks.add("grow-tree-many-nodes", "grow_tree", TREE_CLAUSES)
def many_nodes(port: JudgedPort, rng: Generator) -> None:
    """Full trees of thousands of nodes, and of more than 2¹⁶."""
    _grow_tree(port, sets.ordinary(rng, 2053, 5)._replace(max_depth=None))
    x = rng.permutation(33_001) - 16_500.0
    port.grow_tree(x[:, None], x)


@checks.add("grow-tree-very-deep", "grow_tree", "CART-stopping", "strict")
def very_deep(port: JudgedPort, rng: Generator) -> None:
    _grow_tree(port, sets.chain(1100))


@checks.add("apply-tree-exact", "apply_tree", "CART-routing", given=forests(1), examples=20)
def apply_exact(port: JudgedPort, case: Forest) -> None:
    (tree,), sample, _ = case
    leaves = [exact.path(tree._asdict(), x)[-1] for x in sample.X.tolist()]
    assert_agrees(port, port.apply_tree(tree, sample.X), leaves, "the leaf", "CART-routing")


@checks.add("predict-tree-exact", "predict_tree", "CART-prediction", given=forests(1), examples=20)
def predict_exact(port: JudgedPort, case: Forest) -> None:
    (tree,), sample, _ = case
    values = [exact.predict(tree._asdict(), x) for x in sample.X.tolist()]
    assert_agrees(port, port.predict_tree(tree, sample.X), values, "the value", "CART-prediction")


@checks.add(
    "impurity-importance-exact",
    "impurity_importance",
    "CART-importance",
    given=forests(),
    examples=20,
)
def importance_exact(port: JudgedPort, case: Forest) -> None:
    trees, sample, bags = case
    answer = port.impurity_importance(
        trees, sample.X, sample.y, bags=bags, sample_weight=sample.sample_weight
    )
    grown = [(t._asdict(), exact_rows(sample, bag)) for t, bag in zip(trees, bags, strict=True)]
    shares = reals(exact.importance(grown, sample.X.shape[1]))
    if shares.any() and port.standard.double:  # otherwise rounding may outweigh the total gain
        assert_near(answer, shares, 1e-9, "the importance", "CART-importance", "feature")


@checks.add(
    "impurity-importance-weights", "impurity_importance", ["CART-importance", "CART-sample-weight"]
)
def importance_weights(port: JudgedPort, rng: Generator) -> None:
    """Bags and weights, alone and together. No tree reads the last feature."""
    for n_rows, most in ((23, 3), (67, 1000), (1031, 3)):
        trees = [shapes.boxes(rng, depth, 3) for depth in (1, 4, 6)]
        X = shapes.points(rng, n_rows, 4)
        y = (X - 512) @ rng.normal(size=4) / 256
        bags, weights = rng.integers(0, most, (3, n_rows)), rng.choice([0, 0.3, 1, 40], n_rows)
        bags[:, 0] = weights[0] = 1
        port.impurity_importance(trees, X, y, bags=bags)
        with under("CART-sample-weight"):
            port.impurity_importance(trees, X, y, sample_weight=weights * 2.0**-30)
            port.impurity_importance(trees, X, y, bags=bags, sample_weight=weights)


@checks.add(
    "impurity-importance-offset", "impurity_importance", "NUM-scale", "strict", needs=["float64"]
)
def importance_offset(port: JudgedPort, rng: Generator) -> None:
    trees, X = [shapes.boxes(rng, 4, 3)], shapes.points(rng, 50, 3)
    port.impurity_importance(trees, X, X.sum(axis=1) / 512)
    with under("NUM-scale"):
        for unit in (2.0**-9, 2.0**-20):
            port.impurity_importance(trees, X, X.sum(axis=1) * unit + 1e9)
        for weight in (1e307, 1e-300):
            port.impurity_importance(trees, X, X.sum(axis=1), sample_weight=np.full(50, weight))


@checks.add("impurity-importance-nothing-gained", "impurity_importance", "CART-importance")
def nothing_gained(port: JudgedPort, rng: Generator) -> None:
    """With equal targets the shares are 0 / 0, for which the specification says 0."""
    trees, X = [shapes.boxes(rng, 3, 2)], shapes.points(rng, 16, 2)
    for target in (0.0, 2.0):
        port.impurity_importance(trees, X, np.full(16, target))
