"""Read XGBoost's Booster, XGBRegressor and XGBRFRegressor."""

from dataclasses import replace
from typing import Any

import numpy as np
import xgboost

from qrf_conformance.auditing.bundle import Bundle, Ensemble, NotCovered
from qrf_conformance.judges.losses import LINKS
from qrf_conformance.libraries.common.training import Training
from qrf_conformance.libraries.xgboost import PROFILES
from qrf_conformance.libraries.xgboost.stored import Stored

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
            PROFILES["xgboost-exact" if stored.exact else "xgboost-hist"],
            node_sums="float64",
            categories_go="right",
            missing_value=None if np.isnan(missing) else missing,
        ),
        kind="booster",
        trees=stored.trees,
        n_features=stored.booster.num_features(),
        base=float(np.float32(LINKS[link or "identity"].to_sum(stored.number("base_score")))),
        link=link or "identity",
        trees_used=None if best is None else (int(best) + 1) * stored.width,
        unread="" if link else f"the audit does not know the objective {stored.objective}",
        takes_missing=True,
        columns=stored.booster.feature_names,
        categorical=stored.categorical,
        labels=stored.labels,
        codes_categories=True,
        node_weights=stored.per_node("sum_hessian"),
    )


def bundle(model: Any, ensemble: Ensemble, training: Training) -> Bundle:
    raise NotCovered("the audit cannot yet judge how XGBoost's trees were grown")
