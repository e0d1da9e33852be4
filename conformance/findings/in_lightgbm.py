"""Findings in LightGBM. Each function returns the specified answer and the one given."""

import lightgbm
import numpy as np

X = np.array([[1.0], [2], [3], [4]])
STEP = np.array([0.0, 0, 1, 1])
SETTINGS = {"min_data": 1, "min_data_in_bin": 1, "learning_rate": 1, "verbose": -1}


def fit(X, y, weight=None, rounds=1, **settings):
    return lightgbm.train(SETTINGS | settings, lightgbm.Dataset(X, y, weight=weight), rounds)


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


def forest_without_cuts():
    """Every target is 5."""
    forest = fit(X, np.full(4, 5.0), boosting="rf", bagging_fraction=0.8, bagging_freq=1)
    return 5.0, forest.predict(X[:1]).item()


def dart_without_cuts():
    """The second round drops the first tree and adds none, so it should change nothing."""
    settings = {"boosting": "dart", "drop_rate": 1, "skip_drop": 0, "boost_from_average": False}
    settings |= {"feature_fraction": 0.5, "feature_fraction_seed": 0}
    table, y = np.column_stack([X, [1, 2, 1, 2]]), 2 * STEP - 1  # the second feature gains nothing
    return tuple(
        fit(table, y, None, rounds, **settings).predict(table).tolist() for rounds in (1, 2)
    )


def mape_weights():
    """The weight recorded in each leaf."""
    tree = fit(X, STEP + 1, [4, 3, 2, 1], objective="mape", num_leaves=2).trees_to_dataframe()
    return [7.0, 3.0], tree["weight"][1:].round(6).tolist()


def weighted_median():
    y = np.arange(7.0)
    return 3.0, fit(np.zeros((7, 1)), y, np.full(7, 0.5), objective="l1").predict([[0]]).item()


def _added_up(settings, rounds, rows, y):
    """The last row's prediction, and the sum of its contributions."""
    model = lightgbm.train(SETTINGS | settings, lightgbm.Dataset(rows, y), rounds)
    return tuple(round(model.predict(rows[-1:], pred_contrib=k).sum().item(), 4) for k in (0, 1))


def forest_contributions():
    settings = {"boosting": "rf", "bagging_fraction": 0.7, "bagging_freq": 1}
    return _added_up(settings, 10, X.repeat(9, axis=0), STEP.repeat(9))


def long_paths():
    rows = np.eye(1100, 100)
    return _added_up({"num_leaves": 128}, 1, rows, rows.sum(axis=1))


def smoothing_breaks_monotone():
    """How often the prediction falls as x rises."""
    x, y = np.arange(1.0, 9)[:, None], np.array([0.0, 4, 7, 4, 1, 2, 4, 6])
    predicted = fit(x, y, monotone_constraints=[1], path_smooth=20).predict(x)
    return 0, int((np.diff(predicted) < 0).sum())


def median_outside_the_targets():
    """Of 2, 3 and 4, with weights 1, 4 and 3."""
    same = np.zeros((3, 1))
    median = fit(same, np.array([3.0, 2, 4]), [4, 1, 3], objective="l1").predict(same)[0]
    return True, bool(2 <= median <= 4)


FINDINGS = [
    smoothing_breaks_monotone,
    median_outside_the_targets,
    forest_without_cuts,
    dart_without_cuts,
    mape_weights,
    weighted_median,
    integer_features,
    minute_features,
    adjacent_features,
    zero_weights,
    all_zero_weights,
    forest_contributions,
    long_paths,
]
