"""Findings in XGBoost. Each function returns the specified answer and the one given."""

import numpy as np
import xgboost

X = np.array([[1.0], [2], [3], [4]])
STEP = np.array([0.0, 0, 1, 1])
SETTINGS = {"tree_method": "exact", "eta": 1, "lambda": 0, "min_child_weight": 0}


def fit(X, y, weight=None):
    return xgboost.train(SETTINGS, xgboost.DMatrix(X, y, weight=weight), 1)


def predict(model, X):
    return model.predict(xgboost.DMatrix(X)).tolist()


def levels(X, y, weight=None):
    """How many different values the model predicts for its training rows."""
    return len(set(predict(fit(X, y, weight), X)))


def small_gains():
    return (2, 2), (levels(X, STEP * 1e-4), levels(X, STEP, np.full(4, 1e-7)))


def huge_targets():
    return 2, levels(X, STEP * 1e20)


def huge_features():
    return 2, levels(2e38 + X * 1e37, STEP)


def offset_group():
    return 4, levels(X, [0, 1, 2**14, 2**14 + 1])


def zero_weights():
    dropped, weighted = fit(X[[0, 3]], STEP[[0, 3]]), fit(X, STEP, [1, 0, 0, 1])
    return predict(dropped, X[1:3]), predict(weighted, X[1:3])


def big_endian_rows():
    model = fit(X, STEP)
    try:
        return STEP.tolist(), model.inplace_predict(X.astype(">f8")).tolist()
    except (TypeError, ValueError):  # refusing them would be right too
        return "an error", "an error"


def long_paths():
    """A row's prediction, and the sum of its contributions."""
    rows = np.eye(440, 40)
    model = xgboost.train(SETTINGS | {"max_depth": 40}, xgboost.DMatrix(rows, rows.sum(axis=1)), 1)
    last = xgboost.DMatrix(rows[-1:])
    return tuple(round(model.predict(last, pred_contribs=k).sum().item(), 3) for k in (False, True))


FINDINGS = [
    small_gains,
    huge_targets,
    huge_features,
    offset_group,
    zero_weights,
    big_endian_rows,
    long_paths,
]
