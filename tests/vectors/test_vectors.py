"""Every vector is well formed and agrees with its own exact and printed values."""

import json
from pathlib import Path

import pytest

import qrf_ref
from qrf_conformance import vectors
from qrf_conformance.core.clauses import CHAPTERS
from qrf_conformance.core.standard import Standard
from qrf_conformance.running.catalogue import all_checks
from qrf_conformance.running.runner import run_check
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.transport.port import InProcess
from qrf_conformance.vectors.figures import figure
from qrf_conformance.vectors.printed import agrees

REQUIRED = {"id", "clauses", "level", "op", "args", "expect", "why", "source"}
OPTIONAL = {"exact", "printed", "free", "tolerance", "needs", "scopes"}
FILES = sorted(Path(vectors.__file__).parent.glob("*.json"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_file_is_strict_json_of_a_chapter(path):
    content = json.loads(path.read_bytes(), parse_constant=pytest.fail)
    assert (content["format"], content["version"]) == (vectors.FORMAT, vectors.VERSION)
    assert path.stem in CHAPTERS


@pytest.mark.parametrize(
    "vector",
    [pytest.param(v, id=f"{c}/{v['id']}") for c in CHAPTERS for v in vectors.load_vectors(c)],
)
def test_vector_agrees_with_itself(vector):
    assert REQUIRED <= set(vector) <= REQUIRED | OPTIONAL
    assert all(vector[field] for field in ("clauses", "why", "source"))
    assert vector["level"] in ("core", "strict")
    operation = all_operations()[vector["op"]]
    arguments = operation.read(vector["args"])
    assert operation.write(arguments) == vector["args"], "args must be as they go over the wire"
    if vector["expect"] == vectors.REFUSED:
        assert vector["level"] == "strict"
        return
    kind = operation.result_kind(arguments)
    expect = kind.read(vector["expect"], "expect")
    operation.assess(expect, arguments, Standard(strict=vector["level"] == "strict"))
    for field in ("exact", "printed"):
        for path, text in vector.get(field, {}).items():
            value = figure(operation, path, kind.canonical(expect), arguments)
            assert agrees(value, text, 1e-13, as_printed=field == "printed"), (path, value)


@pytest.mark.parametrize(
    "check",
    [c for c in all_checks() if not c.scopes],
    ids=lambda check: f"{check.chapter}/{check.id}",
)
def test_reference_passes(check):
    result = run_check(InProcess(qrf_ref), check)
    assert result.status == "passed", result.failure or result.reason
