"""Faulty and correct ports of spec/cart.md: routing, prediction and importance."""

import numpy as np

import qrf_ref
from mutants import Mutant, Variant
from mutants._grower import walk, wrapped


def importance(combine):
    def call(trees, X, y, *, bags=None, sample_weight=None):
        bags = np.ones((len(trees), len(y))) if bags is None else bags
        shares = [
            qrf_ref.impurity_importance([tree], X, y, bags=[bag], sample_weight=sample_weight)
            for tree, bag in zip(trees, bags, strict=True)
        ]
        return combine(np.array(shares))

    return {"impurity_importance": call}


def cuts_counted(trees, X, y, **settings):
    features = np.concatenate([tree.feature[tree.left >= 0] for tree in trees])
    return np.bincount(features, minlength=X.shape[1]) / max(1, len(features))


def importance_from_raw_squares(trees, X, y, *, bags=None, sample_weight=None):
    """Impurities as E[y²] − E[y]², node by node from the leaves up."""
    drops = np.zeros(X.shape[1])
    for index, tree in enumerate(trees):
        w = np.ones(len(y)) if sample_weight is None else sample_weight
        w = w if bags is None else w * bags[index]
        sums = np.array([np.bincount(walk(tree, X), w * y**k, len(tree.left)) for k in range(3)])
        levels = [np.array([0])]
        while len(inner := levels[-1][tree.left[levels[-1]] >= 0]):
            levels[-1:] = [inner, np.concatenate([tree.left[inner], tree.right[inner]])]
        for inner in reversed(levels[:-1]):
            sides = sums[:, tree.left[inner]], sums[:, tree.right[inner]]
            sums[:, inner] = sum(sides)
            whole, *parts = (
                s[2] - s[1] ** 2 / np.where(s[0], s[0], 1) for s in (sums[:, inner], *sides)
            )
            np.add.at(drops, tree.feature[inner], whole - sum(parts))
    return drops / drops.sum() if drops.sum() > 0 else 0 * drops


def in_single(x, threshold):
    return x.astype(np.float32) <= threshold.astype(np.float32)


MUTANTS = [
    Mutant(
        "importance-ignores-weights",
        "CART-sample-weight",
        replace=wrapped("impurity_importance", before=lambda *_, **__: {"sample_weight": None}),
    ),
    Mutant(
        "strictly-less-goes-left",
        "CART-routing",
        replace={"apply_tree": lambda tree, X: walk(tree, X, np.less)},
    ),
    Mutant(
        "routing-in-float32",
        "CART-routing",
        replace={"predict_tree": lambda tree, X: tree.value[walk(tree, X, in_single)]},
    ),
    Mutant(
        "routing-with-an-epsilon",
        "CART-routing",
        replace={"apply_tree": lambda tree, X: walk(tree, X, lambda x, t: x <= t + 1e-18)},
    ),
    Mutant(
        "walk-of-64-steps",
        "CART-routing",
        replace={"apply_tree": lambda tree, X: walk(tree, X, steps=64)},
    ),
    Mutant(
        "leaf-index-in-uint16",
        "CART-routing",
        replace={"apply_tree": lambda tree, X: walk(tree, X).astype(np.uint16)},
    ),
    Mutant(
        "predictions-truncated",
        "CART-prediction",
        replace={"predict_tree": lambda tree, X: np.trunc(tree.value[walk(tree, X)])},
    ),
    Mutant(
        "row-index-in-uint16",
        "CART-prediction",
        replace={
            "predict_tree": lambda tree, X: tree.value[walk(tree, X[np.arange(len(X)) % 65_536])]
        },
    ),
    Mutant(
        "importance-normalised-per-tree",
        "CART-importance",
        replace=importance(lambda shares: shares.sum(axis=0) / (shares.sum() or 1)),
    ),
    Mutant(
        "importance-counts-cuts", "CART-importance", replace={"impurity_importance": cuts_counted}
    ),
    Mutant(
        "importance-ignores-bags",
        "CART-importance",
        replace=wrapped("impurity_importance", before=lambda *_, **__: {"bags": None}),
    ),
    Mutant(
        "unread-feature-scores",
        "CART-importance",
        replace=wrapped("impurity_importance", after=lambda shares, *_, **__: shares + 1e-20),
    ),
]

VARIANTS = [
    Variant(
        "routing-in-declared-float32",
        precision="float32",
        replace={
            "apply_tree": lambda tree, X: walk(tree, X, in_single),
            "predict_tree": lambda tree, X: tree.value.astype(np.float32)[walk(tree, X, in_single)],
        },
    ),
    Variant(
        "importance-from-raw-squares", replace={"impurity_importance": importance_from_raw_squares}
    ),
]
