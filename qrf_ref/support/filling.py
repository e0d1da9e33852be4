"""The training rows in each leaf. They are known by their *rank* in ascending order of target."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qrf_ref.models import Forest
from qrf_ref.support import arithmetic, arrays
from qrf_ref.support.arrays import IN_CACHE, Floats, Ints

NO_LEAF = -1  # the last node, which belongs to no tree and has no members


class _Fields(NamedTuple):  # pickles of version 0.1.0 hold exactly these
    trees: Forest
    row: Ints  # the training row of each rank
    y: Floats  # the target of each rank
    first: Ints  # where each node's run begins
    size: Ints
    member: Ints  # runs of ascending ranks, one to a node
    weight: Floats  # their membership
    combine: str
    method: str


class FilledForest(_Fields):
    """A forest whose leaves hold training rows."""

    @cached_property
    def whole_leaves(self) -> "Cells":
        """Each node's members as a single cell."""
        return Cells(self.first, self.size, self.weight)

    @cached_property
    def common_weight(self) -> float:
        """The weight of every member, or 0 if they differ."""
        most = float(self.weight.max(initial=0))
        return most if (self.weight == most).all() else 0

    @cached_property
    def rank(self) -> Ints:
        """The rank of each training row."""
        return self.row.argsort()

    @cached_property
    def membership(self) -> Floats:
        """(trees, ranks): the weight of each row in its own leaf."""
        table = np.zeros((len(self.trees), len(self.y)))
        edges = self.first[[*self.trees.roots, NO_LEAF]]
        for line, start, stop in zip(table, edges[:-1], edges[1:], strict=True):
            line[self.member[start:stop]] = self.weight[start:stop]
        return table


def fill(
    forest: Forest, leaves: Iterable[Ints], y: Floats, membership: Floats, combine: str, method: str
) -> FilledForest:
    """Put each row of positive membership in its leaf. `leaves` has every row's, tree by tree."""
    unit = 1.0 if method == "linear" else arithmetic.unit(membership.max())
    row, done = y.argsort(kind="stable"), 0
    member = np.empty(np.count_nonzero(membership), arrays.narrowest(len(y)))
    weight, sizes = np.empty(len(member)), []
    for leaf, counts, n_nodes in zip(leaves, membership, forest.sizes, strict=True):
        counts = counts[row]
        rank = np.flatnonzero(counts > 0)
        leaf, order = arrays.sort_with_order(leaf.take(row.take(rank)))
        own, done = slice(done, done + len(rank)), done + len(rank)
        member[own] = rank.take(order)
        weight[own] = counts.take(member[own]) / unit
        sizes.append(np.bincount(leaf, minlength=n_nodes))
    size = np.append(np.concatenate(sizes), 0)
    first = arrays.starts(size)
    return FilledForest(forest, row, y[row], first, size, member, weight, combine, method)


class Cells:
    """Stretches of the members: whole leaves, or the parts of them that lie in a block of ranks."""

    def __init__(self, first: Ints, size: Ints, member_weight: Floats) -> None:
        self.first, self.size, self.member_weight = first, size, member_weight

    @cached_property
    def weight(self) -> Floats:
        """The weight of each cell's members."""
        return self._sums(np.full(self.size.shape, np.inf))

    def weight_of(self, cell: Ints, left_out: Floats | None) -> Floats:
        """The weight of some cells, each without one member of the weight given."""
        weight = self.weight.take(cell)
        if left_out is None:
            return weight
        # Subtracting a member that is most of its cell would lose the others.
        return np.where(left_out > weight / 2, self._lesser.take(cell), weight - left_out)

    @cached_property
    def _lesser(self) -> Floats:
        return self._sums(self.weight / 2)

    def _sums(self, limit: Floats) -> Floats:
        """The sum of each cell's members that weigh no more than its limit."""
        sums, held = np.zeros(self.size.shape), np.flatnonzero(self.size > 0)
        for piece in arrays.pieces(self.size.take(held), IN_CACHE):
            cell = held[piece]
            size = self.size.take(cell).astype(np.intp)
            weight = self.member_weight.take(arrays.ranges(self.first.take(cell), size))
            weight *= weight <= limit.take(cell).repeat(size)
            sums.ravel()[cell] = np.add.reduceat(weight, arrays.starts(size))
        return sums
