"""The array types of the harness."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]


def reals(value: ArrayLike) -> Floats:
    """Any numbers as float64."""
    return np.asarray(value, dtype=np.float64)
