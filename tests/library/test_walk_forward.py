"""Walk-forward validation sees no label early, and chooses and refits as specified."""

import pickle
import tracemalloc
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import qrf_ref
from qrf_ref import GradientBoosting, QuantileRegressionForest, walk_forward

CLOCK = {"min_train_dates": 40, "test_dates": 10, "horizon": 3}
SELECTING = {"grid": {"max_depth": [1, 2]}, "importance_repeats": 2, "n_top_features": 2}


def panel(seed=0):
    rng = np.random.default_rng(seed)
    dates = rng.permutation(np.arange(60).repeat(6))
    X = rng.normal(size=(360, 3))
    return X, X[:, 1] + rng.normal(size=360), dates


@dataclass
class Spy:
    """The least that counts as an estimator. It reports the first column of the rows it sees."""

    report: Any
    level: float = 0.0

    def get_params(self):
        return asdict(self)

    def fit(self, X, y):
        self.seen = X[:, 0]

    def predict(self, X):
        self.report(self.seen, X[:, 0])
        return np.full(len(X), self.level)


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 1000),
    fold=st.integers(0, 1),
    label=st.sampled_from([np.nan, -1e6, 0.0]),
    model=st.sampled_from([GradientBoosting(8), QuantileRegressionForest(3)]),
)
def test_labels_not_yet_known_change_no_choice_and_no_forecast(seed, fold, label, model):
    X, y, dates = panel(seed)
    opens = 40 + 10 * fold
    kept = dates < opens + 10
    changed = np.where(dates + 4 > opens, label, y)
    outcomes = []
    for labels in (y, changed):
        result = walk_forward(model, X[kept], labels[kept], dates[kept], **CLOCK, **SELECTING)
        assert np.isfinite(result.predicted[result.folds[fold].test]).all()
        chosen = [(f.train, f.params, f.columns, f.errors, f.importance) for f in result.folds]
        outcomes.append([*result[:2], *chosen])
    assert_equal(*outcomes)


def test_labels_already_known_do_change_the_forecast():
    X, y, dates = panel()
    before, after = (
        walk_forward(Ridge(), X, labels, dates, **CLOCK).predicted[dates == 40]
        for labels in (y, y + (dates == 36))
    )
    assert (before != after).all()


def test_every_fit_inner_or_outer_stops_exactly_at_the_last_known_label():
    _, y, dates = panel()
    y[dates == 24] = np.nan  # losing a date must not move the clock of the labels before it
    spans = set()
    spy = Spy(lambda seen, asked: spans.add((seen.min(), seen.max(), asked.min(), asked.max())))
    walk_forward(spy, dates, y, dates, **CLOCK, grid={"level": [0, 1]}, validation_dates=6)
    first = {(0, 21, 25, 30), (0, 27, 31, 36), (0, 36, 40, 49)}
    assert spans == first | {(0, 31, 35, 40), (0, 37, 41, 46), (0, 46, 50, 59)}


def test_rounds_come_from_the_mean_inner_curve_and_the_model_is_refitted():
    X, y, dates = panel()
    result = walk_forward(GradientBoosting(30, 0.5), X, y, dates, **CLOCK)
    curves = []
    for opens in (17, 27):
        train, window = dates <= opens - 4, (dates >= opens) & (dates < opens + 10)
        stages = GradientBoosting(30, 0.5).fit(X[train], y[train]).staged_predict(X[window])
        curves.append([np.mean((stage - y[window]) ** 2) for stage in stages])
    rounds = np.mean(curves, axis=0).argmin() + 1
    fold, train = result.folds[0], dates <= 36
    assert 1 < rounds < 30
    assert fold.params == {"n_estimators": rounds}
    assert_allclose(fold.errors, [curves])
    refitted = GradientBoosting(rounds, 0.5).fit(X[train], y[train])
    assert_allclose(result.predicted[fold.test], refitted.predict(X[fold.test]))
    assert_allclose(result.train_mean[fold.test], y[train].mean())


@pytest.mark.parametrize(
    "spell",
    [
        lambda days: days,
        lambda days: days.astype(str).tolist(),
        lambda days: days.astype(int),
        lambda days: days.tolist(),
        lambda days: pd.Series(pd.to_datetime(days).tz_localize("Asia/Tokyo")),
    ],
    ids=["datetime64", "iso", "integers", "date", "zoned"],
)
def test_neither_the_form_of_the_dates_nor_the_row_order_matters(spell):
    X, y, dates = panel()
    forest, order = QuantileRegressionForest(3), np.random.default_rng(1).permutation(360)
    expected = walk_forward(forest, X, y, dates, **CLOCK, **SELECTING).predicted[order]
    days, arrivals = (spell(np.busday_offset("2023-12-01", dates[order] + k)) for k in (0, 4))
    for clock in ({}, {"horizon": None, "available_at": arrivals}):
        result = walk_forward(forest, X[order], y[order], days, **CLOCK | clock, **SELECTING)
        assert_equal(result.predicted, expected)


def test_missing_rows_are_dropped_and_counted():
    X, y, dates = panel()
    X[(dates < 2) | (dates >= 49), 2] = np.nan
    y[(dates == 1) | (dates == 2) | (dates == 41)] = np.nan
    result = walk_forward(Ridge(), X, y, dates, **CLOCK)
    assert [(f.n_train_dropped, f.n_test_dropped) for f in result.folds] == [(18, 6), (24, 60)]
    assert_equal(np.isfinite(result.predicted), (dates >= 40) & (dates < 49))


def test_the_top_group_is_kept_and_may_be_named():
    X, y, dates = panel()
    result = walk_forward(
        Ridge(),
        pd.DataFrame(X, columns=["a", "signal", "c"]),
        y,
        dates,
        **CLOCK,
        importance_repeats=3,
        groups=[["a"], ["c", "signal"]],
        n_top_features=1,
    )
    for fold in result.folds:
        assert fold.columns.tolist() == [1, 2]
        assert fold.importance.names == ["a", ("c", "signal")]
        assert fold.importance.ic_drop[1] > 0.2


def test_a_quantile_forest_forecasts_its_mean():
    X, y, dates = panel()
    result = walk_forward(QuantileRegressionForest(3), X, y, dates, **CLOCK)
    fold = result.folds[0]
    assert_equal(result.predicted[fold.test], fold.model.predict_mean(X[fold.test]))


@pytest.mark.parametrize(
    "wrap",
    [
        make_pipeline,
        lambda model: make_pipeline(FunctionTransformer(lambda X: 2 * X), make_pipeline(model)),
        lambda model: GridSearchCV(model, {"max_depth": [None]}, cv=2),
        lambda model: TransformedTargetRegressor(model, func=np.positive, inverse_func=np.positive),
    ],
)
@pytest.mark.parametrize("quantiles", [None, [0.1, 0.9]])
def test_a_wrapped_forest_forecasts_as_the_bare_one(wrap, quantiles):
    bare, wrapped = (
        walk_forward(model, *panel(), **CLOCK, quantiles=quantiles).predicted
        for model in (QuantileRegressionForest(3), wrap(QuantileRegressionForest(3)))
    )
    assert_equal(wrapped, bare)


def test_a_booster_in_a_pipeline_has_its_rounds_chosen():
    booster = GradientBoosting(30, 0.5)
    bare, piped = (walk_forward(m, *panel(), **CLOCK) for m in (booster, make_pipeline(booster)))
    assert_equal(piped.predicted, bare.predicted)


@pytest.mark.parametrize(("names", "jitter"), [(6, 0), (6, 1e-3), (1, 0)])
@pytest.mark.parametrize("groups", [None, [[0], [1, 2]]])
def test_a_column_that_cannot_be_shuffled_is_not_dropped(names, jitter, groups):
    rng, dates = np.random.default_rng(0), np.arange(60).repeat(names)
    X = rng.normal(size=(len(dates), 3))
    X[:, 2] = rng.normal(size=60)[dates] + jitter * X[:, 2]
    y = X[:, 2] + 0.1 * rng.normal(size=len(dates))
    selecting = {"importance_repeats": 2, "n_top_features": 1, "groups": groups}
    result = walk_forward(Ridge(), X, y, dates, **CLOCK, **selecting)
    assert qrf_ref.out_of_sample_r2(y, result.predicted, 0) > 0.95
    assert names == 1 or groups or {len(fold.columns) for fold in result.folds} == {2}


def test_importances_keep_each_repeat_and_their_names():
    X = pd.DataFrame({"a": [1, 2, 3, 5], "b": [7, 8, 9, 9]})
    result = qrf_ref.importance_by_date(
        lambda rows: rows["a"],
        X,
        X["a"],
        [1, 1, 2, 2],
        groups=["a", "b", ["b", "a"]],
        permutations=[[1, 0, 3, 2], [0, 1, 3, 2]],
    )
    assert result.names == ["a", "b", ("b", "a")]
    assert result.mse_rise_by_repeat.tolist() == [[2.5, 2], [0, 0], [2.5, 2]]
    assert result.ic_drop_by_repeat.tolist() == [[2, 1], [0, 0], [2, 1]]


def times(library, zone):
    """Midnight of each of eight days, in a zone or in none."""
    days = pd.Series(pd.date_range("2024-01-01", periods=8, tz=zone))
    if library == "pandas":
        return days
    column = pytest.importorskip("pyarrow").array(days)
    if library == "pyarrow":
        return column
    series = pytest.importorskip("polars").Series(column)
    return series if library == "polars" else series.to_frame()


@pytest.mark.parametrize("library", ["pandas", "pyarrow", "polars", "polars frame"])
def test_dates_with_and_without_a_time_zone_are_not_compared(library):
    naive, zoned = times(library, None), times(library, "Asia/Tokyo")
    for dates, arrivals in [(naive, zoned), (zoned, naive)]:
        with pytest.raises(TypeError, match="one kind"):
            qrf_ref.walk_forward_folds(dates, 7, 1, available_at=arrivals)
    (fold,) = qrf_ref.walk_forward_folds(zoned, 7, 1, available_at=times(library, "UTC"))
    assert fold.train.tolist() == [*range(7)]


@pytest.mark.parametrize(
    "spell",
    [
        lambda days: pd.Series(days, dtype="Int64"),
        lambda days: [None if np.isnan(day) else int(day) for day in days],
        lambda days: pd.to_datetime(days, unit="D"),
        lambda days: pd.to_datetime(days, unit="D", utc=True),
        lambda days: pd.to_datetime(days, unit="D").strftime("%Y-%m-%d").tolist(),
    ],
)
def test_a_row_without_a_label_needs_no_date_of_arrival(spell):
    X, y, dates = panel()
    unlabelled = (dates > 55) | (dates == 7)
    labels = pd.Series(y, dtype="Float64").mask(unlabelled).astype(object)
    arrivals = spell(np.where(unlabelled, np.nan, dates + 4))
    clock = CLOCK | {"horizon": None, "available_at": arrivals}
    expected = walk_forward(Ridge(), X, np.where(unlabelled, np.nan, y), dates, **CLOCK).predicted
    assert_equal(walk_forward(Ridge(), X, labels, spell(dates), **clock).predicted, expected)
    assert 7 not in dates[qrf_ref.walk_forward_folds(spell(dates), **clock)[-1].train]
    with pytest.raises(ValueError, match=r"available_at is missing in row \d+, which has a label"):
        walk_forward(Ridge(), X, y, spell(dates), **clock)


def test_memory_does_not_grow_with_the_number_of_folds():
    X, dates = np.random.default_rng(0).normal(size=(6000, 5)), np.arange(6000) // 30
    peaks = []
    for test_dates in (25, 1):
        tracemalloc.start()
        clock = CLOCK | {"min_train_dates": 100, "test_dates": test_dates}
        walk_forward(qrf_ref.RegressionTree(max_depth=0), X, X[:, 0], dates, **clock)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_every_folds_model_outlives_the_callers_arrays_and_a_pickle():
    X, y, dates = panel()
    given = X.copy(), y.copy()
    result = walk_forward(GradientBoosting(5), *given, dates, **CLOCK)
    for array in given:
        array[:] = 0
    for fold in pickle.loads(pickle.dumps(result)).folds:
        assert_equal(fold.model.predict(X[fold.test]), result.predicted[fold.test])


def test_scikit_learn_pipelines_boosters_and_cv_work():
    X, y, dates = panel()
    pipeline = make_pipeline(StandardScaler(copy=False), Ridge())
    result = walk_forward(pipeline, X, y, dates, **CLOCK, grid={"ridge__alpha": [1e6, 1]})
    assert [fold.params for fold in result.folds] == [{"ridge__alpha": 1}] * 2
    assert not hasattr(pipeline[1], "coef_")
    booster = HistGradientBoostingRegressor(max_iter=3, early_stopping=False)
    assert walk_forward(booster, X, y, dates, **CLOCK).folds[1].params == {"max_iter": 3}
    folds = qrf_ref.walk_forward_folds(dates, **CLOCK)
    assert (cross_val_score(Ridge(), X, y, cv=folds) > 0.2).all()


def test_a_model_that_the_grid_swaps_in_is_seeded():
    pipeline, grid = make_pipeline(Ridge()), {"ridge": [QuantileRegressionForest(3)]}
    first, again = (walk_forward(pipeline, *panel(), **CLOCK, grid=grid) for _ in range(2))
    assert_equal(first.predicted, again.predicted)


class Wrapper(BaseEstimator):
    """It has stages only if the model inside it does."""

    def __init__(self, model=None, n_estimators=4):
        self.model, self.n_estimators = model, n_estimators

    def fit(self, X, y):
        if hasattr(self.model, "staged_predict"):
            self.model.set_params(n_estimators=self.n_estimators)
        self.model.fit(X, y)

    def predict(self, X):
        return self.model.predict(X)

    @property
    def staged_predict(self):
        return self.model.staged_predict


@pytest.mark.parametrize(("penalty", "rounds"), [(1, None), (1e9, 4)])
def test_only_settings_with_stages_have_their_rounds_chosen(penalty, rounds):
    grid = {"model": [Ridge(penalty), GradientBoosting()]}
    for fold in walk_forward(Wrapper(), *panel(), **CLOCK, grid=grid).folds:
        assert [table.shape for table in fold.errors] == [(2, 1), (2, 4)]
        assert fold.params.get("n_estimators") == rounds


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (HistGradientBoostingRegressor(), "early_stopping"),
        (make_pipeline(HistGradientBoostingRegressor(early_stopping=True)), "early_stopping"),
        (GradientBoostingRegressor(n_iter_no_change=5), "n_iter_no_change"),
        (GradientBoostingRegressor(warm_start=True), "warm_start"),
    ],
)
def test_estimators_that_would_leak_are_refused(model, cause):
    with pytest.raises(ValueError, match=cause):
        walk_forward(model, *panel(), **CLOCK)


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_errors_outside_float64_choose_nothing(scale):
    X, y, dates = panel()
    with pytest.raises(ValueError, match="rescale y"):
        walk_forward(GradientBoosting(3), X, y * scale, dates, **CLOCK)
