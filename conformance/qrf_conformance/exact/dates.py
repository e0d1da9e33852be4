"""Folds and choices by brute force, one row at a time."""

from collections.abc import Sequence
from fractions import Fraction


def fold(
    dates: Sequence[int], arrivals: Sequence[int], window: Sequence[int]
) -> tuple[list[int], list[int]]:
    """The training and test rows for a window of dates; a row's label comes at its arrival."""
    rows, opens = range(len(dates)), min(window)
    train = [row for row in rows if dates[row] < opens and arrivals[row] <= opens]
    return train, [row for row in rows if dates[row] in window]


def least_mean_error(errors: Sequence[Sequence[Sequence[Fraction]]]) -> tuple[Fraction, int, int]:
    """The least (mean error, setting, rounds), from a (folds, rounds) table for each setting."""
    return min(
        (sum(stage, Fraction(0)) / len(stage), setting, rounds)
        for setting, table in enumerate(errors)
        for rounds, stage in enumerate(zip(*table, strict=True), start=1)
    )
