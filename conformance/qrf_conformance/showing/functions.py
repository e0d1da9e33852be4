"""The functions of qrf_ref, read from its source and found by the clauses that they cite."""

import ast
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import qrf_ref
from qrf_conformance.core.clauses import CLAUSE

PACKAGE = Path(qrf_ref.__file__).parent


class Function(NamedTuple):
    name: str
    place: str
    docstring: str
    source: str


@cache
def _files() -> dict[str, str]:
    """The source of each module: reference.py first, and its helpers last."""
    paths = sorted(
        PACKAGE.rglob("*.py"), key=lambda p: (p.stem != "reference", p.parent.name == "support", p)
    )
    return {p.relative_to(PACKAGE.parent).as_posix(): p.read_text(encoding="utf-8") for p in paths}


@cache
def functions() -> list[Function]:
    """Every function and class at the top of a module."""
    found = []
    for path, text in _files().items():
        lines = text.splitlines()
        for node in ast.parse(text).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                source = "\n".join(lines[node.lineno - 1 : node.end_lineno])
                docstring = ast.get_docstring(node) or ""
                found.append(Function(node.name, f"{path}:{node.lineno}", docstring, source))
    return found


def named(name: str) -> Function:
    return next(function for function in functions() if function.name == name)


def stating(clause: str) -> list[Function]:
    """The functions that cite a clause, led by those whose docstring opens a line with it."""
    opens = re.compile(rf"^({CLAUSE}, )*{clause}[,:]", re.MULTILINE)
    citing = [each for each in functions() if clause in re.findall(CLAUSE, each.source)]
    return sorted(citing, key=lambda each: not opens.search(each.docstring))


def mentions(clause: str) -> list[str]:
    """The lines that cite a clause, for one that no single function states."""
    return [
        f"{path}:{number}"
        for path, text in _files().items()
        for number, line in enumerate(text.splitlines(), 1)
        if clause in re.findall(CLAUSE, line)
    ]
