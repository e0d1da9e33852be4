"""The ledger against exact arithmetic, and against seeing the future."""

import math
from fractions import Fraction as F

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qrf_conformance.experiments.portfolio import target_weights, trade

NONE = [np.nan] * 3


def test_small_ledger_in_fractions():
    forecasts = np.array([NONE, [3, 2, 1], [9, -9, 0], [0, 0, 3], NONE, NONE])
    returns = np.array([[0.5, 0, 0]] * 3 + [[0.1, 0.3, -0.1], [0, 0.2, 0.2], [0.2, 0, 0.1]])
    # Day 1's forecast buys (1/2, 0, −1/2) at close 2 and earns 1/10 on day 3.
    # That drifts to (1/2, 0, −9/22), which loses 9/110 on day 4 and drifts to (55, 0, −54)/101.
    # Day 3's forecast then buys (−1/4, −1/4, 1/2), which earns nothing on day 5.
    gross = [F(1, 10), F(-9, 110), F(0)]
    traded = [F(1), F(0), F(55, 101) + F(1, 4) + F(1, 4) + F(1, 2) + F(54, 101)]
    ledger = trade(forecasts, returns, every=2)
    assert ledger.gross == pytest.approx(gross, abs=1e-15)
    assert ledger.traded == pytest.approx(traded, abs=1e-15)
    assert ledger.turnover() == pytest.approx(sum(traded) / 3 * 252, rel=1e-14)
    for basis_points, cost in ((0, 0), (10, F(1, 1000)), (20, F(1, 500))):
        net = [earned - cost * amount for earned, amount in zip(gross, traded, strict=True)]
        mean = sum(net) / 3
        variance = sum((day - mean) ** 2 for day in net) / 2
        assert ledger.net(basis_points) == pytest.approx(net, abs=1e-15)
        assert ledger.sharpe(basis_points) == pytest.approx(mean * math.sqrt(252 / variance))


def test_an_asset_without_a_forecast_is_not_held():
    assert_allclose(target_weights(np.array([1, np.nan, 2, 6])), [-1 / 3, 0, -1 / 6, 1 / 2])
    assert_array_equal(target_weights(np.array(NONE)), [0, 0, 0])


def test_equal_forecasts_hold_nothing_even_if_their_mean_is_rounded():
    forecasts = np.full((20, 3), 0.1)
    assert forecasts[0].mean() != 0.1
    ledger = trade(forecasts, np.random.default_rng(0).normal(0, 0.02, (20, 3)))
    assert ledger.turnover() == 0
    assert math.isnan(ledger.sharpe(10))


@pytest.mark.parametrize(("ahead", "profits"), [(0, False), (1, False), (2, True)])
def test_knowing_returns_up_to_the_trade_earns_nothing(ahead, profits):
    returns = np.random.default_rng(0).normal(0, 0.02, (2520, 10))
    sharpe = trade(np.roll(returns, -ahead, axis=0), returns, every=1).sharpe(0)
    assert sharpe > 20 if profits else abs(sharpe) < 1.3  # chance gives an sd of 1/√10


@pytest.mark.parametrize("day", [5, 10, 15])
def test_a_forecast_first_matters_two_days_later(day):
    forecasts, returns = np.random.default_rng(1).normal(0, 0.02, (2, 30, 4))
    before = trade(forecasts, returns)
    forecasts[day:] *= -1
    changed = before.gross != trade(forecasts, returns).gross
    assert np.arange(2, 30)[changed][0] == day + 2
