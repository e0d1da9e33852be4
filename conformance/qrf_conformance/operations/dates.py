"""The operations of the chapter on validation by date."""

from typing import Any

import numpy as np

from qrf_conformance.judges import dates
from qrf_conformance.kinds import (
    DATES,
    INDICES,
    INTEGER,
    MATRIX,
    MODEL,
    NUMBER,
    VECTOR,
    ListOf,
    Record,
    integers,
)
from qrf_conformance.operations import Arguments, Operation

FOLDS = ListOf(Record("Fold", train=INDICES, test=INDICES))
_CLOCK = {"horizon": INTEGER, "lag": INTEGER, "available_at": DATES}


def _n_folds(folds: Any, args: Arguments) -> int:
    """The number of folds."""
    return len(folds)


def _label_delay(folds: Any, args: Arguments) -> int:
    """Steps from the first fold's last training date to its first test date."""
    step = np.unique(args["dates"], return_inverse=True)[1]
    return int(step[folds[0].test].min() - step[folds[0].train].max())


def _labelled_test_dates(folds: Any, args: Arguments) -> int:
    """Test dates whose label is known by the last date: all but the last `label_delay` of them."""
    tested = np.concatenate([fold.test for fold in folds])
    return len(np.unique(args["dates"][tested])) - _label_delay(folds, args)


def _opening_dates(folds: Any, args: Arguments) -> list[int]:
    """The first test date of each fold."""
    return [int(args["dates"][fold.test].min()) for fold in folds]


WALK_FORWARD_FOLDS = Operation(
    name="walk_forward_folds",
    required={"dates": DATES, "min_train_dates": INTEGER, "test_dates": INTEGER},
    optional=_CLOCK,
    result=FOLDS,
    judge=dates.assert_walk_forward_folds,
    derived={
        "n_folds": _n_folds,
        "label_delay": _label_delay,
        "labelled_test_dates": _labelled_test_dates,
        "opening_dates": _opening_dates,
    },
)
INNER_FOLDS = Operation(
    name="inner_folds",
    required={"dates": DATES, "validation_dates": INTEGER},
    optional={"n_folds": INTEGER, **_CLOCK},
    result=FOLDS,
    judge=dates.assert_inner_folds,
)
DROP_MISSING = Operation(
    name="drop_missing",
    required={"X": MATRIX, "y": VECTOR, "train": INDICES, "test": INDICES},
    result=Record(
        "UsableRows", train=INDICES, test=INDICES, n_train_dropped=INTEGER, n_test_dropped=INTEGER
    ),
    judge=dates.assert_drop_missing,
)
LEAST_MEAN_ERROR = Operation(
    name="least_mean_error",
    required={"errors": ListOf(MATRIX)},
    result=Record("Choice", setting=INTEGER, rounds=INTEGER, error=NUMBER),
    judge=dates.assert_least_mean_error,
)
IMPORTANCE_BY_DATE = Operation(
    name="importance_by_date",
    required={"predict": MODEL, "X": MATRIX, "y": VECTOR, "dates": DATES},
    optional={"groups": ListOf(INDICES), "permutations": integers(2)},
    result=Record("DatedImportance", mse_rise=VECTOR, ic_drop=VECTOR),
    judge=dates.assert_importance_by_date,
)
TOP_K = Operation(
    name="top_k",
    required={"importance": VECTOR, "k": INTEGER},
    result=INDICES,
    judge=dates.assert_top_k,
)
RANK_STABILITY = Operation(
    name="rank_stability",
    required={"importances": MATRIX},
    optional={"k": INTEGER},
    result=Record("Stability", correlation=VECTOR, times_in_top=INDICES),
    judge=dates.assert_rank_stability,
)
