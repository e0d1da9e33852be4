"""Run checks on an implementation."""

import warnings
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
from hypothesis.errors import HypothesisException

from qrf_conformance.core.check import Check
from qrf_conformance.core.faults import Fault, Malformed, NotChecked, PortError, describe
from qrf_conformance.running.search import smallest_failure
from qrf_conformance.transport.judged import Call, JudgedPort
from qrf_conformance.transport.port import Port
from qrf_conformance.vectors import simplest_call

CALLS_KEPT = 3
LACKS_OPERATION = "the port lacks an operation"


@dataclass(frozen=True)
class Failure:
    """Why a check failed. `kind` is "wrong", or the kind of a PortError."""

    kind: str
    clause: str
    message: str
    calls: list[Call]
    expected: Any = None
    actual: Any = None
    where: dict[str, Any] = field(default_factory=dict)
    log: str = ""


@dataclass(frozen=True)
class Result:
    """What came of a check. `reason` says why it did not run."""

    check: Check
    status: Literal["passed", "failed", "not-checked", "not-applicable"]
    failure: Failure | None = None
    reason: str = ""


def run_checks(
    implementation: Port,
    checks: Iterable[Check],
    *,
    seed: int = 0,
    examples: int | None = None,
    shrink: bool = True,
) -> Iterator[Result]:
    """One result for each check, computed on demand: stop iterating to fail fast."""
    for check in checks:
        yield run_check(implementation, check, seed=seed, examples=examples, shrink=shrink)


def run_check(
    implementation: Port,
    check: Check,
    *,
    seed: int = 0,
    examples: int | None = None,
    shrink: bool = True,
) -> Result:
    """The result of one check; `examples` overrides its own count."""
    if not implementation.operations.issuperset(check.operations):
        return Result(check, "not-checked", reason=LACKS_OPERATION)
    if "float64" in check.needs and implementation.precision != "float64":
        return Result(check, "not-applicable", reason="for float64 ports only")
    if "python" in check.needs and not implementation.is_python:
        return Result(check, "not-applicable", reason="for Python ports only")
    attempt = partial(_attempt, implementation, check)
    # Each check has its own stream, so selecting others does not change it.
    seed = seed << 32 | zlib.crc32(check.id.encode())
    try:
        if check.strategy is None:
            failure = attempt(np.random.default_rng(seed))
        else:
            count = examples or check.examples
            failure = smallest_failure(attempt, check.strategy, seed, count, shrink)
    except NotChecked as reason:
        return Result(check, "not-checked", reason=str(reason))
    return Result(check, "failed" if failure else "passed", failure)


def _attempt(implementation: Port, check: Check, case: Any) -> Failure | None:
    port, subject = JudgedPort(implementation, strict=check.level == "strict"), check.clauses[0]
    try:
        with warnings.catch_warnings(action="ignore"):  # a wild answer may overflow in a judge
            check.body(port, case)
        # A refusal means nothing from a port that refuses valid input too.
        for name in sorted(port.refused):
            port.unjudged(name, **simplest_call(name))
    except Fault as fault:
        alone = port.calls and port.calls[-1].judged_wrong
        calls = port.calls[-1 if alone else -CALLS_KEPT :]
        return Failure(
            "wrong", fault.clause, fault.message, calls, fault.expected, fault.actual, fault.where
        )
    except PortError as error:
        return Failure(error.kind, subject, str(error), port.calls[-1:], log=error.log)
    except (NotChecked, HypothesisException):
        raise
    except Exception as error:
        if not any(call.answered for call in port.calls):
            raise  # the port has had no part in this
        message = f"the suite could not judge the answer: {describe(error)}"
        return Failure(Malformed.kind, subject, message, port.calls[-1:])
    return None
