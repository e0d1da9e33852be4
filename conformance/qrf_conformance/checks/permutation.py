"""Permutation importance under given permutations."""

from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.checks.shared.exactly import fractions
from qrf_conformance.core.arrays import draw_seed
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.models import Model, polynomial
from qrf_conformance.core.trees import Booster
from qrf_conformance.exact import permutation as exact
from qrf_conformance.exact.shapley import exact_model
from qrf_conformance.judges.permutation import assert_unread
from qrf_conformance.strategies import explanations
from qrf_conformance.strategies.explanations import Shuffle, scaled, within_dates
from qrf_conformance.strategies.tree_shapes import boxes, points
from qrf_conformance.transport.judged import JudgedPort, under

checks = Checks()
IMPORTANCE = "permutation_importance"
CLAUSES = [
    "PRM-importance",
    "PRM-groups",
    "PRM-within-date",
    "PRM-repeats",
    "PRM-loss",
    "PRM-unread",
]


def _ask(port: JudgedPort, case: Shuffle, **more: Any) -> Any:
    return port.permutation_importance(**case._asdict(), **more)


def _random(rng: Generator, n_rows: int, n_features: int = 3, n_repeats: int = 2) -> Shuffle:
    X = explanations.near_one(rng, n_rows, n_features)
    model = explanations.interactions(rng, min(n_features, 5))
    if n_features > 5:
        model = polynomial(*((rng.normal(), [j]) for j in (0, 3, n_features - 2, n_features - 1)))
    orders = np.array([rng.permutation(n_rows) for _ in range(n_repeats)])
    return Shuffle(model, X, model(X) + rng.normal(size=n_rows), orders)


def _with_every_option(rng: Generator, case: Shuffle) -> Shuffle:
    n_rows, n_features = case.X.shape
    dates = rng.integers(0, n_rows // 3, n_rows)
    permutations, groups = (within_dates(case.permutations, dates), [[n_features - 1, 0], [0]])
    return case._replace(dates=dates, permutations=permutations, groups=groups, loss="mae")


@checks.add("permutation-importance-exact", IMPORTANCE, CLAUSES, given=explanations.shuffles())
def agrees_with_fractions(port: JudgedPort, case: Shuffle) -> None:
    answer, model = _ask(port, case), exact_model(case.predict.kind, case.predict.content)
    X, y = fractions(case.X), fractions(case.y)
    loss, groups = case.loss or "mse", case.groups or [[j] for j in range(case.X.shape[1])]
    rises = [
        [float(exact.importance(model, X, y, group, p, loss)) for p in case.permutations]
        for group in groups
    ]
    play = 256 * port.standard.roundoff * (1 + answer.baseline + np.abs(rises).max())
    name = "by exact arithmetic, the rise"
    assert_near(answer.importances, rises, play, name, "PRM-importance", "group", "repeat")


@checks.add("permutation-importance-options", IMPORTANCE, CLAUSES)
def options(port: JudgedPort, rng: Generator) -> None:
    for n_rows in (1, 7, 37, 4099):
        case, dates = _random(rng, n_rows, 4, 3), rng.integers(0, 3, n_rows)
        for loss in ("mse", "mae"):
            _ask(port, case._replace(loss=loss))
            # Targets that one shuffle predicts better make an importance negative.
            _ask(port, case._replace(loss=loss, y=case.predict(case.X[case.permutations[0]])))
        _ask(port, case._replace(y=case.predict(case.X)))
        _ask(port, case._replace(groups=[[3], [1]]))
        _ask(port, case._replace(groups=[[3, 0], [1, 2, 3], [3, 0], [0, 1, 2, 3], [2]]))
        _ask(port, case._replace(dates=dates, permutations=within_dates(case.permutations, dates)))
        _ask(port, case._replace(permutations=case.permutations[[0, 0, 1, 2]]), n_repeats=2)
        _ask(port, case, random_state=1)


@checks.add("permutation-importance-unread", IMPORTANCE, ["PRM-unread", "PRM-importance"])
def unread(port: JudgedPort, rng: Generator) -> None:
    for n_rows in (5, 37, 2053):
        trees, case = [boxes(rng, 3, 2) for _ in range(3)], _random(rng, n_rows)
        X = np.column_stack([points(rng, n_rows, 2), case.y, case.X[:, 0]])
        line = polynomial((0.01, [0]), (-0.003, [1]))
        for model in (
            line,
            Model("tree", trees[0]),
            Model("forest", trees),
            Model("booster", Booster(0.5, trees)),
        ):
            given = case._replace(predict=model, X=X, groups=[[0], [2], [1], [3], [2, 3]])
            _ask(port, given._replace(loss="mae" if model is line else None))
            drawn = _ask(port, given._replace(permutations=None), random_state=draw_seed(rng))
            assert_unread(drawn.importances, [1, 3, 4])


@checks.add("permutation-importance-large-together", IMPORTANCE, CLAUSES)
def large_together(port: JudgedPort, rng: Generator) -> None:
    """Rows times features, and rows times repeats, pass 2²⁰."""
    wide = _random(rng, 4099, 263, 1)
    _ask(port, wide._replace(X=np.round(8 * wide.X) / 8, groups=[[0], [262]]))
    _ask(port, _random(rng, 4099, 1, 263))


@checks.add("permutation-importance-large", IMPORTANCE, CLAUSES)
def large(port: JudgedPort, rng: Generator) -> None:
    for shape in ((19, 37, 1), (5, 263, 1), (7, 2, 263), (263, 3, 7), (1031, 19, 2)):
        _ask(port, case := _random(rng, *shape))
        _ask(port, _with_every_option(rng, case))
    _ask(port, _with_every_option(rng, _random(rng, 16_411, 2, 1)))
    _ask(port, _random(rng, 19, 70)._replace(groups=[list(range(69)), [69, 3], [68]]))
    case = _random(rng, 70_001, 2, 1)
    # The last rows carry much of the loss, in case they are dropped.
    y = np.round(case.y) + 300 * (np.arange(70_001) > 69_990)
    _ask(port, case._replace(X=np.round(8 * case.X) / 8, y=y))


@checks.add("permutation-importance-units", IMPORTANCE, "NUM-scale")
def units(port: JudgedPort, rng: Generator) -> None:
    case = _random(rng, 19)
    _ask(port, case)
    with under("NUM-scale"):
        for factor in (1e-12, 1e12):
            _ask(port, case._replace(predict=scaled(case.predict, factor), y=case.y * factor))
        offset = port.standard.roundoff**-0.4
        raised = polynomial((1, [0]), (2, [1, 2]), (offset, []))
        _ask(port, case._replace(predict=raised, y=case.y + offset))
        _ask(port, case._replace(predict=polynomial((1, [0]), (1 / offset, [1]))))  # barely read


checks.refusals(
    IMPORTANCE,
    {
        "predict": polynomial((1, [0])),
        "X": [[0, 1], [1, 1], [2, 1]],
        "y": [0, 1, 2],
        "random_state": 0,
    },
    {"permutations": [[1, 2, 0]], "dates": [5, 5, 6]},
    X=[[[0, 1], [1, bad], [2, 1]] for bad in (np.nan, np.inf)],
    y=[[0], [0, 1], [0, np.nan, 2], [0, np.inf, 2]],
    groups=[[[2]], [[-1]], [[0], []], []],
    permutations=[[[0, 0, 1]], [[1, 0]], [[1, 2, 3]], [[0, 1, -1]]],
    dates=[[5, 5]],
    n_repeats=[0],
    loss=["rmse"],
)
