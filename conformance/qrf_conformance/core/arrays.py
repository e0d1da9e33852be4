"""The array types of the harness, and a few steps that NumPy lacks."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]


def reals(value: ArrayLike | Sequence[SupportsFloat]) -> Floats:
    """Any numbers as float64."""
    return np.asarray(value, dtype=np.float64)


def draw_seed(rng: np.random.Generator) -> int:
    """A seed that a port in any language can hold."""
    return int(rng.integers(2**31))


def scaled(values: ArrayLike, exponent: ArrayLike) -> Floats:
    """Values times 2^exponent, which rounds nothing."""
    return np.asarray(np.ldexp(reals(values), np.asarray(exponent, dtype=np.int32)))


def ranges(first: Indices, sizes: Indices) -> Indices:
    """Runs of consecutive integers: first (7, 2) and sizes (2, 3) give (7, 8, 2, 3, 4)."""
    return np.asarray(np.arange(sizes.sum()) + np.repeat(first - sizes.cumsum() + sizes, sizes))


def find(keys: NDArray[Any], wanted: NDArray[Any]) -> Indices:
    """The place of each wanted key among ascending keys; -1 if it is not there."""
    if not len(keys):
        return np.full(np.shape(wanted), -1)
    place = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    return np.where(keys[place] == wanted, place, -1)


def pairs(first: ArrayLike, second: Floats) -> NDArray[np.complex128]:
    """Pairs as complex numbers, which add up part by part, and sort by one and then the other."""
    both = np.empty(second.shape, np.complex128)
    both.real, both.imag = first, second
    return both
