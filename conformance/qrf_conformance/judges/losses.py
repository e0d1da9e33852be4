"""The losses that a booster may fit (spec/losses.md).

A round grows a tree on the targets descent / curvature, with the weights w × curvature. To add a
smooth loss, give those two and its link.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.core.standard import SLACK

Intervals = list[tuple[float, float]]  # any value in one of them is right


class Link(NamedTuple):
    to_sum: Callable[[Any], Any]  # from a prediction to the sum of the trees
    to_prediction: Callable[[Any], Any]


LINKS = {
    "identity": Link(reals, reals),
    "log": Link(np.log, np.exp),
    "logit": Link(lambda p: np.log(p) - np.log1p(-p), lambda F: 1 / (1 + np.exp(-F))),
}


@dataclass(frozen=True)
class Loss:
    """Squared error. F is the sum of the trees so far."""

    link: ClassVar[str] = "identity"
    refits: ClassVar[bool] = False  # whether a leaf holds `best` of its residuals, not G / (H + λ)

    def descent(self, y: Floats, F: Floats) -> Floats:
        """The negative gradient."""
        return y - reals(LINKS[self.link].to_prediction(F))

    def curvature(self, y: Floats, F: Floats) -> Floats | float:
        return 1.0

    def best(self, values: Floats, weights: Floats) -> Intervals:
        """The constant predictions that minimise the loss. The weights are positive."""
        mean = float((weights / weights.max()) @ values / (weights / weights.max()).sum())
        return [(mean, mean)]

    def start(self, y: Floats, weights: Floats) -> Intervals:
        return self.best(y, weights)

    def in_round(self, y: Floats, F: Floats, weights: Floats) -> "Loss":
        """The loss that a round fits, for one that adapts to the residuals."""
        return self


@dataclass(frozen=True)
class Poisson(Loss):
    link = "log"

    def curvature(self, y: Floats, F: Floats) -> Floats:
        return np.exp(F)


@dataclass(frozen=True)
class Tweedie(Loss):
    """A power of 1 is the Poisson loss, and 2 the gamma loss."""

    link = "log"
    power: float = 1.5

    def descent(self, y: Floats, F: Floats) -> Floats:
        return y * np.exp((1 - self.power) * F) - np.exp((2 - self.power) * F)

    def curvature(self, y: Floats, F: Floats) -> Floats:
        p = self.power
        return (p - 1) * y * np.exp((1 - p) * F) + (2 - p) * np.exp((2 - p) * F)


@dataclass(frozen=True)
class Logistic(Loss):
    link = "logit"

    def curvature(self, y: Floats, F: Floats) -> Floats:
        return reals(1 / (2 + 2 * np.cosh(F)))


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss. A residual of exactly 0 counts as positive, unless `at_zero` says else."""

    refits = True
    level: float = 0.5
    at_zero: float = 1.0  # 1 is positive, 0 negative, and 0.5 halfway
    factor: float = 1.0  # 2, at level 0.5, is the absolute loss

    def descent(self, y: Floats, F: Floats) -> Floats:
        return reals(self.factor * (np.heaviside(y - F, self.at_zero) - (1 - self.level)))

    def best(self, values: Floats, weights: Floats) -> Intervals:
        order = values.argsort()
        reached = weights[order].cumsum()
        slack = SLACK + len(values) * 2.0**-52
        ends = reached.searchsorted(reached[-1] * (self.level + np.array([-slack, slack])))
        low, high = values[order.take(ends, mode="clip")]
        return [(low, high)]


@dataclass(frozen=True)
class Huber(Loss):
    refits = True
    delta: float = 1.0

    def descent(self, y: Floats, F: Floats) -> Floats:
        return (y - F).clip(-self.delta, self.delta)

    def best(self, values: Floats, weights: Floats) -> Intervals:
        """Where the total descent, which only falls, is zero: by bisection from either side."""
        low, high = np.full(2, values.min()), np.full(2, values.max())
        play = np.array([1, -1]) * SLACK * weights.sum() * min(self.delta, np.ptp(values))
        for _ in range(60):
            middle = low / 2 + high / 2
            rising = self.descent(values, middle[:, None]) @ weights > play
            low, high = np.where(rising, middle, low), np.where(rising, high, middle)
        return [(low[0], high[1])]


# The name in a bundle -> the loss, given the settings `level`, `delta` and `power`.
LOSSES: dict[str, Callable[[dict[str, float]], Loss]] = {
    "squared": lambda given: Loss(),
    "absolute": lambda given: Quantile(factor=2.0),
    "quantile": lambda given: Quantile(given["level"]),
    "huber": lambda given: Huber(given["delta"]),
    "poisson": lambda given: Poisson(),
    "tweedie": lambda given: Tweedie(given["power"]),
    "gamma": lambda given: Tweedie(2.0),
    "logistic": lambda given: Logistic(),
}


def nearest(intervals: Intervals, value: float) -> float:
    """The right value that lies closest to the one given."""
    return min(
        (min(max(value, low), high) for low, high in intervals), key=lambda v: abs(v - value)
    )
