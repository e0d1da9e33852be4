"""Calibrated intervals cover what they promise, and never cross."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_diabetes

import qrf_ref
from qrf_ref import QuantileRegressionForest, calibrated_interval, calibrated_quantiles

SPEC = Path(__file__).parents[2] / "spec" / "calibration.md"


def sine(rng, n_rows, noise="normal"):
    x = rng.uniform(size=n_rows)
    shocks = getattr(rng, noise)(size=n_rows)
    return x, 1.5 * np.sin(2 * np.pi * x) + 0.6 * x + (0.25 + 1.1 * x) * shocks


def synthetic(noise):
    return lambda rng: [sine(rng, n_rows, noise) for n_rows in (700, 300, 1000)]


def diabetes(rng):
    X, y = load_diabetes(return_X_y=True)
    return [(X[rows], y[rows]) for rows in np.split(rng.permutation(len(y)), [220, 330])]


@pytest.mark.parametrize(
    ("name", "draw", "params"),
    [
        (
            "QRF §1",
            synthetic("normal"),
            {"n_estimators": 200, "max_depth": 12, "min_samples_leaf": 8},
        ),
        ("QRF §1 with log-normal noise", synthetic("lognormal"), {}),
        ("Diabetes", diabetes, {}),
    ],
    ids=["normal", "skewed", "diabetes"],
)
def test_mean_coverage_over_thirty_data_sets(name, draw, params):
    coverage = []
    for seed in range(30):
        train, validation, (X, y) = draw(np.random.default_rng(seed))
        forest = QuantileRegressionForest(**params, random_state=seed).fit(*train)
        intervals = [
            forest.predict(X, [0.05, 0.95]).T,
            calibrated_interval(forest, X, validation=validation),
            calibrated_interval(forest, X),
        ]
        coverage.append([qrf_ref.picp(y, *interval) for interval in intervals])
    measured = np.mean(coverage, axis=0)
    assert measured[1:] == pytest.approx([0.9, 0.9], abs=0.02)
    row = re.search(rf"^\| {name} \|.*", SPEC.read_text(encoding="utf-8"), re.MULTILINE)[0]
    stated = [float(figure) for figure in re.findall(r"0\.\d{3}", row)]
    assert measured.tolist() == pytest.approx(stated, abs=0.005)


@pytest.fixture(scope="module")
def tiny_leaves():
    train = sine(np.random.default_rng(0), 500)
    return QuantileRegressionForest(40, min_samples_leaf=1, random_state=0).fit(*train)


def test_a_forest_too_narrow_at_every_level_is_widened(tiny_leaves):
    rng = np.random.default_rng(1)
    validation, (X, y) = sine(rng, 3000), sine(rng, 3000)
    assert qrf_ref.picp(y, *tiny_leaves.predict(X, [0, 1]).T) < 0.7
    interval = calibrated_interval(tiny_leaves, X, validation=validation)
    assert qrf_ref.picp(y, *interval) == pytest.approx(0.9, abs=0.02)


def test_quantiles_never_cross_and_come_in_the_order_asked(tiny_leaves):
    X, levels = np.linspace(-1, 2, 200), np.arange(1, 100) / 100
    calibrated = calibrated_quantiles(tiny_leaves, X, levels)
    assert (np.diff(calibrated) >= 0).all()
    assert np.array_equal(calibrated_quantiles(tiny_leaves, X, levels[::-1]), calibrated[:, ::-1])
    assert np.array_equal(calibrated_quantiles(tiny_leaves, X, 0.5), calibrated[:, 49])


def test_counts_with_many_zeros_are_covered():
    rng = np.random.default_rng(2)
    x = rng.uniform(size=4000)
    y = rng.poisson(x)
    forest = QuantileRegressionForest(30, random_state=0).fit(x[:1000], y[:1000])
    lower, upper = calibrated_interval(forest, x[1000:])
    assert qrf_ref.picp(y[1000:], lower, upper) >= 0.9
    assert (lower >= 0).all()


def test_rows_of_weight_zero_do_not_calibrate():
    x, y = sine(np.random.default_rng(3), 300)
    weight = np.arange(300) >= 100
    intervals = [
        calibrated_interval(QuantileRegressionForest(20, random_state=0).fit(x, labels, weight), x)
        for labels in (y, np.where(weight, y, 1000))
    ]
    assert np.array_equal(*intervals)


def test_rows_that_every_tree_drew_are_left_out():
    x, y = sine(np.random.default_rng(4), 300)
    forest = QuantileRegressionForest(2, random_state=0).fit(x, y)
    assert np.isnan(forest.predict_oob()).any()
    assert np.isfinite(calibrated_interval(forest, x)).all()


def test_rows_that_cannot_calibrate_are_refused():
    x, y = sine(np.random.default_rng(5), 100)
    forest = QuantileRegressionForest(3, bootstrap=False).fit(x, y)
    with pytest.raises(ValueError, match="bootstrap"):
        calibrated_interval(forest, x)
    for rows in (slice(None), slice(None, None, -2)):
        with pytest.raises(ValueError, match="fitted on"):
            calibrated_interval(forest, x, validation=(x[rows], y[rows]))
    with pytest.raises(ValueError, match="18 rows are too few"):
        calibrated_interval(forest, x, validation=(x[:18], y[:18] + 1))
