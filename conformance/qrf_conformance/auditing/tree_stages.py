"""The stages that judge how the trees were grown, a batch of them at a time."""

import numpy as np

from qrf_conformance.auditing.batches import Batch
from qrf_conformance.auditing.bundle import BINS, ROWS
from qrf_conformance.core.arrays import Flags, Floats, reals, scaled
from qrf_conformance.core.faults import Fault, NotChecked
from qrf_conformance.judges import cuts
from qrf_conformance.judges.criteria import Gains
from qrf_conformance.judges.growth import Growth
from qrf_conformance.judges.losses import nearest

STORED_WEIGHT_ERROR = 2e-5  # libraries store these as float32, or as text of six digits

# Where only the allowance for rounding excuses an error this large, the stage could not fail.
MATERIAL_GAIN, MATERIAL_SSE = 1e-2, 1e-5  # shares of the cut's gain, and of its tree's SSE
MATERIAL_VALUE = 1e-2  # share of the spread of the tree's targets
TOO_WIDE = (
    "at tree {tree}, node {node}, rounding on this data can explain a large error, and there is "
    "one. Subtract the mean of y and refit, or give strict=True"
)

# A feature that is drawn as often as the others reaches this much evidence with chance under 1e-7.
NEGLECT, STAKE = 16.0, 0.9


def _withhold(batch: Batch, excused: Flags) -> None:
    if (node := batch.growth.first(excused)) is not None:
        place = batch.growth.nodes.place(node)
        raise NotChecked(
            TOO_WIDE.format(tree=place["tree"] + batch.trees.start, node=place["node"])
        )


def _material(batch: Batch) -> Floats:
    """The least shortfall in merit that matters at each node."""
    gains, root = batch.growth.gains, batch.growth.root
    whole = scaled(gains.sse[root] ** (gains.degree / 2), gains.exponent[root] - gains.exponent)
    floor = scaled(batch.subject.gain_floor, -gains.exponent)
    return reals(MATERIAL_GAIN * np.abs(gains.own - gains.penalty) + MATERIAL_SSE * whole + floor)


def node_weights(batch: Batch) -> None:
    """What the model recorded shows a moved threshold at its own node."""
    growth, bundle = batch.growth, batch.subject.bundle
    weight = growth.totals[0]
    slack = STORED_WEIGHT_ERROR * weight + growth.floor_slack * weight[growth.root]
    for stored, routed, tolerance, what in (
        (bundle.node_counts, reals(growth.size), 0.0, "are not as many as"),
        (bundle.node_weights, weight, slack, "do not have the weight that"),
    ):
        recorded = routed if stored is None else np.concatenate(stored[batch.trees])
        if (node := growth.first(np.abs(recorded - routed) > tolerance)) is not None:
            parent, child = int(growth.parent[node]), growth.nodes.place(node)["node"]
            rows = (
                "the tree's rows"
                if parent == node
                else f"the rows that this cut sends to node {child}"
            )
            raise growth.fault(
                parent,
                "CART-sample-weight" if parent == node else "CART-threshold",
                f"{rows} {what} the model recorded",
                expected=float(routed[node]),
                actual=float(recorded[node]),
            )


def legal_cuts(batch: Batch) -> None:
    cuts.assert_legal_cuts(batch.growth)
    cuts.assert_limits(batch.growth)
    subject, growth, nodes = batch.subject, batch.growth, batch.growth.nodes
    if subject.profile.unseen_missing == "larger_side" and subject.bundle.takes_missing:
        complete = growth.inner & ~nodes.by_category & ~subject.columns.incomplete[nodes.feature]
        lead = (growth.size[nodes.left] - growth.size[nodes.right]) * (2 * nodes.missing_left - 1)
        if (node := growth.first(complete & (lead < 0))) is not None:
            message = "the feature has no missing values, so any must go to the larger side"
            raise growth.fault(node, "MIS-cuts", message)


def thresholds(batch: Batch) -> None:
    subject, growth = batch.subject, batch.growth
    if subject.profile.threshold not in ("bin_edge", "random"):
        subject.require(ROWS)
        cuts.assert_midpoints(growth)
        return
    subject.require(BINS)
    nodes, wrong = growth.nodes, np.zeros(len(growth.size), bool)
    numeric = np.where(nodes.by_category, -1, nodes.feature)
    for feature in np.unique(numeric[numeric >= 0]):
        edges = np.concatenate([[-np.inf], np.asarray(subject.columns.edges[feature]), [np.inf]])
        threshold = nodes.threshold[here := numeric == feature]
        above = edges.searchsorted(threshold)
        distance = np.minimum(edges[above] - threshold, threshold - edges[above - 1])
        wrong[here] = distance > 4 * subject.arithmetic().roundoff * np.abs(threshold)
    if wrong.any():  # a cut that parts missing values from all others may have any threshold
        wrong &= np.isfinite(growth.sides).all(axis=0)
    if (node := growth.first(wrong)) is not None:
        message = "the threshold is not the edge of a bin"
        raise growth.fault(node, "HIST-cuts", message, actual=float(nodes.threshold[node]))


def best_cuts(batch: Batch) -> None:
    cuts.assert_optimal_cuts(batch.growth)
    batch.subject.require(BINS)
    _withhold(batch, cuts.beaten(batch.growth, _material(batch)))


def feature_draws(batch: Batch) -> None:
    """No feature is passed over more often than the draws explain (CART-feature-sampling).

    At each node, bet that the best feature will be passed over, at the odds that fair draws give.
    A fair grower cannot make such bets pay, however its nodes depend on each other.
    """
    growth, scan, neglect = batch.growth, batch.growth.scan, batch.subject.neglect
    drawn = growth.rules.features_drawn or growth.X.shape[1]
    fresh = growth.inner & ((growth.depth == 0) | (growth.rules.draws == "node"))
    best = np.flatnonzero(fresh[scan.node] & (scan.merit == scan.greatest[scan.node]))
    node, first = np.unique(scan.node[best], return_index=True)
    feature, chance = scan.feature[best[first]], drawn / (drawn + scan.undrawn[node])
    odds = 1 / (1 - np.minimum(chance * scan.beats[best[first]], 0.999))
    payoff = 1 - STAKE + STAKE * odds * (growth.nodes.feature[node] != feature)
    neglect += np.bincount(feature, np.log(payoff), len(neglect))
    if neglect.max() > NEGLECT + np.log(len(neglect)):
        message = (
            "this feature was the best, and was passed over, more often than chance can explain"
        )
        raise Fault("CART-feature-sampling", message, feature=int(neglect.argmax()))


def stopping(batch: Batch) -> None:
    growth, subject = batch.growth, batch.subject
    gains, floor, excused = growth.gains, None, np.zeros_like(growth.inner)
    if not subject.strict:  # a gain of zero may have been rounded to a loss
        floor = gains.as_merit(subject.gain_floor if subject.profile.zero_gain == "stops" else 0.0)
        sse = scaled(gains.sse, 2 * growth.summary.target_exponent + growth.summary.weight_exponent)
        excused = sse < subject.gain_floor
    cuts.assert_stopping(growth, floor, excused)
    subject.require(BINS)
    _withhold(batch, cuts.stopped_early(growth, _material(batch), gains.penalty) & ~excused)


def leaf_values(batch: Batch) -> None:
    subject, growth = batch.subject, batch.filling
    if ROWS in subject.bundle.not_checked:
        _assert_within_reach(batch)
        subject.require(ROWS)
    rate, spread = growth.per_node(growth.rules.learning_rate), _spread(growth)
    if subject.settings.loss.refits:
        _assert_refitted(batch)
        return
    clause = growth.gains.clause if subject.settings.criterion is not Gains else None
    error = cuts.assert_leaf_values(
        growth, clause or ("BST-leaf-value" if subject.boosted else "CART-leaf-value")
    )
    _withhold(
        batch,
        error
        > MATERIAL_VALUE * rate * spread
        + 2.0**-40 * np.abs(growth.nodes.value)
        + _resolution(batch),
    )


def _spread(growth: Growth) -> Floats:
    summary = growth.summary
    return scaled(np.sqrt(summary.sse / summary.weight), summary.target_exponent)[growth.root]


def _resolution(batch: Batch) -> float:
    """An error that is negligible beside the spread of y itself."""
    y = batch.subject.y
    return float(1e-4 * np.std(y) if np.ptp(y) else np.inf)


def _residuals(batch: Batch) -> Floats:
    return batch.filling.entries(batch.subject.y - (0.0 if batch.fitted is None else batch.fitted))


def _assert_refitted(batch: Batch) -> None:
    """Each leaf holds a constant of least loss for its residuals (LOSS-leaf-value)."""
    growth, subject = batch.filling, batch.subject
    residuals, drift = _residuals(batch), growth.entries(batch.drift)
    weights = growth.entries(subject.row_weight) * growth.copies
    rate, value = growth.per_node(growth.rules.learning_rate), growth.nodes.value
    u = 8 * (subject.accuracy + subject.standard.roundoff)
    for leaf in np.flatnonzero(~growth.inner & (growth.summary.weight > 0)).tolist():
        run, loss = growth.run(leaf), batch.losses[growth.nodes.tree[leaf]]
        right = rate[leaf] * nearest(
            loss.best(residuals[run], weights[run]), value[leaf] / rate[leaf]
        )
        error = (u + growth.size[leaf] * 2.0**-52) * np.abs(residuals[run]).max() + drift[run].max()
        if abs(value[leaf] - right) > rate[leaf] * error + 2.0**-52 * abs(batch.folded_start):
            message = "the leaf's value is not a constant of least loss for its rows"
            found = {"expected": float(right), "actual": float(value[leaf])}
            raise growth.fault(leaf, "LOSS-leaf-value", message, **found)


def _assert_within_reach(batch: Batch) -> None:
    """Whichever rows were drawn, a leaf's value is among the targets that reach it, or nearer 0."""
    growth, subject = batch.filling, batch.subject
    if subject.settings.monotone:
        return
    targets = _residuals(batch) if subject.settings.loss.refits else growth.target
    ends = np.zeros((2, len(growth.size)))
    np.minimum.at(ends[0], growth.leaf, targets)
    np.maximum.at(ends[1], growth.leaf, targets)
    value = growth.nodes.value / growth.per_node(growth.rules.learning_rate)
    outside = np.abs(value - value.clip(*ends)) > 2 * cuts.value_tolerance(growth) + 1e-6 * np.abs(
        value
    )
    if (node := growth.first(~growth.inner & outside)) is not None:
        message = "the leaf's value is beyond every target that reaches it"
        raise growth.fault(node, "CART-leaf-value", message, actual=float(growth.nodes.value[node]))
