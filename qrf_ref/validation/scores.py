"""Scores of quantile and interval forecasts: how wrong, how honest and how wide they are.

The rules are in spec/scores.md. Shapes must match exactly: a forecast broadcast against the wrong
axis would still give a plausible number. A row with NaN in its target or forecast is left out.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qrf_ref.reference import SLACK
from qrf_ref.support import arrays, inputs
from qrf_ref.support.arrays import IN_CACHE, Floats, Ints

MOST_BINS = 1_000_000


class CalibrationCurve(NamedTuple):
    """The share of targets at or below each predicted quantile, and its worst gap to the level."""

    observed: Floats
    largest_error: float


class Bins(NamedTuple):
    """Bin j is (edges[j], edges[j + 1]]. It holds n_rows[j] rows, of mean width width[j]."""

    edges: Floats
    n_rows: Ints
    width: Floats


def pinball_loss(y: ArrayLike, predicted: ArrayLike, quantiles: ArrayLike) -> float:
    """SCR-pinball: the mean, over rows and levels, of τ·(y − q)⁺ + (1 − τ)·(q − y)⁺.

    y: (rows,). predicted: (rows,) for a scalar level, (rows, levels) for a sequence.
    """
    y, predicted, levels = quantile_forecast(y, predicted, quantiles)
    y, predicted = complete_rows(y=y, predicted=predicted)
    total = 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in arrays.chunks(len(y), len(levels), IN_CACHE):
            above, below = _misses(y[rows], predicted[rows])
            total += _dot(above, levels) + _dot(below, 1 - levels)
    return _finite(total / predicted.size, "y and predicted")


def crps(y: ArrayLike, values: ArrayLike, weights: ArrayLike | None = None) -> float:
    """SCR-crps: the mean over rows of ∫ (F(z) − 1{y ≤ z})² dz, where F is a weighted sample's CDF.

    y: (rows,). values, weights: (rows, m), or (m,) if every row has the same. For a forest:
    crps(y_test, y_train, forest.weights(X_test)).
    """
    y, values, weights = _sorted_sample(y, values, weights)
    with np.errstate(over="ignore", invalid="ignore"):
        if len(values) == len(weights) == 1:  # the rows share every level, so sum over them first
            total = _pinball_integral(_excess(-y, -values), _excess(y, values), weights)
        else:
            values = np.broadcast_to(values, (len(y), values.shape[1]))
            total = 0.0
            for rows in arrays.chunks(len(y), values.shape[1], IN_CACHE):
                above, below = _misses(y[rows], values[rows])
                own_weights = weights if len(weights) == 1 else weights[rows]
                total += _pinball_integral(above, below, own_weights)
    return _finite(2 * total / len(y), "y and values")


def calibration_curve(y: ArrayLike, predicted: ArrayLike, quantiles: ArrayLike) -> CalibrationCurve:
    """SCR-calibration-curve: for each level, the share of rows with y ≤ the predicted quantile.

    The arguments are those of `pinball_loss`. `observed` is (levels,), in the order asked.
    """
    y, predicted, levels = quantile_forecast(y, predicted, quantiles)
    y, predicted = complete_rows(y=y, predicted=predicted)
    observed = (y[:, None] <= predicted).mean(axis=0)
    return CalibrationCurve(observed, float(np.abs(observed - levels).max()))


def picp(y: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> float:
    """SCR-picp: the share of rows with lower ≤ y ≤ upper. All three are (rows,)."""
    y, lower, upper = _interval(y, "y", lower, upper)
    return int(np.count_nonzero((lower <= y) & (y <= upper))) / len(y)


def pinaw(y: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> float:
    """SCR-pinaw: the mean of upper − lower, divided by max(y) − min(y). All three are (rows,)."""
    y, lower, upper = _interval(y, "y", lower, upper)
    with np.errstate(over="ignore"):
        return _finite(float(np.mean(upper - lower)) / _range(y, "y"), "lower and upper")


def width_by_bin(x: ArrayLike, lower: ArrayLike, upper: ArrayLike, n_bins: int = 4) -> Bins:
    """SCR-width-by-bin: the mean of upper − lower in each of n_bins equal parts of the range of x.

    x, lower, upper: (rows,). A row on an edge goes to the lower bin. An empty bin's width is NaN.
    """
    x, lower, upper = _interval(x, "x", lower, upper)
    n_bins = inputs.integer(n_bins, "n_bins", 1)
    if n_bins > MOST_BINS:
        raise ValueError(f"n_bins must be at most {MOST_BINS}, not {n_bins}")
    span = _range(x, "x")
    position = (x - x.min()) / span * (n_bins * (1 - SLACK))
    bins = position.astype(np.intp)
    count = np.bincount(bins, minlength=n_bins)
    with np.errstate(over="ignore", invalid="ignore"):
        total = np.bincount(bins, upper - lower, n_bins)
        _finite(total.max(), "lower and upper")
        return Bins(np.linspace(x.min(), x.max(), n_bins + 1), count, total / count)


def quantile_forecast(
    y: ArrayLike, predicted: ArrayLike, quantiles: ArrayLike
) -> tuple[Floats, Floats, Floats]:
    """Check that there is an entry for each row and level: (rows,), (rows, levels), (levels,)."""
    y = inputs.vector(y, "y", missing=True)
    levels = inputs.levels(quantiles)
    predicted = inputs.floats(predicted, "predicted", missing=True)
    shape = (len(y), levels.size)
    if predicted.shape != shape and (predicted.shape, 1) != (y.shape, levels.size):
        raise ValueError(
            f"predicted must have a row for each y and a column for each level, {shape}, "
            f"but its shape is {predicted.shape}"
        )
    return y, predicted.reshape(shape), levels.reshape(-1)


def complete_rows(**named: NDArray[Any]) -> list[NDArray[Any]]:
    """The arrays, without the rows in which any of them has NaN."""
    gaps = {name: np.isnan(each) for name, each in named.items() if np.isnan(each.min())}
    if not gaps:
        return list(named.values())
    kept = ~np.any([gap.reshape(len(gap), -1).any(axis=1) for gap in gaps.values()], axis=0)
    if not kept.any():
        raise ValueError(f"every row has NaN in {' or '.join(gaps)}, so none is left")
    return [each[kept] for each in named.values()]


def refuse_crossed(lower: Floats, upper: Floats) -> None:
    """Bounds that cross are a mistake, not an interval that covers nothing."""
    crossed = lower > upper
    if crossed.any():
        raise ValueError(f"lower exceeds upper in row {crossed.argmax()}: the bounds cross")


def _misses(y: Floats, predicted: Floats) -> tuple[Floats, Floats]:
    """How far y lies above each forecast, (y − q)⁺, and how far below, (q − y)⁺."""
    miss = y[:, None] - predicted
    above = np.maximum(miss, np.zeros(miss.shape))  # NumPy is slower against a scalar
    return above, above - miss


def _excess(y: Floats, values: Floats) -> Floats:
    """Σᵢ (v − yᵢ)⁺ for each value v: the area, up to v, under the count of targets passed."""
    y = np.sort(y)
    area = np.concatenate([[0], np.cumsum(np.arange(1, len(y)) * np.diff(y))])
    passed = np.searchsorted(y, values)
    last = np.maximum(passed - 1, 0)
    excess: Floats = area[last] + passed * (values - y[last])
    return excess


def _pinball_integral(above: Floats, below: Floats, weights: Floats) -> float:
    """The integral over all levels of the pinball loss of sorted samples, summed over the rows.

    Each value is the quantile on a stretch of levels as long as its share of the weight. There the
    loss is linear in the level, so the midpoint rule is exact.
    """
    running = np.cumsum(weights, axis=1)
    share = weights / running[:, -1:]
    midpoint = running / running[:, -1:] - share / 2
    return _dot(above, share * midpoint) + _dot(below, share * (1 - midpoint))


def _sorted_sample(
    y: ArrayLike, values: ArrayLike, weights: ArrayLike | None
) -> tuple[Floats, Floats, Floats]:
    """The complete rows: y, values in ascending order, and weights. Those two may be one line."""
    y = inputs.vector(y, "y", missing=True)
    given = {"y": y, "values": _rows_or_shared(values, "values", len(y))}
    if weights is not None:
        given["weights"] = _rows_or_shared(weights, "weights", len(y))
    for name, each in given.items():
        if len(each) < len(y):
            inputs.floats(each, name)  # NaN in a shared line would be in every row
    own = {name: each for name, each in given.items() if len(each) == len(y)}
    given.update(zip(own, complete_rows(**own), strict=True))
    y, values = given["y"], given["values"]
    if weights is None:
        return y, np.sort(values), np.ones((1, values.shape[1]))
    weights = given["weights"]
    if weights.shape[1] != values.shape[1]:
        raise ValueError(f"weights has {weights.shape[1]} entries for {values.shape[1]} values")
    heaviest = weights.max(axis=1, keepdims=True)
    if weights.min() < 0 or heaviest.min() == 0:
        raise ValueError("weights must not be negative, nor all zero in a row")
    order = np.argsort(values)
    weights = np.take_along_axis(weights, order, 1) / heaviest
    return y, np.take_along_axis(values, order, 1), weights


def _rows_or_shared(value: ArrayLike, name: str, n_rows: int) -> Floats:
    array = inputs.floats(value, name, missing=True)
    if array.size == 0 or array.ndim == 0 or array.shape[:-1] not in ((), (n_rows,)):
        raise ValueError(f"{name} must have shape (m,) or ({n_rows}, m), not {array.shape}")
    return np.atleast_2d(array)


def _interval(values: ArrayLike, name: str, lower: ArrayLike, upper: ArrayLike) -> list[Floats]:
    values = inputs.vector(values, name, missing=True)
    lower = inputs.vector(lower, "lower", len(values), missing=True)
    upper = inputs.vector(upper, "upper", len(values), missing=True)
    refuse_crossed(lower, upper)
    return complete_rows(**{name: values}, lower=lower, upper=upper)


def _range(values: Floats, name: str) -> float:
    span = _finite(float(values.max()) - float(values.min()), name)
    if span == 0:
        raise ValueError(f"{name} is constant, so it has no range to divide by")
    return span


def _dot(first: Floats, second: Floats) -> float:
    """The sum of the products, without building them."""
    return float(np.einsum("ij,ij->", first, np.atleast_2d(second)))


def _finite(result: float, names: str) -> float:
    if not np.isfinite(result):
        raise ValueError(f"the score overflows float64: rescale {names}")
    return float(result)
