"""Tuning intervals: coverage on unseen rows, and the narrowest setting that holds it.

The rules are in spec/tuning.md.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref.reference import SLACK
from qrf_ref.support import inputs
from qrf_ref.support.arrays import Floats
from qrf_ref.support.inputs import RandomState
from qrf_ref.validation.calibration import central_levels
from qrf_ref.validation.copies import originals
from qrf_ref.validation.folds import Fold, row_indices
from qrf_ref.validation.scores import complete_rows, picp, pinaw
from qrf_ref.validation.settings import Grid, Setting, configured, expand, seeded

Folds = Iterable[tuple[ArrayLike, ArrayLike]]

BELOW, ABOVE = 0.02, 0.03  # TUN-window: how far PICP may fall short of, or exceed, the coverage


class Coverage(NamedTuple):
    """PICP and PINAW on held-out rows and, apart from them, on each model's training rows."""

    picp: float
    pinaw: float
    in_sample_picp: float
    in_sample_pinaw: float


class Tuning(NamedTuple):
    """The scores of every setting, and the best one: None if no PICP lies inside the window.

    `best` also holds the forest's other parameters, so it is all that is needed to build one.
    """

    best: Setting | None
    settings: list[Setting]
    scores: list[Coverage]
    window: tuple[float, float]

    def __str__(self) -> str:
        inside = "a PICP from {:.4g} to {:.4g}".format(*self.window)
        lines = ["  PICP  PINAW  in-sample PICP  setting"] + [
            f"{score.picp:6.3f} {score.pinaw:6.3f} {score.in_sample_picp:15.3f}  {setting}"
            for setting, score in zip(self.settings, self.scores, strict=True)
        ]
        if self.best is None:
            return "\n".join([*lines, f"No setting has {inside}. Try others, or calibrate."])
        tried = {name for setting in self.settings for name in setting}
        chosen = {name: value for name, value in self.best.items() if name in tried}
        return "\n".join([*lines, f"Narrowest with {inside}: {chosen}"])


def tune_intervals(
    forest: Any,
    grid: Grid,
    X: ArrayLike,
    y: ArrayLike,
    coverage: float = 0.8,
    *,
    folds: int | Folds = 5,
    random_state: RandomState = 0,
) -> Tuning:
    """TUN-window: cross-validate every setting on the same folds, and choose among them.

    grid: a dict of lists, or a list of dicts. Print the result for a table and a verdict.
    """
    settings = expand(grid)
    forests = [configured(forest, setting) for setting in settings]
    seed = inputs.seed(random_state)
    X, y, folds = _folded(X, y, folds, seed)
    scores = [
        cross_validated_coverage(each, X, y, coverage, folds=folds, random_state=seed)
        for each in forests
    ]
    best = narrowest_in_window([s.picp for s in scores], [s.pinaw for s in scores], coverage)
    window = (coverage - BELOW, coverage + ABOVE)
    if best is None:
        return Tuning(None, settings, scores, window)
    # A name with "__" reaches into a step of a Pipeline, and that step is a parameter itself.
    others = {name: value for name, value in forests[best].get_params().items() if "__" not in name}
    return Tuning(others | settings[best], settings, scores, window)


def narrowest_in_window(picp: ArrayLike, pinaw: ArrayLike, coverage: float) -> int | None:
    """TUN-window: the first setting of least PINAW with coverage − 0.02 ≤ PICP ≤ coverage + 0.03.

    picp, pinaw: (settings,). Returns None if there is none: the nearest miss is not an answer.
    """
    picp = inputs.levels(inputs.vector(picp, "picp"), "picp")
    pinaw = inputs.vector(pinaw, "pinaw", len(picp))
    central_levels(coverage)
    if pinaw.min() < 0:
        raise ValueError("pinaw must not be negative")
    excess = picp - coverage
    inside = np.flatnonzero((excess >= -BELOW - SLACK) & (excess <= ABOVE + SLACK))
    return int(inside[pinaw[inside].argmin()]) if inside.size else None


def cross_validated_coverage(
    forest: Any,
    X: ArrayLike,
    y: ArrayLike,
    coverage: float = 0.8,
    *,
    folds: int | Folds = 5,
    random_state: RandomState = 0,
) -> Coverage:
    """TUN-coverage: fit a copy of the forest on each fold, and score its central interval.

    folds: how many to deal the rows into at random, or (train, test) pairs of row indices. Rows
    that are dated need `walk_forward_folds`: random folds would let the future in.
    random_state: seeds the dealing, and a forest whose own random_state is None.
    Rows with NaN are left out, and copies of a row are dealt into one fold.
    """
    levels = central_levels(coverage)
    seed = inputs.seed(random_state)
    X, y, folds = _folded(X, y, folds, seed)
    bounds = np.empty((len(folds), len(y), 2))
    for fold, (train, _) in enumerate(folds):
        model = seeded(forest, seed)
        model.fit(X[train], y[train])
        predicted = inputs.floats(model.predict(X, quantiles=levels), "the result of predict")
        if predicted.shape != bounds[fold].shape:
            raise ValueError(
                f"forest must predict a column for each level, {bounds[fold].shape}, "
                f"not shape {predicted.shape}"
            )
        bounds[fold] = predicted
    return fold_coverage(y, bounds[..., 0], bounds[..., 1], folds)


def fold_coverage(y: ArrayLike, lower: ArrayLike, upper: ArrayLike, folds: Folds) -> Coverage:
    """TUN-coverage: PICP and PINAW of the folds' test rows, pooled; and of their training rows.

    y: (rows,). lower, upper: (folds, rows), the bounds that each fold's model gives to every row.
    """
    y = inputs.vector(y, "y", missing=True)
    checked = _checked(folds, len(y))
    lower = inputs.floats(lower, "lower", missing=True)
    upper = inputs.floats(upper, "upper", missing=True)
    if not lower.shape == upper.shape == (len(checked), len(y)):
        raise ValueError(
            f"lower and upper must have shape (folds, rows) = ({len(checked)}, {len(y)}), "
            f"not {lower.shape} and {upper.shape}"
        )
    scores = []
    for side in [fold.test for fold in checked], [fold.train for fold in checked]:
        fold, row = np.arange(len(side)).repeat([len(rows) for rows in side]), np.concatenate(side)
        pooled = y[row], lower[fold, row], upper[fold, row]
        scores += [picp(*pooled), pinaw(*pooled)]
    return Coverage(*scores)


def trim_weights(weights: ArrayLike, X_train: ArrayLike, X: ArrayLike, k: int) -> Floats:
    """TUN-trim: of each query's rows of positive weight keep the k nearest; rescale to sum to 1.

    weights: (queries, rows), as from forest.weights(X). Distance is Euclidean, in the units of the
    features given. Rows as near as the k-th all stay, so the order of the rows does not matter.
    """
    inputs.same_columns(X, inputs.column_names(X_train))
    X_train = inputs.matrix(X_train, "X_train")
    X = inputs.matrix(X, "X", X_train.shape[1])
    k = inputs.integer(k, "k", 1)
    weights = inputs.floats(weights, "weights")
    if weights.shape != (len(X), len(X_train)):
        wanted = f"(queries, rows) = ({len(X)}, {len(X_train)})"
        raise ValueError(f"weights must have shape {wanted}, not {weights.shape}")
    trimmed = np.zeros(weights.shape)
    for query, line in enumerate(weights):
        rows = np.flatnonzero(inputs.weights(line, f"weights[{query}]", len(line)))
        if len(rows) > k:
            # Halving keeps the difference finite; hypot never squares, so no scale overflows it.
            gaps = np.abs(X_train[rows] / 2 - X[query] / 2) / X.shape[1]
            distance = np.hypot.reduce(gaps, axis=1)
            rows = rows[distance * (1 - SLACK) <= np.partition(distance, k - 1)[k - 1]]
        kept = line[rows] / line[rows].max()
        trimmed[query, rows] = kept / kept.sum()
    return trimmed


def _folded(
    X: ArrayLike, y: ArrayLike, folds: int | Folds, seed: int
) -> tuple[Floats, Floats, list[Fold]]:
    """The complete rows, and folds of them: as given, or dealt at random."""
    X = inputs.matrix(X, missing=True)
    y = inputs.vector(y, "y", len(X), missing=True)
    rows = np.arange(len(y))
    X, y, kept = complete_rows(X=X, y=y, rows=rows)
    if isinstance(folds, Iterable):
        place = np.full(len(rows), -1)
        place[kept] = np.arange(len(kept))
        moved = [[place[side] for side in fold] for fold in _checked(folds, len(rows))]
        left = [Fold(train[train >= 0], test[test >= 0]) for train, test in moved]
        if not (left := [fold for fold in left if fold.train.size and fold.test.size]):
            raise ValueError("no fold has rows without NaN in X or y, to train on and to test")
        return X, y, left
    n_folds, original = inputs.integer(folds, "folds", 2), originals(X, y)
    if n_folds > (n_rows := int(original.max()) + 1):
        raise ValueError(f"folds is {n_folds}, but there are only {n_rows} rows")
    inputs.table_size(n_folds * len(y), "folds × rows")
    dealt = np.random.default_rng(seed).permutation(n_rows)[original] % n_folds
    sides = [(dealt != k, dealt == k) for k in range(n_folds)]
    return X, y, [Fold(np.flatnonzero(train), np.flatnonzero(test)) for train, test in sides]


def _checked(folds: Folds, n_rows: int) -> list[Fold]:
    try:
        pairs = [(train, test) for train, test in folds]
    except (TypeError, ValueError):
        raise TypeError("folds must be a list of (train, test) pairs of row indices") from None
    checked = [Fold(*(row_indices(rows, "folds", n_rows) for rows in pair)) for pair in pairs]
    if not checked or not all(len(rows) for fold in checked for rows in fold):
        raise ValueError("folds must not be empty, and each needs training rows and test rows")
    if any(np.isin(test, train).any() for train, test in checked):
        raise ValueError("folds must not test on a row that they train on")
    return checked
