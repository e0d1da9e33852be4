"""The operations of spec/shapley.md."""

from typing import Any

from qrf_conformance.judges.shapley import (
    assert_conditional_shapley_values,
    assert_shapley_values,
    assert_tree_shapley_values,
)
from qrf_conformance.kinds import MATRIX, MODEL, TREE_MODEL
from qrf_conformance.operations import Arguments, Operation


def total(answer: Any, _: Arguments) -> Any:
    """The sum of each row's Shapley values."""
    return answer.sum(axis=1)


SHAPLEY_VALUES = Operation(
    name="shapley_values",
    required={"predict": MODEL, "X": MATRIX, "background": MATRIX},
    result=MATRIX,
    judge=assert_shapley_values,
    derived={"total": total},
)
CONDITIONAL_SHAPLEY_VALUES = Operation(
    name="conditional_shapley_values",
    required={"predict": MODEL, "X": MATRIX, "background": MATRIX},
    result=MATRIX,
    judge=assert_conditional_shapley_values,
)
TREE_SHAPLEY_VALUES = Operation(
    name="tree_shapley_values",
    required={"model": TREE_MODEL, "X": MATRIX, "background": MATRIX},
    result=MATRIX,
    judge=assert_tree_shapley_values,
)
