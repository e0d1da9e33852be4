"""Who fills a leaf, how trees are combined, and out-of-bag quantiles."""

from collections.abc import Iterable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.checks import quantiles
from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.checks.shared.exactly import fractions
from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.faults import Fault
from qrf_conformance.exact import quantiles as exact
from qrf_conformance.exact.trees import path
from qrf_conformance.strategies import quantile_inputs as seeded
from qrf_conformance.strategies.quantile_inputs import Filled
from qrf_conformance.strategies.quantiles import filled_forests
from qrf_conformance.transport.judged import JudgedPort, under

checks = Checks()
QUANTILES = ["forest_quantiles", "out_of_bag_quantiles"]
ALL = ["leaf_weights", *QUANTILES]
WEIGHTING = ["QNT-membership", "QNT-average", "QNT-pooled", "QNT-empty-leaf"]
READING = ["QNT-inverse-cdf", "QNT-linear", "QNT-levels", "QNT-end-levels"]
CLAUSES = {
    "leaf_weights": WEIGHTING,
    "forest_quantiles": WEIGHTING + READING,
    "out_of_bag_quantiles": ["QNT-out-of-bag", "QNT-levels"],
}


def _ask_each(port: JudgedPort, operation: str, cases: Iterable[Filled]) -> None:
    for case in cases:
        if operation in QUANTILES or case.method != "linear":
            quantiles.ask_forest(port, operation, case)


def _subject(operation: str, case: Filled) -> str:
    return "QNT-out-of-bag" if "out_of_bag" in operation else f"QNT-{case.combine or 'average'}"


def _exact_weights(operation: str, case: Filled) -> list[list[Fraction]]:
    trees, combine = [tree._asdict() for tree in case.trees], case.combine or "average"
    stored = [[path(tree, x)[-1] for x in case.X_train] for tree in trees]
    members = fractions(case.members)
    if operation == "out_of_bag_quantiles":
        bags, rows = case.bags.tolist(), range(len(case.y))
        return [exact.out_of_bag_weights(stored, members, bags, row, combine) for row in rows]
    reached = ([path(tree, x)[-1] for tree in trees] for x in case.X)
    return [exact.raw_weights(stored, members, leaves, combine) for leaves in reached]


@checks.for_each("{}-exact", "leaf_weights", CLAUSES, given=filled_forests(), examples=30)
def weights_agree_with_fractions(port: JudgedPort, operation: str, case: Filled) -> None:
    answer, clause = quantiles.ask_forest(port, operation, case), _subject(operation, case)
    play = 128 * port.standard.roundoff
    for found, weights in zip(answer, _exact_weights(operation, case), strict=True):
        if any(weights):
            if found.min() < 0 or abs(found.sum() - 1) > play:
                raise Fault(clause, "weights must be non-negative and sum to one", actual=found)
            shares = [float(weight / sum(weights)) for weight in weights]
            assert_near(found, shares, play, "by exact arithmetic, the weight", clause)


@checks.for_each("{}-exact", QUANTILES, CLAUSES, given=filled_forests(), examples=30)
def quantiles_agree_with_fractions(port: JudgedPort, operation: str, case: Filled) -> None:
    answer, method = quantiles.ask_forest(port, operation, case), case.method or "inverse_cdf"
    play = 64 * port.standard.roundoff if method == "linear" else 0
    quantiles.assert_never_crossing(answer, case.levels, play)
    for row, weights in zip(answer, _exact_weights(operation, case), strict=True):
        quantile = partial(exact.forest_quantile, fractions(case.y), weights, method=method)
        quantiles.assert_exact_quantiles(
            port, row, case.levels, quantile, _subject(operation, case), play
        )


@checks.for_each("{}-invariance", ALL, CLAUSES, given=filled_forests(), examples=8)
def invariance(port: JudgedPort, operation: str, case: Filled) -> None:
    case = case._replace(levels=(16 * case.levels + 1) / 19.01)  # clear of the steps
    n_rows, answer = len(case.y), quantiles.ask_forest(port, operation, case)

    def with_rows(rows: Any, members: Floats) -> Floats:
        """The answer for these training rows, put back in the first order."""
        other = case._replace(X_train=case.X_train[rows], y=case.y[rows], bags=case.bags[:, rows])
        found = quantiles.ask_forest(port, operation, other._replace(membership=members))
        axis = {"leaf_weights": 1, "out_of_bag_quantiles": 0}.get(operation)
        places = np.argsort(rows[:n_rows])
        return np.asarray(found if axis is None else found.take(places, axis))

    rows = np.arange(n_rows)
    changed = {
        "reversing the rows": with_rows(rows[::-1], case.members[:, ::-1]),
        "adding rows of zero membership": with_rows(
            np.tile(rows, 2), np.hstack([case.members, 0 * case.members])
        ),
    }
    if case.method != "linear":
        changed["rescaling the membership"] = with_rows(rows, case.members * 0.3)
    for change, other in changed.items():
        name, play = f"after {change}, the answer", 1024 * port.standard.roundoff
        assert_near(other, answer, play, name, _subject(operation, case), "rows")


@checks.for_each("{}-memberships", ALL, CLAUSES)
def memberships(port: JudgedPort, operation: str, rng: Generator) -> None:
    _ask_each(port, operation, seeded.memberships(rng))


@checks.for_each("{}-thresholds", ALL, "QNT-membership")
def thresholds(port: JudgedPort, operation: str, rng: Generator) -> None:
    with under("QNT-membership"):
        _ask_each(port, operation, seeded.beside_thresholds(rng))


@checks.for_each("{}-large", ALL, CLAUSES)
def large(port: JudgedPort, operation: str, rng: Generator) -> None:
    _ask_each(port, operation, seeded.large_forests(rng))


@checks.for_each("{}-huge", ALL, CLAUSES)
def huge(port: JudgedPort, operation: str, rng: Generator) -> None:
    _ask_each(port, operation, seeded.huge_forests(rng))


@checks.for_each("{}-large-together", ALL, CLAUSES)
def large_together(port: JudgedPort, operation: str, rng: Generator) -> None:
    _ask_each(port, operation, seeded.large_together(rng))


@checks.for_each("{}-even-leaves", QUANTILES, "NUM-steps")
def even_leaves(port: JudgedPort, operation: str, rng: Generator) -> None:
    for n_trees, n_members in ((2, 2), (4, 8), (64, 2), (2, 64)):
        with under("NUM-steps"):
            cases = seeded.in_each_convention(seeded.even_forest(rng, n_trees, n_members))
            _ask_each(port, operation, (case for case in cases if case.method != "linear"))


@checks.for_each("{}-thirds-and-tenths", QUANTILES, "NUM-steps", "strict", needs=["float64"])
def thirds_and_tenths(port: JudgedPort, operation: str, rng: Generator) -> None:
    for n_trees, n_members in ((2, 6), (3, 5), (10, 3), (7, 7)):
        with under("NUM-steps"):
            quantiles.ask_forest(port, operation, seeded.even_forest(rng, n_trees, n_members, 3))


@checks.for_each("{}-unequal-leaves", ALL, "NUM-running-sum")
def unequal_leaves(port: JudgedPort, operation: str, rng: Generator) -> None:
    with under("NUM-running-sum"):
        _ask_each(port, operation, seeded.unequal_leaves(rng, port.standard.roundoff**-0.7))


@checks.for_each("{}-membership-units", ALL, "NUM-scale")
def units(port: JudgedPort, operation: str, rng: Generator) -> None:
    _in_other_units(port, operation, rng, 1e20)


@checks.for_each("{}-membership-extreme-scales", ALL, "NUM-scale", "strict", needs=["float64"])
def extreme_scales(port: JudgedPort, operation: str, rng: Generator) -> None:
    case = _in_other_units(port, operation, rng, 1e300)
    with under("NUM-scale"):
        heaviest = (case.bags > 0) * 1e308  # any two overflow when added
        for combine in ("average", "pooled"):
            quantiles.ask_forest(
                port, operation, case._replace(membership=heaviest, combine=combine)
            )
        far_apart = case._replace(y=np.sign(case.y) * 1.5e308, levels=seeded.mixed_levels(rng, 37))
        _ask_each(port, operation, seeded.in_each_convention(far_apart))


def _in_other_units(port: JudgedPort, operation: str, rng: Generator, large: float) -> Filled:
    case = seeded.forest(rng, 3, 2, 37, 9)
    _ask_each(port, operation, seeded.in_each_convention(case))
    with under("NUM-scale"):
        for factor in (large, 1 / large):
            heavy = case._replace(membership=case.members * factor)
            cases = [heavy._replace(combine=combine) for combine in ("average", "pooled")]
            cases.append(case._replace(y=case.y * factor, combine="pooled", method="linear"))
            _ask_each(port, operation, cases)
    return case


STUMP = ([0, -1, -1], [0.5, 0, 0], [1, -1, -1], [2, -1, -1], [0, 0, 0])
FILLED = {"trees": [STUMP], "X_train": [[0], [1]], "y": [3, 4], "bags": [[0, 2]]}
checks.refusals(
    ALL,
    {**FILLED, "X": [[0]], "quantiles": 0.25},
    {"method": "linear", "combine": "pooled", "membership": [[1, 0.5]]},
    trees=[[], [([1, -1, -1], *STUMP[1:])]],
    X_train=[[[0], [np.nan]], [[0], [np.inf]]],
    X=[[[np.nan]], [[-np.inf]], [[0, 0]]],
    y=[[3], [3, 4, 5], [3, np.nan], [3, np.inf]],
    bags=[[[0, -1]], [[0]], [[0, 2], [0, 2]]],
    membership=[[[1, -1]], [[1, np.nan]], [[1, np.inf]], [[1]], [[1, 1], [1, 1]]],
    quantiles=quantiles.BAD_LEVELS,
    combine=["median"],
    method=["nearest", "linear"],
)
