"""TREES §8.5: a daily panel of assets whose expected returns follow three slow characteristics.

Day k ends with its close. The features of day k are known at that close, a trade on them is made at
the close of day k + 1, and their label is the return from there to the close of day k + 6.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from qrf_conformance.core.arrays import reals
from qrf_ref.support.arrays import Floats, Ints

LAG, HORIZON = 1, 5
MAIN_LOADING, STRONG_LOADING = 0.0004, 0.002
PERSISTENCE = 0.98
OWN_SD = 0.02
# TREES has a market shock and unequal betas, but gives no sizes. With these, the variance of a
# label is near the 0.0025 that its test errors show (§12.1).
MARKET_SD, BETAS = 0.01, (0.5, 1.5)

SIGNAL_NAMES = ("q1", "q2", "q3")
PRICE_NAMES = ("rev_5", "mom_60_5", "vol_20")
NOISE_COLUMNS = 20
SIGNAL, NOISE, PRICE = slice(3), slice(3, -3), slice(-3, None)

Signal = Callable[[Floats, Floats, Floats], Floats]


class Panel(NamedTuple):
    """features (days, assets, columns); labels and returns (days, assets). NaN is unknown.

    returns[k] runs from the close of day k − 1 to the close of day k.
    """

    features: Floats
    labels: Floats
    returns: Floats

    def rows(self, stride: int) -> tuple[Floats, Floats, Ints]:
        """X, y and the day, with a row for each asset on every `stride`-th day."""
        n_days, n_assets, n_columns = self.features.shape
        days = np.repeat(np.arange(0, n_days, stride), n_assets)
        return self.features[::stride].reshape(-1, n_columns), self.labels[::stride].ravel(), days


def interaction(q1: Floats, q2: Floats, q3: Floats) -> Floats:
    """q1 counts only where q2 is positive, and q3 counts at both ends."""
    return reals(q1 * (q2 > 0) + 0.8 * (np.abs(q3) - np.sqrt(2 / np.pi)))


def linear(q1: Floats, q2: Floats, q3: Floats) -> Floats:
    return q1 + 0.5 * q2 + 0.25 * q3


def simulate(
    rng: Generator,
    signal: Signal,
    loading: float | Floats,
    n_days: int,
    n_assets: int,
    n_noise: int = NOISE_COLUMNS,
) -> Panel:
    """A day's return is loading × the signal of the day before + beta × market + own shock.

    loading: one number, or one for each day.
    """
    traits = rng.normal(size=(n_days, n_assets, len(SIGNAL_NAMES) + n_noise))
    for day in range(1, n_days):  # AR(1), standard normal on every day
        traits[day] = PERSISTENCE * traits[day - 1] + np.sqrt(1 - PERSISTENCE**2) * traits[day]
    returns = rng.normal(0, MARKET_SD, (n_days, 1)) * rng.uniform(*BETAS, n_assets)
    returns += rng.normal(0, OWN_SD, returns.shape)
    loadings = np.broadcast_to(loading, n_days)[1:, None]
    returns[1:] += loadings * signal(*np.moveaxis(traits[:-1, :, SIGNAL], -1, 0))
    return from_returns(traits, returns)


def from_returns(traits: Floats, returns: Floats) -> Panel:
    """Add the price features, which look only back, and the labels, which look only ahead."""
    n_days, margin = len(returns), 60
    close = np.pad(
        np.cumprod(1 + returns, axis=0), [(margin, margin), (0, 0)], constant_values=np.nan
    )

    def change(start: int, end: int) -> Floats:
        """For every day k, the return from the close of day k + start to that of day k + end."""
        ratio: Floats = close[margin + end :][:n_days] / close[margin + start :][:n_days]
        return ratio - 1

    volatility = np.full(returns.shape, np.nan)
    volatility[19:] = sliding_window_view(returns, 20, axis=0).std(axis=-1, ddof=1)
    features = np.dstack([traits, -change(-5, 0), change(-60, -5), volatility])
    return Panel(features, change(LAG, LAG + HORIZON), returns)
