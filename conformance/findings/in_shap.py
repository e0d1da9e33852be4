"""Findings in shap. Each function returns the specified answer and the one given.

With one feature and one background row, the Shapley value is f(x) - f(background).
"""

import math
import multiprocessing

import lightgbm
import numpy as np
import shap
import xgboost
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

X = np.linspace(0, 1, 100)[:, None]


def values(model, x, background):
    explainer = shap.TreeExplainer(model, background, feature_perturbation="interventional")
    return explainer.shap_values(x, check_additivity=False)


def compare(model, x, background):
    x, background = np.array([[x]]), np.array([[background]])
    right = (model.predict(x) - model.predict(background)).item()
    return round(right, 4), round(values(model, x, background).item(), 4)


def narrowed_threshold():
    """The threshold lies midway between two float32 values, and shap rounds it up to this row."""
    model = DecisionTreeRegressor().fit([[0.2], [0.4]], [0, 1])
    return compare(model, 0.3, 0.0)


def background_not_rounded():
    """The model rounds 0.5 + 1e-9 to its threshold 0.5; shap does so only for explained rows."""
    return compare(DecisionTreeRegressor().fit([[0], [1]], [0, 1]), 1.0, 0.5 + 1e-9)


def xgboost_rows_not_rounded():
    """The row rounds to the float32 just below the threshold 0.5."""
    model = xgboost.XGBRegressor(n_estimators=1, tree_method="exact").fit([[0], [1]], [0, 1])
    return compare(model, 0.5 - 2**-25 + 1e-10, 0.0)


def lightgbm_forest_summed():
    settings = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1, "verbose": -1}
    return compare(lightgbm.LGBMRegressor(n_estimators=10, **settings).fit(X, X[:, 0]), 1.0, 0.0)


def xgboost_dart_unweighted():
    model = xgboost.XGBRegressor(n_estimators=10, booster="dart", rate_drop=0.5)
    return compare(model.fit(X, X[:, 0]), 1.0, 0.0)


def _explain_large_tree():
    x = np.arange(20_000.0)[:, None]
    right, given = compare(DecisionTreeRegressor().fit(x, x[:, 0]), 19_999.0, 0.0)
    raise SystemExit(abs(given - right) > 1)


def large_tree():
    """The exit status of a process that explains a tree of 39,999 nodes; 1 is a wrong value."""
    process = multiprocessing.Process(target=_explain_large_tree, daemon=True)
    process.start()
    process.join(60)
    return 0, process.exitcode


def lightgbm_missing_rule():
    """Having met no NaN in training, the model reads one as zero, which is here on the right."""
    model = lightgbm.LGBMRegressor(n_estimators=10, verbose=-1).fit(X - 2, X[:, 0])
    return compare(model, np.nan, -2.0)


def xgboost_missing_number():
    x = np.array([[0.0], [1], [2]])
    return compare(xgboost.XGBRegressor(n_estimators=10, missing=0).fit(x, [1, 0, 1]), 0.0, 1.0)


def hist_categories():
    x = np.arange(120.0)[:, None] % 4
    model = HistGradientBoostingRegressor(categorical_features=[0]).fit(x, x[:, 0] % 2)
    return compare(model, 2.0, 1.0)


def lightgbm_categories():
    x = np.arange(400.0)[:, None] % 4
    model = lightgbm.LGBMRegressor(n_estimators=10, verbose=-1)
    return compare(model.fit(x, x[:, 0] == 2, categorical_feature=[0]), 2.0, 1.0)


def binomial_overflow():
    """The model is 1 where all 50 features are 0. The row has 43 of those, the background 7."""
    rows, x = np.eye(51, 50), 1.0 * (np.arange(50) < 7)[None]
    model = DecisionTreeRegressor().fit(rows, rows.sum(axis=1) == 0)
    return round(1 / (43 * math.comb(50, 7)), 7), round(values(model, x, 1 - x)[0, -1].item(), 7)


def long_paths():
    """With no background, values should add up to the prediction less the mean."""
    rows = np.eye(1100, 100)
    model = DecisionTreeRegressor().fit(rows, rows.sum(axis=1))
    found = shap.TreeExplainer(model).shap_values(rows[-1:], check_additivity=False)
    return round(-1 / 11, 4), round(found.sum().item(), 4)


FINDINGS = [
    narrowed_threshold,
    background_not_rounded,
    xgboost_rows_not_rounded,
    lightgbm_forest_summed,
    xgboost_dart_unweighted,
    large_tree,
    lightgbm_missing_rule,
    xgboost_missing_number,
    hist_categories,
    lightgbm_categories,
    binomial_overflow,
    long_paths,
]
