"""Bundle files: the stored format, the ways people save it, and what a broken one is told."""

import json
import re
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qrf_conformance.auditing import reader
from qrf_conformance.auditing.run import run_stages
from qrf_conformance.audits import audit_bundle
from qrf_conformance.cli import main
from qrf_conformance.libraries import profiles

STORED = (
    Path(__file__).parents[1] / "data" / "bundle-version-1.json"
)  # never edit: it must stay valid
TEXT = STORED.read_text()
GUIDE, FORMAT = (
    (Path(__file__).parents[2] / "conformance" / page).read_text(encoding="utf-8")
    for page in ("audit.md", "bundle.md")
)
BOOSTER = re.search(r"```json\n(.*?)```", FORMAT, re.DOTALL)[1]
ABSENT = object()


def edited(path, value, text=TEXT):
    document = json.loads(text)
    parent = reduce(getitem, path[:-1], document)
    if value is ABSENT:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return document


def run(document):
    return run_stages(reader.parse_bundle(document, profiles()))


def mapped(change, value):
    """Apply `change` to everything in a document, from the inside out."""
    if isinstance(value, dict):
        value = {key: mapped(change, item) for key, item in value.items()}
    elif isinstance(value, list):
        value = [mapped(change, item) for item in value]
    return change(value)


def test_the_stored_bundle_passes_every_stage():
    report = audit_bundle(STORED)
    assert [stage.status for stage in report.stages] == ["passed"] * 13


def test_the_guide_runs(tmp_path, capsys):
    (tmp_path / "bundle.json").write_text(BOOSTER)
    assert main(["audit", str(tmp_path / "bundle.json")]) == 0
    assert "not checked  " not in capsys.readouterr().out
    code, shown = re.search(r"```python\n(.*?)```.*?```text\n(.*?)```", GUIDE, re.DOTALL).groups()
    exec(code, {})
    printed = capsys.readouterr().out
    for line in re.findall(r"(?m)^(?:FAILED.*|  where +tree \d+)", shown):
        assert line in printed


def test_a_report_never_replaces_the_file_that_is_read(tmp_path, capsys):
    path = tmp_path / "bundle.json"
    path.write_text(TEXT)
    for command in (["audit"], ["check", "--known-failures"]):
        assert main([*command, str(path), "--report", str(path)]) == 2
        assert "overwrite" in capsys.readouterr().err
    assert path.read_text() == TEXT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_encodings_and_line_ends(tmp_path, encoding):
    text = json.dumps(json.loads(TEXT), indent="\t").replace("\n", "\r\n")
    (tmp_path / "b.json").write_bytes(text.encode(encoding))
    assert audit_bundle(tmp_path / "b.json") == audit_bundle(STORED)


SPELLINGS = {
    "1.0 for an index": lambda v: float(v) if type(v) is int else v,
    "a lone element unboxed": lambda v: v[0] if isinstance(v, list) and len(v) == 1 else v,
    "scalars boxed": lambda v: (
        {k: [i] if isinstance(i, str | int | float) else i for k, i in v.items()}
        if isinstance(v, dict)
        else v
    ),
    "NA for null": lambda v: "NA" if v is None else v,
    "null for an empty field": lambda v: None if v in ({}, []) else v,
    "PowerShell's counted arrays": lambda v: (
        {"value": v, "Count": len(v)} if isinstance(v, list) and len(v) > 1 else v
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("text", [TEXT, BOOSTER], ids=["forest", "booster"])
def test_spellings_of_other_writers(text, spelling):
    assert run(mapped(SPELLINGS[spelling], json.loads(text))) == run(json.loads(text))


def test_fifteen_digits_are_enough_and_four_decimals_are_suspected():
    def rounded(form):
        return run(json.loads(TEXT, parse_float=lambda number: float(format(float(number), form))))

    assert rounded(".15g").ok
    assert not rounded(".12g").ok
    assert "rounded" in rounded(".4f").advice


def one_based(field):
    return [index + 1 if index >= 0 else index for index in json.loads(TEXT)["trees"][0][field]]


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["format"], ABSENT, "format must be"),
        (["version"], 2, "version is 2"),
        (["y"], ABSENT, "lacks the field y"),
        (["y", 3], None, r"y\[3\] is missing"),
        (["y", 3], 10**400, "y holds a number too large"),
        (["y", 3], "1,5", r"y\[3\] must be a number"),
        (["X", 9], ABSENT, "X has 9 rows, but needs 10"),
        (["X", 2], [1], r"X\[2\] has 1 values, but needs 2"),
        (["X", 2], "1 0.5", "X.2."),
        (["trees", 0], "@{left=System.Object[]}", "-Depth 10"),
        (["trees", 0, "left", 0], 0, r"trees\[0\], node 0.*cycle"),
        (["trees", 1, "right", 0], 1, r"trees\[1\], node 1.*cycle"),
        (["trees", 0, "left", 0], 99, r"trees\[0\].left\[0\] is 99"),
        (["trees", 0, "left", 0], 1.5, "whole number"),
        (["trees", 0, "right"], one_based("right"), r"trees\[0\].right.*start at 0"),
        (["trees", 0, "feature", 0], 2, r"trees\[0\].feature.*start at 0"),
        (["trees", 0, "value", 0], ABSENT, r"trees\[0\].value has"),
        (["trees", 0, "threshold", 0], None, "threshold is not finite"),
        (["trees", 2, "members"], ABSENT, r"trees\[2\].members"),
        (["bags", 0, 0], -1, r"bags\[0\]\[0\]"),
        (["bags"], ABSENT, "out_of_bag_predictions needs bags"),
        (["profile"], "rangr", "profile must be one of"),
        (["conventions"], {"combine": "average"}, "linear"),
        (["settings", "mtry"], 2, 'unknown field "mtry"'),
        (["sample_weight"], [0] * 10, "sample_weight"),
        (["answers", "levels"], [5, 50, 95, 1, 2], "0.95"),
        (["answers", "leaves", 1, 0], 77, r"answers.leaves\[1\]"),
        (["answers", "predictions", 0], ABSENT, "answers.predictions has"),
        (["base"], 3, "base"),
    ],
)
def test_a_broken_bundle_is_told_the_field(path, value, message):
    with pytest.raises(ValueError, match=message):
        run(edited(path, value))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (TEXT[:500].encode(), "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (b"[" * 200_000, "not valid JSON"),
        (b'{"y": 1, "y": 2}', '"y" appears twice'),
    ],
    ids=["empty", "cut short", "binary", "nested", "repeated"],
)
def test_an_unreadable_file_is_bad_input(tmp_path, capsys, content, message):
    (tmp_path / "b.json").write_bytes(content)
    assert main(["audit", str(tmp_path / "b.json")]) == 2
    assert message in capsys.readouterr().err


def test_oversized_input_is_refused(tmp_path):
    with (tmp_path / "b.json").open("wb") as file:
        file.truncate(reader.MOST_BYTES + 1)
    with pytest.raises(ValueError, match="bytes"):
        audit_bundle(tmp_path / "b.json")
    document = json.loads(BOOSTER) | {"X": [[0]] * 20_000, "y": [0] * 20_000}
    with pytest.raises(ValueError, match="trees × rows"):
        run(document | {"trees": document["trees"] * 10_000})


@pytest.mark.parametrize(
    ("path", "stage"),
    [
        (["trees", 1, "threshold", 0], "thresholds"),
        (["trees", 1, "value", -1], "leaf values"),
        (["trees", 1, "members", "value", 0], "leaf members"),
        (["answers", "predictions", 4], "means"),
        (["answers", "quantiles", 4, 2], "quantiles"),
        (["answers", "importances", 1], "importance"),
    ],
)
def test_a_wrong_number_fails_its_stage(tmp_path, path, stage):
    wrong = reduce(getitem, path, json.loads(TEXT)) + 0.01
    (tmp_path / "b.json").write_text(json.dumps(edited(path, wrong)))
    assert main(["audit", str(tmp_path / "b.json"), "--report", str(tmp_path / "r.json")]) == 1
    assert json.loads((tmp_path / "r.json").read_text())["first_failure"] == stage


def test_text_from_the_file_stays_text():
    assert "\x1b" not in str(run(edited(["library"], "a\x1b[2J\nOK")))


def paths(value, path=()):
    """Every field, and the first two elements of every array."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(2, len(value))):
            yield (*path, key)
            yield from paths(value[key], (*path, key))


PLACES = [(text, path) for text in (TEXT, BOOSTER) for path in paths(json.loads(text))]
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 12)
    | st.integers()
    | st.floats()
    | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(PLACES), st.just(ABSENT) | st.integers(-1, 4) | st.floats() | VALUES)
def test_any_edit_gets_a_report_or_a_message(place, value):
    try:
        bundle = reader.parse_bundle(edited(place[1], value, place[0]), profiles())
    except ValueError as error:
        message = str(error)
    else:
        report = run_stages(bundle)
        json.dumps(report.as_json(), allow_nan=False)
        message = str(report).replace("\n", " ")
    assert message
    assert message.isprintable()
