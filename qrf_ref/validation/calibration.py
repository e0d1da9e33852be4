"""Calibration: ask a forest for the levels that really give the coverage you want.

The rules are in spec/calibration.md.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref.estimators import QuantileRegressionForest
from qrf_ref.reference import SLACK, weighted_quantile
from qrf_ref.support import inputs
from qrf_ref.support.arrays import Floats, Ints
from qrf_ref.validation.copies import equal_rows, originals
from qrf_ref.validation.scores import complete_rows, quantile_forecast
from qrf_ref.validation.settings import configured

Validation = tuple[ArrayLike, ArrayLike] | tuple[ArrayLike, ArrayLike, ArrayLike]

# The levels at which a forest is measured: 0 to 1, closest together in the tails.
GRID = np.sin(np.linspace(0, np.pi / 2, 201)) ** 2
REFITS = 5  # folds, where copies among the training rows leave no row truly out of bag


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

    validation: (X, y) or (X, y, sample_weight) of rows that the forest was not fitted on. Without
    it, the training rows serve, with their weights. Rows with NaN, or no answer, are left out.
    """
    if not isinstance(forest, QuantileRegressionForest):
        raise TypeError(
            f"forest must be a QuantileRegressionForest, not {type(forest).__name__}; "
            "calibration_map takes the predictions of any other model"
        )
    inputs.levels(quantiles)
    y, predicted, weight = (
        _out_of_bag(forest) if validation is None else _unseen(forest, validation)
    )
    return calibration_map(y, predicted, GRID, quantiles, sample_weight=weight)


def calibration_map(
    y: ArrayLike,
    predicted: ArrayLike,
    grid: ArrayLike,
    quantiles: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> Calibration:
    """CAL-inverse-map, CAL-shift: invert the calibration curve at each level in `quantiles`.

    y: (rows,), unseen by the model. predicted: (rows, grid), its quantiles at the ascending levels
    `grid`. A level wanted is a number of targets to reach (CAL-rank); ask for the first grid level
    that reaches as many. At either end of the grid the level can move no further, so the
    prediction itself is shifted, just far enough. Rows with NaN are left out.
    """
    y, predicted, grid = quantile_forecast(y, predicted, inputs.levels(grid, "grid"))
    weight = inputs.sample_weight(sample_weight, len(y))
    y, predicted, weight = complete_rows(y=y, predicted=predicted, sample_weight=weight)
    if (grid[1:] <= grid[:-1]).any():
        raise ValueError("grid must be strictly ascending")
    if (predicted[:, 1:] < predicted[:, :-1]).any():
        raise ValueError("predicted has quantiles that cross: sort each row first")
    levels, n_rows = inputs.levels(quantiles).reshape(-1), _effective_rows(weight)
    needed = _ranks(levels, n_rows)
    if (outside := levels[(needed < 1) | (needed > n_rows)]).size:
        counted = "" if n_rows == len(y) else "weighted rows that count as "
        raise ValueError(
            f"{counted}{n_rows} rows are too few to calibrate the level {outside[0]:g}: "
            f"quantiles must be from 1/{n_rows + 1} to {n_rows}/{n_rows + 1}"
        )
    # Quantiles do not cross, so the levels that fail to reach a target all come first.
    first_to_reach = np.count_nonzero(y[:, None] > predicted, axis=1)
    misses = _misses(y, predicted[:, [0, -1]])
    first, down, up = (
        weighted_quantile(each, weight, needed / n_rows) for each in (first_to_reach, *misses.T)
    )
    shifts = np.select([first == 0, first == len(grid)], [down, up], 0.0)
    return Calibration(grid[np.minimum(first, len(grid) - 1).astype(np.intp)], shifts)


def conformal_shifts(y: Floats, predicted: Floats, levels: Floats) -> Floats:
    """CAL-shift for each level on its own, or 0 where the rows are too few to vouch for it."""
    misses, shifts = _misses(y, predicted), np.zeros(len(levels))
    for at, rank in enumerate(_ranks(levels, len(y))):
        if 1 <= rank <= len(y):
            shifts[at] = np.partition(misses[:, at], rank - 1)[rank - 1]
    return shifts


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
    return ranks.astype(np.intp)


def _effective_rows(weight: Floats) -> int:
    """(Σw)² / Σw²: how many rows of equal weight would give a mean that is as steady."""
    weight = inputs.weights(weight, "the sample_weight of the complete rows", len(weight))
    weight = weight / weight.max()
    return int(weight.sum() ** 2 / (weight @ weight) * (1 + SLACK))


def _misses(y: Floats, predicted: Floats) -> Floats:
    with inputs.no_overflow("the shift overflows float64: rescale y and predicted"):
        return y[:, None] - predicted


def _out_of_bag(forest: QuantileRegressionForest) -> tuple[Floats, Floats, Floats]:
    """The training targets, their quantiles from trees that never saw them, and their weights."""
    forest._require_fit()
    used = forest.sample_weight_ > 0
    if forest.bags_[:, used].all():
        raise ValueError("the forest has no row to calibrate on: bootstrap it, or give validation")
    X, y, weight = forest.X_train_[used], forest.y_train_[used], forest.sample_weight_[used]
    original = originals(X, y)
    if original.max() + 1 == len(y):
        return y, forest.predict_oob(GRID)[used], weight
    # Few trees miss every copy of a row, so grow forests that do. Copies count as one heavy row.
    first = np.unique(original, return_index=True)[1]
    fold = np.random.default_rng(0).permutation(len(first)) % REFITS
    predicted = np.empty((len(first), len(GRID)))
    model = configured(forest, forest.fitted_params_ | {"random_state": 0})
    for held_out in np.unique(fold):
        train = fold[original] != held_out
        model.fit(X[train], y[train], weight[train])
        predicted[fold == held_out] = model.predict(X[first[fold == held_out]], GRID)
    return y[first], predicted, np.bincount(original, weight / weight.max()).astype(np.float64)


def _unseen(forest: QuantileRegressionForest, validation: Any) -> tuple[Floats, Floats, Floats]:
    """The same for validation rows, less those that are copies of training rows.

    In sample, a forest looks better calibrated than it is, so nothing would be corrected.
    """
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise TypeError("validation must be a pair, (X, y), or (X, y, sample_weight)")
    forest._require_fit()
    X, y, weight = (*validation, None)[:3]
    inputs.same_columns(X, getattr(forest, "feature_names_in_", None), "the X of validation")
    X = inputs.matrix(X, "the X of validation", forest.n_features_in_, missing=True)
    y = inputs.vector(y, "the y of validation", len(X), missing=True)
    X, y, weight = complete_rows(X=X, y=y, sample_weight=inputs.sample_weight(weight, len(y)))
    used = forest.sample_weight_ > 0
    all_X, all_y = np.vstack([forest.X_train_[used], X]), np.hstack([forest.y_train_[used], y])
    original = originals(all_X, all_y)
    copied = np.isin(original[-len(y) :], original[: -len(y)])
    # By chance, new rows repeat training rows only about as often as those repeat each other.
    trained, given = np.split(equal_rows(np.column_stack([all_X, all_y])), [-len(y)])
    repeats = np.bincount(trained, minlength=len(all_y))
    if max(copied.mean(), np.mean(repeats[given] > 0) - np.mean(repeats[trained] > 1)) > 0.5:
        raise ValueError(
            "validation is mostly copies of rows that the forest was fitted on: "
            "give other rows, or leave it out to calibrate on the training rows"
        )
    return y[~copied], forest.predict(X[~copied], GRID), weight[~copied]
