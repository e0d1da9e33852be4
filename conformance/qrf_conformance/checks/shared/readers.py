"""The checks of every operation that sends rows down given trees."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.random import Generator

from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.checks.shared.growers import refusing
from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.check import Body
from qrf_conformance.core.trees import Tree
from qrf_conformance.strategies import tree_shapes as shapes
from qrf_conformance.strategies.tree_shapes import Case
from qrf_conformance.transport.judged import JudgedPort, under

Reader = Callable[[JudgedPort, list[Tree], Floats, float], object]
"""Calls an operation on trees and rows; any targets of its own are of about the given size."""


def _invalid() -> Iterator[Case]:
    def tree(*columns: Sequence[float]) -> list[Tree]:
        return [Tree(*map(np.array, columns))]

    X, zeros, cut = np.array([[0.0], [1.0]]), [0.0] * 3, [0, -1, -1]
    left, right = [1, -1, -1], [2, -1, -1]
    for bad in (np.nan, np.inf):
        yield tree(cut, zeros, left, right, zeros), np.array([[0], [bad]])
        yield tree(cut, [bad, 0, 0], left, right, zeros), X
        yield tree(cut, zeros, left, right, [0, bad, 0]), X
    yield tree([1, -1, -1], zeros, left, right, zeros), X  # a feature that X lacks
    yield tree(cut, zeros, left, [3, -1, -1], zeros), X
    yield tree(cut, zeros, left, [-1, -1, -1], zeros), X
    yield tree(cut, zeros, left, left, zeros), X
    yield tree(cut, zeros, left, right, zeros[:2]), X
    yield tree([], [], [], [], []), X


def reading_checks(checks: Checks, operation: str, clause: str, read: Reader) -> None:
    """Declare thresholds, large inputs, scales and refusals for one operation."""

    def on(make: Callable[[Generator], Iterable[Case]]) -> Body:
        def body(port: JudgedPort, rng: Generator) -> None:
            for trees, X in make(rng):
                read(port, trees, X, 1)

        return body

    def thresholds(port: JudgedPort, rng: Generator) -> None:
        # A fault that rows away from every threshold show is not the routing's.
        read(port, [shapes.boxes(rng, 3, 2)] * 2, shapes.points(rng, 20, 2) + 0.5, 1)
        with under("CART-routing"):
            on(shapes.on_thresholds)(port, rng)

    def scales(port: JudgedPort, rng: Generator) -> None:
        trees, X = [shapes.boxes(rng, 3, 2) for _ in range(3)], shapes.points(rng, 20, 2)
        read(port, trees, X, 1)
        largest = (1e9, 1e25, 1e20, 1e200)[2 * port.standard.double + port.standard.strict]
        with under("NUM-scale"):
            for unit in (largest, 1 / largest):
                read(port, [tree._replace(value=tree.value * unit) for tree in trees], X, unit)

    def refusals(port: JudgedPort, _: Generator) -> None:
        for trees, X in _invalid():
            read(refusing(port), trees, X, 1)

    add = checks.add
    add("{}-thresholds", operation, ["CART-routing", clause])(thresholds)
    add("{}-sizes", operation, clause)(on(shapes.of_every_size))
    add("{}-large-together", operation, clause)(on(shapes.large_together))
    add("{}-units", operation, "NUM-scale")(scales)
    add("{}-very-deep", operation, clause, "strict")(on(lambda rng: [shapes.deep(rng, 1500)]))
    add("{}-extremes", operation, "NUM-scale", "strict")(scales)
    add("{}-refusals", operation, "NUM-refusal", "strict")(refusals)
