"""Shapley values: interventional, conditional, and for trees interventional or path-dependent."""

from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.checks.shared.exactly import fractions
from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.assertions import assert_near, numbers_of
from qrf_conformance.core.models import Model, polynomial
from qrf_conformance.core.trees import Booster, Tree, assert_structure, leaves_of
from qrf_conformance.exact import shapley as exact
from qrf_conformance.judges.shapley import shapley_tolerance
from qrf_conformance.strategies import explanations as inputs
from qrf_conformance.strategies.explanations import Explanation, interactions, near_one
from qrf_conformance.strategies.tree_shapes import boxes, deep, ladder, on_thresholds, points
from qrf_conformance.transport.judged import JudgedPort, under

checks = Checks()
ANY_MODEL, CONDITIONAL = "shapley_values", "conditional_shapley_values"
TREES, PATHS = "tree_shapley_values", "path_dependent_shapley_values"
ALL = [ANY_MODEL, CONDITIONAL, TREES]
CLAUSES = {
    ANY_MODEL: ["SHP-interventional", "SHP-formula"],
    CONDITIONAL: ["SHP-conditional"],
    TREES: ["SHP-trees"],
    PATHS: ["SHP-path-dependent"],
}


def _answerable(operation: str, case: Explanation) -> Explanation:
    """Conditional values exist once the background holds the rows to explain."""
    if operation != CONDITIONAL:
        return case
    return case._replace(background=np.vstack([case.background, np.unique(case.X, axis=0)]))


def _covers(model: Model, background: Any) -> list[Floats]:
    """Made-up covers that add up: the background's rows in each leaf, plus 1/8 to 5/8."""
    covers = []
    for tree in model.trees:
        nodes = assert_structure([tree], np.shape(background)[1])
        cover = np.bincount(leaves_of(nodes, background)[0], minlength=len(tree.left))
        covers.append(own := cover + (1 + np.arange(len(cover)) % 5) / 8)
        for cuts in reversed(nodes.branches):
            own[cuts] = own[nodes.left[cuts]] + own[nodes.right[cuts]]
    return covers


def _ask(port: JudgedPort, operation: str, model: Model, X: Any, background: Any) -> Any:
    """The judged answer. Path-dependent values take covers in place of the background."""
    against = _covers(model, background) if operation == PATHS else background
    return port.judged(operation, model, X, against)


@checks.for_each(
    "{}-exact", [TREES, PATHS], CLAUSES, given=inputs.explanations(trees_only=True), examples=30
)
@checks.for_each(
    "{}-exact", [ANY_MODEL, CONDITIONAL], CLAUSES, given=inputs.explanations(), examples=30
)
def agrees_with_fractions(port: JudgedPort, operation: str, case: Explanation) -> None:
    case = _answerable(operation, case)
    answer, model = _ask(port, operation, *case), (case.model.kind, case.model.content)
    X, background = fractions(case.X), fractions(case.background)
    if operation == PATHS:
        covers = [each.tolist() for each in _covers(case.model, case.background)]
        games = [exact.path_dependent(*model, x, covers) for x in X]
    else:
        game = exact.conditional if operation == CONDITIONAL else exact.interventional
        games = [game(exact.exact_model(*model), x, background) for x in X]
    expected = [list(map(float, exact.shapley_values(each, len(X[0])))) for each in games]
    largest = 3 * 3 * 7**3 if case.model.kind == "polynomial" else 3 * 5  # of any drawn model
    play, name = shapley_tolerance(32, largest, port.standard), "by exact arithmetic, the value"
    assert_near(answer, expected, play, name, CLAUSES[operation][0], "rows", "feature")


@checks.for_each(
    "{}-axioms", ALL, "SHP-axioms", given=inputs.explanations(trees_only=True), examples=12
)
def axioms(port: JudgedPort, operation: str, case: Explanation) -> None:
    model, X, background = _answerable(operation, case)
    first = model.trees
    # Two more columns: a twin of column 0, which the second model reads in its place, and a dummy.
    twin, dummy = X.shape[1], X.shape[1] + 1
    second = [t._replace(feature=np.where(t.feature == 0, twin, t.feature)) for t in first]
    X, background = (
        np.column_stack([rows, rows[:, 0], np.ones(len(rows))]) for rows in (X, background)
    )
    if operation != CONDITIONAL:  # there, a column that is never read can still inform
        X[:, dummy] = 2

    def explain(trees: list[Tree]) -> Floats:
        answer = port.unjudged(operation, Model("booster", Booster(1, trees)), X, background)
        return numbers_of(answer, X.shape, "the answer", "SHP-axioms")

    apart, values = explain(first) + explain(second), explain(first + second)
    both = Model("booster", Booster(1, first + second))
    largest = 1 + 2 * sum(np.abs(tree.value).max() for tree in first)
    play = X.shape[1] * shapley_tolerance(2 ** X.shape[1] + 32, largest, port.standard)
    gap = both(X) - both(background).mean()
    for name, found, expected in (
        ("efficiency: the sum of a row's values", values.sum(axis=1), gap),
        ("symmetry: the value of column 0's twin", values[:, twin], values[:, 0]),
        ("dummy: the value of the last column", values[:, dummy], np.zeros(len(X))),
        ("linearity: the value for a sum of models", values, apart),
    ):
        assert_near(found, expected, play, name, "SHP-axioms", "rows", "feature")


@checks.add("shapley-values-many-features", ANY_MODEL, CLAUSES[ANY_MODEL])
def many_features(port: JudgedPort, rng: Generator) -> None:
    sizes = [(p, m) for p in range(1, 7) for m in (1, 3)] + [(7, 19), (9, 1), (12, 2), (13, 1)]
    for n_features, n_background in sizes:
        X = near_one(rng, 3 if n_features < 7 else 2, n_features)
        port.shapley_values(
            interactions(rng, n_features), X, near_one(rng, n_background, n_features)
        )


@checks.add("shapley-values-many-rows", ANY_MODEL, CLAUSES[ANY_MODEL])
def many_rows(port: JudgedPort, rng: Generator) -> None:
    sizes = (67, 131, 3), (37, 2, 6), (1031, 2, 4), (3, 131, 5), (2, 1031, 3), (1, 4099, 4)
    for n_rows, n_background, n_features in (*sizes, (9, 11, 9)):
        X, background = (near_one(rng, n, n_features) for n in (n_rows, n_background))
        background[2 : n_background // 3] = background[0]
        port.shapley_values(interactions(rng, n_features), X, background)
    port.shapley_values(polynomial((1, [0, 0])), points(rng, 66_001, 1), [[3]])
    drifting = points(rng, 66_001, 2) + np.arange(66_001)[:, None] // 64
    port.shapley_values(polynomial((1, [0, 1])), [[5, -700]], drifting)


@checks.for_each("{}-large-together", [ANY_MODEL, TREES], CLAUSES, "strict")
def large_together(port: JudgedPort, operation: str, rng: Generator) -> None:
    """Rows times background rows pass 2²⁰. Too slow, pair by pair, to ask of core."""
    model = Model("tree", boxes(rng, 1, 1)) if operation == TREES else polynomial((1, [0, 0]))
    port.judged(operation, model, points(rng, 1031, 1), points(rng, 1031, 1))


@checks.for_each("{}-many-coalitions", ANY_MODEL, CLAUSES, "strict")
def many_coalitions(port: JudgedPort, operation: str, rng: Generator) -> None:
    """Over 2²² coalitions in all, which a fast port takes in batches. Too slow to ask of core."""
    X, background = (port.rounded(near_one(rng, n_rows, 8), "X") for n_rows in (16_411, 1))
    answer = port.unjudged(operation, polynomial((1, [0, 7])), X, background)
    # A factor's change counts at the other factor's old value in half the orders, else its new.
    expected = np.zeros_like(X)
    expected[:, [0, 7]] = (X - background)[:, [0, 7]] * (X + background)[:, [7, 0]] / 2
    play = shapley_tolerance(2**8 + 1, 1.4**2, port.standard)
    assert_near(answer, expected, play, "the value", "SHP-interventional", "rows", "feature")


@checks.for_each("{}-repeated-rows", [ANY_MODEL, TREES], CLAUSES)
def repeated_rows(port: JudgedPort, operation: str, rng: Generator) -> None:
    rows = points(rng, 5, 4)
    rows[1:3, :2], rows[3] = rows[0, :2], 0
    tree = Model("tree", boxes(rng, 5, 4, stop=0))
    for model in [tree] if operation == TREES else [tree, interactions(rng, 4)]:
        for background in ([0, 0, 0, 1, 4], [0], [3], [2, 2]):
            port.judged(operation, model, rows[[4, 0, 1, 0, 2, 3]], rows[background])
        port.judged(operation, model, rows, rows)
        # Features that barely differ from the background are still players.
        port.judged(operation, model, rows[:2] * (1 + port.standard.roundoff**0.45), rows[:1])


@checks.add("conditional-shapley-values-large", CONDITIONAL, CLAUSES[CONDITIONAL])
def conditional(port: JudgedPort, rng: Generator) -> None:
    sizes = [(5, 19, 3), (3, 263, 5), (1, 37, 9), (1, 9, 13), (263, 37, 3), (2, 4099, 3)]
    for n_rows, n_background, n_features in (*sizes, (1, 66_001, 2), (66_001, 3, 1)):
        background = rng.choice([1.25, 1.25, 1.25, -1, 0.5], (n_background, n_features))
        X = background[rng.integers(n_background, size=n_rows)]
        port.conditional_shapley_values(interactions(rng, n_features), X, background)
    close = [1, 1 + 2 * port.standard.roundoff, 0.0, -0.0, 1e-20, 1 / 3]
    background = np.column_stack([np.resize(close, 36), near_one(rng, 5, 2)[np.arange(36) % 5]])
    port.conditional_shapley_values(interactions(rng, 3), background[:6], background)
    point = near_one(rng, 1, 4)  # in no background row, though each part of it is
    port.conditional_shapley_values(interactions(rng, 4), point, point + np.eye(4))


@checks.for_each("{}-large", [TREES, PATHS], CLAUSES)
def large_trees(port: JudgedPort, operation: str, rng: Generator) -> None:
    for n_trees, depth, n_features, n_rows, n_background in (
        (2, 0, 2, 2, 2),
        (5, 4, 1, 5, 3),
        (2, 6, 3, 19, 19),
        (1, 10, 4, 5, 7),
        (5, 5, 37, 5, 5),
        (9, 4, 263, 3, 2),
        (261, 2, 3, 3, 2),
        (2, 3, 3, 3, 131),
        (2, 3, 3, 2, 1031),
        (2, 3, 3, 1031, 2),
        (19, 3, 11, 67, 37),
    ):
        trees = [boxes(rng, depth, n_features, stop=0.2 * (depth < 6)) for _ in range(n_trees)]
        X, background = points(rng, n_rows, n_features), points(rng, n_background, n_features)
        models = [Model("forest", trees), Model("booster", Booster(2.5, trees))]
        for model in models if n_trees > 1 else [Model("tree", trees[0])]:
            _ask(port, operation, model, X, background)
    # A tree that is there twice counts twice, and one with no cut counts too.
    _ask(port, operation, Model("forest", [*trees[:2], boxes(rng, 0, 1), trees[0]]), X, background)
    small = Model("tree", boxes(rng, 2, 2, stop=0))
    many, few = points(rng, 66_001, 2), points(rng, 1, 2)
    _ask(port, operation, small, many, few)
    _ask(port, operation, small, few, many[many[:, 1].argsort()])


@checks.for_each("{}-long-paths", [TREES, PATHS], CLAUSES)
def long_paths(port: JudgedPort, operation: str, rng: Generator) -> None:
    for n_features in (9, 19, 37, 70, 200):
        # Each cut reads a feature of its own, and a row goes on only where it holds a 1.
        tree = ladder(rng, np.arange(n_features) / 256)
        feature = np.where(tree.feature < 0, -1, np.round(256 * tree.threshold)).astype(np.int64)
        half = np.arange(n_features) % 2
        mostly_ones = rng.random((4, n_features)) > 3 / n_features
        rows = np.array([half * 0 + 1, half * 0, half, 1 - half, *mostly_ones]) - 0.125
        _ask(port, operation, Model("tree", tree._replace(feature=feature)), rows, rows[1:6])
    [tree], X = deep(rng, 300)
    _ask(port, operation, Model("tree", tree), np.vstack([X[:7], [300]]), X[7:12])


@checks.for_each("{}-thresholds", [TREES, PATHS], CLAUSES)
def thresholds(port: JudgedPort, operation: str, rng: Generator) -> None:
    for trees, X in on_thresholds(rng):
        _ask(port, operation, Model("forest", trees), X, [[0.7]])
        _ask(port, operation, Model("forest", trees), [[0.7]], X)
        _ask(port, operation, Model("forest", trees), X[-44:], X[:22])  # one step apart


@checks.for_each("{}-units", [*ALL, PATHS], "NUM-scale")
def units(port: JudgedPort, operation: str, rng: Generator) -> None:
    _in_other_units(port, operation, rng, 1e20)


@checks.for_each(
    "{}-extreme-scales", [*ALL, PATHS], "NUM-scale", "strict", needs=["float64", "float64-features"]
)
def extreme_scales(port: JudgedPort, operation: str, rng: Generator) -> None:
    _in_other_units(port, operation, rng, 1e200)


def _in_other_units(port: JudgedPort, operation: str, rng: Generator, large: float) -> None:
    tree = boxes(rng, 4, 3, stop=0)
    case = _answerable(
        operation, Explanation(Model("tree", tree), points(rng, 5, 3), points(rng, 7, 3))
    )
    _ask(port, operation, *case)
    with under("NUM-scale"):
        for factor in (large, 1 / large):
            _ask(port, operation, inputs.scaled(case.model, factor), case.X, case.background)
            stretched = Model("tree", tree._replace(threshold=tree.threshold * factor))
            _ask(port, operation, stretched, case.X * factor, case.background * factor)
        raised = tree._replace(value=tree.value + port.standard.roundoff**-0.5)
        _ask(port, operation, Model("tree", raised), case.X, case.background)


STUMP = ladder(np.random.default_rng(0), np.array([0.5]))
READS_COLUMN_2 = STUMP._replace(feature=np.where(STUMP.feature < 0, -1, 2))
VALID = dict.fromkeys(["predict", "model"], Model("tree", STUMP))
# No background row shares the value: in each feature in turn, before a large background.
UNMATCHED: list[dict[str, Any]] = [{"X": [[0, 2]]}]
UNMATCHED += [{"X": [x], "background": np.zeros((1024, 8))} for x in np.eye(8)]
for name in ALL:
    checks.refusals(
        name,
        {**VALID, "X": [[0, 1]], "background": [[0, 1], [1, 1]]},
        *(UNMATCHED if name == CONDITIONAL else []),
        X=[[[0, np.nan]], [[0, np.inf]]],
        background=[[[0, 1], [np.nan, 1]], [[0, 1], [-np.inf, 1]], [[0]], [[0, 1, 2]]],
        model=[Model("tree", READS_COLUMN_2), Model("forest", [])],
    )


@checks.for_each("{}-covers", PATHS, CLAUSES)
def uneven_covers(port: JudgedPort, operation: str, rng: Generator) -> None:
    """Covers are weights of any size, and a leaf may have none."""
    model, X = Model("tree", boxes(rng, 5, 4, stop=0)), points(rng, 37, 4)
    [cover] = _covers(model, points(rng, 4099, 4) ** 3 // 1024**2)
    for factor in (1e-12, 1e12):
        port.judged(operation, model, X, [cover * factor])
    tree = model.content
    for cut in np.flatnonzero((tree.left >= 0) & (tree.left[tree.left] < 0))[::2]:
        cover[tree.left[cut]], cover[tree.right[cut]] = 0, cover[cut]
    port.judged(operation, model, X, [cover])


checks.refusals(
    PATHS,
    {**VALID, "X": [[0]], "covers": [[2, 1, 1]]},
    X=[[[np.nan]]],
    covers=[[[0, 0, 0]], [[1, 2, -1]], [[2, 1, np.nan]], [[2, 1]], [[2, 1, 1]] * 2],
)
