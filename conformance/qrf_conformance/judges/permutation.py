"""Judges of permutations and of permutation importance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core import kinds
from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.core.assertions import assert_near, fields_of, numbers_of
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.models import Predict, largest_terms
from qrf_conformance.core.operation import operation
from qrf_conformance.core.standard import CORE, Standard


@operation(
    "draw_permutations",
    {"n_rows": kinds.INTEGER, "n_repeats": kinds.INTEGER},
    kinds.integers(2),
    optional={"dates": kinds.DATES, "seed": kinds.INTEGER},
)
def assert_permutations(
    answer: Any,
    n_rows: int,
    n_repeats: int,
    *,
    dates: ArrayLike | None = None,
    seed: int = 0,
    standard: Standard = CORE,
) -> None:
    """Each repeat holds every row once, and takes no row from another date, whatever the seed."""
    permutations = numbers_of(answer, (n_repeats, n_rows), "the answer", "PRM-repeats")
    broken = np.flatnonzero((np.sort(permutations, axis=1) != np.arange(n_rows)).any(axis=1))
    if len(broken):
        message = f"repeat {broken[0]} does not hold each of the rows 0 to {n_rows - 1} once"
        raise Fault("PRM-repeats", message, actual=permutations[broken[0]].tolist())
    if dates is not None:
        dates = np.asarray(dates)
        crossing = np.argwhere(dates[permutations.astype(np.intp)] != dates)
        if len(crossing):
            repeat, row = crossing[0].tolist()
            source = int(permutations[repeat, row])
            message = f"in repeat {repeat}, row {row} takes row {source}, of another date"
            raise Fault("PRM-within-date", message, rows=[row])


def read_importance(answer: Any, n_groups: int, n_repeats: int) -> tuple[Floats, Floats]:
    """The baseline and the (groups, repeats) importances of a record, dict or pair."""
    baseline, importances = fields_of(answer, ("baseline", "importances"), "PRM-importance")
    return (
        numbers_of(baseline, (), "the baseline", "PRM-importance"),
        numbers_of(importances, (n_groups, n_repeats), "importances", "PRM-repeats"),
    )


def assert_unread(importances: ArrayLike, unread: Sequence[int]) -> None:
    """These rows of the (groups, repeats) importances are exactly zero."""
    for group in unread:
        values = reals(importances)[group]
        if np.any(values != 0):
            message = f"the model never reads group {group}, yet it scores other than zero"
            raise Fault("PRM-unread", message, expected=0.0, actual=values.tolist())


def loss_on(
    predict: Predict, X: Floats, y: Floats, loss: str, standard: Standard
) -> tuple[Floats, float, float]:
    """The predictions, their loss, and how far rounding in them and in the sum can move it."""
    predicted = np.array(predict(X), dtype=np.float64)
    power = {"mse": 2, "mae": 1}[loss]
    error = np.abs(predicted - y)
    play = 16 * standard.roundoff * (largest_terms(predict, X) + np.abs(y))
    value = float(np.mean(error**power))
    moved = float(np.mean(play * (2 * error + play) if power == 2 else play))
    return predicted, value, moved + 2 * (len(y) + 4) * standard.roundoff * value


@operation(
    "permutation_importance",
    {"predict": kinds.MODEL, "X": kinds.MATRIX, "y": kinds.VECTOR},
    kinds.Record("Importance", baseline=kinds.NUMBER, importances=kinds.MATRIX),
    optional={
        "groups": kinds.ListOf(kinds.INDICES),
        "dates": kinds.DATES,
        "permutations": kinds.integers(2),
        "n_repeats": kinds.INTEGER,
        "loss": kinds.TEXT,
        "random_state": kinds.INTEGER,
    },
)
def assert_permutation_importance(
    answer: Any,
    predict: Predict,
    X: ArrayLike,
    y: ArrayLike,
    *,
    groups: Sequence[Sequence[int]] | None = None,
    dates: ArrayLike | None = None,
    permutations: ArrayLike | None = None,
    n_repeats: int = 5,
    loss: str = "mse",
    random_state: int | None = None,
    standard: Standard = CORE,
) -> None:
    """Each importance is the rise in loss when one group's columns take one permutation.

    Without `permutations` the draws are unknown: only the baseline is compared, and the rest must
    be finite and of the right shape.
    """
    X, y = reals(X), reals(y)
    groups = [[column] for column in range(X.shape[1])] if groups is None else groups
    n_repeats = n_repeats if permutations is None else np.shape(permutations)[0]
    baseline, importances = read_importance(answer, len(groups), n_repeats)
    intact, before, play_before = loss_on(predict, X, y, loss, standard)
    assert_near(baseline, before, play_before, f"the baseline {loss}", "PRM-loss")
    if permutations is None:
        if not np.isfinite(importances).all():
            raise Fault("PRM-importance", "an importance is not finite", actual=importances)
        return

    sources = np.asarray(permutations, dtype=np.intp)
    after, play = np.empty((2, *importances.shape))
    read = np.zeros(len(groups), dtype=bool)
    for group, repeat in np.ndindex(importances.shape):
        columns, shuffled = list(groups[group]), X.copy()
        shuffled[:, columns] = X[:, columns][sources[repeat]]
        at = group, repeat
        predicted, after[at], play[at] = loss_on(predict, shuffled, y, loss, standard)
        read[group] |= not np.array_equal(predicted, intact)

    wrong = ~(np.abs(importances - (after - before)) <= play + play_before)
    if (wrong & read[:, None]).any():
        # The simplest cell that fails names the clause: one column, the first repeat, no dates.
        clause = "PRM-importance" if dates is None else "PRM-within-date"
        if all(len(groups[group]) > 1 for group in np.argwhere(wrong)[:, 0].tolist()):
            clause = "PRM-groups"
        elif not wrong[:, 0].any() or np.allclose(
            importances.mean(1), after.mean(1) - before, 1e-9, 0
        ):
            clause = "PRM-repeats"
        tolerance = play + play_before
        assert_near(importances, after - before, tolerance, "the rise", clause, "group", "repeat")
    assert_unread(importances, np.flatnonzero(~read).tolist())
