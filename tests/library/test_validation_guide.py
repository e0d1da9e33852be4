"""The guide's examples give what their data imply."""

import math
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import qrf_ref


@pytest.fixture(scope="module")
def guide():
    text = Path(qrf_ref.__file__).with_name("validation.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    return SimpleNamespace(**names)


def test_risk_figures_are_near_those_of_the_true_distribution(guide):
    """About 500 rows inform each quantile, so these figures have a standard error near 10%."""
    low, median, high = (1 + math.log(level) for level in (0.05, 0.5, 0.95))
    assert guide.value_at_risk == pytest.approx(-low * np.array([0.012, 0.028]), rel=0.3)
    assert guide.asymmetry == pytest.approx([(median - low) / (high - median)] * 2, rel=0.3)


def test_drift_is_flagged_only_under_stress(guide):
    assert (guide.usual, guide.stressed) == (False, True)


def test_both_ways_to_calibrate_agree(guide):
    assert np.array_equal(guide.bounds.T, [guide.lower, guide.upper])


def test_walk_forward_finds_the_signal(guide):
    assert guide.r2 == pytest.approx(0.09 / 1.09, abs=0.04)
    assert guide.t > 5
    assert guide.lead > 0.15
    assert guide.stability.times_in_top.tolist() == [4, 0, 0, 0]
