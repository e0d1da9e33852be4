"""Checks of the scores of quantile and interval forecasts."""

from math import inf, nan
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator

from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.checks.shared.exactly import assert_equal, fractions
from qrf_conformance.core.faults import Fault
from qrf_conformance.exact import mean
from qrf_conformance.exact import scores as exact
from qrf_conformance.strategies import forecasts
from qrf_conformance.strategies.forecasts import SCALES, SIZES, decimals
from qrf_conformance.transport.judged import JudgedPort, under

checks = Checks()


@checks.add(
    "pinball-exact",
    "pinball_loss",
    "SCR-pinball",
    given=forecasts.quantile_forecasts(),
    examples=25,
)
def pinball_exact(port: JudgedPort, case: Any) -> None:
    y, predicted, levels = case
    right = exact.pinball_loss(*map(fractions, (y, predicted.reshape(len(y), -1), levels.ravel())))
    assert_equal(port, port.pinball_loss(y, predicted, levels), right, "the loss", "SCR-pinball")


@checks.add("crps-exact", "crps", "SCR-crps", given=forecasts.sample_forecasts())
def crps_exact(port: JudgedPort, case: Any) -> None:
    y, values, weights = case
    _, samples, shares = np.broadcast_arrays(y[:, None], values, 1 if weights is None else weights)
    right = mean(list(map(exact.crps, *map(fractions, (y, samples, shares)))))
    assert_equal(port, port.crps(y, values, weights=weights), right, "the CRPS", "SCR-crps")


@checks.add(
    "crps-weights-are-copies",
    "crps",
    "SCR-crps",
    given=st.tuples(forecasts.tables(2), forecasts.tables(4), forecasts.tables(4, of=(1, 2, 3))),
    examples=10,
)
def crps_weights_are_copies(port: JudgedPort, case: Any) -> None:
    y, values, copies = case
    weighted = port.crps(y, values, weights=copies)
    repeated = port.crps(y, values.repeat(copies.astype(int)))
    assert_equal(port, weighted, repeated, "the CRPS of whole weights, beside copies,", "SCR-crps")


@checks.add(
    "calibration-curve-counts",
    "calibration_curve",
    "SCR-calibration-curve",
    given=forecasts.quantile_forecasts(),
    examples=25,
)
def calibration_curve_counts(port: JudgedPort, case: Any) -> None:
    port.calibration_curve(*case)


@checks.add("picp-widening", "picp", "SCR-picp", given=forecasts.interval_forecasts(), examples=20)
def picp_widening(port: JudgedPort, case: Any) -> None:
    y, lower, upper = case
    before = port.picp(y, lower, upper)
    after = port.picp(y, np.minimum(y, lower), np.maximum(y, upper))
    if after < before:
        raise Fault("SCR-picp", "wider intervals cover less", expected=before, actual=after)


@checks.add("pinaw-exact", "pinaw", "SCR-pinaw", given=forecasts.interval_forecasts(), examples=20)
def pinaw_exact(port: JudgedPort, case: Any) -> None:
    right = exact.pinaw(*map(fractions, case))
    assert_equal(port, port.pinaw(*case), right, "PINAW", "SCR-pinaw")
    rescaled = port.pinaw(*(4 * each + 1 for each in case))
    assert_equal(port, rescaled, right, "PINAW in other units", "SCR-pinaw")


@checks.add(
    "width-by-bin-rows",
    "width_by_bin",
    "SCR-width-by-bin",
    given=st.tuples(forecasts.interval_forecasts(), st.sampled_from([None, 1, 2, 3, 8])),
    examples=30,
)
def width_by_bin_rows(port: JudgedPort, case: Any) -> None:
    intervals, n_bins = case
    port.width_by_bin(*intervals, n_bins=n_bins)


@checks.add("width-by-bin-steps", "width_by_bin", "SCR-width-by-bin", "strict", needs=["float64"])
def width_by_bin_steps(port: JudgedPort, rng: Generator) -> None:
    for n_bins in (3, 7, 10, 49):
        x = rng.permutation(n_bins + 1) / 10
        port.width_by_bin(x, -x, x, n_bins=n_bins)


_BY_ROW = {
    "pinball_loss": "SCR-pinball",
    "calibration_curve": "SCR-calibration-curve",
    "picp": "SCR-picp",
    "pinaw": "SCR-pinaw",
    "width_by_bin": "SCR-width-by-bin",
}


@checks.for_each("{}-large", list(_BY_ROW), _BY_ROW)
def large(port: JudgedPort, operation: str, rng: Generator) -> None:
    for n_rows, n_levels in zip(SIZES, (259, 19, 1), strict=True):
        # The rows grow steadily, so that losing the last of them shows.
        y = decimals(rng, n_rows) + np.arange(n_rows) * 4 // n_rows
        if operation in ("pinball_loss", "calibration_curve"):
            port.judged(operation, y, decimals(rng, n_rows, n_levels), rng.random(n_levels))
        else:
            port.judged(operation, y, *np.sort(decimals(rng, 2, n_rows), axis=0))


@checks.add("crps-large", "crps", "SCR-crps")
def crps_large(port: JudgedPort, rng: Generator) -> None:
    for n_rows, size in ((1031, 67), (9, 4099)):
        y, weights = decimals(rng, n_rows), rng.integers(0, 4, (n_rows, size))
        port.crps(y, decimals(rng, n_rows, size))
        port.crps(y, decimals(rng, size), weights=weights)
        port.crps(y, decimals(rng, size), weights=weights[0])


@checks.add(
    "quantile-scores-scale", ["pinball_loss", "crps"], "NUM-scale", "strict", needs=["float64"]
)
def quantile_scores_scale(port: JudgedPort, rng: Generator) -> None:
    y, predicted = decimals(rng, 9), decimals(rng, 9, 3)
    with under("NUM-scale"):
        for scale in SCALES:
            port.pinball_loss(y * scale, predicted * scale, [0.25, 0.5, 0.75])
            port.crps(y * scale, predicted * scale, weights=np.array([1, 2, 3]) * scale)


@checks.add(
    "interval-scores-scale",
    ["pinaw", "width_by_bin"],
    "NUM-scale",
    "strict",
    needs=["float64", "float64-features"],
)
def interval_scores_scale(port: JudgedPort, rng: Generator) -> None:
    lower, y, upper = np.sort(decimals(rng, 3, 9), axis=0)
    with under("NUM-scale"):
        for scale in SCALES:
            port.pinaw(y * scale, lower * scale, upper * scale)
            port.width_by_bin(y * scale, lower * scale, upper * scale)


checks.refusals(
    ["pinball_loss", "calibration_curve"],
    {"y": [1], "predicted": [1], "quantiles": 0.5},
    {"y": [1, 2], "predicted": [1, 2], "quantiles": [0.25, 0.75]},
    {"y": [], "predicted": []},
    y=[[1, 2], [nan]],
    predicted=[[inf]],
    quantiles=[95],
)
for operation, name in (("picp", "y"), ("pinaw", "y"), ("width_by_bin", "x")):
    checks.refusals(
        operation,
        {name: [0, 1], "lower": [0, 0], "upper": [1, 1]},
        {"lower": [0], "upper": [1]},
        {name: [nan, nan]},
        {name: [], "lower": [], "upper": []},
        *([] if operation == "picp" else [{name: [1, 1], "upper": [2, 2]}]),  # it has no range
        lower=[[0, 2]],
        n_bins=[0],
    )
checks.refusals(
    "crps",
    {"y": [1], "values": [1, 2]},
    {"y": [1, 2], "values": [[1], [2], [3]]},
    {"y": [1, 2], "weights": [[1, 1], [0, 0]]},
    values=[[], [nan]],
    weights=[[1], [2, -1]],
)
