"""Each leaf's distribution, tabulated over blocks of neighbouring targets.

A forest's CDF is a sum of its leaves' CDFs. With large leaves, adding up these short tables shows
which block holds a quantile, and then only that block's rows have to be weighed.
"""

import numpy as np

from qrf_ref.support import arrays
from qrf_ref.support.arrays import IN_CACHE, IN_MEMORY, Bools, Ints
from qrf_ref.support.filling import Cells, FilledForest


class Blocks:
    """The ranks cut into blocks of equal `width`. Blocks of one same target are joined."""

    def __init__(self, filled: FilledForest, count: int) -> None:
        self.filled, y = filled, filled.y
        self.width = -(-len(y) // count)
        first = np.arange(0, len(y), self.width)
        low, high = y[first], y[np.minimum(first + self.width, len(y)) - 1]
        new = np.append(True, low[:-1] < high[1:])
        self.first: Ints = first[new]
        self.mixed: Bools = (low < high)[new]  # whether its targets differ
        self.of_rank: Ints = (new.cumsum() - 1).repeat(self.width)

    def __len__(self) -> int:
        return len(self.first)

    def cells(self, leaves: Ints) -> Cells:
        """(leaves, blocks): the members of each leaf that lie in each block."""
        size = self.filled.size[leaves]
        counts = np.empty((len(leaves), len(self)), arrays.narrowest(size.max()))
        for part in arrays.pieces(size + len(self), IN_CACHE):
            entry = arrays.ranges(self.filled.first[leaves[part]], size[part])
            cell = self.of_rank.take(self.filled.member.take(entry))
            cell += np.arange(0, counts[part].size, len(self)).repeat(size[part])
            counts[part] = np.bincount(cell, minlength=counts[part].size).reshape(-1, len(self))
        first = self.filled.first[leaves, None] + counts.cumsum(axis=1) - counts
        return Cells(
            first.astype(arrays.narrowest(len(self.filled.member))), counts, self.filled.weight
        )


def quickest_blocks(filled: FilledForest, leaves: Ints, n_levels: int) -> Blocks | None:
    """The blocks by which these queries are answered soonest, or None if they would not help.

    The costs are rough, for one query, in units of the time that it takes to weigh one member.
    """
    if len(leaves) < 16:
        return None
    size, trial = filled.size.take(leaves), Blocks(filled, 256)
    trees, members = np.count_nonzero(size) / len(leaves), size.sum() / len(leaves)
    distinct = arrays.distinct_keys(leaves, len(filled.size))[0]
    first, held = filled.first[leaves][size > 0], size[size > 0]
    sample = slice(None, None, len(held) // 256 + 1)
    entry = first[sample] + (held[sample] * np.linspace(0, 1, 16, False)[:, None]).astype(np.intp)
    mixed = trial.mixed[trial.of_rank[filled.member[entry]]]
    in_mixed_blocks = np.average(mixed.mean(axis=0), weights=held[sample])

    count = (2 ** np.arange(3, 12, 0.5)).astype(np.intp)
    kept = count * len(trial) / min(256, len(filled.y))
    opened = np.minimum(n_levels * in_mixed_blocks + 1, kept)
    plain = members + min(members, len(filled.y))
    cost = kept * (trees / 12 + 0.5 + 3 * len(distinct) / len(leaves))
    cost += opened * (plain / count + trees) + 2 * filled.size[distinct].sum() / len(leaves)
    cost[kept * len(distinct) > IN_MEMORY] = np.inf
    return Blocks(filled, count[cost.argmin()]) if cost.min() < plain else None
