"""The table of stages. A new stage is one row of it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qrf_conformance.auditing import (
    importance_stage,
    input_stages,
    member_stages,
    output_stages,
    routing_stage,
    tree_stages,
)
from qrf_conformance.auditing.batches import Batch
from qrf_conformance.auditing.bundle import BINS, LIMITS, OUTPUTS, ROWS, SEARCH, TARGETS, Live
from qrf_conformance.auditing.subject import Subject
from qrf_conformance.judges.criteria import Gains


class Row(NamedTuple):
    """A stage. Its judges raise a Fault or NotChecked. `judge` may say what was covered."""

    name: str
    applies: Callable[[Subject], object]  # else there is nothing to judge, which is no gap
    rests_on: tuple[str, ...] = ()
    each_batch: Callable[[Batch], None] | None = None
    judge: Callable[[Subject], str | None] | None = None
    growing: bool = False  # whether a fault in it spoils the nodes below and the rounds after


def _always(subject: Subject) -> bool:
    return True


def _answered(*names: str) -> Callable[[Subject], bool]:
    return lambda s: any(getattr(s.recorded.answers, name) is not None for name in names)


def _count(what: str, inner: bool) -> Callable[[Subject], str]:
    return lambda s: f"{((s.nodes.left >= 0) == inner).sum():,} {what}"


def _random(subject: Subject) -> bool:
    return subject.profile.threshold == "random"


def _draws(s: Subject) -> bool:
    """Interaction constraints change the chances of a draw."""
    sampled = (s.settings.max_features or s.bundle.n_features) < s.bundle.n_features
    return (sampled or _random(s)) and not s.settings.interactions


def _must_split(s: Subject) -> bool:
    """A random threshold may always have missed a floor or a least gain."""
    settings = s.settings
    floors = (
        settings.min_samples_leaf > 1 or np.any(settings.min_weight) or np.any(settings.min_gain)
    )
    return not (_random(s) and (floors or settings.max_leaves or settings.criterion is not Gains))


GROWN = (ROWS, TARGETS, LIMITS)
STAGES = (
    Row("structure", _always, judge=lambda s: f"{s.n_trees:,} trees, {len(s.nodes.tree):,} nodes"),
    Row(
        "settings",
        lambda s: s.settings.n_trees or "settings" in s.bundle.not_checked,
        judge=input_stages.settings,
    ),
    Row(
        "routing",
        lambda s: isinstance(s.bundle.model, Live) or _answered("leaves")(s),
        (),
        routing_stage.probe_routing,
        routing_stage.routing,
    ),
    Row(
        "bags",
        lambda s: s.bundle.bags is not None and not s.bundle.bags_replayed,
        judge=input_stages.bags,
    ),
    Row(
        "bins",
        lambda s: s.settings.max_bins or s.settings.exact_bins,
        (BINS,),
        judge=input_stages.bins,
    ),
    Row(
        "boosting start",
        lambda s: s.boosted and not s.bundle.start_given and s.bundle.offset is None,
        (TARGETS,),
        judge=input_stages.boosting_start,
    ),
    Row(
        "node weights",
        lambda s: s.bundle.node_weights or s.bundle.node_counts,
        (ROWS, TARGETS),
        tree_stages.node_weights,
        growing=True,
    ),
    Row("legal cuts", _always, GROWN, tree_stages.legal_cuts, growing=True),
    Row(
        "thresholds",
        lambda s: not _random(s) or s.bundle.bin_edges is not None,
        (),
        tree_stages.thresholds,
        growing=True,
    ),
    Row(
        "best cuts",
        lambda s: not _random(s),
        (*GROWN, SEARCH),
        tree_stages.best_cuts,
        _count("cuts", True),
        True,
    ),
    Row("feature draws", _draws, (*GROWN, SEARCH), tree_stages.feature_draws),
    Row("stopping", _must_split, (*GROWN, SEARCH), tree_stages.stopping, growing=True),
    Row("leaf values", _always, (TARGETS,), tree_stages.leaf_values, _count("leaves", False), True),
    Row(
        "records",
        lambda s: s.bundle.records,
        judge=lambda s: s.bundle.records and s.bundle.records(),
    ),
    Row("leaf members", lambda s: s.bundle.members, judge=member_stages.leaf_members),
    Row(
        "means",
        lambda s: not s.boosted and _answered("predictions")(s),
        (OUTPUTS,),
        judge=output_stages.means,
    ),
    Row("quantiles", _answered("quantiles"), (OUTPUTS,), judge=member_stages.quantiles),
    Row(
        "out-of-bag means",
        _answered("out_of_bag_predictions"),
        judge=output_stages.out_of_bag_means,
    ),
    Row(
        "out-of-bag quantiles",
        _answered("out_of_bag_quantiles"),
        (OUTPUTS,),
        judge=member_stages.out_of_bag_quantiles,
    ),
    Row(
        "boosting rounds",
        lambda s: s.boosted and _answered("predictions", "staged")(s),
        (OUTPUTS,),
        judge=output_stages.boosting_rounds,
    ),
    Row("constraints", lambda s: any(s.settings.monotone), judge=output_stages.constraints),
    Row(
        "importance",
        _answered("importances"),
        (ROWS, TARGETS),
        importance_stage.gather_credits,
        importance_stage.importance,
    ),
)
NAMES = tuple(row.name for row in STAGES)
