"""Why a check failed."""

from dataclasses import dataclass, field
from typing import Any

from qrf_conformance.core.faults import Fault, PortError
from qrf_conformance.transport.judged import Call


@dataclass(frozen=True)
class Failure:
    """`kind` is "wrong", or the kind of a PortError. `cause` is what further calls showed."""

    kind: str
    clause: str
    message: str
    calls: list[Call]
    expected: Any = None
    actual: Any = None
    where: dict[str, Any] = field(default_factory=dict)
    log: str = ""
    cause: str = ""

    @classmethod
    def of(cls, error: Fault | PortError, calls: list[Call], subject: str) -> "Failure":
        """A call that gave no answer is filed under `subject`, the clause that it was to test."""
        if isinstance(error, PortError):
            return cls(error.kind, subject, str(error), calls[-1:], log=error.log)
        found = error.expected, error.actual, error.where
        return cls("wrong", error.clause, error.message, calls, *found)
