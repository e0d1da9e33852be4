"""Sorting a node's rows by each feature, and picking out a cut.

x is (..., features, rows), and y and w are (..., 1, rows): any leading axis counts nodes. x holds
values, or integer ranks that stand for them. Rows of weight zero are padding, and rank last.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qrf_ref.models import LEAF
from qrf_ref.support import arrays
from qrf_ref.support.arithmetic import Sides
from qrf_ref.support.arrays import IN_CACHE, Bools, Floats, Ints

AT_ONCE = IN_CACHE // 2  # the cost of what is scanned together

Scan = Callable[[Floats, Floats, Floats, int], tuple[Floats, Floats]]


class Cut(NamedTuple):
    """A feature, or LEAF for no cut, and the feature's values on either side of the cut."""

    feature: Ints
    low: Floats
    high: Floats


def cost_of_scan(n_rows: Any, n_values: int) -> Any:
    """The entries in the working arrays, for one feature of one node."""
    return np.minimum(n_rows, n_values + n_rows // 8)


def for_each_feature(
    scan: Scan, x: Floats, y: Floats, w: Floats, min_leaf: int
) -> tuple[Floats, Floats]:
    """`scan` each feature, as many at a time as stay in the processor's cache."""
    n_rows = x.shape[-1]
    cost = cost_of_scan(n_rows, n_rows if x.dtype.kind == "f" else int(x.max()) + 1)
    parts = list(arrays.chunks(x.shape[-2], y.size // n_rows * cost, AT_ONCE))
    scans = [scan(x[..., part, :], y, w, min_leaf) for part in parts]
    if len(parts) == 1:
        return scans[0]
    width = max(values.shape[-1] for values, _ in scans)
    ordered, gain = np.empty((*x.shape[:-1], width), x.dtype), np.empty((*x.shape[:-1], width - 1))
    for part, (values, gains) in zip(parts, scans, strict=True):
        ordered[..., part, : values.shape[-1]] = values
        gain[..., part, : gains.shape[-1]], gain[..., part, gains.shape[-1] :] = gains, -np.inf
    return ordered, gain


def sort_and_sum_either_side(
    x: Any, is_row: Bools, w: Floats, wy: Floats
) -> tuple[Floats, Sides, Sides, Sides]:
    """x in ascending order, and each other column's sums on either side of each gap in it."""
    count: NDArray[Any] = is_row
    pair = w.astype(complex)  # NumPy moves and adds a complex number as fast as a real one
    pair.imag = wy
    if x.dtype.kind == "f":
        order = x.argsort(kind="stable")
        x, pair = arrays.reorder(x, order), arrays.reorder(pair, order)
    elif (n_values := max(int(x.max()) + 1, 2)) < x.shape[-1]:
        x, count, pair = _tallied(x, n_values, is_row, pair)
    else:  # padding ranks last, so `is_row` is in order already
        x, order = arrays.sort_with_order(x)
        pair = arrays.reorder(pair, order)

    n, running = count.cumsum(axis=-1), pair.cumsum(axis=-1)
    W_left, S_left = running.real[..., :-1].copy(), running.imag[..., :-1].copy()
    if w.max() < 2**20 and (w == w.round()).all():
        W_right, S_right = running.real[..., -1:] - W_left, running.imag[..., -1:] - S_left
    else:  # a light right side would be lost in the rounding of the total
        running = pair[..., :0:-1].cumsum(axis=-1)[..., ::-1]
        W_right, S_right = running.real.copy(), running.imag.copy()
    rows = Sides(n[..., :-1], n[..., -1:] - n[..., :-1])
    return x, rows, Sides(W_left, W_right), Sides(S_left, S_right)


def _tallied(
    rank: Ints, n_values: int, is_row: Bools, pair: NDArray[Any]
) -> tuple[Ints, Ints, NDArray[Any]]:
    """Sort by counting: the rows of one value become one entry, with their number and their sum.

    No legal cut parts such rows. A value that no row has repeats the one before it.
    """
    shape = (*rank.shape[:-1], n_values)
    first = np.arange(0, math.prod(shape), n_values).reshape(*shape[:-1], 1)
    count, sums = np.zeros(shape, np.intp), np.zeros(shape, complex)
    for part in arrays.chunks(shape[-2], pair.size, AT_ONCE // 2):
        key = first[..., part, :] + rank[..., part, :]
        np.add.at(count.ravel(), key.ravel(), 1)
        np.add.at(sums.ravel(), key.ravel(), np.broadcast_to(pair, key.shape).ravel())
    count[..., -1] -= rank.shape[-1] - is_row.sum(axis=-1)  # the padding
    return np.maximum.accumulate(np.arange(n_values) * (count > 0), -1), count, sums


def greatest(gain: Floats) -> Floats:
    """The greatest gain of any cut on any feature; 0 if none is legal."""
    result: Floats = gain.max(axis=(-2, -1), keepdims=True, initial=0)
    return result


def first_cut(x: Floats, where: Bools) -> Cut:
    """The first of the marked cuts, by feature and then by threshold; LEAF if none is marked."""
    if not where.size:
        return Cut(np.array(LEAF), x, x)
    marked = where.reshape(*x.shape[:-2], -1)
    first = marked.argmax(axis=-1, keepdims=True)
    feature = first // where.shape[-1]
    sides = arrays.reorder(x.reshape(*x.shape[:-2], -1), first + feature + np.arange(2))
    feature = np.where(arrays.reorder(marked, first), feature, LEAF)
    return Cut(feature[..., 0], sides[..., 0], sides[..., 1])


def with_a_row_at_each_end(
    x: Floats, y: Floats, w: Floats, target: float, weight: float
) -> tuple[Floats, Floats, Floats]:
    """Add two rows: one that sorts first by every feature, and one that sorts last."""

    def extended(values: Floats, first: float, last: float) -> Floats:
        result = np.empty((*values.shape[:-1], values.shape[-1] + 2), values.dtype)
        result[..., 0], result[..., 1:-1], result[..., -1] = first, values, last
        return result

    return extended(x, x.min(), x.max()), extended(y, target, target), extended(w, weight, weight)
