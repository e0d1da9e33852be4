"""A model whose terms cancel rounds differently in each port. The exact answer must still pass."""

import pytest

from qrf_conformance.core.faults import Fault
from qrf_conformance.core.models import polynomial
from qrf_conformance.judges.permutation import assert_permutation_importance
from qrf_conformance.judges.shapley import assert_conditional_shapley_values, assert_shapley_values

# Exactly 0.1·x, but added up in this order the 0.1·x loses 20 bits.
MODEL = polynomial((1e5, []), (0.1, [0]), (-1e5, []))


def test_the_exact_loss_passes_and_a_wrong_one_fails():
    def judge(rise):
        answer = {"baseline": 0.0, "importances": [[rise]]}
        assert_permutation_importance(
            answer, MODEL, [[0], [1]], [0, 0.1], permutations=[[1, 0]], loss="mae"
        )

    judge(0.1)
    with pytest.raises(Fault, match="PRM-"):
        judge(0.1 + 1e-7)


@pytest.mark.parametrize("judge", [assert_shapley_values, assert_conditional_shapley_values])
def test_the_exact_shapley_value_passes_and_a_wrong_one_fails(judge):
    judge([[0.1]], MODEL, [[1]], [[0]])
    with pytest.raises(Fault, match="SHP-"):
        judge([[0.1 + 1e-7]], MODEL, [[1]], [[0]])
