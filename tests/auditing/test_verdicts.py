"""A pass means that it was looked at: gaps, waivers, settings, wrappers and sparse input."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import compose, ensemble, impute, model_selection, pipeline, preprocessing, tree

import qrf_ref
from qrf_conformance import audit
from qrf_conformance.cli import main
from qrf_conformance.libraries import qrf_ref as our_home
from qrf_conformance.libraries.sklearn import reading
from qrf_conformance.libraries.sklearn.exact import RELEASE

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 4))
y = 2 * X[:, 0] + rng.normal(size=300)
HOLES = np.where(rng.random(X.shape) < 0.1, np.nan, X)


def forest(**settings):
    return ensemble.RandomForestRegressor(**{"n_estimators": 5, "random_state": 0, **settings})


def boosting(**settings):
    return ensemble.GradientBoostingRegressor(**{"n_estimators": 8, "random_state": 0, **settings})


def histogram(**settings):
    return ensemble.HistGradientBoostingRegressor(**{"max_iter": 8, "random_state": 0, **settings})


def unseeded():
    return boosting(subsample=0.8, random_state=None).fit(X, y)


def test_a_partial_verdict_leads_with_its_gaps_and_their_remedy():
    report = audit(unseeded(), X, y)
    assert (report.verdict, report.ok, bool(report)) == ("partial", False, False)
    first = str(report).splitlines()[1]
    assert first.startswith("NOT JUDGED")
    assert "leaf values" in first
    assert "random_state" in first
    assert report.as_json()["verdict"] == "partial"


def test_a_gap_is_accepted_only_by_its_name():
    model = unseeded()
    gaps = [stage.name for stage in audit(model, X, y).gaps]
    assert audit(model, X, y, waive=gaps[1:]).verdict == "partial"
    report = audit(model, X, y, waive=gaps)
    assert report.ok
    assert f"waived, and so not judged: {', '.join(gaps)}" in str(report)
    assert [each["name"] for each in report.as_json()["stages"] if each["waived"]] == gaps
    with pytest.raises(ValueError, match="waive names 'leaves'"):
        audit(model, X, y, waive="leaves")


def test_a_failure_cannot_be_waived_even_where_the_rows_are_unknown():
    model = unseeded()
    model.estimators_[-1, 0].tree_.value[-1] += 100
    assert audit(model, X, y, waive=["leaf values"]).failure.name == "leaf values"


def test_the_exit_status_follows_the_verdict(tmp_path, capsys):
    stump = {"feature": [0, -1, -1], "threshold": [5, 0, 0], "left": [1, -1, -1]}
    stump |= {"right": [2, -1, -1], "value": [0, 0, 1]}
    bundle = {"format": "qrf-bundle", "version": 1, "kind": "forest", "trees": [stump]}
    bundle |= {"X": [[0], [1], [10]], "y": [0, 0, 1], "conventions": {"threshold": "bin_edge"}}

    def status(*options, **changes):
        (tmp_path / "b.json").write_text(json.dumps(bundle | changes))
        return main(["audit", str(tmp_path / "b.json"), *options])

    assert status() == 2
    assert "give bin_edges" in capsys.readouterr().out
    assert status("--waive", "thresholds", "best cuts", "stopping") == 0
    assert status(bin_edges=[[5]]) == 0
    assert status(y=[0, 0, 2]) == 1


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        (forest(), {"max_depth": 2}),
        (forest(), {"max_leaf_nodes": 5}),
        (forest(max_leaf_nodes=5), {"max_leaf_nodes": 9}),
        (forest(), {"min_weight_fraction_leaf": 0.05}),
        (forest(), {"n_estimators": 6}),
        (forest(), {"min_impurity_decrease": 0.05}),
        (forest(), {"ccp_alpha": 0.05}),
        (forest(max_features=1), {"max_features": 3}),
        (forest(), {"criterion": "absolute_error"}),
        (forest(), {"monotonic_cst": [-1, 0, 0, 0]}),
        (boosting(), {"subsample": 0.9}),
        (boosting(), {"n_estimators": 7}),
        (boosting(loss="quantile"), {"alpha": 0.8}),
        (histogram(), {"max_leaf_nodes": 5}),
        (histogram(), {"max_bins": 100}),
        (histogram(max_bins=8), {"max_bins": 255}),
        (histogram(), {"l2_regularization": 1.0}),
        (histogram(), {"interaction_cst": "no_interactions"}),
    ],
)
def test_a_model_is_held_to_the_settings_that_it_shows(model, setting):
    assert audit(model.fit(X, y), X, y).ok
    assert audit(model.set_params(**setting), X, y).verdict == "failed"


def test_a_warm_start_under_other_settings_is_no_failure():
    model = forest(warm_start=True, max_depth=3).fit(X, y)
    model.set_params(n_estimators=8, criterion="absolute_error").fit(X, y)
    report = audit(model, X, y)
    assert report.verdict == "partial"
    assert "warm start" in str(report)


def test_a_least_decrease_of_absolute_error_is_in_its_own_units():
    model = tree.DecisionTreeRegressor(criterion="absolute_error", min_impurity_decrease=0.01)
    assert audit(model.fit(X, y / 4), X, y / 4).ok


def test_a_tolerance_too_wide_to_fail_is_a_gap():
    table = np.random.default_rng(1).normal(size=(100_000, 2))
    far = 1e6 + 2 * table[:, 0] + table[::-1, 1]
    stump = tree.DecisionTreeRegressor(max_depth=1)
    assert audit(stump.fit(table * [0, 1], far), table, far)["best cuts"].status == "not checked"
    assert audit(stump.fit(table, far), table, far).ok


@pytest.mark.parametrize("make", [forest, histogram])
@pytest.mark.parametrize("table", [HOLES, X])
def test_rows_with_missing_values_are_among_the_queries(make, table):
    model = make().fit(table, y)
    honest = model.predict
    model.predict = lambda rows: honest(rows) + 100 * np.isnan(rows).any(axis=1)
    stage = "means" if make is forest else "boosting rounds"
    assert audit(model, table, y)[stage].status == "failed"


@pytest.mark.parametrize("table", [HOLES, X])
def test_missing_values_sent_the_other_way_fail(table):
    model = histogram().fit(table, y)
    model._predictors[-1][0].nodes["missing_go_to_left"][0] ^= 1
    assert audit(model, table, y).verdict == "failed"


@pytest.mark.parametrize("weight", [None, np.arange(300) % 3 + 1.0])
def test_two_threads_with_the_same_bags_fail(weight):
    model = forest(n_estimators=10).fit(X, y, weight)
    model.estimators_, model.n_estimators = 2 * model.estimators_, 20
    assert audit(model, X, y, weight).failure.name == "bags"


@pytest.mark.parametrize("kind", [*reading.KINDS, tree.ExtraTreeRegressor])
def test_every_parameter_of_scikit_learn_is_classified(kind):
    assert set(kind().get_params()) <= set(reading.PARAMETERS.names)


@pytest.mark.parametrize(
    "kind", [qrf_ref.RegressionTree, qrf_ref.GradientBoosting, qrf_ref.QuantileRegressionForest]
)
def test_every_parameter_of_ours_is_classified(kind):
    assert set(kind().get_params()) <= set(our_home.PARAMETERS.names)


class Extended(tree.DecisionTreeRegressor):
    def __init__(self, max_depth=3, smoothing=0.0):
        super().__init__(max_depth=max_depth)
        self.smoothing = smoothing

    def fit(self, X, y):
        super().fit(X, y)
        self.tree_.value[:] *= 1 - self.smoothing
        return self


def test_an_unknown_parameter_counts_once_it_leaves_its_default():
    assert audit(Extended().fit(X, y), X, y).ok
    report = audit(Extended(smoothing=0.1).fit(X, y), X, y)
    assert report.verdict == "partial"
    assert "smoothing" in report["settings"].detail


def test_a_model_that_cannot_be_read_or_asked_gets_a_partial_verdict():
    unread, unasked = forest().fit(X, y), forest().fit(X, y)
    del unread.estimators_[2].tree_
    unasked.predict = lambda rows: 1 / 0
    for model, cause in ((unread, "AttributeError"), (unasked, "ZeroDivisionError")):
        report = audit(model, X, y)
        assert report.verdict == "partial"
        assert cause in str(report)


FRAME = pd.DataFrame(HOLES).add_prefix("x").assign(kind=rng.choice(list("abcde"), 300))


def prepared(encoder, model):
    steps = compose.make_column_transformer((encoder, ["kind"]), remainder=impute.SimpleImputer())
    return pipeline.make_pipeline(steps, model)


def folds(seed):
    return model_selection.KFold(shuffle=True, random_state=seed)


def target_encoder(seed):
    if RELEASE >= (1, 9):
        return preprocessing.TargetEncoder(cv=folds(seed))
    return preprocessing.TargetEncoder(random_state=seed)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: prepared(preprocessing.OneHotEncoder(), model),
        lambda model: prepared(target_encoder(0), model),
        lambda model: model_selection.GridSearchCV(
            prepared(preprocessing.OrdinalEncoder(), model),
            {"randomforestregressor__max_depth": [2, 4]},
            cv=2,
        ),
        lambda model: compose.TransformedTargetRegressor(
            prepared(preprocessing.OrdinalEncoder(), model), func=np.arcsinh, inverse_func=np.sinh
        ),
    ],
)
def test_pipelines_and_searches_are_taken_as_they_are(wrap):
    model = wrap(forest()).fit(FRAME, y)
    assert audit(model, FRAME, y).ok
    assert audit(model, FRAME, y[::-1]).verdict == "failed"


def test_a_pipeline_that_cannot_repeat_its_fit_is_no_failure():
    model = prepared(target_encoder(None), forest()).fit(FRAME, y)
    assert audit(model, FRAME, y).verdict == "partial"


def test_an_offset_is_for_boosters():
    with pytest.raises(ValueError, match="offset is for a booster"):
        audit(forest().fit(X, y), X, y, offset=y)


@pytest.mark.parametrize("model", [forest(n_estimators=2, max_depth=12), boosting(n_estimators=3)])
def test_sparse_input_stays_sparse(model):
    rows, columns = np.arange(4000).repeat(6), np.random.default_rng(2).integers(0, 50_000, 24_000)
    columns[::6] %= 10
    table = sparse.csr_matrix((np.sin(np.arange(24_000)), (rows, columns)), (4000, 50_000))
    targets = np.ravel(table[:, :10].sum(axis=1)) + np.cos(np.arange(4000))
    model.fit(table, targets)
    tracemalloc.start()
    report = audit(model, table, targets)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.ok, report
    assert peak < 100e6  # dense, it would take 1,600 MB
    blind = table @ sparse.diags(1.0 * (np.arange(50_000) >= 10))
    assert audit(model.fit(blind, targets), table, targets).failure.name == "best cuts"
