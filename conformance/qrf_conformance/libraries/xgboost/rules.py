"""Where XGBoost's losses, scores and categories differ from the specification's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from qrf_conformance.core.arrays import Floats, Indices, reals
from qrf_conformance.judges.categories import Tally
from qrf_conformance.judges.criteria import Criterion, Gains, Mass, Shrunk
from qrf_conformance.judges.growth import Growth
from qrf_conformance.judges.losses import LINKS, Intervals, Loss, Quantile, Tweedie
from qrf_conformance.libraries.xgboost.parameters import Config, number

EPSILON = 1e-6  # XGBoost's kRtEps


@dataclass(frozen=True)
class Smooth(Loss):
    """A loss whose start is the mean of y, or one Newton step from a sum of zero."""

    mean_start: bool = False
    newton_start: bool = True
    positive_weight: float = 1.0  # scale_pos_weight: for rows whose target is exactly 1

    def derivatives(self, y: Floats, F: Floats) -> tuple[Any, Any]:
        return y - F, 1.0

    def _weight(self, y: Floats) -> Any:
        return 1.0 if self.positive_weight == 1 else np.where(y == 1, self.positive_weight, 1.0)

    def descent(self, y: Floats, F: Floats) -> Floats:
        return reals(self.derivatives(y, F)[0] * self._weight(y))

    def curvature(self, y: Floats, F: Floats) -> Floats:
        return reals(self.derivatives(y, F)[1] * self._weight(y))

    def start(self, y: Floats, weights: Floats) -> Intervals:
        zero = np.zeros(len(y))
        descent = weights * self.descent(y, zero)
        total = max(float(np.sum(weights * self.curvature(y, zero))), EPSILON)
        play = EPSILON * np.abs(descent).sum() * np.array([-1, 1])
        low, high = LINKS[self.link].to_prediction((descent.sum() + play) / total)
        return [(low, high)] * self.newton_start + self.best(y, weights) * self.mean_start


@dataclass(frozen=True)
class SquaredLog(Smooth):
    def derivatives(self, y: Floats, F: Floats) -> tuple[Any, Any]:
        F = np.maximum(F, float(np.float32(EPSILON - 1)))
        gap = np.log1p(y) - np.log1p(F)
        return gap / (F + 1), np.maximum((gap + 1) / (F + 1) ** 2, EPSILON)


@dataclass(frozen=True)
class PseudoHuber(Smooth):
    slope: float = 1.0

    def derivatives(self, y: Floats, F: Floats) -> tuple[Any, Any]:
        scale = np.hypot(1, (y - F) / self.slope)
        return (y - F) / scale, scale**-3


@dataclass(frozen=True)
class Logistic(Smooth):
    """The probability is rounded to float32, which leaves few digits of 1 − p."""

    link = "logit"

    def derivatives(self, y: Floats, F: Floats) -> tuple[Any, Any]:
        p = reals(1 / (1 + np.exp(np.minimum(-F, 88.7)).astype(np.float32)))
        return y - p, np.maximum(p * (1 - p), 1e-16)


@dataclass(frozen=True)
class Poisson(Smooth):
    """The curvature is raised by a factor of exp(max_delta_step)."""

    link = "log"
    caution: float = 0.7

    def derivatives(self, y: Floats, F: Floats) -> tuple[Any, Any]:
        return y - np.exp(F), np.exp(F + self.caution)


@dataclass(frozen=True)
class Power(Smooth):
    """The Tweedie and gamma losses."""

    link = "log"
    power: float = 2.0

    def derivatives(self, y: Floats, F: Floats) -> tuple[Any, Any]:
        return Tweedie(self.power).descent(y, F), Tweedie(self.power).curvature(y, F)


@dataclass(frozen=True, eq=False)
class Custom(Smooth):
    """The user's own objective, which applies the sample weights itself."""

    objective: Any = None
    weights: Any = None

    def derivatives(self, y: Floats, F: Floats) -> tuple[Any, Any]:
        call, weights = self.objective, 1.0 if self.weights is None else self.weights
        if "sample_weight" in signature(call).parameters and self.weights is not None:
            call = partial(call, sample_weight=self.weights.astype(np.float32))
        gradient, hessian = call(y.astype(np.float32), F.astype(np.float32))
        return -np.ravel(gradient) / weights, np.ravel(hessian) / weights


@dataclass(frozen=True)
class Percentile(Quantile):
    """Without weights it interpolates at level × (n + 1). With them it sums them in float32."""

    weighted: bool = False

    def best(self, values: Floats, weights: Floats) -> Intervals:
        order = values.astype(np.float32).argsort(kind="stable")
        points, ordered = [], values[order]
        if self.weighted:
            reached = weights[order].astype(np.float32).cumsum()
            at = reached.searchsorted(np.float32(float(reached[-1]) * self.level))
            points.append(ordered.take(at, mode="clip"))
        if not self.weighted or (weights == 1).all():
            points.append(np.interp(self.level * (len(order) + 1) - 1, range(len(order)), ordered))
        return [(float(point), float(point)) for point in points]

    def start(self, y: Floats, weights: Floats) -> Intervals:
        """Release 2.1 multiplies it by Σw and divides by Σw + ε."""
        shrink = 1 / (1 + EPSILON / weights.sum())
        return [(min(q, q * shrink), max(q, q * shrink)) for q, _ in self.best(y, weights)]


def loss_of(name: str, given: Mapping[str, str], weighted: bool, means: set[bool]) -> Loss | None:
    """`means` holds True if the model may be from release 3.0 or later, and False if earlier."""

    def setting(key: str) -> float:
        return number(given.get(key, "1"))

    weight = setting("scale_pos_weight")
    by_mean = {each and abs(weight - 1) <= EPSILON for each in means}
    common: dict[str, Any] = {
        "mean_start": True in by_mean,
        "newton_start": False in by_mean,
        "positive_weight": weight,
    }
    table: dict[str, Callable[[], Loss]] = {
        "reg:squarederror": lambda: Loss() if weight == 1 else Smooth(**common),
        # Only release 3.0 starts this one from the mean.
        "reg:squaredlogerror": lambda: replace(
            SquaredLog(**common), mean_start=True in means, newton_start=True
        ),
        "reg:pseudohubererror": lambda: PseudoHuber(slope=setting("huber_slope")),
        "reg:logistic": lambda: Logistic(**common),
        "binary:logistic": lambda: Logistic(**common),
        "count:poisson": lambda: Poisson(**common, caution=setting("max_delta_step")),
        "reg:gamma": lambda: Power(**common),
        "reg:tweedie": lambda: Power(**common, power=setting("tweedie_variance_power")),
        "reg:absoluteerror": lambda: Percentile(0.5, 0.5, 2.0, weighted),
        "reg:quantileerror": lambda: Percentile(setting("quantile_alpha"), 0.0, 1.0, weighted),
    }
    return table[name]() if name in table else None


@dataclass(frozen=True)
class Penalties:
    """What turns a node's weight H and sum of targets G into its value."""

    l2: float
    l1: float
    max_step: float
    min_weight: float
    monotone: tuple[int, ...]  # empty if none were given, which is not the same as all zero

    @classmethod
    def of(cls, given: Config, n_features: int) -> "Penalties":
        signs = given.listed("monotone_constraints")
        padded = (*signs, *[0] * (n_features - len(signs))) if signs else ()
        step, floor = given["max_delta_step"], given["min_child_weight"]
        return cls(given["lambda"], given["alpha"], step, floor, padded)

    @property
    def scored_l1(self) -> float:
        """Under a step limit or monotone constraints, a score leaves the L1 penalty out."""
        return 0.0 if self.max_step or self.monotone else self.l1

    def step(self, H: Any, G: Floats) -> Floats:
        """Under min_child_weight it is zero. That can only happen to a root, or to a category."""
        value = (G - np.clip(G, -self.l1, self.l1)) / (H + self.l2)
        if self.max_step:
            value = np.clip(value, -self.max_step, self.max_step)
        return np.where((H > 0) & (self.min_weight * (1 - 1e-9) <= H), value, 0.0)

    def criterion(self, lightest_root: float, turned: Sequence[int]) -> Criterion:
        if self.l1 or self.max_step or any(self.monotone) or lightest_root < self.min_weight:
            return partial(Score, given=self, turned=turned)
        return Gains


class Score(Shrunk):
    """For `turned` features, missing values are only tried on the left of all the others."""

    def __init__(self, growth: Growth, given: Penalties, turned: Sequence[int]) -> None:
        super().__init__(growth, given.l1, given.max_step, given.monotone)
        # A sum that is rounded to just over the floor is still a side.
        self.given = replace(given, min_weight=given.min_weight * (1 - 16 * EPSILON))
        self.turned = turned

    def merit(
        self, node: Indices, feature: Indices, left: Mass, right: Mass, l2: Any = None
    ) -> Floats:
        if self.turned:
            left, right = np.where(np.isin(feature, self.turned), [right, left], [left, right])
        return super().merit(node, feature, left, right)

    def step(self, H: Floats, G: Floats, l2: Any) -> Floats:
        return self.given.step(H, G)

    def score(self, H: Floats, G: Floats, l2: Any, value: Floats) -> Floats:
        return reals(value * (2 * G - (H + l2) * value) - 2 * self.given.scored_l1 * np.abs(value))


def category_search(one_hot_under: int, most: int, given: Penalties, tally: Tally) -> Floats:
    """With few codes, each against the rest. Else all codes up to the greatest, present or not, are
    ordered by their values as leaves, and fewer than `most` are taken from either end."""
    codes = tally.categories.astype(np.intp)
    n_codes = codes.max(initial=0) + 1
    if n_codes < one_hot_under:
        mass, count = tally.mass[:, :-1], tally.counts[:, :-1]
        sides = [(mass, count), (mass + tally.mass[:, -1:], count + tally.counts[:, -1:])]
        if len(codes) < n_codes:  # a code that no row has parts the missing values from the rest
            sides.append((tally.mass[:, -1:], tally.counts[:, -1:]))
        left, count = (np.hstack(each) for each in zip(*sides, strict=True))
        return tally.best(left, count, count > 0) if left.size else np.full(len(left), -np.inf)
    mass, count = (np.zeros((len(tally.node), n_codes + 1), kind) for kind in (complex, float))
    mass[:, np.append(codes, -1)], count[:, np.append(codes, -1)] = tally.mass, tally.counts
    tally = tally._replace(mass=mass, counts=count)
    H, G = tally.sums
    key = given.step(H, G)
    key[:, -1] = np.nan
    # Rounding decides whether a category that just reaches min_child_weight has a value.
    doubt = tally.growth.floor_slack * given.min_weight
    certain = ~(np.abs(H - given.min_weight) < doubt).any(axis=1, keepdims=True)
    tried = certain & (np.arange(n_codes + 1) < min(most, n_codes) - 1)
    ends = [tally.prefixes(way * key) for way in (1, -1)]
    return reals(np.max([tally.best(left, n, sure & tried) for left, n, sure in ends], axis=0))
