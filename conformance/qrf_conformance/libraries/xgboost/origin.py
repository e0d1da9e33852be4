"""The settings that a model was fitted with, as far as they can be known.

A model file holds none of them, and a Booster holds only those of its last round.
"""

from copy import copy
from dataclasses import replace
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
import xgboost

from qrf_conformance.auditing.bundle import BINS, LIMITS, ROWS, SEARCH, TARGETS, reasons
from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.libraries.common.parameters import EVERYTHING
from qrf_conformance.libraries.xgboost.parameters import Config, number
from qrf_conformance.libraries.xgboost.records import Records
from qrf_conformance.libraries.xgboost.rules import Penalties
from qrf_conformance.libraries.xgboost.stored import Stored, apart

LOADED = (
    "a model loaded from a file has lost its settings: audit it before saving, keep it with "
    "pickle, or load it into an XGBRegressor that has the same parameters"
)
NOT_DEFAULT = f"the trees are not those of XGBoost's defaults, and {LOADED}"
CONTINUED = (
    "the model has more rounds than n_estimators: if training was continued with the same data and "
    "parameters, set n_estimators to the total"
)
CHANGED = (
    "the settings changed between rounds, which a model does not record: audit each part before "
    "continuing, or give an XGBRegressor its LearningRateScheduler in callbacks"
)
UPDATERS = ("grow_quantile_histmaker", "grow_histmaker", "grow_colmaker,prune")
GROWTH = """eta lambda alpha gamma max_depth max_leaves min_child_weight max_bin updater grow_policy
    subsample colsample_bytree colsample_bylevel colsample_bynode monotone_constraints seed
    interaction_constraints max_cat_to_onehot max_cat_threshold"""
RECOVERED = 2e-5  # the relative error of a setting that was worked out from the records


@cache
def defaults(tree_method: str = "auto") -> Config:
    return apart(lambda: Config(xgboost.Booster({"num_feature": 1, "tree_method": tree_method})))


class Origin:
    """`given` is what the user configured. `penalties` and `rates` are what the trees had."""

    def __init__(self, stored: Stored, records: Records) -> None:
        self.stored, self.records, self.wrapper = stored, records, copy(stored.wrapper)
        if self.wrapper is not None and not isinstance(self.wrapper.random_state, Integral):
            self.wrapper.random_state = None  # reading the parameters would draw from a generator
        self.given = given = self._configured()
        self.penalties = Penalties.of(given, stored.n_features)
        self.rates, self.error = self._scheduled(), 0.0
        ambiguous = self._bare and self.wrapper is None
        self.loaded = self._from_file or (ambiguous and self._looks_loaded())
        self.gaps: dict[str, str] = {}
        self.assumed: dict[str, str] = {}
        if given.text["updater"] not in UPDATERS:
            self._doubt(f"the audit does not know the updater {given.text['updater']}", *EVERYTHING)
        elif self.loaded:
            self._recover()
        elif self.wrapper is None or self.wrapper.callbacks or self._continued:
            self._follow_changes()
        if self._continued:
            self._doubt(CONTINUED, ROWS, TARGETS, LIMITS, SEARCH, BINS)
        if ambiguous:  # sampling would explain a worse cut, but hardly a feature that is never cut
            all_used = len(set(stored.nodes.feature[records.cut])) == stored.n_features
            self._doubt(NOT_DEFAULT, "stopping", *[SEARCH] * all_used, gap=False)

    def _doubt(self, reason: str, *guesses: str, gap: bool = True) -> None:
        self.assumed = dict.fromkeys(guesses, reason) | self.assumed
        self.gaps = reasons((gap, ["settings"], reason)) | self.gaps

    def _configured(self) -> Config:
        """XGBoost parses an estimator's parameters, with all their aliases, into a copy."""
        if self.wrapper is None:
            return self.stored.config
        part, given = self.stored.booster[0], self.wrapper.get_xgb_params()
        if self._schedule:  # it has overwritten the rate
            part.set_param("learning_rate", defaults()["eta"])
        left_out = ("base_score", "booster", "device", "eval_metric", "num_parallel_tree")
        given = {key: value for key, value in given.items() if key not in left_out}
        if given.get("objective") == "reg:linear":
            del given["objective"]
        part.set_param(part._configure_constraints(given))
        return Config(part)

    @property
    def changed(self) -> list[str]:
        """The parameters that are away from their defaults."""
        text, usual = self.given.text, defaults("exact" if self.given.exact else "auto").text
        named = {} if self.wrapper is None else self.wrapper.get_params()
        own = [name for name, value in named.items() if value is not None and name not in text]
        return [*own, *(name for name in text if text[name] != usual.get(name))]

    @property
    def _schedule(self) -> Any:
        callbacks = getattr(self.wrapper, "callbacks", None) or ()
        found = [c for c in callbacks if isinstance(c, xgboost.callback.LearningRateScheduler)]
        return found[-1].learning_rates if found else None

    def _scheduled(self) -> Floats:
        """A scheduler sets the rate after a round, so the first round has the model's own."""
        width, schedule = self.stored.width, self._schedule
        rates = np.full(len(self.stored.trees) // width, self.given["eta"], np.float32)
        if schedule and not self._continued:
            rates[1:] = [schedule(at) for at in range(len(rates) - 1)]
        return reals(rates / np.float32(width)).repeat(width)

    @property
    def n_trees(self) -> int | None:
        if self.wrapper is None or (self.wrapper.n_estimators is None and self._from_file):
            return None
        width = self.wrapper.get_xgb_params().get("num_parallel_tree") or self.stored.width
        return int(self.wrapper.get_num_boosting_rounds() * width)

    @property
    def _continued(self) -> bool:
        return len(self.stored.trees) > (self.n_trees or np.inf)

    @property
    def _bare(self) -> bool:
        return all(self.given.text[name] == defaults().text[name] for name in GROWTH.split())

    @property
    def _from_file(self) -> bool:
        """Training leaves a model its metric, unless that was switched off. So does `eval`, but an
        estimator also shows that loading has set its booster and base_score."""
        config, wrapper = self.stored.config, self.wrapper
        if not config.has_metric and not config["disable_default_eval_metric"]:
            return True
        if wrapper is None or wrapper.base_score is None or wrapper.booster is None:
            return False
        return bool(config["boost_from_average"]) or (self._bare and wrapper.n_estimators is None)

    def _looks_loaded(self) -> bool:
        """After `eval`, a loaded Booster is the same to the byte as one fitted with the defaults.

        Only records that the defaults would not leave tell them apart. No leaf's value counts.
        """
        stored, records = self.stored, self.records
        weights, nodes = stored.weight, stored.nodes
        constant = stored.objective == "reg:squarederror" or not self.rates_in_leaves
        counted, roots = constant and (weights % 1 == 0).all(), weights[nodes.roots]
        return bool(
            records.agreement(self.rates, self.penalties) < 0.5
            or (records.clipped(self.rates, self.penalties) and not self._clips)
            or len(nodes.levels) - 1 != self.given["max_depth"]
            or (weights[records.leaves] < 1 - 1e-4).any()
            or (constant and np.ptp(roots) > 1e-5 * roots.max())
            or (counted and len(records.leaves) > 99 and weights.min() > 1)
        )

    @property
    def _clips(self) -> bool:
        return bool(self.penalties.max_step or self.penalties.monotone)

    def _recover(self) -> None:
        """What passes under a guess has been judged. A failure needs the records behind it."""
        records, given, stored = self.records, self.given, self.stored
        given.of_objective = stored.config.of_objective
        if step := given.of_objective.get("max_delta_step"):
            self.penalties = replace(self.penalties, max_step=number(step))
        stages = ("settings", "bins", "thresholds", "constraints", "importance")
        self._doubt(LOADED, LIMITS, SEARCH, *stages, gap=self._bare and self._from_file)
        scale: Any = 1.0 if given.exact else self.rates
        found, known = records.fitted(self.penalties), records.agreement(scale, self.penalties)
        if found and records.agreement(*found) > known + 0.05:
            (scale, self.penalties), self.error = found, RECOVERED
            self.rates = np.full(len(self.rates), scale)
            self._doubt(LOADED)
        exact = np.allclose(scale, 1)
        if exact and not records.leaves_scaled and self.rates_in_leaves and not given.exact:
            self.rates = np.full(len(self.rates), np.nanmedian(records.ratios()))
            self._doubt(LOADED)
        if (
            len(records.cut) < 10
            or records.agreement(scale, self.penalties) < 0.5
            or records.clipped(scale, self.penalties)
            or self._recorded_rates(exact) is not None
            or stored.weight.min() < self.penalties.min_weight
            or stored.weight[stored.nodes.roots].min() < 2 * self.penalties.min_weight
        ):
            self._doubt(LOADED, TARGETS, gap=False)

    @property
    def rates_in_leaves(self) -> bool:
        return self.stored.objective not in ("reg:absoluteerror", "reg:quantileerror")

    def _recorded_rates(self, exact: bool) -> Floats | None:
        """Each tree's learning rate by its records, if any differs from the one that we have."""
        records = self.records
        found = records.ratios() if exact else records.scales(self.penalties)
        if not exact:  # a lone root is recorded as the exact method records a leaf
            lone = self.stored.nodes.left[self.stored.nodes.roots] < 0
            found[lone] = records.ratios()[lone] if self.rates_in_leaves else np.nan
        several = np.bincount(records.nodes.tree) > (3 if exact else 1)
        others = (several & (np.abs(found / self.rates - 1) > 5 * RECOVERED)).sum()
        if others <= self._clips * (1 + len(found) / 10):  # a clipped cut may agree by chance
            return None
        return np.where(found > 0, found, self.rates)

    def _follow_changes(self) -> None:
        records, nodes, exact = self.records, self.stored.nodes, self.given.exact
        if (rates := self._recorded_rates(exact)) is not None:
            self.rates, self.error = rates, RECOVERED
            self._doubt(CHANGED, TARGETS)
        agree = records.agree(1.0 if exact else self.rates, self.penalties)
        tree = nodes.tree[records.cut]
        if not self._clips and agree.size and not agree[tree <= np.unique(tree)[:2][-1]].any():
            self._doubt(CHANGED, TARGETS, gap=False)
        depths = np.maximum.reduceat(nodes.depth, nodes.roots)
        steps = np.flatnonzero(np.diff(depths))
        deepened = len(steps) == 1 and steps[0] and depths[0]  # no max_depth gives a lone root
        if deepened and depths[-1] == self.given["max_depth"]:
            self._doubt(CHANGED, LIMITS, gap=False)
