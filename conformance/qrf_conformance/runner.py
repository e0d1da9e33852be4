"""Run checks on an implementation."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from qrf_conformance.checks import Check
from qrf_conformance.implementation import Implementation, PortError
from qrf_conformance.port import Call, Port
from qrf_conformance.search import smallest_failure
from qrf_conformance.verdict import Fault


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


@dataclass(frozen=True)
class Result:
    """What came of a check. `reason` says why it did not run."""

    check: Check
    status: Literal["passed", "failed", "not-checked", "not-applicable"]
    failure: Failure | None = None
    reason: str = ""


def run_checks(
    implementation: Implementation,
    checks: Iterable[Check],
    *,
    seed: int = 0,
    examples: int | None = None,
    shrink: bool = True,
) -> Iterator[Result]:
    """One result for each check, computed on demand: stop iterating to fail fast."""
    for check in checks:
        if missing := sorted(set(check.operations) - implementation.operations):
            yield Result(check, "not-checked", reason=f"the port lacks {', '.join(missing)}")
        elif "float64" in check.needs and implementation.precision != "float64":
            yield Result(check, "not-applicable", reason="for float64 ports only")
        elif "python" in check.needs and not implementation.is_python:
            yield Result(check, "not-applicable", reason="for Python ports only")
        else:
            failure = _run(implementation, check, seed, examples or check.examples, shrink)
            yield Result(check, "failed" if failure else "passed", failure)


def _run(
    implementation: Implementation, check: Check, seed: int, examples: int, shrink: bool
) -> Failure | None:
    def attempt(case: Any) -> Failure | None:
        port = Port(implementation, strict=check.level == "strict")
        try:
            check.body(port, case)
        except Fault as f:
            return Failure("wrong", f.clause, f.message, port.calls, f.expected, f.actual, f.where)
        except PortError as error:
            return Failure(error.kind, check.clauses[0], str(error), port.calls[-1:])
        return None

    # Each check has its own stream, so selecting others does not change it.
    own_seed = seed << 32 | zlib.crc32(check.id.encode())
    if check.strategy is None:
        return attempt(np.random.default_rng(own_seed))
    return smallest_failure(attempt, check.strategy, own_seed, examples, shrink)
