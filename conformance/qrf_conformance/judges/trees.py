"""Judge where given trees send a row, and what they predict."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core.assertions import assert_near, numbers_of
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.kinds import INDICES, MATRIX, TREE, VECTOR
from qrf_conformance.core.operation import operation
from qrf_conformance.core.standard import CORE, Standard
from qrf_conformance.core.tables import Sparse
from qrf_conformance.core.trees import (
    SPEC_ROUTING,
    Routing,
    assert_structure,
    leaves_of,
    tree_predictions,
)


def assert_routing(
    answer: Any, trees: Sequence[Any], X: ArrayLike | Sparse, routing: Routing = SPEC_ROUTING
) -> None:
    """`answer`, (trees, rows), is the index of the leaf that each row reaches (CART-routing)."""
    nodes = assert_structure(trees, routing.read(X).shape[1])
    expected = leaves_of(nodes, X, routing) - nodes.roots[:, None]
    try:
        assert_near(answer, expected, 0, "the leaf", "CART-routing", "tree", "rows")
    except Fault as fault:
        if fault.where:
            fault.where["node"] = int(fault.expected)
        raise


@operation("apply_tree", {"tree": TREE, "X": MATRIX}, INDICES)
def assert_apply_tree(answer: Any, tree: Any, X: ArrayLike, standard: Standard = CORE) -> None:
    """Judge `apply_tree`. Comparisons do not round, so the answer is exact at any standard."""
    leaves = numbers_of(answer, (len(SPEC_ROUTING.read(X)),), "the answer", "CART-routing")
    assert_routing([leaves], [tree], X)


@operation("predict_tree", {"tree": TREE, "X": MATRIX}, VECTOR)
def assert_predict_tree(answer: Any, tree: Any, X: ArrayLike, standard: Standard = CORE) -> None:
    """Judge `predict_tree`: the stored value of each row's leaf."""
    expected = tree_predictions([tree], X)[0]
    tolerance = standard.roundoff * np.abs(expected)
    assert_near(answer, expected, tolerance, "the prediction", "CART-prediction", "rows")
