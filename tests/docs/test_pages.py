"""The examples in the pages on ports, the protocol and the vectors do what they say."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import qrf_ref
from qrf_conformance.transport import protocol
from qrf_conformance.transport.port import InProcess

PAGES = Path(__file__).parents[2] / "conformance"


def blocks(page, info):
    text = (PAGES / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{info}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    ("page", "with_node"),
    [("README.md", False), ("README.md", True), ("protocol.md", False), ("vectors.md", False)],
)
def test_commands_print_what_the_page_shows(page, with_node):
    if with_node and not shutil.which("node"):
        pytest.skip("needs Node.js")
    for name, source in blocks(page, r"\w+ file:(\S+)"):
        Path(name).write_text(source, encoding="utf-8")
    sessions = [block for block in blocks(page, "console") if ("node " in block) == with_node]
    assert sessions
    for session in sessions:
        command, *shown = session.removeprefix("$ ").splitlines()
        command = command.replace("qrf-ref ", "python -m qrf_conformance ")
        command = command.replace("python ", f"{shlex.quote(sys.executable)} ")
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        assert [line for line in shown if line not in done.stdout] == [], done
        assert done.returncode == ("FAILS" in session), done


def test_sessions_of_the_protocol():
    hello, *lines = "".join(blocks("protocol.md", "text session")).splitlines()
    reference = InProcess(qrf_ref)
    assert protocol.read_hello(hello[2:].encode()).operations <= reference.operations
    for request, shown in zip(lines[::2], lines[1::2], strict=True):
        reply, meant = (
            json.loads(protocol.answer(request[2:].encode(), reference)),
            json.loads(shown[2:]),
        )
        assert set(reply) == set(meant)
        assert (reply["id"], reply.get("result")) == (meant["id"], meant.get("result"))
