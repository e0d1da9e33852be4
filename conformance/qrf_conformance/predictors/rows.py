"""Rows built from the trees: one for each leaf, and several on and beside each cut."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qrf_conformance.auditing.probes import beside
from qrf_conformance.core.arrays import Flags, Floats, Indices, reals
from qrf_conformance.core.standard import Precision
from qrf_conformance.core.trees import CODES
from qrf_conformance.predictors.model import Model

# Each row belongs to one stage.
STAGES = (
    "leaves",
    "thresholds",
    "zeros",
    "categories",
    "unseen categories",
    "missing values",
    "your rows",
)
LEAVES, THRESHOLDS, ZEROS, CATEGORIES, UNSEEN, MISSING, OWN = range(len(STAGES))
NO_ROW = -1  # a value that only opens a way down
BACKGROUNDS = 61
ENDLESS = 1e300  # a threshold that only parts missing values from all others
FAR = 2.0**100  # beyond the thresholds, and within float32
BETWEEN = 0.382  # of the way across a gap; halfway is often another threshold


@dataclass(frozen=True)
class Domain:
    """What an engine can be given."""

    n_features: int
    dtype: Precision
    missing: bool
    labels: Mapping[int, Sequence[Any]]  # feature -> what it is given in place of each code
    unseen_label: bool  # whether the last of those is one that the model has never seen

    @cached_property
    def unseen(self) -> Floats:
        """For each feature that label's code, which the model reads as missing; else NaN."""
        codes = np.full(self.n_features, np.nan)
        for feature, labels in self.labels.items() if self.unseen_label else ():
            codes[feature] = len(labels) - 1
        return codes


class Rows:
    """Each row is a background, moved onto the path to one node, so a table is made on demand."""

    def __init__(self, model: Model, domain: Domain, own: Floats | None) -> None:
        self.model, self.nodes, self.domain = model, model.nodes, domain
        self.own = np.empty((0, domain.n_features)) if own is None else own  # not yet rounded
        nodes, rng = self.nodes, np.random.default_rng(0)
        self.entry = np.zeros(len(nodes.left))  # a value that leads to each node from its parent
        self.reachable = np.isin(np.arange(len(nodes.left)), nodes.roots[: model.used])
        self._via = self._earlier_steps()
        self._codes = self._categories()
        backgrounds = rng.uniform(-1, 1, (BACKGROUNDS, domain.n_features)).round(3)
        self._between = np.full((len(nodes.left), 2), np.nan)
        for feature, marks in model.thresholds.items():
            backgrounds[:, feature] = rng.choice(self._gaps(feature, marks), BACKGROUNDS)
        for feature, (codes, stage) in self._codes.items():
            backgrounds[:, feature] = rng.choice(codes[stage == CATEGORIES], BACKGROUNDS)
        backgrounds = np.where(self._usable(backgrounds), self._given(backgrounds), 0)

        # Besides the aimed rows: the backgrounds as they are, and with many odd values.
        many = rng.random(backgrounds.shape) < np.linspace(0.2, 1, BACKGROUNDS)[:, None]
        numbers = many & ~np.isin(np.arange(domain.n_features), list(self._codes))
        signs, whole = rng.choice([-1.0, 1.0], many.shape), {LEAVES: backgrounds}
        for name, size in ((THRESHOLDS, FAR), (ZEROS, 0.0)):
            whole[name] = np.where(numbers, signs * size, backgrounds)
        whole |= {MISSING: np.where(many, np.nan, backgrounds)} if domain.missing else {}
        whole |= {} if own is None else {OWN: self._given(own)}
        self._table = np.concatenate(list(whole.values()))
        stage = np.repeat(list(whole), [len(each) for each in whole.values()])
        levels = [self._aimed(cuts[self.reachable[cuts]]) for cuts in nodes.branches]
        first = np.full(len(stage), -1), np.zeros(len(stage)), stage
        node, value, stage = map(np.concatenate, zip(first, *levels, strict=True))
        # The rows of one cut lie together, where they share the work of evaluation.
        order = np.where(node < 0, -1, nodes.parent[node]).argsort(kind="stable")
        self.node: Indices = node[order]  # that each row is aimed at, or -1
        self.value: Floats = value[order]
        self.stage: Indices = stage[order]

    def __len__(self) -> int:
        return len(self.node)

    def __getitem__(self, rows: Indices) -> Floats:
        aimed = self.node[rows] >= 0
        X = self._table[np.where(aimed, 0, rows)]
        X[aimed] = self.towards(self.node[rows[aimed]], self.value[rows[aimed]])
        return X

    def towards(self, node: Indices, value: Floats) -> Floats:
        """Rows that reach these nodes, with these values at the cuts just above them."""
        nodes, row, steps = self.nodes, np.arange(len(node)), []
        X = self._table[nodes.parent[node] % BACKGROUNDS]
        while row.size:
            node = nodes.parent[node]
            steps.append((row, nodes.feature[node], value))
            below = nodes.depth[node] > 0
            row, node, value = row[below], node[below], self.entry[node[below]]
        for row, feature, value in reversed(steps):  # a lower cut's value suits those above it
            X[row, feature] = value
        return X

    def _given(self, values: Floats) -> Floats:
        return reals(values.astype(self.domain.dtype))

    def _seen(self, values: Floats) -> Floats:
        return np.asarray(self.model.routing.read(values.ravel())).reshape(values.shape)

    def _usable(self, values: Floats) -> Flags:
        """No library takes infinity, and none promises what becomes of a number it calls zero."""
        given = self._given(values)
        seen, tiny = self._seen(given), np.abs(given) <= self.model.routing.zero_band
        usable = ~np.isinf(seen) & ~(tiny & (given != 0))
        return np.asarray(usable & (self.domain.missing | ~np.isnan(given)))

    def _gaps(self, feature: int, marks: Floats) -> Floats:
        """A value in each gap between the feature's thresholds. Notes those beside each cut."""
        marks = marks[np.abs(marks) < ENDLESS]
        marks = marks if len(marks) else np.zeros(1)
        margin = size if (size := np.abs(marks).max()) > self.model.routing.zero_band else 1
        ends = np.concatenate([[marks[0] - margin], marks, [marks[-1] + margin]])
        gaps, cuts = ends[:-1] + BETWEEN * np.diff(ends), self.nodes.feature == feature
        below = marks.searchsorted(self.nodes.threshold[cuts])
        self._between[cuts] = gaps.take(below[:, None] + [0, 1], mode="clip")
        return reals(gaps)

    def _categories(self) -> dict[int, tuple[Floats, Indices]]:
        """For each feature of categories, the codes to try and the stage of each."""
        nodes, labelled, found = self.nodes, self.domain.labels, {}
        for feature in {*nodes.feature[nodes.by_category].tolist(), *labelled}:
            if feature in labelled:
                known = np.arange(len(labelled[feature]) - self.domain.unseen_label)
                unseen = [len(known)] * self.domain.unseen_label
            else:
                known = nodes.listed[nodes.feature[nodes.listed // CODES] == feature] % CODES
                known = np.union1d(known, [0])
                # The last four share their low bits with a listed code, which fools a bit set.
                unseen = [np.setdiff1d(known + 1, known)[0], *known[-1] + [1, 32, 64, 256, 65536]]
            stage = np.repeat([CATEGORIES, UNSEEN], [len(known), len(unseen)])
            found[feature] = reals([*known, *unseen]), stage
        return found

    def _earlier_steps(self) -> Indices:
        """For each cut, the last node on its path that was entered by the same feature, or -1."""
        nodes, via = self.nodes, np.full(len(self.nodes.left), -1)
        cut = at = np.flatnonzero(nodes.left >= 0)
        while (below := nodes.depth[at] > 0).any():
            cut, at = cut[below], at[below]
            same = nodes.feature[nodes.parent[at]] == nodes.feature[cut]
            via[cut[same]] = at[same]
            cut, at = cut[~same], nodes.parent[at[~same]]
        return via

    def _candidates(self, cuts: Indices) -> tuple[Indices, Floats, Indices]:
        """Values to try at these cuts, and the stage of each. The plainest come first."""
        nodes, via = self.nodes, self._via[cuts]
        numeric = cuts[~np.isin(nodes.feature[cuts], list(self._codes))]
        groups = [(numeric, self._between[numeric], NO_ROW)]
        groups.append((numeric, beside(nodes.threshold[numeric]), THRESHOLDS))
        groups.append((numeric, np.zeros(1), ZEROS))
        for feature, (codes, stage) in self._codes.items():
            groups.append((cuts[nodes.feature[cuts] == feature], codes, stage))  # type: ignore[arg-type]
        groups.append((cuts[via >= 0], self.entry[via[via >= 0], None], NO_ROW))
        groups.append((cuts, np.array([np.nan, self.model.routing.missing_value], float), MISSING))
        columns = (np.broadcast_arrays(at[:, None], values, stage) for at, values, stage in groups)
        cut, value, stage = (np.concatenate(each, axis=None) for each in zip(*columns, strict=True))
        usable = self._usable(value)
        return cut[usable], self._given(value[usable]), stage[usable]

    def _aimed(self, cuts: Indices) -> tuple[Indices, Floats, Indices]:
        """The rows for one level's cuts: the child that each enters, its value and its stage.

        If any value reaches a child, a candidate does: either the one that reached the cut, or,
        as the threshold then lies among those that reach the cut, the nearest on that side.
        """
        nodes, routing = self.nodes, self.model.routing
        cut, value, stage = self._candidates(cuts)
        seen = np.where(value == self.domain.unseen[nodes.feature[cut]], np.nan, self._seen(value))
        step = self._via[cut]
        arrives, live = np.ones(len(cut), bool), np.flatnonzero(step >= 0)
        while live.size:
            above = nodes.parent[step[live]]
            right = nodes.right[above] == step[live]
            arrives[live] = nodes.goes_right(above, seen[live], routing) == right
            step[live] = self._via[above]
            live = live[arrives[live] & (step[live] >= 0)]
        child = np.where(nodes.goes_right(cut, seen, routing), nodes.right[cut], nodes.left[cut])

        ranked = np.flatnonzero(arrives)[np.isnan(seen[arrives]).argsort(kind="stable")]
        best = ranked[np.unique(child[ranked], return_index=True)[1]]
        self.entry[child[best]], self.reachable[child[best]] = value[best], True
        stage[best[nodes.left[child[best]] < 0]] = LEAVES
        rows = np.flatnonzero(arrives & (stage != NO_ROW))
        rows = rows[np.lexsort((stage[rows], value[rows], child[rows]))]
        a, b = value[rows[:-1]], value[rows[1:]]
        repeat = (np.diff(child[rows]) == 0) & ((a == b) | (np.isnan(a) & np.isnan(b)))
        rows = np.delete(rows, np.flatnonzero(repeat) + 1)
        return child[rows], value[rows], stage[rows]
