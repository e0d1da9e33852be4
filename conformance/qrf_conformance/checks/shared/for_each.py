"""One scenario for several operations. Each gets its own check, since a port may offer just one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from qrf_conformance.core.check import Check, check
from qrf_conformance.transport.judged import JudgedPort
from qrf_conformance.transport.operations import all_operations

Scenario = Callable[[JudgedPort, str, Any], None]


def for_each(
    operations: Sequence[str],
    name: str,
    *,
    clauses: Sequence[str] | Mapping[str, Sequence[str]],
    **settings: Any,
) -> Callable[[Scenario], list[Check]]:
    """Declare `scenario(port, operation, case)` as the check `<operation>-<name>` of each.

    `clauses` may name different ones for each operation; `settings` are those of `check`.
    """

    def declare(scenario: Scenario) -> list[Check]:
        def of(operation: str) -> Check:
            own = clauses[operation] if isinstance(clauses, Mapping) else clauses
            check_id = f"{operation.replace('_', '-')}-{name}"
            declaration = check(check_id, clauses=own, operations=[operation], **settings)
            return declaration(lambda port, case: scenario(port, operation, case))

        return [of(operation) for operation in operations]

    return declare


def refuses_each(
    port: JudgedPort, operation: str, valid: dict[str, Any], changes: Sequence[dict[str, Any]]
) -> None:
    """The port answers the valid arguments, and refuses each change to them that it takes."""
    takes = all_operations()[operation].kinds
    valid = {name: value for name, value in valid.items() if name in takes}
    port.unjudged(operation, **valid)
    for change in changes:
        if set(change) <= set(takes):
            port.refuses("NUM-refusal", operation, **(valid | change))
