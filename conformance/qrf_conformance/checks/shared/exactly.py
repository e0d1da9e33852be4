"""Hand small input to exact arithmetic, and compare an answer with what comes back."""

from fractions import Fraction
from typing import Any

import numpy as np

from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.exact import trees as exact
from qrf_conformance.strategies.training_sets import Sample
from qrf_conformance.transport.judged import JudgedPort


def fractions(values: Any) -> Any:
    """Numbers as nested lists of fractions, with None for NaN."""
    values = values.tolist() if isinstance(values, np.ndarray) else values
    if isinstance(values, list):
        return [fractions(each) for each in values]
    return None if np.isnan(values) else Fraction(values)


def exact_rows(sample: Sample, bag: Floats | float = 1.0) -> list[exact.Row]:
    """The sample's rows of positive weight, in fractions."""
    return exact.rows_of(sample.X.tolist(), sample.y.tolist(), (sample.weights * bag).tolist())


def exact_tree(sample: Sample, bag: Floats | float = 1.0) -> tuple[Floats, bool]:
    """The canonical tree's prediction for each row, and whether all its choices were clear."""
    tree, clear = exact.grow(exact_rows(sample, bag), sample.max_depth, sample.min_samples_leaf)
    return reals([exact.predict(tree, x) for x in sample.X.tolist()]), clear


def assert_equal(port: JudgedPort, answer: Any, expected: Any, name: str, clause: str) -> None:
    """An answer on small input of about unit size is as expected, each entry within rounding."""
    tolerance = 2**14 * port.standard.roundoff * np.maximum(1, np.abs(reals(expected)))
    assert_near(answer, expected, tolerance, name, clause)


def assert_agrees(port: JudgedPort, answer: Any, expected: Any, name: str, clause: str) -> None:
    """The same for an entry in each row, which may share the rounding of the largest."""
    tolerance = 2**12 * port.standard.roundoff * np.nanmax(np.abs(reals(expected)), initial=1)
    assert_near(answer, expected, tolerance, name, clause, "rows")
