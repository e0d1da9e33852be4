"""Faulty and correct ports of spec/cart.md: structure, stopping and drawing features."""

import math

import numpy as np

from mutants import Mutant, Variant
from mutants._grower import Plain, altered, raw_gains, wrapped

TREE = "grow_tree"


def drawn_once_for(key):
    """Features drawn once for all nodes of a tree that share a key."""

    def tree(self, *arguments):
        self.memory = {}
        return Plain.tree(self, *arguments)

    def batches(self, rng, n_features, drawn, depth):
        return self.memory.setdefault(
            key(depth), Plain.batches(self, rng, n_features, drawn, depth)
        )

    return {"tree": tree, "batches": batches}


def drawing(draw):
    """A port that draws features in this way, unless all are asked for."""
    return altered(
        TREE, batches=lambda s, rng, p, k, depth: [range(p) if k == p else draw(rng, p, k)]
    )


def narrowed(dtype):
    return lambda tree, *_, **__: tree._replace(
        left=tree.left.astype(dtype), right=tree.right.astype(dtype)
    )


def renumbered_backwards(tree, *_, **__):
    number = -np.arange(len(tree.left)) % len(tree.left)  # its own inverse
    left, right = (np.where(side < 0, -1, number[side])[number] for side in (tree.left, tree.right))
    leaf = left < 0
    threshold = np.where(leaf, np.nan, tree.threshold[number])
    return tree.feature[number], threshold, left, right, np.where(leaf, tree.value[number], np.nan)


def one_by_one(self, rng, n_features, drawn, depth):
    order = rng.permutation(n_features)
    return [order[:drawn], *order[drawn:, None]]


MUTANTS = [
    Mutant("children-in-int16", "CART-structure", replace=wrapped(TREE, after=narrowed(np.int16))),
    Mutant(
        "children-in-uint16",
        "CART-structure",
        replace=wrapped(
            TREE,
            after=lambda t, *_, **__: t._replace(right=np.where(t.right < 0, -1, t.right % 65_536)),
        ),
    ),
    Mutant(
        "one-level-too-deep",
        "CART-stopping",
        replace=altered(TREE, too_deep=lambda s, depth, most: most is not None and depth > most),
    ),
    Mutant(
        "depth-zero-is-unlimited",
        "CART-stopping",
        replace=altered(TREE, too_deep=lambda s, depth, most: most and depth >= most),
    ),
    Mutant(
        "depth-capped-at-255",
        "CART-stopping",
        replace=altered(
            TREE, too_deep=lambda s, depth, most: Plain.too_deep(s, depth, most) or depth == 255
        ),
    ),
    Mutant(
        "zero-gain-stops",
        "CART-stopping",
        replace=altered(TREE, worth=lambda s, gain, l2: gain > 0),
    ),
    Mutant(
        "purity-by-variance", "CART-stopping", replace=altered(TREE, pure=lambda s, y: y.var() == 0)
    ),
    Mutant(
        "two-rows-never-split",
        "CART-stopping",
        replace=altered(TREE, pure=lambda s, y: len(y) <= 2 or np.ptp(y) == 0),
    ),
    Mutant(
        "max-features-ignored", "CART-feature-sampling", replace=drawing(lambda rng, p, k: range(p))
    ),
    Mutant(
        "one-feature-too-many",
        "CART-feature-sampling",
        replace=drawing(lambda rng, p, k: rng.permutation(p)[: k + 1]),
    ),
    Mutant(
        "features-drawn-with-replacement",
        "CART-feature-sampling",
        replace=drawing(lambda rng, p, k: rng.integers(p, size=k)),
    ),
    Mutant(
        "last-feature-never-drawn",
        "CART-feature-sampling",
        replace=drawing(lambda rng, p, k: rng.permutation(p - 1)[:k]),
    ),
    Mutant(
        "only-64-features-drawn",
        "CART-feature-sampling",
        replace=drawing(lambda rng, p, k: rng.permutation(max(k, min(p, 64)))[:k]),
    ),
    Mutant(
        "neighbouring-features-drawn",
        "CART-feature-sampling",
        replace=drawing(lambda rng, p, k: (rng.integers(p) + np.arange(k)) % p),
    ),
    Mutant(
        "features-drawn-per-tree",
        "CART-feature-sampling",
        replace=altered(TREE, **drawn_once_for(lambda depth: 0)),
    ),
    Mutant(
        "features-drawn-per-level",
        "CART-feature-sampling",
        replace=altered(TREE, **drawn_once_for(lambda depth: depth)),
    ),
    Mutant(
        "seed-ignored",
        "CART-feature-sampling",
        replace=wrapped(TREE, before=lambda *_, **__: {"seed": 0}),
    ),
    Mutant(
        "share-of-features-rounded",
        "CART-feature-sampling",
        replace={"feature_count": lambda p, f: f if isinstance(f, int) else max(1, round(f * p))},
    ),
    Mutant(
        "share-of-features-without-slack",
        "NUM-counts",
        replace={
            "feature_count": lambda p, f: f if isinstance(f, int) else max(1, math.floor(f * p))
        },
    ),
]

VARIANTS = [
    Variant(
        "float32-tree-that-stops-at-a-barren-draw",
        precision="float32",
        replace=altered(TREE, gains=raw_gains, dtype=np.float32),
    ),
    Variant("depth-first-drawing-one-by-one", replace=altered(TREE, batches=one_by_one)),
    Variant("children-before-parents", replace=wrapped(TREE, after=renumbered_backwards)),
]
