"""Growing many nodes at once: all those of one depth, in as many trees as fit in memory."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from qrf_ref.models import LEAF, Forest, Tree, linked
from qrf_ref.support import arithmetic, arrays, inputs
from qrf_ref.support.arrays import IN_MEMORY, Bools, Floats, Ints
from qrf_ref.support.scanning import AT_ONCE, Cut, cost_of_scan
from qrf_ref.support.table import Table


class Growth:
    """Trees that are being grown on the same rows, one for each line of `weights`."""

    def __init__(self, X: Table, y: Floats, weights: Floats, seed: int | Sequence[int] = 0) -> None:
        self.X, self.y, self.weights = X, y, np.atleast_2d(weights)
        self.seeds = [0] if weights.ndim == 1 else inputs.tree_seeds(seed, len(weights))
        self.trees: list[Tree] = []

    def open_nodes(self) -> Iterator["Nodes"]:
        """The roots, then whatever children they open, and so on."""
        cost = len(self.X) * (self.X.shape[1] + 16)  # a tree's working arrays, roughly
        for block in arrays.chunks(len(self.weights), cost, IN_MEMORY):
            weights, grown = self.weights[block], []
            held, size = np.flatnonzero(weights > 0), np.count_nonzero(weights > 0, axis=1)
            nodes: Nodes | None = Nodes(
                _Batch(self.X, self.y, self.seeds[block]),
                0,
                np.arange(len(weights)),
                size,
                held % len(self.X),
                weights.take(held),
            )
            while nodes:
                yield nodes
                grown.append((nodes.tree, nodes.feature, nodes.threshold, nodes.value))
                nodes = nodes.children
            self.trees += linked(*map(np.concatenate, zip(*grown, strict=True)))

    def as_forest(self) -> Forest:
        """The trees, once no node is open."""
        return Forest(self.trees, self.X.feature_names)


class _Batch:
    """What the nodes of some trees share."""

    def __init__(self, X: Table, y: Floats, seeds: list[int]) -> None:
        self.X, self.y, self.seeds = X, y, seeds

    @cached_property
    def streams(self) -> list[np.random.Generator]:
        """Each tree has its own, so that it grows the same in any batch."""
        return [np.random.default_rng(seed) for seed in self.seeds]


class Nodes:
    """Nodes of one depth. `row`, `y` and `weight` are runs; the rest have an entry to a node."""

    value: Floats

    def __init__(
        self, batch: _Batch, depth: int, tree: Ints, n_rows: Ints, row: Ints, weight: Floats
    ) -> None:
        self.batch, self.depth, self.tree, self.n_rows = batch, depth, tree, n_rows
        self.row, self.y, self.weight = row, batch.y.take(row), weight
        self.first = arrays.starts(n_rows)
        self.least_y: Floats = np.minimum.reduceat(self.y, self.first)
        self.greatest_y: Floats = np.maximum.reduceat(self.y, self.first)
        self.feature, self.threshold = np.full(len(tree), LEAF), np.zeros(len(tree))
        self.searching = np.ones(len(tree), bool)
        self.children: Nodes | None = None

    def weighted_mean_of_y(self) -> Floats:
        """Σwy / Σw over each node's rows."""
        return arithmetic.run_means(self.y, self.n_rows, self.weight, self.least_y, self.greatest_y)

    def stop_searching_if(self, condition: Bools | bool) -> None:
        """Where the condition holds, a node keeps the cut that it has, or stays a leaf."""
        self.searching &= np.logical_not(condition)

    def shuffled_features(self, at_a_time: int) -> Iterator[Ints]:
        """A line of features for each node still searching, until there is no such node."""
        nodes, p = self.searching.nonzero()[0], self.batch.X.shape[1]
        untried = np.arange(p)[None].repeat(len(nodes), axis=0)
        if at_a_time < p:
            owned = arrays.groups(self.tree[nodes])
            for stream, own in zip(self.batch.streams, owned, strict=False):
                stream.permuted(untried[own], axis=1, out=untried[own])
        while untried.size:
            yield np.sort(untried[:, :at_a_time])
            going_on = self.searching[nodes]
            nodes, untried = nodes[going_on], untried[going_on, at_a_time:]

    def search(self, best_cut: Callable[[Any, Floats, Floats], Cut], among: Ints) -> Cut:
        """`best_cut(x, y, w)` of each node still searching, with x narrowed to these features.

        Nodes of like size go in one stack. It is given ranks for x, and y in the node's own unit.
        """
        nodes, ranks = self.searching.nonzero()[0], self.batch.X.ranks
        unit = arithmetic.power_of_two(np.maximum(-self.least_y, self.greatest_y))
        column, low, high = np.empty((3, len(nodes)), np.intp)
        costs = cost_of_scan(self.n_rows[nodes], int(ranks.rank[-1, 0]) + 1) * among.shape[1]
        for lines in arrays.stacks(costs, AT_ONCE):
            stack = nodes[lines, None, None]
            size, place = self.n_rows[stack], np.arange(self.n_rows[stack].max())
            entry, real = self.first[stack] + np.minimum(place, size - 1), place < size
            row = np.where(real, self.row.take(entry), len(self.batch.X))
            x = ranks.of(row, among[lines])
            y, w = self.y.take(entry) / unit[stack], self.weight.take(entry) * real
            with np.errstate(invalid="ignore"):  # a side that is all padding has no mean
                column[lines], low[lines], high[lines] = best_cut(x, y, w)
        feature = among[np.arange(len(nodes)), column]
        sides = ranks.value(feature, low), ranks.value(feature, high)
        return Cut(np.where(column == LEAF, LEAF, feature), *sides)

    def set_cut(self, feature: Ints, threshold: Floats) -> None:
        """Give each node that was searched its cut."""
        self.feature[self.searching], self.threshold[self.searching] = feature, threshold

    def open_children_if_cut(self, parting_rows_by: Callable[[Floats, Floats], Bools]) -> None:
        """The rows of the k-th node that has a cut go to nodes 2k and 2k + 1 of the next depth."""
        cut = self.feature != LEAF
        if not cut.any():
            return
        goes_on, size = cut.repeat(self.n_rows), self.n_rows[cut]
        row, weight = self.row[goes_on], self.weight[goes_on]
        x = arrays.at(self.batch.X.array, row, self.feature[cut].repeat(size))
        goes_left = parting_rows_by(x, self.threshold[cut].repeat(size))
        child = np.arange(1, 2 * len(size), 2).repeat(size) - goes_left
        child, order = arrays.sort_with_order(child)
        tree, size = self.tree[cut].repeat(2), np.bincount(child)
        row, weight = row.take(order), weight.take(order)
        self.children = Nodes(self.batch, self.depth + 1, tree, size, row, weight)
