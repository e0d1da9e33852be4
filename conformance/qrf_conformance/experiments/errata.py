"""What spec/errata.md says of a printed figure or claim. Reports quote it, so the two agree."""

from qrf_conformance.core.clauses import SPEC

PAGE = "spec/errata.md"


def quote(document: str, words: str) -> str:
    """The one erratum of this document whose "It says" holds these words."""
    lines = (SPEC / "errata.md").read_text(encoding="utf-8").splitlines()
    rows = (line.strip("| ").split(" | ") for line in lines if line.startswith(f"| {document} "))
    [(where, says, right)] = [row[:3] for row in rows if words in row[1]]
    return f"{where}: {says}. Erratum: {right}."
