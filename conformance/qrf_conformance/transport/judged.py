"""The object that checks call: `port.weighted_quantile(values, weights, 0.5)`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from qrf_conformance.core.faults import Fault, Rejected
from qrf_conformance.core.kinds import to_float32
from qrf_conformance.core.models import Model
from qrf_conformance.core.operation import Arguments, Operation
from qrf_conformance.core.standard import Standard
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.transport.port import Port

CALLS_KEPT = 3  # for the report of a fault that no one call shows
FEATURES = ("X", "x", "X_train", "background", "queries", "threshold")


@dataclass
class Call:
    """One call to the code under test, kept for the report, with any fault that its judge found."""

    operation: Operation
    arguments: Arguments
    answered: bool = False
    answer: Any = None
    fault: Fault | None = None


class JudgedPort:
    """Calls a port, judges every answer, and records the last calls."""

    def __init__(self, port: Port, *, strict: bool = False) -> None:
        self.port = port
        self.standard = Standard.declared(port.precision, strict)
        self.calls: list[Call] = []
        self.refused: set[str] = set()
        self.measured: Any = None  # by the judge of the last call

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in all_operations():
            raise AttributeError(f"{name} is not an operation")
        return partial(self.judged, name)

    def rounded(self, value: Any, name: str = "") -> Any:
        """Arguments, or the argument or field of this name, as the port receives them."""
        standard = self.standard
        if standard.double and not standard.features:
            return value
        if isinstance(value, Model):
            return Model(value.kind, self.rounded(value.content))
        if isinstance(value, dict):
            return {key: self.rounded(item, key) for key, item in value.items()}
        if hasattr(value, "_fields"):
            return value._make(map(self.rounded, value, value._fields))
        if isinstance(value, list | tuple):
            return type(value)(self.rounded(item, name) for item in value)
        precision = standard.feature_precision if name in FEATURES else standard.precision
        return to_float32(value) if precision == "float32" else value

    def judged(self, name: str, /, *positional: Any, **keywords: Any) -> Any:
        """The port's answer, once the operation's judge has accepted it."""
        answer = self.unjudged(name, *positional, **keywords)
        call, self.measured = self.calls[-1], None
        try:
            self.measured = call.operation.assess(answer, call.arguments, self.standard)
        except Fault as fault:
            call.fault = fault
            raise
        return answer

    def unjudged(self, name: str, /, *positional: Any, **keywords: Any) -> Any:
        """The port's answer in normal form, for a check that judges it by other means."""
        operation = all_operations()[name]
        if len(positional) > len(operation.required):
            raise TypeError(f"the optional arguments of {name} go by keyword")
        arguments = dict(zip(operation.required, positional, strict=False), **keywords)
        call = Call(operation, self.rounded(operation.read(arguments)))
        self.calls.append(call)
        del self.calls[:-CALLS_KEPT]
        call.answer = self.port.call(operation, call.arguments)
        call.answered = True
        return call.answer

    def refuses(self, clause: str, name: str, /, *positional: Any, **keywords: Any) -> None:
        """Raise a Fault unless the port rejects this invalid input."""
        try:
            answer = self.unjudged(name, *positional, **keywords)
        except Rejected:
            self.refused.add(name)
            self.calls.pop()
            return
        del self.calls[:-1]
        raise Fault(clause, "invalid input was answered", expected="a refusal", actual=answer)


@contextmanager
def under(clause: str, cause: str = "") -> Iterator[None]:
    """File any Fault in the block under `clause`, if there is one: the input tests that clause."""
    try:
        yield
    except Fault as fault:
        if not clause:
            raise
        message = f"{cause}: {fault.message}" if cause else fault.message
        raise fault.restated(clause, message) from fault
