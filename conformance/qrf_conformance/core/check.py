"""A check is a named way to exercise a port."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Level = Literal["core", "strict"]
Need = Literal["float64", "float64-features", "python"]
Body = Callable[[Any, Any], None]  # (a JudgedPort, the case)


@dataclass(frozen=True)
class Check:
    """`body(port, case)` raises a Fault on a wrong answer.

    The case comes from `strategy`. Without one, the body runs once, on a seeded NumPy generator.
    A check does not apply to a port that lacks something in `needs`. One with `scopes` is only for
    a port that names them all.
    """

    id: str
    clauses: tuple[str, ...]
    operations: tuple[str, ...]
    body: Body
    level: Level = "core"
    needs: tuple[Need, ...] = ()
    strategy: "SearchStrategy[Any] | None" = None
    examples: int = 1
    chapter: str = ""
    scopes: tuple[str, ...] = ()
