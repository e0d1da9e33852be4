"""Checks of scikit-learn beyond the scenarios: constraints that meet other options."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from numpy.random import Generator

from qrf_conformance.core.check import Check
from qrf_conformance.libraries.common.library import library_check
from qrf_conformance.libraries.common.model_checks import assert_audit, fit
from qrf_conformance.libraries.sklearn import FAMILIES, permutation
from qrf_conformance.strategies.additions import SIZES, case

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


def checks() -> Iterator[Check]:
    yield from permutation.checks()
    for name, (clause, *_) in HISTOGRAM.items():
        yield library_check("hist", name, clause, partial(_audited, name), "core")
