"""LightGBM's models, configured as tutorials and competition notebooks do, on real data.

Each gets a full verdict. It fails with one leaf spoilt or if fitted blind to a feature, and is not
ok with one cut spoilt.
"""

import copy
import functools
import pickle
import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets
from statsmodels import datasets as more_datasets

from qrf_conformance import audit
from qrf_conformance.libraries import ensemble_of
from qrf_conformance.libraries.lightgbm.parameters import PARAMETERS, main_names

pytestmark = pytest.mark.filterwarnings("ignore")  # the library's own, while fitting
# Before 4.7, a weighted percentile may lie outside the values that it is taken of.
MENDED = tuple(map(int, lightgbm.__version__.split(".")[:2])) >= (4, 7)
QUIET = {"verbose": -1, "n_jobs": 1}
X, y = datasets.load_diabetes(return_X_y=True)


def _statsmodels(name, target, categories, rows=slice(None)):
    frame = getattr(more_datasets, name).load_pandas().data[rows].reset_index(drop=True)
    return frame.drop(columns=target).astype(dict.fromkeys(categories, "category")), frame[target]


@functools.cache
def data(name):
    """Each has holes, and all but the first have categories."""
    frame, target = {
        "diabetes": lambda: datasets.load_diabetes(return_X_y=True, as_frame=True),
        "marriage": lambda: _statsmodels(
            "fair", "yrs_married", ["occupation", "occupation_husb", "religious"], slice(0, None, 3)
        ),
        "election": lambda: _statsmodels("anes96", "age", ["income", "PID", "educ", "vote"]),
        "visits": lambda: _statsmodels("randhie", "mdvis", ["lncoins", "idp"], slice(0, None, 8)),
    }[name]()
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.08), target.to_numpy(float)


def light(**settings):
    return lightgbm.LGBMRegressor(**{"n_estimators": 12, **QUIET, **settings})


def wrapped(**settings):
    return lambda X, y, weight: light(**settings).fit(X, y, sample_weight=weight)


def native(rounds=12, callbacks=(), **settings):
    def fit(X, y, weight):
        rows = lightgbm.Dataset(X, y, weight=weight)
        # What it watches soon stops improving.
        watched = [rows.create_valid(X, (y + 2 * y.mean()) / 3)]
        return lightgbm.train(QUIET | settings, rows, rounds, watched, callbacks=list(callbacks))

    return fit


def continued(X, y, weight):
    settings = QUIET | {"bagging_fraction": 0.8, "bagging_freq": 1}
    first = lightgbm.train(settings, lightgbm.Dataset(X, y, weight=weight), 4)
    rows = lightgbm.Dataset(X, y, weight=weight)
    return lightgbm.train(settings | {"eta": 0.05}, rows, 8, init_model=first)


STOP = [lightgbm.early_stopping(3, verbose=False)]
DECAY = [lightgbm.reset_parameter(learning_rate=lambda age: 0.2 * 0.97**age)]
ROWS = {"subsample": 0.8, "subsample_freq": 1}
# Name -> how it is fitted, and on what. A "+" gives the rows weights.
MODELS = {
    "default": (wrapped(n_estimators=50), "diabetes"),
    "default-categories": (wrapped(n_estimators=40), "marriage"),
    "weighted": (wrapped(importance_type="gain", random_state=1), "election+"),
    "guide": (
        native(
            20,
            num_leaves=31,
            learning_rate=0.05,
            feature_fraction=0.9,
            bagging_fraction=0.8,
            bagging_freq=5,
        ),
        "marriage",
    ),
    "house-prices": (
        wrapped(
            n_estimators=40,
            num_leaves=5,
            learning_rate=0.05,
            max_bin=55,
            bagging_fraction=0.8,
            bagging_freq=5,
            feature_fraction=0.2319,
            feature_fraction_seed=9,
            bagging_seed=9,
            min_data_in_leaf=6,
            min_sum_hessian_in_leaf=11,
        ),
        "diabetes",
    ),
    "tuned": (
        wrapped(
            learning_rate=0.0731942,
            reg_alpha=0.4137,
            reg_lambda=3.28761,
            num_leaves=97,
            max_depth=7,
            min_child_samples=9,
            colsample_bytree=0.6473,
            cat_smooth=17,
            min_data_per_group=31,
            random_state=42,
            **ROWS,
        ),
        "marriage+",
    ),
    "least-gain": (
        wrapped(
            n_estimators=40, min_split_gain=900, min_child_weight=40, colsample_bytree=0.5, **ROWS
        ),
        "election",
    ),
    "stopped": (
        native(
            500, STOP, feature_fraction=0.7, bagging_fraction=0.7, bagging_freq=1, metric="rmse"
        ),
        "marriage",
    ),
    "schedule": (native(12, DECAY, feature_fraction=0.8, lambda_l2=1), "election"),
    "continued": (continued, "marriage"),
    "by-node": (wrapped(colsample_bytree=0.8, colsample_bynode=0.6, n_estimators=30), "diabetes"),
    "sales": (
        native(
            objective="tweedie",
            tweedie_variance_power=1.1,
            subsample=0.5,
            subsample_freq=1,
            num_leaves=2047,
            min_data_in_leaf=40,
            feature_fraction=0.5,
            max_bin=100,
            boost_from_average=False,
        ),
        "visits",
    ),
    "poisson": (wrapped(objective="poisson", reg_lambda=0.1, **ROWS), "visits+"),
    "gamma": (wrapped(objective="gamma", max_delta_step=0.3), "election"),
    "absolute": (wrapped(objective="mae", colsample_bytree=0.9, **ROWS), "marriage"),
    "absolute-weighted": (wrapped(objective="regression_l1"), "diabetes+"),
    "quantile": (wrapped(objective="quantile", alpha=0.95, min_child_samples=9), "election"),
    "percentage": (wrapped(objective="mape"), "diabetes"),
    "huber": (wrapped(objective="huber", alpha=1.5, reg_alpha=0.1), "marriage"),
    "fair": (wrapped(objective="fair", fair_c=20), "election"),
    "square-root": (wrapped(reg_sqrt=True), "visits"),
    "goss": (wrapped(boosting_type="goss", learning_rate=0.2, n_estimators=20), "marriage"),
    "dart": (wrapped(boosting_type="dart", n_estimators=30, colsample_bytree=0.8), "election"),
    "forest": (wrapped(boosting_type="rf", colsample_bytree=0.8, **ROWS), "marriage"),
    "monotone": (wrapped(monotone_constraints=[0, 0, 1, 1, 0, 0, -1, 0, 1, 0]), "diabetes"),
    "interactions": (
        wrapped(interaction_constraints=[[0, 1, 2, 3], [4, 5, 6, 7, 8, 9]]),
        "diabetes",
    ),
    "extra-trees": (
        wrapped(extra_trees=True, n_estimators=60, learning_rate=0.02, num_leaves=8),
        "diabetes",
    ),
    "smoothed": (wrapped(path_smooth=5, max_cat_to_onehot=8, cat_l2=1), "election"),
}


@functools.cache
def fitted(name):
    fit, source = MODELS[name]
    X, y = data(source.rstrip("+"))
    weight = np.random.default_rng(1).uniform(0.5, 3, len(y)) if "+" in source else None
    if name == "absolute-weighted" and not MENDED:
        pytest.skip("this version has a real fault here")
    return fit(X, y, weight), X, y, weight


def booster_of(model):
    return getattr(model, "booster_", model)


def rewritten(model, change):
    """The model with its text changed. It keeps the settings that it was given."""
    model = copy.deepcopy(model)
    text = re.sub("tree_sizes=.*\n", "", booster_of(model).model_to_string())
    booster_of(model).model_from_string(change(text))
    return model


def spoilt(model, tree, field, at, change):
    def changed(text):
        found = list(re.finditer(f"\n{field}=(.*)", text))[tree]
        numbers = found[1].split()
        numbers[at] = repr(float(change(float(numbers[at]))))
        return text[: found.start(1)] + " ".join(numbers) + text[found.end(1) :]

    return rewritten(model, changed)


def loaded(model):
    return lightgbm.Booster(model_str=booster_of(model).model_to_string())


@pytest.mark.parametrize("name", MODELS)
def test_an_ordinary_model_passes_also_once_saved(name):
    model, *training = fitted(name)
    for form in (model, loaded(model)):
        report = audit(form, *training)
        assert report.ok, report
        assert ("best cuts" in [stage.name for stage in report.stages]) == (name != "extra-trees")


@pytest.mark.parametrize("name", MODELS)
def test_a_spoilt_leaf_fails(name):
    model, *training = fitted(name)
    trees = ensemble_of(model).trees
    for at in (0, len(trees) - 1) if name != "continued" else (len(trees) - 1,):
        shift = 0.01 * np.ptp(trees[at].value[trees[at].left < 0])
        failure = audit(
            spoilt(model, at, "leaf_value", 1, lambda v, d=shift: v + d), *training
        ).failure
        assert (failure.name, failure.tree, failure.node) == (
            "leaf values",
            at,
            len(trees[at].left) // 2 + 1,
        )


@pytest.mark.parametrize("name", MODELS)
def test_a_spoilt_cut_is_not_ok(name):
    model, *training = fitted(name)
    at, node = next(
        (at, node)
        for at, tree in enumerate(ensemble_of(model).trees)
        for node in np.flatnonzero(tree.left >= 0)
        if at > 0 and node not in tree.categories and abs(tree.threshold[node]) < 1e9
    )
    for shift in (1e-6, 1.5):
        assert not audit(
            spoilt(model, at, "threshold", node, lambda t, d=shift: t + d), *training
        ).ok


@pytest.mark.parametrize("name", MODELS)
def test_a_model_fitted_blind_to_its_best_feature_fails(name):
    model, X, y, weight = fitted(name)
    best, blind = X.columns[booster_of(model).feature_importance("gain").argmax()], X.copy()
    blind[best] = X[best].dropna().iloc[[0] * len(X)].array
    assert audit(MODELS[name][0](blind, y, weight), X, y, weight).verdict == "failed"


@pytest.mark.parametrize("settings", [{}, {"bagging_fraction": 0.8, "bagging_freq": 1}])
def test_a_blind_model_that_was_cut_short_is_held_to_its_draws(settings):
    blind = X * (np.arange(10) != 2)
    model = native(30, feature_fraction=0.8, feature_pre_filter=False, **settings)(blind, y, None)
    short = lightgbm.Booster(model_str=model.model_to_string(num_iteration=2))
    assert audit(short, blind, y).ok
    assert audit(short, X, y).failure.name == "best cuts"


def test_a_smoothed_cut_against_its_constraint_is_named_as_that():
    x, target = np.arange(1.0, 9)[:, None], np.array([0.0, 4, 7, 4, 1, 2, 4, 6])
    small = {"min_data": 1, "min_data_in_bin": 1, "path_smooth": 20, "monotone_constraints": [1]}
    model = native(1, **small)(x, target, None)
    report = audit(model, x, target)
    assert report.ok == (np.diff(model.predict(x)) >= 0).all()
    assert report.ok or "a constraint" in report.failure.detail


def test_values_that_only_rounding_parts_may_share_a_bin():
    """sin(4π/3) and sin(5π/3) are two steps of float64 apart."""
    season = np.sin(2 * np.pi * (np.arange(len(y)) % 12 + 1) / 12)[:, None]
    model = light().fit(season, y)
    assert audit(model, season, y).ok
    assert audit(model, season, y, strict=True).failure.name == "bins"


def test_every_parameter_and_alias_is_classified():
    assert len(PARAMETERS.names) == len(set(PARAMETERS.names))
    names = {*main_names(), *light().get_params()}
    assert {main_names().get(name, name) for name in names} <= set(PARAMETERS.names)


@pytest.mark.parametrize(
    ("settings", "stage"),
    [
        ({"num_leaves": 4}, "legal cuts"),
        ({"max_depth": 2}, "legal cuts"),
        ({"min_child_samples": 40}, "legal cuts"),
        ({"min_child_samples": 5}, "best cuts"),
        ({"min_child_weight": 40}, "legal cuts"),
        ({"n_estimators": 5}, "settings"),
        ({"n_estimators": 50}, "settings"),
        ({"learning_rate": 0.11}, "leaf values"),
        ({"max_bin": 16}, "bins"),
        ({"monotone_constraints": [0, 0, -1] + [0] * 7}, "constraints"),
        ({"interaction_constraints": [[2], [8]]}, "legal cuts"),
    ],
)
def test_a_model_is_held_to_what_the_user_configured(settings, stage):
    assert audit(light().fit(X, y).set_params(**settings), X, y)[stage].status == "failed"


@pytest.mark.parametrize("limit", [{"max_cat_threshold": 1}, {"min_data_per_group": 300}])
def test_cuts_by_category_are_held_to_their_limits(limit):
    frame, target = data("election")
    model = light().fit(frame, target).set_params(**limit)
    assert audit(model, frame, target)["legal cuts"].status == "failed"


def test_a_worse_set_of_categories_fails():
    frame, target = data("election")
    model = light(max_cat_threshold=1).fit(frame, target).set_params(max_cat_threshold=32)
    assert audit(model, frame, target).failure.name in ("best cuts", "stopping")


@pytest.mark.parametrize("kind", ["split", "gain"])
def test_constant_importances_fail(kind):
    class Constant(lightgbm.LGBMRegressor):
        feature_importances_ = np.full(X.shape[1], 7)

    model = Constant(n_estimators=5, importance_type=kind, **QUIET).fit(X, y)
    assert audit(model, X, y).failure.name == "importance"


@pytest.mark.parametrize(
    ("settings", "word"),
    [
        ({"linear_tree": True}, "linear"),
        (
            {"use_quantized_grad": True, "num_grad_quant_bins": 16, "max_depth": 2},
            "use_quantized_grad",
        ),
        ({"feature_contri": [0.5] + [1] * 9}, "feature_contri"),
        ({"cegb_penalty_split": 0.1}, "cegb_penalty_split"),
        ({"monotone_constraints": [1] * 10, "mc_method": "advanced"}, "advanced"),
        ({"monotone_constraints": [1] * 10, "monotone_penalty": 2}, "monotone_penalty"),
        ({"objective": lambda y, F: (np.sign(F - y), np.ones(len(y)))}, "objective custom"),
        ({"max_dept": 3}, "max_dept"),
    ],
)
def test_what_is_not_judged_is_named(settings, word):
    report = audit(light(**settings).fit(X, y), X, y)
    assert report.verdict == "partial", report
    assert word in str(report)


@pytest.mark.parametrize(
    "settings", [{}, {"learning_rate": 1}, {"boost_from_average": False}, ROWS]
)
def test_an_init_score_is_asked_for(settings):
    offset = 100 + 300 * X[:, 2]
    model = light(**settings).fit(X, y, init_score=offset)
    assert audit(model, X, y, offset=offset).ok
    assert audit(model, X, y, offset=offset + 1).verdict == "failed"
    report = audit(model, X, y)
    assert report.verdict == "partial"
    assert "offset=" in str(report)


def test_refitted_leaves_are_not_judged():
    report = audit(light().fit(X, y).booster_.refit(X[:300], y[:300]), X[:300], y[:300])
    assert report.verdict == "partial"
    assert "refit" in str(report)


def test_a_fit_continued_on_other_rows_is_partial():
    first = light(num_leaves=8).fit(X[:200], y[:200])
    report = audit(light(num_leaves=4).fit(X, y, init_model=first), X, y)
    assert report.verdict == "partial"
    assert "earlier fit" in str(report)


def test_a_fold_of_cv_has_the_bins_of_all_rows():
    rows, held = np.arange(100, len(y)), np.arange(100)
    found = lightgbm.cv(QUIET, lightgbm.Dataset(X, y), 8, [(rows, held)], return_cvbooster=True)
    (booster,) = found["cvbooster"].boosters
    assert audit(booster, X[rows], y[rows]).ok
    report = audit(loaded(booster), X[rows], y[rows])
    assert (report.verdict, report["leaf values"].status) == ("partial", "passed")
    assert "other rows" in str(report)


def test_rounds_past_the_best_are_judged_but_not_predicted_with():
    rows = lightgbm.Dataset(X, y)
    watched = [rows.create_valid(X, (y + 2 * y.mean()) / 3)]
    booster = lightgbm.train(QUIET, rows, 50, watched, callbacks=STOP, keep_training_booster=True)
    assert ensemble_of(booster).trees_used == booster.best_iteration < booster.num_trees()
    assert audit(booster, X, y).ok


def test_a_file_of_version_4_5_has_no_weight_at_the_root():
    model = rewritten(
        light().fit(X, y), lambda text: re.sub(r"(internal_weight=)\S+", r"\g<1>0", text)
    )
    assert audit(loaded(model), X, y).ok


@pytest.mark.parametrize("rate", [0.1, 1 / 30, 0.1010015, np.float32(1 / 7)])
def test_a_saved_model_has_six_digits_of_its_settings(rate):
    model = light(learning_rate=rate, reg_lambda=100 / 3).fit(X, y)
    for form in (model, pickle.loads(pickle.dumps(model)), loaded(model)):
        assert audit(form, X, y).ok
    wrong = spoilt(loaded(model), 4, "leaf_value", 1, lambda value: value + 1e-3)
    assert audit(wrong, X, y).failure.name == "leaf values"


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_features_that_share_a_column_may_hide_each_other(form):
    rng = np.random.default_rng(0)
    table = np.eye(90)[rng.integers(0, 90, 20_000)]
    table[table[:, 0].argmax(), 1] = 1  # the only row with two of them
    target = table @ np.r_[50, -50, rng.normal(size=88)] + rng.normal(size=len(table))
    model = light(n_estimators=2, num_leaves=4).fit(form(table), target)
    counts = ensemble_of(model).node_counts[0]
    assert not {table[:, 0].sum(), table[:, 1].sum()} <= set(counts)
    assert audit(model, form(table), target).ok


def test_infinite_features_have_their_own_bins():
    table = X.copy()
    table[::7, 0], table[1::7, 0] = np.inf, -np.inf
    target = y + 200 * table[:, 0].clip(-1, 1)
    assert audit(light().fit(table, target), table, target).ok


def test_the_audit_prints_nothing_and_silences_nothing(capfd):
    model = light(verbose=1).fit(X, y)
    capfd.readouterr()
    assert audit(model, X, y).ok
    assert not capfd.readouterr().out
    lightgbm.train({}, lightgbm.Dataset(X, y), 1)
    assert "[Info]" in capfd.readouterr().out


def test_goss_is_replayed_whatever_the_number_of_threads():
    frame, target = data("visits")
    model = light(data_sample_strategy="goss", learning_rate=0.3, n_jobs=2).fit(frame, target)
    assert audit(model, frame, target).ok


def test_categories_take_the_models_codes():
    frame, target = data("marriage")
    model, kinds = light().fit(frame, target), frame["occupation"].cat
    assert audit(
        model, frame.assign(occupation=kinds.reorder_categories(kinds.categories[::-1])), target
    ).ok


def test_other_data_is_suspected_or_refused():
    frame = pd.DataFrame(X).add_prefix("column ")
    model = light().fit(frame, y)
    assert "fitted on" in audit(model, frame, y[::-1]).advice
    with pytest.raises(ValueError, match="300 rows"):
        audit(model, frame[:300], y[:300])
    with pytest.raises(ValueError, match="columns"):
        audit(model, frame[frame.columns[::-1]], y)
    with pytest.raises(ValueError, match="not been fitted"):
        audit(light(), X, y)
