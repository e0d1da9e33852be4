"""What there is to show, and which of it a typed name means."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from typing import NamedTuple

from qrf_conformance.core.clauses import CHAPTERS, CLAUSE, SPEC, clause_texts
from qrf_conformance.core.text import printable, some
from qrf_conformance.experiments import worked
from qrf_conformance.vectors import Vector, load_vectors


class Section(NamedTuple):
    """What spec/documents.md says of one section."""

    subject: str
    clauses: list[str]
    functions: list[str]
    checks: list[str]
    notes: str


def cells(line: str) -> list[str]:
    """The cells of a line of a Markdown table."""
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:-1]]


def table_rows(page: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row of a page's tables, by column name, with the heading above it."""
    heading = ""
    columns: list[str] = []
    for line in (SPEC / page).read_text(encoding="utf-8").splitlines():
        if not line.startswith("|"):
            heading, columns = line[3:] if line.startswith("## ") else heading, []
        elif not columns:
            columns = cells(line)
        elif not line.startswith("|-"):
            yield heading, dict(zip(columns, cells(line), strict=True))


@cache
def sections() -> dict[str, Section]:
    """Each section by its name, such as "TREES §8.1". A long one has several rows on the page."""
    rows: dict[str, list[dict[str, str]]] = {}
    for document, row in table_rows("documents.md"):
        rows.setdefault(f"{document} {row['Section']}", []).append(row)

    def section(own: list[dict[str, str]]) -> Section:
        def named(column: str, pattern: str = r"`(.+?)`") -> list[str]:
            return list(dict.fromkeys(re.findall(pattern, " ".join(row[column] for row in own))))

        subject = ", ".join(row["Subject"] for row in own)
        notes = " ".join(row["Notes"] for row in own).strip()
        return Section(
            subject, named("Clauses", CLAUSE), named("Functions"), named("Checks"), notes
        )

    return {name: section(own) for name, own in rows.items()}


@cache
def chapters() -> dict[str, list[str]]:
    """The clauses on each page of the specification."""
    pages = dict.fromkeys([*CHAPTERS, *sorted(path.stem for path in SPEC.glob("*.md"))])
    texts = {page: (SPEC / f"{page}.md").read_text(encoding="utf-8") for page in pages}
    found = {page: re.findall(rf"^### ({CLAUSE})$", text, re.M) for page, text in texts.items()}
    return {page: clauses for page, clauses in found.items() if clauses}


def vectors_of(chapter: str) -> list[Vector]:
    return load_vectors(chapter) + (worked.load() if chapter == "experiments" else [])


@cache
def vectors() -> dict[str, Vector]:
    return {vector["id"]: vector for chapter in chapters() for vector in vectors_of(chapter)}


def cites(source: str, section: str) -> bool:
    """Whether a source such as "QRF §3, TREES §16, 18 (P01)" names this section."""
    document, number = section.replace("§", "").split()
    parts = re.findall(r"([A-Z]{3,}) ((?:(?![A-Z]{3}).)*)", source)
    return any(key == document and number in re.findall(r"[\w.]+", rest) for key, rest in parts)


def within(name: str) -> list[str]:
    """The sections of a document, or the parts of a section such as "TREES §8"."""
    return [each for each in sections() if each.startswith((f"{name} ", f"{name}."))]


def resolve(typed: str) -> str:
    """The name that was meant, whatever its case and punctuation. A section may lack its key."""
    groups = dict.fromkeys(re.split(cut, name)[0] for name in sections() for cut in (" ", r"\."))
    parts = list(sections() | groups)
    names = [*parts, *chapters(), *clause_texts(), *vectors()]
    if typed in names:
        return typed
    key = _key(typed)
    found = [name for name in names if _key(name) == key]
    found = found or [name for name in parts if _key(name.split()[-1]) == key]
    if len(found) == 1:
        return found[0]
    keys = {_key(name): name for name in names}
    near = (
        found
        or [name for name, vector in vectors().items() if _key(vector.get("op", "")) == key != ""]
        or [name for each, name in keys.items() if key and f" {key} " in f" {each} "]
        or [keys[each] for each in get_close_matches(key[:100], keys, 3, 0.7)]
    )
    problem = "more than one thing is" if found else "no section, clause or vector is"
    hint = f"Did you mean {some(near, 6)}?" if near else "`qrf-ref show` lists what there is."
    raise ValueError(f"{problem} called '{printable(typed, 60)}'. {hint}")


def _key(name: str) -> str:
    """Words and numbers alone. An exercise loses its "40-" or the "§18" that holds its answer."""
    text = re.sub(r"\b(section|sec|exercise)\b", "", name.lower())
    text = re.sub(r"(40-|1[5-8]\W+)(?=[epc]\d+\W*$)", "", text)
    return " ".join(
        word.lstrip("0") or "0" for word in re.findall(r"[^\W\d_]+|\d+(?:\.\d+)*", text)
    )
