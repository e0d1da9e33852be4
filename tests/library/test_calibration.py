"""Calibrated intervals cover what they promise, and never cross."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_diabetes

import qrf_ref
from qrf_ref import QuantileRegressionForest, calibrated_interval, calibrated_quantiles
from qrf_ref.validation.calibration import GRID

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


@pytest.mark.parametrize("copies", [2, 5, "bootstrap"])
@pytest.mark.parametrize("decimals", [(9, 9), (9, 1), (2, 9), (3, 1)], ids=str)
def test_copies_of_training_rows_do_not_flatter_the_forest(copies, decimals):
    rng = np.random.default_rng(6)
    (x, y), (X, labels) = (map(np.round, sine(rng, n), decimals) for n in (500, 3000))
    rows = rng.integers(0, 500, 2000) if copies == "bootstrap" else np.arange(500).repeat(copies)
    forest = QuantileRegressionForest(20, random_state=0).fit(x[rows], y[rows])
    covered = qrf_ref.picp(labels, *calibrated_interval(forest, X))
    assert covered == pytest.approx(0.9, abs=0.045)  # three standard errors of 500 rows


CHANCE = {
    "rounded": lambda X, rng: np.round(2 * X[:, 0] + rng.normal(size=len(X))),
    "binary": lambda X, rng: 1.0 * (rng.uniform(size=len(X)) < X[:, 0] / 30),
    "counts on a steep trend": lambda X, rng: np.pi * X[:, 0] + rng.poisson(2, len(X)),
    "mostly zero": lambda X, rng: rng.exponential(size=len(X)) * (rng.uniform(size=len(X)) < 0.2),
    "no noise": lambda X, rng: X[:, 0] % 2,
}


@pytest.mark.parametrize("features", [1, 2, 3])
@pytest.mark.parametrize("target", CHANCE)
def test_rows_that_coincide_by_chance_are_calibrated_out_of_bag(target, features):
    rng = np.random.default_rng(7)
    X = rng.integers(0, 10, (1000, features)).astype(float)
    y = CHANCE[target](X, rng)
    forest = QuantileRegressionForest(10, random_state=0).fit(X, y)
    expected = qrf_ref.calibration_map(y, forest.predict_oob(GRID), GRID, [0.05, 0.95])
    assert np.array_equal(qrf_ref.fit_calibration(forest, [0.05, 0.95]), expected)


def test_validation_rows_that_copy_training_rows_do_not_calibrate():
    rng = np.random.default_rng(8)
    (x, y), (X, labels) = sine(rng, 200), sine(rng, 100)
    forest = QuantileRegressionForest(10, random_state=0).fit(x.repeat(3), y.repeat(3))
    with pytest.raises(ValueError, match="copies"):
        calibrated_interval(forest, x, validation=(x, y))
    mixed = np.r_[X, x[:60], np.nan, 0], np.r_[labels, y[:60], 0, np.nan]
    clean = calibrated_interval(forest, x, validation=(X, labels))
    assert np.array_equal(calibrated_interval(forest, x, validation=mixed), clean)


def test_calibration_follows_the_fit_and_not_later_settings():
    x, y = sine(np.random.default_rng(9), 100)
    forest = QuantileRegressionForest(5, random_state=0).fit(x.repeat(2), y.repeat(2))
    expected = calibrated_interval(forest, x)
    forest.set_params(max_depth=0, bootstrap=False)
    assert np.array_equal(calibrated_interval(forest, x), expected)


@pytest.mark.parametrize("on", ["training rows", "validation"])
def test_the_share_of_the_weight_is_what_is_covered(on):
    def weighted(n_rows):
        """The forest cannot see which rows are heavy, and those are the noisy ones."""
        heavy = rng.uniform(size=n_rows) < 0.3
        y = rng.normal(size=n_rows) * np.where(heavy, 3, 1)
        return rng.uniform(size=n_rows), y, np.where(heavy, 10, 1)

    rng = np.random.default_rng(10)
    forest = QuantileRegressionForest(20, random_state=0).fit(*weighted(3000))
    x, y, weight = weighted(5000)
    validation = weighted(3000) if on == "validation" else None
    lower, upper = calibrated_interval(forest, x, validation=validation)
    assert np.average((lower <= y) & (y <= upper), weights=weight) == pytest.approx(0.9, abs=0.03)


def test_weighted_ranks_count_the_effective_rows():
    # (Σw)² / Σw² = 64/16 = 4 rows, so 0.2 needs 1/4 of the weight, and 0.6 needs 3/4.
    y, weight = [1, 2, 3, 4, 5, 6], [3, 2, 1, 1, 1, 0]
    result = qrf_ref.calibration_map(y, [[0]] * 6, [0.5], [0.2, 0.6], sample_weight=weight)
    assert result.shifts.tolist() == [1, 3]
    with pytest.raises(ValueError, match="count as 4 rows are too few"):
        qrf_ref.calibration_map(y, [[0]] * 6, [0.5], 0.19, sample_weight=weight)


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
