"""The operations of spec/quantiles.md."""

from typing import Any

import numpy as np

from qrf_conformance.judges.forest_quantiles import (
    assert_forest_quantiles,
    assert_leaf_weights,
    assert_out_of_bag_quantiles,
)
from qrf_conformance.judges.quantiles import assert_weighted_quantile
from qrf_conformance.kinds import MATRIX, TEXT, TREES, VECTOR, Kind, floats, integers
from qrf_conformance.operations import Arguments, Operation

LEVELS = floats(0, 1)
WEIGHTING: dict[str, Kind] = {"membership": MATRIX, "combine": TEXT}


def _levels_for_each_row(arguments: Arguments) -> Kind:
    return floats(1 + np.ndim(arguments["quantiles"]))


def weighted_mean(answer: Any, arguments: Arguments) -> Any:
    """Each query's weighted mean of column 0 of X_train, which stands in for the targets."""
    return answer @ arguments["X_train"][:, 0]


WEIGHTED_QUANTILE = Operation(
    name="weighted_quantile",
    required={"values": VECTOR, "weights": VECTOR, "quantiles": LEVELS},
    result=lambda arguments: floats(np.ndim(arguments["quantiles"])),
    judge=assert_weighted_quantile,
)
LEAF_WEIGHTS = Operation(
    name="leaf_weights",
    required={"trees": TREES, "X_train": MATRIX, "X": MATRIX},
    optional=WEIGHTING,
    result=MATRIX,
    judge=assert_leaf_weights,
    derived={"weighted_mean": weighted_mean},
)
FOREST_QUANTILES = Operation(
    name="forest_quantiles",
    required={"trees": TREES, "X_train": MATRIX, "y": VECTOR, "X": MATRIX, "quantiles": LEVELS},
    optional={**WEIGHTING, "method": TEXT},
    result=_levels_for_each_row,
    judge=assert_forest_quantiles,
)
OUT_OF_BAG_QUANTILES = Operation(
    name="out_of_bag_quantiles",
    required={
        "trees": TREES,
        "X_train": MATRIX,
        "y": VECTOR,
        "bags": integers(2),
        "quantiles": LEVELS,
    },
    optional={**WEIGHTING, "method": TEXT},
    result=_levels_for_each_row,
    judge=assert_out_of_bag_quantiles,
)
