"""Ports whose intervals look plausible but fail the documents' experiments."""

import numpy as np

import qrf_ref
from mutants import Mutant


def spread_of_tree_means(trees, X_train, y, X, quantiles, **conventions):
    """Measures how unsure the mean is, not how the target varies."""
    return np.quantile([qrf_ref.predict_tree(tree, X) for tree in trees], quantiles, axis=0).T


def one_error_bar(trees, X_train, y, X, quantiles, **conventions):
    """Covers about right on average, with the same width everywhere."""
    residuals = y - qrf_ref.forest_mean(trees, X_train)
    return np.add.outer(qrf_ref.forest_mean(trees, X), np.quantile(residuals, quantiles))


def with_setting(grow, **setting):
    return lambda *data, **options: grow(*data, **options | setting)


MUTANTS = [
    Mutant("spread-of-tree-means", "EXP-qrf", replace={"forest_quantiles": spread_of_tree_means}),
    Mutant("one-error-bar-in-x", "EXP-qrf", replace={"forest_quantiles": one_error_bar}),
    Mutant("one-error-bar-in-x2", "EXP-qrfr", replace={"forest_quantiles": one_error_bar}),
    Mutant(
        "forest-drops-leaf-floor",
        "EXP-qrf",
        replace={"random_forest": with_setting(qrf_ref.random_forest, min_samples_leaf=1)},
    ),
    Mutant(
        "fraction-truncated-to-one-feature",
        "EXP-qrfr",
        replace={"grow_forest": with_setting(qrf_ref.grow_forest, max_features=1)},
    ),
]
