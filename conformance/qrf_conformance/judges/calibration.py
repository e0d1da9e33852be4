"""Judge of the map from the levels wanted to the levels to ask for."""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core.arrays import reals
from qrf_conformance.core.assertions import fields_of, numbers_of
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.kinds import MATRIX, VECTOR, Record
from qrf_conformance.core.operation import operation
from qrf_conformance.core.standard import CORE, SLACK, Standard, exact_steps
from qrf_conformance.exact.calibration import rank


@operation(
    "calibration_map",
    {"y": VECTOR, "predicted": MATRIX, "grid": VECTOR, "quantiles": VECTOR},
    Record("Calibration", levels=VECTOR, shifts=VECTOR),
)
def assert_calibration_map(
    answer: Any,
    y: ArrayLike,
    predicted: ArrayLike,
    grid: ArrayLike,
    quantiles: ArrayLike,
    standard: Standard = CORE,
) -> None:
    """Each level and shift is the lowest that reaches the number of targets its quantile needs."""
    y, predicted, grid = reals(y), reals(predicted), reals(grid)
    wanted = reals(quantiles).reshape(-1)
    levels, shifts = (
        numbers_of(field, wanted.shape, "the answer", "CAL-inverse-map")
        for field in fields_of(answer, ("levels", "shifts"), "CAL-inverse-map")
    )
    # Each row's own lowest (column, shift); the k-th of them in order reaches k targets.
    columns = np.minimum((predicted < y[:, None]).sum(axis=1), len(grid) - 1)
    moves = y - np.clip(y, predicted[:, 0], predicted[:, -1])
    order = np.lexsort((moves, columns))
    asked, moves = grid[columns[order]], moves[order]
    play = 4 * standard.roundoff * np.abs(moves).max()

    for level, found, shift in zip(wanted, levels, shifts, strict=True):
        same_level = np.abs(asked - found) <= 2 * standard.roundoff * asked
        ranks = 1 + np.flatnonzero(same_level & (np.abs(moves - shift) <= play))
        allowed = _allowed_ranks(level, len(y), standard)
        if np.isin(allowed, ranks).any():
            continue
        at = allowed[0] - 1
        clause = "CAL-inverse-map"
        if np.isin([at, at + 2], ranks).any():
            clause = "CAL-rank"
        elif same_level[at]:
            clause = "CAL-shift"
        raise Fault(
            clause,
            f"the level {level:g} must reach {at + 1} of the {len(y)} targets, as low as it can",
            expected={"level": float(asked[at]), "shift": float(moves[at])},
            actual={"level": float(found), "shift": float(shift)},
        )


def _allowed_ranks(level: float, n_rows: int, standard: Standard) -> list[int]:
    """The right rank first; then, at core level, the one that plain rounding may give instead."""
    position = Fraction(level) * (n_rows + 1)
    step = round(position)
    gap = abs(position - step) / (n_rows + 1)
    plain = rank(Fraction(level), n_rows)
    if gap == 0 or gap > 2 * SLACK + 4 * standard.roundoff:
        ranks = [plain]
    elif exact_steps(standard):
        ranks = [step] if gap <= SLACK / 2 else [step, plain]
    else:
        ranks = [step, plain]
    ranks = [each for each in ranks if 1 <= each <= n_rows]
    if not ranks:
        raise ValueError(f"{n_rows} rows are too few to calibrate the level {level:g}")
    return ranks
