"""Features as whole numbers, such that a cut is legal only between two different ones.

This is how a search is told what it may try: ranks for an exact search, bins for a histogram.
"""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qrf_conformance.core.arrays import Flags, Floats, Indices, pairs
from qrf_conformance.core.tables import Distinct, Sparse, Table, distinct_values, values_at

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
        self.binned = np.array([each is not None for each in self.edges])
        self.binned[list(categorical)] = False
        self.incomplete = np.zeros(n_features, bool)
        self.absent = np.zeros(n_features, np.intp)  # the code of what a sparse table leaves out
        self._side: Any = "left" if comparison == "<=" else "right"
        bins = [
            pairs(at, np.append(-np.inf, own))
            for at, own in enumerate(self.edges)
            if own is not None and self.binned[at]
        ]
        self._bins = np.concatenate([pairs(0, np.empty(0)), *bins])
        lowest, self.code = (
            [self._bins],
            np.zeros(
                X.value.shape if isinstance(X, Sparse) else (n_features, n_rows + 1), np.int32
            ),
        )
        for distinct in distinct_values(X):
            feature, value = distinct.feature, distinct.value
            missing, code = np.isnan(value), self.bin_of(distinct)
            if (exact := ~self.binned[feature] & ~missing).any():
                new, code[exact] = ranks(feature[exact], value[exact], *gap)
                lowest.append(pairs(feature[exact][new], value[exact][new]))
            code[missing], self.incomplete[feature[missing]] = -1, True
            self.absent[feature[distinct.absent]] = code[distinct.absent]
            self.code[np.s_[:] if isinstance(X, Sparse) else np.s_[feature[0], :-1]] = code[
                distinct.place
            ]
        least = np.sort(np.concatenate(lowest), kind="stable")
        self.count = np.bincount(least.real.astype(np.intp), minlength=n_features)  # of codes
        self._values, self._first = np.append(least.imag, np.inf), self.count.cumsum() - self.count
        self.count[list(categorical)] = 0
        self.missing = int(self.count.max())  # the code of a missing value: after all others
        self.padding = self.missing + 1  # the code of the extra row
        self.code[self.code < 0] = self.absent[self.absent < 0] = self.missing
        if not isinstance(X, Sparse):
            self.code[:, -1] = self.padding
        self.numeric = np.flatnonzero(self.count + self.incomplete > 1)
        # Feature -> its categories, and each row's place among them, which is last if it has none.
        self.categories = {f: _categories(values_at(X, np.arange(n_rows), f)) for f in categorical}

    def bin_of(self, distinct: Distinct) -> Indices:
        """The bin of each value, where its feature has bins."""
        if not self.binned[distinct.feature].any():
            return np.zeros_like(distinct.feature)
        first, end = self._bins.searchsorted(distinct.feature[[0, -1]] + np.array([-0.5, 0.5]))
        bins = self._bins[first:end]
        place = bins.searchsorted(
            pairs(distinct.feature, np.nan_to_num(distinct.value)), self._side
        )
        return np.asarray(place - 1 - bins.real.searchsorted(distinct.feature))

    @cached_property
    def by_row(self) -> NDArray[np.int32]:
        return np.ascontiguousarray(self.code.T)

    def value(self, feature: Indices, code: Indices) -> Floats:
        """The least value that has each code; infinity for a missing one."""
        return self._values[np.where(code < self.count[feature], self._first[feature] + code, -1)]


def ranks(feature: Indices, value: Floats, floor: float, share: float) -> tuple[Flags, Indices]:
    """Which ascending values begin a new rank of their feature, and the rank of each."""
    new = np.diff(feature, prepend=-1) > 0
    first = np.flatnonzero(new)
    sizes = np.diff(first, append=len(value))
    with np.errstate(over="ignore", invalid="ignore"):
        least = np.fmin(floor, share * (value[first + sizes - 1] - value[first])).repeat(sizes)
        new |= np.diff(value, prepend=0) > least
    return new, new.cumsum() - new.cumsum()[first].repeat(sizes)


def _categories(x: Floats) -> tuple[Floats, Indices]:
    categories = np.unique(x[~np.isnan(x)])
    return categories, categories.searchsorted(x)
