"""The options of quantile-forest's `predict`, each against the members that its leaves store."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from qrf_conformance.auditing.member_stages import snapped
from qrf_conformance.core.arrays import Floats, Indices
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.check import Check, Level
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.standard import CORE
from qrf_conformance.judges.members import Distributions, Members
from qrf_conformance.judges.quantiles import assert_member_quantiles
from qrf_conformance.libraries import bundle_of
from qrf_conformance.libraries.common.library import attempt, library_check
from qrf_conformance.libraries.common.model_checks import assert_audit, fit
from qrf_conformance.libraries.quantile_forest import FAMILIES
from qrf_conformance.strategies.scenarios import Data, smooth, zero_weights

FAMILY = FAMILIES["all-members"]
SIXTEENTHS = (np.arange(1, 16) / 16).tolist()  # these land on steps without rounding
OFF_STEPS = (np.arange(1, 10) / np.pi**2).tolist()
LEVELS = [0.5, 1.0, 0.0, 0.9, 0.5, 0.05, *SIXTEENTHS]
METHODS = ["lower", "higher", "midpoint", "nearest"]
ROUNDING = 1e-9
ROUTES = [{"weighted_quantile": True}, {"weighted_quantile": False}]


class Fitted(NamedTuple):
    """A forest, what it stores, and the leaf of each training row: (trees, rows)."""

    model: Any
    data: Data
    members: list[Members]
    leaves: Indices
    bags: Any

    def ask(self, levels: Any = LEVELS, **options: Any) -> Any:
        return attempt(self.model.predict, self.data.X, levels, **options)

    def values(self, tree: int, row: int) -> Floats:
        leaf, value, _ = map(np.asarray, self.members[tree])
        return np.asarray(value[leaf == self.leaves[tree, row]])

    def each_row(self, summary: Callable[[list[Floats]], Any]) -> Floats:
        """A summary, for each row, of the values in each of its leaves."""
        trees, rows = map(range, self.leaves.shape)
        return np.array([summary([self.values(tree, row) for tree in trees]) for row in rows])


def _forests(rng: Generator, sizes: tuple[Any, ...] = (1, 3, 0.1, None)) -> Iterator[Fitted]:
    for size in sizes:
        for trees in (1, 5):
            data = smooth(rng, 60, 2)
            model = fit(FAMILY, data, trees=trees, leaf=2, max_samples_leaf=size)
            bundle = bundle_of(model, *data)
            stored = [Members(m.node, m.value, np.ones(len(m.node))) for m in bundle.members or []]
            yield Fitted(model, data, stored, model.apply(data.X).T, bundle.bags)


def _assert_pooled(forest: Fitted, answer: Any, leaves: Any, options: dict[str, Any]) -> None:
    try:
        rounded = snapped(answer, forest.data.y, CORE)
        assert_member_quantiles(
            rounded, forest.members, leaves, LEVELS, combine="pooled", method="linear"
        )
    except Fault as fault:
        fault.where |= {"max_samples_leaf": forest.model.max_samples_leaf, **options}
        raise


def _assert_close(answer: Any, expected: Floats, options: dict[str, Any], clause: str) -> None:
    settings = ", ".join(f"{key}={value!r}" for key, value in options.items())
    assert_near(answer, expected, ROUNDING, f"with {settings}, the answer", clause, "rows", "level")


def _levels(rng: Generator) -> None:
    for forest in _forests(rng):
        for route in ROUTES:
            _assert_pooled(forest, forest.ask(**route), forest.leaves, route)
            one_by_one = np.column_stack([forest.ask(level, **route) for level in LEVELS])
            _assert_pooled(forest, one_by_one, forest.leaves, route)


def _interpolation(methods: list[Any], levels: list[float], rng: Generator) -> None:
    """The documentation defines each method as NumPy does."""
    for forest, method in product(_forests(rng), methods):
        expected = forest.each_row(partial(_pooled_quantiles, levels, method))
        for route in ROUTES:
            options = {"interpolation": method, **route}
            _assert_close(forest.ask(levels, **options), expected, options, "QNT-pooled")


def _pooled_quantiles(levels: list[float], method: Any, leaves: list[Floats]) -> Any:
    return np.quantile(np.concatenate(leaves), levels, method=method)


def _leaf_by_leaf(rng: Generator, sizes: tuple[Any, ...] = (3, None)) -> None:
    for forest in _forests(rng, sizes):
        expected = forest.each_row(
            lambda leaves: np.mean([np.quantile(v, LEVELS) for v in leaves], 0)
        )
        for route in ROUTES:
            options = {"aggregate_leaves_first": False, **route}
            _assert_close(forest.ask(**options), expected, options, "QNT-linear")


def _means(rng: Generator) -> None:
    for forest in _forests(rng):
        pooled = forest.each_row(lambda leaves: np.concatenate(leaves).mean())
        averaged = forest.each_row(lambda leaves: np.mean([values.mean() for values in leaves]))
        for options, expected, clause in (
            *((route, pooled, "QNT-pooled") for route in ROUTES),
            ({"weighted_leaves": True}, averaged, "QNT-average"),
            ({"aggregate_leaves_first": False}, averaged, "QNT-average"),
        ):
            _assert_close(forest.ask("mean", **options), expected, options, clause)


def _weighted_leaves_ends(rng: Generator) -> None:
    """Whatever the formula between them, levels 0 and 1 are the least and greatest member."""
    for forest in _forests(rng, (3, None)):
        ends = forest.each_row(partial(_pooled_quantiles, [0.0, 1.0], "linear"))
        options = {"weighted_leaves": True}
        _assert_close(forest.ask([0.0, 1.0], **options), ends, options, "QNT-end-levels")


def _weighted_leaves_inside(rng: Generator) -> None:
    """Its formula counts N members as N - 1 steps, which moves a level by less than 2/N."""
    for forest in _forests(rng, (3, None)):
        averaged = Distributions(forest.members, forest.leaves, "average")
        answer = snapped(forest.ask(weighted_leaves=True), forest.data.y, CORE)
        slack = 2 / averaged.count[:, None]
        below, through = averaged.probe(answer, "left"), averaged.probe(answer, "right")
        low = averaged.probe(below.after, "right").share < np.array(LEVELS) - slack
        high = averaged.probe(through.before, "left").share > np.array(LEVELS) + slack
        crossing = np.diff(answer[:, np.argsort(LEVELS)], axis=1) < -ROUNDING
        for wrong, clause, text in (
            (low | high | np.isnan(answer), "QNT-average", "is far from the averaged leaves'"),
            (crossing, "QNT-levels", "falls as the level rises"),
        ):
            if wrong.any():
                rows = np.flatnonzero(wrong.any(axis=1)).tolist()
                raise Fault(clause, f"with weighted_leaves=True, a quantile {text}", rows=rows)


def _only_members(rng: Generator) -> None:
    """Without interpolation, a quantile is the target of a row in one of the query's leaves."""
    for forest in _forests(rng, (3, None)):
        pooled = Distributions(forest.members, forest.leaves, "pooled")
        for method in ("lower", "higher", "nearest"):
            answer = forest.ask(interpolation=method, weighted_leaves=True)
            options = {"interpolation": method, "weighted_leaves": True}
            _assert_close(answer, pooled.probe(answer, "left").after, options, "QNT-membership")


def _out_of_bag(rng: Generator) -> None:
    for forest in _forests(rng):
        X, unseen = forest.data.X, np.where(forest.bags == 0, forest.leaves, -1)
        chosen = rng.permutation(len(X))[:20]
        for route in ROUTES:
            options: dict[str, Any] = {"oob_score": True, **route}
            _assert_pooled(forest, forest.ask(**options), unseen, options)
            for rows in (chosen, chosen[:1]):
                answer = attempt(forest.model.predict, X[rows], LEVELS, indices=rows, **options)
                _assert_pooled(forest, answer, unseen[:, rows], {**options, "indices": rows})
            as_new = forest.ask(indices=np.full(len(X), -1), **options)
            _assert_pooled(forest, as_new, forest.leaves, {**options, "indices": -1})


def _out_of_bag_means(rng: Generator) -> None:
    for forest in _forests(rng):
        alone = (forest.bags > 0).all(axis=0)
        for route in (*ROUTES, {"weighted_leaves": True}, {"aggregate_leaves_first": False}):
            options = {"oob_score": True, **route}
            answer = forest.ask("mean", **options)[alone]
            _assert_close(answer, np.full(len(answer), np.nan), options, "QNT-out-of-bag")


def _duplicates(rng: Generator) -> None:
    """A row is out of bag only if all the rows declared the same as it are."""
    for forest in _forests(rng):
        groups = rng.permutation(len(forest.data.y))[:30].reshape(-1, 3)
        drawn = forest.bags > 0
        drawn[:, groups] = drawn[:, groups].any(axis=2, keepdims=True)
        options = {"oob_score": True, "duplicates": groups.tolist()}
        _assert_pooled(forest, forest.ask(**options), np.where(drawn, -1, forest.leaves), options)


def _several_targets(rng: Generator) -> None:
    """A second target that is -2 times the first leaves the trees as they were."""
    for bootstrap, weight in ((True, None), (False, None), (False, np.ones(60))):
        X, y, _ = smooth(rng, 60, 1)
        settings = {"leaf": 4, "bootstrap": bootstrap}
        alone = fit(FAMILY, Data(X, y, weight), **settings).predict(X, LEVELS)
        both = fit(FAMILY, Data(X, np.column_stack([y, -2 * y]), weight), **settings)
        mirrored = attempt(both.predict, X, [1 - level for level in LEVELS])[:, 1] / -2
        for answer in (attempt(both.predict, X, LEVELS)[:, 0], mirrored):
            _assert_close(answer, alone, {"outputs": 2, **settings}, "QNT-membership")


def _weights_reach_quantiles(rng: Generator) -> None:
    X, y, _ = smooth(rng, 40, 1)
    weight, settings = rng.integers(1, 9, len(y)), {"depth": 1, "bootstrap": False}
    weighted = fit(FAMILY, Data(X, y, weight), **settings)
    repeated = fit(FAMILY, Data(X.repeat(weight, axis=0), y.repeat(weight)), **settings)
    options = {"bootstrap": False, "sample_weight": "whole numbers, against repeated rows"}
    expected = repeated.predict(X, LEVELS)
    _assert_close(weighted.predict(X, LEVELS), expected, options, "QNT-membership")


def _zero_weights_without_bags(rng: Generator) -> None:
    for size in (1, 3, None):
        data = smooth(rng, 60, 2)._replace(weight=zero_weights(rng, 60))
        model = fit(FAMILY, data, leaf=3, bootstrap=False, max_samples_leaf=size)
        assert_audit(model, data, "weights of 0 and 1 with bootstrap=False")


def _draws_vary(rng: Generator) -> None:
    """Trees that are alike still draw their members afresh, so together they show the leaf.

    Fair draws miss a row with a chance under 1e-15.
    """
    data = smooth(rng, 16, 1)
    model = fit(FAMILY, data, trees=600, leaf=16, bootstrap=False, max_samples_leaf=1)
    kept = {tree.value[0] for tree in bundle_of(model, *data).members or []}
    if missed := [row for row, value in enumerate(data.y) if value not in kept]:
        raise Fault("QNT-membership", "600 draws from one leaf never chose some rows", rows=missed)


def _monotone(options: dict[str, bool], rng: Generator) -> None:
    model = fit(FAMILY, smooth(rng, 200, 1), trees=5, max_samples_leaf=1, monotonic_cst=[1])
    rising = attempt(model.predict, np.linspace(-3, 3, 200)[:, None], SIXTEENTHS, **options)
    if (fall := -np.diff(rising, axis=0).min()) > ROUNDING:
        message = f"with {options}, a quantile falls as the constrained feature rises"
        raise Fault("MON-kept", message, expected=0, actual=fall)


OPTIONS: dict[str, tuple[Callable[[Generator], None], str, Level]] = {
    "levels": (_levels, "QNT-levels", "core"),
    "interpolation": (partial(_interpolation, METHODS, OFF_STEPS), "QNT-pooled", "core"),
    "interpolation-ends": (partial(_interpolation, METHODS, [0.0, 1.0]), "QNT-pooled", "core"),
    # Midway between two values either is nearest, so that method is left out.
    "interpolation-steps": (
        partial(_interpolation, METHODS[:3], SIXTEENTHS),
        "NUM-steps",
        "strict",
    ),
    "leaf-by-leaf": (_leaf_by_leaf, "QNT-linear", "core"),
    "leaf-by-leaf-one-member": (partial(_leaf_by_leaf, sizes=(1,)), "QNT-linear", "core"),
    "means": (_means, "QNT-average", "core"),
    "weighted-leaves-ends": (_weighted_leaves_ends, "QNT-end-levels", "core"),
    "weighted-leaves-inside": (_weighted_leaves_inside, "QNT-average", "core"),
    "weighted-leaves-members": (_only_members, "QNT-membership", "core"),
    "out-of-bag": (_out_of_bag, "QNT-out-of-bag", "core"),
    "out-of-bag-means": (_out_of_bag_means, "QNT-out-of-bag", "core"),
    "duplicates": (_duplicates, "QNT-out-of-bag", "core"),
    "several-targets": (_several_targets, "QNT-membership", "core"),
    "weights-reach-quantiles": (_weights_reach_quantiles, "QNT-membership", "core"),
    "zero-weights-without-bags": (_zero_weights_without_bags, "QNT-membership", "core"),
    "monotone": (partial(_monotone, {"weighted_quantile": False}), "MON-kept", "core"),
    "monotone-weighted-leaves": (partial(_monotone, {"weighted_leaves": True}), "MON-kept", "core"),
    "draws-vary": (_draws_vary, "QNT-membership", "core"),
}


def checks() -> Iterator[Check]:
    for name, (body, clause, level) in OPTIONS.items():
        yield library_check("options", name, clause, body, level)
