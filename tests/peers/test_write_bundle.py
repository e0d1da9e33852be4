"""A model written as a bundle gets the model's own verdict, or a partial one, never a false one."""

import json
from pathlib import Path

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from quantile_forest import RandomForestQuantileRegressor
from sklearn import ensemble
from xgboost import XGBRegressor

import qrf_ref
import test_lightgbm_drawn
import test_sklearn_drawn
import test_xgboost_drawn
from drawn import SEEDS
from qrf_conformance import audit, write_bundle
from qrf_conformance.audits import audit_bundle
from qrf_conformance.libraries.sklearn.exact import RELEASE

pytestmark = pytest.mark.filterwarnings("ignore")  # the libraries' own, while fitting
RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4))
Y = 2 * X[:, 0] + RNG.normal(size=600)
HOLES = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
ORDINARY = {
    "reference": (qrf_ref.QuantileRegressionForest(n_estimators=5), X),
    # The exact trees of older releases have real faults with missing values.
    "forest": (ensemble.RandomForestRegressor(5, max_features=2), X if RELEASE < (1, 8) else HOLES),
    "quantiles": (RandomForestQuantileRegressor(5), X),
    "boosting": (ensemble.GradientBoostingRegressor(n_estimators=9, subsample=0.5), X),
    "hist": (ensemble.HistGradientBoostingRegressor(max_iter=9, early_stopping=True), HOLES),
    "lightgbm": (LGBMRegressor(n_estimators=9, reg_alpha=0.5, colsample_bytree=0.5), HOLES),
    "xgboost-by-tree": (XGBRegressor(n_estimators=9, colsample_bytree=0.5), HOLES),
    "xgboost": (XGBRegressor(n_estimators=9, subsample=0.8, colsample_bynode=0.5), HOLES),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_model_passes_and_its_spoiled_file_fails(name):
    model, features = ORDINARY[name]
    model.set_params(random_state=0).fit(features, Y)
    report = write_bundle(model, features, Y, "b.json")
    assert report.ok, report
    assert audit_bundle("b.json") == report
    document = json.loads(Path("b.json").read_text())
    tree = document["trees"][2]
    tree["value"][tree["left"].index(-1)] += 0.01
    Path("b.json").write_text(json.dumps(document))
    assert audit_bundle("b.json").failure.name == "leaf values"


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 4])
@pytest.mark.parametrize("library", [test_sklearn_drawn, test_lightgbm_drawn, test_xgboost_drawn])
def test_no_false_alarm(library, seed):
    model, data = library.fitted(seed)[:2]
    write_bundle(model, data.X, data.y, "b.json", data.weight)
    report = audit_bundle("b.json")
    assert not report.failure, report
    assert report.ok <= audit(model, data.X, data.y, data.weight).ok


def test_a_rule_of_the_librarys_own_is_a_gap():
    model = ensemble.GradientBoostingRegressor(loss="huber", n_estimators=3).fit(X, Y)
    assert audit(model, X, Y).ok
    assert "library's own" in write_bundle(model, X, Y, "b.json")["leaf values"].detail


def test_a_wrong_model_fails_in_its_file_too():
    model = ensemble.HistGradientBoostingRegressor(max_iter=3).fit(X, Y)
    model._predictors[1][0].nodes["value"][-1] += 0.01
    write_bundle(model, X, Y, "b.json")
    assert audit_bundle("b.json").failure.place == audit(model, X, Y).failure.place


def test_a_refusal_leaves_the_old_file():
    Path("b.json").write_text("kept")
    model = ensemble.RandomForestRegressor(2).fit(X, np.column_stack([Y, Y]))
    with pytest.raises(ValueError, match="several outputs"):
        write_bundle(model, X, Y, "b.json")
    assert Path("b.json").read_text() == "kept"


def test_the_manual_runs():
    page = (Path(__file__).parents[2] / "conformance" / "bundle.md").read_text(encoding="utf-8")
    exec(page.split("```python\n")[1].split("```")[0], {})
    assert audit_bundle("bundle.json").ok
