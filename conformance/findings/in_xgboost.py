"""Findings in XGBoost. Each function returns the specified answer and the one given."""

import numpy as np
import pandas as pd
import xgboost

X = np.array([[1.0], [2], [3], [4]])
STEP = np.array([0.0, 0, 1, 1])
SETTINGS = {"tree_method": "exact", "eta": 1, "lambda": 0, "min_child_weight": 0}


def fit(X, y, weight=None, rounds=1, **settings):
    return xgboost.train(SETTINGS | settings, xgboost.DMatrix(X, y, weight=weight), rounds)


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


def exact_leaves_not_refitted():
    return [0, 0, 100, 100], predict(fit(X, 100 * STEP, objective="reg:absoluteerror"), X)


def refit_breaks_monotone():
    rows, options = np.arange(5.0)[:, None], {"tree_method": "hist", "monotone_constraints": "(1)"}
    answers = predict(fit(rows, [3, 3, 0, 4, 1], objective="reg:absoluteerror", **options), rows)
    return sorted(answers), answers


def l1_left_out_of_gain():
    """A limit that no leaf comes near moves the cut."""
    free, limited = (fit(X, [0, 0, 3, 7], alpha=2, max_depth=1, max_delta_step=s) for s in (0, 999))
    return predict(free, X), predict(limited, X)


def approx_beyond_first_sample():
    """The row at 9, of target 0, is fitted with the known values but sent with the missing."""
    rows = np.array([[1], [3], [9], [np.nan], [np.nan], [np.nan]])
    options = {"tree_method": "approx", "subsample": 0.5, "seed": 25, "eta": 0.5}
    return 0, round(predict(fit(rows, [0, 0, 0, 1, 1, 1], rounds=20, **options), rows)[2])


def approx_forest_interactions():
    """The most features in one tree, where none may interact."""
    rows = np.indices((2, 2, 2)).reshape(3, -1).T
    options = {"tree_method": "approx", "num_parallel_tree": 20, "colsample_bynode": 0.7}
    model = fit(rows, rows @ [1, 2, 3], interaction_constraints="[[0], [1], [2]]", **options)
    return 1, max(sum(f"f{at}<" in tree for at in range(3)) for tree in model.get_dump())


def exact_wide_interactions():
    rows = np.array([[0, 0, 0], [0, 0, 1]])
    return [0, 1], predict(fit(rows, [0, 1], interaction_constraints="[[0, 1, 2]]"), rows)


def labels_beyond_ascii():
    frame = pd.DataFrame({"kind": pd.Categorical(["é", "ü"] * 2)})
    rows = xgboost.DMatrix(frame, [0, 1, 0, 1], enable_categorical=True)
    model = xgboost.train(SETTINGS | {"tree_method": "hist"}, rows, 1)
    return [1], model.inplace_predict(pd.DataFrame({"kind": pd.Categorical(["ü"])})).tolist()


def all_zero_weights():
    try:
        xgboost.XGBRegressor(n_estimators=1).fit(X, STEP, sample_weight=np.zeros(4))
    except ValueError:
        return "an error", "an error"
    return "an error", "a model"


FINDINGS = [
    all_zero_weights,
    exact_leaves_not_refitted,
    refit_breaks_monotone,
    l1_left_out_of_gain,
    approx_beyond_first_sample,
    approx_forest_interactions,
    exact_wide_interactions,
    labels_beyond_ascii,
    small_gains,
    huge_targets,
    huge_features,
    offset_group,
    zero_weights,
    big_endian_rows,
    long_paths,
]
