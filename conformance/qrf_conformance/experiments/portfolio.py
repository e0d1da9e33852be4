"""TREES C02: a dollar-neutral portfolio of the forecasts, and what it earns after costs."""

from typing import NamedTuple

import numpy as np

from qrf_conformance.experiments.panel import HORIZON, LAG
from qrf_ref.support.arrays import Floats

DAYS_A_YEAR = 252


class Ledger(NamedTuple):
    """For each day held: its return before costs, and what was traded at the close before it.

    Both are shares of the portfolio's value. Buying and selling both count as trading.
    """

    gross: Floats
    traded: Floats

    def net(self, basis_points: float) -> Floats:
        return self.gross - self.traded * basis_points / 10_000

    def sharpe(self, basis_points: float) -> float:
        """The yearly Sharpe ratio after a one-way cost; NaN for a portfolio that holds nothing."""
        net = self.net(basis_points)
        if not net.any():
            return np.nan
        return float(net.mean() / net.std(ddof=1) * np.sqrt(DAYS_A_YEAR))

    def turnover(self) -> float:
        """How many times its value the portfolio trades in a year."""
        return float(self.traded.mean() * DAYS_A_YEAR)


def target_weights(forecast: Floats) -> Floats:
    """One day's forecasts less their mean, scaled so that the absolute weights add up to 1.

    An asset without a forecast is not held. Equal forecasts hold nothing: their distances from
    their mean are rounding errors, which the scaling would blow up into a portfolio.
    """
    known = forecast[~np.isnan(forecast)]
    if not known.size or known.min() == known.max():
        return np.zeros(len(forecast))
    centred: Floats = np.nan_to_num(forecast - known.mean())
    return centred / float(np.abs(centred).sum())


def trade(forecasts: Floats, returns: Floats, every: int = HORIZON) -> Ledger:
    """Rebalance on every `every`-th day from the first with a forecast. Both are (days, assets).

    The forecast of day k is traded at the close of day k + 1, so the first return that it earns is
    returns[k + 2]. Between trades the weights drift with prices.
    """
    first = int(np.flatnonzero(~np.isnan(forecasts).all(axis=1))[0])
    weights = np.zeros(returns.shape[1])
    gross, traded = [], []
    for held, earned in enumerate(returns[first + LAG + 1 :]):
        wanted = weights if held % every else target_weights(forecasts[first + held])
        traded.append(np.abs(wanted - weights).sum())
        gross.append(wanted @ earned)
        weights = wanted * (1 + earned) / (1 + gross[-1])
    return Ledger(np.array(gross), np.array(traded))
