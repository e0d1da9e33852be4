"""No false alarm on LightGBM's models, with drawn settings and data."""

import lightgbm
import numpy as np
import pytest

from drawn import SEEDS, drawn_data, pick, sometimes
from qrf_conformance import audit

pytestmark = pytest.mark.filterwarnings("ignore")  # the library's own, while fitting
# Before 4.7, a weighted percentile may lie outside the values that it is taken of.
MENDED = tuple(map(int, lightgbm.__version__.split(".")[:2])) >= (4, 7)
PERCENTILES = ("l1", "quantile", "mape")
POSITIVE = ("poisson", "gamma", "tweedie")


def sampling(rng):
    rows = {"subsample": pick(rng, 0.4, 0.8), "subsample_freq": pick(rng, 1, 1, 3)}
    return sometimes(rng, colsample_bytree=[0.3, 0.8], feature_fraction_bynode=[0.5]) | pick(
        rng,
        {},
        {},
        {},
        rows,
        rows,
        rows | {"boosting_type": "rf"},
        {"data_sample_strategy": "goss", "learning_rate": pick(rng, 0.2, 0.5)},
        {"boosting_type": "dart", "drop_rate": 0.3}
        | sometimes(rng, uniform_drop=[True], xgboost_dart_mode=[True], max_drop=[1, -1]),
    )


def drawn_model(rng):
    objective = pick(rng, *["l2"] * 6, *PERCENTILES, *POSITIVE, "huber", "fair", "cross_entropy")
    data = drawn_data(rng, categories=rng.random() < 0.5, positive=objective in POSITIVE)
    if objective == "cross_entropy":
        data = data._replace(y=data.y.argsort().argsort() / len(data.y))
    p = data.X.shape[1]
    settings = (
        sometimes(
            rng,
            0.3,
            max_depth=[1, 3, 6],
            num_leaves=[2, 10, 100],
            min_child_samples=[1, 5, 5],
            reg_lambda=[0.1, 10.0],
            reg_alpha=[0.1, 2.0],
            learning_rate=[0.03, 1 / 3],
            max_bin=[15, 63, 1000],
            alpha=[0.1, 0.5],
            min_data_per_group=[1, 10, 10],
        )
        | sometimes(
            rng,
            0.1,
            min_child_weight=[1, 8.5],
            min_split_gain=[0.01, 1.0],
            max_delta_step=[0.1, 1.0],
            min_data_in_bin=[1, 10],
            subsample_for_bin=[100],
            feature_pre_filter=[False],
            use_missing=[False],
            boost_from_average=[False],
            cat_l2=[0, 1.0],
            cat_smooth=[0.5, 2.5, 20],
            max_cat_to_onehot=[2, 12],
            max_cat_threshold=[2],
            interaction_constraints=[[[0], list(range(p))[1:] or [0]], [[0, p - 1]]],
            importance_type=["gain"],
            reg_sqrt=[True],
            extra_trees=[True],
        )
        | sampling(rng)
    )
    if objective not in PERCENTILES and rng.random() < 0.15:
        numeric = ~np.isin(np.arange(p), data.categorical)
        settings["monotone_constraints"] = (rng.integers(-1, 2, p) * numeric).tolist()
    if not data.categorical and rng.random() < 0.1:
        settings["zero_as_missing"] = True
        data = data._replace(X=abs(data.X))  # with both signs, the best cuts are not judged
        settings.pop("monotone_constraints", None)  # nor with these
    one_sided = "data_sample_strategy" in settings
    if objective == "l2" and data.weight is None and not one_sided and rng.random() < 0.2:
        settings["path_smooth"] = pick(rng, 1.0, 20.0)
    if "interaction_constraints" in settings and "colsample_bytree" in settings:
        settings.pop("feature_fraction_bynode", None)  # the three together are not replayed
    if objective == "mape" or (objective in PERCENTILES and (one_sided or not MENDED)):
        data = data._replace(weight=None)  # with them, mape has a fault and GOSS is not judged
    if objective == "mape":
        settings.pop("data_sample_strategy", None)
        data = data if MENDED else data._replace(y=np.abs(data.y) + 2)
    model = lightgbm.LGBMRegressor(
        objective=objective, n_estimators=pick(rng, 3, 15), verbose=-1, n_jobs=1, **settings
    )
    return model, data


def has_a_known_fault(model):
    """A round with no cut predicts 0 in a forest, and negates the trees that DART dropped."""
    unsplit = "\nnum_leaves=1\n" in model.booster_.model_to_string()
    if model.boosting_type == "dart":
        return unsplit or model.booster_.num_trees() < model.n_estimators
    return unsplit and model.boosting_type == "rf"


def fitted(seed):
    rng = np.random.default_rng(seed)
    while True:
        model, data = drawn_model(rng)
        try:
            model.set_params(random_state=seed).fit(data.X, data.y, sample_weight=data.weight)
        except lightgbm.basic.LightGBMError:  # its estimated leaf floor let a side be empty
            continue
        if not has_a_known_fault(model):
            return model, data


def may_be_withheld(model, report):
    """Rounding may turn a residual's sign in DART, and a round with no cut hide a sample."""
    if "max_delta_step" in model.get_params() and [s.name for s in report.gaps] == ["importance"]:
        return True  # where both sides are clipped alike, a cut's gain is all rounding
    if model.boosting_type == "dart":
        return model.objective in PERCENTILES
    skipped = model.booster_.num_trees() < model.n_estimators
    return skipped and (model.subsample < 1 or "data_sample_strategy" in model.get_params())


# 769 and 1493 are forests with two possible starts. In 1458 a wrong bag has the right counts.
# 6625 has three values that only rounding parts.
@pytest.mark.parametrize("seed", sorted({*SEEDS, 769, 1458, 1493, 6625}))
def test_a_sound_model_passes(seed):
    model, data = fitted(seed)
    report = audit(model, data.X, data.y, data.weight)
    assert report.ok or (report.verdict == "partial" and may_be_withheld(model, report)), (
        model,
        report,
    )
