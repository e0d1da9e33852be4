"""shap's TreeExplainer, with a background and without, on each kind of model that is installed."""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.check import Check
from qrf_conformance.core.faults import Crashed, TimedOut
from qrf_conformance.libraries import lightgbm, sklearn, xgboost
from qrf_conformance.libraries.common.explanation_checks import (
    Trial,
    assert_explained,
    cases_of,
    on_thresholds,
    path_checks,
)
from qrf_conformance.libraries.common.library import Family, Library, attempt, library_check
from qrf_conformance.libraries.common.model_checks import fit
from qrf_conformance.strategies.scenarios import smooth

FAMILIES = sklearn.FAMILIES | lightgbm.FAMILIES | xgboost.FAMILIES
REFUSED = "xgboost-hist", "categories"  # with a background, shap says that it cannot
SECONDS = 120
APART = f"""
import pickle, sys
from {__name__} import explain
pickle.dump(explain(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
"""


def explain(model: Any, X: Any, background: Any) -> Floats:
    """Values, then their base. shap cuts a background to 100 rows unless it is told not to."""
    import shap

    if background is None:
        explainer = shap.TreeExplainer(model, feature_perturbation="tree_path_dependent")
    else:
        masker = shap.maskers.Independent(background, max_samples=len(background))
        explainer = shap.TreeExplainer(model, masker, feature_perturbation="interventional")
    values = explainer.shap_values(X, check_additivity=False)
    return np.column_stack([values, np.full(len(X), np.ravel(explainer.expected_value)[0])])


def _explain_apart(*arguments: Any) -> Any:
    """In a process of its own, since an overflowing index can take the interpreter down."""
    try:
        done = subprocess.run(
            [sys.executable, "-c", APART],
            input=pickle.dumps(arguments),
            capture_output=True,
            timeout=SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise TimedOut(f"no answer in {SECONDS} seconds") from None
    if done.returncode:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Crashed(f"the process ended with status {done.returncode} {last}")
    return pickle.loads(done.stdout)


def _background_on_thresholds(family: Family, rng: Generator) -> Iterator[Trial]:
    for trial in on_thresholds(family, rng):
        yield trial._replace(X=trial.background, background=trial.X)


def _large_background(family: Family, rng: Generator) -> Iterator[Trial]:
    model, rows = fit(family, smooth(rng)), rng.normal(size=(1004, 3))
    yield Trial("1,001 background rows", model, rows[:3], rows[3:])


def _many_nodes(family: Family, rng: Generator) -> Iterator[Trial]:
    model, rows = fit(family, smooth(rng, 20_000, 2), depth=None), rng.normal(size=(40, 2))
    yield Trial(f"a tree of {model.tree_.node_count:,} nodes", model, rows[:20], rows[20:])


def checks() -> Iterator[Check]:
    for group, family in FAMILIES.items():
        cases = cases_of(group) | ({"many-nodes": _many_nodes} if group == "tree" else {})
        cases["background-on-thresholds"] = _background_on_thresholds
        cases["large-background"] = _large_background
        for name, case in cases.items():
            ask = _explain_apart if case is _many_nodes else partial(attempt, explain)
            if (group, name) != REFUSED:
                body = partial(assert_explained, ask, True, case, family)
                yield library_check(group, name, "SHP-interventional", body, "core")
    yield from path_checks(FAMILIES, explain)


LIBRARY = Library("shap", {"shap": "shap"}, checks=checks)
