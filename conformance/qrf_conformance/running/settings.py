"""What a run was asked to do: which checks, which of them count, and how to ask for one again."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from qrf_conformance.core.check import Check
from qrf_conformance.running.catalogue import matches, select
from qrf_conformance.running.runner import Result
from qrf_conformance.running.scopes import Scope, implied, joined
from qrf_conformance.transport.pipe import TIMEOUT


@dataclass(frozen=True)
class Settings:
    """What was asked for. `target` is such as ("--port", "my_port"), or empty for the reference."""

    target: tuple[str, ...] = ()
    strict: bool = False
    seed: int = 0
    examples: int | None = None
    timeout: float = TIMEOUT
    known_failures: dict[str, str] = field(default_factory=dict)
    scopes: Sequence[str] = ()
    only: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise ValueError(f"seed must be at least 0, not {self.seed}")
        if self.examples is not None and self.examples < 1:
            raise ValueError(f"examples must be at least 1, not {self.examples}")
        if self.scope.operations and self.is_library:
            raise ValueError("--scope is for a port: a library is checked on what it has")

    @property
    def is_library(self) -> bool:
        return self.target[:1] == ("--library",)

    @property
    def scope(self) -> Scope:
        return joined(self.scopes)

    def in_scope(self, checks: list[Check]) -> list[Check]:
        chapters = self.scope.chapters
        return [c for c in self._claimed(checks) if self.is_library or c.chapter in chapters]

    def _claimed(self, checks: list[Check]) -> list[Check]:
        """Without the checks that wait for a scope, unless `only` has their very id."""
        named = implied(self.scopes)
        return [
            check for check in checks if named.issuperset(check.scopes) or check.id in self.only
        ]

    def selected(self, checks: list[Check]) -> list[Check]:
        """The checks to run: those that `only` names, or else those of the scope."""
        among = self._claimed(checks) if self.only else self.in_scope(checks)
        for name in self.unmet(among):
            if waiting := [check.scopes for check in checks if matches(check, name)]:
                raise ValueError(f"{name!r} needs a scope, as in --scope {' '.join(waiting[0])}")
        return select(self.only, among=among)

    def unmet(self, ran: list[Check]) -> list[str]:
        """The names in `only` that none of these checks answers to."""
        return [name for name in self.only if not any(matches(check, name) for check in ran)]

    def counts(self, check: Check) -> bool:
        """Whether a check bears on the verdict."""
        return self.strict or check.level == "core"

    def status(self, result: Result) -> str:
        """A result's status, seen against the known failures."""
        known = {"failed": "known-failure", "passed": "unexpected-pass"}
        listed = result.check.id in self.known_failures
        return known.get(result.status, result.status) if listed else result.status

    def replay(self, check: Check) -> str:
        """A shell command that runs this check alone, on the same input."""
        words = [*_program(), "check", *self.target, "--only", check.id]
        words += ["--strict"] if check.level == "strict" else []
        for name in ("seed", "examples", "timeout"):
            if getattr(self, name) != getattr(Settings, name):
                words += [f"--{name}", str(getattr(self, name))]
        return shlex.join(words)


def _program() -> list[str]:
    """`qrf-ref` if the user's shell will find this very one, as it will not from outside tox."""
    found = shutil.which("qrf-ref")
    ours = found is not None and Path(found).parent == Path(sys.executable).parent
    if ours and "TOX_ENV_NAME" not in os.environ:
        return ["qrf-ref"]
    return [sys.executable, "-m", "qrf_conformance"]
