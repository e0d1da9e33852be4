"""Leaves that keep only a few of their targets (QRFR §4.4). The result is one more membership."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref.models import Tree
from qrf_ref.reference import apply_forest
from qrf_ref.support import checked, inputs
from qrf_ref.support.arrays import Floats, Ints

STEP_SLACK = 1e-9  # a level this little above a step of a leaf's distribution is on that step


def summarise_leaves(
    trees: Sequence[Tree],
    X_train: ArrayLike,
    y: ArrayLike,
    max_leaf_values: int,
    *,
    membership: ArrayLike | None = None,
    method: str = "inverse_cdf",
) -> Floats:
    """A membership (trees, rows) in which no leaf has more than k = max_leaf_values members.

    A fuller leaf keeps its quantiles at the levels 1/2k, 3/2k, ..., each with 1/k of its weight.
    Its distribution function then moves by at most 1/2k, and so does any mixture of leaves: the
    forest's quantile at level τ lies between its exact ones at τ − 1/2k and τ + 1/2k.

    method: that of `forest_quantiles`. "linear" counts copies, so each share is rounded to a whole
    number of them, and the distribution function moves by less than 1/k.
    """
    leaves = apply_forest(*checked.forest_and_rows(trees, X_train, "X_train")).T
    y, weights = checked.members(y, membership, "pooled", method, *leaves.shape)
    k = min(inputs.integer(max_leaf_values, "max_leaf_values", 1), len(y))
    by_target = np.argsort(y, kind="stable")
    summary = np.array(weights)
    for leaf, weight in zip(leaves, summary, strict=True):
        members = by_target[weight[by_target] > 0]
        members = members[np.bincount(leaf[members])[leaf[members]] > k]
        members = members[np.argsort(leaf[members], kind="stable")]
        weight[members] = _summarised(leaf[members], weight[members], k, method == "linear")
    return summary


def _summarised(leaf: Ints, weight: Floats, k: int, whole: bool) -> Floats:
    """The new weights of one tree's members, which are in order of leaf and then of target."""
    _, first, leaf = np.unique(leaf, return_index=True, return_inverse=True)
    total = np.bincount(leaf, weight)[:, None]
    if np.isinf(total).any():
        raise ValueError(
            "the weight in a leaf overflows float64: rescale membership or sample_weight"
        )
    edges = total * (np.arange(k + 1) / k)  # of k slices through each leaf's weight
    edges = edges.round() if whole else edges
    shares = np.diff(edges)
    levels = (edges[:, :-1] + shares / 2) / total
    reached = np.append(0, np.cumsum(weight / total[leaf, 0]))  # each leaf adds 1
    kept = np.searchsorted(reached[1:], reached[first, None] + levels - STEP_SLACK)
    summed: Floats = np.bincount(kept.ravel(), shares.ravel(), len(weight)).astype(np.float64)
    return summed
