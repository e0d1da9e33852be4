"""Compare numbers with the fractions and decimals that a vector or a document prints."""

from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

TOLERANCE = 1e-10


def magnitude(numbers: Any) -> float:
    """The largest finite magnitude, or 1 if that is zero."""
    return float(np.max(np.abs(numbers), where=np.isfinite(numbers), initial=0)) or 1.0


def agrees(actual: Any, text: Any, tolerance: float, *, as_printed: bool) -> bool:
    """Whether numbers equal the fractions or decimals in `text`, a string or nested lists.

    A decimal `as_printed` stands for anything within half its last digit.
    """
    texts = np.array(text, dtype=object)
    if actual is None or np.shape(actual) != texts.shape:
        return False
    numbers = np.asarray(actual, dtype=np.float64)
    slack = Fraction(tolerance * magnitude(numbers))
    for number, item in zip(numbers.flat, texts.flat, strict=True):
        if item in ("NaN", "Infinity", "-Infinity") or not np.isfinite(number):
            if repr(float(number)) != item.lower().replace("infinity", "inf"):
                return False
            continue
        digits, unit = item.removesuffix("%"), Fraction(1, 100 if item.endswith("%") else 1)
        margin = Fraction(0)
        if as_printed and "/" not in digits:
            margin = Fraction(10) ** int(Decimal(digits).as_tuple().exponent) / 2
        if abs(Fraction(float(number)) - Fraction(digits) * unit) > margin * unit + slack:
            return False
    return True
