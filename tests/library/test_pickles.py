"""Stored estimators open whole, and new pickles hold nothing that can be derived."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qrf_ref import Forest, GradientBoosting, QuantileRegressionForest, RegressionTree, Tree

# Estimators fitted by version 0.1.0 under NumPy 1.26, with what that version answered.
RELEASED = (Path(__file__).parents[1] / "data/estimators-0.1.0.pickle").read_bytes()


def reopened(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("name", pickle.loads(RELEASED))
def test_a_released_pickle_answers_as_it_did_and_can_be_stored_again(name):
    record = pickle.loads(RELEASED)[name]
    for model in (record["model"], reopened(record["model"])):
        for method, arguments, expected in record["calls"]:
            assert_array_equal(getattr(model, method)(*arguments), expected, strict=True)
        for attribute, expected in record["attributes"].items():
            assert getattr(model, attribute).dtype == expected.dtype
            assert_allclose(getattr(model, attribute), expected, rtol=1e-12)


@pytest.mark.parametrize("name", ["tree", "booster", "forest", "pooled forest"])
def test_a_seed_gives_the_model_that_it_gave_in_the_release(name):
    record = pickle.loads(RELEASED)[name]
    model = record["model"]
    model.fit(model.X_train_, model.y_train_, model.sample_weight_)
    for method, arguments, expected in record["calls"]:
        assert_allclose(getattr(model, method)(*arguments), expected, rtol=1e-14)


@pytest.mark.parametrize("membership", ["all", "in_bag", "out_of_bag"])
def test_a_forest_is_stored_as_its_data_its_bags_and_its_nodes(membership):
    rng = np.random.default_rng(0)
    X, y, weight = rng.random((1000, 2)), rng.random(1000), rng.random(1000)
    forest = QuantileRegressionForest(20, membership=membership, random_state=0).fit(X, y, weight)
    expected = forest.predict_oob([0.1, 0.9])
    # Four floats for each row, a byte for each bag count, and for each node a feature's byte, a
    # value and half a threshold.
    assert len(pickle.dumps(forest)) < 32 * 1000 + 20 * 1000 + 13 * len(forest.trees_.value) + 2000
    assert_array_equal(reopened(forest).predict_oob([0.1, 0.9]), expected)
    assert_array_equal(reopened(forest).membership_, forest.membership_)


@pytest.mark.parametrize("kind", [RegressionTree, GradientBoosting, QuantileRegressionForest])
def test_an_estimator_can_be_stored_before_it_is_fitted(kind):
    assert vars(reopened(kind(max_depth=2))) == vars(kind(max_depth=2))


@pytest.mark.parametrize(
    "arrays",
    [
        ([300, -1, -1], [1.0, 0, 0], [1, -1, -1], [2, -1, -1], [0.0, 1, 2]),
        ([0, -1, -1], [1.0, 0, 0], [2, -1, -1], [1, -1, -1], [0.0, 1, 2]),
        ([0, -1, -1], [1.0, 7, 0], [1, -1, -1], [2, -1, -1], [0.0, 1, 2]),
    ],
)
def test_a_forest_keeps_its_own_numbering(arrays):
    assert_array_equal(reopened(Forest([Tree(*map(np.array, arrays))] * 2))[1], arrays)
