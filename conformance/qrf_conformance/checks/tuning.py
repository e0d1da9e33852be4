"""Checks of cross-validated coverage, of the choice of a setting, and of trimmed weights."""

from math import nan
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator

from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.checks.shared.exactly import assert_equal, fractions
from qrf_conformance.exact import tuning as exact
from qrf_conformance.strategies.forecasts import SCALES, decimals, neighbourhoods, tables
from qrf_conformance.transport.judged import JudgedPort, under

checks = Checks()
_SETTINGS = st.tuples(
    tables(4, of=(0.8, 0.77, 0.78, 0.79, 0.825, 0.83, 0.84, 0.9, 0.93)),
    tables(4, of=(1, 0.5, 0)),
    st.sampled_from([0.8, 0.9]),
)


@checks.add(
    "fold-coverage-pools",
    "fold_coverage",
    "TUN-coverage",
    given=st.tuples(tables(2, 2, 6), st.permutations(range(6))),
    examples=20,
)
def fold_coverage_pools(port: JudgedPort, case: Any) -> None:
    """The folds expand: they differ in size, and two rows are never tested."""
    bounds, rows = case
    folds = [(rows[:2], rows[2:5]), (rows[:5], rows[5:])]
    port.fold_coverage(np.arange(-2, 4) / 2, *np.sort(bounds, axis=0), folds)


@checks.add("fold-coverage-large", "fold_coverage", "TUN-coverage")
def fold_coverage_large(port: JudgedPort, rng: Generator) -> None:
    dealt = rng.integers(5, size=1031)
    folds = [(np.flatnonzero(dealt != k), np.flatnonzero(dealt == k)) for k in range(5)]
    port.fold_coverage(decimals(rng, 1031), *np.sort(decimals(rng, 2, 5, 1031), axis=0), folds)


@checks.add("window-choice", "narrowest_in_window", "TUN-window", given=_SETTINGS, examples=30)
def window_choice(port: JudgedPort, case: Any) -> None:
    port.narrowest_in_window(*case)


@checks.add(
    "window-edges-and-ties", "narrowest_in_window", "TUN-window", "strict", needs=["float64"]
)
def window_edges_and_ties(port: JudgedPort, rng: Generator) -> None:
    for percent in range(50, 97, 2):
        for edge in (percent - 2, percent + 3):
            port.narrowest_in_window([edge / 100, percent / 100], [1, 1], percent / 100)


@checks.add("window-large", "narrowest_in_window", "TUN-window")
def window_large(port: JudgedPort, rng: Generator) -> None:
    port.narrowest_in_window(rng.uniform(0.7, 0.9, 1031), np.linspace(2, 1, 1031), 0.8)


@checks.add("trim-nearest", "trim_weights", "TUN-trim", given=neighbourhoods(), examples=25)
def trim_nearest(port: JudgedPort, case: Any) -> None:
    port.trim_weights(*case)


@checks.add(
    "trim-exact",
    "trim_weights",
    "TUN-trim",
    "strict",
    needs=["float64"],
    given=neighbourhoods(),
    examples=25,
)
def trim_exact(port: JudgedPort, case: Any) -> None:
    weights, X_train, X = map(fractions, case[:3])
    right = [exact.trim_weights(w, X_train, x, case[3]) for w, x in zip(weights, X, strict=True)]
    assert_equal(port, port.trim_weights(*case), right, "the weight", "TUN-trim")


@checks.add("trim-large", "trim_weights", "TUN-trim")
def trim_large(port: JudgedPort, rng: Generator) -> None:
    for n_queries, n_rows, n_features, k in ((67, 67, 35, 5), (3, 4099, 2, 300)):
        weights = rng.integers(0, 4, (n_queries, n_rows))
        X_train, X = decimals(rng, n_rows, n_features), decimals(rng, n_queries, n_features)
        port.trim_weights(weights, X_train, X, k)


@checks.add(
    "trim-scale", "trim_weights", "NUM-scale", "strict", needs=["float64", "float64-features"]
)
def trim_scale(port: JudgedPort, rng: Generator) -> None:
    X = decimals(rng, 9, 2)
    with under("NUM-scale"):
        for scale in SCALES:
            port.trim_weights(np.full((2, 7), scale), X[:7] * scale, X[7:] * scale, 3)


_FOLD = ([0, 1], [2, 3])
checks.refusals(
    "fold_coverage",
    {"y": [0, 1, 2, 3], "lower": [[0] * 4], "upper": [[1] * 4], "folds": [_FOLD]},
    folds=[[([0, 1, 2], [2, 3])], [([0, 1], [2, 4])], [([0, 1], [])], [_FOLD] * 2],
)
checks.refusals(
    "narrowest_in_window",
    {"picp": [0.8], "pinaw": [1], "coverage": 0.8},
    picp=[[80]],
    pinaw=[[-1], [nan], [1, 2]],
    coverage=[80],
)
checks.refusals(
    "trim_weights",
    {"weights": [[1, 1]], "X_train": [[0], [1]], "X": [[0]], "k": 1},
    weights=[[[0, 0]], [[2, -1]], [[1]]],
    X=[[[0, 0]]],
    k=[0],
)
