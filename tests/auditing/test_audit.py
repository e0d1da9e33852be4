"""The audit catches and locates a corruption, names conventions, and refuses unusable input."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, ensemble, linear_model, pipeline, tree

import qrf_ref
from qrf_conformance import audit
from qrf_conformance.auditing.run import run_stages
from qrf_conformance.cli import main
from qrf_conformance.libraries import bundle_of
from qrf_conformance.running.library_checks import library_checks

X, y = (part[:200] for part in datasets.load_diabetes(return_X_y=True))


def forest(**settings):
    settings = {"min_samples_leaf": 4, "random_state": 0, **settings}
    return ensemble.RandomForestRegressor(5, **settings).fit(X, y)


def boosting():
    return ensemble.GradientBoostingRegressor(n_estimators=6, random_state=0).fit(X, y)


def histogram():
    return ensemble.HistGradientBoostingRegressor(max_iter=6).fit(X, y)


def ours(**settings):
    return qrf_ref.QuantileRegressionForest(5, random_state=0, **settings).fit(X, y)


def arrays(model, at):
    """Writable thresholds and values of one tree, and which nodes are leaves."""
    if isinstance(model, qrf_ref.QuantileRegressionForest):
        return model.trees_[at].threshold, model.trees_[at].value, model.trees_[at].left < 0
    if hasattr(model, "_predictors"):
        nodes = model._predictors[at][0].nodes
        return nodes["num_threshold"], nodes["value"], nodes["is_leaf"] == 1
    inner = np.ravel(np.array(model.estimators_, dtype=object))[at].tree_
    return inner.threshold, inner.value[:, 0, 0], inner.children_left < 0


@pytest.mark.parametrize("make", [forest, boosting, histogram, ours])
@pytest.mark.parametrize("shift", [1e-6, 0.02, -5.0])
@pytest.mark.parametrize("which", [0, 1, -1])
def test_a_moved_threshold_is_located(make, shift, which):
    model = make()
    threshold, _, leaf = arrays(model, 3)
    node = np.flatnonzero(~leaf)[which]
    threshold[node] += shift
    failure = audit(model, X, y).failure
    assert failure.name in ("node weights", "legal cuts", "thresholds")
    assert (failure.tree, failure.node) == (3, node)
    assert failure.rows


@pytest.mark.parametrize("make", [forest, boosting, histogram, ours])
@pytest.mark.parametrize("factor", [1 + 1e-4, 3.0])
def test_a_changed_leaf_value_is_located(make, factor):
    model = make()
    _, value, leaf = arrays(model, 2)
    node = np.flatnonzero(leaf)[1]
    value[node] *= factor
    report = audit(model, X, y)
    assert not report.ok
    assert (report.failure.name, report.failure.tree, report.failure.node) == (
        "leaf values",
        2,
        node,
    )
    assert not report.advice


def test_a_dropped_member_is_located():
    model = ours()
    model.membership_ = model.membership_.copy()
    model.membership_[4, 17] = 0
    failure = audit(model, X, y).failure
    assert (failure.name, failure.tree, failure.rows) == ("leaf members", 4, [17])
    assert failure.node == model.apply(X)[17, 4]


@pytest.mark.parametrize(
    ("make", "method", "stage"),
    [
        (forest, "predict", "means"),
        (boosting, "predict", "boosting rounds"),
        (histogram, "predict", "boosting rounds"),
        (ours, "predict", "quantiles"),
        (ours, "predict_mean", "means"),
        (ours, "predict_oob", "out-of-bag quantiles"),
        (ours, "predict_oob_mean", "out-of-bag means"),
        (ours, "apply", "routing"),
    ],
)
def test_a_changed_output_is_located(make, method, stage):
    model = make()
    honest = getattr(model, method)

    def changed(*arguments):
        answer = honest(*arguments)
        answer[41] += 1 if method == "apply" else 1e-6
        return answer

    setattr(model, method, changed)
    failure = audit(model, X, y).failure
    assert (failure.name, failure.rows) == (stage, [41])


@pytest.mark.parametrize(
    ("settings", "stage"),
    [
        ({"max_depth": 2}, "legal cuts"),
        ({"min_samples_leaf": 9}, "legal cuts"),
        ({"min_samples_leaf": 1}, "best cuts"),
        ({"max_depth": 4}, "stopping"),
        ({"max_samples": 0.5}, "bags"),
    ],
)
def test_a_model_that_ignored_a_setting_fails(settings, stage):
    model = ours(max_depth=3)
    assert audit(model.set_params(**settings), X, y).ok  # they are for the next fit
    model.fitted_params_ |= settings
    report = audit(model, X, y)
    assert report[stage].status == "failed"


def test_identical_bags_fail():
    bundle = bundle_of(forest(), X, y)
    report = run_stages(replace(bundle, bags=np.tile(bundle.bags[0], (5, 1))))
    assert (report.failure.name, report.failure.clause) == ("bags", "BAG-draws")


def test_a_cycle_is_reported_without_asking_the_model():
    model = forest()
    model.estimators_[1].tree_.children_left[1] = 1
    report = audit(model, X, y)
    assert (report.failure.name, report.failure.tree) == ("structure", 1)


@pytest.mark.parametrize(
    ("make", "declared", "stage", "named"),
    [
        (
            lambda: ours(combine="pooled", method="linear"),
            {"combine": "average", "method": "inverse_cdf"},
            "quantiles",
            "matches pooled leaves with linear interpolation",
        ),
        (ours, {"members": "in_bag"}, "leaf members", "matches leaves filled from all rows"),
        (ours, {"left_if": "<"}, "routing", "matches x <= threshold on float64 features"),
        (forest, {"features": "float64"}, "routing", "matches x <= threshold on float32 features"),
        (ours, {"mean": "members"}, "means", "matches the mean of the trees"),
    ],
)
def test_another_convention_is_named(make, declared, stage, named):
    bundle = bundle_of(make(), X, y)
    report = run_stages(replace(bundle, profile=replace(bundle.profile, **declared)))
    assert report.failure.name == stage
    assert named in report.failure.detail


def test_an_audit_that_checked_nothing_is_not_ok():
    both = np.column_stack([y, -y])
    report = audit(tree.DecisionTreeRegressor().fit(X, both), X, both)
    assert not report.ok
    assert not report
    assert report.failure is None
    assert "several outputs" in str(report)


@pytest.mark.parametrize(
    ("make", "data", "error", "message"),
    [
        (ensemble.RandomForestRegressor, (X, y), ValueError, "not been fitted"),
        (qrf_ref.GradientBoosting, (X, y), ValueError, "not been fitted"),
        (lambda: linear_model.Ridge().fit(X, y), (X, y), TypeError, "Ridge"),
        (lambda: pipeline.make_pipeline(linear_model.Ridge()), (X, y), TypeError, "Ridge"),
        (lambda: tree.DecisionTreeClassifier().fit(X, y > 99), (X, y), TypeError, "regression"),
        (dict, (X, y), TypeError, "bundle"),
        (forest, (X[:, :4], y), ValueError, "X has 4 features"),
        (forest, (X[:50], y[:50]), ValueError, "X has 50 rows"),
        (histogram, (X[:50], y[:50]), ValueError, "X has 50 rows"),
        (forest, (X, y[:50]), ValueError, "y has 50 values"),
        (forest, (X, y, -np.ones(200)), ValueError, "sample_weight"),
        (ours, (X, y + 1), ValueError, "y is not what"),
    ],
)
def test_unusable_input_is_refused(make, data, error, message):
    with pytest.raises(error, match=message):
        audit(make(), *data)


def test_a_series_is_one_feature():
    column = pd.Series(X[:, 2])
    assert audit(qrf_ref.RegressionTree(3).fit(column, y), column, y).ok


def test_bags_say_whether_the_draws_were_tested():
    weight = np.arange(200) % 3 + 1
    assert "fair" in audit(forest(), X, y)["bags"].detail
    bundle = bundle_of(forest().fit(X, y, weight), X, y, weight)
    by_weight = replace(bundle.profile, sample_weight="draws", zero_weight="dropped")
    assert run_stages(replace(bundle, profile=by_weight))["bags"].detail == "counts and size"


def test_reordered_columns_are_refused():
    frame = pd.DataFrame(X, columns=list("abcdefghij"))
    model = tree.DecisionTreeRegressor(max_depth=3).fit(frame, y)
    assert audit(model, frame, pd.Series(y)).ok
    with pytest.raises(ValueError, match="columns"):
        audit(model, frame[frame.columns[::-1]], y)


@pytest.mark.parametrize("make", [forest, boosting, histogram])
@pytest.mark.parametrize("data", [(X, y[::-1]), (X * 2, y), (X, np.log(y))])
def test_other_data_is_suspected(make, data):
    report = audit(make(), *data)
    assert not report.ok
    assert "fitted on" in report.advice


@pytest.mark.parametrize(("offset", "core"), [(1e8, "passed"), (1e12, "partial")])
def test_strict_withdraws_the_allowance_for_uncentred_sums(offset, core):
    model = tree.DecisionTreeRegressor(random_state=0).fit(X, y + offset)
    assert audit(model, X, y + offset).verdict == core
    assert audit(model, X, y + offset, strict=True).verdict == "failed"


def test_a_tree_thousands_of_levels_deep():
    x, zigzag = np.arange(2500.0)[:, None], np.arange(2500) % 2
    model = tree.DecisionTreeRegressor().fit(x, zigzag)
    assert model.get_depth() > 2000
    assert audit(model, x, zigzag).ok


def test_a_tree_of_over_100_000_nodes():
    table, noise = np.split(np.random.default_rng(0).normal(size=(52_000, 3)), [2], axis=1)
    model = tree.DecisionTreeRegressor().fit(table, noise)
    assert model.tree_.node_count > 100_000
    assert audit(model, table, noise).ok


def test_the_report_is_plain_json():
    model = forest()
    arrays(model, 0)[1][:] = np.inf
    stored = json.loads(json.dumps(audit(model, X, y).as_json(), allow_nan=False))
    assert (stored["version"], stored["ok"], stored["first_failure"]) == (1, False, "structure")


def test_the_reference_passes_the_library_checks():
    slow = ("-many-rows", "-many-nodes")  # tox -e peers runs these too

    ids = [each.id for each in library_checks("qrf_ref") if not each.id.endswith(slow)]
    assert main(["check", "--library", "qrf_ref", "--strict", "--only", *ids]) == 0


def test_an_unknown_library_is_bad_usage(capsys):
    assert main(["check", "--library", "catboost"]) == 2
    assert "quantile-forest" in capsys.readouterr().err


def test_another_kind_of_importance_is_named():
    model = forest()
    gains = sum(each.tree_.compute_feature_importances(False) for each in model.estimators_)
    model.__class__ = type("Pooled", (type(model),), {"feature_importances_": gains / gains.sum()})
    assert "matches shares of the total drop in SSE" in audit(model, X, y).failure.detail
