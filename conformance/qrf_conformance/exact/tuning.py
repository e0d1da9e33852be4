"""Trimmed weights in fractions, by counting the rows that are nearer."""

from collections.abc import Sequence
from fractions import Fraction

from qrf_conformance.exact import Exact


def trim_weights(weights: Exact, X_train: Sequence[Exact], query: Exact, k: int) -> list[Fraction]:
    """A row keeps its weight if fewer than k rows of positive weight are strictly nearer."""
    squares = [sum((a - b) ** 2 for a, b in zip(row, query, strict=True)) for row in X_train]
    rows = list(zip(weights, squares, strict=True))
    kept = [weight * (sum(w > 0 and other < own for w, other in rows) < k) for weight, own in rows]
    return [weight / sum(kept) for weight in kept]
