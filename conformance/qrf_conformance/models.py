"""Models as plain data, and the suite's own way to evaluate them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Tree(NamedTuple):
    """Flat node arrays. Node 0 is the root; a leaf has feature = left = right = -1."""

    feature: NDArray[np.int64]
    threshold: NDArray[np.float64]
    left: NDArray[np.int64]
    right: NDArray[np.int64]
    value: NDArray[np.float64]


class Booster(NamedTuple):
    """A constant plus trees whose leaf values already include the learning rate."""

    base: float
    trees: list[Tree]


class Term(NamedTuple):
    """A coefficient times the product of the listed columns; a repeated column is a power."""

    coefficient: float
    features: NDArray[np.int64]


def leaves_reached(tree: Tree, X: NDArray[np.float64]) -> NDArray[np.int64]:
    """The leaf that each row of X (rows, features) reaches in a well-formed tree."""
    node = np.zeros(len(X), dtype=np.int64)
    rows = np.flatnonzero(tree.left[node] >= 0)
    for _ in tree.left:
        if not rows.size:
            return node
        at = node[rows]
        goes_left = X[rows, tree.feature[at]] <= tree.threshold[at]
        node[rows] = np.where(goes_left, tree.left[at], tree.right[at])
        rows = rows[tree.left[node[rows]] >= 0]
    raise ValueError("the tree has a cycle")


def in_preorder(tree: Tree) -> Tree:
    """A well-formed tree renumbered node, left subtree, right subtree; unused entries become 0."""
    order, pending = [], [0]
    while pending:
        order.append(node := pending.pop())
        if tree.left[node] >= 0:
            pending += [tree.right[node], tree.left[node]]
    number = np.zeros(len(tree.left), dtype=np.int64)
    number[order] = np.arange(len(order))
    leaf = tree.left[order] < 0
    return Tree(
        tree.feature[order],
        np.where(leaf, 0.0, tree.threshold[order]),
        np.where(leaf, -1, number[tree.left[order]]),
        np.where(leaf, -1, number[tree.right[order]]),
        np.where(leaf, tree.value[order], 0.0),
    )


@dataclass(frozen=True, eq=False)
class Model:
    """A prediction function that can cross a pipe. Call it on X (rows, features).

    `content` is a list of Terms for kind "polynomial", a Tree for "tree", a list of Trees for
    "forest" (their mean) and a Booster for "booster".
    """

    kind: str
    content: Any

    def __call__(self, X: ArrayLike) -> NDArray[np.float64]:
        rows = np.asarray(X, dtype=np.float64)
        if rows.ndim != 2:
            raise TypeError(f"predict takes a (rows, features) array, not shape {rows.shape}")
        total = np.zeros(len(rows))
        if self.kind == "polynomial":
            for coefficient, features in self.content:
                total += coefficient * rows[:, features].prod(axis=1)
            return total
        if self.kind == "booster":
            total += self.content.base
            trees = self.content.trees
        else:
            trees = [self.content] if self.kind == "tree" else self.content
        for tree in trees:
            total += tree.value[leaves_reached(tree, rows)]
        return total / len(trees) if self.kind == "forest" else total


def largest_terms(predict: Callable[[NDArray[np.float64]], Any], X: NDArray[np.float64]) -> float:
    """The largest sum of |terms| in a prediction. Rounding scales with it, even if they cancel.

    A plain function has no terms that can be seen, so its results count as single terms.
    """
    if isinstance(predict, Model) and predict.kind == "polynomial":
        terms = [Term(abs(coefficient), features) for coefficient, features in predict.content]
        predict, X = Model(predict.kind, terms), np.abs(X)
    elif isinstance(predict, Model) and predict.kind != "tree":
        base, trees = predict.content if predict.kind == "booster" else (0.0, predict.content)
        trees = [tree._replace(value=np.abs(tree.value)) for tree in trees]
        content = Booster(abs(base), trees) if predict.kind == "booster" else trees
        predict = Model(predict.kind, content)
    return float(np.abs(predict(X)).max())


def polynomial(*terms: tuple[float, list[int]]) -> Model:
    """`polynomial((1, [0]), (2, [0, 1]))` is x0 + 2·x0·x1."""
    return Model("polynomial", [Term(float(c), np.array(f, dtype=np.int64)) for c, f in terms])
