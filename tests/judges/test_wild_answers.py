"""Every operation's judge calls a wild answer wrong, and neither crashes nor loops on it."""

import numpy as np
import pytest

import qrf_ref
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.standard import CORE
from qrf_conformance.core.trees import Tree
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.transport.port import InProcess
from qrf_conformance.vectors import simplest_call

DAMAGE = {
    "nan": lambda a: a * np.nan if a.dtype.kind == "f" else a - 99,
    "huge": lambda a: a * 0 + (np.inf if a.dtype.kind == "f" else 2**40),
    "longer": lambda a: np.concatenate([a, a]) if a.ndim else a - 99,
    "empty": lambda a: a[:0] if a.ndim else a - 99,
}


def damaged(value, damage):
    """The value with all its numbers damaged. A tree's links go round in a circle instead."""
    if isinstance(value, Tree) and damage is DAMAGE["nan"]:
        zeros = np.zeros_like(value.left)
        return value._replace(feature=zeros, left=zeros, right=zeros)
    if isinstance(value, list | tuple):
        return getattr(value, "_make", list)(damaged(item, damage) for item in value)
    array = np.asarray(value)
    if array.dtype.kind not in "fi":
        return value
    return damage(array) if array.ndim else damage(array).item()


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", [name for name in all_operations() if name != "fit_model"])
def test_a_wild_answer_is_a_fault(name, damage):
    operation, arguments = all_operations()[name], simplest_call(name)
    answer = InProcess(qrf_ref).call(operation, arguments)
    operation.assess(answer, arguments, CORE)
    with np.errstate(all="ignore"), pytest.raises(Fault):
        operation.assess(damaged(answer, DAMAGE[damage]), arguments, CORE)
