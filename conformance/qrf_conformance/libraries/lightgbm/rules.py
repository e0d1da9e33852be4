"""Where LightGBM's losses, leaves and categories differ from the specification's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qrf_conformance.core.arrays import Flags, Floats, Indices, reals, scaled
from qrf_conformance.core.trees import CODES
from qrf_conformance.judges.categories import Tally
from qrf_conformance.judges.criteria import Mass, Shrunk
from qrf_conformance.judges.growth import Growth
from qrf_conformance.judges.losses import Intervals, Logistic, Loss, Poisson, Quantile, Tweedie
from qrf_conformance.libraries.lightgbm.parameters import Config


@dataclass(frozen=True)
class Percentile(Quantile):
    """It interpolates as NumPy does. With weights, it does so from the value below the minimiser,
    or takes that value where the minimiser weighs less than 1; up to 4.6 it took the minimiser."""

    weighted: bool = False

    def best(self, values: Floats, weights: Floats) -> Intervals:
        kind, last = values.dtype.type, len(values) - 1
        if not self.weighted:
            place, falling = last * (1 - self.level), np.sort(values)[::-1]
            high, low = falling[int(place)], falling[min(int(place) + 1, last)]
            points = [float(high) - float(high - low) * (place % 1)]
        else:
            order = values.argsort(kind="stable")
            reached = weights[order].cumsum()
            at = min(int(reached.searchsorted(goal := reached[-1] * self.level, "right")), last)
            low, high = values[order[[at - 1, at]]]
            points = [high]
            if 0 < at < last:
                step = reached[at] - reached[at - 1]
                share = (goal - reached[at - 1]) / step if step >= 1 else 0.0
                points.insert(0, share * float(high - low) + float(low))
        return [(float(kind(point)), float(kind(point))) for point in points]

    def start(self, y: Floats, weights: Floats) -> Intervals:
        return self.best(y.astype(np.float32), weights)


@dataclass(frozen=True)
class Percentage(Percentile):
    """The absolute loss of rows whose weights were multiplied by `relative`, but for curvature."""

    @staticmethod
    def relative(y: Any) -> Any:
        return 1 / np.maximum(np.abs(y), 1).astype(np.float32)

    def curvature(self, y: Floats, F: Floats) -> Floats:
        return 1 / reals(self.relative(y))


@dataclass(frozen=True)
class Clipped(Loss):
    """Huber's gradient, with the curvature, leaves and start of squared error."""

    delta: float

    def descent(self, y: Floats, F: Floats) -> Floats:
        return (y - F).clip(-self.delta, self.delta)


@dataclass(frozen=True)
class Fair(Loss):
    c: float

    def descent(self, y: Floats, F: Floats) -> Floats:
        return self.c * (y - F) / (np.abs(y - F) + self.c)

    def curvature(self, y: Floats, F: Floats) -> Floats:
        return reals((self.c / (np.abs(y - F) + self.c)) ** 2)


@dataclass(frozen=True)
class DampedPoisson(Poisson):
    damping: float

    def curvature(self, y: Floats, F: Floats) -> Floats:
        return np.exp(F + self.damping)


def loss_of(objective: str, config: Config, weighted: bool) -> Loss | None:
    return {
        "regression": Loss(),
        "regression_l1": Percentile(0.5, 0.5, 2.0, weighted),
        "quantile": Percentile(float(np.float32(config["alpha"])), 0.0, 1.0, weighted),
        "mape": Percentage(0.5, 0.5, 2.0, True),
        "huber": Clipped(config["alpha"]),
        "fair": Fair(config["fair_c"]),
        "poisson": DampedPoisson(config["poisson_max_delta_step"]),
        "gamma": Tweedie(2.0),
        "tweedie": Tweedie(config["tweedie_variance_power"]),
        "cross_entropy": Logistic(),
    }.get(objective)


@dataclass(frozen=True)
class Categories:
    """The search for a cut by category. Missing and rare categories always go right."""

    config: Config
    binned: Mapping[int, Floats]  # feature -> the categories that have a bin

    def one_at_a_time(self, feature: int) -> bool:
        return len(self.binned.get(feature, ())) < self.config["max_cat_to_onehot"]

    def __call__(self, tally: Tally) -> Floats:
        """Rows are reckoned from weights, and a half may have been rounded either way."""
        H = tally.mass.real
        rows = H * (tally.counts.sum(axis=1, keepdims=True) / H.sum(axis=1, keepdims=True))
        low, high = (np.floor(rows * (1 + way) + 0.5) for way in (-1e-6, 1e-6))
        best = self._best(tally, low)
        return best if (low == high).all() else np.minimum(best, self._best(tally, high))

    def _best(self, tally: Tally, rows: Floats) -> Floats:
        """Common categories are ordered by a smoothed mean, and scanned from each end to the
        middle. A cut is tried each time that enough rows have joined since the last."""
        config, growth, (H, G) = self.config, tally.growth, tally.sums
        binned = np.append(np.isin(tally.categories, self.binned.get(tally.feature, ())), False)
        if self.one_at_a_time(tally.feature):
            return tally.best(tally.mass, rows, binned & (tally.counts > 0))
        common = binned & (rows >= config["cat_smooth"])
        key = np.where(common, G / (H + config["cat_smooth"]), np.nan)
        kept = np.append(common[:, :-1].any(axis=0), True)  # there may be thousands of others
        ordered = tally._replace(mass=tally.mass[:, kept], counts=rows[:, kept])
        used = common.sum(axis=1, keepdims=True)
        most = np.minimum((used + 1) // 2, config["max_cat_threshold"])
        width, group = max(int(most.max()), 1), config["min_data_per_group"]
        size, best = tally.counts.sum(axis=1, keepdims=True), []
        for way in (1, -1):
            left, count, sure = ordered.prefixes(way * key[:, kept])
            left, count, sure = left[:, :width], count[:, :width], sure[:, :width]
            heavy = growth.gains.sums(tally.node, left)[0] >= growth.floors[1][tally.node]
            tried = heavy & (count >= config["min_data_in_leaf"]) & (size - count >= group)
            since = np.zeros(len(size))
            for at in range(count.shape[1]):
                tried[:, at] &= count[:, at] - since >= group
                since = np.where(tried[:, at], count[:, at], since)
            # Past two keys that rounding might swap, the groups may end elsewhere.
            sure = np.logical_and.accumulate(sure, axis=1) if group > 1 else sure
            tried &= sure & (np.arange(count.shape[1]) < most)
            best.append(tally.best(left, count, tried, l2=config["lambda_l2"] + config["cat_l2"]))
        return reals(np.maximum(*best))


class Leaves(Shrunk):
    """A side's value is also smoothed towards its parent's, and has `cat_l2` after a search among
    ordered categories. Its parent is scored as if it had neither `cat_l2` nor bounds."""

    def __init__(self, growth: Growth, categories: Categories, monotone: Sequence[int]) -> None:
        config = categories.config
        super().__init__(growth, config["lambda_l1"], max(config["max_delta_step"], 0), monotone)
        self.categories, self.smoothing = categories, config["path_smooth"]

    def score(self, H: Floats, G: Floats, l2: Any, value: Floats) -> Floats:
        return reals(value * (2 * self.reduced(G) - (H + l2) * value))

    @cached_property
    def _ordered(self) -> Flags:
        """The nodes whose cut came from a search among ordered categories."""
        nodes, search = self.growth.nodes, self.categories
        features = [feature for feature in search.binned if not search.one_at_a_time(feature)]
        return nodes.by_category & np.isin(nodes.feature, features)

    @cached_property
    def node_l2(self) -> Floats:
        extra = self._ordered[self.growth.parent] & (self.growth.depth > 0)
        return reals(self.l2 + self.categories.config["cat_l2"] * extra)

    def _smoothed(self, node: Any, H: Floats, value: Floats, towards: Floats) -> Floats:
        """The value of a part of `node` that has the weight H."""
        if not self.smoothing:
            return value
        rows = H * (self.growth.size / self.growth.totals[0])[node]
        return reals((value * rows + towards * self.smoothing) / (rows + self.smoothing))

    @cached_property
    @np.errstate(all="ignore")
    def _from_the_root(self) -> tuple[Floats, Floats]:
        nodes, (H, G) = self.growth.nodes, self.growth.totals
        values = self.step(H, G, self.node_l2)
        bounds = np.full((2, len(values)), [[-np.inf], [np.inf]])
        for cut in nodes.branches if self.smoothing or self.signs.any() else ():
            sides = np.array([nodes.left[cut], nodes.right[cut]])
            free = self._smoothed(cut, H[sides], values[sides], values[cut])
            values[sides] = free.clip(*bounds[:, cut])
            middle, sign = values[sides].mean(axis=0), self.signs[nodes.feature[cut]]
            for side, above in zip(sides, (-sign, sign), strict=True):
                bounds[:, side] = np.where([above > 0, above < 0], middle, bounds[:, cut])
        return values, bounds

    @cached_property
    def values(self) -> Floats:
        return self._from_the_root[0]

    @cached_property
    @np.errstate(all="ignore")
    def unsplit(self) -> Floats:
        H, G = self.growth.totals
        value = self._smoothed(slice(None), H, self.step(H, G, self.l2), self.values)
        return self.score(H, G, self.l2, value)

    def _unsplit(self, node: Indices, by_category: Any) -> Floats:
        """Before a cut by category, a smoothed node is scored at the value that it has."""
        if not self.smoothing:
            return self.unsplit[node]
        held = self.score(*self.growth.totals, self.l2, self.values)
        return np.where(by_category, held[node], self.unsplit[node])

    def merit(
        self, node: Indices, feature: Indices, left: Mass, right: Mass, l2: Any = None
    ) -> Floats:
        l2, values, constrained = self.l2 if l2 is None else l2, [], self.signs.any()
        gain = -self._unsplit(node, np.isin(feature, list(self.categories.binned)))
        for H, G in (self.sums(node, left), self.sums(node, right)):
            value = self._smoothed(node, H, self.step(H, G, l2), self.values[node])
            values.append(value.clip(*self._from_the_root[1][:, node]) if constrained else value)
            gain = gain + self.score(H, G, l2, values[-1])
        if constrained:
            gain = np.where(self.signs[feature] * (values[1] - values[0]) >= 0, gain, -np.inf)
        return scaled(gain, -self.exponent[node])

    def merit_taken(self, node: Indices, left: Mass, right: Mass) -> Floats:
        other = self.unsplit[node] - self._unsplit(node, self.growth.nodes.by_category[node])
        return super().merit_taken(node, left, right) + scaled(other, -self.exponent[node])

    @property
    def forbidden(self) -> Flags:
        """Cuts that list too many categories, part too few rows of equal weight, or leave smoothed
        values in the wrong order."""
        growth, nodes, config = self.growth, self.growth.nodes, self.categories.config
        listed = np.bincount(nodes.listed // CODES, minlength=len(nodes.left))
        wrong = listed > np.where(self._ordered, config["max_cat_threshold"], 1)
        if growth.weight.size and np.ptp(growth.weight * growth.copies) == 0:
            fewest = np.minimum(growth.size[nodes.left], growth.size[nodes.right])
            wrong |= self._ordered & (fewest < config["min_data_per_group"])
        if self.smoothing:
            left, right = self.values[nodes.left], self.values[nodes.right]
            rise = self.signs[nodes.feature] * (right - left)
            wrong |= growth.inner & (rise < -1e-3 * (np.abs(left) + np.abs(right)))
        return np.asarray(wrong)
