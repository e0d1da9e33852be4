"""What several stages work out from a bundle, each thing once."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TypeVar

import numpy as np

from qrf_conformance.auditing.bundle import Bundle, Recorded
from qrf_conformance.auditing.probes import sample_probes
from qrf_conformance.core.arrays import Floats, Indices
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.standard import Standard
from qrf_conformance.core.trees import assert_structure, leaves_of
from qrf_conformance.judges.growth import Growth, Rules

# A live model predicts as many training rows as make this many (tree, row) pairs, and gives
# quantiles, which cost far more, for the first few.
PREDICTION_PAIRS = 1_000_000
QUANTILE_ROWS = 500

# Compiled libraries ignore gaps between values, and gains, below fixed floors. The core level
# excuses that only where a floor is negligible beside the data's own scale.
GAP_FLOOR, NEGLIGIBLE_GAP = 1e-7, 1e-3  # share of the feature's range
GAIN_FLOOR, NEGLIGIBLE_GAIN = 1e-6, 1e-4  # share of the targets' sum of squares

Convention = TypeVar("Convention")


class Written(Standard):
    """For numbers from a file: R's usual writer keeps 15 digits, however many it is asked for."""

    @property
    def roundoff(self) -> float:
        return max(super().roundoff, 5e-15)


class Subject:
    """A bundle under audit. Raises a Fault if its trees are not well formed."""

    def __init__(self, bundle: Bundle, strict: bool) -> None:
        self.bundle, self.profile, self.strict = bundle, bundle.profile, strict
        self.nodes = assert_structure(bundle.trees, bundle.X.shape[1])
        self.n_trees = len(bundle.trees)
        self.y = bundle.y.astype(self.profile.targets).astype(np.float64)
        self.arithmetic = Written if isinstance(bundle.model, Recorded) else Standard
        self.standard = self.arithmetic(self.profile.sums)
        drawn = bundle.bags is not None and self.profile.sample_weight == "draws"
        self.row_weight = np.ones(len(self.y)) if drawn else bundle.sample_weight

    @cached_property
    def train_leaves(self) -> Indices:
        """The leaf of each training row within each tree: (trees, rows)."""
        return self.leaves(self.bundle.X)

    @cached_property
    def recorded(self) -> Recorded:
        """The model's answers. A live one is asked about training rows, then some probes."""
        model = self.bundle.model
        if isinstance(model, Recorded):
            return model
        rows = self.bundle.X[: max(QUANTILE_ROWS, PREDICTION_PAIRS // self.n_trees)]
        queries = np.vstack([rows, sample_probes(self.growth, self.profile)])
        return Recorded(queries, model.answer(queries, QUANTILE_ROWS))

    def leaves(self, X: Floats) -> Indices:
        return leaves_of(self.nodes, X, self.profile.routing) - self.nodes.roots[:, None]

    @cached_property
    def gain_floor(self) -> float:
        """The gain that may go untaken: see GAIN_FLOOR."""
        weight = self.row_weight
        spread = weight @ (self.y - np.average(self.y, weights=weight)) ** 2
        return float(np.fmin(GAIN_FLOOR, NEGLIGIBLE_GAIN * spread))

    @cached_property
    def rules(self) -> Rules:
        settings, profile = self.bundle.settings, self.profile
        stored = self.arithmetic(profile.gradients)
        roundoff = 0.0 if stored == Standard() else stored.roundoff
        may_stop = profile.zero_gain == "stops" or settings.min_gain > 0
        # Adding the floor to a float32 value can round it up to twice its size.
        gap = np.minimum(2 * GAP_FLOOR, NEGLIGIBLE_GAP * np.ptp(self.bundle.X, axis=0))
        return Rules(
            max_depth=settings.max_depth,
            min_samples_leaf=settings.min_samples_leaf,
            features_drawn=settings.max_features,
            l2_regularization=settings.l2_regularization,
            learning_rate=settings.learning_rate,
            routing=profile.routing,
            floor_counts=profile.leaf_floor,
            min_samples_split=settings.min_samples_split,
            min_gain=settings.min_gain if may_stop else None,
            feature_gap=0.0 if self.strict else gap,
            equal_targets_stop=self.strict,
            # The judges allow four times the accuracy, and a leaf value rests on two settings.
            accuracy=max(roundoff, self.bundle.setting_error / 2),
        )

    @cached_property
    def growth(self) -> Growth:
        """The trees with the rows, weights and targets that each was grown on."""
        return self.measured(self.rules)

    def measured(self, rules: Rules) -> Growth:
        bundle = self.bundle
        targets, noise = self._residuals() if bundle.kind == "booster" else (self.y, 0.0)
        return Growth(
            bundle.trees,
            bundle.X,
            targets,
            bags=bundle.bags,
            sample_weight=self.row_weight,
            rules=rules,
            standard=Standard(strict=self.strict),
            target_noise=noise,
        )

    def _residuals(self) -> tuple[Floats, Floats]:
        """Rounds are summed in the library's precision: allowing for float32's drift instead
        would hide errors a hundred times larger."""
        steps = self.nodes.value[self.train_leaves[:-1] + self.nodes.roots[:-1, None]]
        start = np.full((1, len(self.y)), self.bundle.base)
        fitted = np.concatenate([start, steps], dtype=self.profile.sums).cumsum(axis=0)
        size = np.maximum(np.abs(fitted).max(axis=1), np.abs(self.y).max())
        drift = 4 * np.arange(self.n_trees) * Standard().roundoff
        return self.y - fitted, (2 * self.standard.roundoff + drift) * size


def judge_convention(
    judge: Callable[[Convention], None], declared: Convention, others: Mapping[str, Convention]
) -> None:
    """Judge under the declared convention; a fault names the first other one that would pass."""
    try:
        judge(declared)
    except Fault as fault:
        for description, other in others.items():
            try:
                judge(other)
            except Fault:
                continue
            fault.message += f"; matches {description}"
            break
        raise
