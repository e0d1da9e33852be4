"""What each round of a fit was given: its rate, its start, its rows and its features.

Each is replayed from the settings, and proved by what the model recorded.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from qrf_conformance.auditing.bundle import Ensemble
from qrf_conformance.core.arrays import Flags, Floats, Indices
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.tables import Table
from qrf_conformance.core.trees import assert_structure, leaves_of
from qrf_conformance.judges.losses import Loss
from qrf_conformance.libraries.lightgbm import draws
from qrf_conformance.libraries.lightgbm.parameters import Config
from qrf_conformance.libraries.lightgbm.text import Text, recorded

SIX_DIGITS = 5e-6  # the relative error of a number in the text
COINCIDENCE = 1e-6  # the chance that wrong draws hold every feature that the trees use
MOST_THREADS, MOST_SKIPPED = 128, 1000


class Bags(NamedTuple):
    table: Any  # (trees, rows)
    unproved: int  # the first tree whose recorded counts do not prove its bag, if any


def same(a: Any, b: Any) -> Any:
    return np.abs(a - b) <= 2 * SIX_DIGITS * np.abs(b)


@dataclass
class History:
    booster: Any
    text: Text
    config: Config
    model: Ensemble
    X: Table

    def __post_init__(self) -> None:
        self.n_trees, self.rounds = len(self.model.trees), self.config.whole("num_iterations")
        self.kind = self.config.written["boosting"]
        self.counts = [recorded(block, "count") for block in self.text.blocks]
        self.split = np.array([len(counts) > 1 for counts in self.counts])
        self.shrinkage = np.array([float(block["shrinkage"]) for block in self.text.blocks])

    @cached_property
    def inherited(self) -> int:
        """How many trees may have come from `init_model`, under settings that are lost."""
        if self.config.loaded:
            return max(self.n_trees - self.rounds, 0)
        if getattr(self.booster, "_Booster__init_predictor", None) is None:
            return 0
        stopped = self.booster.best_iteration > 0 or self.n_trees <= self.rounds
        return self.n_trees if stopped else self.n_trees - self.rounds

    @property
    def fits(self) -> list[range]:
        """The trees of each call that fitted some. Each call starts its draws afresh."""
        return list(filter(None, (range(self.inherited), range(self.inherited, self.n_trees))))

    @property
    def spare(self) -> int:
        """How many rounds may have found no cut, and so left no tree."""
        return max(self.rounds - len(self.fits[-1]), 0)

    @property
    def skipped(self) -> bool:
        """Whether rounds are missing, though no callback is known to have stopped the fit."""
        return bool(self.spare and self.booster.best_iteration <= 0)

    def leaves(self, tree: int) -> Indices:
        nodes = assert_structure(self.model.trees[tree : tree + 1], self.model.n_features)
        return np.asarray(leaves_of(nodes, self._read)[0])

    @cached_property
    def _read(self) -> Table:
        return self.model.profile.routing.read(self.X)

    # Rates

    @cached_property
    def scheduled(self) -> bool:
        """Whether the learning rate changed on the way. The text has the last one."""
        later = self.shrinkage[1:][self.split[1:]]
        if self.kind != "gbdt" or same(later, float(self.config.written["learning_rate"])).all():
            return False
        return bool(np.ptp(later) or self.spare or self.inherited)

    @cached_property
    def dropouts(self) -> list[draws.Round]:
        return list(draws.dropouts(self.config, self.n_trees)) if self.kind == "dart" else []

    @cached_property
    def faded(self) -> Floats:
        """The share of each tree that DART's later rounds left."""
        left = np.ones(self.n_trees)
        for dropped, _, shrinks in self.dropouts:
            left[dropped] *= shrinks
        return left

    @cached_property
    def rates(self) -> Floats:
        """The factor in each tree's leaves. A first tree that holds the start records 1 instead."""
        rate = self.config["learning_rate"]
        if self.kind == "rf":
            return np.full(self.n_trees, 1 / (self.model.trees_used or self.n_trees))
        if self.kind == "dart":
            return self.faded * [each.rate for each in self.dropouts]
        if self.scheduled or self.inherited:
            return np.where(same(self.shrinkage, rate), rate, self.shrinkage)
        return np.full(self.n_trees, rate)

    def sums(self, offset: Floats | None, start: float) -> Iterator[Floats]:
        """What each tree started from, and last the sum of all."""
        total = np.zeros(len(self.X)) if offset is None else offset
        steps: list[tuple[Floats, Any]] = []
        share = 1 / self.faded
        for at, tree in enumerate(self.model.trees):
            dropped, _, shrinks = self.dropouts[at] if self.dropouts else ([], 0, 1)
            lost = sum(share[each] * steps[each][0][steps[each][1]] for each in dropped)
            yield total - lost if at else total + start
            leaves = self.leaves(at)
            if self.dropouts:
                steps.append((tree.value, leaves.astype(np.min_scalar_type(len(tree.value)))))
            total = total - (1 - shrinks) * lost + share[at] * tree.value[leaves]
            share[dropped] *= shrinks
        yield total

    def starts(self, offset: Floats | None, start: float) -> Callable[[int], Floats]:
        """The same by the tree's number. Trees are asked for in order, perhaps more than once."""
        rounds: Iterator[tuple[int, Floats]] = iter(())

        def of(tree: int) -> Floats:
            nonlocal rounds
            rounds = rounds if tree else enumerate(self.sums(offset, start))
            return next(sums for at, sums in rounds if at == tree)

        return of

    def assert_no_negated_tree(self) -> str:
        if (self.shrinkage < 0).any():
            tree = int((self.shrinkage < 0).argmax())
            message = "the tree was dropped and never restored, so it counts with the wrong sign"
            raise Fault("BST-staged", message, actual=float(self.shrinkage[tree]), tree=tree)
        return "no tree is negated"

    # Rows

    @cached_property
    def sampling(self) -> str | None:
        """Version 4.1 does not write that it used GOSS, but its counts fall after some trees."""
        config, roots = self.config, [each[0] for each in self.counts if len(each) > 1]
        strategy = config.written.get("data_sample_strategy")
        if strategy is None and not config.loaded:
            named = config.given.get("data_sample_strategy"), config.given.get("boosting")
            strategy = "goss" if "goss" in named else "bagging"
        if strategy != "goss" and config["bagging_fraction"] < 1 and config["bagging_freq"] > 0:
            return "bagging"
        fell = strategy is None and len(set(roots[self.inherited :])) > 1
        return "goss" if strategy == "goss" or fell else None

    def _holds(self, tree: int, bag: Any, thoroughly: bool = True) -> bool:
        """Whether the bag gives the root, or else every leaf, the count that it recorded."""
        counts, first = self.counts[tree], len(self.counts[tree]) // 2
        if not self.split[tree] or np.count_nonzero(bag) != counts[0]:
            return not self.split[tree]
        if not thoroughly:
            return True
        routed = np.bincount(self.leaves(tree)[bag > 0], minlength=len(counts))
        return bool((routed == counts)[first:].all())

    def _replayed(self, sampler: Callable[[], draws.Sampler], thoroughly: bool) -> Bags:
        """A round that finds no cut uses up a bag but leaves no tree, so a thorough replay passes
        over bags that do not fit. If one of those fits the tree before, either may be its own."""
        bags, doubts = [], [self.n_trees]
        for trees in self.fits:
            sample, spare = sampler(), min(self.spare, MOST_SKIPPED) * thoroughly
            grown: list[int] = []
            for tree in trees:
                while not self._holds(tree, bag := sample(tree, len(grown)), thoroughly):
                    if not spare:
                        doubts.append(tree)
                        break
                    doubts += [last for last in grown[-1:] if self._holds(last, bag)]
                    spare -= 1
                bags.append(bag)
                grown += [tree] * int(self.split[tree])
            if self.skipped and self.sampling == "bagging" and grown:
                later = (sample(grown[-1], 0) for _ in range(spare))
                doubts += grown[-1:] * any(self._holds(grown[-1], bag) for bag in later)
        # Many bags fit a small tree: GOSS's are all of a size, and a later misfit shows a slip.
        if self.skipped and (self.sampling == "goss" or min(doubts) < self.n_trees):
            doubts += [tree for tree, counts in enumerate(self.counts) if 1 < len(counts) < 7]
        return Bags(np.array(bags), min(tree for tree in doubts if tree >= self.inherited))

    def bags(self) -> Bags:
        sampler = partial(draws.bagging, self.config, len(self.X))
        found = self._replayed(sampler, self.skipped)
        if found.unproved < self.n_trees and self.spare and not self.skipped:
            return self._replayed(sampler, True)
        return found

    def one_sided_bags(self, loss: Loss, y: Floats, weight: Floats, sums: Iterator[Floats]) -> Bags:
        """GOSS. Its samples depend on the number of threads, which the counts give away."""
        sizes = np.empty((self.n_trees, len(y)), np.float32)
        for size, F in zip(sizes, sums, strict=False):
            g, h = (np.float32(weight * f(y, F)) for f in (loss.descent, loss.curvature))
            size[:] = np.abs(g * h)
        first = min(int(1 / self.config["learning_rate"]), self.n_trees - 1)
        blocks = math.ceil(len(y) / draws.BLOCK)
        shares = {math.ceil(blocks / threads): threads for threads in range(MOST_THREADS, 0, -1)}
        samplers = [
            partial(draws.one_sided, self.config, sizes, n) for n in sorted(shares.values())
        ]
        fitting = (each for each in samplers if self._holds(first, each()(first, first)))
        return self._replayed(next(fitting, samplers[0]), True)

    # Features

    @cached_property
    def used(self) -> Flags:
        """The features that each tree cuts, (trees, features)."""
        table = np.zeros((self.n_trees, self.model.n_features), bool)
        for row, tree in zip(table, self.model.trees, strict=True):
            row[tree.feature[tree.feature >= 0]] = True
        return table

    def _searches(self, at: int) -> int:
        """How many nodes of a tree were searched: the root, and pairs that might be split."""
        tree, counts, config = self.model.trees[at], self.counts[at], self.config
        depth, nodes = np.zeros(len(counts)), 1
        for cut in range(min(len(counts) // 2, config.whole("num_leaves") - 2)):
            depth[sides := [tree.left[cut], tree.right[cut]]] = depth[cut] + 1
            deep = 0 < config["max_depth"] <= depth[cut] + 1
            nodes += 2 * (not deep and counts[sides].max() >= 2 * config["min_data_in_leaf"])
        return nodes

    def features(self, drawn_from: Flags) -> tuple[Flags, Flags]:
        """The features that each tree drew, and the trees for which that is proved."""
        resets = self.scheduled & np.append(False, np.diff(self.rates) != 0)
        resets[1:2] = self.scheduled and np.ptp(self.rates[1:3]) > 0  # the first rate is not known
        choices = [resets, resets | (np.arange(self.n_trees) == 0)][: 1 + self.scheduled]
        return max((self._drawn(drawn_from, each) for each in choices), key=lambda d: d[1].sum())

    @cached_property
    def _draw_may_be_lost(self) -> bool:
        """Whether a round may have left no tree, although it drew the next tree's features.

        With that tree's rows and targets, and all of those features at its root, it would have
        found that tree's cut. And had it used up a bag, the last tree's bag would not fit.
        """
        varies = self.config["feature_fraction_bynode"] < 1 or self.config["extra_trees"]
        if not self.spare or varies or self.dropouts or self.sampling == "goss":
            return bool(self.spare)
        if self.sampling is None:
            return False
        bags = self._replayed(partial(draws.bagging, self.config, len(self.X)), False)
        return bags.unproved < self.n_trees or not self._holds(self.n_trees - 1, bags.table[-1])

    def _drawn(self, drawn_from: Flags, resets: Flags) -> tuple[Flags, Flags]:
        table, proved = np.zeros_like(self.used), np.zeros(self.n_trees, bool)
        by_node, among = self.config["feature_fraction_bynode"] < 1, np.flatnonzero(drawn_from)
        for trees in self.fits:
            searches = [self._searches(tree) if by_node else 0 for tree in trees]
            found = draws.features(self.config, among, searches, resets[trees].tolist())
            for tree, chosen in zip(trees, found, strict=True):
                table[tree, chosen] = True
            proved[trees] = np.logical_and.accumulate(
                (table[trees] >= self.used[trees]).all(axis=1)
            )
            if self.scheduled or self.inherited or self._draw_may_be_lost:
                # A draw may have been used up, so only the trees from there on can prove one.
                cuts = (self.used[trees].sum(axis=1) * proved[trees])[::-1].cumsum()[::-1]
                proved[trees] &= (table[trees[0]].sum() / max(len(among), 1)) ** cuts < COINCIDENCE
        return table, proved
