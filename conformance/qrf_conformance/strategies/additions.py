"""What fast libraries add to CART: for each addition, the data and the settings that bring it out.

An addition changes the data that it is given, so any two of them combine.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from qrf_conformance.strategies.scenarios import Data, smooth

KINDS = ("tree", "forest", "booster")
SIZES = ((40, 1), (120, 3), (304, 8))  # rows, and the leaf floor
CATEGORICAL = 1  # the feature that holds categories


def _weighted(data: Data, rng: Generator) -> Data:
    return data._replace(weight=rng.integers(1, 33, len(data.y)) / 8)


def _categories(data: Data, rng: Generator) -> Data:
    """Effects in no order, and in large data more categories than a word has bits."""
    count = 5 + len(data.y) // 16
    X, code = data.X.copy(), rng.integers(0, count, len(data.y))
    X[:, CATEGORICAL] = code
    return data._replace(X=X, y=data.y + 1.5 * rng.normal(size=count)[code])


def _holes(data: Data, rng: Generator) -> Data:
    """The first feature has none. The last one's are like its low or its high values, and those
    of the others are like none of their values."""
    X, missing = data.X.copy(), rng.random(data.X.shape) < [0, 0.15, 0.25, 0.5]
    missing[:, -1] &= rng.choice([-1, 1]) * X[:, -1] > 0.3
    X[missing] = np.nan
    return data._replace(X=X, y=data.y + 2 * missing[:, 2] - 1.5 * missing[:, 1])


def _outliers(data: Data, rng: Generator) -> Data:
    return data._replace(y=data.y + 5 + rng.standard_t(2, len(data.y)).clip(-30, 30) / 4)


def _counts(data: Data, rng: Generator) -> Data:
    return data._replace(y=rng.poisson(2 * np.exp(np.tanh(data.y / 2))).astype(np.float64))


def _amounts(data: Data, rng: Generator) -> Data:
    return data._replace(y=rng.gamma(4, np.exp(np.tanh(data.y / 2))))


def _each(**choices: Sequence[Any]) -> list[dict[str, Any]]:
    return [dict(zip(choices, each, strict=True)) for each in zip(*choices.values(), strict=True)]


def _loss(name: str, **choices: Sequence[Any]) -> list[dict[str, Any]]:
    return _each(loss=[name] * len(SIZES), **choices)


class Addition(NamedTuple):
    """`clauses` begins with the one on cuts. `settings` has an entry for each of SIZES."""

    chapter: str
    clauses: tuple[str, ...]
    settings: Sequence[dict[str, Any]] = ({},) * len(SIZES)
    change: Callable[[Data, Generator], Data] = lambda data, rng: data
    kinds: tuple[str, ...] = KINDS
    rows: int = 1  # how many times the usual number it needs


_BOOSTER, _SMOOTH = ("booster",), ("LOSS-rounds", "LOSS-start")
_REFITTED = (*_SMOOTH, "LOSS-leaf-value")
_SIGNS = [[1, 0, 0, 1], [-1, 0, 1, 1], [1, 0, -1, -1]]
# By the name of its scope, in the order in which they change the data.
ADDITIONS = {
    "weights": Addition("models", ("CART-sample-weight",), change=_weighted),
    "histograms": Addition(
        "histograms", ("HIST-cuts", "HIST-bins"), _each(max_bins=[4, 16, 255]), rows=5
    ),
    "categories": Addition(
        "categories",
        ("CAT-best-cut", "CAT-routing"),
        _each(categorical=[[CATEGORICAL]] * len(SIZES)),
        _categories,
        rows=5,
    ),
    "missing-values": Addition("missing", ("MIS-cuts", "MIS-routing"), change=_holes),
    "row-sampling": Addition(
        "sampling", ("SMP-rows",), _each(row_fraction=[0.5, 0.75, 0.25]), kinds=KINDS[1:]
    ),
    "column-sampling": Addition(
        "sampling", ("SMP-columns",), _each(max_features=[1, 2, 3]), kinds=_BOOSTER
    ),
    "honest": Addition(
        "sampling",
        ("SMP-honest",),
        _each(honest=[True] * len(SIZES), row_fraction=[0.75, 0.5, 0.5]),
        kinds=("forest",),
    ),
    "absolute-loss": Addition(
        "losses", (*_REFITTED, "LOSS-tree-criteria"), _loss("absolute"), _outliers
    ),
    "quantile-loss": Addition(
        "losses", _REFITTED, _loss("quantile", level=[0.25, 0.875, 0.5]), _outliers, _BOOSTER
    ),
    "huber-loss": Addition(
        "losses", _REFITTED, _loss("huber", delta=[0.5, 2.0, 1.0]), _outliers, _BOOSTER
    ),
    "poisson-loss": Addition("losses", (*_SMOOTH, "LOSS-tree-criteria"), _loss("poisson"), _counts),
    "tweedie-loss": Addition(
        "losses", _SMOOTH, _loss("tweedie", power=[1.25, 1.5, 1.75]), _counts, _BOOSTER
    ),
    "gamma-loss": Addition("losses", _SMOOTH, _loss("gamma"), _amounts, _BOOSTER),
    "l1-penalty": Addition(
        "limits", ("LIM-shrunk-leaf",), _each(l1_regularization=[0.5, 2.0, 8.0]), kinds=_BOOSTER
    ),
    "step-limit": Addition(
        "limits", ("LIM-shrunk-leaf",), _each(max_step=[0.5, 1.0, 0.25]), kinds=_BOOSTER
    ),
    "leaf-limit": Addition(
        "limits", ("LIM-leaves",), _each(max_leaves=[3, 7, 16], max_depth=[None, 4, None])
    ),
    "gain-limit": Addition("limits", ("LIM-min-gain",), _each(min_gain=[0.5, 2.0, 4.0])),
    "monotone": Addition("monotone", ("MON-cuts", "MON-kept"), _each(monotone=_SIGNS)),
}


def combine(kind: str, first: str, second: str) -> bool:
    """Whether the specification says what two additions do together."""
    names, shrinking = {first, second}, {"l1-penalty", "step-limit", "monotone"}
    losses = {name for name in names if name.endswith("-loss")}
    refitted = losses & {"absolute-loss", "quantile-loss", "huber-loss"}
    if len(losses) > 1 or (names & shrinking and (refitted or "honest" in names)):
        return False
    if kind == "booster":
        return True
    return not (losses and names & shrinking) and not (
        refitted and names & {"histograms", "categories"}
    )


def case(rng: Generator, names: Sequence[str], size: int) -> tuple[Data, dict[str, Any]]:
    """Data of one of SIZES with these additions, and the arguments of `fit_model` for it."""
    additions, (rows, floor) = [ADDITIONS[name] for name in names], SIZES[size]
    data = smooth(rng, rows * max(each.rows for each in additions), 4)
    data.X[:, 2] = data.X[:, 2].round()
    settings = {"min_samples_leaf": floor}
    for each in additions:
        data, settings = each.change(data, rng), settings | each.settings[size]
    return data, settings
