"""Checks of the map from the levels wanted to the levels to ask for."""

from math import nan
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.checks.shared.exactly import assert_equal, fractions
from qrf_conformance.core.assertions import assert_near, numbers_of
from qrf_conformance.core.faults import Fault
from qrf_conformance.exact import calibration as exact
from qrf_conformance.strategies.forecasts import SCALES, calibration_sets, decimals
from qrf_conformance.transport.judged import JudgedPort, under

checks = Checks()
_MAP = ["CAL-inverse-map", "CAL-rank", "CAL-shift"]


@checks.add("calibration-exact", "calibration_map", _MAP, given=calibration_sets())
def calibration_exact(port: JudgedPort, case: Any) -> None:
    y, predicted, grid, wanted = case
    answer, table = port.calibration_map(*case), (fractions(y), fractions(predicted))
    for index, level in enumerate(fractions(wanted)):
        column, shift = exact.calibrate(*table, exact.rank(level, len(y)))
        assert_equal(port, answer.levels[index], grid[column], "the level", "CAL-inverse-map")
        assert_equal(port, answer.shifts[index], shift, "the shift", "CAL-shift")


@checks.add("calibration-large", "calibration_map", _MAP)
def calibration_large(port: JudgedPort, rng: Generator) -> None:
    for n_rows, n_levels in ((67, 259), (1031, 21), (33_001, 2)):
        predicted, grid = np.sort(decimals(rng, n_rows, n_levels)), np.linspace(0, 1, n_levels)
        port.calibration_map(
            3 * decimals(rng, n_rows), predicted, grid, rng.uniform(0.02, 0.98, 19)
        )


@checks.add(
    "calibration-steps", "calibration_map", ["NUM-steps", "CAL-rank"], "strict", needs=["float64"]
)
def calibration_steps(port: JudgedPort, rng: Generator) -> None:
    with under("NUM-steps"):
        port.calibration_map(rng.permutation(99), np.zeros((99, 1)), [0.5], np.arange(1, 100) / 100)


@checks.add("calibration-scale", "calibration_map", "NUM-scale", "strict", needs=["float64"])
def calibration_scale(port: JudgedPort, rng: Generator) -> None:
    y, predicted = 3 * decimals(rng, 15), np.sort(decimals(rng, 15, 3))
    with under("NUM-scale"):
        for scale in SCALES:
            port.calibration_map(y * scale, predicted * scale, [0, 0.5, 1], np.arange(1, 8) / 8)


@checks.add("calibration-covers", "calibration_map", "CAL-coverage")
def calibration_covers(port: JudgedPort, rng: Generator) -> None:
    """A model of half the true spread is calibrated on evenly spaced quantiles of the truth."""
    truth, model = NormalDist(), NormalDist(0.2, 0.5)
    y = rng.permutation([truth.inv_cdf(k / 200) for k in range(1, 200)])
    grid, wanted = np.arange(1, 50) / 50, np.arange(1, 32) / 32
    forecast = [model.inv_cdf(level) for level in grid]
    answer = port.unjudged("calibration_map", y, np.tile(forecast, (len(y), 1)), grid, wanted)
    levels, shifts = (
        numbers_of(part, wanted.shape, "the answer", "CAL-coverage") for part in answer
    )
    calibrated = np.interp(levels, grid, forecast) + shifts
    if not (np.diff(calibrated) >= -64 * port.standard.roundoff).all():
        raise Fault("CAL-coverage", "the calibrated quantiles cross", actual=calibrated)
    # The map may overshoot by one step of the grid, and its rank by one row.
    play = np.diff([truth.cdf(value) for value in forecast]).max() + 1.5 / 200
    covered = [truth.cdf(value) for value in calibrated]
    assert_near(covered, wanted, play, "the true coverage", "CAL-coverage", "level")


checks.refusals(
    "calibration_map",
    {"y": [1, 2, 3], "predicted": [[0, 4]] * 3, "grid": [0, 1], "quantiles": [0.5]},
    y=[[nan] * 3],
    predicted=[[[4, 0]] * 3],
    grid=[[1, 0], [0.5, 0.5], [0.5]],
    quantiles=[[0], [1]],
)
