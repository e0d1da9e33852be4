"""The result of an audit: what happened at each stage, as text and as JSON."""

import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from qrf_conformance.core.faults import Fault
from qrf_conformance.core.kinds import plain
from qrf_conformance.core.text import counted, printable

REPORT_VERSION = 1
ROWS_SHOWN = 20
EXIT_STATUS = {"passed": 0, "failed": 1, "partial": 2}


@dataclass(frozen=True)
class Stage:
    """One stage's outcome. `detail` is what was covered, what is wrong, or why it did not run."""

    name: str
    status: Literal["passed", "failed", "not checked"]
    detail: str = ""
    clause: str | None = None
    tree: int | None = None
    node: int | None = None
    rows: list[int] = field(default_factory=list)
    feature: int | None = None
    expected: Any = None
    actual: Any = None
    waived: bool = False
    query: Any = None  # a row that shows the fault, where it is none of the caller's

    @classmethod
    def failed(cls, name: str, fault: Fault) -> "Stage":
        where: dict[str, Any] = {key: fault.where.get(key) for key in ("tree", "node", "feature")}
        return cls(
            name,
            "failed",
            fault.message,
            fault.clause,
            rows=list(fault.where.get("rows", []))[:ROWS_SHOWN],
            expected=fault.expected,
            actual=fault.actual,
            **where,
        )

    @property
    def place(self) -> str:
        """Such as "tree 3, node 7, rows [1, 4]"."""
        parts = {key: getattr(self, key) for key in ("tree", "node", "feature", "rows")}
        return ", ".join(f"{key} {at}" for key, at in parts.items() if at not in (None, []))


@dataclass(frozen=True)
class Report:
    """The stages of one audit, in order."""

    library: str
    stages: list[Stage]
    advice: str = ""

    @property
    def failure(self) -> Stage | None:
        """The first stage that failed."""
        return next((stage for stage in self.stages if stage.status == "failed"), None)

    @property
    def gaps(self) -> list[Stage]:
        """The stages that were neither judged nor waived."""
        return [each for each in self.stages if each.status == "not checked" and not each.waived]

    @property
    def verdict(self) -> Literal["passed", "partial", "failed"]:
        """Well-formed trees alone are no pass, whatever is waived."""
        if self.failure:
            return "failed"
        passed = {stage.name for stage in self.stages if stage.status == "passed"}
        return "passed" if passed - {"structure", "settings"} and not self.gaps else "partial"

    @property
    def ok(self) -> bool:
        """Everything was judged or waived, and nothing failed."""
        return self.verdict == "passed"

    def waiving(self, names: Collection[str]) -> "Report":
        """The report with these gaps accepted. A failure cannot be waived."""
        stages = [
            replace(each, waived=each.status == "not checked" and each.name in names)
            for each in self.stages
        ]
        return replace(self, stages=stages)

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, name: str) -> Stage:
        return {stage.name: stage for stage in self.stages}[name]

    def __repr__(self) -> str:
        lines = [f"Audit of {self.library}"]
        if self.verdict == "partial":
            lines += self._what_was_not_judged()
        for stage in self.stages:
            told = self.verdict == "partial" and stage in self.gaps
            status = "waived" if stage.waived else stage.status
            lines.append(f"  {stage.name:<22}{status:<13}{'' if told else stage.detail}")
        passed = counted(sum(stage.status == "passed" for stage in self.stages), "stage")
        waived = ", ".join(stage.name for stage in self.stages if stage.waived)
        if first := self.failure:
            lines.append(f"FAILED at {first.name} ({first.clause}): {first.detail}")
            facts = {"where": first.place or None, "row": first.query}
            facts |= {"expected": first.expected, "actual": first.actual}
            lines += [f"  {key:<10}{fact}" for key, fact in facts.items() if fact is not None]
        elif self.ok:
            lines.append(
                f"OK: {passed} passed"
                + (f"; waived, and so not judged: {waived}" if waived else "")
            )
        else:
            lines.append(
                f"PARTIAL: {passed} passed, {len(self.gaps)} not judged. This is not a pass."
            )
        if self.advice:
            lines.append(self.advice)
        return "\n".join(printable(line).rstrip() for line in lines)

    def _what_was_not_judged(self) -> list[str]:
        names: dict[str, list[str]] = {}
        for stage in self.gaps:
            names.setdefault(stage.detail, []).append(stage.name)
        lines = [f"NOT JUDGED: {', '.join(stages)}: {why}" for why, stages in names.items()]
        if len(self.gaps) in range(1, len(self.stages)):
            gaps = [stage.name for stage in self.gaps]
            lines.append(f"To accept that, give waive={gaps}, or --waive {shlex.join(gaps)}")
        return lines or ["NOT JUDGED: anything beyond the form of the trees"]

    def as_json(self) -> dict[str, Any]:
        """The report as plain data."""
        return {
            "format": "qrf-audit-report",
            "version": REPORT_VERSION,
            "library": self.library,
            "verdict": self.verdict,
            "ok": self.ok,
            "first_failure": self.failure.name if self.failure else None,
            "advice": self.advice,
            "stages": [plain(vars(stage)) for stage in self.stages],
        }


def stage_names(waive: str | Iterable[str], stages: Collection[str]) -> list[str]:
    """The argument `waive`, checked."""
    if not isinstance(waive, Iterable):
        raise TypeError(f"waive must be a list of the names of stages, not {waive!r}")
    names = [waive] if isinstance(waive, str) else list(waive)
    for name in names:
        if name not in stages:
            raise ValueError(f"waive names {name!r}, but the stages are: {', '.join(stages)}")
    return names
