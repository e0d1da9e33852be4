"""`qrf-ref reproduce`, as a user meets it."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from qrf_conformance.cli import main
from qrf_conformance.experiments import baselines, command, protocols, trees

WITH_NUMPY_ALONE = """
import sys
sys.modules.update(dict.fromkeys(["hypothesis", "pytest", "matplotlib", "scipy", "sklearn"]))
from qrf_conformance.cli import main
sys.exit(main())
"""


def reproduce(capsys, *words):
    assert main(["reproduce", *words]) == 0
    return capsys.readouterr().out


def bare(*words):
    line = [
        sys.executable,
        "-X",
        "utf8",
        "-W",
        "error",
        "-c",
        WITH_NUMPY_ALONE,
        "reproduce",
        *words,
    ]
    return subprocess.run(line, capture_output=True, encoding="utf-8", check=False)


def test_runs_with_numpy_alone_and_shows_progress():
    done = bare("--only", "qrf", "--data-sets", "3")
    assert done.returncode == 0
    assert done.stderr.startswith("running QRF, data set 1 of 3\n")
    assert re.search(r"quantile forest +0\.239 +0\.2\d+ ± 0\.\d+ +\w+ \[1\]\n", done.stdout)
    assert re.findall(r"== (\w+)", done.stdout) == ["QRF"]


def test_plots_without_matplotlib_are_refused_before_any_work(tmp_path):
    done = bare("--plots", str(tmp_path / "pictures"))
    assert (done.returncode, done.stdout) == (2, "")
    assert "[plots]" in done.stderr
    assert not list(tmp_path.iterdir())


def test_the_seed_decides_the_output(capsys):
    first, again, other = (
        reproduce(capsys, "--only", "QRF", "--data-sets", "2", "--seed", seed) for seed in "001"
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--seed", "-1"], "--seed"),
        (["--data-sets", "0"], "--data-sets"),
        (["--data-sets", "10001"], "--data-sets"),
        (["--only", "QRFR", "--plots", "pictures"], "nothing to draw"),
    ],
)
def test_bad_options_are_refused(capsys, words, cause):
    assert main(["reproduce", *words]) == 2
    out, error = capsys.readouterr()
    assert not out
    assert cause in error


def test_the_report_explains_where_a_document_is_wrong(capsys):
    out = " ".join(reproduce(capsys, "--only", "QRF", "--data-sets", "2").split())
    first, second = re.findall(r" 0\.381 0\.\d+ ± 0\.\d+ \w+ (\[\d\])", out)
    assert first == second
    assert f"{first} QRF §4: A Gaussian with one global σ scores 0.381. Erratum: Mislabelled" in out
    assert "spec/errata.md" in out


def test_baselines_without_scikit_learn_are_reported_as_not_run():
    done = bare("--only", "QRFR", "--data-sets", "1")
    assert done.returncode == 0
    missing = re.findall(r"(?m)^  (\S.*?) +- +not run$", done.stdout)
    assert missing == ["its own script", *baselines.BY_LEVEL]
    assert "[baselines]" in done.stdout


@pytest.mark.parametrize("full", [False, True])
def test_trees_reports_every_model_and_finding(capsys, monkeypatch, full):
    """On a few assets and folds, with the real grids cut short; `--full` without scikit-learn."""

    def small(protocol):
        grids = {
            model: {name: values[:2] for name, values in grid.items()}
            | ({"n_estimators": [3], "min_samples_leaf": [20]} if "n_estimators" in grid else {})
            for model, grid in protocol.grids.items()
        }
        days = (protocol.min_train_dates + 2 * protocol.test_dates) * protocol.stride
        return protocol._replace(days=days, assets=4, grids=grids)

    if full:
        sizes = map(small, (protocols.FULL, protocols.FULL_STOPPING, protocols.FULL_WIDE))
        monkeypatch.setattr(trees, "FULL_STUDY", study := trees.study("full", 1, *sizes))
        monkeypatch.setattr(baselines, "installed", lambda: False)
    else:
        sizes = map(small, (protocols.QUICK, protocols.QUICK_STOPPING, protocols.QUICK_WIDE))
        monkeypatch.setitem(command.STUDIES, "TREES", study := trees.study("quick", 2, *sizes))
    out = reproduce(capsys, "--only", "TREES", *["--full"] * full)
    assert f"== TREES: {study.title};" in out
    rows = Counter(re.findall(r"(?m)^  (\S.*?)  +-?\d", out[: out.index("The main, weak")]))
    assert rows["zero"] == rows["training mean"] == 4
    assert {rows[model] for model in ("OLS", "Ridge", "tree", "forest", "boosting")} == {6}
    assert rows["forest, top 10"] == rows["boosting, prices only"] == 2
    assert {rows[model] for model in baselines.SHRUNK} == {0 if full else 2}
    assert len(re.findall(r"training mean +0\.00( ± 0\.00)?( +-){4} +0\.0", out)) == 4
    findings = out[out.index("The main, weak") : out.index("Numbers that follow")]
    verdicts = set(re.findall(r"(?m)  ([a-z][a-z ]+)$", findings))
    if full:
        assert verdicts == {"undecided", "not run"}
    else:
        assert (
            {"undecided"}
            < verdicts
            <= {"holds", "fails", "consistent", "inconsistent", "undecided"}
        )
    assert "nan" not in out


def test_the_manuals_commands_are_valid():
    page = (Path(__file__).parents[2] / "conformance" / "experiments.md").read_text("utf-8")
    lines = re.findall(r"^qrf-ref reproduce(.*)$", page, re.MULTILINE)
    parsed = [command._parser().parse_args(line.split()) for line in lines]
    assert [options.only for options in parsed] == [None, ["QRF"], ["TREES"]]
