"""What a table of Shapley values answers, the right answer, and how far from it one may be."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from qrf_conformance.auditing.bundle import Ensemble, NotCovered
from qrf_conformance.core.arrays import Flags, Floats, Indices
from qrf_conformance.core.standard import CORE, ROUNDOFF
from qrf_conformance.core.trees import FittedTree, Nodes, assert_structure, leaves_of
from qrf_conformance.judges.shapley import shapley_tolerance
from qrf_ref import Forest, Tree
from qrf_ref.support.arrays import IN_MEMORY, chunks
from qrf_ref.tree_shapley import cover_shares, values_of_trees

SINGLE = 16 * ROUNDOFF["float32"]  # a few operations in float32
STANDS_OUT = 256  # rounding leaves no value this many times further off than 9 in 10 are


@dataclass(frozen=True)
class Question:
    """A model and rows to explain. With no background, the values are path-dependent."""

    model: Ensemble
    X: Floats
    background: Floats | None = None

    @property
    def definition(self) -> str:
        return "path-dependent" if self.background is None else "interventional"

    @property
    def clause(self) -> str:
        return "SHP-path-dependent" if self.background is None else "SHP-trees"

    @cached_property
    def trees(self) -> Sequence[FittedTree]:
        return self.model.trees[: self.model.trees_used]

    @cached_property
    def nodes(self) -> Nodes:
        return assert_structure(self.trees, self.model.n_features)

    @cached_property
    def forest(self) -> Forest:
        """The same nodes under the same numbers, in the reference's form."""
        return Forest([Tree(*tree[:5]) for tree in self.trees])

    @property
    def divisor(self) -> int:
        return len(self.trees) if self.model.kind == "forest" else 1

    @cached_property
    def share(self) -> Floats:
        """Each node's part of its parent's cover."""
        weights, counts = self.model.node_weights, self.model.node_counts
        covers = (counts if self.model.profile.cover == "count" else weights or counts) or ()
        # A root's cover plays no part, and some models do not record it.
        covers = [np.append(1.0, own[1:]) for own in covers[: len(self.trees)]]
        try:
            return cover_shares(self.forest, covers)
        except ValueError:
            raise NotCovered(
                f"path-dependent values need each node's {self.model.profile.cover}, above zero on "
                "some side of each cut, and the model does not record that: explain it against a "
                "background instead"
            ) from None

    @cached_property
    def values(self) -> Floats:
        """(rows, features), before any link."""
        routing = self.model.profile.routing

        def goes_right(cuts: Indices, x: Floats) -> Flags:
            at = cuts.repeat(x.shape[1])
            return self.nodes.goes_right(at, x.ravel(), routing).reshape(x.shape)

        X = np.asarray(routing.read(self.X))
        values = partial(values_of_trees, self.forest, self.divisor, X, goes_right=goes_right)
        if self.background is None:
            return values(share=self.share)
        return values(background=np.asarray(routing.read(self.background)))

    @cached_property
    def node_means(self) -> Floats:
        """The mean of the leaves under each node, by their covers."""
        means, nodes = self.nodes.value.copy(), self.nodes
        for cuts in reversed(nodes.branches):
            children = np.array([nodes.left[cuts], nodes.right[cuts]])
            means[cuts] = (self.share[children] * means[children]).sum(axis=0)
        return means

    def leaves(self, rows: Floats) -> Indices:
        """(trees, rows)"""
        return leaves_of(self.nodes, rows, self.model.profile.routing)

    def reaching(self, rows: Floats) -> Floats:
        """How many of the rows reach each node."""
        nodes, count = self.nodes, np.zeros(len(self.nodes.left))
        for part in chunks(len(rows), len(self.trees), IN_MEMORY):
            count += np.bincount(self.leaves(rows[part]).ravel(), minlength=len(count))
        for cuts in reversed(nodes.branches):
            count[cuts] = count[nodes.left[cuts]] + count[nodes.right[cuts]]
        return count

    @cached_property
    def base(self) -> float:
        """The worth of no features, from which the values lead to each prediction."""
        if (rows := self.background) is None:
            total = self.node_means[self.nodes.roots].sum()
        else:
            leaf = self.nodes.left < 0
            total = self.reaching(rows)[leaf] / len(rows) @ self.nodes.value[leaf]
        return float(self.model.base + total / self.divisor)

    @cached_property
    def size(self) -> float:
        """The most that the trees can add to a prediction."""
        leaves = np.where(self.nodes.left < 0, np.abs(self.nodes.value), 0)
        return float((np.maximum.reduceat(leaves, self.nodes.roots) / self.divisor).sum())

    @cached_property
    def spread(self) -> float:
        """The most that they can set two predictions apart."""
        leaves = np.where(self.nodes.left < 0, self.nodes.value, np.nan) / self.divisor
        high, low = (end.reduceat(leaves, self.nodes.roots) for end in (np.fmax, np.fmin))
        return float((high - low).sum())

    @property
    def longest_path(self) -> int:
        """The most features that a path can cut."""
        return min(len(self.nodes.branches), self.model.n_features)

    @property
    def terms(self) -> int:
        return len(self.nodes.left) + (0 if self.background is None else len(self.background))

    def summing(self, size: Floats | float) -> Floats:
        """What a float32 sum of all the terms may lose, if it is of this size."""
        return np.asarray(SINGLE * (1 + self.terms**0.5 / 4) * size)

    def rounded_leaves(self, values: Floats) -> float:
        """The most that these values can have lost by work on leaves in float32."""
        float32 = self.model.profile.sums == "float32"
        if self.background is not None:  # shap does that work in float32, and answers in float64
            # Values found from float32 predictions carry the rounding of the start too.
            return SINGLE * (self.size + float32 * min(abs(self.model.base), 100 * self.size))
        if float32:  # the usual TreeSHAP loses a bit at each level
            return SINGLE * self.size * 2.0 ** min(max(self.longest_path - 12, 0), 10)
        with np.errstate(over="ignore"):
            single = np.array_equal(values, values.astype(np.float32))
        return SINGLE * (self.size if single else min(self.size, self.spread))

    def wrong(self, values: Floats) -> Flags:
        """The values that float32 arithmetic does not excuse.

        Rounded leaves may cost far more than rounded sums, as when targets have an offset. That
        touches most values, so it excuses only what does not stand out from the rest.
        """
        with np.errstate(over="ignore"):
            errors = np.nan_to_num(np.abs(values - self.values), nan=np.finfo(float).max)
        double = shapley_tolerance(self.terms, self.size, CORE)
        largest = np.abs(self.values).max(axis=1, keepdims=True)
        telling = errors[np.abs(self.values) > double]
        usual = np.quantile(telling, 0.9, method="lower") if telling.size >= 10 else np.inf
        leaves = STANDS_OUT * min(usual, self.rounded_leaves(values) / STANDS_OUT)
        sums = self.summing(np.maximum(largest, np.median(largest)))
        return np.asarray(errors > double + sums + leaves)
