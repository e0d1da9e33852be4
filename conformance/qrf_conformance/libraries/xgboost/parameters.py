"""XGBoost's parameters: what the audit does about each, and the values that a model has."""

import json
from ast import literal_eval
from typing import Any

import numpy as np

from qrf_conformance.auditing.bundle import SEARCH
from qrf_conformance.libraries.common.parameters import Parameters

PARAMETERS = Parameters(
    judged="""booster objective base_score boost_from_average n_estimators num_parallel_tree
        tree_method updater updater_seq process_type refresh_leaf device callbacks missing
        early_stopping_rounds learning_rate eta reg_lambda lambda reg_alpha alpha max_delta_step
        min_split_loss gamma max_depth max_leaves grow_policy min_child_weight max_bin
        subsample sampling_method colsample_bytree colsample_bylevel colsample_bynode
        seed random_state seed_per_iteration monotone_constraints interaction_constraints
        enable_categorical feature_types max_cat_to_onehot max_cat_threshold importance_type
        scale_pos_weight huber_slope quantile_alpha tweedie_variance_power
        rate_drop skip_drop one_drop sample_type normalize_type num_class num_target""",
    inert="""nthread n_jobs verbosity validate_parameters eval_metric disable_default_eval_metric
        fail_on_invalid_gpu_id use_rmm use_cuda_async_pool debug_synchronize max_cached_hist_node
        extmem_single_page sparse_threshold cache_opt sketch_ratio dsplit multi_strategy
        num_feature num_trees name gpu_id """
    # Of linear models, ranking and survival, which are not covered at all:
    """feature_selector top_k tolerance max_row_perbatch
        lambdarank_bias_norm lambdarank_normalization lambdarank_unbiased
        lambdarank_num_pair_per_sample lambdarank_pair_method lambdarank_score_normalization
        ndcg_exp_gain aft_loss_distribution aft_loss_distribution_scale """
    # Still copied from old notebooks, and ignored:
    "silent verbose use_label_encoder predictor n_gpus sketch_eps single_precision_histogram",
    withholding={
        "default_direction": (SEARCH,),
        "opt_dense_col": (SEARCH,),
        "feature_weights": ("feature draws",),
    },
)


class Config:
    """A booster's settings, as XGBoost itself has parsed them."""

    def __init__(self, booster: Any) -> None:
        learner = json.loads(booster.save_config())["learner"]
        self.has_metric = bool(learner.pop("metrics"))
        self.of_objective = _flattened(learner.pop("objective"))
        self.text = self.of_objective | _flattened(learner)

    def __getitem__(self, name: str) -> float:
        """A number, as the float32 that XGBoost holds."""
        return number(self.text[name])

    def whole(self, name: str) -> int:
        return int(self.text[name])

    def listed(self, name: str) -> list[Any]:
        return list(
            literal_eval(self.text[name].replace("(", "[").replace(")", "]").strip() or "[]")
        )

    @property
    def exact(self) -> bool:
        return "grow_colmaker" in self.text["updater"]

    @property
    def approximate(self) -> bool:
        return self.text["updater"] == "grow_histmaker"


def number(text: str) -> float:
    return float(np.float32(text.strip("[]()")))


def _flattened(config: Any) -> dict[str, str]:
    """The settings of all parts of a model in one table."""
    found: dict[str, str] = {}
    for name, part in config.items() if isinstance(config, dict) else enumerate(config):
        if isinstance(part, dict | list):
            found |= _flattened(part)
        elif isinstance(part, str):
            found[str(name)] = part
    return found
