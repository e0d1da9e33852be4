"""Checks of cross-validated coverage, of the choice of a setting, and of trimmed weights."""

from math import nan
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator

from qrf_conformance.checks.shared.forecasts import (
    SCALES,
    assert_equal,
    decimals,
    fractions,
    refusals,
)
from qrf_conformance.core.check import check
from qrf_conformance.exact import tuning as exact
from qrf_conformance.strategies.forecasts import neighbourhoods, tables
from qrf_conformance.transport.judged import JudgedPort, under

_SETTINGS = st.tuples(
    tables(4, of=(0.8, 0.77, 0.78, 0.79, 0.825, 0.83, 0.84, 0.9, 0.93)),
    tables(4, of=(1, 0.5, 0)),
    st.sampled_from([0.8, 0.9]),
)


@check(
    "fold-coverage-pools",
    clauses=["TUN-coverage"],
    operations=["fold_coverage"],
    given=st.tuples(tables(2, 2, 6), st.permutations(range(6))),
    examples=20,
)
def fold_coverage_pools(port: JudgedPort, case: Any) -> None:
    """The folds expand: they differ in size, and two rows are never tested."""
    bounds, rows = case
    folds = [(rows[:2], rows[2:5]), (rows[:5], rows[5:])]
    port.fold_coverage(np.arange(-2, 4) / 2, *np.sort(bounds, axis=0), folds)


@check("fold-coverage-large", clauses=["TUN-coverage"], operations=["fold_coverage"])
def fold_coverage_large(port: JudgedPort, rng: Generator) -> None:
    dealt = rng.integers(5, size=1031)
    folds = [(np.flatnonzero(dealt != k), np.flatnonzero(dealt == k)) for k in range(5)]
    port.fold_coverage(decimals(rng, 1031), *np.sort(decimals(rng, 2, 5, 1031), axis=0), folds)


@check(
    "window-choice",
    clauses=["TUN-window"],
    operations=["narrowest_in_window"],
    given=_SETTINGS,
    examples=30,
)
def window_choice(port: JudgedPort, case: Any) -> None:
    port.narrowest_in_window(*case)


@check(
    "window-edges-and-ties",
    clauses=["TUN-window"],
    operations=["narrowest_in_window"],
    level="strict",
    needs=["float64"],
)
def window_edges_and_ties(port: JudgedPort, rng: Generator) -> None:
    for percent in range(50, 97, 2):
        for edge in (percent - 2, percent + 3):
            port.narrowest_in_window([edge / 100, percent / 100], [1, 1], percent / 100)


@check("window-large", clauses=["TUN-window"], operations=["narrowest_in_window"])
def window_large(port: JudgedPort, rng: Generator) -> None:
    port.narrowest_in_window(rng.uniform(0.7, 0.9, 1031), np.linspace(2, 1, 1031), 0.8)


@check(
    "trim-nearest",
    clauses=["TUN-trim"],
    operations=["trim_weights"],
    given=neighbourhoods(),
    examples=25,
)
def trim_nearest(port: JudgedPort, case: Any) -> None:
    weights, X_train, X, k = case
    port.trim_weights(weights, X_train, X, k)


@check(
    "trim-exact",
    clauses=["TUN-trim"],
    operations=["trim_weights"],
    level="strict",
    needs=["float64"],
    given=neighbourhoods(),
    examples=25,
)
def trim_exact(port: JudgedPort, case: Any) -> None:
    weights, X_train, X = map(fractions, case[:3])
    right = [exact.trim_weights(w, X_train, x, case[3]) for w, x in zip(weights, X, strict=True)]
    assert_equal(port, port.trim_weights(*case), right, "the weight", "TUN-trim")


@check("trim-large", clauses=["TUN-trim"], operations=["trim_weights"])
def trim_large(port: JudgedPort, rng: Generator) -> None:
    for n_queries, n_rows, n_features, k in ((67, 67, 35, 5), (3, 4099, 2, 300)):
        weights = rng.integers(0, 4, (n_queries, n_rows))
        X_train, X = decimals(rng, n_rows, n_features), decimals(rng, n_queries, n_features)
        port.trim_weights(weights, X_train, X, k)


@check(
    "trim-scale",
    clauses=["NUM-scale"],
    operations=["trim_weights"],
    level="strict",
    needs=["float64", "float64-features"],
)
def trim_scale(port: JudgedPort, rng: Generator) -> None:
    X = decimals(rng, 9, 2)
    with under("NUM-scale"):
        for scale in SCALES:
            port.trim_weights(np.full((2, 7), scale), X[:7] * scale, X[7:] * scale, 3)


_BOUNDS = ([0, 1, 2, 3], [[0] * 4], [[1] * 4])
COVERAGE_REFUSALS = refusals(
    "fold_coverage",
    (*_BOUNDS, [([0, 1, 2], [2, 3])]),
    (*_BOUNDS, [([0, 1], [2, 4])]),
    (*_BOUNDS, [([0, 1], [])]),
    (*_BOUNDS, [([0, 1], [2, 3])] * 2),
)
WINDOW_REFUSALS = refusals(
    "narrowest_in_window",
    ([0.8], [1], 80),
    ([80], [1], 0.8),
    ([0.8], [-1], 0.8),
    ([0.8], [nan], 0.8),
    ([0.8], [1, 2], 0.8),
)
TRIM_REFUSALS = refusals(
    "trim_weights",
    ([[1, 1]], [[0], [1]], [[0]], 0),
    ([[0, 0]], [[0], [1]], [[0]], 1),
    ([[2, -1]], [[0], [1]], [[0]], 1),
    ([[1]], [[0], [1]], [[0]], 1),
    ([[1, 1]], [[0], [1]], [[0, 0]], 1),
)
