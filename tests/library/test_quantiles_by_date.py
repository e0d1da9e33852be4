"""Quantile forecasts by date: their labels, their calibration, their scores and their coverage."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal
from scipy import stats
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.pipeline import make_pipeline

import qrf_ref
from qrf_ref import QuantileRegressionForest, coverage_test, forward_returns, walk_forward

CLOCK = {"min_train_dates": 40, "test_dates": 10, "horizon": 3}
LEVELS = [0.9, 0.1, 0.5]
nan = np.nan


def panel(seed=0, names=10):
    """Column 1 sets the spread of the target, and no column its mean."""
    rng = np.random.default_rng(seed)
    dates = rng.permutation(np.arange(60).repeat(names))
    X = rng.uniform(size=(len(dates), 3))
    return X, np.where(X[:, 1] > 0.5, 5, 0.2) * rng.normal(size=len(dates)), dates


@dataclass
class Constant:
    value: float = 0.0

    def get_params(self):
        return {"value": self.value}

    def fit(self, X, y):
        pass

    def predict(self, X, quantiles):
        return np.full((len(X), len(quantiles)), self.value)


@settings(max_examples=10, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 1000),
    opens=st.sampled_from([40, 50]),
    label=st.sampled_from([nan, -1e6, 0.0]),
    window=st.sampled_from([None, 5]),
)
def test_a_later_label_never_changes_an_earlier_forecast(seed, opens, label, window):
    X, y, dates = panel(seed, names=5)
    options = {"grid": {"max_depth": [1, 3]}, "importance_repeats": 1, "n_top_features": 2}
    options |= CLOCK | {"quantiles": LEVELS, "calibration_dates": window}
    before, after = (
        walk_forward(QuantileRegressionForest(2), X, labels, dates, **options).predicted
        for labels in (y, np.where(dates + 4 > opens, label, y))
    )
    assert np.isfinite(before[dates >= 40]).all()
    assert_equal(before[dates < opens + 10], after[dates < opens + 10])


@pytest.mark.parametrize(
    ("window", "first", "second"),
    # The first window knows dates 0 to 36 and rehearses from 18: the ranks of 19 are 2 and 18.
    # The second knows up to 46: the ranks of 29 are 3 and 27. Nine dates give ranks 1 and 9.
    [(None, [35, 19], [44, 20]), (9, [36, 28], [46, 38]), (8, [0, 0], [0, 0]), (0, [0, 0], [0, 0])],
)
def test_shifts_are_ranks_of_the_errors_known_when_the_window_opens(window, first, second):
    days = np.arange(60)
    result = walk_forward(
        Constant(), days, days, days, **CLOCK, quantiles=[0.9, 0.1], calibration_dates=window
    )
    assert [fold.shifts.tolist() for fold in result.folds] == [first, second]
    assert_equal(result.predicted, [[nan, nan]] * 40 + [first] * 10 + [second] * 10)


def test_calibration_mends_a_forest_that_memorises():
    X, y, dates = panel(names=60)
    forest, covered = QuantileRegressionForest(3, min_samples_leaf=1), []
    for window in (0, None):
        options = CLOCK | {"quantiles": [0.05, 0.95], "calibration_dates": window}
        covered.append(qrf_ref.picp(y, *walk_forward(forest, X, y, dates, **options).predicted.T))
    assert covered[0] < 0.75
    assert covered[1] == pytest.approx(0.9, abs=0.03)


def test_settings_are_chosen_by_pinball_loss():
    X, _, dates = panel()
    result = walk_forward(
        Constant(), X, 0 * dates, dates, **CLOCK, quantiles=0.875, grid={"value": [-1, 2]}
    )
    assert result.predicted.shape == dates.shape
    assert result.folds[0].params == {"value": 2}  # squared error would take -1
    assert_equal(result.folds[0].errors, [[[0.875]] * 2, [[0.25]] * 2])


def test_a_column_that_sets_only_the_spread_is_selected():
    X, y, dates = panel(names=30)
    options = CLOCK | {"quantiles": LEVELS, "importance_repeats": 2, "n_top_features": 1}
    forest = QuantileRegressionForest(5, max_depth=4, min_samples_leaf=60)
    for fold in walk_forward(forest, pd.DataFrame(X, columns=[*"abc"]), y, dates, **options).folds:
        assert fold.columns.tolist() == [1]
        assert fold.importance.names == [*"abc"]
        assert fold.importance.pinball_rise_by_repeat.shape == (3, 2)


@pytest.mark.parametrize(
    "model",
    [
        QuantileRegressor(alpha=0),
        GradientBoostingRegressor(loss="quantile", n_estimators=3, max_depth=1),
        make_pipeline(HistGradientBoostingRegressor("quantile", max_iter=3, early_stopping=False)),
    ],
    ids=["linear", "boosting", "piped"],
)
def test_a_model_of_one_quantile_is_fitted_for_each_level(model):
    X, _, dates = panel()
    y = np.random.default_rng(1).uniform(size=len(X))
    options = CLOCK | {"quantiles": LEVELS, "calibration_dates": 0, "test_dates": 20}
    predicted = walk_forward(model, X, y, dates, **options).predicted[dates >= 40]
    assert predicted.mean(axis=0) == pytest.approx(LEVELS, abs=0.06)


def test_a_model_without_quantiles_is_refused():
    with pytest.raises(TypeError, match="this Ridge has neither"):
        walk_forward(Ridge(), *panel(), **CLOCK, quantiles=LEVELS)


def test_quantiles_never_cross_and_every_score_takes_them():
    X, y, dates = panel()
    y[dates > 55], X[dates == 45, 0] = nan, nan
    levels = np.arange(1, 20) / 20
    forest = QuantileRegressionForest(2, min_samples_leaf=2)
    predicted = walk_forward(forest, X, y, dates, **CLOCK, quantiles=levels).predicted
    kept = (dates >= 40) & (dates <= 55) & (dates != 45)
    assert (np.diff(predicted[kept]) >= 0).all()

    def scores(x, y, predicted, dates):
        bounds = predicted[:, 0], predicted[:, -1]
        return [
            qrf_ref.pinball_loss(y, predicted, levels),
            qrf_ref.calibration_curve(y, predicted, levels),
            qrf_ref.calibration_map(y, predicted, levels, 0.5),
            qrf_ref.crps(y, predicted),
            qrf_ref.crps(y, levels, np.abs(predicted)),
            qrf_ref.picp(y, *bounds),
            qrf_ref.pinaw(y, *bounds),
            qrf_ref.width_by_bin(x + 0 * y, *bounds),
            coverage_test(y, *bounds, dates, 0.9, horizon=3),
        ]

    whole = X[:, 1], y, predicted, dates
    assert_equal(scores(*whole), scores(*(each[kept] for each in whole)))


# Coverage


def alarms(months, dates, names, horizon, correlation, coverage=0.95, stress=1):
    """The p-values of a value at risk that is exactly right, unless there is stress."""
    rng, day = np.random.default_rng(0), np.arange(dates).repeat(names)
    bound, p_values = np.full(len(day), stats.norm.isf(coverage)), []
    for _ in range(months):
        market, own = (rng.normal(size=(dates + horizon, n)) for n in (1, names))
        level = (correlation**0.5 * market + (1 - correlation) ** 0.5 * own).cumsum(axis=0)
        y = stress * (level[horizon:] - level[:-horizon]).ravel() / horizon**0.5
        p_values.append(coverage_test(y, bound, None, day, coverage, horizon=horizon).p_value)
    return np.array(p_values)


@pytest.mark.parametrize(
    "shape",
    [(21, 20, 5, 0.3), (21, 50, 5, 0.6), (21, 20, 1, 0.3), (21, 1, 1, 0), (252, 20, 5, 0.3)],
)
def test_the_alarm_fires_at_its_stated_rate(shape):
    p_values = alarms(1000, *shape)
    assert np.mean(p_values < 0.05) == pytest.approx(0.05, abs=0.021)  # three standard errors
    assert np.mean(p_values < 0.01) < 0.02


def test_the_alarm_fires_when_volatility_doubles():
    assert np.mean(alarms(200, 21, 20, 5, 0.3, stress=2) < 0.05) > 0.8


@pytest.mark.parametrize("waves", [2, 3, 4, 5])
def test_the_p_value_is_students_on_the_slowest_cosines(waves):
    missed = np.arange(12) % 5 * 3 + (np.arange(12) < 6) * 8  # of 40 rows on each date
    y, day = 1.0 * (np.arange(40) < missed[:, None]).ravel(), np.arange(12).repeat(40)
    cosines = np.cos(np.pi * np.outer(np.arange(1, waves + 1), np.arange(12) + 0.5) / 12)
    variance = np.mean(2 * (cosines @ missed) ** 2) / 480**2
    covered = 1 - y.mean()
    error = np.sqrt(variance * 0.9 * 0.1 / (covered * (1 - covered)))
    result = coverage_test(y, None, 0 * y, day, 0.9, horizon={2: 6, 3: 4, 4: 3, 5: 1}[waves])
    assert_allclose(result, [covered, stats.t.cdf((covered - 0.9) / error, waves), error, 12])


def test_coverage_of_all_or_nothing_is_judged_and_too_few_dates_are_not():
    y, day = np.zeros(100), np.arange(100) // 5
    assert coverage_test(y, y + 1, None, day, 0.95, horizon=5).p_value < 0.001
    assert coverage_test(y, y, y, day, 0.95, horizon=5).p_value > 0.5
    with pytest.raises(ValueError, match=r"20 dates .* needs 22"):
        coverage_test(y, y, y, day, 0.95, horizon=11)


# Labels


def test_a_label_runs_from_the_close_of_the_trade_to_that_of_the_horizon():
    prices = [[1, 8], [2, 4], [4, nan], [3, 0], [8, 0], [6, 1]]
    expected = [[0.5, -1], [1, nan], [1, nan], [nan, nan], [nan, nan], [nan, nan]]
    assert_equal(forward_returns(prices, horizon=2), expected)
    assert_equal(forward_returns([1, 2, 3], horizon=1, lag=0), [1, 0.5, nan])


def test_labels_of_a_long_table_follow_the_calendar_and_not_the_rows():
    rows = [(30, "a", 6), (10, "b", 1), (10, "a", 2), (30, "b", 5), (20, "a", 3)]  # b skips 20
    dates, names, prices = zip(*rows, strict=True)
    assert_equal(forward_returns(prices, dates, names, horizon=1, lag=0), [nan, nan, 0.5, nan, 1])
    with pytest.raises(ValueError, match="same entries"):
        forward_returns(prices, dates, horizon=1)


@pytest.mark.parametrize("index", [[2, 1, 0], [0, 0, 1], [[0, 0, 1], [*"aba"]]])
def test_prices_whose_index_is_not_the_calendar_need_dates(index):
    with pytest.raises(ValueError, match="give dates"):
        forward_returns(pd.Series([1, 2, 3], index), horizon=1)


@pytest.mark.parametrize(("horizon", "lag"), [(5, 1), (1, 0), (2, 3)])
def test_no_training_label_holds_a_price_after_the_window_opens(horizon, lag):
    days = np.arange(20)
    (fold,) = qrf_ref.walk_forward_folds(days, 12, 8, horizon=horizon, lag=lag)
    labels = forward_returns(np.where(days <= 12, 1, nan), horizon=horizon, lag=lag)
    assert_equal(np.flatnonzero(labels == 0), fold.train)
