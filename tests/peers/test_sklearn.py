"""Ordinary models of scikit-learn, quantile-forest and our own, on real data.

Each gets a full verdict. It fails with one leaf or one cut spoilt, or if fitted blind to a feature.
"""

import functools
import pickle

import numpy as np
import pytest
from quantile_forest import ExtraTreesQuantileRegressor, RandomForestQuantileRegressor
from sklearn import base, datasets, ensemble, tree
from statsmodels import datasets as more_datasets

import qrf_ref
from qrf_conformance import audit
from qrf_conformance.libraries.quantile_forest.reading import PARAMETERS
from qrf_conformance.libraries.sklearn.exact import RELEASE

pytestmark = pytest.mark.filterwarnings("ignore")  # the libraries' own, while fitting


def _from_others(load, column):
    frame = load(as_frame=True).data
    return frame.drop(columns=frame.columns[column]), frame.iloc[:, column]


def _statsmodels(name, rows=None):
    data = getattr(more_datasets, name).load_pandas()
    return data.exog[:rows], data.endog[:rows]


DATA = {
    "diabetes": lambda: datasets.load_diabetes(return_X_y=True, as_frame=True),
    "cancer": lambda: _from_others(datasets.load_breast_cancer, 1),
    "wine": lambda: _from_others(datasets.load_wine, 0),
    "iris": lambda: _from_others(datasets.load_iris, 3),
    "digits": lambda: [part[:400] for part in datasets.load_digits(return_X_y=True, as_frame=True)],
    "engel": lambda: _statsmodels("engel"),
    "fair": lambda: _statsmodels("fair", 2500),
    "randhie": lambda: _statsmodels("randhie", 1200),
}

Tree = functools.partial(tree.DecisionTreeRegressor, random_state=0)
Forest = functools.partial(ensemble.RandomForestRegressor, n_estimators=6, random_state=0)
Extra = functools.partial(ensemble.ExtraTreesRegressor, n_estimators=8, random_state=0)
Boosting = functools.partial(ensemble.GradientBoostingRegressor, n_estimators=15, random_state=0)
Hist = functools.partial(ensemble.HistGradientBoostingRegressor, max_iter=12, random_state=0)
Quantile = functools.partial(RandomForestQuantileRegressor, n_estimators=6, random_state=0)
Ours = functools.partial(qrf_ref.QuantileRegressionForest, n_estimators=6, random_state=0)

MODELS = {
    "tree": Tree(),
    "tree-limits": Tree(max_depth=5, min_samples_leaf=0.02),
    "tree-split": Tree(min_samples_split=15, max_features="sqrt"),
    "tree-leaves": Tree(max_leaf_nodes=12),
    "tree-decrease": Tree(min_impurity_decrease=0.01),
    "tree-pruned": Tree(ccp_alpha=0.005),
    "tree-fraction": Tree(min_weight_fraction_leaf=0.05),
    "tree-absolute": Tree(criterion="absolute_error", max_depth=3),
    "tree-poisson": Tree(criterion="poisson", max_depth=4),
    "forest": Forest(),
    "forest-holes": Forest(min_samples_leaf=3),
    "forest-sampled": Forest(n_estimators=20, max_features=0.4, max_samples=0.6),
    "forest-whole": Forest(bootstrap=False, max_features=1),
    "forest-oob": Forest(n_estimators=60, max_depth=3, max_samples=40, oob_score=True),
    "forest-warm": Forest(min_samples_leaf=3, warm_start=True),
    "extra-trees": Extra(),
    "extra-trees-holes": Extra(min_samples_leaf=2),
    "boosting": Boosting(n_estimators=60),
    "boosting-deep": Boosting(max_depth=8, learning_rate=1.0),
    "boosting-sampled": Boosting(subsample=0.7),
    "boosting-early": Boosting(n_iter_no_change=2, min_samples_leaf=0.05),
    "boosting-zero": Boosting(init="zero", max_features="log2"),
    "boosting-huber": Boosting(loss="huber"),
    "boosting-quantile": Boosting(loss="quantile", alpha=0.05, min_samples_leaf=9, subsample=0.8),
    "boosting-absolute": Boosting(loss="absolute_error"),
    "boosting-warm": Boosting(min_impurity_decrease=0.001, warm_start=True),
    "hist": Hist(max_iter=40),
    "hist-holes-categories": Hist(categorical_features="from_dtype", min_samples_leaf=5),
    "hist-l2": Hist(l2_regularization=2.0, max_depth=3, max_bins=16),
    "hist-early-holes": Hist(early_stopping=True, max_features=0.5, max_iter=30),
    "hist-quantile-holes": Hist(loss="quantile", quantile=0.8),
    "hist-absolute": Hist(loss="absolute_error"),
    "hist-poisson-categories": Hist(loss="poisson", categorical_features="from_dtype"),
    "hist-warm": Hist(min_samples_leaf=2, warm_start=True),
    "quantile": Quantile(),
    "quantile-all": Quantile(max_samples_leaf=None, min_samples_leaf=5),
    "quantile-some": Quantile(max_samples_leaf=3, max_depth=4, max_samples=90),
    "quantile-whole": Quantile(max_samples_leaf=0.05, bootstrap=False),
    "quantile-extra": ExtraTreesQuantileRegressor(8, random_state=0),
    "our-tree": qrf_ref.RegressionTree(max_features=0.5, random_state=0),
    "our-boosting": qrf_ref.GradientBoosting(15, 0.3, 3, 2, 1.0),
    "our-forest": Ours(max_samples=0.8),
    "our-pooled": Ours(membership="in_bag", combine="pooled"),
    "our-honest": Ours(membership="out_of_bag"),
}


@functools.cache
def data(source):
    return DATA[source]()


def case(name, source):
    """The data, with holes and a column of categories where the model's name asks for them."""
    (X, y), rng = data(source), np.random.default_rng(0)
    if "categories" in name:
        X = X.assign(kind=(X.iloc[:, -1].rank() * 7 % 11 // 1).astype("category"))
    if "holes" in name:
        if RELEASE < (1, 8) and "hist" not in name:
            pytest.skip("the exact trees of this release have real faults with missing values")
        X = X.mask(rng.random(X.shape) < 0.1)
    choices = None, rng.uniform(0.2, 3, len(y)), None, rng.integers(1, 4, len(y))
    weight = choices[(list(MODELS).index(name) + list(DATA).index(source)) % len(choices)]
    return X, y, None if name == "tree-absolute" and RELEASE < (1, 8) else weight


def fit(name, X, y, weight):
    model = base.clone(MODELS[name])
    if name.endswith("warm"):
        count = "max_iter" if "hist" in name else "n_estimators"
        model.set_params(**{count: 4}).fit(X, y, sample_weight=weight).set_params(**{count: 9})
    return model.fit(X, y, sample_weight=weight)


def last_tree(model):
    """Its thresholds and values, to write to, and which of its nodes are leaves."""
    if hasattr(model, "_predictors"):
        nodes = model._predictors[-1][0].nodes
        return (
            nodes["num_threshold"],
            nodes["value"],
            nodes["is_leaf"] == 1,
            nodes["is_categorical"] == 0,
        )
    if isinstance(
        model, qrf_ref.GradientBoosting | qrf_ref.QuantileRegressionForest | qrf_ref.RegressionTree
    ):
        last = (
            model.booster_.trees[-1]
            if hasattr(model, "booster_")
            else getattr(model, "trees_", None)
        )
        last = model.tree_ if last is None else last if isinstance(last, qrf_ref.Tree) else last[-1]
        return last.threshold, last.value, last.left < 0, True
    last = getattr(model, "estimators_", [model])[-1]
    last = (last[0] if isinstance(last, np.ndarray) else last).tree_
    return last.threshold, last.value[:, 0, 0], last.children_left < 0, True


@pytest.mark.parametrize("source", DATA)
@pytest.mark.parametrize("name", MODELS)
def test_an_ordinary_model_gets_a_full_verdict(name, source):
    X, y, weight = case(name, source)
    report = audit(fit(name, X, y, weight), X, y, weight)
    assert report.ok, report


@pytest.mark.parametrize("source", ["diabetes", "fair"])
@pytest.mark.parametrize("name", MODELS)
def test_one_spoilt_leaf_or_cut_is_never_ok(name, source):
    X, y, weight = case(name, source)
    sound, rng = fit(name, X, y, weight), np.random.default_rng(1)
    # After a warm start, a booster may have been fitted under other settings.
    verdict = "partial" if name in ("boosting-warm", "hist-warm") else "failed"
    _, value, leaf, _ = last_tree(model := pickle.loads(pickle.dumps(sound)))
    value[rng.choice(np.flatnonzero(leaf))] += y.std() / 100
    assert audit(model, X, y, weight).verdict == verdict
    threshold, _, leaf, numeric = last_tree(model := pickle.loads(pickle.dumps(sound)))
    if (cuts := np.flatnonzero(~leaf & numeric & np.isfinite(threshold))).size:
        threshold[rng.choice(cuts)] += 1.25 if source == "fair" else 0.1
        assert not audit(model, X, y, weight).ok


@pytest.mark.parametrize("name", [name for name in MODELS if not name.startswith("our")])
def test_a_model_fitted_blind_to_its_best_feature_fails(name):
    X, y, weight = case(name, "diabetes")
    y = y + 2000 * (data("diabetes")[0]["bmi"] + 0.1)
    report = audit(fit(name, X.assign(bmi=0.0), y, weight), X, y, weight)
    assert report.verdict == ("partial" if name in ("boosting-warm", "hist-warm") else "failed"), (
        report
    )


@pytest.mark.parametrize("size", [1, 3, None])
def test_a_stranger_among_a_leafs_members_is_located(size):
    X, y = datasets.load_diabetes(return_X_y=True)
    model = Quantile(min_samples_leaf=5, max_samples_leaf=size).fit(X, y)
    leaves, slots = model.apply(X)[:, 2], np.asarray(model.forest_.y_train_leaves)
    stranger = np.flatnonzero(~np.isin(y, y[leaves == leaves[0]]))[0]
    slots[2, leaves[0], 0, 0] = np.argsort(model.sorter_[:, 0])[stranger] + 1
    failure = audit(model, X, y).failure
    assert (failure.name, failure.tree, failure.node) == ("leaf members", 2, leaves[0])
    assert failure.rows == [stranger]


def test_an_unfitted_quantile_forest_is_refused():
    with pytest.raises(ValueError, match="not been fitted"):
        audit(Quantile(), *data("diabetes"))


@pytest.mark.parametrize("kind", [RandomForestQuantileRegressor, ExtraTreesQuantileRegressor])
def test_every_parameter_of_quantile_forest_is_classified(kind):
    assert set(kind().get_params()) <= set(PARAMETERS.names)
