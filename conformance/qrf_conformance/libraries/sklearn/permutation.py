"""scikit-learn's permutation importance, on a model that keeps every table it is shown."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.check import Check
from qrf_conformance.core.faults import Fault
from qrf_conformance.judges.permutation import (
    assert_permutation_importance,
    assert_permutations,
    assert_unread,
)
from qrf_conformance.libraries.common.library import attempt, library_check

ROWS, FEATURES, REPEATS, UNREAD = 40, 3, 4, 1
SCORING = {"mse": "neg_mean_squared_error", "mae": "neg_mean_absolute_error"}


def _predict(X: Any) -> Floats:
    X = np.asarray(X, dtype=np.float64)
    return np.asarray(X[:, 0] / 8 + X[:, 0] * X[:, 2] / 128)


def _run(rng: Generator, kind: Any = float, loss: str = "mse", **options: Any) -> Any:
    """The data, the result, and the tables that the model was shown."""
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.inspection import permutation_importance

    shown = []

    class Recorder(RegressorMixin, BaseEstimator):  # type: ignore[misc]
        def fit(self, X: Any, y: Any) -> None:
            raise NotImplementedError("scikit-learn asks only that this exists")

        def predict(self, X: Any) -> Floats:
            shown.append(np.array(X))
            return _predict(X)

    # Each column holds 0..ROWS-1 once, so a shuffled column gives its permutation away.
    X = np.column_stack([rng.permutation(ROWS) for _ in range(FEATURES)]).astype(kind)
    y = _predict(X) + rng.normal(size=ROWS)
    options |= {"scoring": SCORING[loss], "n_repeats": REPEATS, "random_state": 0}
    return X, y, attempt(permutation_importance, Recorder(), X, y, **options), shown


def _values(kind: Any, loss: str, rng: Generator) -> None:
    X, y, result, shown = _run(rng, kind, loss)
    error = np.abs(_predict(X) - y)
    baseline = np.mean(error**2 if loss == "mse" else error)
    for column in range(FEATURES):
        shuffled = [table[:, column] for table in shown if (table != X)[:, column].any()]
        permutations = np.argsort(X[:, column])[np.array(shuffled, dtype=np.intp)]
        assert_permutations(permutations, ROWS, REPEATS)
        if len(np.unique(permutations, axis=0)) < REPEATS:
            raise Fault("PRM-repeats", "two repeats use the same permutation", feature=column)
        answer = baseline, result.importances[column, None]
        assert_permutation_importance(
            answer, _predict, X, y, permutations=permutations, groups=[[column]], loss=loss
        )
    means = result.importances.mean(axis=1)
    assert_near(result.importances_mean, means, 1e-12, "the mean", "PRM-repeats", "feature")


def _unread(weighted: bool, max_samples: float, rng: Generator) -> None:
    weight = rng.random(ROWS) if weighted else None
    result = _run(rng, sample_weight=weight, max_samples=max_samples)[2]
    try:
        assert_unread(result.importances, [UNREAD])
    except Fault as fault:
        fault.message = f"with max_samples={max_samples}, {fault.message}"
        raise


def checks() -> Iterator[Check]:
    for name, clause, body in (
        ("squared-error", "PRM-importance", partial(_values, float, "mse")),
        ("absolute-error", "PRM-loss", partial(_values, float, "mae")),
        ("integers", "PRM-importance", partial(_values, np.uint8, "mse")),
        ("unread", "PRM-unread", partial(_unread, False, 1.0)),
        ("unread-weighted", "PRM-unread", partial(_unread, True, 1.0)),
        ("unread-subsampled", "PRM-unread", partial(_unread, False, 0.5)),
    ):
        yield library_check("permutation", name, clause, body, "core")
