"""Faulty and correct ports of `weighted_quantile`."""

from functools import partial

import numpy as np

import qrf_ref
from mutants import Mutant, Variant

right = qrf_ref.weighted_quantile


def plain(
    values, weights, levels, *, slack=0.0, side="left", sums=np.float64, floor=0.0, order=None
):
    """The textbook method: sort, one running sum, one search."""
    keep = weights > floor
    values, weights = values[keep], weights[keep]
    order = (order or np.argsort)(values)
    running = np.cumsum(weights[order], dtype=sums)
    place = np.searchsorted(running, np.multiply(levels, running[-1] * (1.0 - slack)), side)
    return values[order][np.minimum(place, len(values) - 1)]


def from_the_top(values, weights, levels):
    """The weight above a value must be at most 1 - level of the total."""
    distinct, place = np.unique(values[weights > 0], return_inverse=True)
    shares = np.bincount(place, weights[weights > 0] / weights.sum())
    above = np.append(0, np.cumsum(shares[::-1])[:-1])
    return distinct[::-1][np.searchsorted(above, 1 - np.asarray(levels), "right") - 1]


def single_precision(values, weights, levels):
    values, weights = (np.float32(array)[weights > 0] for array in (values, weights))
    order = values.argsort()
    running = np.cumsum(weights[order] / weights.sum())
    return values[order][np.searchsorted(running[:-1], np.float32(levels))]


def numpy_like(values, weights, levels):
    """Rescales by the largest weight, then by the total, with no slack."""
    order = np.lexsort((-weights, values))
    order = order[weights[order] > 0]
    running = np.cumsum(weights[order] / weights.max())
    return values[order][np.searchsorted(running / running[-1], levels)]


def past(size, faulty):
    """Right on small input only."""
    return lambda v, w, q: (faulty if len(v) > size else right)(v, w, q)


def interpolated(values, weights, levels):
    order = values.argsort()
    return np.interp(levels, weights[order].cumsum() / weights.sum(), values[order])


def binned(values, weights, levels):
    edges = np.quantile(values, np.linspace(0, 1, 256), method="higher")
    return right(edges[np.searchsorted(edges, values)], weights, levels)


def without_tail(values, weights, levels):
    whole = len(values) // 8 * 8
    return right(values[:whole], weights[:whole], levels)


def assumes_normalised(values, weights, levels):
    total = 1.0 if np.isclose(weights.sum(), 1) else weights.sum()
    return right(values, weights, np.minimum(np.multiply(levels, total / weights.sum()), 1))


def unweighted_if_close(values, weights, levels):
    return right(
        values, weights**0 if np.allclose(weights, weights[0], atol=0) else weights, levels
    )


def first_of_ties(values, weights, levels):
    distinct, first = np.unique(values[weights > 0], return_index=True)
    return right(distinct, weights[weights > 0][first], levels)


def ends_of_all_values(level, pick):
    return lambda v, w, q: np.where(np.equal(q, level), pick(v), right(v, w, q))


def with_levels(change):
    return lambda v, w, q: right(v, w, change(q) if np.ndim(q) else q)


def careful_but_for_the_sum(values, weights, levels):
    return plain(values, weights / weights.max(), levels, slack=1e-12)


FAULTY = {
    "QNT-inverse-cdf": {
        "ignores-weights": lambda v, w, q: np.quantile(v, q),
        "interpolates": interpolated,
        "weights-not-sorted-along": lambda v, w, q: right(np.sort(v), w, q),
        "weights-squared": lambda v, w, q: right(v, w**2, q),
        "weights-rounded-up": lambda v, w, q: right(v, np.ceil(w), q),
        "first-of-equal-values": first_of_ties,
        "integer-answers": lambda v, w, q: np.trunc(right(v, w, q)),
        "float32-values": lambda v, w, q: np.float32(right(v, w, q)),
        "float32-weights": lambda v, w, q: right(v, np.float32(w), q),
        "float32-levels": lambda v, w, q: right(v, w, np.float32(q)),
        "sorts-in-float32": partial(plain, order=lambda v: np.float32(v).argsort(kind="stable")),
        "slack-of-1e-9": partial(plain, slack=1e-9),
        "nearly-normalised-taken-as-is": assumes_normalised,
        "nearly-equal-weights-ignored": unweighted_if_close,
        "drops-the-vector-tail": past(32, without_tail),
        "bins-past-255-values": past(255, binned),
        "float32-sum-past-1000": past(1000, partial(plain, sums=np.float32)),
        "sixteen-bit-indices": partial(plain, order=lambda v: v.argsort().astype(np.uint16)),
    },
    "QNT-end-levels": {
        "prunes-small-weights": lambda v, w, q: plain(v, w, q, floor=1e-9 * w.sum()),
        "level-0-ignores-weights": ends_of_all_values(0, np.min),
        "level-1-ignores-weights": ends_of_all_values(1, np.max),
        "levels-kept-off-the-ends": lambda v, w, q: right(v, w, np.clip(q, 1e-6, 1 - 1e-6)),
        "zero-weights-kept-past-500": past(500, partial(plain, floor=-1)),
    },
    "QNT-levels": {
        "sorts-the-levels": with_levels(np.sort),
        "drops-repeated-levels": with_levels(lambda q: list(dict.fromkeys(q))),
        "sorts-many-levels": with_levels(lambda q: np.sort(q) if len(q) > 255 else q),
    },
    "NUM-steps": {
        "strictly-above": partial(plain, side="right"),
        "strictly-above-past-20000": past(20_000, partial(plain, side="right")),
        "slack-on-the-wrong-side": partial(plain, slack=-1e-12),
        "no-slack": plain,
    },
    "NUM-running-sum": {"drifting-sum": careful_but_for_the_sum},
    "NUM-scale": {
        "absolute-slack": lambda v, w, q: right(
            v, w, np.maximum(np.subtract(q, 1e-12 / w.sum()), 0)
        ),
        "small-values-are-zero": lambda v, w, q: right(v * (abs(v) > 1e-12), w, q),
        "total-overflows": partial(plain, slack=1e-12, sums=np.float64),
    },
    "NUM-refusal": {
        "answers-all-zero-weights": lambda v, w, q: right(v, w if w.any() else w + 1, q),
        "clamps-the-levels": lambda v, w, q: right(v, w, np.clip(q, 0, 1)),
        "drops-negative-weights": lambda v, w, q: right(v, np.maximum(w, 0), q),
    },
}

MUTANTS = [
    Mutant(name, clause, replace={"weighted_quantile": port})
    for clause, ports in FAULTY.items()
    for name, port in ports.items()
]

VARIANTS = [
    Variant("plain-running-sum", replace={"weighted_quantile": plain}),
    Variant("sums-from-the-top", replace={"weighted_quantile": from_the_top}),
    Variant("normalises-twice", replace={"weighted_quantile": numpy_like}),
    Variant(
        "single-precision", replace={"weighted_quantile": single_precision}, precision="float32"
    ),
]
