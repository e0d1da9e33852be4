"""Try every legal cut of every node that was split or might have been."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from qrf_conformance.core.arrays import Flags, Floats, Indices, find, reals
from qrf_conformance.core.tables import Sparse
from qrf_conformance.judges.categories import Tally
from qrf_conformance.judges.criteria import running_sides
from qrf_conformance.judges.lines import Histograms, Lines, all_lines, meets_floors, missing_first

if TYPE_CHECKING:
    from qrf_conformance.judges.growth import Growth


@dataclass(frozen=True)
class Scan:
    """The best merit of each feature at each node. A pair that offers no cut is left out."""

    growth: "Growth"
    node: Indices
    feature: Indices
    merit: Floats
    beats: Floats  # the chance that the feature, if drawn, beats the node's own cut

    def forces(self, bar: Floats) -> Flags:
        """The nodes at which every draw of features holds a cut above the bar."""
        above = self.merit > bar[self.node]
        sure = np.bincount(self.node[above & self.surely_drawn], minlength=len(bar)) > 0
        return np.asarray(sure | (np.bincount(self.node[above], minlength=len(bar)) > self.undrawn))

    @cached_property
    def undrawn(self) -> Indices:
        """How many of the features open to each node were not drawn."""
        growth, drawn = self.growth, self.growth.rules.features_drawn
        among = growth.X.shape[1] if growth.allowed is None else growth.allowed.sum(axis=1)
        return growth.per_node(np.maximum(among - drawn, 0) if drawn else 0).astype(np.intp)

    @cached_property
    def surely_drawn(self) -> Flags:
        """The feature of the node's own cut, and of any other that came from the same draw."""
        growth, nodes = self.growth, self.growth.nodes
        if growth.rules.draws != "tree":
            return np.asarray(self.feature == nodes.feature[self.node])
        first = nodes.tree * growth.X.shape[1]
        return (
            find(np.unique((first + nodes.feature)[growth.inner]), first[self.node] + self.feature)
            >= 0
        )

    @cached_property
    def best(self) -> Floats:
        """The merits as a table, (nodes, features), with -inf for no cut."""
        table = np.full((len(self.growth.size), self.growth.X.shape[1]), -np.inf)
        table[self.node, self.feature] = self.merit
        return table

    @cached_property
    def greatest(self) -> Floats:
        """Each node's best merit."""
        greatest = np.full(len(self.growth.size), -np.inf)
        np.maximum.at(greatest, self.node, self.merit)
        return greatest


@np.errstate(all="ignore")
def scan(growth: "Growth") -> Scan:
    chosen = (growth.inner | growth.open) & (growth.size > 1)
    own = growth.gains.own + growth.gains.tolerance
    least = np.where(growth.inner, growth.gains.own - growth.gains.tolerance, -np.inf)
    found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0), np.empty(0))]
    for lines in all_lines(growth, chosen):
        merit = merits(growth, lines)
        best = _greatest(merit)
        beats = (
            _share_above(growth, lines, merit, own)
            if growth.rules.threshold == "random"
            else best * 0
        )
        if turned := missing_first(growth, lines):
            key, other = (
                each.node[:, 0] * growth.X.shape[1] + each.feature[:, 0] for each in (lines, turned)
            )
            some = np.isin(key, other)
            best[some] = np.maximum(best[some], _greatest(merits(growth, turned)))
            beats[some] *= growth.columns.binned[lines.feature[some, 0]]  # a bin is tried both ways
        columns = lines.node[:, 0], lines.feature[:, 0], best, beats
        if isinstance(growth.X, Sparse) and growth.rules.retries_features:
            # There may be millions, and those below a node's own cut decide nothing.
            rival = best >= least[columns[0]]
            columns = columns[0][rival], columns[1][rival], best[rival], beats[rival]
        found.append(columns)
    found += _categorical(growth, np.flatnonzero(chosen))
    node, feature, merit, beats = map(np.concatenate, zip(*found, strict=True))
    if growth.rules.threshold != "random":
        beats = reals(merit > own[node])
    elif not growth.rules.retries_features:  # a poor draw above may have dropped the feature
        beats *= growth.depth[node] == 0
    kept = (merit > -np.inf) & allowed(growth, node, feature)
    if not growth.rules.retries_features:
        kept &= _still_tried(growth, node, feature, merit)
    return Scan(growth, node[kept], feature[kept], merit[kept], beats[kept])


def merits(growth: "Growth", lines: Lines) -> Floats:
    """The merit of the cut at each gap of each line; -inf where it is not surely legal."""
    merit, left, right = growth.gains.merits_along(lines.node, lines.feature, lines.mass)
    gap = lines.code[:, :-1] < lines.code[:, 1:]
    if growth.rules.threshold == "random":  # it is drawn between values, so there must be two
        gap &= lines.code[:, 1:] < growth.columns.missing
    on_left = (
        np.arange(1.0, lines.code.shape[1])
        if lines.counts is None
        else lines.counts[:, :-1].cumsum(axis=1)
    )
    counts = on_left, growth.counted[lines.node] - on_left
    if lines.code[0, 0] < 0:  # missing values alone on a side are on the right (MIS-cuts)
        missing = (lines.code < 0) * (1.0 if lines.counts is None else lines.counts)
        gap &= on_left > missing.sum(axis=1, keepdims=True)
    if growth.rules.floor_counts == "estimated" and not growth.even_weights:
        gap &= np.minimum(*counts) > 0
        counts = estimated_counts(growth, lines, -1)
    gap &= meets_floors(growth, lines.node, (left, right), counts)
    if growth.rules.counts_weightless:  # a side may have rows and no mean
        gap &= np.isfinite(merit)
    np.putmask(merit, ~gap, -np.inf)
    return merit


def estimated_counts(growth: "Growth", lines: Lines, lean: int) -> tuple[Floats, Floats]:
    """Each side's rows, reckoned from its weight bin by bin and rounded, as LightGBM does.

    One side is counted and the other is the rest. `lean` is -1 for the least that either may be
    taken to hold, and 1 for the most.
    """
    size, reached = growth.size[lines.node], lines.mass.real.cumsum(axis=1)
    last = np.diff(lines.code, append=growth.columns.padding + 1) > 0
    in_bin = np.diff(np.maximum.accumulate(reached * last, axis=1), prepend=0) * (
        size / reached[:, -1:]
    )
    (a, b), (c, d) = (
        running_sides(np.floor(in_bin * (1 + way * 1e-6) + 0.5)) for way in (lean, -lean)
    )
    pick = np.minimum if lean < 0 else np.maximum
    return pick(a, size - d), pick(b, size - c)


def _greatest(merit: Floats) -> Floats:
    """NumPy reduces short lines far faster by column."""
    return reals(merit.T.copy().max(axis=0) if merit.shape[1] < 32 else merit.max(axis=1))


def _share_above(growth: "Growth", lines: Lines, merit: Floats, bar: Floats) -> Floats:
    """The share of each line's range in which a threshold would beat the bar. With bins, it is
    any edge of the feature but perhaps one, wherever the node's values lie."""
    gaps = np.diff(growth.columns.value(lines.feature, lines.code))
    gaps[~np.isfinite(gaps)] = 0
    above, feature = merit > bar[lines.node], lines.feature[:, 0]
    share = np.nan_to_num(reals((gaps * above).sum(axis=1) / gaps.sum(axis=1)))
    if (binned := growth.columns.binned[feature]).any():
        edges = (np.diff(lines.code) * above).sum(axis=1) - 1
        share[binned] = (edges.clip(0) / growth.columns.count[feature])[binned]
    return share


def _categorical(
    growth: "Growth", nodes: Indices
) -> Iterator[tuple[Indices, Indices, Floats, Floats]]:
    histograms = Histograms(growth)
    for feature, (categories, places) in growth.columns.categories.items() if nodes.size else ():
        sums = histograms.of(places, len(categories) + 1, nodes)
        best = growth.rules.category_search(
            Tally(growth, feature, categories, nodes[:, None], *sums)
        )
        yield nodes, np.full(len(nodes), feature), best, np.zeros(len(nodes))


def allowed(growth: "Growth", node: Indices, feature: Indices) -> Flags:
    """Whether each node may cut each feature, given its tree's draw and the cuts above it."""
    nodes, groups = growth.nodes, growth.rules.interactions
    result = np.ones(len(node), bool)
    if (drawn := growth.allowed) is not None:
        result = drawn[node if len(drawn) == len(nodes.tree) else nodes.tree[node], feature]
    if groups:
        holds = np.zeros((len(groups), growth.X.shape[1]), bool)
        for members, group in zip(holds, groups, strict=True):
            members[list(group)] = True
        fits = np.ones((len(nodes.left), len(groups)), bool)
        for cut in nodes.branches:
            fits[nodes.left[cut]] = fits[nodes.right[cut]] = fits[cut] & holds.T[nodes.feature[cut]]
        result &= (fits @ holds)[node, feature]
    return result


def _still_tried(growth: "Growth", node: Indices, feature: Indices, merit: Floats) -> Flags:
    """Whether the feature surely offered enough gain at every ancestor of the node."""
    gains, n_features = growth.gains, growth.X.shape[1]
    least = growth.per_node(0.0 if growth.rules.min_gain is None else growth.rules.min_gain)
    bar = gains.as_merit(least) + gains.tolerance
    order = np.argsort(key := node * n_features + feature)
    above = find(key[order], growth.parent[node] * n_features + feature)
    at_root = growth.depth[node] == 0
    tried = at_root | ((above >= 0) & (merit > bar[node])[order[above]])
    above = np.where(above < 0, np.arange(len(node)), order[above])
    for _ in range(len(growth.nodes.levels).bit_length()):  # each step looks twice as far up
        tried, above = tried & tried[above], above[above]
    return np.asarray(tried)


@np.errstate(all="ignore")
def best_threshold(growth: "Growth", node: int, feature: int) -> float | None:
    """Where a feature's best cut lies, for a report. None for a cut by category."""
    found: list[tuple[float, float]] = []
    for lines in all_lines(growth, np.arange(len(growth.size)) == node):
        for each in filter(None, (lines, missing_first(growth, lines))):
            for line in np.flatnonzero(each.feature == feature):
                at = (merit := merits(growth, each)[line]).argmax()
                low, high = growth.columns.value(
                    np.array(feature), each.code[line, at : at + 2].clip(0)
                )
                exact = growth.columns.edges[feature] is None and np.isfinite(high)
                found.append((merit[at], float(low / 2 + high / 2 if exact else high)))
    return max(found)[1] if found else None
