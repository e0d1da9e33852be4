"""Read an answer and compare it, raising a Fault where it is wrong."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.faults import Fault


def fields_of(record: Any, names: Sequence[str], clause: str, **where: Any) -> list[Any]:
    """The fields of an answer given as a mapping, an object or a plain tuple."""
    if isinstance(record, Mapping):
        if all(name in record for name in names):
            return [record[name] for name in names]
    elif all(hasattr(record, name) for name in names):
        return [getattr(record, name) for name in names]
    elif (
        isinstance(record, tuple | list | np.ndarray)
        and np.iterable(record)
        and len(record) == len(names)
    ):
        return list(record)
    raise Fault(clause, f"expected a record of {', '.join(names)}", actual=record, **where)


def numbers_of(answer: Any, shape: tuple[int, ...], name: str, clause: str) -> Floats:
    """An answer as floats of exactly this shape."""
    try:
        numbers = np.asarray(answer, dtype=np.float64)
    except (TypeError, ValueError):
        raise Fault(clause, f"{name} is not an array of numbers", actual=answer) from None
    if numbers.shape != shape:
        raise Fault(clause, f"{name} has the wrong shape", expected=shape, actual=numbers.shape)
    return numbers


def trees_of(answer: Any, clause: str, count: int | None = None) -> list[Any]:
    """An answer as a list of trees, `count` of them if that is given."""
    if isinstance(answer, Mapping | str) or not isinstance(answer, Iterable):
        raise Fault(clause, "expected a list of trees", actual=answer)
    trees = list(answer)
    if count is not None and len(trees) != count:
        raise Fault(clause, "the number of trees is wrong", expected=count, actual=len(trees))
    return trees


def assert_near(
    answer: Any, expected: ArrayLike, tolerance: ArrayLike, name: str, clause: str, *axes: str
) -> None:
    """Each entry is within its tolerance, and NaN just where NaN is expected.

    `axes` names the axes, so that the fault can say where the first wrong entry is.
    """
    right = np.asarray(expected, dtype=np.float64)
    actual = numbers_of(answer, right.shape, name, clause)
    with np.errstate(all="ignore"):
        near = np.isfinite(actual) & (np.abs(actual - right) <= np.asarray(tolerance))
    wrong = ~(near | (actual == right) | (np.isnan(actual) & np.isnan(right)))
    if wrong.any():
        at = tuple(int(index) for index in np.argwhere(wrong)[0])
        where: dict[str, Any] = dict(zip(axes, at, strict=False))
        if "rows" in where:
            where["rows"] = [where["rows"]]
        count = f" in {wrong.sum()} of {wrong.size} entries" if wrong.size > 1 else ""
        message = f"{name} is wrong{count}"
        raise Fault(clause, message, expected=float(right[at]), actual=float(actual[at]), **where)
