"""Turn what the user named into a port."""

import os
import shlex
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from qrf_conformance.core.faults import PortError
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.transport.pipe import TIMEOUT, Piped
from qrf_conformance.transport.port import InProcess, Port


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
    implementation: Port
    try:
        if command is not None:
            implementation = Piped(_words(command), timeout)
        elif isinstance(port, str | os.PathLike):
            python = [sys.executable, "-P", "-X", "faulthandler", "-m", "qrf_conformance"]
            served = [*python, "serve", f"--port={os.fspath(port)}"]
            implementation = Piped(served, timeout, is_python=True)
        else:
            implementation = InProcess(import_module("qrf_ref") if port is None else port)
    except PortError as error:
        failure = ValueError(f"the port does not load: {error}")
        for line in error.log.splitlines():
            failure.add_note(line)
        raise failure from None
    if not implementation.operations & set(all_operations()):
        implementation.close()
        raise ValueError(f"the port offers none of the operations: {', '.join(all_operations())}")
    return implementation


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
