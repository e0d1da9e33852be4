"""Findings in NumPy's quantile. Each function returns the specified answer and its own."""

import numpy as np


def quantile(values, level, weights=None):
    return np.quantile(values, level, weights=weights, method="inverted_cdf").item()


def weighted_step():
    return 6, quantile(np.arange(1, 13), 0.5, np.full(12, 1 / 12))


def unweighted_step():
    return quantile(np.arange(1, 26), 0.28, np.ones(25)), quantile(np.arange(1, 26), 0.28)


def last_weight_lost():
    return 2, quantile([1, 2], 1, [1, 1e-17])


def weights_overflow():
    try:
        return 1, quantile([1, 2], 0.5, [1e308, 1e308])
    except ValueError:
        return 1, "ValueError"


def empty_input():
    try:
        return "ValueError", quantile([], 0.5, [])
    except (ValueError, IndexError) as error:
        return "ValueError", type(error).__name__


FINDINGS = [weighted_step, unweighted_step, last_weight_lost, weights_overflow, empty_input]
