"""`qrf-ref serve`: offer a Python module over the protocol."""

import os
import sys
import traceback
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from qrf_conformance.transport import protocol
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.transport.port import InProcess


def serve(port: str | None) -> None:
    """Answer requests on standard input until it ends. With no port, offer the reference."""
    # Take the pipes out of the module's reach: what it prints, even from C, goes to the log.
    with open(os.dup(0), "rb") as requests, open(os.dup(1), "wb") as replies:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        all_operations()  # imported before the port's folder can shadow a module that they need
        served = InProcess(import_module("qrf_ref") if port is None else load(port), own_only=True)
        replies.write(protocol.write_hello(served))
        replies.flush()
        for line in requests:
            if line.strip():
                replies.write(protocol.answer(line, served))
                replies.flush()


def load(port: str) -> ModuleType:
    """A module by its name, from the current folder too, or by its path."""
    sys.dont_write_bytecode = True  # a cached copy can outlive an edit made in the same second
    sys.path.insert(0, os.getcwd())
    try:
        if port.endswith(".py") or Path(port).name != port:
            return _load_path(Path(port).resolve())
        return import_module(port)
    except (Exception, SystemExit) as error:
        for frame in traceback.extract_tb(error.__traceback__):
            if frame.name == "<module>":
                print(f"{frame.filename}, line {frame.lineno}: {frame.line}", file=sys.stderr)
        raise ValueError(f"cannot import {port}: {type(error).__name__}: {error}") from error


def _load_path(path: Path) -> ModuleType:
    sys.path.insert(0, str(path.parent))
    spec = spec_from_file_location(path.stem, path / "__init__.py" if path.is_dir() else path)
    if spec is None or spec.loader is None:
        raise ImportError("a port's path must be a Python file or package")
    module = module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)
    spec.loader.exec_module(module)
    return module
