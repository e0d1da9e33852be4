"""End to end: a port's forests must score as correct ones do in the QRF and QRFR experiments."""

from collections.abc import Callable, Mapping
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.core.arrays import Floats, draw_seed
from qrf_conformance.core.faults import Fault
from qrf_conformance.experiments import qrf, qrfr
from qrf_conformance.experiments.generators import Sample, qrf_sample, qrfr_sample
from qrf_conformance.experiments.study import Measurements
from qrf_conformance.transport.judged import JudgedPort

checks = Checks()


class Experiment(NamedTuple):
    """`ranges` bound each score's mean over the data sets; spec/experiments.md derives them."""

    clause: str
    sample: Callable[[Generator, int], Sample]
    data_sets: int
    train_rows: int
    test_rows: int
    trees: int
    growing: Mapping[str, Any]
    levels: Floats
    convention: Mapping[str, str]
    scores: Callable[[Sample, Floats], Measurements]
    ranges: Mapping[str, tuple[float, float]]


QRF = Experiment(
    clause="EXP-qrf",
    sample=qrf_sample,
    data_sets=2,
    train_rows=qrf.TRAIN_ROWS,
    test_rows=1500,
    trees=qrf.TREES,
    growing={"max_depth": qrf.DEPTH, "min_samples_leaf": qrf.LEAF},
    levels=qrf.LEVELS,
    convention={},
    scores=qrf.scores,
    ranges={"loss": (0.219, 0.281), "coverage": (0.77, 0.95), "widening": (1.3, 4.0)},
)
QRFR = Experiment(
    clause="EXP-qrfr",
    sample=qrfr_sample,
    data_sets=1,
    train_rows=qrfr.TRAIN_ROWS,
    test_rows=1500,
    trees=qrfr.TREES,
    growing={"max_depth": qrfr.DEPTH, "min_samples_leaf": qrfr.LEAF, "max_features": qrfr.FEATURES},
    levels=qrfr.LEVELS,
    convention={"combine": "pooled", "method": "linear"},
    scores=qrfr.scores,
    ranges={"coverage": (0.71, 0.90), "width": (2.50, 3.21), "widening": (1.5, 3.7)},
)

Grower = Callable[[JudgedPort, Generator, Sample, Experiment], Any]


def own_bags(port: JudgedPort, rng: Generator, train: Sample, experiment: Experiment) -> Any:
    options = {**experiment.growing, "n_estimators": experiment.trees, "seed": draw_seed(rng)}
    return port.unjudged("random_forest", train.X, train.y, **options).trees


def given_bags(port: JudgedPort, rng: Generator, train: Sample, experiment: Experiment) -> Any:
    n_rows = experiment.train_rows
    bags = rng.multinomial(n_rows, np.full(n_rows, 1 / n_rows), experiment.trees)
    options = {**experiment.growing, "seed": draw_seed(rng)}
    return port.unjudged("grow_forest", train.X, train.y, bags, **options)


def measure(port: JudgedPort, rng: Generator, experiment: Experiment, grow: Grower) -> Measurements:
    """The scores of one data set. The other chapters judge each step; here only the end counts."""
    train = experiment.sample(rng, experiment.train_rows)
    test = experiment.sample(rng, experiment.test_rows)
    arguments = grow(port, rng, train, experiment), train.X, train.y, test.X, experiment.levels
    quantiles = port.unjudged("forest_quantiles", *arguments, **experiment.convention)
    try:
        return experiment.scores(test, quantiles)
    except ValueError as error:
        raise Fault(experiment.clause, f"the quantiles cannot be scored: {error}") from error


def hold_to_ranges(port: JudgedPort, rng: Generator, experiment: Experiment, grow: Grower) -> None:
    runs = [measure(port, rng, experiment, grow) for _ in range(experiment.data_sets)]
    for name, (low, high) in experiment.ranges.items():
        mean = fmean(float(run[name]) for run in runs)
        if not low <= mean <= high:
            port.calls.clear()  # megabytes of input, and no one call is known to be at fault
            message = f"the {name} is outside the range of correct forests"
            raise Fault(experiment.clause, message, expected=f"{low} to {high}", actual=mean)


for name, experiment in {"qrf": QRF, "qrfr": QRFR}.items():
    for bags, operation, grow in (
        ("own", "random_forest", own_bags),
        ("given", "grow_forest", given_bags),
    ):
        id, body = (
            f"{name}-experiment-{bags}-bags",
            partial(hold_to_ranges, experiment=experiment, grow=grow),
        )
        checks.add(id, [operation, "forest_quantiles"], experiment.clause)(body)
