"""Faulty and correct ports of leaf weights, forest quantiles and out-of-bag quantiles."""

from dataclasses import dataclass
from functools import partial

import numpy as np

import qrf_ref
from mutants import Mutant, Variant
from mutants.quantiles import from_the_top, plain, single_precision
from qrf_conformance.core.trees import leaves_reached


@dataclass
class Dense:
    """A port that builds each query's weights in full, and may be told to go wrong."""

    real: type = np.float64
    quantile: object = plain
    subtracts_itself: bool = False
    counts_empty_leaves: bool = False
    keeps_itself: bool = False
    drops_twins: bool = False
    interpolation: str = "linear"

    def weights(self, members, reached, combine, own=None):
        total = np.zeros(len(members[0][0]), self.real)
        for (leaves, weight), leaf in reversed(list(zip(members, reached, strict=True))):
            inside = np.where(leaves == leaf, weight, 0).astype(self.real)
            mass = inside.sum()
            if own is not None:
                mass -= inside[own].sum()
                inside[own] = 0
            if inside.any():
                mass = mass if self.subtracts_itself else inside.sum()
                total += inside / mass / len(members) if combine == "average" else inside
        return total

    def members(self, trees, X_train, membership):
        weights = np.ones((len(trees), 1)) if membership is None else membership
        return [(leaves_reached(t, X_train), w) for t, w in zip(trees, weights, strict=True)]

    def read(self, y, weights, levels, method):
        if not weights.any():
            return np.full(np.shape(levels), np.nan)
        if method == "linear":
            pool = np.repeat(y.astype(self.real), weights.astype(int))
            return np.quantile(pool, levels, method=self.interpolation)
        return self.quantile(y, weights, levels)

    def for_each_query(self, trees, X, answer):
        reached = np.column_stack([leaves_reached(tree, X) for tree in trees])
        distinct, place = np.unique(reached, axis=0, return_inverse=True)
        return np.array([answer(leaves) for leaves in distinct])[place.ravel()]

    def leaf_weights(self, trees, X_train, X, *, membership=None, combine="average"):
        members = self.members(trees, X_train, membership)
        weights = self.for_each_query(trees, X, partial(self.weights, members, combine=combine))
        totals = weights.sum(axis=1, keepdims=True)
        return weights / (
            totals > 0 if self.counts_empty_leaves and combine == "average" else totals
        )

    def forest_quantiles(
        self, trees, X_train, y, X, levels, *, membership=None, combine="average", method=None
    ):
        members = self.members(trees, X_train, membership)
        return self.for_each_query(
            trees, X, lambda at: self.read(y, self.weights(members, at, combine), levels, method)
        )

    def out_of_bag_quantiles(
        self, trees, X_train, y, bags, levels, *, membership=None, combine="average", method=None
    ):
        members = self.members(trees, X_train, membership)
        reached = np.where(bags == 0, [leaves for leaves, _ in members], -1)
        result = np.full((len(y), *np.shape(levels)), np.nan)
        for row in np.flatnonzero((bags == 0).any(axis=0)):
            own = (X_train == X_train[row]).all(axis=1) if self.drops_twins else row
            weights = self.weights(
                members, reached[:, row], combine, None if self.keeps_itself else own
            )
            result[row] = self.read(y, weights, levels, method)
        return result

    def all(self):
        names = "leaf_weights", "forest_quantiles", "out_of_bag_quantiles"
        return {name: getattr(self, name) for name in names}


def altered(operation, *, result=None, **changes):
    """The reference, after each named argument is replaced by `change(arguments)`."""
    names = {
        "leaf_weights": ["trees", "X_train", "X"],
        "forest_quantiles": ["trees", "X_train", "y", "X", "quantiles"],
        "out_of_bag_quantiles": ["trees", "X_train", "y", "bags", "quantiles"],
    }[operation]

    def port(*positional, **keywords):
        given = dict(zip(names, positional, strict=True), **keywords)
        given.setdefault("membership", np.ones((len(given["trees"]), len(given["X_train"]))))
        answer = getattr(qrf_ref, operation)(**given | {k: f(given) for k, f in changes.items()})
        return answer if result is None else result(answer, given)

    return {operation: port}


weights = partial(altered, "leaf_weights")
quantiles = partial(altered, "forest_quantiles")
out_of_bag = partial(altered, "out_of_bag_quantiles")


def thresholds(change):
    return lambda a: [tree._replace(threshold=change(tree.threshold)) for tree in a["trees"]]


def first_members(count):
    def membership(a):
        kept = a["membership"].copy()
        for tree, weight in zip(a["trees"], kept, strict=True):
            leaves = leaves_reached(tree, a["X_train"])
            for leaf in np.unique(leaves):
                weight[np.flatnonzero((leaves == leaf) & (weight > 0))[count:]] = 0
        return kept

    return membership


def only(part):
    """Membership kept in one part of the (trees, rows) table."""

    def membership(a):
        kept = np.zeros_like(a["membership"])
        kept[part] = a["membership"][part]
        return kept

    return membership


def shared_running_sum(a):
    """Weights as they come back from one running sum over all the rows."""
    return np.diff(a["membership"].cumsum(axis=1), axis=1, prepend=0)


def when_linear(answer, a):
    return np.round(answer) if a.get("method") == "linear" else answer


FAULTY = {
    "QNT-membership": {
        "membership-ignored": weights(membership=lambda a: None),
        "weights-lost-to-integer-division": weights(membership=lambda a: a["membership"] // 1),
        "membership-of-the-first-tree": weights(
            membership=lambda a: a["membership"][[0] * len(a["trees"])]
        ),
        "members-stored-one-row-late": quantiles(
            X_train=lambda a: np.roll(a["X_train"], 1, axis=0)
        ),
        "routes-with-less-than": quantiles(trees=thresholds(lambda t: np.nextafter(t, -np.inf))),
        "float32-thresholds": weights(trees=thresholds(np.float32)),
        "float32-training-rows": out_of_bag(X_train=lambda a: np.float32(a["X_train"])),
        "leaves-keep-255-members": weights(membership=first_members(255)),
        "sixteen-bit-queries": weights(X=lambda a: a["X"][np.arange(len(a["X"])) % 2**16]),
        "sixteen-bit-rows": weights(membership=only(np.s_[:, : 2**16])),
    },
    "QNT-average": {
        "pools-when-asked-to-average": quantiles(combine=lambda a: "pooled"),
        "copies-count-once": weights(membership=lambda a: np.sign(a["membership"])),
        "only-255-trees": quantiles(membership=only(np.s_[:255])),
        "float32-leaf-weights": weights(result=lambda answer, a: np.float32(answer)),
    },
    "QNT-pooled": {"averages-when-asked-to-pool": weights(combine=lambda a: "average")},
    "QNT-inverse-cdf": {"one-draw-per-leaf": quantiles(membership=first_members(1))},
    "QNT-linear": {
        "never-interpolates": quantiles(method=lambda a: "inverse_cdf"),
        "other-plotting-positions": {
            "forest_quantiles": Dense(interpolation="hazen").forest_quantiles
        },
        "interpolates-in-integers": quantiles(result=when_linear),
        "eight-bit-copies": quantiles(
            membership=lambda a: a["membership"].clip(
                0, 255 if a.get("method") == "linear" else None
            )
        ),
    },
    "QNT-levels": {
        "forest-sorts-the-levels": quantiles(
            quantiles=lambda a: np.sort(a["quantiles"], axis=None).reshape(np.shape(a["quantiles"]))
        ),
        "levels-by-queries": quantiles(result=lambda answer, a: answer.T),
    },
    "QNT-empty-leaf": {
        "no-member-gives-zero": quantiles(result=lambda answer, a: np.nan_to_num(answer)),
        "empty-leaves-dilute": {"leaf_weights": Dense(counts_empty_leaves=True).leaf_weights},
    },
    "QNT-out-of-bag": {
        "uses-every-tree": out_of_bag(bags=lambda a: 0 * a["bags"]),
        "sees-its-own-target": {
            "out_of_bag_quantiles": Dense(keeps_itself=True).out_of_bag_quantiles
        },
        "drops-its-twins": {"out_of_bag_quantiles": Dense(drops_twins=True).out_of_bag_quantiles},
        "invents-a-value": out_of_bag(
            result=lambda answer, a: np.nan_to_num(answer, nan=a["y"].mean())
        ),
        "in-bag-members-only": out_of_bag(membership=lambda a: a["membership"] * a["bags"]),
        "eight-bit-bags": out_of_bag(bags=lambda a: a["bags"] % 256),
        "sixty-four-bit-mask-of-trees": out_of_bag(
            bags=lambda a: a["bags"][np.arange(len(a["bags"])) % 64]
        ),
    },
    "NUM-steps": {"forest-strictly-above": Dense(quantile=partial(plain, side="right")).all()},
    "NUM-running-sum": {"one-sum-for-all-leaves": weights(membership=shared_running_sum)},
    "NUM-scale": {
        "small-membership-is-none": quantiles(
            membership=lambda a: a["membership"] * (a["membership"] > 1e-12)
        )
    },
    "NUM-refusal": {
        "unknown-combine-is-average": weights(
            combine=lambda a: "pooled" if a.get("combine") == "pooled" else "average"
        )
    },
}

MUTANTS = [
    Mutant(name, clause, replace=port)
    for clause, ports in FAULTY.items()
    for name, port in ports.items()
]

VARIANTS = [
    Variant("dense-weights", replace=Dense().all()),
    Variant("subtracts-the-row", replace=Dense(quantile=from_the_top, subtracts_itself=True).all()),
    Variant(
        "dense-single-precision",
        replace=Dense(np.float32, single_precision).all(),
        precision="float32",
    ),
]
