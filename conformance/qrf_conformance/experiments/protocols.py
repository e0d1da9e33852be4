"""The panels, folds and grids of TREES' experiments: as it states them, and cut down for speed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import qrf_ref
from qrf_conformance.experiments.panel import HORIZON, LAG
from qrf_ref.support.arrays import Floats, Ints
from qrf_ref.validation.walk import WalkForward

Grid = Mapping[str, list[Any]]


class Protocol(NamedTuple):
    """A signal date is every `stride`-th day, and the windows are counted in signal dates."""

    days: int
    assets: int
    stride: int
    min_train_dates: int
    test_dates: int
    inner_folds: int
    validation_dates: int
    grids: Mapping[str, Grid]

    def walk(
        self, estimator: Any, grid: Grid, X: Floats, y: Floats, days: Ints, **options: Any
    ) -> WalkForward:
        """Every model is tuned and tested here, so all get the same folds."""
        return qrf_ref.walk_forward(
            estimator,
            X,
            y,
            days,
            available_at=days + LAG + HORIZON,
            min_train_dates=self.min_train_dates,
            test_dates=self.test_dates,
            n_inner_folds=self.inner_folds,
            validation_dates=self.validation_dates,
            grid=grid,
            **options,
        )


def _boosting(rounds: int, rates: list[float], depths: list[int], leaf: int) -> Grid:
    return {
        "n_estimators": [rounds],
        "learning_rate": rates,
        "max_depth": depths,
        "min_samples_leaf": [leaf],
    }


# TREES gives no penalties. Elastic Net's span the Lasso's, with a ridge term that is felt.
_LINEAR: dict[str, Grid] = {
    "OLS": {},
    "Ridge": {"alpha": [1e1, 1e2, 1e3, 1e4, 1e5, 1e6]},
    "Lasso": {"model__alpha": [1e-4, 3e-4, 1e-3, 3e-3]},
    "Elastic Net": {"model__alpha": [0.1, 0.3, 1, 3], "model__l1_ratio": [1e-3]},
    "PCA + Ridge": {"pca__n_components": [5, 15, 30], "model__alpha": [1e4, 1e6]},
}


def _grids(
    tree_leaf: int, n_trees: int, forest_leaves: list[int], boosting: Grid
) -> dict[str, Grid]:
    tree: Grid = {"max_depth": [2, 3, 4, 6], "min_samples_leaf": [tree_leaf]}
    forest: Grid = {"n_estimators": [n_trees], "min_samples_leaf": forest_leaves}
    return _LINEAR | {"tree": tree, "forest": forest, "boosting": boosting}


FULL = Protocol(  # §8.5, with the grids of §13
    days=1260,
    assets=40,
    stride=1,
    min_train_dates=504,
    test_dates=63,
    inner_folds=2,
    validation_dates=63,
    grids=_grids(
        tree_leaf=1000,
        n_trees=200,
        forest_leaves=[500, 2000],
        boosting=_boosting(300, [0.05, 0.02], [2, 3], 500),
    ),
)
FULL_STOPPING = FULL._replace(grids={"boosting": _boosting(1000, [0.05], [3], 500)})  # §12
FULL_WIDE = FULL._replace(days=1512)  # §13: 16 folds

# Neighbouring days have nearly the same features and share four fifths of a label, so every fifth
# day keeps most of the information in a fifth of the rows. The leaves shrink to match.
QUICK = FULL._replace(
    stride=5,
    min_train_dates=102,
    test_dates=75,
    inner_folds=1,
    validation_dates=25,
    grids=_grids(
        tree_leaf=200, n_trees=40, forest_leaves=[100], boosting=_boosting(50, [0.1], [2], 100)
    ),
)
# Overlapping labels are the subject here, so it keeps every day and has fewer assets instead.
QUICK_STOPPING = FULL._replace(
    days=756,
    assets=10,
    test_dates=252,
    inner_folds=1,
    validation_dates=126,
    grids={"boosting": _boosting(50, [0.1], [3], 125)},
)
# Many models on many columns, so it has fewer assets, trees and rounds.
QUICK_WIDE = QUICK._replace(
    days=FULL_WIDE.days,
    assets=20,
    test_dates=101,
    grids=_grids(
        tree_leaf=100, n_trees=30, forest_leaves=[50], boosting=_boosting(20, [0.1], [2], 50)
    ),
)
