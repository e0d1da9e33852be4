"""The guide's examples give what their data imply."""

import math
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import qrf_ref


def run(page, blocks):
    text = Path(qrf_ref.__file__).with_name(page).read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)[blocks]), names)
    return SimpleNamespace(**names)


@pytest.fixture(scope="module")
def guide():
    return run("forecasting.md", slice(1, None))


def test_both_ways_to_calibrate_agree():
    guide = run("validation.md", slice(None))
    assert np.array_equal(guide.bounds.T, [guide.lower, guide.upper])


def test_walk_forward_finds_the_signal(guide):
    assert guide.r2 == pytest.approx(0.09 / 1.09, abs=0.04)
    assert guide.t > 5
    assert guide.lead > 0.15
    assert guide.stability.times_in_top.tolist() == [4, 0, 0, 0]


def test_risk_figures_are_near_those_of_the_true_distribution(guide):
    """About 500 rows inform each quantile, and the asymmetry is a ratio of their differences."""
    low, median, high = (1 + math.log(level) for level in (0.05, 0.5, 0.95))
    assert np.nanmean(guide.value_at_risk / guide.volatility) == pytest.approx(-low, rel=0.1)
    assert np.nanmean(guide.asymmetry) == pytest.approx((median - low) / (high - median), rel=0.3)
    forecast = ~np.isnan(guide.low)
    for breached in (
        guide.outcome * guide.position < -0.001,
        100 * (1 + guide.outcome) < guide.stop,
    ):
        assert breached[forecast].mean() == pytest.approx(0.05, abs=0.015)


def test_drift_is_flagged_only_under_stress(guide):
    assert (guide.usual, guide.stressed) == (False, True)
