"""A pass means that it was looked at: scopes, and the ways in which a run checks too little."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import qrf_ref
from qrf_conformance.cli import main
from qrf_conformance.core.clauses import CHAPTERS
from qrf_conformance.running.catalogue import all_checks, select
from qrf_conformance.running.report import Report
from qrf_conformance.running.report_text import render
from qrf_conformance.running.runner import LACKS_OPERATION, Result
from qrf_conformance.running.scopes import DEFAULT_CHAPTERS, SCOPES
from qrf_conformance.running.settings import Settings
from qrf_conformance.strategies.additions import ADDITIONS
from qrf_conformance.transport.port import InProcess

ONE = ("--only", "quantile-follows-weights")
BUNDLE = Path(__file__).parents[1] / "data" / "bundle-version-1.json"


def offering(*names):
    """Write a port of these operations; returns its options."""
    lines = [f"def {name}(*a, **k): return qrf_ref.{name}(*a, **k)" for name in names]
    Path("my_port.py").write_text("\n".join(["import qrf_ref", *lines]))
    return "--port", "my_port"


def known(*ids):
    content = {"format": "qrf-ref-known-failures", "version": 1}
    Path("known.json").write_text(json.dumps(content | {"failures": dict.fromkeys(ids, "why")}))
    return "--known-failures", "known.json"


def run_pytest(arguments):
    source = f"from qrf_conformance import port_tests\ntest_port = port_tests({arguments})\n"
    Path("test_it.py").write_text(source)
    return subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)


def flawless(operations, *scopes):
    """The report on a port that passes every check of the operations that it offers."""
    port = InProcess(SimpleNamespace(**dict.fromkeys(operations, print)))
    settings = Settings(scopes=scopes)
    results = [
        Result(each, "passed")
        if port.operations.issuperset(each.operations)
        else Result(each, "not-checked", reason=LACKS_OPERATION)
        for each in settings.selected(all_checks())
    ]
    return Report(settings, port, results)


@pytest.mark.parametrize("name", [name for name in SCOPES if name not in ADDITIONS])
def test_a_scope_needs_each_of_its_operations_and_no_other(name):
    needed = set(SCOPES[name].operations)
    whole = flawless(needed, name)
    assert whole.verdict == "conforms"
    assert f"CONFORMS as {name} at the core level" in render(whole)
    assert needed == {
        op for r in whole.results if r.status == "passed" for op in r.check.operations
    }
    for gone in needed:
        assert flawless(needed - {gone}, name).verdict == "fails"


def test_path_dependent_values_are_checked_if_offered_and_not_needed():
    called = {name for check in Settings().in_scope(all_checks()) for name in check.operations}
    assert "path_dependent_shapley_values" in called
    assert flawless(called - {"path_dependent_shapley_values"}).verdict == "conforms"
    assert flawless(called - {"tree_shapley_values"}).verdict == "passes"


def test_every_chapter_is_in_some_scope():
    assert set(DEFAULT_CHAPTERS).union(*(each.chapters for each in SCOPES.values())) == {*CHAPTERS}


def test_a_partial_port_is_shown_its_own_chapters_and_its_scope():
    text = render(flawless(SCOPES["booster"].operations))
    assert ("\nboosting " in text, "\ncart " in text) == (True, False)
    assert "--scope booster" in text


def test_a_scope_checks_what_else_its_chapters_hold_and_names_the_rest(check):
    port = offering("tree_shapley_values", "crps")
    run = check(*port, "--scope", "tree-explainer")
    assert (run.status, run.report["verdict"]) == (0, "conforms")
    assert "Outside the scope, and not checked: crps" in run.text
    assert "lacks" not in run.text
    assert check(*port, "--scope", "tree-explainer", "--only", "shapley_values").status == 2
    with Path("my_port.py").open("a") as file:
        file.write("\ndef draw_permutations(*a, **k): return [[0]]")
    assert check(*port, "--scope", "tree-explainer").status == 1


def test_a_missing_operation_of_the_scope_fails(check):
    port = offering("predict_tree")
    run = check(*port, "--scope", "tree", "--only", "predict-tree-exact")
    assert run.status == 1
    assert "FAILS as tree at the core level: the port lacks grow_tree" in run.text
    done = run_pytest("'my_port', scope='tree', only='predict-tree-exact'")
    assert "1 failed, 1 passed" in done.stdout
    assert "lacks grow_tree" in done.stdout


@pytest.mark.parametrize(
    "words", [["--scope", "wood"], ["--scope", "tree", "--library", "qrf_ref"]]
)
def test_a_bad_scope(check, words):
    run = check(*words)
    assert (run.status, "scope" in run.err) == (2, True)


@pytest.mark.parametrize("lacking", ["crps", "crps-two-values", "scores", "SCR-*"])
def test_each_name_in_only_must_be_checked(check, module, lacking):
    run = check(*module(""), *ONE, lacking)
    assert (run.status, run.report["verdict"]) == (2, "incomplete")
    assert f"NO VERDICT: no check of {lacking} could run" in run.text


def test_a_known_failure_does_not_excuse_the_checks_that_its_hang_stops(check, module):
    port, only = module("time.sleep(600)"), [ONE[1], "q-tau0-zero-weight"]
    first = select(only)[0].id
    run = check(*port, "--only", "weighted_quantile", "--timeout", "4", *known(first))
    assert (run.status, run.report["verdict"]) == (2, "incomplete")
    done = run_pytest(f"'my_port', only={only}, timeout=4, known_failures='known.json'")
    assert "1 failed, 1 xfailed" in done.stdout


def test_a_copy_whose_imports_load_the_reference_is_not_passed(check):
    shutil.copytree(Path(qrf_ref.__file__).parent, "my_copy")
    run = check("--port", "my_copy", *ONE)
    assert run.status == 2
    assert "the reference's own functions" in run.text
    assert check("--port", "qrf_ref", *ONE).status == 0


def test_only_a_ports_own_functions_count(check, module):
    port = module("", head="from qrf_ref import *")
    run = check(*port, *ONE, "crps")
    assert (run.status, "crps" in run.report["borrowed_operations"]) == (2, True)
    assert "the reference's own functions" in run.text
    assert check(*port, *ONE).status == 0


def test_a_near_miss_is_named(check, module, program):
    Path("my_port.py").write_text("def weighted_quantiles(): pass")
    hint = "weighted_quantiles (did you mean weighted_quantile?)"
    assert hint in check("--port", "my_port").text
    assert hint in check(*program("pass", ["weighted_quantiles", "boost"]), *ONE).text
    assert "did you mean pinball_loss?" in check(*module("", "pinballLoss = min"), *ONE).text


def test_numerics_is_a_chapter():
    assert select(["numerics"]) == select(["NUM-*"])


@pytest.mark.parametrize(
    "words",
    [
        ["check", "--port", "my_port.py", "--report", "my_port.py"],
        ["check", "--port", "my_port", "--report", "./my_port.py"],
        ["check", "--command", "make port", "--report", "my_port.py"],
        ["check", "--command", "port --model input.json", "--report", "input.json"],
        ["check", "--known-failures", "input.json", "--report", "input.json"],
        ["audit", "input.json", "--report", "input.json"],
        ["audit", "input.json", "--report", "my_port.py"],
    ],
)
def test_a_report_overwrites_no_input(module, capsys, words):
    module("")
    shutil.copy(BUNDLE, "input.json")
    before = Path(words[-1]).read_bytes()
    assert main(words) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert Path(words[-1]).read_bytes() == before


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (["check", *ONE], ["check", "--port", "absent"]),
        (["check", *ONE], ["check", "--seed", "x"]),
        (["audit", str(BUNDLE)], ["audit", "absent.json"]),
    ],
)
def test_a_run_without_a_report_leaves_no_older_one(good, bad):
    main([*good, "--report", "report.json"])
    assert Path("report.json").exists()
    with pytest.raises(SystemExit, match="2"):
        sys.exit(main([*bad, "--report=report.json"]))
    assert not Path("report.json").exists()


def test_bad_usage_deletes_nothing_but_a_report():
    shutil.copy(BUNDLE, "input.json")
    with pytest.raises(SystemExit, match="2"):
        main(["audit", "--report", "input.json"])
    assert Path("input.json").exists()


@pytest.mark.parametrize("words", [["check", *ONE], ["audit", str(BUNDLE)]])
def test_a_closed_pipe_does_not_lose_the_report(words):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-u", "-m", "qrf_conformance", *words, "--report", "report.json"]
    subprocess.run(command, stdout=writer, check=False)
    os.close(writer)
    assert "version" in json.loads(Path("report.json").read_bytes())


def test_the_manual_gives_each_scope_as_it_is():
    page = (Path(__file__).parents[2] / "conformance" / "README.md").read_text(encoding="utf-8")
    for name, (operations, chapters) in SCOPES.items():
        if operations == ("fit_model",):  # these have a page of their own
            continue
        assert f"| `{name}` | `{'`, `'.join(operations)}` | {', '.join(chapters)} |" in page
