"""The operations of spec/boosting.md."""

from typing import Any

import numpy as np

from qrf_conformance.judges import boosting
from qrf_conformance.judges.trees import tree_predictions
from qrf_conformance.kinds import BOOSTER, INTEGER, MATRIX, NUMBER, VECTOR
from qrf_conformance.models import leaves_reached
from qrf_conformance.operations import Arguments, Operation
from qrf_conformance.operations.cart import CUTTING


def fitted(booster: Any, arguments: Arguments) -> Any:
    """The training predictions after 0, 1, ... rounds."""
    steps = tree_predictions(booster.trees, arguments["X"])
    return np.vstack([np.full(steps.shape[1], booster.base), steps]).cumsum(axis=0)


def residuals(booster: Any, arguments: Arguments) -> Any:
    """y minus fitted, after 0, 1, ... rounds."""
    return arguments["y"] - fitted(booster, arguments)


def mse(booster: Any, arguments: Arguments) -> Any:
    """The weighted mean square of residuals, after 0, 1, ... rounds."""
    return np.average(residuals(booster, arguments) ** 2, 1, arguments.get("sample_weight"))


def leaves(booster: Any, arguments: Arguments) -> Any:
    """Each round's leaf values from left to right, divided by the learning rate."""
    rate = arguments.get("learning_rate", 0.1)
    return [tree.value[tree.left < 0] / rate for tree in booster.trees]


def leaf_sums(booster: Any, arguments: Arguments) -> Any:
    """The sum of the residuals that enter round 1, in each of its leaves from left to right."""
    tree = booster.trees[0]
    reached = leaves_reached(tree, arguments["X"])
    return np.bincount(reached, residuals(booster, arguments)[0])[tree.left < 0]


def shrinkage(booster: Any, arguments: Arguments) -> Any:
    """Each of round 1's leaves over the mean residual of its rows."""
    sizes = np.unique(leaves_reached(booster.trees[0], arguments["X"]), return_counts=True)[1]
    return leaves(booster, arguments)[0] * sizes / leaf_sums(booster, arguments)


def gains(booster: Any, arguments: Arguments) -> Any:
    """Each round's gain without weights or λ: its drop in SSE over ν(2 − ν)."""
    rate = arguments.get("learning_rate", 0.1)
    return -np.diff(mse(booster, arguments)) * len(arguments["y"]) / (rate * (2 - rate))


BOOST = Operation(
    name="boost",
    required={"X": MATRIX, "y": VECTOR},
    optional={
        **CUTTING,
        "n_estimators": INTEGER,
        "learning_rate": NUMBER,
        "max_depth": INTEGER,
        "l2_regularization": NUMBER,
    },
    result=BOOSTER,
    judge=boosting.assert_boost,
    derived={
        figure.__name__: figure
        for figure in (fitted, residuals, mse, leaves, leaf_sums, shrinkage, gains)
    },
)
STAGED_PREDICT = Operation(
    name="staged_predict",
    required={"booster": BOOSTER, "X": MATRIX},
    result=MATRIX,
    judge=boosting.assert_staged_predict,
)
PREDICT_BOOSTER = Operation(
    name="predict_booster",
    required={"booster": BOOSTER, "X": MATRIX},
    result=VECTOR,
    judge=boosting.assert_predict_booster,
)
