"""Folds and choices by brute force, one row at a time."""

from collections.abc import Sequence
from fractions import Fraction

from qrf_conformance.exact import Exact, mean


def known_rows(dates: Sequence[int], arrivals: Sequence[int], opens: int) -> list[int]:
    """The training rows of a window that opens on this date; a row's label comes at its arrival."""
    return [row for row, date in enumerate(dates) if date < opens and arrivals[row] <= opens]


def least_mean_error(errors: Sequence[Sequence[Exact]]) -> tuple[Fraction, int, int]:
    """The least (mean error, setting, rounds), from a (folds, rounds) table for each setting."""
    return min(
        (mean(stage), setting, rounds)
        for setting, table in enumerate(errors)
        for rounds, stage in enumerate(zip(*table, strict=True), start=1)
    )
