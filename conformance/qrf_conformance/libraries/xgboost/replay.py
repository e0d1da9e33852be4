"""Follow a fit round by round, for as long as the weights that it recorded bear our draws out."""

from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np

from qrf_conformance.core.arrays import Flags, Floats, reals
from qrf_conformance.judges.losses import Loss
from qrf_conformance.libraries.xgboost.asking import Asked
from qrf_conformance.libraries.xgboost.draws import Round, Stream
from qrf_conformance.libraries.xgboost.parameters import Config

SAME_WEIGHT = 1e-4


class Replay:
    """`rounds` holds each round's draws, of which the first `proved` have the right rows.

    `start` is each row's first sum.
    """

    def __init__(
        self, asked: Asked, given: Config, loss: Loss, y: Floats, weight: Floats, start: Any
    ) -> None:
        self.asked, self.stored, self.given, self.loss = asked, asked.stored, given, loss
        self.y, self.weight, self.width = y, weight, asked.stored.width
        self.start = np.broadcast_to(start, len(y)).astype(np.float32)
        self.drops = bool((self.stored.tree_weights != 1).any())
        self.rounds: list[Round] = []
        self._tree_weights = [np.empty(0)]  # DART's, before each round
        self._sum, self._summed = self.start, 0
        self.proved = self.n_rounds
        if not self._follow_quickly():
            self.rounds, self._tree_weights = [], self._tree_weights[:1]
            self._follow_closely()

    @property
    def bags(self) -> list[Flags]:
        return [bag for drawn in self.rounds for bag in drawn.bags]

    @property
    def n_rounds(self) -> int:
        return len(self.stored.trees) // self.width

    def _stream(self) -> Stream:
        return Stream(self.given, len(self.y), self.width)

    def _keep(self, drawn: Round) -> None:
        """DART shrinks the trees that were dropped, and the new ones."""
        weights, new = self._tree_weights[-1].astype(np.float32), 1.0
        if dropped := len(drawn.dropped):
            rate = np.float32(self.given["eta"] / self.width)
            among, total = dropped, float(np.float32(dropped) + rate)
            if self.given.text["normalize_type"] == "forest":
                among, total = 1, 1 + float(rate)
            weights[drawn.dropped] *= np.float32(among / total)
            new = 1 / total
        self.rounds.append(drawn)
        self._tree_weights.append(np.append(weights, np.full(self.width, new, np.float32)))

    def _follow_quickly(self) -> bool:
        """Where the rows' weights never change, the roots of several trees are proof enough."""
        constant = self.loss == Loss() or self.loss.refits
        if self.given["subsample"] < 1 and not (constant and len(self.stored.trees) >= 10):
            return False
        stream = self._stream()
        for _ in range(self.n_rounds):
            self._keep(stream.round(self._tree_weights[-1]))
        if self.given["subsample"] == 1:
            return True
        roots = [self.weight @ bag for bag in self.bags]
        return np.allclose(roots, self.stored.weight[self.stored.nodes.roots], 1e-6, 0)

    def _follow_closely(self) -> None:
        """Where training was continued, the twister either carried on or was seeded afresh."""
        stream = self._stream()
        for at in range(self.n_rounds):
            before, weights = deepcopy(stream), self._tree_weights[-1]
            drawn = stream.round(weights)
            if at < self.proved and not self._fits(at, drawn):
                before.rounds, self.proved = 0, at
                for other in (before, self._stream()):
                    if self._fits(at, again := other.round(weights)):
                        stream, drawn, self.proved = other, again, self.n_rounds
                        break
            self._keep(drawn)

    def _fits(self, at: int, drawn: Round) -> bool:
        """Whether these draws give each leaf of a round the weight that it recorded."""
        weight = self.weight * self.loss.curvature(self.y, self._sums(at, drawn))
        leaves = self.asked.training_leaves(at)
        for tree, bag, leaf in zip(self._trees(at), drawn.bags, leaves, strict=True):
            recorded = self.stored.of_tree(self.stored.weight, tree)
            error = np.abs(np.bincount(leaf, weight * bag, len(recorded)) - recorded)
            close = error <= SAME_WEIGHT * (recorded + recorded[0] / len(bag))
            if not close[self.stored.trees[tree].left < 0].all():
                return False
        return True

    @property
    def first_root_fits(self) -> bool:
        weight = self.weight * self.bags[0] * self.loss.curvature(self.y, reals(self.start))
        return bool(np.isclose(weight.sum(), self.stored.weight[0], 1e-5, 0))

    def _trees(self, at: int) -> range:
        return range(at * self.width, (at + 1) * self.width)

    def _steps(self, at: int) -> list[Any]:
        """What each tree of a round holds for each row, before DART's weights."""
        pairs = zip(self._trees(at), self.asked.training_leaves(at), strict=True)
        values = self.stored.value
        return [self.stored.of_tree(values, tree).astype(np.float32)[leaf] for tree, leaf in pairs]

    @cached_property
    def _all_steps(self) -> list[Any]:
        return [step for at in range(self.n_rounds) for step in self._steps(at)]

    def _sums(self, at: int, drawn: Round) -> Floats:
        if not self.drops:
            for earlier in range(self._summed, at):
                self._sum = sum(self._steps(earlier), self._sum)
            self._summed = at
            return reals(self._sum)
        weights = self._tree_weights[at].astype(np.float32)
        kept = np.setdiff1d(np.arange(len(weights)), drawn.dropped)
        return reals(sum((self._all_steps[tree] * weights[tree] for tree in kept), self.start))

    def sums_before(self, tree: int) -> Floats:
        """Each row's sum as a tree of DART's saw it."""
        return self._sums(at := tree // self.width, self.rounds[at])

    @property
    def drops_proved(self) -> bool:
        ours, theirs = self._tree_weights[-1], self.stored.tree_weights
        return len(ours) == len(theirs) and np.allclose(ours, theirs, 1e-5, 0)
