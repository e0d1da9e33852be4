"""Hypothesis strategies for weighted values and filled forests, with levels that land on steps."""

import numpy as np
from hypothesis import strategies as st

from qrf_conformance.core.arrays import Floats
from qrf_conformance.strategies.quantile_inputs import CONVENTIONS, Filled, Weighted
from qrf_conformance.strategies.trees import COUNTS, FEATURES, TARGETS, WEIGHTS, grids, trees

DENOMINATORS = (2, 16, 10, 12, 7)


@st.composite
def levels(draw: st.DrawFn) -> Floats:
    """Simple fractions from 0 to 1, in any order and perhaps repeated."""
    denominator = draw(st.sampled_from(DENOMINATORS))
    numerators = draw(st.lists(st.integers(0, denominator), min_size=1, max_size=6))
    return np.array([numerator / denominator for numerator in numerators])


@st.composite
def weighted_values(draw: st.DrawFn, max_size: int = 9) -> Weighted:
    """Values with ties, and weights with zeros; some weight is positive."""
    pairs = draw(st.lists(st.tuples(TARGETS, WEIGHTS), min_size=1, max_size=max_size))
    values, weights = np.array(pairs).T
    if not weights.any():
        weights[0] = 1
    return Weighted(values, weights, draw(levels()))


@st.composite
def filled_forests(draw: st.DrawFn, max_trees: int = 3, max_rows: int = 6) -> Filled:
    """Trees, rows to fill them, queries and a convention. Leaves may stay empty."""
    n_features, n_rows = draw(st.integers(1, 2)), draw(st.integers(2, max_rows))
    forest = draw(st.lists(trees(n_features, max_cuts=2), min_size=1, max_size=max_trees))
    combine, method = draw(st.sampled_from(CONVENTIONS))
    shape = (len(forest), n_rows)
    return Filled(
        forest,
        X_train=draw(grids(FEATURES, n_rows, n_features)),
        y=draw(grids(TARGETS, n_rows)),
        X=draw(grids(FEATURES, draw(st.integers(1, 2)), n_features)),
        bags=draw(grids(st.sampled_from([0, 1, 0, 2]), *shape)).astype(np.int64),
        levels=draw(levels()),
        membership=draw(st.none() | grids(COUNTS if method == "linear" else WEIGHTS, *shape)),
        combine=combine,
        method=method,
    )
