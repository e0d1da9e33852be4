"""Leaves summarised by a few values: which they keep, and the error that is promised."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qrf_ref
from qrf_conformance import audit
from qrf_ref import QuantileRegressionForest, summarise_leaves

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 2))
Y = (X[:, 0] + RNG.normal(size=300)).round(1)  # with ties


def one_leaf(y, k, weights=None, **options):
    rows = np.zeros((len(y), 1))
    membership = None if weights is None else [weights]
    trees = [qrf_ref.grow_tree(rows, y)]
    return summarise_leaves(trees, rows, y, k, membership=membership, **options)[0]


@pytest.mark.parametrize(
    ("y", "k", "weights", "method", "expected"),
    [
        ([50, 10, 40, 20, 30], 1, None, "inverse_cdf", [0, 0, 0, 0, 5]),  # the median
        ([50, 10, 40, 20, 30], 2, None, "inverse_cdf", [0, 0, 2.5, 2.5, 0]),  # the quartiles
        ([1, 2, 3, 4], 2, [0.1] * 4, "inverse_cdf", [0.2, 0, 0.2, 0]),  # levels on steps
        ([1, 2, 3, 4], 3, [1, 9, 1, 1], "inverse_cdf", [0, 12, 0, 0]),  # one row at every level
        ([1, 2, 3, 4], 2, [0, 1, 0, 7], "inverse_cdf", [0, 1, 0, 7]),  # few enough: kept whole
        ([1, 2, 3], 10**30, None, "inverse_cdf", [1, 1, 1]),
        ([1, 2, 3], 1, [0, 0, 0], "inverse_cdf", [0, 0, 0]),
        ([1, 2, 3, 4, 5, 6, 7], 3, None, "linear", [2, 0, 0, 3, 0, 2, 0]),  # 7 = 2 + 3 + 2 copies
    ],
)
def test_what_one_leaf_keeps(y, k, weights, method, expected):
    assert_allclose(one_leaf(y, k, weights, method=method), expected, rtol=1e-15)


def test_each_leaf_is_summarised_apart_whatever_its_scale():
    rows, y = np.repeat([0, 1], 3)[:, None], [3, 1, 2, 12, 13, 11]
    trees, weights = [qrf_ref.grow_tree(rows, y)], [[2.0**300] * 3 + [1] * 3]
    summary = summarise_leaves(trees, rows, y, 1, membership=weights)
    assert summary.tolist() == [[0, 0, 3 * 2.0**300, 3, 0, 0]]


@pytest.mark.parametrize("k", [1, 3, 8])
@pytest.mark.parametrize(
    ("membership", "combine", "method"),
    [
        ("all", "average", "inverse_cdf"),
        ("out_of_bag", "pooled", "inverse_cdf"),
        ("in_bag", "pooled", "linear"),
    ],
)
def test_the_distribution_moves_no_more_than_promised(k, membership, combine, method):
    settings = {"membership": membership, "combine": combine, "method": method, "random_state": 0}
    weight = np.random.default_rng(k).integers(0, 4, len(Y))
    exact, short = (
        QuantileRegressionForest(3, None, 30, max_leaf_values=limit, **settings).fit(X, Y, weight)
        for limit in (None, k)
    )
    for leaves, kept in zip(short.apply(X).T, short.membership_, strict=True):
        assert np.bincount(leaves[kept > 0]).max() == k
    moved = np.abs((short.weights(X) - exact.weights(X)) @ (Y[:, None] <= Y)).max()
    assert 0 < moved <= (1 / k if method == "linear" else 1 / (2 * k)) + 1e-12
    assert_array_equal(short.predict_mean(X), exact.predict_mean(X))


def test_a_pickle_answers_alike_and_does_not_store_the_summary():
    exact, short = (
        QuantileRegressionForest(9, None, 20, max_leaf_values=k, random_state=0).fit(X, Y)
        for k in (None, 2)
    )
    saved = pickle.dumps(short.set_params(max_leaf_values=5, membership="in_bag"))
    assert_array_equal(pickle.loads(saved).weights(X), short.weights(X))
    assert len(saved) < 1.1 * len(pickle.dumps(exact))


def test_a_forest_pickled_without_the_parameter_keeps_every_value():
    forest = QuantileRegressionForest(3, random_state=0).fit(X, Y)
    del forest.max_leaf_values, forest.fitted_params_["max_leaf_values"]
    assert pickle.loads(pickle.dumps(forest)).get_params()["max_leaf_values"] is None


def test_the_audit_raises_no_false_alarm_and_says_what_it_left_out():
    forest = QuantileRegressionForest(3, None, 20, max_leaf_values=4, random_state=0).fit(X, Y)
    status = {stage.name: stage.status for stage in audit(forest, X, Y).stages}
    assert "failed" not in status.values()
    assert (status["quantiles"], status["leaf members"]) == ("passed", "not checked")


@pytest.mark.parametrize(
    ("k", "weights", "method", "error", "message"),
    [
        (0, None, "inverse_cdf", ValueError, "max_leaf_values must be at least 1"),
        (0.5, None, "inverse_cdf", TypeError, "max_leaf_values must be an integer"),
        (1, [1, -1], "inverse_cdf", ValueError, "membership must not be negative"),
        (1, [1e308, 1e308], "inverse_cdf", ValueError, "overflows"),
        (1, [1, 0.5], "linear", ValueError, "whole numbers"),
        (1, None, "nearest", ValueError, "method must be one of"),
    ],
)
def test_bad_input(k, weights, method, error, message):
    with pytest.raises(error, match=message):
        one_leaf([1, 2], k, weights, method=method)
