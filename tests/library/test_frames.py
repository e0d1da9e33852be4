"""`predict` gets the caller's dtypes, columns and index, from every library of data frames."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import qrf_ref
from qrf_ref import conditional_shapley_values, permutation_importance, shapley_values

MIXED = pd.DataFrame(
    {
        "code": np.array([1, 2], "int16"),
        "id": [2**60 + 1, 2**60 + 2],
        "flag": [False, True],
        "sector": pd.Categorical(["oil", "bank"], ["oil", "bank", "unused"]),
        "name": ["x", "y"],
        "size": np.array([0.1, 0.3], "float32"),
        "gap": pd.array([None, 4], "Int64"),
        "day": pd.to_datetime(["2024-01-01", "2024-01-02"], utc=True),
    }
)
SECOND = ["2", str(2**60 + 2), "True", "bank", "y", "0.3", "4", "2024-01-02"]
WORTH = 2.0 ** np.arange(8)


def as_polars(frame):
    polars = pytest.importorskip("polars")
    return polars.DataFrame(as_arrow(frame))


def as_arrow(frame):
    return pytest.importorskip("pyarrow").Table.from_pandas(frame, preserve_index=False)


def as_objects(frame):
    return frame.to_numpy(object)


def types(table):
    if hasattr(table, "schema"):
        return table.schema
    return table.dtypes.tolist() if hasattr(table, "dtypes") else table.dtype


def reads_as_text(table):
    """Column j adds 2**j where its text begins as that of the second row, and has no ".0"."""
    table = table.to_pandas() if hasattr(table, "to_pandas") else pd.DataFrame(table)
    text = table.to_numpy(object).astype(str)
    text[:, 6] = np.char.replace(text[:, 6], ".0", "")  # to_pandas makes floats of gaps
    return (np.char.startswith(text, SECOND) & ~np.char.endswith(text, ".0")) @ WORTH


@pytest.mark.parametrize("convert", [pd.DataFrame, as_polars, as_arrow, as_objects])
def test_every_type_of_column_reaches_predict_as_it_was(convert):
    X = convert(MIXED)

    def predict(rows):
        assert (type(rows), types(rows)) == (type(X), types(X))
        return reads_as_text(rows)

    y, swap = [0, WORTH.sum()], [1, 0]
    rise = permutation_importance(predict, X, y, permutations=swap)
    assert rise.importances[:, 0].tolist() == (WORTH**2).tolist()
    by_date = qrf_ref.importance_by_date(predict, X, y, [0, 0], permutations=swap)
    assert by_date.mse_rise.tolist() == (WORTH**2).tolist()
    for background in (X[:1], MIXED[:1], MIXED.iloc[0]):
        assert shapley_values(predict, X[1:], background)[0] == pytest.approx(WORTH)
    # Any one feature reveals all the others, so they share the gap to the mean equally.
    assert conditional_shapley_values(predict, X[1:], X)[0] == pytest.approx([255 / 16] * 8)


@pytest.mark.parametrize("dtype", ["int32", "float32", "bool"])
def test_an_array_keeps_its_dtype(dtype):
    X = np.array([[0, 0], [1, 1]], dtype)

    def predict(rows):
        return rows[:, 0].astype(str) == X[1, 0].astype(str)

    rise = permutation_importance(predict, X, [0, 1], permutations=[1, 0])
    assert rise.importances.tolist() == [[1], [0]]
    assert shapley_values(predict, X[1:], [0.0, 0.0]).tolist() == [[1, 0]]


@pytest.mark.parametrize("convert", [pd.DataFrame, as_polars, as_arrow, np.asarray])
def test_a_background_between_the_integers_is_not_rounded(convert):
    X = convert(pd.DataFrame({"a": [1, 2], "b": [0, 1]}))
    values = shapley_values(lambda rows: np.asarray(rows) @ [1, 10], X, [1.5, 0.25])
    assert values.tolist() == [[-0.5, -2.5], [0.5, 7.5]]


def test_a_background_that_the_frame_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="background has values in column 'sector'"):
        shapley_values(pytest.fail, MIXED, MIXED.assign(sector="gold"))


def test_predict_gets_the_index_and_labels_of_the_frame():
    index = pd.MultiIndex.from_tuples([("mon", "A"), ("mon", "A"), ("tue", "B")], names=[*"dn"])
    X = pd.DataFrame([[1, "u"], [2, "v"], [3, "w"]], index, pd.Index([7, 5], name="j"), object)
    seen = []
    permutation_importance(lambda rows: seen.append(rows) or [0] * 3, X, [0] * 3)
    assert_frame_equal(seen[0], X)
    assert all(rows.index.equals(index) for rows in seen)

    def doubled_on_tuesday(rows):
        return rows[7] * np.where(rows.index.get_level_values("d") == "tue", 2, 1)

    assert shapley_values(doubled_on_tuesday, X, X[:1]).tolist() == [[0, 0], [1, 0], [4, 0]]


def test_columns_that_share_a_label_keep_their_own_credit():
    X = pd.DataFrame([[0, 0, 0], [1, 2, 3]], columns=[*"aba"])

    def predict(rows):
        return rows.to_numpy() @ [1, 1, 1]

    assert shapley_values(predict, X[1:], X[:1])[0] == pytest.approx([1, 2, 3])
    for groups, expected in [(None, [1, 4, 9]), (["a", 2], [16, 9])]:
        rise = permutation_importance(predict, X, [0, 6], groups=groups, permutations=[1, 0])
        assert rise.importances[:, 0].tolist() == expected


@pytest.mark.parametrize(
    "labels",
    [[1, 2, 3], [1, "b", 0], [1.0, 0.5, 2.0], [("a", 1), ("a", 2), ("b", 1)], [*"abc"]],
    ids=str,
)
def test_groups_name_labels_before_positions(labels):
    X = pd.DataFrame([[0, 0, 0], [1, 2, 3]], columns=pd.Index(labels))
    for groups in ([[labels[0]]], [labels[0]], [X.columns[:1]], X.columns[:1]):
        rise = permutation_importance(
            lambda rows: rows.sum(axis=1), X, [0, 6], groups=groups, permutations=[1, 0]
        )
        assert rise.importances.tolist() == [[1]]


def test_a_position_is_refused_where_labels_are_numbers():
    with pytest.raises(ValueError, match="groups names 0, which is not a column"):
        permutation_importance(pytest.fail, pd.DataFrame({1: [0], 2: [0]}), [0], groups=[[0]])


@pytest.mark.parametrize("convert", [as_polars, as_arrow])
def test_estimators_take_any_table_and_check_its_columns(convert):
    frame = pd.DataFrame({"a": [1, 2, 3], "b": [0.5, 0.5, 0.5]})
    tree = qrf_ref.RegressionTree().fit(convert(frame), [1, 5, 9])
    assert tree.feature_names_in_.tolist() == ["a", "b"]
    assert tree.predict(convert(frame)).tolist() == tree.predict(frame).tolist() == [1, 5, 9]
    with pytest.raises(ValueError, match="X has the columns"):
        tree.predict(convert(frame[["b", "a"]]))
