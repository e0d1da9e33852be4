"""Run checks on a port."""

import warnings
import zlib
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from hypothesis.errors import HypothesisException

from qrf_conformance.core.check import Check
from qrf_conformance.core.faults import (
    Fault,
    Malformed,
    NotApplicable,
    NotChecked,
    PortError,
    describe,
)
from qrf_conformance.core.standard import Standard
from qrf_conformance.running.diagnosis import diagnosed
from qrf_conformance.running.failure import Failure
from qrf_conformance.running.search import smallest_failure
from qrf_conformance.transport.judged import JudgedPort
from qrf_conformance.transport.port import Port
from qrf_conformance.vectors import simplest_call

LACKS_OPERATION = "the port lacks an operation"


@dataclass(frozen=True)
class Result:
    """What came of a check. `reason` says why it did not run."""

    check: Check
    status: Literal["passed", "failed", "not-checked", "not-applicable"]
    failure: Failure | None = None
    reason: str = ""


def run_check(
    port: Port,
    check: Check,
    *,
    seed: int = 0,
    examples: int | None = None,
    shrink: bool = True,
) -> Result:
    """The result of one check; `examples` overrides its own count."""
    if not port.operations.issuperset(check.operations):
        return Result(check, "not-checked", reason=LACKS_OPERATION)
    standard = Standard.declared(port.precision, check.level == "strict")
    if "float64" in check.needs and standard.precision != "float64":
        return Result(check, "not-applicable", reason="for float64 ports only")
    if "float64-features" in check.needs and standard.feature_precision != "float64":
        return Result(check, "not-applicable", reason="for ports with float64 features only")
    if "python" in check.needs and not port.is_python:
        return Result(check, "not-applicable", reason="for Python ports only")
    attempt = partial(_attempt, port, check)
    # Each check has its own stream, so selecting others does not change it.
    seed = seed << 32 | zlib.crc32(check.id.encode())
    try:
        if check.strategy is None:
            failure = attempt(np.random.default_rng(seed))
        else:
            count = examples or check.examples
            failure = smallest_failure(attempt, check.strategy, seed, count, shrink)
    except NotChecked as reason:
        status: Any = "not-applicable" if isinstance(reason, NotApplicable) else "not-checked"
        return Result(check, status, reason=str(reason))
    if failure and shrink:
        failure = diagnosed(failure, port, standard)
    return Result(check, "failed" if failure else "passed", failure)


def _attempt(port: Port, check: Check, case: Any) -> Failure | None:
    judged, subject = JudgedPort(port, strict=check.level == "strict"), check.clauses[0]
    try:
        with warnings.catch_warnings(action="ignore"):  # a wild answer may overflow in a judge
            check.body(judged, case)
        # A refusal means nothing from a port that refuses valid input too.
        for name in sorted(judged.refused):
            judged.unjudged(name, **simplest_call(name))
    except (Fault, PortError) as error:
        alone = judged.calls and judged.calls[-1].fault
        return Failure.of(error, judged.calls[-1:] if alone else judged.calls, subject)
    except (NotChecked, HypothesisException):
        raise
    except Exception as error:
        if not any(call.answered for call in judged.calls):
            raise  # the port has had no part in this
        message = f"the suite could not judge the answer: {describe(error)}"
        return Failure(Malformed.kind, subject, message, judged.calls[-1:])
    return None
