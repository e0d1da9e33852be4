"""Checks of the scores of quantile and interval forecasts."""

from math import inf, nan
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator

from qrf_conformance.checks.shared.forecasts import (
    SCALES,
    SIZES,
    assert_equal,
    decimals,
    fractions,
    refusals,
)
from qrf_conformance.core.check import Check, check
from qrf_conformance.core.faults import Fault
from qrf_conformance.exact import scores as exact
from qrf_conformance.strategies import forecasts
from qrf_conformance.transport.judged import JudgedPort, under


@check(
    "pinball-exact",
    clauses=["SCR-pinball"],
    operations=["pinball_loss"],
    given=forecasts.quantile_forecasts(),
    examples=25,
)
def pinball_exact(port: JudgedPort, case: Any) -> None:
    y, predicted, levels = case
    right = exact.pinball_loss(*map(fractions, (y, predicted.reshape(len(y), -1), levels.ravel())))
    assert_equal(port, port.pinball_loss(y, predicted, levels), right, "the loss", "SCR-pinball")


@check("crps-exact", clauses=["SCR-crps"], operations=["crps"], given=forecasts.sample_forecasts())
def crps_exact(port: JudgedPort, case: Any) -> None:
    y, values, weights = case
    _, samples, shares = np.broadcast_arrays(y[:, None], values, 1 if weights is None else weights)
    right = exact.mean(list(map(exact.crps, *map(fractions, (y, samples, shares)))))
    assert_equal(port, port.crps(y, values, weights=weights), right, "the CRPS", "SCR-crps")


@check(
    "crps-weights-are-copies",
    clauses=["SCR-crps"],
    operations=["crps"],
    given=st.tuples(forecasts.tables(2), forecasts.tables(4), forecasts.tables(4, of=(1, 2, 3))),
    examples=10,
)
def crps_weights_are_copies(port: JudgedPort, case: Any) -> None:
    y, values, copies = case
    weighted, repeated = (
        port.crps(y, values, weights=copies),
        port.crps(y, values.repeat(copies.astype(int))),
    )
    assert_equal(port, weighted, repeated, "the CRPS of whole weights, beside copies,", "SCR-crps")


@check(
    "calibration-curve-counts",
    clauses=["SCR-calibration-curve"],
    operations=["calibration_curve"],
    given=forecasts.quantile_forecasts(),
    examples=25,
)
def calibration_curve_counts(port: JudgedPort, case: Any) -> None:
    port.calibration_curve(*case)


@check(
    "picp-widening",
    clauses=["SCR-picp"],
    operations=["picp"],
    given=forecasts.interval_forecasts(),
    examples=20,
)
def picp_widening(port: JudgedPort, case: Any) -> None:
    y, lower, upper = case
    before, after = (
        port.picp(y, lower, upper),
        port.picp(y, np.minimum(y, lower), np.maximum(y, upper)),
    )
    if after < before:
        raise Fault("SCR-picp", "wider intervals cover less", expected=before, actual=after)


@check(
    "pinaw-exact",
    clauses=["SCR-pinaw"],
    operations=["pinaw"],
    given=forecasts.interval_forecasts(),
    examples=20,
)
def pinaw_exact(port: JudgedPort, case: Any) -> None:
    right = exact.pinaw(*map(fractions, case))
    assert_equal(port, port.pinaw(*case), right, "PINAW", "SCR-pinaw")
    assert_equal(
        port,
        port.pinaw(*(4 * each + 1 for each in case)),
        right,
        "PINAW in other units",
        "SCR-pinaw",
    )


@check(
    "width-by-bin-rows",
    clauses=["SCR-width-by-bin"],
    operations=["width_by_bin"],
    given=st.tuples(forecasts.interval_forecasts(), st.sampled_from([None, 1, 2, 3, 8])),
    examples=30,
)
def width_by_bin_rows(port: JudgedPort, case: Any) -> None:
    intervals, n_bins = case
    port.width_by_bin(*intervals, n_bins=n_bins)


@check(
    "width-by-bin-steps",
    clauses=["SCR-width-by-bin"],
    operations=["width_by_bin"],
    level="strict",
    needs=["float64"],
)
def width_by_bin_steps(port: JudgedPort, rng: Generator) -> None:
    for n_bins in (3, 7, 10, 49):
        x = rng.permutation(n_bins + 1) / 10
        port.width_by_bin(x, -x, x, n_bins=n_bins)


def _at_size(operation: str, clause: str) -> Check:
    @check(f"{operation.replace('_', '-')}-large", clauses=[clause], operations=[operation])
    def large(port: JudgedPort, rng: Generator) -> None:
        for n_rows, n_levels in zip(SIZES, (259, 19, 1), strict=True):
            # The rows grow steadily, so that losing the last of them shows.
            y = decimals(rng, n_rows) + np.arange(n_rows) * 4 // n_rows
            if operation in ("pinball_loss", "calibration_curve"):
                port.judged(operation, y, decimals(rng, n_rows, n_levels), rng.random(n_levels))
            else:
                port.judged(operation, y, *np.sort(decimals(rng, 2, n_rows), axis=0))

    return large


PINBALL_LARGE = _at_size("pinball_loss", "SCR-pinball")
CURVE_LARGE = _at_size("calibration_curve", "SCR-calibration-curve")
PICP_LARGE = _at_size("picp", "SCR-picp")
PINAW_LARGE = _at_size("pinaw", "SCR-pinaw")
BINS_LARGE = _at_size("width_by_bin", "SCR-width-by-bin")


@check("crps-large", clauses=["SCR-crps"], operations=["crps"])
def crps_large(port: JudgedPort, rng: Generator) -> None:
    for n_rows, size in ((1031, 67), (9, 4099)):
        y, weights = decimals(rng, n_rows), rng.integers(0, 4, (n_rows, size))
        port.crps(y, decimals(rng, n_rows, size))
        port.crps(y, decimals(rng, size), weights=weights)
        port.crps(y, decimals(rng, size), weights=weights[0])


@check(
    "quantile-scores-scale",
    clauses=["NUM-scale"],
    operations=["pinball_loss", "crps"],
    level="strict",
    needs=["float64"],
)
def quantile_scores_scale(port: JudgedPort, rng: Generator) -> None:
    y, predicted = decimals(rng, 9), decimals(rng, 9, 3)
    with under("NUM-scale"):
        for scale in SCALES:
            port.pinball_loss(y * scale, predicted * scale, [0.25, 0.5, 0.75])
            port.crps(y * scale, predicted * scale, weights=np.array([1, 2, 3]) * scale)


@check(
    "interval-scores-scale",
    clauses=["NUM-scale"],
    operations=["pinaw", "width_by_bin"],
    level="strict",
    needs=["float64", "float64-features"],
)
def interval_scores_scale(port: JudgedPort, rng: Generator) -> None:
    lower, y, upper = np.sort(decimals(rng, 3, 9), axis=0)
    with under("NUM-scale"):
        for scale in SCALES:
            port.pinaw(y * scale, lower * scale, upper * scale)
            port.width_by_bin(y * scale, lower * scale, upper * scale)


_BAD_FORECASTS = [
    ([1, 2], [1], 0.5),
    ([1, 2], [1, 2], [0.25, 0.75]),
    ([1], [1], 95),
    ([nan], [1], 0.5),
    ([1], [inf], 0.5),
    ([], [], 0.5),
]
_BAD_INTERVALS = [
    ([0, 1], [0, 2], [1, 1]),
    ([0, 1], [0], [1]),
    ([nan, nan], [0, 0], [1, 1]),
    ([], [], []),
]
_CONSTANT = ([1, 1], [0, 0], [2, 2])

PINBALL_REFUSALS = refusals("pinball_loss", *_BAD_FORECASTS)
CURVE_REFUSALS = refusals("calibration_curve", *_BAD_FORECASTS)
PICP_REFUSALS = refusals("picp", *_BAD_INTERVALS)
PINAW_REFUSALS = refusals("pinaw", *_BAD_INTERVALS, _CONSTANT)
BINS_REFUSALS = refusals(
    "width_by_bin", *_BAD_INTERVALS, _CONSTANT, ([0, 1], [0, 0], [1, 1], {"n_bins": 0})
)
CRPS_REFUSALS = refusals(
    "crps",
    ([1], []),
    ([1], [nan]),
    ([1, 2], [[1], [2], [3]]),
    ([1], [1, 2], {"weights": [1]}),
    ([1], [1, 2], {"weights": [2, -1]}),
    ([1, 2], [1, 2], {"weights": [[1, 1], [0, 0]]}),
)
