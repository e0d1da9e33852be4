"""Checks of what only XGBoost offers, and of its contributions."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.check import Check
from qrf_conformance.core.faults import NotApplicable
from qrf_conformance.libraries.common.explanation_checks import path_checks
from qrf_conformance.libraries.common.library import attempt, library_check
from qrf_conformance.libraries.common.model_checks import SAME, assert_audit, fit
from qrf_conformance.libraries.xgboost import FAMILIES
from qrf_conformance.strategies.scenarios import Data, smooth

FAMILY = FAMILIES["xgboost-hist"]
FOREST = {"num_parallel_tree": 8, "colsample_bynode": 0.7, "interaction_constraints": "[[0], [1]]"}
APPROX = {"tree_method": "approx"}
# Name -> its clause, and the settings.
FITS: dict[str, tuple[str, dict[str, Any]]] = {
    "dart": ("BST-residuals", {"booster": "dart", "rate_drop": 0.5, "trees": 20}),
    "pseudo-huber": ("LOSS-rounds", {"objective": "reg:pseudohubererror", "huber_slope": 3}),
    "monotone-absolute": ("MON-kept", {"loss": "absolute", "monotone": [1, -1, 1], "trees": 20}),
    "forest-interactions": ("CART-legal-cut", FOREST),
    "approx": ("HIST-cuts", APPROX),
    "approx-forest-interactions": ("CART-legal-cut", APPROX | FOREST),
}


def _audited(name: str, rng: Generator) -> None:
    data = smooth(rng)
    assert_audit(fit(FAMILY, data, **FITS[name][1]), data, name.replace("-", " "))


def _sampled_bins(rng: Generator) -> None:
    """One value lies far beyond the others, and only missing values have other targets."""
    X = np.array([[1], [3], [9], [np.nan], [np.nan], [np.nan]]).repeat([9, 9, 1, 3, 3, 3], axis=0)
    data = Data(X, np.isnan(X[:, 0]).astype(np.float64))
    for seed in rng.integers(1000, size=12):
        model = fit(FAMILY, data, trees=12, subsample=0.5, random_state=seed, **APPROX)
        assert_audit(model, data, "sampled rows and missing values", stages=("node weights",))


def _wide_interactions(rng: Generator) -> None:
    X, y, _ = smooth(rng, 10, 30)
    data, everything = Data(X, y + 9 * X[:, -1]), str([list(range(30))])
    for family in FAMILIES.values():
        model = fit(family, data, interaction_constraints=everything)
        assert_audit(model, data, "more features than rows")


def _idle_step_limit(rng: Generator) -> None:
    """A limit that no leaf comes near changes nothing."""
    data = smooth(rng)
    free, limited = (fit(FAMILY, data, reg_alpha=8, max_step=s).predict(data.X) for s in (0, 999))
    what = "with an L1 penalty and a step limit of 999, the prediction"
    assert_near(limited, free, SAME * np.abs(free).max(), what, "LIM-shrunk-leaf", "rows")


def _labels(rng: Generator) -> None:
    """A label means the same wherever it stands in the list of categories."""
    if not find_spec("pandas"):
        raise NotApplicable("pandas is not installed")
    pandas = import_module("pandas")
    for labels in (["a", "b"], ["é", "ü"]):
        X, turned = (
            pandas.DataFrame({"kind": pandas.Categorical(labels * 2, labels[::way])})
            for way in (1, -1)
        )
        model = fit(FAMILY, Data(X, np.arange(4.0) % 2), enable_categorical=True)
        if not hasattr(model.get_booster(), "get_categories"):
            raise NotApplicable("this version reads categories by their codes")
        what = f"with the categories {labels} listed in reverse, the prediction"
        assert_near(
            attempt(model.predict, turned), model.predict(X), 0, what, "CAT-routing", "rows"
        )


def _contributions(model: Any, X: Any, _: None) -> Any:
    """The Booster gives them, and does not stop at the best round by itself."""
    import xgboost

    rows = xgboost.DMatrix(X, missing=model.missing, feature_types=model.feature_types)
    rounds = 0, getattr(model, "best_iteration", -1) + 1
    return model.get_booster().predict(rows, pred_contribs=True, iteration_range=rounds)


def checks() -> Iterator[Check]:
    bodies: dict[str, tuple[str, Callable[[Generator], None]]] = {
        **{name: (clause, partial(_audited, name)) for name, (clause, _) in FITS.items()},
        "approx-sampled-bins": ("HIST-cuts", _sampled_bins),
        "wide-interactions": ("CART-best-cut", _wide_interactions),
        "idle-step-limit": ("LIM-shrunk-leaf", _idle_step_limit),
        "labels": ("CAT-routing", _labels),
    }
    for name, (clause, body) in bodies.items():
        yield library_check("xgboost", name, clause, body, "core")
    yield from path_checks(FAMILIES, _contributions)
