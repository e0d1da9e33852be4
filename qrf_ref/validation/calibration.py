"""Calibration: ask a forest for the levels that really give the coverage you want.

The rules are in spec/calibration.md.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref.estimators import QuantileRegressionForest
from qrf_ref.reference import SLACK
from qrf_ref.support import arrays, inputs
from qrf_ref.support.arrays import Floats, Ints
from qrf_ref.validation.scores import quantile_forecast

Validation = tuple[ArrayLike, ArrayLike]

# The levels at which a forest is measured: 0 to 1, closest together in the tails.
GRID = np.sin(np.linspace(0, np.pi / 2, 201)) ** 2


class Calibration(NamedTuple):
    """For each level wanted: the level to ask the model for, and a shift to add to its answer."""

    levels: Floats
    shifts: Floats


def calibrated_interval(
    forest: QuantileRegressionForest,
    X: ArrayLike,
    coverage: float = 0.9,
    *,
    validation: Validation | None = None,
) -> tuple[Floats, Floats]:
    """CAL-coverage: lower and upper bounds, (rows,) each, to hold this share of new targets.

    The two tails are calibrated separately, as by `calibrated_quantiles`.
    """
    bounds = calibrated_quantiles(forest, X, central_levels(coverage), validation=validation)
    return bounds[:, 0], bounds[:, 1]


def calibrated_quantiles(
    forest: QuantileRegressionForest,
    X: ArrayLike,
    quantiles: ArrayLike,
    *,
    validation: Validation | None = None,
) -> Floats:
    """CAL-coverage: what forest.predict(X, quantiles) gives, but calibrated. They never cross."""
    levels, shifts = fit_calibration(forest, quantiles, validation=validation)
    calibrated = forest.predict(X, levels) + shifts
    return calibrated if np.ndim(quantiles) else calibrated[:, 0]


def fit_calibration(
    forest: QuantileRegressionForest, quantiles: ArrayLike, *, validation: Validation | None = None
) -> Calibration:
    """CAL-coverage: calibrate once, then use forest.predict(X, levels) + shifts as often as needed.

    validation: (X, y) of rows that the forest was not fitted on. Without it, each training row is
    predicted out of bag. Rows that the forest has no answer for are left out.
    """
    if not isinstance(forest, QuantileRegressionForest):
        raise TypeError(
            f"forest must be a QuantileRegressionForest, not {type(forest).__name__}; "
            "calibration_map takes the predictions of any other model"
        )
    inputs.levels(quantiles)
    if validation is None:
        predicted, y = forest.predict_oob(GRID), forest.y_train_
        used = forest.sample_weight_ > 0
    else:
        if not isinstance(validation, tuple | list) or len(validation) != 2:
            raise TypeError("validation must be a pair: (X, y)")
        predicted = forest.predict(validation[0], GRID)
        y = inputs.vector(validation[1], "the y of validation", len(predicted))
        _refuse_training_rows(forest, validation[0], y)
        used = np.ones(len(y), bool)
    used &= ~np.isnan(predicted[:, 0])
    if not used.any():
        raise ValueError("the forest has no row to calibrate on: bootstrap it, or give validation")
    return calibration_map(y[used], predicted[used], GRID, quantiles)


def calibration_map(
    y: ArrayLike, predicted: ArrayLike, grid: ArrayLike, quantiles: ArrayLike
) -> Calibration:
    """CAL-inverse-map, CAL-shift: invert the calibration curve at each level in `quantiles`.

    y: (rows,), unseen by the model. predicted: (rows, grid), its quantiles at the ascending levels
    `grid`. A level wanted is a number of targets to reach (CAL-rank); ask for the first grid level
    that reaches as many. At either end of the grid the level can move no further, so the
    prediction itself is shifted, just far enough.
    """
    y, predicted, grid = quantile_forecast(y, predicted, inputs.levels(grid, "grid"))
    if (grid[1:] <= grid[:-1]).any():
        raise ValueError("grid must be strictly ascending")
    if (predicted[:, 1:] < predicted[:, :-1]).any():
        raise ValueError("predicted has quantiles that cross: sort each row first")
    needed = _ranks(inputs.levels(quantiles).reshape(-1), len(y))
    reached = (y[:, None] <= predicted).sum(axis=0)  # never falls, so the map is isotonic
    first = np.searchsorted(reached, needed)
    with np.errstate(over="ignore"):
        down, up = (np.sort(y - predicted[:, end])[needed - 1] for end in (0, -1))
    shifts = np.select([first == 0, first == len(grid)], [down, up], 0.0)
    if not np.isfinite(shifts).all():
        raise ValueError("the shift overflows float64: rescale y and predicted")
    return Calibration(grid[np.minimum(first, len(grid) - 1)], shifts)


def central_levels(coverage: float) -> list[float]:
    """The two levels that leave equal tails outside an interval: 0.9 gives 0.05 and 0.95."""
    coverage = inputs.number(coverage, "coverage")
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must be between 0 and 1 (90% is 0.9), not {coverage:g}")
    return [(1 - coverage) / 2, (1 + coverage) / 2]


def _ranks(levels: Floats, n_rows: int) -> Ints:
    """CAL-rank: τ·(n + 1), rounded away from the middle.

    A new target is as likely to fall in any of the n + 1 gaps between n others, so it lies under
    the k-th with probability k / (n + 1).
    """
    position = levels * (n_rows + 1)
    slack = SLACK * (n_rows + 1)
    ranks = np.where(levels < 0.5, np.floor(position + slack), np.ceil(position - slack))
    outside = (ranks < 1) | (ranks > n_rows)
    if outside.any():
        raise ValueError(
            f"{n_rows} rows are too few to calibrate the level {levels[outside][0]:g}: "
            f"quantiles must be from 1/{n_rows + 1} to {n_rows}/{n_rows + 1}"
        )
    return ranks.astype(np.intp)


def _refuse_training_rows(forest: QuantileRegressionForest, X: ArrayLike, y: Floats) -> None:
    """In sample, a forest looks better calibrated than it is, so nothing would be corrected.

    With few distinct values, new rows repeat training rows by chance, but only about as often as
    the training rows repeat each other.
    """
    rows = np.block([[forest.X_train_, forest.y_train_[:, None]], [inputs.matrix(X), y[:, None]]])
    _, codes = arrays.distinct_lines(rows.view(np.intp))
    trained, given = codes[: -len(y)], codes[-len(y) :]
    copies = np.bincount(trained, minlength=len(rows))
    if np.mean(copies[given] > 0) > np.mean(copies[trained] > 1) + 0.5:
        raise ValueError(
            "validation is mostly rows that the forest was fitted on: "
            "give other rows, or leave it out to calibrate out of bag"
        )
