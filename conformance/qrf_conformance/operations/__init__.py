"""The operations that a port may offer. Each chapter declares its own in a module here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from qrf_conformance.chapters import CHAPTERS, declared
from qrf_conformance.kinds import Kind
from qrf_conformance.verdict import Standard

Arguments = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Operation:
    """A signature by kinds, and the judge of one call.

    Required arguments go by position and optional ones by keyword, to Python ports and to
    `judge(answer, ..., standard=)` alike. `result` may be a function of the arguments. `derived`
    names functions of (answer, arguments) for the figures that vectors print.
    """

    name: str
    required: Mapping[str, Kind]
    optional: Mapping[str, Kind] = field(default_factory=dict)
    result: Kind | Callable[[Arguments], Kind]
    judge: Callable[..., object]
    derived: Mapping[str, Callable[[Any, Arguments], Any]] = field(default_factory=dict)

    @property
    def kinds(self) -> dict[str, Kind]:
        return {**self.required, **self.optional}

    def result_kind(self, arguments: Arguments) -> Kind:
        return self.result if isinstance(self.result, Kind) else self.result(arguments)

    def read(self, arguments: Mapping[str, Any], loose: bool = False) -> Arguments:
        """A copy of the arguments in normal form. An optional one that is None is left out."""
        kinds = self.kinds
        if unknown := [name for name in arguments if name not in kinds]:
            raise ValueError(f"{self.name} takes {', '.join(kinds)}, not {unknown[0]!r}")
        if missing := [name for name in self.required if name not in arguments]:
            raise ValueError(f"{self.name} needs the argument {missing[0]}")
        return {
            name: kind.read(arguments[name], name, loose)
            for name, kind in kinds.items()
            if name in self.required or arguments.get(name) is not None
        }

    def write(self, arguments: Arguments) -> dict[str, Any]:
        """Arguments in normal form as JSON data."""
        return {name: self.kinds[name].write(value) for name, value in arguments.items()}

    def split(self, arguments: Arguments) -> tuple[list[Any], Arguments]:
        """The positional and the keyword arguments of a call."""
        keywords = {name: arguments[name] for name in self.optional if name in arguments}
        return [arguments[name] for name in self.required], keywords

    def assess(self, answer: Any, arguments: Arguments, standard: Standard) -> None:
        """Raise a Fault unless the answer is right."""
        positional, keywords = self.split(arguments)
        self.judge(answer, *positional, **keywords, standard=standard)


@cache
def all_operations() -> dict[str, Operation]:
    """Every operation by name, in the order of the chapters."""
    return {op.name: op for name in CHAPTERS for op in declared(__name__, name, Operation)}
