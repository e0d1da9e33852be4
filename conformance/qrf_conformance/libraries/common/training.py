"""What the adapters share: the user's data, checked against the model, and flat trees."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.auditing.bundle import NotCovered
from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.trees import Tree
from qrf_ref.support import inputs

CATEGORIES = "the specification does not cover categorical features"
SEVERAL_OUTPUTS = "the specification does not cover several outputs"
BINNED = "the search for a cut is binned"
UNKNOWN_ROWS = "the library does not keep the rows that each round was grown on"
MONOTONE = "monotonic constraints"
INTERACTIONS = "interaction constraints"


class Training(NamedTuple):
    """The data that the user says the model was fitted on. Missing features have become 0."""

    X: Floats
    y: Floats
    weight: Floats
    columns: list[Any] | None
    missing: bool
    sparse: bool

    def match(self, n_features: int, names: Any = None, n_rows: int | None = None) -> None:
        """Refuse data that cannot be what the model was fitted on."""
        for what, given, fitted in (
            ("features", self.X.shape[1], n_features),
            ("rows", len(self.X), n_rows),
        ):
            if fitted not in (None, given):
                raise ValueError(f"X has {given} {what}, but the model was fitted on {fitted}")
        if self.columns is not None and names is not None:
            # LightGBM writes a space in a name as an underscore.
            ours, theirs = (
                [str(name).replace(" ", "_") for name in each] for each in (self.columns, names)
            )
            if ours != theirs and sorted(ours) == sorted(theirs):
                raise ValueError(f"X has the columns {ours}, but the model was fitted on {theirs}")


def read_training(X: Any, y: Any, sample_weight: Any) -> Training:
    """Check the user's arrays, frames or sparse matrix."""
    columns, sparse = inputs.column_names(X), hasattr(X, "toarray")
    kinds = [getattr(X, "dtype", "")] if columns is None else getattr(X, "dtypes", ())
    if any(str(kind).lower().startswith(("categor", "enum")) for kind in kinds):
        raise NotCovered(CATEGORIES)
    table = inputs.floats(X.toarray() if sparse else X, "X", missing=True)
    gaps = np.isnan(table)
    table = inputs.matrix(np.where(gaps, 0.0, table))
    targets = inputs.floats(y, "y")
    if targets.ndim == 2 and len(targets) == len(table) and targets.shape[1] > 1:
        raise NotCovered(SEVERAL_OUTPUTS)
    targets = inputs.vector(targets, "y", len(table))
    weight = inputs.sample_weight(sample_weight, len(table))
    return Training(table, targets, weight, columns, bool(gaps.any()), sparse)


def flat_tree(
    leaf: Any,
    feature: ArrayLike,
    threshold: ArrayLike,
    left: ArrayLike,
    right: ArrayLike,
    value: ArrayLike,
) -> Tree:
    """A tree from a library's arrays, whatever they hold at the nodes marked as leaves."""
    feature, left, right = (
        np.where(leaf, -1, np.asarray(index, dtype=np.intp)) for index in (feature, left, right)
    )
    # An infinite threshold parts missing values from all others, as the largest float does.
    largest = np.finfo(np.float64).max
    finite = np.clip(np.asarray(threshold, dtype=np.float64), -largest, largest)
    return Tree(feature, finite, left, right, np.array(value, dtype=np.float64))


def unfitted(model: Any) -> ValueError:
    return ValueError(f"model is a {type(model).__name__} that has not been fitted")


def unsupported(model: Any, supported: str) -> TypeError:
    return TypeError(f"model is a {type(model).__name__}, but audit takes {supported}")


def some_rounds(n_rounds: int) -> Sequence[int]:
    """1, 2, 4, ...: for libraries that take a whole prediction to answer for one round."""
    return [2**power for power in range((n_rounds - 1).bit_length())]


def shares(gains: ArrayLike) -> Floats:
    """Total gains as shares, which is how the specification states importance."""
    gains = np.asarray(gains, dtype=np.float64)
    return gains / gains.sum() if gains.any() else gains
