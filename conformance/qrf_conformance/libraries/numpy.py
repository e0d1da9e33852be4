"""NumPy's inverse-CDF quantile: as a port of `weighted_quantile`, and in its other forms."""

from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.core.check import Check, Level
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.standard import Standard
from qrf_conformance.judges.quantiles import assert_weighted_quantile
from qrf_conformance.libraries.common.library import Library, attempt, library_check

SIXTEENTHS = np.array([8, 16, 0, 8, *range(1, 16)]) / 16
HUNDREDTHS = np.arange(101) / 100


def weighted_quantile(values: Any, weights: Any, quantiles: Any, **options: Any) -> Any:
    return np.quantile(values, quantiles, weights=weights, method="inverted_cdf", **options)


def _with_gaps(values: Any, weights: Any, levels: Any) -> Any:
    values, weights = np.insert(values, 1, np.nan), np.insert(weights, 1, 3)
    return np.nanquantile(values, levels, weights=weights, method="inverted_cdf")


def _along_an_axis(values: Any, weights: Any, levels: Any) -> Any:
    table, weights = np.stack([-values, values], axis=1), np.stack([weights[::-1], weights], axis=1)
    return weighted_quantile(table, weights, levels, axis=0)[:, 1]


def _over_two_axes(values: Any, weights: Any, levels: Any) -> Any:
    values, weights = (np.stack([each, each])[None] for each in (values, weights))
    return weighted_quantile(values, weights, levels, axis=(1, 2))[:, 0]


# Other ways to ask the same question, of small whole values and weights.
FORMS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "small-integers": lambda v, w, q: weighted_quantile(v.astype(np.int8), w.astype(np.uint8), q),
    "float32": lambda v, w, q: weighted_quantile(np.float32(v), np.float32(w), q),
    "one-level": lambda v, w, q: [weighted_quantile(v, w, level) for level in q.tolist()],
    "percentile": lambda v, w, q: np.percentile(v, 100 * q, weights=w, method="inverted_cdf"),
    "nanquantile": _with_gaps,
    "axis": _along_an_axis,
    "two-axes": _over_two_axes,
    "repeated": lambda v, w, q: np.quantile(v.repeat(w.astype(int)), q, method="inverted_cdf"),
}


def _judge_form(form: str, levels: Any, level: Level, rng: Generator) -> None:
    for size in (*range(2, 30), 300):
        values = rng.permutation(size) % 100 - 50.0
        for weights in (np.ones(size), np.append(rng.choice([0, 0, 1, 2, 200], size - 1), 1.0)):
            answer = attempt(FORMS[form], values, weights, levels)
            try:
                standard = Standard(strict=level == "strict")
                assert_weighted_quantile(answer, values, weights, levels, standard)
            except Fault as fault:
                fault.where |= {"values": values.tolist(), "weights": weights.tolist()}
                raise


def checks() -> Iterator[Check]:
    if np.lib.NumpyVersion(np.__version__) < "2.0.0":
        raise ValueError(f"NumPy {np.__version__} has no weighted quantile; it came with 2.0")
    for form in FORMS:
        body = partial(_judge_form, form, SIXTEENTHS, "core")
        yield library_check("forms", form, "QNT-inverse-cdf", body, "core")
    for form in ("one-level", "float32", "repeated"):
        body = partial(_judge_form, form, HUNDREDTHS, "strict")
        yield library_check("forms", f"{form}-steps", "NUM-steps", body, "strict")


LIBRARY = Library(
    "numpy",
    {"numpy": "numpy"},
    checks=checks,
    port=SimpleNamespace(weighted_quantile=weighted_quantile),
)
