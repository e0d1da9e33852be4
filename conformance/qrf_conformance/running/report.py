"""What a run amounts to: its verdict, its counts and its JSON form."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from qrf_conformance.core.kinds import plain
from qrf_conformance.core.standard import Standard
from qrf_conformance.core.text import counted, some
from qrf_conformance.running.catalogue import all_checks
from qrf_conformance.running.runner import LACKS_OPERATION, Result
from qrf_conformance.running.scopes import OPTIONAL
from qrf_conformance.running.settings import Settings
from qrf_conformance.transport.judged import Call
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.transport.port import Port

FORMAT, VERSION = "qrf-ref-report", 1
STATUSES = ("passed", "failed", "known-failure", "unexpected-pass", "not-checked", "not-applicable")
EXIT_STATUS = {"conforms": 0, "passes": 0, "fails": 1, "incomplete": 2, "nothing-checked": 2}


@dataclass(frozen=True)
class Report:
    """The results of a run. `unselected` counts the checks of its scope that were left out."""

    settings: Settings
    port: Port
    results: list[Result]
    unselected: int = 0

    @property
    def standard(self) -> Standard:
        return Standard.declared(self.port.precision)

    @property
    def wanted(self) -> list[str]:
        """The operations that a port must offer to conform."""
        settings = self.settings
        called = {name for check in settings.in_scope(all_checks()) for name in check.operations}
        needed = settings.scope.operations or called.difference(OPTIONAL)
        return [name for name in all_operations() if name in needed]

    @property
    def missing(self) -> list[str]:
        return [name for name in self.wanted if name not in self.port.operations]

    @property
    def tally(self) -> Counter[str]:
        """The statuses of the checks that bear on the verdict."""
        settings = self.settings
        return Counter(settings.status(r) for r in self.results if settings.counts(r.check))

    @property
    def unchecked(self) -> list[str]:
        """What was asked for and not checked, which withholds the pass."""
        settings = self.settings
        ran = [result.check for result in self.results if result.status != "not-checked"]
        reasons = [f"no check of {name} could run" for name in settings.unmet(ran)]
        lost = [
            result.check.id
            for result in self.results
            if result.status == "not-checked"
            and result.reason != LACKS_OPERATION
            and settings.counts(result.check)
            and result.check.id not in settings.known_failures
        ]
        if lost:
            reasons.append(f"{counted(len(lost), 'check')} could not run: {some(lost, 2)}")
        return reasons

    @property
    def gaps(self) -> list[str]:
        """What keeps a port that failed nothing from conforming."""
        settings, examples = self.settings, self.settings.examples
        ran = [result for result in self.results if result.reason != LACKS_OPERATION]
        fewer = examples and any(examples < result.check.examples for result in ran)
        excused = any(r.status == "not-checked" and settings.counts(r.check) for r in ran)
        reasons = {
            "a library is not a port": settings.is_library,
            "operations are missing": self.missing,
            "only some checks were selected": self.unselected,
            "fewer examples were tried than by default": fewer,
            "it has known failures": self.tally["known-failure"] or excused,
        }
        return [reason for reason, holds in reasons.items() if holds]

    @property
    def verdict(self) -> str:
        if self.tally["failed"] or (self.settings.scopes and self.missing):
            return "fails"
        if set(self.tally) <= {"not-checked", "not-applicable"}:
            return "nothing-checked"
        return "incomplete" if self.unchecked else "passes" if self.gaps else "conforms"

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
            "scopes": list(settings.scopes),
            "precision": self.standard.precision,
            "feature_precision": self.standard.feature_precision,
            "strict": settings.strict,
            "seed": settings.seed,
            "examples": settings.examples,
            "verdict": self.verdict,
            "missing_operations": self.missing,
            "borrowed_operations": sorted(self.port.borrowed),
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
                "cause": failure.cause,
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
