"""Data that brings out each kind of fault. Scales are powers of two, so they round nothing."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from qrf_conformance.core.check import Level

# What a kind of model has or does. A scenario applies to the families with its trait.
Trait = Literal[
    "bagged",
    "wide targets",
    "sparse",
    "unbinned",
    "exact floor",
    "fractions",
    "one tree",
    "quantile bins",
]


class Data(NamedTuple):
    """What a model is fitted on, in whatever form the scenario hands it over."""

    X: Any
    y: Any
    weight: Any = None


def grid(rng: Generator, rows: int = 96, features: int = 3) -> Data:
    """Features of at most 12 values, so that a binned search is exact. The last matters most."""
    X = rng.integers(-4, 8, (rows, features)).astype(np.float64)
    return Data(X, 4 * (X[:, -1] > 2) + X[:, 0] / 4 + rng.integers(0, 256, rows) / 128)


def smooth(rng: Generator, rows: int = 300, features: int = 3) -> Data:
    """Continuous features and targets, with no ties."""
    X = rng.normal(size=(rows, features))
    return Data(X, X[:, -1] + np.sin(3 * X[:, 0]) + rng.normal(size=rows) / 2)


def zero_weights(rng: Generator, rows: int) -> Any:
    return (rng.random(rows) < 0.6).astype(np.float64)


def _same(values: Any) -> Any:
    return values


def _changed(
    X: Callable[[Any], Any] = _same,
    y: Callable[[Any], Any] = _same,
    weight: Callable[[Generator, int], Any] = lambda rng, rows: None,
) -> Callable[[Generator], Data]:
    def make(rng: Generator) -> Data:
        data = grid(rng)
        return Data(X(data.X), y(data.y), weight(rng, len(data.y)))

    return make


def _exclusive_or(rng: Generator) -> Data:
    X = np.tile([[0.0, 0], [0, 1], [1, 0], [1, 1]], (4, 1))
    return Data(X, (X[:, 0] != X[:, 1]).astype(np.float64))


def _apart(offset: float, rng: Generator) -> Data:
    """An offset that subtracting the mean, as boosters do, does not remove."""
    X, y, _ = grid(rng)
    return Data(X, y + offset * (X[:, 1] > 1))


def _sparse(X: Any) -> Any:
    return import_module("scipy.sparse").csr_matrix(np.where(np.abs(X) < 2, 0, X))


class Scenario(NamedTuple):
    """Data, the settings to fit with, and the stages that judge the result."""

    about: str
    make: Callable[[Generator], Data]
    clause: str = "CART-best-cut"
    level: Level = "core"
    stages: tuple[str, ...] = ()  # all of them
    settings: dict[str, Any] = {}  # noqa: RUF012  (never changed)
    draws: int = 3
    applies: Trait | None = None


CUTS = ("structure", "bins", "legal cuts", "best cuts", "stopping")
SCENARIOS = {
    "grid": Scenario("small whole numbers", grid),
    "leaf-floor": Scenario("a leaf floor of 7", grid, "CART-legal-cut", settings={"leaf": 7}),
    "continuous": Scenario("normal features", smooth, "CART-threshold", settings={"depth": 7}),
    "decimals": Scenario("features in tenths", _changed(X=lambda X: X / 10), "CART-routing"),
    "zero-gain": Scenario("y = x0 xor x1", _exclusive_or, "CART-stopping", "strict", CUTS),
    # Scale
    "tiny-features": Scenario("X × 2^-30", _changed(X=lambda X: X * 2.0**-30), "NUM-scale"),
    "minute-features": Scenario(
        "X × 2^-120", _changed(X=lambda X: X * 2.0**-120), "NUM-scale", "strict", CUTS
    ),
    "huge-features": Scenario(
        "features near float32's largest",
        _changed(X=lambda X: (X + 20) * 2.0**123),
        "NUM-scale",
        "strict",
        (*CUTS, "thresholds"),
    ),
    "close-features": Scenario(
        "features one float32 step apart", _changed(X=lambda X: 1500 + X * 2.0**-13), "CART-routing"
    ),
    "adjacent-features": Scenario(
        "features one float64 step apart",
        _changed(X=lambda X: 1500 + X * 2.0**-42),
        "NUM-scale",
        "strict",
        CUTS,
    ),
    "small-targets": Scenario("y × 2^-14", _changed(y=lambda y: y * 2.0**-14), "NUM-scale"),
    "tiny-targets": Scenario("y × 2^-32", _changed(y=lambda y: y * 2.0**-32), "NUM-scale"),
    "huge-targets": Scenario(
        "y × 2^70", _changed(y=lambda y: y * 2.0**70), "NUM-scale", "strict", CUTS
    ),
    "offset-targets": Scenario(
        "y + 2^30",
        _changed(y=lambda y: y + 2.0**30),
        "NUM-scale",
        "strict",
        CUTS,
        applies="wide targets",
    ),
    "shifted-group": Scenario(
        "y + 2^14 where x1 > 1", partial(_apart, 2.0**14), "NUM-scale", "strict", CUTS
    ),
    "offset-group": Scenario(
        "y + 2^30 where x1 > 1",
        partial(_apart, 2.0**30),
        "NUM-scale",
        "strict",
        CUTS,
        applies="wide targets",
    ),
    # Types
    "integer-targets": Scenario(
        "int8 features and targets",
        _changed(lambda X: (X * 16).astype(np.int8), lambda y: (y * 16).astype(np.int8)),
        "CART-leaf-value",
    ),
    "integer-features": Scenario(
        "int64 features near 2^30", _changed(X=lambda X: X.astype(np.int64) + 2**30), "CART-routing"
    ),
    "float32": Scenario(
        "float32 arrays in column order",
        _changed(lambda X: np.asfortranarray(X / 10, np.float32), lambda y: y.astype(np.float32)),
    ),
    "strided": Scenario(
        "targets and weights that are columns of a larger array",
        _changed(
            y=lambda y: np.column_stack([y, -y])[:, 0],
            weight=lambda rng, rows: rng.uniform(1, 2, (rows, 3))[:, 1],
        ),
        "CART-leaf-value",
    ),
    "sparse": Scenario("a sparse matrix", _changed(X=_sparse), applies="sparse"),
    # Weights
    "whole-weights": Scenario(
        "weights of 1 to 200 as uint8",
        _changed(weight=lambda rng, rows: rng.integers(1, 201, rows).astype(np.uint8)),
        "CART-sample-weight",
    ),
    "fractional-weights": Scenario(
        "weights between 0 and 1",
        _changed(weight=lambda rng, rows: rng.integers(1, 16, rows) / 16),
        "CART-sample-weight",
    ),
    "tiny-weights": Scenario(
        "every weight 2^-30",
        _changed(weight=lambda rng, rows: np.full(rows, 2.0**-30)),
        "CART-sample-weight",
        stages=CUTS,
    ),
    "zero-weights": Scenario(
        "weights of 0 and 1",
        _changed(weight=zero_weights),
        "CART-sample-weight",
        settings={"depth": 6},
    ),
    # Bags
    "few-trees": Scenario(
        "3 trees, so that some rows are in every bag",
        grid,
        "BAG-out-of-bag-mean",
        settings={"trees": 3, "oob_score": True},
        applies="bagged",
    ),
    "small-bags": Scenario(
        "half the rows and one feature drawn",
        grid,
        "BAG-draws",
        settings={"trees": 50, "max_samples": 0.5, "max_features": 1, "oob_score": True},
        draws=1,
        applies="bagged",
    ),
    "large-bags": Scenario(
        "bags larger than the data, with weights",
        _changed(weight=lambda rng, rows: rng.integers(1, 4, rows)),
        "BAG-size",
        settings={"max_samples": 150},
        applies="bagged",
    ),
    # Size
    "two-rows": Scenario("two rows", lambda rng: grid(rng, 2)),
    "many-rows": Scenario(
        "70,001 rows", lambda rng: grid(rng, 70_001), settings={"trees": 2, "depth": 8}, draws=1
    ),
    "many-features": Scenario("301 features", lambda rng: grid(rng, 65, 301), draws=1),
    "many-trees": Scenario("301 trees", grid, settings={"trees": 301, "depth": 1}, draws=1),
    "many-nodes": Scenario(
        "60,000 rows and no depth limit",
        lambda rng: smooth(rng, 60_000, 2),
        settings={"trees": 1, "depth": None},
        draws=1,
        applies="unbinned",
    ),
}
