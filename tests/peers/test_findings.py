"""The page of findings, the scripts that confirm them and `check --library` agree.

A finding must be present only in the version that the page names, so a fix keeps this green.
"""

import json
import re
import subprocess
import sys
from fnmatch import filter as matching
from importlib import import_module
from pathlib import Path

import pytest

from qrf_conformance.cli import main
from qrf_conformance.libraries import REGISTERED, library

CONFORMANCE = Path(__file__).parents[2] / "conformance"
PAGE = (CONFORMANCE / "findings" / "README.md").read_text(encoding="utf-8")


def documented(package):
    """The version, and for each finding its kind and the patterns of the checks that find it."""
    heading = rf"## [^\n]* ([\d.]+)\n\n`in_{package}.py`(.*?)(?:\n#|\Z)"
    version, section = re.search(heading, PAGE, re.DOTALL).groups()
    rows = re.findall(r"(?m)^\| `(\w+)` \| (.*?) \|.*\| (`[^|]*) \|$", section)
    return version, {name: (kind, re.findall("`(.*?)`", checks)) for name, kind, checks in rows}


def confirmed(package):
    """The findings that are present, by the script that does not use qrf_ref."""
    command = [sys.executable, "-B", str(CONFORMANCE / "findings" / "confirm.py"), f"in_{package}"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    outcomes = dict(re.findall(r"(?m)^(\w+) (present|fixed)", printed))
    assert outcomes.keys() == documented(package)[1].keys()
    return {name for name, outcome in outcomes.items() if outcome == "present"}


def excused(package, present):
    """The patterns of the checks that may fail. A mended finding excuses none unless present."""
    return [
        pattern
        for name, (kind, patterns) in documented(package)[1].items()
        for pattern in patterns
        if kind != "mended" or name in present
    ]


def failed_checks(name, folder):
    main(["check", "--library", name, "--report", str(folder / "report.json")])
    checks = json.loads((folder / "report.json").read_text())["checks"]
    assert {check["status"] for check in checks} <= {"passed", "failed", "not-applicable"}
    return {check["id"] for check in checks if check["status"] == "failed"}


def test_the_reference_has_no_finding(tmp_path):
    assert not failed_checks("qrf_ref", tmp_path)


@pytest.mark.parametrize("package", sorted(set(REGISTERED) - {"qrf_ref", "ranger"}))
def test_checks_fail_just_where_a_finding_is_confirmed(package, tmp_path):
    if package == "numpy":
        pytest.importorskip("numpy", "2.0", "it has no weighted quantile")
    (version, findings), present = documented(package), confirmed(package)
    failed, patterns = failed_checks(library(package).name, tmp_path), excused(package, present)
    if package == "quantile_forest":  # it grows its trees with scikit-learn
        inherited = excused("sklearn", confirmed("sklearn"))
        patterns += [re.sub(r"^(forest|\*)-", "*-", pattern) for pattern in inherited]
    assert not failed.difference(*(matching(failed, pattern) for pattern in patterns))

    mended = {name for name, (kind, _) in findings.items() if kind == "mended"}
    if import_module(package).__version__ == version:
        assert present == findings.keys() - mended
    else:
        present &= mended
    for name in present:
        assert all(matching(failed, pattern) for pattern in findings[name][1]), name
