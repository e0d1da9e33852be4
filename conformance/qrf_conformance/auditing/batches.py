"""Replay the fit a few trees at a time: what each was given, as weighted CART's input."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from qrf_conformance.auditing.bundle import Recorded
from qrf_conformance.auditing.subject import Subject
from qrf_conformance.core.arrays import Floats, Indices, reals
from qrf_conformance.core.standard import Standard
from qrf_conformance.core.tables import Sparse
from qrf_conformance.core.trees import assert_structure, leaves_of
from qrf_conformance.judges.growth import Growth
from qrf_conformance.judges.losses import Loss, Quantile

PAIRS = 1 << 18  # of a tree and a row in one batch
OFFERS = 1 << 21  # of a node and a feature in one batch
CATEGORY_NODES = 1 << 11  # in one batch, where each has a table of categories


@dataclass
class Batch:
    """Some trees of a subject. For a booster, `fitted` is the sum that each tree started from."""

    subject: Subject
    trees: slice
    leaves: Indices | None = None
    fitted: Floats | None = None

    @cached_property
    def losses(self) -> list[Loss]:
        subject, loss = self.subject, self.subject.settings.loss
        if self.fitted is None:
            return [loss] * (self.trees.stop - self.trees.start)
        return [loss.in_round(subject.y, F, subject.row_weight) for F in self.fitted]

    @cached_property
    def drift(self) -> Floats | float:
        """How far the grower's residuals may be from ours, (trees, rows)."""
        subject = self.subject
        if self.fitted is None:
            return 0.0
        rounds = np.arange(self.trees.start, self.trees.stop)[:, None]
        other = np.abs(subject.y) if subject.settings.loss.link == "identity" else 2.0
        error = 2 * subject.standard.roundoff + 4 * rounds * Standard().roundoff
        size = np.maximum(np.abs(self.fitted), other)
        return reals(error * (size + size.mean(axis=1, keepdims=True)))

    @cached_property
    def _inputs(self) -> tuple[Any, Any, Any]:
        """The targets, their weights and their noise."""
        subject, y = self.subject, self.subject.y
        if self.fitted is None:
            return y, subject.row_weight, 0.0
        if subject.settings.loss == Loss():
            return y - self.fitted, subject.row_weight, self.drift
        # A live model's sums are replayed to the bit, which decides the sign of a tiny residual.
        exact = subject.settings.loss.refits and not isinstance(subject.bundle.model, Recorded)
        table = np.empty((3, *self.fitted.shape))
        for at, (loss, F, drift) in enumerate(
            zip(self.losses, self.fitted, reals(self.drift), strict=True)
        ):
            near = [F] if exact else [F, F - drift, F + drift]
            target, *others = (
                np.nan_to_num(loss.descent(y, f) / loss.curvature(y, f), posinf=0, neginf=0)
                for f in near
            )
            table[0, at], table[1, at] = target, subject.row_weight * loss.curvature(y, F)
            table[2, at] = np.abs(others[0] - others[1]) if others else 0.0
        if exact and not isinstance(subject.settings.loss, Quantile):
            table[2] = self.drift
        return table[0], table[1], table[2]

    @cached_property
    def growth(self) -> Growth:
        """The trees with the rows, weights and targets that each was grown on."""
        return self._measured(self.subject.bundle.bags)

    @cached_property
    def filling(self) -> Growth:
        """The same with the rows that gave the leaves their values."""
        bags = self.subject.bundle.leaf_bags
        return self.growth if bags is None else self._measured(bags)

    @cached_property
    def folded_start(self) -> float:
        """What the first tree's leaves hold beside their own values, if it is in this batch."""
        return 0.0 if self.trees.start else self.subject.bundle.folded_start or 0.0

    def _measured(self, bags: Any) -> Growth:
        subject, bundle = self.subject, self.subject.bundle
        targets, weights, noise = self._inputs
        trees = list(bundle.trees[self.trees])
        if self.folded_start:
            trees[0] = trees[0]._replace(value=trees[0].value - self.folded_start)
        return Growth(
            trees,
            subject.X,
            targets,
            bags=None if bags is None else bags[self.trees],
            sample_weight=weights,
            rules=subject.rules(self.trees),
            standard=subject.node_standard,
            target_noise=noise,
            allowed=None if bundle.allowed is None else np.vstack(bundle.allowed[self.trees]),
            columns=subject.columns,
            leaves=self.leaves,
        )


def batch_size(subject: Subject) -> int:
    X, nodes = subject.X, len(subject.nodes.tree) / subject.n_trees
    offers = 8 * len(X.value) if isinstance(X, Sparse) else nodes * X.shape[1]
    size = min(PAIRS // len(X), int(OFFERS / max(offers, 1)))
    if subject.bundle.categorical:
        size = min(size, int(CATEGORY_NODES / nodes))
    return max(1, size)


def batches(subject: Subject) -> Iterator[Batch]:
    """Rounds are summed in the library's precision: allowing for float32's drift instead would
    hide errors a hundred times larger."""
    bundle, size, width = subject.bundle, batch_size(subject), subject.settings.trees_per_round
    start = bundle.base if bundle.offset is None else bundle.offset
    total = np.broadcast_to(start, len(subject.y)).astype(subject.profile.sums)
    before = total + (bundle.folded_start or 0.0)
    # A doubt about inherited trees must not hide a fault in the others.
    for first, end in pairwise(
        sorted({*range(0, subject.n_trees, size), bundle.inherited, subject.n_trees})
    ):
        batch = Batch(subject, slice(first, end))
        if subject.boosted:
            nodes = assert_structure(bundle.trees[batch.trees], bundle.n_features)
            leaves = leaves_of(
                nodes,
                subject.X,
                replace(
                    subject.profile.routing, features="float64", zero_band=0.0, missing_value=None
                ),
            )
            batch.leaves, batch.fitted = leaves - nodes.roots[:, None], np.empty(leaves.shape)
            for at, step in enumerate(nodes.value[leaves].astype(total.dtype)):
                batch.fitted[at] = bundle.starts(first + at) if bundle.starts else before
                total = total + step
                if (first + at + 1) % width == 0:
                    before = total
        yield batch
        for growth in vars(batch).values():
            if isinstance(growth, Growth):  # it is in a cycle, which would keep its arrays for long
                vars(growth).clear()
