"""Findings in LightGBM. Each function returns the specified answer and the one given."""

import lightgbm
import numpy as np

X = np.array([[1.0], [2], [3], [4]])
STEP = np.array([0.0, 0, 1, 1])
SETTINGS = {"min_data": 1, "min_data_in_bin": 1, "learning_rate": 1, "verbose": -1}


def fit(X, y, weight=None):
    return lightgbm.train(SETTINGS, lightgbm.Dataset(X, y, weight=weight), 1)


def levels(X, y):
    """How many different values the model predicts for its training rows."""
    return len(set(fit(X, y).predict(X)))


def integer_features():
    """The same numbers as floats are split; as integers they pass through float32."""
    return levels(X + 2**30, STEP), levels(X.astype(np.int64) + 2**30, STEP)


def minute_features():
    return 2, levels(X * 1e-36, STEP)


def adjacent_features():
    return 2, levels(1 + X * 2**-52, STEP)


def zero_weights():
    dropped, weighted = fit(X[[0, 3]], STEP[[0, 3]]), fit(X, STEP, [1, 0, 0, 1])
    queries = X[1:3]
    return dropped.predict(queries).round(6).tolist(), weighted.predict(queries).round(6).tolist()


def all_zero_weights():
    try:
        return "an error", fit(X, STEP + 5, np.zeros(4)).predict(X[:1]).item()
    except (ValueError, lightgbm.basic.LightGBMError):
        return "an error", "an error"


FINDINGS = [integer_features, minute_features, adjacent_features, zero_weights, all_zero_weights]
