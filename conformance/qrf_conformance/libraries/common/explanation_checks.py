"""Checks of whatever explains a library's models: fit, explain, and audit the explanation."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from qrf_conformance.auditing.probes import beside
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.check import Check, Level
from qrf_conformance.core.faults import Fault, NotChecked
from qrf_conformance.libraries import ensemble_of
from qrf_conformance.libraries.common.explanations import explanation_report
from qrf_conformance.libraries.common.library import Family, attempt, library_check
from qrf_conformance.libraries.common.model_checks import fit
from qrf_conformance.strategies.scenarios import Data, grid, smooth

Explain = Callable[[Any, Any, Any], Any]  # (model, X, background or None) -> values, then the bias


class Trial(NamedTuple):
    about: str
    model: Any
    X: Any
    background: Any


Case = Callable[[Family, Generator], Iterator[Trial]]


def _ordinary(family: Family, rng: Generator) -> Iterator[Trial]:
    for depth in (1, 3, 9):
        model, rows = fit(family, smooth(rng, 200, 4), depth=depth), rng.normal(size=(30, 4))
        yield Trial(f"new rows, depth {depth}", model, rows[:12], rows[12:])
        yield Trial(f"other rows, depth {depth}", model, rows[13:], rows[12:13])


def _training_rows(family: Family, rng: Generator) -> Iterator[Trial]:
    for about, data in (("normal features", smooth(rng, 120)), ("whole numbers", grid(rng))):
        yield Trial(f"training rows of {about}", fit(family, data), data.X, data.X[:20])
    data = data._replace(X=data.X.astype(np.int64))
    yield Trial("integer arrays", fit(family, data), data.X[:20], data.X[20:40])


def _weights(family: Family, rng: Generator) -> Iterator[Trial]:
    model = fit(family, smooth(rng)._replace(weight=rng.uniform(0.1, 9, 300)))
    yield Trial("sample weights", model, *rng.normal(size=(2, 10, 3)))


def _decimals(family: Family, rng: Generator) -> Iterator[Trial]:
    """Tenths, which are a binned library's own thresholds or lie midway between training values."""
    data = grid(rng)
    model, rows = fit(family, data._replace(X=data.X / 5)), rng.integers(-8, 16, (120, 3)) / 10
    yield Trial("rows in tenths", model, rows[:100], rows[100:])


def on_thresholds(family: Family, rng: Generator) -> Iterator[Trial]:
    data = smooth(rng, 120, 2)
    model = fit(family, data, trees=2, depth=5)
    for tree in ensemble_of(model).trees:
        for node in np.flatnonzero((tree.left >= 0) & (np.abs(tree.threshold) > 1e-30)):
            # Twice, since shap turns < into <= by moving the threshold one step.
            values = np.unique(beside(beside(tree.threshold[node, None])[0]))
            probes, others = np.repeat(data.X[:4], len(values), axis=0), rng.normal(size=(4, 2))
            probes[:, tree.feature[node]] = np.tile(values, 4)
            yield Trial(f"rows on and beside {tree.threshold[node]}", model, probes, others)


def _missing_values(family: Family, rng: Generator) -> Iterator[Trial]:
    """The last feature has none in training."""
    data, rows = smooth(rng), rng.normal(size=(60, 3))
    if ensemble_of(fit(family, data)).takes_missing:
        data.X[:, :2][rng.random((300, 2)) < 0.2] = rows[rng.random(rows.shape) < 0.3] = np.nan
    yield Trial("missing values", fit(family, data), rows[:40], rows[40:])


def _unread_feature(family: Family, rng: Generator) -> Iterator[Trial]:
    data = smooth(rng)
    data.X[:, 1] = 0
    yield Trial("an unread feature", fit(family, data), *rng.normal(size=(2, 10, 3)))


def _unsplit_trees(family: Family, rng: Generator) -> Iterator[Trial]:
    """Small data leaves later rounds, or some bags, with nothing to split."""
    data = Data(np.array([[0.0, 0], [1, 0], [1, 1]]), np.array([1.0, 3, 3]))
    rate = {"learning_rate": 1.0} if "learning_rate" in family.settings else {}
    yield Trial("one-leaf trees", fit(family, data, trees=8, **rate), data.X - 0.25, data.X + 0.25)


def _long_path(n: int, family: Family, rng: Generator) -> Iterator[Trial]:
    """A chain of cuts on n features, which the explained and background rows share out."""
    X = np.vstack([np.eye(n), np.zeros((10 * n, n))])
    y = np.append(np.linspace(2, 1, n), np.zeros(10 * n)) - 3
    settings = {"bootstrap": False} if "bagged" in family.traits else {}
    model = fit(family, Data(X, y), trees=1, depth=n + 24, **settings)
    ones = np.arange(n) < np.arange(n + 1)[:, None]
    yield Trial(f"a path of cuts on {n} features", model, ones * 1.25 - 0.125, ~ones * 1.25 - 0.125)


def _with_settings(settings: dict[str, Any], family: Family, rng: Generator) -> Iterator[Trial]:
    """Feature 1 holds the whole numbers from 0 to 5, and the targets are positive."""
    X, y, _ = smooth(rng, 320)
    X[:, 1] = rng.integers(6, size=320)
    y = np.abs(y + 3 + 2 * (X[:, 1] % 2))
    model, options = family.make(**{"trees": 12, **settings}), {}
    if any(key.startswith("early_stopping_round") for key in settings):
        options = {"eval_set": [(X[20:], (y[20:] + y.mean()) / 2)]}
    with redirect_stdout(None):
        attempt(model.fit, X[20:], y[20:], **options)
    yield Trial(f"with {settings}", model, X[:10], X[10:20])


CASES: dict[str, Case] = {
    "ordinary": _ordinary,
    "training-rows": _training_rows,
    "weights": _weights,
    "decimals": _decimals,
    "rows-on-thresholds": on_thresholds,
    "missing-values": _missing_values,
    "unread-feature": _unread_feature,
    "unsplit-trees": _unsplit_trees,
    "long-path": partial(_long_path, 40),
    "longer-path": partial(_long_path, 100),
}
# For each family, settings that change where a row goes or how the trees add up.
SETTINGS: dict[str, dict[str, dict[str, Any]]] = {
    "tree": {"pruned": {"ccp_alpha": 0.01}, "best-first": {"max_leaf_nodes": 9}},
    "boosting": {"median-start": {"loss": "absolute_error"}, "stopped": {"n_iter_no_change": 1}},
    "hist": {
        "median-start": {"loss": "absolute_error"},
        "link": {"loss": "poisson"},
        "categories": {"categorical_features": [1]},
    },
    "lightgbm": {
        "averaged": {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1},
        "dart": {"boosting_type": "dart"},
        "stopped": {"early_stopping_round": 2},
        "link": {"objective": "poisson"},
        "categories": {"cat_column": "1", "min_data_per_group": 1},
        "zero-is-missing": {"zero_as_missing": True},
    },
    "xgboost-exact": {"pruned": {"gamma": 3.0}},
    "xgboost-hist": {
        "dart": {"booster": "dart", "rate_drop": 0.5},
        "stopped": {"early_stopping_rounds": 2},
        "given-start": {"base_score": 5.0},
        "link": {"objective": "count:poisson"},
        "categories": {"enable_categorical": True, "feature_types": ["q", "c", "q"]},
        "zero-is-missing": {"missing": 0.0},
    },
}


def cases_of(group: str) -> dict[str, Case]:
    own = SETTINGS.get(group, {})
    return CASES | {name: partial(_with_settings, settings) for name, settings in own.items()}


def assert_explained(
    explain: Explain, interventional: bool, case: Case, family: Family, rng: Generator
) -> None:
    """Each explanation passes its audit, and gives exactly 0 to a feature that no tree cuts."""
    for about, model, X, others in case(family, rng):
        ensemble, background = ensemble_of(model), others if interventional else None
        values = explain(model, X, background)
        report = explanation_report(ensemble, X, values, background)
        if stage := report.failure:
            where = {"where": stage.place, "x": X[stage.rows[0]].tolist()}
            facts = {"expected": stage.expected, "actual": stage.actual, **where}
            raise Fault(str(stage.clause), f"{about}: {stage.detail}", **facts)
        if report.gaps:
            raise NotChecked(report.gaps[0].detail)
        read = np.concatenate([tree.feature for tree in ensemble.trees])
        unread = values[:, np.setdiff1d(np.arange(X.shape[1]), read)]
        assert_near(unread, 0 * unread, 0, "an unread feature's value", "SHP-axioms", "rows")


def path_checks(families: Mapping[str, Family], explain: Explain) -> Iterator[Check]:
    """The checks of path-dependent values. The usual algorithm fails on long paths."""
    for group, family in families.items():
        for name, case in cases_of(group).items():
            body = partial(assert_explained, partial(attempt, explain), False, case, family)
            level: Level = "strict" if name.endswith("-path") else "core"
            yield library_check(group, f"paths-{name}", "SHP-path-dependent", body, level)
