"""The calibration map in fractions, by trying every candidate in turn."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil, floor

from qrf_conformance.exact import Exact


def rank(level: Fraction, n_rows: int) -> int:
    """The number of targets that a calibrated quantile must reach."""
    position = level * (n_rows + 1)
    return floor(position) if level < Fraction(1, 2) else ceil(position)


def calibrate(y: Exact, predicted: Sequence[Exact], needed: int) -> tuple[int, Fraction]:
    """The lowest (grid column, shift) whose forecasts reach the number of targets needed."""
    rows, last = list(zip(y, predicted, strict=True)), len(predicted[0]) - 1
    candidates = [(column, Fraction(0)) for column in range(last + 1)]
    candidates += [(0, target - row[0]) for target, row in rows if target < row[0]]
    candidates += [(last, target - row[last]) for target, row in rows if target > row[last]]
    return min(
        (column, shift)
        for column, shift in candidates
        if sum(target <= row[column] + shift for target, row in rows) >= needed
    )
