"""The protocol's readers forgive what JSON writers do, and survive anything else."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qrf_ref
from qrf_conformance.core import kinds
from qrf_conformance.core.faults import PortError
from qrf_conformance.transport import protocol
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.transport.port import InProcess
from qrf_conformance.vectors import simplest_call
from qrf_conformance.vectors.printed import agrees

fuzz = settings(max_examples=400, derandomize=True, database=None, deadline=None)
WORDS = ["NaN", "Infinity", "2020-01-01", "id", "result", "error", "protocol", "operations"]
WORDS += ["count", "fraction", "tree", "forest", "polynomial", *kinds.TREE.fields]
ATOMS = (
    st.none() | st.booleans() | st.integers(-2, 5) | st.sampled_from([*WORDS, 10**400, 0.5, 1e308])
)
JSON = st.recursive(
    ATOMS,
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=10,
)
LINES = st.binary(max_size=20) | JSON.map(lambda value: json.dumps(value).encode())
OPERATIONS = st.sampled_from(list(all_operations().values()))
REFERENCE = InProcess(qrf_ref)


@fuzz
@given(LINES)
def test_any_line_is_read_or_called_malformed(line):
    with suppress(PortError):
        assert protocol.read_hello(line).precision in ("float64", "float32")
    with suppress(PortError):
        assert protocol.read_reply(line, 1)["id"] is not None
    assert "error" in json.loads(protocol.answer(line, REFERENCE))


@fuzz
@given(OPERATIONS, JSON)
def test_any_result_is_read_or_called_malformed(operation, result):
    arguments = simplest_call(operation.name)
    kind = operation.result_kind(arguments)
    with suppress(PortError):
        answer = protocol.read_answer({"result": result}, operation, arguments)
        assert kinds.identical(kind.read(kind.write(answer), "again", loose=True), answer)


@fuzz
@given(OPERATIONS, JSON, st.data())
def test_serve_answers_or_refuses_any_argument(operation, value, data):
    arguments = operation.write(simplest_call(operation.name))
    arguments[data.draw(st.sampled_from(list(operation.kinds)))] = value
    line = protocol.encode({"id": 1, "op": operation.name, "args": arguments})
    reply = json.loads(protocol.answer(line, REFERENCE))
    assert set(reply) in ({"id", "result"}, {"id", "error"}), reply


@pytest.mark.parametrize("depth", [100, 900, 100_000])
def test_deep_nesting(depth):
    nest = "[" * depth + "]" * depth
    operation = all_operations()["weighted_quantile"]
    with pytest.raises(PortError):
        protocol.read_answer(
            protocol.read_reply(f'{{"id": 1, "result": {nest}}}'.encode(), 1),
            operation,
            simplest_call(operation.name),
        )
    assert "error" in json.loads(protocol.answer(f'{{"op": {nest}}}'.encode(), REFERENCE))


@pytest.mark.parametrize(
    ("kind", "sent", "meant"),
    [
        (kinds.INDICES, [1.0, 2], [1, 2]),
        (kinds.VECTOR, 3, [3.0]),
        (kinds.MATRIX, 3, [[3.0]]),
        (kinds.NUMBER, [3], 3.0),
        (kinds.VECTOR, [None, "-Inf", "Infinity", 0.1], ["NaN", "-Infinity", "Infinity", 0.1]),
        (kinds.COUNT_OR_FRACTION, {"fraction": 1}, {"fraction": 1.0}),
    ],
)
def test_forgiven(kind, sent, meant):
    assert repr(kind.write(kind.read(sent, "it", loose=True))) == repr(meant)


@pytest.mark.parametrize(
    ("kind", "sent"),
    [
        (kinds.INDICES, [1.5]),
        (kinds.INDICES, ["NaN"]),
        (kinds.VECTOR, ["1"]),
        (kinds.MATRIX, [[1], [1, 2]]),
        (kinds.NUMBER, [1, 2]),
        (kinds.COUNT_OR_FRACTION, 1),
        (kinds.TREE, {"feature": [-1]}),
    ],
)
def test_not_forgiven(kind, sent):
    with pytest.raises(kinds.Unreadable, match="it must be"):
        kind.read(sent, "it", loose=True)


def test_lines_as_r_and_powershell_write_them():
    line = b'\xef\xbb\xbf{"protocol": [1], "operations": "boost", "precision": ["float32"]}\r\n'
    assert protocol.read_hello(line) == ({"boost"}, "float32", set())
    assert protocol.read_reply(b'{"id": [1.0], "result": 2}\r\n', 1)["result"] == 2


@pytest.mark.parametrize(
    ("number", "text", "expected"),
    [
        (7.1434, "7.143", True),
        (7.1436, "7.143", False),
        (0.3487, "35%", True),
        (0.344, "35%", False),
        (3.46e-4, "3.4e-4", False),
        (0.3333, "1/3", False),
        (np.nan, "0", False),
        ([1.0], "1", False),
    ],
)
def test_a_printed_figure_holds_to_half_its_last_digit(number, text, expected):
    assert agrees(number, text, 1e-10, as_printed=True) == expected


def test_precision_declared_apart():
    def hello(precision):
        return protocol.encode({"protocol": 1, "operations": [], "precision": precision})

    apart = {"features": "float32", "sums": "float64"}
    assert protocol.read_hello(hello(apart)).precision == apart
    assert protocol.read_hello(hello({k: [v] for k, v in apart.items()})).precision == apart
    for bad in ({"features": "float32"}, apart | {"sums": "half"}, apart | {"y": "float32"}):
        with pytest.raises(PortError, match="precision must be"):
            protocol.read_hello(hello(bad))
