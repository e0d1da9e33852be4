"""Sending many rows down many trees, a bounded number at a time."""

from collections.abc import Callable, Iterator
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref.models import LEAF, Forest, Tree
from qrf_ref.support import arrays
from qrf_ref.support.arrays import IN_CACHE, IN_MEMORY, Bools, Floats, Ints


class Leaves:
    """The leaf that each row reaches in each tree, found only as it is needed.

    An `answer` is given a row's leaves, one for each tree and numbered through the whole forest,
    and returns an array of the stated shape. In truth it is given many rows, one to a line.
    """

    def __init__(
        self, forest: Forest, X: ArrayLike, at_each_node: Callable[[Floats, Floats], Bools]
    ) -> None:
        self.forest, self.X, self.goes_left = forest, np.asarray(X), at_each_node

    def node_numbers(self) -> Ints:
        """(rows, trees), with each tree's nodes numbered from 0."""
        leaves = self._of(self.X)
        leaves -= self.forest.roots
        return leaves

    def tree_by_tree(self) -> Iterator[Ints]:
        """For each tree in turn, every row's leaf, with the tree's nodes numbered from 0."""
        for trees in arrays.chunks(len(self.forest), len(self.X), IN_CACHE):
            yield from (self._of(self.X, trees) - self.forest.roots[trees]).T

    def values_tree_by_tree(self) -> Iterator[Floats]:
        """For each tree in turn, the value of every row's leaf."""
        for trees in arrays.chunks(len(self.forest), len(self.X), IN_CACHE):
            yield from self.forest.value.take(self._of(self.X, trees).T)

    def for_each_numbered_row(
        self, answer: Callable[[Ints, Ints], Floats], shape: tuple[int, ...] = ()
    ) -> Floats:
        """`answer(leaves, i)` for each row i."""
        result = np.empty((len(self.X), prod(shape)))
        for rows in arrays.chunks(len(self.X), len(self.forest) + prod(shape), IN_MEMORY // 2):
            found = answer(self._of(self.X[rows]), np.arange(rows.start, rows.stop))
            result[rows] = found.reshape(len(found), -1)
        return result.reshape(len(self.X), *shape)

    def for_each_row(self, answer: Callable[[Ints], Floats], shape: tuple[int, ...] = ()) -> Floats:
        """`answer(leaves)` for each row."""
        return self.for_each_numbered_row(lambda leaves, _: answer(leaves), shape)

    def for_each_distinct_row(
        self, answer: Callable[[Ints], Floats], shape: tuple[int, ...]
    ) -> Floats:
        """`for_each_row`, but rows that share all their leaves are answered once."""

        def once(leaves: Ints) -> Floats:
            distinct, place = arrays.distinct_lines(leaves)
            return answer(distinct)[place]

        return self.for_each_row(once, shape)

    def _of(self, X: Floats, which: slice = slice(None)) -> Ints:
        roots = self.forest.roots[which]
        leaves = np.empty((len(X), len(roots)), np.intp)
        for rows in arrays.chunks(len(X), 8, IN_CACHE):
            for trees in arrays.chunks(len(roots), rows.stop - rows.start, IN_CACHE):
                leaves[rows, trees] = self._walk(roots[trees], X[rows]).T
        return leaves

    def _walk(self, roots: Ints, X: Floats) -> Ints:
        forest, node = self.forest, roots.repeat(len(X))
        row = np.tile(np.arange(len(X)) * X.shape[1], len(roots))  # where the row starts in flat X
        leaf, walking = np.empty_like(node), np.arange(len(node))
        while len(node):
            feature = forest.feature.take(node)
            if 2 * np.count_nonzero(feature != LEAF) > len(node):
                goes_left = self.goes_left(X.take(row + feature), forest.threshold.take(node))
                node = forest.children.take(2 * node + ~goes_left)
            else:  # rows that reach a leaf step on the spot until half have, then leave together
                leaf[walking] = node
                on = np.flatnonzero(feature != LEAF)
                node, row, walking = node[on], row[on], walking[on]
        return leaf.reshape(len(roots), len(X))


def sums_by_node(tree: Tree, leaf: Ints, *columns: Floats) -> Floats:
    """For each column, its sum over the rows that pass through each node of the tree."""
    sums = np.array([np.bincount(leaf, column, len(tree.feature)) for column in columns], float)
    for cuts in reversed(list(Forest([tree]).cuts_by_depth())):
        sums[:, cuts] = sums[:, tree.left[cuts]] + sums[:, tree.right[cuts]]
    return sums
