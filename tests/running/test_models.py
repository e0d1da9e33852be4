"""A port that offers only `fit_model`, checked as a user would."""

import json
from pathlib import Path

import numpy as np
import pytest

from qrf_conformance.core.faults import Fault, Malformed, NotChecked
from qrf_conformance.running.catalogue import all_checks
from qrf_conformance.running.scopes import MODEL_SCOPES
from qrf_conformance.running.settings import Settings
from qrf_conformance.strategies.additions import ADDITIONS
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.vectors import load_vectors

ROOT = Path(__file__).parents[2]
FIT_MODEL = all_operations()["fit_model"]


def port(*switches):
    Path("my_port.py").write_text(
        f"import sys\nsys.path.append({str(ROOT / 'tests' / 'mutants')!r})\n"
        f"import _trainer\nfit_model = _trainer.library(*{switches!r})\n"
    )
    return "--port", "my_port"


def ids(*scopes, only=()):
    return {check.id for check in Settings(scopes=scopes, only=only).selected(all_checks())}


def test_a_port_gets_only_the_checks_of_what_it_names():
    chosen = ids("forest-model", "histograms", "missing-values")
    assert {"forest-model-grid", "forest-model-histograms-with-missing-values"} < chosen
    assert all(name.startswith("forest-model-") for name in chosen)
    assert not any("weights" in name or "categories" in name for name in chosen)
    assert ids("forest-model") < ids("quantile-forest-model")
    waiting = {check.id for check in all_checks() if check.scopes}
    assert waiting == ids(*MODEL_SCOPES, *ADDITIONS)
    assert not waiting & (ids() | ids("forest") | ids(only=["CART-best-cut"]))
    assert ids(only=["forest-model-grid"]) == {"forest-model-grid"}


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ([], "To check fit_model, give --scope tree-model or"),
        (["--scope", "forest", "histograms"], "also name tree-model or forest-model"),
        (["--scope", "forest-model", "huber-loss"], "also name booster-model"),
        (["--only", "MIS-cuts"], "--scope tree-model missing-values"),
    ],
)
def test_without_the_right_scope_there_is_advice_and_no_verdict(check, words, advice):
    run = check(*port(), *words)
    assert run.status == 2
    assert advice in run.text


def test_a_failure_is_cut_down_and_explained(check):
    run = check(*port("ignores-max_leaves"), "--only", "tree-model-leaf-limit")
    [failure] = run.failures
    assert (run.status, failure["clause"]) == (1, "LIM-leaves")
    assert "max_leaves seems ignored" in run.text
    assert len(failure["calls"][0]["args"]["y"]) < 10


def judged(change):
    [vector] = [each for each in load_vectors("models") if each["id"] == "fit-a-stump"]
    answer = json.loads(json.dumps(vector["expect"]))
    FIT_MODEL.judge(change(answer), **FIT_MODEL.read(vector["args"]))


def test_an_answer_cannot_excuse_itself():
    spoilt = {"feature": [-1], "threshold": [0], "left": [-1], "right": [-1], "value": [5]}
    lazy = {"trees": [spoilt], "answers": {"predictions": [5, 5]}}
    for excuse, clause in [
        ({}, "CART-stopping"),
        ({"y": [5] * 4, "X": [[0]] * 4}, "CART-stopping"),
        ({"features_drawn": [[0]]}, "CART-stopping"),
        ({"settings": {"min_gain": 99}}, "FIT-settings"),
        ({"settings": {"min_samples_split": 9}}, "FIT-settings"),
        ({"bags": [[0, 1, 1, 0]]}, "FIT-settings"),
        ({"bin_edges": [[9]]}, "HIST-bins"),
        ({"conventions": {"threshold": "bin_edge"}}, "FIT-answers"),
        ({"conventions": {"zero_band": 9}}, "FIT-conventions"),
        ({"answers": {}}, "FIT-answers"),
    ]:
        with pytest.raises(Fault, match=clause):
            judged(lambda _, excuse=excuse: lazy | excuse)
    with pytest.raises(NotChecked):
        judged(lambda _: lazy | {"not_checked": {"stopping": "trust me"}})


@pytest.mark.parametrize(
    "wild",
    [None, [], {"trees": 3}, {"settings": 3}, {"answers": {"predictions": [np.nan]}}, {"tres": 1}],
)
def test_what_is_not_a_bundle_is_malformed(wild):
    with pytest.raises(Malformed, match="not a bundle"):
        judged(lambda answer: answer | wild if isinstance(wild, dict) else wild)


def test_the_manual_gives_each_scope_as_it_is():
    page = (ROOT / "conformance" / "fit_model.md").read_text(encoding="utf-8")
    assert [name for name in MODEL_SCOPES if f"| `{name}` |" not in page] == []
    for name, each in ADDITIONS.items():
        assert f"| `{name}` | {', '.join(each.kinds)} | [{each.chapter}]" in page
