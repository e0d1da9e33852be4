"""The quantile of weighted values: on its own, and as the last step of a forest's quantiles."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.checks.shared.exactly import fractions
from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.standard import exact_steps
from qrf_conformance.exact import quantiles as exact
from qrf_conformance.strategies import quantile_inputs as seeded
from qrf_conformance.strategies.quantile_inputs import Filled, Weighted
from qrf_conformance.strategies.quantiles import DENOMINATORS, weighted_values
from qrf_conformance.transport.judged import JudgedPort, under
from qrf_conformance.transport.operations import all_operations

checks = Checks()
ALONE = ["weighted_quantile"]
EVERYWHERE = ["weighted_quantile", "forest_quantiles", "out_of_bag_quantiles"]
CLAUSES = ["QNT-inverse-cdf", "QNT-end-levels", "QNT-levels"]
BAD_LEVELS = [-0.01, 1.01, 95, np.nan, [0.5, 2], [0.5, np.nan], []]


def ask_forest(port: JudgedPort, operation: str, case: Filled) -> Any:
    """The judged answer of one of the three forest operations."""
    given = case._asdict() | {"quantiles": case.levels}
    takes = all_operations()[operation].kinds
    return port.judged(operation, **{name: given[name] for name in takes})


def ask(port: JudgedPort, operation: str, case: Weighted) -> Any:
    """The judged quantiles of the values; a forest holds them in its only leaf."""
    if operation == "weighted_quantile":
        return port.weighted_quantile(*case)
    own_weight = case.weights.max() if operation == "out_of_bag_quantiles" else 0
    return ask_forest(port, operation, seeded.as_one_leaf(case, own_weight))[0]


def assert_exact_quantiles(
    port: JudgedPort,
    answer: Floats,
    levels: Floats,
    quantile: Callable[[Fraction], Any],
    clause: str,
    play: float = 0,
) -> None:
    """Each answer is the exact `quantile` of a level within rounding of the fraction meant."""
    slack = Fraction(0 if exact_steps(port.standard) else 2e-12 + 256 * port.standard.roundoff)
    for level, found in zip(levels, answer, strict=True):
        meant = Fraction(level).limit_denominator(max(DENOMINATORS))
        least = quantile(max(meant - slack, Fraction(0)))
        most = quantile(min(meant + slack, Fraction(1)))
        if least is not None and not least - play <= found <= most + play:
            message = f"the quantile at level {level} differs from exact arithmetic"
            raise Fault(clause, message, expected=float(least), actual=found)


def assert_never_crossing(answer: Floats, levels: Floats, play: float = 0) -> None:
    """Along the last axis, a higher level has no lower quantile, and equal levels agree."""
    falls = answer[..., :, None] > answer[..., None, :] + play
    if (falls & (levels[:, None] <= levels)).any():
        raise Fault("QNT-levels", "the quantiles cross", actual=answer)


@checks.add("{}-exact-strict", ALONE, ["NUM-steps", *CLAUSES], "strict", given=weighted_values())
@checks.add("{}-exact", ALONE, [*CLAUSES, "NUM-steps"], given=weighted_values(), examples=60)
def agrees_with_fractions(port: JudgedPort, case: Weighted) -> None:
    answer = port.weighted_quantile(*case)
    assert_never_crossing(answer, case.levels)
    quantile = partial(exact.weighted_quantile, fractions(case.values), fractions(case.weights))
    assert_exact_quantiles(port, answer, case.levels, quantile, "QNT-inverse-cdf")


@checks.add("weighted-quantile-invariance", ALONE, CLAUSES, given=weighted_values(), examples=20)
def invariance(port: JudgedPort, case: Weighted) -> None:
    values, weights, levels = case
    levels = (16 * levels + 1) / 19.01  # clear of every step, where rounding could decide
    answer = port.weighted_quantile(values, weights, levels)
    changed = {
        "reversing the rows": port.weighted_quantile(values[::-1], weights[::-1], levels),
        "rescaling the weights": port.weighted_quantile(values, 0.3 * weights, levels),
        "adding rows of zero weight": port.weighted_quantile(
            [-9, *values, 9], [0, *weights, 0], levels
        ),
        "rescaling the values": (port.weighted_quantile(4 * values + 3, weights, levels) - 3) / 4,
        "asking one level at a time": [port.weighted_quantile(values, weights, q) for q in levels],
    }
    for change, other in changed.items():
        if not np.array_equal(other, answer):
            raise Fault(
                "QNT-inverse-cdf", f"{change} changes the answer", expected=answer, actual=other
            )


@checks.for_each("{}-beside-steps", EVERYWHERE, [*CLAUSES, "QNT-out-of-bag"])
def beside_steps(port: JudgedPort, operation: str, rng: Generator) -> None:
    roundoff = port.standard.roundoff
    for size in (9, 1024, 4099) if operation in ALONE else (9,):
        for case in seeded.barely_different(rng, size, roundoff):
            ask(port, operation, case)
    for size in (2, 5, 11, 19, 37, 67, 131, 263, 521) if operation in ALONE else (5, 263):
        for case in seeded.weighted_of_size(rng, size, roundoff):
            ask(port, operation, case)


@checks.add("weighted-quantile-large", ALONE, CLAUSES)
def large(port: JudgedPort, rng: Generator) -> None:
    for size in (1024, 1031, 4099, 16_411, 70_001):
        for case in seeded.weighted_of_size(rng, size, port.standard.roundoff):
            port.weighted_quantile(*case)
    for size, n_levels in ((1, 4), (7, 19), (263, 263), (37, 1031), (5, 70_001)):
        levels = seeded.mixed_levels(rng, n_levels)
        port.weighted_quantile(rng.normal(size=size), 1 - rng.random(size), levels)
    values, weights = rng.normal(size=1031), rng.random(1031)
    for level in (0, 0.5, 1, rng.random(), [rng.random()], np.arange(1, 20) / 20):
        port.weighted_quantile(values, weights, level)


@checks.for_each("{}-powers-of-two", EVERYWHERE, "NUM-steps")
def powers_of_two(port: JudgedPort, operation: str, rng: Generator) -> None:
    for size in (2, 3, 11, 37, 263, 4099, *([16, 521, 1024, 70_001] if operation in ALONE else [])):
        case = seeded.powers_of_two(rng, size)
        for weights in (case.weights, case.weights / case.weights.sum())[: 1 + (size < 2000)]:
            with under("NUM-steps"):
                ask(port, operation, case._replace(weights=weights))


@checks.for_each("{}-units", EVERYWHERE, "NUM-scale")
def units(port: JudgedPort, operation: str, rng: Generator) -> None:
    factors = (1e-60, 1e-9, 1e60) if port.standard.double else (1e-25, 1e-9, 1e25)
    _in_other_units(port, operation, rng, factors)


@checks.for_each("{}-extreme-scales", EVERYWHERE, "NUM-scale", "strict", needs=["float64"])
def extreme_scales(port: JudgedPort, operation: str, rng: Generator) -> None:
    _in_other_units(port, operation, rng, (1e-300, 1e300))
    levels = np.array([0, 1e-50, 0.25, 0.75, 1])
    spans = [(1e-99, 1), (1e208, 1e308), *([(1e-300, 1e308)] if operation in ALONE else [])]
    with under("NUM-scale"):
        for light, heavy in spans:  # two weights of 1e308 overflow when added
            weights = np.array([light, heavy, 0, heavy, light])
            answer = ask(port, operation, Weighted(np.arange(5.0), weights, levels))
            # Level 1e-50 is too fine for the judge, and is past the first weight all the same.
            assert_near(answer, [0, 1, 1, 3, 4], 0, "the quantile", "NUM-scale", "level")


def _in_other_units(
    port: JudgedPort, operation: str, rng: Generator, factors: tuple[float, ...]
) -> None:
    for size in (19, 1031) if operation in ALONE else (19,):
        case = Weighted(rng.normal(size=size), rng.random(size), seeded.mixed_levels(rng, 19))
        ask(port, operation, case)
        with under("NUM-scale"):
            for factor in factors:
                ask(port, operation, case._replace(values=case.values * factor))
                ask(port, operation, case._replace(weights=case.weights * factor))
            ask(port, operation, case._replace(values=case.values + port.standard.roundoff**-0.6))


@checks.for_each("{}-decimal-steps", EVERYWHERE, "NUM-steps", "strict", needs=["float64"])
def decimal_steps(port: JudgedPort, operation: str, rng: Generator) -> None:
    for case in seeded.decimal_steps(rng):
        if operation in ALONE or len(case.values) < 30:
            with under("NUM-steps"):
                ask(port, operation, case)


@checks.for_each("{}-running-sum", EVERYWHERE, "NUM-running-sum", "strict", needs=["float64"])
def running_sum(port: JudgedPort, operation: str, _: Generator) -> None:
    with under("NUM-running-sum"):
        ask(port, operation, seeded.drifting_sum())


checks.refusals(
    ALONE,
    {"values": [1, 2, 3], "weights": [1, 0, 1], "quantiles": 0.25},
    {"values": [], "weights": []},
    values=[[1, 2], [1, np.nan, 3], [1, 2, np.inf], [-np.inf, 2, 3]],
    weights=[[1], [1, 1], [0, 0, 0], [2, -1, 2], [1, np.nan, 1], [1, np.inf, 1]],
    quantiles=BAD_LEVELS,
)
