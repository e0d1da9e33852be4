"""Checks of the scores of point forecasts."""

from math import inf, nan
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.checks.shared.exactly import assert_equal, fractions
from qrf_conformance.exact import scores as exact
from qrf_conformance.strategies import forecasts
from qrf_conformance.strategies.forecasts import SCALES, SIZES, decimals
from qrf_conformance.transport.judged import JudgedPort, under

checks = Checks()


@checks.add(
    "r2-exact",
    "out_of_sample_r2",
    "SCR-r2",
    given=forecasts.tables(3, 5, of=forecasts.WITH_GAPS),
    examples=20,
)
def r2_exact(port: JudgedPort, table: Any) -> None:
    y, predicted, by_row = np.column_stack([table, [3, 1, 0]])  # one row is always complete
    for baseline in (by_row, 0.5):
        rows = np.transpose(np.broadcast_arrays(y, predicted, baseline))
        answer = port.out_of_sample_r2(y, predicted, baseline)
        assert_equal(port, answer, exact.out_of_sample_r2(fractions(rows)), "R²", "SCR-r2")


@checks.add("r2-large", "out_of_sample_r2", "SCR-r2")
def r2_large(port: JudgedPort, rng: Generator) -> None:
    for n_rows in SIZES:
        y, predicted = decimals(rng, 2, n_rows, missing=0.05)
        port.out_of_sample_r2(y + np.arange(n_rows) * 4 // n_rows, predicted, 1)


@checks.add(
    "rank-ic-exact", "rank_ic", "SCR-rank-ic", given=forecasts.dated_forecasts(), examples=30
)
def rank_ic_exact(port: JudgedPort, case: Any) -> None:
    y, predicted, dates = case
    complete = ~np.isnan(y + predicted)
    days = [complete & (dates == date) for date in np.unique(dates)]
    right = [exact.spearman(fractions(y[rows]), fractions(predicted[rows])) for rows in days]
    assert_equal(port, port.rank_ic(y, predicted, dates), right, "the IC", "SCR-rank-ic")
    answer = port.rank_ic(y[::-1], predicted[::-1] ** 3, dates[::-1])
    assert_equal(port, answer, right, "the IC of reversed rows and cubed forecasts", "SCR-rank-ic")


@checks.add("rank-ic-large", "rank_ic", "SCR-rank-ic")
def rank_ic_large(port: JudgedPort, rng: Generator) -> None:
    for n_rows, n_dates in ((4099, 1), (4099, 300), (SIZES[-1], 20)):
        y, noise = decimals(rng, 2, n_rows, missing=0.02)
        port.rank_ic(y, (y + noise).round(1), 7 * rng.integers(n_dates, size=n_rows))


@checks.add(
    "paired-ic-swapped",
    "paired_ic",
    "SCR-paired-ic",
    given=forecasts.tables(2, 5, of=(0, 1, -1, 0.25, -0.5, nan, nan)),
    examples=20,
)
def paired_ic_swapped(port: JudgedPort, table: Any) -> None:
    forward, backward = port.paired_ic(*table), port.paired_ic(*table[::-1])
    assert_equal(
        port, backward.difference, -forward.difference, "the swapped difference", "SCR-paired-ic"
    )


@checks.add("paired-ic-large", "paired_ic", "SCR-paired-ic")
def paired_ic_large(port: JudgedPort, rng: Generator) -> None:
    port.paired_ic(*np.clip(decimals(rng, 2, 4099, missing=0.2), -1, 1))


@checks.add("newey-west-exact", "newey_west_t", "SCR-newey-west", given=forecasts.series())
def newey_west_exact(port: JudgedPort, case: Any) -> None:
    series, lags = case
    right = exact.newey_west_t(fractions(series), lags)
    assert_equal(port, port.newey_west_t(series, lags=lags), right, "t", "SCR-newey-west")


@checks.add("newey-west-large", "newey_west_t", "SCR-newey-west")
def newey_west_large(port: JudgedPort, rng: Generator) -> None:
    for length, lags in zip(SIZES, (None, 70, 2), strict=True):
        shocks = decimals(rng, length + 1, missing=0.03)
        port.newey_west_t((shocks[1:] + shocks[:-1] + 0.5).round(2), lags=lags)


@checks.add(
    "point-scores-scale",
    ["out_of_sample_r2", "rank_ic", "newey_west_t"],
    "NUM-scale",
    "strict",
    needs=["float64"],
)
def point_scores_scale(port: JudgedPort, rng: Generator) -> None:
    table = decimals(rng, 2, 12)
    with under("NUM-scale"):
        for y, predicted in [*(table * scale for scale in SCALES), table + 1e9]:
            port.out_of_sample_r2(y, predicted, y[0])
            port.rank_ic(y, predicted, np.arange(12) % 2)
            port.newey_west_t(y)


checks.refusals(
    "out_of_sample_r2",
    {"y": [1, 2], "predicted": [0, 0], "baseline": 0},
    {"y": [1, nan], "predicted": [nan, 1]},
    predicted=[[1], [1, inf]],
    baseline=[[1, 2]],
)
checks.refusals(
    "rank_ic",
    {"y": [1, 2], "predicted": [1, 2], "dates": [1, 1]},
    {"y": [], "predicted": [], "dates": []},
    y=[[1, inf]],
    dates=[[1]],
)
checks.refusals(
    "paired_ic",
    {"first": [0], "second": [0]},
    {"first": [], "second": []},
    first=[[0, 1]],
    second=[[2]],
)
checks.refusals("newey_west_t", {"series": [1, 2], "lags": 0}, series=[[1, inf]], lags=[-1, 2])
