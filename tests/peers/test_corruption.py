"""One corrupted number in a model of a peer library is caught and located."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from quantile_forest import RandomForestQuantileRegressor
from scipy import sparse
from sklearn import datasets

from qrf_conformance import audit

pytestmark = pytest.mark.filterwarnings("ignore")  # the libraries' own, while fitting
X, y = datasets.load_diabetes(return_X_y=True)
CUTS = ("node weights", "thresholds")


def xgb(**settings):
    return xgboost.XGBRegressor(n_estimators=5, max_depth=3, **settings)


@pytest.mark.parametrize("method", ["exact", "hist"])
@pytest.mark.parametrize("settings_kept", [True, False])
@pytest.mark.parametrize(("node", "stages"), [(1, CUTS), (9, ["leaf values"])])
@pytest.mark.parametrize("at", [0, 3])
def test_xgboost(at, node, stages, settings_kept, method):
    fitted = xgb(tree_method=method, learning_rate=0.15, reg_lambda=2.5).fit(X, y).get_booster()
    stored = json.loads(fitted.save_raw("json"))
    stored["learner"]["gradient_booster"]["model"]["trees"][at]["split_conditions"][node] += 0.02
    changed = xgboost.Booster(model_file=bytearray(json.dumps(stored).encode()))
    if settings_kept:
        changed.load_config(fitted.save_config())
    failure = audit(changed, X, y).failure
    assert failure.name in stages
    assert (failure.tree, failure.node) == (at, node)


@pytest.mark.parametrize("size", [1, 3, None])
def test_quantile_forest_member(size):
    model = RandomForestQuantileRegressor(5, min_samples_leaf=5, max_samples_leaf=size).fit(X, y)
    leaves, slots = model.apply(X)[:, 2], np.asarray(model.forest_.y_train_leaves)
    stranger = np.flatnonzero(~np.isin(y, y[leaves == leaves[0]]))[0]
    slots[2, leaves[0], 0, 0] = np.argsort(model.sorter_[:, 0])[stranger] + 1
    failure = audit(model, X, y).failure
    assert (failure.name, failure.tree, failure.node) == ("leaf members", 2, leaves[0])
    assert failure.rows == [stranger]


@pytest.mark.parametrize(
    "settings", [{}, {"reg_alpha": 5}, {"subsample": 0.8}, {"learning_rate": 1 / 3}, {"gamma": 9e3}]
)
def test_a_saved_xgboost_model_raises_no_false_alarm(tmp_path, settings):
    fitted, loaded = xgb(**settings).fit(X, y), xgboost.XGBRegressor()
    fitted.save_model(tmp_path / "model.json")
    loaded.load_model(tmp_path / "model.json")
    report = audit(loaded, X, y)
    assert report.ok, report
    assert report["legal cuts"].status == "not checked"
    assert audit(pickle.loads(pickle.dumps(fitted)), X, y) == audit(fitted, X, y)


@pytest.mark.parametrize("make", [xgb])
def test_reordered_columns_are_refused(make):
    frame = pd.DataFrame(X).add_prefix("column ")
    with pytest.raises(ValueError, match="columns"):
        audit(make().fit(frame, y), frame[frame.columns[::-1]], y)


@pytest.mark.parametrize("make", [xgb])
def test_settings_outside_the_specification_are_not_checked(make):
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    for model, table in (
        (make(objective=lambda y, p: (np.sign(p - y), np.ones(len(y)))), X),
        (make(objective="count:poisson"), X),
        (make(monotone_constraints=(1,) * 10), X),
        (make(), gappy),
    ):
        report = audit(model.fit(table, y), table, y)
        assert report.ok, report
        assert report["leaf values"].status == "not checked"
    table = sparse.csr_matrix(X.clip(min=0))
    assert audit(make().fit(table, y), table, y).ok
    frame = pd.DataFrame({"kind": pd.Categorical(list("abc") * 100)})
    options = {"enable_categorical": True} if make is xgb else {}
    report = audit(make(**options).fit(frame, y[:300]), frame, y[:300])
    assert not report.checked
    assert "categorical" in str(report)


@pytest.mark.parametrize("make", [xgb, xgboost.Booster, RandomForestQuantileRegressor])
def test_an_unfitted_model_is_refused(make):
    with pytest.raises(ValueError, match="not been fitted"):
        audit(make(), X, y)


@pytest.mark.parametrize("make", [xgb])
def test_other_data_is_suspected(make):
    assert "fitted on" in audit(make().fit(X, y), X, y[::-1]).advice
    assert "fitted on" in audit(make().fit(X, y), X[:300], y[:300]).advice
