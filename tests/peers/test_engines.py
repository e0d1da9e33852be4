"""Real inference engines: the sound ones pass, and each finding is found with its cause.

A finding must be present only in the version that its page names, so a fix keeps this green.
"""

import re
import runpy
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from qrf_conformance import audit_predictor

m2cgen, onnxmltools, onnxruntime, skl2onnx, treelite, lightgbm, xgboost, ensemble = map(
    pytest.importorskip,
    "m2cgen onnxmltools onnxruntime skl2onnx treelite lightgbm xgboost sklearn.ensemble".split(),  # noqa: SIM905
)
pytestmark = pytest.mark.filterwarnings("ignore")
CONFORMANCE = Path(__file__).parents[2] / "conformance"
PAGE = (CONFORMANCE / "findings" / "README.md").read_text(encoding="utf-8")


def library(model):
    return type(model).__module__.partition(".")[0]


def onnx(model):
    """It refuses float64, and returns a list that holds a column."""
    width = model.n_features_in_
    if library(model) == "sklearn":
        graph = skl2onnx.to_onnx(model, np.zeros((1, width), np.float32))
    else:
        convert = getattr(onnxmltools, f"convert_{library(model)}")
        graph = convert(
            model,
            initial_types=[
                ("X", onnxmltools.convert.common.data_types.FloatTensorType([None, width]))
            ],
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    return lambda X: session.run(None, {"X": X})


def gtil(model):
    """treelite's own interpreter."""
    if library(model) == "sklearn":
        compiled = treelite.sklearn.import_model(model)
    elif library(model) == "lightgbm":
        compiled = treelite.frontend.from_lightgbm(model.booster_)
    else:
        compiled = treelite.frontend.from_xgboost(model.get_booster())
    return lambda X: treelite.gtil.predict(compiled, X, nthread=1)


def generated(model):
    """m2cgen's Python."""
    exec(m2cgen.export_to_python(model), code := {})
    return lambda X: [code["score"](row) for row in X.tolist()]


def daal(model):
    return import_module("daal4py").mb.convert_model(model).predict


@cache
def fitted(name):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(400, 3)), rng.integers(0, 40, 400)])
    y = np.abs(np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] % 3 + rng.normal(size=400)) / 20
    kind, _, option = name.partition(", ")
    if option == "holes":
        X[rng.random(X.shape) < 0.1] = np.nan
    few = {"n_estimators": 8, "max_depth": 4, "random_state": 0}
    make, settings = {
        "forest": (ensemble.RandomForestRegressor, few),
        "boosting": (ensemble.GradientBoostingRegressor, few),
        "hist": (ensemble.HistGradientBoostingRegressor, {"max_iter": 8}),
        "lightgbm": (lightgbm.LGBMRegressor, few | {"n_jobs": 1, "verbose": -1}),
        "xgboost": (xgboost.XGBRegressor, few | {"n_jobs": 1}),
    }[kind]
    settings = settings | {
        "hist, poisson": {"loss": "poisson"},
        "hist, categories": {"categorical_features": [3]},
        "lightgbm, poisson": {"objective": "poisson"},
        "lightgbm, zeros": {"zero_as_missing": True},
        "lightgbm, forest": {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1},
        "lightgbm, categories": {"min_data_per_group": 5, "cat_smooth": 1},
        "xgboost, poisson": {"objective": "count:poisson"},
        "xgboost, logistic": {"objective": "reg:logistic"},
        "xgboost, dart": {"booster": "dart", "rate_drop": 0.3},
        "xgboost, categories": {"enable_categorical": True, "feature_types": list("qqqc")},
        "xgboost, stopped": {"n_estimators": 99, "early_stopping_rounds": 3},
    }.get(name, {})
    fitting = {
        "lightgbm, categories": {"categorical_feature": [3]},
        "xgboost, stopped": {"eval_set": [(X[300:], y[300:])], "verbose": False},
    }.get(name, {})
    return make(**settings).fit(X[:300], y[:300], **fitting)


LIGHTGBM = ["lightgbm", "lightgbm, holes", "lightgbm, poisson", "lightgbm, forest"]
XGBOOST = ["xgboost, holes", "xgboost, poisson", "xgboost, categories"]
SOUND = {
    onnx: ["boosting", *XGBOOST, "xgboost, stopped"],
    gtil: [
        *("hist, holes", "hist, poisson", "hist, categories", *LIGHTGBM, "lightgbm, categories"),
        *(*XGBOOST, "xgboost, logistic", "xgboost, dart"),
    ],
    generated: LIGHTGBM,
}


@pytest.mark.parametrize(("engine", "name"), [(e, name) for e in SOUND for name in SOUND[e]])
def test_a_sound_engine_passes(engine, name):
    report = audit_predictor(fitted(name), engine(fitted(name)))
    assert report.ok, report


@pytest.mark.parametrize("name", ["lightgbm, zeros", "xgboost, stopped"])
def test_a_model_agrees_with_itself_where_engines_do_not(name):
    assert audit_predictor(fitted(name), fitted(name).predict).ok


@pytest.mark.parametrize("engine", [onnx, gtil, generated])
def test_a_forest_passes_on_complete_rows_of_float32(engine):
    model = fitted("forest")
    assert audit_predictor(model, engine(model), dtype="float32", missing=False).ok


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("kind", ["lightgbm", "xgboost"])
def test_a_model_of_a_frame_takes_frames_and_its_engine_codes(kind, given):
    pandas, rng = import_module("pandas"), np.random.default_rng(0)
    codes, x = rng.integers(0, 5, 400), rng.normal(size=400)
    frame = pandas.DataFrame({"x": x, "kind": pandas.Categorical.from_codes(codes, list("edcba"))})
    settings = {"enable_categorical": True} if kind == "xgboost" else {"min_data_per_group": 5}
    model = type(fitted(kind))(**fitted(kind).get_params() | settings).fit(frame, x + codes % 2)
    own = frame if given else None
    # treelite refuses an XGBoost model that holds labels.
    of_codes = (
        gtil(model) if kind == "lightgbm" else lambda rows: model.predict(np.array(rows, float))
    )
    for predict in (lambda rows: model.predict(rows[["x", "kind"]]), of_codes):
        report = audit_predictor(model, predict, own)
        assert report.ok, report
        assert report["categories"].status == "passed"


def test_a_slip_is_named_although_the_export_rounds_its_thresholds_down():
    graph = skl2onnx.to_onnx(fitted("boosting"), np.zeros((1, 4), np.float32))
    [modes] = (each for each in graph.graph.node[0].attribute if each.name == "nodes_modes")
    modes.strings[:] = [mode.replace(b"LEQ", b"LT") for mode in modes.strings]
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    report = audit_predictor(fitted("boosting"), lambda X: session.run(None, {"X": X}))
    assert "down to float32, and goes left if x < threshold" in report.failure.detail


NARROWED, UNROUNDED = "rounds the thresholds to float32", "does not round the rows to float32"
# Each package's engine, and for each finding a model and words of the cause.
FINDINGS = {
    ("skl2onnx", onnx): {
        "missing_goes_right": ("forest", "sends every missing value (NaN) right"),
        "hist_link_lost": ("hist, poisson", "leaves out the link function"),
        "hist_categories_lost": ("hist, categories", "No known cause"),
        "hist_narrowed_threshold": ("hist", NARROWED),
    },
    ("onnxmltools", onnx): {
        "forest_divided_by_100": ("lightgbm, forest", "the sum of the trees by 0.08"),
        "zero_as_missing_lost": ("lightgbm, zeros", "reads 0.0 as a number"),
        "logistic_link_lost": ("xgboost, logistic", "leaves out the link function"),
        "narrowed_threshold": ("lightgbm", NARROWED),
    },
    ("treelite", gtil): {
        "zero_as_missing_lost": ("lightgbm, zeros", "reads 0.0 as a number"),
        "rounds_past_the_best": ("xgboost, stopped", "adds rounds past the best"),
        "rows_not_rounded": ("forest", UNROUNDED),
    },
    ("m2cgen", generated): {
        "missing_goes_right": ("forest", "sends every missing value (NaN) right"),
        "rows_not_rounded": ("forest", UNROUNDED),
    },
    ("daal4py", daal): {
        "threshold_goes_right": ("lightgbm, holes", NARROWED),
        "missing_goes_left": ("lightgbm", "sends every missing value (NaN) left"),
    },
}


@pytest.mark.parametrize(("package", "engine"), FINDINGS)
def test_each_finding_that_is_confirmed_is_found(package, engine):
    pytest.importorskip(package)
    named, section = re.search(rf"(?s)\n## {package} (\S+)(.*?)(?:\n#|\Z)", PAGE).groups()
    stages = dict(re.findall(r"(?m)^\| `(\w+)` \|.*\| ([\w ]+) \|$", section))
    assert stages.keys() == FINDINGS[package, engine].keys()
    for finding in runpy.run_path(CONFORMANCE / "findings" / f"in_{package}.py")["FINDINGS"]:
        right, given = finding()
        if right == given:
            assert version(package.replace("daal4py", "scikit-learn-intelex")) != named
            continue
        name, cause = FINDINGS[package, engine][finding.__name__]
        report = audit_predictor(fitted(name), engine(fitted(name)))
        assert report[stages[finding.__name__]].status == "failed", report
        assert cause in report.failure.detail, report


def test_the_page_leads_to_the_verdicts_that_it_shows(capsys):
    page = (CONFORMANCE / "predictors.md").read_text(encoding="utf-8")
    code, shown = re.findall(r"(?ms)^```(?:python|text)\n(.*?)^```", page)
    exec(code, {})
    if (version("skl2onnx"), version("scikit-learn")) == ("1.20.0", "1.9.1"):
        assert re.search(
            ".*".join(map(re.escape, shown.split("..."))), capsys.readouterr().out, re.S
        )
    exec(code.replace("}), X)", "}), X, missing=False)"), names := {})
    assert names["report"].ok
