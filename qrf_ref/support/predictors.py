"""Calling the caller's `predict` on rows that we have shuffled or mixed.

The algorithms move cells about in a table of floats, but `predict` must get what it was written
for: the caller's dtypes, columns and index. So an array is cast back to its dtype, and a frame's
cell is *coded* as the number of a row that holds its value, to be looked up again at each call.
"""

import numbers
from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from qrf_ref.support import frames, inputs
from qrf_ref.support.arrays import Floats, Ints


class Predictor:
    """`predict` as a function of a table of floats. It gets its own copy, and is checked."""

    def __init__(self, predict: inputs.Predict, restore: Callable[[Floats, Any], Any]) -> None:
        if not callable(predict):
            raise TypeError(
                f"predict must be a function such as model.predict, not a {type(predict).__name__}"
            )
        self.predict, self.restore = predict, restore

    def __call__(self, rows: Floats, owners: Ints | None = None) -> Floats:
        """owners: for each row, the one in X and background whose index label it carries."""
        result = self.predict(self.restore(rows, owners))
        return inputs.vector(result, "the result of predict", len(rows)).copy()


def shape(X: Any, name: str = "X") -> tuple[int, int]:
    """The rows and columns of a table that is meant for `predict`."""
    rows, columns = X.shape if frames.library(X) else inputs.matrix(X, name).shape
    if not rows * columns:
        raise ValueError(f"{name} is empty: it has shape {(rows, columns)}")
    return rows, columns


def for_shuffling(predict: inputs.Predict, X: Any) -> tuple[Predictor, Floats]:
    """`predict`, and X as a table of floats whose cells may move within their columns."""
    if (library := frames.library(X)) is None:
        table = inputs.matrix(X)
        return _on_arrays(predict, X), table
    rows, columns = shape(X)
    table = np.arange(float(rows))[:, None].repeat(columns, axis=1)
    return _on_frames(predict, X, library, library.columns(X), getattr(X, "index", None)), table


def for_mixing(
    predict: inputs.Predict, X: Any, background: Any
) -> tuple[Predictor, Floats, Floats]:
    """`predict`, and X and background as tables of floats that are equal where their cells are."""
    if (library := frames.library(X)) is None:
        table, others = inputs.explained_rows(X, background)
        inputs.enumerable(table.shape, len(others))
        return _on_arrays(predict, X, others), table, others
    rows, n_columns = shape(X)
    more = _background_columns(X, background, n_columns)
    inputs.enumerable((rows, n_columns), len(more[0]))
    names = inputs.column_names(X) or range(n_columns)
    columns = [
        _joined(library, *each) for each in zip(names, library.columns(X), more, strict=True)
    ]
    table = np.column_stack([_first_equal(library.values(column)) for column in columns])
    index = None
    if hasattr(X, "iloc"):
        labelled = hasattr(background, "iloc") and background.ndim == 2
        index = X.index.append(background.index if labelled else X.index[[0] * len(more[0])])
    return _on_frames(predict, X, library, columns, index), table[:rows], table[rows:]


def column_groups(groups: Any, X: Any, n_columns: int) -> list[Ints]:
    """Lists of column numbers. A column may be given alone, and by its label if `X` is a frame.

    A number is a position, unless the frame has numbers for labels.
    """
    if groups is None:
        return list(np.arange(n_columns)[:, None])
    if not _is_list(groups) or isinstance(groups, set | Mapping) or not len(groups):
        raise ValueError(f"groups must be a list of lists of columns, not {groups!r}")
    places: dict[Any, list[int]] = {}
    for place, name in enumerate(inputs.column_names(X) or []):
        places.setdefault(name, []).append(place)
    numbered = any(isinstance(name, numbers.Real) for name in places)

    def is_label(column: Any) -> bool:
        return isinstance(column, Hashable) and column in places

    def positions(column: Any) -> list[Any]:
        if isinstance(column, bool | np.bool_):
            raise TypeError("groups must list column numbers or names, not True and False")
        if is_label(column):
            return places[column]
        if numbered or not isinstance(column, numbers.Real):
            raise ValueError(f"groups names {column!r}, which is not a column of X")
        return [column]

    result = []
    for group in groups:
        columns = group if _is_list(group) and not is_label(group) else [group]
        found = inputs.vector([at for each in columns for at in positions(each)], "each of groups")
        result.append(inputs.indices(found, "groups", n_columns))
    return result


def group_names(groups: list[Ints], X: Any) -> list[Any]:
    """For each group, its column's label or number; or a tuple of those, if it has several."""
    labels = inputs.column_names(X)
    named = [tuple(labels[at] if labels else int(at) for at in group) for group in groups]
    return [names[0] if len(names) == 1 else names for names in named]


def _is_list(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str)


def _on_arrays(predict: inputs.Predict, X: Any, background: Floats | None = None) -> Predictor:
    dtype = np.asarray(X).dtype if hasattr(X, "dtype") else np.dtype(float)
    with np.errstate(all="ignore"):
        holds = dtype.kind in "biuf" and (
            background is None or (background.astype(dtype) == background).all()
        )
    return Predictor(predict, lambda rows, _: rows.astype(dtype if holds else float))


def _on_frames(
    predict: inputs.Predict, X: Any, library: frames.Library, columns: list[Any], index: Any
) -> Predictor:
    def restore(rows: Floats, owners: Ints | None) -> Any:
        labels = index if index is None or owners is None else index[owners]
        return library.frame(X, columns, rows.astype(np.intp, order="F"), labels)

    return Predictor(predict, restore)


def _background_columns(X: Any, background: Any, n_columns: int) -> list[list[Any]]:
    """The values in each column of a background: a frame, a table, or one row as a vector."""
    inputs.same_columns(background, inputs.column_names(X), "background")
    if (library := frames.library(background)) is None:
        inputs.same_labels(background, inputs.column_names(X))
        background = np.asarray(background, dtype=object)
        if background.ndim == 1:
            background = background[None] if n_columns > 1 else background[:, None]
        if (library := frames.library(background)) is None:
            raise ValueError(f"background must have shape (rows, {n_columns})")
    if (found := shape(background, "background")[1]) != n_columns:
        raise ValueError(f"background has {found} features, but {n_columns} are expected")
    return [library.values(column) for column in library.columns(background)]


def _joined(library: frames.Library, name: Any, column: Any, more: list[Any]) -> Any:
    """A column of X, then the background's: in X's type, or as floats if that cannot hold them."""
    more = [None if type(cell).__name__ in ("NAType", "NaTType") else cell for cell in more]
    with suppress(Exception):  # each library has errors of its own for a cast that fails
        joined = library.extended(column, more)
        if _cells(library.values(joined)[len(column) :]) == _cells(more):
            return joined
    cells = _cells(library.values(column) + more)
    if all(cell is None or isinstance(cell, numbers.Real) for cell in cells):
        return library.column([np.nan if cell is None else float(cell) for cell in cells])
    raise ValueError(f"background has values in column {name!r} that its type in X cannot hold")


def _cells(values: list[Any]) -> list[Any]:
    return [None if frames.is_missing(value) else value for value in values]


def _first_equal(values: list[Any]) -> Floats:
    """For each value, the position of the first that equals it."""
    first: dict[Any, int] = {}
    return np.array([first.setdefault(cell, at) for at, cell in enumerate(_cells(values))], float)
