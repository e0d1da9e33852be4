"""Ports with a special path, for some size or option, that forgets something the others keep."""

from inspect import signature

import numpy as np

import qrf_ref
from mutants import Mutant

QUANTILES, IMPORTANCE = "forest_quantiles", "permutation_importance"
SHAPLEY, TREE_SHAPLEY = "shapley_values", "tree_shapley_values"


def special(operation, *conditions, **changes):
    """The reference, but where all conditions hold, each named argument is changed or dropped."""
    right = getattr(qrf_ref, operation)

    def port(*positional, **keywords):
        given = signature(right).bind(*positional, **keywords).arguments
        if all(holds(given) for holds in conditions):
            for name in changes.keys() & given.keys():
                value = given.pop(name)
                given |= {name: changes[name](value)} if changes[name] else {}
        return right(**given)

    return {operation: port}


def over(name, size):
    return lambda given: len(given[name]) > size


def wider_than(size):
    return lambda given: given["X"].shape[1] > size


def has(name):
    return lambda given: name in given


def lacks(name):
    return lambda given: name not in given


def first(count):
    return lambda rows: rows[:count]


def many_rounds(given):
    return given.get("n_estimators", 0) > 20


def draws_features(given):
    return given.get("max_features") == 2


def even_weights(given):
    return np.ptp(given.get("sample_weight", 0)) < 1e-4


def without_single_leaves(model):
    return [t for t in model if len(t.left) > 1] or model if isinstance(model, list) else model


def distinct_trees(model):
    return [*{t.value.tobytes(): t for t in model}.values()] if isinstance(model, list) else model


def rise_always_squared(*positional, **keywords):
    """The baseline is right, and so is everything under given permutations."""
    answer = qrf_ref.permutation_importance(*positional, **keywords)
    if "permutations" in keywords:
        return answer
    squared = qrf_ref.permutation_importance(*positional, **keywords | {"loss": "mse"})
    return answer.baseline, squared.importances


def small_share_is_zero(*positional, **keywords):
    baseline, rises = qrf_ref.permutation_importance(*positional, **keywords)
    return baseline, rises * (np.abs(rises) > 1e-6 * baseline)


FAULTY = {
    "CART-legal-cut": {
        "no-floor-if-tall-and-wide": special(
            "best_split", over("X", 100), wider_than(16), min_samples_leaf=None
        ),
    },
    "CART-sample-weight": {
        "float32-weights-if-tall": special("best_split", over("X", 500), sample_weight=np.float32),
        "even-weights-dropped": special("boost", even_weights, sample_weight=None),
    },
    "CART-best-cut": {
        "no-weights-if-drawing-features": special("grow_tree", draws_features, sample_weight=None),
    },
    "CART-stopping": {
        "no-depth-if-drawing-features": special("grow_tree", draws_features, max_depth=None),
    },
    "BST-start": {
        "no-weights-if-many-rounds": special("boost", many_rounds, sample_weight=None),
    },
    "BST-gain": {
        "no-penalty-if-wide": special("boost", wider_than(16), l2_regularization=None),
    },
    "QNT-pooled": {
        "averages-if-many-trees": special(
            QUANTILES, over("trees", 64), lacks("method"), combine=None
        ),
    },
    "QNT-average": {
        "whole-membership-if-tall": special(QUANTILES, over("y", 2000), membership=np.floor),
    },
    "QNT-membership": {
        "no-membership-if-tall": special(QUANTILES, over("y", 5000), membership=None),
        "float32-queries-if-many": special(QUANTILES, over("X", 100), X=np.float32),
    },
    "QNT-linear": {
        "no-interpolation-if-tall": special(QUANTILES, over("y", 5000), method=None),
    },
    "PRM-loss": {
        "squared-if-wide": special(IMPORTANCE, wider_than(32), loss=None),
        "squared-if-tall": special(IMPORTANCE, over("y", 10_000), loss=None),
        "squared-if-drawn": special(IMPORTANCE, lacks("permutations"), loss=None),
    },
    "PRM-importance": {
        "no-dates-if-grouped": special(IMPORTANCE, has("groups"), dates=None),
        "drawn-rises-always-squared": {IMPORTANCE: rise_always_squared},
    },
    "PRM-repeats": {
        "seed-overrides-permutations": special(IMPORTANCE, has("random_state"), permutations=None),
    },
    "PRM-within-date": {
        "no-dates-if-tall": special(IMPORTANCE, over("y", 10_000), dates=None),
        "int32-dates": special(
            IMPORTANCE, dates=lambda d: d.astype(np.int32) if d.dtype.kind == "i" else d
        ),
    },
    "SHP-interventional": {
        "short-background-if-wide": special(SHAPLEY, wider_than(8), background=first(10)),
        "short-background-if-many-rows": special(SHAPLEY, over("X", 32), background=first(100)),
        "first-row-for-all-if-wide": special(SHAPLEY, wider_than(6), X=lambda X: X[[0] * len(X)]),
    },
    "SHP-trees": {
        "short-tree-background-if-many-rows": special(
            TREE_SHAPLEY, over("X", 32), background=first(32)
        ),
        "single-leaves-not-counted": special(TREE_SHAPLEY, model=without_single_leaves),
        "equal-trees-count-once": special(TREE_SHAPLEY, model=distinct_trees),
    },
    "NUM-scale": {"small-share-of-the-loss-is-zero": {IMPORTANCE: small_share_is_zero}},
}

MUTANTS = [
    Mutant(name, clause, replace=port)
    for clause, ports in FAULTY.items()
    for name, port in ports.items()
]
