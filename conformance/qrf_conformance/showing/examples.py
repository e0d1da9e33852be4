"""One vector, run through the reference and worked out."""

from collections.abc import Iterator
from inspect import getdoc
from typing import Any

import qrf_ref
from qrf_conformance.core.faults import Rejected
from qrf_conformance.core.kinds import plain
from qrf_conformance.experiments import worked
from qrf_conformance.showing.data import MOST, listing
from qrf_conformance.showing.index import vectors
from qrf_conformance.showing.sheet import Sheet, prose
from qrf_conformance.showing.steps import STEPS, worth_path
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.transport.port import InProcess
from qrf_conformance.vectors import Vector
from qrf_conformance.vectors.figures import FIGURES, figure


def example(vector: Vector) -> Iterator[str]:
    """The paragraphs of a worked example."""
    if "routine" in vector:
        yield from _of_a_generator(vector)
        return
    name, reference = vector["op"], InProcess(qrf_ref)
    sheet = Sheet(_printed(vector), all(map(_ordinary, _numbers(vector["args"]))))
    yield f"Given to {name}:\n{listing(vector['args'], sheet)}"
    if name not in reference.operations:
        expected = listing({"result": vector["expect"]}, sheet)
        yield f"The reference does not offer {name}. The expected answer:\n{expected}"
    else:
        try:
            yield from _run(vector, reference, sheet)
        except Rejected as refusal:
            yield prose(f"The reference refuses: {refusal.__cause__}")
    if free := vector.get("free"):
        several = "This is one right answer of several."
        yield several if "*" in free else f"A port may differ in {', '.join(free)}."


def _run(vector: Vector, reference: InProcess, sheet: Sheet) -> Iterator[str]:
    operation = all_operations()[vector["op"]]
    args = operation.read(vector["args"])
    kind = operation.result_kind(args)
    answer = kind.canonical(reference.call(operation, args))
    by_hand = sheet.rounded and all(len(args.get(name, ())) <= MOST for name in ("y", "values"))
    steps = (
        list(STEPS[vector["op"]](args, answer, sheet)) if by_hand and vector["op"] in STEPS else []
    )
    yield from steps or [
        f"The reference answers:\n{listing({'result': kind.write(answer)}, sheet)}"
    ]
    for path in vector.get("printed", {}):
        if any(f"{unshown}[".startswith(f"{path}[") for unshown in sheet.printed):
            function = FIGURES.get(operation.name, {}).get(path.partition("[")[0])
            values = listing({path: plain(figure(operation, path, answer, args))}, sheet)
            yield f"{prose(getdoc(function) or '')}\n{values}" if function else values


def _of_a_generator(vector: Vector) -> Iterator[str]:
    sheet = Sheet({"result": vector["printed"]} if "printed" in vector else {}, rounded=True)
    call = ", ".join(f"{name}={sheet.number(value)}" for name, value in vector["args"].items())
    value = sheet.number(worked.compute(vector), "result")
    label = f"   {vector['label']}" if "label" in vector else ""
    yield f"  {vector['routine']}({call}) = {value}{label}"


def _printed(vector: Vector) -> dict[str, Any]:
    """The vector's printed figures, and those that other vectors hold of the same calculation."""
    printed, args = dict(vector.get("printed", {})), vector["args"]
    for other in vectors().values():
        if (other.get("op"), other["source"]) != (vector["op"], vector["source"]):
            continue
        theirs, figures = other["args"], other.get("printed", {})
        differ = {name for name in args | theirs if args.get(name) != theirs.get(name)}
        if differ == {"n_estimators"} and theirs["n_estimators"] < args["n_estimators"]:
            printed = figures | printed
        elif differ == {"X"} and "total" in figures:  # a row for each coalition, and v(∅) = 0
            printed |= dict(zip(map(worth_path, theirs["X"]), figures["total"], strict=True))
    return printed


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)
    elif isinstance(value, int | float):
        yield value


def _ordinary(number: float) -> bool:
    """Whether four decimals hold it, at a size where they also hold what follows from it."""
    return number == 0 or (0.01 <= abs(number) <= 1e4 and round(number, 4) == number)
