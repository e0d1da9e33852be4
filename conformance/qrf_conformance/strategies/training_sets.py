"""Seeded training sets, each built so that one kind of fault changes the best cut.

The feature that matters is the last, unless a set says otherwise. Most steps lie near an end, where
missing one by a row loses a share of the gain that even float32 rounding cannot excuse. `double` is
for a port that works in float64, and `single_x` for one whose features are float32 all the same.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from qrf_conformance.core.arrays import Floats, Indices
from qrf_conformance.core.standard import TIE

SIZES = (19, 67, 259, 1031, 4099, 16411)  # primes just past powers of two


class Sample(NamedTuple):
    """A training set, and the settings to grow with. An operation takes those that it has."""

    X: Floats
    y: Floats
    sample_weight: Floats | None = None
    max_depth: int | None = 3
    min_samples_leaf: int = 1
    l2_regularization: float = 0.0

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight

    def take(self, rows: Indices) -> "Sample":
        """These rows, in this order."""
        weight = None if self.sample_weight is None else self.sample_weight[rows]
        return self._replace(X=self.X[rows], y=self.y[rows], sample_weight=weight)

    def reweighted(self, factor: float) -> "Sample":
        """The same problem with weights in another unit."""
        l2 = self.l2_regularization * factor
        return self._replace(sample_weight=self.weights * factor, l2_regularization=l2)


def noise(rng: Generator, n_rows: int, n_features: int) -> Sample:
    """Distinct values of both signs in each feature, and small targets that ignore them."""
    X = rng.permuted(np.tile(np.arange(n_rows) - n_rows // 3, (n_features, 1)), axis=1).T
    return Sample(X.astype(np.float64), rng.integers(-16, 17, n_rows) / 32)


def step(sample: Sample, rows: slice, feature: int = -1, height: float = 8) -> Sample:
    """Raise the targets of a range of rows, counted in the order of one feature."""
    y = sample.y.copy()
    y[sample.X[:, feature].argsort()[rows]] += height
    return sample._replace(y=y)


def ordinary(rng: Generator, n_rows: int = 41, n_features: int = 3) -> Sample:
    """Features and targets of full precision and about unit size."""
    X = rng.normal(size=(n_rows, n_features))
    return Sample(X, X[:, -1] + np.sin(3 * X[:, 0]) + rng.normal(size=n_rows) / 2)


def with_every_option(sample: Sample) -> Sample:
    """Weights, a leaf floor and a penalty, any of which a special path may forget."""
    weights = np.resize([1, 0, 0.25, 1.5, 7], len(sample.y))
    return sample._replace(sample_weight=weights, min_samples_leaf=4, l2_regularization=2)


def small_grids(rng: Generator, count: int) -> Iterator[Sample]:
    """Few rows and few distinct values, so that cuts tie and the leaf floor binds."""
    for index in range(count):
        n_rows, n_features = rng.integers(4, 15), rng.integers(1, 4)
        X = rng.integers(-2, rng.integers(0, 9), (n_rows, n_features)) / 2
        weights = rng.permutation(np.resize([1, 2, 0, 0.5, 3], n_rows)) if index % 2 else None
        y = rng.integers(-1, rng.integers(1, 6), n_rows) / 4
        yield Sample(X, y, weights, None, int(rng.choice([1, 1, 2, 3])), float(index % 3))


def _large_in_small_units(rng: Generator, double: bool, single_x: bool) -> Iterator[Sample]:
    """Tiny numbers that use every digit: a path for large inputs may have an epsilon of its own."""
    for n_rows, n_features in ((23, 70), (1031, 4), (66_047, 1)):
        X, y, *_ = step(noise(rng, n_rows, n_features), slice(-6, None), height=round(n_rows**0.5))
        X = X * 1e-12 - (3e-4 if double and not single_x else 0)
        yield Sample(X, y * (1e-12 if double else 1e-7), max_depth=2)


def _ways_to_be_hard(rng: Generator, plain: Sample) -> Iterator[Sample]:
    """The very first and last cut, one far inside, few values, and a leaf floor at each end."""
    n_rows, floor = len(plain.y), int(rng.integers(3, 8))
    plain, height = plain._replace(max_depth=1), round(n_rows**0.5)
    weights = rng.permutation(np.resize([1.5, 0, 0.25, 1, 7], n_rows))
    yield step(plain, slice(1), height=height)
    yield step(plain, slice(-1, None), height=height)
    # Sizes lie just past a power of two, so this step lies soon after the start of a chunk.
    yield step(plain, slice(3 * n_rows // 5))
    yield plain._replace(X=plain.X % 3, sample_weight=weights, l2_regularization=n_rows / 8)
    floored = plain._replace(min_samples_leaf=floor)
    yield step(floored, slice(floor - 1), height=height)
    # The lower step is the taller, but the weights favour the upper.
    upper = step(floored, slice(1 - floor, None), height=height)
    heavy = np.where(upper.y > floored.y, 64, weights + 2)
    yield step(upper, slice(floor), height=1.5 * height)._replace(sample_weight=heavy)


def of_every_size(rng: Generator) -> Iterator[Sample]:
    """At each size: a step, repeated values with weights, and each way to be hard."""
    for n_rows in SIZES:
        plain = noise(rng, n_rows, 2 if n_rows > 2000 else 4)._replace(max_depth=2)
        near, weights = int(rng.integers(3, 9)), np.resize([1, 0, 0.25, 1.5, 7], n_rows)
        yield step(
            plain._replace(X=plain.X / 7, y=plain.y / 3), slice(-near, None), height=n_rows**0.5
        )
        repeated = plain._replace(X=plain.X // max(2, n_rows // 300), sample_weight=weights)
        yield step(repeated, slice(n_rows // 3))
        yield from _ways_to_be_hard(rng, plain)


def at_the_ends(rng: Generator) -> Iterator[Sample]:
    """Only the first or last row differs, in rows that are shuffled, sorted or reversed."""
    for n_rows in (37, 1031):
        flat = noise(rng, n_rows, 2)._replace(y=np.zeros(n_rows), max_depth=1)
        order = flat.X[:, -1].argsort()
        for sample in (step(flat, slice(1)), step(flat, slice(-1, None))):
            yield from (sample, sample.take(order), sample.take(order[::-1]))
    yield step(noise(rng, 1031, 1), slice(280))._replace(min_samples_leaf=300)


def wide(rng: Generator) -> Iterator[Sample]:
    """Many features, of which the first, the last or another matters; one is constant."""
    for n_features in (5, 11, 19, 37, 70, 263):
        sample = noise(rng, 23, n_features)._replace(max_depth=2)
        sample.X[:, 1] = 4
        yield step(sample, slice(9))
        yield step(sample, slice(9), int(rng.integers(n_features)) if n_features > 5 else 0)
        yield with_every_option(step(sample, slice(2)))
    for n_rows, n_features in ((1031, 67), (10_243, 11)):
        yield step(noise(rng, n_rows, n_features), slice(9), height=32)._replace(max_depth=1)
    yield with_every_option(step(noise(rng, 1031, 37), slice(3), height=32))._replace(max_depth=1)


def huge(rng: Generator) -> Iterator[Sample]:
    """Cuts beyond row 2¹⁶, and one whose sides' sizes multiply to more than 2³²."""
    sample = noise(rng, 70_001, 2)._replace(max_depth=1)
    sample.X[:, 0] %= 7
    yield step(sample, slice(-5, None), height=128)
    yield from _ways_to_be_hard(rng, noise(rng, 66_047, 1))
    stairs = step(noise(rng, 131_101, 1), slice(65_551), height=64)
    yield step(step(stairs, slice(30_000)), slice(100_001))._replace(max_depth=2)


def large_together(rng: Generator) -> Iterator[Sample]:
    """Rows times features pass 2²⁰. Neither count is a multiple of any block's size."""
    for n_rows, n_features, feature in ((66_047, 19, -1), (5003, 263, 0)):
        sample = Sample(
            rng.integers(-499, 500, (n_rows, n_features)) / 1.0, noise(rng, n_rows, 1).y
        )
        sample = step(sample, slice(-n_rows // 500, None), feature, 64)._replace(max_depth=1)
        yield sample if feature else with_every_option(sample)


def neighbours(rng: Generator) -> Iterator[Sample]:
    """A step between two values with no float32 between them, as many ordinary rows have."""
    for n_rows, start in ((2, 1.0), (21, -0.3), (1031, 700.1)):
        place = rng.permutation(n_rows)
        for odd in (0, 1):  # the midpoint rounds to the even one: the lesser, then the greater
            x = (np.float32(start).view(np.int32) + odd + place.astype(np.int32)).view(np.float32)
            yield Sample(
                x[:, None].astype(np.float64), np.where(2 * place < n_rows, 0.0, 8), None, 1
            )


def chain(n_rows: int) -> Sample:
    """Alternating targets: each best cut takes off one row, so the tree is as deep as can be."""
    position = np.arange(n_rows, dtype=np.float64)
    return Sample(position[:, None], position % 2 * 2 - 1, max_depth=None)


def _light_rows_decide(rng: Generator, n_rows: int) -> Sample:
    """The rows around a step are too light for a float32 sum, whichever of them a bag holds."""
    place = rng.permutation(n_rows) - n_rows // 2
    weights = np.where(np.abs(place) < 20, 2.0**-30 * n_rows, 1)
    return Sample(place[:, None] / 1.0, (place > 0) / 1.0, weights, max_depth=1)


def fine_distinctions(rng: Generator, *, double: bool, single_x: bool = False) -> Iterator[Sample]:
    """Cuts that win narrowly, zero gains, equal targets, and values that are barely distinct."""
    line = np.arange(6.0)[:, None]
    leads = [(6, 2.0**-10), *([(6, 2.0**-24), (4099, 2.0**-27)] if double else [])]
    for n_rows, lead in leads:
        y, x = np.zeros(n_rows), np.arange(float(n_rows))[:, None]
        y[0], y[-1] = 1, 1 + lead
        ends = np.column_stack([x > 0, x < n_rows - 1]).astype(np.float64)
        for X in (x, -x, ends, ends[:, ::-1]):
            yield Sample(X, y, max_depth=1)
    if double:
        yield from (_light_rows_decide(rng, n_rows) for n_rows in (67, 16_411))
    yield Sample(line, 1 + (line[:, 0] > 1) * (2.0**-21 if double else 2.0**-6))
    corners = (np.arange(16)[:, None] >> np.arange(3) & 1).astype(np.float64)
    yield Sample(corners, corners.sum(axis=1) % 2, max_depth=None)
    yield Sample(
        np.array([[-0.0], [0.0], [-0.0], [0.0], [1], [-1]]), np.array([0, 9, 0, 9, 4, 3.0])
    )
    for n_rows, target in ((3, 0.1), (6, 1.4), (7, 1234.567), (11, 1e9 / 7), (1031, 0.7)):
        yield noise(rng, n_rows, 1)._replace(y=np.full(n_rows, target))
    yield Sample(line, np.array([0.1, 0.1, 0.1, 700.7, 700.7, 700.7]))
    yield Sample(np.ones((6, 2)), line[:, 0])
    yield Sample(line[:1], np.array([2.5]))
    close = step(noise(rng, 21, 2), slice(8))
    yield close._replace(X=1 + close.X * (2.0**-40 if double and not single_x else 2.0**-19))
    yield close._replace(X=close.X + (1.7e12 if double and not single_x else 1e6))  # as timestamps
    yield ordinary(rng)._replace(max_depth=None)


def in_other_units(rng: Generator, *, double: bool, single_x: bool = False) -> Iterator[Sample]:
    """Scales and offsets at which plain sums still work, but no absolute epsilon does."""
    sample = ordinary(rng)
    for factor in (2.0**-70, 1e-7, 1e20) if double else (2.0**-30, 1e-4, 1e9):
        yield sample._replace(X=sample.X * factor)
        yield sample._replace(y=sample.y * factor)
        yield sample.reweighted(factor if double else factor**0.5)
    yield sample._replace(y=sample.y + (1e4 if double else 4))
    yield from _large_in_small_units(rng, double, single_x)


def at_extremes(rng: Generator, *, double: bool, single_x: bool = False) -> Iterator[Sample]:
    """Scales and offsets that need each node centred and scaled, and a careful midpoint."""
    sample, limits = ordinary(rng), np.finfo(np.float64 if double and not single_x else np.float32)
    large, offset = (1e200, 1e9) if double else (1e25, 1e4)
    ranks = sample.X.argsort(axis=0).argsort(axis=0)
    yield from (sample._replace(y=sample.y * factor) for factor in (large, 1 / large))
    for part in (sample.y.clip(min=0), sample.y.clip(max=0)):  # one end of the range is 0
        yield from (sample._replace(y=part * factor) for factor in (large, 1 / large))
    yield from (sample.reweighted(factor) for factor in (large, 1 / large))
    if double:  # the total weight overflows, or any product of two weights underflows
        some = sample._replace(sample_weight=np.sign(ranks[:, 0]), l2_regularization=1)
        yield from (some.reweighted(factor) for factor in (1e307, 1e-300))
    yield sample._replace(y=sample.y + offset)
    yield sample._replace(y=sample.y + offset * np.sign(sample.X[:, 0]))
    yield sample._replace(X=sample.X / (1e200 if double and not single_x else 1e25))
    yield sample._replace(X=float(limits.max) * (1 - ranks / 256))
    yield sample._replace(X=float(limits.max) * np.sign(sample.X))
    yield from (sample._replace(X=1 + (ranks + odd) * float(limits.eps)) for odd in (0, 1))
    # The narrower span wipes out a side found as total − left. In the wider, the rounding of the
    # mean outweighs the light rows, most of all where one row holds nearly all the weight.
    for digits in (12, 40) if double else (4,):
        yield sample._replace(sample_weight=10 ** rng.uniform(-digits, digits, len(sample.y)))
    for heavy in range(8 if double else 0):
        weights = 10 ** rng.uniform(-40, -37, len(sample.y))
        weights[heavy] = rng.uniform(1e39, 1e40)
        yield sample._replace(sample_weight=weights, max_depth=1)


def _beside_the_margin(l2: float, outliers: list[float]) -> Iterator[Sample]:
    """Of six rows, the last cut outscores the first by a thousandth less or more than the margin.

    An outlier is cut off first, and leaves the six a mean residual, through which λ moves scores.
    """

    def targets(lead: float) -> Floats:
        return np.array([1, 0, 0, 0, 0, 1 + lead, *outliers])

    def gap(lead: float) -> float:
        """The difference of the two scores (BST-gain), with a phantom row at each end."""
        r = np.pad((targets(lead) - targets(lead).mean())[:6], 1)
        w = np.pad(np.ones(6), 1, constant_values=l2)
        r -= np.average(r, weights=w)
        end = w[:2].sum()
        separation = np.array([w[:2] @ r[:2], w[-2:] @ r[-2:]]) ** 2 / (end - end**2 / w.sum())
        return float(np.diff(np.sqrt(separation / (w @ r**2)))[0])

    X = np.arange(6.0 + len(outliers))[:, None]
    for share in (0.999, 1.001):
        y = targets(share * TIE * 1e-6 / gap(1e-6))  # the gap is proportional to so small a lead
        yield Sample(X, y, max_depth=1 + len(outliers), l2_regularization=l2)


def tied(rng: Generator) -> Iterator[Sample]:
    """Exact ties that rounding would break at random, and leads on either side of the margin."""
    for n_rows in (3, 8, 50, 700):
        x, half = np.arange(2.0 * n_rows), rng.integers(0, 30, n_rows) / 10
        mirrored = Sample(np.column_stack([x, -x, 3 * x]), np.concatenate([half, half[::-1]]))
        yield mirrored.take(rng.permutation(2 * n_rows))
        yield mirrored._replace(X=mirrored.X[:, 1:], y=rng.normal(size=2 * n_rows))
    copies = ordinary(rng, 30, 1)
    yield copies._replace(X=copies.X * rng.choice([-1, 1], 70))
    for lead in (2e-10, 5e-9):
        y = np.array([1, 0, 0, 0, 0, 1 + lead])
        yield Sample(np.arange(6.0)[:, None], y, max_depth=1)
        yield Sample(np.eye(6)[:, [0, 5]], y, max_depth=1)
    for l2, outliers in ((0, []), (0, [4.0]), (0.625, []), (0.625, [4.0]), (2.5, [4.0])):
        yield from _beside_the_margin(l2, outliers)
