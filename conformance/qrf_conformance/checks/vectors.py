"""The check that each frozen vector makes."""

import re
from functools import partial
from typing import Any

import numpy as np

from qrf_conformance.core.check import Check
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.kinds import identical
from qrf_conformance.transport.judged import JudgedPort, under
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.vectors import REFUSED, Vector
from qrf_conformance.vectors.figures import figure
from qrf_conformance.vectors.printed import TOLERANCE, agrees, magnitude

FLOAT32_TOLERANCE = 1e-4


def as_check(vector: Vector) -> Check:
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
    with under(clause if clause.startswith("NUM-") else ""):
        answer = port.judged(operation.name, **arguments)
    free = vector.get("free", [])
    if "*" in free or not identical(port.rounded(arguments), arguments):
        return  # `expect` is one right answer of several, or answers the unrounded question
    tolerance = vector.get("tolerance", TOLERANCE)
    if not port.standard.double:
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
    return bool(np.allclose(actual, expect, 0, tolerance * magnitude(expect), equal_nan=True))
