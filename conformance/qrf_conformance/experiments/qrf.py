"""QRF §4: a quantile forest against Gaussian baselines, on noise that grows with x."""

import numpy as np
from numpy.random import Generator

import qrf_ref
from qrf_conformance.core.arrays import Floats, draw_seed
from qrf_conformance.experiments.generators import Sample, gaussian_quantiles, qrf_sample
from qrf_conformance.experiments.study import Measured, Measurements, Study, by_model
from qrf_conformance.experiments.verdicts import Claim, Figure, Finding
from qrf_ref import QuantileRegressionForest

TRAIN_ROWS, TEST_ROWS = 700, 300
TREES, DEPTH, LEAF = 200, 12, 8
LEVELS = np.arange(1, 20) / 20
EQUAL_SHARES = (np.arange(500) + 0.5) / 500  # at these levels, quantiles stand in for a Gaussian

PRINTED_LOSS = {
    "quantile forest": "0.239",
    "Gaussian, sd from a forest": "0.240",
    "Gaussian, one sd": "0.381",
    "Gaussian that ignores x": "0.381",  # the one printed figure, tried under both readings
    "true quantiles": "",
}


def fit(X: Floats, y: Floats, rng: Generator) -> QuantileRegressionForest:
    return QuantileRegressionForest(TREES, DEPTH, LEAF, random_state=draw_seed(rng)).fit(X, y)


def scores(test: Sample, quantiles: Floats) -> Measurements:
    """How good a forecast is at LEVELS, whose ends are the 90% band."""
    curve = qrf_ref.calibration_curve(test.y, quantiles, LEVELS)
    lower, upper = quantiles[:, 0], quantiles[:, -1]
    widths = qrf_ref.width_by_bin(test.X[:, 0], lower, upper).width
    return {
        "loss": qrf_ref.pinball_loss(test.y, quantiles, LEVELS),
        "curve": curve.observed,
        "calibration error": curve.largest_error,
        "coverage": qrf_ref.picp(test.y, lower, upper),
        "widening": widths[-1] - widths[0],
    }


def measure(rng: Generator) -> Measurements:
    train, test = qrf_sample(rng, TRAIN_ROWS), qrf_sample(rng, TEST_ROWS)
    forest = fit(train.X, train.y, rng)
    mean, residuals = forest.predict_mean(test.X), train.y - forest.predict_mean(train.X)
    # A Gaussian's mean absolute deviation is sd·√(2/π).
    local_sd = fit(train.X, np.abs(residuals), rng).predict_mean(test.X) * np.sqrt(np.pi / 2)
    flat_mean = np.full(TEST_ROWS, train.y.mean())
    forecasts = {
        "quantile forest": forest.predict(test.X, LEVELS),
        "calibrated forest": qrf_ref.calibrated_quantiles(forest, test.X, LEVELS),
        "Gaussian, sd from a forest": gaussian_quantiles(mean, local_sd, LEVELS),
        "Gaussian, one sd": gaussian_quantiles(mean, residuals.std(), LEVELS),
        "Gaussian that ignores x": gaussian_quantiles(flat_mean, train.y.std(), LEVELS),
        "true quantiles": gaussian_quantiles(test.mean, test.sd, LEVELS),
    }
    measured = by_model({model: scores(test, each) for model, each in forecasts.items()})
    one_sd = gaussian_quantiles(mean, residuals.std(), EQUAL_SHARES)
    measured["quantile forest CRPS"] = qrf_ref.crps(test.y, train.y, forest.weights(test.X))
    measured["Gaussian, one sd CRPS"] = qrf_ref.crps(test.y, one_sd)
    return measured


def findings(measured: Measured) -> dict[str, list[Finding]]:
    got = measured["QRF"]
    error, coverage = got["quantile forest calibration error"], got["quantile forest coverage"]

    def saving(baseline: str, score: str = "loss") -> Floats:
        return 100 * (1 - got[f"quantile forest {score}"] / got[f"{baseline} {score}"])

    return {
        "Pinball loss over 19 levels; 0.381 is tried under two readings (§4)": [
            Figure(model, got[f"{model} loss"], printed, erratum=printed)
            for model, printed in PRINTED_LOSS.items()
        ],
        "Largest calibration error (§4)": [
            Figure("quantile forest", error, "0.031", erratum="0.031"),
            Figure("calibrated forest", got["calibrated forest calibration error"]),
            Figure("true quantiles", got["true quantiles calibration error"]),
        ],
        "Claims": [
            Claim(
                "§1 the band widens: last quarter of x - first", got["quantile forest widening"], 0
            ),
            Claim(
                "§4 a tie with sd from a forest: % loss saved",
                saving("Gaussian, sd from a forest"),
                above=-3,
                below=3,
            ),
            Claim("§4 better than one sd: % loss saved", saving("Gaussian, one sd"), above=0),
            Claim("§5 better than one sd: % CRPS saved", saving("Gaussian, one sd", "CRPS"), 0),
            Claim(
                "§8 nearly 60% better than one sd: % loss saved",
                saving("Gaussian, one sd"),
                50,
                60,
                "60%",
            ),
            Claim("§8 the calibration error is under 0.04", error, below=0.04, erratum="0.031"),
            Claim("§8 the 90% band covers about 90%", coverage, 0.88, 0.92, "about 90%"),
            Claim("   and once calibrated", got["calibrated forest coverage"], 0.88, 0.92),
        ],
    }


ABOUT = """\
A quantile forest and Gaussian forecasts, on a curve whose noise grows with x. Pinball loss and CRPS
score forecast quantiles: lower is better. The calibration error is the largest gap between a level
and the share of targets at or below its forecast."""
STUDY = Study("700 training and 300 test rows, 200 trees", ABOUT, 30, {"QRF": measure}, findings)
