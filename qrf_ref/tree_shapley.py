"""Shapley values of tree models, in polynomial time (SHP-trees, SHP-path-dependent).

A tree is a constant plus, for each cut, a step times "the row is inside the box of the cut's right
child", and Shapley values add. So each definition needs only the values of one box, and only for
each distinct pattern of the explained rows: the sides of the box on which a row is outside.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref.estimators import (
    GradientBoosting,
    NotFittedError,
    QuantileRegressionForest,
    RegressionTree,
)
from qrf_ref.models import LEAF, Booster, Forest, Tree, as_booster, as_forest, as_tree
from qrf_ref.reference import apply_tree
from qrf_ref.support import inputs
from qrf_ref.support.arithmetic import rescaled, unit
from qrf_ref.support.arrays import Bools, Floats, chunks
from qrf_ref.support.boxes import GoesRight, Patterns, patterns, right_boxes
from qrf_ref.support.routing import sums_by_node

PAIR_ENTRIES = 2**16  # (box, pattern, background pattern) entries that are worked on at once

Estimator = RegressionTree | QuantileRegressionForest | GradientBoosting


def tree_shapley_values(model: Any, X: ArrayLike, background: ArrayLike) -> Floats:
    """The numbers that `shapley_values` gives, for any number of features (SHP-trees).

    `model` is a tree, a sequence of trees (their mean is explained), a booster, or a fitted
    estimator of this package. The result has shape (rows of X, features).
    """
    forest, divisor = _forest_of(_trees_of(model, X, background))
    X, background = inputs.explained_rows(X, background)
    forest.rows(X, "X", getattr(model, "n_features_in_", None))
    return values_of_trees(forest, divisor, X, background=background)


def path_dependent_shapley_values(model: Any, X: ArrayLike, covers: Any = None) -> Floats:
    """TreeSHAP with no background: an unknown feature goes both ways (SHP-path-dependent).

    `model` and the result are as in `tree_shapley_values`. `covers` holds, for each tree, the
    training weight of each node. An estimator of this package knows its own.
    """
    forest, divisor = _forest_of(_trees_of(model, X))
    X = forest.rows(X, "X", getattr(model, "n_features_in_", None))
    if covers is None and isinstance(model, Estimator):
        covers = training_covers(model)
    return values_of_trees(forest, divisor, X, share=cover_shares(forest, covers))


def training_covers(model: Estimator) -> list[Floats]:
    """For each tree of an estimator, the weight of its training rows that reach each node."""
    forest, _ = _forest_of(_trees_of(model, []))
    bags, weight = getattr(model, "bags_", [1] * len(forest)), rescaled(model.sample_weight_)
    return [
        sums_by_node(tree, apply_tree(tree, model.X_train_), bag * weight)[0]
        for tree, bag in zip(forest, bags, strict=True)
    ]


def cover_shares(forest: Forest, covers: Any) -> Floats:
    """Each node's part of the cover that it and its sibling have together."""
    if not isinstance(covers, Iterable) or len(covers := list(covers)) != len(forest):
        raise ValueError(f"covers must hold a list of weights for each tree, {len(forest)} in all")
    each = enumerate(zip(covers, forest.sizes, strict=True))
    cover = np.concatenate([inputs.vector(own, f"covers[{at}]", size) for at, (own, size) in each])
    siblings = forest.children[forest.feature != LEAF]
    larger = cover[siblings].max(axis=1, keepdims=True)
    if (cover < 0).any() or not larger.all():
        raise ValueError("covers must not be negative, nor zero on both sides of a cut")
    share, pair = np.ones(len(cover)), cover[siblings] / larger
    share[siblings] = pair / pair.sum(axis=1, keepdims=True)
    return share


def values_of_trees(
    forest: Forest,
    divisor: int,
    X: Floats,
    *,
    background: Floats | None = None,
    share: Floats | None = None,
    goes_right: GoesRight | None = None,
) -> Floats:
    """The values of the trees' sum over `divisor`, given a background or else each node's share.

    Nothing is checked here. `goes_right` stands in for CART-routing, as another library's may.
    """
    scale = unit(forest.value[forest.feature == LEAF])
    step, phi = _steps(forest, scale), np.zeros((X.shape[1], len(X)))
    for boxes in right_boxes(
        forest,
        X if background is None else np.vstack([X, background]),
        np.ones(len(step)) if share is None else share,
        goes_right or (lambda cuts, x: x > forest.threshold[cuts, None]),
    ):
        explained = patterns(boxes.outside[..., : len(X)])
        if background is None:
            by_pattern = _against_covers(explained.outside, boxes.share)
        else:
            by_pattern = _against_background(
                explained.outside, patterns(boxes.outside[..., len(X) :])
            )
        by_row = by_pattern.reshape(-1, by_pattern.shape[2]).take(
            explained.of_row.T, 0, mode="clip"
        )
        # Each side passes its amount, times the step of its box, to its feature.
        used = np.unique(boxes.feature[boxes.feature >= 0])
        credit = (used[:, None, None] == boxes.feature) * step[boxes.node, None]
        phi[used] += credit.reshape(len(used), -1) @ by_row.reshape(len(X), -1).T
    with inputs.no_overflow("the Shapley values overflow: the leaf values of model are too large"):
        return np.asarray(phi.T / divisor * scale)


def _forest_of(trees: Booster | Sequence[Tree]) -> tuple[Forest, int]:
    """The checked trees, and what their sum is divided by."""
    forest = as_forest(trees.trees if isinstance(trees, Booster) else trees, "model")
    return forest, 1 if isinstance(trees, Booster) else len(forest)


def _trees_of(
    model: Any, X: ArrayLike, background: ArrayLike | None = None
) -> Booster | Sequence[Tree]:
    """The model as trees to add up or to average, whichever form it came in."""
    if isinstance(model, Estimator):
        if not hasattr(model, "n_features_in_"):
            raise NotFittedError(f"model is a {type(model).__name__} that is not fitted yet")
        inputs.same_columns(X, getattr(model, "feature_names_in_", None))
        inputs.same_columns(background, getattr(model, "feature_names_in_", None), "background")
        if isinstance(model, RegressionTree):
            return [model.tree_]
        return model.booster_ if isinstance(model, GradientBoosting) else model.trees_
    if isinstance(model, Mapping):
        return as_booster(model, "model") if "base" in model else [as_tree(model, "model")]
    if isinstance(model, str) or not isinstance(model, Sequence):
        raise TypeError(
            "model must be a tree, a sequence of trees, a booster or a qrf_ref estimator, "
            f"not a {type(model).__name__}"
        )
    # A booster starts with a number, a tree with a list of numbers, and a forest with a tree.
    first = next(iter(model), None)
    if isinstance(first, Real):
        return as_booster(model, "model")
    if isinstance(first, Iterable) and isinstance(next(iter(first), None), Real):
        return [as_tree(model, "model")]
    return model


def _steps(forest: Forest, scale: float) -> Floats:
    """At each right child: how far its leftmost leaf is above its parent's, in units of `scale`.

    From the tree's leftmost leaf, the steps at a row's right turns lead to the row's own leaf.
    """
    leftmost = np.where(forest.feature < 0, forest.value, 0) / scale
    step = np.zeros(len(leftmost))
    for cuts in reversed(list(forest.cuts_by_depth())):
        left, right = forest.children[cuts].T
        leftmost[cuts], step[right] = leftmost[left], leftmost[right] - leftmost[left]
    return step


def _against_background(explained: Bools, background: Patterns) -> Floats:
    """Shapley values of "inside the box" for each explained pattern: (boxes, patterns, sides).

    Mixing a row with a background row can reach the box only if no side has both outside. Then
    the a sides with only the background outside share 1/C(a+b, a) equally, and the b sides with
    only the row outside share as much in loss.
    """
    n_boxes, n_patterns, n_sides = background.outside.shape
    count = np.bincount(background.of_row.ravel(), minlength=n_boxes * n_patterns)
    share = count.reshape(n_boxes, n_patterns, 1) / background.of_row.shape[1]
    outside, others = explained.astype(np.float32), background.outside.astype(np.float32)
    a, b = ((table @ np.ones(n_sides, np.float32)).astype(np.intp) for table in (others, outside))
    # weight[box, b, background pattern] = 1/C(a+b, a), as the product of k/(a+k) for k up to b.
    k = np.arange(1, b.max() + 1)[:, None]
    weight = np.ones((n_boxes, len(k) + 1, n_patterns))
    weight[:, 1:] = np.cumprod(k / (a[:, None] + k), axis=1)

    # For each explained pattern, add up over the background: each side's gain, then the whole loss.
    amounts = np.concatenate([others * (share / a.clip(1)[..., None]), share], axis=2)
    sums = np.empty((*b.shape, n_sides + 1))
    box, by_side = np.arange(n_boxes)[:, None], others.transpose(0, 2, 1).copy()
    for part in chunks(outside.shape[1], n_boxes * n_patterns, PAIR_ENTRIES):
        pair = weight[box, b[:, part]]
        pair *= outside[:, part] @ by_side == 0
        np.matmul(pair, amounts, out=sums[:, part])
    return np.asarray(sums[..., :-1] - outside * (sums[..., -1:] / b.clip(1)[..., None]))


def _against_covers(explained: Bools, share: Floats) -> Floats:
    """The same where an unknown side j counts as its share z_j, and a known one as o_j, 1 or 0.

    Side j gets (o_j - z_j) ∫ Π (t·o_k + (1 - t)·z_k) dt, over the other sides k and t in (0, 1).
    Each factor is positive, so nothing cancels however many there are.
    """
    t, weight = _quadrature((share.shape[1] + 1) // 2)
    outside, z = explained.astype(float), share[..., None]
    if_outside = np.maximum((1 - t) * z, np.finfo(float).tiny)  # (boxes, sides, t)
    if_inside = t + if_outside
    # The product over all sides, as a sum of logarithms: (boxes, patterns, t).
    product = outside @ np.log(if_outside / if_inside)
    product += np.log(if_inside).sum(axis=1, keepdims=True)
    np.exp(product, out=product)
    gain = product @ (weight * (1 - z) / if_inside).transpose(0, 2, 1)
    loss = product @ (weight / (1 - t))  # the same for every side that is outside
    return np.asarray(np.where(explained, -loss[..., None], gain))


@cache
def _quadrature(n: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre: n points and weights on (0, 1) that integrate any degree below 2n exactly."""
    points, weights = np.polynomial.legendre.leggauss(n)
    return (points + 1) / 2, weights / 2
