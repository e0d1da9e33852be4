"""Where scikit-learn's losses, constraints and categories differ from the specification's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qrf_conformance.core.arrays import Floats, Indices, reals
from qrf_conformance.judges.categories import Tally
from qrf_conformance.judges.criteria import Gains, Mass, Shrunk
from qrf_conformance.judges.losses import Huber, Intervals, Loss, Quantile

SUPPORT = 10.0  # the rows that a category needs, and the smoothing of its mean


@dataclass(frozen=True)
class Percentile(Quantile):
    """It interpolates as NumPy does, or takes an end or the middle of the minimisers."""

    interpolates: bool = False
    start_interpolates: bool = False

    def best(self, values: Floats, weights: Floats) -> Intervals:
        [(low, high)] = super().best(values, weights)
        points = (
            [np.quantile(values, self.level)]
            if self.interpolates
            else [low, (low + high) / 2, high]
        )
        return [(float(point), float(point)) for point in points]

    def start(self, y: Floats, weights: Floats) -> Intervals:
        return replace(self, interpolates=self.start_interpolates).best(y, weights)


@dataclass(frozen=True)
class AdaptiveHuber(Huber):
    """Friedman's: δ is a quantile of the |residuals|, and a leaf is one step from its median."""

    level: float = 0.9

    def in_round(self, y: Floats, F: Floats, weights: Floats) -> Loss:
        order = (sizes := np.abs(y - F)).argsort()
        reached = weights[order].cumsum()
        at = reached.searchsorted(100 * self.level / 100 * reached[-1])
        return replace(self, delta=sizes[order.take(at, mode="clip")])

    def best(self, values: Floats, weights: Floats) -> Intervals:
        medians = np.array(Percentile().best(values, weights))[:, :1]
        points = medians[:, 0] + self.descent(values, medians) @ weights / weights.sum()
        return [(point, point) for point in points]

    def start(self, y: Floats, weights: Floats) -> Intervals:
        return Percentile().best(y, weights)


class KeptInBounds(Shrunk):
    """Exact trees score the plain means, and refuse a constrained cut that leaves the bounds."""

    def merit(
        self, node: Indices, feature: Indices, left: Mass, right: Mass, l2: Any = None
    ) -> Floats:
        a, b = (G / H for H, G in (self.sums(node, left), self.sums(node, right)))
        (low, high), play = self.bounds[:, node], 1e-9 * (np.abs(a) + np.abs(b))
        inside = (np.minimum(a, b) > low + play) & (np.maximum(a, b) < high - play)
        kept = (self.signs[feature] == 0) | (inside & (self.signs[feature] * (b - a) > play))
        return np.where(kept, Gains.merit(self, node, feature, left, right), -np.inf)

    def merit_taken(self, node: Indices, left: Mass, right: Mass) -> Floats:
        return Gains.merit(self, node, node, left, right)


class LinearScore(Shrunk):
    """Histogram trees score a value as G × value, also where it was clipped, and a root as 0."""

    def score(self, H: Floats, G: Floats, l2: Any, value: Floats) -> Floats:
        return G * value

    @cached_property
    def unsplit(self) -> Floats:
        return reals(self.growth.totals[1] * self.values * (self.growth.depth > 0))


def category_search(tally: Tally) -> Floats:
    """Common categories are ordered by a smoothed mean, and scanned from each end to the middle."""
    H, G = tally.sums
    rows = H * (tally.counts.sum(axis=1, keepdims=True) / H.sum(axis=1, keepdims=True))
    key = np.where(rows.round(6) >= SUPPORT, -G / (H + SUPPORT), np.nan)
    used, best = (~np.isnan(key)).sum(axis=1, keepdims=True), []
    for way, most in ((1, (used + 1) // 2), (-1, (used - 1) // 2)):
        left, count, sure = tally.prefixes(way * key)
        best.append(tally.best(left, count, sure & (np.arange(key.shape[1]) < most) & (used > 1)))
    return reals(np.maximum(*best))
