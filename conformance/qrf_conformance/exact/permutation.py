"""Permutation importance in fractions, straight from its definition."""

from collections.abc import Sequence
from fractions import Fraction

from qrf_conformance.exact import Exact, Model, mean


def mean_loss(model: Model, X: Sequence[Exact], y: Exact, loss: str) -> Fraction:
    """The mean squared ("mse") or absolute ("mae") error."""
    power = {"mse": 2, "mae": 1}[loss]
    return mean([abs(model(row) - target) ** power for row, target in zip(X, y, strict=True)])


def importance(
    model: Model,
    X: Sequence[Exact],
    y: Exact,
    group: Sequence[int],
    permutation: Sequence[int],
    loss: str,
) -> Fraction:
    """The rise in loss when row i takes the group's columns from row permutation[i]."""
    shuffled = [
        [X[source if column in group else row][column] for column in range(len(X[row]))]
        for row, source in enumerate(permutation)
    ]
    return mean_loss(model, shuffled, y, loss) - mean_loss(model, X, y, loss)
