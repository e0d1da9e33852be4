"""What the suite asks of the code under test, and the ways a call to it can go wrong."""

import traceback
import warnings
from pathlib import Path
from typing import Any, Literal, Protocol

from qrf_conformance.kinds import Unreadable, identical
from qrf_conformance.operations import Arguments, Operation, all_operations

Precision = Literal["float64", "float32"]


class PortError(Exception):
    """A call that gave no answer to judge."""

    kind = "error"
    log = ""  # the end of what a lost process wrote to standard error


class Rejected(PortError):
    """The port refused the input. That is a failure only if the input was valid."""

    kind = "rejected"


class Malformed(PortError):
    """The reply is not of the declared kind, or breaks the protocol."""

    kind = "malformed"


class ChangedArguments(PortError):
    """A Python port wrote to what it was given."""

    kind = "changed-arguments"


class Crashed(PortError):
    """The port raised anything but a ValueError, or its process ended."""

    kind = "crash"


class TimedOut(PortError):
    """The port did not answer in time."""

    kind = "timeout"


class Implementation(Protocol):
    """The code under test, wherever it runs."""

    operations: frozenset[str]
    precision: Precision
    is_python: bool

    def call(self, operation: Operation, arguments: Arguments) -> Any:
        """The answer in normal form, or a PortError. The arguments are left unchanged."""

    def close(self) -> None:
        """Stop whatever was started. A later call starts it again."""


class InProcess:
    """A Python module or namespace, called directly. Nothing here can stop it if it hangs."""

    is_python = True

    def __init__(self, module: Any) -> None:
        self.module = module
        self.operations = frozenset(
            name for name in all_operations() if callable(getattr(module, name, None))
        )
        self.precision: Precision = getattr(module, "PRECISION", "float64")
        if self.precision not in ("float64", "float32"):
            raise ValueError(f"PRECISION must be 'float64' or 'float32', not {self.precision!r}")

    def call(self, operation: Operation, arguments: Arguments) -> Any:
        kinds = operation.kinds
        kept = {name: kinds[name].for_python(value) for name, value in arguments.items()}
        given = {name: kinds[name].for_python(v) for name, v in operation.read(arguments).items()}
        positional, keywords = operation.split(given)
        try:
            # The verdict must not depend on whether the caller turns warnings into errors.
            with warnings.catch_warnings(action="ignore"):
                answer = getattr(self.module, operation.name)(*positional, **keywords)
        except ValueError as error:
            raise Rejected(describe(error)) from error
        except (Exception, SystemExit) as error:
            raise Crashed(describe(error)) from error
        for name in given:
            if not identical(given[name], kept[name]):
                raise ChangedArguments(f"the port changed its argument {name}")
        try:
            return operation.result_kind(arguments).read(answer, "the result")
        except Unreadable as error:
            raise Malformed(str(error)) from None
        except Exception as error:  # a generator or a property runs the port's code only now
            raise Crashed(describe(error)) from error

    def close(self) -> None:
        pass


def describe(error: BaseException) -> str:
    """An exception on one line, with the place that raised it."""
    text = f"{type(error).__name__}: {error}"
    frames = traceback.extract_tb(error.__traceback__)[1:]
    if not frames:
        return text
    return f"{text} ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"
