"""Prediction functions as plain data, so that they can be handed to a port."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.trees import Booster, Tree, tree_predictions

Predict = Callable[[Floats], Any]


class Term(NamedTuple):
    """A coefficient times the product of the listed columns; a repeated column is a power."""

    coefficient: float
    features: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Model:
    """A prediction function that can cross a pipe. Call it on X (rows, features).

    `content` is a list of Terms for kind "polynomial", a Tree for "tree", a list of Trees for
    "forest" (their mean) and a Booster for "booster".
    """

    kind: str
    content: Any

    @property
    def trees(self) -> list[Tree]:
        """Of any kind but a polynomial."""
        if self.kind == "tree":
            return [self.content]
        return list(self.content.trees if self.kind == "booster" else self.content)

    @property
    def base(self) -> float:
        return float(self.content.base) if self.kind == "booster" else 0.0

    def __call__(self, X: ArrayLike) -> Floats:
        rows = np.asarray(X, dtype=np.float64)
        if rows.ndim != 2:
            raise TypeError(f"predict takes a (rows, features) array, not shape {rows.shape}")
        total = np.full(len(rows), self.base)
        if self.kind == "polynomial":
            for coefficient, features in self.content:
                total += coefficient * rows[:, features].prod(axis=1)
            return total
        for step in tree_predictions(self.trees, rows):
            total += step
        return total / len(self.trees) if self.kind == "forest" else total


def largest_terms(predict: Predict, X: Floats) -> float:
    """The largest sum of |terms| in a prediction. Rounding scales with it, even if they cancel.

    A plain function has no terms that can be seen, so its results count as single terms.
    """
    if isinstance(predict, Model) and predict.kind == "polynomial":
        terms = [Term(abs(coefficient), features) for coefficient, features in predict.content]
        predict, X = Model(predict.kind, terms), np.abs(X)
    elif isinstance(predict, Model) and predict.kind != "tree":
        trees = [tree._replace(value=np.abs(tree.value)) for tree in predict.trees]
        content = Booster(abs(predict.base), trees) if predict.kind == "booster" else trees
        predict = Model(predict.kind, content)
    return float(np.abs(predict(X)).max())


def polynomial(*terms: tuple[float, list[int]]) -> Model:
    """`polynomial((1, [0]), (2, [0, 1]))` is x0 + 2·x0·x1."""
    return Model("polynomial", [Term(float(c), np.array(f, dtype=np.int64)) for c, f in terms])
