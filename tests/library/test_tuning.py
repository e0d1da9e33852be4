"""Tuning scores settings on unseen rows, and says when none will do."""

import numpy as np
import pytest

import qrf_ref
from qrf_ref import QuantileRegressionForest, cross_validated_coverage, tune_intervals

RNG = np.random.default_rng(0)
X = RNG.uniform(size=1500)
Y = 6 * X + RNG.normal(size=1500)
FOREST = QuantileRegressionForest(20)


def test_held_out_coverage_exposes_a_forest_that_memorises():
    scores = cross_validated_coverage(QuantileRegressionForest(20, min_samples_leaf=1), X, Y)
    assert scores.in_sample_picp > 0.95
    assert scores.picp < 0.6


def test_given_folds_are_scored_as_they_are():
    train, test = np.arange(500), np.arange(700, 900)
    forest = QuantileRegressionForest(5, random_state=3)
    scores = cross_validated_coverage(forest, X, Y, 0.5, folds=[(train, test)])
    assert not hasattr(forest, "trees_")
    forest.fit(X[train], Y[train])
    expected = [
        score(Y[rows], *forest.predict(X[rows], [0.25, 0.75]).T)
        for rows in (test, train)
        for score in (qrf_ref.picp, qrf_ref.pinaw)
    ]
    assert list(scores) == expected


def test_the_narrowest_setting_that_covers_wins():
    tuning = tune_intervals(FOREST, {"min_samples_leaf": [1, 2000, 60]}, X, Y)
    assert tuning.best == FOREST.get_params() | {"min_samples_leaf": 60}
    assert QuantileRegressionForest(**tuning.best).n_estimators == 20
    assert tuning.window == pytest.approx((0.78, 0.83))
    assert tuning.scores[1].picp == pytest.approx(0.8, abs=0.01)
    assert str(tuning).endswith("PICP from 0.78 to 0.83: {'min_samples_leaf': 60}")


def test_no_setting_inside_the_window_is_said_plainly():
    tuning = tune_intervals(FOREST, [{"min_samples_leaf": 1}, {"min_samples_leaf": 2}], X, Y)
    assert tuning.best is None
    assert len(tuning.scores) == 2
    assert "No setting has a PICP from 0.78 to 0.83" in str(tuning)


def test_every_setting_meets_the_same_folds_and_seed():
    once_only = (fold for fold in qrf_ref.walk_forward_folds(np.arange(1500), 1000, 250, horizon=1))
    for folds in (3, once_only):
        first, second = tune_intervals(
            FOREST, [{}, {}], X, Y, folds=folds, random_state=None
        ).scores
        assert first == second


@pytest.mark.parametrize("shape", [(20,), (20, 1)])
def test_a_model_that_ignores_the_levels_is_refused(shape):
    class Point(qrf_ref.RegressionTree):
        def predict(self, X, quantiles):
            return super().predict(X).reshape(shape)

    with pytest.raises(ValueError, match="a column for each level"):
        qrf_ref.cross_validated_coverage(Point(), np.arange(20), np.arange(20))


def test_rows_with_nan_are_left_out():
    x, y, grid = X[:400].copy(), Y[:400].copy(), [{"min_samples_leaf": 20}]
    x[:10], y[350:] = np.nan, np.nan
    clean = tune_intervals(FOREST, grid, x[10:350], y[10:350], folds=2)
    assert tune_intervals(FOREST, grid, x, y, folds=2) == clean
    folds = [(np.arange(200), np.arange(200, 360)), (np.arange(360), np.arange(360, 400))]
    left = [(np.arange(190), np.arange(190, 340))]
    clean = cross_validated_coverage(FOREST, x[10:350], y[10:350], folds=left)
    assert cross_validated_coverage(FOREST, x, y, folds=folds) == clean


def test_copies_of_a_row_are_never_tested_against_each_other():
    memorising = QuantileRegressionForest(1, min_samples_leaf=1, bootstrap=False)
    scores = cross_validated_coverage(memorising, X[:200].repeat(3), Y[:200].repeat(3))
    assert (scores.picp, scores.in_sample_picp) == (0, 1)
