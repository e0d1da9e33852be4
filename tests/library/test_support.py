"""The helpers' shortcuts and guards, on inputs that the conformance suite does not bring."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import qrf_ref
from qrf_conformance.running.catalogue import select
from qrf_conformance.running.runner import run_check
from qrf_conformance.transport.port import InProcess
from qrf_ref.support import arithmetic, members
from qrf_ref.support.blocks import Blocks

LEAF = qrf_ref.Tree([-1], [0], [-1], [-1], [0])


def always_search_by_blocks(monkeypatch, count):
    monkeypatch.setattr(members, "CROWDED", 0)
    monkeypatch.setattr(
        members,
        "quickest_blocks",
        lambda filled, leaves, _: Blocks(filled, count) if len(leaves) else None,
    )


@pytest.mark.filterwarnings("error")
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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sign", [1, -1])
def test_means_and_interpolation_span_the_whole_range_of_a_float(sign):
    huge, tiny = sign * 2.0**1023, sign * 2.0**-1000
    assert arithmetic.mean(np.array([huge, huge, huge, tiny])) == 0.75 * huge
    low, high = np.sort([[huge], [tiny]], axis=0)
    assert arithmetic.between(low, high, np.array([0.5])) == huge / 2
    assert arithmetic.between(low, high, np.array([0.0])) == low


@pytest.mark.filterwarnings("error")
def test_a_gain_too_large_for_a_float_is_infinite_without_a_warning():
    assert qrf_ref.cut_gains([0, 1], [0, 1e300]).gain.tolist() == [np.inf]
    largest = np.finfo(float).max
    for weight in np.random.default_rng(0).random((20, 4)):
        cuts = qrf_ref.cut_gains(range(4), [largest] * 4, sample_weight=weight)
        assert_array_equal([cuts.left_value, cuts.right_value], largest)


def test_leaving_out_a_row_that_is_heavier_by_one_digit_keeps_the_other():
    membership = [[1, np.nextafter(1, 2)]]
    found = qrf_ref.out_of_bag_quantiles(
        [LEAF], [0, 1], [5, 7], [[0, 0]], 0.5, membership=membership
    )
    assert_array_equal(found, [7, 5])


@pytest.mark.parametrize(("membership", "expected"), [([1, 1, 0], 1), ([0], np.nan)])
def test_level_one_is_the_greatest_member(membership, expected):
    rows = range(len(membership))
    found = qrf_ref.forest_quantiles([LEAF], rows, rows, [0], 1, membership=[membership])
    assert_array_equal(found, [expected])


def test_huge_bag_counts_do_not_swamp_a_row_drawn_once():
    X, y = np.arange(5), [0, 0, 0, 0, 1]
    (tree,) = qrf_ref.grow_forest(X, y, [[2**52] * 4 + [1]], max_depth=1)
    assert tree.threshold[0] == 3.5


def test_the_search_by_blocks_conforms(monkeypatch):
    always_search_by_blocks(monkeypatch, 5)
    checks = select(["forest_quantiles", "out_of_bag_quantiles"])
    results = [run_check(InProcess(qrf_ref), check, shrink=False) for check in checks]
    assert results
    assert [result.check.id for result in results if result.status != "passed"] == []
