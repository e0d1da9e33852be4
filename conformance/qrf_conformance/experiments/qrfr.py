"""QRFR: the 80% interval from pooled leaves, on six features of which two matter."""

from functools import cache

import numpy as np
from numpy.random import Generator

import qrf_ref
from qrf_conformance.core.arrays import Floats, draw_seed
from qrf_conformance.experiments import baselines
from qrf_conformance.experiments.generators import Sample, gaussian_quantiles, qrfr_sample
from qrf_conformance.experiments.study import Measured, Measurements, Series, Study, by_model
from qrf_conformance.experiments.verdicts import Claim, Figure, Finding, NotRun, Number

TRAIN_ROWS, TEST_ROWS = 2400, 600
TREES, DEPTH, LEAF, FEATURES = 200, 12, 10, 0.7
SETTINGS = {
    "n_estimators": TREES,
    "max_depth": DEPTH,
    "min_samples_leaf": LEAF,
    "max_features": FEATURES,
}
LEVELS = np.array([0.1, 0.9])
LEAF_VALUES = (8, 4)  # §4.4 gives no number. A leaf here has about 20 rows.


def scores(test: Sample, bounds: Floats) -> Measurements:
    """How good an interval is. bounds: (rows, 2)."""
    lower, upper = bounds.T
    coverage = qrf_ref.picp(test.y, lower, upper)
    widths = qrf_ref.width_by_bin(test.X[:, 1], lower, upper).width
    return {
        "loss": qrf_ref.pinball_loss(test.y, bounds, LEVELS),
        "coverage": coverage,
        "width": np.mean(upper - lower),
        "width by bin": widths,
        "least rise": np.diff(widths).min(),
        "widening": widths[-1] - widths[0],
    }


def fit(train: Sample, seed: int) -> qrf_ref.QuantileRegressionForest:
    forest = qrf_ref.QuantileRegressionForest(random_state=seed, combine="pooled", method="linear")
    return forest.set_params(**SETTINGS).fit(train.X, train.y)


def measure(rng: Generator) -> Measurements:
    train, test = qrfr_sample(rng, TRAIN_ROWS), qrfr_sample(rng, TEST_ROWS)
    forest = fit(train, draw_seed(rng))
    forecasts = {
        "forest": forest.predict(test.X, LEVELS),
        "true": gaussian_quantiles(test.mean, test.sd, LEVELS),
    }
    data, kept = (forest.trees_, train.X, train.y), {}
    for k in LEAF_VALUES:
        summary = qrf_ref.summarise_leaves(*data, k, method="linear")
        forecasts[f"{k} values"] = qrf_ref.forest_quantiles(
            *data, test.X, LEVELS, membership=summary, combine="pooled", method="linear"
        )
        kept[f"{k} values kept"] = 100 * np.mean(summary > 0)
    if baselines.installed():
        for name in baselines.BY_LEVEL:  # levels that are fitted apart can cross
            forecasts[name] = np.sort(baselines.by_level(name, train, test.X, LEVELS))
    return kept | by_model({model: scores(test, bounds) for model, bounds in forecasts.items()})


def own_data() -> tuple[Sample, Sample]:
    """§3.2's training and test rows: its seeds, and the shuffle of scikit-learn's splitter."""
    rows = qrfr_sample(np.random.default_rng(42), TRAIN_ROWS + TEST_ROWS)
    test, train = np.split(np.random.RandomState(7).permutation(len(rows.y)), [TEST_ROWS])
    return Sample(*(part[train] for part in rows)), Sample(*(part[test] for part in rows))


@cache
def own_run(with_scikit_learn: bool) -> list[Finding]:
    """Its one seeded data set, through our forest and through its own script."""
    train, test = own_data()

    def numbers(name: str, bounds: Floats, *printed: str) -> list[Finding]:
        got, erratum = scores(test, bounds), "2.340" if any(printed) else ""
        return [
            Number(f"{name}: {score}", float(got[score]), text, erratum)
            for score, text in zip(("coverage", "width"), printed, strict=True)
        ]

    ours = numbers("our forest", fit(train, 0).predict(test.X, LEVELS), "", "")
    if not with_scikit_learn:
        return [*ours, NotRun("its own script")]
    bounds = baselines.pooled_forest(train, test.X, LEVELS, random_state=0, **SETTINGS)
    return ours + numbers("its own script", bounds, "0.812", "2.340")


def findings(measured: Measured) -> dict[str, list[Finding]]:
    got = measured["QRFR"]
    return {
        "The 80% interval (§3.2)": [
            Figure("coverage", got["forest coverage"], "0.812"),
            Figure("mean width", got["forest width"], "2.340", erratum="2.340"),
            Figure("mean width of the true quantiles", got["true width"]),
        ],
        "The same on the one data set that its seeds give (§3.2)": own_run(baselines.installed()),
        "Mean width in four equal bins of X2 (§3.3)": [
            Figure(f"bin {number}", widths)
            for number, widths in enumerate(got["forest width by bin"].T, 1)
        ],
        "Claims": [
            Claim("§3.2 it covers about 80%", got["forest coverage"], 0.78, 0.83),  # §5.2's window
            Claim("§3.3 it widens with X2: least step", got["forest least rise"], above=0),
        ],
        "Leaves that keep only a few values, against whole leaves (§4.4)": [
            figure for k in LEAF_VALUES for figure in _summary(got, f"{k} values")
        ],
        "Against one model for each level (§2.2, §6)": (
            _rivals(got) if baselines.installed() else [*map(NotRun, baselines.BY_LEVEL)]
        ),
    }


def _summary(got: Series, name: str) -> list[Finding]:
    return [
        Figure(f"{name}: % of targets kept", got[f"{name} kept"]),
        Figure(f"{name}: change in coverage", got[f"{name} coverage"] - got["forest coverage"]),
        Figure(f"{name}: % more loss", 100 * (got[f"{name} loss"] / got["forest loss"] - 1)),
    ]


def _rivals(got: Series) -> list[Finding]:
    linear, boosting = (
        100 * (1 - got["forest loss"] / got[f"{m} loss"]) for m in baselines.BY_LEVEL
    )
    return [
        *(
            Figure(f"{model}: {score}", got[f"{model} {score}"])
            for model in ("forest", *baselines.BY_LEVEL)
            for score in ("loss", "coverage")
        ),
        Claim("§2.2 it beats the linear model: % loss saved", linear, above=0),
        Claim("§6 boosting beats it: % loss saved", boosting, below=0),
    ]


ABOUT = """\
A forest's interval from level 0.1 to 0.9, on six features. The noise grows with the second, X2.
Coverage is the share of test targets inside. Loss is the pinball loss: lower is better."""
STUDY = Study("2,400 training and 600 test rows, 200 trees", ABOUT, 25, {"QRFR": measure}, findings)
