"""What a fitted XGBoost model holds, read from the JSON forms of its trees and its settings."""

import json
import re
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import xgboost

from qrf_conformance.auditing.bundle import NotCovered
from qrf_conformance.core.arrays import Floats, Indices, reals
from qrf_conformance.core.trees import FittedTree
from qrf_conformance.libraries.common.reading import (
    SEVERAL_OUTPUTS,
    Unsupported,
    flat_tree,
    unfitted,
)

RELEASE = tuple(map(int, re.findall(r"\d+", xgboost.__version__)[:2]))
DELETED = 2**31 - 1  # the feature of a node that pruning has cut off


class Stored:
    """A Booster, or the one inside an XGBRegressor. Nothing here changes it."""

    def __init__(self, model: Any) -> None:
        self.wrapper: Any = model if isinstance(model, xgboost.XGBRegressor) else None
        if self.wrapper is None and not isinstance(model, xgboost.Booster):
            raise Unsupported(model, "XGBoost's XGBRegressor, XGBRFRegressor or Booster")
        try:
            self.booster: Any = model if self.wrapper is None else model.get_booster()
            self.config = json.loads(self.booster.save_config())["learner"]
        except (xgboost.core.XGBoostError, AttributeError):  # NotFittedError is the second
            raise unfitted(model) from None
        self.settings = _flattened(self.config)
        self.objective: str = self.config["objective"]["name"]
        if self.settings["booster"] == "gblinear":
            raise NotCovered("the booster is gblinear, which has no trees")
        if max(self.number("num_class"), self.number("num_target")) > 1:
            raise NotCovered(SEVERAL_OUTPUTS)
        if not self.booster.num_boosted_rounds():
            raise unfitted(model)
        self.width = int(self.settings["num_parallel_tree"])
        self.exact = "grow_colmaker" in self.settings["updater"]

    def number(self, name: str) -> float:
        """A setting, as the float32 that XGBoost holds."""
        return float(np.float32(self.settings[name].strip("[]()")))

    @cached_property
    def _saved(self) -> Any:
        return json.loads(self.booster.save_raw("json"))["learner"]["gradient_booster"]

    @cached_property
    def _model(self) -> Any:
        return self._saved.get("gbtree", self._saved)["model"]

    @cached_property
    def kept(self) -> list[Indices]:
        """XGBoost's number for each node of each tree. It counts deleted nodes too."""
        trees = self._model["trees"]
        return [np.flatnonzero(np.array(tree["split_indices"]) != DELETED) for tree in trees]

    def per_node(self, name: str) -> list[Floats]:
        trees = zip(self._model["trees"], self.kept, strict=True)
        return [reals(np.array(tree[name], np.float32)[kept]) for tree, kept in trees]

    @cached_property
    def tree_weights(self) -> Floats:
        """DART scales each tree."""
        return reals(np.array(self._saved.get("weight_drop", [1] * len(self.kept)), np.float32))

    @cached_property
    def trees(self) -> list[FittedTree]:
        return list(map(_tree, self._model["trees"], self.kept, self.tree_weights))

    @cached_property
    def labels(self) -> dict[int, list[Any]]:
        """What each code means. A model knows this from release 3.1, if it was given a frame."""
        columns = enumerate(self._model.get("cats", {}).get("enc", ()))
        return {at: labels for at, column in columns if (labels := _labels(column))}

    @property
    def categorical(self) -> list[int]:
        declared = [at for at, kind in enumerate(self.booster.feature_types or ()) if kind == "c"]
        cut = [int(tree.feature[node]) for tree in self.trees for node in tree.categories or ()]
        return sorted({*declared, *cut})


def _flattened(config: Any) -> dict[str, str]:
    """The settings of all parts of a model in one table. A part's own come before its parts'."""
    own = config if isinstance(config, dict) else dict(enumerate(config))
    found: dict[str, str] = {}
    for name, part in own.items():
        if not isinstance(part, str | bool) and name != "metrics":
            found = _flattened(part) | found
    return found | {name: value for name, value in own.items() if isinstance(value, str)}


def _tree(tree: dict[str, Any], kept: Indices, weight: float) -> FittedTree:
    feature, left, right, missing_left = (
        np.array(tree[key])[kept]
        for key in ("split_indices", "left_children", "right_children", "default_left")
    )
    # One array holds the thresholds of cuts and the values of leaves.
    both = reals(np.array(tree["split_conditions"], np.float32)[kept])
    sets = zip(*(tree[f"categories_{key}"] for key in ("nodes", "segments", "sizes")), strict=True)
    categories = {
        int(kept.searchsorted(node)): np.array(tree["categories"][first : first + size], np.intp)
        for node, first, size in sets
        if tree["left_children"][node] >= 0
    }
    children = kept.searchsorted(left), kept.searchsorted(right)
    return flat_tree(left < 0, feature, both, *children, both * weight, missing_left, categories)


def _labels(column: dict[str, Any]) -> list[Any]:
    if "offsets" not in column:
        return list(column["values"])
    text, ends = bytes(each % 256 for each in column["values"]), column["offsets"]
    return [text[first:end].decode() for first, end in pairwise(ends)]
