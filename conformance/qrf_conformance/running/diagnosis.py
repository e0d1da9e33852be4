"""Seek the cause of a failed call with more calls: cut its input down, and leave options out."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qrf_conformance.core.arrays import Indices
from qrf_conformance.core.faults import Fault, PortError, TimedOut
from qrf_conformance.core.kinds import identical
from qrf_conformance.core.operation import Arguments
from qrf_conformance.core.standard import Standard
from qrf_conformance.running.failure import Failure
from qrf_conformance.strategies.explanations import within_dates
from qrf_conformance.transport.connect import connect
from qrf_conformance.transport.judged import Call
from qrf_conformance.transport.port import Port

SMALL = 16  # a size that a person can read, and that is left as it is
# What each axis of an argument counts. A whole number among them is itself such a count.
AXES = {
    **dict.fromkeys(["x", "y", "sample_weight", "values", "weights", "dates", "n_rows"], ("rows",)),
    **dict.fromkeys(["lower", "upper", "available_at", "baseline"], ("rows",)),
    **dict.fromkeys(["first", "second", "series"], ("rows",)),
    **dict.fromkeys(["X", "X_train"], ("rows", "features")),
    **dict.fromkeys(["bags", "membership"], ("trees", "rows")),
    **dict.fromkeys(["trees", "booster", "n_estimators"], ("trees",)),
    "queries": ("queries",),
    "n_trees": ("trees",),
    "predicted": ("rows", "levels"),
    "background": ("background rows", "features"),
    "quantiles": ("levels",),
    "n_repeats": ("repeats",),
    "permutations": ("repeats", "rows"),
}
# Ways to keep k of n: the first, the last, or some from all over.
WAYS: list[Callable[[int, int], Indices]] = [
    lambda k, n: np.arange(k),
    lambda k, n: np.arange(n - k, n),
    lambda k, n: np.arange(k) * n // k,
]


def diagnosed(failure: Failure, port: Port, standard: Standard) -> Failure:
    """The same failure on about the smallest input that shows it, with its cause if that shows."""
    if len(failure.calls) != 1 or failure.kind == TimedOut.kind:
        return failure
    if failure.kind == "wrong" and not failure.calls[0].fault:
        return failure  # the check saw it, so one call and its judge would not
    search = _Search(failure, port, standard)
    with suppress(TimedOut), warnings.catch_warnings(action="ignore"):
        for axis in _sizes(failure.calls[0].arguments):
            search.cut_down(axis)
        if failure.kind == "wrong":
            search.leave_options_out()
    return replace(search.failure, cause="; ".join(search.causes))


class _Search:
    def __init__(self, failure: Failure, port: Port, standard: Standard) -> None:
        self.failure, self.port, self.standard = failure, port, standard
        self.operation = failure.calls[0].operation
        # A check may know a better clause than the judge does, from how it built the input.
        self.found = fault = failure.calls[0].fault
        self.keeps_clause = not fault or fault.clause != failure.clause
        self.causes: list[str] = []

    @property
    def call(self) -> Call:
        return self.failure.calls[0]

    def attempt(self, port: Port, arguments: Arguments) -> tuple[Call, Failure | None]:
        call = Call(self.operation, arguments)
        try:
            call.answer, call.answered = port.call(self.operation, arguments, trial=True), True
            self.operation.assess(call.answer, arguments, self.standard)
        except TimedOut:
            raise
        except (Fault, PortError) as error:
            return call, Failure.of(error, [call], self.failure.clause)
        except Exception:  # a judge trusts its arguments, and these may no longer fit together
            return call, Failure("unjudged", "", "", [call])
        return call, None

    def fails(self, arguments: Arguments) -> bool | None:
        """Whether the port fails as before, or None if there is no telling. Keeps the failure."""
        reference = connect()
        vouched = self.operation.name in reference.operations
        if vouched and self.attempt(reference, arguments)[1]:
            return None  # cutting has made the input invalid, as the reference's failing shows
        _, failure = self.attempt(self.port, arguments)
        if failure is None:
            return False
        if failure.kind != self.failure.kind:
            return None
        if not vouched and self.found and failure.clause != self.found.clause:
            return None  # only the same fault shows that the input is still valid
        self.failure = (
            replace(failure, clause=self.failure.clause) if self.keeps_clause else failure
        )
        return True

    def cut_down(self, axis: str) -> None:
        size, passed = _sizes(self.call.arguments)[axis], set()
        for way in WAYS:
            if size > SMALL:
                size, passes = _least(partial(self._fails_on, self.call.arguments, axis, way), size)
                passed |= {size - 1} if passes else set()
        if size > SMALL and size - 1 in passed:
            self.causes.append(f"it fails with {size:,} {axis}, and passes with {size - 1:,}")

    def _fails_on(self, whole: Arguments, axis: str, way: Any, size: int) -> bool | None:
        return self.fails(_keep(whole, axis, way(size, _sizes(whole)[axis])))

    def leave_options_out(self) -> None:
        """Name any option whose absence turns this very answer into a right one."""
        given = self.call.arguments
        for name in [each for each in given if each in self.operation.optional]:
            call, failure = self.attempt(self.port, {k: given[k] for k in given if k != name})
            if not failure and identical(call.answer, self.call.answer):
                self.causes.insert(
                    0, f"{name} seems ignored: the answer is the one for its default"
                )


def _least(fails: Callable[[int], bool | None], size: int) -> tuple[int, bool]:
    """About the least size that fails, given that `size` does, and whether one fewer passes.

    Small sizes are cheap, so they come first. Each is just past a power of two, where faults begin.
    """
    low = 0
    for trial in (2**power + 1 for power in range((size - 2).bit_length())):
        if fails(trial):
            size = trial
            break
        low = trial
    below = fails(size - 1)
    if below:
        size -= 1
        while size - low > 1:
            middle = (low + size) // 2
            low, size = (low, middle) if fails(middle) else (middle, size)
        below = fails(size - 1) if size > 1 else None
    return size, below is False


def _axes(arguments: Arguments, name: str) -> tuple[str, ...]:
    if name == "X" and "queries" in arguments:
        return ("rows",)  # the settings of fit_model name features
    return ("queries", "features") if name == "X" and "X_train" in arguments else AXES.get(name, ())


def shape(value: Any) -> tuple[int, ...]:
    """An array's shape, or the number of a list's items, a booster's trees or a tree's nodes."""
    value = getattr(value, "trees", getattr(value, "left", value))
    return (len(value),) if isinstance(value, list) else getattr(value, "shape", ())


def _sizes(arguments: Arguments) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for name, value in arguments.items():
        lengths = (value,) if type(value) is int else shape(value)
        sizes |= zip(_axes(arguments, name), lengths, strict=False)
    return sizes


def _keep(arguments: Arguments, axis: str, kept: Indices) -> Arguments:
    """The arguments with only these entries along one axis."""
    size = _sizes(arguments)[axis]

    def cut(value: Any, at: int) -> Any:
        if type(value) is int:
            return len(kept)
        if shape(value)[at : at + 1] != (size,):
            return value
        if hasattr(value, "trees"):
            return value._replace(trees=cut(value.trees, at))
        return [value[i] for i in kept] if isinstance(value, list) else value.take(kept, at)

    smaller = {
        name: cut(value, axes.index(axis)) if axis in (axes := _axes(arguments, name)) else value
        for name, value in arguments.items()
    }
    if axis == "rows" and "permutations" in smaller:  # they must be of the rows that are left
        orders = smaller["permutations"].argsort().argsort()
        dates = smaller.get("dates")
        smaller["permutations"] = orders if dates is None else within_dates(orders, dates)
    return smaller
