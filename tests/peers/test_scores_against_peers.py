"""The scores, the calibration map and the folds agree with other libraries."""

import numpy as np
import pandas as pd
import pytest
import scoringrules
from scipy import stats
from sklearn import metrics
from sklearn.isotonic import isotonic_regression
from sklearn.model_selection import TimeSeriesSplit
from statsmodels.regression.linear_model import OLS

import qrf_ref

RNG = np.random.default_rng(0)
Y, FORECAST = RNG.standard_t(3, (2, 600)).round(1)
TABLE, WEIGHTS = np.sort(RNG.normal(size=(600, 19)).round(1)), RNG.integers(0, 4, (600, 19))
LEVELS = np.arange(1, 20) / 20
DATES = RNG.integers(20, size=600)


def same(expected):
    return pytest.approx(expected, rel=1e-11, abs=1e-14)


def test_pinball_loss():
    losses = [
        metrics.mean_pinball_loss(Y, q, alpha=a) for q, a in zip(TABLE.T, LEVELS, strict=True)
    ]
    loss = qrf_ref.pinball_loss(Y, TABLE, LEVELS)
    assert loss == same(np.mean(losses))
    assert loss == same(
        scoringrules.quantile_score(Y[:, None], TABLE, LEVELS, backend="numpy").mean()
    )


@pytest.mark.parametrize("values", [TABLE[:, ::-1], FORECAST[:19]], ids=["own", "shared"])
@pytest.mark.parametrize("weights", [None, WEIGHTS, WEIGHTS[0]], ids=["equal", "own", "shared"])
def test_crps(values, weights):
    members, shares, _ = np.broadcast_arrays(values, 1.0 if weights is None else weights, TABLE)
    shares = shares / shares.sum(axis=1, keepdims=True)
    theirs = scoringrules.crps_ensemble(Y, members, ens_w=shares, estimator="nrg", backend="numpy")
    assert qrf_ref.crps(Y, values, weights) == same(theirs.mean())


def test_picp_and_pinaw_make_up_the_interval_score():
    lower, upper = TABLE[:, 0], TABLE[:, -1]
    scores = scoringrules.interval_score(Y, lower, upper, 0.1, backend="numpy")
    assert qrf_ref.picp(Y, lower, upper) == same(np.isclose(scores, upper - lower).mean())
    widths = scoringrules.interval_score(lower, lower, upper, 0.1, backend="numpy")
    assert qrf_ref.pinaw(Y, lower, upper) * np.ptp(Y) == same(widths.mean())


def test_calibration_curve():
    theirs = [stats.ecdf(Y - column).cdf.evaluate(0) for column in TABLE.T]
    assert qrf_ref.calibration_curve(Y, TABLE, LEVELS).observed == same(np.array(theirs))


def test_width_by_bin():
    x, widths = np.arange(600) % 13, pd.Series(TABLE[:, -1] - TABLE[:, 0])  # rows on every edge
    theirs = widths.groupby(pd.cut(x, 4), observed=False)
    ours = qrf_ref.width_by_bin(x, TABLE[:, 0], TABLE[:, -1])
    assert ours.n_rows.tolist() == theirs.size().tolist()
    assert ours.width == same(theirs.mean().to_numpy())


def test_r2():
    assert qrf_ref.out_of_sample_r2(Y, FORECAST, Y.mean()) == same(metrics.r2_score(Y, FORECAST))
    ratio = metrics.mean_squared_error(Y, FORECAST) / metrics.mean_squared_error(Y, 0 * Y)
    assert qrf_ref.out_of_sample_r2(Y, FORECAST, 0) == same(1 - ratio)


def test_rank_ic_with_ties_and_missing_rows():
    y = np.where(np.arange(600) % 7, Y, np.nan)
    days = [date == DATES for date in range(20)]
    theirs = [
        stats.spearmanr(y[rows], FORECAST[rows], nan_policy="omit").statistic for rows in days
    ]
    assert qrf_ref.rank_ic(y, FORECAST, DATES) == same(np.array(theirs))


@pytest.mark.parametrize("lags", [0, 4, 30])
@pytest.mark.parametrize("present", [DATES >= 0, DATES > 3], ids=["whole", "gaps"])
def test_newey_west_t(lags, present):
    """Regressing on an indicator of presence keeps the gaps in place."""
    series = Y + np.roll(Y, 1) + 0.3
    fit = OLS(series * present, present.astype(float)).fit(
        cov_type="HAC", cov_kwds={"maxlags": lags}
    )
    assert qrf_ref.newey_west_t(np.where(present, series, np.nan), lags) == same(fit.tvalues[0])


def test_the_calibration_map_inverts_the_isotonic_regression():
    curve = isotonic_regression(qrf_ref.calibration_curve(Y, TABLE, LEVELS).observed)
    wanted = np.arange(120, 481, 7)  # as ranks
    levels, shifts = qrf_ref.calibration_map(Y, TABLE, LEVELS, wanted / 601)
    assert levels.tolist() == LEVELS[np.searchsorted(curve, wanted / 600 - 1e-9)].tolist()
    assert not shifts.any()


def test_folds_of_a_single_series():
    theirs = TimeSeriesSplit(n_splits=3, test_size=10, gap=5).split(np.arange(70))
    ours = qrf_ref.walk_forward_folds(np.arange(70), 40, 10, horizon=5, lag=1)
    np.testing.assert_equal([tuple(fold) for fold in ours], list(theirs))
