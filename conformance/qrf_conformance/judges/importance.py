"""Judge each feature's share of what the cuts gained (CART-importance)."""

from typing import Any, Literal, NamedTuple

import numpy as np

from qrf_conformance.core.arrays import Floats, Indices, scaled
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.standard import Standard
from qrf_conformance.judges.criteria import Gains


class Credits(NamedTuple):
    """What each cut earns for its feature: amount ± error, in units of 2^exponent."""

    tree: Indices
    feature: Indices
    amount: Floats
    error: Floats
    exponent: Floats

    @classmethod
    def of(cls, gains: Gains) -> "Credits":
        nodes, inner = gains.growth.nodes, gains.growth.inner
        columns = (
            nodes.tree,
            nodes.feature,
            gains.own - gains.penalty,
            gains.tolerance,
            gains.exponent,
        )
        return cls(*(column[inner] for column in columns))  # type: ignore[arg-type]


@np.errstate(all="ignore")
def assert_importance(
    answer: Any,
    credits: Credits,
    n_features: int,
    standard: Standard,
    averaged: Literal["trees", "cuts"] | None = None,
) -> Floats:
    """`answer` is each feature's share of all credit. Gives the right shares.

    Averaged over "trees", each tree's shares are found first and the trees then count equally.
    Averaged over "cuts", a feature has the mean credit of its cuts instead of their sum.
    """
    tree, feature, gain, error, exponent = credits
    if (varied := gain != 0).any():
        gain, error = scaled([gain, error], exponent - exponent[varied].max())
    if averaged == "trees":
        total, total_error = np.bincount(tree, gain)[tree], np.bincount(tree, error)[tree]
        gain = np.where(total > 0, gain / total, 0.0)
        error = np.where(total > 0, (error + gain * total_error) / total, 1.0)
    cuts = np.bincount(feature, minlength=n_features)
    divisor = np.maximum(cuts, 1) if averaged == "cuts" else 1
    gains, errors = (np.bincount(feature, terms, n_features) / divisor for terms in (gain, error))
    shares = gains / gains.sum() if gains.sum() > 0 else np.zeros(n_features)
    tolerance = np.where(errors > 0, 1.0, 0.0)  # shares of a total that is all rounding
    if gains.sum() > 2 * errors.sum():
        tolerance = (errors + shares * errors.sum()) / (gains.sum() - errors.sum())
        tolerance += 2 * (len(gain) * shares + n_features * (cuts > 0)) * standard.roundoff
    assert_near(answer, shares, tolerance, "the importance", "CART-importance", "feature")
    return np.asarray(shares)
