"""The checks as a port's own pytest tests."""

import os
import shlex
from collections.abc import Callable, Sequence
from typing import Any

import pytest

from qrf_conformance.core.check import Check
from qrf_conformance.running.catalogue import all_checks
from qrf_conformance.running.known_failures import read_known_failures
from qrf_conformance.running.report_text import explain
from qrf_conformance.running.runner import LACKS_OPERATION, run_check
from qrf_conformance.running.settings import Settings
from qrf_conformance.transport.connect import connect, remarks
from qrf_conformance.transport.pipe import TIMEOUT


def port_tests(
    port: Any = None,
    *,
    command: str | Sequence[str] | None = None,
    scope: str | Sequence[str] = (),
    strict: bool = False,
    only: str | Sequence[str] = (),
    known_failures: str | os.PathLike[str] | None = None,
    seed: int = 0,
    examples: int | None = None,
    timeout: float = TIMEOUT,
) -> Callable[..., None]:
    """A parametrised test with a case for each check: `test_port = port_tests("my_port")`.

    The arguments are the options of `qrf-ref check`. `port` may also be an imported module, which
    runs in pytest's own process, where a debugger works and `timeout` does not. A check of an
    operation that the port lacks is skipped, but what `scope` needs or `only` names must be there.
    A known failure, or a strict one without `strict`, is an xfail.
    """
    if port is None and command is None:
        raise ValueError("port_tests needs a port or a command")
    ids = {check.id for check in all_checks()}
    known = read_known_failures(known_failures, ids) if known_failures else {}
    scopes, names = ([each] if isinstance(each, str) else each for each in (scope, only))
    settings = Settings(
        _target(port, command), strict, seed, examples, timeout, known, scopes, names
    )
    checks = settings.selected(all_checks())
    started = connect(port, command, timeout)
    started.close()  # collecting tests must leave nothing running
    offered = [check for check in checks if started.operations.issuperset(check.operations)]
    lacks = [name for name in settings.scope.operations if name not in started.operations]
    why = "".join(f"; {remark}" for remark in remarks(started))
    if not (offered or lacks):
        raise ValueError(f"the port lacks an operation for every selected check{why}")
    gaps = {f"scope/{name}": f"the port lacks {name}, which its scope needs" for name in lacks}
    gaps |= {f"only/{name}": f"no check of {name} could run" for name in settings.unmet(offered)}

    def case(check: Check) -> Any:
        marks = []
        if check.id in known:
            marks.append(pytest.mark.xfail(reason=known[check.id], raises=pytest.fail.Exception))
        return pytest.param(check, id=f"{check.chapter}/{check.id}", marks=marks)

    cases = [pytest.param(gap + why, id=name) for name, gap in gaps.items()]
    cases += map(case, offered if scopes else checks)

    @pytest.mark.parametrize("check", cases)
    def test_port(check: Check | str, request: pytest.FixtureRequest) -> None:
        if isinstance(check, str):
            pytest.fail(check, pytrace=False)
        request.session.addfinalizer(started.close)
        result = run_check(started, check, seed=seed, examples=examples)
        if result.reason == LACKS_OPERATION:
            pytest.skip(result.reason + why)
        if result.status == "not-checked" and settings.counts(check):
            pytest.fail(f"not checked: {result.reason}", pytrace=False)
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
