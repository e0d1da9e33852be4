"""How a module declares its checks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hypothesis.strategies import SearchStrategy
from numpy.random import Generator

from qrf_conformance.core.check import Body, Check, Level, Need
from qrf_conformance.transport.judged import JudgedPort
from qrf_conformance.transport.operations import all_operations

Names = str | Sequence[str]
Scenario = Callable[[JudgedPort, str, Any], None]  # (the port, an operation, the case)


class Checks(list[Check]):
    """A module's checks, in order. In an id, `{}` stands for the name of the operation."""

    def add(
        self,
        id: str,
        operations: Names,
        clauses: Names,
        level: Level = "core",
        *,
        needs: Sequence[Need] = (),
        given: SearchStrategy[Any] | None = None,
        examples: int = 40,
    ) -> Callable[[Body], Body]:
        """Declare a property `body(port, case)` over `given`, or a seeded `body(port, rng)`."""
        called, count = _listed(operations), 1 if given is None else examples
        id = id.format(called[0].replace("_", "-"))

        def declare(body: Body) -> Body:
            self.append(
                Check(id, _listed(clauses), called, body, level, tuple(needs), given, count)
            )
            return body

        return declare

    def for_each(
        self,
        id: str,
        operations: Names,
        clauses: Names | Mapping[str, Names],
        level: Level = "core",
        **settings: Any,
    ) -> Callable[[Scenario], Scenario]:
        """Declare a scenario as a check of each operation alone, since a port may offer just one.

        `clauses` may name different ones for each operation; `settings` are those of `add`.
        """

        def declare(scenario: Scenario) -> Scenario:
            for name in _listed(operations):
                own = clauses[name] if isinstance(clauses, Mapping) else clauses
                self.add(id, name, own, level, **settings)(_body(scenario, name))
            return scenario

        return declare

    def refusals(
        self,
        operations: Names,
        valid: Mapping[str, Any],
        *changes: Mapping[str, Any],
        id: str = "{}-refusals",
        **bad: Sequence[Any],
    ) -> None:
        """Declare that a port answers the valid arguments, and refuses each change to them.

        `bad` lists values for one argument. An operation skips the arguments that it lacks.
        """
        changes += tuple({name: value} for name, values in bad.items() for value in values)

        @self.for_each(id, operations, "NUM-refusal", "strict")
        def refused(port: JudgedPort, operation: str, _: Generator) -> None:
            takes = all_operations()[operation].kinds
            arguments = {name: value for name, value in valid.items() if name in takes}
            port.unjudged(operation, **arguments)
            for change in changes:
                if set(change) <= set(takes):
                    port.refuses("NUM-refusal", operation, **{**arguments, **change})


def _listed(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _body(scenario: Scenario, operation: str) -> Body:
    return lambda port, case: scenario(port, operation, case)
