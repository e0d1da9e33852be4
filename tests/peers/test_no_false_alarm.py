"""Ordinary models of every library, on real data, pass the audit."""

import functools

import numpy as np
import pytest
from quantile_forest import ExtraTreesQuantileRegressor, RandomForestQuantileRegressor
from sklearn import datasets, ensemble, tree
from statsmodels import datasets as more_datasets

import qrf_ref
from qrf_conformance import audit

pytestmark = pytest.mark.filterwarnings("ignore")  # the libraries' own, while fitting


def _column_from_others(load, column):
    frame = load(as_frame=True).data
    return frame.drop(columns=frame.columns[column]), frame.iloc[:, column]


def _statsmodels(name, rows=None):
    data = getattr(more_datasets, name).load_pandas()
    return data.exog[:rows], data.endog[:rows]


DATA = {
    "diabetes": lambda: datasets.load_diabetes(return_X_y=True),
    "cancer": lambda: _column_from_others(datasets.load_breast_cancer, 1),
    "wine": lambda: _column_from_others(datasets.load_wine, 0),
    "iris": lambda: _column_from_others(datasets.load_iris, 3),
    "digits": lambda: [part[:400] for part in datasets.load_digits(return_X_y=True)],
    "engel": lambda: _statsmodels("engel"),
    "fair": lambda: _statsmodels("fair", 2500),
    "randhie": lambda: _statsmodels("randhie", 1200),
}


@functools.cache
def data(name):
    return DATA[name]()


class Warm:
    """Fits in two steps."""

    def __init__(self, model, count):
        self.model, self.count = model, count

    def fit(self, *arguments, **options):
        self.model.set_params(warm_start=True, **{self.count: 4}).fit(*arguments, **options)
        return self.model.set_params(**{self.count: 9}).fit(*arguments, **options)


Tree = functools.partial(tree.DecisionTreeRegressor, random_state=0)
Forest = functools.partial(ensemble.RandomForestRegressor, n_estimators=6, random_state=0)
Boosting = functools.partial(ensemble.GradientBoostingRegressor, n_estimators=15, random_state=0)
Hist = functools.partial(ensemble.HistGradientBoostingRegressor, max_iter=12, random_state=0)
Quantile = functools.partial(RandomForestQuantileRegressor, n_estimators=6, random_state=0)
Ours = functools.partial(qrf_ref.QuantileRegressionForest, n_estimators=6, random_state=0)

# A model, and the stage that proves it was audited in depth.
MODELS = {
    "tree": (lambda: Tree(), "stopping"),
    "tree-limits": (lambda: Tree(max_depth=5, min_samples_leaf=0.02), "stopping"),
    "tree-split": (lambda: Tree(min_samples_split=15, max_features="sqrt"), "stopping"),
    "tree-leaves": (lambda: Tree(max_leaf_nodes=12), "best cuts"),
    "tree-decrease": (lambda: Tree(min_impurity_decrease=0.01), "stopping"),
    "tree-pruned": (lambda: Tree(ccp_alpha=0.005), "best cuts"),
    "tree-fraction": (lambda: Tree(min_weight_fraction_leaf=0.05), "leaf values"),
    "tree-absolute": (lambda: Tree(criterion="absolute_error", max_depth=3), "thresholds"),
    "tree-poisson": (lambda: Tree(criterion="poisson", max_depth=4), "means"),
    "forest": (lambda: Forest(), "stopping"),
    "forest-sampled": (lambda: Forest(max_features=0.4, max_samples=0.6), "stopping"),
    "forest-whole": (lambda: Forest(bootstrap=False, max_features=1), "stopping"),
    "forest-oob": (
        lambda: Forest(n_estimators=60, max_depth=3, max_samples=40, oob_score=True),
        "out-of-bag means",
    ),
    "forest-warm": (lambda: Warm(Forest(min_samples_leaf=3), "n_estimators"), "stopping"),
    "extra-trees": (lambda: ensemble.ExtraTreesRegressor(4, random_state=0), "leaf values"),
    "boosting": (lambda: Boosting(n_estimators=60), "stopping"),
    "boosting-deep": (lambda: Boosting(max_depth=8, learning_rate=1.0), "stopping"),
    "boosting-sampled": (lambda: Boosting(subsample=0.7), "boosting rounds"),
    "boosting-early": (lambda: Boosting(n_iter_no_change=2, min_samples_leaf=0.05), "stopping"),
    "boosting-zero": (lambda: Boosting(init="zero", max_features="log2"), "stopping"),
    "boosting-huber": (lambda: Boosting(loss="huber"), "boosting rounds"),
    "boosting-warm": (
        lambda: Warm(Boosting(min_impurity_decrease=0.001), "n_estimators"),
        "stopping",
    ),
    "hist": (lambda: Hist(max_iter=40), "leaf values"),
    "hist-l2": (lambda: Hist(l2_regularization=2.0, max_depth=3, max_bins=16), "leaf values"),
    "hist-early": (lambda: Hist(early_stopping=True, max_features=0.5), "leaf values"),
    "hist-quantile": (lambda: Hist(loss="quantile", quantile=0.8), "boosting rounds"),
    "hist-poisson": (lambda: Hist(loss="poisson"), "thresholds"),
    "hist-warm": (lambda: Warm(Hist(min_samples_leaf=2), "max_iter"), "leaf values"),
    "quantile": (lambda: Quantile(), "out-of-bag quantiles"),
    "quantile-all": (lambda: Quantile(max_samples_leaf=None, min_samples_leaf=5), "quantiles"),
    "quantile-some": (
        lambda: Quantile(max_samples_leaf=3, max_depth=4, max_samples=90),
        "quantiles",
    ),
    "quantile-whole": (lambda: Quantile(max_samples_leaf=0.05, bootstrap=False), "quantiles"),
    "quantile-extra": (lambda: ExtraTreesQuantileRegressor(4, random_state=0), "quantiles"),
    "our-tree": (lambda: qrf_ref.RegressionTree(max_features=0.5, random_state=0), "stopping"),
    "our-boosting": (lambda: qrf_ref.GradientBoosting(15, 0.3, 3, 2, 1.0), "importance"),
    "our-forest": (lambda: Ours(max_samples=0.8), "out-of-bag quantiles"),
    "our-pooled": (lambda: Ours(membership="in_bag", combine="pooled"), "out-of-bag quantiles"),
    "our-honest": (lambda: Ours(membership="out_of_bag"), "out-of-bag quantiles"),
}


@pytest.mark.parametrize("source", DATA)
@pytest.mark.parametrize("name", MODELS)
def test_an_ordinary_model_passes(name, source):
    X, y = data(source)
    make, deepest = MODELS[name]
    rng = np.random.default_rng(0)
    choices = None, rng.uniform(0.2, 3, len(y)), None, rng.integers(1, 4, len(y))
    weight = choices[(list(MODELS).index(name) + list(DATA).index(source)) % len(choices)]
    report = audit(make().fit(X, y, sample_weight=weight), X, y, weight)
    assert report.ok, report
    assert report[deepest].status == "passed", report
