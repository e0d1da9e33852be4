"""A report for people: the failures, condensed; then the counts, the gaps and the verdict."""

import json
import math
import re
import textwrap
from collections.abc import Iterator, Sequence

from qrf_conformance.core.clauses import rule
from qrf_conformance.core.kinds import plain
from qrf_conformance.core.text import brief, counted, printable, some
from qrf_conformance.running.catalogue import all_checks
from qrf_conformance.running.diagnosis import shape
from qrf_conformance.running.failure import Failure
from qrf_conformance.running.report import Report, request
from qrf_conformance.running.runner import LACKS_OPERATION, Result
from qrf_conformance.running.scopes import MODEL_SCOPES, SCOPES
from qrf_conformance.running.settings import Settings
from qrf_conformance.transport.connect import remarks
from qrf_conformance.transport.judged import Call
from qrf_conformance.transport.operations import all_operations

WIDTH = 100
MOST_IN_FULL = 5
MOST_IN_BRIEF = 15
LONGEST_INPUT, LONGEST_ARGUMENT = 800, 80
LOG_LINES = 12
SUITE_FRAME = re.compile(r' *File ".*(qrf_conformance|runpy)')  # in a Python port's traceback
PROBLEMS = {
    "wrong": "wrong answer",
    "malformed": "malformed answer",
    "rejected": "valid input rejected",
    "changed-arguments": "arguments changed",
    "crash": "crash",
    "timeout": "timeout",
}
COLUMNS = {
    "passed": ("passed", "unexpected-pass"),
    "failed": ("failed", "known-failure"),
    "not checked": ("not-checked", "not-applicable"),
}

Failed = tuple[Result, Failure]


def render(report: Report) -> str:
    """The whole report as text."""
    sections = [[_heading(report)], *_failures(report), _table(report), [*_notes(report)]]
    sections.append(_wrap(_verdict(report)))
    return "\n\n".join("\n".join(map(printable, lines)) for lines in sections if lines)


def explain(result: Result, failure: Failure, settings: Settings) -> list[str]:
    """One failure in full."""
    rows = [("check", f"{result.check.id} ({result.check.level})")]
    if failure.kind == "wrong":
        rows.insert(0, ("rule", rule(failure.clause)))
    rows.insert(0, ("cause", failure.cause))
    rows.append(("problem", f"{PROBLEMS[failure.kind]}: {printable(failure.message, 500)}"))
    rows += [(name, brief(value, LONGEST_INPUT)) for name, value in failure.where.items()]
    compared = failure.expected is not None or failure.actual is not None
    for call in failure.calls:
        shapes = (f"{name} {shape(v)}" for name, v in call.arguments.items() if shape(v))
        rows.append(("shape", ", ".join(shapes).replace(",)", ")")))
        rows += _input(call)
        if call.answered and not (compared and plain(call.answer) == plain(failure.actual)):
            rows.append(("answer", brief(call.answer)))
    if failure.expected is not None:
        rows.append(("expected", _value(failure.expected)))
    if compared:
        rows.append(("actual", _value(failure.actual)))
    log = [line for line in failure.log.splitlines() if not SUITE_FRAME.match(line)]
    rows += [("log", printable(line, 200)) for line in log[-LOG_LINES:]]
    rows.append(("replay", settings.replay(result.check)))
    lines = []
    for label, text in rows:
        line = printable(f"  {label:<9} {text}")
        if text:
            lines += _wrap(line, 12) if label in ("cause", "rule", "problem") else [line]
    return lines


def _input(call: Call) -> list[tuple[str, str]]:
    """The request, or only its short arguments if it is too long to show whole."""
    whole = request(call)
    if len(json.dumps(whole)) <= LONGEST_INPUT:
        return [("input", brief(whole, LONGEST_INPUT))]
    short = {k: v for k, v in whole["args"].items() if len(json.dumps(v)) <= LONGEST_ARGUMENT}
    given = f"{whole['op']} with {brief(short, LONGEST_INPUT)}" if short else whole["op"]
    return [("input", f"{given}; --report FILE holds all of it")]


def _value(value: object) -> str:
    return printable(value, 300) if isinstance(value, str) else brief(value)


def _wrap(text: str, indent: int = 2) -> list[str]:
    return textwrap.wrap(
        text, WIDTH, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    )


def _heading(report: Report) -> str:
    name = report.settings.target[-1] if report.settings.target else "the reference"
    if report.settings.is_library:
        return f"Checked {name}: seed {report.settings.seed}"
    wanted, which, standard = set(report.wanted), "operation", report.standard
    if report.settings.only:
        wanted, which = _called(report), "selected operation"
    offered = f"{len(wanted & report.port.operations)} of {counted(len(wanted), which)}"
    precision = f"{standard.features} features and {standard.precision} sums"
    precision = precision if standard.features else standard.precision
    return f"Checked {name}: {offered}{_as_scope(report)}, {precision}, seed {report.settings.seed}"


def _called(report: Report) -> set[str]:
    """The operations of the selected checks."""
    return {name for result in report.results for name in result.check.operations}


def _as_scope(report: Report) -> str:
    scopes = report.settings.scopes
    return f" as {' and '.join(scopes)}" if scopes else ""


def _groups(report: Report, *, counting: bool) -> list[tuple[str, list[Failed]]]:
    """Failures by their cause, the commonest first, each led by its smallest input."""
    groups: dict[str, list[Failed]] = {}
    for result in report.results:
        failure, settings = result.failure, report.settings
        if failure and settings.status(result) == "failed":
            cause = failure.clause
            if failure.kind != "wrong":
                called = failure.calls[-1].operation.name if failure.calls else result.check.id
                cause = f"{called}: {PROBLEMS[failure.kind]}"
            if settings.counts(result.check) == counting:
                groups.setdefault(cause, []).append((result, failure))
    for group in groups.values():
        group.sort(key=lambda pair: (pair[0].check.level != "core", _size(pair[1])))
    return sorted(groups.items(), key=lambda item: -len(item[1]))


def _size(failure: Failure) -> int:
    sizes = [math.prod(shape(v)) for call in failure.calls for v in call.arguments.values()]
    return sum(sizes) or len(str(plain(failure.where)))


def _failures(report: Report) -> Iterator[list[str]]:
    groups = _groups(report, counting=True)
    for cause, group in groups[:MOST_IN_FULL]:
        lines = [f"FAILED {cause} ({counted(len(group), 'check')})"]
        lines += explain(*group[0], report.settings)
        if others := [result.check.id for result, _ in group[1:]]:
            lines += _wrap(f"  {'also':<9} {some(others, 3)}", 12)
        yield lines
    # Each failed check of a library tends to be a fault of its own, so none is condensed away.
    is_library = report.settings.is_library
    listed = groups if is_library else groups[MOST_IN_FULL:]
    for title, rest in [
        (f"FAILED, {'in all' if is_library else 'as well'} (see one with --only ID):", listed),
        ("Strict failures, which count only with --strict:", _groups(report, counting=False)),
    ]:
        if rest and is_library:
            yield [title] + [
                f"  {result.check.id}: {cause}: {printable(failure.message, 150)}"
                for cause, group in rest
                for result, failure in group
            ]
        elif rest:
            yield (
                [title]
                + [
                    f"  {cause}: {some([result.check.id for result, _ in group], 1)}"
                    for cause, group in rest[:MOST_IN_BRIEF]
                ]
                + _more(rest[MOST_IN_BRIEF:])
            )


def _more(groups: list[tuple[str, list[Failed]]]) -> list[str]:
    checks = counted(sum(len(group) for _, group in groups), "more check")
    return [f"  and {checks}; --report FILE lists them all"] if groups else []


def _table(report: Report) -> list[str]:
    touched = {r.check.chapter for r in report.results if r.reason != LACKS_OPERATION}
    counts = {chapter: row for chapter, row in report.counts().items() if chapter in touched}
    if not counts:
        return []
    width = max(map(len, ["chapter", *counts]))
    rows = {
        chapter: [
            sum(levels[level][status] for status in statuses)
            for level in ("core", "strict")
            for statuses in COLUMNS.values()
        ]
        for chapter, levels in counts.items()
    }
    totals = [sum(column) for column in zip(*rows.values(), strict=True)]
    table: list[tuple[str, Sequence[object]]] = [
        ("chapter", [*COLUMNS] * 2),
        *rows.items(),
        ("total", totals),
    ]
    cells = "{:>9}{:>8}{:>13}  " * 2
    return [f"{'':<{width}}   {' core ':-^27}     {' strict ':-^27}"] + [
        f"{name:<{width}}{cells.format(*row).rstrip()}" for name, row in table
    ]


def _notes(report: Report) -> Iterator[str]:
    settings = report.settings
    skipped: dict[tuple[str, str], list[str]] = {}
    for result in report.results:
        if result.reason:
            skipped.setdefault((result.status, result.reason), []).append(result.check.id)
    for (outcome, reason), ids in skipped.items():
        title, text = "Not checked", printable(reason, 500)
        if outcome == "not-applicable":
            title += ", and not needed"
        elif reason == LACKS_OPERATION:
            lacking = _called(report) - report.port.operations
            text = f"the port lacks {some([n for n in all_operations() if n in lacking], 8)}"
        else:
            text += f". Lost: {some(ids, MOST_IN_BRIEF)}"
        yield from _wrap(f"{title} ({counted(len(ids), 'check')}): {text}")
    if report.unselected:
        yield f"Not selected: {counted(report.unselected, 'check')}"
    for remark in [] if settings.is_library else remarks(report.port):
        yield from _wrap(f"Note: {remark}")
    called = {name for check in settings.in_scope(all_checks()) for name in check.operations}
    others = [name for name in all_operations() if name in report.port.operations - called]
    if others and not settings.only:
        yield from _wrap(f"Outside the scope, and not checked: {some(others, 8)}")
    if report.missing and not (settings.scopes or settings.only or settings.is_library):
        complete = [n for n in SCOPES if report.port.operations.issuperset(SCOPES[n].operations)]
        if "fit_model" in report.port.operations:
            yield from _wrap(f"To check fit_model, give --scope {' or '.join(MODEL_SCOPES)}")
        if complete := [name for name in complete if "fit_model" not in SCOPES[name].operations]:
            yield from _wrap(f"It has the operations to conform with --scope {' '.join(complete)}")
    for result in report.results:
        status, name = settings.status(result), result.check.id
        if status == "known-failure":
            yield printable(f"Known failure: {name}: {settings.known_failures[name]}", 300)
        elif status == "unexpected-pass":
            yield f"UNEXPECTED PASS: {name} is listed as a known failure; take it off the list"


def _verdict(report: Report) -> str:
    tally, level = report.tally, "strict" if report.settings.strict else "core"
    passed = tally["passed"] + tally["unexpected-pass"]
    checks = counted(passed, "check" if report.settings.strict else "core check")
    how = f"{_as_scope(report)} at the {level} level"
    if report.verdict == "fails":
        lacks = report.settings.scopes and report.missing
        lacking = f"the port lacks {', '.join(report.missing)}; " if lacks else ""
        return f"FAILS{how}: {lacking}{tally['failed']} failed, {passed} passed."
    if report.verdict == "conforms":
        return f"CONFORMS{how}: all {checks} passed."
    if report.verdict == "incomplete":
        return f"NO VERDICT: {'; '.join(report.unchecked)}."
    if report.verdict == "nothing-checked":
        ran = any(result.status in ("passed", "failed") for result in report.results)
        return "NO VERDICT: " + (
            "only strict checks ran; add --strict." if ran else "no check ran."
        )
    if report.settings.is_library:
        return f"PASSES {checks}."
    return f"PASSES {checks}. This is not full conformance: {'; '.join(report.gaps)}."
