"""Every check of the suite, and how to choose among them."""

from collections.abc import Collection
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache

from qrf_conformance.checks import (
    bagging,
    boosting,
    calibration,
    cart,
    dates,
    experiments,
    permutation,
    permutation_draws,
    quantiles,
    quantiles_forest,
    scores,
    scores_of_points,
    shapley,
    tuning,
)
from qrf_conformance.core.check import Check
from qrf_conformance.core.clauses import CHAPTERS
from qrf_conformance.vectors import as_check, load_vectors

# The modules that hold each chapter's checks, at their top level, alone or in lists.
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
    for value in (value for module in MODULES[chapter] for value in vars(module).values()):
        found += value if isinstance(value, list) else [value]
    return [replace(check, chapter=chapter) for check in found if isinstance(check, Check)]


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
        if not any(_matches(check, pattern) for check in checks):
            raise ValueError(f"no chapter, check, clause or operation matches {pattern!r}")
    return [
        check
        for check in checks
        if (not patterns or any(_matches(check, pattern) for pattern in patterns))
        and (not operations or set(operations) & set(check.operations))
    ]


def _matches(check: Check, pattern: str) -> bool:
    names = (check.chapter, check.id, *check.clauses, *check.operations)
    return any(fnmatchcase(name, pattern) for name in names)
