"""Walk-forward validation of any regressor: choose on inner folds, refit, forecast the next window.

The rules are in spec/dates.md. Nothing that a fold chooses or predicts depends on a label that was
unknown when its test window opened.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref.support import arithmetic, inputs, predictors
from qrf_ref.support.arrays import Floats, Ints
from qrf_ref.support.inputs import RandomState
from qrf_ref.validation import folds, forecasters
from qrf_ref.validation.calibration import conformal_shifts
from qrf_ref.validation.selection import Decision, Rows, Search
from qrf_ref.validation.settings import Grid, Setting, configured, expand, seeded


class _Panel:
    """The one copy of the data that all folds share, and the one model that is kept."""

    def __init__(self, rows: Rows, levels: Floats | None) -> None:
        # Bags and shuffles go by position, so put the rows in an order that their values decide.
        self.source = np.lexsort((rows.y, *rows.X.T, rows.step))
        self.rows, self.levels = rows.take(self.source), levels
        every = np.arange(len(rows.y))
        usable = folds.drop_missing(self.rows.X, self.rows.y, every, every)
        self.labelled, self.complete = np.isin(every, usable.train), np.isin(every, usable.test)
        self.kept: tuple[int, Any] = -1, None

    def train(self, opens: int) -> tuple[Ints, int]:
        """The rows to learn from when a window opens, and how many more are incomplete."""
        known = folds.known_rows(self.rows.step, self.rows.known, opens)
        kept = known[self.labelled[known]]
        return kept, len(known) - len(kept)

    def test(self, opens: int, closes: int) -> tuple[Ints, int]:
        """The rows of a window that can be forecast, and how many more cannot."""
        window = np.arange(*self.rows.step.searchsorted([opens, closes]))
        kept = window[self.complete[window]]
        return kept, len(window) - len(kept)

    def model(self, opens: int, decision: Decision) -> Any:
        """The model decided on, fitted to all that is known when a window opens."""
        if self.kept[0] != opens:
            self.kept = -1, None  # so that two are never in memory
            train, _ = self.train(opens)
            X, y = self.rows.X[train][:, decision.columns], self.rows.y[train]
            self.kept = opens, forecasters.fitted(decision.estimator(), X, y, self.levels)
        return self.kept[1]

    def forecast(self, opens: int, decision: Decision, test: Ints) -> Floats:
        """That model's forecast for some rows."""
        X = self.rows.X[test][:, decision.columns]
        return forecasters.forecast(self.model(opens, decision), X, self.levels)


@dataclass(frozen=True, eq=False)
class FittedFold:
    """One outer fold: the rows used, what was chosen, and the evidence from its inner folds."""

    test: Ints
    n_train_dropped: int
    n_test_dropped: int
    params: Setting
    columns: Ints
    errors: list[Floats]  # for each setting, (inner folds, rounds); empty if there was no choice
    importance: Any  # a DatedImportance, with quantiles a QuantileImportance; None if not asked
    shifts: Floats | None  # what calibration added to each quantile
    _panel: _Panel = field(repr=False)
    _opens: int = field(repr=False)
    _decision: Decision = field(repr=False)

    @property
    def train(self) -> Ints:
        """The training rows, ascending."""
        return np.sort(self._panel.source[self._panel.train(self._opens)[0]])

    @property
    def model(self) -> Any:
        """The model of X[train][:, columns]. Only the latest is kept; others are fitted again."""
        return self._panel.model(self._opens, self._decision)


class WalkForward(NamedTuple):
    """For each row, its forecast and its fold's mean training label; NaN where none was made."""

    predicted: Floats
    train_mean: Floats
    folds: list[FittedFold]


def walk_forward(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    dates: ArrayLike,
    *,
    min_train_dates: int,
    test_dates: int,
    horizon: int | None = None,
    lag: int = 1,
    available_at: ArrayLike | None = None,
    quantiles: ArrayLike | None = None,
    calibration_dates: int | None = None,
    grid: Grid = ({},),
    n_inner_folds: int = 2,
    validation_dates: int | None = None,
    importance_repeats: int = 0,
    groups: Sequence[Any] | None = None,
    n_top_features: int | None = None,
    random_state: RandomState = 0,
) -> WalkForward:
    """DAT-walk-forward: forecast each window of `walk_forward_folds` from what was known before it.

    estimator: anything with get_params, fit and predict; it is copied, never changed. If it has
        staged_predict, its n_estimators (or max_iter) is the most rounds to choose from.
    X, y, dates: one entry for each row, in any order. NaN is missing (`drop_missing`).
    quantiles: forecast these levels instead of the mean, and judge by pinball loss instead of MSE.
        `predicted` is (rows,) for one level, and (rows, levels) for a sequence.
    calibration_dates: shift the quantiles by the errors of this many dates of earlier forecasts,
        the latest whose labels are known. None takes them all, and 0 leaves the quantiles raw.
    grid: the settings to choose from, as a dict of lists or a list of dicts.
    n_inner_folds, validation_dates: see `inner_folds`. A window is by default as long as a test
        window, or shorter if that would leave less than a window to train on.
    importance_repeats, groups: for `importance_by_date` on the last inner window.
    n_top_features: refit on only this many columns (or groups), those whose shuffling cost most,
        and on those that hardly vary within a date, which shuffling cannot judge.
    random_state: seeds the shuffles, and an estimator whose own random_state is None.
    """
    table = inputs.matrix(X, missing=True)
    y = inputs.vector(y, "y", len(table), missing=True)
    step, known = folds.label_clock(dates, horizon, lag, available_at, len(y))
    if (undated := (known == folds.NEVER) & ~np.isnan(y)).any():
        raise ValueError(f"available_at is missing in row {undated.argmax()}, which has a label")
    openings = folds.opening_steps(step, min_train_dates, test_dates)
    levels = None if quantiles is None else inputs.levels(quantiles).reshape(-1)
    if calibration_dates is not None:
        inputs.integer(calibration_dates, "calibration_dates")
        if levels is None:
            raise ValueError("calibration_dates needs quantiles: a mean is not calibrated")
    repeats = inputs.integer(importance_repeats, "importance_repeats")
    if not repeats and (n_top_features is not None or groups is not None):
        raise ValueError("groups and n_top_features need importance_repeats of at least 1")
    for name, count in (("validation_dates", validation_dates), ("n_top_features", n_top_features)):
        if count is not None:
            inputs.integer(count, name, 1)
    settings, seed = expand(grid), inputs.seed(random_state)
    column_groups = predictors.column_groups(groups, X, table.shape[1])
    search = Search(
        settings=settings,
        # A setting may swap in another model, so each is seeded on its own.
        estimators=[seeded(configured(estimator, setting), seed) for setting in settings],
        levels=levels,
        n_folds=inputs.integer(n_inner_folds, "n_inner_folds", 1),
        validation_dates=validation_dates,
        test_dates=test_dates,
        repeats=repeats,
        groups=column_groups,
        names=predictors.group_names(column_groups, X),
        n_top=n_top_features,
        seed=seed,
    )
    result = _walk(_Panel(Rows(table, y, step, known), levels), search, openings, calibration_dates)
    if levels is not None and not np.ndim(quantiles):  # type: ignore[arg-type]
        return result._replace(predicted=result.predicted[:, 0])
    return result


def _walk(
    panel: _Panel, search: Search, openings: range, calibration_dates: int | None
) -> WalkForward:
    rows, levels = panel.rows, panel.levels
    shape = (len(rows.y), *(() if levels is None else levels.shape))
    result = WalkForward(np.full(shape, np.nan), np.full(len(rows.y), np.nan), [])
    raw = np.full(shape, np.nan)  # in the panel's order
    for opens in openings:
        train, n_train_dropped = panel.train(opens)
        test, n_test_dropped = panel.test(opens, opens + openings.step)
        if not train.size:
            cause = "every training row of a fold has NaN in X or y"
            cause = (
                cause if n_train_dropped else "no label is known yet when the first window opens"
            )
            raise ValueError(f"{cause}: raise min_train_dates")
        decision, shifts = search.decide(rows, train), None
        if levels is not None:
            if calibration_dates != 0 and opens == openings.start:
                _rehearse(panel, decision, train, opens, raw)
            seen = _latest(train[~np.isnan(raw[train, 0])], rows.step, calibration_dates)
            shifts = conformal_shifts(rows.y[seen], raw[seen], levels)
        if test.size:
            raw[test] = forecast = panel.forecast(opens, decision, test)
            if levels is not None and shifts is not None:  # shifted quantiles may cross
                forecast = np.sort(forecast + shifts)[:, _places(levels)]
            result.predicted[panel.source[test]] = forecast
            result.train_mean[panel.source[test]] = arithmetic.mean(rows.y[train])
        fold = FittedFold(
            test=np.sort(panel.source[test]),
            n_train_dropped=n_train_dropped,
            n_test_dropped=n_test_dropped,
            params=decision.params,
            columns=decision.columns,
            errors=decision.errors,
            importance=decision.importance,
            shifts=shifts,
            _panel=panel,
            _opens=opens,
            _decision=decision,
        )
        result.folds.append(fold)
    return result


def _rehearse(panel: _Panel, decision: Decision, train: Ints, opens: int, raw: Floats) -> None:
    """The first window has no earlier forecasts: make some, for the later half of its past."""
    steps = np.unique(panel.rows.step[train])
    middle = int(steps[len(steps) // 2])
    if panel.train(middle)[0].size:
        test, _ = panel.test(middle, opens)
        raw[test] = panel.forecast(middle, decision, test)


def _latest(rows: Ints, step: Ints, n_dates: int | None) -> Ints:
    """Those of the rows that are on their last n_dates dates."""
    if n_dates is None:
        return rows
    return rows[np.isin(step[rows], np.unique(step[rows])[::-1][:n_dates])]


def _places(levels: Floats) -> Ints:
    """Each level's place in ascending order. Equal levels share one."""
    return np.sort(levels).searchsorted(levels)
