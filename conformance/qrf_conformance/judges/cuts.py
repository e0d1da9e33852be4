"""The stages of judging how trees were grown. Each takes a `Growth` and can be called alone."""

from typing import Any

import numpy as np

from qrf_conformance.core.arrays import Flags, Floats
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.standard import TIE
from qrf_conformance.judges.growth import Growth


def _scaled(values: Floats, exponent: Floats) -> Floats:
    return np.asarray(np.ldexp(values, exponent.astype(np.int32)))


@np.errstate(all="ignore")
def in_gain_units(growth: Growth, values: Floats) -> Floats:
    """One gain per node, from the node's own units to the data's; inf if too large."""
    return _scaled(values, 2 * growth.summary.target_exponent + growth.summary.weight_exponent)


def _largest(growth: Growth) -> Floats:
    """The largest |target| in each node, in its own units."""
    return np.maximum(-growth.summary.least, growth.summary.greatest)


def _of(growth: Growth, values: Floats, relatives: Any) -> Floats:
    """A figure in target units of each node's relative, brought to the node's own units."""
    exponent = growth.summary.target_exponent
    return _scaled(values[relatives], exponent[relatives] - exponent)


def _noise(growth: Growth) -> Floats:
    """How far the grower's targets may be from ours, in each node's units."""
    own = _scaled(growth.noise, -growth.summary.target_exponent)
    return np.asarray(own + growth.rules.accuracy * _largest(growth))


@np.errstate(all="ignore")
def gain_rounding(growth: Growth) -> Floats:
    """How far rounding may move a gain at each node, in the node's units."""
    summary, n, u = growth.summary, growth.size, growth.standard.roundoff
    if growth.standard.strict:
        return np.asarray(8 * (n * u + growth.rules.accuracy) * summary.sse)
    # Core allows sums that are not centred, or centred once for the whole tree. A light side
    # found as total − left inherits the error of the whole node's weight.
    centre = _of(growth, summary.mean, growth.nodes.roots[growth.nodes.tree])
    squares = summary.squares + summary.weight * centre * (centre - 2 * summary.mean)
    squares = np.maximum(summary.squares, squares)
    bound = np.maximum(n * squares, summary.weight * _largest(growth) ** 2)
    return np.asarray(8 * (u * bound + growth.rules.accuracy * squares))


@np.errstate(all="ignore")
def gain_tolerance(growth: Growth) -> Floats:
    """The difference between two gains that a tie, rounding or noisy targets can explain."""
    sse = growth.summary.sse
    # √gain is the length of a projection of the targets, so noise moves it by at most `drift`.
    drift = _noise(growth) * np.sqrt(growth.summary.weight)
    return np.asarray(2 * TIE * sse + gain_rounding(growth) + 4 * drift * (np.sqrt(sse) + drift))


@np.errstate(all="ignore")
def value_tolerance(growth: Growth) -> Floats:
    """How far rounding may move each node's mean, in the data's units."""
    summary, parent, u = growth.summary, growth.parent, growth.standard.roundoff
    largest = _scaled(_largest(growth), summary.target_exponent)
    error = 2 * (growth.size[parent] + 4) * u * largest[parent]
    if not growth.standard.strict:  # the sums may be the parent's minus the sibling's
        share = summary.weight[parent] / summary.weight
        error *= _scaled(share, summary.weight_exponent[parent] - summary.weight_exponent)
    whole = largest[growth.nodes.roots[growth.nodes.tree]]
    return np.asarray(error + 4 * (u + growth.rules.accuracy) * whole + growth.noise)


def _gain(growth: Growth, node: int, separation: float) -> float:
    return float(in_gain_units(growth, separation - growth.summary.penalty)[node])


def _own_cut(growth: Growth, node: int) -> dict[str, float]:
    return {
        "feature": int(growth.nodes.feature[node]),
        "threshold": float(growth.nodes.threshold[node]),
        "gain": _gain(growth, node, growth.summary.separation[node]),
    }


def best_cut(growth: Growth, node: int, feature: int | None = None) -> dict[str, float]:
    """A node's best cut, of one feature or of all, for a report."""
    best = growth.scan.best[node]
    feature = int(best.argmax()) if feature is None else feature
    threshold = float(growth.scan.threshold[node, feature])
    return {"feature": feature, "threshold": threshold, "gain": _gain(growth, node, best[feature])}


def _drawn(growth: Growth) -> int:
    return min(growth.rules.features_drawn or growth.X.shape[1], int(growth.X.shape[1]))


def _gain_clause(growth: Growth, otherwise: str) -> str:
    return "BST-gain" if growth.rules.l2_regularization else otherwise


def assert_legal_cuts(growth: Growth) -> None:
    """Each side of each cut holds a row, and as much as the leaf floor asks (CART-legal-cut)."""
    rules, nodes, count = growth.rules, growth.nodes, growth.summary.counted
    slack = growth.floor_slack if rules.floor_counts == "weight" else 0.0
    small = (growth.size == 0) | (count < rules.min_samples_leaf * (1 - slack))
    node = growth.first(growth.inner & (small[nodes.left] | small[nodes.right]))
    if node is not None:
        raise growth.fault(
            node,
            "CART-legal-cut",
            f"the cut x[{nodes.feature[node]}] {rules.routing.comparison} "
            f"{float(nodes.threshold[node])!r} leaves too little on one side",
            expected=f"{rules.floor_counts} of at least {rules.min_samples_leaf} on each side",
            actual=[float(count[nodes.left[node]]), float(count[nodes.right[node]])],
        )


def midpoints(growth: Growth, below: Floats, above: Floats) -> tuple[Floats, Floats]:
    """The thresholds between neighbouring values, and how far rounding may move them."""
    middle = below / 2 + above / 2
    u = max(growth.standard.feature_roundoff, growth.rules.accuracy)
    return np.where(middle < above, middle, below), 4 * u * np.maximum(np.abs(below), np.abs(above))


@np.errstate(all="ignore")
def assert_midpoints(growth: Growth) -> None:
    """Each threshold is midway between the node's values on either side (CART-threshold)."""
    below, above, threshold = growth.summary.below, growth.summary.above, growth.nodes.threshold
    middle, tolerance = midpoints(growth, below, above)
    node = growth.first(growth.inner & (np.abs(threshold - middle) > tolerance))
    if node is not None:
        message = f"the threshold is not midway from {float(below[node])} to {float(above[node])}"
        expected, actual = float(middle[node]), float(threshold[node])
        raise growth.fault(node, "CART-threshold", message, expected=expected, actual=actual)


def assert_optimal_cuts(growth: Growth) -> None:
    """Each cut is the best of its feature, and of some draw of features (CART-best-cut)."""
    best, feature, drawn = growth.scan.best, growth.nodes.feature, _drawn(growth)
    better = best > (growth.summary.separation + gain_tolerance(growth))[:, None]
    own = better[np.arange(len(best)), feature]
    node = growth.first(growth.inner & (own | (better.sum(axis=1) > best.shape[1] - drawn)))
    if node is None:
        return
    clause, message = _gain_clause(growth, "CART-best-cut"), "another legal cut gains more"
    sampled = drawn < best.shape[1]
    if sampled and not own[node]:
        clause = "CART-feature-sampling"
        message = f"every draw of {drawn} features that holds this one has a better cut"
    rival = best_cut(growth, node, int(feature[node]) if sampled and own[node] else None)
    raise growth.fault(node, clause, message, expected=rival, actual=_own_cut(growth, node))


@np.errstate(all="ignore")
def assert_canonical_ties(growth: Growth) -> None:
    """Of tied cuts, the lowest feature and threshold is taken (CART-ties). Strict level only."""
    if not growth.standard.strict:
        return
    summary, scan, feature = growth.summary, growth.scan, growth.nodes.feature
    features = np.arange(scan.best.shape[1])
    # Of the features drawn, only the node's own is known.
    seen = (features == feature[:, None]) | (_drawn(growth) == len(features))
    best = np.where(seen, scan.best, -np.inf)
    lower = np.where(features < feature[:, None], best, -np.inf).max(axis=1)
    length = np.sqrt(summary.sse)
    doubt = 8 * (growth.size + 4) * growth.standard.roundoff * length
    doubt += 4 * _noise(growth) * np.sqrt(summary.weight)
    bar = np.sqrt(best.max(axis=1)) - TIE * length
    passed_over = np.sqrt(np.maximum(lower, scan.earlier)) >= bar + doubt
    untied = np.sqrt(summary.separation) < bar - doubt
    node = growth.first(growth.inner & (passed_over | untied))
    if node is not None:
        message = "a cut of a lower feature or threshold ties with the best"
        if untied[node]:
            message = f"the cut's score is more than {TIE} below the best, so it is no tie"
        raise growth.fault(node, "CART-ties", message, actual=_own_cut(growth, node))


@np.errstate(all="ignore")
def _least_separation(growth: Growth) -> Floats:
    """What a cut must reach to be worth taking."""
    summary, nodes, given = growth.summary, growth.nodes, growth.rules.min_gain
    least = np.broadcast_to(0.0 if given is None else given, len(nodes.roots))[nodes.tree]
    return summary.penalty + _scaled(least, -2 * summary.target_exponent - summary.weight_exponent)


def assert_limits(growth: Growth) -> None:
    """No node was split that had to stay a leaf (CART-stopping, BST-gain)."""
    summary, rules = growth.summary, growth.rules
    equal = (summary.least == summary.greatest) & (growth.noise == 0) & rules.equal_targets_stop
    loses = summary.separation + gain_tolerance(growth) < _least_separation(growth)
    for wrong, clause, message in (
        (~growth.open, "CART-stopping", "the node is too deep or too small to split"),
        (equal, "CART-stopping", "the node was split although its targets are all equal"),
        (loses, _gain_clause(growth, "CART-stopping"), "the cut gains too little to be taken"),
    ):
        if (node := growth.first(growth.inner & wrong)) is not None:
            message += f" (depth {growth.depth[node]})"
            actual = _own_cut(growth, node)
            raise growth.fault(node, clause, message, expected="a leaf", actual=actual)


@np.errstate(all="ignore")
def assert_stopping(growth: Growth, excused: Flags | bool = False) -> None:
    """No leaf had to be split (CART-stopping, BST-gain), apart from any `excused` nodes."""
    summary, rules, best = growth.summary, growth.rules, growth.scan.best
    bar = np.full(len(best), -np.inf)
    if rules.l2_regularization or rules.min_gain is not None:
        bar = _least_separation(growth) + gain_tolerance(growth)
    # The features drawn may all have been among those with nothing to offer.
    forced = (best <= bar[:, None]).sum(axis=1) < _drawn(growth)
    varied = summary.greatest - summary.least > 2 * _noise(growth)
    if not growth.standard.strict:
        varied &= summary.sse > gain_rounding(growth)
    node = growth.first(~growth.inner & growth.open & varied & forced & np.logical_not(excused))
    if node is not None:
        raise growth.fault(
            node,
            _gain_clause(growth, "CART-stopping"),
            f"a leaf at depth {growth.depth[node]} has unequal targets and a cut it must take",
            expected=best_cut(growth, node),
            actual="a leaf",
        )


@np.errstate(all="ignore")
def assert_leaf_values(
    growth: Growth, clause: str = "CART-leaf-value", *, exact_if_equal: bool = True
) -> None:
    """Each leaf holds learning rate × Σwy / (Σw + λ): by default, its weighted mean."""
    summary, rules, value = growth.summary, growth.rules, growth.nodes.value
    expected = rules.learning_rate * _scaled(summary.mean, summary.target_exponent)
    tolerance = rules.learning_rate * value_tolerance(growth)
    plain_mean = not rules.l2_regularization and rules.learning_rate == 1
    if growth.standard.strict and plain_mean and exact_if_equal:
        equal = (summary.least == summary.greatest) & (_noise(growth) == 0)
        expected[equal] = _scaled(summary.least, summary.target_exponent)[equal]
        tolerance[equal] = 0
    node = growth.first(~growth.inner & (growth.size > 0) & (np.abs(value - expected) > tolerance))
    if node is not None:
        values = {"expected": float(expected[node]), "actual": float(value[node])}
        raise growth.fault(node, clause, "the leaf's value does not follow from its rows", **values)


def assert_growth(growth: Growth, leaf_clause: str = "CART-leaf-value") -> None:
    """All the stages above, in the order in which one fault would cause the next."""
    assert_legal_cuts(growth)
    assert_limits(growth)
    assert_optimal_cuts(growth)
    assert_stopping(growth)
    assert_leaf_values(growth, leaf_clause)
    assert_midpoints(growth)  # rows that were lost, or wrongly kept, move a midpoint too
    assert_canonical_ties(growth)


@np.errstate(all="ignore")
def assert_importance(answer: Any, growth: Growth, *, per_tree: bool = False) -> None:
    """`answer` is each feature's share of all gains (CART-importance).

    With `per_tree`, each tree's shares are found first and the trees then count equally.
    """
    summary, inner, n_features = growth.summary, growth.inner, growth.X.shape[1]
    tree, feature = growth.nodes.tree[inner], growth.nodes.feature[inner]
    exponent = (2 * summary.target_exponent + summary.weight_exponent)[inner]
    if (varied := summary.sse[inner] > 0).any():
        exponent = exponent - exponent[varied].max()
    gain = _scaled((summary.separation - summary.penalty)[inner], exponent)
    error = _scaled(gain_tolerance(growth)[inner], exponent)
    if per_tree:
        total, total_error = np.bincount(tree, gain)[tree], np.bincount(tree, error)[tree]
        gain = np.where(total > 0, gain / total, 0.0)
        error = np.where(total > 0, (error + gain * total_error) / total, 1.0)
    gains, errors = (np.bincount(feature, terms, n_features) for terms in (gain, error))
    shares = gains / gains.sum() if gains.sum() > 0 else np.zeros(n_features)
    tolerance = np.where(errors > 0, 1.0, 0.0)  # shares of a total that is all rounding
    if gains.sum() > 2 * errors.sum():
        tolerance = (errors + shares * errors.sum()) / (gains.sum() - errors.sum())
        read = np.bincount(feature, minlength=n_features) > 0
        tolerance += 2 * (len(gain) * shares + n_features * read) * growth.standard.roundoff
    assert_near(answer, shares, tolerance, "the importance", "CART-importance", "feature")
