"""The general presentation: any arguments or answer, as JSON data, under their names."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from textwrap import fill
from typing import Any

import numpy as np

from qrf_conformance.showing.sheet import WIDTH, Sheet, padded, sub
from qrf_ref.models import Tree, as_tree

TABLES = ("X", "X_train", "queries")  # a line for each feature, so that rows stand above y
MOST = 12  # entries of a list; the middle of a longer one is left out
MOST_RECORDS = 8  # and of a list of lists or records
Line = tuple[str, list[str] | str]  # a label, and its numbers or its text


def listing(values: dict[str, Any], sheet: Sheet) -> str:
    """A line or more for each value. Lists of equal length are lined up."""
    lines = [line for name, value in values.items() for line in _lines(name, value, sheet)]
    labels, text = padded([label for label, _ in lines]), []
    for label, (_, cells) in zip(labels, lines, strict=True):
        if isinstance(cells, list):
            alike = [c for _, c in lines if isinstance(c, list) and len(c) == len(cells)]
            widths = [max(map(len, column)) for column in zip(*alike, strict=True)]
            fits = len(label) + sum(widths) + 2 * len(widths) + 3 <= WIDTH
            cells = "  ".join(map(str.rjust, cells, widths) if fits else cells)
        start = f"  {label}   "
        wrapped = fill(cells, WIDTH, initial_indent=start, subsequent_indent=" " * len(start))
        text.append(wrapped or start.rstrip())
    return "\n".join(text)


def _lines(name: str, value: Any, sheet: Sheet) -> Iterator[Line]:
    if isinstance(value, dict) and list(value) == ["polynomial"]:
        yield name, f"f(x) = {_formula(value['polynomial'], sheet)}"
    elif isinstance(value, dict) and (drawing := _drawing(value, sheet)):
        yield from zip_longest([name], drawing, fillvalue="")
    elif isinstance(value, dict):
        for field, item in value.items():
            yield from _lines(f"{name}.{field}".lstrip("."), item, sheet)
    elif not isinstance(value, list):
        yield name, sheet.number(value, name)
    elif not any(isinstance(item, list | dict) for item in value):
        yield name, _cells(name, value, sheet)
    elif name in TABLES and len(value) > 1:
        for j, feature in enumerate(zip_longest(*value, fillvalue="")):
            yield (
                f"{name}: {sub('x', j)}" if value[0][1:] else name,
                _cells(name, list(feature), sheet),
            )
    elif name == "groups":
        yield name, "  ".join(map(str, value))
    else:
        for i, item in enumerate(value):
            if len(value) <= MOST_RECORDS or i in (0, 1, len(value) - 1):
                yield from _lines(f"{name}[{i}]" if value[1:] else name, item, sheet)
            elif i == 2:
                yield "...", ""


def _cells(path: str, values: list[Any], sheet: Sheet) -> list[str] | str:
    if len(values) <= MOST:
        return [sheet.number(value, f"{path}[{i}]") for i, value in enumerate(values)] or "empty"
    if isinstance(values[0], int) and values == list(range(values[0], values[0] + len(values))):
        return f"{values[0]} to {values[-1]}"
    first, second, last = map(sheet.number, (*values[:2], values[-1]))
    return f"{first}  {second}  ...  {last}  ({len(values):,} values)"


def _formula(terms: list[dict[str, Any]], sheet: Sheet) -> str:
    products = (
        "·".join([sheet.number(term["coefficient"]), *(sub("x", j) for j in term["features"])])
        for term in terms
    )
    text = " " + (" + ".join(products) or "0").replace("+ -", "− ")
    return text.replace(" 1·", " ").strip()


def _drawing(record: dict[str, Any], sheet: Sheet) -> list[str]:
    """The record as a tree, unless it is none or a drawing would hide some of it."""
    if set(record) - {"missing_left", "categories"} != set(Tree._fields):
        return []
    try:
        tree = as_tree(record)
    except (TypeError, ValueError):
        return []
    numbers = [*tree.threshold, *tree.value[tree.feature < 0]]
    if not sheet.rounded and any(float(f"{each:.6g}") != each for each in numbers):
        return []
    if len(tree.value) == 1:
        return [f"one leaf: {sheet.number(tree.value[0])}"]
    names = [sub("x", j) for j in tree.feature]  # one for each node, as each has its own question
    for node, codes in enumerate(record.get("categories") or []):
        if codes is not None:
            names[node] += f" in {{{', '.join(map(sheet.number, codes))}}}"
    for node in np.flatnonzero(record.get("missing_left") or []).tolist():
        names[node] = f"{sub('x', tree.feature[node])} is missing, or {names[node]}"
    nodes = np.where(tree.feature < 0, -1, np.arange(len(names)))
    lines = drawn(tree._replace(feature=nodes), names, sheet)
    return [re.sub(r"} <= .*", "}?", line) for line in lines]  # a list of codes has no threshold


def drawn(tree: Any, names: list[str], sheet: Sheet) -> list[str]:
    """A line for each node, in preorder."""
    value = np.array([float(sheet.number(each)) for each in tree.value])
    return Tree(tree.feature, tree.threshold, tree.left, tree.right, value).text(names).splitlines()
