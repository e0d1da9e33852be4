"""QRFR §3.2-3.3: the 80% interval from pooled leaves, on six features of which two matter."""

import numpy as np
from numpy.random import Generator

import qrf_ref
from qrf_conformance.experiments.generators import Sample, gaussian_quantiles, qrfr_sample
from qrf_conformance.experiments.study import Measured, Measurements, Study, model_seed
from qrf_conformance.experiments.verdicts import Claim, Figure, Finding
from qrf_ref.support.arrays import Floats

TRAIN_ROWS, TEST_ROWS = 2400, 600
TREES, DEPTH, LEAF, FEATURES = 200, 12, 10, 0.7
LEVELS = np.array([0.1, 0.9])


def scores(test: Sample, bounds: Floats) -> Measurements:
    """How good an interval is. bounds: (rows, 2)."""
    lower, upper = bounds.T
    coverage = qrf_ref.picp(test.y, lower, upper)
    widths = qrf_ref.width_by_bin(test.X[:, 1], lower, upper).width
    return {
        "coverage": coverage,
        "width": np.mean(upper - lower),
        "width by bin": widths,
        "least rise": np.diff(widths).min(),
        "widening": widths[-1] - widths[0],
    }


def measure(rng: Generator) -> Measurements:
    train, test = qrfr_sample(rng, TRAIN_ROWS), qrfr_sample(rng, TEST_ROWS)
    forest = qrf_ref.QuantileRegressionForest(
        TREES,
        DEPTH,
        LEAF,
        FEATURES,
        random_state=model_seed(rng),
        combine="pooled",
        method="linear",
    )
    forecasts = {
        "forest": forest.fit(train.X, train.y).predict(test.X, LEVELS),
        "true": gaussian_quantiles(test.mean, test.sd, LEVELS),
    }
    return {
        f"{model} {name}": value
        for model, bounds in forecasts.items()
        for name, value in scores(test, bounds).items()
    }


def findings(measured: Measured) -> dict[str, list[Finding]]:
    got = measured["QRFR"]
    return {
        "The 80% interval (§3.2)": [
            Figure("coverage", got["forest coverage"], "0.812"),
            Figure("mean width", got["forest width"], "2.340"),
            Figure("mean width of the true quantiles", got["true width"]),
        ],
        "Mean width in four equal bins of X2 (§3.3)": [
            Figure(f"bin {number}", widths)
            for number, widths in enumerate(got["forest width by bin"].T, 1)
        ],
        "Claims": [
            Claim("§3.2 it covers about 80%", got["forest coverage"], 0.78, 0.83),  # §5.2's window
            Claim("§3.3 it widens with X2: least step", got["forest least rise"], above=0),
        ],
    }


STUDY = Study("2,400 training and 600 test rows, 200 trees", 25, {"QRFR": measure}, findings)
