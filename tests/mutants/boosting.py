"""Faulty and correct ports of spec/boosting.md."""

import numpy as np

from mutants import Mutant, Variant
from mutants._grower import Plain, altered, outputs, raw_gains, wrapped


def boosting(**methods):
    return altered("boost", **methods)


def parent_unpenalised(self, y, w, l2):
    total = (w * y).sum() ** 2
    return raw_gains(self, y, w, l2) + total / (w.sum() + l2) - total / w.sum()


def penalised_only_to_stop(self, y, w, l2):
    """CART's cut, taken if it gains under the penalty."""
    penalised = raw_gains(self, y, w, l2)
    return np.where(penalised >= 0, Plain.gains(self, y, w, 0), penalised)


def stops_when_nothing_is_left(booster, *_, **__):
    return booster.base, [tree for tree in booster.trees if len(tree.left) > 1]


def stages(booster, X, dtype=np.float64):
    return dtype(booster.base) + outputs(booster.trees, X, dtype).cumsum(axis=0)


MUTANTS = [
    Mutant("starts-from-zero", "BST-start", replace=boosting(start=lambda s, y, w: 0.0)),
    Mutant("start-ignores-weights", "BST-start", replace=boosting(start=lambda s, y, w: y.mean())),
    Mutant(
        "residuals-never-updated",
        "BST-residuals",
        replace=boosting(advance=lambda s, fitted, step, rate: fitted),
    ),
    Mutant(
        "residuals-updated-without-the-rate",
        "BST-residuals",
        replace=boosting(advance=lambda s, fitted, step, rate: fitted + step),
    ),
    Mutant(
        "running-fit-in-float32",
        "BST-residuals",
        replace=boosting(
            advance=lambda s, fitted, step, rate: (fitted + rate * step).astype(np.float32)
        ),
    ),
    Mutant(
        "rounds-in-uint8",
        "BST-residuals",
        replace=wrapped(
            "boost", before=lambda *_, **k: {"n_estimators": k.get("n_estimators", 100) % 256}
        ),
    ),
    Mutant(
        "stops-when-nothing-is-left",
        "BST-residuals",
        replace=wrapped("boost", after=stops_when_nothing_is_left),
    ),
    Mutant(
        "leaf-ignores-the-penalty",
        "BST-leaf-value",
        replace=boosting(value=lambda s, y, w, l2: Plain.value(s, y, w, 0)),
    ),
    Mutant(
        "leaf-penalty-per-row",
        "BST-leaf-value",
        replace=boosting(value=lambda s, y, w, l2: Plain.value(s, y, w, l2 * w.mean())),
    ),
    Mutant(
        "rate-capped-at-one",
        "BST-leaf-value",
        replace=wrapped(
            "boost", before=lambda *_, **k: {"learning_rate": min(1, k.get("learning_rate", 0.1))}
        ),
    ),
    Mutant(
        "cut-chosen-without-the-penalty", "BST-gain", replace=boosting(gains=penalised_only_to_stop)
    ),
    Mutant("losing-cuts-taken", "BST-gain", replace=boosting(worth=lambda s, gain, l2: True)),
    Mutant("parent-term-unpenalised", "BST-gain", replace=boosting(gains=parent_unpenalised)),
    Mutant(
        "default-depth-of-three",
        "CART-stopping",
        replace=wrapped("boost", before=lambda *_, **k: {"max_depth": k.get("max_depth", 3)}),
    ),
    Mutant(
        "stages-lag-a-round",
        "BST-staged",
        replace={
            "staged_predict": lambda booster, X: stages(booster, X) - outputs(booster.trees, X)
        },
    ),
    Mutant(
        "stages-share-one-array",
        "BST-staged",
        replace={
            "staged_predict": lambda booster, X: [stages(booster, X)[-1]] * len(booster.trees)
        },
    ),
    Mutant(
        "trees-averaged",
        "BST-staged",
        replace={
            "predict_booster": lambda booster, X: (
                booster.base + outputs(booster.trees, X).mean(axis=0)
            )
        },
    ),
    Mutant(
        "sum-in-float32",
        "BST-staged",
        replace={"predict_booster": lambda booster, X: stages(booster, X, np.float32)[-1]},
    ),
]

VARIANTS = [
    Variant(
        "three-term-gain",
        replace=boosting(gains=raw_gains, worth=lambda s, gain, l2: not l2 or gain > 0),
    ),
    Variant(
        "boosting-in-float32",
        precision="float32",
        replace=boosting(gains=raw_gains, dtype=np.float32)
        | {"staged_predict": lambda booster, X: stages(booster, X, np.float32)},
    ),
    Variant(
        "base-added-last",
        replace={
            "staged_predict": stages,
            "predict_booster": lambda booster, X: (
                outputs(booster.trees[::-1], X).sum(axis=0) + booster.base
            ),
        },
    ),
]
