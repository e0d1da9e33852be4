"""The stage that asks the model where rows go."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qrf_conformance.auditing.batches import Batch
from qrf_conformance.auditing.bundle import Live
from qrf_conformance.auditing.probes import probes
from qrf_conformance.auditing.subject import Subject, judge_convention
from qrf_conformance.core.arrays import Indices
from qrf_conformance.core.assertions import numbers_of
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.tables import Sparse, Table, values_at
from qrf_conformance.core.trees import descend
from qrf_conformance.judges.trees import assert_routing

PROBED_ENTRIES = 1 << 20  # in one table of probes


def probe_routing(batch: Batch) -> None:
    """Every cut that a row reaches is probed with one of its own rows."""
    model, growth = batch.subject.bundle.model, batch.growth
    if isinstance(model, Live):
        cuts, X = np.flatnonzero(growth.inner & (growth.size > 0)), growth.X
        width = 1 + len(X.value) // len(X) if isinstance(X, Sparse) else X.shape[1]
        step = max(1, PROBED_ENTRIES // (7 * width))
        for first in range(0, len(cuts), step):
            _assert_probes(batch, model, cuts[first : first + step])


def routing(subject: Subject) -> str:
    queries, answers = subject.recorded
    covered = []
    if isinstance(subject.bundle.model, Live):
        covered.append(f"on and beside {np.count_nonzero(subject.nodes.left >= 0):,} thresholds")
    if answers.leaves is not None:
        _assert_leaves(subject, answers.leaves, subject.bundle.trees, queries)
        covered.append(f"{len(queries):,} queries")
    return "; ".join(covered)


def _assert_leaves(subject: Subject, leaves: Any, trees: Any, X: Table) -> None:
    declared = subject.profile.routing
    others = {
        f"x {comparison} threshold on {features} features": replace(
            declared, comparison=comparison, features=features
        )
        for features in ("float64", "float32")
        for comparison in ("<=", "<")
    }
    judge_convention(partial(assert_routing, leaves, trees, X), declared, others)


def _assert_probes(batch: Batch, model: Live, cuts: Indices) -> None:
    subject, growth, nodes = batch.subject, batch.growth, batch.growth.nodes
    rows, node = probes(subject.bundle, nodes, cuts, growth.rows[growth.start[cuts]])
    rule, index, tree = subject.profile.routing, np.arange(len(node)), nodes.tree[node]
    seen, start = rule.read(rows), nodes.roots[tree]
    if subject.profile.threshold != "bin_edge":
        # A value between those of two rows that reach a node reaches it too, which saves the walk.
        moved, (below, above) = values_at(seen, index, nodes.feature[node]), growth.sides
        between = np.isfinite(above - below)[node] & (below[node] <= moved) & (moved <= above[node])
        start = np.where(between & ~nodes.by_category[node], node, start)
    expected = descend(nodes, seen, start, index, rule) - nodes.roots[tree]
    for part in np.split(index, np.flatnonzero(np.diff(tree)) + 1):
        at = int(tree[part[0]]) + batch.trees.start
        leaves = numbers_of(model.route(at, rows[part]), part.shape, "the leaf", "CART-routing")
        if (leaves == expected[part]).all():
            continue
        try:
            _assert_leaves(subject, [leaves], [subject.bundle.trees[at]], rows[part])
        except Fault as fault:
            wrong = part[fault.where["rows"][:1]]
            cut, value = node[wrong[0]], values_at(rows, wrong, nodes.feature[node[wrong]])[0]
            place = (
                "a cut by category"
                if nodes.by_category[cut]
                else f"threshold {nodes.threshold[cut]}"
            )
            fault.message = f"with x[{nodes.feature[cut]}] = {value} at {place}, {fault.message}"
            fault.where = {**nodes.place(cut), "rows": [int(growth.rows[growth.start[cut]])]}
            raise
