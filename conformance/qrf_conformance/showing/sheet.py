"""Numbers, tables and prose as text, with a document's figures in brackets beside our own."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from textwrap import fill
from typing import Any

import numpy as np

from qrf_conformance.vectors.printed import TOLERANCE, agrees

WIDTH = 100
Column = list[str]  # a heading, then the cells


class Lesson(str):
    """A paragraph that explains a method, and that a page need give only once."""


class Sheet:
    """Writes the numbers of one example. `printed` is by path, as in a vector.

    Each printed figure is handed out once, so `printed` ends up holding those not yet shown.
    """

    def __init__(self, printed: Mapping[str, Any], rounded: bool) -> None:
        self.rounded = rounded
        self.printed: dict[str, str] = {}
        for path, texts in printed.items():
            for index, text in np.ndenumerate(np.array(texts, dtype=object)):
                self.printed.setdefault(path + "".join(f"[{i}]" for i in index), text)

    def number(self, value: Any, path: str = "") -> str:
        """To four decimals, or in full where the example turns on the last digits."""
        if not isinstance(value, float):
            text = "none" if value is None else str(value)
        elif self.rounded:
            value = round(value, 12)
            text = repr(float(f"{value:z.4f}" if abs(value) >= 0.01 else f"{value:z.4g}"))
        else:
            text = repr(float(value))
        text = {"inf": "∞", "-inf": "-∞", "nan": "NaN"}.get(text, text.removesuffix(".0"))
        return f"{text} {self.beside(value, path)}".rstrip()

    def beside(self, value: Any, path: str) -> str:
        """The printed figure in brackets, if there is one."""
        if (text := self.printed.pop(path, None)) is None:
            return ""
        same = agrees(value, text, TOLERANCE, as_printed=True)
        return f"[{text}]" if same else f"[{text}: DIFFERS]"

    def column(self, heading: str, values: Iterable[Any], path: str | Sequence[str] = "") -> Column:
        """Numbers lined up on their points. `path` is that of them all, or a list for each."""
        values = list(values)
        paths = [f"{path}[{i}]" for i in range(len(values))] if isinstance(path, str) else path
        parts = [self.number(value).partition(".") for value in values]
        before = max((len(whole) for whole, _, _ in parts), default=0)
        cells = padded([whole.rjust(before) + point + rest for whole, point, rest in parts])
        width = max(map(_width, [heading, *cells]))
        lines = zip([heading, *cells], ["", *map(self.beside, values, paths)], strict=True)
        return [f"{text.center(width)} {printed}".rstrip() for text, printed in lines]


def padded(cells: Sequence[str]) -> list[str]:
    width = max(map(_width, cells), default=0)
    return [cell + " " * (width - _width(cell)) for cell in cells]


def _width(text: str) -> int:
    return len(text.replace("\N{COMBINING MACRON}", ""))


def table(*columns: Column, gap: int = 3) -> str:
    rows = zip_longest(*map(padded, columns), fillvalue="")
    return "\n".join(f"  {(' ' * gap).join(row)}".rstrip() for row in rows)


def wrapped_table(rows: list[list[str]]) -> str:
    """A table of prose, whose widest columns wrap until it fits."""
    longest = [max(map(len, column)) for column in zip(*rows, strict=True)]
    fitting = (n for n in range(WIDTH, 10, -1) if sum(min(n, w) + 3 for w in longest) <= WIDTH)
    width = next(fitting, 10)
    wrapped = ([prose(cell, width=width).split("\n") for cell in row] for row in rows)
    lines = [line for row in wrapped for line in zip_longest(*row, fillvalue="")]
    return table(*map(list, zip(*lines, strict=True)))


def sub(letter: str, number: int) -> str:
    """A letter with a subscript: x₀, F₁₂."""
    return letter + str(number).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))


def feature_names(count: int) -> list[str]:
    return ["x"] if count == 1 else [sub("x", j) for j in range(count)]


def prose(text: str, hanging: int = 0, width: int = WIDTH) -> str:
    """A paragraph of Markdown as wrapped plain text."""
    text = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", " ".join(text.split()))
    text = re.sub(r"`|\*\*|(?<!\w)\*(?=\w)|(?<=\w)\*(?!\w)", "", text)
    text = re.sub(r" ([=+−·/<≤>≥]) ", "\N{NBSP}\\1\N{NBSP}", text)  # a formula stays on one line
    lines = fill(
        text, width, subsequent_indent=" " * hanging, break_on_hyphens=False, break_long_words=False
    )
    return lines.replace("\N{NBSP}", " ")
