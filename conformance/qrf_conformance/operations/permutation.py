"""The operations of spec/permutation.md."""

from typing import Any

from qrf_conformance.judges.permutation import assert_permutation_importance, assert_permutations
from qrf_conformance.kinds import (
    DATES,
    INDICES,
    INTEGER,
    MATRIX,
    MODEL,
    NUMBER,
    TEXT,
    VECTOR,
    ListOf,
    Record,
    integers,
)
from qrf_conformance.operations import Arguments, Operation


def shuffled_loss(answer: Any, _: Arguments) -> Any:
    """The loss after shuffling, (groups, repeats): the baseline plus each importance."""
    return answer.baseline + answer.importances


def mean_importance(answer: Any, _: Arguments) -> Any:
    """Each group's importance, averaged over the repeats."""
    return answer.importances.mean(axis=1)


DRAW_PERMUTATIONS = Operation(
    name="draw_permutations",
    required={"n_rows": INTEGER, "n_repeats": INTEGER},
    optional={"dates": DATES, "seed": INTEGER},
    result=integers(2),
    judge=assert_permutations,
)
PERMUTATION_IMPORTANCE = Operation(
    name="permutation_importance",
    required={"predict": MODEL, "X": MATRIX, "y": VECTOR},
    optional={
        "groups": ListOf(INDICES),
        "dates": DATES,
        "permutations": integers(2),
        "n_repeats": INTEGER,
        "loss": TEXT,
        "random_state": INTEGER,
    },
    result=Record("Importance", baseline=NUMBER, importances=MATRIX),
    judge=assert_permutation_importance,
    derived={"shuffled_loss": shuffled_loss, "mean_importance": mean_importance},
)
