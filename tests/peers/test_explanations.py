"""audit_explanation passes what sound libraries give, and fails each fault with its cause."""

import json
import re
import warnings
from fractions import Fraction
from functools import cache
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import qrf_ref
from qrf_conformance import audit_explanation
from qrf_conformance.exact import shapley as exact

with warnings.catch_warnings(action="ignore"):  # from its use of matplotlib
    import shap

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4)).astype(np.float32).astype(float)
Y = X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2]) + RNG.normal(size=400) / 3
WEIGHT, ROWS, BACKGROUND = RNG.random(400) * 3, X[:30], X[-20:]
HOLES = np.where(RNG.random(X.shape) < 0.2, np.nan, X)
FRAME = pd.DataFrame(HOLES, columns=["a", "b b", "c", "d"])
FRAME["d"] = pd.Categorical(RNG.choice([*"uvwxyz", None], 400))
SPARSE = scipy.sparse.csr_matrix(np.nan_to_num(HOLES))


def light(**settings):
    return lightgbm.LGBMRegressor(n_estimators=8, n_jobs=1, verbose=-1, **settings)


def xgb(**settings):
    return xgboost.XGBRegressor(**{"n_estimators": 8, "n_jobs": 1} | settings)


def contributions(model, rows, **options):
    if isinstance(model, lightgbm.LGBMRegressor):
        return model.predict(rows, pred_contrib=True, **options)
    matrix = xgboost.DMatrix(rows, enable_categorical=True)
    return model.get_booster().predict(matrix, pred_contribs=True, **options)


def explained(model, rows, background=None, **options):
    return shap.TreeExplainer(model, background, **options)(rows, check_additivity=False)


@cache
def forest(offset=0):
    return RandomForestRegressor(5, max_depth=5, random_state=0).fit(X, Y + offset, WEIGHT)


def fails(report, words):
    assert report.verdict == "failed", report
    assert words in report.failure.detail


@pytest.mark.parametrize("background", [None, BACKGROUND], ids=["paths", "background"])
@pytest.mark.parametrize(
    ("model", "data", "y"),
    [
        (RandomForestRegressor(4, random_state=0), HOLES, Y),
        (RandomForestRegressor(4, random_state=0), X, Y + 1e4),
        (GradientBoostingRegressor(n_estimators=8, subsample=0.7, random_state=0), X, Y),
        (HistGradientBoostingRegressor(loss="poisson", max_iter=8), HOLES, np.exp(Y)),
        (light(objective="poisson"), HOLES, np.exp(Y)),
        (xgb(objective="reg:gamma"), HOLES, np.exp(Y)),
    ],
)
def test_shap_passes_and_one_wrong_value_fails(model, data, y, background):
    values = explained(model.fit(data, y, sample_weight=WEIGHT), data[:30], background)
    report = audit_explanation(model, data[:30], values, background)
    assert (report.verdict, len(report.stages)) == ("passed", 2), report
    values.values[7, 2] += 1e-4 if y.max() < 1e4 or background is None else 0.1
    failure = audit_explanation(model, data[:30], values, background).failure
    assert (failure.rows, failure.feature) == ([7], 2)


@pytest.mark.parametrize("data", [FRAME, SPARSE], ids=["categories", "sparse"])
@pytest.mark.parametrize("model", [light(), xgb(enable_categorical=True)], ids=["light", "xgb"])
def test_contributions_and_their_bias(model, data):
    model.fit(data, Y + FRAME.d.cat.codes % 2, sample_weight=WEIGHT)
    values = contributions(model, data[:30])
    assert audit_explanation(model, data[:30], values).ok
    values = values.toarray() if scipy.sparse.issparse(values) else values
    values[3, -1] += 1e-3
    failure = audit_explanation(model, data[:30], values).failure
    assert (failure.name, failure.rows) == ("base value", [3])


@pytest.mark.parametrize(
    "model",
    [light(), xgb(enable_categorical=True), HistGradientBoostingRegressor(max_iter=8)],
    ids=["light", "xgb", "hist"],
)
def test_missing_values_and_categories_against_enumeration_of_predict(model):
    if isinstance(model, HistGradientBoostingRegressor):
        model.set_params(categorical_features="from_dtype")
    model.fit(FRAME, Y + FRAME.d.cat.codes % 2 * 3)
    background = FRAME[-20:]

    def values_of(row):
        def worth(known):
            mixed = background.copy()
            for j in known:
                mixed.iloc[:, j] = FRAME.iloc[row, j]
            return Fraction(model.predict(mixed).mean(dtype=float))

        return np.float64(exact.shapley_values(worth, 4))

    assert FRAME[:6].isna().any().sum() > 1
    values = np.array([values_of(row) for row in range(6)])
    assert audit_explanation(model, FRAME[:6], values, background).ok
    assert not audit_explanation(model, FRAME[:6], values, background[1:]).ok


def test_float32_in_deep_trees_is_no_fault():
    wide = np.random.default_rng(1).normal(size=(2000, 41))
    model = xgb(n_estimators=1, max_depth=24).fit(wide[:, 1:], wide[:, 0])
    values = contributions(model, wide[:20, 1:])
    assert audit_explanation(model, wide[:20, 1:], values).ok
    values[0, 0] += 0.01
    assert audit_explanation(model, wide[:20, 1:], values).verdict == "failed"


def test_the_forms_of_values():
    model, rows = make_pipeline(StandardScaler(), light()).fit(FRAME.iloc[:, :3], Y), FRAME[:9]
    values = contributions(model[-1], model[0].transform(rows.iloc[:, :3]))
    assert audit_explanation(model, rows.iloc[:, :3], values).ok
    model = light().fit(FRAME, Y)
    values = contributions(model, rows)
    frame = pd.DataFrame(values, columns=[*FRAME, "bias"])
    forms = values.astype(np.float32), values[:, :-1].tolist(), values[:, None], values[..., None]
    for form in (*forms, frame, frame.iloc[:, ::-1], frame[["d", "c", "a", "b b"]]):
        assert audit_explanation(model, rows, form).ok
    assert audit_explanation(forest(), X[0], explained(forest(), ROWS)[0]).ok
    masker = shap.maskers.Independent(X, max_samples=50)
    assert audit_explanation(forest(), ROWS, explained(forest(), ROWS, masker), masker).ok
    assert audit_explanation(forest(), ROWS, explained(forest(), ROWS, X[:1]), X[0]).ok


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": ROWS.T}, "values must have the shape"),
        ({"values": ROWS[1:]}, "values must have the shape"),
        ({"values": np.zeros((30, 4, 4))}, "values must have the shape"),
        ({"values": None}, "values must have the shape"),
        ({"values": ROWS + 1j}, "values must be a table"),
        ({"X": [[1, 2], [3]]}, "X has 2 features"),
        ({"values": "high"}, "values must be a table"),
        ({"background": X[:, :3]}, "background has 3 features"),
        ({"background": X[:0]}, "background must have shape"),
        ({"X": HOLES[:30]}, "X holds NaN"),
    ],
)
def test_bad_arguments(change, message):
    model = qrf_ref.RegressionTree(2).fit(X, Y)
    with pytest.raises(ValueError, match=message):
        audit_explanation(model, **{"X": ROWS, "values": ROWS} | change)


def test_our_own_estimators():
    model = qrf_ref.QuantileRegressionForest(3, random_state=0).fit(X, Y, WEIGHT)
    values = qrf_ref.shapley_values(model.predict_mean, ROWS, BACKGROUND)
    assert audit_explanation(model, ROWS, values, BACKGROUND).ok
    values = qrf_ref.path_dependent_shapley_values(model, ROWS)
    assert audit_explanation(model, ROWS, values).ok


def test_a_bundle(tmp_path):
    tree = {"feature": [0, -1, -1], "threshold": [0, 0, 0], "left": [1, -1, -1]}
    tree |= {"right": [2, -1, -1], "value": [0, 0, 8], "missing_left": [True, False, False]}
    bundle = {"format": "qrf-bundle", "version": 1, "kind": "forest", "n_features": 1}

    def audited(values, fields, **others):
        (path := tmp_path / "model.json").write_text(
            json.dumps(bundle | {"trees": [tree | fields]} | others)
        )
        return audit_explanation(path, [[1], [np.nan]], values)

    both = {"weight": [4, 3, 1], "count": [8, 1, 7]}
    assert audited([[6, 2], [-2, 2]], both).ok
    assert audited([1, -7], both, conventions={"cover": "count"}).ok
    fails(audited([1, -7], both), "each node's count as its cover")
    assert audited([6, -2], {}).verdict == "partial"


@pytest.mark.parametrize(
    ("made_with", "given", "words"),
    [
        ({}, BACKGROUND, "the path-dependent values"),
        ({"background": ROWS}, None, "interventional values against X"),
        ({"background": X}, X, "only 100 of the 400 rows"),
        ({"background": X[:100]}, X, "only 100 of the 400 rows"),
        ({"background": BACKGROUND.mean(axis=0)[None]}, BACKGROUND, "the mean background row"),
        ({"background": BACKGROUND}, None, "give the background"),
    ],
)
def test_another_definition_is_named(made_with, given, words):
    fails(audit_explanation(forest(), ROWS, explained(forest(), ROWS, **made_with), given), words)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda v: v * 5, "summed over the trees"),
        (lambda v: v[::-1], "rows in another order"),
        (lambda v: v * 1.001, "1.001 times"),
        (lambda v: v[:, [1, 2, 0, 3]], "columns in another order"),
        (lambda v: v + np.eye(30, 4) * 1e-4 - np.eye(30, 4)[:, ::-1] * 1e-4, "all the same"),
        (lambda v: v + np.eye(30, 4, -29) * 1e-4, "1 of 120"),
        (lambda v: np.where(np.eye(30, 4), np.nan, v), "not finite"),
        (lambda v: v * 1e300, "times"),
        (np.zeros_like, "do not add up"),
    ],
)
@pytest.mark.parametrize("offset", [0, 1e5])
def test_spoilt_values(spoil, words, offset):
    values = spoil(explained(forest(offset), ROWS).values)
    report = audit_explanation(forest(offset), ROWS, values)
    fails(report, words)


def test_rounds_past_the_best_and_other_slips():
    model = xgb(n_estimators=20, early_stopping_rounds=3)
    model.fit(X, Y, eval_set=[(X, Y / 2)], verbose=False)
    best = (0, model.best_iteration + 1)
    assert audit_explanation(model, ROWS, contributions(model, ROWS, iteration_range=best)).ok
    assert audit_explanation(model.get_booster(), ROWS, contributions(model, ROWS)).ok
    for options, words in (
        ({}, "best round"),
        ({"iteration_range": (0, 1)}, "the first 1 trees"),
        ({"iteration_range": best, "approx_contribs": True}, "approx_contribs"),
    ):
        fails(audit_explanation(model, ROWS, contributions(model, ROWS, **options)), words)


def test_slips_in_routing_are_named():
    model = light().fit(HOLES, Y)
    for number, words in ((0, "where 0 does"), (-99, "goes left"), (99, "goes right")):
        values = contributions(model, np.nan_to_num(HOLES[:30], nan=number))
        fails(audit_explanation(model, HOLES[:30], values), words)
    model = xgb().fit(X.round(), Y)
    values = contributions(model, ROWS.round() - 0.001)
    fails(audit_explanation(model, ROWS.round(), values), "left on <= the threshold")


def test_values_enumerated_from_float32_predictions_pass():
    model = xgb(n_estimators=100).fit(X, Y + 1000)
    values = qrf_ref.shapley_values(model.predict, ROWS, X[-2:])
    assert audit_explanation(model, ROWS, values, X[-2:]).ok
    assert audit_explanation(model, ROWS, values * 1.01, X[-2:]).verdict == "failed"


def test_covers_counted_again_are_named():
    values = explained(
        forest(), ROWS, shap.maskers.Independent(X, 400), feature_perturbation="tree_path_dependent"
    )
    fails(audit_explanation(forest(), ROWS, values, X), "covers count the rows of the background")


def test_what_cannot_be_judged_is_no_pass():
    values = explained(forest(1e7), ROWS, BACKGROUND)
    assert audit_explanation(forest(1e7), ROWS, values, BACKGROUND).verdict == "partial"
    assert audit_explanation(light(linear_tree=True).fit(X, Y), ROWS, ROWS).verdict == "partial"
    model, matrix = xgb().fit(X, Y), xgboost.DMatrix(ROWS, base_margin=WEIGHT[:30])
    values = model.get_booster().predict(matrix, pred_contribs=True)
    assert audit_explanation(model, ROWS, values).verdict == "partial"
    assert audit_explanation(model, ROWS, values, waive="base value").ok


def test_the_page(capsys):
    page = (Path(__file__).parents[2] / "conformance" / "explanations.md").read_text("utf-8")
    code, shown = re.findall(r"(?ms)^```\w+\n(.*?)^```", page)
    exec(code, {})
    printed = capsys.readouterr().out
    assert [part for part in shown.split("...") if part.strip() not in printed] == []
