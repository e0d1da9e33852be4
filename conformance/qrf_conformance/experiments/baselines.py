"""The documents' rival models that come from scikit-learn, which is optional."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from qrf_conformance.core.arrays import Floats
from qrf_conformance.experiments.generators import Sample

SHRUNK = ("Lasso", "Elastic Net", "PCA + Ridge")
BY_LEVEL = ("linear quantile regression", "quantile boosting")


def installed() -> bool:
    return find_spec("sklearn") is not None


def shrunk(name: str) -> Any:
    """TREES §13: a linear model of features that are standardised on its training rows."""
    from sklearn.decomposition import PCA
    from sklearn.linear_model import ElasticNet, Lasso, Ridge
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import StandardScaler

    steps = {
        "Lasso": [("model", Lasso())],
        "Elastic Net": [("model", ElasticNet())],
        "PCA + Ridge": [("pca", PCA()), ("model", Ridge())],
    }
    return Pipeline([("scale", StandardScaler()), *steps[name]])


def by_level(name: str, train: Sample, X: Floats, levels: Floats) -> Floats:
    """QRFR §2.2 and §6: a model of its own for each level, fitted to the pinball loss."""
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.linear_model import QuantileRegressor

    model = {
        "linear quantile regression": QuantileRegressor(alpha=0, solver="highs-ipm"),
        "quantile boosting": HistGradientBoostingRegressor(loss="quantile", max_depth=3),
    }[name]
    return np.column_stack(
        [model.set_params(quantile=level).fit(train.X, train.y).predict(X) for level in levels]
    )


def pooled_forest(train: Sample, X: Floats, levels: Floats, **settings: Any) -> Floats:
    """QRFR §3.1 as it is printed: scikit-learn's trees, and NumPy's quantiles of their leaves."""
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(**settings).fit(train.X, train.y)
    leaves = forest.apply(train.X)
    pools = (np.repeat(train.y, (leaves == reached).sum(axis=1)) for reached in forest.apply(X))
    return np.array([np.quantile(pool, levels) for pool in pools])
