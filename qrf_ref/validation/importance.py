"""Importance on a window of dates, the features it selects, and how steady it is between folds.

The rules are in spec/dates.md.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref.reference import draw_permutations, permutation_importance, permuted_predictions
from qrf_ref.support import inputs, predictors
from qrf_ref.support.arrays import Floats, Ints
from qrf_ref.validation.point_scores import mean_squared_error, paired_ic, rank_ic


class DatedImportance(NamedTuple):
    """What shuffling each group of columns costs: the means, (groups,), and (groups, repeats).

    A group's name is its column's label or number, or a tuple of those if it has several.
    """

    mse_rise: Floats
    ic_drop: Floats
    mse_rise_by_repeat: Floats
    ic_drop_by_repeat: Floats
    names: list[Any]


class QuantileImportance(NamedTuple):
    """The same for a forecast of quantiles, which is judged by its pinball loss."""

    pinball_rise: Floats
    pinball_rise_by_repeat: Floats
    names: list[Any]


class Stability(NamedTuple):
    """The rank correlation of each fold with the next, and how often each feature is in the top."""

    correlation: Floats
    times_in_top: Ints


def importance_by_date(
    predict: inputs.Predict,
    X: ArrayLike,
    y: ArrayLike,
    dates: ArrayLike,
    *,
    groups: Sequence[Any] | None = None,
    permutations: ArrayLike | None = None,
    n_repeats: int = 3,
    random_state: inputs.RandomState = 0,
) -> DatedImportance:
    """DAT-importance: shuffle within each date, and measure the rise in MSE and the drop in IC.

    The arguments are those of `permutation_importance`. Give it rows that the model was not fitted
    on. The drop is `paired_ic` of the forecast before and after: NaN if no date has both.
    """
    n_rows, n_columns = predictors.shape(X)
    y = inputs.vector(y, "y", n_rows)
    names = predictors.group_names(predictors.column_groups(groups, X, n_columns), X)
    codes = inputs.date_codes(dates, len(y))
    if permutations is None:
        seed = inputs.seed(random_state)
        permutations = draw_permutations(len(y), n_repeats, dates=codes, seed=seed)
    permutations = inputs.permutations(permutations, len(y), codes)
    forecasts = permuted_predictions(predict, X, groups, permutations)
    intact = next(forecasts)
    error, ic = mean_squared_error(y, intact), rank_ic(y, intact, codes)
    costs = [
        (mean_squared_error(y, each) - error, paired_ic(ic, rank_ic(y, each, codes)).difference)
        for each in forecasts
    ]
    rise, drop = np.transpose(costs).reshape(2, -1, len(permutations))
    return DatedImportance(rise.mean(axis=1), drop.mean(axis=1), rise, drop, names)


def quantile_importance(
    predict: inputs.Predict, X: Floats, y: Floats, dates: Ints, levels: Floats, **how: Any
) -> QuantileImportance:
    """`permutation_importance` within dates, for a `predict` that gives (rows, levels)."""

    def losses(rows: Floats) -> Floats:
        miss = y[:, None] - np.asarray(predict(rows))
        return np.asarray(np.maximum(levels * miss, (levels - 1) * miss).mean(axis=1))

    rise = permutation_importance(losses, X, 0 * y, dates=dates, loss="mae", **how).importances
    return QuantileImportance(rise.mean(axis=1), rise, [])


def top_k(importance: ArrayLike, k: int) -> Ints:
    """DAT-top-k: the k most important features, best first; of equals, the lowest index first."""
    importance = inputs.vector(importance, "importance")
    return np.argsort(-importance, kind="stable")[: inputs.integer(k, "k", 1)]


def rank_stability(importances: ArrayLike, k: int = 10) -> Stability:
    """DAT-rank-stability: do the folds agree on which features matter?

    importances: (folds, features), in date order. Returns Spearman's correlation between each fold
    and the next, (folds − 1,), and the number of folds with each feature in their top k.
    """
    importances = inputs.floats(importances, "importances")
    if importances.ndim != 2 or len(importances) < 2 or not importances.size:
        raise ValueError(
            f"importances must be (folds, features) with two folds or more, not {importances.shape}"
        )
    n_folds, n_features = importances.shape
    pair = np.repeat(np.arange(n_folds - 1), n_features)
    tops = np.concatenate([top_k(fold, k) for fold in importances])
    return Stability(
        rank_ic(importances[:-1].ravel(), importances[1:].ravel(), pair),
        np.bincount(tops, minlength=n_features),
    )
