"""scikit-learn's own checks pass, but for the differences that the guide lists with reasons."""

import re
import warnings
from pathlib import Path
from unittest import SkipTest

import pytest
from sklearn.utils import estimator_checks

import qrf_ref

GUIDE = Path(qrf_ref.__file__).with_name("README.md").read_text(encoding="utf-8")
FOREST_ONLY = re.findall(r"`(check_\w+)`", "".join(re.findall(r"(?m)^\| The forest's .*", GUIDE)))
LISTED = re.findall(r"`(check_\w+)`", "".join(re.findall(r"(?m)^\|.*", GUIDE)))


def checks_of(model):
    if hasattr(estimator_checks, "estimator_checks_generator"):  # scikit-learn 1.6 and later
        return estimator_checks.estimator_checks_generator(model)
    return estimator_checks.check_estimator(model, generate_only=True)


@pytest.mark.parametrize(
    "model",
    [
        qrf_ref.RegressionTree(),
        qrf_ref.GradientBoosting(20, 0.5),
        qrf_ref.QuantileRegressionForest(5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_exactly_the_listed_checks_fail(model):
    ran, failed = set(), {}
    with warnings.catch_warnings(action="ignore"):
        for estimator, check in checks_of(model):
            ran.add(name := getattr(check, "func", check).__name__)
            try:
                check(estimator)
            except SkipTest:
                pass
            except Exception as error:
                failed[name] = error
    excused = () if isinstance(model, qrf_ref.QuantileRegressionForest) else FOREST_ONLY
    assert len(ran) > 30
    assert failed.keys() == ran.intersection(LISTED).difference(excused), failed
