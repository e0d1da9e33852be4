"""Frozen vectors: one JSON file for each chapter, and the check that each vector makes."""

import json
import re
from contextlib import nullcontext
from decimal import Decimal
from fractions import Fraction
from functools import cache, partial
from inspect import getdoc
from pathlib import Path
from typing import Any

import numpy as np

from qrf_conformance.core.check import Check
from qrf_conformance.core.clauses import CHAPTERS
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.kinds import identical
from qrf_conformance.core.operation import Arguments, Operation
from qrf_conformance.transport.judged import JudgedPort, under
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.vectors.figures import FIGURES

FORMAT, VERSION = "qrf-ref-vectors", 1
REFUSED = "refused"
TOLERANCE = 1e-10
FLOAT32_TOLERANCE = 1e-4

Vector = dict[str, Any]


@cache
def load_vectors(chapter: str) -> list[Vector]:
    """The vectors of a chapter, as stored."""
    path = Path(__file__).with_name(f"{chapter}.json")
    return list(json.loads(path.read_bytes())["vectors"]) if path.exists() else []


@cache
def simplest_call(name: str) -> Arguments:
    """The arguments of an operation's plainest vector, which every port must answer."""
    calls = [
        vector["args"]
        for chapter in CHAPTERS
        for vector in load_vectors(chapter)
        if vector["op"] == name and vector["level"] == "core" and not vector.get("needs")
    ]
    return all_operations()[name].read(min(calls, key=len))


def export(folder: Path) -> int:
    """Write each chapter's file, with the meaning of its derived figures. Returns the count."""
    folder.mkdir(parents=True, exist_ok=True)
    for chapter in filter(load_vectors, CHAPTERS):
        vectors = load_vectors(chapter)
        derived = {
            operation: {name: getdoc(function) for name, function in FIGURES[operation].items()}
            for operation in sorted({vector["op"] for vector in vectors} & set(FIGURES))
        }
        head = json.dumps({"format": FORMAT, "version": VERSION, "derived": derived})
        lines = ",\n".join(map(json.dumps, vectors))
        (folder / f"{chapter}.json").write_text(f'{head[:-1]}, "vectors": [\n{lines}\n]}}\n')
    return sum(len(load_vectors(chapter)) for chapter in CHAPTERS)


def as_check(vector: Vector) -> Check:
    """The check that a vector makes."""
    return Check(
        vector["id"],
        tuple(vector["clauses"]),
        (vector["op"],),
        partial(_run, vector),
        vector["level"],
        tuple(vector.get("needs", ())),
        scopes=tuple(vector.get("scopes", ())),
    )


def _run(vector: Vector, port: JudgedPort, _: object) -> None:
    operation, clause = all_operations()[vector["op"]], vector["clauses"][0]
    arguments = operation.read(vector["args"])
    if vector["expect"] == REFUSED:
        port.refuses(clause, operation.name, **arguments)
        return
    # A judge sees that an answer is wrong, but not that the input's scale or size is the cause.
    with under(clause) if clause.startswith("NUM-") else nullcontext():
        answer = port.judged(operation.name, **arguments)
    free = vector.get("free", [])
    if "*" in free or not identical(port.rounded(arguments), arguments):
        return  # `expect` is one right answer of several, or answers the unrounded question
    tolerance = vector.get("tolerance", TOLERANCE)
    if port.standard.precision == "float32":
        tolerance = max(tolerance, FLOAT32_TOLERANCE)
    kind = operation.result_kind(arguments)
    answer, expect = kind.canonical(answer), kind.canonical(kind.read(vector["expect"], "expect"))
    _match(clause, "result", answer, expect, tolerance, free)
    for path, printed in vector.get("printed", {}).items():
        if not set(free) & set(re.findall(r"\w+", path)):
            actual = figure(operation, path, answer, arguments)
            if not agrees(actual, printed, tolerance, as_printed=True):
                raise Fault(clause, f"{path} is not as printed", expected=printed, actual=actual)


def _match(
    clause: str, path: str, actual: Any, expect: Any, tolerance: float, free: list[str]
) -> None:
    if hasattr(expect, "_fields") and type(actual) is type(expect):
        for name, got, wanted in zip(expect._fields, actual, expect, strict=True):
            if name not in free:
                _match(clause, f"{path}.{name}", got, wanted, tolerance, free)
    elif isinstance(expect, list) and isinstance(actual, list) and len(actual) == len(expect):
        for index, (got, wanted) in enumerate(zip(actual, expect, strict=True)):
            _match(clause, f"{path}[{index}]", got, wanted, tolerance, free)
    elif not _close(actual, expect, tolerance):
        raise Fault(clause, f"{path} differs from the vector", expected=expect, actual=actual)


def _close(actual: Any, expect: Any, tolerance: float) -> bool:
    if not isinstance(expect, float | np.ndarray) or np.asarray(expect).dtype.kind != "f":
        return identical(actual, expect)
    if actual is None or np.shape(actual) != np.shape(expect):
        return False
    return bool(np.allclose(actual, expect, 0, tolerance * _scale(expect), equal_nan=True))


def _scale(numbers: Any) -> float:
    """The largest finite magnitude, or 1 if that is zero."""
    return float(np.max(np.abs(numbers), where=np.isfinite(numbers), initial=0)) or 1.0


def figure(operation: Operation, path: str, answer: Any, arguments: Arguments) -> Any:
    """What a path such as `result.gain[0]` or `mse[2]` picks from a canonical answer."""
    root, *steps = re.findall(r"-?\w+", path)
    value = answer if root == "result" else FIGURES[operation.name][root](answer, arguments)
    for step in steps:
        value = getattr(value, step) if step.isidentifier() else value[int(step)]
    return value


def agrees(actual: Any, text: Any, tolerance: float, *, as_printed: bool) -> bool:
    """Whether numbers equal the fractions or decimals in `text`, a string or nested lists.

    A decimal `as_printed` stands for anything within half its last digit.
    """
    texts = np.array(text, dtype=object)
    if actual is None or np.shape(actual) != texts.shape:
        return False
    numbers = np.asarray(actual, dtype=np.float64)
    slack = Fraction(tolerance * _scale(numbers))
    for number, item in zip(numbers.flat, texts.flat, strict=True):
        if item in ("NaN", "Infinity", "-Infinity") or not np.isfinite(number):
            if repr(float(number)) != item.lower().replace("infinity", "inf"):
                return False
            continue
        digits, unit = item.removesuffix("%"), Fraction(1, 100 if item.endswith("%") else 1)
        margin = Fraction(0)
        if as_printed and "/" not in digits:
            margin = Fraction(10) ** int(Decimal(digits).as_tuple().exponent) / 2
        if abs(Fraction(float(number)) - Fraction(digits) * unit) > margin * unit + slack:
            return False
    return True
