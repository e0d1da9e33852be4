"""Findings in scikit-learn. Each function returns the specified answer and the one given."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.tree import DecisionTreeRegressor

X = np.array([[1.0], [2], [3], [4]])
STEP = np.array([0.0, 0, 1, 1])


def levels(model, X, y, **options):
    """How many different values the model predicts for its training rows."""
    return len(set(model.fit(X, y, **options).predict(X)))


def one_round(**settings):
    return HistGradientBoostingRegressor(**{"max_iter": 1, "min_samples_leaf": 1, **settings})


def tiny_features():
    return 2, levels(DecisionTreeRegressor(), X * 1e-9, STEP)


def tiny_targets():
    return 2, levels(DecisionTreeRegressor(), X, STEP * 1e-9)


def offset_targets():
    return 2.5, DecisionTreeRegressor(max_depth=1).fit(X, STEP + 1e9).tree_.threshold[0].item()


def constant_targets():
    return 1, DecisionTreeRegressor().fit(X[:3], [1.4] * 3).tree_.node_count


def constant_mean():
    return 0.1, DecisionTreeRegressor().fit([[0]] * 3, [0.1] * 3).predict([[0]]).item()


def fraction_of_features():
    return 63, DecisionTreeRegressor(max_features=0.7).fit(np.eye(90), range(90)).max_features_


def out_of_bag_zero():
    forest = RandomForestRegressor(1, oob_score=True, random_state=0).fit(X, STEP + 5)
    drawn = forest.estimators_samples_[0][0]
    return "nan", str(forest.oob_prediction_[drawn])


def hist_tiny_weights():
    return 2, levels(one_round(), X, STEP, sample_weight=np.full(4, 1e-4))


def hist_zero_weights():
    """Two rows are left, so a floor of two rows allows no cut."""
    return 1, levels(one_round(min_samples_leaf=2), X, STEP, sample_weight=[1, 0, 0, 1])


def hist_adjacent_features():
    return 2, levels(one_round(), [[1 + 2**-52], [1 + 2**-51]], [0, 1])


def hist_constant_targets():
    model = one_round().fit(np.arange(96.0)[:, None] % 12, np.full(96, 1.4))
    return 1, len(model._predictors[0][0].nodes)


def unread_column():
    table = np.column_stack([np.arange(8.0), np.zeros(8)])
    y = np.arange(8.0) ** 2
    model = DecisionTreeRegressor(max_depth=1).fit(table, y)
    result = permutation_importance(model, table, y, max_samples=0.5, random_state=0)
    return 0.0, result.importances_mean[1].item()


def hist_interactions_of_other_columns():
    """Columns 0 and 1 may interact, and y is their product. Column 2 is a constant category."""
    table = np.array([[0.0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0]])
    model = one_round(learning_rate=1, interaction_cst=[[0, 1]], categorical_features=[2])
    return 1.0, model.fit(table, [0, 0, 0, 1]).predict(table)[-1].round(6).item()


def hist_quantiles_break_monotonicity():
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=(300, 1)), axis=0)
    model = HistGradientBoostingRegressor("quantile", quantile=0.5, monotonic_cst=[1])
    return 0, int((np.diff(model.fit(x, x[:, 0] + rng.normal(size=300)).predict(x)) < -1e-9).sum())


def importance_without_gain():
    table = [[0, 0], [0, 1], [1, 0], [1, 1]]
    forest = RandomForestRegressor(1, max_depth=1, bootstrap=False).fit(table, [0, 1, 1, 0])
    return "[0.0, 0.0]", str(forest.feature_importances_.tolist())


def hist_light_rows_lost():
    """At a rate of 1, a row that has a leaf to itself is predicted exactly."""
    y, weight = np.array([9, 0.1, 0.7, 0.3]), np.array([1e13, 1.1, 1.3, 1.7])
    predicted = one_round(learning_rate=1).fit(X, y, sample_weight=weight).predict(X)
    return y.tolist(), predicted.round(5).tolist()


def missing_values_misplaced():
    """A full tree gives each distinct value a leaf of its own."""
    x = np.array([[0], [1], [2], [3], [np.nan], [np.nan]])
    return 2.0, DecisionTreeRegressor().fit(x, [2, 1, 3, 3, 1, 2]).predict(x)[0].item()


def weighted_absolute_cut():
    """Cutting at 2.5 leaves an absolute loss of 1; the other cuts leave 2 or 3."""
    model = DecisionTreeRegressor(criterion="absolute_error", max_depth=1)
    return 2.5, model.fit(X, [1, 2, 1, 1], sample_weight=[1, 3, 1, 2]).tree_.threshold[0].item()


def hist_bins_ignore_weights():
    """With the second row absent, the cut lies midway between 1 and 3."""
    model = one_round().fit(X, STEP, sample_weight=[1, 0, 1, 1])
    return 2.0, model._predictors[0][0].nodes["num_threshold"][0].item()


def all_zero_weights():
    try:
        DecisionTreeRegressor().fit(X, STEP, sample_weight=np.zeros(4))
    except ValueError:
        return "an error", "an error"
    return "an error", "a model"


FINDINGS = [
    importance_without_gain,
    hist_light_rows_lost,
    missing_values_misplaced,
    weighted_absolute_cut,
    hist_bins_ignore_weights,
    all_zero_weights,
    hist_interactions_of_other_columns,
    hist_quantiles_break_monotonicity,
    tiny_features,
    tiny_targets,
    offset_targets,
    constant_targets,
    constant_mean,
    fraction_of_features,
    out_of_bag_zero,
    hist_tiny_weights,
    hist_zero_weights,
    hist_adjacent_features,
    hist_constant_targets,
    unread_column,
]
