"""The synthetic data of QRF and QRFR, whose true conditional quantiles are known."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from qrf_conformance.core.arrays import Floats, reals


class Sample(NamedTuple):
    """X (rows, features) and y (rows,), which given X is Gaussian with this mean and sd."""

    X: Floats
    y: Floats
    mean: Floats
    sd: Floats


def qrf_mean(x: Floats) -> Floats:
    return 1.5 * np.sin(2 * np.pi * x) + 0.6 * x


def qrf_sd(x: Floats) -> Floats:
    return 0.25 + 1.1 * x


def qrf_sample(rng: Generator, n_rows: int) -> Sample:
    """QRF §1: a drifting sine whose noise grows with x. x is taken as uniform on [0, 1]."""
    x = rng.uniform(0, 1, n_rows)
    mean, sd = qrf_mean(x), qrf_sd(x)
    return Sample(x[:, None], rng.normal(mean, sd), mean, sd)


def qrfr_sample(rng: Generator, n_rows: int) -> Sample:
    """QRFR §3.2: X1 and X2 move the mean, X2 sets the noise, and X3 to X6 do nothing."""
    x1, x2 = rng.uniform(-3, 3, n_rows), rng.uniform(0, 2, n_rows)
    X = np.column_stack([x1, x2, *rng.normal(size=(4, n_rows))])
    mean, sd = np.sin(1.2 * x1) + 0.3 * x1 + 0.8 * x2, 0.3 + 0.8 * x2
    return Sample(X, rng.normal(mean, sd), mean, sd)


def gaussian_quantiles(mean: ArrayLike, sd: ArrayLike, levels: ArrayLike) -> Floats:
    """mean, sd: numbers or (rows,). levels: (levels,). Returns (rows, levels)."""
    z = np.array([NormalDist().inv_cdf(level) for level in np.ravel(levels)])
    return reals(np.reshape(mean, (-1, 1)) + np.reshape(sd, (-1, 1)) * z)
