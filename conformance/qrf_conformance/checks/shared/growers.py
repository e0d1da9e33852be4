"""The checks of every operation that finds cuts. A port may offer one alone, so each gets all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.checks.shared.exactly import assert_agrees
from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.check import Body
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.standard import Standard, exact_steps
from qrf_conformance.strategies import training_sets as sets
from qrf_conformance.strategies.training_sets import Sample
from qrf_conformance.strategies.trees import samples
from qrf_conformance.transport.judged import JudgedPort, under

CUT_CLAUSES = ["CART-best-cut", "CART-legal-cut", "CART-threshold", "CART-leaf-value"]
TREE_CLAUSES = [*CUT_CLAUSES, "CART-stopping", "CART-structure"]
Maker = Callable[[Generator], Iterable[Sample]]
INVALID = "{}-invalid-arguments"
TWO_ROWS = {"X": [[0], [1]], "y": [0, 1]}


@dataclass(frozen=True)
class Grower:
    """An operation that finds cuts.

    `call` gives the port's judged answer for a sample. `fitted` turns it into predictions, which
    `exactly` works out in fractions, saying also whether all its choices were clear.
    """

    operation: str
    clauses: Sequence[str]
    call: Callable[[JudgedPort, Sample], Any]
    fitted: Callable[[Any, Floats], Floats] | None = None
    exactly: Callable[[Sample], tuple[Floats, bool]] | None = None


def settings(sample: Sample, *names: str) -> dict[str, Any]:
    """The sample's weights, leaf floor and named settings. Defaults are left to the port."""
    floor = None if sample.min_samples_leaf == 1 else sample.min_samples_leaf
    named = {name: getattr(sample, name) for name in names}
    return {"sample_weight": sample.sample_weight, "min_samples_leaf": floor, **named}


def _restatements(sample: Sample) -> Iterator[tuple[str, str, Sample]]:
    """The same problem told in other ways, each with the clause that says it is the same."""
    rows = np.arange(len(sample.y))
    yield "", "CART-best-cut", sample
    yield " with the rows reversed", "CART-best-cut", sample.take(rows[::-1])
    padded = Sample(
        np.vstack([sample.X + 0.125, sample.X]),
        np.concatenate([1000 - sample.y, sample.y]),
        np.concatenate([np.zeros(len(rows)), sample.weights]),
        *sample[3:],
    )
    yield " with rows of weight zero added", "CART-sample-weight", padded.reweighted(3)


def _agrees_with_exact(grower: Grower, port: JudgedPort, sample: Sample) -> None:
    expected, clear = grower.exactly(sample) if grower.exactly else (sample.y, False)
    kept = sample.weights > 0
    rescaled = sample._replace(X=3 * sample.X - 1, y=sample.y * -0.375)
    cases = [(*told, sample.X, 1.0) for told in _restatements(sample)]
    cases.append((" after rescaling", "NUM-scale", rescaled, rescaled.X, -0.375))
    for how, clause, told, X, factor in cases:
        with under("" if clause == "CART-best-cut" else clause):
            answer = grower.call(port, told)
        if grower.fitted and (clear or exact_steps(port.standard)):
            actual = grower.fitted(answer, X)[kept] / factor
            clause = clause if clear else "CART-ties"
            assert_agrees(port, actual, expected[kept], f"the fitted value{how}", clause)


def _weighted(rng: Generator, *, double: bool, single_x: bool) -> Iterator[Sample]:
    plain = sets.ordinary(rng)
    span = 13 if double else 4
    yield plain._replace(sample_weight=rng.uniform(0.01, 0.99, 41), min_samples_leaf=3)
    yield plain._replace(sample_weight=2 ** rng.uniform(-span, span, 41))
    yield plain._replace(sample_weight=np.ceil(rng.uniform(1, 70_000, 41)), min_samples_leaf=4)
    for sample in (plain._replace(min_samples_leaf=4), sets.ordinary(rng, 1031)):
        weights = np.resize([0.0, 1, 0, 2], len(sample.y))
        yield sample._replace(y=np.where(weights, sample.y, 1e15), sample_weight=weights)
    yield plain._replace(sample_weight=np.eye(41)[7])
    # Equal weights still count against λ, and nearly equal ones are not equal.
    yield plain._replace(sample_weight=np.full(41, 2.5), l2_regularization=3)
    yield sets.ordinary(rng, 1031, 1)._replace(sample_weight=1 + 1e-6 * rng.random(1031))


def _invalid(grower: Grower) -> Iterator[Sample]:
    good = Sample(np.array([[1.0], [2], [3]]), np.array([0.0, 1, 5]))
    for bad in (np.nan, np.inf, -np.inf):
        yield good._replace(X=np.array([[1], [bad], [3]]))
        yield good._replace(y=np.array([0, 1, bad]))
    for weights in ([1, -1, 1], [0, 0, 0], [1, np.nan, 1], [1, np.inf, 1], [1, 1], [1, 1, 1, 1]):
        yield good._replace(sample_weight=np.array(weights, dtype=np.float64))
    yield good._replace(y=np.array([0, 1, np.nan]), sample_weight=np.array([1.0, 1, 0]))
    yield from (good._replace(y=np.arange(float(length))) for length in (2, 4))
    yield from (good._replace(min_samples_leaf=floor) for floor in (0, -1))
    yield Sample(np.empty((0, 1)), np.empty(0))
    if "CART-stopping" in grower.clauses:
        yield good._replace(max_depth=-1)


class _Refusing(JudgedPort):
    def judged(self, name: str, /, *positional: Any, **keywords: Any) -> None:
        self.refuses("NUM-refusal", name, *positional, **keywords)


def refusing(port: JudgedPort) -> JudgedPort:
    """The same port, for calls that it must refuse."""
    twin = _Refusing(port.port)
    twin.calls, twin.refused = port.calls, port.refused
    return twin


def growth_checks(checks: Checks, grower: Grower) -> None:
    """Declare properties, large inputs, weights, scales, ties and refusals for one operation."""
    operation, clauses = grower.operation, grower.clauses

    def on(make: Maker, clause: str = "", cause: str = "") -> Body:
        def body(port: JudgedPort, rng: Generator) -> None:
            for sample in make(rng):
                try:
                    grower.call(port, sample)
                except Fault:
                    if not clause:
                        raise
                    # A fault that ordinary data of this shape shows too is not this clause's.
                    X, y, *_ = sets.ordinary(rng, *sample.X.shape)
                    failed = port.calls.pop()
                    grower.call(port, Sample(X, y, None, *sample[3:5]))
                    port.calls[:] = [failed]
                    with under(clause, cause):
                        raise

        return body

    def at_precision(make: Callable[..., Iterable[Sample]], clause: str = "") -> Body:
        def body(port: JudgedPort, rng: Generator) -> None:
            single_x = port.standard.features == "float32"
            on(partial(make, double=port.standard.double, single_x=single_x), clause)(port, rng)

        return body

    def precision(port: JudgedPort, rng: Generator) -> None:
        """An answer that only a float32 port may give is the fault of the declaration."""
        for sample in (sets.ordinary(rng), sets.ordinary(rng, 1031)):
            try:
                grower.call(port, sample)
            except Fault:
                call = port.calls[-1]
                call.operation.assess(call.answer, call.arguments, Standard("float32"))
                with under("NUM-precision", "right for float32, but not as the port declares"):
                    raise

    def refusals(port: JudgedPort, _: Generator) -> None:
        for sample in _invalid(grower):
            grower.call(refusing(port), sample)

    rounds_up = "the midpoint of two neighbouring float32 values must not round up to the greater"
    agreement = partial(_agrees_with_exact, grower)
    neighbours = on(sets.neighbours, "CART-threshold", rounds_up)
    add, weights, scale = checks.add, "CART-sample-weight", "NUM-scale"
    add("{}-exact", operation, (*clauses, weights, scale), given=samples(), examples=8)(agreement)
    add("{}-small-grids", operation, clauses)(on(partial(sets.small_grids, count=30)))
    add("{}-fine-distinctions", operation, clauses)(at_precision(sets.fine_distinctions))
    add("{}-ends", operation, clauses)(on(sets.at_the_ends))
    add("{}-wide", operation, clauses)(on(sets.wide))
    add("{}-sizes", operation, clauses)(on(sets.of_every_size))
    add("{}-huge", operation, clauses)(on(sets.huge))
    add("{}-neighbours", operation, "CART-threshold")(neighbours)
    add("{}-precision", operation, "NUM-precision")(precision)
    add("{}-weights", operation, weights)(at_precision(_weighted, weights))
    add("{}-units", operation, scale)(at_precision(sets.in_other_units, scale))
    add("{}-extremes", operation, scale, "strict")(at_precision(sets.at_extremes, scale))
    add("{}-refusals", operation, "NUM-refusal", "strict")(refusals)
    if "CART-best-cut" in clauses:
        ties = ("CART-ties", *clauses)
        add("{}-large-together", operation, clauses)(on(sets.large_together))
        add("{}-ties", operation, ties, "strict", needs=["float64"])(on(sets.tied))
        add("{}-canonical", operation, ties, "strict", given=samples(), examples=6)(agreement)
