"""What a run amounts to: its verdict, its counts and its JSON form."""

import os
import shlex
import shutil
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qrf_conformance.core.check import Check
from qrf_conformance.core.kinds import plain
from qrf_conformance.running.runner import Result
from qrf_conformance.transport.judged import Call
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.transport.pipe import TIMEOUT

FORMAT, VERSION = "qrf-ref-report", 1
STATUSES = ("passed", "failed", "known-failure", "unexpected-pass", "not-checked", "not-applicable")
EXIT_STATUS = {"conforms": 0, "passes": 0, "fails": 1, "nothing-checked": 2}


@dataclass(frozen=True)
class Settings:
    """What was asked for. `target` is such as ("--port", "my_port"), or empty for the reference."""

    target: tuple[str, ...] = ()
    strict: bool = False
    seed: int = 0
    examples: int | None = None
    timeout: float = TIMEOUT
    known_failures: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise ValueError(f"seed must be at least 0, not {self.seed}")
        if self.examples is not None and self.examples < 1:
            raise ValueError(f"examples must be at least 1, not {self.examples}")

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


@dataclass(frozen=True)
class Report:
    """The results of a run. `unselected` counts the checks that were left out of it."""

    settings: Settings
    precision: str
    operations: frozenset[str]
    results: list[Result]
    unselected: int = 0

    @property
    def is_library(self) -> bool:
        return self.settings.target[:1] == ("--library",)

    @property
    def missing(self) -> list[str]:
        """The operations that the port does not offer."""
        return [name for name in all_operations() if name not in self.operations]

    @property
    def tally(self) -> Counter[str]:
        """The statuses of the checks that bear on the verdict."""
        settings = self.settings
        return Counter(settings.status(r) for r in self.results if settings.counts(r.check))

    @property
    def gaps(self) -> list[str]:
        """What keeps a port that failed nothing from conforming."""
        examples = self.settings.examples
        fewer = examples and any(examples < result.check.examples for result in self.results)
        reasons = {
            "a library is not a port": self.is_library,
            "operations are missing": self.missing,
            "only some checks were selected": self.unselected,
            "some checks could not run": self.tally["not-checked"] and not self.missing,
            "fewer examples were tried than by default": fewer,
            "it has known failures": self.tally["known-failure"],
        }
        return [reason for reason, holds in reasons.items() if holds]

    @property
    def verdict(self) -> str:
        if self.tally["failed"]:
            return "fails"
        if set(self.tally) <= {"not-checked", "not-applicable"}:
            return "nothing-checked"
        return "passes" if self.gaps else "conforms"

    def counts(self) -> dict[str, dict[str, dict[str, int]]]:
        """How many checks have each status, by chapter and level."""
        table: dict[str, dict[str, dict[str, int]]] = {}
        for result in self.results:
            empty = {level: dict.fromkeys(STATUSES, 0) for level in ("core", "strict")}
            row = table.setdefault(result.check.chapter, empty)
            row[result.check.level][self.settings.status(result)] += 1
        return table

    def as_json(self) -> dict[str, Any]:
        from importlib.metadata import PackageNotFoundError, version

        try:
            suite = version("qrf-ref")
        except PackageNotFoundError:  # run from a checkout
            suite = None
        settings = self.settings
        return {
            "format": FORMAT,
            "version": VERSION,
            "suite": suite,
            "target": list(settings.target),
            "precision": self.precision,
            "strict": settings.strict,
            "seed": settings.seed,
            "examples": settings.examples,
            "verdict": self.verdict,
            "missing_operations": self.missing,
            "unselected": self.unselected,
            "chapters": self.counts(),
            "checks": [self._entry(result) for result in self.results],
        }

    def _entry(self, result: Result) -> dict[str, Any]:
        check, failure = result.check, result.failure
        return {
            "id": check.id,
            "chapter": check.chapter,
            "level": check.level,
            "clauses": list(check.clauses),
            "operations": list(check.operations),
            "status": self.settings.status(result),
            "reason": result.reason or self.settings.known_failures.get(check.id),
            "failure": failure
            and {
                "kind": failure.kind,
                "clause": failure.clause,
                "message": failure.message,
                "where": plain(failure.where),
                "expected": plain(failure.expected),
                "actual": plain(failure.actual),
                "calls": [
                    request(call) | ({"result": plain(call.answer)} if call.answered else {})
                    for call in failure.calls
                ],
                "log": failure.log,
                "replay": self.settings.replay(check),
            },
        }


def request(call: Call) -> dict[str, Any]:
    """A call as a request of the protocol."""
    return {"id": 1, "op": call.operation.name, "args": call.operation.write(call.arguments)}
