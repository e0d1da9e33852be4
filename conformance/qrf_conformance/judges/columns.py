"""Features as whole numbers, such that a cut is legal only between two different ones.

This is how a search is told what it may try: ranks for an exact search, bins for a histogram.
"""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qrf_conformance.core.arrays import Floats, Indices
from qrf_conformance.core.tables import Sparse, Table, stored_columns, values_at

# For each feature its ascending thresholds, or None if its search is exact.
Edges = Sequence[Floats | None]


class Columns:
    """`code` is (features, rows + 1), or for a sparse table has one for each stored entry.

    `gap` is (floor, share): values count as one if they are no further apart than the floor, nor
    than that share of their feature's range.
    """

    def __init__(
        self,
        X: Table,
        comparison: str = "<=",
        edges: Edges | None = None,
        categorical: Collection[int] = (),
        gap: tuple[float, float] = (0.0, 0.0),
    ) -> None:
        n_rows, n_features = X.shape
        self.edges = [None] * n_features if edges is None else edges
        self.count = np.zeros(n_features, np.intp)  # of codes, beside the one for missing values
        self.incomplete = np.zeros(n_features, bool)
        self.absent = np.zeros(n_features, np.intp)  # the code of what a sparse table leaves out
        shape = X.value.shape if isinstance(X, Sparse) else (n_features, n_rows + 1)
        self.code = np.zeros(shape, np.int32)
        values, categorical = [np.empty(0)], set(categorical)
        for feature, entries, x in stored_columns(X):
            if feature in categorical:
                continue
            if (own := self.edges[feature]) is None:
                lowest, code = _ranks(x, *gap)
            else:
                lowest = np.append(-np.inf, own)
                code = own.searchsorted(x, "left" if comparison == "<=" else "right")
            code[missing := np.isnan(x)] = -1
            self.count[feature], self.incomplete[feature] = len(lowest), missing.any()
            values.append(lowest)
            if isinstance(X, Sparse):
                self.code[entries], self.absent[feature] = code[: len(entries)], code[-1]
            else:
                self.code[feature, :-1] = code
        self.missing = int(self.count.max())  # the code of a missing value: after all others
        self.padding = self.missing + 1  # the code of the extra row
        self.code[self.code < 0] = self.absent[self.absent < 0] = self.missing
        if not isinstance(X, Sparse):
            self.code[:, -1] = self.padding
        self.numeric = np.flatnonzero(self.count + self.incomplete > 1)
        self._values, self._first = (
            np.concatenate([*values, [np.inf]]),
            self.count.cumsum() - self.count,
        )
        # Feature -> its categories, and each row's place among them, which is last if it has none.
        self.categories = {f: _categories(values_at(X, np.arange(n_rows), f)) for f in categorical}

    @cached_property
    def by_row(self) -> NDArray[np.int32]:
        return np.ascontiguousarray(self.code.T)

    def value(self, feature: Indices, code: Indices) -> Floats:
        """The least value that has each code; infinity for a missing one."""
        return self._values[np.where(code < self.count[feature], self._first[feature] + code, -1)]


def _ranks(x: Floats, floor: float, share: float) -> tuple[Floats, Indices]:
    values, code = np.unique(x, return_inverse=True)
    values = values[~np.isnan(values)]
    if floor and len(values):
        new = np.append(True, np.diff(values) > min(floor, share * np.ptp(values)))
        return values[new], (new.cumsum() - 1).take(code, mode="clip")
    return values, code


def _categories(x: Floats) -> tuple[Floats, Indices]:
    categories = np.unique(x[~np.isnan(x)])
    return categories, categories.searchsorted(x)
