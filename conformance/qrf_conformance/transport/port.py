"""A port is the code under test. `InProcess` is one that is called directly."""

import warnings
from typing import Any, Protocol

from qrf_conformance.core.faults import ChangedArguments, Crashed, Malformed, Rejected, describe
from qrf_conformance.core.kinds import Unreadable, identical
from qrf_conformance.core.operation import Arguments, Operation
from qrf_conformance.core.standard import Precision
from qrf_conformance.transport.operations import all_operations


class Port(Protocol):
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
