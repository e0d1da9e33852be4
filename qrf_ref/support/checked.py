"""The arguments of each function of `reference.py`, checked by the rules of `inputs.py`.

Each returns what it was given, as arrays and numbers, or raises an error that names the cause.
"""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from qrf_ref.models import Forest, as_booster, as_forest, as_tree
from qrf_ref.support import arithmetic, inputs, predictors
from qrf_ref.support.arrays import Bools, Floats, Ints
from qrf_ref.support.filling import FilledForest
from qrf_ref.support.table import Table

Loss = Callable[[Floats, Floats], float]

tree = as_tree
bags = inputs.bags
levels = inputs.levels
limits = inputs.limits
permutations = inputs.permutations
seed_from = inputs.seed


# CART


def n_rows(X: Any) -> int:
    """The number of rows in a table."""
    return len(inputs.matrix(X))


def min_leaf(value: Any) -> int:
    """The rows that a leaf must hold."""
    return inputs.integer(value, "min_samples_leaf", 1)


def seed(value: Any) -> int:
    """An integer seed."""
    return inputs.integer(value, "seed")


def training_set(X: Any, y: Any, weight: Any) -> tuple[Table, Floats, Floats]:
    """Features, targets and weights for the same rows."""
    table, y, weight = inputs.training_set(X, y, weight)
    return Table(table, inputs.column_names(X)), y, weight


def rows_of_positive_weight(X: Any, y: Any, weight: Any) -> tuple[Table, Floats, Floats]:
    """A training set without its rows of weight zero (CART-sample-weight)."""
    table, y, weight = training_set(X, y, weight)
    keep = weight > 0
    return Table(table.array[keep], table.feature_names), y[keep], weight[keep]


def rows_of_one_feature(x: Any, y: Any, weight: Any) -> tuple[Floats, Floats, Floats]:
    """`rows_of_positive_weight`, with a vector for the features."""
    table, y, weight = rows_of_positive_weight(inputs.vector(x, "x"), y, weight)
    return table.array[:, 0], y, weight


def max_features(n_features: Any, amount: Any) -> tuple[int, float | str | None]:
    """The number of features, and a count of them, a fraction, "sqrt", "log2" or None."""
    p = inputs.integer(n_features, "n_features", 1)
    if isinstance(amount, str):
        return p, inputs.choice(amount, "max_features", ("sqrt", "log2"))
    if (amount := _amount(amount, "max_features")) is not None and amount > p:
        raise ValueError(f"max_features is {amount}, but there are only {p} features")
    return p, amount


def forest_and_rows(trees: Any, X: Any, name: str = "X") -> tuple[Forest, Floats]:
    """Trees, and rows that have every feature that they read."""
    forest = as_forest(trees)
    return forest, forest.rows(X, name)


def targets_of_each_tree(
    y: Any, counts: Any, weight: Any, n_trees: int, n_rows: int
) -> tuple[Floats, Ints, Floats]:
    """Targets and bags, both (trees, rows), and weights. A target of no weight becomes 0."""
    y, shape = inputs.floats(y, "y"), (n_trees, n_rows)
    y = y if y.shape == shape else inputs.vector(y, "y", n_rows)
    weight = inputs.sample_weight(weight, n_rows)
    counts = bags_to_grow(np.ones(shape, np.intp) if counts is None else counts, weight, n_trees)
    return np.where((counts > 0) & (weight > 0), y, 0), counts, weight


# Bagging


def max_samples(n_rows: Any, amount: Any) -> tuple[int, float | None]:
    """The number of rows, and a count of them, a fraction or None."""
    return inputs.integer(n_rows, "n_rows", 1), _amount(amount, "max_samples")


def draws(value: Any, n_rows: Any) -> Ints:
    """A line of row numbers for each tree."""
    table = inputs.index_table(value, "draws", inputs.integer(n_rows, "n_rows", 1))
    inputs.table_size(len(table) * int(n_rows), "the number of trees × n_rows")
    return table


def trees_and_weights(n_estimators: Any, weight: Any, n_rows: Any) -> tuple[int, Floats]:
    """The number of bags to draw, and the weights of the rows to draw from."""
    n_rows, n_trees = inputs.integer(n_rows, "n_rows", 1), inputs.n_estimators(n_estimators)
    inputs.table_size(n_trees * n_rows, "n_estimators × rows")
    return n_trees, inputs.sample_weight(weight, n_rows)


def shape_of_draws(n_trees: int, size: int) -> tuple[int, int]:
    """(trees, draws in a bag)."""
    inputs.table_size(n_trees * size, "n_estimators × max_samples")
    return n_trees, size


def bags_to_grow(value: Any, weight: Floats, n_trees: int | None = None) -> Ints:
    """Bags that each hold a row of positive weight."""
    counts = inputs.bags(value, n_trees, len(weight))
    if not (held := ((counts > 0) & (weight > 0)).any(axis=1)).all():
        raise ValueError(f"bags[{held.argmin()}] holds no row of positive weight")
    return counts


def variance_terms(variance: Any, correlation: Any, n_trees: Any) -> tuple[float, float, float]:
    """A variance, a correlation, and a number of trees that may be infinite."""
    variance = inputs.number(variance, "variance", 0)
    correlation = inputs.number(correlation, "correlation", 0, 1)
    if not (isinstance(n_trees, float) and n_trees == math.inf):
        n_trees = inputs.number(n_trees, "n_trees", 1)
        if not n_trees.is_integer():
            raise ValueError(f"n_trees must be a whole number or infinity, not {n_trees}")
    return variance, correlation, n_trees


# Quantile regression forests


def weighted_values(values: Any, weights: Any, quantiles: Any) -> tuple[Floats, Floats, Floats]:
    """The values of positive weight, those weights, and the levels."""
    values = inputs.vector(values, "values")
    weights = inputs.weights(weights, "weights", len(values))
    return values[weights > 0], weights[weights > 0], inputs.levels(quantiles)


def members(
    y: Any, membership: Any, combine: Any, method: Any, n_trees: int, n_rows: int
) -> tuple[Floats, Floats]:
    """Targets, and a membership that suits the way in which quantiles are to be read."""
    y, membership = inputs.vector(y, "y", n_rows), inputs.membership(membership, n_trees, n_rows)
    inputs.quantile_convention(combine, method, membership)
    return y, membership


def training_rows_and_queries(X_train: Any, X: Any) -> tuple[Floats, Floats]:
    """Two tables with the same features."""
    return inputs.matching_tables(X_train, "X_train", X, "X")


def queries(filled: FilledForest, X: Any) -> Floats:
    """Rows that have every feature that the trees read."""
    return filled.trees.rows(X)


def queries_to_weigh(filled: FilledForest, X: Any) -> Floats:
    """Queries whose table of weights is of a size that can be meant."""
    table = queries(filled, X)
    inputs.table_size(len(table) * len(filled.y), "the number of rows in X × training rows")
    return table


def training_rows(filled: FilledForest, X_train: Any) -> Floats:
    """As many rows as filled the leaves."""
    table = filled.trees.rows(X_train, "X_train")
    inputs.vector(table[:, 0], "X_train", len(filled.y))
    return table


# Boosting


def boosting(n_estimators: Any, rate: Any, l2: Any, weight: Floats) -> tuple[int, float, float]:
    """The number of rounds, the learning rate and the penalty."""
    most = arithmetic.unit(weight) * inputs.WEIGHT_RANGE
    return (
        inputs.n_estimators(n_estimators),
        inputs.positive(rate, "learning_rate"),
        inputs.number(l2, "l2_regularization", 0, most),
    )


def booster_and_rows(booster: Any, X: Any) -> tuple[float, Forest, Floats]:
    """A booster's base and trees, and rows that have every feature that they read."""
    base, trees = as_booster(booster)
    return base, *forest_and_rows(trees, X)


# Explanations


def permutations_to_draw(n_rows: Any, n_repeats: Any, dates: Any) -> tuple[int, int, Ints]:
    """The numbers of rows and repeats, and each row's date as a number."""
    n_rows = inputs.integer(n_rows, "n_rows", 1)
    n_repeats = inputs.integer(n_repeats, "n_repeats", 1)
    inputs.table_size(n_repeats * n_rows, "n_repeats × rows")
    date = np.zeros(n_rows, np.intp) if dates is None else inputs.date_codes(dates, n_rows)
    return n_rows, n_repeats, date


def targets_of(X: Any, y: Any) -> Floats:
    """A target for each row of a table that is meant for `predict`."""
    return inputs.vector(y, "y", predictors.shape(X)[0])


def loss(value: Any, named: Mapping[str, Loss]) -> Loss:
    """A loss, given by name or as a function. It gets its own targets, and must be finite."""
    measure = value if callable(value) else named[inputs.choice(value, "loss", named)]

    def finite(y: Floats, predicted: Floats) -> float:
        with np.errstate(over="ignore"):
            return inputs.number(measure(y.copy(), predicted), "the loss")

    return finite


def model_to_shuffle(
    predict: inputs.Predict, X: Any, groups: Any
) -> tuple[predictors.Predictor, Floats, list[Ints]]:
    """A model, its rows, and groups of their columns."""
    f, table = predictors.for_shuffling(predict, X)
    return f, table, predictors.column_groups(groups, X, table.shape[1])


def model_to_explain(
    predict: inputs.Predict, X: Any, background: Any
) -> tuple[Callable[..., Floats], Floats, Floats]:
    """A model of rows stacked in any shape, the rows to explain, and their background.

    In a frame, a row carries its own index label, or that of row `labelled_as` of X.
    """
    predictor, table, others = predictors.for_mixing(predict, X, background)

    def f(rows: Floats, labelled_as: Ints | None = None) -> Floats:
        if labelled_as is None:
            labelled_as = np.arange(len(rows)) + (len(table) if rows is others else 0)
        owners = np.broadcast_to(labelled_as, rows.shape[:-1]).ravel()
        return predictor(rows.reshape(len(owners), -1), owners).reshape(rows.shape[:-1])

    return f, table, others


def conditional_mean(worth: Floats, row: Ints, known: Bools) -> Floats:
    """Means over matching background rows, none of which may be undefined."""
    for lone in np.flatnonzero(np.isnan(worth)):
        raise ValueError(
            f"background has no row that equals row {row[lone].item()} of X in features "
            f"{np.flatnonzero(known[lone]).tolist()}, so their conditional mean is undefined"
        )
    return worth


def _amount(value: Any, name: str) -> float | None:
    if isinstance(value, numbers.Integral):
        return inputs.integer(value, name, 1)
    return None if value is None else inputs.fraction(value, name)
