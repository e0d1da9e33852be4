"""Interventional Shapley values of tree models, in polynomial time (SHP-trees).

A tree is a constant plus, for each cut, a step times "the row is inside the box of the cut's right
child", and Shapley values add. For one box, a row matters only through its *pattern*: the sides on
which it is outside. So each distinct pattern of the explained rows is paired with each of the
background's.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qrf_ref.estimators import (
    GradientBoosting,
    NotFittedError,
    QuantileRegressionForest,
    RegressionTree,
)
from qrf_ref.models import Booster, Forest, Tree, as_booster, as_forest, as_tree
from qrf_ref.support import inputs
from qrf_ref.support.arithmetic import unit
from qrf_ref.support.arrays import IN_MEMORY, Floats, Ints, chunks, padded, stacks

SIDE_ENTRIES = 2**17  # (box, side, row) entries that are worked on at once
PAIR_ENTRIES = 2**16  # (box, pattern, background pattern) entries, likewise
LEAST_ROWS = 256  # fewer rows count as this many, which caps the boxes in a stack


class _Boxes(NamedTuple):
    """A row reaches a node if low < x[feature] <= high on each side. Shape: (boxes, sides)."""

    node: Ints
    feature: Ints
    low: Floats
    high: Floats


class _Patterns(NamedTuple):
    """For each box, the distinct patterns of some rows, padded to one number with repeats."""

    outside: NDArray[np.float32]  # (boxes, patterns, sides): 1 if outside the box, else 0
    of_row: Ints  # (boxes, rows): each row's pattern, counted through the whole stack


def tree_shapley_values(model: Any, X: ArrayLike, background: ArrayLike) -> Floats:
    """The numbers that `shapley_values` gives, for any number of features (SHP-trees).

    `model` is a tree, a sequence of trees (their mean is explained), a booster, or a fitted
    estimator of this package. The result has shape (rows of X, features).
    """
    trees = _trees_of(model, X, background)
    forest = as_forest(trees.trees if isinstance(trees, Booster) else trees, "model")
    X, background = inputs.explained_rows(X, background)
    forest.rows(X, "X", getattr(model, "n_features_in_", None))

    scale = unit(forest.value[forest.feature < 0])
    step = _steps(forest, scale)
    columns, background_columns = X.T.copy(), background.T.copy()
    phi = np.zeros(columns.shape)
    for boxes in _boxes(forest, len(X) + len(background)):
        explained = _patterns(boxes, columns)
        by_pattern = _box_values(explained.outside, _patterns(boxes, background_columns))
        by_row = by_pattern.reshape(-1, by_pattern.shape[2]).take(explained.of_row.T, axis=0)
        # Each side passes its amount, times the step of its box, to its feature.
        used = np.unique(boxes.feature)
        credit = (used[:, None, None] == boxes.feature) * step[boxes.node, None]
        phi[used] += credit.reshape(len(used), -1) @ by_row.reshape(len(X), -1).T
    with inputs.no_overflow("the Shapley values overflow: the leaf values of model are too large"):
        return np.asarray(phi.T / (1 if isinstance(trees, Booster) else len(forest)) * scale)


def _trees_of(model: Any, X: ArrayLike, background: ArrayLike) -> Booster | Sequence[Tree]:
    """The model as trees to add up or to average, whichever form it came in."""
    if isinstance(model, RegressionTree | QuantileRegressionForest | GradientBoosting):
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


def _boxes(forest: Forest, n_rows: int) -> Iterator[_Boxes]:
    """The box of every right child, in stacks of boxes with a like number of sides."""
    parent = np.full(len(forest.feature), -1)
    depth = np.zeros(len(parent), np.intp)
    for cuts in forest.cuts_by_depth():
        parent[forest.children[cuts]] = cuts[:, None]
        depth[forest.children[cuts]] = depth[cuts, None] + 1
    right_children = forest.children[forest.feature >= 0, 1]
    for places in stacks(depth[right_children], IN_MEMORY // 8):
        block = right_children[places]
        path = [block]
        for _ in range(depth[block[0]] - 1):  # climb to the root; a shorter path repeats its end
            above = parent[path[-1]]
            path.append(np.where(parent[above] < 0, path[-1], above))
        node = np.column_stack(path)
        node = np.take_along_axis(node, forest.feature[parent[node]].argsort(axis=1), axis=1)
        feature, threshold = forest.feature[parent[node]], forest.threshold[parent[node]]
        went_left = forest.children[parent[node], 0] == node

        # All the cuts of one feature make a single side, so that the feature is one player.
        opens = np.diff(feature, axis=1, prepend=-1) != 0
        first, sides = np.flatnonzero(opens), opens.sum(axis=1)
        low = np.maximum.reduceat(np.where(went_left, -np.inf, threshold).ravel(), first)
        high = np.minimum.reduceat(np.where(went_left, threshold, np.inf).ravel(), first)
        fields = (feature[opens], 0), (low, -np.inf), (high, np.inf)
        tables = [padded(runs, sides, fill) for runs, fill in fields]
        for stack in stacks(sides * max(n_rows, LEAST_ROWS), SIDE_ENTRIES):
            yield _Boxes(block[stack], *(table[stack, : sides[stack[0]]] for table in tables))


def _patterns(boxes: _Boxes, columns: Floats) -> _Patterns:
    """Group the rows, given as (features, rows), by the sides of each box that they are outside."""
    x = columns[boxes.feature]
    outside = (x <= boxes.low[..., None]) | (x > boxes.high[..., None])
    n_boxes, n_sides, n_rows = outside.shape
    box = np.arange(n_boxes)[:, None]
    # A row's label gains one bit for each side. Renumbering the labels that occur keeps them
    # small, however many sides there are.
    label, n_labels = np.zeros((n_boxes, n_rows), np.int32), 1
    for side in range(n_sides):
        label += label + outside[:, side]
        n_labels *= 2
        if n_labels > 2 * n_rows or side == n_sides - 1:
            place = label + box * n_labels
            a_row_with = np.full((n_boxes, n_labels), -1)
            a_row_with.ravel()[place] = np.arange(n_rows)
            seen = (a_row_with >= 0).cumsum(axis=1, dtype=np.int32)
            label, n_labels = (seen - 1).take(place), int(seen.max())
    examples = padded(a_row_with[a_row_with >= 0], seen[:, -1].astype(np.intp), 0)
    return _Patterns(outside[box, :, examples].astype(np.float32), label + box * n_labels)


def _box_values(outside: NDArray[np.float32], background: _Patterns) -> Floats:
    """Shapley values of "inside the box" for each explained pattern: (boxes, patterns, sides).

    Mixing a row with a background row can reach the box only if no side has both outside. Then
    the a sides with only the background outside share 1/C(a+b, a) equally, and the b sides with
    only the row outside share as much in loss.
    """
    n_boxes, n_patterns, n_sides = background.outside.shape
    count = np.bincount(background.of_row.ravel(), minlength=n_boxes * n_patterns)
    share = count.reshape(n_boxes, n_patterns, 1) / background.of_row.shape[1]
    a, b = (
        (table @ np.ones(n_sides, np.float32)).astype(np.intp)
        for table in (background.outside, outside)
    )
    # weight[box, b, background pattern] = 1/C(a+b, a), as the product of k/(a+k) for k up to b.
    k = np.arange(1, b.max() + 1)[:, None]
    weight = np.ones((n_boxes, len(k) + 1, n_patterns))
    weight[:, 1:] = np.cumprod(k / (a[:, None] + k), axis=1)

    # For each explained pattern, add up over the background: each side's gain, then the whole loss.
    amounts = np.concatenate([background.outside * (share / a.clip(1)[..., None]), share], axis=2)
    sums = np.empty((*b.shape, n_sides + 1))
    box, by_side = np.arange(n_boxes)[:, None], background.outside.transpose(0, 2, 1).copy()
    for part in chunks(outside.shape[1], n_boxes * n_patterns, PAIR_ENTRIES):
        pair = weight[box, b[:, part]]
        pair *= outside[:, part] @ by_side == 0
        np.matmul(pair, amounts, out=sums[:, part])
    return np.asarray(sums[..., :-1] - outside * (sums[..., -1:] / b.clip(1)[..., None]))
