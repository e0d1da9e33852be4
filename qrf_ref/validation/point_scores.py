"""Scores of point forecasts on a panel: out-of-sample R², rank correlation by date, and its t.

The rules are in spec/scores.md. Here NaN means "missing", so what `walk_forward` returns can be
scored as it is; a score that the data leave undefined is NaN too, never zero.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref.support import arithmetic, arrays, inputs
from qrf_ref.support.arrays import IN_CACHE, Floats, Ints


class PairedIC(NamedTuple):
    """Two models' mean IC, and the first minus the second, over the n_dates that both have."""

    first: float
    second: float
    difference: float
    n_dates: int


def out_of_sample_r2(y: ArrayLike, predicted: ArrayLike, baseline: ArrayLike) -> float:
    """SCR-r2: 1 − Σ(y − predicted)² / Σ(y − baseline)², over the rows where nothing is missing.

    y, predicted: (rows,). baseline: a forecast that was known beforehand, such as 0 or the training
    mean; a number or (rows,). The mean of y itself, which the usual R² takes, was not known.
    """
    y = inputs.vector(y, "y", missing=True)
    predicted = inputs.vector(predicted, "predicted", len(y), missing=True)
    baseline = inputs.floats(baseline, "baseline", missing=True)
    if baseline.ndim:
        baseline = inputs.vector(baseline, "baseline", len(y), missing=True)
    with np.errstate(over="ignore"):
        miss, baseline_miss = y - predicted, y - baseline
    missing = np.isnan(miss) | np.isnan(baseline_miss)
    if missing.all():
        raise ValueError("every row is missing from y, predicted or baseline")
    miss[missing] = baseline_miss[missing] = 0
    scale = _largest(baseline_miss)
    if scale == 0:
        raise ValueError("baseline equals y in every row, so there is no error to explain")
    with np.errstate(over="ignore", invalid="ignore"):
        miss /= scale  # so that squaring neither overflows nor underflows
        baseline_miss /= scale
        r2 = 1 - float(miss @ miss) / float(baseline_miss @ baseline_miss)
    if not np.isfinite(r2):
        raise ValueError("the score overflows float64: predicted is too far from y")
    return r2


def rank_ic(y: ArrayLike, predicted: ArrayLike, dates: ArrayLike) -> Floats:
    """SCR-rank-ic: Spearman's correlation of forecast and target within each date.

    y, predicted, dates: (rows,), in any order. Returns one value for each distinct date, ascending:
    NaN where the rows left after dropping the missing have a constant forecast or target.
    """
    y = inputs.vector(y, "y", missing=True)
    predicted = inputs.vector(predicted, "predicted", len(y), missing=True)
    codes = inputs.date_codes(dates, len(y))
    kept = np.flatnonzero(~(np.isnan(y) | np.isnan(predicted)))
    by_date = kept[arrays.sort_with_order(codes[kept])[1]]
    sizes = np.bincount(codes[kept], minlength=codes.max() + 1)
    first, ranked = arrays.starts(sizes), np.flatnonzero(sizes > 1)
    ic = np.full(len(sizes), np.nan)
    for part in arrays.stacks(sizes[ranked], IN_CACHE):
        stack = ranked[part]
        rows = by_date[arrays.ranges(first[stack], sizes[stack])]
        a, b = _centred_ranks(y[rows], sizes[stack]), _centred_ranks(predicted[rows], sizes[stack])
        ab, aa, bb = (np.einsum("ij,ij->i", *pair) for pair in ((a, b), (a, a), (b, b)))
        with np.errstate(invalid="ignore"):  # a constant has all ranks 0, which gives 0/0
            ic[stack] = np.clip(ab / np.sqrt(aa * bb), -1, 1)
    return ic


def paired_ic(first: ArrayLike, second: ArrayLike) -> PairedIC:
    """SCR-paired-ic: compare two results of `rank_ic` on the dates where both are defined.

    With no such date the means are NaN. The difference's t is newey_west_t(first - second).
    """
    first = inputs.vector(first, "first", missing=True)
    second = inputs.vector(second, "second", len(first), missing=True)
    for name, ic in (("first", first), ("second", second)):
        if (np.abs(ic) > 1).any():
            raise ValueError(f"{name} must hold correlations from -1 to 1, as rank_ic returns them")
    shared = ~(np.isnan(first) | np.isnan(second))
    if not shared.any():
        return PairedIC(np.nan, np.nan, np.nan, 0)
    first, second = first[shared], second[shared]
    return PairedIC(
        float(first.mean()), float(second.mean()), float(np.mean(first - second)), len(first)
    )


def newey_west_t(series: ArrayLike, lags: int = 4) -> float:
    """SCR-newey-west: the t of a series' mean, allowing for correlation up to `lags` dates apart.

    t = Σx / √S, with S = Σₛ Σₜ (1 − |s − t| / (lags + 1))⁺ dₛ dₜ and d = x − mean(x).

    series: (dates,), consecutive. Leave NaN in place: it counts as d = 0, whereas closing the gap
    would make neighbours of dates that lie far apart. A constant series has no t and gives NaN.
    """
    series = inputs.vector(series, "series", missing=True)
    lags = inputs.integer(lags, "lags", 0)
    if lags >= len(series):
        raise ValueError(f"lags must be less than the series' length, {len(series)}, not {lags}")
    present = ~np.isnan(series)
    values = series[present]
    if not values.size or values.min() == values.max():
        return np.nan
    values = values / arithmetic.unit(_largest(values))  # exact, and safe to square
    width = lags + 1
    deviations = np.zeros(width + len(series) + lags)
    deviations[width : width + len(series)][present] = values - values.mean()
    # Dates l apart share width − l windows of that width, so S is a sum of squares: never negative.
    running = np.cumsum(deviations)
    windows = running[width:] - running[:-width]
    return float(values.sum() / np.sqrt(windows @ windows / width))


def mean_squared_error(y: Floats, predicted: ArrayLike) -> float:
    """The MSE of a model's forecast. One lost to underflow would tie every model: refuse it."""
    predicted = inputs.vector(predicted, "the result of predict", len(y))
    with np.errstate(over="ignore"):
        miss = y - predicted
        error = float(miss @ miss) / len(y)
    if error == np.inf or (error < np.finfo(float).tiny and miss.any()):
        raise ValueError("the squared errors do not fit in float64: rescale y")
    return error


def _largest(values: Floats) -> float:
    return max(float(values.max()), -float(values.min()))


def _centred_ranks(values: Floats, sizes: Ints) -> Floats:
    """Each value's rank in its run, minus the mean rank: one run to a line, padded with zeros."""
    table = arrays.padded(values, sizes, np.inf)
    line = np.arange(0, table.size, table.shape[1])  # where each begins in the flattened table
    order = (table.argsort() + line[:, None]).ravel()
    ordered = table.take(order)
    # Equal values share the middle of the stretch that they fill.
    new = np.concatenate([[True], ordered[1:] != ordered[:-1], [True]])
    new[line] = True
    bounds = np.flatnonzero(new)
    middles = np.empty(table.size)
    middles[order] = np.repeat((bounds[:-1] + bounds[1:]) / 2, np.diff(bounds))
    return np.where(table < np.inf, middles.reshape(table.shape) - (line + sizes / 2)[:, None], 0.0)
