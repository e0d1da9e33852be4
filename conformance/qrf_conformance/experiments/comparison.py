"""Models on one of TREES' panels: the same folds, ledger and scores for each of them."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

import qrf_ref
from qrf_conformance.core.arrays import Floats
from qrf_conformance.experiments import baselines
from qrf_conformance.experiments.panel import HORIZON, LAG, Panel
from qrf_conformance.experiments.protocols import Protocol
from qrf_conformance.experiments.ridge import Ridge
from qrf_conformance.experiments.study import Measurements, Series, by_model
from qrf_conformance.experiments.text import mean_and_sd
from qrf_ref.validation.walk import WalkForward

LINEAR_MODELS, ENSEMBLES = ("OLS", "Ridge"), ("forest", "boosting")
TREE_MODELS = ("tree", *ENSEMBLES)
FITTED = (*LINEAR_MODELS, *TREE_MODELS)
ESTIMATORS: dict[str, Any] = {
    "OLS": Ridge,
    "Ridge": Ridge,
    "tree": qrf_ref.RegressionTree,
    "forest": partial(qrf_ref.QuantileRegressionForest, max_features=0.33, max_samples=0.5),
    "boosting": qrf_ref.GradientBoosting,
    **{name: partial(baselines.shrunk, name) for name in baselines.SHRUNK},
}
COSTS = (0, 10, 20)  # basis points, one way
REPEATS = 3
MSE_UNIT = 1e-4
DECIMALS = {"IC": 3, "IC - Ridge": 3, "turnover": 1, "drawdown %": 1}  # other scores have 2


def walk(
    panel: Panel, protocol: Protocol, model: str, columns: Any = slice(None), **options: Any
) -> WalkForward:
    """Tune and test one model on these columns. The options are those of `walk_forward`."""
    X, y, days = panel.rows(protocol.stride)
    y = np.where(np.isnan(X).any(axis=1), np.nan, y)  # so that only the columns differ, not rows
    estimator, grid = ESTIMATORS[model](), protocol.grids[model]
    return protocol.walk(estimator, grid, X[:, columns], y, days, **options)


def compare(panel: Panel, stride: int, walks: Mapping[str, WalkForward]) -> Measurements:
    """The scores of each walk, and of forecasting zero or the training mean."""
    ridge = walks["Ridge"]
    forecasts = {"zero": ridge.train_mean * 0, "training mean": ridge.train_mean}
    forecasts |= {model: each.predicted for model, each in walks.items()}
    score = partial(scores, panel, stride, train_mean=ridge.train_mean, ridge=ridge.predicted)
    return by_model({model: score(predicted) for model, predicted in forecasts.items()})


def scores(
    panel: Panel, stride: int, predicted: Floats, train_mean: Floats, ridge: Floats
) -> Measurements:
    """Score forecasts for `panel.rows(stride)`. What a constant forecast lacks is NaN."""
    _, y, days = panel.rows(stride)
    ic, ridge_ic = qrf_ref.rank_ic(y, predicted, days), qrf_ref.rank_ic(y, ridge, days)
    lags = (HORIZON - 1) // stride  # as far as labels overlap
    by_day = np.full_like(panel.labels, np.nan)
    by_day[::stride] = predicted.reshape(by_day[::stride].shape)
    day, asset = np.indices(by_day.shape).reshape(2, -1)
    positions = qrf_ref.neutral_positions(by_day.ravel(), day)
    ledger = qrf_ref.backtest(positions, panel.returns.ravel(), day, asset, every=HORIZON, lag=LAG)
    return {
        "R2 %": 100 * qrf_ref.out_of_sample_r2(y, predicted, train_mean),
        "IC": np.nan if np.isnan(ic).all() else float(np.nanmean(ic)),
        "t": qrf_ref.newey_west_t(ic, lags),
        "IC - Ridge": qrf_ref.paired_ic(ic, ridge_ic).difference,
        "t over Ridge": qrf_ref.newey_west_t(ic - ridge_ic, lags),
        **{f"Sharpe {cost} bp": ledger.sharpe(cost) for cost in COSTS},
        "turnover": ledger.turnover(),
        "drawdown %": 100 * ledger.max_drawdown(10),
    }


def mse_rises(result: WalkForward) -> Floats:
    """Permutation importance on each fold's last inner window, in MSE_UNIT: (folds, columns)."""
    rises: list[Floats] = [fold.importance.mse_rise for fold in result.folds if fold.importance]
    return np.array(rises) / MSE_UNIT


def of(got: Series, models: Iterable[str], score: str) -> Floats:
    """One score of several models: (models, data sets)."""
    return np.array([got[f"{model} {score}"] for model in models])


def table(got: Series, models: Iterable[str], names: list[str]) -> list[list[str]]:
    """A heading, and a row of these scores for each model."""

    def cells(model: str) -> list[str]:
        return [mean_and_sd(got[f"{model} {name}"], DECIMALS.get(name, 2)) for name in names]

    return [["", *names], *([model, *cells(model)] for model in models)]
