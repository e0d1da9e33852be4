"""The clauses of the specification, read from its pages."""

import re
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel carries a copy of the pages; a checkout has them at its top.
SPEC = _PACKAGE / "spec" if (_PACKAGE / "spec").is_dir() else _PACKAGE.parents[1] / "spec"
CHAPTERS = (
    "cart",
    "bagging",
    "quantiles",
    "boosting",
    "permutation",
    "shapley",
    "scores",
    "calibration",
    "tuning",
    "dates",
    "experiments",
    "models",
    "histograms",
    "missing",
    "sampling",
    "losses",
    "limits",
    "categories",
    "monotone",
)
CLAUSE = r"[A-Z]{3,4}(?:-[a-z0-9]+)+"


@cache
def clause_texts() -> dict[str, str]:
    """The text under each `### CLAUSE` heading."""
    pages = (path.read_text(encoding="utf-8") for path in sorted(SPEC.glob("*.md")))
    pattern = re.compile(rf"^### ({CLAUSE})\n(.*?)(?=^#{{1,3}} |\Z)", re.MULTILINE | re.DOTALL)
    return {name: text.strip() for page in pages for name, text in pattern.findall(page)}


def rule(clause: str) -> str:
    """The first sentence after a clause's status, or "" if the spec has no such clause."""
    paragraphs = clause_texts().get(clause, "").split("\n\n")
    text = paragraphs[1] if paragraphs[1:] else ""
    if text.endswith(":") and paragraphs[2:]:  # the sentence runs on into a formula
        text += f" {paragraphs[2]}"
    return re.split(r"(?<=\.) ", " ".join(text.replace("**", "").split()))[0]
