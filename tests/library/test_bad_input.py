"""Every core function, called as a hurried user would: the right answer or a clear error."""

import copy
import inspect
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

import qrf_ref
from qrf_ref import Booster, QuantileRegressionForest, Tree
from qrf_ref.support import inputs

STUMP = Tree([1, -1, -1], [0.5, 0, 0], [1, -1, -1], [2, -1, -1], [0, 1, 3])
ROWS = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
GOOD = {
    **dict.fromkeys(["X", "X_train", "background"], ROWS),
    **dict.fromkeys(["x", "y", "values", "weights", "sample_weight"], np.array([1.0, 2, 4, 3])),
    **dict.fromkeys(["bags", "membership"], np.array([[2.0, 0, 1, 1]])),
    **dict.fromkeys(["draws", "permutations"], np.array([[1.0, 0, 3, 2]])),
    **dict.fromkeys(["n_rows", "n_features"], 4),
    **dict.fromkeys(["n_estimators", "n_repeats", "n_trees", "max_depth", "seed"], 2),
    **dict.fromkeys(["max_features", "max_samples", "learning_rate", "correlation"], 0.5),
    **dict.fromkeys(["min_samples_leaf", "l2_regularization", "variance", "random_state"], 1),
    "quantiles": np.array([1.0, 0.0]),
    "dates": [7, 7, 9, 9],
    "groups": [[0, 1]],
    "tree": STUMP,
    "trees": [STUMP],
    "model": STUMP,
    "covers": [[4, 1, 3]],
    "booster": Booster(1.0, [STUMP]),
    "predict": lambda X: X[:, 0] * X[:, 1],
    "combine": "pooled",
    "method": "linear",
    "loss": "mae",
}
FUNCTIONS = [
    function
    for function in vars(qrf_ref).values()
    if inspect.isfunction(function)
    and function.__module__ in ("qrf_ref.reference", "qrf_ref.tree_shapley")
]
ARGUMENTS = [(f, name) for f in FUNCTIONS for name in inspect.signature(f).parameters]
ARRAYS = [(f, name) for f, name in ARGUMENTS if isinstance(GOOD[name], np.ndarray)]


def each(pairs):
    ids = [f"{function.__name__}-{name}" for function, name in pairs]
    return pytest.mark.parametrize(("function", "name"), pairs, ids=ids)


def call(function, **changes):
    good = {name: GOOD[name] for name in inspect.signature(function).parameters}
    return function(**good | changes)


def plain(result):
    """A result with its forests opened up, so that two results can be compared."""
    return [*map(plain, result)] if isinstance(result, tuple | qrf_ref.Forest) else result


def with_first(array, value):
    array = array.astype(object)
    array.flat[0] = value
    return array.tolist()


@each(ARRAYS)
def test_spoilt_arrays_are_refused_by_name_and_cause(function, name):
    good = GOOD[name]
    for spoilt, cause in [
        (with_first(good, np.nan), "NaN"),
        (with_first(good, -np.inf), "infinity"),
        (with_first(good, "1"), "text"),
        (with_first(good, None), "NoneType"),
        (with_first(good, [1, 2]), "ragged"),
        (with_first(good, 2**60 + 1), "float64 cannot hold"),
        (with_first(good, 10**400), "too large"),
        (good + 0j, "complex"),
        (np.ma.masked_equal(good, good.flat[0]), "masked"),
        (good[:0], "empty|shape"),
        (np.stack([[good, good]] * 2), "shape"),
    ]:
        with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b.*({cause})"):
            call(function, **{name: spoilt})


@each(ARRAYS)
def test_other_forms_of_an_array_give_the_same_answer(function, name):
    good = GOOD[name]
    frozen = good.copy()
    frozen.flags.writeable = False
    forms = [frozen, good.tolist(), np.asfortranarray(good), np.ma.array(good)]
    forms += [good.astype(kind) for kind in (np.float32, np.uint8, object, ">f8")]
    if good.shape == (4,):
        forms += [good[:, None], pd.Series(good, index=[3, 2, 1, 0])]
    expected = plain(call(function))
    for form in forms:
        before = copy.deepcopy(form)
        assert_equal(plain(call(function, **{name: form})), expected)
        assert_equal(np.asarray(form), np.asarray(before))


@each([pair for pair in ARGUMENTS if pair not in ARRAYS])
@pytest.mark.parametrize("bad", ["mena", -1, np.nan, [], {}], ids=repr)
def test_other_arguments_are_refused_by_name(function, name, bad):
    changes = {name: bad}
    if function is qrf_ref.permutation_importance:
        changes["permutations"] = None  # so that the options for drawing them count
    with pytest.raises((ValueError, TypeError), match=name):
        call(function, **changes)


WRONG = {
    "y": [([1, 2, 3], "has 3 values, but 4")],
    "sample_weight": [
        ([1, -1, 1, 1], "negative"),
        ([0, 0, 0, 0], "all zero"),
        ([1, 1], "has 2 values"),
        ([1, 1e-201, 1, 1], "spans a factor"),
    ],
    "weights": [([1, -1, 1, 1], "negative"), ([0, 0, 0, 0], "all zero")],
    "quantiles": [(95, "from 0 to 1"), ([0.5, -0.1], "from 0 to 1")],
    "bags": [([[1, 1, 1]], "shape"), ([[1, 1, 1, 0.5]], "whole numbers")],
    "membership": [([[1, -1, 1, 1]], "negative"), ([[1, 1, 1, 1]] * 2, "shape")],
    "draws": [([[1, 2, 3, 4]], "from 0 to 3")],
    "permutations": [([[0, 0, 2, 3]], "exactly once"), ([[2, 1, 0, 3]], "another date")],
    "dates": [([1, 2], "has 2 values"), (["1/2/2024"] * 4, "ISO"), ([1, 2, np.nan, 3], "missing")],
    "groups": [([[2]], "from 0 to 1"), (["size"], "not a column"), ([[True, False]], "not True")],
    "max_features": [(5, "only"), (1.5, "fraction"), (True, "integer")],
    "n_estimators": [(10**9, "limit"), (2.0, "integer")],
    "background": [([[1, 2, 3]], "has 3 features")],
    "predict": [(lambda X: X, "one value for each row"), (lambda X: X[:, 0] * np.nan, "NaN")],
    "tree": [
        (STUMP._replace(left=[0, -1, -1]), "not a tree"),
        (STUMP._replace(right=[3, -1, -1]), "from -1 to 2"),
        (STUMP._replace(feature=[1, 0, -1]), "at leaves"),
    ],
    "trees": [
        (STUMP, "sequence of trees"),
        ([[[-1, 0, -1], [0] * 3, [-1, 1, -1], [-1, 2, -1], [0] * 3]], "cycle"),
    ],
}


@each([(function, name) for function, name in ARGUMENTS if name in WRONG])
def test_values_that_make_no_sense_are_refused_by_name_and_cause(function, name):
    for bad, cause in WRONG[name]:
        with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b.*{re.escape(cause)}"):
            call(function, **{name: bad})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"membership": "inbag"}, "membership must be one of"),
        ({"method": "linear"}, "set combine='pooled'"),
        ({"bootstrap": "no"}, "bootstrap must be True or False"),
        ({"bootstrap": False, "max_samples": 0.5}, "max_samples needs bootstrap"),
        ({"bootstrap": False, "membership": "out_of_bag"}, "no row is out of bag"),
        ({"n_jobs": 0}, "n_jobs must not be 0"),
        ({"max_samples": 10**12}, "max_samples is .* over the limit"),
        ({"random_state": 0.5}, "random_state must be an integer"),
    ],
)
def test_forest_settings_are_refused_by_name(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        QuantileRegressionForest(**settings).fit(ROWS, GOOD["y"])


def test_large_integers_are_found_in_a_frame_that_also_holds_floats():
    frame = pd.DataFrame({"id": 2**60 + np.arange(4), "size": ROWS[:, 0]})
    with pytest.raises(ValueError, match="X holds the integer 1152921504606846977"):
        qrf_ref.best_split(frame, GOOD["y"])


@pytest.mark.parametrize("shape", [(1, 21), (1, 5000), (2000, 10)])
@pytest.mark.parametrize("function", [qrf_ref.shapley_values, qrf_ref.conditional_shapley_values])
def test_shapley_refuses_at_once_what_cannot_finish(function, shape):
    with pytest.raises(ValueError, match="too large to enumerate"):
        function(pytest.fail, np.zeros(shape), np.zeros(shape))


def test_boosting_that_diverges_is_refused():
    with pytest.raises(ValueError, match="learning_rate is too large"):
        qrf_ref.boost(ROWS, GOOD["y"], learning_rate=1e10)


def test_a_background_row_whose_labels_are_out_of_order_is_refused():
    frame = pd.DataFrame(ROWS * [1, 4], columns=["a", "b"])
    values = qrf_ref.shapley_values(lambda rows: rows["b"], frame[:1], frame.mean())
    assert values.tolist() == [[0, -2]]
    with pytest.raises(ValueError, match=r"background has the labels \['b', 'a'\]"):
        qrf_ref.shapley_values(pytest.fail, frame, frame.mean()[::-1])


def test_predict_gets_a_frame_for_a_frame_and_may_spoil_it():
    def predict(rows):
        result = rows["a"].to_numpy() * 2
        rows["a"] = 0.0
        return result

    frame = pd.DataFrame(ROWS, columns=["a", "b"])
    result = qrf_ref.permutation_importance(
        predict, frame, [0, 0, 2, 2], groups=["a", ["b"]], permutations=[3, 2, 1, 0]
    )
    assert result.importances.tolist() == [[4], [0]]
    assert qrf_ref.shapley_values(predict, frame[3:], frame[:1]).tolist() == [[2, 0]]


@pytest.mark.parametrize(
    "dates",
    [
        [10, 9, 10, 11],
        ["2024-10-01", "2024-09-30", "2024-10-01T00:00", "2025-01"],
        np.array(["2024-10-01", "2024-09-30", "2024-10-01", "2025-01-01"], "datetime64[D]"),
        pd.Series(pd.to_datetime([10, 9, 10, 11], unit="D", utc=True)),
    ],
)
def test_dates_of_every_kind_are_put_in_time_order(dates):
    assert inputs.date_codes(dates).tolist() == [1, 0, 1, 2]
