"""spec/documents.md names every section, and only clauses, functions and checks that exist."""

import re

import pytest

from qrf_conformance.core.clauses import clause_texts
from qrf_conformance.running.catalogue import all_checks
from qrf_conformance.showing import functions, index

# The documents' own headings, less those that only hold subsections.
HEADINGS = {
    "TREES": "1 2 3 4 5 6.1 6.2 6.3 6.4 6.5 6.6 7 8.1 8.2 8.3 8.4 8.5 8.6 9 10 11 "
    "12.1 12.2 12.3 12.4 12.5 13 14 15 16 17 18 19 20 "
    "E01 E02 E03 E04 E05 E06 E07 E08 E09 P01 P02 P03 C01 C02",
    "QRF": "1 2 3 4 5 6 7 8",
    "QRFR": "1 2.1 2.2 3.1 3.2 3.3 4.1 4.2 4.3 4.4 4.5 5.1 5.2 6",
}
CLAUSES_OF = {check.id: set(check.clauses) for check in all_checks()}


def test_every_section_has_its_row():
    listed = [name.replace("§", "") for name in index.sections()]
    assert listed == [f"{key} {n}" for key, numbers in HEADINGS.items() for n in numbers.split()]


@pytest.mark.parametrize("name", index.sections())
def test_a_row_names_what_exists(name):
    section = index.sections()[name]
    assert set(section.clauses) <= set(clause_texts())
    assert set(section.checks) <= set(CLAUSES_OF)
    assert set(section.functions) <= {function.name for function in functions.functions()}
    if section.clauses:
        assert any(CLAUSES_OF[check] & set(section.clauses) for check in section.checks)


def test_no_name_on_the_page_is_misread():
    for _, row in index.table_rows("documents.md"):
        assert set(filter(None, row["Clauses"].split(", "))) <= set(clause_texts())
        for cell in filter(None, f"{row['Functions']}, {row['Checks']}".split(", ")):
            assert re.fullmatch(r"`[\w-]+`|\[.+\]\(.+\)", cell)


@pytest.mark.parametrize("name", index.sections())
def test_what_is_not_built_has_a_reason(name):
    section = index.sections()[name]
    assert section.functions or re.search(r"Rerun |Not built: |Nothing to build", section.notes)
    assert section.notes.lower().count("not built") == len(
        re.findall(r"Not built: [^.]+, because \w", section.notes)
    )


def test_a_derived_clause_is_on_the_row_of_a_section_that_it_cites():
    def placed(clause):
        status = clause_texts()[clause].splitlines()[0]
        rows = index.sections().items()
        return any(clause in row.clauses and index.cites(status, name) for name, row in rows)

    wholly = re.compile(r"\*\*Status:\*\* derived \(.*?\)[;\n]")  # not "derived (...) for one loss"
    derived = [clause for clause, text in clause_texts().items() if wholly.match(text)]
    assert len(derived) > 40
    assert [clause for clause in derived if not placed(clause)] == []
