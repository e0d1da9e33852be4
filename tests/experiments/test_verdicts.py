"""A verdict follows from the data, and can come out either way or undecided."""

import math

import numpy as np
import pytest

from qrf_conformance.experiments.text import mean_and_sd
from qrf_conformance.experiments.verdicts import Claim, Figure, student_t

# Mean 3 and sd √2.5. The mean's 95% interval is 1.037 to 4.963. One more value lies within 4.809 of
# the mean with chance 95%, and within 14.913 with chance 99.9%.
FIVE = np.arange(1.0, 6)


@pytest.mark.parametrize("confidence", [0.95, 0.999])
def test_student_t_matches_its_closed_forms(confidence):
    assert student_t(confidence, 1) == pytest.approx(math.tan(confidence * math.pi / 2), rel=1e-6)
    two = confidence * math.sqrt(2 / (1 - confidence**2))
    assert student_t(confidence, 2) == pytest.approx(two, rel=1e-5)


@pytest.mark.parametrize(
    ("confidence", "degrees", "t"),
    [(0.95, 4, 2.776), (0.999, 4, 8.610), (0.95, 29, 2.045), (0.95, 9999, 1.960)],
)
def test_student_t_matches_the_tables(confidence, degrees, t):
    assert student_t(confidence, degrees) == pytest.approx(t, abs=5e-4)


@pytest.mark.parametrize(
    ("bounds", "printed", "verdict"),
    [
        ({"above": 1.03}, "> 1.03", "holds"),
        ({"above": 1.04}, "> 1.04", "undecided"),
        ({"above": 4.96}, "> 4.96", "undecided"),
        ({"above": 4.97}, "> 4.97", "fails"),
        ({"below": 4.97}, "< 4.97", "holds"),
        ({"below": 1.03}, "< 1.03", "fails"),
        ({"above": 1, "below": 5}, "1 to 5", "holds"),
        ({"above": 2, "below": 4}, "2 to 4", "undecided"),
    ],
)
def test_claim(bounds, printed, verdict):
    claim = Claim("", FIVE, **bounds)
    assert (claim.printed, claim.verdict) == (printed, verdict)


@pytest.mark.parametrize(
    ("printed", "verdict"),
    [
        ("7.80", "consistent"),
        ("7.82", "undecided"),
        ("8", "consistent"),  # it may be 7.6, rounded
        ("17.90", "undecided"),
        ("17.93", "inconsistent"),
        ("-11.93", "inconsistent"),
        ("", ""),
    ],
)
def test_figure(printed, verdict):
    assert Figure("", FIVE, printed).verdict == verdict


@pytest.mark.parametrize("values", [[9.0], [9, np.nan], [np.nan, np.nan]])
def test_one_data_set_decides_nothing(values):
    values = np.array(values)
    assert Claim("", values, above=0).verdict == Figure("", values, "9").verdict == "undecided"


def test_no_difference_at_all_is_not_an_improvement():
    assert Claim("", np.zeros(5), above=0).verdict == "fails"


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (FIVE, "3.0 ± 1.6"),
        (FIVE / 100, "0.030 ± 0.016"),
        ([1, np.nan, 3], "2.0 ± 1.4 (2 of 3)"),
        ([2], "2.000"),
        ([np.nan], "-"),
    ],
)
def test_spread_as_text(values, shown):
    assert mean_and_sd(np.array(values, float)) == shown
