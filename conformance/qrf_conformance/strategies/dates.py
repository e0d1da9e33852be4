"""Small dated panels, and tables of errors and importances, full of ties."""

from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from qrf_conformance.core.arrays import Floats, Indices
from qrf_conformance.strategies.forecasts import tables


class Calendar(NamedTuple):
    """Each row's date and the arrival of its label; `clock` says the latter in arguments.

    Some label is known by the step `first`, and at least one date follows from there.
    """

    dates: Indices
    arrivals: Indices
    clock: dict[str, Any]
    first: int
    window: int


@st.composite
def calendars(draw: st.DrawFn) -> Calendar:
    """Uneven dates of both signs with up to three rows each, in any order."""
    horizon, lag = draw(st.integers(0, 2)), draw(st.integers(0, 2))
    first = max(horizon + lag, 1) + draw(st.integers(0, 2))
    n_dates = first + draw(st.integers(1, 7))
    days = draw(tables(n_dates + horizon + lag, of=(1, 2, 3))).cumsum().astype(np.intp) - 4
    step = np.arange(n_dates).repeat(draw(tables(n_dates, of=(1, 2, 3))).astype(np.intp))
    step = step[draw(tables(len(step), of=tuple(range(16)))).argsort(kind="stable")]
    dates, arrivals = days[step], days[step + horizon + lag]
    clock: dict[str, Any] = {"horizon": horizon} | ({} if lag == 1 else {"lag": lag})
    if draw(st.booleans()):
        arrivals = dates + draw(tables(len(step), of=(0, 1, 2, 5))).astype(np.intp) * (step > 0)
        clock = {"available_at": arrivals}
    return Calendar(dates, arrivals, clock, first, draw(st.integers(1, 3)))


@st.composite
def staged_errors(draw: st.DrawFn) -> list[Floats]:
    """For each setting a (folds, rounds) table; the settings differ in rounds."""
    n_folds = draw(st.integers(1, 3))
    rounds = draw(st.lists(st.integers(1, 4), min_size=1, max_size=3))
    return [draw(tables(n_folds, n_rounds, of=(1, 2, 3, 0, 8))) for n_rounds in rounds]


@st.composite
def importance_tables(draw: st.DrawFn) -> tuple[Floats, int]:
    """(folds, features) importances, and a k that may exceed the features."""
    return draw(tables(draw(st.integers(2, 4)), draw(st.integers(1, 6)))), draw(st.integers(1, 4))
