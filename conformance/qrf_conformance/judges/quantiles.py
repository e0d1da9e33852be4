"""Judges of weighted quantiles and of a forest's quantiles; spec/numerics.md has the bounds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.core.assertions import numbers_of
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.kinds import VECTOR, floats
from qrf_conformance.core.operation import operation
from qrf_conformance.core.standard import CORE, SLACK, Standard, exact_steps
from qrf_conformance.judges.members import EXACT_GRAIN, RESOLUTION, Distributions, Members

# For each kind of mistake: which cells show it, the clause it breaks and what to say.
Mistakes = list[tuple[NDArray[np.bool_], str, str]]


@operation(
    "weighted_quantile",
    {"values": VECTOR, "weights": VECTOR, "quantiles": floats(0, 1)},
    lambda arguments: floats(np.ndim(arguments["quantiles"])),
)
def assert_weighted_quantile(
    answer: Any,
    values: ArrayLike,
    weights: ArrayLike,
    quantiles: ArrayLike,
    standard: Standard = CORE,
) -> None:
    """Each answer is the smallest value of positive weight that reaches its level."""
    members = Members(np.zeros(np.shape(values)), _declared(values, standard), weights)
    found = numbers_of(answer, np.shape(quantiles), "the answer", "QNT-levels")
    distributions = Distributions([members], [[0]], "average")
    mistake = _first_mistake(found[None], distributions, quantiles, "inverse_cdf", standard)
    if mistake is not None:
        clause = "QNT-inverse-cdf" if mistake.clause == "QNT-membership" else mistake.clause
        raise Fault(clause, mistake.message, expected=mistake.expected, actual=mistake.actual)


def assert_member_quantiles(
    answer: Any,
    members: Sequence[Members],
    query_leaves: Any,
    quantiles: ArrayLike,
    *,
    combine: str = "average",
    method: str = "inverse_cdf",
    leave_out: bool = False,
    standard: Standard = CORE,
) -> None:
    """The answer holds the quantiles of the members stored in the leaves that each query reaches.

    `query_leaves` is (trees, queries), with -1 where a tree is not used for a query. With
    `leave_out`, query q is member q of every tree and is left out of its own leaves.
    """
    if (method, combine) != ("linear", "pooled") and method != "inverse_cdf":
        raise ValueError("method must be 'inverse_cdf', or 'linear' with combine='pooled'")
    rounded = [tree._replace(value=_declared(tree.value, standard)) for tree in members]
    distributions = Distributions(rounded, query_leaves, combine, leave_out)
    shape = distributions.total.shape + np.shape(quantiles)
    found = numbers_of(answer, shape, "the answer", "QNT-levels")
    mistake = _first_mistake(found, distributions, quantiles, method, standard)
    if mistake is None:
        return
    # With several trees, a wrong share of weight comes from the way in which they are combined.
    clause = mistake.clause
    if clause == "QNT-inverse-cdf" and len(members) > 1:
        clause = f"QNT-{combine}"
    if leave_out and clause != "QNT-levels":
        clause = "QNT-out-of-bag"
    raise mistake.restated(clause, f"row {mistake.where['rows'][0]}: {mistake.message}")


def assert_leaf_quantiles(
    answer: Any,
    train_leaves: Any,
    y: ArrayLike,
    query_leaves: Any,
    quantiles: ArrayLike,
    *,
    membership: Any = None,
    combine: str = "average",
    method: str = "inverse_cdf",
    leave_out: bool = False,
    standard: Standard = CORE,
) -> None:
    """As `assert_member_quantiles`, from the leaf and membership of each (tree, training row)."""
    if membership is None:
        membership = np.broadcast_to(1.0, np.shape(train_leaves))
    members = [Members(at, y, weight) for at, weight in zip(train_leaves, membership, strict=True)]
    assert_member_quantiles(
        answer,
        members,
        query_leaves,
        quantiles,
        combine=combine,
        method=method,
        leave_out=leave_out,
        standard=standard,
    )


def _declared(values: ArrayLike, standard: Standard) -> Floats:
    with np.errstate(over="ignore"):
        return reals(values).astype(standard.precision).astype(np.float64)


def _first_mistake(
    answer: Floats,
    distributions: Distributions,
    quantiles: ArrayLike,
    method: str,
    standard: Standard,
) -> Fault | None:
    levels = np.atleast_1d(reals(quantiles))
    found = _declared(answer, standard).reshape(len(distributions.total), len(levels))
    judge = _linear_mistakes if method == "linear" else _inverse_cdf_mistakes
    filled, finite = distributions.total[:, None] > 0, np.isfinite(found)
    mistakes: Mistakes = [
        (~filled & ~np.isnan(found), "QNT-empty-leaf", "must be NaN, as no leaf has a member"),
        *(
            (filled & finite & wrong, clause, text)
            for wrong, clause, text in judge(
                np.where(finite, found, 0.0), distributions, levels, standard
            )
        ),
    ]
    # A tree with an empty leaf is the usual source of a NaN where there is a distribution.
    gaps = (distributions.mass == 0).any(axis=0)[:, None]
    mistakes.append((filled & ~finite & gaps, "QNT-empty-leaf", "is missing despite members"))
    mistakes.append((filled & ~finite, f"QNT-{method.replace('_', '-')}", "is not finite"))

    wrong = np.any([cells for cells, _, _ in mistakes], axis=0)
    if not wrong.any():
        return None
    rows = np.flatnonzero(wrong.any(axis=1))
    row, column = rows[0], np.argmax(wrong[rows[0]])
    clause, text = next((clause, text) for cells, clause, text in mistakes if cells[row, column])
    expected = _expected(
        *distributions.weighted_values(row), levels, distributions.total[row], method
    )
    play = 1e-6 if method == "linear" else 0
    if np.any(np.diff(levels) < 0) and np.allclose(found[row], np.sort(expected), play, 0):
        clause, text = "QNT-levels", "belongs to another level: keep the order asked"
    return Fault(
        clause,
        f"the quantile at level {levels[column].item()!r} {text}",
        expected=float(expected[column]),
        actual=float(found[row, column]),
        rows=rows.tolist(),
        level=float(levels[column]),
    )


def _inverse_cdf_mistakes(
    found: Floats, distributions: Distributions, levels: Floats, standard: Standard
) -> Mistakes:
    """A value is the quantile of every level in (weight below it, weight up to and with it]."""
    below, through = distributions.probe(found, "left"), distributions.probe(found, "right")
    count, trees = distributions.count[:, None], len(distributions.trees)
    magnification = distributions.magnification[:, None]
    under = over = SLACK + 2 * (count + trees) * standard.roundoff * magnification
    if exact_steps(standard):
        own_error = (count * RESOLUTION + trees * standard.roundoff) * magnification
        under, over = own_error + 2 * SLACK * levels, own_error - SLACK / 2 * levels
    on_grid = levels % EXACT_GRAIN == 0
    over = np.where(distributions.exact[:, None] & on_grid, 0.0, over)

    low = through.share < levels - under
    high = (below.share >= levels + over) & (below.before > -np.inf)
    if standard.strict:
        low = np.where(levels == 1, through.after < np.inf, low)
        high = np.where(levels == 0, below.before > -np.inf, high) & (levels < 1)
    stranger = below.after != found
    wrong_end = ((levels == 0) | (levels == 1)) & (stranger | low | high)
    on_step = np.abs(below.share - levels) <= SLACK
    return [
        (wrong_end, "QNT-end-levels", "is not the end value that has weight"),
        (stranger, "QNT-membership", "is not one of the values that have weight"),
        (high & on_step, "NUM-steps", "is too high: the value before it already reaches the level"),
        (high, "QNT-inverse-cdf", "is too high: a smaller value already reaches the level"),
        (low, "QNT-inverse-cdf", "is too low: its cumulative weight does not reach the level"),
    ]


def _linear_mistakes(
    found: Floats, distributions: Distributions, levels: Floats, standard: Standard
) -> Mistakes:
    """The answer, give or take rounding, must sit at position level·(N - 1) of the N values."""
    total = distributions.total[:, None]
    least = distributions.probe(np.full(total.shape, -np.inf), "left").after
    greatest = distributions.probe(np.full(total.shape, np.inf), "left").before
    margin = 8 * standard.roundoff * np.where(total > 0, np.maximum(-least, greatest), 0)
    play = total * (SLACK + 4 * standard.roundoff)

    def position(points: Floats, side: Any) -> Floats:
        share, before, after = distributions.probe(points, side)
        between = (points / 2 - before / 2) / (after / 2 - before / 2)
        inside = np.rint(share * total) - 1 + between
        return np.where(before == -np.inf, -np.inf, np.where(after == np.inf, np.inf, inside))

    with np.errstate(all="ignore"):
        low = position(found + margin, "right") < levels * (total - 1) - play
        high = position(found - margin, "left") > levels * (total - 1) + play
    return [(low | high, "QNT-linear", "is not the interpolation of the pooled values")]


def _expected(values: Floats, weights: Floats, levels: Floats, total: float, method: str) -> Floats:
    """What to show in a fault; no verdict rests on it."""
    if not len(values):
        return np.full(len(levels), np.nan)
    running = np.cumsum(weights)
    if method == "linear":
        position = levels * (total - 1)
        ends = np.rint(running * total)[:-1]
        lower = values[np.searchsorted(ends, np.floor(position), side="right")]
        upper = values[np.searchsorted(ends, np.ceil(position), side="right")]
        return np.asarray(lower * (1 - position % 1) + upper * (position % 1))
    slack = SLACK + len(values) * 2.0**-53
    places = np.searchsorted(running[:-1], levels * (1 - slack))
    return np.asarray(values[np.where(levels == 1, -1, places)])
