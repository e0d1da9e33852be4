"""No false alarm on XGBoost's models, with drawn settings and data."""

import numpy as np
import pytest
import xgboost

from drawn import SEEDS, drawn_data, pick, sometimes
from qrf_conformance import audit
from qrf_conformance.libraries.xgboost.stored import RELEASE

pytestmark = pytest.mark.filterwarnings("ignore")  # the library's own, while fitting
REFITTED = ("reg:absoluteerror", "reg:quantileerror")
POSITIVE = ("count:poisson", "reg:gamma", "reg:tweedie", "reg:squaredlogerror")


def objective_and_data(rng, method):
    objective = pick(
        rng, *["reg:squarederror"] * 6, *REFITTED, *POSITIVE, "reg:pseudohubererror", "reg:logistic"
    )
    # The exact method does not refit its leaves, and approx makes new bins for curved losses.
    if (method == "exact" and objective in REFITTED) or (
        method == "approx" and objective not in REFITTED
    ):
        objective = "reg:squarederror"
    categories = method != "exact" and rng.random() < 0.4
    data = drawn_data(rng, categories=categories, positive=objective in POSITIVE)
    settings, y = {"objective": objective, "enable_categorical": categories}, data.y
    if objective == "reg:logistic":
        y = pick(rng, y > np.median(y), y.argsort().argsort() / (len(y) - 1)).astype(float)
    elif objective == "reg:quantileerror":
        settings["quantile_alpha"] = pick(rng, 0.1, 0.5, 0.95)
    elif objective == "reg:pseudohubererror":  # with other slopes and starts, the fit diverges
        settings |= {"huber_slope": pick(rng, 2, 5) * y.std(), "base_score": np.median(y)}
    elif objective == "reg:tweedie":
        settings |= sometimes(rng, 0.5, tweedie_variance_power=[1.1, 1.9])
    if objective in POSITIVE:  # release 2.1 starts from about exp(mean of y)
        y = y if 0.5 < y.mean() < 10 else 3 * y / y.mean()
    elif len(y) * y.var() < 0.1:  # gains under 1e-6 are never taken
        y = 100 * y
    if objective in ("reg:squarederror", "reg:logistic"):
        settings |= sometimes(rng, 0.1, scale_pos_weight=[3.0], base_score=[0.25])
    return settings, data._replace(y=y)


def growth(rng, method, n_features):
    settings = sometimes(
        rng,
        0.3,
        max_depth=[1, 3, 9],
        learning_rate=[0.03, 0.1, 1 / 3],
        min_child_weight=[0.2, 3, 10],
        reg_lambda=[0, 0.1, 10],
        reg_alpha=[0.01, 1],
        gamma=[0.01, 2],
        subsample=[0.5, 0.8],
        colsample_bytree=[0.3, 0.8],
    ) | sometimes(
        rng,
        0.12,
        colsample_bylevel=[0.5, 0.9],
        max_delta_step=[0.3, 2],
        num_parallel_tree=[3],
        seed_per_iteration=[True],
        importance_type=["weight", "total_gain", "cover"],
        monotone_constraints=[tuple(rng.integers(-1, 2, n_features).tolist())],
        interaction_constraints=[
            str([[0, n_features - 1]]),
            str([[0], list(range(n_features))[1:3]]),
        ],
    )
    if method != "exact":
        settings |= sometimes(
            rng,
            max_leaves=[2, 7, 20],
            grow_policy=["lossguide"],
            max_bin=[8, 64, 1000],
            colsample_bynode=[0.4, 0.8],
            max_cat_to_onehot=[1, 10],
            max_cat_threshold=[3],
        )
    if rng.random() < 0.1:
        settings |= {"booster": "dart"} | sometimes(
            rng,
            0.5,
            rate_drop=[0.1, 0.4],
            skip_drop=[0.3],
            one_drop=[1],
            sample_type=["weighted"],
            normalize_type=["forest"],
        )
    return settings


def fitted(seed):
    rng = np.random.default_rng(seed)
    method = pick(rng, "hist", "hist", "hist", "hist", "exact", "approx")
    settings, data = objective_and_data(rng, method)
    settings |= growth(rng, method, data.X.shape[1])
    if settings["objective"] in REFITTED or data.categorical:  # refitting breaks the constraints
        settings.pop("monotone_constraints", None)
    forest, marked = rng.random() < 0.08 and method != "exact", rng.random() < 0.1
    marked &= not data.categorical
    if settings["objective"] in REFITTED and RELEASE < (3, 2):  # it refuses several trees a round
        forest, settings["num_parallel_tree"] = False, 1
    kind = xgboost.XGBRFRegressor if forest else xgboost.XGBRegressor
    model = kind(n_estimators=pick(rng, 3, 15), tree_method=method, random_state=seed, n_jobs=1)
    if method == "approx" and (kind is xgboost.XGBRFRegressor or "num_parallel_tree" in settings):
        settings.pop("interaction_constraints", None)  # one tree's paths are kept for the next
    if method == "approx" and (data.missing or hasattr(data.X, "tocsr") or marked):
        settings["subsample"] = 1.0  # values beyond the first sample's would be taken for missing
    if method == "exact" and data.X.shape[0] < data.X.shape[1]:
        settings.pop("interaction_constraints", None)  # a root would try too few features
    model.set_params(**settings)
    if rng.random() < 0.25:
        rows = xgboost.DMatrix(data.X, data.y, weight=data.weight, enable_categorical=True)
        return xgboost.train(model.get_xgb_params(), rows, model.get_num_boosting_rounds()), data
    if marked:
        model.set_params(missing=0.0)
    return model.fit(data.X, data.y, sample_weight=data.weight), data


@pytest.mark.parametrize("seed", sorted({*SEEDS, 6554}))  # L1 shrinks every category to zero
def test_a_sound_model_passes(seed):
    model, data = fitted(seed)
    report = audit(model, data.X, data.y, data.weight)
    assert report.ok, (model, report)
