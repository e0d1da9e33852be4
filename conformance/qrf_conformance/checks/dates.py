"""Checks of folds by date, and of the choices made on them."""

from math import inf, nan
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator

from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.checks.shared.exactly import assert_equal, fractions
from qrf_conformance.core.arrays import Indices
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.models import polynomial
from qrf_conformance.exact import dates as exact
from qrf_conformance.strategies.dates import Calendar, calendars, importance_tables, staged_errors
from qrf_conformance.strategies.forecasts import SCALES, SIZES, WITH_GAPS, decimals, tables
from qrf_conformance.transport.judged import JudgedPort, under

checks = Checks()
_OUTER, _INNER = ["DAT-folds", "DAT-label-clock"], ["DAT-inner-folds", "DAT-label-clock"]


@checks.add("folds-exact", "walk_forward_folds", _OUTER, given=calendars(), examples=30)
def folds_exact(port: JudgedPort, case: Calendar) -> None:
    folds = port.walk_forward_folds(case.dates, case.first, case.window, **case.clock)
    for train, test in folds:
        right = exact.known_rows(case.dates.tolist(), case.arrivals.tolist(), min(case.dates[test]))
        if train.tolist() != right:
            raise Fault("DAT-label-clock", "train is wrong", expected=right, actual=train)


@checks.add("inner-folds-windows", "inner_folds", _INNER, given=calendars(), examples=30)
def inner_folds_windows(port: JudgedPort, case: Calendar) -> None:
    spare = len(np.unique(case.dates)) - case.first
    window = min(case.window, spare)
    n_folds = None if spare // window == 2 else spare // window
    port.inner_folds(case.dates, window, n_folds=n_folds, **case.clock)


def _working_days(steps: Indices) -> Any:
    return np.busday_offset(np.datetime64("2023-11-01"), steps).astype(str)


@checks.add("folds-large", "walk_forward_folds", _OUTER)
def folds_large(port: JudgedPort, rng: Generator) -> None:
    port.walk_forward_folds(rng.integers(1260, size=SIZES[-1]), 1100, 100, horizon=5)
    steps = rng.integers(300, size=1031)
    port.walk_forward_folds(_working_days(steps), 100, 21, horizon=5)
    arrivals = _working_days(steps + rng.integers(9, size=1031))
    port.walk_forward_folds(_working_days(steps), 100, 21, available_at=arrivals)


@checks.add("inner-folds-large", "inner_folds", _INNER)
def inner_folds_large(port: JudgedPort, rng: Generator) -> None:
    port.inner_folds(_working_days(rng.integers(504, size=4099)), 63, horizon=5)


@checks.add(
    "folds-admit-no-future",
    ["walk_forward_folds", "drop_missing", "inner_folds"],
    "DAT-walk-forward",
)
def folds_admit_no_future(port: JudgedPort, rng: Generator) -> None:
    """Whatever the three operations answer, no fit and no choice may see a label too early."""
    dates = rng.permutation(np.arange(60).repeat(4))
    arrivals = dates + rng.integers(1, 7, len(dates))
    X, y = decimals(rng, len(dates), 2, missing=0.1), decimals(rng, len(dates), missing=0.1)

    def rows_of(found: Indices, among: Indices) -> Indices:
        if not found.size or found.min() < 0 or found.max() >= len(among):
            raise Fault("DAT-walk-forward", "a fold is empty or names no real row", actual=found)
        return among[found]

    def assert_known(rows: Indices, window: Indices) -> None:
        early = rows[arrivals[rows] > dates[window].min()]
        if early.size:
            message = "a label is used before it is known"
            raise Fault("DAT-walk-forward", message, rows=early.tolist())

    everything = np.arange(len(dates))
    for fold in port.unjudged("walk_forward_folds", dates, 30, 10, available_at=arrivals):
        train, test = (rows_of(side, everything) for side in fold)
        past = rows_of(port.unjudged("drop_missing", X, y, train, test).train, everything)
        assert_known(past, test)
        for inner in port.unjudged("inner_folds", dates[past], 5, available_at=arrivals[past]):
            assert_known(rows_of(inner.train, past), rows_of(inner.test, past))


@checks.add(
    "missing-rows-dropped",
    "drop_missing",
    "DAT-missing",
    given=st.tuples(tables(6, 3, of=WITH_GAPS), st.permutations(range(6)), st.integers(0, 6)),
    examples=25,
)
def missing_rows_dropped(port: JudgedPort, case: Any) -> None:
    table, rows, cut = case
    port.drop_missing(table[:, :2], table[:, 2], rows[:cut], rows[cut:])


@checks.add("missing-rows-large", "drop_missing", "DAT-missing")
def missing_rows_large(port: JudgedPort, rng: Generator) -> None:
    X, y = decimals(rng, 1031, 35, missing=0.02), decimals(rng, 1031, missing=0.1)
    port.drop_missing(X, y, np.arange(800), np.arange(810, 1031))


@checks.add("choice-lowest", "least_mean_error", "DAT-choice", given=staged_errors(), examples=25)
def choice_lowest(port: JudgedPort, errors: Any) -> None:
    least, _, _ = exact.least_mean_error(fractions(errors))
    assert_equal(port, port.least_mean_error(errors).error, least, "error", "DAT-choice")


@checks.add(
    "choice-first",
    "least_mean_error",
    "DAT-choice",
    "strict",
    needs=["float64"],
    given=staged_errors(),
    examples=25,
)
def choice_first(port: JudgedPort, errors: Any) -> None:
    _, *first = exact.least_mean_error(fractions(errors))
    assert_equal(port, port.least_mean_error(errors)[:2], first, "the choice", "DAT-choice")


@checks.add("choice-large", "least_mean_error", "DAT-choice")
def choice_large(port: JudgedPort, rng: Generator) -> None:
    """Errors as small as those of daily returns, lowest after a long stretch of no progress."""
    errors = rng.uniform(2, 3, (6, 3, 300))
    errors[4, :, 20], errors[4, :, 290] = 1.901, 1.9
    port.least_mean_error(errors * 1e-4)


@checks.add("choice-scale", "least_mean_error", "NUM-scale", "strict", needs=["float64"])
def choice_scale(port: JudgedPort, rng: Generator) -> None:
    with under("NUM-scale"):
        for scale in SCALES:
            port.least_mean_error([np.array([[3, 2, 1, 2]]) * scale])


def _importance(port: JudgedPort, table: Any, dates: Indices, keys: Any, groups: Any) -> None:
    """Shuffle each date by the keys. The model is exact on quarters, so its ties are certain."""
    permutations = np.empty(keys.shape, dtype=np.intp)
    permutations[:, dates.argsort(kind="stable")] = [np.lexsort((key, dates)) for key in keys]
    model, X, y = polynomial((1, [0]), (2, [0, 1])), table[:, :3], table[:, 3]
    port.importance_by_date(model, X, y, dates, groups=groups, permutations=permutations)


@checks.add(
    "importance-by-date-small",
    "importance_by_date",
    "DAT-importance",
    given=st.tuples(tables(7, 4), tables(2, 7), st.sampled_from([None, [[2, 0], [0, 1]]])),
    examples=15,
)
def importance_by_date_small(port: JudgedPort, case: Any) -> None:
    table, keys, groups = case
    _importance(port, table, np.array([10, 9, 10, 9, 9, 10, 9]), keys, groups)


@checks.add("importance-by-date-large", "importance_by_date", "DAT-importance")
def importance_by_date_large(port: JudgedPort, rng: Generator) -> None:
    table, dates = rng.integers(-8, 9, (1031, 4)) / 4, rng.integers(63, size=1031)
    table[:, 3] += table[:, 0]
    table[dates == 0, 0] = 0  # a constant forecast, which has no IC
    _importance(port, table, dates, rng.random((3, 1031)), None)


@checks.add("top-k-order", "top_k", "DAT-top-k", given=importance_tables(), examples=20)
def top_k_order(port: JudgedPort, case: Any) -> None:
    port.top_k(case[0][0], case[1])


@checks.add("top-k-large", "top_k", "DAT-top-k")
def top_k_large(port: JudgedPort, rng: Generator) -> None:
    port.top_k(decimals(rng, 1031) * 1e-9, 300)


@checks.add("top-k-large-ties", "top_k", "DAT-top-k", "strict")
def top_k_large_ties(port: JudgedPort, rng: Generator) -> None:
    port.top_k(rng.integers(3, size=259), 100)


@checks.add(
    "stability-small",
    "rank_stability",
    "DAT-rank-stability",
    given=importance_tables(),
    examples=25,
)
def stability_small(port: JudgedPort, case: Any) -> None:
    port.rank_stability(case[0], k=case[1])


@checks.add("stability-large", "rank_stability", "DAT-rank-stability")
def stability_large(port: JudgedPort, rng: Generator) -> None:
    port.rank_stability(decimals(rng, 16, 46) + decimals(rng, 46))


@checks.add("stability-ties", "rank_stability", "DAT-rank-stability", "strict")
def stability_ties(port: JudgedPort, rng: Generator) -> None:
    port.rank_stability(rng.integers(3, size=(4, 46)))


_DATES = [0, 1, 2, 3]
checks.refusals(
    ["walk_forward_folds", "inner_folds"],
    {"dates": _DATES, "min_train_dates": 2, "test_dates": 1, "validation_dates": 1, "horizon": 0},
    {"horizon": 1, "lag": -1},
    {"available_at": _DATES},
    *({"horizon": None, "available_at": bad} for bad in ([0, 0, 2, 3], [0])),
    horizon=[None, -1, 9],
    min_train_dates=[4],
    test_dates=[0],
    validation_dates=[2],
    n_folds=[0],
)
checks.refusals(
    "drop_missing",
    {"X": [[1], [1]], "y": [1, 1], "train": [0], "test": [1]},
    X=[[[1], [inf]]],
    y=[[inf, 1], [1]],
    train=[[-1]],
)
_BAD_ERRORS = [[], [[[1, nan]]], [[[-1]]], [[[1]], [[1], [1]]]]
checks.refusals("least_mean_error", {"errors": [[[1]]]}, errors=_BAD_ERRORS)
_ONE_DATE = {"X": [[1], [2]], "y": [1, 2], "dates": [1, 1], "permutations": [[1, 0]]}
checks.refusals(
    "importance_by_date",
    {"predict": polynomial((1, [0])), **_ONE_DATE},
    y=[[1, nan]],
    dates=[[1, 2]],
)
checks.refusals("top_k", {"importance": [1], "k": 1}, importance=[[1, nan], []], k=[0])
checks.refusals(
    "rank_stability", {"importances": [[1], [2]]}, importances=[[[1, 2]], [[1], [nan]]], k=[0]
)
