"""TREES §12.1-12.3: three ways to let a model see its future, and what each does."""

import numpy as np
from numpy.random import Generator

from qrf_conformance.core.arrays import reals
from qrf_conformance.experiments.comparison import MSE_UNIT
from qrf_conformance.experiments.panel import MAIN_LOADING, interaction, simulate
from qrf_conformance.experiments.protocols import Protocol
from qrf_conformance.experiments.study import Measurements, Series
from qrf_conformance.experiments.verdicts import Claim, Figure, Finding
from qrf_ref import GradientBoosting, RegressionTree
from qrf_ref.support.arrays import Floats, Ints

HELD_OUT, PATIENCE = 0.1, 20
FIXED_ROUNDS = 300  # §12.2, or the protocol's cap if that is lower
TAIL, BINS = 0.05, 16  # §12.3 gives no sizes


def clipped(X: Floats, seen: Floats) -> Floats:
    low, high = np.quantile(seen, [TAIL, 1 - TAIL], axis=0)
    return reals(np.clip(X, low, high))


def binned(X: Floats, seen: Floats) -> Floats:
    edges = np.quantile(seen, np.arange(1, BINS) / BINS, axis=0)
    return reals((X[:, None] > edges).sum(axis=1, dtype=np.float64))


def standardised(X: Floats, seen: Floats) -> Floats:
    return reals((X - seen.mean(axis=0)) / seen.std(axis=0))


# Each transforms X by what it learns from the rows `seen`.
PREPROCESSING = {"clipping": clipped, "binning": binned, "standardising": standardised}


def measure(rng: Generator, protocol: Protocol) -> Measurements:
    """Every way on the same folds. Each figure is a mean over the folds."""
    panel = simulate(rng, interaction, MAIN_LOADING, protocol.days, protocol.assets)
    X, y, days = panel.rows(protocol.stride)
    grid = protocol.grids["boosting"]
    cap = grid["n_estimators"][0]
    dated = protocol.walk(GradientBoosting(), grid, X, y, days)

    def errors(booster: GradientBoosting, rows: Ints) -> Floats:
        return np.array([_mse(y[rows], stage) for stage in booster.staged_predict(X[rows])])

    folds = []
    for fold in dated.folds:
        train, test = fold.train, fold.test[~np.isnan(y[fold.test])]
        held, kept = np.split(rng.permutation(train), [round(HELD_OUT * len(train))])
        booster = GradientBoosting(**fold.params | {"n_estimators": cap}).fit(X[kept], y[kept])
        held_errors = errors(booster, held)
        rounds = rounds_run(held_errors, PATIENCE)
        fixed = GradientBoosting(**fold.params | {"n_estimators": min(cap, FIXED_ROUNDS)})
        fixed_errors = errors(fixed.fit(X[train], y[train]), test)
        tree = RegressionTree(fixed.max_depth, fixed.min_samples_leaf, random_state=0)
        folds.append(
            {
                "random rounds": rounds,
                "dated rounds": fold.params["n_estimators"],
                "random validation": held_errors[rounds - 1],
                "random test": errors(booster, test)[rounds - 1],
                "dated test": _mse(y[test], dated.predicted[test]),
                "peeked test": fixed_errors.min(),
                "fixed test": fixed_errors[-1],
                "zero test": _mse(y[test], 0 * y[test]),
            }
            | preprocessing(tree, X, y, train, test)
        )
    return {name: np.mean([fold[name] for fold in folds]) for name in folds[0]}


def rounds_run(errors: Floats, patience: int) -> int:
    """How many rounds run before `patience` in a row have failed to lower the error."""
    for stage in range(len(errors)):
        if stage - errors[: stage + 1].argmin() == patience:
            return stage + 1
    return len(errors)


def preprocessing(
    tree: RegressionTree, X: Floats, y: Floats, train: Ints, test: Ints
) -> dict[str, float]:
    """What changes when a transform learns from the whole sample, not from the training rows."""
    measured = {}
    for name, transform in PREPROCESSING.items():
        honest, leaked = (
            tree.fit(transform(X[train], seen), y[train]).predict(transform(X[test], seen))
            for seen in (X[train], X[~np.isnan(X).any(axis=1)])
        )
        measured[f"{name} changed"] = float(np.mean(~np.isclose(honest, leaked, atol=0)))
        measured[f"{name} saving"] = _mse(y[test], honest) - _mse(y[test], leaked)
    return measured


def findings(got: Series) -> dict[str, list[Finding]]:
    random, dated, peeked, fixed, zero = (
        got[f"{name} test"] / MSE_UNIT for name in ("random", "dated", "peeked", "fixed", "zero")
    )
    validation = got["random validation"] / MSE_UNIT
    later = got["random rounds"] - got["dated rounds"]
    return {
        "Stopping boosting on random rows, or by date; MSE in 1e-4 (§12.1)": [
            Figure("random rows: validation MSE", validation, "22.06"),
            Figure("random rows: test MSE", random, "26.01"),
            Figure("by date: test MSE", dated, "24.72"),
            Claim("random rows flatter: validation - test", validation - random, below=0),
            Claim("they stop later: rounds, random - dated", later, above=0),
            Claim("they test worse: random - dated", random - dated, above=0),
            Claim("worse than forecasting zero: random - zero", random - zero, above=0),
        ],
        "Choosing rounds on the test window; R2 % against zero (§12.2)": [
            Figure("the best round on the test window", 100 * (1 - peeked / zero), "0.26"),
            Figure("the round chosen on earlier dates", 100 * (1 - dated / zero), "0.16"),
            Figure("the gap, which no forecaster can have", 100 * (dated - peeked) / zero, "0.10"),
            Figure("all the rounds, with no choice", 100 * (1 - fixed / zero), "-1.61"),
        ],
        "Preprocessing on the whole sample, not the training rows; one tree (§12.3, §7)": [
            Claim("clipping: % of forecasts changed", 100 * got["clipping changed"], above=0),
            Claim("binning: the same", 100 * got["binning changed"], above=0),
            Claim("standardising: the same", 100 * got["standardising changed"], below=0.1),
            *(
                Figure(
                    f"{name}: R2 % gained by the leak",
                    100 * got[f"{name} saving"] / got["zero test"],
                )
                for name in ("clipping", "binning")
            ),
        ],
    }


def _mse(y: Floats, predicted: Floats) -> float:
    return float(np.mean((y - predicted) ** 2))
