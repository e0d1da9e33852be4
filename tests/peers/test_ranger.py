"""ranger's forests, written by our R script, pass the audit. Without R these tests fail."""

import json
import re
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest

from qrf_conformance.audits import audit_bundle

HERE = Path(__file__).parent
CONFORMANCE = HERE.parents[1] / "conformance"


def rscript(*arguments):
    done = subprocess.run(["Rscript", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    rscript(HERE / "ranger_models.R", files("qrf_conformance") / "adapters" / "ranger.R", folder)
    return folder


def test_ordinary_forests_pass(folder):
    bundles = sorted(folder.iterdir())
    assert len(bundles) >= 48
    for path in bundles:
        report = audit_bundle(path)
        assert report.ok, f"{path.name}\n{report}"
        judged = {stage.name for stage in report.stages}
        assert ("best cuts" in judged) != path.stem.endswith("-random")


def test_a_changed_member_is_located(folder, tmp_path):
    document = json.loads((folder / "swiss-quantiles.json").read_text())
    members = document["trees"][7]["members"]
    members["value"][0] = members["value"][1]
    (tmp_path / "changed.json").write_text(json.dumps(document))
    failure = audit_bundle(tmp_path / "changed.json").failure
    assert (failure.name, failure.tree, failure.node) == ("leaf members", 7, members["node"][0])


def test_the_findings_are_confirmed():
    page = (CONFORMANCE / "findings" / "README.md").read_text(encoding="utf-8")
    heading, section = re.search(r"## ranger (.*?)\n(.*?)(?:\n#|\Z)", page, re.DOTALL).groups()
    printed = rscript(CONFORMANCE / "findings" / "in_ranger.R")
    outcomes = dict(re.findall(r"(?m)^(\w+) (present|fixed)", printed))
    assert outcomes.keys() == set(re.findall(r"(?m)^\| `(\w+)` \|", section))
    if rscript("-e", 'cat(format(packageVersion("ranger")))') in heading.split():
        assert set(outcomes.values()) == {"present"}
