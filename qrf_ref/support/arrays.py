"""Laying out many short lists in arrays, so that one NumPy call works on them all.

They are kept either as *runs*, one after another in a flat array beside their sizes, or as a
*stack*, one to a line and padded at the end. No sum ever crosses from one list to the next.
"""

import collections
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

IN_CACHE = 2**16  # entries in a working array that should stay in the processor's cache
IN_MEMORY = 2**22  # entries in a working array that only has to be of bounded size


def starts(sizes: Ints) -> Ints:
    """Where each run begins: (2, 3, 1) gives (0, 2, 5)."""
    ends: Ints = sizes.cumsum()
    return ends - sizes


def ranges(first: Ints, sizes: Ints) -> Ints:
    """Runs of consecutive integers: first (7, 2) and sizes (2, 3) give (7, 8, 2, 3, 4)."""
    result: Ints = (first - starts(sizes)).repeat(sizes)
    result += np.arange(len(result))
    return result


def groups(labels: Ints) -> Iterator[slice]:
    """The run of each label 0, 1, ... in an ascending array of labels."""
    return itertools.starmap(slice, itertools.pairwise([0, *np.bincount(labels).cumsum().tolist()]))


def padded(runs: NDArray[Any], sizes: Ints, fill: float) -> NDArray[Any]:
    """One run to a line, the shorter ones filled up at the end."""
    table = np.full((len(sizes), sizes.max(initial=1)), fill, runs.dtype)
    table[np.arange(table.shape[1]) < sizes[:, None]] = runs
    return table


def chunks(count: int, cost: int, budget: int) -> Iterator[slice]:
    """Cut `count` items of equal cost into slices that fit the budget, or hold a single item."""
    step = max(1, budget // cost)
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def pieces(costs: Ints, budget: int) -> Iterator[slice]:
    """Cut items of unequal cost into slices that pass the budget by at most one item."""
    edges = np.flatnonzero(np.diff(starts(costs) // budget, prepend=-1)).tolist()
    return itertools.starmap(slice, itertools.pairwise([*edges, len(costs)]))


def stacks(costs: Ints, budget: int) -> Iterator[Ints]:
    """Group items of like cost, so that a group padded to its largest fits the budget.

    A group also ends once its padding would cost more than starting another.
    """
    order = (-costs).argsort(kind="stable")
    while len(order):
        largest = costs[order[0]]
        padding = (largest - costs[order[: max(1, budget // largest)]]).cumsum()
        count = padding.searchsorted(budget // 8)
        yield order[:count]
        order = order[count:]


def sort_with_order(keys: Ints) -> tuple[Ints, Ints]:
    """Sort non-negative integers along the last axis; also say where each came from.

    This is a stable argsort, and several times faster than NumPy's: the position rides along in
    the low bits of its key.
    """
    bits = keys.shape[-1].bit_length()
    packed = np.left_shift(keys, bits, dtype=np.intp)
    packed |= np.arange(keys.shape[-1])
    packed.sort()
    order = packed & ((1 << bits) - 1)
    packed >>= bits
    return packed, order


def at(table: NDArray[Any], line: Ints, column: Ints) -> NDArray[Any]:
    """`table[line, column]`, by NumPy's faster route."""
    entry: Ints = line * table.shape[1] + column
    return table.take(entry)


def reorder(table: NDArray[Any], order: Ints) -> NDArray[Any]:
    """`np.take_along_axis(table, order, -1)`, by NumPy's faster route."""
    if table.size == table.shape[-1]:
        return table.take(order)
    first = np.arange(0, table.size, table.shape[-1]).reshape(*table.shape[:-1], 1)
    return table.take(first + order)


def sums_by_key(
    keys: Ints, values: Floats, sizes: Ints, least: Ints, n_keys: int
) -> tuple[Ints, Floats]:
    """Within each run, add up the values of equal key. Gives stacks of ascending keys and sums.

    A run's keys are counted from its `least`. A line may also hold other keys, with a sum of zero.
    """
    edges = np.arange(len(sizes) + 1) * n_keys
    keys = keys + (edges[:-1] - least).repeat(sizes)
    if edges[-1] > 4 * len(keys):  # most keys are absent: count only those present
        keys, order = sort_with_order(keys)
        new = np.diff(keys, prepend=-1) > 0
        keys, sums = keys[new], np.bincount(new.cumsum() - 1, values.take(order)).astype(float)
    else:
        sums = np.bincount(keys, values, edges[-1]).astype(float, copy=False)
        if 3 * np.count_nonzero(present := sums > 0) > len(sums):
            return np.broadcast_to(np.arange(n_keys), (len(sizes), n_keys)), sums.reshape(
                -1, n_keys
            )
        keys = np.flatnonzero(present)
        sums = sums.take(keys)
    sizes = np.diff(keys.searchsorted(edges))
    return padded(keys - edges[:-1].repeat(sizes), sizes, 0), padded(sums, sizes, 0)


def narrowest(largest: int) -> Any:
    """The smallest signed integer type that holds this number, so that more fit in the cache."""
    return np.min_scalar_type(-1 - largest)


def distinct_lines(table: Ints) -> tuple[Ints, Ints]:
    """The distinct lines of a table, and for each line of the table its place among them."""
    lines = np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}").ravel()
    _, first, place = np.unique(lines, return_index=True, return_inverse=True)
    return table[first], place


def distinct_keys(keys: Ints, n_keys: int) -> tuple[Ints, Ints]:
    """The distinct keys in order, and for each key its place among them. Key -1 is the last."""
    if n_keys > 4 * keys.size:
        distinct, place = np.unique(keys % n_keys, return_inverse=True)
        return distinct, place.reshape(keys.shape)
    present = np.zeros(n_keys, bool)
    present[keys] = True
    return np.flatnonzero(present), (present.cumsum() - 1).take(keys)


def last(items: Iterable[Floats]) -> Floats:
    """The last item, without keeping the others."""
    return collections.deque(items, maxlen=1).pop()
