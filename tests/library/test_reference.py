"""What the reference promises beyond the specification, where the conformance suite cannot see."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import qrf_ref
from qrf_ref import Tree, reference
from qrf_ref.support import inputs

ROWS = [[0, 0], [0, 1], [1, 0], [1, 1]]
LEAF = Tree([-1], [0], [-1], [-1], [0])
STUMPS = [Tree([j, -1, -1], [0.5, 0, 0], [1, -1, -1], [2, -1, -1], [0, 0, 0]) for j in (0, 1)]


def first_column(X):
    return X[:, 0]


@pytest.mark.parametrize(
    ("name", "counts"),
    [("sqrt", [1, 1, 2, 2, 3]), ("log2", [1, 1, 2, 3, 3]), (None, [1, 3, 7, 8, 15])],
)
def test_feature_counts_by_name(name, counts):
    assert [qrf_ref.feature_count(total, name) for total in (1, 3, 7, 8, 15)] == counts


def test_apply_forest_numbers_the_nodes_of_each_tree_from_zero():
    assert_equal(qrf_ref.apply_forest(STUMPS, ROWS), [[1, 1], [1, 2], [2, 1], [2, 2]])


def test_each_tree_may_have_targets_of_its_own():
    # The first stump gains 1 and the second 4.
    shares = qrf_ref.impurity_importance(STUMPS, ROWS, [[0, 0, 1, 1], [0, 2, 0, 2]])
    assert_allclose(shares, [0.2, 0.8])


def test_a_tiny_gain_is_still_shared_out():
    # The cut gains 1e-14 of the SSE, which is far more than rounding could make.
    assert_equal(qrf_ref.impurity_importance(STUMPS[:1], ROWS, [0, 1, 1e-7, 1 + 1e-7]), [1, 0])


def test_a_gain_that_rounding_could_make_is_not_shared_out():
    # The first tree gains 1e-20 of its SSE, and the second has no SSE at all.
    targets = [[0, 1, 1e-10, 1 + 1e-10], [1, 1, 1, 1]]
    assert_equal(qrf_ref.impurity_importance(STUMPS, ROWS, targets), [0, 0])


@pytest.mark.parametrize("unit", [1, 2.0**600, 2.0**-600])
def test_a_boosters_importances_are_the_gains_on_each_rounds_residuals(unit):
    # y = 4·x₀ + 3·x₁. The rounds gain 16 on x₀, then 9 on x₁, then 4 on what is left of x₀.
    booster = qrf_ref.GradientBoosting(3, 0.5).fit(ROWS, unit * np.array([0, 3, 4, 7]))
    assert_allclose(booster.feature_importances_, [20 / 29, 9 / 29])


def test_a_round_without_a_penalty_fits_equal_residuals_exactly():
    # In floating point, 0.1 + 0.1 + 0.1 is not three times 0.1.
    y = [-0.1] * 3 + [0.1] * 3
    booster = qrf_ref.boost(range(6), y, n_estimators=1, learning_rate=1)
    assert_equal(booster.trees[0].value[1:] + booster.base, [-0.1, 0.1])


def test_draw_bags_takes_seed_zero_by_default():
    assert_equal(qrf_ref.draw_bags(50, 2), qrf_ref.draw_bags(50, 2, seed=0))


def test_filled_leaves_are_averaged_by_default():
    filled = reference.fill_leaves([STUMPS[0], LEAF], ROWS, [1, 2, 3, 4])
    assert_equal(reference.predict_weights(filled, ROWS[:1]), [[3 / 8, 3 / 8, 1 / 8, 1 / 8]])


def test_a_loss_may_be_a_function_that_spoils_its_arguments():
    def loss(y, predicted):
        y -= predicted
        return np.abs(y).max()

    found = qrf_ref.permutation_importance(
        first_column, ROWS, [0, 0, 1, 3], permutations=[[3, 2, 1, 0]], loss=loss
    )
    assert_equal(tuple(found), (2, [[1], [0]]))


@pytest.mark.filterwarnings("error")
def test_no_numpy_warning_leaks_where_there_is_nothing_to_divide():
    assert qrf_ref.best_split([1, 1], [0, 1]) is None
    # The root's children differ in size, so the smaller is padded.
    y = [0, 1, 7, 8, 9, 10]
    assert_equal(qrf_ref.predict_tree(qrf_ref.grow_tree(range(6), y), range(6)), y)
    for members, expected in (([[0, 0]], [[np.nan, np.nan]]), ([[0, 1]], [[0, 1]])):
        assert_equal(qrf_ref.leaf_weights([LEAF], [0, 1], [0], membership=members), expected)
    assert_equal(qrf_ref.out_of_bag_quantiles([LEAF], [0], [5], [[0]], 0.5), [np.nan])
    with pytest.raises(ValueError, match="the loss must be finite"):
        qrf_ref.permutation_importance(first_column, [0, 1e200], [1e200, 0])


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (qrf_ref.feature_count, (0, None), "n_features must be at least 1"),
        (qrf_ref.bag_counts, ([[0]], 0), "n_rows must be at least 1"),
        (qrf_ref.draw_bags, (0, 1), "n_rows must be at least 1"),
        (qrf_ref.grow_tree, (3, [1]), "X must have shape"),
        (qrf_ref.forest_variance, (1, 0, np.array([1, 2])), "n_trees must be one number"),
        (
            reference.predict_out_of_bag,
            (reference.fill_leaves([LEAF], [0, 1], [0, 1]), [0], [[0]], 0.5),
            "X_train has 1 values, but 2",
        ),
        (
            reference.predict_weights,
            (reference.fill_leaves([LEAF], [0, 1], [0, 1]), [[np.nan]]),
            "X must be finite",
        ),
        # The first row is in no background row either, but only its parts need to be.
        (
            qrf_ref.conditional_shapley_values,
            (first_column, [[1, 1], [0, 2]], ROWS[:3]),
            r"no row that equals row 1 of X in features \[1\]",
        ),
    ],
)
def test_refusal_names_its_cause(function, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(*arguments)


@pytest.mark.parametrize(
    ("call", "product"),
    [
        (lambda: qrf_ref.bag_counts([[0]] * 3, 4), "trees × n_rows"),
        (lambda: qrf_ref.draw_bags(4, 3, max_samples=1), "n_estimators × rows"),
        (lambda: qrf_ref.draw_bags(2, 3, max_samples=4), "n_estimators × max_samples"),
        (lambda: qrf_ref.leaf_weights([LEAF], ROWS, ROWS[:3]), "X × training rows"),
        (lambda: qrf_ref.draw_permutations(4, 3), "n_repeats × rows"),
    ],
)
def test_table_over_the_limit_is_refused(call, product, monkeypatch):
    monkeypatch.setattr(inputs, "LARGEST_TABLE", 11)
    with pytest.raises(ValueError, match=f"{product} is 12, over the limit of 11"):
        call()


@pytest.mark.parametrize("function", [qrf_ref.shapley_values, qrf_ref.conditional_shapley_values])
def test_coalitions_over_the_limit_are_refused(function, monkeypatch):
    monkeypatch.setattr(inputs, "SHAPLEY_EVALUATIONS", 63)
    with pytest.raises(ValueError, match="too large to enumerate"):
        function(first_column, ROWS, ROWS)
