"""The estimators as users meet them: beside scikit-learn, in its tools, and with data frames."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_regressor
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import qrf_ref
from qrf_ref import GradientBoosting, QuantileRegressionForest, RegressionTree

X, y = load_diabetes(return_X_y=True)
LEVELS = [0.9, 0.0, 0.5, 1.0, 0.1]
WEIGHT = np.random.default_rng(0).integers(0, 4, len(y))


@pytest.fixture(
    params=[
        RegressionTree(max_depth=3, max_features=0.5, random_state=0),
        GradientBoosting(n_estimators=30),
        QuantileRegressionForest(n_estimators=10, max_features=0.5, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def model(request):
    return clone(request.param)


@pytest.mark.parametrize("weight", [None, WEIGHT + 0.5], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    ("ours", "theirs", "settings"),
    [
        (RegressionTree, DecisionTreeRegressor, {}),
        (RegressionTree, DecisionTreeRegressor, {"max_depth": 4}),
        (RegressionTree, DecisionTreeRegressor, {"min_samples_leaf": 10}),
        (GradientBoosting, GradientBoostingRegressor, {"max_depth": 1}),
        (GradientBoosting, GradientBoostingRegressor, {"max_depth": 3}),
    ],
)
def test_training_predictions_on_diabetes_are_scikit_learns(ours, theirs, settings, weight):
    expected = theirs(random_state=0, **settings).fit(X, y, weight).predict(X)
    assert ours(**settings).fit(X, y, weight).predict(X) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(RegressionTree, DecisionTreeRegressor), (GradientBoosting, GradientBoostingRegressor)],
)
def test_impurity_importance_is_scikit_learns(ours, theirs):
    settings = {"max_depth": 3, "min_samples_leaf": 20}  # leaves large enough for no two to tie
    expected = theirs(random_state=0, **settings).fit(X, y).feature_importances_
    assert ours(**settings).fit(X, y).feature_importances_ == pytest.approx(expected, abs=1e-12)


def test_works_in_scikit_learns_tools(model):
    assert is_regressor(model)
    pipeline = make_pipeline(StandardScaler(), model)
    assert cross_val_score(pipeline, X, y, cv=3).mean() > 0.15
    search = GridSearchCV(model, {"max_depth": [0, 2]}, cv=3).fit(X, y)
    assert search.best_params_ == {"max_depth": 2}
    assert search.predict(X).shape == y.shape


def test_the_settings_of_a_fit_outlast_set_params(model):
    settings = model.fit(X, y).get_params()
    assert model.set_params(max_depth=9).fitted_params_ == settings
    assert pickle.loads(pickle.dumps(model)).fitted_params_ == settings
    state, opened = dict(model.__getstate__()), object.__new__(type(model))
    del state["fitted_params_"]  # as in a pickle from version 0.1.0
    opened.__setstate__(state)
    assert opened.fitted_params_ == settings | {"max_depth": 9}


def test_score_is_r2(model):
    expected = r2_score(y, model.fit(X, y).predict(X), sample_weight=WEIGHT)
    assert model.score(X, y, WEIGHT) == pytest.approx(expected)


def test_survives_pickle(model):
    model.fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_lists_frames_and_columns_give_the_same_model(model):
    expected = model.fit(X, y).predict(X)
    assert_array_equal(model.fit(X.tolist(), y.tolist()).predict(X.tolist()), expected)
    assert_array_equal(model.fit(pd.DataFrame(X), pd.Series(y)).predict(X), expected)
    assert_array_equal(model.fit(np.asfortranarray(X), y[:, None]).predict(X), expected)


@pytest.mark.parametrize("columns", [["b", "a"], ["a", "c"], ["a"]])
def test_refuses_a_frame_with_other_columns(model, columns):
    frame = pd.DataFrame(X[:, :3], columns=["a", "b", "c"])
    model.fit(frame[["a", "b"]], y)
    with pytest.raises(ValueError, match=r"X has the columns .* but \['a', 'b'\] are expected"):
        model.predict(frame[columns])


def test_a_vector_is_one_feature(model):
    expected = model.fit(X[:, 2:3], y).predict(X[:, 2:3])
    assert_array_equal(model.fit(X[:, 2], y).predict(X[:, 2]), expected)
    with pytest.raises(ValueError, match=r"X must have shape \(rows, 10\)"):
        model.fit(X, y).predict(X[0])


def test_weight_zero_is_a_dropped_row(model):
    keep = WEIGHT > 0
    expected = model.fit(X[keep], y[keep], WEIGHT[keep]).predict(X)
    assert_array_equal(model.fit(X, np.where(keep, y, 1e300), WEIGHT).predict(X), expected)


def test_changing_the_arrays_after_fit_does_not_change_the_model(model):
    def answers():
        oob = model.predict_oob() if hasattr(model, "predict_oob") else []
        return np.concatenate([model.predict(X), model.feature_importances_, oob])

    given = X.copy(), y.copy(), WEIGHT.astype(float)
    model.fit(*given)
    expected = answers()
    for array in given:
        array[:] = 1
    assert_array_equal(answers(), expected)


def test_a_refused_fit_leaves_the_model_as_it_was(model):
    expected = model.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="min_samples_leaf"):
        model.set_params(min_samples_leaf=0).fit(X[:, :2], y)
    assert_array_equal(model.predict(X), expected)


def test_says_when_it_is_not_fitted(model):
    for use in (model.predict, lambda _: model.feature_importances_):
        with pytest.raises(ValueError, match="not fitted yet"):
            use(X)


def test_refuses_a_misspelt_parameter(model):
    with pytest.raises(ValueError, match="not 'max_dept'"):
        model.set_params(max_depth=9, max_dept=2)
    assert model.max_depth != 9


def test_staged_predictions_are_those_of_shorter_fits():
    stages = list(GradientBoosting(n_estimators=3).fit(X, y).staged_predict(X))
    shorter = [GradientBoosting(n_estimators=n).fit(X, y).predict(X) for n in (1, 2, 3)]
    assert_array_equal(stages, shorter)


@pytest.mark.parametrize("membership", ["all", "in_bag", "out_of_bag"])
@pytest.mark.parametrize("combine", ["average", "pooled"])
def test_forest_weights_follow_from_its_leaves_and_bags(membership, combine):
    forest = QuantileRegressionForest(8, random_state=0, membership=membership, combine=combine)
    bags = forest.fit(X, y, WEIGHT).bags_
    held = WEIGHT * {"all": np.ones_like(bags), "in_bag": bags, "out_of_bag": bags == 0}[membership]
    leaves = forest.apply(X)
    mass = (leaves[:20, :, None] == leaves.T) * held  # (queries, trees, rows)
    if combine == "average":
        mass = mass / np.maximum(mass.sum(axis=2, keepdims=True), 1)
    expected = mass.sum(axis=1) / mass.sum(axis=(1, 2))[:, None]
    assert forest.weights(X[:20]) == pytest.approx(expected, abs=1e-15)
    quantiles = [qrf_ref.weighted_quantile(y, line, LEVELS) for line in expected]
    assert_array_equal(forest.predict(X[:20], LEVELS), quantiles)


def test_the_mean_is_the_leaf_weighted_mean_with_in_bag_membership():
    forest = QuantileRegressionForest(8, random_state=0, membership="in_bag").fit(X, y, WEIGHT)
    assert forest.predict_mean(X) == pytest.approx(forest.weights(X) @ y, rel=1e-12)


def test_rows_that_every_tree_drew_have_no_out_of_bag_answer():
    forest = QuantileRegressionForest(2, random_state=0).fit(X, y)
    always = forest.bags_.all(axis=0)
    assert 0 < always.sum() < len(y)
    assert_array_equal(np.isnan(forest.predict_oob()), always)
    assert_array_equal(np.isnan(forest.predict_oob_mean()), always)


def test_threads_and_batches_never_change_a_result():
    one, two = (
        QuantileRegressionForest(7, max_features=0.4, random_state=1, n_jobs=n).fit(X, y / 7)
        for n in (None, -1)
    )
    for tree, other in zip(one.trees_, two.trees_, strict=True):
        assert_array_equal(tree, other)
    for method in (one.predict, one.predict_mean, one.weights):
        assert_array_equal([method(row[None])[0] for row in X[:30]], method(X)[:30])


def run(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def test_importing_needs_numpy_alone():
    loaded = run(
        "import sys, numpy.random; before = set(sys.modules); import qrf_ref;"
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert set(loaded.split()) - {"numpy"} == {"qrf_ref"}


def test_same_results_with_simd_switched_off():
    available = np.show_config(mode="dicts")["SIMD Extensions"].get("found")
    if not available:
        pytest.skip("NumPy has no optional SIMD paths on this processor")
    code = """if True:
        import hashlib, pickle, numpy as np, qrf_ref
        rng = np.random.default_rng(0)
        X, y = rng.integers(0, 30, (3000, 5)) / 7, rng.integers(0, 50, 3000) / 10
        forest = qrf_ref.QuantileRegressionForest(8, max_features=0.6, random_state=0)
        forest.fit(X, y, rng.random(3000))
        booster = qrf_ref.GradientBoosting(10, max_depth=3, l2_regularization=1).fit(X, y)
        results = [list(forest.trees_), forest.predict(X, [0.1, 0.5]), booster.predict(X)]
        print(hashlib.sha256(pickle.dumps(results)).hexdigest())
    """
    assert run(code, NPY_DISABLE_CPU_FEATURES=" ".join(available)) == run(code)
