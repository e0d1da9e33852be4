"""What the conformance checks leave out: the forms a model comes in, bad input and memory."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qrf_ref
from qrf_conformance.exact import shapley as exact
from qrf_conformance.exact.trees import path
from qrf_conformance.judges.shapley import assert_tree_shapley_values
from qrf_conformance.strategies.tree_shapes import boxes, deep, points
from qrf_ref import path_dependent_shapley_values, tree_shapley, tree_shapley_values

STUMP = ([0, -1, -1], [0.5, 0, 0], [1, -1, -1], [2, -1, -1], [9, 1, 5])
AS_DICT = dict(zip(qrf_ref.Tree._fields, STUMP, strict=True))
ESTIMATORS = [
    (qrf_ref.RegressionTree, {}, "predict"),
    (qrf_ref.GradientBoosting, {"n_estimators": 7, "max_depth": 3}, "predict"),
    (qrf_ref.QuantileRegressionForest, {"n_estimators": 5, "random_state": 0}, "predict_mean"),
]


@pytest.fixture
def frame():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(80, 4)), columns=list("abcd"))


@pytest.mark.parametrize(("estimator", "settings", "method"), ESTIMATORS)
def test_estimator_equals_the_enumeration(frame, estimator, settings, method):
    model = estimator(**settings).fit(frame, frame.a * frame.b + frame.c)
    expected = qrf_ref.shapley_values(getattr(model, method), frame[:6], frame[60:])
    assert_allclose(tree_shapley_values(model, frame[:6], frame[60:]), expected, atol=1e-13)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (STUMP, 4),
        (list(STUMP), 4),
        (AS_DICT, 4),
        ([STUMP] * 2, 4),
        ((STUMP,) * 5, 4),
        ([AS_DICT], 4),
        ((7, [STUMP] * 2), 8),
        ({"base": 7.0, "trees": [AS_DICT] * 3}, 12),
    ],
)
def test_plain_data_is_told_apart(model, expected):
    assert tree_shapley_values(model, [[1, 1]], [0, 0]).tolist() == [[expected, 0]]


@pytest.mark.parametrize(("estimator", "settings", "_"), ESTIMATORS)
def test_estimator_refuses_other_columns(frame, estimator, settings, _):
    with pytest.raises(ValueError, match="fit"):
        tree_shapley_values(estimator(**settings), frame, frame)
    model, reordered = estimator(**settings).fit(frame, frame.a), frame[list("bacd")]
    with pytest.raises(ValueError, match="X has the columns"):
        tree_shapley_values(model, reordered, reordered)
    with pytest.raises(ValueError, match="background has the columns"):
        tree_shapley_values(model, frame.to_numpy(), reordered)
    with pytest.raises(ValueError, match="X has 5 features"):
        tree_shapley_values(model, np.zeros((1, 5)), np.zeros((1, 5)))


@pytest.mark.parametrize("model", [None, np.sum, "forest", 3, [], [None], [[]], {"trees": [STUMP]}])
def test_other_models_are_refused(model):
    with pytest.raises((TypeError, ValueError), match="model"):
        tree_shapley_values(model, [[1]], [[0]])


def test_an_offset_in_the_leaves_costs_no_digits():
    rng = np.random.default_rng(1)
    tree, X, background = boxes(rng, 6, 5), points(rng, 9, 5), points(rng, 7, 5)
    models = (tree._replace(value=tree.value.round() + offset) for offset in (0, 2.0**40))
    assert_array_equal(*(tree_shapley_values(model, X, background) for model in models))


def test_leaves_near_the_largest_float():
    far_apart = (*STUMP[:4], [0, -1.5e308, 1.5e308])
    assert tree_shapley_values([far_apart] * 4, [[1]], [[0], [1]]).tolist() == [[1.5e308]]
    with pytest.raises(ValueError, match="overflow"):
        tree_shapley_values(far_apart, [[1]], [[0]])


@pytest.mark.parametrize("entries", [8, 2**12, 2**22])
def test_the_size_of_the_stacks_changes_nothing(monkeypatch, entries):
    for name in ("SIDE_ENTRIES", "WALK_ENTRIES"):
        monkeypatch.setattr(f"qrf_ref.support.boxes.{name}", entries)
    monkeypatch.setattr(tree_shapley, "PAIR_ENTRIES", entries)
    rng = np.random.default_rng(2)
    trees = [boxes(rng, depth, 12) for depth in (0, 9, 2, 7)]
    X, background = points(rng, 23, 12), points(rng, 11, 12)
    answer = tree_shapley_values(trees, X, background)
    assert_tree_shapley_values(answer, {"trees": trees}, X, background)


def test_tree_two_thousand_levels_deep():
    [tree], X = deep(np.random.default_rng(3), 2000)
    predicted = qrf_ref.predict_tree(tree, X)
    assert_allclose(tree_shapley_values(tree, X, X)[:, 0], predicted - predicted.mean(), atol=1e-11)


def test_memory_does_not_grow_with_rows_times_background():
    rng = np.random.default_rng(4)
    tree, X = boxes(rng, 5, 6, stop=0), points(rng, 20_000, 6)
    tracemalloc.start()
    tree_shapley_values(tree, X, X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * X.nbytes


@pytest.mark.parametrize(("estimator", "settings", "_"), ESTIMATORS)
def test_an_estimator_is_covered_by_its_weighted_bags(frame, estimator, settings, _):
    weight, X = np.arange(80) % 4 / 2, frame.to_numpy()
    model = estimator(**settings | {"max_depth": 3}).fit(frame, frame.a * frame.b, weight)
    booster = getattr(model, "booster_", None)
    trees = list(booster.trees if booster else getattr(model, "trees_", None) or [model.tree_])
    covers = [np.zeros(len(tree.left)) for tree in trees]
    for tree, cover, bag in zip(trees, covers, getattr(model, "bags_", [1] * 7), strict=False):
        for x, own in zip(X, bag * weight, strict=True):
            cover[path(tree._asdict(), x)] += own
    kind = ("booster", booster) if booster else ("forest", trees)
    expected = exact.shapley_values(exact.path_dependent(*kind, [*map(Fraction, X[0])], covers), 4)
    assert_allclose(
        path_dependent_shapley_values(model, frame[:1]), [np.float64(expected)], atol=1e-15
    )


@pytest.mark.parametrize("strayed", [(), (99,), (0, 50, 51)])
def test_path_dependent_values_a_hundred_levels_deep(strayed):
    """Cut k reads feature k; only the last leaf is not 0. Its integral is taken in fractions."""
    cover = np.random.default_rng(5).integers(1, 9, 201)
    cover[2::2] *= 100
    feature = np.where(np.arange(201) % 2, -1, np.arange(201) // 2)
    feature[-1] = -1
    left, right = (np.where(feature < 0, -1, np.arange(201) + step) for step in (1, 2))
    tree = feature, np.full(201, 0.5), left, right, np.arange(201) // 200
    x = [int(k not in strayed) for k in range(100)]
    z = [Fraction(int(b), int(a + b)) for a, b in cover[1:].reshape(-1, 2)]
    found = path_dependent_shapley_values(tree, [x], [cover])[0]
    for j in (0, 37, 99):
        product = np.array([Fraction(1)])
        for k in set(range(100)) - {j}:
            product = np.convolve(product, [z[k], x[k] - z[k]])
        expected = (x[j] - z[j]) * sum(c / power for power, c in enumerate(product, 1))
        assert found[j] == pytest.approx(float(expected), rel=1e-11, abs=0)
