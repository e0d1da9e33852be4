"""Each leaf's distribution, tabulated over blocks of neighbouring targets.

A forest's CDF is a sum of its leaves' CDFs. With large leaves, adding up these short tables shows
which block holds a quantile, and then only that block's rows have to be weighed.
"""

from functools import cached_property

import numpy as np

from qrf_ref.support import arrays
from qrf_ref.support.arrays import IN_CACHE, IN_MEMORY, Bools, Floats, Ints


class Cells:
    """(leaves, blocks): the run of each leaf's members that lies in each block.

    The runs are stretches of `member_weight`.
    """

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
            size = self.size.take(cell)
            weight = self.member_weight.take(arrays.ranges(self.first.take(cell), size))
            weight *= weight <= limit.take(cell).repeat(size)
            sums.ravel()[cell] = np.add.reduceat(weight, arrays.starts(size))
        return sums


class Blocks:
    """Sorted targets cut into blocks of `width` ranks. Blocks of one same value are joined."""

    def __init__(self, y: Floats, count: int) -> None:
        self.width = -(-len(y) // count)
        first = np.arange(0, len(y), self.width)
        low, high = y[first], y[np.minimum(first + self.width, len(y)) - 1]
        new = np.append(True, low[:-1] < high[1:])
        self.first: Ints = first[new]
        self.mixed: Bools = (low < high)[new]
        self.of_rank: Ints = (new.cumsum() - 1).repeat(self.width)

    def __len__(self) -> int:
        return len(self.first)

    def cells(self, first: Ints, size: Ints, member: Ints, weight: Floats) -> Cells:
        """The cells of the leaves whose runs of `member` and `weight` are given."""
        counts = np.empty((len(size), len(self)), np.intp)
        for leaves in arrays.pieces(size + len(self), IN_CACHE):
            cell = self.of_rank.take(member.take(arrays.ranges(first[leaves], size[leaves])))
            cell += np.arange(0, counts[leaves].size, len(self)).repeat(size[leaves])
            counts[leaves] = np.bincount(cell, minlength=counts[leaves].size).reshape(-1, len(self))
        return Cells(first[:, None] + counts.cumsum(axis=1) - counts, counts, weight)


def block_count(y: Floats, size: Ints, leaves: Ints, n_levels: int) -> tuple[Bools, int]:
    """Which queries are quicker to answer by blocks, and into how many to cut the targets.

    The costs are rough, in units of the time that it takes to weigh one member.
    """
    n_trees, members = leaves.shape[1], size.take(leaves).sum(axis=1)
    crowded = members > 32 * n_trees
    if not crowded.any():
        return crowded, 1
    distinct = arrays.distinct_keys(leaves[crowded], len(size))[0]
    plain = members[crowded].mean() + min(members[crowded].mean(), len(y))
    untied = max(np.count_nonzero(y[1:] > y[:-1]) / len(y), 1 / n_levels)  # ties open no block
    per_block = untied * (n_trees / 16 + 1 + 3 * len(distinct) / crowded.sum())
    count = min(np.sqrt(n_levels * untied * plain / per_block), IN_MEMORY / len(distinct), len(y))
    opened = min(n_levels, count) * untied
    cost = count * per_block + opened * (plain / count + 2 * n_trees)
    cost += size[distinct].sum() / crowded.sum()
    return crowded & (cost < plain), max(1, int(count))
