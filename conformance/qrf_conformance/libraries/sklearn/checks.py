"""Checks of scikit-learn beyond the scenarios."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.core.check import Check
from qrf_conformance.libraries.common.library import library_check
from qrf_conformance.libraries.common.model_checks import assert_audit, fit
from qrf_conformance.libraries.sklearn import FAMILIES, permutation
from qrf_conformance.strategies.additions import SIZES, case
from qrf_conformance.strategies.scenarios import Data

# Name -> the clause, the additions that shape the data and the model, and further settings.
HISTOGRAM: dict[str, tuple[str, list[str], dict[str, Any]]] = {
    "interactions": ("CART-legal-cut", ["weights"], {"interaction_cst": [[0, 3]]}),
    "interactions-with-categories": (
        "CART-legal-cut",
        ["categories"],
        {"interaction_cst": [[0, 3]]},
    ),
    "monotone-quantiles": ("MON-kept", ["quantile-loss", "monotone"], {}),
}


def _audited(name: str, rng: Generator) -> None:
    _, additions, others = HISTOGRAM[name]
    for size in range(len(SIZES)):
        data, settings = case(rng, additions, size)
        assert_audit(
            fit(FAMILIES["hist"], data, **settings, **others), data, name.replace("-", " ")
        )


def _no_gain(rng: Generator) -> None:
    """y = x₀ XOR x₁, so a stump gains nothing."""
    data = Data(np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0.0, 1, 1, 0]))
    assert_audit(fit(FAMILIES["forest"], data, depth=1, bootstrap=False), data, "cuts of no gain")


def _heavy_row(rng: Generator) -> None:
    """The light rows' leaves lie several cuts below the one that parts them from the heavy row."""
    y, weight = np.append(9, rng.random(15)), np.append(1e13, rng.uniform(1, 2, 15))
    data = Data(np.arange(16.0)[:, None], y, weight)
    assert_audit(fit(FAMILIES["hist"], data, trees=1), data, "one weight of 1e13", strict=True)


def checks() -> Iterator[Check]:
    yield from permutation.checks()
    yield library_check("forest", "no-gain", "CART-importance", _no_gain, "core")
    yield library_check("hist", "heavy-row", "BST-leaf-value", _heavy_row, "strict")
    for name, (clause, *_) in HISTOGRAM.items():
        yield library_check("hist", name, clause, partial(_audited, name), "core")
