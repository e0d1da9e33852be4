"""Faulty and correct ports of the rules for tuning."""

import numpy as np

import qrf_ref
from mutants import Mutant, Variant


def patched(name, clause, old, new):
    return Mutant(name, clause, module="validation.tuning", patch=[(old, new)])


def mean_of_folds(y, lower, upper, folds):
    scores = qrf_ref.fold_coverage(y, lower, upper, folds)
    picps = [
        qrf_ref.picp(y[rows], lower[k, rows], upper[k, rows]) for k, (_, rows) in enumerate(folds)
    ]
    return scores._replace(picp=np.mean(picps))


def other_ties(stored):
    """No slack; the last of equal settings; exactly k rows, by squared distance."""

    def narrowest_in_window(picp, pinaw, coverage):
        least, most = stored(coverage) - stored(0.02), stored(coverage) + stored(0.03)
        inside = [index for index, value in enumerate(stored(picp)) if least <= value <= most]
        return min(reversed(inside), key=pinaw.__getitem__, default=None)

    def trim_weights(weights, X_train, X, k):
        squares = ((stored(X_train) - stored(X)[:, None]) ** 2).sum(axis=2)
        places = np.where(weights > 0, squares, np.inf).argsort().argsort()
        kept = stored(weights) * (places < k)
        return kept / kept.sum(axis=1, keepdims=True)

    return {"narrowest_in_window": narrowest_in_window, "trim_weights": trim_weights}


MUTANTS = [
    Mutant("mean-of-folds", "TUN-coverage", replace={"fold_coverage": mean_of_folds}),
    patched(
        "in-sample-as-held-out",
        "TUN-coverage",
        "[fold.test for fold in checked]",
        "[fold.train for fold in checked]",
    ),
    patched("window-mirrored", "TUN-window", "= 0.02, 0.03", "= 0.03, 0.02"),
    patched(
        "nearest-miss",
        "TUN-window",
        "if inside.size else None",
        "if inside.size else int(np.abs(excess).argmin())",
    ),
    patched("edge-without-slack", "TUN-window", "-BELOW - SLACK", "-BELOW"),
    patched("city-block-distance", "TUN-trim", "np.hypot.reduce", "np.add.reduce"),
    patched(
        "one-row-too-many",
        "TUN-trim",
        "np.partition(distance, k - 1)[k - 1]",
        "np.partition(distance, k)[k]",
    ),
    patched("not-renormalised", "TUN-trim", "kept / kept.sum()", "line[rows] / line.sum()"),
]
VARIANTS = [
    Variant("other-ties", replace=other_ties(np.asarray)),
    Variant(
        "other-ties-float32",
        replace=other_ties(np.float32),
        precision="float32",
        operations=["fold_coverage"],
    ),
]
