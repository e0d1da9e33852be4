"""Every operation that a port may offer."""

from functools import cache

from qrf_conformance.auditing import fit_model
from qrf_conformance.core.operation import DECLARED, Operation
from qrf_conformance.judges import (
    bagging,
    boosting,
    calibration,
    cart,
    dates,
    forest_quantiles,
    permutation,
    point_scores,
    quantiles,
    scores,
    shapley,
    trees,
    tuning,
)

# The modules that declare operations, in the order of the specification.
MODULES = (
    cart,
    trees,
    bagging,
    quantiles,
    forest_quantiles,
    boosting,
    permutation,
    shapley,
    scores,
    point_scores,
    calibration,
    tuning,
    dates,
    fit_model,
)


@cache
def all_operations() -> dict[str, Operation]:
    """Each operation by its name."""
    return {
        op.name: op for home in MODULES for op in DECLARED if op.judge.__module__ == home.__name__
    }
