"""`qrf-ref predictor`: the rows and the answers as files, for an engine in another language."""

import csv
import io
import runpy
from argparse import Namespace
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

import numpy as np

from qrf_conformance.auditing.bundle import NotCovered
from qrf_conformance.auditing.report import Report, stage_names
from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.core.faults import describe
from qrf_conformance.core.text import printable
from qrf_conformance.libraries.common.reading import Unsupported
from qrf_conformance.predictors.audit import Source
from qrf_conformance.predictors.engine import forms
from qrf_conformance.predictors.rows import Rows
from qrf_conformance.predictors.trial import NAMES, Trial


@np.errstate(all="ignore")
def through_files(options: Namespace) -> Report | None:
    """Write the rows or, given the engine's answers to them, judge those."""
    waived = stage_names(options.waive, NAMES)
    try:
        source = Source(_model(options.model), options.dtype, not options.no_missing)
    except (NotCovered, Unsupported) as reason:
        raise ValueError(str(reason)) from None
    labels = next(forms(source.ensemble, None, source.dtype)).like.labels
    rows, note = source.rows(source.dtype, labels, None), source.note
    if options.answers is None:
        _write_rows(rows, Path(options.rows))
        told = f"Wrote {len(rows):,} rows to {options.rows}. Save the engine's answers, one a line,"
        print(printable(f"{told} and add their file to this command. {note}".rstrip()))
        return None
    answers = _read_answers(rows, Path(options.rows), Path(options.answers))
    stages = Trial(source.ensemble, rows, lambda _, numbers: answers[numbers]).stages()
    return Report(f"{source.name}, given {source.dtype} rows", stages, note).waiving(waived)


def _model(name: str) -> object:
    if name.endswith((".joblib", ".pkl", ".pickle")):
        raise ValueError(f"{name} is not a bundle: name a .py file that loads it as `model`")
    if not name.endswith(".py"):
        return name
    try:
        defined = runpy.run_path(name)
    except Exception as error:
        raise ValueError(f"{name} could not be run: {describe(error)}") from None
    if "model" not in defined:
        raise ValueError(f"{name} must define `model`")
    return defined["model"]


def _lines(rows: Rows) -> Iterator[str]:
    labels = rows.domain.labels
    for batch in rows.model.batches(np.arange(len(rows)), rows.domain.n_features):
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
            [
                "NaN" if x != x else labels[at][int(x)] if at in labels else x
                for at, x in enumerate(row)
            ]
            for row in rows[batch].tolist()
        )
        yield from io.StringIO(text.getvalue(), newline=None)


def _write_rows(rows: Rows, path: Path) -> None:
    """No header, and enough digits to give back each number exactly."""
    if path.exists():
        raise ValueError(
            f"{path} exists: to judge an engine's answers to it, name their file too; "
            "to write new rows, delete it"
        )
    with path.open("x", encoding="utf-8") as file:
        file.writelines(_lines(rows))


def _read_answers(rows: Rows, asked: Path, path: Path) -> Floats:
    """One number on each line, after at most a line of heading."""
    with asked.open(encoding="utf-8-sig", errors="replace") as file:
        if any(ours != theirs for ours, theirs in zip_longest(_lines(rows), file)):
            raise ValueError(
                f"{asked} is not what this model and these options write: give the same ones as "
                "then, and the file unchanged. A .py file must give the same model on every run"
            )
    try:
        lines = path.read_text(encoding="utf-8-sig").rstrip().splitlines()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text: save it as that") from None
    answers = []
    for number, line in enumerate(lines, 1):
        try:
            answers.append(np.nan if line.strip() in ("NA", "null") else float(line.strip('" \t')))
        except ValueError:
            if number > 1:
                message = f"{path}, line {number}: {printable(line, 60)!r} is not one number"
                raise ValueError(message) from None
    if len(answers) != len(rows):
        raise ValueError(f"{path} has {len(answers):,} numbers, but {asked} has {len(rows):,} rows")
    return reals(answers)
