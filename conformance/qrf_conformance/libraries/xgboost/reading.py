"""Read XGBoost's Booster, XGBRegressor and XGBRFRegressor."""

from dataclasses import replace
from typing import Any

import numpy as np
import xgboost

from qrf_conformance.auditing.bundle import Bundle, Ensemble, Live, Settings
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.trees import assert_structure
from qrf_conformance.judges.losses import LINKS
from qrf_conformance.libraries.common.training import Training
from qrf_conformance.libraries.xgboost import PROFILES, fitting
from qrf_conformance.libraries.xgboost.asking import Asked
from qrf_conformance.libraries.xgboost.stored import RELEASE, Stored

LINK_OF = {
    "identity": """reg:squarederror reg:squaredlogerror reg:pseudohubererror reg:absoluteerror
        reg:quantileerror binary:logitraw rank:pairwise rank:ndcg rank:map""",
    "log": "count:poisson reg:gamma reg:tweedie survival:cox survival:aft",
    "logit": "reg:logistic binary:logistic",
}


def ensemble(model: Any) -> Ensemble:
    stored = Stored(model)
    link = next((key for key, names in LINK_OF.items() if stored.objective in names.split()), None)
    missing = np.nan if stored.wrapper is None or model.missing is None else float(model.missing)
    best = None if stored.wrapper is None else stored.booster.attr("best_iteration")
    return Ensemble(
        library=f"XGBoost {xgboost.__version__} {type(model).__name__}",
        profile=replace(
            PROFILES["xgboost-exact" if stored.config.exact else "xgboost-hist"],
            node_sums="float64",
            categories_go="right",
            missing_value=None if np.isnan(missing) else missing,
        ),
        kind="booster",
        trees=stored.trees,
        n_features=stored.n_features,
        base=_base(stored.config["base_score"], link or "identity"),
        link=link or "identity",
        trees_used=None if best is None else (int(best) + 1) * stored.width,
        unread="" if link else f"the audit does not know the objective {stored.objective}",
        takes_missing=True,
        takes_offset=True,
        absent=np.nan,
        columns=stored.booster.feature_names,
        categorical=stored.categorical,
        labels=stored.labels,
        codes_categories=True,
        node_weights=np.split(
            stored.weight, np.cumsum(list(map(len, stored.kept[:-1])), dtype=int)
        ),
    )


@np.errstate(all="ignore")
def _base(score: float, link: str) -> float:
    """base_score as a sum of trees, in XGBoost's float32 arithmetic."""
    if link == "logit":
        p = np.float32(np.clip(score, 1e-6, 1 - 1e-6) if RELEASE >= (3, 2) else score)
        return float(np.float32(-np.log(float(np.float32(1) / p - np.float32(1)))))
    return float(np.float32(LINKS[link].to_sum(score)))


def bundle(model: Any, ensemble: Ensemble, training: Training) -> Bundle:
    stored = Stored(model)
    try:
        assert_structure(ensemble.trees, ensemble.n_features)
    except Fault:  # the audit goes no further than that
        asked = Asked(stored, ensemble, training)
        return training.bundle(ensemble, settings=Settings(), model=Live(asked.answer, asked.route))
    return fitting.bundle(stored, ensemble, training)
