"""The definitions in exact fractions, by brute force. They need the standard library alone."""

from collections.abc import Callable, Sequence
from fractions import Fraction

Exact = Sequence[Fraction]
Model = Callable[[Exact], Fraction]


def mean(values: Exact) -> Fraction:
    return sum(values, Fraction(0)) / len(values)
