"""Hypothesis strategies for training sets and trees: small grids, full of ties and zeros."""

import numpy as np
from hypothesis import strategies as st

from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.trees import Tree
from qrf_conformance.strategies.training_sets import Sample

Forest = tuple[list[Tree], Sample, Floats]

FEATURES = st.sampled_from([0.0, 1.0, 2.0, 3.0, -1.0, 0.5, -2.5, 7.0])
TARGETS = st.sampled_from([0.0, 1.0, 2.0, -1.0, 0.5, 3.0, -2.25, 5.0])
WEIGHTS = st.sampled_from([1.0, 2.0, 0.0, 0.5, 3.0, 0.25])
COUNTS = st.sampled_from([1, 0, 2, 3])


def grids(elements: st.SearchStrategy[float], *shape: int) -> st.SearchStrategy[Floats]:
    """Arrays of one shape."""
    size = int(np.prod(shape))
    lists = st.lists(elements, min_size=size, max_size=size)
    return lists.map(lambda items: np.array(items, dtype=np.float64).reshape(shape))


@st.composite
def samples(draw: st.DrawFn, max_rows: int = 9, max_features: int = 3) -> Sample:
    """A training set and limits to grow under. Some row has a positive weight."""
    n_rows, n_features = draw(st.integers(2, max_rows)), draw(st.integers(1, max_features))
    weights = draw(st.none() | grids(WEIGHTS, n_rows))
    if weights is not None and not weights.any():
        weights[0] = 1
    return Sample(
        X=draw(grids(FEATURES, n_rows, n_features)),
        y=draw(grids(TARGETS, n_rows)),
        sample_weight=weights,
        max_depth=draw(st.sampled_from([None, 1, 2, 3])),
        min_samples_leaf=draw(st.sampled_from([1, 1, 2, 3])),
        l2_regularization=draw(st.sampled_from([0.0, 1.0, 0.25, 4.0])),
    )


@st.composite
def bags(draw: st.DrawFn, n_trees: int, sample: Sample) -> Floats:
    """Bag counts, (trees, rows), each bag holding some row of positive weight."""
    counts = draw(grids(COUNTS, n_trees, len(sample.y)))
    counts[counts @ sample.weights == 0, sample.weights.argmax()] = 1
    return counts


@st.composite
def trees(draw: st.DrawFn, n_features: int, max_cuts: int = 4) -> Tree:
    """A tree in any numbering, with thresholds on the grid of `FEATURES`."""
    n_cuts = draw(st.integers(0, max_cuts))
    size = 2 * n_cuts + 1
    unused, leaves = list(draw(st.permutations(range(1, size)))), [0]
    feature, left, right = np.full((3, size), -1)
    for _ in range(n_cuts):
        node = leaves.pop(draw(st.integers(0, len(leaves) - 1)))
        feature[node] = draw(st.integers(0, n_features - 1))
        left[node], right[node] = children = unused.pop(0), unused.pop(0)
        leaves += children
    return Tree(feature, draw(grids(FEATURES, size)), left, right, draw(grids(TARGETS, size)))


@st.composite
def forests(draw: st.DrawFn, max_trees: int = 3) -> Forest:
    """Trees, a training set that they can read, and a bag for each tree."""
    sample = draw(samples(max_rows=6))
    forest = draw(st.lists(trees(sample.X.shape[1]), min_size=1, max_size=max_trees))
    return forest, sample, draw(bags(len(forest), sample))
