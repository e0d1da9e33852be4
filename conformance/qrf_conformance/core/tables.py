"""Tables of features, dense or sparse. NaN is a missing value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from qrf_conformance.core.arrays import Flags, Floats, Indices, find, ranges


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


def stored_columns(X: Table) -> Iterator[tuple[int, Any, Floats]]:
    """Each feature that has entries: where they are stored, and the values that it takes.

    A sparse column's values end with the absent one, if any row lacks an entry.
    """
    if not isinstance(X, Sparse):
        yield from ((at, slice(None), X[:, at].copy()) for at in range(X.shape[1]))
    elif len(order := X.feature.argsort(kind="stable")):
        for entries in np.split(order, np.flatnonzero(np.diff(X.feature[order])) + 1):
            absent = [X.absent] * (len(entries) < len(X))
            yield int(X.feature[entries[0]]), entries, np.append(X.value[entries], absent)


def incomplete_rows(X: Table) -> Flags:
    """The rows that hold a NaN."""
    if not isinstance(X, Sparse):
        return np.asarray(np.isnan(X).any(axis=1))
    return np.bincount(X.row[np.isnan(X.value)], minlength=len(X)) > 0
