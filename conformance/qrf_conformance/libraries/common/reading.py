"""What the libraries' homes share in reading a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core.arrays import Floats, Indices
from qrf_conformance.core.trees import FittedTree

LARGEST = np.finfo(np.float64).max
SEVERAL_OUTPUTS = "the specification does not cover several outputs: fit and audit a model for each"


class Refused(ValueError):
    """The caller's mistake. Any other error while reading a model is a partial verdict."""


class Unsupported(TypeError):
    def __init__(self, model: Any, supported: str) -> None:
        super().__init__(f"model is a {type(model).__name__}, but audit takes {supported}")


def unfitted(model: Any) -> Refused:
    return Refused(f"model is a {type(model).__name__} that has not been fitted")


def flat_tree(
    leaf: Any,
    feature: ArrayLike,
    threshold: ArrayLike,
    left: ArrayLike,
    right: ArrayLike,
    value: ArrayLike,
    missing_left: ArrayLike = False,
    categories: Mapping[int, Indices] | None = None,
) -> FittedTree:
    """A tree from a library's arrays, whatever they hold at the nodes marked as leaves."""
    feature, left, right = (
        np.where(leaf, -1, np.asarray(index, dtype=np.intp)) for index in (feature, left, right)
    )
    # An infinite threshold parts missing values from all others, as the largest float does.
    finite = np.clip(np.asarray(threshold, dtype=np.float64), -LARGEST, LARGEST)
    missing = np.broadcast_to(np.asarray(missing_left, dtype=bool), left.shape)
    return FittedTree(
        feature, finite, left, right, np.array(value, dtype=np.float64), missing, categories
    )


def set_bits(words: ArrayLike) -> Indices:
    """The members of a set that is stored as the bits of 32-bit words."""
    return np.flatnonzero(np.unpackbits(np.asarray(words, "<u4").view(np.uint8), bitorder="little"))


def some_rounds(n_rounds: int) -> Sequence[int]:
    """1, 2, 4, ...: for libraries that take a whole prediction to answer for one round."""
    return [2**power for power in range((n_rounds - 1).bit_length())]


def shares(gains: ArrayLike) -> Floats:
    """Total gains as shares, which is how the specification states importance."""
    gains = np.asarray(gains, dtype=np.float64)
    return gains / gains.sum() if gains.any() else gains
