"""Every parameter of LightGBM, and the value that the user gave each.

An alias counts as its main name, by the installed version's own table.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import lightgbm

from qrf_conformance.auditing.bundle import BINS, LIMITS, ROWS, SEARCH, TARGETS, Bundle
from qrf_conformance.libraries.common.parameters import Parameters
from qrf_conformance.libraries.lightgbm.text import Block

# Numbers that the text holds to six digits, and that the model is held to as the user gave them.
NUMBERS = """num_iterations learning_rate num_leaves max_depth min_data_in_leaf max_delta_step
    min_sum_hessian_in_leaf lambda_l1 lambda_l2 min_gain_to_split path_smooth bagging_fraction
    bagging_freq feature_fraction feature_fraction_bynode top_rate other_rate drop_rate max_drop
    skip_drop min_data_per_group max_cat_threshold cat_l2 cat_smooth max_cat_to_onehot max_bin
    alpha fair_c poisson_max_delta_step tweedie_variance_power"""
BINNING = """max_bin_by_feature min_data_in_bin bin_construct_sample_cnt data_random_seed
    is_enable_sparse enable_bundle use_missing zero_as_missing"""
SCORING = (SEARCH, "importance")
PARAMETERS = Parameters(
    judged=f"""{NUMBERS} {BINNING} feature_pre_filter categorical_feature objective boosting
        data_sample_strategy bagging_seed feature_fraction_seed drop_seed uniform_drop
        xgboost_dart_mode monotone_constraints monotone_constraints_method interaction_constraints
        boost_from_average reg_sqrt num_class refit_decay_rate device_type num_machines
        num_threads importance_type extra_trees""",
    # In order: they choose only the random draws, the number of rounds or the speed; they act only
    # with another parameter or objective that is withheld; they serve the command line and files;
    # older versions took them.
    inert="""seed extra_seed objective_seed metric metric_freq is_provide_training_metric eval_at
        multi_error_top_k auc_mu_weights early_stopping_round early_stopping_min_delta
        first_metric_only deterministic force_col_wise force_row_wise histogram_pool_size verbosity
        tree_learner top_k pre_partition local_listen_port time_out machine_list_filename machines
        gpu_platform_id gpu_device_id gpu_device_id_list gpu_use_dp num_gpu linear_lambda
        cegb_tradeoff num_grad_quant_bins quant_train_renew_leaf stochastic_rounding is_unbalance
        scale_pos_weight sigmoid pos_bagging_fraction neg_bagging_fraction label_gain
        lambdarank_truncation_level lambdarank_norm lambdarank_position_bias_regularization
        pred_early_stop pred_early_stop_freq pred_early_stop_margin
        config task data valid input_model output_model output_result saved_feature_importance_type
        snapshot_freq two_round header label_column weight_column group_column ignore_column
        save_binary precise_float_parser parser_config_file convert_model convert_model_language
        start_iteration_predict num_iteration_predict predict_raw_score predict_leaf_index
        predict_contrib predict_disable_shape_check
        silent verbose_eval""",
    withholding={
        "linear_tree": (TARGETS,),
        "use_quantized_grad": (TARGETS,),
        "class_weight": (TARGETS,),
        "bagging_by_query": (ROWS,),
        "forcedbins_filename": (BINS,),
        "forcedsplits_filename": (LIMITS, TARGETS),
        "feature_contri": SCORING,
        "monotone_penalty": SCORING,
        "cegb_penalty_split": SCORING,
        "cegb_penalty_feature_lazy": SCORING,
        "cegb_penalty_feature_coupled": SCORING,
    },
)


@cache
def main_names() -> dict[str, str]:
    """Each name that the installed version knows -> its main name."""
    table = lightgbm.basic._ConfigAliases._get_all_param_aliases()
    return {alias: name for name, aliases in table.items() for alias in aliases}


def _by_main_name(given: Mapping[str, Any]) -> dict[str, Any]:
    """Of several names for one parameter, the main one wins, and else the shortest."""
    main = main_names()
    order = sorted(given, key=lambda name: (main.get(name) != name, len(name), name), reverse=True)
    return {main.get(name, name): given[name] for name in order if given[name] is not None}


class Config:
    """The settings of a fit: what the user configured, and for the rest what the text says."""

    def __init__(self, model: Any, booster: Any, written: Block) -> None:
        self.written = written
        self.loaded = not hasattr(booster, "train_set_version")
        self.given = {} if self.loaded else _by_main_name(booster.params)
        if model is not booster:
            own = model.get_params(deep=False)
            rounds = {"num_iterations": own.pop("n_estimators", None)}
            self.given |= _by_main_name(rounds) | _by_main_name(own)
        self._numbers = {
            name: float(self.given.get(name, written.get(name, 0))) for name in NUMBERS.split()
        }

    def __getitem__(self, name: str) -> float:
        return self._numbers[name] if name in self._numbers else float(self.written.get(name, 0))

    def whole(self, name: str) -> int:
        return int(self[name])

    def lists(self, name: str) -> list[list[int]]:
        """A parameter that is one list of whole numbers, or several."""
        given = lightgbm.basic._param_dict_to_str({name: self.given.get(name)}).partition("=")[2]
        parts = (given or self.written.get(name, "")).replace("[", "").split("]")
        return [[int(each) for each in part.split(",") if each] for part in parts if part]

    def account(self, bundle: Bundle) -> Bundle:
        """The bundle, with the gaps that follow from parameters which it does not judge."""
        known = {*main_names(), *PARAMETERS.names}
        values = self.written | self.given
        changed = [name for name in self.given if name in known - set(PARAMETERS.withholding)]
        changed += [
            name
            for name in (values if self.loaded else PARAMETERS.withholding)
            if str(values.get(name, "")) not in ("", "0", "0.0", "False", "false", "[]")
        ]
        if ignored := sorted(self.given.keys() - known):
            reason = f"LightGBM has no parameter {', '.join(ignored)}: refit without it"
            bundle = replace(bundle, not_checked={**bundle.not_checked, "settings": reason})
        return PARAMETERS.account(bundle, changed)
