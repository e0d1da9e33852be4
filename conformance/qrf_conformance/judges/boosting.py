"""Judge a booster round by round, each against the residuals that its own earlier rounds leave."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.core.assertions import assert_near, fields_of, numbers_of, trees_of
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.kinds import BOOSTER, CUTTING, INTEGER, MATRIX, NUMBER, VECTOR
from qrf_conformance.core.operation import operation
from qrf_conformance.core.standard import CORE, Standard
from qrf_conformance.core.tables import Sparse
from qrf_conformance.core.trees import SPEC_ROUTING, Routing, tree_predictions
from qrf_conformance.judges.cuts import assert_growth, assert_leaf_values
from qrf_conformance.judges.growth import SPEC_RULES, Growth, Rules
from qrf_conformance.judges.losses import LINKS, Loss, nearest


def _parts(booster: Any) -> tuple[float, list[Any]]:
    base, trees = fields_of(booster, ("base", "trees"), "BST-staged")
    return float(numbers_of(base, (), "base", "BST-start")), trees_of(trees, "BST-staged")


def _stages(
    booster: Any, X: ArrayLike | Sparse, routing: Routing, u: float
) -> tuple[Floats, Floats]:
    """The sums after 0, 1, ... rounds, and how far rounding may move each."""
    base, trees = _parts(booster)
    steps = tree_predictions(trees, X, routing)
    terms = np.concatenate([np.full((1, steps.shape[1]), base), steps])
    additions = np.arange(2, len(terms) + 2)[:, None]
    return terms.cumsum(axis=0), 2 * additions * (u * np.abs(terms)).cumsum(axis=0)


def staged_predictions(
    booster: Any, X: ArrayLike | Sparse, standard: Standard, routing: Routing, link: str
) -> tuple[Floats, Floats]:
    """The predictions after 0, 1, ... rounds, through a link, and how far each may be off."""
    sums, error = _stages(booster, X, routing, standard.roundoff)
    expected, high = (LINKS[link].to_prediction(each) for each in (sums, sums + error))
    return expected, np.abs(high - expected) + 4 * standard.roundoff * np.abs(expected)


def assert_start(
    base: float, y: Floats, weights: Floats, standard: Standard, loss: Loss, accuracy: float = 0.0
) -> None:
    """The booster starts from the constant of least loss (BST-start, LOSS-start)."""
    y, weights, link = y[weights > 0], weights[weights > 0], LINKS[loss.link]
    start = float(link.to_prediction(base))
    error = (2 * (len(y) + 4) * standard.roundoff + 4 * accuracy) * np.abs(y).max()
    if loss.link != "identity":
        error += 4 * (standard.roundoff + accuracy) * abs(start * base)
    clause = "BST-start" if loss == Loss() else "LOSS-start"
    assert_near(start, nearest(loss.start(y, weights), start), error, "base", clause)


def boosting_growth(
    booster: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    bags: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    rules: Rules = SPEC_RULES,
    standard: Standard = CORE,
) -> Growth:
    """The booster's trees with the residuals that each had to fit, ready for any stage."""
    u = max(standard.roundoff, rules.accuracy)
    stages, error = _stages(booster, X, rules.routing, u)
    targets = reals(y)
    # A port may instead keep residuals and subtract each round from them.
    error += 2 * u * np.arange(1, len(stages) + 1)[:, None] * np.abs(targets)
    used = np.asarray(1.0 if sample_weight is None else sample_weight) > 0
    return Growth(
        _parts(booster)[1],
        X,
        targets - stages[:-1],
        bags=bags,
        sample_weight=sample_weight,
        rules=rules,
        standard=standard,
        target_noise=np.where(used, error[:-1], 0.0).max(axis=1, keepdims=True),
    )


@operation(
    "boost",
    {"X": MATRIX, "y": VECTOR},
    BOOSTER,
    optional={
        **CUTTING,
        "n_estimators": INTEGER,
        "learning_rate": NUMBER,
        "max_depth": INTEGER,
        "l2_regularization": NUMBER,
    },
)
def assert_boost(
    answer: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    n_estimators: int = 100,
    learning_rate: float = 0.1,
    max_depth: int | None = 1,
    min_samples_leaf: int = 1,
    l2_regularization: float = 0.0,
    standard: Standard = CORE,
) -> None:
    """Judge `boost`: its start, its number of rounds, and every node of every round."""
    base, trees = _parts(answer)
    trees_of(trees, "BST-residuals", n_estimators)
    weights = np.ones(np.size(y)) if sample_weight is None else reals(sample_weight)
    assert_start(base, reals(y), weights, standard, Loss())
    rules = Rules(max_depth, min_samples_leaf, None, l2_regularization, learning_rate)

    def first_fault(rounds: int, stage: Callable[[Growth, str], object]) -> Fault | None:
        booster = base, trees[:rounds]
        try:
            growth = boosting_growth(
                booster, X, y, sample_weight=sample_weight, rules=rules, standard=standard
            )
            stage(growth, "BST-leaf-value")
        except Fault as fault:
            return fault
        return None

    if (fault := first_fault(n_estimators, assert_growth)) is None:
        return
    while fault.where["tree"] and (earlier := first_fault(fault.where["tree"], assert_growth)):
        fault = earlier
    # The leaf formula held in round 1, so wrong leaves later were fitted to other residuals.
    tree = fault.where["tree"]
    if (
        tree
        and fault.clause != "CART-structure"
        and (leaf := first_fault(tree + 1, assert_leaf_values))
    ):
        message = f"round {tree + 1} does not fit the residuals that the rounds before it leave"
        raise leaf.restated("BST-residuals", message)
    raise fault


@operation("staged_predict", {"booster": BOOSTER, "X": MATRIX}, MATRIX)
def assert_staged_predict(
    answer: Any,
    booster: Any,
    X: ArrayLike,
    standard: Standard = CORE,
    *,
    routing: Routing = SPEC_ROUTING,
) -> None:
    """Judge `staged_predict`: (rounds, rows), the running sum from the base (BST-staged)."""
    stages, error = _stages(booster, X, routing, standard.roundoff)
    assert_near(answer, stages[1:], error[1:], "the prediction", "BST-staged", "tree", "rows")


@operation("predict_booster", {"booster": BOOSTER, "X": MATRIX}, VECTOR)
def assert_predict_booster(
    answer: Any,
    booster: Any,
    X: ArrayLike,
    standard: Standard = CORE,
    *,
    routing: Routing = SPEC_ROUTING,
) -> None:
    """Judge `predict_booster`: the base plus every tree (BST-staged)."""
    stages, error = _stages(booster, X, routing, standard.roundoff)
    assert_near(answer, stages[-1], error[-1], "the prediction", "BST-staged", "rows")
