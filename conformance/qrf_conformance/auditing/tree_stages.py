"""The stages that judge the trees themselves. Each returns a note of what it covered."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qrf_conformance.auditing.bundle import Live
from qrf_conformance.auditing.probes import Probes, all_probes
from qrf_conformance.auditing.subject import Subject, judge_convention
from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.assertions import numbers_of
from qrf_conformance.core.faults import Fault, NotChecked
from qrf_conformance.core.trees import Routing, descend
from qrf_conformance.judges import cuts
from qrf_conformance.judges.bagging import assert_bags
from qrf_conformance.judges.boosting import assert_start
from qrf_conformance.judges.growth import Growth
from qrf_conformance.judges.randomness import assert_uniform_draws
from qrf_conformance.judges.trees import assert_routing

ROUTINGS = {
    f"x {comparison} threshold on {features} features": Routing(comparison, features)
    for features in ("float64", "float32")
    for comparison in ("<=", "<")
}
IMPORTANCES = {
    "shares of the total drop in SSE": "total",
    "shares found tree by tree, then averaged": "per_tree",
    "shares of the total gain with the L2 penalty": "penalised",
}
STORED_WEIGHT_ERROR = 2e-5  # libraries store these as float32, or as text of six digits
STORED_GAIN_ACCURACY = 1e-6  # LightGBM sums gains that it has written with six digits
BINNED_ROWS = 200_000  # beyond this, libraries find their bins on a sample


def routing(subject: Subject) -> str:
    model, covered = subject.bundle.model, []
    if isinstance(model, Live):
        for probes in all_probes(subject.growth, subject.profile):
            _assert_probes(subject, model, probes)
        count = np.count_nonzero(subject.growth.inner & (subject.growth.size > 0))
        covered.append(f"on and beside {count:,} thresholds")
    queries, answers = subject.recorded
    if answers.leaves is not None:
        _assert_leaves(subject, answers.leaves, subject.bundle.trees, queries)
        covered.append(f"{len(queries):,} queries")
    if not covered:
        raise NotChecked("no leaves were given")
    return "; ".join(covered)


def _assert_leaves(subject: Subject, leaves: Any, trees: Any, X: Floats) -> None:
    judge_convention(partial(assert_routing, leaves, trees, X), subject.profile.routing, ROUTINGS)


def _assert_probes(subject: Subject, model: Live, probes: Probes) -> None:
    nodes, summary, rule = subject.nodes, subject.growth.summary, subject.profile.routing
    rows, node = probes
    seen, index, tree = rule.read(rows), np.arange(len(node)), nodes.tree[node]
    # A value between those of two rows that reach a node reaches it too, which saves the walk.
    moved = seen[index, nodes.feature[node]]
    between = np.isfinite(summary.above[node] - summary.below[node])
    between &= (summary.below[node] <= moved) & (moved <= summary.above[node])
    start = np.where(between, node, nodes.roots[tree])
    expected = descend(nodes, seen, start, index, rule) - nodes.roots[tree]
    for part in np.split(index, np.flatnonzero(np.diff(tree)) + 1):
        at = int(tree[part[0]])
        leaves = numbers_of(model.route(at, rows[part]), part.shape, "the leaf", "CART-routing")
        if (leaves == expected[part]).all():
            continue
        try:
            _assert_leaves(subject, [leaves], [subject.bundle.trees[at]], rows[part])
        except Fault as fault:
            wrong = part[fault.where["rows"][0]]
            probe = f"x[{nodes.feature[node[wrong]]}] = {rows[wrong, nodes.feature[node[wrong]]]}"
            fault.message = f"with {probe} at threshold {nodes.threshold[node[wrong]]}, " + (
                fault.message
            )
            source = int(subject.growth.rows[subject.growth.start[node[wrong]]])
            fault.where = {**nodes.place(node[wrong]), "rows": [source]}
            raise


def bags(subject: Subject) -> str:
    bundle, settings = subject.bundle, subject.bundle.settings
    counts = assert_bags(
        bundle.bags,
        subject.n_trees,
        len(bundle.y),
        size=settings.bag_size,
        sample_weight=bundle.sample_weight,
        replace=settings.replace,
    )
    if settings.bag_size is None:
        return "counts only: no bag_size was given"
    if bundle.kind == "booster":
        return "counts and size"
    chances = bundle.sample_weight[bundle.sample_weight > 0]
    uniform = subject.profile.sample_weight == "multiplies" or np.ptp(chances) == 0
    drawn = np.count_nonzero(counts[0])
    if settings.replace and uniform:
        assert_uniform_draws(counts, bundle.sample_weight)
        return "counts, size and fair draws"
    if subject.n_trees > 1 and (counts == counts[0]).all() and 20 <= drawn <= len(chances) - 20:
        raise Fault("BAG-draws", "every tree has the same bag")
    return "counts and size"


def boosting_start(subject: Subject) -> None:
    bundle = subject.bundle
    assert_start(
        (bundle.base, bundle.trees),
        subject.y,
        sample_weight=bundle.sample_weight,
        rules=subject.rules,
    )


def node_weights(subject: Subject) -> None:
    """Stored weights show a moved threshold at its own node, even where bins hide the search."""
    growth, nodes = subject.growth, subject.nodes
    stored = np.concatenate(subject.bundle.node_weights or [])
    routed = np.ldexp(growth.summary.weight, growth.summary.weight_exponent.astype(np.int32))
    slack = STORED_WEIGHT_ERROR * routed + growth.floor_slack * routed[nodes.roots[nodes.tree]]
    node = growth.first(~(np.abs(stored - routed) <= slack))
    if node is not None:
        parent = int(growth.parent[node])
        message = f"the rows that this cut sends to node {nodes.place(node)['node']}"
        if parent == node:
            message = "the tree's rows"
        raise growth.fault(
            parent,
            "CART-sample-weight" if parent == node else "CART-threshold",
            f"{message} do not have the weight that the model recorded",
            expected=float(routed[node]),
            actual=float(stored[node]),
        )


def _under(growth: Growth, **rules: Any) -> Growth:
    """The same measurements, to be judged under rules that they do not depend on."""
    growth = copy(growth)
    growth.rules = replace(growth.rules, **rules)
    return growth


def legal_cuts(subject: Subject) -> None:
    growth = subject.growth
    cuts.assert_legal_cuts(growth)
    if subject.profile.min_gain == "prunes":  # a weak cut stays if a strong one lies below it
        growth = _under(growth, min_gain=0.0)
    cuts.assert_limits(growth)


def thresholds(subject: Subject) -> str:
    if subject.profile.threshold == "midpoint":
        cuts.assert_midpoints(subject.growth)
        return "midpoints"
    if len(subject.y) > BINNED_ROWS:
        raise NotChecked("the bins come from a sample of the rows")
    _assert_bin_edges(subject)
    return "bin edges"


def _assert_bin_edges(subject: Subject) -> None:
    """Each threshold is a value of its feature, or midway between two neighbouring values."""
    growth, nodes = subject.growth, subject.nodes
    wrong = np.zeros(len(nodes.tree), dtype=bool)
    for feature in np.unique(nodes.feature[growth.inner]):
        column, here = growth.X[:, feature], nodes.feature == feature
        columns = np.unique(column), np.unique(column[subject.row_weight > 0])
        middles = [values[:-1] / 2 + values[1:] / 2 for values in columns]
        edges = np.sort(np.concatenate([[-np.inf, 0.0, np.inf], columns[0], *middles]))
        threshold = nodes.threshold[here]
        above = np.searchsorted(edges, threshold)
        distance = np.minimum(edges[above] - threshold, threshold - edges[above - 1])
        values = np.concatenate([columns[0][:1], columns[0], columns[0][-1:]])
        place = np.searchsorted(columns[0], threshold)
        size = np.maximum(np.abs(values[place]), np.abs(values[place + 1]))
        wrong[here] = distance > 8 * np.spacing(size) + subject.profile.zero_band
    if (node := growth.first(wrong)) is not None:
        message = "the threshold is no value of its feature, nor midway between two neighbours"
        raise growth.fault(node, "CART-threshold", message, actual=float(nodes.threshold[node]))


def best_cuts(subject: Subject) -> str:
    cuts.assert_optimal_cuts(subject.growth)
    return f"{np.count_nonzero(subject.growth.inner):,} cuts"


def stopping(subject: Subject) -> None:
    growth = subject.growth
    best = np.sort(growth.scan.best, axis=1)
    # The best gain on offer under the unluckiest draw of features.
    gain = best[:, : subject.rules.features_drawn][:, -1] - growth.summary.penalty
    at_stake = gain if subject.profile.zero_gain == "stops" else growth.summary.sse
    doubt = cuts.gain_tolerance(growth)
    negligible = cuts.in_gain_units(growth, at_stake - doubt) < subject.gain_floor
    # A gain of zero may have been rounded to a loss.
    cuts.assert_stopping(growth, excused=not subject.strict and negligible | (gain <= doubt))


def leaf_values(subject: Subject) -> str:
    clause = "BST-leaf-value" if subject.bundle.kind == "booster" else "CART-leaf-value"
    cuts.assert_leaf_values(subject.growth, clause)
    return f"{np.count_nonzero(~subject.growth.inner):,} leaves"


def importance(subject: Subject) -> None:
    def judge(convention: str) -> None:
        growth = subject.growth
        if convention != "penalised" and subject.rules.l2_regularization:
            growth = subject.measured(replace(subject.rules, l2_regularization=0.0))
        if subject.profile.gradients == "float32":
            growth = _under(growth, accuracy=max(STORED_GAIN_ACCURACY, growth.rules.accuracy))
        answer = subject.recorded.answers.importances
        cuts.assert_importance(answer, growth, per_tree=convention == "per_tree")

    judge_convention(judge, subject.profile.importance, IMPORTANCES)
