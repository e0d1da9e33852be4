"""The parts of the experiments that need scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import train_test_split

from qrf_conformance.experiments import baselines, comparison, panel, protocols, qrfr
from qrf_conformance.experiments.generators import Sample, qrfr_sample


def test_own_data_are_split_as_qrfr_splits_them():
    rows = qrfr_sample(np.random.default_rng(42), 3000)
    assert_array_equal(rows.X[:, 0], np.random.default_rng(42).uniform(-3, 3, 3000))
    expected = train_test_split(rows.y, test_size=0.2, random_state=7)
    for part, y in zip(qrfr.own_data(), expected, strict=True):
        assert_array_equal(part.y, y)


def test_qrfrs_own_script_gives_what_its_erratum_says():
    *_, coverage, width = qrfr.own_run(with_scikit_learn=True)
    assert (coverage.value, width.value) == pytest.approx((0.82, 2.89), abs=0.01)
    assert (width.verdict, width.erratum) == ("fails", "2.340")


@pytest.mark.parametrize("name", baselines.BY_LEVEL)
def test_a_model_for_each_level_finds_that_level(name):
    X = np.repeat([0.0, 1], 101)[:, None]
    y = np.concatenate([np.arange(101.0), 2 * np.arange(101.0)])
    bounds = baselines.by_level(name, Sample(X, y, y, y), np.array([[0], [1]]), qrfr.LEVELS)
    assert bounds == pytest.approx(np.array([[10, 90], [20, 180]]), abs=2)


def test_a_line_loses_to_the_forest_on_qrfrs_curve():
    got = qrfr.measure(np.random.default_rng(0))
    assert got["true loss"] < got["forest loss"] < got["linear quantile regression loss"]


@pytest.mark.parametrize("name", baselines.SHRUNK)
def test_a_shrunk_model_finds_a_strong_linear_signal(name):
    data = panel.simulate(np.random.default_rng(0), panel.linear, 0.01, 760, 10, 40)
    walks = {each: comparison.walk(data, protocols.QUICK, each) for each in ("Ridge", name)}
    assert comparison.compare(data, protocols.QUICK.stride, walks)[f"{name} t"] > 5
