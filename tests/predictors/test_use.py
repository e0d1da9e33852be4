"""What an engine is given, what the report says of it, and the command line."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest

import qrf_ref
from engines import Engine
from qrf_conformance import audit_predictor
from qrf_conformance.cli import main
from qrf_conformance.predictors import trial

pd = pytest.importorskip("pandas")
pytest.importorskip("sklearn")
from sklearn import compose, ensemble, impute, model_selection, pipeline, preprocessing  # noqa: E402

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
Y = np.exp(X[:, 0] + X[:, 1] * X[:, 2] / 2)


def forest():
    return ensemble.RandomForestRegressor(3, max_depth=4, random_state=0)


FOREST = forest().fit(X, Y)


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(trial, "SIZES", (1, 17))
    monkeypatch.setattr(trial, "LARGEST_BATCH", 100)


def saved(trees, n_features, **fields):
    document = {"format": "qrf-bundle", "version": 1, "kind": "forest", "trees": trees, **fields}
    Path("model.json").write_text(json.dumps(document | {"n_features": n_features}))
    return "model.json"


def drawn_tree(rng, depth=5):
    """Cuts at random on a grid, so that many leaves cannot be reached. Feature 2 is categorical."""
    inner, leaves = 2**depth - 1, 2**depth
    feature = rng.integers(0, 3, inner).tolist()
    return {
        "feature": feature + [-1] * leaves,
        "threshold": rng.integers(-1, 3, inner).tolist() + [0] * leaves,
        "left": list(range(1, 2 * inner, 2)) + [-1] * leaves,
        "right": list(range(2, 2 * inner + 1, 2)) + [-1] * leaves,
        "value": list(range(inner + leaves)),
        "missing_left": (rng.random(inner + leaves) < 0.5).tolist(),
        "categories": [rng.permutation(4)[:2].tolist() if f == 2 else None for f in feature]
        + [None] * leaves,
    }


def leaf_of(tree, row, strictly=False):
    node = 0
    while tree["left"][node] >= 0:
        x, threshold = row[tree["feature"][node]], tree["threshold"][node]
        if math.isnan(x):
            left = tree["missing_left"][node]
        elif tree["categories"][node]:
            left = x in tree["categories"][node]
        else:
            left = x < threshold if strictly else x <= threshold
        node = tree["left" if left else "right"][node]
    return node


@pytest.mark.parametrize("seed", range(24))
def test_every_leaf_that_any_row_reaches_is_reached(seed):
    tree, strictly, missing = drawn_tree(np.random.default_rng(seed)), seed % 2, seed % 3 > 0
    numbers, holes, reached = np.arange(-1.5, 3, 0.5).tolist(), [math.nan] * missing, set()
    grid = itertools.product(numbers + holes, numbers + holes, [*range(5), *holes])
    reachable = {leaf_of(tree, row, strictly) for row in grid}

    def predict(rows):
        reached.update(leaves := [leaf_of(tree, row, strictly) for row in rows.tolist()])
        return leaves

    path = saved([tree], 3, categorical=[2], conventions={"left_if": "<" if strictly else "<="})
    report = audit_predictor(path, predict, missing=missing)
    assert report.ok, report
    assert reached == reachable
    assert f"reached {len(reachable)} of {len(reachable)} reachable" in report["leaves"].detail


def test_a_model_with_no_cut():
    model = forest().fit(X, 0 * Y + 2)
    assert audit_predictor(model, model.predict).ok
    assert "start value" in audit_predictor(model, lambda X: np.ones(len(X))).failure.detail


def test_our_own_booster():
    model = qrf_ref.GradientBoosting(5, max_depth=2).fit(X, Y)
    assert audit_predictor(model, model.predict, X).ok


def test_a_model_past_the_limit_gets_no_pass(monkeypatch):
    monkeypatch.setattr(trial, "MOST_WORK", 500)
    report = audit_predictor(FOREST, FOREST.predict)
    assert [stage.name for stage in report.gaps] == ["leaves"]


def refusing(refuses):
    def predict(rows):
        if refuses(rows):
            raise ValueError("no")
        return FOREST.predict(rows)

    return predict


def test_an_engine_that_refuses_nan_neither_fails_nor_passes_unasked():
    predict = refusing(lambda rows: np.isnan(rows).any())
    report = audit_predictor(FOREST, predict)
    assert (report.verdict, [gap.name for gap in report.gaps]) == ("partial", ["missing values"])
    assert audit_predictor(FOREST, predict, missing=False).ok
    assert audit_predictor(FOREST, predict, waive="missing values").ok


def test_an_engine_of_one_row_at_a_time():
    report = audit_predictor(FOREST, refusing(lambda rows: len(rows) > 1), missing=False)
    assert (report.verdict, [gap.name for gap in report.gaps]) == ("partial", ["batch sizes"])


def test_a_crash_on_an_ordinary_row_fails():
    failure = audit_predictor(FOREST, refusing(lambda rows: (rows[:, 0] > 2).any())).failure
    assert "raised ValueError: no" in failure.detail
    assert failure.query[0] > 2


def test_an_engine_may_declare_float32():
    model = ensemble.HistGradientBoostingRegressor(max_iter=3).fit(X, Y)
    engine = Engine(model, reads=np.float32)
    assert "float32" in audit_predictor(model, engine, X).failure.detail
    assert audit_predictor(model, engine, X, dtype=np.float32).ok


def test_the_callers_rows_are_counted_and_left_alone():
    rows, engine = X.copy(), Engine(FOREST).each("missing_left", np.zeros_like)
    rows[::5] = np.nan
    errors, kept = np.abs(engine(rows) - FOREST.predict(rows)), rows.copy()

    def predict(table):
        answers, table[:] = engine(table), 0
        return answers

    stage = audit_predictor(FOREST, predict, rows)["your rows"]
    assert stage.detail.startswith("40 of 200 rows differ")
    assert f"{errors.max():.3g} at most" in stage.detail
    assert stage.rows == list(range(0, 100, 5))
    np.testing.assert_array_equal(rows, kept)


def test_the_callers_rows_are_counted_as_they_are_and_not_as_float32_rounds_them():
    """The cut is at 0.1. Its float32 is a little more, so a rounded 0.1 goes right."""
    stump = {"feature": [0, -1, -1], "left": [1, -1, -1], "right": [2, -1, -1]}
    model = saved([stump | {"threshold": [0.1, 0, 0], "value": [0, 1, 4]}], 1)
    rows, options = [[0.0], [0.1], [1.0]], {"dtype": "float32", "missing": False}

    exact = audit_predictor(model, lambda X: 1 + 3 * (X.astype(float) > 0.1), rows, **options)
    assert exact.ok
    assert exact["your rows"].detail.endswith("changes the model's answer for 1, by 3 at most")

    rounded = audit_predictor(model, lambda X: 1 + 3 * (np.float32(0.1) < X), rows, **options)
    assert rounded.failure.name == "thresholds"
    assert rounded["your rows"].detail == "3 rows agree"


def test_a_fault_that_only_the_callers_rows_show():
    report = audit_predictor(FOREST, lambda X: FOREST.predict(X) * (X[:, 0] != 100), [[100, 1, 1]])
    assert (report.failure.name, report.failure.query) == ("your rows", [100, 0, 0])


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("labels", [["a", "b", "c", "d"], [10, 20, 30, 40]])
def test_categories_are_given_as_labels_and_one_is_unseen(labels, given):
    codes = RNG.integers(0, 4, 200)
    frame = pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical.from_codes(codes, labels)})
    model = ensemble.HistGradientBoostingRegressor(max_iter=3, categorical_features=["kind"])
    model.fit(frame, X[:, 0] + 3 * (codes % 3 == 0))
    own = frame if given else None
    assert audit_predictor(model, lambda rows: model.predict(rows[["x", "kind"]]), own).ok

    def unseen_as(label):
        def predict(rows):
            kind = rows["kind"].astype(object)
            return model.predict(
                rows.assign(kind=kind.where(kind.isna() | kind.isin(labels), label))
            )

        return audit_predictor(model, predict, own).failure

    [failure] = filter(None, map(unseen_as, labels[:2]))  # the other goes the way of a missing one
    assert failure.name == "unseen categories"
    assert failure.query[1] not in labels


def test_a_search_and_a_transformed_target():
    inner = compose.TransformedTargetRegressor(forest(), func=np.log, inverse_func=np.exp)
    model = model_selection.GridSearchCV(inner, {"regressor__max_depth": [2, 3]}, cv=2).fit(X, Y)
    assert audit_predictor(model, model.predict, X).ok
    report = audit_predictor(model, model.best_estimator_.regressor_.predict)
    assert "leaves out the link" in report.failure.detail


@pytest.mark.parametrize(
    "step", [preprocessing.StandardScaler, preprocessing.PolynomialFeatures, impute.SimpleImputer]
)
def test_predict_stands_for_the_last_step_of_a_pipeline(step):
    model = pipeline.make_pipeline(step(), forest()).fit(X + 3, Y)
    last = audit_predictor(model, model[-1].predict, X + 3)
    assert last.ok
    assert "only a pipeline's last step is checked" in repr(last)
    assert audit_predictor(model, Engine(model[-1], base=1.0), X + 3).verdict == "failed"
    whole = audit_predictor(model, model.predict, X + 3)
    assert whole.verdict == "partial"
    assert "last step" in repr(whole)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"predict": FOREST}, "predict must be a function"),
        ({"predict": lambda X: None}, "it returned NoneType"),
        ({"predict": lambda X: X}, r"it returned shape \(\d, 3\)"),
        ({"predict": lambda X: 1 / 0}, "it raised ZeroDivisionError"),
        ({"model": forest()}, "not been fitted"),
        ({"X": X[:, :2]}, "X has 2 features"),
        ({"X": X * np.nan, "missing": False}, "X has missing values"),
        ({"dtype": "int8"}, "dtype must be"),
        ({"missing": np.nan}, "missing must be"),
        ({"waive": "all"}, "the stages are: leaves"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        audit_predictor(**{"model": FOREST, "predict": FOREST.predict} | arguments)


@pytest.fixture
def asked():
    """A bundle with no data, its rows as a file, and a function that answers them."""
    tree = drawn_tree(np.random.default_rng(1))
    assert main(["predictor", saved([tree], 3, categorical=[2]), "rows.csv"]) == 0
    rows = np.loadtxt("rows.csv", delimiter=",").tolist()
    return lambda strictly=False: [str(leaf_of(tree, row, strictly)) for row in rows]


JUDGE = ["predictor", "model.json", "rows.csv", "answers.txt"]


def test_files_of_answers(asked, capsys):
    Path("answers.txt").write_text("\n".join(asked()))
    assert main(JUDGE) == 0
    Path("answers.txt").write_bytes("\r\n".join(['\ufeff"x"', *asked(), "", ""]).encode())
    assert main(JUDGE) == 0
    Path("answers.txt").write_text("\n".join(asked(strictly=True)))
    assert main([*JUDGE, "--report", "report.json"]) == 1
    assert "x < threshold" in capsys.readouterr().out
    assert json.loads(Path("report.json").read_text())["verdict"] == "failed"


@pytest.mark.parametrize(
    ("words", "spoil", "message"),
    [
        (JUDGE, lambda lines: lines[1:], "numbers, but rows.csv has"),
        (JUDGE, lambda lines: [*lines[:2], "1,5", *lines[3:]], "line 3: '1,5' is not one number"),
        ([*JUDGE, "--no-missing"], list, "rows.csv is not what this model and these options"),
        (JUDGE[:3], list, "rows.csv exists"),
        ([*JUDGE, "--report", "answers.txt"], list, "would overwrite"),
    ],
)
def test_bad_files(asked, capsys, words, spoil, message):
    Path("answers.txt").write_text("\n".join(spoil(asked())))
    assert main(words) == 2
    assert message in capsys.readouterr().err


def test_a_model_from_a_script():
    Path("load.py").write_text(
        "import qrf_ref\nmodel = qrf_ref.RegressionTree().fit([1, 2], [5, 7])"
    )
    assert main(["predictor", "load.py", "rows.csv", "--dtype", "float32"]) == 0
    np.savetxt("answers.txt", np.where(np.loadtxt("rows.csv") <= 1.5, 5, 7))
    assert main(["predictor", "load.py", "rows.csv", "answers.txt", "--dtype", "float32"]) == 0
