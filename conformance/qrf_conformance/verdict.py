"""What every judge shares: the standard it applies and the fault it raises."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Standard:
    """How exacting a judge is: the arithmetic a port declares, and core or strict level."""

    precision: Literal["float64", "float32"] = "float64"
    strict: bool = False

    @property
    def roundoff(self) -> float:
        """The unit roundoff u of the declared arithmetic."""
        return 2.0**-24 if self.precision == "float32" else 2.0**-53


CORE = Standard()
STRICT = Standard(strict=True)


class Fault(AssertionError):
    """A wrong answer: the clause it breaks, and where (`tree`, `node`, `rows`) if that is known."""

    def __init__(
        self, clause: str, message: str, *, expected: Any = None, actual: Any = None, **where: Any
    ) -> None:
        super().__init__(f"{clause}: {message}")
        self.clause = clause
        self.message = message
        self.expected = expected
        self.actual = actual
        self.where = where


class NotChecked(Exception):
    """A check could not be made, for the reason given. It neither passes nor fails."""
