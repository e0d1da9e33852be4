"""shap's interventional TreeExplainer, on each kind of model that is installed."""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.auditing.probes import beside
from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.check import Check
from qrf_conformance.core.faults import Crashed, Fault, TimedOut
from qrf_conformance.core.standard import Standard
from qrf_conformance.judges.shapley import assert_shapley_values, assert_tree_shapley_values
from qrf_conformance.libraries import bundle_of, lightgbm, sklearn, xgboost
from qrf_conformance.libraries.common.library import Family, Library, attempt, library_check
from qrf_conformance.libraries.common.model_checks import fit
from qrf_conformance.strategies.scenarios import Data, grid, smooth

FAMILIES = sklearn.FAMILIES | lightgbm.FAMILIES | xgboost.FAMILIES
FLOAT32 = Standard("float32")  # shap sums in it
SECONDS = 120
APART = f"""
import pickle, sys
from {__name__} import explain
pickle.dump(explain(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
"""


def explain(model: Any, X: Any, background: Any) -> tuple[Floats, float]:
    """Values and their base. shap cuts a background to 100 rows unless it is told not to."""
    import shap

    masker = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.TreeExplainer(model, masker, feature_perturbation="interventional")
    values = explainer.shap_values(X, check_additivity=False)
    return values, float(np.ravel(explainer.expected_value)[0])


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


def _judge(model: Any, X: Any, background: Any, about: str, ask: Any = None) -> None:
    values, base = (ask or partial(attempt, explain))(model, X, background)
    predict = partial(attempt, model.predict)
    predicted = np.asarray(predict(background), dtype=np.float64)
    play = 4 * (len(background) + 16) * FLOAT32.roundoff * np.abs(predicted).max()
    try:
        assert_shapley_values(values, predict, X, background, FLOAT32)
        assert_near(base, predicted.mean(), play, "the expected value", "SHP-axioms")
    except Fault as fault:
        fault.message = f"{about}: {fault.message}"
        if "rows" in fault.where:
            fault.where["x"] = np.asarray(X)[fault.where["rows"][0]].tolist()
        raise


def _ordinary(family: Family, rng: Generator) -> None:
    for depth in (1, 3, 9):
        data = smooth(rng, 200, 4)
        model, rows = fit(family, data, depth=depth), rng.normal(size=(30, 4))
        _judge(model, rows[:12], rows[12:], f"new rows, depth {depth}")
        _judge(model, rows[:12], rows[12:13], f"one background row, depth {depth}")


def _training_rows(family: Family, rng: Generator) -> None:
    for about, data in (("normal features", smooth(rng, 120)), ("whole numbers", grid(rng))):
        _judge(fit(family, data), data.X, data.X[:20], f"training rows of {about}")
    data = data._replace(X=data.X.astype(np.int64))
    _judge(fit(family, data), data.X[:20], data.X[20:40], "integer arrays")


def _decimals(family: Family, rng: Generator) -> None:
    """Tenths, which are a binned library's own thresholds or lie midway between training values."""
    data = grid(rng)
    model, rows = fit(family, data._replace(X=data.X / 5)), rng.integers(-8, 16, (120, 3)) / 10
    _judge(model, rows[:100], rows[100:], "rows in tenths")


def _on_thresholds(as_background: bool, family: Family, rng: Generator) -> None:
    data = smooth(rng, 120, 2)
    model = fit(family, data, trees=2, depth=5)
    bundle = bundle_of(model, *data)
    for tree in bundle.trees:
        for node in np.flatnonzero((tree.left >= 0) & (np.abs(tree.threshold) > 1e-30)):
            # Twice, since shap turns < into <= by moving the threshold one step.
            values = np.unique(beside(beside(tree.threshold[node, None])[0]))
            probes, others = np.repeat(data.X[:4], len(values), axis=0), rng.normal(size=(4, 2))
            probes[:, tree.feature[node]] = np.tile(values, 4)
            X, background = (others, probes) if as_background else (probes, others)
            _judge(model, X, background, f"rows on and beside {tree.threshold[node]}")


def _large_background(family: Family, rng: Generator) -> None:
    model = fit(family, smooth(rng))
    _judge(model, rng.normal(size=(3, 3)), rng.normal(size=(1001, 3)), "1,001 background rows")


def _unread_feature(family: Family, rng: Generator) -> None:
    data = smooth(rng)
    data.X[:, 1] = 0
    rows = rng.normal(size=(20, 3))
    values = attempt(explain, fit(family, data), rows[:10], rows[10:])[0]
    assert_near(values[:, 1], np.zeros(10), 0, "an unread feature's value", "SHP-axioms", "rows")


def _unsplit_trees(family: Family, rng: Generator) -> None:
    """Small data leaves later rounds, or some bags, with nothing to split."""
    data = Data(np.array([[0.0, 0], [1, 0], [1, 1]]), np.array([1.0, 3, 3]))
    rate = {"learning_rate": 1.0} if "learning_rate" in family.settings else {}
    _judge(fit(family, data, trees=8, **rate), data.X - 0.25, data.X + 0.25, "one-leaf trees")


def _long_path(family: Family, rng: Generator) -> None:
    """A chain of cuts on 40 features, which the explained and background rows share out."""
    X = np.vstack([np.eye(40), np.zeros((400, 40))])
    y = np.append(np.linspace(2, 1, 40), np.zeros(400)) - 3
    settings = {"bootstrap": False} if "bagged" in family.traits else {}
    model = fit(family, Data(X, y), trees=1, depth=64, **settings)
    bundle = bundle_of(model, X, y)
    ones = np.arange(40) < np.arange(41)[:, None]
    explained, background = ones * 1.25 - 0.125, ~ones * 1.25 - 0.125
    trees = {"trees": bundle.trees} | ({"base": bundle.base} if bundle.kind == "booster" else {})
    values = attempt(explain, model, explained, background)[0]
    try:
        assert_tree_shapley_values(values, trees, explained, background, FLOAT32)
    except Fault as fault:
        fault.message = f"a path of cuts on 40 features: {fault.message}"
        raise


def _many_nodes(family: Family, rng: Generator) -> None:
    model, rows = fit(family, smooth(rng, 20_000, 2), depth=None), rng.normal(size=(40, 2))
    _judge(
        model, rows[:20], rows[20:], f"a tree of {model.tree_.node_count:,} nodes", _explain_apart
    )


CASES: dict[str, Callable[[Family, Generator], None]] = {
    "ordinary": _ordinary,
    "training-rows": _training_rows,
    "decimals": _decimals,
    "rows-on-thresholds": partial(_on_thresholds, False),
    "background-on-thresholds": partial(_on_thresholds, True),
    "large-background": _large_background,
    "unread-feature": _unread_feature,
    "unsplit-trees": _unsplit_trees,
    "long-path": _long_path,
}


def _with_settings(settings: dict[str, Any], family: Family, rng: Generator) -> None:
    data, rows = smooth(rng), rng.normal(size=(20, 3))
    model, options = family.make(**{"trees": 12, **settings}), {}
    if any(key.startswith("early_stopping_round") for key in settings):
        options = {"eval_set": [(data.X, data.y / 2)]}
    with redirect_stdout(None):
        attempt(model.fit, data.X, data.y, **options)
    _judge(model, rows[:10], rows[10:], f"with {settings}")


_AVERAGED = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}
# Settings that change how a model's trees add up to its prediction.
SETTINGS: dict[str, dict[str, dict[str, Any]]] = {
    "tree": {"pruned": {"ccp_alpha": 0.01}, "best-first": {"max_leaf_nodes": 9}},
    "boosting": {"median-start": {"loss": "absolute_error"}, "stopped": {"n_iter_no_change": 1}},
    "hist": {"median-start": {"loss": "absolute_error"}},
    "lightgbm": {
        "averaged": _AVERAGED,
        "dart": {"boosting_type": "dart"},
        "stopped": {"early_stopping_round": 2},
    },
    "xgboost-exact": {"pruned": {"gamma": 3.0}},
    "xgboost-hist": {
        "dart": {"booster": "dart", "rate_drop": 0.5},
        "stopped": {"early_stopping_rounds": 2},
        "given-start": {"base_score": 5.0},
    },
}


def checks() -> Iterator[Check]:
    for group in FAMILIES:
        cases = CASES | ({"many-nodes": _many_nodes} if group == "tree" else {})
        cases |= {name: partial(_with_settings, s) for name, s in SETTINGS.get(group, {}).items()}
        for name, case in cases.items():
            body = partial(case, FAMILIES[group])
            yield library_check(group, name, "SHP-interventional", body, "core")


LIBRARY = Library("shap", {"shap": "shap"}, checks=checks)
