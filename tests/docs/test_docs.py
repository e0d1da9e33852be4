"""The README and the library's guide say what the code does, and no page has a dead link."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from mutants import listed

ROOT = Path(__file__).parents[2]
FOLDERS = ("qrf_ref", "spec", "conformance", "tests")
PAGES = [*ROOT.glob("*.md"), *(page for name in FOLDERS for page in (ROOT / name).rglob("*.md"))]


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def test_the_forest_in_the_readme_is_calibrated(capsys):
    exec(blocks("README.md", "python")[0], {})
    raw, calibrated = map(float, capsys.readouterr().out.split())
    assert raw < calibrated == pytest.approx(0.9, abs=0.05)


def test_the_audit_in_the_readme_passes(capsys):
    pytest.importorskip("sklearn")
    exec(blocks("README.md", "python")[1], {})
    assert capsys.readouterr().out == "passed\n"


def test_the_faulty_port_in_the_readme_gets_the_report_shown(tmp_path):
    (tmp_path / "my_port.py").write_text(blocks("README.md", "python")[2])
    command = [sys.executable, "-X", "utf8", "-m", "qrf_conformance", "check", "--port", "my_port"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    shown = ".*".join(map(re.escape, blocks("README.md", "text")[0].split("...")))
    assert run.returncode == 1
    assert re.search(shown, run.stdout, re.DOTALL), run.stdout


def test_the_assertions_in_the_guide_hold():
    code = "\n".join(blocks("qrf_ref/README.md", "python"))
    assert "assert" in code
    exec(code, {})


def test_ci_runs_the_readmes_test_command():
    script = (ROOT / ".ci/run").read_text().splitlines()
    assert set(blocks("README.md", "sh")[1].strip().split(" && ")) <= set(script)


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", ["README.md", "conformance/what-it-catches.md"])
def test_the_counts_of_mutants_and_variants_are_current(page):
    numbers = re.findall(r"\d+", (ROOT / page).read_text(encoding="utf-8"))
    assert {str(len(listed("MUTANTS"))), str(len(listed("VARIANTS")))} <= set(numbers)
