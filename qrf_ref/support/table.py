"""The training rows, with each column sorted once for all the nodes that will sort it again."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qrf_ref.support import arrays
from qrf_ref.support.arrays import Floats, Ints


class Ranks(NamedTuple):
    """Each entry's place among the distinct values of its column."""

    rank: Ints  # (rows + 1, columns); the extra row is for padding, and ranks after all others
    values: Floats  # each column's distinct values in order, one column after another
    first: Ints  # where each column begins in `values`

    def of(self, rows: Ints, columns: Ints) -> Ints:
        """rows (nodes, 1, rows) and ascending columns (nodes, k) -> ranks (nodes, k, rows)."""
        if columns.shape[1] < self.rank.shape[1]:
            return arrays.at(self.rank, rows, columns[..., None])
        return self.rank.take(rows[:, 0], axis=0).swapaxes(1, 2).copy()

    def value(self, column: Ints, rank: Any) -> Floats:
        """The value that a rank stands for."""
        found: Floats = self.values.take(self.first[column] + rank, mode="clip")
        return found


class Table:
    """A checked (rows, features) array, and the names of its features if it came as a frame."""

    def __init__(self, array: Floats, feature_names: list[Any] | None = None) -> None:
        self.array, self.shape, self.feature_names = array, array.shape, feature_names

    def __len__(self) -> int:
        return len(self.array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self.array.astype(dtype or float, copy=bool(copy))

    @cached_property
    def ranks(self) -> Ranks:
        """Ranks order rows as the values do, and sort several times faster."""
        rank, values = np.empty((len(self) + 1, self.shape[1]), np.intp), []
        for column, ranks in zip(self.array.T, rank.T, strict=True):
            distinct, ranks[:-1] = np.unique(column, return_inverse=True)
            values.append(distinct)
        sizes = np.array([len(each) for each in values])
        rank[-1] = sizes.max()
        rank = rank.astype(arrays.narrowest(sizes.max()))
        return Ranks(rank, np.concatenate(values), arrays.starts(sizes))
