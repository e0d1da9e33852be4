"""What several stages work out from a bundle, each thing once."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TypeVar

import numpy as np

from qrf_conformance.auditing.bundle import BINS, Bundle, Recorded
from qrf_conformance.auditing.probes import queries_for
from qrf_conformance.core.arrays import Indices, reals
from qrf_conformance.core.faults import Fault, NotChecked
from qrf_conformance.core.standard import Standard
from qrf_conformance.core.tables import Table
from qrf_conformance.core.trees import assert_structure, leaves_of
from qrf_conformance.judges.columns import Columns
from qrf_conformance.judges.growth import Rules
from qrf_conformance.judges.importance import Credits

# A live model predicts as many training rows as make this many (tree, row) pairs, and gives
# quantiles, which cost far more, for the first few.
PREDICTION_PAIRS = 1_000_000
QUANTILE_ROWS = 500

# Compiled libraries ignore gaps between values, and gains, below fixed floors. The core level
# excuses that only where a floor is negligible beside the data's own scale.
GAP_FLOOR, NEGLIGIBLE_GAP = 2e-7, 1e-3  # share of the feature's range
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
        self.settings, self.boosted = bundle.settings, bundle.kind == "booster"
        self.nodes = assert_structure(bundle.trees, bundle.n_features)
        self.n_trees = len(bundle.trees)
        self.gap = (0.0, 0.0) if strict else (GAP_FLOOR, NEGLIGIBLE_GAP)
        self.X = self.profile.routing.read(bundle.X)
        self.y = reals(bundle.y.astype(self.profile.targets))
        self.arithmetic = Written if isinstance(bundle.model, Recorded) else Standard
        self.standard = self.arithmetic(self.profile.sums)
        node_sums = (
            self.profile.sums if self.profile.node_sums == "as_sums" else self.profile.node_sums
        )
        self.node_standard = Standard(node_sums, strict)
        drawn = bundle.bags is not None and self.profile.sample_weight == "draws"
        self.row_weight = np.ones(len(self.y)) if drawn else bundle.sample_weight
        # What the stages gather from one batch of trees after another.
        self.credits: dict[str, list[Credits]] = {}
        self.neglect = np.zeros(bundle.n_features)

    def require(self, *premises: str) -> None:
        """Raise NotChecked if one of these is unknown."""
        for premise in premises:
            if premise in self.bundle.not_checked:
                raise NotChecked(self.bundle.not_checked[premise])

    @cached_property
    def train_leaves(self) -> Indices:
        """The leaf of each training row within each tree: (trees, rows)."""
        return self.leaves(self.X)

    @cached_property
    def recorded(self) -> Recorded:
        """The model's answers. A live one is asked about training rows, and some probes."""
        model = self.bundle.model
        if isinstance(model, Recorded):
            return model
        n_rows = max(QUANTILE_ROWS, PREDICTION_PAIRS // self.n_trees)
        queries = queries_for(self.bundle, self.nodes, n_rows)
        return Recorded(queries, model.answer(queries, QUANTILE_ROWS))

    def leaves(self, X: Table) -> Indices:
        return leaves_of(self.nodes, X, self.profile.routing) - self.nodes.roots[:, None]

    @cached_property
    def gain_floor(self) -> float:
        """The gain that may go untaken: see GAIN_FLOOR."""
        weight = self.row_weight
        spread = weight @ (self.y - np.average(self.y, weights=weight)) ** 2
        return float(np.fmin(GAIN_FLOOR, NEGLIGIBLE_GAIN * spread))

    @cached_property
    def columns(self) -> Columns:
        """With the bins unknown, each threshold that the model uses is still the edge of one."""
        bundle, nodes, edges = self.bundle, self.nodes, self.bundle.bin_edges
        if BINS in bundle.not_checked:
            used = np.where(nodes.by_category, -1, nodes.feature)
            edges = [np.empty(0)] * bundle.n_features
            for feature in np.unique(used[used >= 0]):
                edges[feature] = np.unique(nodes.threshold[used == feature])
        return Columns(self.X, self.profile.left_if, edges, bundle.categorical, self.gap)

    @cached_property
    def accuracy(self) -> float:
        """The judges allow four times this, and a leaf value rests on two settings."""
        stored = self.arithmetic(self.profile.gradients)
        return max(0.0 if stored == Standard() else stored.roundoff, self.bundle.setting_error / 2)

    def rules(self, trees: slice) -> Rules:
        """The rules for some of the trees."""
        settings, profile = self.settings, self.profile
        rate, min_gain, min_weight = (
            np.broadcast_to(each, self.n_trees)[trees]
            for each in (settings.learning_rate, settings.min_gain, settings.min_weight)
        )
        return Rules(
            max_depth=settings.max_depth,
            min_samples_leaf=settings.min_samples_leaf,
            features_drawn=settings.max_features,
            l2_regularization=settings.l2_regularization,
            learning_rate=rate,
            routing=profile.routing,
            criterion=settings.criterion,
            threshold=profile.threshold,
            category_search=settings.category_search,
            floor_counts=profile.leaf_floor,
            counts_weightless=profile.zero_weight == "counted",
            min_weight=min_weight,
            min_samples_split=settings.min_samples_split,
            min_gain=min_gain if profile.zero_gain == "stops" or min_gain.any() else None,
            prunes=profile.min_gain == "prunes",
            max_leaves=settings.max_leaves,
            order=profile.order,
            draws=profile.feature_draws,
            interactions=settings.interactions,
            retries_features=profile.gainless_features == "retried",
            equal_targets_stop=self.strict,
            accuracy=self.accuracy,
        )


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
