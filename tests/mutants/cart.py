"""Faulty and correct ports of spec/cart.md."""

import math

import numpy as np

import qrf_ref
from mutants import Mutant, Variant
from mutants._grower import Plain, altered, raw_gains, walk, wrapped

SPLIT, TREE = "best_split", "grow_tree"


def at_most_candidates(limit):
    def distinct(self, x):
        gaps = Plain.distinct(self, x)
        return gaps & (gaps.cumsum() % -(-max(1, gaps.sum()) // limit) == 0)

    return distinct


def whole_vectors_only(self, x):
    """A loop over eight gaps at a time, with no tail."""
    gaps = Plain.distinct(self, x)
    return gaps & (np.arange(len(gaps)) < (len(gaps) // 8 * 8 if len(gaps) > 64 else len(gaps)))


def carry_lost_between_chunks(self, terms):
    left, right = Plain.sums(self, terms)
    left[8192:] = terms[8192:-1].cumsum()
    return left, right


def counts_multiplied_in_int32(self, y, w, l2):
    on_left = np.arange(1, len(y))
    product = on_left * (len(y) - on_left)
    return Plain.gains(self, y, w, l2) * (product.astype(np.int32) / product)


def first_features(limit):
    def best(self, X, y, w, floor, features, l2=0):
        return Plain.best(self, X, y, w, floor, [each for each in features if each < limit], l2)

    return best


def margin(absolute=0.0, relative=0.0):
    return lambda self, gains: int(np.argmax(gains >= gains.max() * (1 - relative) - absolute))


def gives_up_when_the_best_is_illegal(X, y, **settings):
    free = qrf_ref.best_split(X, y, **settings | {"min_samples_leaf": 1})
    bound = qrf_ref.best_split(X, y, **settings)
    return bound if bound == free else None


def first_that_can_cut(self, X, y, w, floor, features, l2=0):
    cuts = (Plain.best(self, X, y, w, floor, [feature], l2) for feature in features)
    return next(filter(None, cuts), None)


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


def narrowed(dtype):
    return lambda tree, *_, **__: tree._replace(
        left=tree.left.astype(dtype), right=tree.right.astype(dtype)
    )


def edited(**edits):
    """best_split with each named field of its answer passed through a function of (split, y)."""
    return wrapped(
        SPLIT,
        after=lambda split, X, y, **_: (
            split and split._replace(**{name: edit(split, y) for name, edit in edits.items()})
        ),
    )


def renumbered_backwards(tree, *_, **__):
    number = -np.arange(len(tree.left)) % len(tree.left)  # its own inverse
    left, right = (np.where(side < 0, -1, number[side])[number] for side in (tree.left, tree.right))
    leaf = left < 0
    threshold = np.where(leaf, np.nan, tree.threshold[number])
    return tree.feature[number], threshold, left, right, np.where(leaf, tree.value[number], np.nan)


def in_single(x, threshold):
    return x.astype(np.float32) <= threshold.astype(np.float32)


def single(function):
    return lambda self, y, w, l2: function(self, y.astype(np.float32), w.astype(np.float32), l2)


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
        "leaf-is-the-median",
        "CART-leaf-value",
        replace=altered(TREE, value=lambda s, y, w, l2: np.median(y)),
    ),
    Mutant("leaf-in-float32", "CART-leaf-value", replace=altered(TREE, value=single(Plain.value))),
    Mutant(
        "sides-swapped",
        "CART-leaf-value",
        replace=edited(
            left_value=lambda s, y: s.right_value, right_value=lambda s, y: s.left_value
        ),
    ),
    Mutant(
        "constant-leaf-off-by-an-ulp",
        "CART-leaf-value",
        replace=altered(TREE, value=lambda s, y, w, l2: np.average(y, weights=w)),
    ),
    Mutant("gain-per-row", "CART-gain", replace=edited(gain=lambda s, y: s.gain / len(y))),
    Mutant(
        "gain-in-float32",
        "CART-gain",
        replace=wrapped(
            "cut_gains", after=lambda c, *_, **__: c._replace(gain=c.gain.astype(np.float32))
        ),
    ),
    Mutant(
        "cuts-between-equal-values",
        "CART-legal-cut",
        replace=altered("cut_gains", distinct=lambda s, x: x[:-1] <= x[1:]),
    ),
    Mutant(
        "negative-zero-is-distinct",
        "CART-legal-cut",
        replace=altered("cut_gains", distinct=lambda s, x: np.diff(x.view(np.int64)) != 0),
    ),
    Mutant(
        "floor-on-the-left-only",
        "CART-legal-cut",
        replace=altered(SPLIT, roomy=lambda s, w, m: np.arange(1, len(w)) >= m),
    ),
    Mutant(
        "floor-counts-weight",
        "CART-legal-cut",
        replace=altered(TREE, roomy=lambda s, w, m: np.minimum(*s.sums(w)) >= m),
    ),
    Mutant(
        "floor-in-uint8",
        "CART-legal-cut",
        replace=altered(SPLIT, roomy=lambda s, w, m: Plain.roomy(s, w, m % 256)),
    ),
    Mutant(
        "floor-dropped-past-2000-rows",
        "CART-legal-cut",
        replace=altered(SPLIT, roomy=lambda s, w, m: Plain.roomy(s, w, m if len(w) < 2000 else 1)),
    ),
    Mutant(
        "threshold-at-the-lower-value",
        "CART-threshold",
        replace=altered(SPLIT, threshold=lambda s, low, high: low),
    ),
    Mutant(
        "threshold-in-float32",
        "CART-threshold",
        replace=altered(SPLIT, threshold=lambda s, low, high: np.float32((low + high) / 2)),
    ),
    Mutant("midpoint-rounds-up", "CART-legal-cut", replace=altered(SPLIT)),
    Mutant(
        "last-cut-skipped",
        "CART-best-cut",
        replace=altered(
            SPLIT, roomy=lambda s, w, m: Plain.roomy(s, w, m) & (np.arange(1, len(w)) < len(w) - m)
        ),
    ),
    Mutant(
        "no-balance-factor",
        "CART-best-cut",
        replace=altered(
            TREE, gains=lambda s, y, w, l2: np.subtract(*np.divide(s.sums(w * y), s.sums(w))) ** 2
        ),
    ),
    Mutant(
        "gives-up-on-an-illegal-best",
        "CART-best-cut",
        replace={SPLIT: gives_up_when_the_best_is_illegal},
    ),
    Mutant("255-bins", "CART-best-cut", replace=altered(TREE, distinct=at_most_candidates(255))),
    Mutant(
        "65535-bins", "CART-best-cut", replace=altered(SPLIT, distinct=at_most_candidates(65_535))
    ),
    Mutant(
        "vector-tail-dropped", "CART-best-cut", replace=altered(SPLIT, distinct=whole_vectors_only)
    ),
    Mutant(
        "carry-lost-between-chunks",
        "CART-gain",
        replace=altered("cut_gains", sums=carry_lost_between_chunks),
    ),
    Mutant(
        "counts-multiplied-in-int32",
        "CART-best-cut",
        replace=altered(SPLIT, gains=counts_multiplied_in_int32),
    ),
    Mutant(
        "cut-index-in-uint16",
        "CART-best-cut",
        replace=altered(TREE, pick=lambda s, gains: int(gains.argmax()) % 65_536),
    ),
    Mutant(
        "features-in-a-64-bit-mask", "CART-best-cut", replace=altered(TREE, best=first_features(64))
    ),
    Mutant(
        "feature-index-in-uint8", "CART-best-cut", replace=altered(SPLIT, best=first_features(256))
    ),
    Mutant(
        "first-feature-that-can-cut",
        "CART-best-cut",
        replace=altered(SPLIT, best=first_that_can_cut),
    ),
    Mutant(
        "tie-margin-of-a-millionth",
        "CART-best-cut",
        replace=altered(SPLIT, pick=margin(relative=1e-6)),
    ),
    Mutant(
        "ties-go-to-the-last",
        "CART-ties",
        replace=altered(SPLIT, pick=lambda s, gains: len(gains) - 1 - int(gains[::-1].argmax())),
    ),
    Mutant("ties-left-to-rounding", "CART-ties", replace=altered(TREE)),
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
    Mutant(
        "weights-ignored-in-the-scan",
        "CART-sample-weight",
        replace=altered(TREE, gains=lambda s, y, w, l2: Plain.gains(s, y, np.ones(len(y)), l2)),
    ),
    Mutant(
        "weights-rounded-up",
        "CART-sample-weight",
        replace=wrapped(
            SPLIT,
            before=lambda X, y, **k: {
                "sample_weight": np.ceil(k.get("sample_weight", np.ones(len(y))))
            },
        ),
    ),
    Mutant(
        "weightless-rows-kept",
        "CART-sample-weight",
        replace=wrapped(
            TREE,
            before=lambda X, y, **k: {
                "sample_weight": k.get("sample_weight", np.ones(len(y))) + 1e-100
            },
        ),
    ),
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
    Mutant("variance-floor", "NUM-scale", replace=altered(TREE, pure=lambda s, y: y.var() < 2e-16)),
    Mutant("absolute-tie-margin", "NUM-scale", replace=altered(SPLIT, pick=margin(absolute=1e-30))),
    Mutant(
        "close-features-merged",
        "NUM-scale",
        replace=altered(TREE, distinct=lambda s, x: x[:-1] + 1e-15 < x[1:]),
    ),
    Mutant(
        "light-rows-dropped",
        "NUM-scale",
        replace=altered(SPLIT, present=lambda s, w: np.flatnonzero(w > 1e-12)),
    ),
    Mutant("offset-cancels", "NUM-scale", replace=altered(SPLIT, gains=raw_gains)),
    Mutant(
        "negative-weights-dropped",
        "NUM-refusal",
        replace=wrapped(
            SPLIT,
            before=lambda X, y, **k: {
                "sample_weight": np.maximum(k.get("sample_weight", np.ones(len(y))), 0)
            },
        ),
    ),
]


def at_random(self, gains):
    return int(np.random.default_rng(len(gains)).choice(np.flatnonzero(gains == gains.max())))


def one_by_one(self, rng, n_features, drawn, depth):
    order = rng.permutation(n_features)
    return [order[:drawn], *order[drawn:, None]]


VARIANTS = [
    Variant(
        "raw-sums-and-random-ties",
        replace=altered("cut_gains best_split", gains=raw_gains, pick=at_random),
    ),
    Variant(
        "raw-sums-in-float32",
        precision="float32",
        replace=altered("cut_gains best_split", gains=raw_gains, dtype=np.float32),
    ),
    Variant(
        "descending-ties-and-other-midpoint",
        replace=altered(
            SPLIT,
            order=lambda s, x: len(x) - 1 - x[::-1].argsort(kind="stable"),
            pick=lambda s, gains: len(gains) - 1 - int(gains[::-1].argmax()),
            threshold=lambda s, low, high: low + (high - low) / 2,
        ),
    ),
    Variant(
        "float32-tree-that-stops-at-a-barren-draw",
        precision="float32",
        replace=altered(TREE, gains=raw_gains, dtype=np.float32),
    ),
    Variant("depth-first-drawing-one-by-one", replace=altered(TREE, batches=one_by_one)),
    Variant("children-before-parents", replace=wrapped(TREE, after=renumbered_backwards)),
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
