"""Models and rows to explain, for permutation importance and Shapley values."""

from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator

from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.models import Model, polynomial
from qrf_conformance.core.trees import Booster
from qrf_conformance.strategies.trees import FEATURES, TARGETS, grids, trees

COEFFICIENTS = st.sampled_from([1.0, 2.0, -1.0, 0.5, -3.0])


class Shuffle(NamedTuple):
    """The arguments of `permutation_importance`."""

    predict: Model
    X: Floats
    y: Floats
    permutations: Any = None
    groups: list[list[int]] | None = None
    dates: Any = None
    loss: str | None = None


class Explanation(NamedTuple):
    """The arguments of the three Shapley operations."""

    model: Model
    X: Floats
    background: Floats


def polynomials(n_features: int) -> st.SearchStrategy[Model]:
    """Sums of products of up to three columns."""
    term = st.tuples(COEFFICIENTS, st.lists(st.integers(0, n_features - 1), max_size=3))
    return st.lists(term, min_size=1, max_size=3).map(lambda terms: polynomial(*terms))


@st.composite
def tree_models(draw: st.DrawFn, n_features: int) -> Model:
    """A tree, a forest or a booster. A path may cut one feature twice, even to no effect."""
    kind = draw(st.sampled_from(["tree", "forest", "booster"]))
    if kind == "tree":
        return Model(kind, draw(trees(n_features)))
    some = draw(st.lists(trees(n_features, max_cuts=3), min_size=1, max_size=2))
    return Model(kind, some if kind == "forest" else Booster(draw(TARGETS), some))


@st.composite
def shuffles(draw: st.DrawFn) -> Shuffle:
    """A model, rows, and permutations that stay inside their date."""
    n_rows, n_features = draw(st.integers(2, 5)), draw(st.integers(1, 3))
    dates = draw(st.none() | st.lists(st.integers(0, 1), min_size=n_rows, max_size=n_rows))
    orders = np.array(draw(st.lists(st.permutations(range(n_rows)), min_size=1, max_size=2)))
    group = st.lists(st.integers(0, n_features - 1), min_size=1, unique=True)
    return Shuffle(
        draw(polynomials(n_features)),
        draw(grids(FEATURES, n_rows, n_features)),
        draw(grids(TARGETS, n_rows)),
        orders if dates is None else within_dates(orders, np.array(dates)),
        draw(st.none() | st.lists(group, min_size=1, max_size=2)),
        dates,
        draw(st.sampled_from([None, "mae", "mse"])),
    )


@st.composite
def explanations(draw: st.DrawFn, *, trees_only: bool = False) -> Explanation:
    """A model of up to four features, rows to explain and a background."""
    n_features = draw(st.integers(1, 4))
    models = tree_models(n_features)
    return Explanation(
        draw(models if trees_only else polynomials(n_features) | models),
        draw(grids(FEATURES, draw(st.integers(1, 2)), n_features)),
        draw(grids(FEATURES, draw(st.integers(1, 3)), n_features)),
    )


def within_dates(orders: Any, dates: Any) -> Any:
    """Permutations that keep each row in its date, made from any (repeats, rows) permutations."""
    permutations = np.empty_like(orders)
    by_date = dates[orders].argsort(axis=1, kind="stable")
    permutations[:, dates.argsort(kind="stable")] = np.take_along_axis(orders, by_date, axis=1)
    return permutations


def interactions(rng: Generator, n_features: int) -> Model:
    """A constant, main effects, and products of two, three and all the features."""
    sizes = [0, 1, 2, 3, n_features // 2 + 1, n_features]
    return polynomial(
        *((rng.uniform(1, 2), rng.permutation(n_features)[:k].tolist()) for k in sizes)
    )


def near_one(rng: Generator, n_rows: int, n_features: int) -> Floats:
    """Full-precision values of either sign whose products neither vanish nor explode."""
    shape = (n_rows, n_features)
    return np.asarray(rng.uniform(0.7, 1.4, shape) * rng.choice([-1, 1, 1], shape))


def scaled(model: Model, factor: float) -> Model:
    """A polynomial or a single tree, with its predictions multiplied by a factor."""
    if model.kind == "tree":
        return Model("tree", model.content._replace(value=model.content.value * factor))
    return polynomial(
        *((factor * coefficient, features) for coefficient, features in model.content)
    )
