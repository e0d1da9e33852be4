"""Judges of cross-validated coverage, of the choice of a setting, and of trimmed weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core.arrays import reals
from qrf_conformance.core.assertions import assert_near, fields_of, numbers_of
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.kinds import FOLDS, INTEGER, MATRIX, NUMBER, VECTOR, Maybe, Record
from qrf_conformance.core.operation import operation
from qrf_conformance.core.standard import CORE, SLACK, Standard, exact_steps, rounding
from qrf_conformance.judges.scores import assert_picp, assert_pinaw


@operation(
    "fold_coverage",
    {"y": VECTOR, "lower": MATRIX, "upper": MATRIX, "folds": FOLDS},
    Record("Coverage", picp=NUMBER, pinaw=NUMBER, in_sample_picp=NUMBER, in_sample_pinaw=NUMBER),
)
def assert_fold_coverage(
    answer: Any,
    y: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    folds: Sequence[Any],
    standard: Standard = CORE,
) -> None:
    """The answer scores the folds' test rows as one pool, and their training rows as another."""
    names = ("picp", "pinaw", "in_sample_picp", "in_sample_pinaw")
    found = fields_of(answer, names, "TUN-coverage")
    y, lower, upper = reals(y), reals(lower), reals(upper)
    for index, name in enumerate(names):
        sides = [train if "in_sample" in name else test for train, test in folds]
        pool = np.hstack(
            [[y[rows], lower[k, rows], upper[k, rows]] for k, rows in enumerate(sides)]
        )
        judge = assert_picp if name.endswith("picp") else assert_pinaw
        try:
            judge(found[index], pool[0], pool[1], pool[2], standard)
        except Fault as fault:
            raise fault.restated("TUN-coverage", f"{name} is wrong") from None


@operation(
    "narrowest_in_window", {"picp": VECTOR, "pinaw": VECTOR, "coverage": NUMBER}, Maybe(INTEGER)
)
def assert_narrowest_in_window(
    answer: Any, picp: ArrayLike, pinaw: ArrayLike, coverage: float, standard: Standard = CORE
) -> None:
    """The answer is a narrowest setting inside the window, or None if none is inside."""
    excess, pinaw = reals(picp) - coverage, reals(pinaw)
    margin = np.minimum(excess + 0.02, 0.03 - excess)  # how far inside the window
    play = 8 * standard.roundoff
    inside = margin >= (-SLACK / 2 if exact_steps(standard) else play)
    allowed = margin >= -2 * SLACK - play
    best = int(np.where(inside, pinaw, np.inf).argmin()) if inside.any() else None
    if best is not None:
        allowed &= pinaw <= pinaw[best]
        if standard.strict:
            allowed[best + 1 :] &= pinaw[best + 1 :] < pinaw[best]
    if answer != best and answer not in np.flatnonzero(allowed).tolist():
        message = "this is not the first of the narrowest settings whose PICP is inside the window"
        raise Fault("TUN-window", message, expected=best, actual=answer)


@operation(
    "trim_weights", {"weights": MATRIX, "X_train": MATRIX, "X": MATRIX, "k": INTEGER}, MATRIX
)
def assert_trim_weights(
    answer: Any,
    weights: ArrayLike,
    X_train: ArrayLike,
    X: ArrayLike,
    k: int,
    standard: Standard = CORE,
) -> None:
    """Each query keeps its k nearest rows of positive weight, in their old proportions."""
    weights, X_train = reals(weights), reals(X_train)
    found = numbers_of(answer, weights.shape, "the answer", "TUN-trim")
    kept = np.zeros(weights.shape, dtype=bool)
    play = 4 * SLACK + rounding(X_train.shape[1], standard)
    for query, point in enumerate(reals(X)):
        rows = np.flatnonzero(weights[query])
        gaps = X_train[rows] - point
        squares = ((gaps / (np.abs(gaps).max() or 1)) ** 2).sum(axis=1)
        count = min(k, len(rows))
        limit = np.sort(squares)[count - 1]
        near = squares <= limit * (1 + SLACK)
        # Rounding decides among the rows that are about as far as the k-th, but k must stay.
        must = near if exact_steps(standard) else squares < limit * (1 - play)
        chosen = must | ((found[query, rows] != 0) & (squares <= limit * (1 + play)))
        kept[query, rows] = chosen if chosen.sum() >= count else near
    expected = np.where(kept, weights, 0)
    expected /= expected.max(axis=1, keepdims=True)
    expected /= expected.sum(axis=1, keepdims=True)
    tolerance = rounding(weights.shape[1], standard) * expected
    assert_near(found, expected, tolerance, "the weight", "TUN-trim", "rows", "training_row")
