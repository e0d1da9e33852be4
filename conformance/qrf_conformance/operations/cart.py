"""The operations of spec/cart.md."""

from typing import Any

import numpy as np

from qrf_conformance.judges import cart, trees
from qrf_conformance.kinds import (
    COUNT_OR_FRACTION,
    INDICES,
    INTEGER,
    MATRIX,
    NUMBER,
    TREE,
    TREES,
    VECTOR,
    Kind,
    Maybe,
    Record,
    integers,
)
from qrf_conformance.operations import Arguments, Operation

CUTTING: dict[str, Kind] = {"sample_weight": VECTOR, "min_samples_leaf": INTEGER}
GROWING = {**CUTTING, "max_depth": INTEGER, "max_features": COUNT_OR_FRACTION, "seed": INTEGER}


def _weights(arguments: Arguments) -> Any:
    return arguments.get("sample_weight", np.ones(len(arguments["y"])))


def _sides(split: Any, arguments: Arguments) -> list[tuple[Any, Any, float]]:
    left = arguments["X"][:, split.feature] <= split.threshold
    pairs = (left, split.left_value), (~left, split.right_value)
    return [(arguments["y"][side], _weights(arguments)[side], value) for side, value in pairs]


def mean(split: Any, arguments: Arguments) -> Any:
    """The node's mean: the two sides' values, averaged by their weights."""
    total = sum(weight.sum() * value for _, weight, value in _sides(split, arguments))
    return total / _weights(arguments).sum()


def sse_children(split: Any, arguments: Arguments) -> Any:
    """The weighted squared error of each side about its value."""
    return np.array([weight @ (y - value) ** 2 for y, weight, value in _sides(split, arguments)])


def sse_after(split: Any, arguments: Arguments) -> Any:
    """The sum of sse_children."""
    return sse_children(split, arguments).sum()


def sse_parent(split: Any, arguments: Arguments) -> Any:
    """sse_after plus the gain."""
    return sse_after(split, arguments) + split.gain


def mean_gap(cuts: Any, arguments: Arguments) -> Any:
    """right_value minus left_value, for each cut."""
    return cuts.right_value - cuts.left_value


def balance(cuts: Any, arguments: Arguments) -> Any:
    """Each cut's gain over the square of its mean_gap."""
    return cuts.gain / mean_gap(cuts, arguments) ** 2


def fitted(tree: Any, arguments: Arguments) -> Any:
    """The tree's prediction for each training row."""
    return trees.tree_predictions([tree], arguments["X"])[0]


CUT_GAINS = Operation(
    name="cut_gains",
    required={"x": VECTOR, "y": VECTOR},
    optional=CUTTING,
    result=Record("Cuts", threshold=VECTOR, gain=VECTOR, left_value=VECTOR, right_value=VECTOR),
    judge=cart.assert_cut_gains,
    derived={"mean_gap": mean_gap, "balance": balance},
)
BEST_SPLIT = Operation(
    name="best_split",
    required={"X": MATRIX, "y": VECTOR},
    optional=CUTTING,
    result=Maybe(Record("Split", feature=INTEGER, **dict.fromkeys(cart.SPLIT[1:], NUMBER))),
    judge=cart.assert_best_split,
    derived={figure.__name__: figure for figure in (mean, sse_children, sse_after, sse_parent)},
)
FEATURE_COUNT = Operation(
    name="feature_count",
    required={"n_features": INTEGER, "max_features": COUNT_OR_FRACTION},
    result=INTEGER,
    judge=cart.assert_feature_count,
)
GROW_TREE = Operation(
    name="grow_tree",
    required={"X": MATRIX, "y": VECTOR},
    optional=GROWING,
    result=TREE,
    judge=cart.assert_grow_tree,
    derived={"fitted": fitted},
)
APPLY_TREE = Operation(
    name="apply_tree",
    required={"tree": TREE, "X": MATRIX},
    result=INDICES,
    judge=trees.assert_apply_tree,
)
PREDICT_TREE = Operation(
    name="predict_tree",
    required={"tree": TREE, "X": MATRIX},
    result=VECTOR,
    judge=trees.assert_predict_tree,
)
IMPURITY_IMPORTANCE = Operation(
    name="impurity_importance",
    required={"trees": TREES, "X": MATRIX, "y": VECTOR},
    optional={"bags": integers(2), "sample_weight": VECTOR},
    result=VECTOR,
    judge=cart.assert_impurity_importance,
)
