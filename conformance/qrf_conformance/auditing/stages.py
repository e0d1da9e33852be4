"""Run the stages in order, and tell a fault from the faults that only follow from it."""

from collections.abc import Callable, Iterable

import numpy as np

from qrf_conformance.auditing import member_stages, output_stages, tree_stages
from qrf_conformance.auditing.bundle import STAGES, Bundle, Recorded
from qrf_conformance.auditing.report import Report, Stage
from qrf_conformance.auditing.subject import Subject
from qrf_conformance.core.faults import Fault, NotChecked
from qrf_conformance.judges.cuts import value_tolerance

JUDGES: dict[str, Callable[[Subject], str | None]] = {
    "structure": lambda subject: f"{subject.n_trees:,} trees, {len(subject.nodes.tree):,} nodes",
    "routing": tree_stages.routing,
    "bags": tree_stages.bags,
    "boosting start": tree_stages.boosting_start,
    "node weights": tree_stages.node_weights,
    "legal cuts": tree_stages.legal_cuts,
    "thresholds": tree_stages.thresholds,
    "best cuts": tree_stages.best_cuts,
    "stopping": tree_stages.stopping,
    "leaf values": tree_stages.leaf_values,
    "leaf members": member_stages.leaf_members,
    "means": output_stages.means,
    "quantiles": member_stages.quantiles,
    "out-of-bag means": output_stages.out_of_bag_means,
    "out-of-bag quantiles": member_stages.out_of_bag_quantiles,
    "boosting rounds": output_stages.boosting_rounds,
    "importance": tree_stages.importance,
}
GROWTH = STAGES[STAGES.index("node weights") : STAGES.index("leaf values") + 1]
OTHER_DATA = (
    "Most leaves disagree with the data. Check that X, y and sample_weight are those the model "
    "was fitted on, in the same order, and that it was fitted from no other offset."
)
ROUNDED = "The file's numbers may have been rounded to 4 decimals, as jsonlite does by default."


@np.errstate(all="ignore")
def run_stages(bundle: Bundle, strict: bool = False, only: Iterable[str] = STAGES) -> Report:
    """Judge each stage that applies to the bundle, from the model's own previous stage."""
    try:
        subject = Subject(bundle, strict)
    except Fault as fault:
        rest = Stage("later stages", "not checked", "the trees are not well formed")
        return Report(bundle.library, [Stage.failed("structure", fault), rest])
    stages = [_run(name, subject) for name in _applicable(subject) if name in only]
    stages = _without_consequences(stages, subject)
    return Report(bundle.library, stages, _advice(stages, subject))


def _applicable(subject: Subject) -> list[str]:
    """The stages that this kind of model has."""
    bundle, answers = subject.bundle, subject.recorded.answers
    boosted = bundle.kind == "booster"
    has = {
        "bags": bundle.bags is not None,
        "boosting start": boosted,
        "node weights": bundle.node_weights is not None,
        "leaf members": bundle.members is not None,
        "means": not boosted,
        "quantiles": answers.quantiles is not None,
        "out-of-bag means": answers.out_of_bag_predictions is not None,
        "out-of-bag quantiles": answers.out_of_bag_quantiles is not None,
        "boosting rounds": boosted,
        "importance": answers.importances is not None,
    }
    return [name for name in STAGES if has.get(name, True)]


def _run(name: str, subject: Subject) -> Stage:
    if name in subject.bundle.not_checked:
        return Stage(name, "not checked", subject.bundle.not_checked[name])
    try:
        return Stage(name, "passed", JUDGES[name](subject) or "")
    except NotChecked as reason:
        return Stage(name, "not checked", str(reason))
    except Fault as fault:
        return Stage.failed(name, fault)


def _without_consequences(stages: list[Stage], subject: Subject) -> list[Stage]:
    """A wrong cut spoils the nodes below it, and a wrong round spoils the rounds after it."""

    def position(stage: Stage) -> tuple[int, int]:
        tree = stage.tree or 0
        return tree, subject.growth.depth[subject.nodes.roots[tree] + (stage.node or 0)]

    failed = [stage for stage in stages if stage.status == "failed" and stage.name in GROWTH]
    if not failed:
        return stages
    cause = min(failed, key=position)
    spoilt = {
        stage.name
        for stage in failed
        if position(stage) > position(cause)
        and (subject.bundle.kind == "booster" or stage.tree == cause.tree)
    }
    reason = f"it fails only beyond the fault in {cause.name}"
    return [Stage(s.name, "not checked", reason) if s.name in spoilt else s for s in stages]


def _advice(stages: list[Stage], subject: Subject) -> str:
    """The likely cause, where that is the user's input and not the model."""
    failed = [stage for stage in stages if stage.status == "failed"]
    if isinstance(subject.bundle.model, Recorded) and any(map(_looks_rounded, failed)):
        return ROUNDED
    return OTHER_DATA if any(s.name in GROWTH for s in failed) and _other_data(subject) else ""


def _looks_rounded(stage: Stage) -> bool:
    right, given = stage.expected, stage.actual
    return isinstance(right, float) and abs(right - given) <= 1e-4 and round(given, 4) == given


def _other_data(subject: Subject) -> bool:
    """One fault spoils few leaves of the first tree; other data spoil most of them."""
    if "leaf values" in subject.bundle.not_checked:
        return False
    growth, rate = subject.growth, subject.rules.learning_rate
    mean = np.ldexp(growth.summary.mean, growth.summary.target_exponent.astype(np.int32))
    wrong = np.abs(subject.nodes.value - rate * mean) > rate * value_tolerance(growth)
    leaves = wrong[~growth.inner & (subject.nodes.tree == 0)]
    return bool(leaves.sum() > max(1, len(leaves) / 2))
