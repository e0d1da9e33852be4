"""The stages of judging how trees were grown. Each takes a `Growth` and can be called alone."""

from typing import Any

import numpy as np

from qrf_conformance.core.arrays import Flags, Floats, Indices, reals, scaled
from qrf_conformance.core.standard import TIE
from qrf_conformance.core.tables import values_at
from qrf_conformance.judges.growth import Growth
from qrf_conformance.judges.lines import Lines, sorted_lines, stacks
from qrf_conformance.judges.scan import allowed, best_threshold, estimated_counts, merits


def gain_tolerance(growth: Growth) -> Floats:
    """The difference between two gains that a tie, rounding or noisy targets can explain."""
    return growth.gains.tolerance


@np.errstate(all="ignore")
def value_tolerance(growth: Growth) -> Floats:
    """How far rounding may move each node's mean, in the data's units."""
    summary, parent, u = growth.summary, growth.parent, growth.standard.roundoff
    largest = scaled(summary.largest, summary.target_exponent)
    error = 2 * (growth.size[parent] + 4) * u * largest[parent]
    if not growth.standard.strict:  # the sums may be the parent's minus the sibling's
        share = summary.weight[parent] / summary.weight
        error *= scaled(share, summary.weight_exponent[parent] - summary.weight_exponent)
    noise = scaled(growth.gains.drift / np.sqrt(summary.weight), summary.target_exponent)
    stored = growth.rules.accuracy * largest[growth.root]
    error += 4 * (u * largest[growth.root] + np.fmin(stored, noise[growth.root]) + noise)
    return growth.gains.with_inherited(reals(error))


def _described(
    growth: Growth, node: int, feature: int, threshold: float | None, merit: float
) -> dict[str, Any]:
    gain = float(growth.gains.in_data_units(np.array(merit))[node])
    return {"feature": feature, "threshold": threshold, "gain": gain}


def own_cut(growth: Growth, node: int) -> dict[str, Any]:
    nodes = growth.nodes
    threshold = None if nodes.by_category[node] else float(nodes.threshold[node])
    return _described(growth, node, int(nodes.feature[node]), threshold, growth.gains.own[node])


def best_cut(growth: Growth, node: int, feature: int | None = None) -> dict[str, Any]:
    """A node's best cut, of one feature or of all, for a report."""
    scan, best = growth.scan, np.full(growth.X.shape[1], -np.inf)
    best[scan.feature[scan.node == node]] = scan.merit[scan.node == node]
    feature = int(best.argmax()) if feature is None else feature
    return _described(growth, node, feature, best_threshold(growth, node, feature), best[feature])


def assert_legal_cuts(growth: Growth) -> None:
    """Each side of each cut holds a row, and as much as the floors ask (CART-legal-cut)."""
    rules, nodes, (least_count, least_weight) = growth.rules, growth.nodes, growth.floors
    count, weight = growth.counted, growth.totals[0]
    if rules.floor_counts == "estimated":
        count = _most_estimated(growth, count < least_count)
    slack = growth.floor_slack + 4 * growth.standard.roundoff
    for small, held, floor, unit in (
        (
            (growth.size == 0) | (count < least_count),
            count,
            np.full(len(count), max(least_count, 1)),
            "copies" if rules.floor_counts == "copies" else "rows",
        ),
        (weight < least_weight * (1 - slack), weight, least_weight, "weight"),
    ):
        if (
            node := growth.first(growth.inner & (small[nodes.left] | small[nodes.right]))
        ) is not None:
            test = f"{rules.routing.comparison} {float(nodes.threshold[node])!r}"
            test = "by category" if nodes.by_category[node] else test
            raise growth.fault(
                node,
                "CART-legal-cut",
                f"the cut x[{nodes.feature[node]}] {test} leaves too little on one side",
                expected=f"{unit} of at least {floor[node]:g} on each side",
                actual=[float(held[nodes.left[node]]), float(held[nodes.right[node]])],
            )
    cut, barred = np.flatnonzero(growth.inner), growth.gains.forbidden.copy()
    barred[cut] |= ~allowed(growth, cut, nodes.feature[cut])
    if (node := growth.first(barred)) is not None:
        message = "the tree's draw of features, a constraint or the criterion forbids this cut"
        raise growth.fault(node, "CART-legal-cut", message, actual=own_cut(growth, node))


def _most_estimated(growth: Growth, doubtful: Flags) -> Floats:
    """The rows that each doubtful side may have been taken to hold, going by its weight."""
    nodes, columns, count = growth.nodes, growth.columns, growth.counted.copy()
    for cut in np.unique(growth.parent[doubtful & (growth.depth > 0)]):
        run, feature, sides = (
            growth.run(cut),
            nodes.feature[cut],
            [nodes.left[cut], nodes.right[cut]],
        )
        if not growth.size[sides].all():
            continue
        x, edges = values_at(growth.X, growth.rows[run], feature), columns.edges[feature]
        if edges is not None and not nodes.by_category[cut]:
            x = np.where(np.isnan(x), np.inf, edges.searchsorted(x))
        on_right = np.arange(len(x)) >= growth.size[sides[0]]
        bins = np.unique(
            np.unique(x, return_inverse=True)[1] + len(x) * on_right, return_inverse=True
        )[1]
        weight = np.bincount(bins, growth.weight[run] * growth.copies[run])
        lines = Lines(
            np.array([[cut]]),
            feature,
            np.arange(len(weight))[None] - len(weight),
            weight[None].astype(complex),
            None,
        )
        estimates = np.array(estimated_counts(growth, lines, 1))[:, 0, bins[~on_right].max()]
        count[sides] = np.maximum(count[sides], estimates)
    return count


def midpoints(growth: Growth, below: Floats, above: Floats) -> tuple[Floats, Floats]:
    """The thresholds between neighbouring values, and how far rounding may move them."""
    middle = below / 2 + above / 2
    u = max(growth.standard.feature_roundoff, growth.rules.accuracy)
    return np.where(middle < above, middle, below), 4 * u * np.maximum(np.abs(below), np.abs(above))


@np.errstate(all="ignore")
def assert_midpoints(growth: Growth) -> None:
    """Each threshold is midway between the node's values on either side (CART-threshold).

    A cut that parts missing values from all others may have any threshold.
    """
    (below, above), threshold = growth.sides, growth.nodes.threshold
    right, tolerance = midpoints(growth, below, above)
    if growth.rules.routing.features == "float32":  # the midpoint may be taken in float32 too
        narrow = threshold.astype(np.float32)
        tolerance += np.where(narrow == threshold, np.abs(np.spacing(narrow)), 0)
    if growth.rules.threshold == "lower":
        right = below
    between = growth.inner & ~growth.nodes.by_category & np.isfinite(below) & np.isfinite(above)
    if (node := growth.first(between & (np.abs(threshold - right) > tolerance))) is not None:
        place = "the lower end of the gap" if growth.rules.threshold == "lower" else "midway"
        message = f"the threshold is not {place} from {float(below[node])} to {float(above[node])}"
        expected, actual = float(right[node]), float(threshold[node])
        raise growth.fault(node, "CART-threshold", message, expected=expected, actual=actual)


def beaten(growth: Growth, margin: Floats) -> Flags:
    """The cuts that fall more than the margin short of one that was surely on offer."""
    return growth.inner & growth.scan.forces(growth.gains.own + margin)


def assert_optimal_cuts(growth: Growth) -> None:
    """Each cut is the best of its feature, and of some draw of features (CART-best-cut)."""
    if (node := growth.first(beaten(growth, growth.gains.tolerance))) is None:
        return
    scan, feature = growth.scan, None
    clause, message = growth.gains.clause or "CART-best-cut", "another legal cut gains more"
    if scan.undrawn[node]:
        sure = np.flatnonzero((scan.node == node) & scan.surely_drawn & (scan.beats > 0))
        if sure.size:
            feature = int(scan.feature[sure[0]])
        else:
            clause, drawn = "CART-feature-sampling", growth.rules.features_drawn
            message = f"every draw of {drawn} features that holds this one has a better cut"
    rival = best_cut(growth, node, feature)
    raise growth.fault(node, clause, message, expected=rival, actual=own_cut(growth, node))


@np.errstate(all="ignore")
def assert_canonical_ties(growth: Growth) -> None:
    """Of tied cuts, the lowest feature and threshold is taken (CART-ties). Strict level only."""
    if not growth.standard.strict:
        return
    gains, scan, feature = growth.gains, growth.scan, growth.nodes.feature
    features = np.arange(scan.best.shape[1])
    # Of the features drawn, only the node's own is known.
    best = np.where(
        (features == feature[:, None]) | (scan.undrawn[:, None] == 0), scan.best, -np.inf
    )
    earlier = np.where(features < feature[:, None], best, -np.inf).max(axis=1)
    cuts = np.flatnonzero(growth.inner & (growth.size > 1))
    for stack in stacks(growth.size[cuts]):
        (lines,) = sorted_lines(growth, cuts[stack], feature[None, cuts[stack]])
        lower = np.arange(1, lines.code.shape[1]) < growth.size[growth.nodes.left[lines.node]]
        rivals = np.where(lower, merits(growth, lines), -np.inf).max(axis=1)
        earlier[cuts[stack]] = np.maximum(earlier[cuts[stack]], rivals)
    length = np.sqrt(gains.sse)
    doubt = 8 * (growth.size + 4) * growth.standard.roundoff * length + 4 * gains.drift
    bar = np.sqrt(best.max(axis=1)) - TIE * length
    passed_over, untied = np.sqrt(earlier) >= bar + doubt, np.sqrt(gains.own) < bar - doubt
    node = growth.first(growth.inner & (passed_over | untied))
    if node is not None:
        message = "a cut of a lower feature or threshold ties with the best"
        if untied[node]:
            message = f"the cut's score is more than {TIE} below the best, so it is no tie"
        raise growth.fault(node, "CART-ties", message, actual=own_cut(growth, node))


def _least_merit(growth: Growth) -> Floats:
    """What a cut must reach to be worth taking."""
    given = growth.rules.min_gain
    return growth.gains.as_merit(0.0 if given is None else growth.per_node(given))


def _leaf_counts(growth: Growth) -> Indices:
    return np.bincount(growth.nodes.tree[~growth.inner])[growth.nodes.tree]


def assert_limits(growth: Growth) -> None:
    """No node was split that had to stay a leaf (CART-stopping, BST-gain, LIM-leaves)."""
    summary, rules, gains, nodes = growth.summary, growth.rules, growth.gains, growth.nodes
    equal = (summary.least == summary.greatest) & (summary.noise == 0) & rules.equal_targets_stop
    loses = gains.own + gains.tolerance < _least_merit(growth)
    if rules.prunes:
        loses &= ~growth.inner[nodes.left] & ~growth.inner[nodes.right]
    crowded = _leaf_counts(growth) > (rules.max_leaves or np.inf)
    for wrong, clause, message in (
        (crowded, "LIM-leaves", f"the tree has more than {rules.max_leaves} leaves"),
        (~growth.open, "CART-stopping", "the node is too deep or too small to split"),
        (equal, "CART-stopping", "the node was split although its targets are all equal"),
        (loses, gains.clause or "CART-stopping", "the cut gains too little to be taken"),
    ):
        if (node := growth.first(growth.inner & wrong)) is not None:
            message += f" (depth {growth.depth[node]})"
            raise growth.fault(
                node, clause, message, expected="a leaf", actual=own_cut(growth, node)
            )


@np.errstate(all="ignore")
def _turn_never_came(growth: Growth) -> Floats:
    """The merit up to which each leaf may have lost its turn to the limit on leaves (LIM-leaves).

    Best-first, a node waits for the weakest cut below its sibling. So do its descendants, unless
    its own cut is no stronger than that, since they then open only afterwards.
    """
    nodes, gains, rules = growth.nodes, growth.gains, growth.rules
    full = _leaf_counts(growth) >= (rules.max_leaves or np.inf)
    if rules.order == "by_depth" or not full.any():
        deepest = np.maximum.reduceat(growth.depth, nodes.roots)[nodes.tree]
        return np.where(full & (growth.depth >= deepest - 1), np.inf, -np.inf)
    least, most = (gains.in_data_units(gains.own + way * gains.tolerance) for way in (-1, 1))
    weakest, bar = np.where(growth.inner, most, np.inf), np.full(len(most), np.inf)
    for cut in reversed(nodes.branches):
        weakest[cut] = np.minimum.reduce(weakest[[cut, nodes.left[cut], nodes.right[cut]]])
    for cut in nodes.branches:
        sides = np.array([nodes.left[cut], nodes.right[cut]])
        bar[sides] = np.minimum(
            np.where(bar[cut] < least[cut], bar[cut], np.inf), weakest[sides[::-1]]
        )
    return np.where(full, gains.as_merit(bar), -np.inf)


@np.errstate(all="ignore")
def stopped_early(growth: Growth, margin: Floats, floor: Floats | None = None) -> Flags:
    """The leaves that had to take a cut, by more than the margin, above any merit of `floor`."""
    bar = _turn_never_came(growth) if floor is None else np.maximum(floor, _turn_never_came(growth))
    if growth.gains.clause or growth.rules.min_gain is not None:
        bar = np.maximum(bar, _least_merit(growth))
    return (
        ~growth.inner & growth.open & growth.scan.forces(np.where(bar > -np.inf, bar + margin, bar))
    )


@np.errstate(all="ignore")
def assert_stopping(
    growth: Growth, floor: Floats | None = None, excused: Flags | bool = False
) -> None:
    """No leaf had to be split (CART-stopping, BST-gain, LIM-leaves), apart from any `excused`."""
    summary, gains = growth.summary, growth.gains
    varied = (summary.greatest > summary.least) & (summary.sse >= 4 * gains.drift**2)
    if not growth.standard.strict:
        varied &= summary.sse > gains.rounding
    wrong = stopped_early(growth, gains.tolerance, floor) & varied & np.logical_not(excused)
    if (node := growth.first(wrong)) is not None:
        clause, message = (
            gains.clause or "CART-stopping",
            "has unequal targets and a cut it must take",
        )
        if _leaf_counts(growth)[node] == growth.rules.max_leaves:
            clause, message = "LIM-leaves", "has a cut that comes before one that was taken"
        message = f"a leaf at depth {growth.depth[node]} {message}"
        raise growth.fault(node, clause, message, expected=best_cut(growth, node), actual="a leaf")


@np.errstate(all="ignore")
def assert_leaf_values(
    growth: Growth,
    clause: str = "CART-leaf-value",
    *,
    exact_if_equal: bool = True,
) -> Floats:
    """Each leaf holds learning rate × Σwy / (Σw + λ), or the like. Gives each one's error."""
    summary, rules, value = growth.summary, growth.rules, growth.nodes.value
    rate = growth.per_node(rules.learning_rate)
    expected = rate * growth.gains.values
    tolerance = rate * value_tolerance(growth)
    if growth.standard.strict and exact_if_equal and not growth.gains.clause:
        equal = (summary.least == summary.greatest) & (growth.gains.drift == 0) & (rate == 1)
        expected[equal] = scaled(summary.least, summary.target_exponent)[equal]
        tolerance[equal] = 0
    error = np.where(~growth.inner & (summary.weight > 0), np.abs(value - expected), 0.0)
    if (node := growth.first(error > tolerance)) is not None:
        found = {"expected": float(expected[node]), "actual": float(value[node])}
        raise growth.fault(node, clause, "the leaf's value does not follow from its rows", **found)
    return error


def assert_growth(growth: Growth, leaf_clause: str = "CART-leaf-value") -> None:
    """All the stages above, in the order in which one fault would cause the next."""
    assert_legal_cuts(growth)
    assert_limits(growth)
    assert_optimal_cuts(growth)
    assert_stopping(growth)
    assert_leaf_values(growth, leaf_clause)
    assert_midpoints(growth)  # rows that were lost, or wrongly kept, move a midpoint too
    assert_canonical_ties(growth)
