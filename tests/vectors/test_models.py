"""The examples of `fit_model` are what a plain trainer finds in exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

from mutants._trainer import library
from qrf_conformance.core.clauses import CHAPTERS
from qrf_conformance.core.kinds import plain
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.vectors import load_vectors

VECTORS = [v for chapter in CHAPTERS for v in load_vectors(chapter) if v["op"] == "fit_model"]
DRAWN = {"bag_size", "row_fraction", "max_features"}


@pytest.mark.parametrize(
    "vector", [pytest.param(v, id=v["id"]) for v in VECTORS if not DRAWN & set(v["args"])]
)
def test_example_is_exact(vector):
    arguments, expect = all_operations()["fit_model"].read(vector["args"]), vector["expect"]
    arguments |= {key: Fraction(value) for key, value in arguments.items() if type(value) is float}
    if arguments.get("loss") != "poisson":
        arguments["y"] = np.array([*map(Fraction, arguments["y"])])
    found = library(*["less-than"] * ("conventions" in expect))(**arguments)
    assert found.get("base") == expect.get("base")
    assert plain(found.get("bin_edges")) == expect.get("bin_edges")
    [tree], [shown] = found["trees"], expect["trees"]
    assert tree["value"] == shown["value"]
    assert {key: plain(tree[key]) for key in shown if key != "value"} == {
        key: shown[key] for key in shown if key != "value"
    }
    predictions = found["answers"]["predictions"].tolist()
    assert predictions == pytest.approx(expect["answers"]["predictions"], rel=1e-15)
