"""Draw again the rows, features and dropped trees that LightGBM drew from its seeds."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from qrf_conformance.core.arrays import Flags, Floats, Indices
from qrf_conformance.libraries.lightgbm.parameters import Config

FACTOR, INCREMENT = 214013, 2531011  # of its generator, modulo 2³²
BLOCK = 1024  # rows that share a generator
_FACTORS = np.full(BLOCK, FACTOR, np.uint32).cumprod(dtype=np.uint32)
_INCREMENTS = np.append(np.uint32(1), _FACTORS[:-1]).cumsum(dtype=np.uint32) * np.uint32(INCREMENT)

# (a tree, how many rounds of its fit have found a cut) -> the next bag, as each row's factor
Sampler = Callable[[int, int], Any]


class Random:
    def __init__(self, seed: int) -> None:
        self.state = seed

    def whole(self) -> int:
        self.state = (FACTOR * self.state + INCREMENT) % 2**32
        return self.state % 2**31

    def fraction(self) -> float:
        return (self.whole() >> 16) / 2**15

    def sample(self, among: int, size: int) -> set[int]:
        """A few by Floyd's method; more, by passing over all."""
        chosen: set[int] = set()
        if size >= among:
            return set(range(among))
        if size > 1 and size > among / math.log2(size):
            for at in range(among):
                if self.fraction() < (size - len(chosen)) / (among - at):
                    chosen.add(at)
            return chosen
        for last in range(among - size, among):
            at = self.whole() % (last + 1)
            chosen.add(last if at in chosen else at)
        return chosen


class RowRandom:
    """A generator for each block of rows."""

    def __init__(self, seed: int, n_rows: int) -> None:
        self.firsts = np.arange(0, n_rows, BLOCK)
        self.states = (seed + np.arange(len(self.firsts))).astype(np.uint32)

    def fractions(self, drawing: Flags) -> Floats:
        """One for each row that draws."""
        counts = np.add.reduceat(drawing, self.firsts, dtype=np.intp)
        states = self.states[:, None] * _FACTORS + _INCREMENTS
        self.states = np.where(counts, states[np.arange(len(counts)), counts - 1], self.states)
        return np.asarray((states[np.arange(BLOCK) < counts[:, None]] >> 16 & 0x7FFF) / 2**15)


def bagging(config: Config, n_rows: int) -> Sampler:
    random, every = RowRandom(config.whole("bagging_seed"), n_rows), np.ones(n_rows, bool)
    bag = ~every

    def sample(tree: int, age: int) -> Flags:
        nonlocal bag
        if age % config.whole("bagging_freq") == 0 and not bag.all():  # a full bag is kept for good
            bag = random.fractions(every) < config["bagging_fraction"]
        return bag

    return sample


def one_sided(config: Config, sizes: Any, threads: int) -> Sampler:
    """GOSS. `sizes` is each row's |g·h| in each tree. A thread keeps those of its rows where that
    is greatest, and a sample of the rest, which weighs more."""
    n_rows = sizes.shape[1]
    random = RowRandom(config.whole("bagging_seed"), n_rows)
    share = BLOCK * math.ceil(n_rows / threads / BLOCK)
    parts = [slice(first, first + share) for first in range(0, n_rows, share)]
    kept = [max(1, int(len(sizes[0, part]) * config["top_rate"])) for part in parts]

    def sample(tree: int, age: int) -> Any:
        bag, size, chance = np.ones(n_rows, np.float32), sizes[tree], np.full(n_rows, np.inf)
        if age >= int(1 / config["learning_rate"]):
            for part, top in zip(parts, kept, strict=True):
                bag[part] = size[part] >= np.partition(size[part], -top)[-top]
            chance[bag == 0] = random.fractions(bag == 0)
            for part, top in zip(parts, kept, strict=True):
                _fill(bag[part], chance[part], top, int(len(bag[part]) * config["other_rate"]))
        return bag

    return sample


def _fill(bag: Any, chance: Floats, top: int, others: int) -> None:
    remaining, needed = len(bag) - np.arange(len(bag)) - top + bag.cumsum(dtype=np.intp), others
    rows = np.flatnonzero(chance * np.maximum(remaining, 1) < others)
    for row, drawn, left in zip(
        *(a.tolist() for a in (rows, chance[rows], remaining[rows])), strict=True
    ):
        if drawn < needed / left:
            bag[row], needed = (len(bag) - top) / others, needed - 1


def drawn_count(among: int, fraction: float) -> int:
    return max(int(among * min(fraction, 1) + 0.5), min(among, 1))


def features(
    config: Config, among: Indices, searches: Sequence[int], resets: Iterable[int]
) -> Iterator[Indices]:
    """The features of each tree of one fit. Each reset of a parameter before it uses up a draw,
    and each node that it searches draws from the same generator."""
    random = Random(config.whole("feature_fraction_seed"))
    size = drawn_count(len(among), config["feature_fraction"])
    per_node = drawn_count(size, config["feature_fraction_bynode"])
    random.sample(len(among), size)
    for nodes, reset in zip(searches, resets, strict=True):
        for _ in range(1 + reset):
            chosen = random.sample(len(among), size)
        yield among[sorted(chosen)]
        for _ in range(nodes if per_node < size else 0):
            random.sample(size, per_node)


class Round(NamedTuple):
    """A round of DART."""

    dropped: list[int]
    rate: float  # of the new tree
    shrinks: float  # the factor on each dropped tree


def dropouts(config: Config, n_trees: int) -> Iterator[Round]:
    random, rate = Random(config.whole("drop_seed")), config["learning_rate"]
    most, own = config.whole("max_drop"), rate if config["xgboost_dart_mode"] else 1.0
    weights, total = np.zeros(n_trees), 0.0
    for age in range(n_trees):
        dropped: list[int] = []
        if random.fraction() >= config["skip_drop"] and age:
            relative = np.ones(age) if config["uniform_drop"] else weights[:age] * (age / total)
            cap = most / age if config["uniform_drop"] else most * age / total**2
            chances = relative * min(config["drop_rate"], cap if most > 0 else 1)
            drawn = (at for at, chance in enumerate(chances.tolist()) if random.fraction() < chance)
            dropped = list(islice(drawn, max(most, 1) if most >= 0 else None))
        count = len(dropped)
        weights[age] = rate / (own + count) if count else rate
        total += weights[age] - weights[dropped].sum() / (own + count)
        weights[dropped] *= count / (own + count)
        yield Round(dropped, float(weights[age]), count / (own + count))
