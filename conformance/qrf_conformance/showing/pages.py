"""The page of a section, a clause or a vector, and the lists of them."""

import re
from collections.abc import Iterable, Iterator
from textwrap import indent

from qrf_conformance.core.clauses import clause_texts
from qrf_conformance.core.text import some
from qrf_conformance.showing import functions, index
from qrf_conformance.showing.examples import example
from qrf_conformance.showing.index import chapters, sections, vectors
from qrf_conformance.showing.sheet import WIDTH, Lesson, prose, table, wrapped_table

EXAMPLE = re.compile(r"^```json example:(\S+)\n.*?^```", re.MULTILINE | re.DOTALL)
MOST_LINES = 50  # of source on a page. Functions that do not fit are only named.
START = """\
qrf-ref show NAME prints a rule, the function that states it, and a worked example. Try:

  qrf-ref show TREES 8.1     the eight stocks' table of cuts
  qrf-ref show TREES 8.3     two rounds of boosting
  qrf-ref show E07           Shapley values, coalition by coalition
  qrf-ref show CART-gain     a clause of the specification
  qrf-ref show cart          a chapter's clauses and vectors"""


def show(typed: str) -> str:
    """The page that a name asks for, or with no name the list of what there is."""
    if not typed.strip():
        return "\n\n".join(_contents())
    name = index.resolve(typed)
    if name in vectors():
        page = _vector
    elif name in clause_texts():
        page = _clause
    elif name in sections():
        page = _section
    else:
        page = _chapter if name in chapters() else _sections
    said: list[str] = []
    for paragraph in page(name):
        if not (isinstance(paragraph, Lesson) and paragraph in said):
            said.append(paragraph)
    return "\n\n".join(said)


def _contents() -> Iterator[str]:
    for document in dict.fromkeys(name.split()[0] for name in sections()):
        yield from _sections(document)
    yield _heading("The specification")
    for chapter, clauses in chapters().items():
        yield from _see(chapter, clauses)
    yield START


def _sections(name: str) -> Iterator[str]:
    names = index.within(name)
    yield _heading(name)
    yield table(names, [sections()[each].subject for each in names])


def _chapter(name: str) -> Iterator[str]:
    yield _heading(f"The chapter spec/{name}.md")
    yield from _see("Clauses", chapters()[name])
    yield from _see("Vectors", [vector["id"] for vector in index.vectors_of(name)])


def _section(name: str) -> Iterator[str]:
    section = sections()[name]
    yield _heading(f"{name}: {section.subject}")
    if section.notes:
        yield prose(section.notes)
    if section.clauses:
        yield _heading("The rule")
        yield from map(_statement, section.clauses)
    yield from _source([functions.named(each) for each in section.functions])
    own = [key for key, vector in vectors().items() if index.cites(vector["source"], name)]
    shown = [key for key in section.checks if key in vectors()]
    for key in shown:
        yield from _example(key)
    if numbers := [key for key in own if "label" in vectors()[key]]:
        yield _heading("Numbers about its data; the document's are in [brackets]")
        yield "\n".join(line for key in numbers for line in example(vectors()[key]))
    if errata := list(_errata(name)):
        yield _heading("Where the document is wrong")
        yield "\n".join(prose(f"- {erratum}", hanging=2) for erratum in errata)
    yield from _see("More vectors from here", [key for key in own if key not in shown + numbers])
    yield from _see("Checks, for qrf-ref check --only", section.checks)
    if "Rerun" in section.notes:
        yield f"To rerun its experiment: qrf-ref reproduce --only {name.split()[0]}"


def _errata(section: str) -> Iterator[str]:
    for _, row in index.table_rows("errata.md"):
        if index.cites(row.get("Where", ""), section):
            if "Fault" in row:
                yield f"In its code: {row['Fault']} ({row['Clause']})."
            else:
                yield f"It says: {row['It says']}. Erratum: {row['Right']}."


def _clause(name: str) -> Iterator[str]:
    """Its text, with the examples worked in place, and then the documents' fullest example."""
    first, *rest = EXAMPLE.split(clause_texts()[name])
    yield _heading(name)
    yield from _markdown(first)
    shown = rest[::2]
    for key, text in zip(shown, rest[1::2], strict=True):
        yield from _example(key)
        yield from _markdown(text)
    yield from _stated(name)
    own = {key: vector for key, vector in vectors().items() if name in vector.get("clauses", [])}
    printed = [key for key in own if own[key]["clauses"][0] == name and "printed" in own[key]]
    if printed and not set(printed) & set(shown):
        shown.append(max(printed, key=lambda key: len(own[key]["printed"])))
        yield from _example(shown[-1])
    yield from _see("Sections", [key for key, each in sections().items() if name in each.clauses])
    yield from _see("More vectors", [key for key in own if key not in shown])
    yield f"To check a port: qrf-ref check --only {name}"


def _vector(name: str) -> Iterator[str]:
    vector = vectors()[name]
    if clauses := vector.get("clauses", []):
        yield _heading("The rule")
        yield _statement(clauses[0])
        yield from _stated(clauses[0])
    yield from _example(name)
    yield prose(f"Why it is a vector: {vector['why']}", hanging=2)
    yield from _see("Its other clauses", clauses[1:])
    yield from _see("Sections", [key for key in sections() if index.cites(vector["source"], key)])


def _example(name: str) -> Iterator[str]:
    vector = vectors()[name]
    source = f"{vector['source']}; its figures are in [brackets]"
    yield _heading(f"Example {name}" + f", from {source}" * ("printed" in vector))
    yield from example(vector)


def _statement(clause: str) -> str:
    """A clause's first paragraph after its status, with the formula or list that completes it."""
    _, rule, *rest = EXAMPLE.split(clause_texts()[clause])[0].strip().split("\n\n")
    completion = [each for each in rest[:1] if each.startswith("    ") or rule.endswith(":")]
    return "\n\n".join(_markdown("\n\n".join([f"{clause}: {rule}", *completion])))


def _stated(clause: str) -> Iterator[str]:
    if found := functions.stating(clause):
        yield from _source(found[:1])
        yield from _see("Also cited by", [each.name for each in found[1:]])
    else:
        places = some(functions.mentions(clause), 3)
        yield prose(
            "No one function of qrf_ref states this rule." + f" See {places}." * bool(places)
        )


def _source(found: list[functions.Function]) -> Iterator[str]:
    """Functions in full if they are short, and otherwise by their first lines."""
    if not found:
        return
    yield _heading("The function" + "s" * (len(found) > 1))
    short = sum(each.source.count("\n") + 1 for each in found) <= MOST_LINES
    for each in found:
        if short:
            yield f"{each.place}\n{indent(each.source, '  ')}"
        else:
            summary = each.docstring.partition("\n")[0]
            yield f"{each.name}, at {each.place}\n  {summary}"


def _markdown(text: str) -> Iterator[str]:
    for block in filter(str.strip, text.strip("\n").split("\n\n")):
        if block.startswith("|"):
            yield wrapped_table(
                [index.cells(line) for line in block.splitlines() if line[1] != "-"]
            )
        elif block.startswith(("    ", "```")):
            yield block
        elif re.match(r"(-|\d+\.) ", block):
            yield "\n".join(prose(item, 2) for item in re.split(r"\n(?=(?:-|\d+\.) )", block))
        else:
            yield prose(block)


def _see(label: str, names: Iterable[str]) -> Iterator[str]:
    if names := list(names):
        yield prose(f"{label}: {', '.join(names)}", hanging=2)


def _heading(text: str) -> str:
    return f"== {text} ".ljust(WIDTH, "=").rstrip()
