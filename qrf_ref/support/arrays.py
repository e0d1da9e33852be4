"""Array plumbing with nothing of trees in it: runs, chunks, sorting and careful sums.

Many short lists are kept in one flat array, one *run* after another, beside an array of sizes.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

IN_CACHE = 2**16  # entries in a working array that should stay in the processor's cache
IN_MEMORY = 2**22  # entries in a working array that only has to be of bounded size

# glibc hands freed memory back to the system, and pays to fault it in again at the next step, until
# it has once seen a large block freed. This block is never touched; it halves a small fit's time.
np.empty(30 * 2**20, np.uint8)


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
    packed = keys << bits
    packed |= np.arange(keys.shape[-1])
    packed.sort()
    order = packed & ((1 << bits) - 1)
    packed >>= bits
    return packed, order


class Columns(NamedTuple):
    """A table whose columns were sorted once, so that any subset of rows can be sorted by rank."""

    X: Floats  # (rows, columns)
    values: Floats  # each column's distinct values in order, one column after another
    rank: Ints  # (columns, rows + 1): each entry's place in `values`

    @property
    def padding(self) -> int:
        """The extra row, which ranks last in every column."""
        return len(self.X)


def ranked(X: Floats) -> Columns:
    """Rank each column of a table; equal values share a rank."""
    values, rank, first = [], np.full((X.shape[1], len(X) + 1), X.size), 0
    for column, ranks in zip(X.T, rank, strict=True):
        distinct, place = np.unique(column, return_inverse=True)
        values.append(distinct)
        ranks[:-1] = first + place
        first += len(distinct)
    return Columns(X, np.concatenate(values), rank)


def at(table: NDArray[Any], line: Ints, column: Ints) -> NDArray[Any]:
    """`table[line, column]`, by NumPy's faster route."""
    entry: Ints = line * table.shape[1] + column
    return table.take(entry)


def reorder(table: NDArray[Any], order: Ints) -> NDArray[Any]:
    """Line k of a 2-D table, read at the positions `order[k, ...]`."""
    return at(table, np.arange(len(table)).reshape(-1, *[1] * (order.ndim - 1)), order)


def sum_by_key(keys: Ints, values: Floats, n_keys: int) -> tuple[Ints, Floats]:
    """The distinct keys in order, and for each the sum of its positive values."""
    distinct = None
    if n_keys > 4 * len(keys):  # most keys are absent: count only those present
        keys, order = sort_with_order(keys)
        new = np.diff(keys, prepend=-1) > 0
        distinct, keys, values = keys[new], new.cumsum() - 1, values[order]
    sums = np.bincount(keys, values)
    present = np.flatnonzero(sums > 0)
    return present if distinct is None else distinct[present], sums[present].astype(np.float64)


def search(table: Floats, targets: Floats) -> Ints:
    """In each ascending line of a table, the first position to reach each of its targets."""
    places = [line.searchsorted(each) for line, each in zip(table, targets, strict=True)]
    return np.array(places, np.intp).reshape(targets.shape)


def distinct_lines(table: Ints) -> tuple[Ints, Ints]:
    """The distinct lines of a table, and for each line of the table its place among them."""
    lines = np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}").ravel()
    _, first, place = np.unique(lines, return_index=True, return_inverse=True)
    return table[first], place


def unit(magnitude: Any) -> Any:
    """The power of two at or just below a magnitude. Dividing by it rescales without rounding."""
    return np.ldexp(0.5, np.frexp(magnitude)[1])


def product(values: Floats, *units: Any) -> Floats:
    """Values times powers of two; infinite or zero only if the whole product is out of range."""
    with np.errstate(over="ignore"):
        result: Floats = np.ldexp(values, sum(np.frexp(each)[1] - 1 for each in units))
    return result


def between(low: Floats, high: Floats, share: Floats) -> Floats:
    """The point that share of the way from low to high. It never overflows, nor passes high."""
    scale = unit(np.maximum(-low, high))
    start, end = low / scale, high / scale
    point: Floats = np.where(share > 0, np.minimum(start + share * (end - start), end) * scale, low)
    return point


def means(values: Floats, sizes: Ints, weights: Floats | None = None) -> Floats:
    """The weighted mean of each run. It never overflows, nor leaves the range of the values."""
    first = starts(sizes)
    least, most = np.minimum.reduceat(values, first), np.maximum.reduceat(values, first)
    scale = unit(np.maximum(-least, most))
    terms = values / scale.repeat(sizes)
    if weights is None:
        average = np.add.reduceat(terms, first) / sizes
    else:
        average = np.add.reduceat(terms * weights, first) / np.add.reduceat(weights, first)
    result: Floats = np.minimum(np.maximum(average, least / scale), most / scale) * scale
    return result


def heaviest(values: Floats, sizes: Ints, weights: Floats) -> Floats:
    """In each run, the first value of the greatest weight."""
    first = starts(sizes)
    greatest = np.flatnonzero(weights == np.maximum.reduceat(weights, first).repeat(sizes))
    return values.take(greatest[greatest.searchsorted(first)])


def mean(values: Floats, weights: Floats | None = None) -> float:
    """The weighted mean of a single run."""
    return float(means(values, np.array([len(values)]), weights)[0])


def line_means(table: Floats) -> Floats:
    """The mean of each line of a table, as `means` takes it."""
    return means(table.ravel(), np.full(len(table), table.shape[1]))


def running_mean(values: Floats, weights: Floats) -> Floats:
    """The weighted mean of the first 1, 2, ... values, with the same care as `means`."""
    scale = unit(np.abs(values).max())
    values = values / scale
    average = (weights * values).cumsum() / weights.cumsum()
    result: Floats = (
        average.clip(np.minimum.accumulate(values), np.maximum.accumulate(values)) * scale
    )
    return result


def running_sum(weights: Floats) -> Floats:
    """A cumulative sum along the last axis that does not drift: what rounding drops is put back."""
    running = weights.cumsum(axis=-1)
    dropped = weights[..., 1:] - (running[..., 1:] - running[..., :-1])
    running[..., 1:] += dropped.cumsum(axis=-1)
    return running
