"""TREES §12.1: stop boosting on random rows, or choose its rounds on later dates."""

import numpy as np
from numpy.random import Generator

from qrf_conformance.experiments.panel import MAIN_LOADING, interaction, simulate
from qrf_conformance.experiments.protocols import Protocol
from qrf_conformance.experiments.study import Measurements
from qrf_ref import GradientBoosting
from qrf_ref.support.arrays import Floats

HELD_OUT, PATIENCE = 0.1, 20


def measure(rng: Generator, protocol: Protocol) -> Measurements:
    """Both ways on the same folds and with the same cap; each figure is a mean over the folds."""
    panel = simulate(rng, interaction, MAIN_LOADING, protocol.days, protocol.assets)
    X, y, days = panel.rows(protocol.stride)
    grid = protocol.grids["boosting"]
    dated = protocol.walk(GradientBoosting(), grid, X, y, days)
    folds = []
    for fold in dated.folds:
        test = fold.test[~np.isnan(y[fold.test])]
        held, kept = np.split(rng.permutation(fold.train), [round(HELD_OUT * len(fold.train))])
        booster = GradientBoosting(**fold.params | {"n_estimators": grid["n_estimators"][0]})
        booster.fit(X[kept], y[kept])
        held_errors, test_errors = (
            np.array([np.mean((y[rows] - stage) ** 2) for stage in booster.staged_predict(X[rows])])
            for rows in (held, test)
        )
        rounds = rounds_run(held_errors, PATIENCE)
        folds.append(
            {
                "random rounds": rounds,
                "dated rounds": fold.params["n_estimators"],
                "random validation": held_errors[rounds - 1],
                "random test": test_errors[rounds - 1],
                "dated test": np.mean((y[test] - dated.predicted[test]) ** 2),
                "zero test": np.mean(y[test] ** 2),
            }
        )
    return {name: np.mean([fold[name] for fold in folds]) for name in folds[0]}


def rounds_run(errors: Floats, patience: int) -> int:
    """How many rounds run before `patience` in a row have failed to lower the error."""
    for stage in range(len(errors)):
        if stage - errors[: stage + 1].argmin() == patience:
            return stage + 1
    return len(errors)
