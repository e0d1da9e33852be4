"""The harness's imports run one way."""

import ast
from pathlib import Path

import pytest

import qrf_conformance

ROOT = Path(qrf_conformance.__file__).parent
# Each part may import only those before it.
ORDER = [
    "core",
    "exact",
    "judges",
    "strategies",
    "auditing",
    "explanations",
    "transport",
    "vectors",
    "experiments",
    "showing",
    "checks",
    "libraries",
    "predictors",
    "audits",
    "running",
    "cli",
    "__main__",
    "__init__",
]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{name.name}" for name in node.names)
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)


def parts_used(part):
    paths = (ROOT / part).rglob("*.py") if (ROOT / part).is_dir() else [ROOT / f"{part}.py"]
    return {tuple(name.split(".")[:2]) for path in paths for name in imported(path)}


def test_every_part_has_its_place():
    assert {
        path.relative_to(ROOT).parts[0].removesuffix(".py") for path in ROOT.rglob("*.py")
    } == set(ORDER)


@pytest.mark.parametrize("part", ORDER)
def test_a_part_imports_only_those_before_it(part):
    used = {name[1] for name in parts_used(part) if name[0] == "qrf_conformance"}
    assert used - set(ORDER[: ORDER.index(part) + 1]) == set()


@pytest.mark.parametrize("part", ["core", "exact", "judges", "auditing"])
def test_the_judging_owes_nothing_to_the_reference(part):
    assert "qrf_ref" not in {name[0] for name in parts_used(part)}
