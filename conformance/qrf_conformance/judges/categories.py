"""Cuts by category: the sets that a search tries (CAT-best-cut)."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qrf_conformance.core.arrays import Flags, Floats, Indices, scaled
from qrf_conformance.judges.criteria import Mass
from qrf_conformance.judges.lines import meets_floors

if TYPE_CHECKING:
    from qrf_conformance.judges.growth import Growth


class Tally(NamedTuple):
    """One feature's categories in some nodes. The last column holds the missing values."""

    growth: "Growth"
    feature: int
    categories: Floats  # the code of each other column
    node: Indices  # (nodes, 1)
    mass: Mass  # (nodes, categories + 1)
    counts: Floats

    @property
    def sums(self) -> tuple[Floats, Floats]:
        """Each category's weight H and weighted sum of targets G, in the data's units."""
        return self.growth.gains.sums(self.node, self.mass)

    def prefixes(self, key: Floats) -> tuple[Mass, Floats, Flags]:
        """The mass and count of the first 1, 2, ... categories by ascending key.

        A key of NaN leaves a category out. The flags mark the prefixes that any grower finds: those
        that do not end between keys which its rounding might swap.
        """
        order = key.argsort(axis=1)
        key, count = (np.take_along_axis(each, order, 1) for each in (key, self.counts))
        mass = np.take_along_axis(self.mass, order, 1)
        play = 64 * max(self.growth.rules.accuracy, 1e-12) * np.nan_to_num(np.abs(key)).max(axis=1)
        summary = self.growth.summary  # where all keys are zero, our own rounding is all there is
        noise = 1e-12 * scaled(summary.largest[self.node], summary.target_exponent[self.node])
        tied = np.diff(key, append=np.nan) <= play[:, None] + noise
        return mass.cumsum(axis=1), count.cumsum(axis=1), ~np.isnan(key) & ~tied

    def best(self, left: Mass, count: Floats, tried: Flags, **options: float) -> Floats:
        """Each node's best merit among legal cuts that put these sums on one side."""
        growth, total = self.growth, self.counts.sum(axis=1, keepdims=True)
        right = self.mass.sum(axis=1, keepdims=True) - left
        legal = tried & meets_floors(growth, self.node, (left, right), (count, total - count))
        merit = growth.gains.merit(self.node, np.array(self.feature), left, right, **options)
        return np.asarray(np.where(legal & ~np.isnan(merit), merit, -np.inf).max(axis=1))


CategorySearch = Callable[[Tally], Floats]  # the best merit of each node; -inf if there is no cut


def ordered_search(tally: Tally) -> Floats:
    """Order the node's categories by G/H, and scan them as numbers. Missing is a category too."""
    H, G = tally.sums
    return tally.best(*tally.prefixes(np.where(tally.counts > 0, G / H, np.nan)))
