"""Rows on and beside thresholds, where a wrong comparison or a narrowed threshold shows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.core.arrays import Floats, Indices
from qrf_conformance.judges.growth import Growth

BATCH_ENTRIES = 1 << 20
SAMPLED_NODES = 30


class Probes(NamedTuple):
    """Rows, and the node (in the numbering of all trees) that each is aimed at."""

    rows: Floats
    node: Indices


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


def probes_of(growth: Growth, profile: Profile, nodes: Indices) -> Probes:
    """A training row of each node, with the node's feature moved to the threshold."""
    values = beside(growth.nodes.threshold[nodes])
    values[np.abs(values) <= profile.zero_band] = 0.0
    node = np.repeat(nodes, values.shape[1])
    rows = growth.X[growth.rows[growth.start[node]]]
    rows[np.arange(len(node)), growth.nodes.feature[node]] = values.ravel()
    return Probes(rows, node)


def all_probes(growth: Growth, profile: Profile) -> Iterator[Probes]:
    """Probes of every cut that a row reaches, in batches of bounded size."""
    nodes = np.flatnonzero(growth.inner & (growth.size > 0))
    step = max(1, BATCH_ENTRIES // (6 * growth.X.shape[1]))
    for first in range(0, len(nodes), step):
        yield probes_of(growth, profile, nodes[first : first + step])


def sample_probes(growth: Growth, profile: Profile) -> Floats:
    """Probes of a few cuts, for the whole model's predictions."""
    nodes = np.flatnonzero(growth.inner & (growth.size > 0))
    return probes_of(growth, profile, nodes[:: len(nodes) // SAMPLED_NODES + 1]).rows
