"""Whether bounds are missed more often than promised, when rows are not independent.

Names of one date miss together, and so do overlapping labels of nearby dates, so a month of a panel
may hold the evidence of only a few rows. The method is in qrf_ref/forecasting.md.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref.support import inputs
from qrf_ref.support.arrays import Floats
from qrf_ref.validation.calibration import central_levels
from qrf_ref.validation.scores import complete_rows, refuse_crossed


class CoverageTest(NamedTuple):
    """The share of rows covered, and the chance of one so low if the promise were being kept."""

    covered: float
    p_value: float
    standard_error: float  # of the share, if the promise were being kept
    n_dates: int


def coverage_test(
    y: ArrayLike,
    lower: ArrayLike | None,
    upper: ArrayLike | None,
    dates: ArrayLike,
    coverage: float,
    *,
    horizon: int,
) -> CoverageTest:
    """Test that lower ≤ y ≤ upper holds with probability `coverage`, and not less often.

    y, lower, upper, dates: (rows,), in any order. A bound of None is open, as for a value at risk.
    Rows with NaN are left out. horizon: the number of dates that a label spans.
    """
    y = inputs.vector(y, "y", missing=True)
    if lower is None and upper is None:
        raise ValueError("lower and upper are both None: give at least one bound")
    lower, upper = (
        np.full(len(y), end) if bound is None else inputs.vector(bound, name, len(y), missing=True)
        for bound, name, end in ((lower, "lower", -np.inf), (upper, "upper", np.inf))
    )
    refuse_crossed(lower, upper)
    central_levels(coverage)
    span = max(inputs.integer(horizon, "horizon"), 1)
    y, lower, upper, date = complete_rows(
        y=y, lower=lower, upper=upper, dates=inputs.date_codes(dates, len(y))
    )
    date = np.unique(date, return_inverse=True)[1]
    n_dates = int(date.max()) + 1
    if n_dates < 2 * span:
        raise ValueError(
            f"dates has {n_dates} dates with a forecast and a label, "
            f"but a test with horizon={horizon} needs {2 * span}"
        )
    inside = (lower <= y) & (y <= upper)
    covered = float(inside.mean())
    waves = min(n_dates // span, math.floor(n_dates ** (2 / 3)))
    if 0 < covered < 1:
        by_date = np.bincount(date, inside - covered).astype(np.float64)
        variance = _variance_of_sum(by_date, waves) / len(y) ** 2
        independent = covered * (1 - covered) / max(variance, covered * (1 - covered) / len(y))
    else:  # nothing shows how far rows move together, so assume the worst
        independent = n_dates / span
    # As many independent rows would vary as much. Take their variance under the promise: the
    # observed one is largest just when there are too many misses, and would hide them.
    error = math.sqrt(coverage * (1 - coverage) / independent)
    return CoverageTest(covered, _student_cdf((covered - coverage) / error, waves), error, n_dates)


def _variance_of_sum(series: Floats, waves: int) -> float:
    """The mean square of the series' products with its slowest cosines, √2·cos(πk(t + ½)/n).

    A wave much longer than the series' memory varies as its sum does, and independently of the
    other waves. So this estimate has `waves` degrees of freedom.
    """
    mirrored = np.fft.rfft(np.concatenate([series, series[::-1]]))
    return float(np.mean(np.abs(mirrored[1 : waves + 1]) ** 2) / 2)


def _student_cdf(t: float, freedom: int) -> float:
    """Student's distribution, which is a finite sum for a whole number of degrees of freedom."""
    angle, odd = math.atan(t / math.sqrt(freedom)), freedom % 2
    term, total = math.sin(angle) * math.cos(angle) ** odd, angle * odd
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return min(max(0.5 + total / (math.pi if odd else 2), 0.0), 1.0)
