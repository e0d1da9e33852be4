"""The standard that a judge applies, and the specification's tolerances."""

from dataclasses import dataclass
from typing import Literal

Precision = Literal["float64", "float32"]

SLACK = 1e-12  # a sum this close to a step has reached it (NUM-steps)
TIE = 1e-9  # scores this close to the best are tied (CART-ties)


@dataclass(frozen=True)
class Standard:
    """How exacting a judge is: the arithmetic a port declares, and core or strict level."""

    precision: Precision = "float64"
    strict: bool = False

    @property
    def roundoff(self) -> float:
        """The unit roundoff u of the declared arithmetic."""
        return 2.0**-24 if self.precision == "float32" else 2.0**-53


CORE = Standard()
STRICT = Standard(strict=True)


def rounding(n_terms: int, standard: Standard) -> float:
    """How far a score summed from n terms, in any order, may be off, relative to their size."""
    return 4 * (n_terms + 8) * standard.roundoff


def exact_steps(standard: Standard) -> bool:
    """Whether the slack of 1e-12 decides near-ties. It is lost in float32."""
    return standard.strict and standard.precision == "float64"
