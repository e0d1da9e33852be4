"""Faulty and correct ports of spec/bagging.md."""

import math

import numpy as np

import qrf_ref
from mutants import Mutant, Variant
from mutants._grower import Plain, altered, outputs, wrapped

FOREST, RANDOM = "grow_forest", "random_forest"


def drawing(indices):
    """A port that draws `indices(rng, n, (trees, size))` among the n rows of positive weight."""

    def draw(self, rng, w, size, n_trees):
        rows = np.flatnonzero(w)
        return qrf_ref.bag_counts(rows[indices(rng, len(rows), (n_trees, size))], len(w))

    return altered(RANDOM, draw=draw)


def without_replacement(rng, n, shape):
    return np.array([np.resize(rng.permutation(n), shape[1]) for _ in range(shape[0])])


def repeating_every(period):
    return lambda rng, n, shape: np.resize(rng.integers(n, size=(period, shape[1])), shape)


def on_resampled_rows(X, y, bags, *, sample_weight=None, **settings):
    w = np.ones(len(y)) if sample_weight is None else sample_weight
    resampled = (np.arange(len(y)).repeat(bag) for bag in bags)
    return [qrf_ref.grow_tree(X[r], y[r], sample_weight=w[r], **settings) for r in resampled]


def counts_by_assignment(draws, n_rows):
    counts = np.zeros((len(draws), n_rows), dtype=int)
    counts[np.arange(len(draws))[:, None], draws] += 1
    return counts


def out_of_bag(trees, X, bags, *, empty=np.nan, dtype=np.float64, votes=np.int64):
    """The sum over all trees, less those that drew the row."""
    values, count = outputs(trees, X, dtype), (bags == 0).sum(axis=0).astype(votes)
    total = values.sum(axis=0) - (values * (bags > 0)).sum(axis=0)
    return np.where(count > 0, total / np.maximum(count, 1), empty)


def running_mean(trees, X):
    mean = np.zeros(len(X))
    for count, values in enumerate(outputs(trees[::-1], X), 1):
        mean += (values - mean) / count
    return mean


def size(rounding):
    def bag_size(n_rows, share):
        return (share or n_rows) if not isinstance(share, float) else rounding(share * n_rows)

    return {"bag_size": bag_size}


MUTANTS = [
    Mutant("bag-size-rounded-up", "BAG-size", replace=size(math.ceil)),
    Mutant("bag-size-of-zero", "BAG-size", replace=size(lambda exact: math.floor(exact + 1e-9))),
    Mutant(
        "max-samples-ignored",
        "BAG-size",
        replace=wrapped(RANDOM, before=lambda *_, **__: {"max_samples": None}),
    ),
    Mutant("repeats-counted-once", "BAG-counts", replace={"bag_counts": counts_by_assignment}),
    Mutant(
        "counts-in-uint16",
        "BAG-counts",
        replace=wrapped("bag_counts", after=lambda counts, *_: counts.astype(np.uint16)),
    ),
    Mutant("all-bags-identical", "BAG-draws", replace=drawing(repeating_every(1))),
    Mutant("four-threads-share-a-seed", "BAG-draws", replace=drawing(repeating_every(4))),
    Mutant("drawn-without-replacement", "BAG-draws", replace=drawing(without_replacement)),
    Mutant(
        "last-row-never-drawn",
        "BAG-draws",
        replace=drawing(lambda rng, n, shape: rng.integers(max(1, n - 1), size=shape)),
    ),
    Mutant(
        "sixteen-random-bits",
        "BAG-draws",
        replace=drawing(lambda rng, n, shape: rng.integers(65_536, size=shape) % n),
    ),
    Mutant(
        "index-rounded-to-nearest",
        "BAG-draws",
        replace=drawing(lambda rng, n, shape: rng.uniform(0, n - 1, shape).round().astype(int)),
    ),
    Mutant(
        "drawn-in-proportion-to-weight",
        "BAG-draws",
        replace=altered(
            RANDOM, draw=lambda s, rng, w, size, b: rng.multinomial(size, w / w.sum(), b)
        ),
    ),
    Mutant(
        "bags-ignore-the-seed",
        "BAG-draws",
        replace=wrapped(RANDOM, before=lambda *_, **__: {"seed": 0}),
    ),
    Mutant(
        "counts-taken-as-flags",
        "BAG-growth",
        replace=altered(FOREST, bag_weights=lambda s, bag, w: (bag > 0) * w),
    ),
    Mutant(
        "counts-capped-at-255",
        "BAG-growth",
        replace=altered(FOREST, bag_weights=lambda s, bag, w: np.minimum(bag, 255) * w),
    ),
    Mutant("floor-counts-copies", "BAG-growth", replace={FOREST: on_resampled_rows}),
    Mutant(
        "trees-in-reverse-order",
        "BAG-growth",
        replace=wrapped(FOREST, after=lambda trees, *_, **__: trees[::-1]),
    ),
    Mutant(
        "trees-share-one-seed",
        "CART-feature-sampling",
        replace=altered(
            FOREST, streams=lambda s, seed, n: [Plain.streams(s, seed, 1)[0] for _ in range(n)]
        ),
    ),
    Mutant(
        "median-of-the-trees",
        "BAG-mean",
        replace={"forest_mean": lambda trees, X: np.median(outputs(trees, X), axis=0)},
    ),
    Mutant(
        "only-256-trees-averaged",
        "BAG-mean",
        replace={"forest_mean": lambda trees, X: outputs(trees[:256], X).mean(axis=0)},
    ),
    Mutant(
        "mean-in-float32",
        "BAG-mean",
        replace={"forest_mean": lambda trees, X: outputs(trees, X, np.float32).mean(axis=0)},
    ),
    Mutant(
        "no-tree-gives-zero",
        "BAG-out-of-bag-mean",
        replace={"out_of_bag_mean": lambda *given: out_of_bag(*given, empty=0)},
    ),
    Mutant(
        "votes-in-uint8",
        "BAG-out-of-bag-mean",
        replace={"out_of_bag_mean": lambda *given: out_of_bag(*given, votes=np.uint8)},
    ),
    Mutant(
        "bags-read-as-uint8",
        "BAG-out-of-bag-mean",
        replace={"out_of_bag_mean": lambda trees, X, bags: out_of_bag(trees, X, bags % 256)},
    ),
    Mutant(
        "whole-variance-divided",
        "BAG-variance",
        replace={"forest_variance": lambda v, rho, b: rho * v + v / b},
    ),
    Mutant(
        "infinite-forest-is-nan",
        "BAG-variance",
        replace={"forest_variance": lambda v, rho, b: v * (1 + (b - 1) * rho) / b},
    ),
]

VARIANTS = [
    Variant(
        "multinomial-bags", replace=altered(RANDOM, grow_forest=staticmethod(qrf_ref.grow_forest))
    ),
    Variant(
        "means-in-other-orders",
        replace={"forest_mean": running_mean, "out_of_bag_mean": out_of_bag},
    ),
    Variant(
        "means-in-float32",
        precision="float32",
        replace={
            "forest_mean": lambda trees, X: outputs(trees, X, np.float32).mean(axis=0),
            "out_of_bag_mean": lambda *given: out_of_bag(*given, dtype=np.float32),
        },
    ),
]
