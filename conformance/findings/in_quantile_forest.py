"""Findings in quantile-forest. Each function returns the specified answer and the one given."""

import numpy as np
from quantile_forest import RandomForestQuantileRegressor

X = np.array([[0.0], [0], [1], [1]])


def forest(trees=1, **settings):
    defaults = {"bootstrap": False, "max_samples_leaf": None, "random_state": 0}
    return RandomForestQuantileRegressor(trees, **defaults | settings)


def outcome(call):
    try:
        call()
    except IndexError:
        return "IndexError"
    except ValueError:  # older releases of scikit-learn allow no bag larger than the data
        return "refused"
    return "a model"


def member_of_another_leaf():
    """Weights are looked up by place in the bag, not by row, and a large bag runs past their end.

    In the first model only rows 0 and 2 have weight, and each has a leaf to itself.
    """
    model = forest().fit(X, [10, 20, 30, 40], sample_weight=[1, 0, 1, 0])
    large = forest(bootstrap=True, max_samples=8)
    fitted = outcome(lambda: large.fit(X, range(4), sample_weight=np.ones(4)))
    return [10, 30, "a model"], [*model.predict([[0], [1]], 0.5).tolist(), fitted]


def weights_ignored():
    model = forest().fit([[0], [0]], [10, 20], sample_weight=[1, 9])
    return 20, model.predict([[0]], 0.5).item()


def weights_with_several_targets():
    return "a model", outcome(lambda: forest().fit(X, np.eye(4, 2), sample_weight=np.ones(4)))


def level_zero_outside_the_leaf():
    """Count the leaves, of 2 to 30 rows in each of 3 trees, whose lowest value is not their own."""
    wrong = 0
    for size in range(2, 31):
        model = forest(3).fit([[0]] + [[1]] * size, [-100, *range(size)])
        wrong += model.predict([[1]], 0.0, interpolation="lower").item() != 0
    return 0, wrong


def weighted_leaves_skip_the_least():
    rng = np.random.default_rng(0)
    table, y = rng.normal(size=(40, 1)), rng.normal(size=40)
    model = forest(5, bootstrap=True, max_depth=2).fit(table, y)
    least = model.predict(table, 0.0)
    return 0, int((model.predict(table, 0.0, weighted_leaves=True) > least + 1e-9).sum())


def leaf_by_leaf_ignored():
    """With one member a leaf, every quantile of a leaf is that member, so they average alike."""
    model = forest(20, max_samples_leaf=1).fit([[0], [0]], [10, 20])
    low, high = model.predict([[0]], [0.0, 1.0], aggregate_leaves_first=False)[0]
    return 0, (high - low).item()


FINDINGS = [
    member_of_another_leaf,
    weights_ignored,
    weights_with_several_targets,
    level_zero_outside_the_leaf,
    weighted_leaves_skip_the_least,
    leaf_by_leaf_ignored,
]
