"""The distribution that a forest gives each query, probed without ever being built.

A probe costs one binary search per tree, whatever the size of the leaf, and memory is that of
the members plus that of the probes.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qrf_conformance.core.arrays import Floats, pairs, reals

Integers = NDArray[np.int64]

# Weights are summed as whole numbers of this share of their leaf, or of a smaller one.
RESOLUTION = 2.0**-62
# Multiples of this between 0 and 1 are exact even in float32.
EXACT_GRAIN = 2.0**-23


class Members(NamedTuple):
    """What one tree stores: for each member, its leaf, target value and weight."""

    leaf: ArrayLike
    value: ArrayLike
    weight: ArrayLike


class Probe(NamedTuple):
    """The share of weight on the low side of a point, and the nearest value on each side."""

    share: Floats
    before: Floats
    after: Floats


def _is_power_of_two(values: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.frexp(values)[0] == 0.5)


class Leaves:
    """One tree's members, sorted by leaf and value, and the leaf that each query reaches."""

    def __init__(self, members: Members, reached: ArrayLike, leave_out: bool) -> None:
        weight = reals(members.weight)
        keys = pairs(members.leaf, reals(members.value))
        order = np.flatnonzero(weight > 0)
        order = order[np.argsort(keys[order])]
        self.keys, self.weight = keys[order], weight[order]
        self.reached = np.asarray(reached, dtype=np.int64)
        self.start = np.searchsorted(self.keys.real, self.reached, side="left")
        self.stop = np.searchsorted(self.keys.real, self.reached, side="right")

        # Integer sums are exact, and stay so as differences when the running sum wraps around.
        first = np.flatnonzero(np.diff(self.keys.real, prepend=-1))
        sizes = np.diff(first, append=len(order))
        exponent = np.repeat(np.frexp(np.maximum.reduceat(self.weight, first))[1], sizes)
        totals = np.add.reduceat(np.ldexp(self.weight, -exponent), first)
        exponent += np.repeat(np.frexp(totals)[1], sizes) - 63
        units = np.maximum(np.rint(np.ldexp(self.weight, -exponent)), 1).astype(np.uint64)
        self.running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(units)])
        self.exponent = np.pad(exponent, (0, 1))[self.start]

        # The place of each query's own row among the members, if it is to be left out.
        self.own = np.full(len(self.reached), -2)
        if leave_out:
            self.own[order] = np.arange(len(order))
            self.own[(self.own < self.start) | (self.own >= self.stop)] = -2
        self.own_units = np.zeros(len(self.reached), np.uint64)
        self.own_units[self.own >= 0] = units[self.own[self.own >= 0]]
        self.units = self.running[self.stop] - self.running[self.start] - self.own_units
        self.count = self.stop - self.start - (self.own >= 0)
        # The least weight in each query's leaf if all are powers of two, and otherwise zero.
        grain = np.minimum.reduceat(units * _is_power_of_two(self.weight), first)
        self.grain = np.append(np.repeat(grain, sizes), np.uint64(0))[self.start]

    def probe(self, points: Floats, side: Literal["left", "right"]) -> Probe:
        """Split each query's leaf at its points; `side="right"` counts equal values as low."""
        start, stop, own = self.start[:, None], self.stop[:, None], self.own[:, None]
        split = np.searchsorted(self.keys, pairs(self.reached[:, None], points), side=side)
        low = self.running[split] - self.running[start] - self.own_units[:, None] * (own < split)
        before, after = split - 1 - (split - 1 == own), split + (split == own)
        values = np.append(self.keys.imag, np.nan)
        return Probe(
            low / np.maximum(self.units, 1)[:, None],
            np.where(before >= start, values[before], -np.inf),
            np.where(after < stop, values[after], np.inf),
        )


class Distributions:
    """For each query, the weighted values of its leaves, averaged or pooled over the trees.

    `reached[t][q]` is the leaf of query q in tree t, or -1 where the tree is not used. With
    `leave_out`, query q is member q of every tree, and is left out of its own leaf.
    """

    def __init__(
        self, members: Sequence[Members], reached: Any, combine: str, leave_out: bool = False
    ) -> None:
        if combine not in ("average", "pooled"):
            raise ValueError(f"combine must be 'average' or 'pooled', not {combine!r}")
        self.trees = [Leaves(*tree, leave_out) for tree in zip(members, reached, strict=True)]
        units = np.array([tree.units for tree in self.trees], dtype=np.float64)
        own = np.array([tree.own_units for tree in self.trees], dtype=np.float64)
        self.mass: Floats = (units > 0).astype(np.float64)
        if combine == "pooled":
            exponent = np.array([tree.exponent for tree in self.trees])
            # Weights whose sum could overflow are scaled down; numbers of copies never are.
            self.mass = np.ldexp(units, exponent - max(0, exponent.max(initial=0) - 512))
        self.total: Floats = self.mass.sum(axis=0)
        self.count: Integers = np.sum([tree.count for tree in self.trees], axis=0)
        # Taking a row's weight out of its leaf's total magnifies rounding by this factor.
        self.magnification: Floats = 1 + (own / np.where(units > 0, units, np.inf)).max(axis=0)
        # Where every weight and every divisor is a power of two, no way of summing rounds.
        grain = np.array([tree.grain for tree in self.trees]) / np.maximum(units, 1) * self.mass
        exact = grain >= EXACT_GRAIN * self.total
        if combine == "average":
            exact &= _is_power_of_two(units) & (len(self.trees).bit_count() == 1)
        self.exact = _is_power_of_two(self.total) & np.all(exact | (units == 0), axis=0)

    def probe(self, points: Floats, side: Literal["left", "right"]) -> Probe:
        """Split each query's distribution at its row of `points`, (queries, any number)."""
        share = np.zeros(points.shape)
        before, after = np.full(points.shape, -np.inf), np.full(points.shape, np.inf)
        for tree, mass in zip(self.trees, self.mass, strict=True):
            part = tree.probe(points, side)
            share += part.share * (mass / np.where(self.total > 0, self.total, 1))[:, None]
            np.maximum(before, part.before, out=before)
            np.minimum(after, part.after, out=after)
        return Probe(share, before, after)

    def weighted_values(self, query: int) -> tuple[Floats, Floats]:
        """One query's values in ascending order, and their weights, which sum to one."""
        values, weights = [np.empty(0)], [np.empty(0)]
        for tree, mass in zip(self.trees, self.mass[:, query], strict=True):
            if mass > 0:
                places = np.arange(tree.start[query], tree.stop[query])
                places = places[places != tree.own[query]]
                weight = tree.weight[places] / tree.weight[places].max()
                values.append(tree.keys.imag[places])
                weights.append(weight / weight.sum() * (mass / self.total[query]))
        order = np.argsort(np.concatenate(values))
        return np.concatenate(values)[order], np.concatenate(weights)[order]
