"""The specification, the reference and the suite name the same clauses and the same examples."""

import inspect
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from qrf_conformance.checks.vectors import as_check
from qrf_conformance.core.clauses import CHAPTERS, CLAUSE, clause_texts, rule
from qrf_conformance.running.catalogue import all_checks
from qrf_conformance.running.runner import run_check
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.transport.protocol import encode, read_answer
from qrf_conformance.vectors import load_vectors
from qrf_ref import reference

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("spec/*.md"))}
TEXT = "\n".join(PAGES.values())
VECTORS = {vector["id"]: vector for chapter in CHAPTERS for vector in load_vectors(chapter)}
EXAMPLES = re.findall(r"^```json example:(\S+)\n(.*?)^```", TEXT, re.MULTILINE | re.DOTALL)


def cited(text):
    prefixes = {clause.partition("-")[0] for clause in clause_texts()}
    return {name for name in re.findall(rf"\b{CLAUSE}", text) if name.split("-")[0] in prefixes}


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


def test_every_clause_has_a_check_and_every_check_a_clause():
    assert [check.id for check in all_checks() if not check.clauses] == []
    assert {clause for check in all_checks() for clause in check.clauses} == set(clause_texts())


def test_names_are_unique():
    ids = [check.id for check in all_checks()]
    assert repeated([*ids, *CHAPTERS]) == []
    assert [name for name in ids if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name)] == []
    assert repeated(re.findall(r"^#{3,4} (\S+)$", TEXT, re.MULTILINE)) == []


def test_checks_call_known_operations():
    assert [check.id for check in all_checks() if not check.operations] == []
    assert {name for check in all_checks() for name in check.operations} == set(all_operations())


@pytest.mark.parametrize("clause", clause_texts())
def test_clause_has_a_status_and_a_rule(clause):
    assert re.match(r"\*\*Status:\*\* (derived|chosen|free)", clause_texts()[clause])
    assert len(rule(clause)) > 20


def test_public_functions_of_the_reference_cite_a_clause():
    functions = inspect.getmembers(reference, inspect.isfunction)
    public = [f for name, f in functions if f.__module__ == reference.__name__ and name[0] != "_"]
    assert public
    assert [f.__name__ for f in public if not cited(f.__doc__ or "")] == []


def test_no_file_cites_an_unknown_clause():
    unknown = {
        (path.name, name)
        for pattern in ("spec/*.md", "qrf_ref/*.py", "conformance/**/*.py", "conformance/*.md")
        for path in ROOT.glob(pattern)
        for name in cited(path.read_text(encoding="utf-8")) - set(clause_texts())
    }
    assert unknown == set()


@pytest.mark.parametrize("name", all_operations())
def test_operation_is_documented_with_an_example(name):
    [page] = [page for page in PAGES.values() if f"\n#### {name}\n" in page]
    assert [
        word for word in all_operations()[name].kinds if not re.search(rf"\b{word}\b", page)
    ] == []
    assert any(json.loads(body)["op"] == name for _, body in EXAMPLES)


def test_the_index_lists_every_page():
    assert set(re.findall(r"\]\((\w+)\.md\)", PAGES["README"])) == set(PAGES) - {"README"}


@pytest.mark.parametrize(("name", "body"), EXAMPLES, ids=[name for name, _ in EXAMPLES])
def test_example_is_its_vector(name, body):
    assert json.loads(body) == {field: VECTORS[name][field] for field in ("op", "args", "expect")}


class Replay:
    """Answers any call with one recorded reply."""

    operations, precision, is_python = frozenset(all_operations()), "float64", True

    def __init__(self, reply):
        self.reply = reply

    def call(self, operation, arguments):
        return read_answer(self.reply, operation, arguments)


def test_serve_answers_the_examples_as_they_are_written():
    offered = [(name, body) for name, body in EXAMPLES if "scopes" not in VECTORS[name]]
    requests = b"".join(encode({"id": name, **json.loads(body)}) for name, body in offered)
    command = [sys.executable, "-m", "qrf_conformance", "serve"]
    output = subprocess.run(command, input=requests, capture_output=True, check=True).stdout
    _, *replies = map(json.loads, output.splitlines())
    assert [reply["id"] for reply in replies] == [name for name, _ in offered]
    for reply in replies:
        vector = VECTORS[reply["id"]]
        if vector["expect"] == "refused":
            assert "error" in reply
        else:
            assert run_check(Replay(reply), as_check(vector)).status == "passed", reply
