"""Judges of folds by date, and of the choices made on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qrf_conformance.core import kinds
from qrf_conformance.core.arrays import reals
from qrf_conformance.core.assertions import assert_near, fields_of, numbers_of
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.models import Predict
from qrf_conformance.core.operation import operation
from qrf_conformance.core.standard import CORE, SLACK, Standard, exact_steps, rounding
from qrf_conformance.judges.permutation import loss_on
from qrf_conformance.judges.point_scores import correlations_by_date, spearman

ROWS_NAMED = 20

_CLOCK = {"horizon": kinds.INTEGER, "lag": kinds.INTEGER, "available_at": kinds.DATES}


@operation(
    "walk_forward_folds",
    {"dates": kinds.DATES, "min_train_dates": kinds.INTEGER, "test_dates": kinds.INTEGER},
    kinds.FOLDS,
    optional=_CLOCK,
)
def assert_walk_forward_folds(
    answer: Any,
    dates: ArrayLike,
    min_train_dates: int,
    test_dates: int,
    *,
    horizon: int = 0,
    lag: int = 1,
    available_at: ArrayLike | None = None,
    standard: Standard = CORE,
) -> None:
    """The folds test on each window in turn, and train on just the labels known by then."""
    starts = range(min_train_dates, len(np.unique(dates)), test_dates)
    _assert_folds(answer, np.asarray(dates), starts, horizon + lag, available_at, "DAT-folds")


@operation(
    "inner_folds",
    {"dates": kinds.DATES, "validation_dates": kinds.INTEGER},
    kinds.FOLDS,
    optional={"n_folds": kinds.INTEGER, **_CLOCK},
)
def assert_inner_folds(
    answer: Any,
    dates: ArrayLike,
    validation_dates: int,
    *,
    n_folds: int = 2,
    horizon: int = 0,
    lag: int = 1,
    available_at: ArrayLike | None = None,
    standard: Standard = CORE,
) -> None:
    """The folds validate on the last full windows, and train on just the labels known by then."""
    n_dates = len(np.unique(dates))
    starts = range(n_dates - n_folds * validation_dates, n_dates, validation_dates)
    _assert_folds(answer, np.asarray(dates), starts, horizon + lag, available_at, "DAT-inner-folds")


def _assert_folds(
    answer: Any,
    dates: NDArray[Any],
    starts: range,
    delay: int,
    available_at: ArrayLike | None,
    clause: str,
) -> None:
    if len(answer) != len(starts):
        raise Fault(
            clause, "the number of folds is wrong", expected=len(starts), actual=len(answer)
        )
    calendar, step = np.unique(dates, return_inverse=True)
    if available_at is None:
        known = step + delay
    else:
        known = np.searchsorted(calendar, np.asarray(available_at))
    for fold, start in enumerate(starts):
        train, test = fields_of(answer[fold], ("train", "test"), clause)
        window = np.isin(dates, calendar[start : start + starts.step])
        _assert_rows(test, np.flatnonzero(window), f"test of fold {fold}", clause)
        right = np.flatnonzero((step < start) & (known <= start))
        # The clock is at fault if all the wrong rows have labels that arrive now or later.
        recent, wrong = np.flatnonzero((step < start) & (known >= start)), np.setxor1d(train, right)
        cause = "DAT-label-clock" if wrong.size and np.isin(wrong, recent).all() else clause
        _assert_rows(train, right, f"train of fold {fold}", cause)


def _assert_rows(found: Any, right: NDArray[np.intp], name: str, clause: str) -> None:
    if not np.array_equal(found, right):
        wrong = np.setxor1d(found, right)[:ROWS_NAMED].tolist()
        problem = "holds the wrong rows" if wrong else "is out of order, or repeats a row"
        raise Fault(clause, f"{name} {problem}", expected=right, actual=found, rows=wrong)


@operation(
    "drop_missing",
    {"X": kinds.MATRIX, "y": kinds.VECTOR, "train": kinds.INDICES, "test": kinds.INDICES},
    kinds.Record(
        "UsableRows",
        train=kinds.INDICES,
        test=kinds.INDICES,
        n_train_dropped=kinds.INTEGER,
        n_test_dropped=kinds.INTEGER,
    ),
)
def assert_drop_missing(
    answer: Any,
    X: ArrayLike,
    y: ArrayLike,
    train: ArrayLike,
    test: ArrayLike,
    standard: Standard = CORE,
) -> None:
    """Training rows lack nothing, test rows lack no feature, and the others are counted."""
    clause = "DAT-missing"
    found = fields_of(answer, ("train", "test", "n_train_dropped", "n_test_dropped"), clause)
    X = reals(X)
    sides = (("train", train, np.column_stack([X, reals(y)])), ("test", test, X))
    for side, (name, given, needed) in enumerate(sides):
        rows = np.asarray(given, dtype=np.intp)
        right = rows[np.isfinite(needed[rows]).all(axis=1)]
        _assert_rows(found[side], right, name, clause)
        assert_near(found[2 + side], len(rows) - len(right), 0, f"n_{name}_dropped", clause)


@operation(
    "least_mean_error",
    {"errors": kinds.ListOf(kinds.MATRIX)},
    kinds.Record("Choice", setting=kinds.INTEGER, rounds=kinds.INTEGER, error=kinds.NUMBER),
)
def assert_least_mean_error(
    answer: Any, errors: Sequence[ArrayLike], standard: Standard = CORE
) -> None:
    """The answer is a lowest point of the mean curves; at strict level, the first."""
    clause = "DAT-choice"
    setting, rounds, error = fields_of(answer, ("setting", "rounds", "error"), clause)
    means = {
        (index, stage + 1): mean
        for index, table in enumerate(errors)
        for stage, mean in enumerate(reals(table).mean(axis=0).tolist())
    }
    least, play = min(means.values()), rounding(len(reals(errors[0])), standard)
    first = next(point for point, mean in means.items() if mean <= least * (1 + SLACK / 2))
    lowest = means.get((setting, rounds), np.inf) <= least * (1 + 2 * SLACK + play)
    if not lowest or (exact_steps(standard) and (setting, rounds) > first):
        message = "(setting, rounds) is not the first lowest point of the mean error"
        raise Fault(clause, message, expected=list(first), actual=[setting, rounds])
    assert_near(error, means[setting, rounds], play * least, "error", clause)


@operation(
    "importance_by_date",
    {"predict": kinds.MODEL, "X": kinds.MATRIX, "y": kinds.VECTOR, "dates": kinds.DATES},
    kinds.Record("DatedImportance", mse_rise=kinds.VECTOR, ic_drop=kinds.VECTOR),
    optional={"groups": kinds.ListOf(kinds.INDICES), "permutations": kinds.integers(2)},
)
def assert_importance_by_date(
    answer: Any,
    predict: Predict,
    X: ArrayLike,
    y: ArrayLike,
    dates: ArrayLike,
    *,
    permutations: ArrayLike,
    groups: Sequence[Sequence[int]] | None = None,
    standard: Standard = CORE,
) -> None:
    """The answer holds each group's mean rise in MSE and mean drop in IC.

    Ranks change at the least rounding, so `predict` must give what the port's own model gave.
    """
    clause, X, y = "DAT-importance", reals(X), reals(y)
    mse_rise, ic_drop = fields_of(answer, ("mse_rise", "ic_drop"), clause)
    groups = [[column] for column in range(X.shape[1])] if groups is None else groups
    permutations = np.asarray(permutations, dtype=np.intp)
    intact, error, error_play = loss_on(predict, X, y, "mse", standard)
    ic = correlations_by_date(y, intact, dates)
    rise, play, drop = np.empty((3, len(groups), len(permutations)))
    for at in np.ndindex(rise.shape):
        moved = np.isin(np.arange(X.shape[1]), groups[at[0]])
        shuffled = np.where(moved, X[permutations[at[1]]], X)
        predicted, rise[at], play[at] = loss_on(predict, shuffled, y, "mse", standard)
        drops = ic - correlations_by_date(y, predicted, dates)
        drop[at] = np.nan if np.isnan(drops).all() else np.nanmean(drops)
    tolerance = len(permutations) * (play.max(axis=1) + error_play)
    assert_near(mse_rise, rise.mean(axis=1) - error, tolerance, "mse_rise", clause, "group")
    ic_play = 8 * rounding(len(y) + len(permutations), standard)
    assert_near(ic_drop, drop.mean(axis=1), ic_play, "ic_drop", clause, "group")


@operation("top_k", {"importance": kinds.VECTOR, "k": kinds.INTEGER}, kinds.INDICES)
def assert_top_k(answer: Any, importance: ArrayLike, k: int, standard: Standard = CORE) -> None:
    """The answer lists k most important features, best first; at strict level, ties by index."""
    values = reals(importance).tolist()
    right = _ranking(values)[:k]
    found = numbers_of(answer, (len(right),), "the answer", "DAT-top-k").tolist()
    distinct = len(set(found) & set(range(len(values)))) == len(right)
    as_good = distinct and [values[int(j)] for j in found] == [values[j] for j in right]
    if found != right and (standard.strict or not as_good):
        message = "these are not the most important features, in order"
        raise Fault("DAT-top-k", message, expected=right, actual=answer)


@operation(
    "rank_stability",
    {"importances": kinds.MATRIX},
    kinds.Record("Stability", correlation=kinds.VECTOR, times_in_top=kinds.INDICES),
    optional={"k": kinds.INTEGER},
)
def assert_rank_stability(
    answer: Any, importances: ArrayLike, k: int = 10, standard: Standard = CORE
) -> None:
    """The answer correlates each fold with the next, and counts places in the top k."""
    clause, table = "DAT-rank-stability", reals(importances)
    correlation, times = fields_of(answer, ("correlation", "times_in_top"), clause)
    expected = list(map(spearman, table[:-1], table[1:]))
    tolerance = 4 * rounding(table.shape[1], standard)
    assert_near(correlation, expected, tolerance, "correlation", clause, "fold")

    tops = np.array([_ranking(fold)[:k] for fold in table.tolist()])
    right = np.bincount(tops.ravel(), minlength=table.shape[1])
    found = numbers_of(times, right.shape, "times_in_top", clause)
    last = np.take_along_axis(table, tops[:, -1:], axis=1)  # features that tie with it may swap
    possible = ((table > last).sum(axis=0) <= found) & (found <= (table >= last).sum(axis=0))
    if standard.strict or not possible.all() or found.sum() != tops.size:
        assert_near(found, right, 0, "times_in_top", clause, "feature")


def _ranking(values: list[float]) -> list[int]:
    return sorted(range(len(values)), key=lambda feature: (-values[feature], feature))
