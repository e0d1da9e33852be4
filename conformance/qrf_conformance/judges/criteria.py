"""What a cut gains and what a leaf holds, under each criterion.

A *mass* is a side's Σw + i·Σw·(y − centre), in its node's units. A cut's *merit* is its gain plus
the node's `penalty`, which is the same for all its cuts.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qrf_conformance.core.arrays import Flags, Floats, Indices, pairs, reals, scaled
from qrf_conformance.core.standard import TIE
from qrf_conformance.core.trees import Nodes

if TYPE_CHECKING:
    from qrf_conformance.judges.growth import Growth

Mass = NDArray[np.complex128]


class Gains:
    """Squared error (CART-gain). λ is a phantom row of target 0 on each side (BST-gain)."""

    degree = 2  # a gain is in units of weight × target to this power
    clause: str | None = None

    def __init__(self, growth: "Growth", l2: float | None = None) -> None:
        self.growth, summary = growth, growth.summary
        self.l2 = growth.rules.l2_regularization if l2 is None else l2
        self.exponent = self.degree * summary.target_exponent + summary.weight_exponent
        weight, l2s = summary.weight, scaled(self.l2, -summary.weight_exponent)
        with np.errstate(all="ignore"):
            share = np.nan_to_num(weight / (weight + 2 * l2s))
            rest = np.nan_to_num(2 * l2s / (weight + 2 * l2s))
            self.centre = share * summary.offset - rest * summary.origin  # from the origin
            self.sse = summary.sse + weight * rest * summary.mean**2
            self.phantom = l2s * (1 - 1j * share * summary.mean)
            self.shrunk = np.nan_to_num(weight / (weight + l2s)) * summary.mean
        self.penalty = self.shrunk * weight * summary.mean * rest / 2
        if self.l2:
            self.clause = self.clause or "BST-gain"

    def mass(self, node: Indices, entries: Indices | slice) -> Mass:
        """The mass of each entry, as a row of `node`."""
        growth, summary = self.growth, self.growth.summary
        weight = (
            scaled(growth.weight[entries], -summary.weight_exponent[node]) * growth.copies[entries]
        )
        target = scaled(growth.target[entries], -summary.target_exponent[node])
        return pairs(weight, weight * (target - summary.origin[node] - self.centre[node]))

    def merit(self, node: Indices, feature: Indices, left: Mass, right: Mass) -> Floats:
        """The merit of cuts with these sides; -inf where the criterion forbids one."""
        if self.l2:
            left, right = left + self.phantom[node], right + self.phantom[node]
        # The sides' moments add up to 0, so this is W_L·W_R / W · (ȳ_L − ȳ_R)².
        return reals(left.imag / left.real * left.imag + right.imag / right.real * right.imag)

    def merits_along(
        self, node: Indices, feature: Indices, mass: Mass
    ) -> tuple[Floats, Mass, Mass]:
        """For ordered masses, (lines, width): the merit of a cut at each gap, and its sides."""
        left, right = running_sides(mass, self.growth.whole_weights)
        return self.merit(node, feature, left, right), left, right

    @cached_property
    def own(self) -> Floats:
        """The merit of each node's own cut; 0 at a leaf, or if a side is empty."""
        growth, summary, nodes = self.growth, self.growth.summary, self.growth.nodes
        cut = np.flatnonzero(growth.inner)
        sides = np.array([nodes.left[cut], nodes.right[cut]])
        weight = scaled(
            summary.weight[sides], summary.weight_exponent[sides] - summary.weight_exponent[cut]
        )
        origin, offset = scaled(
            [summary.origin[sides], summary.offset[sides]],
            summary.target_exponent[sides] - summary.target_exponent[cut],
        )
        left, right = pairs(
            weight, weight * (origin - summary.origin[cut] + offset - self.centre[cut])
        )
        own = np.zeros(len(growth.size))
        with np.errstate(all="ignore"):
            own[cut] = np.where(weight.all(axis=0), self.merit_taken(cut, left, right), 0.0)
        return own

    def merit_taken(self, node: Indices, left: Mass, right: Mass) -> Floats:
        return self.merit(node, self.growth.nodes.feature[node], left, right)

    @cached_property
    def values(self) -> Floats:
        """What each node would hold as a leaf, before the learning rate."""
        return scaled(self.shrunk, self.growth.summary.target_exponent)

    def with_inherited(self, error: Floats) -> Floats:
        """The errors in the values, with any that a value takes over from other nodes."""
        return error

    @property
    def forbidden(self) -> Flags:
        """The nodes whose own cut the criterion does not allow."""
        return np.zeros_like(self.growth.inner)

    @cached_property
    def drift(self) -> Floats:
        """The length of the vector of errors in a node's targets, each times √weight."""
        summary = self.growth.summary
        return reals(np.sqrt(summary.noise) + self.growth.rules.accuracy * np.sqrt(summary.squares))

    @cached_property
    @np.errstate(all="ignore")
    def rounding(self) -> Floats:
        """How far rounding may move a gain at each node."""
        growth, summary, root = self.growth, self.growth.summary, self.growth.root
        n, u, accuracy = growth.size, growth.standard.roundoff, growth.rules.accuracy
        # Core allows sums that are not centred, or centred once for the whole tree. A light side
        # found as total − left inherits the error of the whole node's weight.
        centre = scaled(summary.mean[root], summary.target_exponent[root] - summary.target_exponent)
        squares = np.fmax(
            summary.squares, summary.sse + summary.weight * (summary.mean - centre) ** 2
        )
        if not growth.standard.strict:
            return reals(
                8
                * (
                    u * np.maximum(n * squares, summary.weight * summary.largest**2)
                    + accuracy * squares
                )
            )
        plain = (
            type(self) is Gains and growth.rules.threshold != "bin_edge"
        )  # else ours are not centred
        return reals(8 * (n * u * (self.sse if plain else squares) + accuracy * self.sse))

    @cached_property
    @np.errstate(all="ignore")
    def tolerance(self) -> Floats:
        """The difference between two gains that a tie, rounding or noisy targets can explain."""
        # √gain is the length of a projection of the targets, so noise moves it by at most `drift`.
        noise = 4 * self.drift * (np.sqrt(self.sse) + self.drift)
        return reals(2 * TIE * self.sse + self.rounding + noise)

    @np.errstate(all="ignore")
    def in_data_units(self, merit: Floats) -> Floats:
        """One merit for each node, as a gain in the data's units; infinite if too large."""
        return scaled(merit - self.penalty, self.exponent)

    @np.errstate(all="ignore")
    def as_merit(self, gain: Floats | float) -> Floats:
        return self.penalty + scaled(gain, -self.exponent)

    def sums(self, node: Indices, side: Mass) -> tuple[Floats, Floats]:
        """A side's weight H and weighted sum of targets G, in the data's units."""
        summary = self.growth.summary
        total = side.imag + side.real * (summary.origin[node] + self.centre[node])
        weight_unit = scaled(1.0, summary.weight_exponent[node])
        return side.real * weight_unit, total * (
            weight_unit * scaled(1.0, summary.target_exponent[node])
        )


class Shrunk(Gains):
    """Leaf values under an L1 penalty, a step limit and monotone constraints (LIM-shrunk-leaf).

    A library that scores such values in its own way overrides a method.
    """

    clause = "LIM-shrunk-leaf"

    def __init__(
        self, growth: "Growth", l1: float = 0.0, max_step: float = 0.0, monotone: Sequence[int] = ()
    ) -> None:
        super().__init__(growth)
        self.l1, self.max_step = l1, max_step or np.inf
        self.signs = np.array(monotone) if len(monotone) else np.zeros(growth.X.shape[1], int)
        self.penalty = np.zeros_like(self.penalty)

    def reduced(self, G: Floats) -> Floats:
        return G - G.clip(-self.l1, self.l1) if self.l1 else G

    def step(self, H: Floats, G: Floats, l2: Any) -> Floats:
        """The value that minimises a side's penalised loss, within the step limit."""
        return reals((self.reduced(G) / (H + l2)).clip(-self.max_step, self.max_step))

    def score(self, H: Floats, G: Floats, l2: Any, value: Floats) -> Floats:
        """Twice the drop in penalised loss that a value brings."""
        return reals(value * (2 * G - (H + l2) * value) - 2 * self.l1 * np.abs(value))

    @cached_property
    def unsplit(self) -> Floats:
        """Each node's score as a leaf."""
        return self.score(*self.growth.totals, self.node_l2, self.values)

    @cached_property
    def node_l2(self) -> Floats:
        """The λ in each node's own value."""
        return np.full(len(self.growth.size), self.l2)

    @cached_property
    @np.errstate(all="ignore")
    def bounds(self) -> Floats:
        free = self.step(*self.growth.totals, self.node_l2)
        return monotone_bounds(self.growth.nodes, self.signs, free)

    @cached_property
    @np.errstate(all="ignore")
    def values(self) -> Floats:
        return self.step(*self.growth.totals, self.node_l2).clip(*self.bounds)

    def with_inherited(self, error: Floats) -> Floats:
        """A value at a monotone bound is as inexact as the values above that set the bound."""
        nodes, inherited = self.growth.nodes, np.zeros_like(error)
        for cut in nodes.branches if self.signs.any() else ():
            sides = np.array([nodes.left[cut], nodes.right[cut]])
            own = error[sides].mean(axis=0) * (self.signs[nodes.feature[cut]] != 0)
            inherited[sides] = np.fmax(inherited[cut], own)
        return reals(np.fmax(error, inherited * (self.values == self.bounds).any(axis=0)))

    def merit(
        self, node: Indices, feature: Indices, left: Mass, right: Mass, l2: Any = None
    ) -> Floats:
        l2, sides = self.l2 if l2 is None else l2, (self.sums(node, left), self.sums(node, right))
        values = [self.step(*side, l2) for side in sides]
        allowed: Any = True
        if self.signs.any():
            values = [value.clip(*self.bounds[:, node]) for value in values]
            allowed = self.signs[feature] * (values[1] - values[0]) >= 0
        gain = self.score(*sides[0], l2, values[0]) + self.score(*sides[1], l2, values[1])
        return np.where(allowed, scaled(gain - self.unsplit[node], -self.exponent[node]), -np.inf)

    def merit_taken(self, node: Indices, left: Mass, right: Mass) -> Floats:
        nodes, (H, G) = self.growth.nodes, self.growth.totals
        gain = -self.unsplit[node]
        for side in (nodes.left[node], nodes.right[node]):
            gain += self.score(H[side], G[side], self.node_l2[side], self.values[side])
        return scaled(gain, -self.exponent[node])


class PoissonDeviance(Gains):
    """Half the Poisson deviance about each side's mean (LOSS-tree-criteria)."""

    degree, clause = 1, "LOSS-tree-criteria"

    def merit(self, node: Indices, feature: Indices, left: Mass, right: Mass) -> Floats:
        mean = self.growth.summary.mean[node]
        merit, allowed = np.zeros(left.shape), np.ones(left.shape, bool)
        for side in (left, right):
            total = side.imag + side.real * mean
            allowed &= total > self.rounding[node]  # no side may predict zero
            merit += total * np.log(total / (side.real * mean))
        return np.where(allowed, merit, -np.inf)

    @property
    def forbidden(self) -> Flags:
        return np.isneginf(self.own)

    @cached_property
    def rounding(self) -> Floats:
        growth, summary = self.growth, self.growth.summary
        return reals(
            8 * growth.size * growth.standard.roundoff * np.sqrt(summary.weight * summary.squares)
        )

    @cached_property
    def tolerance(self) -> Floats:
        """A library takes the logarithm of the mean in the data's units."""
        summary = self.growth.summary
        spread = np.sqrt(summary.weight * summary.sse)
        return reals(2 * TIE * spread + self.rounding * (8 + np.abs(summary.target_exponent)))


class AbsoluteError(PoissonDeviance):
    """Σw·|y − median| on each side (LOSS-tree-criteria). Each mass must be that of one row."""

    @cached_property
    def _errors(self) -> Floats:
        growth, errors = self.growth, np.zeros(len(self.growth.size))
        for node in np.flatnonzero(growth.size > 1).tolist():
            mass = self.mass(np.array(node), growth.run(node))
            mass = mass[np.argsort(mass.imag / mass.real)]
            reached = mass.real.cumsum()
            median = mass[reached.searchsorted(reached[-1] / 2)]
            errors[node] = np.abs(mass.imag - mass.real * median.imag / median.real).sum()
        return errors

    def merits_along(
        self, node: Indices, feature: Indices, mass: Mass
    ) -> tuple[Floats, Mass, Mass]:
        left, right = _running_errors(mass), _running_errors(mass[:, ::-1])[:, ::-1]
        return self._errors[node] - left[:, :-1] - right[:, 1:], *running_sides(mass)

    def merit_taken(self, node: Indices, left: Mass, right: Mass) -> Floats:
        sides = np.array([self.growth.nodes.left[node], self.growth.nodes.right[node]])
        after = scaled(self._errors[sides], self.exponent[sides] - self.exponent[node])
        return reals(self._errors[node] - after.sum(axis=0))


def monotone_bounds(nodes: Nodes, signs: Indices, free: Floats, clip_first: bool = True) -> Floats:
    """(2, nodes). A constrained cut keeps its sides apart at the mean of their two values."""
    bounds = np.full((2, len(free)), [[-np.inf], [np.inf]])
    for cut in nodes.branches if signs.any() else ():
        sides, sign = np.array([nodes.left[cut], nodes.right[cut]]), signs[nodes.feature[cut]]
        values = free[sides].clip(*bounds[:, cut]) if clip_first else free[sides]
        middle = values.mean(axis=0).clip(*bounds[:, cut])
        for side, above in zip(sides, (-sign, sign), strict=True):
            bounds[:, side] = np.where([above > 0, above < 0], middle, bounds[:, cut])
    return bounds


def _running_errors(mass: Mass) -> Floats:
    """Σw·|y − median| over the first 1, 2, ... rows of each line.

    All the medians are found together, a bit of their rank at a time: the rows are parted by that
    bit, and each prefix follows the part with half its weight, adding up what it leaves below.
    """
    target = np.nan_to_num(mass.imag / mass.real)
    order, total = target.argsort(axis=1), mass.cumsum(axis=1)
    rank, end = order.argsort(axis=1), np.broadcast_to(np.arange(mass.shape[1]) + 1, mass.shape)
    begin, median, below = np.zeros_like(rank), np.zeros_like(rank), np.zeros_like(mass)

    def before(terms: Any) -> tuple[Any, Any, Any]:
        sums = np.pad(terms.cumsum(axis=1), ((0, 0), (1, 0)))
        return np.take_along_axis(sums, begin, 1), np.take_along_axis(sums, end, 1), sums[:, -1:]

    for bit in reversed(range((mass.shape[1] - 1).bit_length())):
        high = (rank >> bit) & 1
        (first, last, n_low), (start, stop, _) = before(1 - high), before(mass * (1 - high))
        up = ((below + stop - start).real < total.real / 2) & (end - begin > last - first)
        below, median = below + up * (stop - start), median + (up << bit)
        begin, end = np.where(up, [n_low + begin - first, n_low + end - last], [first, last])
        parted = high.argsort(axis=1, kind="stable")
        rank, mass = np.take_along_axis(rank, parted, 1), np.take_along_axis(mass, parted, 1)
    value = np.take_along_axis(np.take_along_axis(target, order, 1), median, 1)
    excess = total - 2 * below
    return reals(excess.imag - excess.real * value)


def running_sides(terms: NDArray[Any], whole: bool = False) -> tuple[NDArray[Any], NDArray[Any]]:
    """Sums either side of each gap. Total − left loses a light side, unless weights are whole."""
    left = terms.cumsum(axis=-1)
    right = left[..., -1:] - left if whole else terms[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return left[..., :-1], right[..., : terms.shape[-1] - 1]


Criterion = Callable[["Growth"], Gains]
