"""Forward returns as labels, on the clock that `walk_forward` keeps (DAT-label-clock, TREES §9)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref.support import inputs
from qrf_ref.support.arrays import Floats, Ints
from qrf_ref.validation.ledger import numbered_names


def forward_returns(
    prices: ArrayLike,
    dates: ArrayLike | None = None,
    names: ArrayLike | None = None,
    *,
    horizon: int,
    lag: int = 1,
) -> Floats:
    """The return from the close `lag` dates after each price to the close `horizon` dates later.

    prices: (dates,) or (dates, names), oldest first; or, with `dates` and `names`, (rows,) in any
    order. The result has the same shape, with NaN where either price is missing or still to come.
    Give `walk_forward` the same horizon and lag.
    """
    table = inputs.floats(prices, "prices", missing=True)
    if table.ndim not in (1, 2) or not table.size:
        raise ValueError(f"prices must have shape (rows,) or (dates, names), not {table.shape}")
    if (table < 0).any():
        raise ValueError("prices must not be negative: give prices, not returns")
    lag, horizon = inputs.integer(lag, "lag"), inputs.integer(horizon, "horizon", 1)
    cell, n_names = _cells(prices, len(table), dates, names)
    order = cell.argsort()
    ordered = cell[order]
    if (ordered[1:] == ordered[:-1]).any():
        raise ValueError("two prices have the same entries in dates and names")

    def later(steps: int) -> Floats:
        wanted = cell + min(steps, len(cell)) * n_names
        found = order[ordered.searchsorted(wanted).clip(max=len(cell) - 1)]
        return np.where(cell[found] == wanted, table[found].T, np.nan).T

    bought, sold = later(lag), later(lag + horizon)
    with inputs.no_overflow("prices are too far apart for their ratio to fit in float64"):
        return sold / np.where(bought > 0, bought, np.nan) - 1


def _cells(prices: Any, n_rows: int, dates: Any, names: Any) -> tuple[Ints, int]:
    """Each row's place in a table with a line for each date, and the width of that table."""
    if dates is None:
        index = prices.index if hasattr(prices, "iloc") else None
        in_order = index is None or (
            index.nlevels == 1 and index.is_monotonic_increasing and index.is_unique
        )
        if names is not None or not in_order:
            raise ValueError("give dates, unless prices has one row for each date, oldest first")
        return np.arange(n_rows), 1
    step = inputs.date_codes(dates, n_rows)
    if names is None:
        return step, 1
    distinct, name = numbered_names(names, n_rows)
    return step * len(distinct) + name, len(distinct)
