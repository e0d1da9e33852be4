"""What the checks of scores, calibration, tuning and dates share."""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.transport.judged import JudgedPort

SIZES = (67, 1031, 66_001)  # just past a vector width, a block, and a 16-bit index
SCALES = (2.0**600, 2.0**-600)  # squares overflow, or vanish


def decimals(rng: Generator, *shape: int, missing: float = 0) -> Floats:
    """Normal values in hundredths: they tie, and binary does not hold them exactly."""
    return np.where(rng.random(shape) < missing, np.nan, rng.normal(size=shape).round(2))


def fractions(values: Any) -> Any:
    """Numbers as nested lists of fractions, with None for NaN."""
    values = values.tolist() if isinstance(values, np.ndarray) else values
    if isinstance(values, list):
        return [fractions(each) for each in values]
    return None if np.isnan(values) else Fraction(values)


def assert_equal(port: JudgedPort, answer: Any, expected: Any, name: str, clause: str) -> None:
    """An answer on small input of about unit size is as expected, within rounding."""
    right = np.array(expected, dtype=np.float64)
    tolerance = 2**14 * port.standard.roundoff * np.maximum(1, np.abs(right))
    assert_near(answer, right, tolerance, name, clause)
