"""Checks of spec/boosting.md."""

from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator

from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.checks.shared.exactly import assert_agrees, exact_rows
from qrf_conformance.checks.shared.growers import INVALID, TWO_ROWS, Grower, growth_checks, settings
from qrf_conformance.checks.shared.readers import reading_checks
from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.models import Model
from qrf_conformance.core.trees import Booster, Tree
from qrf_conformance.exact import trees as exact
from qrf_conformance.judges.cart import LEAF
from qrf_conformance.strategies import training_sets as sets
from qrf_conformance.strategies.training_sets import Sample
from qrf_conformance.strategies.trees import Forest, forests, samples
from qrf_conformance.transport.judged import JudgedPort
from qrf_conformance.vectors.figures import mse

checks = Checks()
ROUNDS, RATE = 2, 0.5
CLAUSES = [
    *("BST-residuals", "BST-start", "BST-leaf-value", "BST-gain", "CART-best-cut"),
    *("CART-legal-cut", "CART-threshold", "CART-stopping", "CART-structure"),
]


def _boost(port: JudgedPort, sample: Sample, rounds: int = ROUNDS, rate: float = RATE) -> Any:
    return port.boost(
        sample.X,
        sample.y,
        n_estimators=rounds,
        learning_rate=rate,
        max_depth=len(sample.y) if sample.max_depth is None else sample.max_depth,
        l2_regularization=sample.l2_regularization or None,
        **settings(sample),
    )


def _exactly(sample: Sample) -> tuple[Floats, bool]:
    base, trees, clear = exact.boost(exact_rows(sample), ROUNDS, RATE, *sample[3:])
    totals = [base + sum(exact.predict(tree, x) for tree in trees) for x in sample.X.tolist()]
    return reals(totals), clear


def _fitted(booster: Booster, X: Floats) -> Floats:
    return Model("booster", booster)(X)


def _read(operation: str, port: JudgedPort, trees: list[Tree], X: Floats, unit: float) -> None:
    port.judged(operation, Booster(-2.7 * unit, trees), X)


READERS = ["staged_predict", "predict_booster"]
growth_checks(checks, Grower("boost", CLAUSES, _boost, _fitted, _exactly))
for name in READERS:
    reading_checks(checks, name, "BST-staged", partial(_read, name))
checks.refusals(
    "boost",
    TWO_ROWS,
    id=INVALID,
    n_estimators=[0, -1],
    learning_rate=[0, -0.1, np.nan, np.inf],
    l2_regularization=[-1, np.nan, np.inf],
)
checks.refusals(
    READERS,
    {"booster": (0, [LEAF]), "X": [[0]]},
    id=INVALID,
    booster=[(np.nan, [LEAF]), (np.inf, [LEAF]), (0, [])],
)


@checks.add(
    "boost-loss-never-rises",
    "boost",
    CLAUSES,
    given=st.tuples(samples(), st.sampled_from([1.0, 0.5, 0.125, 0.875])),
    examples=15,
)
def loss_never_rises(port: JudgedPort, case: tuple[Sample, float]) -> None:
    sample, rate = case
    losses = mse(_boost(port, sample, 4, rate), port.calls[-1].arguments)
    if (np.diff(losses) > 2**8 * port.standard.roundoff * np.max(sample.y**2)).any():
        raise Fault("BST-residuals", "the training loss rose in some round", actual=losses)


@checks.add("boost-rounds", "boost", CLAUSES)
def rounds(port: JudgedPort, rng: Generator) -> None:
    """The defaults; more than 2⁸ rounds; rounds with nothing left to fit; any rate and depth."""
    sample = sets.ordinary(rng, 29, 2)
    port.boost(sample.X, sample.y)
    for each, count, rate in (
        (sample._replace(max_depth=1), 261, 1 / 64),
        (sample._replace(max_depth=0), 2, 0.5),
        (sets.with_every_option(sample)._replace(max_depth=0), 2, 0.5),
        (sets.with_every_option(sample)._replace(max_depth=2), 67, 0.1),
        (sample._replace(max_depth=None), 4, 1.0),
        (sample._replace(max_depth=2), 3, 1.75),
        (sample._replace(max_depth=2), 3, 2.0**-14),
        (sets.chain(4), 12, 1.0),
        (sets.chain(270), 1, 0.5),
        (sets.ordinary(rng, 1031, 5)._replace(max_depth=7, min_samples_leaf=2), 3, 0.3),
    ):
        _boost(port, each, count, rate)


@checks.add("boost-penalty", "boost", ["BST-gain", *CLAUSES])
def penalty(port: JudgedPort, rng: Generator) -> None:
    """Deep nodes have residuals of one sign, where λ moves the best cut or makes it lose."""
    for l2 in (2.0**-10, 0.3, 1.0, 5.0, 60.0, 1e4):
        sample = sets.ordinary(rng, 47)._replace(max_depth=5, l2_regularization=l2)
        for weights in (None, rng.uniform(0.1, 6, 47)):
            _boost(port, sample._replace(sample_weight=weights), 3, 0.75)


def _exact_stages(trees: list[Tree], X: Floats) -> Floats:
    steps = [[exact.predict(tree._asdict(), x) for x in X.tolist()] for tree in trees]
    return reals(np.array(steps).cumsum(axis=0) + 3)


@checks.add("staged-predict-exact", "staged_predict", "BST-staged", given=forests(), examples=15)
def staged_exact(port: JudgedPort, case: Forest) -> None:
    trees, (X, *_), _ = case
    answer = port.staged_predict(Booster(3, trees), X)
    assert_agrees(port, answer.T, _exact_stages(trees, X).T, "a stage", "BST-staged")


@checks.add("predict-booster-exact", "predict_booster", "BST-staged", given=forests(), examples=15)
def final_exact(port: JudgedPort, case: Forest) -> None:
    trees, (X, *_), _ = case
    answer = port.predict_booster(Booster(3, trees), X)
    assert_agrees(port, answer, _exact_stages(trees, X)[-1], "the prediction", "BST-staged")
