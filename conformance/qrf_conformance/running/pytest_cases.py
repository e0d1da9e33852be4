"""The checks as a port's own pytest tests."""

import os
import shlex
from collections.abc import Callable, Sequence
from typing import Any

import pytest

from qrf_conformance.core.check import Check
from qrf_conformance.running.catalogue import all_checks, select
from qrf_conformance.running.known_failures import read_known_failures
from qrf_conformance.running.report import Settings
from qrf_conformance.running.report_text import explain
from qrf_conformance.running.runner import run_check
from qrf_conformance.transport.connect import connect
from qrf_conformance.transport.pipe import TIMEOUT


def port_tests(
    port: Any = None,
    *,
    command: str | Sequence[str] | None = None,
    strict: bool = False,
    only: str | Sequence[str] = (),
    known_failures: str | os.PathLike[str] | None = None,
    seed: int = 0,
    examples: int | None = None,
    timeout: float = TIMEOUT,
) -> Callable[..., None]:
    """A parametrised test with a case for each check: `test_port = port_tests("my_port")`.

    The arguments are the options of `qrf-ref check`. `port` may also be an imported module, which
    runs in pytest's own process, where a debugger works and `timeout` does not. A check that
    cannot run is skipped. A known failure, or a strict one without `strict`, is an xfail.
    """
    if port is None and command is None:
        raise ValueError("port_tests needs a port or a command")
    ids = {check.id for check in all_checks()}
    known = read_known_failures(known_failures, ids) if known_failures else {}
    settings = Settings(_target(port, command), strict, seed, examples, timeout, known)
    checks = select([only] if isinstance(only, str) else only)
    implementation = connect(port, command, timeout)
    implementation.close()  # collecting tests must leave nothing running
    if not any(implementation.operations.issuperset(check.operations) for check in checks):
        raise ValueError("the port lacks an operation for every selected check")

    def case(check: Check) -> Any:
        marks = []
        if check.id in known:
            marks.append(pytest.mark.xfail(reason=known[check.id], raises=pytest.fail.Exception))
        return pytest.param(check, id=f"{check.chapter}/{check.id}", marks=marks)

    @pytest.mark.parametrize("check", [case(check) for check in checks])
    def test_port(check: Check, request: pytest.FixtureRequest) -> None:
        request.session.addfinalizer(implementation.close)
        result = run_check(implementation, check, seed=seed, examples=examples)
        if result.reason:
            pytest.skip(result.reason)
        if failure := result.failure:
            if not settings.counts(check):
                pytest.xfail(f"strict checks do not count; {failure.clause}")
            lines = [failure.clause, *explain(result, failure, settings)]
            pytest.fail("\n".join(lines), pytrace=False)

    return test_port


def _target(port: Any, command: str | Sequence[str] | None) -> tuple[str, str]:
    """The options that name the same port on the command line."""
    if command is not None:
        return "--command", command if isinstance(command, str) else shlex.join(map(str, command))
    named = isinstance(port, str | os.PathLike)
    return "--port", os.fspath(port) if named else getattr(port, "__name__", "MODULE")
