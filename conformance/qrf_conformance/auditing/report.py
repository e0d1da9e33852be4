"""The result of an audit: what happened at each stage, as text and as JSON."""

from dataclasses import dataclass, field
from typing import Any, Literal

from qrf_conformance.core.faults import Fault
from qrf_conformance.core.kinds import plain
from qrf_conformance.core.text import printable

REPORT_VERSION = 1
ROWS_SHOWN = 20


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

    @classmethod
    def failed(cls, name: str, fault: Fault) -> "Stage":
        where = {key: fault.where.get(key) for key in ("tree", "node", "feature")}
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
    def checked(self) -> bool:
        """Whether there is a verdict. Well-formed trees alone do not make one."""
        passed = {stage.name for stage in self.stages if stage.status == "passed"}
        return self.failure is not None or bool(passed - {"structure"})

    @property
    def ok(self) -> bool:
        """Something was checked, and nothing failed."""
        return self.checked and self.failure is None

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, name: str) -> Stage:
        return {stage.name: stage for stage in self.stages}[name]

    def __repr__(self) -> str:
        lines = [f"Audit of {self.library}"]
        lines += [f"  {stage.name:<22}{stage.status:<13}{stage.detail}" for stage in self.stages]
        if first := self.failure:
            lines.append(f"FAILED at {first.name} ({first.clause}): {first.detail}")
            facts = {"where": first.place or None, "expected": first.expected}
            facts["actual"] = first.actual
            lines += [f"  {key:<10}{fact}" for key, fact in facts.items() if fact is not None]
        elif self.ok:
            passed = sum(stage.status == "passed" for stage in self.stages)
            lines.append(f"OK: {passed} stages passed, {len(self.stages) - passed} not checked")
        else:
            lines.append("NO VERDICT: nothing could be checked")
        if self.advice:
            lines.append(self.advice)
        return "\n".join(printable(line).rstrip() for line in lines)

    def as_json(self) -> dict[str, Any]:
        """The report as plain data."""
        return {
            "format": "qrf-audit-report",
            "version": REPORT_VERSION,
            "library": self.library,
            "ok": self.ok,
            "first_failure": self.failure.name if self.failure else None,
            "advice": self.advice,
            "stages": [plain(vars(stage)) for stage in self.stages],
        }
