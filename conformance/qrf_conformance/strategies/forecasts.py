"""Forecasts to score, calibrate and tune. Small ones are quarters, so ties and zeros are common."""

import math
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator

from qrf_conformance.core.arrays import Floats

QUARTERS = (0, 1, -1, 0.5, -0.5, 0.25, 0.75, 2, -2)
WITH_GAPS = (*QUARTERS, math.nan, math.nan)
WEIGHTS = (1, 0, 2, 3, 0.5)
LEVELS = (0.5, 0, 1, 0.25, 0.75, 0.125, 0.9)
SIZES = (67, 1031, 66_001)  # just past a vector width, a block, and a 16-bit index
SCALES = (2.0**600, 2.0**-600)  # squares overflow, or vanish


def decimals(rng: Generator, *shape: int, missing: float = 0) -> Floats:
    """Normal values in hundredths: they tie, and binary does not hold them exactly."""
    return np.where(rng.random(shape) < missing, np.nan, rng.normal(size=shape).round(2))


def tables(*shape: int, of: tuple[float, ...] = QUARTERS) -> st.SearchStrategy[Floats]:
    """Arrays of one shape, with entries from a few values."""
    size = math.prod(shape)
    # One draw for the whole table costs far less than one for each entry.
    return st.binary(min_size=size, max_size=size).map(
        lambda data: np.array([of[byte % len(of)] for byte in data], float).reshape(shape)
    )


@st.composite
def weight_tables(draw: st.DrawFn, *shape: int) -> Floats:
    """Weights with zeros among them, though never all along the last axis."""
    weights = draw(tables(*shape, of=WEIGHTS))
    weights[..., 0] += ~weights.any(axis=-1)
    return weights


@st.composite
def quantile_forecasts(draw: st.DrawFn) -> tuple[Floats, Floats, Floats]:
    """y, predicted and quantiles; the levels are unordered, and sometimes a single number."""
    n_rows, shape = draw(st.integers(1, 6)), draw(st.sampled_from([(), (1,), (2,), (3,)]))
    return draw(tables(n_rows)), draw(tables(n_rows, *shape)), draw(tables(*shape, of=LEVELS))


@st.composite
def sample_forecasts(draw: st.DrawFn) -> tuple[Floats, Floats, Floats | None]:
    """y, values and weights; the last two each for every row, or shared."""
    n_rows, size = draw(st.integers(1, 4)), draw(st.integers(1, 5))
    shapes = st.sampled_from([(size,), (n_rows, size)])
    weights = draw(weight_tables(*draw(shapes))) if draw(st.integers(0, 3)) else None
    return draw(tables(n_rows)), draw(tables(*draw(shapes))), weights


@st.composite
def interval_forecasts(draw: st.DrawFn) -> tuple[Floats, Floats, Floats]:
    """y, which is not constant, and bounds that may touch."""
    n_rows = draw(st.integers(2, 8))
    y, (lower, upper) = draw(tables(n_rows)), np.sort(draw(tables(2, n_rows)), axis=0)
    y[0] += np.ptp(y) == 0
    return y, lower, upper


@st.composite
def dated_forecasts(draw: st.DrawFn) -> tuple[Floats, Floats, Any]:
    """y and predicted with missing values, and up to three dates in any order."""
    n_rows = draw(st.integers(1, 14))
    y, predicted = draw(tables(2, n_rows, of=WITH_GAPS))
    return y, predicted, draw(tables(n_rows, of=(9, 9, 9, 10, 10, -3))).astype(np.int64)


@st.composite
def series(draw: st.DrawFn) -> tuple[Floats, int]:
    """A series with gaps, and a number of lags that it allows."""
    length = draw(st.integers(1, 10))
    return draw(tables(length, of=WITH_GAPS)), draw(st.integers(0, length - 1))


@st.composite
def calibration_sets(draw: st.DrawFn) -> tuple[Floats, Floats, Floats, Floats]:
    """y, predictions that do not cross, their grid, and sixteenths that the rows can vouch for."""
    n_rows = draw(st.integers(1, 12))
    grid = np.unique(draw(tables(draw(st.integers(1, 6)), of=LEVELS)))
    wanted = tuple(k / 16 for k in range(16) if 16 <= k * (n_rows + 1) <= 16 * n_rows)
    predicted = np.sort(draw(tables(n_rows, len(grid))), axis=1)
    return draw(tables(n_rows)), predicted, grid, draw(tables(3, of=wanted))


@st.composite
def neighbourhoods(draw: st.DrawFn) -> tuple[Floats, Floats, Floats, int]:
    """weights, X_train, X and k."""
    n_queries, n_rows, n_features = (draw(st.integers(1, most)) for most in (2, 8, 3))
    X_train, X = draw(tables(n_rows, n_features)), draw(tables(n_queries, n_features))
    return draw(weight_tables(n_queries, n_rows)), X_train, X, draw(st.integers(1, 4))
