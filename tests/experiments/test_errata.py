"""The counterexamples of spec/errata.md that are not among the vectors."""

from statistics import NormalDist

import numpy as np
import pytest

import qrf_ref


def test_the_central_ninety_percent_of_a_normal():
    assert NormalDist().inv_cdf(0.95) == pytest.approx(1.645, abs=5e-4)


def test_crps_is_twice_the_integrated_pinball_loss():
    levels = (np.arange(100) + 0.5) / 100
    assert np.mean(qrf_ref.pinball_loss([1], np.zeros((1, 100)), levels)) == pytest.approx(1 / 2)
    assert qrf_ref.crps([1], [0]) == 1


def test_the_edge_leaf_answers_outside_the_data():
    tree = qrf_ref.grow_tree([1, 2], [0, 1])
    assert qrf_ref.leaf_weights([tree], [[1], [2]], [[100]]).tolist() == [[0, 1]]


def test_one_feature_for_each_split_fits_a_sum_of_two():
    X, y = [[0, 0], [1, 0], [0, 1], [1, 1]], [0, 1, 2, 3]
    assert qrf_ref.predict_tree(qrf_ref.grow_tree(X, y, max_features=1), X).tolist() == y


def test_the_mean_of_a_whole_leaf_is_not_its_prediction():
    X, y = [[0], [1]], [0, 6]
    trees = qrf_ref.grow_forest(X, y, [[2, 0]])
    assert qrf_ref.forest_mean(trees, [[0]]).tolist() == [0]
    assert (qrf_ref.leaf_weights(trees, X, [[0]]) @ y).tolist() == [3]


@pytest.mark.parametrize(("floor", "interval"), [(2, [0, 1]), (4, [0, 11])])
def test_large_leaves_widen_the_interval(floor, interval):
    X, y = [[1], [2], [3], [4]], [0, 1, 10, 11]
    tree = qrf_ref.grow_tree(X, y, min_samples_leaf=floor)
    assert qrf_ref.forest_quantiles([tree], X, y, [[1]], [0.1, 0.9]).tolist() == [interval]


@pytest.mark.parametrize(("end_weight", "covered"), [(1, 17), (0.1, 16)])
def test_light_tails_cost_coverage(end_weight, covered):
    weights = [end_weight, *[1] * 18, end_weight]
    low, high = qrf_ref.weighted_quantile(np.arange(1, 21), weights, [0.1, 0.9])
    assert high - low + 1 == covered


def test_least_squares_slope():
    slope, _ = np.polyfit([-1.5, -0.5, 0.5, 1.5], [-0.9, -0.4, 0.2, 1.1], 1)
    assert slope == pytest.approx(0.66)
