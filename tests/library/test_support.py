"""The helpers' shortcuts give the answers of the plain route, on inputs too small to take them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import qrf_ref
from qrf_conformance.running.catalogue import select
from qrf_conformance.running.runner import run_checks
from qrf_conformance.transport.port import InProcess
from qrf_ref.support import members
from qrf_ref.support.blocks import Blocks

LEAF = qrf_ref.Tree([-1], [0], [-1], [-1], [0])


def always_search_by_blocks(monkeypatch, count):
    monkeypatch.setattr(members, "CROWDED", 0)
    monkeypatch.setattr(
        members,
        "quickest_blocks",
        lambda filled, leaves, _: Blocks(filled, count) if len(leaves) else None,
    )


def test_the_search_by_blocks_conforms(monkeypatch):
    always_search_by_blocks(monkeypatch, 5)
    checks = select(["forest_quantiles", "out_of_bag_quantiles"])
    results = list(run_checks(InProcess(qrf_ref), checks, shrink=False))
    assert results
    assert [result.check.id for result in results if result.status != "passed"] == []


@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_leaving_out_a_heavy_row_does_not_lose_its_light_neighbours(monkeypatch, count):
    always_search_by_blocks(monkeypatch, count)
    membership = [[1e-40, 1e-40, 1, 1e-40, 1e-40, 0]]
    found = qrf_ref.out_of_bag_quantiles(
        [LEAF], range(6), range(6), [[0] * 6], [0, 0.3, 0.5, 0.6, 1], membership=membership
    )
    assert_array_equal(found[2], [0, 1, 1, 3, 4])


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_large_leaves_give_the_quantiles_of_their_weights(ties, weighted):
    rng = np.random.default_rng(0)
    X, weight = rng.random((1500, 3)), rng.integers(0, 4, 1500) if weighted else None
    y = np.maximum(X.sum(axis=1) + rng.normal(size=1500), 2 if ties else -9)
    forest = qrf_ref.QuantileRegressionForest(6, 3, max_features=1, random_state=0).fit(
        X, y, weight
    )
    levels = [0, 0.123, 0.777, 0.951, 1]
    order = y.argsort()
    share = forest.weights(X[:300])[:, order].cumsum(axis=1)
    reached = [
        (line >= max(level * line[-1], 1e-99)).argmax() for line in share for level in levels
    ]
    assert_array_equal(forest.predict(X[:300], levels).ravel(), y[order][reached])
