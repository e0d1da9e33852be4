"""The algorithms, as the source documents derive them.

1. CART   2. Bagging   3. Quantile regression forests   4. Gradient boosting
5. Permutation importance   6. Shapley values

Each function cites its clause of `spec/`, such as CART-gain, and its section of the documents:
TREES (Tree-based models), QRF (Predicting the conditional return distribution with quantile
regression forests) or QRFR (From point forecasts to interval forecasts). Where no section is
cited, the documents are silent and the rule is our choice.

Row i has features X[i], a target y[i] and a weight w[i] ≥ 0; `sample_weight` is all ones if it is
not given. All are finite, and some weight is positive. Rows, features and nodes are counted from 0.
Wherever something is drawn at random, any generator will do. Models and results are plain records:

    Tree(feature, threshold, left, right, value)   five arrays, with an entry for each node
    Forest, a list of trees      Bagged(trees, bags)      Booster(base, trees)
    Cuts(threshold, gain, left_value, right_value)        Split(feature, and those four of one cut)

Node 0 is the root, and the others may come in any order. Every node has a value. A leaf has
LEAF = -1 for its feature and both children, and its threshold is never read.

Read every function as being about one node, one query or one row. The helpers from `support/` run
it on many at once, which is all that `...` in an index and `shape=` are for, and guard it against
rounding. In real numbers they do only what their names say:

    checked.…(…)           the same arguments as arrays and numbers, or an error if one is invalid
    checked.rows_of_…(…)   the same, less the rows of weight zero
    total(v), mean(v, w)   Σv, and Σwv / Σw
    centred(y, w)          y - mean(y, w)
    product(a, b, …)       a·b·…
    between(a, b, share)   a + share·(b - a)
    rescaled(v), unit(v)   v / u and u, for a u that keeps squares from overflowing: read u as 1

`spec/` says which arguments are valid, and how accurate sums must be where rounding would matter.
"""

import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref.models import LEAF, Bagged, Booster, Cuts, Forest, Importance, Split, Tree
from qrf_ref.support import checked
from qrf_ref.support.arithmetic import (
    Sides, between, centred, mean, means_either_side, product, rescaled, total, unit,
)
from qrf_ref.support.arrays import Bools, Floats, Ints, last
from qrf_ref.support.coalitions import coalitions_without, for_each_explained_row
from qrf_ref.support.filling import FilledForest, fill
from qrf_ref.support.growing import Growth
from qrf_ref.support.inputs import Predict, RandomState, no_overflow
from qrf_ref.support.members import Members, SumOverTrees, members_of
from qrf_ref.support.routing import Leaves, sums_by_node
from qrf_ref.support.scanning import (
    Cut, first_cut, for_each_feature, greatest, sort_and_sum_either_side, with_a_row_at_each_end,
)
from qrf_ref.support.table import Table
from qrf_ref.support.weights import ListedWeights, Weights

SLACK = 1e-12  # NUM-steps, NUM-counts: a product this close to a step has reached it
TIE = 1e-9  # CART-ties: cuts whose √(gain / SSE) are this close are equally good


# 1. CART ------------------------------------------------------------------------------------------
# Try every cut "x[feature] ≤ threshold" of a node's rows, take the one that most lowers the sum of
# squared errors, SSE = Σw(y - ȳ)², and do the same on each side. A leaf predicts ȳ = Σwy / Σw.
# A row of weight zero is treated as if it were not there (CART-sample-weight).


def _gain(W: Sides, S: Sides) -> Floats:
    """CART-gain, TREES §6.1: a cut lowers the SSE by W_L·W_R / (W_L + W_R) · (ȳ_L - ȳ_R)².

    W is Σw and S is Σwy, on the left and on the right of the cut.
    """
    return W.left / (W.left + W.right) * W.right * (S.left / W.left - S.right / W.right) ** 2


def _scan(x: Floats, y: Floats, w: Floats, min_leaf: int) -> tuple[Floats, Floats]:
    """CART-legal-cut, TREES §5, §8.1: one feature's values in order, and the gain of each cut.

    Cut c lies between sorted rows c and c + 1. It is legal if their values differ, and each side
    has at least `min_leaf` rows, light or heavy. Any other cut gets a gain of -∞.
    """
    # Sort the rows by x. Running sums of the three terms give each side of each cut n, W and S.
    x, n, W, S = sort_and_sum_either_side(x, w > 0, w, w * y)
    legal = (x[..., :-1] < x[..., 1:]) & (np.minimum(n.left, n.right) >= min_leaf)
    gain = _gain(W, S)
    gain[~legal] = -np.inf
    return x, gain


def _ties_or_beats(gain: Floats, rival: Floats | float, sse: Floats) -> Bools:
    """CART-ties: whether √gain ≥ √rival - TIE·√SSE. The margin stops rounding from deciding."""
    return gain >= np.maximum(np.sqrt(rival) - TIE * np.sqrt(sse), 0) ** 2


def _best_cut(x: Floats, y: Floats, w: Floats, min_leaf: int, needed: Floats | float = 0) -> Cut:
    """CART-best-cut, TREES §5: the legal cut of greatest gain. x is (features, rows).

    It gives the feature, and its values `low` < `high` on either side of the cut. Of the cuts that
    tie with the best it takes the first: the lowest feature, then the lowest threshold. It gives
    the feature LEAF if no cut is legal, or if the best falls short of the gain `needed`. CART needs
    no gain at all: for y = x₀ XOR x₁ no first cut gains anything, yet the next ones fit every row.
    """
    y = centred(y, w)  # this changes no gain
    sse = total(w * y**2)
    x, gain = for_each_feature(_scan, x, y, w, min_leaf)
    best = greatest(gain)
    return first_cut(x, where=_ties_or_beats(gain, best, sse) & _ties_or_beats(best, needed, sse))


def _midpoint(low: Floats, high: Floats) -> Floats:
    """CART-threshold, TREES §8.1: halfway, or `low` where halfway rounds up to `high`."""
    middle = low / 2 + high / 2
    return np.where(middle < high, middle, low)


def _goes_left(x: Floats, threshold: Floats) -> Bools:
    """CART-routing, TREES §5: x is a row's value of the node's feature. Otherwise it goes right."""
    return x <= threshold


def _grow(
    trees: Growth, max_depth: float, min_leaf: int, k: int, best_cut: Callable[..., Cut] = _best_cut
) -> Forest:
    """CART-stopping, TREES §5: cut each node, then its two children, until none can be cut.

    At first a tree is one open node of depth 0, which holds every row of positive weight. A node
    that is given no cut is a leaf. One that is cut opens two children, one level deeper. Once a
    node stops searching, it leaves the loop as by `break`, and keeps the cut that it has.
    """
    for node in trees.open_nodes():
        node.value = node.weighted_mean_of_y()  # CART-leaf-value, TREES §6.1
        node.stop_searching_if(node.depth == max_depth)
        node.stop_searching_if(node.least_y == node.greatest_y)
        node.stop_searching_if(node.n_rows < 2 * min_leaf)  # no cut could be legal
        # CART-feature-sampling, TREES §5: shuffle the features afresh and try the first k. Only if
        # they give no cut, try the next k, or what is left. `best_cut` gets the node's own x, y and
        # w, with those features in the order of their columns.
        for features in node.shuffled_features(at_a_time=k):
            cut = node.search(partial(best_cut, min_leaf=min_leaf), among=features)
            node.set_cut(cut.feature, threshold=_midpoint(cut.low, cut.high))
            node.stop_searching_if(node.feature != LEAF)
        node.open_children_if_cut(parting_rows_by=_goes_left)
    return trees.as_forest()


def _leaves(forest: Forest, X: Floats | Table) -> Leaves:
    """CART-routing, TREES §5: in each tree, a row steps from the root to child after child.

    Its leaves are where it ends. They are read in one of two ways:

        .for_each_row(answer)   calls answer(leaves) with one row's leaf in every tree, whose values
                                are forest.value[leaves]. A "numbered" row also passes its number i.
        .tree_by_tree()         yields for one tree the leaf of every row
    """
    return Leaves(forest, X, at_each_node=_goes_left)


def cut_gains(
    x: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None, min_samples_leaf: int = 1
) -> Cuts:
    """CART-gain, TREES §8.1: the threshold, gain and two means of each legal cut of one feature."""
    x, y, w = checked.rows_of_one_feature(x, y, sample_weight)
    min_leaf = checked.min_leaf(min_samples_leaf)
    x, y, w = (v[np.argsort(x, kind="stable")] for v in (x, y, w))
    _, gain = _scan(x, centred(rescaled(y), rescaled(w)), rescaled(w), min_leaf)
    legal, threshold, y_mean = gain >= 0, _midpoint(x[:-1], x[1:]), means_either_side(y, w)
    gain = product(gain, unit(y), unit(y), unit(w))  # back from the rescaled units
    return Cuts(threshold[legal], gain[legal], y_mean.left[legal], y_mean.right[legal])


def best_split(
    X: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None, min_samples_leaf: int = 1
) -> Split | None:
    """CART-best-cut, TREES P01: the best cut with its gain and two means; None if none is legal."""
    X, y, w = checked.rows_of_positive_weight(X, y, sample_weight)
    x, min_leaf = np.transpose(X), checked.min_leaf(min_samples_leaf)
    feature, low, high = _best_cut(x, rescaled(y), rescaled(w), min_leaf)
    if feature == LEAF:
        return None
    cuts = cut_gains(x[feature], y, sample_weight=w)
    c = cuts.threshold == _midpoint(low, high)
    return Split(int(feature), *(column[c].item() for column in cuts))


def _count(amount: float, n: int) -> int:
    """NUM-counts: an integer is the count itself; a float is a fraction of n, rounded down.

    The slack makes 0.7 of 90 come to 63, although in floating point the product is just under.
    """
    if isinstance(amount, numbers.Integral):
        return int(amount)
    return max(1, min(n, math.floor(amount * n * (1 + SLACK))))


def feature_count(n_features: int, max_features: float | str | None) -> int:
    """CART-feature-sampling, TREES §5: k, the number of the p features that a node draws.

    `max_features` is a count, a fraction, "sqrt", "log2", or None for all. So 1.0 is all, 1 is one.
    """
    p, amount = checked.max_features(n_features, max_features)
    if isinstance(amount, str):  # both are rounded down
        return {"sqrt": math.isqrt(p), "log2": max(1, p.bit_length() - 1)}[amount]
    return p if amount is None else _count(amount, p)


def grow_tree(
    X: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None,
    max_depth: int | None = None, min_samples_leaf: int = 1,
    max_features: float | str | None = 1.0, seed: int = 0,
) -> Tree:
    """CART-stopping, TREES §5: a regression tree, of any depth if `max_depth` is None.

    It is a forest of one, whose bag is every row.
    """
    every_row = np.ones((1, checked.n_rows(X)))
    return grow_forest(
        X, y, every_row, sample_weight=sample_weight, max_depth=max_depth,
        min_samples_leaf=min_samples_leaf, max_features=max_features, seed=seed,
    )[0]


def apply_forest(trees: Sequence[Tree], X: ArrayLike) -> Ints:
    """CART-routing, TREES §5: the number of each row's leaf in each tree, (rows, trees)."""
    return _leaves(*checked.forest_and_rows(trees, X)).node_numbers()


def apply_tree(tree: Tree, X: ArrayLike) -> Ints:
    """CART-routing, TREES §5: the number of the leaf that each row reaches."""
    return apply_forest([checked.tree(tree)], X)[:, 0]


def predict_tree(tree: Tree, X: ArrayLike) -> Floats:
    """CART-prediction, TREES §5: the value of the leaf that each row reaches."""
    return checked.tree(tree).value[apply_tree(tree, X)]


def _shares_of_gain(
    forest: Forest, X: Floats | Table, targets: Iterable[Floats], weights: Iterable[Floats]
) -> Floats:
    """CART-importance, TREES §5: add up the gains of all the cuts on each feature; scale to sum 1.

    Each tree has its own targets and weights. All shares are 0 if only rounding was gained.
    """
    gain, sse = np.zeros(X.shape[1]), 0.0
    leaves = _leaves(forest, X).tree_by_tree()
    for tree, leaf, y, w in zip(forest, leaves, targets, weights, strict=False):
        y = centred(y, w)
        W, S = sums_by_node(tree, leaf, w, w * y)  # over the rows that reach each node
        cut = (tree.feature != LEAF) & (W[tree.left] > 0) & (W[tree.right] > 0)
        L, R = tree.left[cut], tree.right[cut]
        np.add.at(gain, tree.feature[cut], _gain(Sides(W[L], W[R]), Sides(S[L], S[R])))
        sse += np.sum(w * y**2)
    return gain / gain.sum() if gain.sum() > TIE**2 * sse else np.zeros_like(gain)


def impurity_importance(
    trees: Sequence[Tree], X: ArrayLike, y: ArrayLike, *, bags: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Floats:
    """CART-importance, TREES §5: each feature's share of the gain on the training data (MDI).

    In tree b, row i weighs bags[b, i] · w[i]; `bags` is all ones if it is not given. y may be
    (trees, rows), if each tree had targets of its own.
    """
    forest, X = checked.forest_and_rows(trees, X)
    targets, bags, w = checked.targets_of_each_tree(y, bags, sample_weight, len(forest), len(X))
    return _shares_of_gain(forest, X, rescaled(targets), bags * rescaled(w))


# 2. Bagging ---------------------------------------------------------------------------------------
# Each tree is grown on its own bag of rows, drawn with replacement; the forest predicts their mean.
# bags[b, i] is the number of times that tree b drew row i.


def bag_size(n_rows: int, max_samples: float | None) -> int:
    """BAG-size, TREES §5: how many draws a bag has: a count, a fraction, or by default `n_rows`."""
    n, amount = checked.max_samples(n_rows, max_samples)
    return n if amount is None else _count(amount, n)


def bag_counts(draws: ArrayLike, n_rows: int) -> Ints:
    """BAG-counts, QRF §3: from the rows that each tree drew, how often it drew each row."""
    return np.array([np.bincount(bag, minlength=n_rows) for bag in checked.draws(draws, n_rows)])


def draw_bags(
    n_rows: int, n_estimators: int, *, max_samples: float | None = None,
    sample_weight: ArrayLike | None = None, seed: int = 0,
) -> Ints:
    """BAG-draws, QRF §3: draw uniformly, with replacement, among the rows of positive weight.

    Only those rows count towards the size of a bag.
    """
    B, w = checked.trees_and_weights(n_estimators, sample_weight, n_rows)
    rows = np.flatnonzero(w > 0)
    shape = checked.shape_of_draws(B, bag_size(len(rows), max_samples))
    return bag_counts(np.random.default_rng(checked.seed(seed)).choice(rows, shape), n_rows)


def grow_forest(
    X: ArrayLike, y: ArrayLike, bags: ArrayLike, *, sample_weight: ArrayLike | None = None,
    max_depth: int | None = None, min_samples_leaf: int = 1,
    max_features: float | str | None = 1.0, seed: int | Sequence[int] = 0,
) -> Forest:
    """BAG-growth, QRF §3: tree b is the CART tree in which row i weighs bags[b, i] · w[i].

    So a row drawn three times weighs three times as much, but is one row to `min_samples_leaf`.
    `seed`, one for all or one for each tree, drives only the shuffling of features. Even with one
    seed, the trees shuffle independently.
    """
    X, y, w = checked.training_set(X, y, sample_weight)
    weights = checked.bags_to_grow(bags, w) * rescaled(w)
    k = feature_count(X.shape[1], max_features)
    depth_limit, min_leaf = checked.limits(max_depth, min_samples_leaf)
    return _grow(Growth(X, y, weights, seed), depth_limit, min_leaf, k)


def random_forest(
    X: ArrayLike, y: ArrayLike, *, n_estimators: int = 100, max_samples: float | None = None,
    sample_weight: ArrayLike | None = None, max_depth: int | None = None,
    min_samples_leaf: int = 1, max_features: float | str | None = 1.0, seed: int = 0,
) -> Bagged:
    """BAG-draws, BAG-growth, TREES §5: draw the bags, then grow a tree on each."""
    n, w = checked.n_rows(X), sample_weight
    bags = draw_bags(n, n_estimators, max_samples=max_samples, sample_weight=w, seed=seed)
    trees = grow_forest(
        X, y, bags, sample_weight=w, max_depth=max_depth, min_samples_leaf=min_samples_leaf,
        max_features=max_features, seed=seed,
    )
    return Bagged(trees, bags)


def forest_mean(trees: Sequence[Tree], X: ArrayLike) -> Floats:
    """BAG-mean, TREES §5: the mean over the trees of the value of the row's leaf."""
    forest, X = checked.forest_and_rows(trees, X)
    return _leaves(forest, X).for_each_row(lambda leaves: mean(forest.value[leaves]))


def out_of_bag_mean(trees: Sequence[Tree], X: ArrayLike, bags: ArrayLike) -> Floats:
    """BAG-out-of-bag-mean: each training row's mean of the trees that did not draw it, or NaN."""
    forest, X = checked.forest_and_rows(trees, X)
    drew = checked.bags(bags, len(forest), len(X)).T > 0  # drew[i, b]: tree b drew row i

    def answer(leaves: Ints, i: Ints) -> Floats:
        return mean(forest.value[leaves], where=~drew[i])

    return _leaves(forest, X).for_each_numbered_row(answer)


def forest_variance(variance: float, correlation: float, n_trees: float) -> float:
    """BAG-variance, TREES §6.2: the mean of B trees has variance ρσ² + (1 - ρ)σ²/B. B may be ∞."""
    sigma2, rho, B = checked.variance_terms(variance, correlation, n_trees)
    return rho * sigma2 + (1 - rho) * sigma2 / B


# 3. Quantile regression forests -------------------------------------------------------------------
# A training row weighs on a query as far as the two share leaves. Under those weights the training
# targets are the query's predicted distribution, and any quantile can be read from it. For a query,
#
#     m[b, i] = membership[b, i] if training row i reaches the query's leaf in tree b, else 0.
#
# `membership` is (trees, rows), and all ones by default: every row counts once, in the bag or not
# (QRF §3). Give `bags` to count in-bag rows with their copies, or `bags == 0` for out-of-bag rows;
# multiply by the sample weights, if any. The trees' own values are not used. τ is a level, 0 to 1.
# Nearly all of m is zero. Each leaf keeps a list of its members, and a query reads only those.


def _weights(m: Members, combine: str) -> SumOverTrees:
    """The weight wᵢ of each training row for one query, before it is divided by Σw.

    QNT-average, QRF §3:    wᵢ = Σ_b m[b, i] / M_b, where M_b = Σᵢ m[b, i]. Trees count equally.
    QNT-pooled, QRFR §3.1:  wᵢ = Σ_b m[b, i]. A fuller leaf counts for more.
    """
    if combine == "average":
        M = m.sum_over_rows()
        m = m / np.where(M > 0, M, 1)  # QNT-empty-leaf: a leaf with no member adds nothing
    return m.sum_over_trees()


def _inverse_cdf(y: Floats, w: Weights, τ: Floats) -> Floats:
    """QNT-inverse-cdf, QRF §3: Q(τ) = min {yᵢ : wᵢ > 0 and w₀ + … + wᵢ ≥ τ·Σw}, for ascending y.

    `w.first_to_reach(a)` is the first i with wᵢ > 0 and w₀ + … + wᵢ ≥ a, or else the last with
    wᵢ > 0. So level 0 is the least value of positive weight, and level 1 the greatest, however
    light they are (QNT-end-levels). A level on a step gives the value at that step (NUM-steps).
    """
    needed = np.where(τ < 1, w.total * (τ * (1 - SLACK)), np.inf)
    return y[w.first_to_reach(needed)]


def _linear(y: Floats, copies: Weights, τ: Floats) -> Floats:
    """QNT-linear, QRFR §3.1: write out the copies of ascending y as z₀ ≤ … ≤ z_(N-1); interpolate.

    Q(τ) lies between z_⌊h⌋ and z_⌈h⌉ at h = τ·(N - 1), and z_k is the (k + 1)-th copy.
    """
    h = τ * (copies.total - 1)
    low, high = y[copies.first_to_reach(np.array([np.floor(h) + 1, np.ceil(h) + 1]))]
    return between(low, high, share=h % 1)


def _quantiles(filled: FilledForest, m: Members, τ: Floats) -> Floats:
    """QNT-empty-leaf, QRF §2: one query's quantiles, or NaN if none of its leaves has a member."""
    w = _weights(m, filled.combine)
    quantile = _linear if filled.method == "linear" else _inverse_cdf
    return np.where(w.total > 0, quantile(filled.y, w, τ), np.nan)


def weighted_quantile(values: ArrayLike, weights: ArrayLike, quantiles: ArrayLike) -> Any:
    """QNT-inverse-cdf, QRF §3: a number for one level, or one for each level asked (QNT-levels)."""
    y, w, τ = checked.weighted_values(values, weights, quantiles)
    order = np.argsort(y)
    return _inverse_cdf(y[order], ListedWeights(w[order]), τ)[()]


def fill_leaves(
    trees: Sequence[Tree], X_train: ArrayLike, y: ArrayLike, *, membership: ArrayLike | None = None,
    combine: str = "average", method: str = "inverse_cdf",
) -> FilledForest:
    """QNT-membership, QRFR §2.2: sort the training rows by y, and note which reach each leaf.

    `filled.y` is the sorted y, and `members_of(filled, leaves)` is m for a query with those leaves,
    in the same order. Arguments and results keep the caller's order of rows. `combine` is "average"
    or "pooled". `method` is "inverse_cdf", or "linear", which counts copies and so needs "pooled"
    and a membership of whole numbers.
    """
    forest, X = checked.forest_and_rows(trees, X_train, "X_train")
    y, membership = checked.members(y, membership, combine, method, len(forest), len(X))
    return fill(forest, _leaves(forest, X).tree_by_tree(), y, membership, combine, method)


def predict_weights(filled: FilledForest, X: ArrayLike) -> Floats:
    """QNT-average, QRF §3: (queries, training rows) weights. A line sums to 1, or is all NaN."""

    def answer(leaves: Ints) -> Floats:
        w = _weights(members_of(filled, leaves), filled.combine).by_training_row()
        return w / np.where(total(w) > 0, total(w), np.nan)

    X = checked.queries_to_weigh(filled, X)
    return _leaves(filled.trees, X).for_each_row(answer, shape=filled.y.shape)


def predict_quantiles(filled: FilledForest, X: ArrayLike, quantiles: ArrayLike) -> Floats:
    """QNT-levels, QRF §3: (queries, levels) quantiles, or (queries,) if one number was given."""
    X, τ = checked.queries(filled, X), checked.levels(quantiles)

    def answer(leaves: Ints) -> Floats:
        return _quantiles(filled, members_of(filled, leaves), τ)

    return _leaves(filled.trees, X).for_each_distinct_row(answer, shape=τ.shape)


def predict_out_of_bag(
    filled: FilledForest, X_train: ArrayLike, bags: ArrayLike, quantiles: ArrayLike
) -> Floats:
    """QNT-out-of-bag: query each row i that filled the leaves as if the forest had never seen it.

    Before anything is summed, set m[b, :] = 0 in each tree that drew the row, and m[:, i] = 0.
    """
    X, τ = checked.training_rows(filled, X_train), checked.levels(quantiles)
    drew = checked.bags(bags, len(filled.trees), len(X)).T > 0  # drew[i, b]: tree b drew row i

    def answer(leaves: Ints, i: Ints) -> Floats:
        m = members_of(filled, leaves).without_trees(drew[i]).without_row(i)
        return _quantiles(filled, m, τ)

    return _leaves(filled.trees, X).for_each_numbered_row(answer, shape=τ.shape)


def leaf_weights(
    trees: Sequence[Tree], X_train: ArrayLike, X: ArrayLike, *, membership: ArrayLike | None = None,
    combine: str = "average",
) -> Floats:
    """QNT-average, QNT-pooled, QRF §3: `fill_leaves`, then `predict_weights`."""
    X_train, X = checked.training_rows_and_queries(X_train, X)
    y = np.zeros(len(X_train))  # the weights do not depend on the targets
    filled = fill_leaves(trees, X_train, y, membership=membership, combine=combine)
    return predict_weights(filled, X)


def forest_quantiles(
    trees: Sequence[Tree], X_train: ArrayLike, y: ArrayLike, X: ArrayLike, quantiles: ArrayLike, *,
    membership: ArrayLike | None = None, combine: str = "average", method: str = "inverse_cdf",
) -> Floats:
    """QNT-inverse-cdf, QNT-linear, QRF §3: `fill_leaves`, then `predict_quantiles`."""
    X_train, X = checked.training_rows_and_queries(X_train, X)
    filled = fill_leaves(trees, X_train, y, membership=membership, combine=combine, method=method)
    return predict_quantiles(filled, X, quantiles)


def out_of_bag_quantiles(
    trees: Sequence[Tree], X_train: ArrayLike, y: ArrayLike, bags: ArrayLike, quantiles: ArrayLike,
    *, membership: ArrayLike | None = None, combine: str = "average", method: str = "inverse_cdf",
) -> Floats:
    """QNT-out-of-bag: `fill_leaves`, then `predict_out_of_bag`."""
    filled = fill_leaves(trees, X_train, y, membership=membership, combine=combine, method=method)
    return predict_out_of_bag(filled, X_train, bags, quantiles)


# 4. Gradient boosting -----------------------------------------------------------------------------
# Under the loss ½(y - F)² the negative gradient is the residual r = y - F, so each round fits a
# small tree to what is still wrong. A penalty λ·value² on each leaf shrinks the values, and makes
# some cuts not worth taking. Over a node's rows, G = Σwr and H = Σw. (TREES sums gradients, so its
# G has the other sign.)


def _penalised_cut(x: Floats, r: Floats, w: Floats, min_leaf: int, λ: float) -> Cut:
    """BST-gain: the legal cut of greatest gain, or none if that is negative. Here

        gain = G_L²/(H_L + λ) + G_R²/(H_R + λ) - G²/(H + λ).

    Those terms can nearly cancel, so an equal form is used. Give each side of the cut one more
    row, of residual 0 and weight λ. Then the gain is CART's on the longer sides, less a penalty
    that is the same for every cut: G²λ / ((H + λ)(H + 2λ)). CART's margin for ties applies, with
    the two rows counted in the SSE, so a best gain of zero is taken.
    """
    G, H = total(w * r), total(w)
    penalty = G / (H + λ) * G * (λ / (H + 2 * λ))
    x, r, w = with_a_row_at_each_end(x, r, w, target=0, weight=λ)  # one below all x, one above
    return _best_cut(x, r, w, min_leaf + 1, needed=penalty)  # + 1, as those rows do not count


def _penalised_values(tree: Tree, leaf: Ints, r: Floats, w: Floats, λ: float) -> Floats:
    """BST-leaf-value, TREES §6.3: G / (H + λ), the value that minimises Σw(r - v)² + λv²."""
    G, H = sums_by_node(tree, leaf, w * rescaled(r), w)  # over the rows that reach each node
    return product(G / (H + λ), unit(r))


def boost(
    X: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None, n_estimators: int = 100,
    learning_rate: float = 0.1, max_depth: int | None = 1, min_samples_leaf: int = 1,
    l2_regularization: float = 0.0,
) -> Booster:
    """BST-start, BST-residuals, TREES §6.3: F₀ = ȳ, then Fₘ = Fₘ₋₁ + ν·hₘ, where tree hₘ fits r.

    The booster holds F₀ and the trees ν·hₘ, where ν is the learning rate. With λ = 0, hₘ is the
    CART tree of the residuals r = y - Fₘ₋₁. With λ > 0 only its choice of cut and its values
    differ. Every round uses every row and feature, and adds a tree even if it is a single leaf.
    """
    X, y, w = checked.rows_of_positive_weight(X, y, sample_weight)
    rounds, nu, λ = checked.boosting(n_estimators, learning_rate, l2_regularization, w)
    depth_limit, min_leaf = checked.limits(max_depth, min_samples_leaf)
    w, λ = rescaled(w), λ / unit(w)
    best_cut = partial(_penalised_cut, λ=λ) if λ > 0 else _best_cut
    base, trees = float(mean(y, w)), []
    with no_overflow("the residuals overflow: y or learning_rate is too large"):
        r = y - base
        for _ in range(rounds):
            one_tree = _grow(Growth(X, r, w), depth_limit, min_leaf, X.shape[1], best_cut)
            h, leaf = one_tree[0], next(_leaves(one_tree, X).tree_by_tree())  # row i is in leaf[i]
            value = _penalised_values(h, leaf, r, w, λ) if λ > 0 else h.value
            trees.append(h._replace(value=nu * value))
            r = r - nu * value[leaf]
    return Booster(base, Forest(trees, X.feature_names))


def stages(booster: Booster, X: ArrayLike) -> Iterator[Floats]:
    """BST-staged, TREES §6.3: F₁, F₂, … in turn, where Fₘ is the base plus the first m trees."""
    base, forest, X = checked.booster_and_rows(booster, X)
    so_far = np.zeros(len(X))
    for step in _leaves(forest, X).values_tree_by_tree():
        so_far += step
        yield base + so_far


def staged_predict(booster: Booster, X: ArrayLike) -> Floats:
    """BST-staged, TREES §6.4: the prediction after every round, (rounds, rows)."""
    return np.array(list(stages(booster, X)))


def predict_booster(booster: Booster, X: ArrayLike) -> Floats:
    """BST-staged, TREES §6.3: the prediction after the last round."""
    return last(stages(booster, X))


def booster_importance(
    booster: Booster, X: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> Floats:
    """CART-importance, TREES §5: as for a forest, with y - Fₘ₋₁ as the targets of round m."""
    X, y, w = checked.rows_of_positive_weight(X, y, sample_weight)
    base, forest, _ = checked.booster_and_rows(booster, X)
    predictions = chain([np.full(len(y), base)], stages(booster, X))  # F₀, F₁, …
    one = unit([y, predict_booster(booster, X)])
    return _shares_of_gain(forest, X, ((y - F) / one for F in predictions), repeat(rescaled(w)))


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
    """PRM-within-date, TREES §5: (repeats, rows) uniform permutations that keep each row's date.

    Without `dates`, all rows share one date.
    """
    n, repeats, date = checked.permutations_to_draw(n_rows, n_repeats, dates)
    stream = np.random.default_rng(checked.seed(seed))
    permutations = stream.permuted(np.tile(np.arange(n), (repeats, 1)), axis=1)
    # The rows of each date, in their shuffled order, take that date's places.
    by_date = np.take_along_axis(permutations, np.argsort(date[permutations], kind="stable"), 1)
    permutations[:, np.argsort(date, kind="stable")] = by_date
    return permutations


def permuted_predictions(
    predict: Predict, X: ArrayLike, groups: Sequence[Any] | None, permutations: Ints
) -> Iterator[Floats]:
    """PRM-groups, TREES §5: f(X), then f(X′) for each group of columns and each permutation π.

    In X′, row i takes the group's columns from row π[i], and keeps the others. By default each
    column is a group.
    """
    f, X, groups = checked.model_to_shuffle(predict, X, groups)
    yield f(X)
    for group in groups:
        shuffled = X.copy()
        for permutation in permutations:
            shuffled[:, group] = X[np.ix_(permutation, group)]
            yield f(shuffled)


def permutation_importance(
    predict: Predict, X: ArrayLike, y: ArrayLike, *, groups: Sequence[Any] | None = None,
    dates: ArrayLike | None = None, permutations: ArrayLike | None = None, n_repeats: int = 5,
    loss: str | Loss = "mse", random_state: RandomState = None,
) -> Importance:
    """PRM-importance, TREES §5: loss(y, f(X′)) - loss(y, f(X)), for each group and each repeat.

    Each permutation is a repeat (PRM-repeats); if none is given, `n_repeats` are drawn. A column
    that `predict` never reads scores exactly 0 (PRM-unread).
    """
    y, loss = checked.targets_of(X, y), checked.loss(loss, LOSSES)
    if permutations is None:
        seed = checked.seed_from(random_state)
        permutations = draw_permutations(len(y), n_repeats, dates=dates, seed=seed)
    permutations = checked.permutations(permutations, len(y), dates)
    predictions = permuted_predictions(predict, X, groups, permutations)
    baseline, *losses = (loss(y, predicted) for predicted in predictions)
    return Importance(baseline, np.reshape(losses, (-1, len(permutations))) - baseline)


# 6. Shapley values --------------------------------------------------------------------------------
# Reveal a row's p features one by one. A feature's value is how far it moves the expected
# prediction, averaged over every order of revealing them. v(S) is that expectation when the set S
# is known. Each function takes X (rows, p) and a background (any, p), and gives (rows, p). It works
# out v for row i and every one of the 2ᵖ sets, given as p flags `in_S`, then applies the formula.


def _shapley(v: Floats, p: int) -> Floats:
    """SHP-formula, TREES §6.6: φ_j = Σ |S|!(p - |S| - 1)!/p! · (v(S ∪ {j}) - v(S)), over S ∌ j."""
    factorial = math.factorial
    share = np.array([factorial(s) * factorial(p - s - 1) / factorial(p) for s in range(p)])
    phi = []
    with no_overflow("the results of predict are too far apart for float64"):
        for j in range(p):
            S, S_and_j, size_of_S = coalitions_without(j, p)
            phi.append(total(share[size_of_S] * (v[..., S_and_j] - v[..., S])))
    return np.concatenate(phi, axis=-1)


def shapley_values(predict: Predict, X: ArrayLike, background: ArrayLike) -> Floats:
    """SHP-interventional, TREES §5: v(S) = E f(x_S, X_rest), with the rest from the background.

    That is the mean prediction over the background rows, once their features in S are set to the
    row's. The values of a row add up to its prediction less the background's mean (SHP-axioms).
    """
    f, X, background = checked.model_to_explain(predict, X, background)

    def v(i: Ints, in_S: Bools) -> Floats:
        return mean(f(np.where(in_S, X[i], background), labelled_as=i))  # a data frame's index

    return for_each_explained_row(_shapley, v, X, background)


def conditional_shapley_values(predict: Predict, X: ArrayLike, background: ArrayLike) -> Floats:
    """SHP-conditional, TREES §5: v(S) = E[f(X) | X_S = x_S], under the background's distribution.

    That is the mean prediction of the background rows that equal the row on S, and it is an error
    if there are none. When every feature is known, v is the row's own prediction.
    """
    f, X, background = checked.model_to_explain(predict, X, background)
    f_x, f_background = f(X), f(background)

    def v(i: Ints, in_S: Bools) -> Floats:
        agrees = ((background == X[i]) | ~in_S).all(axis=-1)
        worth = np.where(in_S.all(axis=-1), f_x[i], mean(f_background, where=agrees)[..., None])
        return checked.conditional_mean(worth, i, in_S)

    return for_each_explained_row(_shapley, v, X, background)
