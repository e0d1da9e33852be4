"""Whatever a port does, the run ends with a failure that names the cause, and nothing is left."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from qrf_conformance.transport.operations import all_operations
from qrf_conformance.transport.pipe import MOST_STRIKES

ONE = ("--only", "quantile-follows-weights")
REFUSAL = ("--strict", "--only", "q-all-zero-weights")
linux = pytest.mark.skipif(sys.platform != "linux", reason="orphans are adopted on Linux only")


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        ("sys.exit(3)", "crash", "exited with status 3"),
        ("sys.exit('out of luck')", "crash", "log out of luck"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "crash", "killed by SIGKILL"),
        ("os.close(1); time.sleep(600)", "crash", "closed its output"),
        ("send(crash='index 9 of 3')", "crash", "index 9 of 3"),
        ("print('loading'); send(result=1)", "malformed", 'not one JSON object: "loading"'),
        ("os.write(1, b'\\xff\\x1b[2J\\n')", "malformed", "noise on standard output"),
        ("while True: print('x')", "malformed", "noise on standard output"),
        ("while True: os.write(1, b'x' * 2**16)", "malformed", "flooded its output"),
        ("while True: os.write(2, b'x' * 2**16)", "malformed", "flooded its log"),
        ("send(id=7, result=1)", "malformed", "wrong id: 7, not 1"),
        ("send()", "malformed", 'neither "result" nor "error"'),
        ("send(result=[[1, 2], [3, 4]])", "malformed", "not of shape (2, 2)"),
        ("send(result='two')", "malformed", "must be numbers"),
        ("send(error='no\\x1b[2J')", "rejected", r"valid input rejected: no\x1b[2J"),
    ],
)
def test_command(check, program, body, kind, cause):
    run = check(*program(body), *ONE)
    assert (run.status, [failure["kind"] for failure in run.failures]) == (1, [kind])
    assert cause in run.text
    assert run.out.replace("\n", "").isprintable()
    assert len(run.out) < 3000


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        ("os._exit(0)", "crash", "exited with status 0"),
        ("sys.exit(0)", "crash", "SystemExit"),
        ("1 / 0", "crash", "ZeroDivisionError: division by zero (my_port.py, line 6)"),
        ("input()", "crash", "EOFError"),
        ("while True: print('x' * 2**16)", "malformed", "flooded its log"),
        ("return None", "malformed", "must be numbers, not None"),
        ("return np.ones((2, 2))", "malformed", "not of shape (2, 2)"),
        ("return quantiles * np.nan", "wrong", "NaN"),
        ("weights *= 2", "changed-arguments", "changed its argument weights"),
        ("raise ValueError('no')", "rejected", "valid input rejected: ValueError: no"),
    ],
)
def test_module(check, module, body, kind, cause):
    run = check(*module(body), *ONE)
    assert (run.status, [failure["kind"] for failure in run.failures]) == (1, [kind])
    assert cause in run.text


def test_a_module_may_print(check, module):
    run = check(*module("print('noise'); os.write(1, b'more')", head="print('loaded')"), *ONE)
    assert run.status == 0
    assert "noise" not in run.text


@pytest.mark.parametrize("writer", ["module", "program"])
def test_a_hang_is_waited_for_once(check, writer, request):
    port = request.getfixturevalue(writer)("time.sleep(600)")
    run = check(*port, "--only", "weighted_quantile", "--timeout", "6")
    assert (run.status, [failure["kind"] for failure in run.failures]) == (1, ["timeout"])
    text, [failure] = run.text, run.failures
    assert "weighted_quantile timed out, so it was not called again. Lost: " in text
    assert "weighted-quantile-exact" in text.partition("Lost: ")[2]
    assert ("flush" in failure["message"]) == (writer == "program")
    assert "large on purpose" not in text


def test_a_timeout_on_large_input_says_that_it_is_large_on_purpose(check, module):
    port = module("if len(values) > 700: time.sleep(600)")
    run = check(*port, "--only", "weighted-quantile-large", "--timeout", "6")
    assert "large on purpose" in run.failures[0]["message"]
    assert "input weighted_quantile; --report FILE holds all of it replay" in run.text
    assert "1 of 1 selected operation," in run.text


def test_a_port_that_is_slow_on_large_input_is_still_judged_on_small(check, module):
    port = module(
        "if len(values) > 5000: time.sleep(600)\nif len(values) < 9: weights = weights + 1"
    )
    run = check(*port, "--only", "weighted-quantile-*", "--timeout", "6")
    kinds = [
        (each["level"], each["failure"]["kind"]) for each in run.report["checks"] if each["failure"]
    ]
    assert [kind for _, kind in kinds].count("timeout") == 1
    assert ("core", "timeout") in kinds
    assert ("strict", "wrong") in kinds  # strict checks run after all core ones
    assert "so it was sent no more of that" in run.text


def test_a_port_that_always_dies_is_given_up(check, program):
    run = check(*program("sys.exit(1)", all_operations()))
    assert (run.status, len(run.failures)) == (1, MOST_STRIKES)
    assert "the port timed out, died or broke the protocol too often" in run.text


@pytest.mark.parametrize("body", ["sys.exit(1)", "send(crash='oops')", "send(error='no')"])
def test_neither_a_crash_nor_refusing_everything_passes_for_a_refusal(check, program, body):
    assert check(*program(body), *REFUSAL).status == 1


def test_the_report_on_a_port_that_rejects_everything_stays_short(check, program):
    run = check(*program("send(error='no')", all_operations()), "--only", "scores", "dates")
    assert {each["status"] for each in run.report["checks"]} == {"failed"}
    assert "--report FILE lists them all" in run.text
    assert len(run.out.splitlines()) < 100


def test_dying_on_invalid_input_leaves_the_core_verdict(check, module):
    head = "right = qrf_ref.weighted_quantile"
    body = "try: right(values, weights, quantiles)\nexcept ValueError: os._exit(1)"
    run = check(*module(body, head), "--only", "weighted_quantile", "--examples", "2")
    assert run.status == 0
    assert {failure["kind"] for failure in run.failures} == {"crash"}


def test_a_port_that_fails_now_and_then_fails(check, module):
    body = "calls.append(1)\nif len(calls) == 3: return quantiles * np.nan"
    assert check(*module(body, "calls = []"), "--only", "weighted-quantile-exact").status == 1


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import missing_library", "No module named 'missing_library'"),
        ("def broken(:", "SyntaxError"),
        ("import sys; sys.exit(0)", "SystemExit"),
        ("quantile = min", "offers none of the operations"),
        ("PRECISION = 'half'", "PRECISION must be"),
    ],
)
def test_a_module_that_does_not_load(check, source, cause):
    Path("my_port.py").write_text(source)
    run = check("--port", "my_port")
    assert (run.status, run.out) == (2, "")
    assert cause in run.text


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("./absent", "cannot run ./absent"),
        ("echo ready", "must be a hello"),
        ("""echo '{"protocol": 2, "operations": []}'""", '"protocol" is 2'),
        ("sleep 600", "no answer came within 2 s"),
        ("'unclosed", "cannot be split"),
        ("", "empty"),
    ],
)
def test_a_command_that_does_not_load(check, command, cause):
    run = check("--command", command, "--timeout", "2")
    assert run.status == 2
    assert cause in run.text


LEAVES_A_CHILD = """\
child = subprocess.Popen(['sleep', '600'], start_new_session=True)
with open('pids.new', 'w') as file: print(os.getpid(), child.pid, file=file)
os.rename('pids.new', 'pids')
"""


def running():
    return [pid for pid in Path("pids").read_text().split() if Path("/proc", pid).exists()]


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


@linux
@pytest.mark.parametrize("ending", ["send(result=0)", "os._exit(0)", "time.sleep(600)"])
def test_no_process_is_left(check, program, ending):
    assert check(*program(LEAVES_A_CHILD + ending), *ONE, "--timeout", "4").status == 1
    assert running() == []


@linux
@pytest.mark.parametrize(("sent", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_no_process_is_left_when_the_suite_is_stopped(program, sent, status):
    port = program(LEAVES_A_CHILD + "time.sleep(600)")
    with subprocess.Popen(
        [sys.executable, "-m", "qrf_conformance", "check", *port, *ONE],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background job ignores it
    ) as suite:
        assert wait_until(Path("pids").exists)
        os.kill(suite.pid, getattr(signal, sent))
        assert b"Traceback" not in suite.communicate()[1]
    assert suite.returncode == status
    assert wait_until(lambda: not running())
