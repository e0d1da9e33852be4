"""A port is the code under test. `InProcess` is one that is called directly."""

import sys
import warnings
from difflib import get_close_matches
from typing import Any, Protocol

from qrf_conformance.core.faults import ChangedArguments, Crashed, Malformed, Rejected, describe
from qrf_conformance.core.kinds import Unreadable, identical
from qrf_conformance.core.operation import Arguments, Operation
from qrf_conformance.core.standard import Standard
from qrf_conformance.transport.operations import all_operations


class Port(Protocol):
    """The code under test, wherever it runs."""

    operations: frozenset[str]  # with any misspelt names, for the report to point out
    borrowed: frozenset[str]  # operations that are the reference's, and so not offered
    precision: Any  # as declared: see Standard.declared
    is_python: bool

    def call(self, operation: Operation, arguments: Arguments, *, trial: bool = False) -> Any:
        """The answer in normal form, or a PortError. The arguments are left unchanged.

        A `trial` explores a failure that is already known, so dying in it is no new strike.
        """

    def close(self) -> None:
        """Stop whatever was started. A later call starts it again."""


def meant(name: str, offered: frozenset[str]) -> str | None:
    """The operation, among those not offered, of which this name looks like a misspelling."""
    lacking = [each for each in all_operations() if each not in offered]
    return next(iter(get_close_matches(name.lower(), lacking, 1, 0.8)), None)


class InProcess:
    """A Python module or namespace, called directly. Nothing here can stop it if it hangs.

    With `own_only`, what another module has merely imported from the reference is not offered.
    """

    is_python = True

    def __init__(self, module: Any, *, own_only: bool = False) -> None:
        self.module = module
        offered = frozenset(n for n in all_operations() if callable(getattr(module, n, None)))
        others = (name for name in dir(module) if name[0] != "_" and name not in all_operations())
        misspelt = {n for n in others if meant(n, offered) and callable(getattr(module, n, None))}
        reference = sys.modules.get("qrf_ref")
        foreign = own_only and getattr(module, "__name__", "").partition(".")[0] != "qrf_ref"
        self.borrowed = frozenset(
            name
            for name in offered
            if foreign and getattr(module, name) is getattr(reference, name, None)
        )
        self.operations = (offered - self.borrowed) | misspelt
        self.precision = getattr(module, "PRECISION", "float64")
        try:
            Standard.declared(self.precision)
        except ValueError as error:
            raise ValueError(f"PRECISION {error}") from None

    def call(self, operation: Operation, arguments: Arguments, *, trial: bool = False) -> Any:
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
