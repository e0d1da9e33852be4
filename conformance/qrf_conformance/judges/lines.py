"""Lay out a node's rows in the order of a feature, so that each gap is a cut to try.

Small nodes are sorted; the bins of large ones are counted; a sparse table gives its entries.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qrf_conformance.core.arrays import Flags, Floats, Indices, pairs, reals, scaled
from qrf_conformance.core.tables import Sparse
from qrf_conformance.judges.criteria import Mass

if TYPE_CHECKING:
    from qrf_conformance.judges.growth import Growth

BLOCK_SIZE = 1 << 15  # entries worked on at once: few enough to stay in the processor's cache


class Lines(NamedTuple):
    """One line for each pair of a node and a feature, padded at its end with empty places."""

    node: Indices  # (lines, 1)
    feature: Indices  # (lines, 1)
    code: Any  # (lines, width), ascending
    mass: Mass
    counts: Floats | None  # None: one row in each place


def all_lines(growth: "Growth", chosen: Flags) -> Iterator[Lines]:
    """The lines of the chosen nodes, for every numeric feature."""
    columns, features = growth.columns, growth.columns.numeric
    if isinstance(growth.X, Sparse):
        yield from _sparse_lines(growth, growth.X, chosen)
        return
    nodes, histograms = np.flatnonzero(chosen), Histograms(growth)
    few = len(growth.size) * columns.count[features] <= growth.size[nodes].sum()
    counted = few & columns.binned[features]
    for feature in features[counted]:
        code = np.arange(columns.count[feature] + columns.incomplete[feature])
        places = np.minimum(columns.code[feature], code[-1])
        code[columns.count[feature] :] = columns.missing
        mass, count = histograms.of(places, len(code), nodes)
        codes = np.broadcast_to(code, mass.shape)
        yield Lines(nodes[:, None], np.full((len(nodes), 1), feature), codes, mass, count)
    if (features := features[~counted]).size:
        for stack in stacks(growth.size[nodes], len(features)):
            yield from sorted_lines(growth, nodes[stack], features[:, None])


def stacks(sizes: Indices, columns: int = 1) -> Iterator[Indices]:
    """Groups of like size, each about right for work on this many columns."""
    order = sizes.argsort()
    sizes, end = sizes[order], len(order)
    while end:
        width = int(sizes[end - 1])
        full = max(1, BLOCK_SIZE // (columns * width))
        alike = end - int(sizes.searchsorted(width * 7 // 8 + 1))
        # A small stack costs more in calls than in padding.
        first = max(0, end - max(1, min(full, alike), full // 16))
        yield order[first:end]
        end = first


def sorted_lines(growth: "Growth", nodes: Indices, features: Indices) -> Iterator[Lines]:
    """`features` is (any, 1), or (any, nodes) to give each node its own."""
    columns, size = growth.columns, growth.size[nodes, None]
    position = np.arange(width := int(size.max()))
    real, entries = position < size, growth.start[nodes, None] + np.minimum(position, size - 1)
    rows: Indices = np.where(real, growth.rows[entries], len(growth.X))
    mass = growth.gains.mass(nodes[:, None], entries) * real
    copies = growth.copies[entries] * real if growth.rules.floor_counts == "copies" else None
    # Sorting a code with its place in the low bits is several times faster than argsort.
    bits = rows.size.bit_length()
    kind: Any = np.int32 if columns.padding.bit_length() + bits < 32 else np.int64
    place, step = np.arange(rows.size, dtype=kind).reshape(rows.shape), BLOCK_SIZE // rows.size + 1
    codes = columns.by_row.take(rows, axis=0).transpose(2, 0, 1)  # a row's codes lie together
    for first in range(0, len(features), step):
        part = features[first : first + step]
        key: Any = codes[part[:, 0]] if part.shape[1] == 1 else codes[part, np.arange(len(nodes))]
        key = key.astype(kind, order="C", copy=False)
        key <<= bits
        key |= place
        key = key.reshape(-1, width)
        key.sort()
        order = (key & ((1 << bits) - 1)).astype(np.intp)
        key >>= bits
        node, feature = (each.reshape(-1, 1) for each in np.broadcast_arrays(nodes, part))
        yield Lines(
            node,
            feature,
            key,
            mass.take(order, mode="clip"),
            None if copies is None else copies.take(order),
        )


class Histograms:
    """Counts each leaf's rows by bin, and adds the leaves up: one pass serves all nodes."""

    def __init__(self, growth: "Growth") -> None:
        self.growth = growth
        self._terms: list[Floats | None] = []

    def of(self, places: Indices, width: int, nodes: Indices) -> tuple[Mass, Floats]:
        """The mass and the count in each bin of these nodes. `places` is the bin of each row."""
        growth, summary = self.growth, self.growth.summary
        if not self._terms:
            self._prepare()
        key = growth.leaf * width + places.take(growth.rows)
        moment, weight, *count = (
            growth.summed_up(np.bincount(key, terms, len(growth.size) * width).reshape(-1, width))[
                nodes
            ]
            for terms in self._terms
        )
        # From the root's units and centre to the node's own.
        root, node = growth.root[nodes, None], nodes[:, None]
        up = scaled(
            1.0, (summary.target_exponent[root] - summary.target_exponent[node]).clip(max=999)
        )
        heavier = scaled(
            1.0, (summary.weight_exponent[root] - summary.weight_exponent[node]).clip(max=999)
        )
        shift = summary.origin[root] * up - summary.origin[node]
        shift += growth.gains.centre[root] * up - growth.gains.centre[node]
        if not count:  # the rows weigh the same, so they were only counted
            count, weight = [weight], weight * (summary.weight[root] / growth.counted[root])
        weight = weight * heavier
        return pairs(weight, moment * (up * heavier) + weight * shift), reals(count[0])

    def _prepare(self) -> None:
        growth = self.growth
        mass = growth.gains.mass(growth.root[growth.leaf], slice(None))
        copies = growth.copies if growth.rules.floor_counts == "copies" else None
        even = copies is None and growth.even_weights
        self._terms = [mass.imag.copy(), *([] if even else [mass.real.copy()]), copies]


def _sparse_lines(growth: "Growth", X: Sparse, chosen: Flags) -> Iterator[Lines]:
    """What a feature's stored entries leave of a node's totals lies at the absent value."""
    columns, n_codes = growth.columns, growth.columns.padding
    numeric = np.isin(np.arange(X.shape[1]), columns.numeric)
    for nodes, entries in growth.runs(chosen, 1 + len(X.value) // len(X)):
        size = growth.size[nodes]
        own = np.arange(len(nodes)).repeat(size)
        mass = growth.gains.mass(nodes[own], entries)
        count = (
            growth.copies[entries] if growth.rules.floor_counts == "copies" else np.ones(len(own))
        )
        terms = np.array([mass.real, mass.imag, count])
        stored, at = X.entries(growth.rows[entries])
        stored, at = (each[numeric[X.feature[stored]]] for each in (stored, at))
        line = own[at] * X.shape[1] + X.feature[stored]
        keys, sums = _summed_by(line * n_codes + columns.code[stored], terms[:, at])
        line, held = _summed_by(keys // n_codes, sums)
        rest = np.add.reduceat(terms, size.cumsum() - size, axis=1)[:, line // X.shape[1]] - held
        absent = (line * n_codes + columns.absent[line % X.shape[1]])[some := rest[2] > 0]
        keys, sums = _summed_by(np.append(keys, absent), np.hstack([sums, rest[:, some]]))
        first = keys.searchsorted(line * n_codes)
        widths = np.diff(first, append=len(keys))
        line, first, widths = (each[widths > 1] for each in (line, first, widths))
        for stack in stacks(widths):
            position = np.arange(widths[stack].max())
            real, place = position < widths[stack, None], first[stack, None] + position
            weight, moment, count = sums.take(place, axis=1, mode="clip") * real
            code = np.where(real, keys.take(place, mode="clip") % n_codes, columns.padding)
            node, feature = np.divmod(line[stack, None], X.shape[1])
            yield Lines(nodes[node], feature, code, pairs(weight, moment), count)


def _summed_by(keys: Any, terms: Floats) -> tuple[Indices, Floats]:
    distinct, place = np.unique(keys, return_inverse=True)
    return distinct, np.array([np.bincount(place, each, len(distinct)) for each in terms])


def missing_first(growth: "Growth", lines: Lines) -> Lines | None:
    """The lines that hold missing values, with those moved from the end to the front."""
    columns = growth.columns
    if not columns.incomplete[lines.feature].any():
        return None
    missing = lines.code == columns.missing
    some = np.flatnonzero(
        (missing if lines.counts is None else missing & (lines.counts > 0)).any(axis=1)
    )
    if not some.size:
        return None
    position, moved = np.arange(missing.shape[1]), missing[some].sum(axis=1, keepdims=True)
    real = missing[some].argmax(axis=1)[:, None] + moved
    order = np.where(
        position < moved, position + real - moved, position - moved * (position < real)
    )
    code = np.where(position < moved, -1, np.take_along_axis(lines.code[some], order, 1))
    order += some[:, None] * len(position)
    count = None if lines.counts is None else lines.counts.take(order)
    return Lines(lines.node[some], lines.feature[some], code, lines.mass.take(order), count)


def meets_floors(
    growth: "Growth", node: Indices, sides: tuple[Mass, Mass], counts: tuple[Floats, Floats]
) -> Flags:
    """Whether both sides surely have the least count and the least weight (CART-legal-cut)."""
    least_count, least_weight = growth.floors
    legal = (counts[0] >= (least := max(least_count, 1e-9))) & (counts[1] >= least)
    if least_weight.any():  # a sum that only just reaches the floor may round below it
        floor = scaled(
            least_weight[node] * (1 + growth.floor_slack), -growth.summary.weight_exponent[node]
        )
        legal = legal & (np.minimum(sides[0].real, sides[1].real) >= floor)
    return np.asarray(legal)
