"""Faulty and correct ports of validation by date."""

import numpy as np

import qrf_ref
from mutants import Mutant, Variant


def patched(name, clause, module, old, new):
    return Mutant(name, clause, module=f"validation.{module}", patch=[(old, new)])


def unpurged_inner_folds(dates, validation_dates, n_folds=2, **clock):
    return qrf_ref.inner_folds(dates, validation_dates, n_folds=n_folds, horizon=0)


def pooled_ic(predict, X, y, dates, **options):
    return qrf_ref.importance_by_date(predict, X, y, np.zeros(len(y), int), **options)


def other_ties(stored):
    """The last of equal errors, and the highest of equal features."""

    def least_mean_error(errors):
        error, setting, rounds = min(
            (mean, -setting, -rounds)
            for setting, table in enumerate(errors)
            for rounds, mean in enumerate(stored(table)[::-1].mean(axis=0), start=1)
        )
        return -setting, -rounds, error

    def rank_stability(importances, k=10):
        correlation, times = qrf_ref.rank_stability(importances[:, ::-1], k)
        return stored(correlation), times[::-1]

    def importance_by_date(predict, *data, **options):
        result = qrf_ref.importance_by_date(lambda X: stored(predict(X)), *data, **options)
        return stored(result[:2])

    return {
        "top_k": lambda importance, k: importance.argsort(kind="stable")[::-1][:k],
        **{f.__name__: f for f in (least_mean_error, rank_stability, importance_by_date)},
    }


MUTANTS = [
    patched("lag-forgotten", "DAT-label-clock", "folds", "min(lag + inputs", "min(inputs"),
    patched(
        "label-of-the-day-unused",
        "DAT-label-clock",
        "folds",
        "(known <= start)",
        "((known < start) | (step == 0))",
    ),
    patched(
        "arrival-rounded-down",
        "DAT-label-clock",
        "folds",
        "(signal), arrival)",
        '(signal), arrival, "right") - 1',
    ),
    patched(
        "rolling-window",
        "DAT-folds",
        "folds",
        "(step < start) &",
        "(step < start) & (step >= start - 504) &",
    ),
    patched(
        "last-date-untested",
        "DAT-folds",
        "folds",
        "min(start + length, len(step))",
        "min(start + length, step.max())",
    ),
    patched(
        "inner-windows-a-date-late",
        "DAT-inner-folds",
        "folds",
        "n_dates - n_folds * length",
        "n_dates - n_folds * length + 1",
    ),
    Mutant(
        "inner-folds-not-purged", "DAT-walk-forward", replace={"inner_folds": unpurged_inner_folds}
    ),
    patched(
        "test-rows-need-labels",
        "DAT-missing",
        "folds",
        "test[complete[test]]",
        "test[complete[test] & ~np.isnan(y[test])]",
    ),
    patched("wide-rows-half-checked", "DAT-missing", "folds", "np.isnan(X)", "np.isnan(X[:, :32])"),
    patched(
        "last-fold-decides",
        "DAT-choice",
        "selection",
        "(table / len(table)).sum(axis=0)",
        "table[-1]",
    ),
    patched("rounds-from-zero", "DAT-choice", "selection", "stage + 1", "stage"),
    patched(
        "absolute-tie-margin",
        "DAT-choice",
        "selection",
        "curve * (1 - SLACK) <= least",
        "curve <= least + 1e-5",
    ),
    Mutant("ic-pooled-over-dates", "DAT-importance", replace={"importance_by_date": pooled_ic}),
    patched(
        "first-repeat-only",
        "DAT-importance",
        "importance",
        "(rise.mean(axis=1), drop",
        "(rise[:, 0], drop",
    ),
    patched("top-by-magnitude", "DAT-top-k", "importance", "-importance,", "-np.abs(importance),"),
    patched(
        "ties-to-the-highest",
        "DAT-top-k",
        "importance",
        '(-importance, kind="stable")',
        '(importance, kind="stable")[::-1]',
    ),
    patched(
        "compared-with-first-fold",
        "DAT-rank-stability",
        "importance",
        "importances[:-1].ravel()",
        "np.tile(importances[0], n_folds - 1)",
    ),
]
VARIANTS = [
    Variant("other-ties", replace=other_ties(np.asarray)),
    Variant(
        "other-ties-float32",
        replace=other_ties(np.float32),
        precision="float32",
        operations=["walk_forward_folds", "inner_folds", "drop_missing"],
    ),
]
