"""Ports that keep features in float32, with sums in either precision."""

import numpy as np

from mutants import Mutant, Variant
from mutants._grower import Plain, altered, outputs

SINGLE_FEATURES = {"features": "float32", "sums": "float64"}
GROWERS = ("cut_gains", "best_split", "grow_tree", "grow_forest", "random_forest", "boost")


def rounded_midpoint(self, low, high):
    return (np.float32(low) + np.float32(high)) / np.float32(2)


def careful_midpoint(self, low, high):
    middle = rounded_midpoint(self, low, high)
    return np.where(middle < high, middle, low)[()]


def single_sums(self, terms):
    return [sums.astype(float) for sums in Plain.sums(self, terms.astype(np.float32))]


def single_value(self, y, w, l2):
    return Plain.value(self, np.float32(y), np.float32(w), l2)


def zero_if_empty(self, y, w, l2):
    return Plain.value(self, y, w, l2) if len(y) else 0


def single_features(operations, **methods):
    port = altered(operations, **{"threshold": careful_midpoint, **methods})
    return {"replace": port, "precision": SINGLE_FEATURES}


MUTANTS = [
    *(
        Mutant(
            f"{name}-midpoint-rounds-up",
            "CART-threshold",
            replace=altered(
                name, threshold=rounded_midpoint, value=zero_if_empty, dtype=np.float32
            ),
            precision="float32",
            check="*-neighbours",
        )
        for name in GROWERS
    ),
    Mutant(
        "cuts-summed-in-float32",
        "CART-best-cut",
        **single_features("random_forest", sums=single_sums),
    ),
    Mutant(
        "leaves-summed-in-float32",
        "CART-leaf-value",
        **single_features("grow_tree", value=single_value),
    ),
    Mutant(
        "trees-summed-in-float32",
        "BAG-mean",
        replace={"forest_mean": lambda trees, X: outputs(trees, X, np.float32).mean(axis=0)},
        precision=SINGLE_FEATURES,
    ),
    Mutant(
        "float64-features-kept-in-float32",
        "NUM-precision",
        replace=altered("grow_tree", threshold=careful_midpoint),
        precision={"features": "float64", "sums": "float32"},
    ),
    *(
        Mutant(f"{name}-in-float32", "NUM-precision", **single_features(name, value=single_value))
        for name in ("grow_tree", "random_forest", "boost")
    ),
]
VARIANTS = [
    Variant("only-features-in-float32", **single_features("cut_gains best_split")),
    Variant(
        "only-features-in-float32-in-trees",
        **single_features("grow_tree grow_forest random_forest boost"),
        check="NUM-precision",
    ),
    Variant(
        "only-sums-in-float32",
        replace=altered("best_split", sums=single_sums, value=single_value),
        precision={"features": "float64", "sums": "float32"},
    ),
]
