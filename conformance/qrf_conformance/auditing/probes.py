"""Rows on and beside thresholds, where a wrong comparison or a narrowed threshold shows."""

import numpy as np

from qrf_conformance.auditing.bundle import Bundle, Ensemble
from qrf_conformance.core.arrays import Floats, Indices
from qrf_conformance.core.tables import Table, incomplete_rows, joined, with_values
from qrf_conformance.core.trees import CODES, Nodes

SAMPLED_CUTS = 30
INCOMPLETE_ROWS = 200
SWEPT_ROWS, SWEPT_VALUES = 8, 24


def beside(thresholds: Floats) -> Floats:
    """Each threshold and one step either side, in both precisions: (thresholds, 6)."""
    largest = np.nextafter(np.finfo(np.float32).max, np.float32(0))
    wide = np.clip(thresholds, -largest, largest)  # no library takes an infinite feature
    steps = [
        np.nextafter(values, values.dtype.type(towards)) if towards else values
        for values in (wide, wide.astype(np.float32))
        for towards in (0, -np.inf, np.inf)
    ]
    return np.column_stack(steps)


def probe_values(model: Ensemble, nodes: Nodes, cuts: Indices) -> Floats:
    """Values worth trying at each cut, (cuts, any): missing ones too, and listed categories."""
    values = beside(np.nan_to_num(nodes.threshold[cuts]))
    for at in np.flatnonzero(nodes.by_category[cuts]):
        first, end = nodes.listed.searchsorted([cuts[at] * CODES, (cuts[at] + 1) * CODES])
        ends = nodes.listed[[first, end - 1]] % CODES if end > first else np.zeros(2)
        labels = model.labels.get(int(nodes.feature[cuts[at]]), range(CODES))
        values[at] = np.add.outer(ends, [-1, 0, 1]).ravel().clip(0, len(labels) - 1)
    for feature in model.labels.keys() - set(model.categorical):  # codes that are cut as numbers
        own = nodes.feature[cuts] == feature
        values[own] = np.round(values[own] + [-0.5, 0, 0.5] * 2).clip(
            0, len(model.labels[feature]) - 1
        )
    if model.takes_missing:
        values = np.column_stack(
            [values, np.full(len(cuts), model.profile.missing_value or np.nan)]
        )
    return values


def probes(bundle: Bundle, nodes: Nodes, cuts: Indices, rows: Indices) -> tuple[Table, Indices]:
    """Each cut's training row with the cut's feature moved, and the cut that each is aimed at."""
    values = probe_values(bundle, nodes, cuts)
    cuts, rows = cuts.repeat(values.shape[1]), rows.repeat(values.shape[1])
    return with_values(bundle.X, rows, nodes.feature[cuts], values.ravel()), cuts


def queries_for(bundle: Bundle, nodes: Nodes, n_rows: int) -> Table:
    """The first training rows, some with missing values, and probes of a few cuts."""
    cuts = np.concatenate([np.empty(0, np.intp), *nodes.branches[:2]])
    cuts = cuts[:: len(cuts) // SAMPLED_CUTS + 1]
    incomplete = np.flatnonzero(incomplete_rows(bundle.X))
    later = incomplete[incomplete >= n_rows][:INCOMPLETE_ROWS]
    probed = probes(bundle, nodes, cuts, cuts % len(bundle.X))[0]
    return joined([bundle.X[:n_rows], bundle.X[later], probed])


def sweep(bundle: Bundle, nodes: Nodes, feature: int) -> Table:
    """Some training rows, each with this feature at SWEPT_VALUES ascending values."""
    thresholds = np.unique(nodes.threshold[nodes.feature == feature])
    values = (
        np.sort(beside(thresholds), axis=1)[:, [0, -1]].ravel() if len(thresholds) else np.zeros(1)
    )
    values = np.sort(values)[np.linspace(0, len(values) - 1, SWEPT_VALUES).astype(int)]
    rows = np.linspace(0, len(bundle.X) - 1, SWEPT_ROWS).astype(int).repeat(SWEPT_VALUES)
    return with_values(bundle.X, rows, np.full(len(rows), feature), np.tile(values, SWEPT_ROWS))
