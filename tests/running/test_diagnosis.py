"""A failure shows its input's shape, is cut down to the least size, and leads with its cause."""

from types import SimpleNamespace

import pytest

import qrf_ref
from mutants.combinations import over, special
from qrf_conformance.core.check import Check
from qrf_conformance.running.catalogue import select
from qrf_conformance.running.report_text import explain
from qrf_conformance.running.runner import run_check
from qrf_conformance.running.settings import Settings
from qrf_conformance.transport.port import InProcess


def shown(operations, check_id):
    result = run_check(InProcess(SimpleNamespace(**operations)), *select([check_id]))
    return [" ".join(line.split()) for line in explain(result, result.failure, Settings())]


def test_a_row_index_of_16_bits():
    lines = shown(
        {"grow_tree": lambda X, y, **k: qrf_ref.grow_tree(X[:65_536], y[:65_536], **k)},
        "grow-tree-huge",
    )
    assert lines[0] == "cause it fails with 65,537 rows, and passes with 65,536"
    assert "shape X (65537, 2), y (65537)" in lines
    assert not any("midway" in line for line in lines)


@pytest.mark.parametrize(
    ("operations", "check_id", "cause"),
    [
        (
            {"forest_mean": lambda trees, X: qrf_ref.forest_mean(trees[:100], X)},
            "forest-mean-sizes",
            "fails with 101 trees, and passes with 100",
        ),
        (
            {"predict_booster": lambda b, X: qrf_ref.predict_booster((b[0], b[1][:32]), X)},
            "predict-booster-sizes",
            "fails with 33 trees, and passes with 32",
        ),
        (
            special("forest_quantiles", over("X", 700), X=lambda X: X[::-1]),
            "forest-quantiles-large",
            "fails with 701 queries, and passes with 700",
        ),
        (
            special("permutation_importance", over("y", 10_000), loss=None),
            "permutation-importance-large",
            "fails with 10,001 rows, and passes with 10,000",
        ),
        (
            special("grow_tree", sample_weight=None),
            "grow-tree-sizes",
            "sample_weight seems ignored",
        ),
    ],
)
def test_the_cause_comes_first(operations, check_id, cause):
    assert cause in " ".join(shown(operations, check_id)).partition(" rule ")[0]


def test_a_port_is_not_blamed_for_an_input_that_cutting_made_invalid():
    def port(values, weights, quantiles):
        if len(values) > 300:
            raise ValueError("too long")
        return qrf_ref.weighted_quantile(values, weights, quantiles)

    def body(judged, _):
        judged.weighted_quantile(range(1000), [0] * 999 + [1], 0.5)

    check = Check("last-row-alone", ("QNT-inverse-cdf",), ("weighted_quantile",), body)
    failure = run_check(InProcess(SimpleNamespace(weighted_quantile=port)), check).failure
    assert failure.cause == "it fails with 301 rows, and passes with 300"


def test_a_port_that_dies_on_large_input_is_not_given_up_over_the_search(check, module):
    port = module("if len(values) > 700: os._exit(1)")
    run = check(*port, "--only", "weighted-quantile-large", "weighted-quantile-exact")
    assert [each["cause"] for each in run.failures] == [
        "it fails with 701 rows, and passes with 700"
    ]
    assert "could not run" not in run.text
