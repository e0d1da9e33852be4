"""One document's experiments, and how they are repeated over seeded data sets."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from qrf_conformance.core.arrays import Floats
from qrf_conformance.experiments.verdicts import Finding

Measurements = dict[str, float | Floats]  # from one data set
Series = dict[str, Floats]  # the same, with a leading axis of data sets
Measured = dict[str, Series]  # for each part of a study
Tables = dict[str, list[list[str]]]  # by title


class Study(NamedTuple):
    """`parts` measure one data set each. `findings` and `tables` arrange the results by title."""

    title: str
    about: str  # what a reader of the report must know first
    data_sets: int
    parts: Mapping[str, Callable[[Generator], Measurements]]
    findings: Callable[[Measured], dict[str, list[Finding]]]
    tables: Callable[[Measured], Tables] = lambda measured: {}


def run(study: Study, seed: int, progress: Callable[[str], None] = lambda label: None) -> Measured:
    """Measure every part on every data set."""
    measured = {}
    for part, measure in study.parts.items():
        results = []
        for index in range(study.data_sets):
            progress(f"{part}, data set {index + 1} of {study.data_sets}")
            results.append(measure(stream(seed, index)))
        measured[part] = {name: np.array([each[name] for each in results]) for name in results[0]}
    return measured


def by_model(scores: Mapping[str, Measurements]) -> Measurements:
    """Each model's scores, under names such as "forest loss"."""
    return {f"{model} {name}": each[name] for model, each in scores.items() for name in each}


def stream(seed: int, index: int) -> Generator:
    """The randomness of one data set. It does not depend on which other data sets are run."""
    return np.random.default_rng([seed, index])
