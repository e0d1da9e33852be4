"""A tree prints as a tree."""

import pickle

import numpy as np
import pytest

import qrf_ref
from qrf_ref import GradientBoosting, QuantileRegressionForest, RegressionTree, Tree

X, Y = [[0, 0], [0, 1], [1, 0]], [0, 2, 9]
DRAWN = """\
{0} <= 0.5?
|- yes: {1} <= 0.5?
|  |- yes: 0
|  `- no:  2
`- no:  9"""


def test_a_tree_prints_its_questions_and_leaves():
    tree = qrf_ref.grow_tree(X, Y)
    assert str(tree) == DRAWN.format("x[0]", "x[1]")
    assert tree.text(["size", "two\nlines"]) == DRAWN.format("size", r"'two\nlines'")
    assert tree.text(max_depth=0) == "x[0] <= 0.5? ..."
    with pytest.raises(ValueError, match="feature_names has 1 names"):
        tree.text(["size"])


@pytest.mark.parametrize(
    "grow",
    [
        lambda frame: qrf_ref.grow_tree(frame, Y),
        lambda frame: qrf_ref.boost(frame, Y).trees[0],
        lambda frame: qrf_ref.grow_forest(frame, Y, [[1, 1, 1]])[0],
        lambda frame: RegressionTree().fit(frame, Y).tree_,
        lambda frame: pickle.loads(pickle.dumps(RegressionTree().fit(frame, Y))).tree_,
        lambda frame: GradientBoosting().fit(frame, Y).booster_.trees[0],
        lambda frame: QuantileRegressionForest(2, 1, 1, 2, False, n_jobs=2).fit(frame, Y).trees_[1],
    ],
)
def test_a_tree_grown_on_a_frame_prints_its_column_names(grow):
    frame = pytest.importorskip("pandas").DataFrame(X, columns=["size", "age"])
    assert str(grow(frame)).startswith("size <= 0.5?\n")


def test_close_thresholds_print_apart():
    tree = qrf_ref.grow_tree(1e9 + np.array([0, 2, 4]), Y)
    assert str(tree).startswith("x[0] <= 1000000003?\n|- yes: x[0] <= 1000000001?\n")


def test_a_large_tree_prints_its_top_and_says_how_to_see_the_rest():
    tree = qrf_ref.grow_tree(range(128), range(128))
    *lines, note = str(tree).splitlines()
    assert (len(lines), note) == (63, "255 nodes: .text() draws them all")
    assert len(tree.text().splitlines()) == 255


def test_arrays_that_form_no_tree_print_as_arrays():
    assert str(Tree([0], [0], [0], [0], [0])).startswith("Tree(feature=[0], ")
