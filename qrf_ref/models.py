"""Models and results as plain data (CART-structure), and how they are put together and read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from qrf_ref.support import arrays, drawing, inputs
from qrf_ref.support.arrays import Floats, Ints

LEAF = -1  # the feature of a node that has no cut


class _Arrays(NamedTuple):
    feature: Ints
    threshold: Floats
    left: Ints
    right: Ints
    value: Floats


class Tree(_Arrays):
    """Five arrays with an entry for each node. Node 0 is the root.

    A row goes to node `left` if `x[feature] <= threshold`, else to node `right`. A leaf has -1 for
    `feature`, `left` and `right`, and predicts its `value`. `print` draws it.
    """

    feature_names: Sequence[Any] | None = None  # known if it was grown on a data frame

    def text(self, feature_names: Iterable[Any] | None = None, max_depth: int | None = None) -> str:
        """The tree drawn with a line for each node, down to `max_depth`."""
        forest = as_forest([self])
        names = self.feature_names if feature_names is None else list(feature_names)
        if names is not None and len(names) < forest.features_read:
            raise ValueError(
                f"feature_names has {len(names)} names, "
                f"but the tree reads feature {forest.features_read - 1} (counting from 0)"
            )
        return drawing.drawn(forest[0], names, inputs.limits(max_depth, 1)[0])

    def __str__(self) -> str:
        try:
            if len(self.feature) < 128:
                return self.text()
            return f"{self.text(max_depth=5)}\n{len(self.feature):,} nodes: .text() draws them all"
        except (TypeError, ValueError):  # the arrays do not form a tree
            return repr(self)


class Forest(Sequence[Tree]):
    """A sequence of trees, stored end to end so that rows can walk all of them at once.

    Nodes are numbered through the whole forest, and tree b starts at node `roots[b]`.
    `children` has shape (nodes, 2); both children of a leaf are the leaf itself.
    """

    feature_names: Sequence[Any] | None = None

    def __init__(self, trees: Sequence[Tree], feature_names: Sequence[Any] | None = None) -> None:
        self.feature_names = feature_names
        feature, threshold, left, right, value = map(np.concatenate, zip(*trees, strict=True))
        self.sizes: Ints = np.array([len(tree.feature) for tree in trees])
        self.roots = arrays.starts(self.sizes)
        self.feature: Ints = feature
        self.threshold: Floats = threshold
        self.value: Floats = value
        self.children: Ints = np.column_stack([left, right])
        self.children += self.roots.repeat(self.sizes)[:, None]
        leaves = np.flatnonzero(feature < 0)
        self.children[leaves] = leaves[:, None]
        self.features_read = int(feature.max()) + 1

    def __len__(self) -> int:
        return len(self.roots)

    @overload
    def __getitem__(self, index: int) -> Tree: ...
    @overload
    def __getitem__(self, index: slice) -> list[Tree]: ...
    def __getitem__(self, index: int | slice) -> Tree | list[Tree]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        nodes = slice(self.roots[index], self.roots[index] + self.sizes[index])
        left, right = np.where(self.feature[nodes] < 0, -1, self.children[nodes].T - nodes.start)
        tree = Tree(self.feature[nodes], self.threshold[nodes], left, right, self.value[nodes])
        if self.feature_names is not None:
            tree.feature_names = self.feature_names
        return tree

    def __repr__(self) -> str:
        return f"<Forest of {len(self)} trees, {len(self.feature)} nodes>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Store no links if they are the ones that `linked` would make."""
        tree = np.arange(len(self)).repeat(self.sizes)
        regular = Forest(linked(tree, self.feature, self.threshold, self.value))
        if (regular.children != self.children).any() or (regular.threshold != self.threshold).any():
            return Forest, (list(self), self.feature_names)
        feature = self.feature.astype(arrays.narrowest(self.features_read))
        cuts = self.threshold[self.feature != LEAF]
        return _relinked, (self.sizes, feature, cuts, self.value, self.feature_names)

    def cuts_by_depth(self) -> Iterator[Ints]:
        """The nodes that are not leaves, one depth after another from the roots down."""
        nodes = self.roots
        while len(nodes := nodes[self.feature[nodes] >= 0]):
            yield nodes
            nodes = self.children[nodes].ravel()

    def rows(self, X: Any, name: str = "X", columns: int | None = None) -> Floats:
        """Check a table of rows that is to be sent down these trees."""
        table = inputs.matrix(X, name, columns)
        if table.shape[1] < self.features_read:
            raise ValueError(
                f"{name} has {table.shape[1]} features, "
                f"but a tree reads feature {self.features_read - 1} (counting from 0)"
            )
        return table


class Booster(NamedTuple):
    """A constant plus a sum of trees, whose leaf values already include the learning rate."""

    base: float
    trees: Sequence[Tree]


class Cuts(NamedTuple):
    """The legal cuts of one feature, from the lowest threshold up."""

    threshold: Floats
    gain: Floats
    left_value: Floats
    right_value: Floats


class Split(NamedTuple):
    """One cut, and the mean target on either side of it."""

    feature: int
    threshold: float
    gain: float
    left_value: float
    right_value: float


class Bagged(NamedTuple):
    """A forest, and how often each of its trees drew each row: `bags` is (trees, rows)."""

    trees: Forest
    bags: Ints


class Importance(NamedTuple):
    """The loss on the data as given, and its rise for each group and repeat (PRM-repeats)."""

    baseline: float
    importances: Floats  # (groups, repeats)

    @property
    def importances_mean(self) -> Floats:
        """The mean over the repeats."""
        return np.asarray(self.importances.mean(axis=1))

    @property
    def importances_std(self) -> Floats:
        """The standard deviation over the repeats."""
        return np.asarray(self.importances.std(axis=1))


def linked(tree: Ints, feature: Ints, threshold: Floats, value: Floats) -> list[Tree]:
    """Trees from their nodes, listed depth by depth: the k-th cut leads to nodes 2k - 1 and 2k."""
    tree, order = arrays.sort_with_order(tree)
    trees = []
    for own in arrays.groups(tree):
        nodes = order[own]
        cut = feature[nodes] >= 0
        left, right = np.where(cut, 2 * cut.cumsum() - [[1], [0]], -1)
        trees.append(
            Tree(feature[nodes], np.where(cut, threshold[nodes], 0.0), left, right, value[nodes])
        )
    return trees


def _relinked(sizes: Ints, feature: Ints, cuts: Floats, value: Floats, names: Any) -> Forest:
    """What `Forest.__reduce__` stored. Pickles name this function, so it stays as it is."""
    threshold, tree = np.zeros(len(feature)), np.arange(len(sizes)).repeat(sizes)
    threshold[feature != LEAF] = cuts
    return Forest(linked(tree, feature.astype(np.intp), threshold, value), names)


def as_tree(tree: Any, name: str = "tree") -> Tree:
    """Read and check a tree: a `Tree`, or a tuple or dict of its five arrays."""
    feature, threshold, left, right, value = _fields(tree, Tree._fields, name)
    size = len(inputs.vector(feature, f"{name}.feature"))

    def column(array: Any, field: str) -> Floats:
        return inputs.vector(array, f"{name}.{field}", size)

    checked = Tree(
        inputs.indices(column(feature, "feature"), f"{name}.feature", inputs.LARGEST_TABLE, -1),
        column(threshold, "threshold"),
        inputs.indices(column(left, "left"), f"{name}.left", size, -1),
        inputs.indices(column(right, "right"), f"{name}.right", size, -1),
        column(value, "value"),
    )
    leaf = checked.feature < 0
    if ((checked.left < 0) != leaf).any() or ((checked.right < 0) != leaf).any():
        raise ValueError(
            f"{name} must have -1 in feature, left and right at leaves, and only there"
        )
    children = np.sort(np.concatenate([checked.left[~leaf], checked.right[~leaf]]))
    if not np.array_equal(children, np.arange(1, size)):
        raise ValueError(f"{name} is not a tree: each node but node 0 must have exactly one parent")
    return checked


def as_forest(trees: Any, name: str = "trees") -> Forest:
    """Read and check a sequence of trees."""
    if isinstance(trees, Forest):
        return trees
    if isinstance(trees, Tree | Booster | Mapping | str) or not isinstance(trees, Iterable):
        raise TypeError(f"{name} must be a sequence of trees, not a {type(trees).__name__}")
    checked = [as_tree(tree, f"{name}[{index}]") for index, tree in enumerate(trees)]
    if not checked:
        raise ValueError(f"{name} is empty")
    forest = Forest(checked)
    if len(forest) + 2 * sum(map(len, forest.cuts_by_depth())) != len(forest.feature):
        raise ValueError(f"{name} has nodes that form a cycle apart from the root")
    return forest


def as_booster(booster: Any, name: str = "booster") -> Booster:
    """Read and check a booster: a `Booster`, or a tuple or dict of its base and trees."""
    base, trees = _fields(booster, Booster._fields, name)
    return Booster(inputs.number(base, f"{name}.base"), as_forest(trees, f"{name}.trees"))


def _fields(record: Any, fields: tuple[str, ...], name: str) -> Sequence[Any]:
    if isinstance(record, Mapping) and all(field in record for field in fields):
        return [record[field] for field in fields]
    if isinstance(record, tuple | list) and len(record) == len(fields):
        return record
    raise TypeError(f"{name} must be a tuple or dict of {', '.join(fields)}")
