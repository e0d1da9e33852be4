"""Seeded trees of awkward shapes and sizes, with rows to send down them."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from qrf_conformance.core.arrays import Floats, Indices
from qrf_conformance.core.trees import Tree

Case = tuple[list[Tree], Floats]


def _shuffled(rng: Generator, feature: Indices, threshold: Floats) -> Tree:
    """A tree from its nodes listed by depth, renumbered, with arbitrary unused entries."""
    inner, size = feature >= 0, len(feature)
    number = np.concatenate([[0], 1 + rng.permutation(size - 1)])
    right = 2 * inner.cumsum()
    left, right = (np.where(inner, number[child], -1) for child in (right - 1, right))
    order = number.argsort()
    threshold = np.where(inner, threshold, rng.integers(-9, 9, size))
    value = rng.integers(-999, 1000, size) / 7
    return Tree(feature[order], threshold[order], left[order], right[order], value)


def boxes(rng: Generator, depth: int, n_features: int, full: int = 1, stop: float = 0.2) -> Tree:
    """Cut a cube of side 1024 into boxes. Below `full` levels, a node stops with chance `stop`."""
    low, high = np.zeros((1, n_features)), np.full((1, n_features), 1024.0)
    features, thresholds = [], []
    for level in range(depth + 1):
        node = np.arange(len(low))
        feature = rng.integers(n_features, size=len(low)) if level else np.array([n_features - 1])
        share = rng.uniform(0.4, 0.6, len(low))
        threshold = np.floor((1 - share) * low[node, feature] + share * high[node, feature])
        inner = (level < depth) & ((rng.random(len(low)) >= stop) | (level < full))
        features.append(np.where(inner, feature, -1))
        thresholds.append(threshold)
        low, high = low[inner].repeat(2, axis=0), high[inner].repeat(2, axis=0)
        left = 2 * np.arange(inner.sum())
        high[left, feature[inner]] = low[left + 1, feature[inner]] = threshold[inner]
    return _shuffled(rng, np.concatenate(features), np.concatenate(thresholds))


def ladder(rng: Generator, thresholds: Floats) -> Tree:
    """One feature; each level sends a row left to a leaf, or right to the next threshold up."""
    feature = np.append(np.tile([0, -1], len(thresholds)), -1)
    return _shuffled(rng, feature, np.append(np.sort(thresholds).repeat(2), 0))


def points(rng: Generator, n_rows: int, n_features: int) -> Floats:
    """Whole-numbered rows in and just around the cube."""
    return rng.integers(-8, 1033, (n_rows, n_features)).astype(np.float64)


def on_thresholds(rng: Generator) -> Iterator[Case]:
    """Rows on each threshold and one step either side of it, in both precisions."""
    thresholds = np.array([0.1, 0.2, -0.3, 1 / 3, 1, -2, 1e-20, 1e-9, 16_777_217, 1.7e12, -1e30])
    single = thresholds.astype(np.float32)
    rows = [thresholds, single, np.array([0.0, -0.0, 1e-30, -1e-30, 3e38, -3e38])]
    for values in (thresholds, single):
        rows += [np.nextafter(values, values * side) for side in (0, 2)]
    for repeats in (1, 140):  # a long batch may take another path
        X = np.tile(np.concatenate(rows), repeats)[:, None]
        yield [ladder(rng, np.append(thresholds, zero)) for zero in (0.0, -0.0)], X


def of_every_size(rng: Generator) -> Iterator[Case]:
    """Past 2⁸ and 2¹⁶ rows and nodes, and past 2⁸ features, trees and levels."""
    for n_trees, depth, n_rows, n_features in (
        (1, 0, 1, 1),
        (5, 3, 5, 5),
        (9, 4, 19, 3),
        (17, 5, 67, 70),
        (3, 6, 37, 263),
        (261, 1, 131, 2),
        (3, 9, 1031, 4),
        (35, 2, 2053, 2),
        (2, 4, 70_001, 1),
    ):
        trees = [boxes(rng, depth, n_features) for _ in range(n_trees)]
        yield trees, points(rng, n_rows, n_features)
    yield [boxes(rng, 16, 3, full=15, stop=0.9), boxes(rng, 2, 3)], points(rng, 1031, 3)
    yield deep(rng, 300)


def large_together(rng: Generator) -> Iterator[Case]:
    """Rows times trees, and rows times features, pass 2²⁰."""
    trees = [boxes(rng, 1 + (index % 64 < 2), 263) for index in range(263)]
    yield trees, points(rng, 4099, 263)


def deep(rng: Generator, depth: int) -> Case:
    """A ladder of this depth, and rows for its leaves, the deepest among them."""
    rows = np.linspace(0, depth, 301).round()
    return [ladder(rng, np.arange(float(depth)))], rng.permutation(rows)[:, None]
