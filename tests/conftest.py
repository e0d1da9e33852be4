"""Run the command line as a user would, in a folder of their own."""

import json
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

from qrf_conformance.cli import main


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def check(capsys):
    """`qrf-ref check WORDS`: its status, its output on one line, and its JSON report."""

    def run(*words):
        report = Path("report.json")
        report.unlink(missing_ok=True)
        status = main(["check", *words, "--report", str(report)])
        out, err = capsys.readouterr()
        content = json.loads(report.read_bytes()) if report.exists() else {"checks": []}
        return SimpleNamespace(
            status=status,
            out=out,
            err=err,
            text=" ".join((out + err).split()),
            report=content,
            failures=[each["failure"] for each in content["checks"] if each["failure"]],
        )

    return run


@pytest.fixture
def module():
    """Write a port of `weighted_quantile` with the given body; returns its options."""

    def write(body, head=""):
        imports = "import os, signal, subprocess, sys, time\nimport numpy as np\nimport qrf_ref\n"
        function = "def weighted_quantile(values, weights, quantiles):\n"
        right = "\nreturn qrf_ref.weighted_quantile(values, weights, quantiles)\n"
        source = f"{imports}{head}\n{function}{textwrap.indent(body + right, '    ')}"
        Path("my_port.py").write_text(source)
        return "--port", "my_port"

    return write


@pytest.fixture
def program():
    """Write a program that says hello, then runs `body` on each request; returns its options."""

    def write(body, operations=("weighted_quantile",)):
        hello = json.dumps({"protocol": 1, "operations": list(operations)})
        Path("program.py").write_text(
            "import json, os, signal, subprocess, sys, time\n"
            "def send(**reply): print(json.dumps({'id': request['id'], **reply}))\n"
            f"print({hello!r})\n"
            f"for request in map(json.loads, sys.stdin):\n{textwrap.indent(body, '    ')}\n"
        )
        return "--command", f'"{sys.executable}" -S -u program.py'

    return write
