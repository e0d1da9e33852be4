"""Weighted quantiles and leaf weights in fractions, straight from their definitions."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil, floor

from qrf_conformance.exact import Exact


def weighted_quantile(values: Exact, weights: Exact, level: Fraction) -> Fraction:
    """The smallest value of positive weight whose cumulative weight reaches the level."""
    kept = [(value, weight) for value, weight in zip(values, weights, strict=True) if weight > 0]
    needed = level * sum(weights)
    return min(top for top, _ in kept if sum(w for value, w in kept if value <= top) >= needed)


def linear_quantile(values: Exact, copies: Exact, level: Fraction) -> Fraction:
    """Interpolation at position level·(N - 1) of the N values, each repeated `copies` times."""
    pool = sorted(v for v, count in zip(values, copies, strict=True) for _ in range(int(count)))
    position = level * (len(pool) - 1)
    lower, upper = pool[floor(position)], pool[ceil(position)]
    return lower + (position - floor(position)) * (upper - lower)


def raw_weights(
    train_leaves: Sequence[Sequence[int]],
    membership: Sequence[Exact],
    reached: Sequence[int],
    combine: str,
) -> list[Fraction]:
    """The weight of each training row for one query, before division by their total."""
    weights = [Fraction(0)] * len(train_leaves[0])
    for leaves, members, leaf in zip(train_leaves, membership, reached, strict=True):
        inside = [weight * (at == leaf) for at, weight in zip(leaves, members, strict=True)]
        if any(inside):
            divisor = sum(inside) if combine == "average" else Fraction(1)
            weights = [old + new / divisor for old, new in zip(weights, inside, strict=True)]
    return weights


def forest_quantile(y: Exact, weights: Exact, level: Fraction, method: str) -> Fraction | None:
    """The quantile under one query's raw weights; None if no row has any."""
    if not any(weights):
        return None
    return (linear_quantile if method == "linear" else weighted_quantile)(y, weights, level)


def out_of_bag_weights(
    train_leaves: Sequence[Sequence[int]],
    membership: Sequence[Exact],
    bags: Sequence[Sequence[int]],
    row: int,
    combine: str,
) -> list[Fraction]:
    """Raw weights for a training row, from the trees that did not draw it and without itself."""
    others = [
        [weight * (other != row and bag[row] == 0) for other, weight in enumerate(members)]
        for members, bag in zip(membership, bags, strict=True)
    ]
    return raw_weights(train_leaves, others, [leaves[row] for leaves in train_leaves], combine)
