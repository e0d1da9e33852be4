"""Measure every node of given trees on their training data. `cuts` passes judgement on it.

Rows are ordered so that each node owns one run of them. Nodes of like size are then stacked,
padded with rows of weight zero, so that every sum runs along one node only.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core.arrays import Flags, Floats, Indices
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.standard import CORE, Standard
from qrf_conformance.core.trees import (
    SPEC_ROUTING,
    Routing,
    assert_structure,
    descend,
    tree_batches,
)

BLOCK_SIZE = 1 << 15  # entries in one stack: small enough to stay in the processor's cache
ROWS_NAMED = 20


@dataclass(frozen=True)
class Rules:
    """The settings that trees were grown under. The defaults are the specification's."""

    max_depth: int | None = None
    min_samples_leaf: float = 1
    features_drawn: int | None = None  # at each node; None is all of them
    l2_regularization: float = 0.0
    learning_rate: float = 1.0  # leaf values are stored multiplied by it
    # The rest are conventions of libraries. min_gain may be one a tree, feature_gap one a feature.
    routing: Routing = SPEC_ROUTING
    floor_counts: Literal["rows", "copies", "weight"] = "rows"  # unit of min_samples_leaf
    min_samples_split: int = 2  # in copies if the floor counts those, else in rows
    min_gain: float | Floats | None = None  # may stop if it gains no more; None: zero gain splits
    feature_gap: float | Floats = 0.0  # cuts between values this close need not be tried
    equal_targets_stop: bool = True  # False lets a node of equal targets split
    accuracy: float = 0.0  # unit roundoff of stored targets, values, gains and thresholds


SPEC_RULES = Rules()


class Stack(NamedTuple):
    """Nodes of like size, (nodes, width), each in its own units: see `Summary`."""

    nodes: Indices
    rows: Indices
    real: Flags
    weight: Floats
    target: Floats
    centred: Floats
    penalty_weight: Floats  # λ: the weight of each side's phantom row, (nodes, 1)
    phantom: Floats  # that row's centred target, (nodes, 1)
    target_exponent: Indices
    weight_exponent: Indices


class Summary(NamedTuple):
    """Figures for each node, with targets in units of 2^target_exponent and weights in units
    of 2^weight_exponent, so that no square overflows."""

    target_exponent: Floats
    weight_exponent: Floats
    weight: Floats
    counted: Floats  # what the leaf floor counts
    least: Floats
    greatest: Floats
    mean: Floats  # G / (H + λ)
    squares: Floats  # Σ w y²
    sse: Floats  # with the two phantom rows
    penalty: Floats
    separation: Floats  # of the node's own cut: its gain plus the penalty
    below: Floats  # the feature's values next to that cut, in the data's units
    above: Floats


class Scan(NamedTuple):
    """The separations open to each node; -inf where there is no legal cut."""

    best: Floats  # (nodes, features)
    threshold: Floats  # of that best cut, (nodes, features)
    earlier: Floats  # the best of the node's own feature below its own threshold, (nodes,)


def _separation(a: Floats, left_sum: Floats, b: Floats, right_sum: Floats) -> Floats:
    """ab/(a+b)·(left mean − right mean)², for sides that weigh a and b."""
    return np.asarray(a * b / (a + b) * (left_sum / a - right_sum / b) ** 2)


def running_sides(terms: Floats) -> tuple[Floats, Floats]:
    """Sums left and right of each gap. The right is not total − left, which would cancel."""
    return terms[..., :-1].cumsum(axis=-1), terms[..., :0:-1].cumsum(axis=-1)[..., ::-1]


class Growth:
    """Trees with the data they were grown on. Raises a Fault if their structure is wrong.

    `y` is (rows,), or (trees, rows) if each tree had its own targets. `target_noise`, one number
    or one per tree, bounds how far the grower's targets may have been from `y`. `allowed`,
    (trees, features), marks the features that each tree could use, if not all.
    """

    def __init__(
        self,
        trees: Sequence[Any],
        X: ArrayLike,
        y: ArrayLike,
        *,
        bags: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        rules: Rules = SPEC_RULES,
        standard: Standard = CORE,
        target_noise: ArrayLike = 0.0,
        allowed: Flags | None = None,
    ) -> None:
        self.rules, self.standard, self.allowed = rules, standard, allowed
        self.X = rules.routing.read(X)
        self.nodes = nodes = assert_structure(trees, self.X.shape[1])
        shape = len(nodes.roots), len(self.X)
        self.y = np.broadcast_to(np.asarray(y, dtype=np.float64), shape)
        self.bags = np.broadcast_to(1 if bags is None else np.asarray(bags), shape)
        given = 1.0 if sample_weight is None else sample_weight
        self.sample_weight = np.broadcast_to(np.asarray(given, dtype=np.float64), shape[1:])
        self.noise = np.broadcast_to(np.asarray(target_noise, np.float64), shape[:1])[nodes.tree]
        self.inner = nodes.left >= 0
        self.depth = np.zeros_like(nodes.left)
        self.parent = np.arange(len(nodes.left))  # a root is its own
        self.size = np.zeros_like(nodes.left)  # rows of positive weight
        self.start = np.zeros_like(nodes.left)
        self.rows = self._order_rows()

    def _order_rows(self) -> Indices:
        nodes, size, start = self.nodes, self.size, self.start
        routed = []
        for batch in tree_batches(*self.y.shape):
            tree, rows = np.nonzero((self.bags[batch] > 0) & (self.sample_weight > 0))
            leaves = descend(nodes, self.X, nodes.roots[batch][tree], rows, self.rules.routing)
            size += np.bincount(leaves, minlength=len(size))
            routed.append((rows, leaves))
        branches = [level[self.inner[level]] for level in nodes.levels]
        for level in reversed(branches):
            size[level] = size[nodes.left[level]] + size[nodes.right[level]]
        start[nodes.roots] = np.cumsum(size[nodes.roots]) - size[nodes.roots]
        for depth, level in enumerate(branches, 1):
            left, right = nodes.left[level], nodes.right[level]
            start[left], start[right] = start[level], start[level] + size[left]
            self.depth[left] = self.depth[right] = depth
            self.parent[left] = self.parent[right] = level
        ordered = [rows[np.argsort(start[leaves])] for rows, leaves in routed]
        return np.concatenate([np.empty(0, dtype=np.intp), *ordered])

    def first(self, wrong: Flags) -> int | None:
        """The shallowest flagged node of the first tree that has one."""
        flagged = np.flatnonzero(wrong)
        if not flagged.size:
            return None
        return int(flagged[np.lexsort((self.depth[flagged], self.nodes.tree[flagged]))[0]])

    def fault(self, node: int, clause: str, message: str, **values: Any) -> Fault:
        """A fault that names the node's tree, its index and its first rows."""
        rows = np.sort(self.rows[self.start[node] :][: self.size[node]])[:ROWS_NAMED].tolist()
        return Fault(clause, message, **values, **self.nodes.place(node), rows=rows)

    def stacks(self, chosen: Flags, columns: int = 1) -> Iterator[Stack]:
        """The chosen nodes, in stacks sized for work on this many columns."""
        nodes = np.flatnonzero(chosen)
        nodes = nodes[self.size[nodes].argsort()]
        sizes, end = self.size[nodes], len(nodes)
        while end:
            width = int(sizes[end - 1])
            full = max(1, BLOCK_SIZE // (columns * width))
            alike = end - int(sizes.searchsorted(width * 7 // 8 + 1))
            # A small stack costs more in calls than in padding.
            first = max(0, end - max(1, min(full, alike), full // 16))
            yield self._stack(nodes[first:end])
            end = first

    def _stack(self, nodes: Indices) -> Stack:
        size, tree = self.size[nodes, None], self.nodes.tree[nodes, None]
        position = np.arange(size.max())
        real = position < size
        rows = self.rows[self.start[nodes, None] + np.minimum(position, size - 1)]
        weight, target = self.sample_weight[rows] * real, self.y[tree, rows]
        weight_exponent = np.frexp(weight.max(axis=1, keepdims=True))[1]
        target_exponent = np.frexp(np.abs(target).max(axis=1, keepdims=True))[1]
        weight = np.ldexp(weight, -weight_exponent) * self.bags[tree, rows]
        target = np.ldexp(target, -target_exponent)
        l2 = np.ldexp(float(self.rules.l2_regularization), -weight_exponent)
        # Subtracting the heaviest row first keeps the mean's own rounding out of the SSE.
        origin = np.take_along_axis(target, weight.argmax(axis=1)[:, None], axis=1)
        centred = target - origin
        total = (weight * centred).sum(axis=1, keepdims=True) - 2 * l2 * origin
        mean = total / (weight.sum(axis=1, keepdims=True) + 2 * l2)
        exponents = target_exponent[:, 0], weight_exponent[:, 0]
        return Stack(
            nodes, rows, real, weight, target, centred - mean, l2, -origin - mean, *exponents
        )

    def _counts(self, stack: Stack) -> Floats:
        if self.rules.floor_counts == "rows":
            return stack.real.astype(np.float64)
        copies = self.bags[self.nodes.tree[stack.nodes, None], stack.rows] * stack.real
        each = self.sample_weight[stack.rows] if self.rules.floor_counts == "weight" else 1.0
        return np.asarray(copies * each)

    @cached_property
    @np.errstate(all="ignore")
    def summary(self) -> Summary:
        """Sums over each node and over the two sides of its own cut; zeros if it is empty."""
        table = np.zeros((len(Summary._fields), len(self.size)))
        left_size = np.where(self.inner, self.size[self.nodes.left], 0)
        for stack in self.stacks(self.size > 0):
            nodes, weight, target = stack.nodes, stack.weight, stack.target
            l2, phantom = stack.penalty_weight[:, 0], stack.phantom[:, 0]
            left = np.arange(weight.shape[1]) < left_size[nodes, None]
            moment, pull = weight * stack.centred, l2 * phantom
            a, b = (weight * left).sum(axis=1), (weight * ~left).sum(axis=1)
            left_sum, right_sum = (moment * left).sum(axis=1), (moment * ~left).sum(axis=1)
            separation = _separation(a + l2, left_sum + pull, b + l2, right_sum + pull)
            total = (weight * target).sum(axis=1)
            mean = total / (a + b + l2)
            x = self.X[stack.rows, self.nodes.feature[nodes, None]]
            figures = Summary(
                target_exponent=stack.target_exponent.astype(np.float64),
                weight_exponent=stack.weight_exponent.astype(np.float64),
                weight=a + b,
                counted=self._counts(stack).sum(axis=1),
                least=target.min(axis=1),
                greatest=target.max(axis=1),
                mean=mean,
                squares=(weight * target**2).sum(axis=1),
                sse=(moment * stack.centred).sum(axis=1) + 2 * pull * phantom,
                penalty=mean * total * (l2 / (a + b + 2 * l2)),
                separation=np.where((a > 0) & (b > 0), separation, 0.0),
                below=np.where(left, x, -np.inf).max(axis=1),
                above=np.where(left, np.inf, x).min(axis=1),
            )
            table[:, nodes] = np.array(figures)
        return Summary(*table)

    @np.errstate(all="ignore")
    def separations(self, stack: Stack, features: slice) -> tuple[Floats, Floats]:
        """Sorted values, and the separation of a cut after each: (features, nodes, width)."""
        rules = self.rules
        x = np.where(stack.real, self._columns[features].take(stack.rows, axis=1), np.inf)
        n_nodes, width = stack.rows.shape
        order = x.argsort(axis=-1) + width * np.arange(n_nodes)[:, None]
        x.sort(axis=-1)
        a, b = running_sides(stack.weight.take(order))
        left_sum, right_sum = running_sides((stack.weight * stack.centred).take(order))
        if rules.l2_regularization:
            l2, pull = stack.penalty_weight, stack.penalty_weight * stack.phantom
            a, b, left_sum, right_sum = a + l2, b + l2, left_sum + pull, right_sum + pull
        floor = rules.min_samples_leaf
        if rules.floor_counts == "rows":
            on_left = np.arange(1.0, width)
            on_right = self.size[stack.nodes, None] - on_left
        else:
            counts = self._counts(stack)
            on_left, on_right = running_sides(counts.take(order))
            if (counts % 1).any():  # a sum that only just reaches the floor may round below it
                floor *= 1 + self.floor_slack
        legal = (on_left >= floor) & (on_right >= floor) & (on_right > 0)
        gap = np.broadcast_to(rules.feature_gap, self.X.shape[1])[features, None, None]
        legal = legal & (x[..., 1:] > x[..., :-1] + gap)
        return x, np.where(legal, _separation(a, left_sum, b, right_sum), -np.inf)

    @property
    def floor_slack(self) -> float:
        """The relative rounding error of a sum of weights."""
        return 2 * (len(self.X) * self.standard.roundoff + self.rules.accuracy)

    @cached_property
    def _columns(self) -> Floats:
        return np.ascontiguousarray(self.X.T)

    @cached_property
    def open(self) -> Flags:
        """Nodes that neither their depth nor their size keeps from splitting."""
        rules = self.rules
        size = self.summary.counted if rules.floor_counts == "copies" else self.size
        shallow = self.depth < (np.inf if rules.max_depth is None else rules.max_depth)
        return np.asarray(shallow & (size >= rules.min_samples_split))

    @cached_property
    def scan(self) -> Scan:
        """Try every legal cut of every node that was split or might have been."""
        n_features = self.X.shape[1]
        best = np.full((len(self.size), n_features), -np.inf)
        threshold, earlier = np.zeros_like(best), np.full(len(best), -np.inf)
        for stack in self.stacks((self.inner | self.open) & (self.size > 1), n_features):
            nodes, step = stack.nodes, max(1, BLOCK_SIZE // stack.rows.size)
            for first in range(0, n_features, step):
                features = slice(first, first + step)
                x, separation = self.separations(stack, features)
                at = separation.argmax(axis=-1)[..., None]
                best[nodes, features] = np.take_along_axis(separation, at, -1)[..., 0].T
                beside = np.take_along_axis(x, at + np.arange(2), -1)
                threshold[nodes, features] = (beside[..., 0] / 2 + beside[..., 1] / 2).T
                if self.standard.strict:
                    feature = self.nodes.feature[nodes] - first
                    own = np.flatnonzero((feature >= 0) & (feature < step))
                    lower = x[feature[own], own, :-1] < self.summary.below[nodes[own], None]
                    rivals = np.where(lower, separation[feature[own], own], -np.inf)
                    earlier[nodes[own]] = rivals.max(axis=1)
        if self.allowed is not None:
            best[~self.allowed[self.nodes.tree]] = -np.inf
        return Scan(best, threshold, earlier)
