"""No false alarm on scikit-learn's and quantile-forest's models, with drawn settings and data."""

import numpy as np
import pytest
from quantile_forest import ExtraTreesQuantileRegressor, RandomForestQuantileRegressor
from sklearn import ensemble, tree

from drawn import SEEDS, drawn_data, pick, sometimes
from qrf_conformance import audit
from qrf_conformance.libraries.sklearn.exact import RELEASE

pytestmark = pytest.mark.filterwarnings("ignore")  # the libraries' own, while fitting
# Before 1.8, exact trees have real faults with missing values and with weighted absolute error.
MENDED = RELEASE >= (1, 8)


def limits(rng):
    return (
        sometimes(
            rng,
            max_depth=[1, 3, 8],
            min_samples_leaf=[2, 5, 0.03],
            min_samples_split=[5, 0.1],
            max_features=["sqrt", "log2", 0.6, 1],
        )
        | sometimes(
            rng, 0.12, min_weight_fraction_leaf=[0.02, 0.1], min_impurity_decrease=[1e-3, 0.05]
        )
        | pick(
            rng,
            {},
            {},
            {},
            {"max_leaf_nodes": pick(rng, 2, 7, 30)},
            {"ccp_alpha": pick(rng, 1e-3, 0.05)},
        )
    )


def exact_model(rng):
    criterion = pick(rng, *["squared_error"] * 3, "poisson", "absolute_error")
    monotone = criterion == "squared_error" and rng.random() < 0.2
    absolute = criterion == "absolute_error"
    data = drawn_data(
        rng, MENDED and not monotone, sparse_ok=not absolute, positive=criterion == "poisson"
    )
    settings = limits(rng) | {"criterion": criterion}
    if absolute and not MENDED:
        data = data._replace(weight=None)
        settings["min_samples_leaf"] = 1
    kinds = [
        tree.DecisionTreeRegressor,
        ensemble.RandomForestRegressor,
        ensemble.ExtraTreesRegressor,
    ]
    if monotone:
        settings["monotonic_cst"] = rng.integers(-1, 2, data.X.shape[1])
    else:
        kinds += [pick(rng, RandomForestQuantileRegressor, ExtraTreesQuantileRegressor)]
    kinds = kinds[: 3 if data.missing else None]  # quantile-forest takes no missing values
    kind = pick(rng, *kinds[: 1 if absolute and not MENDED else None])
    if kind is not tree.DecisionTreeRegressor:
        settings["n_estimators"] = pick(rng, 1, 4, 12)
        settings |= pick(rng, {}, {"bootstrap": False}, {"bootstrap": True, "max_samples": 0.6})
    if "Quantile" in kind.__name__ and data.weight is not None:  # else its fit may crash
        settings.pop("max_samples", None)
    return kind(**settings), data


def boosted_model(rng):
    settings = limits(rng) | sometimes(
        rng,
        0.4,
        loss=["absolute_error", "quantile", "huber"],
        alpha=[0.1, 0.5, 0.75],
        subsample=[0.5, 0.8],
        learning_rate=[0.03, 0.5, 1.0],
        n_iter_no_change=[2],
    )
    return ensemble.GradientBoostingRegressor(
        n_estimators=pick(rng, 3, 15), **settings
    ), drawn_data(rng, False)


def histogram_model(rng):
    loss = pick(rng, *["squared_error"] * 3, "absolute_error", "quantile", "poisson", "gamma")
    data = drawn_data(
        rng, categories=rng.random() < 0.5, sparse_ok=False, positive=loss in ("poisson", "gamma")
    )
    p = data.X.shape[1]
    settings = sometimes(
        rng,
        0.3,
        max_depth=[1, 3, 6],
        max_leaf_nodes=[None, 2, 10],
        min_samples_leaf=[1, 5, 5],
        l2_regularization=[0.1, 10.0],
        max_features=[0.3, 0.7],
        max_bins=[32, 100],
        learning_rate=[0.03, 0.5],
        early_stopping=[True],
    )
    if not data.categorical:  # with them, the library constrains the wrong columns
        settings |= sometimes(rng, 0.15, interaction_cst=["no_interactions", [[0, p - 1]]])
    if loss not in ("absolute_error", "quantile") and rng.random() < 0.2:  # these break them
        settings["monotonic_cst"] = rng.integers(-1, 2, p) * ~np.isin(
            np.arange(p), data.categorical
        )
    model = ensemble.HistGradientBoostingRegressor(loss, max_iter=pick(rng, 3, 15), **settings)
    return model.set_params(quantile=pick(rng, 0.1, 0.75), categorical_features="from_dtype"), data


def has_a_known_fault(model, data):
    """A gamma fit that diverges loses light rows in its sums, and no gain gives NaN importances."""
    if getattr(model, "loss", None) == "gamma":
        return any((data.y > 1e9 * stage).any() for stage in model.staged_predict(data.X))
    return np.isnan(getattr(model, "feature_importances_", 0)).any()


def fitted(seed):
    rng = np.random.default_rng(seed)
    while True:
        model, data = pick(
            rng, exact_model, exact_model, boosted_model, histogram_model, histogram_model
        )(rng)
        model.set_params(random_state=seed).fit(data.X, data.y, sample_weight=data.weight)
        if not has_a_known_fault(model, data):
            return model, data


# 295 and 2124 have leaves at a bound from far above; 5274 and 5415 have rounds that find no cut.
@pytest.mark.parametrize("seed", sorted({*SEEDS, 295, 2124, 5274, 5415}))
def test_a_sound_model_passes(seed):
    model, data = fitted(seed)
    report = audit(model, data.X, data.y, data.weight)
    assert report.ok, (model, report)
