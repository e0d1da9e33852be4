"""Checks of spec/bagging.md."""

from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator

from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.checks.shared.exactly import assert_agrees, exact_tree
from qrf_conformance.checks.shared.growers import (
    INVALID,
    TREE_CLAUSES,
    TWO_ROWS,
    Grower,
    growth_checks,
    settings,
)
from qrf_conformance.checks.shared.readers import reading_checks
from qrf_conformance.checks.shared.sampling import (
    assert_own_streams,
    counting_checks,
    sampling_checks,
)
from qrf_conformance.core.arrays import Flags, Floats
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.models import Model
from qrf_conformance.core.trees import Tree, tree_predictions
from qrf_conformance.exact import trees as exact
from qrf_conformance.judges.cart import LEAF
from qrf_conformance.judges.randomness import assert_uniform_draws
from qrf_conformance.strategies import training_sets as sets
from qrf_conformance.strategies import tree_shapes as shapes
from qrf_conformance.strategies.training_sets import Sample
from qrf_conformance.strategies.trees import Forest, forests, samples
from qrf_conformance.transport.judged import JudgedPort, under

checks = Checks()
LONG = 250  # rows from which one tree is enough


def _grow_forest(port: JudgedPort, sample: Sample) -> Any:
    """The first bag holds each row once; any second has uneven counts."""
    bags = [np.ones(len(sample.X))]
    if len(sample.X) < 20 * LONG:
        bags.append(np.resize([2, 1, 0, 1, 3, 0, 1], len(sample.X)))
        if len(sample.weights) == len(sample.X) and not bags[1][sample.weights > 0].any():
            bags.pop()
    return port.grow_forest(sample.X, sample.y, bags, **settings(sample, "max_depth"))


def _random_forest(port: JudgedPort, sample: Sample) -> Any:
    """A long sample gets a large bag, which leaves out few of the rows that it was built around."""
    n_trees, size = (1, 8 * len(sample.y)) if len(sample.y) > LONG else (2, None)
    given = settings(sample, "max_depth")
    return port.random_forest(sample.X, sample.y, n_estimators=n_trees, max_samples=size, **given)


def _out_of_bag(port: JudgedPort, trees: list[Tree], X: Floats, _: float) -> None:
    bags = np.random.default_rng(len(X)).choice([0, 0, 1, 2], (len(trees), len(X)))
    port.out_of_bag_mean(trees, X, bags)


def _first_tree(trees: list[Tree], X: Floats) -> Floats:
    return Model("tree", trees[0])(X)


FOREST_CLAUSES = [*TREE_CLAUSES, "BAG-growth"]
counting_checks(checks, "bag_size", "BAG-size", too_many=[])
growth_checks(checks, Grower("grow_forest", FOREST_CLAUSES, _grow_forest, _first_tree, exact_tree))
growth_checks(checks, Grower("random_forest", [*FOREST_CLAUSES, "BAG-size"], _random_forest))
sampling_checks(checks, "grow_forest", lambda sample, n: {"bags": np.ones((n, len(sample.y)))})
sampling_checks(
    checks, "random_forest", lambda sample, n: {"n_estimators": n, "max_samples": 4 * len(sample.y)}
)
reading_checks(checks, "forest_mean", "BAG-mean", lambda port, t, X, _: port.forest_mean(t, X))
reading_checks(checks, "out_of_bag_mean", "BAG-out-of-bag-mean", _out_of_bag)

invalid = partial(checks.refusals, id=INVALID)
invalid("bag_counts", {"draws": [[0, 1]], "n_rows": 2}, draws=[[[0, 2]], [[-1, 0]]], n_rows=[0])
invalid(
    "grow_forest",
    {**TWO_ROWS, "bags": [[1, 0]]},
    bags=[[[0, 0]], [[2, -1]], [[1]], [[1, 1, 1]], [[1, 1], [0, 0]]],
    sample_weight=[[0, 1]],
)
invalid("random_forest", TWO_ROWS, n_estimators=[0, -1], max_samples=[0, -1, 0.0, 1.5, np.nan])
ONE_LEAF = {"trees": [LEAF], "X": [[0]], "bags": [[0]]}
invalid("forest_mean", ONE_LEAF, trees=[[]])
invalid("out_of_bag_mean", ONE_LEAF, bags=[[[-1]], [[0, 0]], [[0], [0]]])
invalid(
    "forest_variance",
    {"variance": 1, "correlation": 0.5, "n_trees": 2},
    variance=[-1, np.nan, np.inf],
    correlation=[-0.1, 1.1, np.nan],
    n_trees=[0, -1, 2.5, np.nan, -np.inf],
)


@checks.add("bag-size-beyond-rows", "bag_size", "BAG-size")
def size_beyond_rows(port: JudgedPort, rng: Generator) -> None:
    for n_rows, max_samples in ((7, None), (70_001, None), (3, 4), (3, 70_001)):
        port.bag_size(n_rows, max_samples)


@checks.add("bag-counts-sizes", "bag_counts", "BAG-counts")
def counts_sizes(port: JudgedPort, rng: Generator) -> None:
    """Past 2⁸ and 2¹⁶ copies of a row and rows; the first and last rows drawn, or neither."""
    for n_trees, size, n_rows in (
        *((1, 1, 1), (2, 3, 5), (3, 3, 3), (5, 19, 7), (261, 9, 11), (2, 1031, 3)),
        *((1, 70_001, 1), (2, 1031, 70_001)),
    ):
        draws = rng.integers(n_rows, size=(n_trees, size))
        draws[0, 0], draws[-1, -1] = 0, n_rows - 1
        port.bag_counts(draws, n_rows)
        port.bag_counts(draws[:, :9] + 1, n_rows + 2)


@checks.add("grow-forest-bags", "grow_forest", ["BAG-growth", *TREE_CLAUSES])
def forest_bags(port: JudgedPort, rng: Generator) -> None:
    """Counts act as weights, but not as rows: large counts, lone rows, and many trees."""
    sample = sets.ordinary(rng, 23, 2)
    port.grow_forest(sample.X, sample.y, np.ones((1, 23)), min_samples_leaf=3)
    counts = rng.choice([0, 1, 255, 256, 257, 65_536, 70_000], (3, 23))
    counts[:, 0] = 1
    for bags, given in (
        (rng.multinomial(23, np.full(23, 1 / 23), 4), {"min_samples_leaf": 3}),
        (counts, {"max_depth": 2}),
        (counts, {"sample_weight": rng.uniform(0.1, 2, 23), "max_depth": 2}),
        (5 * np.eye(23)[:2], {}),
        (rng.multinomial(23, np.full(23, 1 / 23), 261), {"max_depth": 1}),
    ):
        with under("BAG-growth"):
            port.grow_forest(sample.X, sample.y, bags, **given)


@checks.for_each("{}-many-and-long", ["grow_forest", "random_forest"], FOREST_CLAUSES)
def many_and_long(port: JudgedPort, operation: str, rng: Generator) -> None:
    """Trees times rows pass 2¹⁸ and 2²⁰, where a port may grow them in batches."""
    X, y, *_ = sets.ordinary(rng, 4099, 1)
    for n_trees, share in ((67, 0.25), (263, 0.02)):
        if operation == "random_forest":
            port.random_forest(X, y, n_estimators=n_trees, max_samples=share, max_depth=1)
        else:
            port.grow_forest(X, y, rng.poisson(share, (n_trees, 4099)), max_depth=1)


@checks.add("grow-forest-deep", "grow_forest", TREE_CLAUSES)
def forest_deep(port: JudgedPort, rng: Generator) -> None:
    for sample in (sets.chain(5)._replace(max_depth=0), sets.chain(270)):
        bags = np.ones((1, len(sample.y)))
        port.grow_forest(sample.X, sample.y, bags, max_depth=sample.max_depth)


@checks.add("random-forest-deep", "random_forest", TREE_CLAUSES)
def random_deep(port: JudgedPort, rng: Generator) -> None:
    """Bags so large that their counts are nearly even, and pass 2⁸."""
    for sample in (sets.chain(5)._replace(max_depth=0), sets.chain(150)):
        given = {"max_samples": 90_000, "max_depth": sample.max_depth}
        port.random_forest(sample.X, sample.y, n_estimators=1, **given)


@checks.add(
    "random-forest-own-bags",
    "random_forest",
    ["BAG-growth", *TREE_CLAUSES],
    given=samples(),
    examples=10,
)
def own_bags(port: JudgedPort, sample: Sample) -> None:
    trees, bags = _random_forest(port, sample)
    for fitted, bag in zip(tree_predictions(trees, sample.X), bags, strict=True):
        expected, clear = exact_tree(sample, bag)
        if clear:
            drawn = bag > 0
            assert_agrees(port, fitted[drawn], expected[drawn], "the fitted value", "BAG-growth")


@checks.add("random-forest-draws", "random_forest", ["BAG-draws", "BAG-size", "BAG-counts"])
def draws(port: JudgedPort, rng: Generator) -> None:
    uneven = np.resize([0, 0.1, 1, 9], 40)
    for n_rows, given in (
        (5, {"n_estimators": 261}),
        (61, {}),
        (40, {"n_estimators": 40, "sample_weight": uneven}),
        (40, {"n_estimators": 40, "sample_weight": uneven, "max_samples": 0.9}),
        (1031, {"n_estimators": 9, "max_samples": 0.75}),
        (1031, {"n_estimators": 3, "max_samples": 1.0}),
        (7, {"n_estimators": 2, "max_samples": 1}),
        (3, {"n_estimators": 2, "max_samples": 210_000}),
        (70_001, {"n_estimators": 2}),
    ):
        zeros = np.zeros(n_rows)
        answer = port.random_forest(zeros[:, None], zeros, seed=rng.integers(2**31), **given)
        assert_uniform_draws(answer.bags, uneven if "sample_weight" in given else None)


@checks.add("random-forest-seeded-bags", "random_forest", "BAG-draws")
def seeded_bags(port: JudgedPort, rng: Generator) -> None:
    """Two bags of 200 draws agree with probability far below 1e-9."""
    zeros = np.zeros(200)
    answers = [port.random_forest(zeros[:, None], zeros, n_estimators=2, seed=s) for s in (0, 1)]
    if np.array_equal(answers[0].bags, answers[1].bags):
        raise Fault("BAG-draws", "seeds 0 and 1 give the same bags")


@checks.add("random-forest-own-bag-streams", "random_forest", "BAG-draws")
def own_bag_streams(port: JudgedPort, rng: Generator) -> None:
    zeros = np.zeros(257)

    def drawn(n_trees: int, seed: int) -> Flags:
        port.calls.clear()
        given = {"n_estimators": n_trees, "max_samples": 64, "seed": seed}
        return np.asarray(port.random_forest(zeros[:, None], zeros, **given).bags > 0)

    assert_own_streams(drawn, "BAG-draws", "rows drawn")


@checks.add("forest-mean-exact", "forest_mean", "BAG-mean", given=forests(), examples=15)
def mean_exact(port: JudgedPort, case: Forest) -> None:
    trees, sample, _ = case
    means = [exact.mean_of([tree._asdict() for tree in trees], x) for x in sample.X.tolist()]
    answer = port.forest_mean(trees, sample.X)
    assert_agrees(port, answer, means, "the mean", "BAG-mean")


@checks.add(
    "out-of-bag-mean-exact", "out_of_bag_mean", "BAG-out-of-bag-mean", given=forests(), examples=15
)
def out_of_bag_exact(port: JudgedPort, case: Forest) -> None:
    trees, sample, bags = case
    means = [
        exact.mean_of([trees[index]._asdict() for index in np.flatnonzero(counts == 0)], x)
        for x, counts in zip(sample.X.tolist(), bags.T, strict=True)
    ]
    answer = port.out_of_bag_mean(trees, sample.X, bags)
    assert_agrees(port, answer, means, "the mean", "BAG-out-of-bag-mean")


@checks.add("out-of-bag-mean-counts", "out_of_bag_mean", "BAG-out-of-bag-mean")
def out_of_bag_counts(port: JudgedPort, rng: Generator) -> None:
    """Counts that wrap to 0 in a small integer; rows that all, one or none of 261 trees drew."""
    trees, X = [shapes.boxes(rng, 1, 1) for _ in range(261)], shapes.points(rng, 9, 1)
    bags = rng.choice([0, 1, 256, 65_536], (261, 9))
    bags[:, :3] = [0, 1, 1]
    bags[-1, 2] = 0
    port.out_of_bag_mean(trees, X, bags)


@checks.add(
    "forest-variance-exact",
    "forest_variance",
    "BAG-variance",
    given=st.tuples(
        st.sampled_from([1.0, 0.0, 2.5, 2.0**-60, 2.0**60]),
        st.sampled_from([0.25, 0.0, 1.0, 2.0**-20, 0.875]),
        st.sampled_from([2.0, 1.0, 3.0, 257.0, 70_001.0, 2.0**33, np.inf]),
    ),
    examples=60,
)
def variance_exact(port: JudgedPort, case: tuple[float, float, float]) -> None:
    """The definition: B variances and B(B − 1) covariances, over B²."""
    expected = float(exact.forest_variance(*case))
    tolerance = 16 * port.standard.roundoff * expected
    assert_near(port.forest_variance(*case), expected, tolerance, "the variance", "BAG-variance")
