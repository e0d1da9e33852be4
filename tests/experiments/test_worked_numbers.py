"""The generators give the documents' numbers, and do not give their misprints."""

import pytest

from qrf_conformance.experiments import worked
from qrf_conformance.vectors.printed import TOLERANCE, agrees


@pytest.mark.parametrize("vector", worked.load(), ids=lambda vector: vector["id"])
def test_vector(vector):
    value = worked.compute(vector)
    assert value == pytest.approx(vector["expect"], rel=TOLERANCE)
    if "exact" in vector:
        assert agrees(value, vector["exact"], TOLERANCE, as_printed=False)
    if "printed" in vector:
        as_printed = agrees(value, vector["printed"], TOLERANCE, as_printed=True)
        assert as_printed != vector.get("erratum", False)


def test_only_the_two_errata_are_reported_as_failing():
    numbers = worked.findings("QRF") + worked.findings("TREES")
    wrong = [(number.printed, number.erratum) for number in numbers if number.verdict != "holds"]
    assert wrong == [("0.45", "0.45"), ("1.96", "1.96")]
