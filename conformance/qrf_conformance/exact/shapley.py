"""Shapley values in fractions: each feature's mean gain over every order of arrival."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from itertools import permutations
from math import factorial, prod
from typing import Any

from qrf_conformance.exact import Exact, Model, mean
from qrf_conformance.exact.trees import predict

Game = Callable[[frozenset[int]], Fraction]


def exact_model(kind: str, content: Any) -> Model:
    """The prediction for one row of a polynomial, tree, forest or booster."""

    def model(row: Exact) -> Fraction:
        if kind == "polynomial":
            terms = (
                Fraction(factor) * prod(row[j] for j in columns) for factor, columns in content
            )
            return sum(terms, Fraction(0))
        trees = {"tree": [content], "forest": content}.get(kind) or content.trees
        total = sum((predict(tree._asdict(), row) for tree in trees), Fraction(0))
        return Fraction(content.base) + total if kind == "booster" else total / len(trees)

    return model


def shapley_values(game: Game, n_features: int) -> list[Fraction]:
    """What each feature adds to the worth of those before it, averaged over all orders."""
    worth = cache(game)
    totals = [Fraction(0)] * n_features
    for order in permutations(range(n_features)):
        for place, feature in enumerate(order):
            earlier = frozenset(order[:place])
            totals[feature] += worth(earlier | {feature}) - worth(earlier)
    return [total / factorial(n_features) for total in totals]


def interventional(model: Model, point: Exact, background: Sequence[Exact]) -> Game:
    """A coalition's features come from the point, all others from one background row."""

    def worth(known: frozenset[int]) -> Fraction:
        hybrids = [[point[j] if j in known else z for j, z in enumerate(row)] for row in background]
        return mean([model(row) for row in hybrids])

    return worth


def conditional(model: Model, point: Exact, background: Sequence[Exact]) -> Game:
    """A coalition selects the background rows that equal the point on its features."""

    def worth(known: frozenset[int]) -> Fraction:
        if len(known) == len(point):
            return model(point)
        return mean([model(row) for row in background if all(row[j] == point[j] for j in known)])

    return worth


def path_dependent(
    kind: str, content: Any, point: Exact, covers: Sequence[Sequence[float]]
) -> Game:
    """A cut on a known feature follows the point; any other weighs its two sides by their cover."""
    trees = {"tree": [content], "forest": content}.get(kind) or content.trees

    def below(at: int, node: int, known: frozenset[int]) -> Fraction:
        feature, threshold, left, right, value = (column[node] for column in trees[at])
        if left < 0:
            return Fraction(value)
        if feature in known:
            return below(at, left if point[feature] <= Fraction(threshold) else right, known)
        a, b = Fraction(covers[at][left]), Fraction(covers[at][right])
        return (a * below(at, left, known) + b * below(at, right, known)) / (a + b)

    def worth(known: frozenset[int]) -> Fraction:
        total = sum((below(at, 0, known) for at in range(len(trees))), Fraction(0))
        return Fraction(content.base) + total if kind == "booster" else total / len(trees)

    return worth
