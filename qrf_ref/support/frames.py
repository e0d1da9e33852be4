"""Taking a data frame apart into columns, and putting one together, in the caller's own library.

A library is imported only once the caller has handed us one of its frames.
"""

from importlib import import_module
from typing import Any, Protocol

import numpy as np

from qrf_ref.support.arrays import Ints


class Library(Protocol):
    """What we need of a kind of table whose columns each have a type of their own."""

    def columns(self, X: Any) -> list[Any]:
        """The columns, by position."""

    def values(self, column: Any) -> list[Any]:
        """A column as Python objects."""

    def column(self, values: list[Any]) -> Any:
        """A column of whatever type holds these values."""

    def extended(self, column: Any, values: list[Any]) -> Any:
        """A column followed by more values, which are cast to its type."""

    def frame(self, X: Any, columns: list[Any], rows: Ints, index: Any) -> Any:
        """A new frame like X, whose cell [i, j] is columns[j][rows[i, j]]."""


class _Pandas:
    def columns(self, X: Any) -> list[Any]:
        return [column.reset_index(drop=True) for _, column in X.items()]

    def values(self, column: Any) -> list[Any]:
        return list(column.tolist())

    def column(self, values: list[Any]) -> Any:
        return import_module("pandas").Series(values)

    def extended(self, column: Any, values: list[Any]) -> Any:
        pandas = import_module("pandas")
        more = pandas.Series(values, dtype=object).astype(column.dtype)
        return pandas.concat([column, more], ignore_index=True)

    def frame(self, X: Any, columns: list[Any], rows: Ints, index: Any) -> Any:
        def taken(column: Any, at: Ints) -> Any:
            if column.dtype == object:  # outside a Series, pandas would guess another type for it
                return column.take(at).reset_index(drop=True)
            return column.values.take(at) if column.dtype.kind in "biuf" else column.array.take(at)

        # Numbered, because labels may repeat.
        frame = type(X)(dict(enumerate(map(taken, columns, rows.T))))
        frame.columns, frame.index = X.columns.copy(), index.copy()
        return frame


class _Polars:
    def columns(self, X: Any) -> list[Any]:
        return list(X.get_columns())

    def values(self, column: Any) -> list[Any]:
        return list(column.to_list())

    def column(self, values: list[Any]) -> Any:
        return import_module("polars").Series(values, strict=False)

    def extended(self, column: Any, values: list[Any]) -> Any:
        return column.clone().append(self.column(values).cast(column.dtype))

    def frame(self, X: Any, columns: list[Any], rows: Ints, index: Any) -> Any:
        taken = [each.gather(rows[:, j]) for j, each in enumerate(columns)]
        return type(X)(dict(zip(X.columns, taken, strict=True)))


class _Arrow:
    def columns(self, X: Any) -> list[Any]:
        return list(X.columns)

    def values(self, column: Any) -> list[Any]:
        return list(column.to_pylist())

    def column(self, values: list[Any]) -> Any:
        return import_module("pyarrow").array(values)

    def extended(self, column: Any, values: list[Any]) -> Any:
        chunks = [*getattr(column, "chunks", [column]), self.column(values).cast(column.type)]
        return import_module("pyarrow").concat_arrays(chunks)

    def frame(self, X: Any, columns: list[Any], rows: Ints, index: Any) -> Any:
        taken = [each.take(rows[:, j]) for j, each in enumerate(columns)]
        return type(X).from_arrays(taken, names=X.column_names, metadata=X.schema.metadata)


class _Objects:
    """A NumPy table of Python objects, which is what a frame of mixed types converts to."""

    def columns(self, X: Any) -> list[Any]:
        return list(X.T)

    def values(self, column: Any) -> list[Any]:
        return list(column)

    def column(self, values: list[Any]) -> Any:
        return np.fromiter(values, object)

    def extended(self, column: Any, values: list[Any]) -> Any:
        return self.column([*column, *values])

    def frame(self, X: Any, columns: list[Any], rows: Ints, index: Any) -> Any:
        return np.column_stack([each[rows[:, j]] for j, each in enumerate(columns)])


def library(X: Any) -> Library | None:
    """The library of a table whose columns may differ in type; None for anything else."""
    if hasattr(X, "iloc"):
        return _Pandas() if X.ndim == 2 else None
    if hasattr(X, "get_columns"):
        return _Polars()
    if hasattr(type(X), "column_names"):
        return _Arrow()
    return _Objects() if type(X) is np.ndarray and X.dtype == object and X.ndim == 2 else None


def is_missing(value: Any) -> bool:
    """Whether a cell is None, NaN, NaT or pandas' NA, which has no truth value to ask for."""
    if value is None or type(value).__name__ == "NAType":
        return True
    return not hasattr(value, "__len__") and bool(value != value)
