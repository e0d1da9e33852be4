"""Very deep and very large models, and the memory that prediction takes."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import qrf_conformance
from qrf_ref import GradientBoosting, QuantileRegressionForest, RegressionTree


def test_a_tree_thousands_of_levels_deep():
    # Alternating targets: the best cut always peels one row off the end.
    x, y = np.arange(2500.0), np.arange(2500.0) % 2
    model = pickle.loads(pickle.dumps(RegressionTree().fit(x, y)))
    assert len(model.tree_.feature) == 2 * 2500 - 1
    assert_array_equal(model.tree_.threshold[::2][:-1], x[:-1] + 0.5)
    assert_array_equal(model.predict(x), y)
    assert qrf_conformance.audit(model, x, y).ok


def test_a_tree_of_over_100_000_nodes():
    rng = np.random.default_rng(0)
    X = rng.random((60_000, 2))
    y = X.sum(axis=1)
    model = pickle.loads(pickle.dumps(RegressionTree().fit(X, y)))
    assert len(model.tree_.feature) == 2 * 60_000 - 1
    assert_array_equal(model.predict(X), y)
    assert qrf_conformance.audit(model, X, y).ok


@pytest.mark.parametrize("max_depth", [1, 4, None])
def test_prediction_memory_does_not_grow_with_queries_times_rows(max_depth):
    rng = np.random.default_rng(0)
    X = rng.random((10_000, 3))
    forest = QuantileRegressionForest(5, max_depth, random_state=0).fit(X, X.sum(axis=1))
    tracemalloc.start()
    forest.predict(X, [0.1, 0.9])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # the table of weights would take 800e6 bytes


def test_a_boosters_importances_take_no_memory_for_each_round():
    rng = np.random.default_rng(0)
    X = rng.random((10_000, 2))
    booster = GradientBoosting(100).fit(X, X[:, 0])
    tracemalloc.start()
    shares = booster.feature_importances_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(shares, [1, 0])
    assert peak < 8e6  # what one table of rounds × rows would take
