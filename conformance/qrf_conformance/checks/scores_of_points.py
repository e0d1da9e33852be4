"""Checks of the scores of point forecasts."""

from math import inf, nan
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.checks.shared.forecasts import (
    SCALES,
    SIZES,
    assert_equal,
    decimals,
    fractions,
    refusals,
)
from qrf_conformance.core.check import check
from qrf_conformance.exact import scores as exact
from qrf_conformance.strategies import forecasts
from qrf_conformance.transport.judged import JudgedPort, under


@check(
    "r2-exact",
    clauses=["SCR-r2"],
    operations=["out_of_sample_r2"],
    given=forecasts.tables(3, 5, of=forecasts.WITH_GAPS),
    examples=20,
)
def r2_exact(port: JudgedPort, table: Any) -> None:
    y, predicted, by_row = np.column_stack([table, [3, 1, 0]])  # one row is always complete
    for baseline in (by_row, 0.5):
        rows = np.transpose(np.broadcast_arrays(y, predicted, baseline))
        answer = port.out_of_sample_r2(y, predicted, baseline)
        assert_equal(port, answer, exact.out_of_sample_r2(fractions(rows)), "R²", "SCR-r2")


@check("r2-large", clauses=["SCR-r2"], operations=["out_of_sample_r2"])
def r2_large(port: JudgedPort, rng: Generator) -> None:
    for n_rows in SIZES:
        y, predicted = decimals(rng, 2, n_rows, missing=0.05)
        port.out_of_sample_r2(y + np.arange(n_rows) * 4 // n_rows, predicted, 1)


@check(
    "rank-ic-exact",
    clauses=["SCR-rank-ic"],
    operations=["rank_ic"],
    given=forecasts.dated_forecasts(),
    examples=30,
)
def rank_ic_exact(port: JudgedPort, case: Any) -> None:
    y, predicted, dates = case
    complete = ~np.isnan(y + predicted)
    days = [complete & (dates == date) for date in np.unique(dates)]
    right = [exact.spearman(fractions(y[rows]), fractions(predicted[rows])) for rows in days]
    assert_equal(port, port.rank_ic(y, predicted, dates), right, "the IC", "SCR-rank-ic")
    answer = port.rank_ic(y[::-1], predicted[::-1] ** 3, dates[::-1])
    assert_equal(port, answer, right, "the IC of reversed rows and cubed forecasts", "SCR-rank-ic")


@check("rank-ic-large", clauses=["SCR-rank-ic"], operations=["rank_ic"])
def rank_ic_large(port: JudgedPort, rng: Generator) -> None:
    for n_rows, n_dates in ((4099, 1), (4099, 300), (SIZES[-1], 20)):
        y, noise = decimals(rng, 2, n_rows, missing=0.02)
        port.rank_ic(y, (y + noise).round(1), 7 * rng.integers(n_dates, size=n_rows))


@check(
    "paired-ic-swapped",
    clauses=["SCR-paired-ic"],
    operations=["paired_ic"],
    given=forecasts.tables(2, 5, of=(0, 1, -1, 0.25, -0.5, nan, nan)),
    examples=20,
)
def paired_ic_swapped(port: JudgedPort, table: Any) -> None:
    forward, backward = port.paired_ic(*table), port.paired_ic(*table[::-1])
    assert_equal(
        port, backward.difference, -forward.difference, "the swapped difference", "SCR-paired-ic"
    )


@check("paired-ic-large", clauses=["SCR-paired-ic"], operations=["paired_ic"])
def paired_ic_large(port: JudgedPort, rng: Generator) -> None:
    port.paired_ic(*np.clip(decimals(rng, 2, 4099, missing=0.2), -1, 1))


@check(
    "newey-west-exact",
    clauses=["SCR-newey-west"],
    operations=["newey_west_t"],
    given=forecasts.series(),
)
def newey_west_exact(port: JudgedPort, case: Any) -> None:
    series, lags = case
    right = exact.newey_west_t(fractions(series), lags)
    assert_equal(port, port.newey_west_t(series, lags=lags), right, "t", "SCR-newey-west")


@check("newey-west-large", clauses=["SCR-newey-west"], operations=["newey_west_t"])
def newey_west_large(port: JudgedPort, rng: Generator) -> None:
    for length, lags in zip(SIZES, (None, 70, 2), strict=True):
        shocks = decimals(rng, length + 1, missing=0.03)
        port.newey_west_t((shocks[1:] + shocks[:-1] + 0.5).round(2), lags=lags)


@check(
    "point-scores-scale",
    clauses=["NUM-scale"],
    operations=["out_of_sample_r2", "rank_ic", "newey_west_t"],
    level="strict",
    needs=["float64"],
)
def point_scores_scale(port: JudgedPort, rng: Generator) -> None:
    table = decimals(rng, 2, 12)
    with under("NUM-scale"):
        for y, predicted in [*(table * scale for scale in SCALES), table + 1e9]:
            port.out_of_sample_r2(y, predicted, y[0])
            port.rank_ic(y, predicted, np.arange(12) % 2)
            port.newey_west_t(y)


R2_REFUSALS = refusals(
    "out_of_sample_r2",
    ([1, 2], [1], 0),
    ([1, 2], [1, inf], 0),
    ([1, nan], [nan, 1], 0),
    ([1, 2], [0, 0], [1, 2]),
)
RANK_IC_REFUSALS = refusals(
    "rank_ic", ([1, 2], [1, 2], [1]), ([1, inf], [1, 2], [1, 1]), ([], [], [])
)
PAIRED_IC_REFUSALS = refusals("paired_ic", ([0, 1], [0]), ([0], [2]), ([], []))
NEWEY_WEST_REFUSALS = refusals(
    "newey_west_t",
    ([1, 2], {"lags": -1}),
    ([1, 2], {"lags": 2}),
    ([1, inf], {"lags": 0}),
)
