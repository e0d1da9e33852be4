"""The README counts the bugs on the page of findings, and the page lists what the scripts confirm.

tests/peers/test_findings.py runs the scripts; this needs none of their libraries.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "conformance" / "findings"
PAGE = (FOLDER / "README.md").read_text(encoding="utf-8")
SECTIONS = {  # script: each finding's name and kind
    re.search(r"`(in_\w+\.\w+)`", section)[1]: re.findall(r"(?m)^\| `(\w+)` \| (.*?) \|", section)
    for section in PAGE.split("\n## ")[1:]
}


def test_every_script_has_a_section():
    assert SECTIONS.keys() == {path.name for path in FOLDER.glob("in_*")}


@pytest.mark.parametrize("script", SECTIONS)
def test_a_section_labels_just_what_its_script_confirms(script):
    source = (FOLDER / script).read_text(encoding="utf-8")
    if script.endswith(".R"):
        confirmed = re.findall(r'(?m)^say\("(\w+)"', source)
    else:
        confirmed = re.findall(r"\w+", source.partition("\nFINDINGS = ")[2])
    names, kinds = zip(*SECTIONS[script], strict=True)
    assert sorted(names) == sorted(confirmed)
    assert set(kinds) <= set(re.findall(r"(?m)^- \*\*(.*?)\*\*:", PAGE))


def test_the_readme_counts_only_the_bugs():
    bugs = [script for script, rows in SECTIONS.items() for _, kind in rows if kind == "bug"]
    readme = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())
    assert f"{len(bugs)} bugs in {len(set(bugs))} released libraries" in readme
