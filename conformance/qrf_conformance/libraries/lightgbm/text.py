"""The text form of a LightGBM model, which is all that a loaded one has."""

import re
from typing import Any, NamedTuple

import numpy as np

from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.trees import FittedTree
from qrf_conformance.libraries.common.reading import flat_tree, set_bits

Block = dict[str, str]
BY_CATEGORY, DEFAULT_LEFT = 1, 2  # bits of a cut's decision type; the next two are its missing type
NONE, ZERO, NAN = range(3)  # missing types. Under the first, a NaN is read as zero.


class Text(NamedTuple):
    header: Block
    blocks: list[Block]  # one for each tree
    parameters: Block  # under their main names, to six digits

    @classmethod
    def of(cls, booster: Any) -> "Text":
        text, _, tail = booster.model_to_string(num_iteration=-1).partition("\nend of trees")
        header, *blocks = (
            dict(line.partition("=")[::2] for line in block.split("\n"))
            for block in text.split("\nTree=")
        )
        return cls(header, blocks, dict(re.findall(r"(?m)^\[(\w+): (.*)\]", tail)))


def numbers(block: Block, *keys: str) -> Floats:
    return np.array(" ".join(block.get(key, "") for key in keys).split(), dtype=np.float64)


def missing_types(block: Block) -> Floats:
    return numbers(block, "decision_type") // 4


def tree_of(block: Block) -> FittedTree:
    """Cuts keep their numbers, and leaf k, which LightGBM calls ~k, follows them."""
    value = numbers(block, "leaf_value")
    n_cuts, blank = len(value) - 1, np.zeros(len(value))
    feature, threshold, left, right, decision = (
        np.append(numbers(block, key), blank)
        for key in ("split_feature", "threshold", "left_child", "right_child", "decision_type")
    )
    left, right = (np.where(child < 0, n_cuts - child - 1, child) for child in (left, right))
    kind, words = decision.astype(int), numbers(block, "cat_threshold")
    sets = np.split(words, numbers(block, "cat_boundaries").astype(int)[1:])
    categories = {
        int(at): set_bits(sets[int(threshold[at])]) for at in np.flatnonzero(kind & BY_CATEGORY)
    }
    missing_left = np.where(kind >> 2 == NONE, threshold >= 0, kind & DEFAULT_LEFT > 0)
    missing_left[list(categories)] = False
    leaf, value = np.arange(len(kind)) >= n_cuts, np.append(blank[1:], value)
    return flat_tree(leaf, feature, threshold, left, right, value, missing_left, categories)


def recorded(block: Block, what: str) -> Floats:
    """Each node's "count" or "weight"; NaN where the model holds none."""
    if block["num_leaves"] == "1":
        return np.full(1, np.nan)
    table = numbers(block, f"internal_{what}", f"leaf_{what}")
    if len(table) != 2 * int(block["num_leaves"]) - 1:
        return np.full(2 * int(block["num_leaves"]) - 1, np.nan)
    table[0] = table[0] or np.nan  # up to 4.5, the root's weight was written as 0
    return table
