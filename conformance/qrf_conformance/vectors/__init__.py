"""Frozen vectors: one JSON file for each chapter, to read or to export."""

import json
from functools import cache
from inspect import getdoc
from pathlib import Path
from typing import Any

from qrf_conformance.core.clauses import CHAPTERS
from qrf_conformance.core.operation import Arguments
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.vectors.figures import FIGURES

FORMAT, VERSION = "qrf-ref-vectors", 1
REFUSED = "refused"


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
