"""Sums and means that neither overflow, drift nor cancel (spec/numerics.md).

In real numbers each is just what its name says. They work along the last axis.
"""

from typing import Any, NamedTuple

import numpy as np

from qrf_ref.support import arrays
from qrf_ref.support.arrays import Bools, Floats, Ints


class Sides(NamedTuple):
    """A quantity on the left and on the right of each cut."""

    left: Floats
    right: Floats


def power_of_two(magnitude: Any) -> Any:
    """The power of two at or just below each magnitude. Dividing by it rounds nothing."""
    return np.ldexp(0.5, np.frexp(magnitude)[1])


def unit(values: Any) -> float:
    """One power of two for a whole array, near its largest magnitude (NUM-scale)."""
    return float(power_of_two(max(-np.min(values), np.max(values))))


def rescaled(values: Floats) -> Floats:
    """The values in their own `unit`, in which they are safe to add and to square."""
    return values / unit(values)


def product(values: Floats, *units: float) -> Floats:
    """Values times powers of two; infinite or zero only if the whole product is out of range."""
    with np.errstate(over="ignore"):
        result: Floats = np.ldexp(values, sum(np.frexp(each)[1] - 1 for each in units))
    return result


def total(values: Floats) -> Floats:
    """The sum. Its axis is kept, so that it broadcasts against the values."""
    result: Floats = np.add.reduce(values, axis=-1, keepdims=True)
    return result


def centred(y: Floats, w: Floats) -> Floats:
    """y less its weighted mean.

    It is measured from the heaviest row first, or the mean's rounding could outweigh light rows.
    """
    offset: Floats = y - arrays.reorder(y, w.argmax(axis=-1, keepdims=True))
    offset -= total(w * offset) / total(w)
    return offset


def running_sum(weights: Floats) -> Floats:
    """A cumulative sum that does not drift: what rounding drops is put back (NUM-running-sum)."""
    running = weights.cumsum(axis=-1)
    if weights.shape[-1] > 1000:  # fewer terms stay far within the slack of NUM-steps
        dropped = weights[..., 1:] - (running[..., 1:] - running[..., :-1])
        running[..., 1:] += dropped.cumsum(axis=-1)
    return running


def between(low: Floats, high: Floats, share: Floats) -> Floats:
    """low + share·(high - low). It never overflows, nor passes high."""
    scale = power_of_two(np.maximum(-low, high))
    start, end = low / scale, high / scale
    point: Floats = np.where(share > 0, np.minimum(start + share * (end - start), end) * scale, low)
    return point


def mean(values: Floats, weights: Floats | None = None, where: Bools | None = None) -> Floats:
    """The weighted mean of the values chosen by `where`, or NaN if there are none."""
    if where is None:
        sizes = np.full(values.size // values.shape[-1], values.shape[-1])
        return run_means(values.ravel(), sizes, weights).reshape(values.shape[:-1])
    sizes, result = where.sum(axis=-1), np.full(where.shape[:-1], np.nan)
    result[sizes > 0] = run_means(np.broadcast_to(values, where.shape)[where], sizes[sizes > 0])
    return result


def run_means(values: Floats, sizes: Ints, weights: Floats | None = None, *ends: Floats) -> Floats:
    """The weighted mean of each run. It never overflows, nor leaves the range of the values.

    `ends` are the least and greatest of each run, if they are known already.
    """
    first = arrays.starts(sizes)
    least, most = ends or (np.minimum.reduceat(values, first), np.maximum.reduceat(values, first))
    scale = power_of_two(np.maximum(-least, most))
    terms = values / scale.repeat(sizes)
    if weights is None:
        average = np.add.reduceat(terms, first) / sizes
    else:
        average = np.add.reduceat(terms * weights, first) / np.add.reduceat(weights, first)
    result: Floats = np.minimum(np.maximum(average, least / scale), most / scale) * scale
    return result


def means_either_side(y: Floats, w: Floats) -> Sides:
    """For each gap between neighbours, the weighted means before and after it, with like care."""

    def running_mean(y: Floats, w: Floats) -> Floats:
        average = (w * rescaled(y)).cumsum() / w.cumsum()
        with np.errstate(over="ignore"):
            average *= unit(y)
        result: Floats = average.clip(np.minimum.accumulate(y), np.maximum.accumulate(y))
        return result

    w = rescaled(w)
    return Sides(running_mean(y, w)[:-1], running_mean(y[::-1], w[::-1])[-2::-1])
