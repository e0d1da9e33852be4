"""Trees as plain data: their structure, and where they send a row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qrf_conformance.core.arrays import Flags, Floats, Indices, find
from qrf_conformance.core.assertions import fields_of
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.standard import Precision
from qrf_conformance.core.tables import Sparse, Table, values_at

FIELDS = ("feature", "threshold", "left", "right", "value")
WALK_SIZE = 1 << 15  # (tree, row) pairs routed at once
CODES = 1 << 32  # a category's code is less than half of this


class Tree(NamedTuple):
    """Flat node arrays. Node 0 is the root; a leaf has feature = left = right = -1."""

    feature: NDArray[np.int64]
    threshold: NDArray[np.float64]
    left: NDArray[np.int64]
    right: NDArray[np.int64]
    value: NDArray[np.float64]


class FittedTree(NamedTuple):
    """A Tree that may also send missing values to the left, and cut by category."""

    feature: Indices
    threshold: Floats
    left: Indices
    right: Indices
    value: Floats
    missing_left: Flags | None = None  # for each node; None sends them right everywhere
    categories: Mapping[int, Indices] | None = None  # node -> the codes that its cut lists


class Booster(NamedTuple):
    """A constant plus trees whose leaf values already include the learning rate."""

    base: float
    trees: list[Tree]


@dataclass(frozen=True)
class Routing:
    """How a library reads a row, and which way a cut sends it."""

    comparison: Literal["<=", "<"] = "<="
    features: Precision = "float64"
    zero_band: float = 0.0  # values this close to zero are zero
    missing_value: float | None = None  # a number that counts as missing
    categories_go: Literal["left", "right"] = "left"  # those that a cut lists

    def read(self, X: ArrayLike | Sparse) -> Table:
        """The features as the model sees them, (rows, features)."""
        if isinstance(X, Sparse):
            return replace(X, value=self._seen(X.value), absent=float(self._seen(X.absent)))
        seen = self._seen(X)
        return np.ascontiguousarray(seen[:, None] if seen.ndim == 1 else seen)

    def _seen(self, values: ArrayLike) -> Floats:
        seen = np.asarray(values, dtype=self.features).astype(np.float64, copy=False)
        if self.zero_band:
            seen = np.where(np.abs(seen) <= self.zero_band, 0.0, seen)
        if self.missing_value is not None:
            seen = np.where(seen == np.asarray(self.missing_value, self.features), np.nan, seen)
        return seen


SPEC_ROUTING = Routing()


@dataclass(frozen=True)
class Nodes:
    """The nodes of several well-formed trees, numbered in one sequence."""

    feature: Indices
    threshold: Floats
    left: Indices
    right: Indices
    value: Floats
    missing_left: Flags
    by_category: Flags
    listed: Indices  # node × CODES + code, ascending, for each category that a cut lists
    tree: Indices
    roots: Indices
    levels: list[Indices]  # the nodes at depth 0, 1, ...

    def place(self, node: int) -> dict[str, int]:
        """A node's tree, and its index within that tree."""
        tree = int(self.tree[node])
        return {"tree": tree, "node": int(node - self.roots[tree])}

    @cached_property
    def branches(self) -> list[Indices]:
        """The nodes that are not leaves, at depth 0, 1, ..."""
        return [level[self.left[level] >= 0] for level in self.levels[:-1]]

    @cached_property
    def depth(self) -> Indices:
        depth = np.empty_like(self.left)
        for at, level in enumerate(self.levels):
            depth[level] = at
        return depth

    @cached_property
    def parent(self) -> Indices:
        """A root is its own."""
        parent, inner = np.arange(len(self.left)), np.flatnonzero(self.left >= 0)
        parent[self.left[inner]] = parent[self.right[inner]] = inner
        return parent

    def goes_right(self, at: Indices, x: Floats, routing: Routing) -> Flags:
        """Which way each cut sends a value of its feature (CART-routing)."""
        right = (np.greater if routing.comparison == "<=" else np.greater_equal)(
            x, self.threshold.take(at)
        )
        if self._has_categories and (own := np.flatnonzero(self.by_category.take(at))).size:
            code = np.nan_to_num(x[own]).clip(-1, CODES - 1).astype(np.intp)
            listed = find(self.listed, at[own] * CODES + code) >= 0
            right[own] = listed == (routing.categories_go == "right")
        if (missing := np.isnan(x)).any():
            right[missing] = ~self.missing_left[at[missing]]
        return right

    @cached_property
    def _has_categories(self) -> bool:
        return bool(self.by_category.any())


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
    missing_left, by_category = np.zeros((2, len(tree)), dtype=bool)
    listed = [np.empty(0, np.intp)]
    for root, each in zip(roots.tolist(), trees, strict=True):
        if isinstance(each, FittedTree):
            if each.missing_left is not None:
                missing_left[root : root + len(each.left)] = each.missing_left
            for node, codes in (each.categories or {}).items():
                by_category[root + node] = True
                listed.append((root + node) * CODES + np.asarray(codes, dtype=np.intp))
    refuse(~leaf & ~by_category & ~np.isfinite(threshold), "the threshold is not finite")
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
    return Nodes(
        feature.astype(np.intp),
        threshold,
        lefts,
        rights,
        value,
        missing_left,
        by_category,
        np.sort(np.concatenate(listed)),
        tree,
        roots,
        levels,
    )


def descend(nodes: Nodes, X: Table, start: Indices, rows: Indices, routing: Routing) -> Indices:
    """The leaf that each of `rows` reaches from its node in `start`."""
    children = np.stack([nodes.left, nodes.right], axis=1).ravel()
    leaves = start.copy()
    for first in range(0, len(start), WALK_SIZE):
        moving = np.arange(first, min(first + WALK_SIZE, len(start)))
        at, row = start[moving], rows[moving]
        while at.size:
            feature = nodes.feature.take(at)
            if (arrived := feature < 0).any():
                leaves[moving] = at
                rest = np.flatnonzero(~arrived)
                moving, at, row, feature = (each.take(rest) for each in (moving, at, row, feature))
            at = children.take(2 * at + nodes.goes_right(at, values_at(X, row, feature), routing))
    return leaves


def tree_batches(n_trees: int, n_rows: int) -> Iterator[slice]:
    """Runs of trees that are few enough to route together."""
    step = max(1, 16 * WALK_SIZE // max(n_rows, 1))
    return (slice(first, first + step) for first in range(0, n_trees, step))


def leaves_of(nodes: Nodes, X: ArrayLike | Sparse, routing: Routing = SPEC_ROUTING) -> Indices:
    """The leaf of each row in each tree, in the numbering of `nodes`: (trees, rows)."""
    seen = routing.read(X)
    leaves = np.empty((len(nodes.roots), len(seen)), dtype=np.intp)
    for batch in tree_batches(*leaves.shape):
        roots = nodes.roots[batch]
        start, rows = np.repeat(roots, len(seen)), np.tile(np.arange(len(seen)), len(roots))
        leaves[batch] = descend(nodes, seen, start, rows, routing).reshape(len(roots), len(seen))
    return leaves


def tree_predictions(
    trees: Sequence[Any], X: ArrayLike | Sparse, routing: Routing = SPEC_ROUTING
) -> Floats:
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
