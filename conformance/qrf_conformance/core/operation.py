"""An operation is something that a port may offer: a signature, and the judge of one call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from qrf_conformance.core.kinds import Kind
from qrf_conformance.core.standard import Standard

Arguments = dict[str, Any]
Result = Kind | Callable[[Arguments], Kind]
Judge = TypeVar("Judge", bound=Callable[..., object])


@dataclass(frozen=True)
class Operation:
    """Required arguments go by position and optional ones by keyword, to Python ports and to
    `judge(answer, ..., standard=)` alike. `result` may be a function of the arguments."""

    name: str
    required: Mapping[str, Kind]
    result: Result
    optional: Mapping[str, Kind]
    judge: Callable[..., object]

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

    def assess(self, answer: Any, arguments: Arguments, standard: Standard) -> Any:
        """Raise a Fault unless the answer is right. Returns whatever the judge measured."""
        positional, keywords = self.split(arguments)
        return self.judge(answer, *positional, **keywords, standard=standard)


DECLARED: list[Operation] = []


def operation(
    name: str,
    required: Mapping[str, Kind],
    result: Result,
    optional: Mapping[str, Kind] | None = None,
) -> Callable[[Judge], Judge]:
    """Declare the operation whose answers this function judges."""

    def declare(judge: Judge) -> Judge:
        DECLARED.append(Operation(name, required, result, optional or {}, judge))
        return judge

    return declare
