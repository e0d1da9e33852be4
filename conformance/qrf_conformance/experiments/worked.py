"""The numbers that the documents print about their generators, recomputed from our generators.

vectors.json holds them. They are not operations, so no port is ever asked for them.
"""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from qrf_conformance.core.arrays import Floats
from qrf_conformance.experiments import generators, panel
from qrf_conformance.experiments.verdicts import Finding, Number
from qrf_conformance.vectors import Vector


def noise_sd(x: float) -> float:
    return float(generators.qrf_sd(np.array(x)))


def band_multiplier(level: float) -> float:
    return float(generators.gaussian_quantiles(0, 1, [level])[0, 0])


def signal_sd(loading: float) -> float:
    mean = _expected(panel.interaction)
    return loading * float(np.sqrt(_expected(lambda *q: (panel.interaction(*q) - mean) ** 2)))


def average_slope() -> float:
    """The least-squares slope on q1, which has variance 1 and is independent of q2 and q3."""
    return _expected(lambda q1, q2, q3: q1 * panel.interaction(q1, q2, q3))


def signal_to_noise(daily_sd: float) -> float:
    """Over a label, a steady signal adds up in size and independent shocks add up in variance."""
    return panel.HORIZON * (daily_sd / panel.OWN_SD) ** 2


def columns(n_noise: int = panel.NOISE_COLUMNS, prices: bool = True) -> int:
    features = panel.simulate(np.random.default_rng(0), panel.linear, 0, 80, 1, n_noise).features
    return len(features[0, 0] if prices else np.delete(features[0, 0], panel.PRICE))


def loading_multiple() -> float:
    return panel.STRONG_LOADING / panel.MAIN_LOADING


def _expected(function: Callable[[Floats, Floats, Floats], Floats]) -> float:
    """The mean of a function of three independent standard normals.

    The signal has kinks at 0, so each half-line gets its own Gauss-Legendre rule, out to 9 sd.
    """
    nodes, weights = np.polynomial.legendre.leggauss(32)
    q = np.outer([-4.5, 4.5], nodes + 1).ravel()
    mass = np.tile(4.5 * weights, 2) * np.exp(-(q**2) / 2) / np.sqrt(2 * np.pi)
    return float(function(*np.meshgrid(q, q, q)) @ mass @ mass @ mass)


ROUTINES: dict[str, Callable[..., float]] = {
    "noise_sd": noise_sd,
    "band_multiplier": band_multiplier,
    "signal_sd": signal_sd,
    "average_slope": average_slope,
    "signal_to_noise": signal_to_noise,
    "columns": columns,
    "loading_multiple": loading_multiple,
}


def load() -> list[Vector]:
    return list(json.loads(Path(__file__).with_name("vectors.json").read_bytes())["vectors"])


def compute(vector: Vector) -> float:
    return ROUTINES[vector["routine"]](**vector["args"])


def findings(document: str) -> list[Finding]:
    """Each number that the document prints, beside the one computed."""
    numbers: list[Finding] = []
    for vector in load():
        source, _, section = vector["source"].partition(" ")
        if source == document and "printed" in vector:
            label, printed = f"{section} {vector['label']}", vector["printed"]
            erratum = printed if vector.get("erratum") else ""
            numbers.append(Number(label, compute(vector), printed, erratum))
    return numbers
