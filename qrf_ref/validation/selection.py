"""Walk-forward validation of any regressor: choose on inner folds, refit, forecast the next window.

The rules are in spec/dates.md. Nothing that a fold chooses or predicts depends on a label that was
unknown when its test window opened.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref.reference import SLACK
from qrf_ref.support import arithmetic, inputs, predictors
from qrf_ref.support.arrays import Floats, Ints
from qrf_ref.support.inputs import RandomState
from qrf_ref.validation.folds import drop_missing, inner_folds, label_clock, walk_forward_folds
from qrf_ref.validation.importance import DatedImportance, importance_by_date, top_k
from qrf_ref.validation.point_scores import mean_squared_error
from qrf_ref.validation.settings import Grid, Setting, configured, expand, seeded


class Choice(NamedTuple):
    """The index of a setting, its number of rounds (from 1), and its mean error there."""

    setting: int
    rounds: int
    error: float


class FittedFold(NamedTuple):
    """One outer fold: the rows used, what was chosen, and the evidence from its inner folds."""

    train: Ints
    test: Ints
    n_train_dropped: int
    n_test_dropped: int
    params: Setting
    model: Any  # refitted on X[train][:, columns]
    columns: Ints
    errors: list[Floats]  # for each setting, (inner folds, rounds); empty if there was no choice
    importance: DatedImportance | None


class WalkForward(NamedTuple):
    """For each row, its forecast and its fold's mean training label; NaN where none was made."""

    predicted: Floats
    train_mean: Floats
    folds: list[FittedFold]


def least_mean_error(errors: Iterable[ArrayLike]) -> Choice:
    """DAT-choice: the lowest point of the curves that result from averaging over the inner folds.

    errors: for each setting, (folds, rounds); a model without rounds has one. Of equal errors the
    first setting wins, then the fewest rounds.
    """
    if not isinstance(errors, Iterable):
        raise TypeError("errors must hold a (folds, rounds) table for each setting")
    tables = [inputs.floats(table, "errors") for table in errors]
    if not tables or any(t.ndim != 2 or not t.size or len(t) != len(tables[0]) for t in tables):
        raise ValueError(
            "errors must hold a (folds, rounds) table for each setting, on equal folds"
        )
    if any(table.min() < 0 for table in tables):
        raise ValueError("errors must not be negative: the least wins, so give losses, not scores")
    curves = [(table / len(table)).sum(axis=0) for table in tables]
    least = min(curve.min() for curve in curves)
    tied = [curve * (1 - SLACK) <= least for curve in curves]
    setting = int(np.argmax([each.any() for each in tied]))
    stage = int(tied[setting].argmax())
    return Choice(setting, stage + 1, float(curves[setting][stage]))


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
    grid: the settings to choose from, as a dict of lists or a list of dicts.
    n_inner_folds, validation_dates: see `inner_folds`. A window is by default as long as a test
        window, or shorter if that would leave less than a window to train on.
    importance_repeats, groups: for `importance_by_date` on the last inner window.
    n_top_features: refit on only this many columns (or groups), those whose shuffling cost most.
    random_state: seeds the shuffles, and an estimator whose own random_state is None.
    """
    table = inputs.matrix(X, missing=True)
    y = inputs.vector(y, "y", len(table), missing=True)
    step, known = label_clock(dates, horizon, lag, available_at, len(y))
    outer = walk_forward_folds(
        step, min_train_dates=min_train_dates, test_dates=test_dates, available_at=known
    )
    settings = expand(grid)
    seed = inputs.seed(random_state)
    # A setting may swap in another model, so each has its own seed and name for its rounds.
    models = [seeded(configured(estimator, setting), seed) for setting in settings]
    rounds = [_rounds_parameter(model) for model in models]
    n_inner_folds = inputs.integer(n_inner_folds, "n_inner_folds", 1)
    if validation_dates is not None:
        inputs.integer(validation_dates, "validation_dates", 1)
    repeats = inputs.integer(importance_repeats, "importance_repeats", 0)
    if n_top_features is not None:
        inputs.integer(n_top_features, "n_top_features", 1)
    if not repeats and (n_top_features is not None or groups is not None):
        raise ValueError("groups and n_top_features need importance_repeats of at least 1")
    column_groups = predictors.column_groups(groups, X, table.shape[1])

    def choose(past: _Rows) -> tuple[Setting, Any, Ints, list[Floats], DatedImportance | None]:
        """Everything that a fold decides. All it can see is its own training rows."""
        params, model = settings[0], models[0]
        columns, errors, importance = np.arange(table.shape[1]), [], None
        has_choice = len(settings) > 1 or any(rounds)
        if has_choice or repeats:
            inner = _inner(past, n_inner_folds, validation_dates, test_dates)
        if has_choice:
            errors = [_inner_errors(each, inner) for each in models]
            best, n_rounds, _ = least_mean_error(errors)
            stop = {name: n_rounds} if (name := rounds[best]) else {}
            params, model = settings[best] | stop, configured(models[best], stop)
        if repeats:
            train, window = inner[-1]
            importance = importance_by_date(
                _mean_forecast(_fitted(model, train.X, train.y)),
                window.X,
                window.y,
                window.step,
                groups=column_groups,
                n_repeats=repeats,
                random_state=seed,
            )
            if n_top_features:
                top = top_k(importance.mse_rise, n_top_features)
                columns = np.unique(np.concatenate([column_groups[group] for group in top]))
        return dict(params), model, columns, errors, importance

    # Bags and shuffles go by position, so the rows are put in an order that their values decide.
    place = np.lexsort((y, *table.T, step)).argsort()
    result = WalkForward(np.full(len(y), np.nan), np.full(len(y), np.nan), [])
    for fold in outer:
        usable = drop_missing(table, y, *fold)
        train, test = usable.train, usable.test
        if not train.size:
            raise ValueError(
                "every training row of a fold has NaN in X or y: raise min_train_dates"
            )
        past = _Rows(table, y, step, known).take(train[place[train].argsort()])
        params, chosen, columns, errors, importance = choose(past)
        model = _fitted(chosen, past.X[:, columns], past.y)
        if test.size:
            forecast = _mean_forecast(model)(table[np.ix_(test, columns)])
            result.predicted[test] = inputs.vector(forecast, "the result of predict", len(test))
            result.train_mean[test] = arithmetic.mean(past.y)
        result.folds.append(FittedFold(*usable, params, model, columns, errors, importance))
    return result


class _Rows(NamedTuple):
    X: Floats
    y: Floats
    step: Ints
    known: Ints

    def take(self, rows: Ints) -> "_Rows":
        return _Rows(self.X[rows], self.y[rows], self.step[rows], self.known[rows])


def _inner(
    past: _Rows, n_folds: int, validation_dates: int | None, test_dates: int
) -> list[tuple[_Rows, _Rows]]:
    """The training and validation rows of each inner fold."""
    room = max(1, len(np.unique(past.step)) // (n_folds + 1))
    length = validation_dates or min(test_dates, room)
    folds = inner_folds(
        past.step, validation_dates=length, n_folds=n_folds, available_at=past.known
    )
    return [(past.take(train), past.take(test)) for train, test in folds]


def _inner_errors(estimator: Any, inner: list[tuple[_Rows, _Rows]]) -> Floats:
    """One setting's MSE on each inner window after each round: (folds, rounds)."""
    table = []
    for train, window in inner:
        model = _fitted(estimator, train.X, train.y)
        X = window.X.copy()
        stages = model.staged_predict(X) if _rounds_parameter(model) else [_mean_forecast(model)(X)]
        table.append([mean_squared_error(window.y, stage) for stage in stages])
    stopped = min(map(len, table))  # a booster may end early once it fits perfectly
    return np.array([errors[:stopped] for errors in table])


def _fitted(estimator: Any, X: Floats, y: Floats) -> Any:
    model = configured(estimator, {})
    model.fit(X.copy(), y.copy())  # some estimators centre their input in place
    return model


def _mean_forecast(model: Any) -> inputs.Predict:
    """Squared error judges a mean, and a quantile forest's `predict` gives the median."""
    predict: inputs.Predict = getattr(model, "predict_mean", model.predict)
    return predict


def _rounds_parameter(model: Any) -> str | None:
    """The parameter that counts a booster's rounds; None for a model that has no stages."""
    params = model.get_params()
    for name, value in params.items():
        switch = name.replace("n_iter_no_change", "early_stopping")
        if switch.endswith("early_stopping") and params.get(switch, value):
            raise ValueError(
                f"switch off {switch if switch in params else name}: it validates on random rows, "
                "which share dates and overlapping labels with the training rows"
            )
    if not hasattr(model, "staged_predict"):
        return None
    for name in ("n_estimators", "max_iter"):
        if name in params:
            return name
    raise ValueError(
        "an estimator with staged_predict needs n_estimators or max_iter for its rounds"
    )
