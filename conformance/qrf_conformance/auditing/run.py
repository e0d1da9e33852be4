"""Run the stages on a bundle, and tell a fault from the faults that only follow from it."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from qrf_conformance.auditing.batches import Batch, batch_size, batches
from qrf_conformance.auditing.bundle import BINS, ROWS, TARGETS, Bundle, Recorded
from qrf_conformance.auditing.report import Report, Stage
from qrf_conformance.auditing.stages import NAMES, STAGES, Row
from qrf_conformance.auditing.subject import Subject
from qrf_conformance.core.faults import Fault, NotChecked
from qrf_conformance.core.progress import Progress
from qrf_conformance.judges.cuts import value_tolerance

OTHER_DATA = (
    "Most leaves disagree with the data. Check that X, y and sample_weight are those the model "
    "was fitted on, in the same order, and give offset= if it was fitted from one."
)
ROUNDED = "The file's numbers may have been rounded to 4 decimals, as jsonlite does by default."
INHERITED = (
    "the first trees came from an earlier fit, whose data and settings the model does not keep: "
    "audit that fit's model on its own data"
)
PATIENCE = 2.0  # seconds before progress is shown


@np.errstate(all="ignore")
def run_stages(bundle: Bundle, strict: bool = False, only: Collection[str] = NAMES) -> Report:
    """Judge each stage that applies to the bundle, from the model's own previous stage."""
    try:
        subject = Subject(bundle, strict)
    except Fault as fault:
        rest = Stage("later stages", "not checked", "the trees are not well formed")
        return Report(bundle.library, [Stage.failed("structure", fault), rest])
    rows = [
        row
        for row in STAGES
        if row.name in only and (row.name in bundle.not_checked or row.applies(subject))
    ]
    found: dict[str, Stage] = {}
    for row in rows:
        _attempt(row, subject, found, partial(subject.require, row.name, *row.rests_on))
    judged = [row for row in rows if row.name not in found]
    with Progress(-(-subject.n_trees // batch_size(subject)) + 1, PATIENCE) as progress:
        for batch in batches(subject):
            progress.show(f"trees {batch.trees.start + 1} to {batch.trees.stop}")
            if cause := _judge_batch(batch, judged, found):
                reason = f"it was not judged beyond the fault in {cause}"
                left = [row.name for row in judged if row.each_batch and row.name not in found]
                found |= {name: Stage(name, "not checked", reason) for name in left}
                break
        progress.show("outputs")
        for row in judged:
            if row.name not in found:
                note = row.judge and _attempt(row, subject, found, partial(row.judge, subject))
                found.setdefault(row.name, Stage(row.name, "passed", note or ""))
    stages = [found[row.name] for row in rows]
    return Report(bundle.library, stages, _advice(stages, subject))


def _attempt(
    row: Row,
    subject: Subject,
    found: dict[str, Stage],
    call: Callable[[], Any],
    first_tree: int = 0,
) -> Any:
    """Note it if the call does not pass. A failure replaces a gap, unless it rests on a guess."""
    try:
        return call()
    except NotChecked as reason:
        found.setdefault(row.name, Stage(row.name, "not checked", str(reason)))
    except Fault as fault:
        if "tree" in fault.where:
            fault.where["tree"] += first_tree
        stage, assumed = Stage.failed(row.name, fault), subject.bundle.assumed
        premises = (row.name, *row.rests_on, *((ROWS, BINS) if row.growing else ()))
        guesses = [assumed[name] for name in premises if name in assumed]
        if ROWS in premises:
            tree = fault.where.get("tree", subject.n_trees)
            guesses += [why for first, why in subject.bundle.unproved.items() if tree >= first]
            if subject.bundle.inherited and not subject.bundle.inherited <= tree < subject.n_trees:
                guesses.append(INHERITED)
        if guess := next(iter(guesses), None):
            found.setdefault(row.name, Stage(row.name, "not checked", guess))
        else:
            found[row.name] = stage
    return None


def _judge_batch(batch: Batch, rows: list[Row], found: dict[str, Stage]) -> str | None:
    """A wrong cut spoils the nodes below it, and a wrong round the rounds after it. Gives the
    name of the stage whose fault ends the audit of a booster's trees."""
    subject = batch.subject
    rows = [r for r in rows if r.name not in found or found[r.name].status != "failed"]
    for row in rows:
        if row.each_batch:
            _attempt(row, subject, found, partial(row.each_batch, batch), batch.trees.start)

    def position(stage: Stage) -> tuple[int, int]:
        tree = stage.tree or 0
        return tree, subject.nodes.depth[subject.nodes.roots[tree] + (stage.node or 0)]

    failed = [
        found[r.name]
        for r in rows
        if r.growing and r.name in found and found[r.name].status == "failed"
    ]
    if not failed:
        return None
    cause = min(failed, key=position)
    for stage in failed:
        if position(stage) > position(cause) and (subject.boosted or stage.tree == cause.tree):
            reason = f"it fails only beyond the fault in {cause.name}"
            found[stage.name] = Stage(stage.name, "not checked", reason)
    return cause.name if subject.boosted and batch.trees.stop < subject.n_trees else None


def _advice(stages: list[Stage], subject: Subject) -> str:
    """The likely cause, where that is the user's input and not the model."""
    failed = [stage for stage in stages if stage.status == "failed"]
    if isinstance(subject.bundle.model, Recorded) and any(map(_looks_rounded, failed)):
        return ROUNDED
    growing = {row.name for row in STAGES if row.growing} & {stage.name for stage in failed}
    return OTHER_DATA if growing and _other_data(subject) else ""


def _looks_rounded(stage: Stage) -> bool:
    right, given = stage.expected, stage.actual
    return isinstance(right, float) and abs(right - given) <= 1e-4 and round(given, 4) == given


def _other_data(subject: Subject) -> bool:
    """One fault spoils few leaves of the first tree; other data spoil most of them."""
    if (
        subject.bundle.not_checked.keys() & {"leaf values", ROWS, TARGETS}
        or subject.settings.loss.refits
    ):
        return False
    growth = next(batches(subject)).filling
    error = np.abs(
        growth.nodes.value / growth.per_node(growth.rules.learning_rate) - growth.gains.values
    )
    leaves = ~(error <= value_tolerance(growth))[~growth.inner & (growth.nodes.tree == 0)]
    return bool(leaves.sum() > max(1, len(leaves) / 2))
