"""Given trees with the rows that each was grown on, and the sums over every node.

Rows are ordered so that each node owns one run of them. `scan` tries the cuts that were open to
each node, and `cuts` passes judgement.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core.arrays import Flags, Floats, Indices, ranges, reals, scaled
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.standard import CORE, Standard
from qrf_conformance.core.tables import Sparse, values_at
from qrf_conformance.core.trees import SPEC_ROUTING, Routing, assert_structure, descend
from qrf_conformance.judges.categories import CategorySearch, ordered_search
from qrf_conformance.judges.columns import Columns
from qrf_conformance.judges.criteria import Criterion, Gains
from qrf_conformance.judges.scan import Scan, scan

ROWS_NAMED = 20
NO_UNIT = -2000  # the exponent of zero, below that of any other number


@dataclass(frozen=True)
class Rules:
    """The settings that trees were grown under. The defaults are the specification's.

    A setting that may be an array has an entry for each tree.
    """

    max_depth: int | None = None
    min_samples_leaf: float = 1
    features_drawn: int | None = None  # None is all of them
    l2_regularization: float = 0.0
    learning_rate: float | Floats = 1.0  # leaf values are stored multiplied by it
    # The rest is what libraries add.
    routing: Routing = SPEC_ROUTING
    criterion: Criterion = Gains
    threshold: Literal["midpoint", "lower", "random", "bin_edge"] = "midpoint"
    category_search: CategorySearch = ordered_search
    floor_counts: Literal["rows", "copies", "weight", "estimated"] = "rows"
    counts_weightless: bool = False  # whether a row of weight zero is still in its node
    min_weight: float | Floats = 0.0  # on each side of a cut
    min_samples_split: int = 2  # in copies if the floor counts those, else in rows
    min_gain: float | Floats | None = None  # may stop if it gains no more; None: zero gain splits
    prunes: bool = False  # a cut under min_gain stays if there is another below it
    max_leaves: int | None = None
    order: Literal["best_first", "by_depth"] = "best_first"  # of growth, until max_leaves
    draws: Literal["node", "level", "tree"] = "node"  # how often features are drawn afresh
    interactions: Sequence[Sequence[int]] = ()  # the features on a path lie within one of these
    retries_features: bool = True  # False drops a feature below a node where it gains too little
    equal_targets_stop: bool = True  # False lets a node of equal targets split
    accuracy: float = 0.0  # unit roundoff of stored targets, values, gains and thresholds


SPEC_RULES = Rules()


class Summary(NamedTuple):
    """Figures for each node, with targets in units of 2^target_exponent and weights in units
    of 2^weight_exponent, so that no square overflows."""

    target_exponent: Floats
    weight_exponent: Floats
    weight: Floats
    least: Floats
    greatest: Floats
    origin: Floats  # a heavy row's target. Measuring from it keeps an offset's rounding out.
    offset: Floats  # of the mean from that
    sse: Floats
    noise: Floats  # Σ w·e², where e bounds how far the grower's target may be from ours

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset

    @property
    def squares(self) -> Floats:
        return self.sse + self.weight * self.mean**2

    @property
    def largest(self) -> Floats:
        return np.maximum(-self.least, self.greatest)


class Growth:
    """Trees with the data they were grown on. Raises a Fault if their structure is wrong.

    `y`, `sample_weight` and `target_noise` (how far the grower's targets may have been from `y`)
    broadcast to (trees, rows). `allowed`, (trees or nodes, features), marks the features that
    each could use. `leaves`, (trees, rows), saves the routing if the caller has done it.
    """

    def __init__(
        self,
        trees: Sequence[Any],
        X: ArrayLike | Sparse,
        y: ArrayLike,
        *,
        bags: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        rules: Rules = SPEC_RULES,
        standard: Standard = CORE,
        target_noise: ArrayLike = 0.0,
        allowed: Flags | None = None,
        columns: Columns | None = None,
        leaves: Indices | None = None,
    ) -> None:
        self.rules, self.standard, self.allowed, self._columns = rules, standard, allowed, columns
        self.X = (
            rules.routing.read(X) if columns is None else X if isinstance(X, Sparse) else reals(X)
        )
        self.nodes = nodes = assert_structure(trees, self.X.shape[1])
        self.inner, self.depth, self.parent = nodes.left >= 0, nodes.depth, nodes.parent
        self.root = nodes.roots[nodes.tree]
        self._shape = len(nodes.roots), len(self.X)
        copies, weight = (
            np.asarray(1.0 if each is None else each) for each in (bags, sample_weight)
        )
        held = (copies > 0) & ((weight > 0) | rules.counts_weightless)
        pair = np.flatnonzero(np.broadcast_to(held, self._shape))
        tree, rows = np.divmod(pair, len(self.X))
        if leaves is None:
            leaf = descend(nodes, self.X, nodes.roots[tree], rows, rules.routing)
        else:
            leaf = leaves.take(pair) + nodes.roots[tree]
        self.size = self.summed_up(np.bincount(leaf, minlength=len(nodes.left)))
        self.start = np.zeros_like(self.size)
        self.start[nodes.roots] = self.size[nodes.roots].cumsum() - self.size[nodes.roots]
        for level in nodes.branches:
            self.start[nodes.left[level]] = self.start[level]
            self.start[nodes.right[level]] = self.start[level] + self.size[nodes.left[level]]
        # From here on, an entry is one row in one tree.
        order = np.sort(self.start[leaf] * len(leaf) + np.arange(len(leaf))) % max(len(leaf), 1)
        self._pair, self.rows, self.leaf = pair[order], rows[order], leaf[order]
        self.copies, self.weight = self.entries(copies), self.entries(weight)
        self.target, self._noise = self.entries(y), self.entries(target_noise)

    def entries(self, values: ArrayLike) -> Floats:
        """Values that broadcast to (trees, rows), for each entry."""
        table = np.asarray(values)
        if table.shape == self._shape[1:]:
            return reals(table.take(self.rows))
        if not table.ndim:
            return np.full(len(self.rows), table, np.float64)
        return reals(np.broadcast_to(table, self._shape).take(self._pair))

    def summed_up(self, table: Any) -> Any:
        """Fill in each inner node's line of a table with the sum of its children's."""
        for level in reversed(self.nodes.branches):
            table[level] = table[self.nodes.left[level]] + table[self.nodes.right[level]]
        return table

    def run(self, node: int) -> slice:
        """A node's entries."""
        return slice(self.start[node], self.start[node] + self.size[node])

    def runs(self, chosen: Flags, cost: int = 1) -> Iterator[tuple[Indices, Indices]]:
        """The chosen nodes that hold rows, a few at a time, with their entries."""
        nodes = np.flatnonzero(chosen & (self.size > 0))
        batch = cost * self.size[nodes].cumsum() >> 18
        for part in np.split(nodes, np.flatnonzero(np.diff(batch)) + 1) if len(nodes) else ():
            yield part, ranges(self.start[part], self.size[part])

    def per_node(self, setting: float | Floats) -> Floats:
        return np.broadcast_to(reals(setting), len(self.nodes.roots))[self.nodes.tree]

    def first(self, wrong: Flags) -> int | None:
        """The shallowest flagged node of the first tree that has one."""
        flagged = np.flatnonzero(wrong)
        if not flagged.size:
            return None
        return int(flagged[np.lexsort((self.depth[flagged], self.nodes.tree[flagged]))[0]])

    def fault(self, node: int, clause: str, message: str, **values: Any) -> Fault:
        """A fault that names the node's tree, its index and its first rows."""
        rows = np.sort(self.rows[self.run(node)])[:ROWS_NAMED].tolist()
        return Fault(clause, message, **values, **self.nodes.place(node), rows=rows)

    @cached_property
    @np.errstate(all="ignore")
    def summary(self) -> Summary:
        """Each leaf's sums, from which its ancestors' follow; zeros where a node is empty."""
        table = np.zeros((len(Summary._fields), len(self.size)))
        table[:2] = NO_UNIT
        if (first := np.flatnonzero(np.diff(self.leaf, prepend=-1))).size:
            table[:, self.leaf[first]] = self._leaf_summary(first, self.size[self.leaf[first]])
        for level in reversed(self.nodes.branches):
            table[:, level] = _merged(table[:, [self.nodes.left[level], self.nodes.right[level]]])
        for unit in table[:2]:  # a node of zeros takes its root's
            unit[:] = np.select(
                [unit > NO_UNIT, unit[self.root] > NO_UNIT], [unit, unit[self.root]]
            )
        return Summary(*table)

    def _leaf_summary(self, first: Indices, size: Indices) -> Summary:
        least, greatest = (f.reduceat(self.target, first) for f in (np.minimum, np.maximum))
        heaviest, largest = np.maximum.reduceat(self.weight, first), np.maximum(-least, greatest)
        largest = np.maximum(largest, np.maximum.reduceat(self._noise, first))
        unit, weight_unit = (np.where(v > 0, np.frexp(v)[1], NO_UNIT) for v in (largest, heaviest))
        weight = scaled(self.weight, -weight_unit.repeat(size)) * self.copies
        target, noise = (scaled(each, -unit.repeat(size)) for each in (self.target, self._noise))
        heavy = np.flatnonzero(self.weight == heaviest.repeat(size))
        origin, total = target[heavy[heavy.searchsorted(first)]], np.add.reduceat(weight, first)
        target -= origin.repeat(size)
        offset = np.nan_to_num(np.add.reduceat(weight * target, first) / total)
        sse = np.add.reduceat(weight * (target - offset.repeat(size)) ** 2, first)
        least, greatest = scaled([least, greatest], -unit)
        noise = np.add.reduceat(weight * noise**2, first)
        return Summary(unit, weight_unit, total, least, greatest, origin, offset, sse, noise)

    @cached_property
    @np.errstate(all="ignore")
    def totals(self) -> tuple[Floats, Floats]:
        """Each node's weight H and weighted sum of targets G, in the data's units."""
        weight = scaled(self.summary.weight, self.summary.weight_exponent)
        return weight, weight * scaled(self.summary.mean, self.summary.target_exponent)

    @cached_property
    def counted(self) -> Floats:
        """Each node's rows, or their copies if the leaf floor counts those."""
        if self.rules.floor_counts != "copies":
            return reals(self.size)
        return reals(self.summed_up(np.bincount(self.leaf, self.copies, len(self.size))))

    @cached_property
    def floors(self) -> tuple[float, Floats]:
        """The least count on a side of a cut, and at each node the least weight."""
        rules, by_weight = self.rules, self.rules.floor_counts == "weight"
        weight = np.maximum(self.per_node(rules.min_weight), by_weight * rules.min_samples_leaf)
        return 0.0 if by_weight else rules.min_samples_leaf, weight

    @cached_property
    def whole_weights(self) -> bool:
        """Whether they are small whole numbers, which add up without rounding."""
        return bool(
            (self.weight == np.floor(self.weight.clip(max=1024))).all()
            and (self.copies == np.floor(self.copies)).all()
        )

    @cached_property
    def even_weights(self) -> bool:
        """Whether every entry counts the same."""
        return bool(np.ptp(self.weight) == np.ptp(self.copies) == 0)

    @cached_property
    def floor_slack(self) -> float:
        """The relative rounding error of a sum of weights."""
        rounding = 2 * len(self.X) * self.standard.roundoff + 16 * self.rules.accuracy
        return 0.0 if self.whole_weights else rounding

    @cached_property
    @np.errstate(all="ignore")
    def sides(self) -> tuple[Floats, Floats]:
        """The feature's values next to each cut, below and above; infinite if a side has none."""
        nodes, sides = self.nodes, np.full((2, len(self.size)), [[-np.inf], [np.inf]])
        for side, child, pick in zip(
            sides, (nodes.left, nodes.right), (np.fmax, np.fmin), strict=True
        ):
            chosen = np.zeros(len(side), bool)
            chosen[child[self.inner]] = True
            for part, entries in self.runs(chosen):
                size, cut = self.size[part], self.parent[part]
                x = values_at(self.X, self.rows[entries], nodes.feature[cut].repeat(size))
                side[cut] = pick(side[cut], pick.reduceat(x, size.cumsum() - size))
        return sides[0], sides[1]

    @cached_property
    def open(self) -> Flags:
        """Nodes that neither their depth nor their size keeps from splitting."""
        rules = self.rules
        shallow = self.depth < (np.inf if rules.max_depth is None else rules.max_depth)
        return np.asarray(shallow & (self.counted >= rules.min_samples_split))

    @cached_property
    def columns(self) -> Columns:
        return self._columns or Columns(self.X)

    @cached_property
    def gains(self) -> Gains:
        """The criterion, measured on these nodes."""
        return self.rules.criterion(self)

    @cached_property
    def scan(self) -> Scan:
        return scan(self)


def _merged(pair: Floats) -> Summary:
    """A node's summary from its two children's, (fields, 2, nodes)."""
    sides = Summary(*pair)
    unit, weight_unit = sides.target_exponent.max(axis=0), sides.weight_exponent.max(axis=0)
    down, lighter = sides.target_exponent - unit, sides.weight_exponent - weight_unit
    least, greatest, origins, offsets = scaled(pair[3:7], down)
    weights, (sse, noise) = scaled(sides.weight, lighter), scaled(pair[7:], 2 * down + lighter)
    total, empty = weights.sum(axis=0), sides.weight == 0
    origin = np.where(weights[0] >= weights[1], *origins)
    means, shares = origins - origin + offsets, np.nan_to_num(weights / total)
    return Summary(
        unit,
        weight_unit,
        total,
        np.where(empty, least[::-1], least).min(axis=0),
        np.where(empty, greatest[::-1], greatest).max(axis=0),
        origin,
        (shares * means).sum(axis=0),
        sse.sum(axis=0) + weights[0] * shares[1] * (means[0] - means[1]) ** 2,
        noise.sum(axis=0),
    )
