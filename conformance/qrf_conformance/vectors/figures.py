"""Figures that the documents print but no operation returns, each worked out from an answer."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from qrf_conformance.core.operation import Arguments, Operation
from qrf_conformance.core.trees import leaves_reached, tree_predictions


def drop_at_tenfold(answer: float, arguments: Arguments) -> Any:
    """What ten times as many trees take off: nine tenths of the answer's excess over ρσ²."""
    return 0.9 * (answer - arguments["correlation"] * arguments["variance"])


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


def _weights(arguments: Arguments) -> Any:
    return arguments.get("sample_weight", np.ones(len(arguments["y"])))


def _sides(split: Any, arguments: Arguments) -> list[tuple[Any, Any, float]]:
    left = arguments["X"][:, split.feature] <= split.threshold
    pairs = (left, split.left_value), (~left, split.right_value)
    return [(arguments["y"][side], _weights(arguments)[side], value) for side, value in pairs]


def mean(split: Any, arguments: Arguments) -> Any:
    """The node's mean: the two sides' values, averaged by their weights."""
    total = sum(weight.sum() * value for _, weight, value in _sides(split, arguments))
    return total / _weights(arguments).sum()


def sse_children(split: Any, arguments: Arguments) -> Any:
    """The weighted squared error of each side about its value."""
    return np.array([weight @ (y - value) ** 2 for y, weight, value in _sides(split, arguments)])


def sse_after(split: Any, arguments: Arguments) -> Any:
    """The sum of sse_children."""
    return sse_children(split, arguments).sum()


def sse_parent(split: Any, arguments: Arguments) -> Any:
    """sse_after plus the gain."""
    return sse_after(split, arguments) + split.gain


def mean_gap(cuts: Any, arguments: Arguments) -> Any:
    """right_value minus left_value, for each cut."""
    return cuts.right_value - cuts.left_value


def balance(cuts: Any, arguments: Arguments) -> Any:
    """Each cut's gain over the square of its mean_gap."""
    return cuts.gain / mean_gap(cuts, arguments) ** 2


def tree_fitted(tree: Any, arguments: Arguments) -> Any:
    """The tree's prediction for each training row."""
    return tree_predictions([tree], arguments["X"])[0]


def n_folds(folds: Any, args: Arguments) -> int:
    """The number of folds."""
    return len(folds)


def label_delay(folds: Any, args: Arguments) -> int:
    """Steps from the first fold's last training date to its first test date."""
    step = np.unique(args["dates"], return_inverse=True)[1]
    return int(step[folds[0].test].min() - step[folds[0].train].max())


def labelled_test_dates(folds: Any, args: Arguments) -> int:
    """Test dates whose label is known by the last date: all but the last `label_delay` of them."""
    tested = np.concatenate([fold.test for fold in folds])
    return len(np.unique(args["dates"][tested])) - label_delay(folds, args)


def opening_dates(folds: Any, args: Arguments) -> list[int]:
    """The first test date of each fold."""
    return [int(args["dates"][fold.test].min()) for fold in folds]


def shuffled_loss(answer: Any, _: Arguments) -> Any:
    """The loss after shuffling, (groups, repeats): the baseline plus each importance."""
    return answer.baseline + answer.importances


def mean_importance(answer: Any, _: Arguments) -> Any:
    """Each group's importance, averaged over the repeats."""
    return answer.importances.mean(axis=1)


def weighted_mean(answer: Any, arguments: Arguments) -> Any:
    """Each query's weighted mean of column 0 of X_train, which stands in for the targets."""
    return answer @ arguments["X_train"][:, 0]


def total(answer: Any, _: Arguments) -> Any:
    """The sum of each row's Shapley values."""
    return answer.sum(axis=1)


def chosen_picp(setting: int, args: Arguments) -> float:
    """The PICP of the setting chosen."""
    return float(args["picp"][setting])


def _named(*figures: Callable[[Any, Arguments], Any]) -> dict[str, Any]:
    return {each.__name__: each for each in figures}


# Operation -> figure -> its function of (answer, arguments).
FIGURES: dict[str, dict[str, Callable[[Any, Arguments], Any]]] = {
    "forest_variance": _named(drop_at_tenfold),
    "boost": _named(fitted, residuals, mse, leaves, leaf_sums, shrinkage, gains),
    "cut_gains": _named(mean_gap, balance),
    "best_split": _named(mean, sse_children, sse_after, sse_parent),
    "grow_tree": {"fitted": tree_fitted},
    "walk_forward_folds": _named(n_folds, label_delay, labelled_test_dates, opening_dates),
    "permutation_importance": _named(shuffled_loss, mean_importance),
    "leaf_weights": _named(weighted_mean),
    "shapley_values": _named(total),
    "narrowest_in_window": _named(chosen_picp),
}


def figure(operation: Operation, path: str, answer: Any, arguments: Arguments) -> Any:
    """What a path such as `result.gain[0]` or `mse[2]` picks from a canonical answer."""
    root, *steps = re.findall(r"-?\w+", path)
    value = answer if root == "result" else FIGURES[operation.name][root](answer, arguments)
    for step in steps:
        value = getattr(value, step) if step.isidentifier() else value[int(step)]
    return value
