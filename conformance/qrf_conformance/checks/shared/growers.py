"""The checks of every operation that finds cuts. A port may offer one alone, so each gets all."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.check import Body, Check, Level
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.standard import Standard
from qrf_conformance.exact import trees as exact
from qrf_conformance.strategies import training_sets as sets
from qrf_conformance.strategies.training_sets import Sample
from qrf_conformance.strategies.trees import samples
from qrf_conformance.transport.judged import JudgedPort, under

CUT_CLAUSES = ["CART-best-cut", "CART-legal-cut", "CART-threshold", "CART-leaf-value"]
TREE_CLAUSES = [*CUT_CLAUSES, "CART-stopping", "CART-structure"]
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


def is_double(port: JudgedPort) -> bool:
    return port.standard.precision == "float64"


def exact_rows(sample: Sample, bag: Floats | float = 1.0) -> list[exact.Row]:
    """The sample's rows of positive weight, in fractions."""
    return exact.rows_of(sample.X.tolist(), sample.y.tolist(), (sample.weights * bag).tolist())


def exact_tree(sample: Sample, bag: Floats | float = 1.0) -> tuple[Floats, bool]:
    """The canonical tree's prediction for each row, and whether all its choices were clear."""
    tree, clear = exact.grow(exact_rows(sample, bag), sample.max_depth, sample.min_samples_leaf)
    return np.array([float(exact.predict(tree, x)) for x in sample.X.tolist()]), clear


def settings(sample: Sample, *names: str) -> dict[str, Any]:
    """The sample's weights, leaf floor and named settings. Defaults are left to the port."""
    floor = None if sample.min_samples_leaf == 1 else sample.min_samples_leaf
    named = {name: getattr(sample, name) for name in names}
    return {"sample_weight": sample.sample_weight, "min_samples_leaf": floor, **named}


def assert_agrees(
    port: JudgedPort, actual: Floats, expected: Floats, name: str, clause: str
) -> None:
    """Numbers of about unit size, from a few rows, equal the exact ones."""
    tolerance = 2**12 * port.standard.roundoff * np.nanmax(np.abs(expected), initial=1)
    assert_near(actual, expected, tolerance, name, clause, "rows")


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
        with under(clause) if clause != "CART-best-cut" else nullcontext():
            answer = grower.call(port, told)
        if grower.fitted and (clear or (port.standard.strict and is_double(port))):
            actual = grower.fitted(answer, X)[kept] / factor
            clause = clause if clear else "CART-ties"
            assert_agrees(port, actual, expected[kept], f"the fitted value{how}", clause)


def _weighted(port: JudgedPort, rng: Generator) -> Iterator[Sample]:
    plain = sets.ordinary(rng)
    span = 13 if is_double(port) else 4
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


def invalid_arguments(operation: str, good: Mapping[str, Any], **bad: Sequence[Any]) -> Check:
    """Each bad value, put in place of a good one, must be refused."""

    def body(port: JudgedPort, _: Generator) -> None:
        for name, values in bad.items():
            for value in values:
                port.refuses("NUM-refusal", operation, **{**good, name: value})

    name = f"{operation.replace('_', '-')}-invalid-arguments"
    return Check(name, ("NUM-refusal",), (operation,), body, "strict")


def growth_checks(grower: Grower) -> list[Check]:
    """Properties, large inputs, weights, scales, ties and refusals for one operation."""
    name, clauses = grower.operation.replace("_", "-"), tuple(grower.clauses)

    def declare(suffix: str, cited: Sequence[str], body: Body, level: Level = "core") -> Check:
        return Check(f"{name}-{suffix}", tuple(cited), (grower.operation,), body, level)

    def on(
        make: Callable[[JudgedPort, Generator], Iterable[Sample]], clause: str = "", cause: str = ""
    ) -> Body:
        def body(port: JudgedPort, rng: Generator) -> None:
            for sample in make(port, rng):
                port.calls.clear()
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
        def made(port: JudgedPort, rng: Generator) -> Iterable[Sample]:
            return make(rng, double=is_double(port), single_x=port.standard.features == "float32")

        return on(made, clause)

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
    neighbours = on(lambda _, rng: sets.neighbours(rng), "CART-threshold", rounds_up)
    agreement = partial(_agrees_with_exact, grower)
    restated = (*clauses, "CART-sample-weight", "NUM-scale")
    checks = [
        replace(declare("exact", restated, agreement), strategy=samples(), examples=8),
        declare("small-grids", clauses, on(lambda _, rng: sets.small_grids(rng, 30))),
        declare("fine-distinctions", clauses, at_precision(sets.fine_distinctions)),
        declare("ends", clauses, on(lambda _, rng: sets.at_the_ends(rng))),
        declare("wide", clauses, on(lambda _, rng: sets.wide(rng))),
        declare("sizes", clauses, on(lambda _, rng: sets.of_every_size(rng))),
        declare("huge", clauses, on(lambda _, rng: sets.huge(rng))),
        declare("neighbours", ["CART-threshold"], neighbours),
        declare("precision", ["NUM-precision"], precision),
        declare("weights", ["CART-sample-weight"], on(_weighted, "CART-sample-weight")),
        declare("units", ["NUM-scale"], at_precision(sets.in_other_units, "NUM-scale")),
        declare("extremes", ["NUM-scale"], at_precision(sets.at_extremes, "NUM-scale"), "strict"),
        declare("refusals", ["NUM-refusal"], refusals, "strict"),
    ]
    if "CART-best-cut" in clauses:
        tie_clauses = ("CART-ties", *clauses)
        ties = declare("ties", tie_clauses, on(lambda _, rng: sets.tied(rng)), "strict")
        canonical = declare("canonical", tie_clauses, agreement, "strict")
        checks += [
            declare("large-together", clauses, on(lambda _, rng: sets.large_together(rng))),
            replace(ties, needs=("float64",)),
            replace(canonical, strategy=samples(), examples=6),
        ]
    return checks
