"""TREES §8.5-8.6 and §13: seven models on one panel, by accuracy, profit and importance."""

import numpy as np
from numpy.random import Generator

import qrf_ref
from qrf_conformance.experiments.panel import HORIZON, LAG, PRICE, Panel, Signal, simulate
from qrf_conformance.experiments.protocols import Protocol
from qrf_conformance.experiments.ridge import Ridge
from qrf_conformance.experiments.study import Measurements, model_seed
from qrf_ref.support.arrays import Floats
from qrf_ref.validation.selection import WalkForward

COSTS = (0, 10, 20)  # basis points, one way
REPEATS = 3


def measure(
    rng: Generator,
    protocol: Protocol,
    signal: Signal,
    loading: float,
    *,
    importance: bool = False,
    ablation: bool = False,
) -> Measurements:
    """Each model's scores; on request, the forest's importances and its scores without prices."""
    panel = simulate(rng, signal, loading, protocol.days, protocol.assets)
    X, y, days = panel.rows(protocol.stride)
    seed = model_seed(rng)
    forest = qrf_ref.QuantileRegressionForest(max_features=0.33, max_samples=0.5, random_state=seed)
    estimators = {
        "OLS": Ridge(),
        "Ridge": Ridge(),
        "tree": qrf_ref.RegressionTree(random_state=seed),
        "forest": forest,
        "boosting": qrf_ref.GradientBoosting(),
    }
    walks = {
        model: protocol.walk(
            estimator,
            protocol.grids[model],
            X,
            y,
            days,
            importance_repeats=REPEATS if importance and model == "forest" else 0,
            random_state=seed,
        )
        for model, estimator in estimators.items()
    }
    if ablation:
        # The rows that lack a price feature stay out, so that only the columns differ.
        same_rows = np.where(np.isnan(X).any(axis=1), np.nan, y)
        walks["forest, no prices"] = protocol.walk(
            forest, protocol.grids["forest"], np.delete(X, PRICE, axis=1), same_rows, days
        )
    train_mean = walks["OLS"].train_mean
    forecasts = {"zero": train_mean * 0, "training mean": train_mean}
    forecasts |= {model: walk.predicted for model, walk in walks.items()}
    measured = {
        f"{model} {name}": value
        for model, predicted in forecasts.items()
        for name, value in scores(panel, protocol.stride, predicted, train_mean).items()
    }
    measured["rounds"] = np.mean([fold.params["n_estimators"] for fold in walks["boosting"].folds])
    return measured | (importances(walks["forest"]) if importance else {})


def scores(panel: Panel, stride: int, predicted: Floats, train_mean: Floats) -> Measurements:
    """Score forecasts for `panel.rows(stride)`. What a constant forecast lacks is NaN."""
    _, y, days = panel.rows(stride)
    ic = qrf_ref.rank_ic(y, predicted, days)
    by_day = np.full_like(panel.labels, np.nan)
    by_day[::stride] = predicted.reshape(by_day[::stride].shape)
    day, asset = np.indices(by_day.shape).reshape(2, -1)
    positions = qrf_ref.neutral_positions(by_day.ravel(), day)
    ledger = qrf_ref.backtest(positions, panel.returns.ravel(), day, asset, every=HORIZON, lag=LAG)
    measured: Measurements = {
        "R2": 100 * qrf_ref.out_of_sample_r2(y, predicted, train_mean),
        "IC": np.nan if np.isnan(ic).all() else float(np.nanmean(ic)),
        "t": qrf_ref.newey_west_t(ic, lags=(HORIZON - 1) // stride),  # as far as labels overlap
        "turnover": ledger.turnover(),
    }
    measured.update((f"Sharpe {cost}", ledger.sharpe(cost)) for cost in COSTS)
    return measured


def importances(walk: WalkForward) -> Measurements:
    """Permutation importance on each fold's last inner window, and the last forest's MDI."""
    rises = np.array([fold.importance.mse_rise for fold in walk.folds if fold.importance])
    return {
        "MSE rise": rises.mean(axis=0),
        "last MSE rise": rises[-1],
        "last MDI": walk.folds[-1].model.feature_importances_,
        "stability": qrf_ref.rank_stability(rises).correlation.mean(),
    }
