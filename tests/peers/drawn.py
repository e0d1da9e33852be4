"""Randomly drawn training sets, for the tests that no sound model raises an alarm."""

import os
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

# QRF_DRAWN=0:1000 draws a thousand models of each library.
SEEDS = range(*map(int, os.environ.get("QRF_DRAWN", "0:40").split(":")))


class Drawn(NamedTuple):
    X: object
    y: np.ndarray
    weight: np.ndarray | None
    categorical: list[int]
    missing: bool


def pick(rng, *options):
    return options[rng.integers(len(options))]


def sometimes(rng, chance=0.25, **choices):
    """For each setting, with that chance, one of its choices."""
    return {name: pick(rng, *values) for name, values in choices.items() if rng.random() < chance}


def drawn_data(rng, missing=True, categories=False, sparse_ok=True, positive=False):
    n, p = pick(rng, 12, 60, 200, 200, 700, 700, 3000), pick(rng, 1, 2, 4, 4, 7, 15)
    kinds = (
        lambda: rng.normal(size=n),
        lambda: rng.integers(0, 2, n),
        lambda: rng.integers(-3, 9, n),
        lambda: rng.normal(size=n).round(1),
        lambda: np.sin(2 * np.pi * rng.integers(1, 13, n) / 12),  # equal values, rounded apart
        lambda: 1000 * rng.lognormal(size=n),
        lambda: rng.exponential(size=n) * (rng.random(n) < 0.3),
    )
    X = np.column_stack([pick(rng, *kinds)() for _ in range(p)]).astype(float)
    z = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9)
    y = (
        z @ rng.normal(size=p)
        + np.sin(2 * z[:, 0]) * z[:, -1]
        + pick(rng, 0.1, 1) * rng.standard_t(4, n)
    )
    categorical = [at for at in range(p) if categories and rng.random() < 0.4]
    for at in categorical:
        count = pick(rng, 2, 3, 4, 9, 30)
        X[:, at] = (count * rng.random(n) ** pick(rng, 1, 2)).astype(int)
        y += rng.normal(size=count)[X[:, at].astype(int)]
    if positive:
        y = pick(rng, lambda m: rng.gamma(2, m), lambda m: rng.poisson(m) + 1.0)(
            np.exp(y.clip(-6, 6) / 2)
        )
    y = pick(rng, y, y, y.round() + positive, 1e4 * y, 50 + y, y / 100)
    if missing := missing and rng.random() < 0.5:
        X[rng.random((n, p)) < rng.choice([0, 0.05, 0.4], p)] = np.nan
        y = y + np.isnan(X[:, 0]) * y.std()
    weight = pick(
        rng, None, None, None, rng.integers(1, 4, n).astype(float), rng.uniform(0.2, 3, n)
    )
    if categorical or rng.random() < 0.2:
        X = pd.DataFrame(X).add_prefix("column ")
        for name in X.columns[categorical]:
            X[name] = X[name].map("kind {:.0f}".format, na_action="ignore").astype("category")
    elif sparse_ok and not missing and rng.random() < 0.3:
        X = pick(rng, sparse.csr_matrix, sparse.csc_matrix)(X * (rng.random((n, p)) < 0.5))
    return Drawn(X, y, weight, categorical, missing)
