"""Judge the operations that find cuts and grow trees, each from its own arguments."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core.arrays import scaled
from qrf_conformance.core.assertions import assert_near, fields_of, numbers_of, trees_of
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.kinds import (
    COUNT_OR_FRACTION,
    COUNTS,
    CUTTING,
    INTEGER,
    MATRIX,
    NUMBER,
    TREE,
    TREES,
    VECTOR,
    Maybe,
    Record,
)
from qrf_conformance.core.operation import operation
from qrf_conformance.core.standard import CORE, Standard
from qrf_conformance.core.trees import SPEC_ROUTING
from qrf_conformance.exact.trees import count_of
from qrf_conformance.judges import cuts
from qrf_conformance.judges.bagging import assert_bags
from qrf_conformance.judges.criteria import running_sides
from qrf_conformance.judges.growth import Growth, Rules
from qrf_conformance.judges.importance import Credits, assert_importance
from qrf_conformance.judges.lines import sorted_lines
from qrf_conformance.judges.scan import merits

SPLIT = ("feature", "threshold", "gain", "left_value", "right_value")
LEAF = ([-1], [0.0], [-1], [-1], [0.0])
GROWING = {**CUTTING, "max_depth": INTEGER, "max_features": COUNT_OR_FRACTION, "seed": INTEGER}


def _assert_gains(answer: Any, growth: Growth, separation: ArrayLike) -> None:
    """Gains of cuts at the root. One too large for the port's floats may be infinite."""
    exponent = int(growth.gains.exponent[0])
    limits = np.finfo(growth.standard.precision)
    with np.errstate(all="ignore"):
        expected = np.ldexp(separation, exponent)
        tolerance = np.ldexp(cuts.gain_tolerance(growth)[0], exponent) + float(limits.tiny)
        actual = numbers_of(answer, np.shape(expected), "the gain", "CART-gain")
        overflows = (actual == np.inf) & (expected + tolerance > float(limits.max))
    assert_near(np.where(overflows, expected, actual), expected, tolerance, "the gain", "CART-gain")


@operation(
    "cut_gains",
    {"x": VECTOR, "y": VECTOR},
    Record("Cuts", threshold=VECTOR, gain=VECTOR, left_value=VECTOR, right_value=VECTOR),
    optional=CUTTING,
)
def assert_cut_gains(
    answer: Any,
    x: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    min_samples_leaf: int = 1,
    standard: Standard = CORE,
) -> None:
    """Judge `cut_gains`: all the legal cuts, in order, each with its gain and its two means."""
    threshold, gain, *means = fields_of(answer, SPLIT[1:], "CART-gain")
    rules = Rules(min_samples_leaf=min_samples_leaf)
    growth = Growth([LEAF], x, y, sample_weight=sample_weight, rules=rules, standard=standard)
    (lines,) = sorted_lines(growth, np.array([0]), np.array([[0]]))
    with np.errstate(all="ignore"):
        separation = merits(growth, lines)[0]
    x = growth.columns.value(np.array(0), lines.code[0])
    legal = separation > -np.inf
    below, above = x[:-1][legal], x[1:][legal]
    threshold = numbers_of(threshold, below.shape, "the list of legal cuts", "CART-legal-cut")
    middle, tolerance = cuts.midpoints(growth, below, above)
    inside = (threshold >= below) & (threshold < above)
    assert_near(threshold, middle, tolerance * inside, "the threshold", "CART-threshold", "cut")
    _assert_gains(gain, growth, separation[legal])

    summary, mass = growth.summary, lines.mass[0]
    for name, mean, side in zip(SPLIT[3:], means, running_sides(mass), strict=True):
        expected = scaled(side.imag / side.real + summary.mean[0], summary.target_exponent[0])
        # As for a leaf, core lets a side's sums be the node's minus the other side's.
        light = 1.0 if standard.strict else (summary.weight[0] / side.real)[legal]
        tolerance = cuts.value_tolerance(growth)[0] * np.asarray(light)
        assert_near(mean, expected[legal], tolerance, name, "CART-leaf-value", "cut")


@operation(
    "best_split",
    {"X": MATRIX, "y": VECTOR},
    Maybe(Record("Split", feature=INTEGER, **dict.fromkeys(SPLIT[1:], NUMBER))),
    optional=CUTTING,
)
def assert_best_split(
    answer: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    min_samples_leaf: int = 1,
    standard: Standard = CORE,
) -> None:
    """Judge `best_split`: a legal cut as good as any, or None if no cut is legal."""
    tree: Any = LEAF
    if answer is not None:
        parts = zip(fields_of(answer, SPLIT, "CART-best-cut"), SPLIT, strict=True)
        feature, threshold, gain, *means = (
            float(numbers_of(part, (), name, "CART-best-cut")) for part, name in parts
        )
        if not np.isfinite(threshold):
            raise Fault("CART-threshold", "the threshold is not finite", actual=threshold)
        if not np.isfinite(means).all():
            raise Fault("CART-leaf-value", "a side's mean is not finite", actual=means)
        tree = [feature, -1, -1], [threshold, 0, 0], [1, -1, -1], [2, -1, -1], [0, *means]
    rules = Rules(max_depth=1, min_samples_leaf=min_samples_leaf)
    growth = Growth([tree], X, y, sample_weight=sample_weight, rules=rules, standard=standard)
    if answer is None:
        if (growth.scan.best[0] > -np.inf).any():
            message = "no cut was returned, although one is legal"
            raise Fault("CART-best-cut", message, expected=cuts.best_cut(growth, 0), actual=None)
        return
    cuts.assert_legal_cuts(growth)
    cuts.assert_optimal_cuts(growth)
    _assert_gains(gain, growth, growth.gains.own[0])
    cuts.assert_leaf_values(growth, exact_if_equal=False)
    cuts.assert_midpoints(growth)
    cuts.assert_canonical_ties(growth)


@operation("feature_count", {"n_features": INTEGER, "max_features": COUNT_OR_FRACTION}, INTEGER)
def assert_feature_count(
    answer: Any, n_features: int, max_features: float, standard: Standard = CORE
) -> None:
    """Judge `feature_count`."""
    assert_near(answer, count_of(n_features, max_features), 0, "the count", "CART-feature-sampling")


@operation("grow_forest", {"X": MATRIX, "y": VECTOR, "bags": COUNTS}, TREES, optional=GROWING)
def assert_grow_forest(
    answer: Any,
    X: ArrayLike,
    y: ArrayLike,
    bags: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_depth: int | None = None,
    min_samples_leaf: int = 1,
    max_features: float = 1.0,
    seed: int = 0,
    standard: Standard = CORE,
) -> Growth:
    """Judge `grow_forest`: every node of one tree for each bag. Returns the measured trees."""
    trees = trees_of(answer, "BAG-growth", len(np.asarray(bags)))
    n_features = SPEC_ROUTING.read(X).shape[1]
    rules = Rules(max_depth, min_samples_leaf, count_of(n_features, max_features))
    growth = Growth(
        trees, X, y, bags=bags, sample_weight=sample_weight, rules=rules, standard=standard
    )
    cuts.assert_growth(growth)
    return growth


@operation("grow_tree", {"X": MATRIX, "y": VECTOR}, TREE, optional=GROWING)
def assert_grow_tree(answer: Any, X: ArrayLike, y: ArrayLike, **settings: Any) -> Growth:
    """Judge `grow_tree`, with the keywords of `assert_grow_forest`."""
    return assert_grow_forest([answer], X, y, np.ones((1, np.size(y))), **settings)


@operation(
    "random_forest",
    {"X": MATRIX, "y": VECTOR},
    Record("Bagged", trees=TREES, bags=COUNTS),
    optional={"n_estimators": INTEGER, "max_samples": COUNT_OR_FRACTION, **GROWING},
)
def assert_random_forest(
    answer: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    n_estimators: int = 100,
    max_samples: float | None = None,
    sample_weight: ArrayLike | None = None,
    **settings: Any,
) -> Growth:
    """Judge `random_forest` on its own bags. Other keywords are `assert_grow_forest`'s."""
    trees, bags = fields_of(answer, ("trees", "bags"), "BAG-draws")
    usable = np.size(y) if sample_weight is None else int(np.count_nonzero(sample_weight))
    size = count_of(usable, max_samples)
    counts = assert_bags(bags, n_estimators, np.size(y), size=size, sample_weight=sample_weight)
    return assert_grow_forest(trees, X, y, counts, sample_weight=sample_weight, **settings)


@operation(
    "impurity_importance",
    {"trees": TREES, "X": MATRIX, "y": VECTOR},
    VECTOR,
    optional={"bags": COUNTS, "sample_weight": VECTOR},
)
def assert_impurity_importance(
    answer: Any,
    trees: Sequence[Any],
    X: ArrayLike,
    y: ArrayLike,
    *,
    bags: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    standard: Standard = CORE,
) -> None:
    """Judge `impurity_importance` of given trees."""
    growth = Growth(trees, X, y, bags=bags, sample_weight=sample_weight, standard=standard)
    assert_importance(answer, Credits.of(growth.gains), growth.X.shape[1], standard)
