"""Turn what the user named into a port."""

import os
import shlex
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from qrf_conformance.core.faults import PortError
from qrf_conformance.core.text import printable, some
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.transport.pipe import TIMEOUT, Piped
from qrf_conformance.transport.port import InProcess, Port, meant


def connect(
    port: Any = None, command: str | Sequence[str] | None = None, timeout: float = TIMEOUT
) -> Port:
    """A started port, to be closed after use; a ValueError if it does not load.

    A module given by name or path runs in a child process, where it can be stopped. A module
    object runs in this one, as does the reference when nothing is named.
    """
    if port is not None and command is not None:
        raise ValueError("give a port or a command, not both")
    if not 0 < timeout <= 1e6:
        raise ValueError(f"timeout must be above 0 and at most a million seconds, not {timeout}")
    started: Port
    try:
        if command is not None:
            started = Piped(_words(command), timeout)
        elif isinstance(port, str | os.PathLike):
            python = [sys.executable, "-P", "-X", "faulthandler", "-m", "qrf_conformance"]
            served = [*python, "serve", f"--port={os.fspath(port)}"]
            started = Piped(served, timeout, is_python=True)
        else:
            started = InProcess(import_module("qrf_ref") if port is None else port, own_only=True)
    except PortError as error:
        failure = ValueError(f"the port does not load: {error}")
        for line in error.log.splitlines():
            failure.add_note(line)
        raise failure from None
    if not started.operations & set(all_operations()):
        started.close()
        why = "; ".join(remarks(started)) or f"they are {', '.join(all_operations())}"
        raise ValueError(f"the port offers none of the operations: {why}")
    return started


def remarks(port: Port) -> list[str]:
    """Why what the port seems to offer is not checked."""
    said = []
    if port.borrowed:
        said.append(
            f"it takes {some(sorted(port.borrowed), 3)} from qrf_ref. These are the reference's "
            "own functions, so they are not checked as the port's. In a copy of qrf_ref, make the "
            "imports load the copy"
        )
    unknown = [
        name + (f" (did you mean {near}?)" if (near := meant(name, port.operations)) else "")
        for name in sorted(port.operations - set(all_operations()))
    ]
    if unknown:
        unknown.sort(key=lambda text: not text.endswith("?)"))
        said.append(printable(f"the suite has no operation called {some(unknown, 8)}", 600))
    return said


def _words(command: str | Sequence[str]) -> list[str]:
    if isinstance(command, str):
        try:
            command = [
                word.strip('"') if os.name == "nt" else word
                for word in shlex.split(command, posix=os.name != "nt")
            ]
        except ValueError as error:
            raise ValueError(f"the command cannot be split into words: {error}") from None
    if not command:
        raise ValueError("the command is empty")
    return [os.fspath(word) for word in command]
