"""Judges of the scores of quantile and interval forecasts."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core.arrays import reals
from qrf_conformance.core.assertions import assert_near, fields_of, numbers_of
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.kinds import INDICES, INTEGER, NUMBER, VECTOR, Record, floats
from qrf_conformance.core.operation import operation
from qrf_conformance.core.standard import CORE, SLACK, Standard, exact_steps, rounding

_QUANTILE_FORECAST = {"y": VECTOR, "predicted": floats(1, 2), "quantiles": floats(0, 1)}
_INTERVAL = {"lower": VECTOR, "upper": VECTOR}


@operation("pinball_loss", _QUANTILE_FORECAST, NUMBER)
def assert_pinball_loss(
    answer: Any, y: ArrayLike, predicted: ArrayLike, quantiles: ArrayLike, standard: Standard = CORE
) -> None:
    """The answer is the mean pinball loss over rows and levels."""
    y, levels = reals(y)[:, None], reals(quantiles).reshape(-1)
    predicted = reals(predicted).reshape(len(y), len(levels))
    loss = np.maximum(levels * (y - predicted), (levels - 1) * (y - predicted))
    tolerance = rounding(loss.size, standard) * np.mean(np.abs(y) + np.abs(predicted))
    assert_near(answer, loss.mean(), tolerance, "the pinball loss", "SCR-pinball")


@operation(
    "crps", {"y": VECTOR, "values": floats(1, 2)}, NUMBER, optional={"weights": floats(1, 2)}
)
def assert_crps(
    answer: Any,
    y: ArrayLike,
    values: ArrayLike,
    weights: ArrayLike | None = None,
    standard: Standard = CORE,
) -> None:
    """The answer is the mean of E|V - y| - E|V - V'| / 2, another form of the CRPS."""
    y, values = reals(y), np.atleast_2d(reals(values))
    values, weights = np.broadcast_arrays(values, reals(1 if weights is None else weights))
    order = values.argsort(axis=1)
    values, share = np.take_along_axis(values, order, 1), np.take_along_axis(weights, order, 1)
    share = share / share.max(axis=1, keepdims=True)
    share /= share.sum(axis=1, keepdims=True)
    passed = share.cumsum(axis=1)[:, :-1]
    spread = (passed * (1 - passed) * np.diff(values)).sum(axis=1)
    expected = np.mean((share * np.abs(values - y[:, None])).sum(axis=1) - spread)
    size = np.mean(np.abs(y) + np.abs(values).max(axis=1))
    tolerance = rounding(len(y) + 2 * values.shape[1], standard) * size
    assert_near(answer, expected, tolerance, "the CRPS", "SCR-crps")


@operation(
    "calibration_curve",
    _QUANTILE_FORECAST,
    Record("CalibrationCurve", observed=VECTOR, largest_error=NUMBER),
)
def assert_calibration_curve(
    answer: Any, y: ArrayLike, predicted: ArrayLike, quantiles: ArrayLike, standard: Standard = CORE
) -> None:
    """The answer holds the share of targets at or below each quantile, and the worst gap."""
    clause, y, levels = "SCR-calibration-curve", reals(y), reals(quantiles).reshape(-1)
    observed, largest = fields_of(answer, ("observed", "largest_error"), clause)
    columns = reals(predicted).reshape(len(y), -1).T
    shares = np.array([np.count_nonzero(y <= column) / len(y) for column in columns])
    tolerance = rounding(len(y), standard)
    assert_near(observed, shares, tolerance, "observed", clause, "level")
    assert_near(largest, np.abs(shares - levels).max(), tolerance, "largest_error", clause)


@operation("picp", {"y": VECTOR, **_INTERVAL}, NUMBER)
def assert_picp(
    answer: Any, y: ArrayLike, lower: ArrayLike, upper: ArrayLike, standard: Standard = CORE
) -> None:
    """The answer is the share of targets inside their interval, bounds included."""
    y = reals(y)
    missed = np.count_nonzero(y < reals(lower)) + np.count_nonzero(y > reals(upper))
    assert_near(answer, 1 - missed / len(y), rounding(len(y), standard), "PICP", "SCR-picp")


@operation("pinaw", {"y": VECTOR, **_INTERVAL}, NUMBER)
def assert_pinaw(
    answer: Any, y: ArrayLike, lower: ArrayLike, upper: ArrayLike, standard: Standard = CORE
) -> None:
    """The answer is the mean width over the range of the targets."""
    y, lower, upper = reals(y), reals(lower), reals(upper)
    tolerance = rounding(len(y), standard) * np.mean(np.abs(lower) + np.abs(upper)) / np.ptp(y)
    assert_near(answer, np.mean(upper - lower) / np.ptp(y), tolerance, "PINAW", "SCR-pinaw")


@operation(
    "width_by_bin",
    {"x": VECTOR, **_INTERVAL},
    Record("Bins", edges=VECTOR, n_rows=INDICES, width=VECTOR),
    optional={"n_bins": INTEGER},
)
def assert_width_by_bin(
    answer: Any,
    x: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    n_bins: int = 4,
    standard: Standard = CORE,
) -> None:
    """Each bin holds the rows up to its upper edge, within rounding, and has their mean width."""
    clause, order = "SCR-width-by-bin", reals(x).argsort()
    x, lower, upper = reals(x)[order], reals(lower)[order], reals(upper)[order]
    edges, counts, widths = fields_of(answer, ("edges", "n_rows", "width"), clause)
    parts = np.arange(n_bins + 1) / n_bins
    play = rounding(n_bins, standard) * np.abs(x).max()
    assert_near(edges, x[0] + parts * np.ptp(x), play, "edges", clause, "edge")

    # How many rows lie at or below each inner edge: at least, and at most.
    offsets, inner = x - x[0], parts[1:-1] * np.ptp(x)
    no_rounding = all(np.frexp(size)[0] == 0.5 for size in (np.ptp(x), n_bins))
    no_rounding &= bool(np.all(x * 64 == np.round(x * 64)) and np.abs(x).max() * n_bins < 2**16)
    low = inner if no_rounding else inner - play
    if exact_steps(standard):
        low = inner * (1 + SLACK / 2)
    least, most = np.searchsorted(offsets, [low, inner * (1 + 2 * SLACK) + play], "right")
    counts = numbers_of(counts, (n_bins,), "n_rows", clause)
    stops = counts.cumsum()
    legal = (counts >= 0).all() and stops[-1] == len(x)
    if not (legal and (least <= stops[:-1]).all() and (stops[:-1] <= most).all()):
        expected = np.diff([0, *most, len(x)]).tolist()
        raise Fault(clause, "rows are in the wrong bins", expected=expected, actual=counts.tolist())

    bins = np.arange(n_bins).repeat(counts.astype(np.intp))
    with np.errstate(invalid="ignore"):
        means = np.bincount(bins, upper - lower, n_bins) / counts
    tolerance = rounding(len(x), standard) * np.max(np.abs(lower) + np.abs(upper))
    assert_near(widths, means, tolerance, "width", clause, "bin")
