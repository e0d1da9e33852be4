"""Each library's models, set to grow as freely as the specification does."""

import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from qrf_conformance.checks import Check, Level
from qrf_conformance.implementation import Crashed, Rejected, describe
from qrf_conformance.verdict import NotChecked


class Family(NamedTuple):
    """A model class with its settings, and its names for the number of trees and the leaf floor."""

    library: str
    path: str
    settings: dict[str, Any]
    trees: str | None = "n_estimators"
    leaf: str = "min_samples_leaf"

    def make(self, trees: int = 4, depth: int | None = 4, leaf: int = 1, **others: Any) -> Any:
        module, _, name = self.path.rpartition(".")
        try:
            kind = getattr(import_module(module), name)
        except ImportError:
            raise NotChecked(f"{self.library} is not installed") from None
        settings = {**self.settings, "max_depth": depth}
        if depth is None and self.library in ("lightgbm", "xgboost"):
            settings["max_depth"] = 30
        if leaf > 1:
            settings[self.leaf] = leaf
        return kind(**settings | ({self.trees: trees} if self.trees else {}) | others)

    @property
    def bagged(self) -> bool:
        return "Forest" in self.path

    @property
    def narrow_targets(self) -> bool:
        """Whether the library is documented to hold targets in float32."""
        return self.library in ("lightgbm", "xgboost")


_SEEDED = {"random_state": 0}
_BOOSTED = {**_SEEDED, "learning_rate": 0.5}
_XGBOOST = {**_BOOSTED, "reg_lambda": 0, "min_child_weight": 0, "n_jobs": 1}
_LIGHTGBM = {
    **_BOOSTED,
    "num_leaves": 2048,
    "min_child_samples": 0,
    "min_child_weight": 1e-10,
    "min_data_in_bin": 1,
    "n_jobs": 1,
    "verbose": -1,
}
_HIST = {**_BOOSTED, "min_samples_leaf": 1, "max_leaf_nodes": None, "early_stopping": False}
_QUANTILE_FOREST = "quantile_forest.RandomForestQuantileRegressor"

FAMILIES = {
    "our-tree": Family("qrf_ref", "qrf_ref.RegressionTree", _SEEDED, trees=None),
    "our-forest": Family(
        "qrf_ref", "qrf_ref.QuantileRegressionForest", {**_SEEDED, "min_samples_leaf": 1}
    ),
    "our-boosting": Family("qrf_ref", "qrf_ref.GradientBoosting", {"learning_rate": 0.5}),
    "tree": Family("sklearn", "sklearn.tree.DecisionTreeRegressor", _SEEDED, trees=None),
    "forest": Family("sklearn", "sklearn.ensemble.RandomForestRegressor", _SEEDED),
    "boosting": Family("sklearn", "sklearn.ensemble.GradientBoostingRegressor", _BOOSTED),
    "hist": Family("sklearn", "sklearn.ensemble.HistGradientBoostingRegressor", _HIST, "max_iter"),
    "one-member": Family("quantile-forest", _QUANTILE_FOREST, _SEEDED),
    "all-members": Family(
        "quantile-forest", _QUANTILE_FOREST, {**_SEEDED, "max_samples_leaf": None}
    ),
    "lightgbm": Family("lightgbm", "lightgbm.LGBMRegressor", _LIGHTGBM, leaf="min_child_samples"),
    **{
        f"xgboost-{method}": Family(
            "xgboost",
            "xgboost.XGBRegressor",
            {**_XGBOOST, "tree_method": method},
            leaf="min_child_weight",
        )
        for method in ("exact", "hist")
    },
}


def attempt(call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call into a library, where an exception is a finding and not the suite's own."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return call(*arguments, **options)
    except Exception as error:
        raise (Rejected if isinstance(error, ValueError) else Crashed)(describe(error)) from error


def library_check(
    group: str, name: str, clause: str, body: Callable[[np.random.Generator], None], level: Level
) -> Check:
    """A check that runs once on a seeded generator, and is counted under `group`."""
    return Check(f"{group}-{name}", (clause,), (), lambda _, rng: body(rng), level, chapter=group)
