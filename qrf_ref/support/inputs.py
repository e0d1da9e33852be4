"""Input checks. Each returns a clean value, or raises an error naming the argument and the cause.

An array that is already clean is returned as it is, so callers copy before they write or keep.
"""

import math
import numbers
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qrf_ref.support import frames
from qrf_ref.support.arrays import Bools, Floats, Ints

Predict = Callable[[Any], ArrayLike]
RandomState = int | np.random.Generator | np.random.RandomState | None

EXACT_INTEGERS = 2**53  # float64 holds every integer up to here
WEIGHT_RANGE = 1e200  # largest over smallest positive weight; far beyond it, products underflow
LARGEST_TABLE = 2**31  # entries in an array that a count given by the caller makes us allocate
MOST_TREES = 10**6
SHAPLEY_FEATURES = 20
SHAPLEY_EVALUATIONS = 2**30


# Numbers and options


def integer(value: Any, name: str, least: int = 0) -> int:
    """A whole number, `least` or more."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def n_estimators(value: Any) -> int:
    """A number of trees or rounds."""
    if (count := integer(value, "n_estimators", 1)) > MOST_TREES:
        raise ValueError(f"n_estimators is {count:,}, over the limit of {MOST_TREES:,}")
    return count


def number(value: Any, name: str, least: float = -math.inf, most: float = math.inf) -> float:
    """One finite number from `least` to `most`."""
    array = floats(value, name)
    if array.ndim:
        raise TypeError(f"{name} must be one number, not an array of shape {array.shape}")
    if not least <= array <= most:
        bounds = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise ValueError(f"{name} must be {bounds}, not {value}")
    return float(array)


def positive(value: Any, name: str) -> float:
    """One finite number above 0."""
    if (result := number(value, name)) <= 0:
        raise ValueError(f"{name} must be above 0, not {value}")
    return result


def fraction(value: Any, name: str) -> float:
    """A share above 0 and up to 1, given in place of a count."""
    if not 0 < (result := number(value, name)) <= 1:
        raise ValueError(f"{name} must be an integer, or a fraction in (0, 1], not {value}")
    return result


def limits(max_depth: Any, min_samples_leaf: Any) -> tuple[float, int]:
    """The depth that a tree may reach, infinite for None, and the rows that a leaf must hold."""
    depth = math.inf if max_depth is None else integer(max_depth, "max_depth")
    return depth, integer(min_samples_leaf, "min_samples_leaf", 1)


def choice(value: Any, name: str, options: Collection[str]) -> str:
    """One of the named options."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def seed(random_state: Any, name: str = "random_state") -> int:
    """An integer seed: as given, drawn from a NumPy generator, or fresh for None."""
    if random_state is None:
        random_state = np.random.default_rng()
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8))
    return integer(random_state, name)


def tree_seeds(value: int | Sequence[int], n_trees: int) -> list[int]:
    """One seed for each tree: as given, or spread out from a single seed."""
    if not isinstance(value, Sequence):
        spread = np.random.SeedSequence(integer(value, "seed"))
        return [int(each) for each in spread.generate_state(n_trees, np.uint64)]
    if len(value) != n_trees:
        raise ValueError(f"seed must be one integer or one for each of the {n_trees} trees")
    return [integer(each, "seed") for each in value]


def table_size(entries: int, what: str) -> None:
    """Refuse, before any work, an array too large to be meant."""
    if entries > LARGEST_TABLE:
        raise ValueError(f"{what} is {entries:,}, over the limit of {LARGEST_TABLE:,}")


@contextmanager
def no_overflow(message: str) -> Iterator[None]:
    """Turn an overflow in the block into a ValueError."""
    try:
        with np.errstate(over="raise"):
            yield
    except FloatingPointError:
        raise ValueError(message) from None


# Arrays


def floats(value: Any, name: str, missing: bool = False) -> Floats:
    """Real numbers of any shape, as float64. They are finite, unless `missing` allows NaN.

    Then None and pandas' NA count as NaN too.
    """
    array = _array(value, name)
    if missing and array.dtype == object:
        array = np.where(_missing(array), np.nan, array)
    if array.dtype.kind not in "biuf":
        _refuse_other_than_numbers(array, name)
    try:
        with np.errstate(over="ignore"):
            result = array.astype(np.float64, copy=False)
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for float64") from None
    if result.size and not -EXACT_INTEGERS < result.min() <= result.max() < EXACT_INTEGERS:
        bad = np.isinf(result) if missing else ~np.isfinite(result)
        if bad.any():
            cause = "NaN" if np.isnan(result[bad][0]) else "infinity"
            raise ValueError(f"{name} must be finite, but holds {cause}{_where(bad)}")
        if (np.abs(result) >= EXACT_INTEGERS).any():
            _refuse_rounded_integers(value, name)
    return result


def vector(value: Any, name: str, length: int | None = None, missing: bool = False) -> Floats:
    """One finite number for each row. A single column counts as a vector."""
    return _one_per_row(floats(value, name, missing), name, length)


def matrix(
    value: Any, name: str = "X", columns: int | None = None, missing: bool = False
) -> Floats:
    """A (rows, features) table of finite numbers. A vector counts as a single feature."""
    array = floats(value, name, missing)
    if array.ndim == 1 and columns in (None, 1):
        array = array[:, None]
    if array.ndim != 2:
        wanted = f"(rows, {columns or 'features'})"
        raise ValueError(f"Reshape your data: {name} must have shape {wanted}, not {array.shape}")
    if not array.size:
        raise ValueError(
            f"{name} is empty: it has 0 {'feature' if len(array) else 'row'}(s) "
            f"(shape={array.shape}) while a minimum of 1 is required."
        )
    if columns not in (None, array.shape[1]):
        raise ValueError(f"{name} has {array.shape[1]} features, but {columns} are expected")
    return np.ascontiguousarray(array)


def weights(value: Any, name: str, length: int) -> Floats:
    """One non-negative weight for each row, not all zero. None means all ones."""
    if value is None:
        return np.ones(length)
    array = _non_negative(vector(value, name, length), name)
    if not array.any():
        raise ValueError(f"{name} must not be all zero")
    return array


def sample_weight(value: Any, length: int) -> Floats:
    """Weights to fit a model with."""
    return _within_range(weights(value, "sample_weight", length), "sample_weight")


def training_set(X: Any, y: Any, weight: Any) -> tuple[Floats, Floats, Floats]:
    """Features, targets and sample weights for the same rows."""
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    table = matrix(X)
    return table, vector(y, "y", len(table)), sample_weight(weight, len(table))


def levels(quantiles: Any, name: str = "quantiles") -> Floats:
    """One level or a sequence of levels, each from 0 to 1."""
    array = floats(quantiles, name)
    if array.ndim > 1 or not array.size:
        raise ValueError(f"{name} must be one level or a list of levels, not shape {array.shape}")
    outside = array[(array < 0) | (array > 1)]
    if outside.size:
        raise ValueError(f"{name} must be from 0 to 1 (95% is 0.95), not {outside[0]:g}")
    return array


def indices(value: Any, name: str, length: int, least: int = 0) -> Ints:
    """Whole numbers of any shape, from `least` to `length` - 1."""
    array = _array(value, name)
    if array.dtype != np.intp:
        array = floats(value, name)
    bad = (array < least) | (array >= length) | (array != array.round())
    if bad.any():
        raise ValueError(
            f"{name} must hold whole numbers from {least} to {length - 1}, "
            f"but holds {array[bad][0]:g}{_where(bad)}"
        )
    return array.astype(np.intp, copy=False)


def index_table(value: Any, name: str, n_rows: int) -> Ints:
    """A table whose lines are lists of row numbers."""
    table = indices(value, name, n_rows)
    if table.ndim != 2 or not table.size:
        raise ValueError(f"{name} must be a table of row numbers, not shape {table.shape}")
    return table


def per_tree(array: NDArray[Any], name: str, n_trees: int | None, n_rows: int) -> NDArray[Any]:
    """A table with a line for each tree and a column for each training row."""
    if array.ndim != 2 or array.shape != (n_trees or max(len(array), 1), n_rows):
        wanted = f"(trees, rows) = ({n_trees or 'any'}, {n_rows})"
        raise ValueError(f"{name} must have shape {wanted}, not {array.shape}")
    return array


def bags(value: Any, n_trees: int | None, n_rows: int) -> Ints:
    """How often each tree drew each row."""
    return per_tree(indices(value, "bags", EXACT_INTEGERS), "bags", n_trees, n_rows)


def membership(value: Any, n_trees: int, n_rows: int) -> Floats:
    """The weight of each row in each tree's leaves. None means all ones."""
    if value is None:
        return np.broadcast_to(1.0, (n_trees, n_rows))
    array = per_tree(floats(value, "membership"), "membership", n_trees, n_rows)
    return _within_range(_non_negative(array, "membership"), "membership")


def quantile_convention(combine: Any, method: Any, membership: Floats) -> None:
    """Refuse a way of reading quantiles off a forest that the specification does not define."""
    choice(combine, "combine", ("average", "pooled"))
    if choice(method, "method", ("inverse_cdf", "linear")) == "linear":
        if combine != "pooled":
            raise ValueError("method='linear' interpolates pooled values: set combine='pooled'")
        whole = membership.max() < EXACT_INTEGERS and membership.sum() < EXACT_INTEGERS
        if not whole or (membership != np.floor(membership)).any():
            raise ValueError(
                "method='linear' counts copies, so membership and sample_weight must be "
                "whole numbers that total under 2**53"
            )


def permutations(value: Any, n_rows: int, dates: Any) -> Ints:
    """One permutation of the rows, or a table of them, none of which crosses a date."""
    table = np.atleast_2d(indices(value, "permutations", n_rows))
    if table.ndim != 2 or table.shape[1] != n_rows or not table.size:
        raise ValueError(f"permutations must have shape (repeats, {n_rows}), not {table.shape}")
    if (np.sort(table) != np.arange(n_rows)).any():
        raise ValueError("each line of permutations must name every row exactly once")
    if dates is not None:
        date = date_codes(dates, n_rows)
        if (crosses := date[table] != date).any():
            raise ValueError(f"permutations moves a row to another date{_where(crosses)}")
    return table


def date_codes(dates: Any, length: int | None = None, name: str = "dates") -> Ints:
    """Number the dates 0, 1, ... in time order. They are integers, ISO strings or datetimes."""
    array = _one_per_row(_array(dates, name), name, length)
    try:
        if (absent := _missing(array)).any():
            raise ValueError(f"a date is missing{_where(absent)}")
        distinct, codes = np.unique(array, return_inverse=True)
        if isinstance(distinct[0], str):
            # Two spellings can name one date, and a month stands for its first day.
            times = [datetime.fromisoformat(d + "-01" * (len(d) == 7)) for d in distinct.tolist()]
            codes = np.unique(np.array(times), return_inverse=True)[1][codes]
        elif array.dtype.kind not in "iuM" and not hasattr(distinct[0], "year"):
            floats(array, "each date")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be integers, ISO dates or datetimes: {error}") from None
    return codes


def present_dates(dates: Any, length: int, name: str) -> tuple[NDArray[Any], Bools]:
    """The dates that are not missing, and a flag for each row that has one."""
    array = _one_per_row(_array(dates, name), name, length)
    if array.dtype.kind == "U" and isinstance(dates, list):  # NumPy has spelt a NaN as text
        array = np.array(dates, object).ravel()
    present = ~_missing(array)
    given = array[present]
    # The gaps may have been all that made these Python objects.
    return np.array(given.tolist()) if given.dtype == object else given, present


# Tables with named columns


def column_names(X: Any) -> list[Any] | None:
    """The columns of a data frame; None for anything else."""
    if hasattr(type(X), "column_names"):  # pyarrow, whose `columns` are the data
        return list(X.column_names)
    return list(X.columns) if hasattr(X, "columns") else None


def same_columns(X: Any, expected: Any, name: str = "X") -> None:
    """Refuse a data frame whose columns are not the expected ones, in order."""
    found = column_names(X)
    if found is not None and expected is not None and found != list(expected):
        raise ValueError(f"{name} has the columns {found}, but {list(expected)} are expected")


def same_labels(background: Any, names: list[Any] | None) -> None:
    """Refuse a pandas Series, such as X.mean(), whose labels are the columns in another order."""
    labels = list(background.keys()) if hasattr(background, "keys") else []
    if names and len(names) > 1 and set(labels) & set(names) and labels != names:
        raise ValueError(f"background has the labels {labels}, but {names} are expected")


def matching_tables(first: Any, first_name: str, other: Any, name: str) -> tuple[Floats, Floats]:
    """Two tables with the same features."""
    same_columns(other, column_names(first), name)
    table = matrix(first, first_name)
    return table, matrix(other, name, table.shape[1])


def explained_rows(X: Any, background: Any) -> tuple[Floats, Floats]:
    """The rows to explain and their background, which may be a single row given as a vector."""
    if matrix(X).shape[1] > 1 and (row := floats(background, "background")).ndim == 1:
        same_labels(background, column_names(X))
        background = row[None]
    return matching_tables(X, "X", background, "background")


def enumerable(shape: tuple[int, ...], n_background: int) -> None:
    """Refuse Shapley values whose coalitions are too many to enumerate."""
    rows, features = shape
    if features > SHAPLEY_FEATURES or rows * n_background << features > SHAPLEY_EVALUATIONS:
        raise ValueError(
            f"X and background are too large to enumerate: {rows} rows × {n_background} "
            f"background rows × 2**{features} coalitions. The limits are {SHAPLEY_FEATURES} "
            f"features and {SHAPLEY_EVALUATIONS:,} evaluations; tree_shapley_values has neither"
        )


def _array(value: Any, name: str) -> NDArray[Any]:
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} is sparse, which is not supported: give {name}.toarray()")
    if hasattr(value, "_mask") and np.ma.is_masked(value):  # np.ma is slow to import
        raise ValueError(f"{name} has masked entries; drop or fill them")
    try:
        return np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} is ragged: its rows differ in length") from None


def _missing(array: NDArray[Any]) -> Bools:
    if array.dtype != object:
        return np.asarray(array != array)
    return np.fromiter(map(frames.is_missing, array.flat), bool).reshape(array.shape)


def _one_per_row(array: NDArray[Any], name: str, length: int | None) -> NDArray[Any]:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must hold one value for each row, not shape {array.shape}")
    if not array.size:
        raise ValueError(f"{name} is empty")
    if length not in (None, len(array)):
        raise ValueError(f"{name} has {len(array)} values, but {length} are expected")
    return array


def _non_negative(array: Floats, name: str) -> Floats:
    if array.min() < 0:
        raise ValueError(f"{name} must not be negative, but is{_where(array < 0)}")
    return array


def _within_range(array: Floats, name: str) -> Floats:
    if ((array > 0) & (array < array.max() / WEIGHT_RANGE)).any():
        raise ValueError(f"{name} spans a factor over {WEIGHT_RANGE:g}; set the smallest to 0")
    return array


def _refuse_other_than_numbers(array: NDArray[Any], name: str) -> None:
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real, not {array.dtype.name}")
    if array.dtype.kind != "O":
        kind = "text" if array.dtype.kind in "SUT" else array.dtype.name
        raise TypeError(f"{name} must hold real numbers, not {kind}")
    for item in array.flat:
        if not isinstance(item, numbers.Real | Decimal | np.bool_):
            kind = "text" if isinstance(item, str) else type(item).__name__
            raise TypeError(f"{name} must hold real numbers, not {kind}")


def _refuse_rounded_integers(value: Any, name: str) -> None:
    # Look at the original, column by column: a mixed table has been rounded on its way to NumPy.
    library = frames.library(value)
    for part in library.columns(value) if library else [value]:
        if getattr(getattr(part, "dtype", None), "kind", None) == "f":
            continue
        for item in np.asarray(part, dtype=object).flat:
            if isinstance(item, numbers.Integral) and int(float(item)) != int(item):
                raise ValueError(f"{name} holds the integer {item}, which float64 cannot hold")


def _where(bad: NDArray[np.bool_]) -> str:
    return f" at index {', '.join(map(str, np.argwhere(bad)[0]))}" if bad.ndim else ""
