"""`qrf-ref check`: verdicts, reports, selection and known failures."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from qrf_conformance.cli import main
from qrf_conformance.running.catalogue import all_checks, select
from qrf_conformance.running.failure import Failure
from qrf_conformance.running.report import Report
from qrf_conformance.running.runner import Result, run_check
from qrf_conformance.running.settings import Settings
from qrf_conformance.transport.connect import connect

DATA = Path(__file__).parents[1] / "data"
UNWEIGHTED = "return np.quantile(values, quantiles)"
PROPERTY = "weighted-quantile-exact"


def test_a_port_that_ignores_weights_gets_a_short_report_to_act_on(check, module):
    run = check(*module(UNWEIGHTED))
    assert run.status == 1
    first = run.out.split("\n\n")[1]
    assert first.startswith("FAILED QNT-inverse-cdf")
    for label in ("rule", "input", "expected", "actual", "replay"):
        assert f"\n  {label} " in first
    assert "the port lacks cut_gains" in run.text
    assert len(run.out.splitlines()) < 80
    assert run.err == ""
    assert sorted(os.listdir()) == ["my_port.py", "report.json"]


def test_a_failure_is_shrunk_and_its_replay_gives_it_again(check, module):
    module(UNWEIGHTED)
    path = Path("it's a $folder", "port.py")
    path.parent.mkdir()
    Path("my_port.py").rename(path)
    [failure] = check("--port", str(path), "--only", PROPERTY, "--seed", "5").failures
    assert len(failure["calls"][0]["args"]["values"]) == 2
    again = subprocess.run(f"{failure['replay']} --report again.json", shell=True, check=False)
    assert again.returncode == 1
    assert json.loads(Path("again.json").read_bytes())["checks"][0]["failure"] == failure
    assert not Path(".hypothesis").exists()


def test_seed_and_examples_choose_the_cases(check, module):
    port = module("with open('seen', 'a') as file: print(values.tolist(), file=file)")

    def seen(*words):
        check(*port, "--only", PROPERTY, *words)
        lines = Path("seen").read_text().splitlines()
        Path("seen").unlink()
        return lines

    few = seen("--examples", "5")
    assert few == seen("--examples", "5") != seen("--examples", "5", "--seed", "1")
    assert len(seen("--examples", "50")) > 5 * len(few)


def test_a_float32_port_gets_rounded_input_and_no_check_that_needs_doubles(check, module):
    body = "assert (weights.astype('f4') == weights).all()"
    run = check(*module(body, "PRECISION = 'float32'"), "--only", "weighted_quantile")
    assert (run.status, run.report["precision"]) == (0, "float32")
    assert "for float64 ports only" in run.text


def test_strict_failures_are_reported_but_count_only_on_request(check, module):
    port = module("if not weights.any(): return 0.0")
    only = ("--only", "q-all-zero-weights", "quantile-follows-weights")
    run = check(*port, *only)
    assert run.status == 0
    assert "NUM-refusal: q-all-zero-weights" in run.text
    assert check(*port, *only, "--strict").status == 1


@pytest.mark.parametrize("only", ["cart", "q-all-zero-weights"])
def test_no_counted_check_is_no_verdict(check, module, only):
    run = check(*module(""), "--only", only)
    assert (run.status, run.report["verdict"]) == (2, "nothing-checked")


def test_only_a_complete_run_of_a_complete_port_conforms():
    results = [Result(each, "passed") for each in all_checks()]
    whole = Report(Settings(), connect(), results)
    assert whole.verdict == "conforms"
    first = results[0].check
    failed = [Result(first, "failed", Failure("wrong", "CART-gain", "", [])), *results[1:]]
    assert replace(whole, results=failed).verdict == "fails"
    lacking = connect()
    lacking.operations -= {"boost"}
    for change in [
        {"unselected": 1},
        {"port": lacking},
        {"settings": Settings(examples=1)},
        {"results": failed, "settings": Settings(known_failures={first.id: "why"})},
    ]:
        assert replace(whole, **change).verdict == "passes", list(change)


def test_selection():
    assert {each.chapter for each in select(["cart", "dates"])} == {"cart", "dates"}
    assert [each.id for each in select(["q-thr*-decimals"])] == ["q-three-decimals"]
    assert all("CART-ties" in each.clauses for each in select(["CART-ties"]))


def test_list_runs_nothing(check):
    run = check("--list", "--port", "absent", "--only", "q-three-decimals")
    assert (run.status, run.out.split("\t")[:3]) == (0, ["q-three-decimals", "quantiles", "strict"])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--only", "carts"], "matches 'carts'"),
        (["--seed", "-1"], "seed must be"),
        (["--examples", "0"], "examples must be"),
        (["--timeout", "nan"], "timeout must be"),
        (["--port", "absent"], "No module named 'absent'"),
        (["--port", "absent.py"], "absent.py"),
        (["--known-failures", "absent.json"], "absent.json"),
        (["--library", "absent"], "--library must be one of"),
    ],
)
def test_bad_usage(check, words, cause):
    run = check(*words)
    assert run.status == 2
    assert cause in run.err


def test_a_report_that_cannot_be_written_is_refused_before_the_run(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["check", "--report", "absent/report.json"])
    assert "folder that exists" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_of_known_failures_and_of_the_report(check, module, encoding):
    text = (DATA / "known_failures_v1.json").read_text()
    Path("known.json").write_text(text, encoding=encoding, newline="\r\n")
    only = ("--only", "q-tau0-zero-weight", "quantile-follows-weights")
    port = module("if 0 in weights and values[0] == -100: return -100.0")
    run = check(*port, *only, "--known-failures", "known.json")
    assert run.status == 0
    assert "UNEXPECTED PASS: quantile-follows-weights" in run.text
    assert_holds(run.report, json.loads((DATA / "report_v1.json").read_bytes()))


def assert_holds(actual, stored):
    """Fields may be added, and "..." stands for a value that may change."""
    if isinstance(stored, dict):
        for key in stored:
            assert_holds(actual[key], stored[key])
    elif isinstance(stored, list):
        for pair in zip(actual, stored, strict=True):
            assert_holds(*pair)
    else:
        assert stored in ("...", actual)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": "other"}, '"format"'),
        ({"version": 2}, "version 2"),
        ({"failures": ["q-three-decimals"]}, "from check ids to reasons"),
        ({"failures": {"q-three-decimal": "why"}}, "did you mean q-three-decimals?"),
        ({"failures": {"q-three-decimals": " "}}, "no reason for q-three-decimals"),
    ],
)
def test_bad_known_failures(check, change, cause):
    content = json.loads((DATA / "known_failures_v1.json").read_bytes()) | change
    Path("known.json").write_text(json.dumps(content))
    run = check("--known-failures", "known.json")
    assert run.status == 2
    assert cause in run.err


def test_progress_is_drawn_on_a_terminal(check, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "[1/1] quantile-follows-weights" in check("--only", "quantile-follows-weights").err


@pytest.mark.parametrize(
    ("word", "status", "said"), [("check", 2, "conformance extra"), ("serve", 0, '"protocol":1')]
)
def test_without_the_extra(word, status, said):
    code = (
        "import sys; sys.modules.update(hypothesis=None, pytest=None);"
        f"from qrf_conformance.cli import main; sys.exit(main([{word!r}]))"
    )
    done = subprocess.run([sys.executable, "-c", code], input="", capture_output=True, text=True)
    assert done.returncode == status
    assert said in done.stdout + done.stderr


def test_the_pytest_line_fails_skips_and_xfails(module):
    module(UNWEIGHTED)
    only = [
        "quantile-follows-weights",
        "q-tau0-zero-weight",
        "q-tau1-zero-weight",
        "q-three-decimals",
        "crps-two-values",
    ]
    known = json.loads((DATA / "known_failures_v1.json").read_bytes())
    Path("known.json").write_text(json.dumps(known))
    Path("test_it.py").write_text(
        "from qrf_conformance import port_tests\n"
        f"test_port = port_tests('my_port', only={only}, known_failures='known.json')\n"
    )
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "2 failed, 1 skipped, 3 xfailed" in done.stdout
    assert "no check of crps-two-values could run" in done.stdout
    assert "--only q-tau1-zero-weight" in done.stdout


def test_a_port_whose_features_alone_are_float32_gets_the_rest_in_full(check):
    Path("my_port.py").write_text(
        "import qrf_ref\n"
        "PRECISION = {'features': 'float32', 'sums': 'float64'}\n"
        "def best_split(X, y, **settings):\n"
        "    assert (X.astype('f4') == X).all() and (y.astype('f4') != y).any()\n"
        "    return qrf_ref.best_split(X, y, **settings)\n"
    )
    run = check("--port", "my_port", "--only", "best-split-precision")
    assert run.status == 0
    assert (run.report["feature_precision"], run.report["precision"]) == ("float32", "float64")
    assert "float32 features and float64 sums" in run.text


def test_float32_features_are_given_nothing_that_they_cannot_hold():
    port = connect()
    port.precision = {"features": "float32", "sums": "float64"}
    checks = select(["NUM-scale", "*-fine-distinctions"])
    assert [each.id for each in checks if run_check(port, each, examples=2).failure] == []
