"""Trees as plain data: their structure, and where they send a row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qrf_conformance.core.arrays import Flags, Floats, Indices
from qrf_conformance.core.assertions import fields_of
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.standard import Precision

FIELDS = ("feature", "threshold", "left", "right", "value")
WALK_SIZE = 1 << 16  # (tree, row) pairs routed at once


class Tree(NamedTuple):
    """Flat node arrays. Node 0 is the root; a leaf has feature = left = right = -1."""

    feature: NDArray[np.int64]
    threshold: NDArray[np.float64]
    left: NDArray[np.int64]
    right: NDArray[np.int64]
    value: NDArray[np.float64]


class Booster(NamedTuple):
    """A constant plus trees whose leaf values already include the learning rate."""

    base: float
    trees: list[Tree]


@dataclass(frozen=True)
class Routing:
    """How a row meets a threshold: the test that sends it left, and its features' precision."""

    comparison: Literal["<=", "<"] = "<="
    features: Precision = "float64"

    def read(self, X: ArrayLike) -> Floats:
        """The features as the model sees them, (rows, features)."""
        seen = np.asarray(X, dtype=self.features).astype(np.float64, copy=False)
        return np.ascontiguousarray(seen[:, None] if seen.ndim == 1 else seen)


SPEC_ROUTING = Routing()


@dataclass(frozen=True)
class Nodes:
    """The nodes of several well-formed trees, numbered in one sequence."""

    feature: Indices
    threshold: Floats
    left: Indices
    right: Indices
    value: Floats
    tree: Indices
    roots: Indices
    levels: list[Indices]  # the nodes at depth 0, 1, ...

    def place(self, node: int) -> dict[str, int]:
        """A node's tree, and its index within that tree."""
        tree = int(self.tree[node])
        return {"tree": tree, "node": int(node - self.roots[tree])}


def _table(tree: Any, index: int) -> Floats:
    columns = fields_of(tree, FIELDS, "CART-structure", tree=index)
    try:
        table = np.array(columns, dtype=np.float64)
    except (TypeError, ValueError):
        table = np.empty(0)
    if table.ndim != 2 or not table.size:
        message = "a tree is five arrays of numbers, all of one length, at least 1"
        raise Fault("CART-structure", message, tree=index)
    return table


def assert_structure(trees: Sequence[Any], n_features: int) -> Nodes:
    """Every tree is a binary tree rooted at node 0 (CART-structure). Returns their nodes."""
    tables = [_table(tree, index) for index, tree in enumerate(trees)]
    sizes = np.array([table.shape[1] for table in tables], dtype=np.intp)
    roots = np.cumsum(sizes) - sizes
    tree = np.repeat(np.arange(len(sizes)), sizes)
    feature, threshold, left, right, value = np.concatenate([np.empty((5, 0)), *tables], axis=1)

    def refuse(wrong: Flags, message: str) -> None:
        if wrong.any():
            node = int(wrong.argmax())
            at = int(tree[node])
            actual = dict(zip(FIELDS, tables[at][:, node - roots[at]].tolist(), strict=True))
            raise Fault(
                "CART-structure", message, actual=actual, tree=at, node=node - int(roots[at])
            )

    def within(index: Floats, least: int, end: ArrayLike) -> Flags:
        return np.asarray((index == np.floor(index)) & (index >= least) & (index < np.asarray(end)))

    leaf = left == -1
    refuse(leaf & ((right != -1) | (feature != -1)), "a leaf has left = right = feature = -1")
    children = within(left, 1, sizes[tree]) & within(right, 1, sizes[tree])
    refuse(~leaf & ~children, "a child is not the index of a node other than the root")
    refuse(~leaf & ~within(feature, 0, n_features), f"the feature is not in 0..{n_features - 1}")
    refuse(~leaf & ~np.isfinite(threshold), "the threshold is not finite")
    refuse(leaf & ~np.isfinite(value), "the leaf's value is not finite")

    lefts, rights = (np.where(leaf, -1, s + roots[tree]).astype(np.intp) for s in (left, right))
    parents = np.bincount(np.concatenate([lefts[~leaf], rights[~leaf]]), minlength=len(tree))
    refuse(parents > 1, "the node has more than one parent")
    levels, level, unreached = [], roots, np.ones(len(tree), dtype=bool)
    while level.size:
        levels.append(level)
        unreached[level] = False
        inner = level[~leaf[level]]
        level = np.concatenate([lefts[inner], rights[inner]])
    refuse(unreached, "the node cannot be reached from the root")
    return Nodes(feature.astype(np.intp), threshold, lefts, rights, value, tree, roots, levels)


def descend(nodes: Nodes, X: Floats, start: Indices, rows: Indices, routing: Routing) -> Indices:
    """The leaf that each of `rows` reaches from its node in `start`."""
    goes_right = np.greater if routing.comparison == "<=" else np.greater_equal
    children = np.stack([nodes.left, nodes.right], axis=1).ravel()
    leaves = start.copy()
    for first in range(0, len(start), WALK_SIZE):
        moving = np.arange(first, min(first + WALK_SIZE, len(start)))
        at, offset = start[moving], rows[moving] * X.shape[1]
        while at.size:
            feature = nodes.feature[at]
            if (arrived := feature < 0).any():
                leaves[moving[arrived]] = at[arrived]
                rest = np.flatnonzero(~arrived)
                moving, at, offset, feature = moving[rest], at[rest], offset[rest], feature[rest]
            at = children[2 * at + goes_right(X.take(offset + feature), nodes.threshold[at])]
    return leaves


def tree_batches(n_trees: int, n_rows: int) -> Iterator[slice]:
    """Runs of trees that are few enough to route together."""
    step = max(1, 16 * WALK_SIZE // max(n_rows, 1))
    return (slice(first, first + step) for first in range(0, n_trees, step))


def leaves_of(nodes: Nodes, X: ArrayLike, routing: Routing = SPEC_ROUTING) -> Indices:
    """The leaf of each row in each tree, in the numbering of `nodes`: (trees, rows)."""
    seen = routing.read(X)
    leaves = np.empty((len(nodes.roots), len(seen)), dtype=np.intp)
    for batch in tree_batches(*leaves.shape):
        roots = nodes.roots[batch]
        start, rows = np.repeat(roots, len(seen)), np.tile(np.arange(len(seen)), len(roots))
        leaves[batch] = descend(nodes, seen, start, rows, routing).reshape(len(roots), len(seen))
    return leaves


def tree_predictions(trees: Sequence[Any], X: ArrayLike, routing: Routing = SPEC_ROUTING) -> Floats:
    """What each tree predicts for each row: (trees, rows)."""
    nodes = assert_structure(trees, routing.read(X).shape[1])
    return nodes.value[leaves_of(nodes, X, routing)]


def leaves_reached(tree: Tree, X: Floats) -> Indices:
    """The leaf that each row of X (rows, features) reaches in one tree."""
    return np.asarray(leaves_of(assert_structure([tree], X.shape[1]), X)[0])


def in_preorder(tree: Tree) -> Tree:
    """A well-formed tree renumbered node, left subtree, right subtree; unused entries become 0."""
    order, pending = [], [0]
    while pending:
        order.append(node := pending.pop())
        if tree.left[node] >= 0:
            pending += [tree.right[node], tree.left[node]]
    number = np.zeros(len(tree.left), dtype=np.int64)
    number[order] = np.arange(len(order))
    leaf = tree.left[order] < 0
    return Tree(
        tree.feature[order],
        np.where(leaf, 0.0, tree.threshold[order]),
        np.where(leaf, -1, number[tree.left[order]]),
        np.where(leaf, -1, number[tree.right[order]]),
        np.where(leaf, tree.value[order], 0.0),
    )
