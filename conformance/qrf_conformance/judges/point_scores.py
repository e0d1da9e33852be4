"""Judges of the scores of point forecasts. NaN is a missing value, or an undefined score."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.core.assertions import assert_near, fields_of
from qrf_conformance.core.kinds import DATES, INTEGER, NUMBER, VECTOR, Record, floats
from qrf_conformance.core.operation import operation
from qrf_conformance.core.standard import CORE, Standard, rounding


@operation("out_of_sample_r2", {"y": VECTOR, "predicted": VECTOR, "baseline": floats(0, 1)}, NUMBER)
def assert_out_of_sample_r2(
    answer: Any, y: ArrayLike, predicted: ArrayLike, baseline: ArrayLike, standard: Standard = CORE
) -> None:
    """The answer compares the two squared errors over the rows that have all three values."""
    table = np.array(np.broadcast_arrays(reals(y), reals(predicted), reals(baseline)))
    y, predicted, baseline = table[:, ~np.isnan(table).any(axis=0)]
    scale = np.abs(y - baseline).max()
    ratio = np.sum(((y - predicted) / scale) ** 2) / np.sum(((y - baseline) / scale) ** 2)
    assert_near(answer, 1 - ratio, rounding(len(y), standard) * (1 + ratio), "R²", "SCR-r2")


def spearman(first: Floats, second: Floats) -> float:
    """The correlation of the ranks of the complete pairs; NaN if either side is constant."""
    kept = ~(np.isnan(first) | np.isnan(second))
    a, b = _centred_ranks(first[kept]), _centred_ranks(second[kept])
    return float(a @ b / np.sqrt((a @ a) * (b @ b))) if a.any() and b.any() else np.nan


def correlations_by_date(y: Floats, predicted: Floats, dates: ArrayLike) -> Floats:
    """Spearman's correlation on each distinct date, ascending."""
    _, counts = np.unique(dates, return_counts=True)
    groups = np.split(np.argsort(dates), counts.cumsum()[:-1])
    return np.array([spearman(y[rows], predicted[rows]) for rows in groups])


@operation("rank_ic", {"y": VECTOR, "predicted": VECTOR, "dates": DATES}, VECTOR)
def assert_rank_ic(
    answer: Any, y: ArrayLike, predicted: ArrayLike, dates: ArrayLike, standard: Standard = CORE
) -> None:
    """The answer holds Spearman's correlation for each date, and NaN where there is none."""
    expected = correlations_by_date(reals(y), reals(predicted), dates)
    tolerance = 4 * rounding(np.unique(dates, return_counts=True)[1].max(), standard)
    assert_near(answer, expected, tolerance, "the IC", "SCR-rank-ic", "date")


@operation(
    "paired_ic",
    {"first": VECTOR, "second": VECTOR},
    Record("PairedIC", first=NUMBER, second=NUMBER, difference=NUMBER, n_dates=INTEGER),
)
def assert_paired_ic(
    answer: Any, first: ArrayLike, second: ArrayLike, standard: Standard = CORE
) -> None:
    """The answer holds both means and their difference, over the dates that both series have."""
    clause, table = "SCR-paired-ic", np.array([first, second], dtype=np.float64)
    shared = table[:, ~np.isnan(table).any(axis=0)]
    n_dates = shared.shape[1]
    a, b = shared.mean(axis=1) if n_dates else (np.nan, np.nan)
    expected = {"first": a, "second": b, "difference": a - b, "n_dates": n_dates}
    for name, found in zip(expected, fields_of(answer, list(expected), clause), strict=True):
        tolerance = 0 if name == "n_dates" else rounding(n_dates, standard)
        assert_near(found, expected[name], tolerance, name, clause)


@operation("newey_west_t", {"series": VECTOR}, NUMBER, optional={"lags": INTEGER})
def assert_newey_west_t(
    answer: Any, series: ArrayLike, lags: int = 4, standard: Standard = CORE
) -> None:
    """The answer is the mean over its standard error, with Bartlett's weights and gaps kept."""
    series = reals(series)
    expected, tolerance = np.nan, 0.0
    if len(np.unique(series[~np.isnan(series)])) > 1:
        series = series / np.nanmax(np.abs(series))
        d = np.nan_to_num(series - np.nanmean(series))
        spread = d @ d + 2 * sum((1 - k / (lags + 1)) * d[k:] @ d[:-k] for k in range(1, lags + 1))
        expected = np.nansum(series) / np.sqrt(spread)
        # The sum may cancel, and so may the products in the spread.
        cancelling = (2 * lags + 1) * np.nansum(np.abs(series * d)) / spread
        size = np.nansum(np.abs(series)) / np.sqrt(spread) + abs(expected) * cancelling
        tolerance = rounding(len(series), standard) * size
    assert_near(answer, expected, tolerance, "t", "SCR-newey-west")


def _centred_ranks(values: Floats) -> Floats:
    ordered = np.sort(values)
    below, through = (np.searchsorted(ordered, values, side) for side in ("left", "right"))
    return reals(below + through - len(values))
