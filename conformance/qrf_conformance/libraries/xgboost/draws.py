"""XGBoost's random draws of rows, features and dropped trees, made again as it makes them on Linux.

Nothing here is trusted until the model's own records bear it out: see `replay`.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from qrf_conformance.core.arrays import Flags, Floats, Indices, reals
from qrf_conformance.libraries.xgboost.parameters import Config
from qrf_conformance.libraries.xgboost.stored import RELEASE, Stored

WORD = 2**32
CONVINCING = 10.0  # -log of the chance that other draws would fit the cuts as well
MOST_STEPS = 30_000_000  # of shuffling features


class Round(NamedTuple):
    """What one round drew."""

    dropped: Indices  # DART's trees that sat it out
    bags: list[Flags]  # for each tree
    feature_seeds: list[int | None]  # None: the draws of features carry on


class Stream:
    """The one Mersenne twister from which a call of `train` draws."""

    def __init__(self, given: Config, n_rows: int, width: int) -> None:
        self.given, self.n_rows, self.width, self.rounds = given, n_rows, width, 0
        self.twister = np.random.RandomState(given.whole("seed") % WORD)

    def words(self, size: int) -> Indices:
        return self.twister.randint(0, WORD, size, np.uint32).astype(np.intp)

    def uniform(self, size: int) -> Floats:
        low, high = self.words(2 * size).reshape(-1, 2).T
        return reals((low / WORD + high) / WORD)

    def round(self, tree_weights: Floats) -> Round:
        given = self.given
        if given["seed_per_iteration"]:
            self.twister.seed((127 * given.whole("seed") + self.rounds) % WORD)
        dropped = self._dropped(tree_weights) if "rate_drop" in given.text else np.empty(0, np.intp)
        drawn = Round(dropped, [], [None] * self.width)
        if not given.exact and not self.rounds:
            drawn.feature_seeds[0] = self._feature_seed()
        for at in range(self.width):
            drawn.bags.append(drawn.bags[0] if at and given.approximate else self._bag())
            if given.exact:
                drawn.feature_seeds[at] = self._feature_seed()
        self.rounds += 1
        return drawn

    def _feature_seed(self) -> int:
        """Before 2.1.3 it ignored the user's seed, and took a new twister's first word."""
        return int(self.words(1)[0]) if RELEASE >= (2, 1, 3) else 3499211612

    @cached_property
    def _powers(self) -> Indices:
        return np.full(self.n_rows, 16807).cumprod()  # they wrap around, as they should

    def _bag(self) -> Flags:
        share = self.given["subsample"]
        all_rows = np.float32(share) * np.float32(self.n_rows) >= self.n_rows
        if share == 1 or (all_rows and RELEASE >= (3, 2) and not self.given.exact):
            return np.broadcast_to(True, self.n_rows)
        if self.given.exact:
            return self.uniform(self.n_rows) < share
        return np.asarray((self._powers * self.words(1) & (2**63 - 1)) < share * 2.0**63)

    def _dropped(self, weights: Floats) -> Indices:
        given, even = self.given, self.given.text["sample_type"] == "uniform"
        if given["skip_drop"] and self.uniform(1)[0] < given["skip_drop"]:
            return np.empty(0, np.intp)
        shares = weights / weights.sum()
        chance = given["rate_drop"] * (1.0 if even else len(weights) * shares)
        dropped = np.flatnonzero(self.uniform(len(weights)) < chance)
        if dropped.size or not given["one_drop"] or not weights.size:
            return dropped
        if even:
            return self.words(1) * len(weights) // WORD
        return np.searchsorted(shares.cumsum(), self.uniform(1) if len(weights) > 1 else [0.0])


class Shuffler:
    """`std::shuffle` in GCC's library, which has had two ways to draw a number below a bound."""

    def __init__(self, seed: int, multiplies: bool) -> None:
        twister, self.multiplies = np.random.RandomState(seed), multiplies
        self.words: Iterator[int] = chain.from_iterable(
            twister.randint(0, WORD, 512, np.uint32).tolist() for _ in count()
        )

    def below(self, bound: int) -> int:
        while True:
            if self.multiplies:
                drawn, rest = divmod(next(self.words) * bound, WORD)
                if rest >= WORD % bound:
                    return drawn
            elif (drawn := next(self.words) // ((WORD - 1) // bound)) < bound:
                return drawn

    def _places(self, size: int) -> Iterator[int]:
        """For the items from the second on, the place that each swaps with."""
        singly = size if size * size >= WORD else 2 - size % 2
        yield from map(self.below, range(2, singly + 1))
        for at in range(singly, size, 2):
            yield from divmod(self.below((at + 1) * (at + 2)), at + 2)

    def sample(self, features: list[int], share: float) -> list[int]:
        if share == 1:
            return features
        items = features.copy()
        for at, other in enumerate(self._places(len(items)), 1):
            items[at], items[other] = items[other], items[at]
        return sorted(items[: _size(len(items), share)])


def _size(among: int, share: float) -> int:
    return max(1, int(np.float32(share) * np.float32(among)))


def _shares(given: Config) -> list[float]:
    return [given[f"colsample_by{scope}"] for scope in ("tree", "level", "node")]


def draw_sizes(given: Config, n_features: int) -> list[int]:
    """How many features there are, and how many a tree, a level and a node draw in turn."""
    sizes = [n_features]
    for share in _shares(given):
        sizes.append(_size(sizes[-1], share))
    return sizes


def features_drawn(
    stored: Stored, given: Config, seeds: Sequence[int | None]
) -> list[Flags] | None:
    """What each tree, or each of its nodes, drew; None unless the cuts bear that out.

    A cut outside its draw is a fault, and not a sign of other draws, if later trees fit again.
    """
    sizes, nodes = draw_sizes(given, stored.n_features), stored.nodes
    by_node = _shares(given)[1:] != [1, 1]
    if sizes[0] * len(nodes.tree) * by_node > MOST_STEPS:
        return None
    cut = np.flatnonzero(nodes.left >= 0)
    tree, feature = nodes.tree[cut], nodes.feature[cut]
    ways = [list(_drawn(stored, given, seeds, by_node, way)) for way in (True, False)]
    fits = [np.vstack(way)[cut if by_node else tree, feature] for way in ways]
    best = max(fits, key=np.sum)
    since = tree > tree[~best].max(initial=-1)
    draws = [tree, tree * len(nodes.levels) + nodes.depth[cut], cut]
    evidence = sum(
        len(np.unique((draw * sizes[0] + feature)[since])) * np.log(sizes[at] / sizes[at + 1])
        for at, draw in enumerate(draws)
    )
    if evidence < CONVINCING:
        return None
    alike = [way for way, fit in zip(ways, fits, strict=True) if (fit == best).all()]
    return [np.all(each, axis=0) for each in zip(*alike, strict=True)]


def _drawn(
    stored: Stored, given: Config, seeds: Sequence[int | None], by_node: bool, multiplies: bool
) -> Iterator[Flags]:
    (of_tree, of_level, of_node), everything = _shares(given), list(range(stored.n_features))
    depths = np.split(stored.nodes.depth, stored.nodes.roots[1:])
    for at, (seed, depth) in enumerate(zip(seeds, depths, strict=True)):
        if seed is not None:
            shuffler = Shuffler(seed, multiplies)
            if not given.exact and not given.approximate:
                shuffler.sample(everything, of_tree)  # the hist method never uses its first draw
        if not given.approximate or at % stored.width == 0:
            features = shuffler.sample(everything, of_tree)
            levels: list[list[int]] = []
        table = np.zeros((len(depth) if by_node else 1, len(everything)), bool)
        for node in _searched(depth, given) if by_node else [0]:
            if depth[node] == len(levels):
                levels.append(shuffler.sample(features, of_level))
            table[node, shuffler.sample(levels[depth[node]], of_node)] = True
        yield table


def _searched(depth: Indices, given: Config) -> list[int]:
    """The nodes for which a cut was sought, in that order: not those born at a limit."""
    sought = depth < (given["max_depth"] or np.inf)
    if not given.exact and len(depth) == 2 * given["max_leaves"] - 1 > 1:
        last = -2 if given.text["grow_policy"] == "lossguide" else depth.argmax()
        sought[last:] = False
    return list(np.flatnonzero(sought).tolist())
