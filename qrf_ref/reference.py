"""The algorithms, in the order of the specification.

1. CART   2. Bagging   3. Quantile regression forests   4. Boosting
5. Permutation importance   6. Shapley values

A name such as CART-gain is a clause of `spec/`. Models are plain data (`Tree`, `Booster`), and
randomness is an input: bag counts, permutations or a seed.

Nothing recurses. Many nodes, or many queries, go through each formula together, either as *runs*
(one list after another in a flat array, beside their sizes) or as a *stack* (one list to a line,
padded with zero weights). No sum ever crosses from one to the next, so the formulas can be read as
if there were only one.
"""

import collections
import itertools
import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qrf_ref import models
from qrf_ref.models import (
    Bagged,
    Booster,
    Cuts,
    Forest,
    Importance,
    Split,
    Tree,
    as_booster,
    as_forest,
    as_tree,
)
from qrf_ref.support import arrays, inputs, predictors
from qrf_ref.support.arrays import IN_CACHE, IN_MEMORY, Bools, Columns, Floats, Ints

SLACK = 1e-12  # NUM-steps, NUM-counts: a product this close to a step has reached it
TIE = 1e-9  # CART-ties: cuts whose scores are this close are equally good


# 1. CART ------------------------------------------------------------------------------------------
# Try every cut x[feature] <= threshold of a node's rows, take the one that lowers the sum of
# squared errors (SSE) most, and do the same on each side. A leaf predicts the mean of its rows.
# Boosting shares this code, and brings in the penalty λ (`l2`). For CART, read it as 0.

# A *mass* is a pair (Σw, Σw·y). It is held as the complex number Σw + i·Σw·y, so that one running
# sum adds up both: `.real` is the weight and `.imag` the weighted sum of targets.
Mass = NDArray[np.complex128]


def _gain(left: Mass, right: Mass) -> Floats:
    """CART-gain: parting two sides lowers the SSE by W_L·W_R / W · (ȳ_L - ȳ_R)²."""
    w_left, w_right = left.real.copy(), right.real.copy()
    gap = left.imag / w_left - right.imag / w_right
    return w_left / (w_left + w_right) * w_right * gap**2


def _midpoint(low: Floats, high: Floats) -> Floats:
    """CART-threshold: halfway, or `low` where halfway rounds up to `high`."""
    middle = low / 2 + high / 2
    return np.where(middle < high, middle, low)


def _scan(rank: Ints, mass: Mass, size: Ints, phantom: Mass, min_leaf: int) -> tuple[Floats, Ints]:
    """The gain of every cut of a stack of nodes: sort, sum from each end, apply the closed form.

    rank (nodes, features, rows), mass (nodes, rows) -> gain (nodes, features, rows - 1) and the
    sorted ranks. Cut c lies between sorted rows c and c + 1; its gain is -inf if it is not legal.
    """
    rank, order = arrays.sort_with_order(rank)
    mass = arrays.reorder(mass, order)
    mass[..., 0] += phantom[:, None]
    mass[..., -1] += phantom[:, None]

    # Summing from the right, instead of subtracting from the total, keeps a light side accurate.
    right = mass[..., ::-1].cumsum(axis=-1)[..., -2::-1]
    left = mass.cumsum(axis=-1, out=mass)[..., :-1]
    with np.errstate(invalid="ignore"):  # a side that is all padding has no mean
        gain = _gain(left, right)

    # CART-legal-cut: between distinct values, and with enough rows on each side.
    n_left = np.arange(1, rank.shape[-1])
    roomy = np.minimum(n_left, size[:, None] - n_left) >= min_leaf
    legal = (rank[..., :-1] < rank[..., 1:]) & roomy[:, None]
    gain[~legal] = -np.inf
    return gain, rank


class _Nodes(NamedTuple):
    """Nodes ready to be scanned. `row` and `mass` are runs; the rest have one entry to a node."""

    size: Ints
    row: Ints
    mass: Mass  # with y measured from the node's centre, in units of its scale
    value: Floats  # what the node predicts as a leaf
    mixed: Bools  # whether its targets differ
    scale: Floats
    sse: Floats
    phantom: Mass  # what λ adds to each side of a cut; 0 in CART
    penalty: Floats  # what λ takes from the gain of every cut; 0 in CART


def _nodes(y: Floats, row: Ints, weight: Floats, size: Ints, l2: float = 0.0) -> _Nodes:
    """Summarise each node, and centre and scale its targets (NUM-scale).

    CART-leaf-value, BST-leaf-value: value = Σwy / (Σw + λ), the weighted mean when λ = 0.
    BST-gain: λ acts as a phantom row of weight λ and target 0 on each side of the cut. The gain is
    then CART's closed form, less a penalty G²λ / ((H + λ)(H + 2λ)), where G = Σwy and H = Σw.
    """
    first, target = arrays.starts(size), y.take(row)
    least, most = np.minimum.reduceat(target, first), np.maximum.reduceat(target, first)
    total, scale = np.add.reduceat(weight, first), arrays.unit(np.maximum(-least, most))
    target /= scale.repeat(size)
    mean = (np.add.reduceat(weight * target, first) / total).clip(least / scale, most / scale)
    value = mean * scale * (total / (total + l2))

    # Measure from the heaviest row first, or the rounding of the mean could outweigh light rows.
    pivot = arrays.heaviest(target, size, weight)
    target -= pivot.repeat(size)
    centre = (np.add.reduceat(weight * target, first) - 2 * l2 * pivot) / (total + 2 * l2)
    centred, zero = target - centre.repeat(size), -pivot - centre

    mass = weight.astype(np.complex128)
    mass.imag = weight * centred
    sse = np.add.reduceat(mass.imag * centred, first) + 2 * l2 * zero**2
    phantom: Mass = l2 + 1j * l2 * zero
    penalty = l2 * (value / scale) ** 2 * ((total + l2) / (total + 2 * l2))
    return _Nodes(size, row, mass, value, least < most, scale, sse, phantom, penalty)


def _all_cuts(
    columns: Columns, nodes: _Nodes, stack: Ints, features: Ints, min_leaf: int
) -> tuple[Floats, Ints]:
    """Lay out the nodes named in `stack`, and `_scan` each along its own line of `features`."""
    size, phantom = nodes.size[stack], nodes.phantom[stack]
    entry = arrays.ranges(arrays.starts(nodes.size)[stack], size)
    row = arrays.padded(nodes.row.take(entry), size, columns.padding)
    mass = arrays.padded(nodes.mass.take(entry), size, 0)
    gain = np.empty((*features.shape, row.shape[1] - 1))
    rank = np.empty((*features.shape, row.shape[1]), np.intp)
    for part in arrays.chunks(features.shape[1], row.size, IN_CACHE // 2):
        unsorted = arrays.at(columns.rank, features[:, part, None], row[:, None])
        gain[:, part], rank[:, part] = _scan(unsorted, mass, size, phantom, min_leaf)
    return gain, rank


def _best_cuts(
    columns: Columns, nodes: _Nodes, stack: Ints, features: Ints, min_leaf: int
) -> tuple[Ints, Floats, Floats]:
    """CART-best-cut: each node's feature, threshold and scaled gain; feature -1 for no cut."""
    gain, rank = _all_cuts(columns, nodes, stack, features, min_leaf)
    best = gain.max(axis=(1, 2))

    # CART-ties: a cut scores √(gain / SSE). Of those within TIE of the best score, take the
    # first: the lowest feature, then the lowest threshold.
    root, margin = np.sqrt(np.maximum(best, 0)), TIE * np.sqrt(nodes.sse[stack])
    tied = gain >= np.maximum(root - margin, 0)[:, None, None] ** 2
    node = np.arange(len(stack))
    column, cut = np.divmod(tied.reshape(len(stack), -1).argmax(axis=1), gain.shape[-1])
    low, high = columns.values[rank[node, column, [cut, cut + 1]]]

    # CART-stopping: any legal cut will do, even at zero gain. BST-gain: unless it loses under λ.
    taken = (best >= 0) & (root + margin >= np.sqrt(nodes.penalty[stack]))
    feature = np.where(taken, features[node, column], -1)
    return feature, _midpoint(low, high), gain[node, column, cut]


def _weighted_rows(
    X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[Floats, Floats, Floats, float]:
    """CART-sample-weight: drop rows of weight zero. Gives X, y, weight / unit, and that unit."""
    X, y, weight = inputs.training_set(X, y, sample_weight)
    keep, unit = weight > 0, float(arrays.unit(weight.max()))
    return X[keep], y[keep], weight[keep] / unit, unit


def cut_gains(
    x: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None, min_samples_leaf: int = 1
) -> Cuts:
    """Every legal cut of one feature, with its gain and two means (CART-gain, CART-legal-cut).

    x, y, sample_weight (rows,) -> threshold, gain, left_value and right_value, each (cuts,).
    """
    X, y, weight, unit = _weighted_rows(inputs.vector(x, "x"), y, sample_weight)
    min_leaf = inputs.integer(min_samples_leaf, "min_samples_leaf", 1)
    order = X[:, 0].argsort(kind="stable")
    x, y, weight = X[order, 0], y[order], weight[order]
    node, only = _nodes(y, np.arange(len(y)), weight, np.array([len(y)])), np.array([0])
    gain = _all_cuts(arrays.ranked(x[:, None]), node, only, only[None], min_leaf)[0].ravel()
    cut = np.flatnonzero(gain >= 0)
    return Cuts(
        _midpoint(x[cut], x[cut + 1]),
        arrays.product(gain[cut], node.scale, node.scale, unit),
        arrays.running_mean(y, weight)[cut],
        arrays.running_mean(y[::-1], weight[::-1])[::-1][cut + 1],
    )


def best_split(
    X: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None, min_samples_leaf: int = 1
) -> Split | None:
    """The legal cut of greatest gain, or None if no cut is legal (CART-best-cut, CART-ties).

    X (rows, features); y, sample_weight (rows,) -> feature, threshold, gain and the two means.
    """
    X, y, weight, unit = _weighted_rows(X, y, sample_weight)
    min_leaf = inputs.integer(min_samples_leaf, "min_samples_leaf", 1)
    if len(y) == 1:
        return None
    node, only = _nodes(y, np.arange(len(y)), weight, np.array([len(y)])), np.array([0])
    features = np.arange(X.shape[1])[None]
    (feature,), (threshold,), gain = _best_cuts(arrays.ranked(X), node, only, features, min_leaf)
    if feature < 0:
        return None
    sides = X[:, feature] <= threshold, X[:, feature] > threshold
    left, right = (arrays.mean(y[side], weight[side]) for side in sides)
    gain = arrays.product(gain, node.scale, node.scale, unit)
    return Split(int(feature), float(threshold), gain.item(), left, right)


def _count(value: float, total: int, name: str) -> int:
    """NUM-counts: an integer is the count itself; a fraction is rounded down, but not to 0."""
    if isinstance(value, numbers.Integral):
        return inputs.integer(value, name, 1)
    return max(1, min(total, math.floor(inputs.fraction(value, name) * total * (1 + SLACK))))


def feature_count(n_features: int, max_features: float | str | None) -> int:
    """How many features a node draws (CART-feature-sampling, NUM-counts).

    `max_features` is a count, a fraction, "sqrt", "log2", or None for all of them.
    """
    n_features = inputs.integer(n_features, "n_features", 1)
    if isinstance(max_features, str):
        named = {"sqrt": math.isqrt(n_features), "log2": max(1, n_features.bit_length() - 1)}
        return named[inputs.choice(max_features, "max_features", named)]
    count = n_features if max_features is None else _count(max_features, n_features, "max_features")
    if count > n_features:
        raise ValueError(f"max_features is {count}, but there are only {n_features} features")
    return count


class _Rules(NamedTuple):
    """What limits the growth of a tree."""

    max_depth: float
    min_leaf: int
    n_drawn: int  # features drawn at a node
    l2: float = 0.0


def _choose_cuts(
    columns: Columns, nodes: _Nodes, tree: Ints, rules: _Rules, streams: list[np.random.Generator]
) -> tuple[Ints, Floats]:
    """The feature and threshold that part each node; the feature is -1 where it stays a leaf.

    CART-feature-sampling: a node shuffles the features with its own tree's random stream, and tries
    them `n_drawn` at a time until it finds a legal cut.
    """
    feature, threshold = np.full(len(tree), -1), np.zeros(len(tree))
    # CART-stopping: equal targets, or no legal cut. No gain is ever too small.
    uncut = np.flatnonzero(nodes.mixed & (nodes.size >= 2 * rules.min_leaf))
    untried = np.arange(columns.X.shape[1])[None].repeat(len(uncut), axis=0)
    for stream, own in zip(streams, arrays.groups(tree[uncut]), strict=False):
        stream.permuted(untried[own], axis=1, out=untried[own])
    while untried.size:
        drawn = np.sort(untried[:, : rules.n_drawn])
        for lines in arrays.stacks(nodes.size[uncut] * rules.n_drawn, IN_CACHE // 2):
            stack = uncut[lines]
            cuts = _best_cuts(columns, nodes, stack, drawn[lines], rules.min_leaf)
            feature[stack], threshold[stack], _ = cuts
        failed = feature[uncut] < 0
        uncut, untried = uncut[failed], untried[failed, rules.n_drawn :]
    return feature, threshold


def _grow(
    columns: Columns, y: Floats, weights: Floats, rules: _Rules, seeds: Sequence[int] = ()
) -> list[Tree]:
    """Grow one tree for each line of `weights` (trees, rows), all of them a depth at a time."""
    sampling = rules.n_drawn < columns.X.shape[1]
    streams = [np.random.default_rng(seed) for seed in seeds if sampling]
    # At first each tree is one node, which holds the rows of positive weight.
    held = np.flatnonzero(weights > 0)
    row, weight = held % len(y), weights.take(held)
    tree, size = np.arange(len(weights)), np.count_nonzero(weights > 0, axis=1)
    grown = []
    for depth in itertools.count():
        nodes = _nodes(y, row, weight, size, rules.l2)
        feature, threshold = np.full(len(size), -1), np.zeros(len(size))
        if depth < rules.max_depth:  # CART-stopping
            feature, threshold = _choose_cuts(columns, nodes, tree, rules, streams)
        grown.append((tree, feature, threshold, nodes.value))
        parted = feature >= 0
        if not parted.any():
            break

        # The rows of the k-th parted node go to nodes 2k and 2k + 1 of the next depth.
        goes_on, size = parted.repeat(size), size[parted]
        row, weight = row[goes_on], weight[goes_on]
        x = arrays.at(columns.X, row, feature[parted].repeat(size))
        child = 2 * np.arange(len(size)).repeat(size) + (x > threshold[parted].repeat(size))
        child, order = arrays.sort_with_order(child)
        row, weight = row.take(order), weight.take(order)
        tree, size = tree[parted].repeat(2), np.bincount(child)
    return models.linked(*map(np.concatenate, zip(*grown, strict=True)))


def grow_tree(
    X: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_depth: int | None = None,
    min_samples_leaf: int = 1,
    max_features: float | str | None = 1.0,
    seed: int = 0,
) -> Tree:
    """A regression tree: take the best cut, then do the same on each side (CART-stopping).

    X (rows, features); y, sample_weight (rows,). It is a forest of one, whose bag is every row.
    """
    X = inputs.matrix(X)
    return grow_forest(
        X,
        y,
        np.ones((1, len(X))),
        sample_weight=sample_weight,
        max_depth=max_depth,
        min_samples_leaf=min_samples_leaf,
        max_features=max_features,
        seed=seed,
    )[0]


def _walk(forest: Forest, roots: Ints, X: Floats) -> Ints:
    """CART-routing: from each root, a row goes left if x <= threshold. Gives (roots, rows)."""
    node = roots.repeat(len(X))
    row = np.tile(np.arange(len(X)) * X.shape[1], len(roots))  # where the row starts in flat X
    leaf, walking = np.empty_like(node), np.arange(len(node))
    while len(node):
        feature = forest.feature.take(node)
        if 2 * np.count_nonzero(feature >= 0) > len(node):
            goes_right = X.take(row + feature) > forest.threshold.take(node)
            node = forest.children.take(2 * node + goes_right)
        else:  # rows that reach a leaf step on the spot until half have, then leave together
            leaf[walking] = node
            on = np.flatnonzero(feature >= 0)
            node, row, walking = node[on], row[on], walking[on]
    return leaf.reshape(len(roots), len(X))


def _leaves(forest: Forest, X: Floats, which: slice = slice(None)) -> Ints:
    """The leaf that each row reaches in each tree, numbered through the forest: (rows, trees)."""
    roots = forest.roots[which]
    leaves = np.empty((len(X), len(roots)), np.intp)
    for rows in arrays.chunks(len(X), 8, IN_CACHE):
        for trees in arrays.chunks(len(roots), rows.stop - rows.start, IN_CACHE):
            leaves[rows, trees] = _walk(forest, roots[trees], X[rows]).T
    return leaves


def _leaves_in_chunks(forest: Forest, X: Floats) -> Iterator[tuple[slice, Ints]]:
    """`_leaves`, for as many rows at a time as fit in bounded memory."""
    for rows in arrays.chunks(len(X), len(forest), IN_MEMORY):
        yield rows, _leaves(forest, X[rows])


def apply_forest(trees: Sequence[Tree], X: ArrayLike) -> Ints:
    """The node at which each row leaves each tree (CART-routing). X -> (rows, trees)."""
    forest = as_forest(trees)
    return _leaves(forest, forest.rows(X)) - forest.roots


def apply_tree(tree: Tree, X: ArrayLike) -> Ints:
    """The leaf that each row reaches (CART-routing). X (rows, features) -> (rows,)."""
    return apply_forest([as_tree(tree)], X)[:, 0]


def predict_tree(tree: Tree, X: ArrayLike) -> Floats:
    """The value of the leaf that each row reaches (CART-prediction). X -> (rows,)."""
    return as_tree(tree).value[apply_tree(tree, X)]


def impurity_importance(
    trees: Sequence[Tree],
    X: ArrayLike,
    y: ArrayLike,
    *,
    bags: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Floats:
    """Each feature's share of the gain of all cuts on the training data (CART-importance).

    X (rows, features); bags (trees, rows); y (rows,), or (trees, rows) where each tree had its own
    targets, as in boosting -> (features,). All zeros if nothing was gained.
    """
    forest = as_forest(trees)
    X = forest.rows(X)
    shape = (len(forest), len(X))
    y = inputs.floats(y, "y")
    y = np.broadcast_to(y if y.shape == shape else inputs.vector(y, "y", len(X)), shape)
    weights = _bag_weights(np.ones(shape) if bags is None else bags, sample_weight, *shape)
    entry = np.flatnonzero(weights)
    whole = _nodes(y.ravel(), entry, weights.take(entry), np.array([len(entry)]))

    # A leaf's mass is that of its rows; any other node's is the sum of its children's.
    mass = np.zeros(len(forest.feature), np.complex128)
    np.add.at(mass, _leaves(forest, X).T.take(entry), whole.mass)
    gain = np.zeros(X.shape[1])
    for cuts in reversed(list(forest.cuts_by_depth())):
        left, right = mass[forest.children[cuts].T]
        mass[cuts] = left + right
        both = (left.real > 0) & (right.real > 0)  # a cut with an empty side gains nothing
        np.add.at(gain, forest.feature[cuts[both]], _gain(left[both], right[both]))
    return gain / gain.sum() if gain.sum() > TIE**2 * whole.sse[0] else np.zeros_like(gain)


# 2. Bagging ---------------------------------------------------------------------------------------
# Each tree is grown on its own bag of rows, drawn with replacement; the forest predicts their mean.


def bag_size(n_rows: int, max_samples: float | None) -> int:
    """How many rows a tree draws: a count, a fraction, or None for `n_rows` (BAG-size)."""
    n_rows = inputs.integer(n_rows, "n_rows", 1)
    return n_rows if max_samples is None else _count(max_samples, n_rows, "max_samples")


def bag_counts(draws: ArrayLike, n_rows: int) -> Ints:
    """How often each row was drawn (BAG-counts). draws (trees, bag size) -> (trees, rows)."""
    draws = inputs.index_table(draws, "draws", inputs.integer(n_rows, "n_rows", 1))
    inputs.table_size(len(draws) * n_rows, "the number of trees × n_rows")
    return np.array([np.bincount(bag, minlength=n_rows) for bag in draws])


def draw_bags(
    n_rows: int,
    n_estimators: int,
    *,
    max_samples: float | None = None,
    sample_weight: ArrayLike | None = None,
    seed: int = 0,
) -> Ints:
    """Counts of uniform draws, with replacement, among the rows of positive weight (BAG-draws)."""
    n_rows = inputs.integer(n_rows, "n_rows", 1)
    n_trees = inputs.n_estimators(n_estimators)
    inputs.table_size(n_trees * n_rows, "n_estimators × rows")
    rows = np.flatnonzero(inputs.sample_weight(sample_weight, n_rows))
    size = bag_size(len(rows), max_samples)
    inputs.table_size(n_trees * size, "n_estimators × max_samples")
    stream = np.random.default_rng(inputs.integer(seed, "seed"))
    return bag_counts(stream.choice(rows, (n_trees, size)), n_rows)


def _bag_weights(
    bags: ArrayLike, sample_weight: ArrayLike | None, n_trees: int | None, n_rows: int
) -> Floats:
    """BAG-growth: a row weighs its bag count times its sample weight, in a convenient unit."""
    weight = inputs.sample_weight(sample_weight, n_rows)
    weights: Floats = inputs.bags(bags, n_trees, n_rows) * (weight / arrays.unit(weight.max()))
    if not weights.any(axis=1).all():
        raise ValueError(f"bags[{weights.any(axis=1).argmin()}] holds no row of positive weight")
    return weights


def grow_forest(
    X: ArrayLike,
    y: ArrayLike,
    bags: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_depth: int | None = None,
    min_samples_leaf: int = 1,
    max_features: float | str | None = 1.0,
    seed: int | Sequence[int] = 0,
) -> Forest:
    """One tree for each bag, grown with the bag's counts as weights (BAG-growth).

    X (rows, features); bags (trees, rows). `seed`, one for all or one for each tree, drives the
    feature draws alone.
    """
    X, y, weight = inputs.training_set(X, y, sample_weight)
    weights = _bag_weights(bags, weight, None, len(X))
    n_drawn = feature_count(X.shape[1], max_features)
    rules = _Rules(*inputs.limits(max_depth, min_samples_leaf), n_drawn)
    columns, seeds = arrays.ranked(X), inputs.tree_seeds(seed, len(weights))
    trees = []
    cost = len(X) * (X.shape[1] + 16)  # a tree's working arrays, roughly
    for block in arrays.chunks(len(weights), cost, IN_MEMORY):
        trees += _grow(columns, y, weights[block], rules, seeds[block])
    return Forest(trees)


def random_forest(
    X: ArrayLike,
    y: ArrayLike,
    *,
    n_estimators: int = 100,
    max_samples: float | None = None,
    sample_weight: ArrayLike | None = None,
    max_depth: int | None = None,
    min_samples_leaf: int = 1,
    max_features: float | str | None = 1.0,
    seed: int = 0,
) -> Bagged:
    """Draw the bags, then grow a tree on each (BAG-draws, BAG-growth)."""
    X, y, weight = inputs.training_set(X, y, sample_weight)
    bags = draw_bags(len(X), n_estimators, max_samples=max_samples, sample_weight=weight, seed=seed)
    trees = grow_forest(
        X,
        y,
        bags,
        sample_weight=weight,
        max_depth=max_depth,
        min_samples_leaf=min_samples_leaf,
        max_features=max_features,
        seed=seed,
    )
    return Bagged(trees, bags)


def forest_mean(trees: Sequence[Tree], X: ArrayLike) -> Floats:
    """The mean of the trees' predictions (BAG-mean). X (rows, features) -> (rows,)."""
    forest = as_forest(trees)
    chunks = _leaves_in_chunks(forest, forest.rows(X))
    return np.concatenate([arrays.line_means(forest.value.take(leaves)) for _, leaves in chunks])


def out_of_bag_mean(trees: Sequence[Tree], X: ArrayLike, bags: ArrayLike) -> Floats:
    """For each training row, the mean of the trees that did not draw it (BAG-out-of-bag-mean).

    X (rows, features), bags (trees, rows) -> (rows,); NaN where every tree drew the row.
    """
    forest = as_forest(trees)
    X = forest.rows(X)
    unseen = inputs.bags(bags, len(forest), len(X)).T == 0
    mean = np.full(len(X), np.nan)
    for rows, leaves in _leaves_in_chunks(forest, X):
        votes = unseen[rows].sum(axis=1)
        mean[rows][votes > 0] = arrays.means(forest.value[leaves[unseen[rows]]], votes[votes > 0])
    return mean


def forest_variance(variance: float, correlation: float, n_trees: float) -> float:
    """The variance of a mean of B trees, ρσ² + (1 - ρ)σ²/B (BAG-variance). B may be infinite."""
    variance = inputs.number(variance, "variance", 0)
    correlation = inputs.number(correlation, "correlation", 0, 1)
    if not (isinstance(n_trees, float) and n_trees == math.inf):
        n_trees = inputs.number(n_trees, "n_trees", 1)
        if not n_trees.is_integer():
            raise ValueError(f"n_trees must be a whole number or infinity, not {n_trees}")
    return correlation * variance + (1 - correlation) * variance / n_trees


# 3. Quantile regression forests -------------------------------------------------------------------
# A training row weighs on a query as far as the two share leaves. Under those weights the training
# targets are the query's predicted distribution, and any quantile can be read from it.


def _inverse_cdf(y: Floats, weight: Floats, levels: Floats) -> Floats:
    """Quantiles of a stack of sorted values, none of weight zero but the padding: (lines, levels).

    QNT-inverse-cdf, NUM-steps: the first value whose cumulative weight reaches
    level·total·(1 - SLACK). QNT-end-levels: level 1 is the last value, however light.
    """
    cumulative = arrays.running_sum(weight)  # NUM-running-sum
    place = arrays.search(cumulative, cumulative[:, -1:] * (levels * (1 - SLACK)))
    if 1 in levels:
        place[:, levels == 1] = np.count_nonzero(weight, axis=1, keepdims=True) - 1
    return arrays.reorder(y, place)


def weighted_quantile(values: ArrayLike, weights: ArrayLike, quantiles: ArrayLike) -> Any:
    """The least value at which the cumulative weight reaches each level (QNT-inverse-cdf).

    values, weights (n,) -> a number for one level, or (levels,) in the order asked (QNT-levels).
    """
    values = inputs.vector(values, "values")
    weights, levels = inputs.weights(weights, "weights", len(values)), inputs.levels(quantiles)
    values, weights = values[weights > 0], weights[weights > 0]
    order = values.argsort()
    weights = np.maximum(weights / arrays.unit(weights.max()), math.ulp(0))  # scaled, never to zero
    result = _inverse_cdf(values[None, order], weights[None, order], levels.ravel())
    return result.reshape(levels.shape)[()]


class FilledForest(NamedTuple):
    """A forest whose leaves hold training rows. `member` and `weight` are runs, one to a node."""

    trees: Forest
    row: Ints  # the training rows in order of their targets
    y: Floats  # the targets in that order
    first: Ints  # where each node's run begins
    size: Ints
    member: Ints  # a place in `row` and `y`
    weight: Floats
    combine: str
    method: str


def fill_leaves(
    trees: Sequence[Tree],
    X_train: ArrayLike,
    y: ArrayLike,
    *,
    membership: ArrayLike | None = None,
    combine: str = "average",
    method: str = "inverse_cdf",
) -> FilledForest:
    """Put each training row of positive membership in the leaf that it reaches (QNT-membership).

    membership (trees, rows): all ones by default; `bags` keeps in-bag rows with their copies, and
    `bags == 0` out-of-bag rows. `combine` is "average" (QNT-average) or "pooled" (QNT-pooled);
    `method` is "inverse_cdf" or, for pooled whole copies, "linear" (QNT-linear).
    """
    forest = as_forest(trees)
    X = forest.rows(X_train, "X_train")
    y = inputs.vector(y, "y", len(X))
    membership = inputs.membership(membership, len(forest), len(X))
    inputs.quantile_convention(combine, method, membership)
    unit = 1.0 if method == "linear" else arrays.unit(membership.max())
    row = y.argsort(kind="stable")
    members, weights, sizes = [], [], []
    for tree, leaf in enumerate((_leaves(forest, X[row]) - forest.roots).T):
        weight = membership[tree, row]
        member = np.flatnonzero(weight)
        leaf, order = arrays.sort_with_order(leaf[member])
        members.append(member[order])
        weights.append(weight[members[-1]] / unit)
        sizes.append(np.bincount(leaf, minlength=forest.sizes[tree]))
    # Node -1 stands for no leaf at all, and has no members.
    size = np.append(np.concatenate(sizes), 0)
    member, weight = np.concatenate(members), np.concatenate(weights)
    first = arrays.starts(size)
    return FilledForest(forest, row, y[row], first, size, member, weight, combine, method)


def _weights(
    filled: FilledForest, leaves: Ints, without: Ints | None = None
) -> tuple[Ints, Ints, Floats]:
    """Each query's positive weights, not yet scaled to sum to 1, in order of query and target.

    leaves (queries, trees) -> query, member, weight. `without` is a member for each to leave out.
    """
    size, n = filled.size[leaves], len(filled.y)
    entry = arrays.ranges(filled.first[leaves].ravel(), size.ravel())
    member, weight, count = filled.member.take(entry), filled.weight.take(entry), size.sum(axis=1)
    if without is not None:
        weight[member == without.repeat(count)] = 0
    if filled.combine == "average":  # QNT-average: every leaf weighs 1, however many it holds
        size = size[size > 0]
        total = np.add.reduceat(weight, arrays.starts(size))
        weight /= np.where(total > 0, total, 1).repeat(size)  # QNT-empty-leaf: it adds nothing
    pair = np.arange(0, len(leaves) * n, n).repeat(count) + member
    pair, weight = arrays.sum_by_key(pair, weight, len(leaves) * n)  # the sum over the trees
    query = pair // n
    return query, pair - query * n, weight


def _linear(y: Floats, copies: Floats, levels: Floats) -> Floats:
    """QNT-linear: with their copies, N sorted values stand at 0..N - 1; read at level·(N - 1)."""
    cumulative = copies.cumsum(axis=1)
    position = (cumulative[:, -1:] - 1) * levels
    low = arrays.reorder(y, arrays.search(cumulative, np.floor(position) + 1))
    high = arrays.reorder(y, arrays.search(cumulative, np.ceil(position) + 1))
    return arrays.between(low, high, position % 1)


def _quantiles(
    filled: FilledForest, leaves: Ints, levels: Floats, without: Ints | None = None
) -> Floats:
    """Quantiles of the targets under each query's weights; NaN where no row has any weight."""
    result = np.full((len(leaves), len(levels)), np.nan)
    costs = filled.size[leaves].sum(axis=1) + len(levels) + len(filled.trees)
    for stack in arrays.stacks(costs, IN_CACHE):
        own = None if without is None else without[stack]
        query, member, weight = _weights(filled, leaves[stack], own)
        size = np.bincount(query, minlength=len(stack))
        stack, size = stack[size > 0], size[size > 0]
        y, weight = arrays.padded(filled.y[member], size, 0), arrays.padded(weight, size, 0)
        read = _linear if filled.method == "linear" else _inverse_cdf
        result[stack] = read(y, weight, levels)
    return result


def predict_weights(filled: FilledForest, X: ArrayLike) -> Floats:
    """The weight of each training row for each query (QNT-average, QNT-pooled).

    X (queries, features) -> (queries, rows). A line sums to 1, or is NaN (QNT-empty-leaf).
    """
    X = filled.trees.rows(X)
    inputs.table_size(len(X) * len(filled.y), "the number of rows in X × training rows")
    weights, leaves = np.zeros((len(X), len(filled.y))), _leaves(filled.trees, X)
    for stack in arrays.stacks(filled.size[leaves].sum(axis=1) + 1, IN_CACHE):
        query, member, weight = _weights(filled, leaves[stack])
        weights[stack[query], filled.row[member]] = weight
    with np.errstate(invalid="ignore"):
        weights /= weights.sum(axis=1, keepdims=True)
    return weights


def predict_quantiles(filled: FilledForest, X: ArrayLike, quantiles: ArrayLike) -> Floats:
    """Weighted quantiles of the training targets, under each query's weights (QNT-inverse-cdf).

    X (queries, features) -> (queries,) for one level, or (queries, levels) (QNT-levels).
    """
    X, levels = filled.trees.rows(X), inputs.levels(quantiles)
    result = np.empty((len(X), levels.size))
    for rows, leaves in _leaves_in_chunks(filled.trees, X):
        distinct, place = arrays.distinct_lines(leaves)  # the same leaves give the same answer
        result[rows] = _quantiles(filled, distinct, levels.ravel())[place]
    return result.reshape(len(X), *levels.shape)


def predict_out_of_bag(
    filled: FilledForest, X_train: ArrayLike, bags: ArrayLike, quantiles: ArrayLike
) -> Floats:
    """Quantiles for each training row from the trees that did not draw it (QNT-out-of-bag).

    The row itself is left out of its leaves. A row with no neighbour left gets NaN.
    """
    X, levels = filled.trees.rows(X_train, "X_train"), inputs.levels(quantiles)
    inputs.vector(X[:, 0], "X_train", len(filled.y))  # as many rows as filled the leaves
    drawn = inputs.bags(bags, len(filled.trees), len(X)).T > 0
    itself = filled.row.argsort()  # each training row as a member
    result = np.empty((len(X), levels.size))
    for rows, leaves in _leaves_in_chunks(filled.trees, X):
        leaves[drawn[rows]] = -1  # no leaf
        result[rows] = _quantiles(filled, leaves, levels.ravel(), itself[rows])
    return result.reshape(len(X), *levels.shape)


def leaf_weights(
    trees: Sequence[Tree],
    X_train: ArrayLike,
    X: ArrayLike,
    *,
    membership: ArrayLike | None = None,
    combine: str = "average",
) -> Floats:
    """`fill_leaves`, then `predict_weights` (QNT-membership, QNT-average, QNT-pooled)."""
    X_train, X = inputs.matching_tables(X_train, "X_train", X, "X")
    y = np.zeros(len(X_train))  # the weights do not depend on the targets
    filled = fill_leaves(trees, X_train, y, membership=membership, combine=combine)
    return predict_weights(filled, X)


def forest_quantiles(
    trees: Sequence[Tree],
    X_train: ArrayLike,
    y: ArrayLike,
    X: ArrayLike,
    quantiles: ArrayLike,
    *,
    membership: ArrayLike | None = None,
    combine: str = "average",
    method: str = "inverse_cdf",
) -> Floats:
    """`fill_leaves`, then `predict_quantiles` (QNT-inverse-cdf, QNT-linear)."""
    X_train, X = inputs.matching_tables(X_train, "X_train", X, "X")
    filled = fill_leaves(trees, X_train, y, membership=membership, combine=combine, method=method)
    return predict_quantiles(filled, X, quantiles)


def out_of_bag_quantiles(
    trees: Sequence[Tree],
    X_train: ArrayLike,
    y: ArrayLike,
    bags: ArrayLike,
    quantiles: ArrayLike,
    *,
    membership: ArrayLike | None = None,
    combine: str = "average",
    method: str = "inverse_cdf",
) -> Floats:
    """`fill_leaves`, then `predict_out_of_bag` (QNT-out-of-bag)."""
    filled = fill_leaves(trees, X_train, y, membership=membership, combine=combine, method=method)
    return predict_out_of_bag(filled, X_train, bags, quantiles)


# 4. Gradient boosting -----------------------------------------------------------------------------
# Under squared loss the negative gradient is the residual, so each round fits what is still wrong.


def boost(
    X: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    n_estimators: int = 100,
    learning_rate: float = 0.1,
    max_depth: int | None = 1,
    min_samples_leaf: int = 1,
    l2_regularization: float = 0.0,
) -> Booster:
    """Start from the mean (BST-start), then fit tree after tree to the residuals (BST-residuals).

    BST-leaf-value: a leaf adds learning_rate · G / (H + λ), with G = Σw·residual and H = Σw.
    BST-gain: a cut gains G_L²/(H_L + λ) + G_R²/(H_R + λ) - G²/(H + λ).
    """
    X, y, weight, unit = _weighted_rows(X, y, sample_weight)
    rounds = inputs.n_estimators(n_estimators)
    rate = inputs.positive(learning_rate, "learning_rate")
    l2 = inputs.number(l2_regularization, "l2_regularization", 0, unit * inputs.WEIGHT_RANGE)
    rules = _Rules(*inputs.limits(max_depth, min_samples_leaf), X.shape[1], l2 / unit)
    columns, base, trees = arrays.ranked(X), arrays.mean(y, weight), []
    with inputs.no_overflow("the residuals overflow: y or learning_rate is too large"):
        residual = y - base
        for _ in range(rounds):
            (tree,) = _grow(columns, residual, weight[None], rules)
            trees.append(tree._replace(value=rate * tree.value))
            residual = residual - trees[-1].value[_leaves(Forest([tree]), X)[:, 0]]
    return Booster(base, Forest(trees))


def stages(booster: Booster, X: ArrayLike) -> Iterator[Floats]:
    """The prediction after each round in turn: the base plus the trees so far (BST-staged)."""
    base, trees = as_booster(booster)
    forest = as_forest(trees)
    X = forest.rows(X)
    total = np.zeros(len(X))
    for rounds in arrays.chunks(len(forest), len(X), IN_CACHE):
        for step in forest.value.take(_leaves(forest, X, rounds).T):
            total += step
            yield base + total


def staged_predict(booster: Booster, X: ArrayLike) -> Floats:
    """The prediction after every round (BST-staged). X (rows, features) -> (rounds, rows)."""
    return np.array(list(stages(booster, X)))


def predict_booster(booster: Booster, X: ArrayLike) -> Floats:
    """The prediction after the last round (BST-staged). X (rows, features) -> (rows,)."""
    return collections.deque(stages(booster, X), maxlen=1).pop()


# 5. Permutation importance ------------------------------------------------------------------------
# Shuffling a column breaks its link to the target. A fixed model suffers as far as it relied on it.

Loss = Callable[[Floats, Floats], float]
LOSSES: dict[str, Loss] = {  # PRM-loss
    "mse": lambda y, predicted: float(np.mean((y - predicted) ** 2)),
    "mae": lambda y, predicted: float(np.mean(np.abs(y - predicted))),
}


def draw_permutations(
    n_rows: int, n_repeats: int, *, dates: ArrayLike | None = None, seed: int = 0
) -> Ints:
    """Uniform permutations, each row staying within its date (PRM-within-date, PRM-repeats).

    dates (rows,) -> (repeats, rows).
    """
    n_rows = inputs.integer(n_rows, "n_rows", 1)
    n_repeats = inputs.integer(n_repeats, "n_repeats", 1)
    inputs.table_size(n_repeats * n_rows, "n_repeats × rows")
    date = np.zeros(n_rows, np.intp) if dates is None else inputs.date_codes(dates, n_rows)
    stream = np.random.default_rng(inputs.integer(seed, "seed"))
    shuffled = stream.permuted(np.tile(np.arange(n_rows), (n_repeats, 1)), axis=1)
    # Grouped by date, the shuffled rows take the places of the rows in their own order.
    permutations = np.empty_like(shuffled)
    _, order = arrays.sort_with_order(date[shuffled])
    permutations[:, date.argsort(kind="stable")] = arrays.reorder(shuffled, order)
    return permutations


def permuted_predictions(
    predict: inputs.Predict, X: ArrayLike, groups: Sequence[Any] | None, permutations: Ints
) -> Iterator[Floats]:
    """Predictions for X as given, then for each group under each permutation (PRM-groups)."""
    f, table = predictors.for_shuffling(predict, X)
    groups = predictors.column_groups(groups, X, table.shape[1])
    yield f(table)
    for group in groups:
        shuffled = table.copy()
        for permutation in permutations:
            shuffled[:, group] = table[permutation[:, None], group]
            yield f(shuffled)


def permutation_importance(
    predict: inputs.Predict,
    X: ArrayLike,
    y: ArrayLike,
    *,
    groups: Sequence[Any] | None = None,
    dates: ArrayLike | None = None,
    permutations: ArrayLike | None = None,
    n_repeats: int = 5,
    loss: str | Loss = "mse",
    random_state: inputs.RandomState = None,
) -> Importance:
    """How far the loss rises when some columns are shuffled (PRM-importance).

    The columns of a group move together (PRM-groups); by default each column is a group. In repeat
    r, row i takes its values from row `permutations[r, i]`; without `permutations`, `n_repeats` are
    drawn. A column that `predict` never reads scores exactly 0 (PRM-unread).
    """
    y = inputs.vector(y, "y", predictors.shape(X)[0])
    measure = loss if callable(loss) else LOSSES[inputs.choice(loss, "loss", LOSSES)]
    if permutations is None:
        seed = inputs.seed(random_state)
        permutations = draw_permutations(len(y), n_repeats, dates=dates, seed=seed)
    permutations = inputs.permutations(permutations, len(y), dates)
    losses = []
    for predicted in permuted_predictions(predict, X, groups, permutations):
        with np.errstate(over="ignore"):
            losses.append(inputs.number(measure(y.copy(), predicted), "the loss"))
    return Importance(losses[0], np.reshape(losses[1:], (-1, len(permutations))) - losses[0])


# 6. Shapley values --------------------------------------------------------------------------------
# Reveal a row's features one by one. A feature's value is how far it moves the expected prediction,
# averaged over every order of revealing them.


def _shapley(worth: Callable[[Ints, Bools], Floats], X: Floats, background: Floats) -> Floats:
    """SHP-formula: φ_j = Σ over S without j of |S|!(p - |S| - 1)!/p! · (v(S ∪ {j}) - v(S)).

    `worth(row, known)` is v(S), for a row of X and a line of flags each. Bit j of the number S says
    whether feature j is in the coalition.
    """
    p = X.shape[1]
    coalitions, bits = np.arange(2**p), 1 << np.arange(p)
    size = np.count_nonzero([coalitions & bit > 0 for bit in bits], axis=0)
    share = np.array([1 / (p * math.comb(p - 1, known)) for known in range(p)])
    phi = np.empty(X.shape)
    for rows in arrays.chunks(len(X), 2**p, IN_MEMORY):
        v = np.empty((rows.stop - rows.start, 2**p))
        for part in arrays.chunks(v.size, background.size, IN_MEMORY // 8):
            row, S = np.divmod(np.arange(part.start, part.stop), 2**p)
            v[row, S] = worth(rows.start + row, (S[:, None] & bits) > 0)
        for j, bit in enumerate(bits):
            S = coalitions[coalitions & bit == 0]
            with inputs.no_overflow("the results of predict are too far apart for float64"):
                phi[rows, j] = (share[size[S]] * (v[:, S | bit] - v[:, S])).sum(axis=1)
    return phi


def shapley_values(predict: inputs.Predict, X: ArrayLike, background: ArrayLike) -> Floats:
    """Interventional Shapley values (SHP-interventional, SHP-axioms).

    v(S) is the mean prediction over the background rows, with the features in S set to the row's.
    X (rows, features), background (any, features) -> (rows, features).
    """
    f, X, background = predictors.for_mixing(predict, X, background)

    def worth(row: Ints, known: Bools) -> Floats:
        hybrids = np.where(known[:, None], X[row, None], background).reshape(-1, X.shape[1])
        return arrays.line_means(f(hybrids, row.repeat(len(background))).reshape(len(row), -1))

    return _shapley(worth, X, background)


def conditional_shapley_values(
    predict: inputs.Predict, X: ArrayLike, background: ArrayLike
) -> Floats:
    """Conditional Shapley values on an empirical background (SHP-conditional).

    v(S) is the mean prediction over the background rows that equal the row on S; v(all) = f(x).
    """
    f, X, background = predictors.for_mixing(predict, X, background)
    predicted = f(background, len(X) + np.arange(len(background)))

    def worth(row: Ints, known: Bools) -> Floats:
        agrees = ((X[row, None] == background) | ~known[:, None]).all(axis=2)
        whole, matches = known.all(axis=1), agrees.sum(axis=1)
        if not matches[~whole].all():
            lone = np.flatnonzero(~whole & (matches == 0))[0]
            raise ValueError(
                f"background has no row that equals row {row[lone]} of X in features "
                f"{np.flatnonzero(known[lone]).tolist()}, so their conditional mean is undefined"
            )
        v = np.empty(len(row))
        v[~whole] = arrays.means(predicted[agrees[~whole].nonzero()[1]], matches[~whole])
        v[whole] = f(X[row[whole]], row[whole]) if whole.any() else 0
        return v

    return _shapley(worth, X, background)
