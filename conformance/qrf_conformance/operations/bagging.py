"""The operations of spec/bagging.md."""

from typing import Any

from qrf_conformance.judges import bagging, cart
from qrf_conformance.kinds import (
    COUNT_OR_FRACTION,
    INTEGER,
    MATRIX,
    NUMBER,
    TREES,
    VECTOR,
    Maybe,
    Record,
    integers,
)
from qrf_conformance.operations import Arguments, Operation
from qrf_conformance.operations.cart import GROWING

COUNTS = integers(2)


def drop_at_tenfold(answer: float, arguments: Arguments) -> Any:
    """What ten times as many trees take off: nine tenths of the answer's excess over ρσ²."""
    return 0.9 * (answer - arguments["correlation"] * arguments["variance"])


BAG_SIZE = Operation(
    name="bag_size",
    required={"n_rows": INTEGER, "max_samples": Maybe(COUNT_OR_FRACTION)},
    result=INTEGER,
    judge=bagging.assert_bag_size,
)
BAG_COUNTS = Operation(
    name="bag_counts",
    required={"draws": COUNTS, "n_rows": INTEGER},
    result=COUNTS,
    judge=bagging.assert_bag_counts,
)
GROW_FOREST = Operation(
    name="grow_forest",
    required={"X": MATRIX, "y": VECTOR, "bags": COUNTS},
    optional=GROWING,
    result=TREES,
    judge=cart.assert_grow_forest,
)
RANDOM_FOREST = Operation(
    name="random_forest",
    required={"X": MATRIX, "y": VECTOR},
    optional={"n_estimators": INTEGER, "max_samples": COUNT_OR_FRACTION, **GROWING},
    result=Record("Bagged", trees=TREES, bags=COUNTS),
    judge=cart.assert_random_forest,
)
FOREST_MEAN = Operation(
    name="forest_mean",
    required={"trees": TREES, "X": MATRIX},
    result=VECTOR,
    judge=bagging.assert_forest_mean,
)
OUT_OF_BAG_MEAN = Operation(
    name="out_of_bag_mean",
    required={"trees": TREES, "X": MATRIX, "bags": COUNTS},
    result=VECTOR,
    judge=bagging.assert_out_of_bag_mean,
)
FOREST_VARIANCE = Operation(
    name="forest_variance",
    required={"variance": NUMBER, "correlation": NUMBER, "n_trees": NUMBER},
    result=NUMBER,
    judge=bagging.assert_forest_variance,
    derived={"drop_at_tenfold": drop_at_tenfold},
)
