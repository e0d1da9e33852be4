"""Trees, forests and boosting in fractions: every cut is tried, straight from the definitions."""

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

from qrf_conformance.core.standard import TIE
from qrf_conformance.exact import mean

Number = int | float | Fraction
Table = Sequence[Sequence[Number]]
Tree = Mapping[str, Sequence[Any]]

SLACK = Fraction(1, 10**12)


class Row(NamedTuple):
    x: tuple[Fraction, ...]
    y: Fraction
    weight: Fraction


class Cut(NamedTuple):
    feature: int
    threshold: Fraction
    gain: Fraction
    left_value: Fraction
    right_value: Fraction


def rows_of(X: Table, y: Sequence[Number], weights: Sequence[Number]) -> list[Row]:
    """The rows of positive weight."""
    given = zip(X, y, weights, strict=True)
    return [
        Row(tuple(Fraction(v) for v in x), Fraction(t), Fraction(w)) for x, t, w in given if w > 0
    ]


def leaf_value(rows: Sequence[Row], l2: Number = 0) -> Fraction:
    """The constant v that minimises Σw(y − v)² + λv²."""
    return sum(row.weight * row.y for row in rows) / sum((r.weight for r in rows), Fraction(l2))


def sse(rows: Sequence[Row], l2: Number = 0) -> Fraction:
    """That minimum: with λ = 0, the sum of squared errors about the mean."""
    value = leaf_value(rows, l2)
    return sum(row.weight * (row.y - value) ** 2 for row in rows) + Fraction(l2) * value**2


def sides(rows: Sequence[Row], feature: int, threshold: Number) -> tuple[list[Row], list[Row]]:
    """The rows that go left, and those that go right."""
    left = [row for row in rows if row.x[feature] <= threshold]
    return left, [row for row in rows if row.x[feature] > threshold]


def cuts(rows: Sequence[Row], min_samples_leaf: int = 1, l2: Number = 0) -> list[Cut]:
    """Every legal cut, by feature and then threshold. Its gain is the drop in `sse`."""
    found, before = [], sse(rows, l2)
    for feature in range(len(rows[0].x)):
        values = sorted({row.x[feature] for row in rows})
        for below, above in pairwise(values):
            left, right = sides(rows, feature, below)
            if min(len(left), len(right)) >= min_samples_leaf:
                gain = before - sse(left, l2) - sse(right, l2)
                means = leaf_value(left, l2), leaf_value(right, l2)
                found.append(Cut(feature, (below + above) / 2, gain, *means))
    return found


def best_cut(rows: Sequence[Row], min_samples_leaf: int = 1, l2: Number = 0) -> Cut | None:
    """The first cut whose score ties with the best; None if none is legal or the best loses."""
    legal, whole = cuts(rows, min_samples_leaf, l2), sse(rows, 2 * l2)
    penalty = whole - sse(rows, l2)

    def score(gain: Fraction) -> float:
        return math.sqrt((gain + penalty) / whole) if whole else 0.0

    bar = max((score(cut.gain) for cut in legal), default=-math.inf)
    if bar < score(Fraction(0)) - TIE:
        return None
    return next(cut for cut in legal if score(cut.gain) >= bar - TIE)


def _is_clear(rows: Sequence[Row], min_samples_leaf: int, l2: Number) -> bool:
    """Whether one partition, or not splitting, wins by more than rounding could explain."""
    options = {frozenset([frozenset(rows)]): Fraction(0)} if l2 else {}
    for cut in cuts(rows, min_samples_leaf, l2):
        options[frozenset(map(frozenset, sides(rows, cut.feature, cut.threshold)))] = cut.gain
    margin = (
        sum(row.weight for row in rows) * max([Fraction(1)] + [row.y**2 for row in rows]) / 1000
    )
    ranked = sorted(options.values(), reverse=True)
    return sse(rows) > margin and (len(ranked) < 2 or ranked[0] - ranked[1] > margin)


def grow(
    rows: Sequence[Row], max_depth: int | None = None, min_samples_leaf: int = 1, l2: Number = 0
) -> tuple[Tree, bool]:
    """The canonical tree, numbered breadth first, and whether each of its choices is clear.

    For targets of about unit size, every correct grower partitions the rows of a clear tree alike.
    """
    nodes: list[tuple[Any, ...]] = []
    queue, clear = [(rows, 0)], True
    for members, depth in queue:
        cut = None
        if depth != max_depth and len({row.y for row in members}) > 1:
            cut = best_cut(members, min_samples_leaf, l2)
            clear = clear and _is_clear(members, min_samples_leaf, l2)
        value = leaf_value(members, l2)
        if cut is None:
            nodes.append((-1, 0, -1, -1, value))
        else:
            nodes.append((cut.feature, cut.threshold, len(queue), len(queue) + 1, value))
            queue += [(side, depth + 1) for side in sides(members, cut.feature, cut.threshold)]
    names = "feature", "threshold", "left", "right", "value"
    return dict(zip(names, map(list, zip(*nodes, strict=True)), strict=True)), clear


def path(tree: Tree, x: Sequence[Number]) -> list[int]:
    """The nodes that a row visits, from the root to its leaf."""
    visited = [0]
    while tree["left"][node := visited[-1]] >= 0:
        goes_left = x[tree["feature"][node]] <= tree["threshold"][node]
        visited.append(tree["left" if goes_left else "right"][node])
    return visited


def predict(tree: Tree, x: Sequence[Number]) -> Fraction:
    """The value of a row's leaf."""
    return Fraction(tree["value"][path(tree, x)[-1]])


def importance(grown: Iterable[tuple[Tree, Sequence[Row]]], n_features: int) -> list[Fraction]:
    """Each feature's share of the drop in SSE, over trees and the rows that each was grown on."""
    drops = [Fraction(0)] * n_features
    for tree, rows in grown:
        for node, feature in enumerate(tree["feature"]):
            members = [row for row in rows if node in path(tree, row.x)]
            if feature >= 0 and all(parts := sides(members, feature, tree["threshold"][node])):
                drops[feature] += sse(members) - sum(map(sse, parts))
    return [drop / (sum(drops) or 1) for drop in drops]


def mean_of(trees: Sequence[Tree], x: Sequence[Number]) -> Fraction | None:
    """The mean prediction of some trees; None if there are none."""
    return mean([predict(tree, x) for tree in trees]) if trees else None


def count_of(total: int, share: Number | None) -> int:
    """How many of `total` an integer, a fraction or None asks for."""
    if share is None or isinstance(share, int):
        return total if share is None else share
    return max(1, math.floor(Fraction(share) * total * (1 + SLACK)))


def forest_variance(variance: Number, correlation: Number, n_trees: Number) -> Fraction:
    """B variances and B(B − 1) covariances, over B²."""
    covariance = Fraction(correlation) * Fraction(variance)
    if n_trees == math.inf:
        return covariance
    count = Fraction(n_trees)
    return (count * Fraction(variance) + count * (count - 1) * covariance) / count**2


def boost(
    rows: Sequence[Row],
    n_estimators: int,
    learning_rate: Number,
    max_depth: int | None = 1,
    min_samples_leaf: int = 1,
    l2: Number = 0,
) -> tuple[Fraction, list[Tree], bool]:
    """The base, the tree of each round, and whether every choice was clear."""
    base, all_clear = leaf_value(rows), True
    trees: list[Tree] = []
    residuals = [row._replace(y=row.y - base) for row in rows]
    for _ in range(n_estimators):
        tree, clear = grow(residuals, max_depth, min_samples_leaf, l2)
        tree = {**tree, "value": [Fraction(learning_rate) * value for value in tree["value"]]}
        residuals = [row._replace(y=row.y - predict(tree, row.x)) for row in residuals]
        trees.append(tree)
        all_clear = all_clear and clear
    return base, trees, all_clear
