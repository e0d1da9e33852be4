"""Other libraries' estimators in `walk_forward`."""

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from quantile_forest import RandomForestQuantileRegressor
from sklearn.pipeline import make_pipeline
from xgboost import XGBRegressor

from qrf_ref import walk_forward

X, NOISE = np.split(np.random.default_rng(0).uniform(size=(1200, 2)), 2, axis=1)
DATES = np.arange(1200) // 20
CLOCK = {"min_train_dates": 40, "test_dates": 20, "horizon": 1}


@pytest.mark.parametrize("prefix", ["", "lgbmregressor__"])
def test_a_grid_may_name_a_parameter_that_lightgbm_does_not_list(prefix):
    model = LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1)
    model = make_pipeline(model) if prefix else model
    result = walk_forward(model, X, X, DATES, **CLOCK, grid={prefix + "max_bin": [2, 63]})
    assert result.folds[0].params == {prefix + "max_bin": 63}


@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(objective="quantile", n_estimators=5, verbose=-1, n_jobs=1),
        XGBRegressor(objective="reg:quantileerror", n_estimators=5, max_depth=1, n_jobs=1),
        RandomForestQuantileRegressor(5, min_samples_leaf=200, max_samples_leaf=None),
    ],
    ids=lambda model: type(model).__name__,
)
def test_quantiles_come_from_each_librarys_own_loss(model):
    result = walk_forward(
        model, X, NOISE, DATES, **CLOCK, quantiles=[0.8, 0.2], calibration_dates=0
    )
    assert result.predicted[800:].mean(axis=0) == pytest.approx([0.8, 0.2], abs=0.05)
