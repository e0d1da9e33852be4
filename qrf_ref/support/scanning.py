"""Sorting a node's rows by each feature, and picking out a cut.

x is (..., features, rows), and y and w are (..., 1, rows): any leading axis counts nodes. x holds
values, or integer ranks that stand for them. Rows of weight zero are padding, and rank last.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qrf_ref.models import LEAF
from qrf_ref.support import arrays
from qrf_ref.support.arrays import IN_CACHE, Bools, Floats, Ints

Scan = Callable[[Floats, Floats, Floats, int], tuple[Floats, Floats]]


class Cut(NamedTuple):
    """A feature, or LEAF for no cut, and the feature's values on either side of the cut."""

    feature: Ints
    low: Floats
    high: Floats


def for_each_feature(
    scan: Scan, x: Floats, y: Floats, w: Floats, min_leaf: int
) -> tuple[Floats, Floats]:
    """`scan` each feature, as many at a time as stay in the processor's cache."""
    parts = list(arrays.chunks(x.shape[-2], y.size, IN_CACHE // 2))
    if len(parts) == 1:
        return scan(x, y, w, min_leaf)
    ordered, gain = np.empty_like(x), np.empty(x[..., 1:].shape)
    for part in parts:
        ordered[..., part, :], gain[..., part, :] = scan(x[..., part, :], y, w, min_leaf)
    return ordered, gain


def sorted_by(x: Any, is_row: Bools, *columns: Floats) -> tuple[NDArray[Any], ...]:
    """x in ascending order, then `is_row` and the columns in the same order."""
    if x.dtype.kind == "f":
        order = x.argsort(kind="stable")
        x = arrays.reorder(x, order)
    else:
        x, order = arrays.sort_with_order(x.astype(np.intp))
    # Padding ranks last, so it stays where it is.
    return x, is_row, *(arrays.reorder(column, order) for column in columns)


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

    return extended(x, 0, x.max()), extended(y, target, target), extended(w, weight, weight)
