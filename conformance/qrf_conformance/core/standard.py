"""The standard that a judge applies, and the specification's tolerances."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Precision = Literal["float64", "float32"]
ROUNDOFF = {"float64": 2.0**-53, "float32": 2.0**-24}

SLACK = 1e-12  # a sum this close to a step has reached it (NUM-steps)
TIE = 1e-9  # scores this close to the best are tied (CART-ties)


@dataclass(frozen=True)
class Standard:
    """How exacting a judge is: the arithmetic a port declares, and core or strict level.

    `features` is the precision of features and thresholds, where it is not that of all else.
    """

    precision: Precision = "float64"
    strict: bool = False
    features: Precision | None = None

    @classmethod
    def declared(cls, precision: Any, strict: bool = False) -> "Standard":
        """The standard for a precision in the form that a port declares it (NUM-precision)."""
        features = sums = precision
        if isinstance(precision, Mapping) and set(precision) == {"features", "sums"}:
            features, sums = precision["features"], precision["sums"]
        if not all(isinstance(name, str) and name in ROUNDOFF for name in (features, sums)):
            raise ValueError(
                'must be "float64" or "float32", or one of those for each of "features" and '
                f'"sums", not {precision!r:.100}'
            )
        return cls(sums, strict, None if features == sums else features)

    @property
    def double(self) -> bool:
        return self.precision == "float64"

    @property
    def feature_precision(self) -> Precision:
        return self.features or self.precision

    @property
    def roundoff(self) -> float:
        """The unit roundoff u of the declared arithmetic."""
        return ROUNDOFF[self.precision]

    @property
    def feature_roundoff(self) -> float:
        """The unit roundoff of features and thresholds."""
        return ROUNDOFF[self.feature_precision]


CORE = Standard()
STRICT = Standard(strict=True)


def rounding(n_terms: int, standard: Standard) -> float:
    """How far a score summed from n terms, in any order, may be off, relative to their size."""
    return 4 * (n_terms + 8) * standard.roundoff


def exact_steps(standard: Standard) -> bool:
    """Whether the slack of 1e-12 decides near-ties. It is lost in float32."""
    return standard.strict and standard.double
