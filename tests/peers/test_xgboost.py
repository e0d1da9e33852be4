"""XGBoost's models as people configure them get a full verdict, and spoiled ones do not."""

import copy
import json
import pickle
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn import datasets
from statsmodels import datasets as more_datasets
from xgboost import XGBRegressor, XGBRFRegressor

from qrf_conformance import audit
from qrf_conformance.auditing.run import run_stages
from qrf_conformance.libraries import bundle_of, ensemble_of
from qrf_conformance.libraries.xgboost.parameters import PARAMETERS, Config
from qrf_conformance.libraries.xgboost.stored import RELEASE

pytestmark = pytest.mark.filterwarnings("ignore")  # the library's own, while fitting
X, y = datasets.load_diabetes(return_X_y=True)


def holed(frame):
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.08)


def survey(name, target, rows, *categories):
    frame = getattr(more_datasets, name).load_pandas().data
    frame = frame.sample(min(rows, len(frame)), random_state=0).reset_index(drop=True)
    labels = {each: frame[each].astype(str).astype("category") for each in categories}
    return holed(frame.drop(columns=target).assign(**labels)), frame[target].to_numpy(float)


def fertility():
    """The holes are the World Bank's own."""
    frame = more_datasets.fertility.load_pandas().data.dropna(subset="2010")
    return frame[[str(year) for year in range(1960, 2001, 5)]], frame["2010"].to_numpy()


@cache
def data(name):
    return {
        "diabetes": lambda: (holed(pd.DataFrame(X).add_prefix("x")), y),
        "fertility": fertility,
        "firms": lambda: survey("grunfeld", "invest", 220, "firm"),
        "visits": lambda: survey("randhie", "mdvis", 900, "idp", "lncoins"),
        "votes": lambda: survey("anes96", "vote", 944, "educ", "PID", "income"),
        "marriages": lambda: survey("fair", "yrs_married", 800, "occupation", "religious"),
        "digits": lambda: [part[:400] for part in datasets.load_digits(return_X_y=True)],
    }[name]()


@dataclass
class Recipe:
    data: str
    settings: dict = field(default_factory=dict)
    kind: object = XGBRegressor  # or xgboost.train
    form: object = lambda X: X
    weighted: bool = False
    exposure: bool = False

    @property
    def extras(self):
        rng, n_rows = np.random.default_rng(1), len(data(self.data)[1])
        weight, offset = rng.uniform(0.2, 3, n_rows), np.log(rng.uniform(0.5, 4, n_rows))
        return weight if self.weighted else None, offset if self.exposure else None

    def fit(self, X, y):
        (weight, offset), X = self.extras, self.form(X)
        if self.kind is xgboost.train:
            rows = xgboost.DMatrix(X, y, weight=weight, base_margin=offset, enable_categorical=True)
            return xgboost.train(self.settings, rows, 20)
        categories = self.settings.get("tree_method") != "exact"
        settings = {"n_estimators": 20, "n_jobs": 1, "enable_categorical": categories}
        model = self.kind(**settings | self.settings)
        watched = [(X, (y + y.mean()) / 2)] if model.early_stopping_rounds else None
        return model.fit(
            X, y, sample_weight=weight, base_margin=offset, eval_set=watched, verbose=False
        )

    def audit(self, model):
        (X, y), (weight, offset) = data(self.data), self.extras
        return audit(model, self.form(X), y, weight, offset=offset)


def log_cosh(y, predicted):
    return np.tanh((predicted - y) / 4), 1 / (4 * np.cosh((predicted - y) / 4) ** 2)


SAMPLED = {"subsample": 0.8, "colsample_bytree": 0.8, "learning_rate": 0.05, "random_state": 42}
DECAY = xgboost.callback.LearningRateScheduler(lambda at: 0.2 * 0.9**at)
RECIPES = {
    "default": Recipe("diabetes", {"n_estimators": None}),
    "categories": Recipe("marriages"),
    "one-hot": Recipe("firms", {"max_cat_to_onehot": 20, "max_depth": 4}),
    "sampled": Recipe("fertility", {**SAMPLED, "max_depth": 4}),
    "house prices": Recipe(
        "diabetes",
        {"colsample_bytree": 0.4603, "gamma": 0.0468, "learning_rate": 0.05, "max_depth": 3}
        | {"min_child_weight": 1.7817, "reg_alpha": 0.464, "reg_lambda": 0.8571}
        | {"subsample": 0.5213, "silent": 1, "random_state": 7, "nthread": -1},
    ),
    "tuned": Recipe(
        "marriages",
        {**SAMPLED, "colsample_bylevel": 0.7, "colsample_bynode": 0.9, "max_depth": 8}
        | {"alpha": 2.3e-3, "lambda": 7.1, "min_child_weight": 6, "max_bin": 512},
        weighted=True,
    ),
    "early stopping": Recipe("diabetes", {"n_estimators": 500, "early_stopping_rounds": 5}),
    "leafwise": Recipe(
        "firms", {"grow_policy": "lossguide", "max_leaves": 12, "max_depth": 0, **SAMPLED}
    ),
    "few leaves": Recipe("marriages", {"max_leaves": 11, "colsample_bynode": 0.7}),
    "poisson": Recipe(
        "visits", {"objective": "count:poisson", "reg_alpha": 0.5, **SAMPLED}, exposure=True
    ),
    "tweedie": Recipe(
        "visits", {"objective": "reg:tweedie", "tweedie_variance_power": 1.2}, weighted=True
    ),
    "gamma": Recipe("fertility", {"objective": "reg:gamma", "subsample": 0.7}),
    "absolute": Recipe("firms", {"objective": "reg:absoluteerror", **SAMPLED}),
    "quantile": Recipe(
        "diabetes", {"objective": "reg:quantileerror", "quantile_alpha": 0.9}, weighted=True
    ),
    "pseudo-Huber": Recipe("fertility", {"objective": "reg:pseudohubererror", "huber_slope": 3}),
    "squared log": Recipe("marriages", {"objective": "reg:squaredlogerror"}),
    "logistic": Recipe("votes", {"objective": "reg:logistic", "scale_pos_weight": 1.4}),
    "reweighted": Recipe("visits", {"scale_pos_weight": 3, "max_delta_step": 2}),
    "monotone": Recipe("diabetes", {"monotone_constraints": {"x2": 1, "x6": -1}, "reg_alpha": 9}),
    "interactions": Recipe("diabetes", {"interaction_constraints": [["x2", "x3"], ["x8", "x1"]]}),
    "forest": Recipe("marriages", kind=XGBRFRegressor),
    "boosted forest": Recipe("firms", {"num_parallel_tree": 3, "n_estimators": 7, **SAMPLED}),
    "dart": Recipe("fertility", {"booster": "dart", "rate_drop": 0.1, "skip_drop": 0.5, **SAMPLED}),
    "schedule": Recipe("firms", {"callbacks": [DECAY]}),
    "exact": Recipe("diabetes", {"tree_method": "exact", "gamma": 500, **SAMPLED}),
    "approx": Recipe("marriages", {"tree_method": "approx", "max_bin": 32}),
    "sparse": Recipe("digits", {"max_depth": 4}, form=sparse.csr_matrix),
    "marked": Recipe("fertility", {"missing": -999}, form=lambda X: X.fillna(-999)),
    "old name": Recipe("diabetes", {"objective": "reg:linear", "seed": 123, "alpha": 10}),
    "generator": Recipe("firms", {"subsample": 0.8, "random_state": np.random.RandomState(3)}),
    "native": Recipe("firms", {"eta": 0.1, "max_depth": 5, "subsample": 0.7}, xgboost.train),
    "native default": Recipe("fertility", {}, xgboost.train, weighted=True),
}
each_recipe = pytest.mark.parametrize("name", RECIPES)


@cache
def fitted(name):
    return RECIPES[name].fit(*data(RECIPES[name].data))


def booster_of(model):
    return model if isinstance(model, xgboost.Booster) else model.get_booster()


def edited(model, at, edit, settings_kept=True):
    """A copy of the model in which `edit` has changed a tree; and what `edit` returned."""
    saved = json.loads(booster_of(model).save_raw("json"))
    part = saved["learner"]["gradient_booster"]
    result = edit(part.get("gbtree", part)["model"]["trees"][at])
    booster = xgboost.Booster(model_file=bytearray(json.dumps(saved).encode()))
    if settings_kept:
        booster.load_config(booster_of(model).save_config())
    if isinstance(model, xgboost.Booster) or not settings_kept:
        return booster, result
    model = copy.copy(model)
    model._Booster = booster
    return model, result


def spoil_leaf(tree, keys=("split_conditions", "base_weights")):
    """The heaviest leaf moves by 1% of the largest. By default its record moves with it."""
    leaf = (np.array(tree["left_children"]) < 0) & (np.array(tree["split_indices"]) < 2**31 - 1)
    node = int(np.argmax(leaf * np.array(tree["sum_hessian"])))
    for key in keys:
        tree[key][node] += 0.01 * np.abs(np.array(tree[key])[leaf]).max()
    return node


def spoil_cut(tree):
    if tree["split_type"][0]:
        tree["categories"][0] = min(
            set(range(99)) - {*tree["categories"][: tree["categories_sizes"][0]]}
        )
    else:
        tree["split_conditions"][0] += 1.01 * abs(tree["split_conditions"][0]) + 0.05


@each_recipe
def test_an_ordinary_model_gets_a_full_verdict(name):
    report = RECIPES[name].audit(fitted(name))
    assert report.ok, report


@each_recipe
@pytest.mark.parametrize("at", [0, 5])
def test_a_spoiled_leaf_fails(name, at):
    failure = RECIPES[name].audit(edited(fitted(name), at, spoil_leaf)[0]).failure
    assert (failure.name, failure.tree) == ("leaf values", at)


@each_recipe
def test_a_spoiled_cut_is_not_ok(name):
    assert not RECIPES[name].audit(edited(fitted(name), 3, spoil_cut)[0]).ok


@each_recipe
def test_a_model_blind_to_its_best_feature_fails(name):
    recipe, (X, y) = RECIPES[name], data(RECIPES[name].data)
    gains = booster_of(fitted(name)).get_score(importance_type="total_gain")
    best, blind = max(gains, key=gains.get), X.copy()
    if isinstance(X, pd.DataFrame):
        blind.loc[:, best] = X[best].dropna().iloc[0]
    else:
        blind[:, int(best[1:])] = 0
    assert recipe.audit(recipe.fit(blind, y)).failure.name in ("best cuts", "stopping")


def small(**settings):
    return XGBRegressor(**{"n_estimators": 12, "max_depth": 3, "n_jobs": 1} | settings)


@pytest.mark.parametrize(
    ("method", "scope"),
    [
        ("exact", "tree"),
        ("exact", "level"),
        *product(["hist", "approx"], ["tree", "level", "node"]),
    ],
)
def test_the_draws_of_features_are_made_again(method, scope):
    model = small(tree_method=method, subsample=0.9, **{f"colsample_by{scope}": 0.5}).fit(X, y)
    bundle = bundle_of(model, X, y)
    assert {int(drawn[0].sum()) for drawn in bundle.allowed} == {5}
    assert run_stages(bundle).ok
    everything = [np.ones_like(drawn) for drawn in bundle.allowed]
    assert run_stages(replace(bundle, allowed=everything)).failure.name == "best cuts"


def test_weighted_draws_of_features_raise_no_false_alarm():
    rows = xgboost.DMatrix(X, y, feature_weights=np.where(np.arange(10) == 2, 1e-3, 1))
    model = xgboost.train({"colsample_bynode": 0.5, "max_depth": 2, "eta": 0.02}, rows, 60)
    assert audit(model, X, y).verdict == "partial"


def reloaded(model, into=xgboost.Booster):
    loaded = into()
    loaded.load_model(booster_of(model).save_raw())
    return loaded


SAVED = [
    {},
    {"learning_rate": 1 / 30, "reg_lambda": 2.5},
    {"reg_alpha": 50, "reg_lambda": 0},
    {"gamma": 9e3, "min_child_weight": 9, "colsample_bytree": 0.5},
    {"tree_method": "exact", "learning_rate": 0.15, "reg_lambda": 2.5},
    {"objective": "reg:absoluteerror", "learning_rate": 0.1},
    {"objective": "reg:gamma", "base_score": 150, "max_bin": 16},
]
UNRECOVERABLE = [
    {"subsample": 0.8},
    {"monotone_constraints": (1,) * 10, "max_depth": 6},
    {"max_delta_step": 20},
    {"callbacks": [DECAY]},
    {"booster": "dart", "rate_drop": 0.3},
]


@pytest.mark.parametrize("into", [xgboost.Booster, XGBRegressor])
@pytest.mark.parametrize("evaluated", [False, True])
@pytest.mark.parametrize("settings", SAVED + UNRECOVERABLE, ids=" ".join)
def test_a_model_from_a_file_gets_a_partial_verdict(settings, evaluated, into):
    loaded = reloaded(small(**settings).fit(X, y), into)
    if evaluated:
        booster_of(loaded).eval(xgboost.DMatrix(X, y))
    report = audit(loaded, X, y)
    assert report.verdict == "partial", report
    assert "pickle" in str(report)
    assert settings not in SAVED or report["leaf values"].status == "passed"


@pytest.mark.parametrize("settings", SAVED + UNRECOVERABLE, ids=" ".join)
def test_a_file_gets_a_full_verdict_with_its_parameters(settings):
    model = small(**settings).fit(X, y)
    assert audit(reloaded(model, lambda: small(**settings)), X, y).ok
    if "callbacks" not in settings:  # pickle cannot keep a lambda
        assert audit(pickle.loads(pickle.dumps(model)), X, y).ok


@pytest.mark.parametrize("at", [0, 3])
@pytest.mark.parametrize("settings", SAVED + UNRECOVERABLE, ids=" ".join)
def test_a_spoiled_leaf_in_a_file_fails(settings, at):
    keys = ("split_conditions", "base_weights")[: 2 if settings in SAVED else 1]
    model, node = edited(small(**settings).fit(X, y), at, lambda t: spoil_leaf(t, keys), False)
    failure = audit(model, X, y).failure
    assert (failure.tree, failure.node) == (at, node)


def test_a_file_whose_leaves_are_all_random_fails():
    def scramble(tree):
        for node in np.flatnonzero(np.array(tree["left_children"]) < 0):
            tree["split_conditions"][node] = np.random.default_rng(node).normal()

    model = small(learning_rate=0.1).fit(X, y)
    for at in range(12):
        model = edited(model, at, scramble, False)[0]
    assert audit(model, X, y).verdict == "failed"


@pytest.mark.parametrize("settings", [{}, {"disable_default_eval_metric": True}])
def test_other_data_fails_and_is_suspected(settings):
    model = small(**settings).fit(X, y)
    for each in (model, model.get_booster()):
        for report in (audit(each, X, y[::-1]), audit(each, X[:300], y[:300])):
            assert report.verdict == "failed"
            assert "fitted on" in report.advice


@pytest.mark.parametrize("subsample", [1.0, 0.7])
@pytest.mark.parametrize("objective", ["reg:squarederror", "count:poisson", "reg:absoluteerror"])
def test_a_margin_that_is_not_given_is_asked_for(objective, subsample):
    margin = 1 + 3 * X[:, 0]
    model = small(objective=objective, subsample=subsample).fit(X, y / 50, base_margin=margin)
    report = audit(model, X, y / 50)
    assert report.verdict == "partial"
    assert "offset" in str(report)
    assert audit(model, X, y / 50, offset=margin).ok


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize("settings", [{}, SAMPLED, {**SAMPLED, "tree_method": "exact"}], ids=str)
def test_continued_training(settings, from_file):
    first = small(**settings).fit(X, y).get_booster()
    model = small(**settings).fit(X, y, xgb_model=first.save_raw() if from_file else first)
    assert audit(model.get_booster(), X, y).ok
    assert "set n_estimators" in audit(model, X, y)["settings"].detail
    assert audit(model.set_params(n_estimators=24), X, y).ok


@pytest.mark.parametrize("change", [{"eta": 0.05}, {"max_depth": 5}, {"lambda": 20}, {}], ids=str)
def test_settings_that_changed_on_the_way_raise_no_false_alarm(change):
    rows, settings = xgboost.DMatrix(X, y), {"max_depth": 3}
    first = xgboost.train(settings, rows, 6, callbacks=[] if change else [DECAY])
    model = xgboost.train(settings | change, rows, 6, xgb_model=first)
    assert audit(model, X, y).verdict == "partial"


@pytest.mark.parametrize(
    ("name", "value", "stage"),
    [
        ("max_depth", 2, "legal cuts"),
        ("max_depth", 4, "stopping"),
        ("max_leaves", 5, "legal cuts"),
        ("min_child_weight", 40, "legal cuts"),
        ("gamma", 1e5, "legal cuts"),
        ("learning_rate", 0.301, "leaf values"),
        ("reg_alpha", 1, "leaf values"),
        ("n_estimators", 13, "settings"),
        ("monotone_constraints", (0, 0, -1), "constraints"),
        ("interaction_constraints", "[[0, 1]]", "legal cuts"),
    ],
)
def test_a_setting_that_the_trees_never_got_fails(name, value, stage):
    model = small().fit(X, y)
    setattr(model, name, value)
    assert audit(model, X, y)[stage].status == "failed"


@pytest.mark.parametrize("kind", [None, "weight", "total_gain", "cover", "total_cover"])
def test_wrong_importances_fail(kind):
    class Flat(XGBRegressor):
        feature_importances_ = np.full(10, 0.1)

    assert audit(small(importance_type=kind).fit(X, y), X, y).ok
    model = Flat(n_estimators=3, importance_type=kind).fit(X, y)
    assert audit(model, X, y).failure.clause == "CART-importance"


def test_an_audit_leaves_the_librarys_generator_alone():
    def continued(between):
        rows, settings = xgboost.DMatrix(X, y), {"tree_method": "approx", **SAMPLED}
        between(first := xgboost.train(settings, rows, 3))
        return xgboost.train(settings, rows, 3, xgb_model=first).save_raw()

    assert continued(lambda first: audit(first, X, y)) == continued(lambda first: None)


@pytest.mark.parametrize("method", ["exact", "hist"])
def test_a_spoiled_stump_is_not_taken_for_other_settings(method):
    model = small(max_depth=1, tree_method=method).fit(X, y).get_booster()
    for keys in (["split_conditions"], ["split_conditions", "base_weights"]):
        spoiled, node = edited(model, 0, partial(spoil_leaf, keys=keys))
        failure = audit(spoiled, X, y).failure
        assert (failure.name, failure.tree, failure.node) == ("leaf values", 0, node)


def test_a_custom_objective_is_judged_if_the_model_keeps_it():
    model = small(objective=log_cosh).fit(X, y / 100)
    assert audit(model, X, y / 100).ok
    spoiled, _ = edited(model, 2, lambda tree: spoil_leaf(tree, ["split_conditions"]))
    assert audit(spoiled, X, y / 100).failure.tree == 2
    assert "custom objective" in audit(model.get_booster(), X, y / 100)["leaf values"].detail


def test_what_a_matrix_kept_to_itself_is_no_failure():
    borrowed = xgboost.QuantileDMatrix(X, y, ref=xgboost.QuantileDMatrix(X[:99] * 1.1, y[:99]))
    report = audit(xgboost.train({"max_depth": 3}, borrowed, 5), X, y)
    assert report.verdict == "partial"
    assert report["leaf values"].status == "passed"
    marked = data("diabetes")[0].fillna(-999)
    model = xgboost.train({"max_depth": 3}, xgboost.DMatrix(marked, y, missing=-999), 5)
    assert "-999" in str(audit(model, marked, y))
    assert audit(model, data("diabetes")[0], y).ok


def test_first_rounds_without_a_cut_are_not_taken_for_another_depth():
    """Until the margin is worked off, the penalty outweighs every cut that the blind fit sees."""
    rows = np.column_stack([np.arange(200) % 2, np.arange(200) // 2 % 2]).astype(float)
    target, margin = 8 * rows[:, 0] + rows[:, 1], np.full(200, -20.0)
    blind = xgboost.DMatrix(rows * [0, 1], target, base_margin=margin)
    model = xgboost.train({"max_depth": 1, "eta": 0.3}, blind, 10)
    cut = ["yes=" in tree for tree in model.get_dump()]
    assert cut == sorted(cut)
    assert 2 <= cut.count(False) < 10
    assert audit(model, rows, target, offset=margin).verdict == "failed"


def test_labels_beyond_ascii():
    frame = pd.DataFrame(
        {"kind": pd.Categorical(["é", "ü", "日本", "z", "a"] * 20), "x": X[:100, 2]}
    )
    assert audit(small(enable_categorical=True).fit(frame, y[:100]), frame, y[:100]).ok


@pytest.mark.skipif(RELEASE < (3, 1), reason="a model did not keep its labels")
def test_labels_take_the_codes_that_the_model_knows():
    frame, y = data("firms")
    turned = frame.firm.cat.reorder_categories(frame.firm.cat.categories[::-1])
    assert audit(fitted("one-hot"), frame.assign(firm=turned), y).ok


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_labels_that_are_integers_keep_their_width(dtype):
    months = pd.DataFrame({"month": pd.Categorical((np.arange(len(y)) % 12 + 1).astype(dtype))})
    assert audit(small(enable_categorical=True).fit(months, y), months, y).ok


def test_the_estimator_stops_at_its_best_round_and_the_booster_does_not():
    model = fitted("early stopping")
    assert ensemble_of(model).trees_used == model.best_iteration + 1
    assert ensemble_of(model.get_booster()).trees_used is None


@pytest.mark.parametrize(
    "settings",
    [
        {"booster": "gblinear"},
        {"objective": "reg:quantileerror", "quantile_alpha": np.array([0.1, 0.9])},
        {"objective": "survival:cox"},
        {"objective": "reg:gamma", "tree_method": "approx"},
        {"tree_method": "exact", "default_direction": "left"},
        {"a_new_option": 3},
    ],
    ids=str,
)
def test_what_is_not_covered_withholds_the_pass(settings):
    assert audit(small(**settings).fit(X, y / 99), X, y / 99).verdict == "partial"


def test_every_parameter_is_classified():
    names = {*XGBRegressor().get_params(), *XGBRFRegressor().get_params()}
    objectives = "reg:tweedie reg:pseudohubererror count:poisson rank:ndcg survival:aft"
    for settings in (
        *({"objective": name} for name in objectives.split()),
        *({"tree_method": name} for name in ("exact", "approx", "hist")),
        *({"booster": name} for name in ("dart", "gblinear")),
        {"objective": "reg:quantileerror", "quantile_alpha": 0.5},
    ):
        names |= Config(xgboost.Booster({"num_feature": 1, **settings})).text.keys()
    assert sorted({*names, *xgboost.get_config()} - {*PARAMETERS.names}) == []
    assert len(PARAMETERS.names) == len(set(PARAMETERS.names))


@pytest.mark.parametrize("make", [XGBRegressor, xgboost.Booster])
def test_an_unfitted_model_is_refused(make):
    with pytest.raises(ValueError, match="not been fitted"):
        audit(make(), X, y)


def test_a_classifier_and_reordered_columns_are_refused():
    with pytest.raises(TypeError, match="XGBRegressor"):
        audit(xgboost.XGBClassifier(n_estimators=1).fit(X, y > 99), X, y > 99)
    frame, targets = data("diabetes")
    with pytest.raises(ValueError, match="columns"):
        audit(fitted("default"), frame[frame.columns[::-1]], targets)


def test_a_leaf_that_is_not_finite_fails():
    model, _ = edited(fitted("native"), 1, lambda t: t["split_conditions"].__setitem__(-1, np.nan))
    assert RECIPES["native"].audit(model).failure.name == "structure"
