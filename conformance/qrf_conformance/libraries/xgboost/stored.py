"""What a fitted XGBoost model holds, read from the JSON forms of its trees and its settings."""

import json
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import xgboost

from qrf_conformance.auditing.bundle import NotCovered
from qrf_conformance.core.arrays import Floats, Indices, reals
from qrf_conformance.core.trees import FittedTree, Nodes, assert_structure
from qrf_conformance.libraries.common.reading import (
    SEVERAL_OUTPUTS,
    Unsupported,
    flat_tree,
    unfitted,
)
from qrf_conformance.libraries.xgboost.parameters import Config

RELEASE = tuple(map(int, re.findall(r"\d+", xgboost.__version__)[:3]))
DELETED = 2**31 - 1  # the feature of a node that pruning has cut off

Result = TypeVar("Result")


def apart(call: Callable[[], Result]) -> Result:
    """A new Booster seeds its thread's generator, from which the user's training may carry on."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


class Stored:
    """A Booster, or the one inside an XGBRegressor. Nothing here changes it."""

    def __init__(self, model: Any) -> None:
        self.wrapper: Any = model if isinstance(model, xgboost.XGBRegressor) else None
        if self.wrapper is None and not isinstance(model, xgboost.Booster):
            raise Unsupported(model, "XGBoost's XGBRegressor, XGBRFRegressor or Booster")
        try:
            self.booster: Any = model if self.wrapper is None else model.get_booster()
            self.config = Config(self.booster)
        except (xgboost.core.XGBoostError, AttributeError):  # NotFittedError is the second
            raise unfitted(model) from None
        if self.config.text["objective"] == "reg:linear":  # XGBoost cannot slice it by that name
            self.booster = self.booster.copy()
            self.booster.set_param("objective", "reg:squarederror")
        self.objective = self.config.of_objective["name"]
        if self.config.text["booster"] == "gblinear":
            raise NotCovered("the booster is gblinear, which has no trees")
        if max(self.config["num_class"], self.config["num_target"]) > 1:
            raise NotCovered(SEVERAL_OUTPUTS)
        if not self.booster.num_boosted_rounds():
            raise unfitted(model)
        self.width = self.config.whole("num_parallel_tree")
        self.n_features: int = self.booster.num_features()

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

    def per_node(self, name: str) -> Floats:
        """One of XGBoost's arrays, for the nodes of all trees in turn."""
        trees = zip(self._model["trees"], self.kept, strict=True)
        return reals(np.concatenate([np.array(tree[name], np.float32)[at] for tree, at in trees]))

    def of_tree(self, values: Floats, tree: int) -> Floats:
        first = self.nodes.roots[tree]
        return values[first : first + len(self.kept[tree])]

    @cached_property
    def weight(self) -> Floats:
        return self.per_node("sum_hessian")

    @cached_property
    def value(self) -> Floats:
        """What each leaf holds, before DART's weights."""
        return self.per_node("split_conditions")

    @cached_property
    def nodes(self) -> Nodes:
        return assert_structure(self.trees, self.n_features)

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
    if not text.isascii():  # XGBoost counts characters for bytes, and stores pieces of the labels
        return []
    return [text[first:end].decode() for first, end in pairwise(ends)]
