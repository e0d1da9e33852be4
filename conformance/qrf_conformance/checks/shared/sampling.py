"""The checks of every operation that draws features at its nodes, or turns a share into a count."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.random import Generator

from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.checks.shared.growers import TREE_CLAUSES, settings
from qrf_conformance.core.arrays import Flags, draw_seed
from qrf_conformance.core.faults import Fault
from qrf_conformance.judges.growth import Growth
from qrf_conformance.judges.randomness import assert_feature_draws, assert_unrelated
from qrf_conformance.strategies import training_sets as sets
from qrf_conformance.strategies.training_sets import Sample
from qrf_conformance.transport.judged import JudgedPort, under
from qrf_conformance.transport.operations import all_operations

Inputs = Callable[[Sample, int], dict[str, Any]]
"""The arguments, besides the sample's own, that make an operation grow so many trees."""

CLAUSE = "CART-feature-sampling"
STEPS = (90, 0.7), (100, 0.29), (100, 0.57), (100, 0.58), (49, 1 / 49 * 3), (180, 0.35)
"""Shares whose product with the total falls just short of a whole number."""
SEEDS = (0, 1, 2, 3, 4, 5, 42, 43, 256, 257, 1000, 2**16, 2**16 + 1, 2**24, 2**24 + 1, 2**31 - 1)
"""Neighbours, and seeds that differ only in bits that a narrow type drops."""


def assert_own_streams(
    draw: Callable[[int, int], Flags],
    clause: str,
    members: str,
    item: str = "tree",
    most: int = 1031,
) -> None:
    """Each tree has a stream of its own, within one call and across seeds.

    `draw(count, seed)` gives a random set for each of `count` trees. Only calls for equally many
    are compared, so a port may number its streams by the count.
    """
    for count, seeds in ((min(most, 9), SEEDS), (min(most, 261), (0, 1)), (most, (7,))):
        names = [f"{item} {index} of seed {seed}" for seed in seeds for index in range(count)]
        assert_unrelated(np.vstack([draw(count, seed) for seed in seeds]), names, clause, members)


def sampling_checks(checks: Checks, operation: str, inputs: Inputs | None = None) -> None:
    """Legal, uniform and independent draws of features, and the use of the seed."""

    def arguments(sample: Sample, n_trees: int, share: float, seed: int | None) -> dict[str, Any]:
        given = {"X": sample.X, "y": sample.y, "max_features": share, "seed": seed}
        return given | settings(sample, "max_depth") | (inputs(sample, n_trees) if inputs else {})

    def grow(
        port: JudgedPort, sample: Sample, n_trees: int, share: float, seed: int | None
    ) -> Growth:
        """The port's trees, as their judge measured them."""
        port.calls.clear()
        port.judged(operation, **arguments(sample, n_trees, share, seed))
        return cast(Growth, port.measured)

    @checks.add("{}-drawn-features", operation, [CLAUSE, *TREE_CLAUSES])
    def legal(port: JudgedPort, rng: Generator) -> None:
        shares = (3, 1), (4, 1.0), (4, 0.5), (5, 4), (7, 0.01), (9, 0.85), (70, 65)
        for n_features, share in shares:
            sample = sets.ordinary(rng, 67, n_features)._replace(max_depth=None)
            sample.X[:, 1] = sample.X[:, 1] > 0  # soon constant, so a draw may offer no cut
            grow(port, sample._replace(min_samples_leaf=n_features % 3 + 1), 2, share, n_features)
        grow(port, sets.with_every_option(sets.ordinary(rng, 131, 5)), 2, 2, 0)

    @checks.add("{}-uniform-features", operation, CLAUSE)
    def uniform(port: JudgedPort, rng: Generator) -> None:
        # (rows in all, trees, features, max_features, leaf floor)
        for total, n_trees, n_features, share, floor in (
            (8000, 2, 7, 4, 3),
            (2400, 2, 4, 0.9, 3),
            (1500, 2, 3, 1, 2),
            (3400, 6, 67, 1, 1),
            *([(1300, 130, 4, 1, 1)] if inputs else []),
        ):
            n_rows = total // n_trees if inputs else total
            X = sets.noise(rng, n_rows, n_features).X
            # Noise is cut at the ends, which makes trees deep; a slope keeps them shallow.
            y = X.mean(axis=1) / n_rows + rng.normal(size=n_rows) / 64
            depth = 1 if n_trees > 100 else None
            sample, seed = Sample(X, y, None, depth, floor), draw_seed(rng)
            assert_feature_draws(grow(port, sample, n_trees, share, seed))

    @checks.add("{}-draws-on-few-rows", operation, CLAUSE)
    def few_rows(port: JudgedPort, rng: Generator) -> None:
        """The best of 16 features is in half the draws: in none or all of 48, under once in 1e9."""
        y = np.arange(8.0)
        sample = Sample(np.column_stack([y % 2] * 15 + [y]), y, max_depth=1)
        n_trees = 48 if inputs else 1
        grown = [grow(port, sample, n_trees, 8, seed).nodes for seed in range(48 // n_trees)]
        used = np.concatenate([nodes.feature[nodes.roots] == 15 for nodes in grown])
        if used.all() or not used.any():
            message = "the number of 48 stumps that drew the best feature is not what chance gives"
            raise Fault(CLAUSE, message, expected="about 24", actual=int(used.sum()))

    @checks.add("{}-drawn-ties", operation, "CART-ties", "strict", needs=["float64"])
    def drawn_ties(port: JudgedPort, rng: Generator) -> None:
        """The lowest of k copies, drawn from p, is never past feature p − k."""
        X, y, *_ = sets.ordinary(rng, 67, 1)
        for n_features, drawn in ((4, 3), (70, 65)):
            sample = Sample(X.repeat(n_features, axis=1), y, max_depth=None)
            growth = grow(port, sample, 1, drawn, 0)
            if (node := growth.first(growth.nodes.feature > n_features - drawn)) is not None:
                message = "a lower feature of the same draw ties with the cut"
                raise growth.fault(node, "CART-ties", message)

    def cuts_with(port: JudgedPort, sample: Sample, seed: int | None) -> list[int]:
        return sorted(grow(port, sample, 2, 1, seed).nodes.feature.tolist())

    @checks.add("{}-seeds-differ", operation, CLAUSE)
    def seeds_differ(port: JudgedPort, rng: Generator) -> None:
        """Stumps show the draws whatever the bags. Eight agree with probability under 1e-9."""
        sample = sets.ordinary(rng, 20, 40)._replace(max_depth=1)
        first, *others = (cuts_with(port, sample, seed) for seed in range(8))
        if all(first == other for other in others):
            raise Fault(CLAUSE, "seeds 0 to 7 all draw the same features")

    @checks.add("{}-own-feature-streams", operation, CLAUSE)
    def own_streams(port: JudgedPort, rng: Generator) -> None:
        """All features are copies, so each of a tree's 15 cuts shows the one that it drew."""
        x = np.arange(16)
        y = (x[:, None] >> np.arange(4) & 1) @ 4.0 ** np.arange(4)  # each cut halves its node
        sample = Sample(np.tile(x[:, None], 512) / 1.0, y, max_depth=None)

        def used(n_trees: int, seed: int) -> Flags:
            port.calls.clear()
            answer = port.unjudged(operation, **arguments(sample, n_trees, 1, seed))
            trees = getattr(answer, "trees", answer) if inputs else [answer]
            if len(trees) != n_trees:
                raise Fault("BAG-growth", "the number of trees is wrong", actual=len(trees))
            return np.array([np.bincount(t.feature[t.left >= 0], minlength=512) > 0 for t in trees])

        assert_own_streams(used, CLAUSE, "features drawn", most=1031 if inputs else 1)

    @checks.add("{}-seed-repeats", operation, CLAUSE, "strict")
    def seed_repeats(port: JudgedPort, rng: Generator) -> None:
        sample = sets.ordinary(rng, 20, 40)
        if cuts_with(port, sample, 5) != cuts_with(port, sample, 5):
            raise Fault(CLAUSE, "two calls with one seed give different trees")
        if cuts_with(port, sample, None) != cuts_with(port, sample, 0):
            raise Fault(CLAUSE, "the default seed gives other trees than seed 0")

    valid = arguments(sets.noise(np.random.default_rng(0), 4, 3), 1, 1, 0)
    shares = [0, -1, 4, 0.0, 1.5, np.nan]
    checks.refusals(operation, valid, id="{}-invalid-draws", max_features=shares, seed=[-1])


def counting_checks(checks: Checks, operation: str, clause: str, too_many: list[int]) -> None:
    """Counts and shares of a total, for `feature_count` or `bag_size`."""

    @checks.add("{}-shares", operation, clause)
    def counts(port: JudgedPort, _: Generator) -> None:
        for total in (1, 2, 7, 10, 64, 257, 70_001, 16_777_219):
            for share in (1, total, (total + 1) // 2, 1.0, 0.5, 0.75, 0.999, 1 / 3 + 1e-3, 1e-9):
                port.judged(operation, total, share)

    @checks.add("{}-steps", operation, "NUM-counts", "strict")
    def steps(port: JudgedPort, _: Generator) -> None:
        port.judged(operation, 10, 0.75)
        with under("NUM-counts"):
            for total, share in (*STEPS, (10, 0.7 - 3e-13), (10, 0.7 - 2e-12)):
                port.judged(operation, total, share)

    total, share = all_operations()[operation].required
    shares = [*too_many, 0, -1, 0.0, 1.5, np.nan]
    checks.refusals(operation, {total: 3, share: 1}, {total: 0}, *({share: bad} for bad in shares))
