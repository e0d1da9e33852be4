"""Permutation importance in fractions, straight from its definition."""

from collections.abc import Callable, Sequence
from fractions import Fraction

Row = Sequence[Fraction]
Model = Callable[[Row], Fraction]


def mean_loss(model: Model, X: Sequence[Row], y: Row, loss: str) -> Fraction:
    """The mean squared ("mse") or absolute ("mae") error."""
    power = {"mse": 2, "mae": 1}[loss]
    errors = (abs(model(row) - target) ** power for row, target in zip(X, y, strict=True))
    return sum(errors, Fraction(0)) / len(y)


def importance(
    model: Model,
    X: Sequence[Row],
    y: Row,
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
