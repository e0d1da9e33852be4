"""Enumerating the sets of features. Bit j of a set's number says whether it holds feature j."""

from collections.abc import Callable

import numpy as np

from qrf_ref.support import arrays
from qrf_ref.support.arrays import IN_MEMORY, Bools, Floats, Ints


def coalitions_without(j: int, p: int) -> tuple[Ints, Ints, Ints]:
    """Every set of the p features that lacks feature j, the same sets with it, and their sizes."""
    every, size = np.arange(2**p), np.zeros(1, np.intp)
    while len(size) < len(every):
        size = np.concatenate([size, size + 1])
    without = every[every & 1 << j == 0]
    return without, without | 1 << j, size[without]


def for_each_explained_row(
    shapley: Callable[[Floats, int], Floats],
    worth: Callable[[Ints, Bools], Floats],
    X: Floats,
    background: Floats,
) -> Floats:
    """`shapley(v, p)` for each row i of X, where v holds `worth(i, in_S)` for every set S.

    In truth `worth` is given many at once: i is (pairs, 1), and in_S is (pairs, 1, p).
    """
    p, phi = X.shape[1], np.empty(X.shape)
    for rows in arrays.chunks(len(X), 2**p, IN_MEMORY):
        v = np.empty((rows.stop - rows.start) * 2**p)
        for part in arrays.chunks(len(v), background.size, IN_MEMORY // 8):
            row, S = np.divmod(np.arange(part.start, part.stop)[:, None], 2**p)
            v[part] = worth(rows.start + row, S[..., None] & 1 << np.arange(p) > 0).ravel()
        phi[rows] = shapley(v.reshape(-1, 2**p), p)
    return phi
