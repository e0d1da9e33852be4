"""Sound engines pass. Faulty ones fail, with a row that shows it, a place and a cause."""

from functools import cache

import numpy as np
import pytest

from engines import Engine
from qrf_conformance import audit_predictor
from qrf_conformance.predictors import trial

ensemble = pytest.importorskip("sklearn.ensemble")


def data(rows=400, holes=True):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 5)) * [1, 10, 0.1, 1, 100] + [0, 0, 0, 5, 0]
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + np.abs(X[:, 3] - 5) + X[:, 4] / 100 + 6
    X[rng.random(X.shape) < 0.1 * holes] = np.nan
    return X, np.abs(y + rng.normal(size=rows) / 3)


@cache
def fitted(name):
    return {
        "forest": lambda: ensemble.RandomForestRegressor(8, max_depth=5, random_state=0),
        "boosting": lambda: ensemble.GradientBoostingRegressor(n_estimators=12, random_state=0),
        "hist": lambda: ensemble.HistGradientBoostingRegressor(max_iter=12),
        "poisson": lambda: ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=12),
    }[name]().fit(*data(holes=name != "boosting"))


def float32(values):
    return values.astype(np.float32).astype(float)


def with_trees(choose):
    return lambda model: Engine(model, trees=choose(Engine(model).trees))


def reading(change):
    return lambda model: lambda X: Engine(model)(change(X))


def answering(change):
    return lambda model: lambda X: change(Engine(model)(X), X)


def each(name, change, **changes):
    return lambda model: Engine(model, **changes).each(name, change)


def built(**changes):
    return lambda model: Engine(model, **changes)


def overwrites_its_input(model):
    def predict(X):
        answers, X[:] = Engine(model)(X), 0
        return answers

    return predict


def reuses_its_output(model):
    buffer = np.zeros(100_000)

    def predict(X):
        buffer[: len(X)] = Engine(model)(X)
        return buffer[: len(X)]

    return predict


def takes_only_float32(model):
    def predict(X):
        if X.dtype != np.float32:
            raise TypeError("expected float32")
        return Engine(model, sums=np.float32)(X)

    return predict


SOUND = {
    "the model": lambda model: model.predict,
    "float64": Engine,
    "float32 sums": built(sums=np.float32),
    "float32 sums in 8 lanes": built(sums=np.float32, lanes=8),
    "float32 leaves": each("value", float32),
    "last tree first": with_trees(lambda trees: trees[::-1]),
    "a column": answering(lambda y, X: y[:, None]),
    "a list of outputs": answering(lambda y, X: [y[:, None].astype(np.float32)]),
    "a list": answering(lambda y, X: y.tolist()),
    "squeezed": answering(lambda y, X: y.squeeze()),
    "overwrites its input": overwrites_its_input,
    "reuses its output": reuses_its_output,
    "takes only float32": takes_only_float32,
}


@pytest.mark.parametrize(
    ("kind", "name"),
    [("forest", name) for name in SOUND]
    + [(kind, name) for kind in ("boosting", "hist", "poisson") for name in list(SOUND)[:5]],
)
def test_a_sound_engine_passes(kind, name):
    report = audit_predictor(fitted(kind), SOUND[name](fitted(kind)))
    assert report.ok, report


# name: the kind of model, the engine, and words of the cause
FAULTY = {
    "< for <=": ("hist", built(goes_left=np.less), "x < threshold"),
    "float32 thresholds": ("forest", each("threshold", float32), "thresholds to float32"),
    "thresholds printed with %f": ("hist", each("threshold", lambda t: t.round(6)), "6 decimals"),
    "thresholds printed with %g": (
        "hist",
        each("threshold", lambda t: np.array([float(f"{x:g}") for x in t])),
        "thresholds to 6 significant digits",
    ),
    "float64 rows": ("forest", built(reads=np.float64), "does not round the rows"),
    "float32 rows": ("hist", built(reads=np.float32), "rounds the rows to float32"),
    "all in float32, with <": (
        "hist",
        each("threshold", float32, reads=np.float32, goes_left=np.less),
        "thresholds to float32, and goes left if x < threshold",
    ),
    "NaN right": ("forest", each("missing_left", np.zeros_like), "(NaN) right"),
    "NaN left": ("hist", each("missing_left", np.ones_like), "(NaN) left"),
    "NaN reversed": ("hist", each("missing_left", np.invert), "(NaN) the wrong way"),
    "NaN as zero": ("hist", reading(np.nan_to_num), "(NaN) as zero"),
    "NaN passed on": ("hist", answering(lambda y, X: y + 0 * X[:, 0]), "answers NaN"),
    "zero as NaN": ("hist", reading(lambda X: np.where(X == 0, np.nan, X)), "zero as missing"),
    "no start": ("boosting", built(base=0.0), "wrong start value"),
    "a start of 0.5": ("poisson", built(base=0.5, sums=np.float32), "wrong start value: 0.5"),
    "last round dropped": ("hist", with_trees(lambda t: t[:-1]), "first 11 of 12 trees"),
    "half of a forest": ("forest", with_trees(lambda t: t[:4]), "first 4 of 8 trees"),
    "first round dropped": ("boosting", with_trees(lambda t: t[1:]), "leaves out tree 0"),
    "a round repeated": ("hist", with_trees(lambda t: [*t, t[7]]), "counts tree 7 twice"),
    "summed, not averaged": ("forest", built(mean=False), "sums the trees"),
    "no learning rate": ("boosting", each("value", lambda v: 10 * v), "the trees by 10"),
    "no link": ("poisson", built(link=np.positive), "leaves out the link"),
    "float16 leaves": ("forest", each("value", np.float16), "values to float16"),
    "rounded answers": ("hist", answering(lambda y, X: y.round(3)), "answers to 3 decimals"),
    "columns reversed": ("hist", reading(lambda X: X[:, ::-1]), "columns out of order"),
    "two columns swapped": ("forest", reading(lambda X: X[:, [0, 3, 2, 1, 4]]), "3 for 1, 1 for 3"),
    "columns shuffled": ("hist", reading(lambda X: X[:, [2, 4, 1, 0, 3]]), "columns out of order"),
    "two faults": (
        "hist",
        each("missing_left", np.zeros_like, base=0.0),
        "; and it sends every missing value",
    ),
    "a fault that is not known": ("hist", answering(lambda y, X: y + X[:, 0] ** 2), "No known"),
}


@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_engine_fails_with_its_cause(name):
    kind, make, cause = FAULTY[name]
    model, engine = fitted(kind), make(fitted(kind))
    failure = audit_predictor(model, engine).failure
    assert cause in failure.detail
    row = np.array([failure.query])
    assert failure.expected == pytest.approx(model.predict(row)[0], rel=1e-12)
    assert failure.actual == pytest.approx(engine(row)[0], rel=1e-12, nan_ok=True)
    assert failure.actual != pytest.approx(failure.expected, rel=1e-7)


def test_the_place_of_a_widespread_fault_is_a_cut_on_which_the_row_lies():
    engine = Engine(fitted("hist"), goes_left=np.less)
    failure = audit_predictor(fitted("hist"), engine).failure
    assert failure.query[failure.feature] == engine.trees[failure.tree].threshold[failure.node]


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("threshold", lambda t: np.nextafter(t, np.inf), "It sends rows the wrong way at one cut"),
        ("threshold", lambda t: t - 0.3, "It sends rows the wrong way at one cut"),
        ("feature", lambda f: f != 1, "It sends rows the wrong way at one cut"),
        ("missing_left", np.invert, "It sends a missing value (NaN) the wrong way at one cut"),
    ],
)
def test_one_wrong_cut_is_located(name, change, cause):
    engine = Engine(fitted("hist"))
    node = np.flatnonzero(~engine.trees[9].leaf)[-1]
    failure = audit_predictor(fitted("hist"), engine.at(9, node, name, change)).failure
    assert (failure.tree, failure.node) == (9, node)
    assert cause in failure.detail


def test_any_order_of_many_columns_is_traced():
    rng = np.random.default_rng(0)
    X, order = rng.normal(size=(300, 30)), rng.permutation(30)
    model = ensemble.HistGradientBoostingRegressor(max_iter=8).fit(X, X[:, 0] * X[:, 1])
    failure = audit_predictor(model, lambda X: model.predict(X[:, order])).failure
    assert f"it reads column {order[0]} for 0, {order[1]} for 1" in failure.detail


def test_of_two_wrong_leaves_one_is_located_and_no_cause_is_claimed():
    engine = Engine(fitted("hist"))
    places = [(tree, np.flatnonzero(engine.trees[tree].leaf)[-1]) for tree in (8, 11)]
    engine.at(*places[0], "value", lambda v: v + 0.01).at(*places[1], "value", lambda v: v - 0.3)
    failure = audit_predictor(fitted("hist"), engine).failure
    # Two trees may have a leaf over the very same rows, and then both are named.
    assert (failure.tree, failure.node) in places or failure.detail.endswith("in tree 8)")
    assert "No known cause explains every mismatch" in failure.detail


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(trial, "SIZES", (1, 17))
    monkeypatch.setattr(trial, "LARGEST_BATCH", 100)


@cache
def many_trees(offset):
    X, y = data(holes=False)
    model = ensemble.GradientBoostingRegressor(
        n_estimators=500, subsample=0.3, max_features=2, random_state=0
    )
    return model.fit(X, y + offset)


@pytest.mark.parametrize(
    ("offset", "sums", "error"), [(0, np.float32, 1e-4), (1e6, np.float64, 1e-4)]
)
def test_one_rare_leaf_of_500_trees_is_located(offset, sums, error, small_batches):
    """The error is under 500 roundings in float32, so a bound for the worst case would hide it."""
    model = many_trees(offset)
    assert error < 500 * 2**-24 * model.init_.constant_.item()
    engine, stored = Engine(model, sums=sums), model.estimators_[321, 0].tree_
    assert audit_predictor(model, engine).ok
    leaf = np.where(stored.children_left < 0, stored.n_node_samples, np.inf).argmin()
    failure = audit_predictor(model, engine.at(321, leaf, "value", lambda v: v + error)).failure
    assert (failure.tree, failure.node) == (321, leaf)
    assert "in the value of one leaf" in failure.detail


@pytest.mark.parametrize("lanes", [1, 2])
@pytest.mark.parametrize("mean", ["first", "last"])
def test_float32_errors_that_all_lean_one_way_are_allowed(mean, lanes, small_batches):
    """Every tree repeats a price that ends in .99, so the errors add up as n, and not as √n."""
    x = np.arange(6.0)
    model = ensemble.RandomForestRegressor(1, bootstrap=False).fit(x[:, None], 7 * x + 0.99)
    model.estimators_ *= 500
    assert audit_predictor(model, Engine(model, sums=np.float32, mean=mean, lanes=lanes)).ok


@pytest.mark.parametrize("scale", [1e-20, 1e-9, 1e20])
def test_the_tolerance_follows_the_scale_of_the_targets(scale, small_batches):
    X, y = data()
    model = ensemble.HistGradientBoostingRegressor(max_iter=12).fit(X, y)
    for (predictor,) in model._predictors:
        predictor.nodes["value"] *= scale
    model._baseline_prediction *= scale
    assert audit_predictor(model, Engine(model, sums=np.float32)).ok
    assert not audit_predictor(model, Engine(model).each("value", lambda v: 1.001 * v)).ok


def in_batches(change):
    return lambda X: change(Engine(fitted("hist"))(X))


@pytest.mark.parametrize(
    "predict",
    [
        in_batches(lambda y: np.where(np.arange(len(y)) < len(y) // 8 * 8, y, 0)),
        in_batches(lambda y: y if len(y) > 1 else y + 1),
        in_batches(lambda y: y[np.arange(len(y)) % 65_536]),
        in_batches(lambda y: y[:10_000]),
        in_batches(np.sort),
    ],
    ids=["the tail of 8 lanes", "one row", "16-bit rows", "cut short", "rows mixed up"],
)
def test_a_fault_of_batches_fails(predict):
    report = audit_predictor(fitted("hist"), predict)
    assert report.verdict == "failed"
    assert report.failure.name == "batch sizes" or "depends on the batch" in report.failure.detail
