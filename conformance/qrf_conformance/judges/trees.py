"""Judge trees as data: their structure, where they send a row, and what they predict."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qrf_conformance.verdict import CORE, Fault, Standard

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

FIELDS = ("feature", "threshold", "left", "right", "value")
WALK_SIZE = 1 << 16  # (tree, row) pairs routed at once


@dataclass(frozen=True)
class Routing:
    """How a row meets a threshold: the test that sends it left, and its features' precision."""

    comparison: Literal["<=", "<"] = "<="
    features: Literal["float64", "float32"] = "float64"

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


def fields_of(record: Any, names: Sequence[str], clause: str, **where: Any) -> list[Any]:
    """The fields of an answer given as a mapping, an object or a plain tuple."""
    if isinstance(record, Mapping):
        if all(name in record for name in names):
            return [record[name] for name in names]
    elif all(hasattr(record, name) for name in names):
        return [getattr(record, name) for name in names]
    elif isinstance(record, tuple | list | np.ndarray) and len(record) == len(names):
        return list(record)
    raise Fault(clause, f"expected a record of {', '.join(names)}", actual=record, **where)


def numbers_of(answer: Any, shape: tuple[int, ...], name: str, clause: str) -> Floats:
    """An answer as floats of exactly this shape."""
    try:
        numbers = np.asarray(answer, dtype=np.float64)
    except (TypeError, ValueError):
        raise Fault(clause, f"{name} is not an array of numbers", actual=answer) from None
    if numbers.shape != shape:
        raise Fault(clause, f"{name} has the wrong shape", expected=shape, actual=numbers.shape)
    return numbers


def trees_of(answer: Any, clause: str, count: int | None = None) -> list[Any]:
    """An answer as a list of trees, `count` of them if that is given."""
    if isinstance(answer, Mapping | str) or not isinstance(answer, Iterable):
        raise Fault(clause, "expected a list of trees", actual=answer)
    trees = list(answer)
    if count is not None and len(trees) != count:
        raise Fault(clause, "the number of trees is wrong", expected=count, actual=len(trees))
    return trees


def assert_near(
    answer: Any, expected: ArrayLike, tolerance: ArrayLike, name: str, clause: str, *axes: str
) -> None:
    """Each entry is within its tolerance, and NaN just where NaN is expected.

    `axes` names the axes, so that the fault can say where the first wrong entry is.
    """
    right = np.asarray(expected, dtype=np.float64)
    actual = numbers_of(answer, right.shape, name, clause)
    with np.errstate(all="ignore"):
        near = np.isfinite(actual) & (np.abs(actual - right) <= np.asarray(tolerance))
    wrong = ~(near | (actual == right) | (np.isnan(actual) & np.isnan(right)))
    if wrong.any():
        at = tuple(int(index) for index in np.argwhere(wrong)[0])
        where: dict[str, Any] = dict(zip(axes, at, strict=False))
        if "rows" in where:
            where["rows"] = [where["rows"]]
        count = f" in {wrong.sum()} of {wrong.size} entries" if wrong.size > 1 else ""
        message = f"{name} is wrong{count}"
        raise Fault(clause, message, expected=float(right[at]), actual=float(actual[at]), **where)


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


def assert_routing(
    answer: Any, trees: Sequence[Any], X: ArrayLike, routing: Routing = SPEC_ROUTING
) -> None:
    """`answer`, (trees, rows), is the index of the leaf that each row reaches (CART-routing)."""
    nodes = assert_structure(trees, routing.read(X).shape[1])
    expected = leaves_of(nodes, X, routing) - nodes.roots[:, None]
    try:
        assert_near(answer, expected, 0, "the leaf", "CART-routing", "tree", "rows")
    except Fault as fault:
        if fault.where:
            fault.where["node"] = int(fault.expected)
        raise


def assert_apply_tree(answer: Any, tree: Any, X: ArrayLike, standard: Standard = CORE) -> None:
    """Judge `apply_tree`. Comparisons do not round, so the answer is exact at any standard."""
    leaves = numbers_of(answer, (len(SPEC_ROUTING.read(X)),), "the answer", "CART-routing")
    assert_routing([leaves], [tree], X)


def assert_predict_tree(answer: Any, tree: Any, X: ArrayLike, standard: Standard = CORE) -> None:
    """Judge `predict_tree`: the stored value of each row's leaf."""
    expected = tree_predictions([tree], X)[0]
    tolerance = standard.roundoff * np.abs(expected)
    assert_near(answer, expected, tolerance, "the prediction", "CART-prediction", "rows")
