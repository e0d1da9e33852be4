"""What a model's trees predict, and how far rounding may move an engine's answer from that."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qrf_conformance.auditing.bundle import Ensemble
from qrf_conformance.core.arrays import Flags, Floats, Indices, reals
from qrf_conformance.core.standard import ROUNDOFF
from qrf_conformance.core.trees import Nodes, Routing, assert_structure, leaves_of
from qrf_conformance.judges.losses import LINKS, Link

U32, U64 = ROUNDOFF["float32"], ROUNDOFF["float64"]
ENTRIES = 1 << 22  # in one table of rows × features, or of trees × rows
BINADES = 6  # below these, a float32 sum drifts by too little to matter


@dataclass(frozen=True)
class Model:
    """link(base + the sum of the first `used` trees / divisor). A suspected fault is another."""

    nodes: Nodes
    routing: Routing
    used: int
    base: float
    divisor: float
    link: Link
    prepare: Callable[[Floats], Floats] = reals  # what is done to the rows first
    wide: bool = False  # whether the engine has shown that it sums in float64

    @classmethod
    def of(cls, model: Ensemble) -> "Model":
        nodes = assert_structure(model.trees, model.n_features)
        used = model.trees_used or len(model.trees)
        divisor = used if model.kind == "forest" else 1
        return cls(nodes, model.profile.routing, used, model.base, divisor, LINKS[model.link])

    @cached_property
    def thresholds(self) -> dict[int, Floats]:
        """For each feature that is cut, its ascending thresholds: none if it holds categories."""
        cuts = np.flatnonzero(self.nodes.left >= 0)
        cuts = cuts[self.nodes.feature[cuts].argsort()]
        features, first = np.unique(self.nodes.feature[cuts], return_index=True)
        return {
            feature: np.unique(
                self.nodes.threshold[[] if self.nodes.by_category[own].any() else own]
            )
            for feature, own in zip(features.tolist(), np.split(cuts, first[1:]), strict=False)
        }

    def batches(self, rows: Indices, n_features: int) -> list[Indices]:
        """Runs of rows that are few enough to evaluate together."""
        step = max(1, min(1 << 14, ENTRIES // max(n_features, self.used)))
        return [rows[first : first + step] for first in range(0, len(rows), step)]

    def seen(self, X: Floats) -> Floats:
        """The rows as the cuts see them."""
        return np.asarray(self.routing.read(self.prepare(X)))

    def leaves(self, X: Floats) -> Indices:
        """(trees, rows)"""
        used = replace(self.nodes, roots=self.nodes.roots[: self.used])
        return leaves_of(used, self.prepare(X), self.routing)

    def terms(self, X: Floats) -> Floats:
        """What each tree adds: (trees, rows)."""
        return self.nodes.value.take(self.leaves(X)) / self.divisor

    def predict(self, X: Floats) -> Floats:
        return reals(self.link.to_prediction(self.base + self.terms(X).sum(axis=0)))

    def wrong(self, X: Floats, answers: Floats) -> Flags:
        """The answers that rounding does not explain.

        Each of n float32 additions is off by at most u × the largest partial sum. A bound of n
        such errors would hide a wrong leaf. They add up as √n, unless they lean one way.
        """
        first, cell = self._cells(X)
        terms = self.terms(X[first])
        total = self.base + terms.sum(axis=0)
        size = np.abs(terms).sum(axis=0)
        peak = (abs(self.base) + size + np.abs(total)) / 2  # no partial sum is larger, in any order

        def beyond(slack: Floats, u: float) -> Flags:
            expected = reals(self.link.to_prediction(total))
            if self.link is not LINKS["identity"]:
                slack = slack + 8 * u  # the base may be stored as a prediction
            # A link such as 1 - 1 / (1 + exp(F)) rounds at the size of its middle, not its result.
            middle = 0 if self.link is LINKS["log"] else abs(self.link.to_prediction(np.zeros(1)))
            play = np.abs(self.link.to_prediction(total + slack) - expected)
            play += 4 * u * (np.abs(expected) + 2 * middle)
            error = np.abs(answers - expected[cell])
            return np.asarray(~(error <= play[cell]) & (answers != expected[cell]))

        if self.wide:  # it may still store its leaves as float32, or print 15 digits
            return beyond(2 * U32 * size + (2 * self.used + 64) * U64 * peak, U64)
        slack, worst = (
            (count + 4) * U32 * peak for count in (min(4 * self.used**0.5, self.used), self.used)
        )
        doubtful = np.unique(cell[beyond(slack, U32) & ~beyond(worst, U32)])
        for scale in {1, self.divisor}:  # a forest's sum is divided before or after
            slack[doubtful] += _drift(terms[:, doubtful] * scale, peak[doubtful] * scale) / scale
        return beyond(np.minimum(slack, worst), U32)

    def for_engine(self, X: Floats, answers: Floats) -> "Model":
        """Held to float64, if most answers are closer than float32 could bring them."""
        terms = self.terms(X)
        trees, total = terms.sum(axis=0), self.base + terms.sum(axis=0)
        slack = (2 * self.used + 64) * U64 * (abs(self.base) + np.abs(terms).sum(axis=0))
        telling = np.ones(len(X), bool)
        for each in (trees, trees * self.divisor, total, total * self.divisor):
            telling &= np.abs(each - each.astype(np.float32)) > U32 / 64 * np.abs(each)
        expected, high = (reals(self.link.to_prediction(each)) for each in (total, total + slack))
        exact = np.abs(answers - expected) <= np.abs(high - expected) + 64 * U64 * np.abs(expected)
        return replace(self, wide=bool(exact[telling].sum() > max(telling.sum() / 2, 8)))

    def _cells(self, X: Floats) -> tuple[Indices, Indices]:
        """One row from each cell that the thresholds mark off, and the cell of every row."""
        if len(X) * self.used < 4096 * len(self.thresholds) or not self.thresholds:
            return np.arange(len(X)), np.arange(len(X))
        seen = self.seen(X)[:, list(self.thresholds)].T.copy()
        for x, marks in zip(seen, self.thresholds.values(), strict=True):
            if len(marks):
                rank = marks.searchsorted(x, "left" if self.routing.comparison == "<=" else "right")
                x[:] = np.where(np.isnan(x), -1, rank)
        keys = seen.T.copy().view(f"V{seen.itemsize * len(seen)}").ravel()
        _, first, cell = np.unique(keys, return_index=True, return_inverse=True)
        return first, cell


def _drift(terms: Floats, peak: Floats) -> Floats:
    """How far a float32 sum leans one way, as it does when terms repeat or are tiny beside it.

    Between two powers of 2, adding a term rounds that term to a fixed step, whatever the order.
    """
    stored, step = reals(terms.astype(np.float32)), reals(np.spacing(peak.astype(np.float32)))
    steps = (step / 2**down for down in range(BINADES))
    return reals(sum(np.abs((np.round(stored / s) * s - stored).sum(axis=0)) for s in steps))
