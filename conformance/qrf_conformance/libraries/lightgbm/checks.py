"""Checks of what only LightGBM offers: its forests, DART and its weighted percentiles."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.check import Check
from qrf_conformance.libraries.common.explanation_checks import path_checks
from qrf_conformance.libraries.common.library import attempt, library_check
from qrf_conformance.libraries.common.model_checks import assert_audit, fit
from qrf_conformance.libraries.lightgbm import FAMILIES
from qrf_conformance.strategies.scenarios import Data, smooth

FAMILY = FAMILIES["lightgbm"]
FOREST = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}
DART = {"boosting_type": "dart", "drop_rate": 0.5, "trees": 20}
# Name -> its clause, whether the rows have weights, and the settings.
FITS: dict[str, tuple[str, bool, dict[str, Any]]] = {
    "forest": ("BAG-mean", False, FOREST),
    "forest-without-cuts": ("CART-leaf-value", False, FOREST | {"min_split_gain": 1e6}),
    "dart": ("BST-residuals", False, DART),
    "goss": ("BST-residuals", True, {"data_sample_strategy": "goss"}),
    "mape": ("LOSS-leaf-value", False, {"objective": "mape"}),
    "mape-weights": ("CART-sample-weight", True, {"objective": "mape"}),
}


def _audited(name: str, rng: Generator) -> None:
    (X, y, _), (_, weighted, settings) = smooth(rng), FITS[name]
    weight = rng.uniform(1, 1.1, len(y)) if weighted else None
    data = Data(X, y + 10, weight)
    assert_audit(fit(FAMILY, data, leaf=10, **settings), data, name.replace("-", " "))


def _equal_weights(rng: Generator) -> None:
    """Seven values have one median, whatever weight they share."""
    X, y = np.zeros((7, 1)), rng.permutation(7).astype(np.float64)
    for weight in (0.5, 2.0):
        answer = attempt(fit(FAMILY, Data(X, y, np.full(7, weight)), objective="l1").predict, X[:1])
        assert_near(
            answer, [3.0], 0, f"the median of 0 to 6, each of weight {weight}", "LOSS-start"
        )


def _round_without_a_cut(rng: Generator) -> None:
    """Each round of DART draws one feature, and only the first gains anything."""
    data = Data(np.array([[1.0, 1], [2, 2], [3, 1], [4, 2]]), np.array([-1.0, -1, 1, 1]))
    always = {"boosting_type": "dart", "drop_rate": 1, "skip_drop": 0, "colsample_bytree": 0.5}
    for seed in range(4):
        one, two = (
            fit(FAMILY, data, trees=n, feature_fraction_seed=seed, **always) for n in (1, 2)
        )
        if two.booster_.num_trees() == 1:
            what = "after a round that added no tree, the prediction"
            assert_near(two.predict(data.X), one.predict(data.X), 1e-9, what, "BST-staged", "rows")


def _smoothed_monotone(rng: Generator) -> None:
    """Smoothing can give a node a value that is worse than none, so that any cut seems a gain."""
    data = Data(np.arange(1.0, 9)[:, None], np.array([0.0, 4, 7, 4, 1, 2, 4, 6]))
    model = fit(FAMILY, data, trees=1, monotone=[1], path_smooth=20)
    assert_audit(model, data, "smoothed paths", stages=("constraints",))


def checks() -> Iterator[Check]:
    for name, (clause, *_) in FITS.items():
        yield library_check("lightgbm", name, clause, partial(_audited, name), "core")
    yield library_check("lightgbm", "dart-without-cuts", "BST-staged", _round_without_a_cut, "core")
    yield library_check("lightgbm", "median-of-equal-weights", "LOSS-start", _equal_weights, "core")
    yield library_check("lightgbm", "smoothed-monotone", "MON-kept", _smoothed_monotone, "core")
    yield from path_checks(FAMILIES, lambda model, X, _: model.predict(X, pred_contrib=True))
