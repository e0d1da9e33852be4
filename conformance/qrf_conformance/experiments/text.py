"""Findings as plain text."""

import math
from collections.abc import Sequence
from textwrap import fill

from qrf_conformance.core.arrays import Floats
from qrf_conformance.experiments import errata, worked
from qrf_conformance.experiments.study import Measured, Study
from qrf_conformance.experiments.verdicts import Claim, Figure, Finding, NotRun, Number, spread

LEGEND = """\
This reruns the experiments of qrf_ref's three source documents, and judges what they print.
Measured values are the mean ± sd over seeded data sets; "(3 of 5)" if only 3 gave a value.
A printed figure is consistent if one more data set could well give it, inconsistent if hardly.
A claim, shown as a range, holds or fails if the mean's 95% interval is inside or outside it.
Anything else is undecided; more --data-sets decide more.
A mark such as [1] says that the document is wrong or misleads there, and leads to its erratum."""
HEADING = ["", "printed", "measured", "verdict"]
NOT_RUN = "What is not run needs scikit-learn. In a clone of qrf_ref: pip install '.[baselines]'"
WIDTH = 100


def report(document: str, study: Study, measured: Measured) -> str:
    """A study's tables of scores; its findings, in one set of columns; and their errata."""
    blocks = [f"{title}\n{table(rows)}" for title, rows in study.tables(measured).items()]
    sections = study.findings(measured)
    if numbers := worked.findings(document):
        sections["Numbers that follow from the document's own formulas"] = numbers
    findings = [finding for section in sections.values() for finding in section]
    cited = dict.fromkeys(finding.erratum for finding in findings if finding.erratum)
    marks = {words: f"[{number}]" for number, words in enumerate(cited, 1)}
    rows = [HEADING]
    for title, section in sections.items():
        rows += [[title], *(_row(finding, marks.get(finding.erratum, "")) for finding in section)]
    blocks.append(table(rows))
    if marks:
        notes = (f"{mark} {errata.quote(document, words)}" for words, mark in marks.items())
        wrapped = (
            fill(note, WIDTH, initial_indent="  ", subsequent_indent=" " * 6) for note in notes
        )
        blocks.append("\n".join([f"Where {document} is at fault, from {errata.PAGE}", *wrapped]))
    if any(isinstance(finding, NotRun) for finding in findings):
        blocks.append(NOT_RUN)
    return "\n\n".join(blocks)


def table(rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns. A row of one cell is a title."""
    widths = [max(map(len, cells)) for cells in zip(*(r for r in rows if len(r) > 1), strict=True)]
    return "\n".join(
        "  ".join(["", *map(str.ljust, row, widths)]).rstrip() if len(row) > 1 else row[0]
        for row in rows
    )


def mean_and_sd(values: Floats, places: int | None = None) -> str:
    """By default to two digits of the sd. Says so if some data sets left the value undefined."""
    mean, sd, n = spread(values)
    if not n:
        return "-"
    if places is None:
        places = min(4, max(0, 1 - math.floor(math.log10(sd)))) if sd > 0 else 3
    text = f"{mean:z.{places}f}" + (f" ± {sd:.{places}f}" if n > 1 else "")
    return text if n == len(values) else f"{text} ({n} of {len(values)})"


def _row(finding: Finding, mark: str) -> list[str]:
    if isinstance(finding, Figure | Claim):
        value = mean_and_sd(finding.values)
    else:
        value = f"{finding.value:.4g}" if isinstance(finding, Number) else "-"
    return [finding.label, finding.printed, value, f"{finding.verdict} {mark}".strip()]
