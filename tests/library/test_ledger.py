"""The ledger against exact arithmetic, against seeing the future, and on bad input."""

import math
from fractions import Fraction as F

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qrf_ref import Ledger, backtest, neutral_positions

NAN = np.nan
NONE = [NAN] * 3


def as_rows(forecasts, returns):
    """Tables of (days, names) as the arguments of backtest."""
    dates, names = np.indices(np.shape(returns)).reshape(2, -1)
    return neutral_positions(np.ravel(forecasts), dates), np.ravel(returns), dates, names


def test_small_ledger_in_fractions():
    forecasts = [NONE, [3, 2, 1], [9, -9, 0], [0, 0, 3], NONE, NONE]
    returns = [[0.5, 0, 0]] * 3 + [[0.1, 0.3, -0.1], [0, 0.2, 0.2], [0.2, 0, 0.1]]
    # Day 1's forecast buys (1/2, 0, −1/2) at close 2 and earns 1/10 on day 3.
    # That drifts to (1/2, 0, −9/22), which loses 9/110 on day 4 and drifts to (55, 0, −54)/101.
    # Day 3's forecast then buys (−1/4, −1/4, 1/2), which earns nothing on day 5.
    gross = [F(1, 10), F(-9, 110), F(0)]
    traded = [F(1), F(0), F(55, 101) + F(1, 4) + F(1, 4) + F(1, 2) + F(54, 101)]
    ledger = backtest(*as_rows(forecasts, returns), every=2)
    assert ledger.dates.tolist() == [3, 4, 5]
    assert ledger.gross == pytest.approx(gross, abs=1e-15)
    assert ledger.traded == pytest.approx(traded, abs=1e-15)
    assert ledger.turnover() == pytest.approx(sum(traded) / 3 * 252, rel=1e-14)
    assert ledger.turnover(dates_a_year=12) == pytest.approx(sum(traded) * 4, rel=1e-14)
    for basis_points, cost in ((0, 0), (10, F(1, 1000)), (20, F(1, 500))):
        net = [earned - cost * amount for earned, amount in zip(gross, traded, strict=True)]
        mean = sum(net) / 3
        variance = sum((day - mean) ** 2 for day in net) / 2
        assert ledger.net(basis_points) == pytest.approx(net, abs=1e-15)
        assert ledger.sharpe(basis_points) == pytest.approx(mean * math.sqrt(252 / variance))
        assert ledger.sharpe(basis_points, 12) == pytest.approx(mean * math.sqrt(12 / variance))
        assert ledger.max_drawdown(basis_points) == pytest.approx(1 - (1 + net[1]) * (1 + net[2]))


@pytest.mark.parametrize(
    ("gross", "value", "drawdown"),
    [
        ([1, 0.5], [2, 3], 0),
        ([-0.25, 1], [0.75, 1.5], 0.25),  # the start is a peak
        ([1, -0.5, 0.5, -0.5, 7], [2, 1, 1.5, 0.75, 6], 0.625),  # across a partial recovery
        ([-1.5, -3], [0, 0], 1),
    ],
)
def test_drawdown(gross, value, drawdown):
    ledger = Ledger(np.arange(len(gross)), np.array(gross), np.zeros(len(gross)))
    assert ledger.value(0).tolist() == value
    assert ledger.max_drawdown(0) == drawdown


def test_buying_and_holding_ends_at_the_mean_of_the_prices():
    returns = np.random.default_rng(0).normal(0, 0.02, (50, 4))
    _, *rest = as_rows(returns, returns)
    ledger = backtest(np.full(200, 0.25), *rest, every=50, lag=0)
    assert_allclose(ledger.value(0), np.cumprod(1 + returns[1:], axis=0).mean(axis=1), rtol=1e-13)
    assert ledger.traded.tolist() == [1] + [0] * 48


def test_rows_may_come_in_any_order_with_gaps_and_real_labels():
    rows = [
        (NAN, 0.5, "2024-01-08", "B"),
        (0.5, NAN, "2024-01-04", "A"),
        (-0.25, NAN, "2024-01-05", "B"),  # B is listed; A has no position, so it is sold
        (NAN, 0.5, "2024-01-05", "A"),
    ]
    ledger = backtest(*zip(*rows, strict=True), lag=0)
    assert ledger.dates.tolist() == ["2024-01-05", "2024-01-08"]
    assert ledger.gross.tolist() == [0.25, -0.125]
    assert ledger.traded == pytest.approx([0.5, 0.75 / 1.25 + 0.25])


def test_a_held_name_needs_its_return():
    rows = [0.5, 0.5, NAN], [0, 0, 0.25], [1, 1, 2], ["A", "B", "A"]
    with pytest.raises(ValueError, match="no value for B on date 2"):
        backtest(*rows, lag=0)
    assert backtest(*rows, lag=0, missing_return=-0.5).gross.tolist() == [-0.125]


def test_a_row_without_a_forecast_has_no_position():
    positions = neutral_positions([1, NAN, 5, 2, 6, NAN], [0, 0, 1, 0, 0, 2])
    assert_allclose(positions, [-1 / 3, NAN, 0, -1 / 6, 1 / 2, NAN])
    assert_array_equal(neutral_positions(NONE, [0, 0, 0]), NONE)


def test_equal_forecasts_hold_nothing_even_if_their_mean_is_rounded():
    forecasts = np.full((20, 3), 0.1)
    assert forecasts[0].mean() != 0.1
    ledger = backtest(*as_rows(forecasts, np.random.default_rng(0).normal(0, 0.02, (20, 3))))
    assert ledger.turnover() == ledger.max_drawdown(10) == 0
    assert math.isnan(ledger.sharpe(10))


@pytest.mark.parametrize(("ahead", "profits"), [(0, False), (1, False), (2, True)])
def test_knowing_returns_up_to_the_trade_earns_nothing(ahead, profits):
    returns = np.random.default_rng(0).normal(0, 0.02, (2520, 10))
    sharpe = backtest(*as_rows(np.roll(returns, -ahead, axis=0), returns)).sharpe(0)
    assert sharpe > 20 if profits else abs(sharpe) < 1.3  # chance gives an sd of 1/√10


@pytest.mark.parametrize(("day", "lag"), [(5, 1), (10, 0), (15, 3)])
def test_a_forecast_first_matters_the_day_after_its_trade(day, lag):
    forecasts, returns = np.random.default_rng(1).normal(0, 0.02, (2, 30, 4))
    before = backtest(*as_rows(forecasts, returns), every=5, lag=lag)
    forecasts[day:] *= -1
    after = backtest(*as_rows(forecasts, returns), every=5, lag=lag)
    assert before.dates[before.gross != after.gross][0] == day + lag + 1


GOOD = {"positions": [1, 1, 1], "returns": [0, 0, -0.5], "dates": [1, 2, 3], "names": ["A"] * 3}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"positions": [1, np.inf, 1]}, "positions must be finite"),
        ({"positions": NONE}, "positions has no value"),
        ({"positions": [2, 2, 2]}, "loses all its value on date 3"),
        ({"positions": [1e308] * 3, "returns": [9, 9, 9]}, "too large"),
        ({"returns": [0, 0]}, "returns has 2 values"),
        ({"returns": [0, 0, -5]}, "5% is 0.05"),
        ({"dates": [1, 3, 1]}, "rows 0 and 2 have the same"),
        ({"names": ["A", "A"]}, "names must be 3"),
        ({"names": ["A", None, "A"]}, "a name is missing"),
        ({"names": [1, NAN, 1]}, "a name is missing"),
        ({"every": 0}, "every must be at least 1"),
        ({"lag": -1}, "lag must be at least 0"),
        ({"lag": 2}, "3 later dates"),
        ({"missing_return": -2}, "missing_return must be at least -1"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        backtest(**GOOD | change)


def test_bad_costs_and_forecasts():
    with pytest.raises(ValueError, match="basis_points must be at least 0"):
        backtest(**GOOD).sharpe(-1)
    with pytest.raises(ValueError, match="predicted is too large"):
        neutral_positions([0, 1e308, 1e308], [1, 1, 1])
