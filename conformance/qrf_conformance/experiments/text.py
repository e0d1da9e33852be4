"""Findings as plain text."""

import math
from collections.abc import Sequence

from qrf_conformance.experiments import worked
from qrf_conformance.experiments.study import Measured, Study
from qrf_conformance.experiments.verdicts import Finding, spread
from qrf_ref.support.arrays import Floats

LEGEND = """\
Measured values are the mean ± sd over seeded data sets.
A printed figure is consistent if one more data set could well give it, inconsistent if hardly.
A claim, shown as a range, holds or fails if the mean's 95% interval is inside or outside it.
Anything else is undecided."""
HEADING = ["", "printed", "measured", "verdict"]


def report(document: str, study: Study, measured: Measured) -> str:
    """A study's tables of scores; then its findings and worked numbers, in one set of columns."""
    blocks = [f"{title}\n{table(rows)}" for title, rows in study.tables(measured).items()]
    rows = [HEADING]
    for title, findings in study.findings(measured).items():
        rows += [[title], *map(_row, findings)]
    if numbers := worked.rows(document):
        rows += [["Numbers that follow from the generator"], *numbers]
    return "\n\n".join([*blocks, table(rows)])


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


def _row(finding: Finding) -> list[str]:
    return [finding.label, finding.printed, mean_and_sd(finding.values), finding.verdict]
