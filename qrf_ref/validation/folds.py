"""Folds that respect time: train only on labels that were known when the test window opened.

The rules are in spec/dates.md. Time is counted in steps along the distinct dates given, so
weekends and holidays need no calendar.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref.support import frames, inputs
from qrf_ref.support.arrays import Ints

NEVER = 2**62  # the step at which a label is known if it has no date of arrival


class Fold(NamedTuple):
    """Ascending row indices. A list of folds also serves as scikit-learn's `cv`."""

    train: Ints
    test: Ints


class UsableRows(NamedTuple):
    """What is left of a fold without its incomplete rows, and how many those were."""

    train: Ints
    test: Ints
    n_train_dropped: int
    n_test_dropped: int


def walk_forward_folds(
    dates: ArrayLike,
    min_train_dates: int,
    test_dates: int,
    *,
    horizon: int | None = None,
    lag: int = 1,
    available_at: ArrayLike | None = None,
) -> list[Fold]:
    """DAT-folds: after the first min_train_dates dates, test on each window of test_dates in turn.

    dates: (rows,) integers, ISO strings or datetime64, in any order. The last window may be short.
    Each fold trains on all earlier rows whose label is known by the window's first date: lag +
    horizon dates after the row's own or, if you give that instead, at available_at (rows,),
    where NaT or NaN means never.
    """
    step, known = label_clock(dates, horizon, lag, available_at)
    return _folds(
        step, known, opening_steps(step, min_train_dates, test_dates), "raise min_train_dates"
    )


def inner_folds(
    dates: ArrayLike,
    validation_dates: int,
    *,
    n_folds: int = 2,
    horizon: int | None = None,
    lag: int = 1,
    available_at: ArrayLike | None = None,
) -> list[Fold]:
    """DAT-inner-folds: folds on the last n_folds windows of validation_dates dates, oldest first.

    Give it the training rows of an outer fold. Labels must be known as in `walk_forward_folds`.
    """
    step, known = label_clock(dates, horizon, lag, available_at)
    length = inputs.integer(validation_dates, "validation_dates", 1)
    n_folds = inputs.integer(n_folds, "n_folds", 1)
    n_dates = int(step.max()) + 1
    first = n_dates - n_folds * length
    if first < 1:
        raise ValueError(
            f"{n_folds} inner folds of validation_dates={length} leave none of the {n_dates} "
            "training dates to fit on"
        )
    return _folds(step, known, range(first, n_dates, length), "lower validation_dates")


def drop_missing(X: ArrayLike, y: ArrayLike, train: ArrayLike, test: ArrayLike) -> UsableRows:
    """DAT-missing: a training row needs every feature and its label, a test row only its features.

    NaN is missing; infinity is refused. Whether a test label will arrive is itself not yet known.
    """
    X = inputs.matrix(X, missing=True)
    y = inputs.vector(y, "y", len(X), missing=True)
    train, test = row_indices(train, "train", len(y)), row_indices(test, "test", len(y))
    complete = np.isnan(X).sum(axis=1) == 0
    trained, tested = train[complete[train] & ~np.isnan(y[train])], test[complete[test]]
    return UsableRows(trained, tested, len(train) - len(trained), len(test) - len(tested))


def label_clock(
    dates: ArrayLike,
    horizon: int | None,
    lag: int,
    available_at: ArrayLike | None,
    n_rows: int | None = None,
) -> tuple[Ints, Ints]:
    """DAT-label-clock: each row's step among the distinct dates, and when its label is known."""
    step = inputs.date_codes(dates, n_rows)
    lag = inputs.integer(lag, "lag", 0)
    if available_at is None:
        if horizon is None:
            raise ValueError("say when labels become known: give horizon, or available_at")
        return step, step + min(lag + inputs.integer(horizon, "horizon", 0), len(step))
    if horizon is not None:
        raise ValueError("give horizon or available_at, not both")
    given, dated = inputs.present_dates(available_at, len(step), "available_at")
    known = np.full(len(step), NEVER)
    if not dated.any():
        return step, known
    if _kind(dates, np.ravel(dates)) != _kind(available_at, given):
        raise TypeError(
            "available_at and dates must be of one kind: integers, text, datetimes with a time "
            "zone, or datetimes without"
        )
    both = inputs.date_codes(np.concatenate([np.ravel(dates), given]), name="available_at")
    signal, arrival = np.split(both, [len(step)])
    if (early := np.flatnonzero(dated)[arrival < signal[dated]]).size:
        raise ValueError(f"available_at is before the row's own date in row {early[0]}")
    known[dated] = np.searchsorted(np.unique(signal), arrival)
    return step, known


def opening_steps(step: Ints, min_train_dates: int, test_dates: int) -> range:
    """DAT-folds: the step at which each test window opens."""
    first = inputs.integer(min_train_dates, "min_train_dates", 1)
    length = inputs.integer(test_dates, "test_dates", 1)
    n_dates = int(step.max()) + 1
    if first >= n_dates:
        raise ValueError(
            f"min_train_dates is {first}, which leaves none of {n_dates} dates to test"
        )
    return range(first, n_dates, min(length, n_dates))


def known_rows(step: Ints, known: Ints, start: int) -> Ints:
    """DAT-label-clock: the rows that a window which opens at this step may learn from."""
    return np.flatnonzero((step < start) & (known <= start))


def row_indices(value: ArrayLike, name: str, n_rows: int) -> Ints:
    """Check a list of row numbers, which may be empty."""
    rows = inputs.indices(value, name, n_rows)
    if rows.ndim != 1 or np.asarray(value).dtype == bool:
        raise ValueError(f"{name} must be a list of row indices, not a mask or a table")
    return rows


def _kind(given: Any, array: Any) -> tuple[bool, bool, bool]:
    """Whether dates are numbers, datetime64, and datetime64 that lost a time zone on the way."""
    if library := frames.library(given):
        given = library.columns(given)[0]
    declared = getattr(given, "dtype", getattr(given, "type", None))  # polars, pyarrow
    zone = getattr(declared, "time_zone", getattr(declared, "tz", None))
    is_datetime = array.dtype.kind == "M"
    return array.dtype.kind in "iuf", is_datetime, is_datetime and zone is not None


def _folds(step: Ints, known: Ints, starts: range, advice: str) -> list[Fold]:
    folds, length = [], starts.step
    for start in starts:
        train = known_rows(step, known, start)
        if not train.size:
            raise ValueError(f"no label is known yet when the first window opens: {advice}")
        stop = min(start + length, len(step))
        folds.append(Fold(train, np.flatnonzero((start <= step) & (step < stop))))
    return folds
