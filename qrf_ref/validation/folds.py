"""Folds that respect time: train only on labels that were known when the test window opened.

The rules are in spec/dates.md. Time is counted in steps along the distinct dates given, so
weekends and holidays need no calendar.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref.support import inputs
from qrf_ref.support.arrays import Ints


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
    horizon dates after the row's own or, if you give that instead, at available_at (rows,).
    """
    step, known = label_clock(dates, horizon, lag, available_at)
    first = inputs.integer(min_train_dates, "min_train_dates", 1)
    length = inputs.integer(test_dates, "test_dates", 1)
    n_dates = int(step.max()) + 1
    if first >= n_dates:
        raise ValueError(
            f"min_train_dates is {first}, which leaves none of {n_dates} dates to test"
        )
    return _folds(step, known, range(first, n_dates, length), length, "raise min_train_dates")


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
    return _folds(step, known, range(first, n_dates, length), length, "lower validation_dates")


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
    inputs.date_codes(available_at, len(step), "available_at")
    both = np.ravel(dates), np.ravel(available_at)
    if len({(each.dtype.kind == "M", each.dtype.kind in "iuf") for each in both}) > 1:
        raise TypeError("available_at and dates must be of one kind: integers, text or datetime64")
    signal, arrival = np.split(inputs.date_codes(np.concatenate(both), name="available_at"), 2)
    early = arrival < signal
    if early.any():
        raise ValueError(f"available_at is before the row's own date in row {early.argmax()}")
    return step, np.searchsorted(np.unique(signal), arrival)


def row_indices(value: ArrayLike, name: str, n_rows: int) -> Ints:
    """Check a list of row numbers, which may be empty."""
    rows = inputs.indices(value, name, n_rows)
    if rows.ndim != 1 or np.asarray(value).dtype == bool:
        raise ValueError(f"{name} must be a list of row indices, not a mask or a table")
    return rows


def _folds(step: Ints, known: Ints, starts: Iterable[int], length: int, advice: str) -> list[Fold]:
    folds = []
    for start in starts:
        train = np.flatnonzero((step < start) & (known <= start))
        if not train.size:
            raise ValueError(f"no label is known yet when the first window opens: {advice}")
        stop = min(start + length, len(step))
        folds.append(Fold(train, np.flatnonzero((start <= step) & (step < stop))))
    return folds
