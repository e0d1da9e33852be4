"""The training rows in each leaf, and sums over a query's leaves that are never written out.

Training rows are known here by their *rank* in ascending order of the target.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qrf_ref.models import Forest
from qrf_ref.support import arithmetic, arrays
from qrf_ref.support.arrays import IN_CACHE, Bools, Floats, Ints
from qrf_ref.support.blocks import Blocks, Cells, block_count
from qrf_ref.support.weights import RunningSums

NO_LEAF = -1  # the last node, which belongs to no tree and has no members


class _Fields(NamedTuple):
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

    def members_of(self, leaves: Ints) -> "Members":
        """m[b, i] for each query, from its leaves: (queries, trees)."""
        return Members(self, leaves, np.ones(leaves.shape))

    @cached_property
    def whole_leaves(self) -> Cells:
        """Each node's members as a single cell."""
        return Cells(self.first[:, None], self.size[:, None], self.weight)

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
    member = np.empty(np.count_nonzero(membership), np.intp)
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

    def by_training_row(self) -> Floats:
        """Every weight, (queries, training rows)."""
        weights = np.zeros((len(self.total), len(self.filled.y)))
        for stack in arrays.stacks(self.n_members + 1, IN_CACHE):
            size, rank, weight = self._in_whole_leaves(stack)
            weights[stack.repeat(size), self.filled.row[rank]] = weight
        return weights

    def first_to_reach(self, amounts: Floats) -> Ints:
        """See `Weights`. amounts is (..., queries, levels); a query of no weight gets any rank."""
        by_query = np.moveaxis(amounts, -2, 0)
        needed = by_query.reshape(len(by_query), -1)
        found = np.zeros(needed.shape, np.intp)
        m, filled = self.m, self.filled
        crowded, n_blocks = block_count(filled.y, filled.size, m.leaves, needed.shape[1])
        if crowded.any():
            found[crowded] = self._search_blocks(crowded.nonzero()[0], n_blocks, needed)
        rest = np.flatnonzero(~crowded & (self.n_members > 0))
        costs = self.n_members[rest] + needed.shape[1] + m.leaves.shape[1]
        for lines in arrays.stacks(costs, IN_CACHE):
            stack = rest[lines]
            line = np.indices(needed[stack].shape)[0]
            found[stack] = _search(*self._in_whole_leaves(stack), line, needed[stack])
        return np.moveaxis(found.reshape(by_query.shape), 0, -2)

    def _search_blocks(self, queries: Ints, n_blocks: int, needed: Floats) -> Ints:
        """Find the block of ranks that holds each amount, then weigh that block's rows alone."""
        m, filled = self.m, self.filled
        blocks = Blocks(filled.y, n_blocks)
        leaves, place = arrays.distinct_keys(m.leaves[queries], len(filled.size))
        cells = blocks.cells(
            filled.first[leaves], filled.size[leaves], filled.member, filled.weight
        )
        found = np.empty((len(queries), needed.shape[1]), np.intp)
        opened = min(needed.shape[1], len(blocks))
        costs = place.shape[1] * (len(blocks) // 4 + opened) + len(blocks) + needed.shape[1]
        costs += self.n_members[queries] * opened // n_blocks
        for lines in arrays.pieces(costs, 2 * IN_CACHE):
            stack, own_cell = queries[lines], place[lines] * len(blocks)
            divisor = m.divisor[stack]
            weight = np.einsum("qb,qbk->qk", 1 / divisor, cells.weight.take(place[lines], axis=0))
            if m.left_out is not None and m.own is not None:
                block = blocks.of_rank[m.left_out[stack]]
                others = cells.weight_of(own_cell + block[:, None], m.own[stack])
                weight[np.arange(len(stack)), block] = (others / divisor).sum(axis=1)
            running, line = RunningSums(weight), np.indices(needed[stack].shape)[0]
            block = running.first_to_reach(line, needed[stack])
            rank = blocks.first[block]  # which will do, if all the block's targets are equal
            mixed = blocks.mixed[block]
            if mixed.any():
                line, block = line[mixed], block[mixed]
                rest = needed[stack][mixed] - running.before(line, block)
                pairs, window = arrays.distinct_keys(line * len(blocks) + block, weight.size)
                line, block = np.divmod(pairs, len(blocks))
                cell = own_cell[line] + block[:, None]
                inside = self._in_cells(cells, cell, stack[line], blocks.first[block], blocks.width)
                rank[mixed] += _search(*inside, window, rest)
            found[lines] = rank
        return found

    def _in_whole_leaves(self, queries: Ints) -> tuple[Ints, Ints, Floats]:
        cells, start = self.filled.whole_leaves, np.zeros(len(queries), np.intp)
        return self._in_cells(cells, self.m.leaves[queries], queries, start, len(self.filled.y))

    def _in_cells(
        self, cells: Cells, cell: Ints, query: Ints, start: Ints, width: int
    ) -> tuple[Ints, Ints, Floats]:
        """The sum over the trees, within windows of `width` ranks.

        A window has a query, a first rank, and a cell from each tree. It gives runs of positive
        weights, one to a window: their sizes, their ranks less the first, and the weights.
        """
        size = cells.size.take(cell)
        entry, count = arrays.ranges(cells.first.take(cell).ravel(), size.ravel()), size.sum(axis=1)
        rank = self.filled.member.take(entry)
        weight = self.filled.weight.take(entry) / self.m.divisor[query].repeat(size.ravel())
        if self.m.left_out is not None:
            weight[rank == self.m.left_out[query].repeat(count)] = 0
        edges = np.arange(len(query) + 1) * width
        rank += (edges[:-1] - start).repeat(count)
        key, weight = arrays.sum_by_key(rank, weight, len(query) * width)
        size = np.diff(key.searchsorted(edges))
        return size, key - edges[:-1].repeat(size), weight


def _search(size: Ints, rank: Ints, weight: Floats, run: Ints, amounts: Floats) -> Ints:
    """The rank at which each amount is reached in its run of weights."""
    place = RunningSums(arrays.padded(weight, size, 0)).first_to_reach(run, amounts)
    return np.append(rank, 0).take(arrays.starts(size).take(run) + place, mode="clip")
