"""Tables of features, dense or sparse. NaN is a missing value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from qrf_conformance.core.arrays import Flags, Floats, Indices, find, ranges, reals


@dataclass(frozen=True)
class Sparse:
    """The entries that are stored, row by row. All others are `absent`: zero, or missing."""

    shape: tuple[int, int]
    row: Indices
    feature: Indices
    value: Floats
    absent: float = 0.0

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "Sparse":
        rows = np.arange(len(self))[rows] if isinstance(rows, slice) else rows
        entries, row = self.entries(rows)
        shape = len(rows), self.shape[1]
        return Sparse(shape, row, self.feature[entries], self.value[entries], self.absent)

    def entries(self, rows: Indices) -> tuple[Indices, Indices]:
        """The entries of these rows, and the place in `rows` of each."""
        first, sizes = self.starts[rows], self.starts[rows + 1] - self.starts[rows]
        return ranges(first, sizes), np.arange(len(rows)).repeat(sizes)

    @cached_property
    def starts(self) -> Indices:
        return self.row.searchsorted(np.arange(len(self) + 1))

    @cached_property
    def keys(self) -> Indices:
        return np.asarray(self.row * self.shape[1] + self.feature)


Table = Floats | Sparse


def values_at(X: Table, rows: Indices, features: Indices | int) -> Floats:
    """X[rows, features], entry by entry."""
    keys = rows * X.shape[1] + features
    if not isinstance(X, Sparse):
        return np.asarray(X.take(keys))
    place = find(X.keys, keys)
    return np.where(place < 0, X.absent, X.value[place] if len(X.value) else 0.0)


def with_values(X: Table, rows: Indices, features: Indices, values: Floats) -> Table:
    """The given rows, each with one feature set to a new value."""
    table, each = X[rows], np.arange(len(rows))
    if not isinstance(table, Sparse):
        table[each, features] = values
        return table
    keys = np.concatenate([each * X.shape[1] + features, table.keys])
    keys, first = np.unique(keys, return_index=True)
    row, feature = np.divmod(keys, X.shape[1])
    return replace(table, row=row, feature=feature, value=np.append(values, table.value)[first])


def joined(tables: Sequence[Table]) -> Table:
    """The rows of several tables of one kind."""
    if not isinstance(tables[0], Sparse):
        return np.concatenate(cast(Sequence[Floats], tables))
    parts, starts = cast(Sequence[Sparse], tables), np.cumsum([0, *map(len, tables)])
    columns = [(t.row + at, t.feature, t.value) for t, at in zip(parts, starts, strict=False)]
    row, feature, value = map(np.concatenate, zip(*columns, strict=True))
    return Sparse((int(starts[-1]), parts[0].shape[1]), row, feature, value, parts[0].absent)


class Distinct(NamedTuple):
    """The distinct values of some features, by feature and then ascending, with NaN last."""

    feature: Indices
    value: Floats
    place: Indices  # among those, of each row of a dense column or each entry of a sparse table
    absent: Indices  # the places of the value that a sparse table leaves out

    def totals(self, X: Table, weights: Floats) -> Floats:
        """The weight of the rows that have each value."""
        weight = weights[X.row] if isinstance(X, Sparse) else weights
        totals = reals(np.bincount(self.place, weight, len(self.value)))
        stored = np.bincount(self.feature, totals)[self.feature[self.absent]]
        totals[self.absent] += np.where(
            stored < weights.sum() * (1 - 1e-9), weights.sum() - stored, 0
        )
        return totals


def distinct_values(X: Table) -> Iterator[Distinct]:
    """A dense table column by column; a sparse one at once, without its empty columns."""
    if not isinstance(X, Sparse):
        for at in range(X.shape[1]):
            value, place = np.unique(X[:, at], return_inverse=True)
            yield Distinct(np.full(len(value), at), value, place, place[:0])
    elif len(X.value):
        lacking = np.flatnonzero(np.bincount(X.feature) % len(X))
        feature = np.append(X.feature, lacking)
        values, rank = np.unique(np.append(X.value, [X.absent] * len(lacking)), return_inverse=True)
        keys, place = np.unique(feature * len(values) + rank, return_inverse=True)
        yield Distinct(
            keys // len(values), values[keys % len(values)], *np.split(place, [len(X.value)])
        )


def incomplete_rows(X: Table) -> Flags:
    """The rows that hold a NaN."""
    if not isinstance(X, Sparse):
        return np.asarray(np.isnan(X).any(axis=1))
    return np.bincount(X.row[np.isnan(X.value)], minlength=len(X)) > 0
