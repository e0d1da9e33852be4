"""The quantile judges accept what exact fractions give, and locate anything else."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

from qrf_conformance.core.faults import Fault
from qrf_conformance.core.standard import CORE, STRICT, Standard
from qrf_conformance.exact import quantiles as exact
from qrf_conformance.judges.members import Members
from qrf_conformance.judges.quantiles import (
    assert_leaf_quantiles,
    assert_member_quantiles,
    assert_weighted_quantile,
)

SINGLE = Standard("float32")


def exact_quantiles(leaves, membership, y, bags, reached, levels, combine, method):
    members = [list(map(Fraction, row)) for row in membership.tolist()]
    weights = [
        exact.raw_weights(leaves.tolist(), members, at, combine)
        if bags is None
        else exact.out_of_bag_weights(leaves.tolist(), members, bags, row, combine)
        for row, at in enumerate(reached.T.tolist())
    ]
    targets = list(map(Fraction, y.tolist()))
    return np.array(
        [[exact.forest_quantile(targets, w, q, method) for q in levels] for w in weights], float
    )


@pytest.mark.parametrize("out_of_bag", [False, True])
@pytest.mark.parametrize(
    ("combine", "method"),
    [("average", "inverse_cdf"), ("pooled", "inverse_cdf"), ("pooled", "linear")],
)
def test_judge_accepts_exact_fractions_and_nothing_else(combine, method, out_of_bag):
    rng = np.random.default_rng(0)
    for _ in range(60):
        shape = rng.integers(1, 5), rng.integers(1, 8)
        leaves, membership, bags = (rng.integers(0, end, shape) for end in (2, 3, 2))
        y, levels = (
            rng.integers(-3, 4, shape[1]),
            [Fraction(k, 12) for k in rng.integers(0, 13, 3).tolist()],
        )
        reached = np.where(bags == 0, leaves, -1) if out_of_bag else rng.integers(0, 3, shape)
        answer = exact_quantiles(
            leaves, membership, y, bags if out_of_bag else None, reached, levels, combine, method
        )
        arguments = leaves, y, reached, np.array(levels, float)
        options = {
            "membership": membership,
            "combine": combine,
            "method": method,
            "leave_out": out_of_bag,
        }
        for standard in (CORE, STRICT, SINGLE):
            assert_leaf_quantiles(answer, *arguments, standard=standard, **options)

        row, right = rng.integers(len(answer)), answer.copy()
        answer[row, 1] = np.nan_to_num(right[row, 1]) + rng.choice([-1, 1])
        with pytest.raises(Fault) as caught:
            assert_leaf_quantiles(answer, *arguments, standard=STRICT, **options)
        assert caught.value.where == {"rows": [row], "level": float(levels[1])}
        assert caught.value.expected == pytest.approx(right[row, 1], nan_ok=True)


def test_core_excuses_a_step_only_where_rounding_is_possible():
    assert_weighted_quantile(3, [1, 2, 3], [1, 2, 3], 0.5)
    for weights, standard in (([1, 2, 3], STRICT), ([1, 1, 2], CORE), ([1, 1, 2], SINGLE)):
        with pytest.raises(Fault, match="NUM-steps"):
            assert_weighted_quantile(3, [1, 2, 3], weights, 0.5, standard)


@pytest.mark.parametrize(("answer", "side"), [(1, 1), (2, -1)])
@pytest.mark.parametrize(("standard", "band"), [(CORE, 1e-12), (SINGLE, 6 * 2.0**-24)])
def test_band_is_as_wide_as_the_spec_says(answer, side, standard, band):
    assert_weighted_quantile(answer, [1, 2], [1, 2], 1 / 3 + side * 0.9 * band, standard)
    with pytest.raises(Fault, match="QNT-inverse-cdf"):
        assert_weighted_quantile(answer, [1, 2], [1, 2], 1 / 3 + side * 1.1 * band, standard)


@pytest.mark.parametrize("answer", [[1], [[1, 1]], 1, [1, np.nan], [1, np.inf], None])
def test_wrong_shapes_and_missing_values_are_faults(answer):
    with pytest.raises(Fault):
        assert_weighted_quantile(answer, [1], [1], [0.2, 0.7])


def test_huge_leaves_need_no_table_of_queries_by_rows():
    size = 50_001
    members = Members(np.zeros(size), np.arange(size), np.ones(size))
    tracemalloc.start()
    assert_member_quantiles(np.full(size, size // 2), [members], np.zeros((1, size)), 0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * size
