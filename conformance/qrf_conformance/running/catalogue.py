"""Every check of the suite, and how to choose among them."""

from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache

from qrf_conformance.checks import (
    bagging,
    boosting,
    calibration,
    cart,
    dates,
    experiments,
    models,
    permutation,
    permutation_draws,
    quantiles,
    quantiles_forest,
    scores,
    scores_of_points,
    shapley,
    tuning,
)
from qrf_conformance.checks.vectors import as_check
from qrf_conformance.core.check import Check
from qrf_conformance.core.clauses import CHAPTERS
from qrf_conformance.vectors import load_vectors

# The modules that hold each chapter's checks, each in its list `checks`.
MODULES = {
    "cart": [cart],
    "bagging": [bagging],
    "quantiles": [quantiles, quantiles_forest],
    "boosting": [boosting],
    "permutation": [permutation, permutation_draws],
    "shapley": [shapley],
    "scores": [scores, scores_of_points],
    "calibration": [calibration],
    "tuning": [tuning],
    "dates": [dates],
    "experiments": [experiments],
}


@cache
def chapter_checks(chapter: str) -> list[Check]:
    """A chapter's vectors, then its properties and large inputs."""
    found = [*map(as_check, load_vectors(chapter))]
    found += [check for module in MODULES.get(chapter, ()) for check in module.checks]
    found += [check for check in models.CHECKS if check.chapter == chapter]
    return [replace(check, chapter=chapter) for check in found]


def all_checks() -> list[Check]:
    return [check for chapter in CHAPTERS for check in chapter_checks(chapter)]


def select(
    patterns: Collection[str] = (),
    *,
    operations: Collection[str] = (),
    among: list[Check] | None = None,
) -> list[Check]:
    """The checks whose chapter, id, clause or operation matches a pattern; `*` is a wildcard.

    No pattern selects all. With `operations`, only checks that call one of them are kept.
    Core checks come first, so that a port given up over strict input still has a core verdict.
    """
    checks = sorted(all_checks() if among is None else among, key=lambda c: c.level != "core")
    for pattern in patterns:
        if not any(matches(check, pattern) for check in checks):
            names = {name for check in checks for name in _names(check)}
            hint = "".join(
                f"; did you mean {n}?" for n in get_close_matches(pattern, names, 1, 0.8)
            )
            raise ValueError(f"no chapter, check, clause or operation matches {pattern!r}{hint}")
    return [
        check
        for check in checks
        if (not patterns or any(matches(check, pattern) for pattern in patterns))
        and (not operations or set(operations) & set(check.operations))
    ]


def matches(check: Check, pattern: str) -> bool:
    return any(fnmatchcase(name, pattern) for name in _names(check))


def _names(check: Check) -> list[str]:
    """The numerics chapter has no checks of its own: its clauses are tried in the others'."""
    numerics = ["numerics"] * any(clause.startswith("NUM-") for clause in check.clauses)
    return [check.chapter, *numerics, check.id, *check.clauses, *check.operations]
