"""The optional fields of a bundle: other libraries' conventions, and what a slip is told."""

import json
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditing.test_bundle import ABSENT, FORMAT, SPELLINGS, VALUES, edited, mapped, paths, run
from qrf_conformance.auditing import reader
from qrf_conformance.auditing.file_settings import SETTINGS
from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.auditing.run import run_stages

# Written by the real libraries, through the scripts beside them.
FOLDER = Path(__file__).parents[1] / "data" / "other_libraries"
OTHERS = {path.stem: path.read_text() for path in sorted(FOLDER.glob("*.json"))}
CUT = {"feature": [0, -1, -1], "left": [1, -1, -1], "right": [2, -1, -1]}
HEAD = {"format": "qrf-bundle", "version": 1}
# From the start 5, the residuals are -5, 3, -3 and 5: category 0 and the missing value go left.
FULL = json.dumps(
    HEAD
    | {
        "kind": "booster",
        "X": [[0, 1], [1, 2], [None, 3], [2, None]],
        "y": [0, 8, 2, 10],
        "base": 5,
        "categorical": [0],
        "bin_edges": [[], [1.5, 2.5]],
        "settings": {"max_depth": 1, "l1_regularization": 2, "monotone": [0, 1], "max_bins": 3},
        "trees": [
            CUT
            | {
                "threshold": [None] * 3,
                "value": [None, -3, 3],
                "missing_left": [True, None, None],
                "categories": [[0], None, None],
                "count": [4, 2, 2],
                "features_drawn": [[1, 1], [0, 0], [0, 0]],
            }
        ],
        "answers": {"predictions": [2, 8, 2, 8]},
    }
)


@pytest.mark.parametrize("name", OTHERS)
def test_other_libraries_pass_and_a_spoiled_leaf_fails(name):
    document = json.loads(OTHERS[name])
    assert run(document).verdict == ("partial" if "Symmetric" in name else "passed")
    for node in range(len((tree := document["trees"][1])["value"])):
        tree["value"][node] += 0.01
    assert run(document)["leaf values"].status == "failed"


@pytest.mark.parametrize(
    ("name", "path", "value", "stage"),
    [
        ("grf-honest", ["conventions", "threshold"], "midpoint", "thresholds"),
        ("grf-honest", ["conventions", "mean"], "trees", "means"),
        ("grf-honest", ["leaf_bags"], ABSENT, "leaf values"),
        ("grf-honest", ["leaf_bags", 0], [1] * 40, "bags"),
        ("grf-quantiles", ["conventions", "members"], "all", "leaf members"),
        ("randomForest", ["conventions", "leaf_floor"], "rows", "legal cuts"),
        ("catboost-Depthwise", ["bin_edges", 0], [9], "thresholds"),
    ],
)
def test_each_of_their_conventions_is_needed(name, path, value, stage):
    assert run(edited(path, value, OTHERS[name]))[stage].status == "failed"


def stump(x, y, threshold, values, **others):
    tree = CUT | {"threshold": [threshold, 0, 0], "value": [0, *values]}
    return run(HEAD | {"kind": "forest", "X": [[v] for v in x], "y": y, "trees": [tree], **others})


def test_a_midpoint_may_be_taken_in_float32():
    x, narrow = np.float32([0.1, 0.2]).tolist(), {"conventions": {"features": "float32"}}
    assert stump(x, [0, 1], 0.15000000596046448, [0, 1], **narrow).ok
    assert stump(x, [0, 1], 0.15000000596046448, [0, 1]).failure.name == "thresholds"
    assert stump(x, [0, 1], 0.1501, [0, 1], **narrow).failure.name == "thresholds"


def test_bins_of_equal_width_are_legal():
    model = [0, 1, 10], [0, 2, 9], 5, [1, 9]
    assert stump(*model, bin_edges=[[5]]).ok
    assert stump(*model, conventions={"threshold": "bin_edge"}).verdict == "partial"
    assert stump(*model, bin_edges=[[5]], settings={"exact_bins": 3}).failure.name == "bins"


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_of_other_writers(spelling):
    assert run(json.loads(FULL)).ok
    assert run(mapped(SPELLINGS[spelling], json.loads(FULL))) == run(json.loads(FULL))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["trees", 0, "missing_left"], ABSENT, r"X\[2\]\[0\] is missing, so the trees need"),
        (["trees", 0, "missing_left", 0], 2, r"missing_left\[0\] is 2"),
        (["trees", 0, "categories"], ABSENT, "categories has 0 entries"),
        (["categorical"], ABSENT, "its feature is not in categorical"),
        (["X", 0, 0], 0.5, "categorical column 0"),
        (["bin_edges", 1], [2, 1], r"bin_edges\[1\] must be ascending"),
        (["bin_edges"], ABSENT, "need bin_edges"),
        (["features_drawn"], [[1, 1]], "not in both"),
        (["leaf_bags"], [[1] * 4], 'leaf_bags needs kind "forest"'),
        (["settings", "monotone"], [1], "monotone has 1 values"),
        (["settings", "learning_rate"], [1, 1], "learning_rate has 2 values"),
        (["settings", "loss"], "quantile", "needs settings.level"),
        (["settings", "delta"], 1, "delta has no meaning"),
    ],
)
def test_a_slip_is_told_the_field(path, value, message):
    with pytest.raises(ValueError, match=message):
        run(edited(path, value, FULL))


ADDED = [("settings", key) for key in SETTINGS] + [(key,) for key in reader.OPTIONAL_INPUTS]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([*paths(json.loads(FULL)), *ADDED]), st.integers(-1, 4) | VALUES)
def test_any_edit_gets_a_report_or_a_message(path, value):
    try:
        bundle = reader.parse_bundle(edited(path, value, FULL), {"qrf_ref": Profile()})
    except ValueError as error:
        message = str(error)
    else:
        message = json.dumps(run_stages(bundle).as_json(), allow_nan=False)
    assert message


def test_the_page_names_every_field():
    names = [*reader.OPTIONAL, *reader.OPTIONAL_INPUTS, *reader.PREMISES, *SETTINGS]
    names += [each.name for each in fields(Profile)]
    assert [name for name in names if f"`{name}`" not in FORMAT] == []
