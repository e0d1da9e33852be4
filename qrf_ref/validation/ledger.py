"""What a forecast earns after trading costs (TREES §13 and C02).

Positions, returns and amounts traded are shares of the portfolio's value: 0.05 is 5%. Cash earns
nothing. The fee for borrowing a stock and the effect of a trade on its price are not modelled.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qrf_ref.support import inputs
from qrf_ref.support.arrays import Floats, Ints

DAYS_A_YEAR = 252


class Ledger(NamedTuple):
    """For each date: the return before costs, and what was bought plus sold at the close before."""

    dates: NDArray[Any]
    gross: Floats
    traded: Floats

    def net(self, basis_points: float) -> Floats:
        """Each date's return after paying `basis_points` (10 is 0.1%) on all that was traded."""
        return self.gross - self.traded * inputs.number(basis_points, "basis_points", 0) / 10_000

    def value(self, basis_points: float) -> Floats:
        """What 1 has grown to by each date, after costs. Once it is gone it stays 0."""
        with inputs.no_overflow("the value overflows float64: returns are shares, so 5% is 0.05"):
            return np.cumprod(np.maximum(1 + self.net(basis_points), 0), dtype=np.float64)

    def max_drawdown(self, basis_points: float) -> float:
        """The largest share of its value that the portfolio lost from a peak, or from its start."""
        value = self.value(basis_points)
        return float(1 - np.min(value / np.maximum.accumulate(np.maximum(value, 1))))

    def sharpe(self, basis_points: float, dates_a_year: float = DAYS_A_YEAR) -> float:
        """The yearly Sharpe ratio after costs. Returns that never vary have none, and give NaN."""
        net, dates = self.net(basis_points), inputs.positive(dates_a_year, "dates_a_year")
        if net.min() == net.max():
            return np.nan
        net /= np.abs(net).max()  # so that squaring neither overflows nor underflows
        return float(net.mean() / net.std(ddof=1) * np.sqrt(dates))

    def turnover(self, dates_a_year: float = DAYS_A_YEAR) -> float:
        """How many times its value the portfolio trades in a year."""
        return float(self.traded.mean() * inputs.positive(dates_a_year, "dates_a_year"))


def neutral_positions(predicted: ArrayLike, dates: ArrayLike) -> Floats:
    """Each date's forecasts less their mean, scaled so that the absolute positions add up to 1.

    predicted, dates: (rows,), in any order. NaN stays NaN. Equal forecasts hold nothing.
    """
    predicted = inputs.vector(predicted, "predicted", missing=True)
    known = ~np.isnan(predicted)
    date, values = inputs.date_codes(dates, len(predicted))[known], predicted[known]
    _, first, date = np.unique(date, return_index=True, return_inverse=True)
    with np.errstate(over="ignore", invalid="ignore"):
        # Measured from one of their own, equal forecasts are exactly 0. Their distances from a
        # rounded mean would be errors, which the scaling would blow up into a portfolio.
        values = values - values[first][date]
        centred = values - (np.bincount(date, values) / np.bincount(date))[date]
    total = np.bincount(date, np.abs(centred))[date]
    if not np.isfinite(total).all():
        raise ValueError("predicted is too large for float64 to sum: rescale it")
    positions = np.full(len(predicted), np.nan)
    positions[known] = centred / np.where(total > 0, total, 1)
    return positions


def backtest(
    positions: ArrayLike,
    returns: ArrayLike,
    dates: ArrayLike,
    names: ArrayLike,
    *,
    every: int = 1,
    lag: int = 1,
    missing_return: float | None = None,
) -> Ledger:
    """Trade to the positions of every `every`-th date, from the first date that has any.

    All four are (rows,), in any order, with at most one row for a name on a date.
    positions: what is wanted as of the row's close; negative is short. NaN, or no row, is not held.
    returns: from the close of the date before to the row's close. They are not the forward labels.

    A position of date k is traded at the close of date k + lag, so the first return that it earns
    is that of date k + lag + 1. Between trades, positions drift with prices. A name that is held on
    a date without its return is an error, unless `missing_return` says what it earned.
    """
    positions = inputs.vector(positions, "positions", missing=True)
    returns = inputs.vector(returns, "returns", len(positions), missing=True)
    if (returns < -1).any():
        raise ValueError(f"returns must be at least -1 (5% is 0.05), not {np.nanmin(returns):g}")
    every, delay = inputs.integer(every, "every", 1), inputs.integer(lag, "lag", 0) + 1
    fill = np.nan if missing_return is None else inputs.number(missing_return, "missing_return", -1)
    date = inputs.date_codes(dates, len(positions))
    all_names, name = numbered_names(names, len(positions))
    rows_of = _rows_by_date(date, name, len(all_names))
    all_dates = np.ravel(dates)[[rows[0] for rows in rows_of]]
    start = int(date[~np.isnan(positions)].min(initial=len(rows_of))) + delay
    if start >= len(rows_of):
        raise ValueError(f"positions has no value with lag + 1 = {delay} later dates to earn on")

    def by_name(values: Floats, day: int, default: float) -> Floats:
        spread = np.full(len(all_names), np.nan)
        spread[name[rows_of[day]]] = values[rows_of[day]]
        return np.where(np.isnan(spread), default, spread)

    held, gross, traded = np.zeros(len(all_names)), [], []
    with inputs.no_overflow("positions or returns are too large for float64: 5% is 0.05"):
        for day in range(start, len(rows_of)):
            wanted = held if (day - start) % every else by_name(positions, day - delay, 0)
            earned = np.where(wanted == 0, 0, by_name(returns, day, fill))
            if np.isnan(earned).any():
                raise ValueError(
                    f"returns has no value for {all_names[np.isnan(earned)][0]} on date "
                    f"{all_dates[day]}, when it is held: give one, or set missing_return"
                )
            traded.append(np.abs(wanted - held).sum())
            gross.append((wanted * earned).sum())
            if gross[-1] <= -1:
                raise ValueError(
                    f"the portfolio loses all its value on date {all_dates[day]}: "
                    "positions are shares of that value, so 5% is 0.05"
                )
            held = wanted * (1 + earned) / (1 + gross[-1])
    return Ledger(all_dates[start:], np.array(gross), np.array(traded))


def numbered_names(names: ArrayLike, n_rows: int) -> tuple[NDArray[Any], Ints]:
    """The distinct names, and each row's place among them."""
    try:
        array = np.asarray(names)
        if array.shape not in ((n_rows,), (n_rows, 1)):
            raise ValueError(f"it has shape {array.shape}")
        if (np.not_equal(array, array) | np.equal(array, np.array(None))).any():
            raise ValueError("a name is missing")
        return np.unique(array.ravel(), return_inverse=True)
    except (TypeError, ValueError) as error:
        raise ValueError(f"names must be {n_rows} strings or integers: {error}") from None


def _rows_by_date(date: Ints, name: Ints, n_names: int) -> list[Ints]:
    cell = date * n_names + name
    order = np.argsort(cell, kind="stable")
    if (twice := np.flatnonzero(np.diff(cell[order]) == 0)).size:
        first, second = order[twice[0] :][:2]
        raise ValueError(f"rows {first} and {second} have the same entries in dates and names")
    return np.split(order, np.cumsum(np.bincount(date))[:-1])
