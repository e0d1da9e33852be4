"""Sums over the members of a query's leaves, which are never written out as a table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from qrf_ref.support import arithmetic, arrays
from qrf_ref.support.arrays import IN_CACHE, Bools, Floats, Ints
from qrf_ref.support.blocks import Blocks, quickest_blocks
from qrf_ref.support.filling import NO_LEAF, Cells, FilledForest
from qrf_ref.support.weights import RunningSums

CROWDED = 32  # members to a leaf, over which a search by blocks may pay


def members_of(filled: FilledForest, leaves: Ints) -> "Members":
    """m[b, i] for each query, from its leaves: (queries, trees)."""
    return Members(filled, leaves, np.ones(leaves.shape))


@dataclass
class Members:
    """For each of many queries, a table m[b, i] with a line for each tree.

    The line is the membership of the rows in `leaves[query, b]`, over `divisor[query, b]`.
    """

    filled: FilledForest
    leaves: Ints
    divisor: Floats
    left_out: Ints | None = None  # a rank for each query
    own: Floats | None = None  # what that row would have weighed in each of the query's leaves

    def without_trees(self, dropped: Bools) -> "Members":
        """m[b, :] = 0 for these trees."""
        return replace(self, leaves=np.where(dropped, NO_LEAF, self.leaves))

    def without_row(self, row: Ints) -> "Members":
        """m[:, i] = 0 for the training row i that is the query itself."""
        rank = self.filled.rank[row]
        own = self.filled.membership.T[rank] * (self.leaves != NO_LEAF)
        return replace(self, left_out=rank, own=own)

    def __truediv__(self, divisor: Floats) -> "Members":
        return replace(self, divisor=self.divisor * divisor)

    def sum_over_rows(self) -> Floats:
        """Σᵢ m[b, i], (queries, trees)."""
        return self.filled.whole_leaves.weight_of(self.leaves, self.own) / self.divisor

    def sum_over_trees(self) -> "SumOverTrees":
        """Σ_b m[b, i]."""
        return SumOverTrees(self)


class SumOverTrees:
    """The `Weights` Σ_b m[b, i] of many queries, added up only where they are looked at."""

    def __init__(self, m: Members) -> None:
        self.m, self.filled = m, m.filled
        self.total = arithmetic.total(m.sum_over_rows())
        self.n_members: Ints = m.filled.size.take(m.leaves).sum(axis=1)
        self.n_leaves: Ints = (m.leaves != NO_LEAF).sum(axis=1)

    def by_training_row(self) -> Floats:
        """Every weight, (queries, training rows)."""
        weights = np.zeros((len(self.total), len(self.filled.y)))
        for stack in arrays.stacks(self.n_members + 1, IN_CACHE):
            rank, weight = self._in_whole_leaves(stack)
            line, place = (weight > 0).nonzero()
            weights[stack[line], self.filled.row[rank[line, place]]] = weight[line, place]
        return weights

    def first_to_reach(self, amounts: Floats) -> Ints:
        """See `Weights`. amounts is (..., queries, levels); a query of no weight gets any rank."""
        by_query = np.moveaxis(amounts, -2, 0)
        needed = by_query.reshape(len(by_query), -1)
        found = np.zeros(needed.shape, np.intp)
        plain = self.n_members > 0
        crowded = np.flatnonzero(self.n_members > CROWDED * self.n_leaves)
        if blocks := quickest_blocks(self.filled, self.m.leaves[crowded], needed.shape[1]):
            plain[crowded] = False
            for stack, cells, place in self._stacks_of_cells(crowded, blocks, needed.shape[1]):
                found[stack] = self._search_blocks(stack, blocks, cells, place, needed[stack])
        rest = np.flatnonzero(plain)
        costs = self.n_members[rest] + needed.shape[1] + self.m.leaves.shape[1]
        for lines in arrays.stacks(costs, IN_CACHE):
            stack = rest[lines]
            line = np.arange(len(stack))[:, None]
            found[stack] = _search(*self._in_whole_leaves(stack), line, needed[stack])
        return np.moveaxis(found.reshape(by_query.shape), 0, -2)

    def _stacks_of_cells(
        self, queries: Ints, blocks: Blocks, n_levels: int
    ) -> Iterator[tuple[Ints, Cells, Ints]]:
        """Stacks of queries that have equally many leaves, and those leaves' lines of the cells."""
        leaves, place = arrays.distinct_keys(self.m.leaves[queries], len(self.filled.size))
        cells, n_leaves = blocks.cells(leaves), self.n_leaves[queries]
        in_mixed_blocks = (cells.size * blocks.mixed).sum(axis=1).take(place).sum(axis=1)
        opened = np.minimum(n_levels * in_mixed_blocks // self.n_members[queries] + 1, len(blocks))
        costs = (n_leaves // 4 + 1) * len(blocks) + n_levels + opened * (n_leaves + blocks.width)
        costs += in_mixed_blocks * opened // len(blocks)
        for count in np.unique(n_leaves):
            alike = np.flatnonzero(n_leaves == count)
            for lines in arrays.pieces(costs[alike], 2 * IN_CACHE):
                yield queries[alike[lines]], cells, place[alike[lines]]

    def _search_blocks(
        self, queries: Ints, blocks: Blocks, cells: Cells, place: Ints, needed: Floats
    ) -> Ints:
        """Find the block of ranks that holds each amount, then weigh that block's rows alone."""
        m, line = self.m, np.arange(len(queries))
        used, shape = m.leaves[queries] != NO_LEAF, (len(queries), -1)
        place, divisor = place[used].reshape(shape), m.divisor[queries][used].reshape(shape)
        weight = np.einsum("qb,qbk->qk", 1 / divisor, cells.weight.take(place, axis=0))
        if m.left_out is not None and m.own is not None:
            block, own = blocks.of_rank[m.left_out[queries]], m.own[queries][used].reshape(shape)
            others = cells.weight_of(place * len(blocks) + block[:, None], own)
            weight[line, block] = (others / divisor).sum(axis=1)
        running = RunningSums(weight)
        block = running.first_to_reach(line[:, None], needed)

        rank = blocks.first[block]  # which will do, if all the block's targets are equal
        mixed = blocks.mixed[block]
        line, block = line.repeat(mixed.sum(axis=1)), block[mixed]
        rest = needed[mixed] - running.before(line, block)
        opened, window = arrays.distinct_keys(line * len(blocks) + block, weight.size)
        line, block = np.divmod(opened, len(blocks))
        cell = place.take(line, axis=0) * len(blocks) + block[:, None]
        inside = self._in_cells(
            cells,
            cell,
            divisor.take(line, axis=0),
            queries[line],
            blocks.first[block],
            blocks.width,
        )
        rank[mixed] += _search(*inside, window, rest)
        return rank

    def _in_whole_leaves(self, queries: Ints) -> tuple[Ints, Floats]:
        cells, start = self.filled.whole_leaves, np.zeros(len(queries), np.intp)
        leaves, divisor = self.m.leaves[queries], self.m.divisor[queries]
        return self._in_cells(cells, leaves, divisor, queries, start, len(self.filled.y))

    def _in_cells(
        self, cells: Cells, cell: Ints, divisor: Floats, query: Ints, start: Ints, width: int
    ) -> tuple[Ints, Floats]:
        """The sum over the trees within windows of `width` ranks, as stacks of ranks and weights.

        A window has a query, a first rank, from which its ranks are counted, and a cell and a
        divisor from each tree.
        """
        filled, size = self.filled, cells.size.take(cell).astype(np.intp)
        entry, count = arrays.ranges(cells.first.take(cell).ravel(), size.ravel()), size.sum(axis=1)
        rank = filled.member.take(entry)
        if filled.common_weight:
            weight = (filled.common_weight / divisor).repeat(size.ravel())
        else:
            weight = filled.weight.take(entry) / divisor.repeat(size.ravel())
        if self.m.left_out is not None:
            weight[rank == self.m.left_out[query].astype(rank.dtype).repeat(count)] = 0
        return arrays.sums_by_key(rank, weight, count, start, width)


def _search(rank: Ints, weight: Floats, line: Ints, amounts: Floats) -> Ints:
    """The rank at which each amount is reached in its line of weights."""
    found: Ints = rank[line, RunningSums(weight).first_to_reach(line, amounts)]
    return found
