"""Scores in fractions, straight from their definitions. None is a missing or undefined value."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from math import copysign, sqrt

from qrf_conformance.exact import Exact, mean


def pinball_loss(y: Exact, predicted: Sequence[Exact], levels: Exact) -> Fraction:
    """The mean of max(τ·(y - q), (τ - 1)·(y - q))."""
    return mean(
        [
            max(level * (target - q), (level - 1) * (target - q))
            for target, row in zip(y, predicted, strict=True)
            for q, level in zip(row, levels, strict=True)
        ]
    )


def crps(target: Fraction, values: Exact, weights: Exact) -> Fraction:
    """The integral of (F(z) - 1{target ≤ z})², one flat piece at a time."""
    area = Fraction(0)
    for start, stop in pairwise(sorted({target, *values})):
        passed = sum((w for v, w in zip(values, weights, strict=True) if v <= start), Fraction(0))
        area += (passed / sum(weights) - (target <= start)) ** 2 * (stop - start)
    return area


def pinaw(y: Exact, lower: Exact, upper: Exact) -> Fraction:
    """The mean width over the range of the targets."""
    return (mean(upper) - mean(lower)) / (max(y) - min(y))


def out_of_sample_r2(rows: Sequence[Sequence[Fraction | None]]) -> Fraction:
    """Each row is (target, forecast, baseline)."""
    error = baseline_error = Fraction(0)
    for target, forecast, baseline in rows:
        if target is not None and forecast is not None and baseline is not None:
            error += (target - forecast) ** 2
            baseline_error += (target - baseline) ** 2
    return 1 - error / baseline_error


def spearman(first: Exact, second: Exact) -> float | None:
    """Pearson's correlation of the ranks; only the final square root is rounded."""
    a, b = _centred_ranks(first), _centred_ranks(second)
    spread = sum(rank**2 for rank in a) * sum(rank**2 for rank in b)
    return _over_root(sum(i * j for i, j in zip(a, b, strict=True)), spread)


def newey_west_t(series: Sequence[Fraction | None], lags: int) -> float | None:
    """The sum over the root of Bartlett's double sum, taken over the pairs of dates present."""
    present = {date: value for date, value in enumerate(series) if value is not None}
    if not present:
        return None
    centre = mean(list(present.values()))
    spread = sum(
        (1 - Fraction(abs(s - t), lags + 1)) * (present[s] - centre) * (present[t] - centre)
        for s in present
        for t in present
        if abs(s - t) <= lags
    )
    return _over_root(centre * len(present), spread)


def _centred_ranks(values: Exact) -> list[Fraction]:
    """Half the excess of smaller values over greater ones is the rank less the mean rank."""
    return [Fraction(sum((other < v) - (other > v) for other in values), 2) for v in values]


def _over_root(top: Fraction | int, square: Fraction | int) -> float | None:
    return copysign(sqrt(top**2 / square), top) if square else None
