"""The stages of a quantile forest: who fills each leaf, and the quantiles that follow."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qrf_conformance.auditing.bundle import Bundle, StoredMembers
from qrf_conformance.auditing.subject import Subject, judge_convention
from qrf_conformance.core.arrays import Floats, Indices
from qrf_conformance.core.faults import Fault, NotChecked
from qrf_conformance.core.standard import Standard
from qrf_conformance.judges.members import Members
from qrf_conformance.judges.quantiles import assert_member_quantiles

FORMULAS = {
    "averaged leaves with the inverse CDF": ("average", "inverse_cdf"),
    "pooled leaves with the inverse CDF": ("pooled", "inverse_cdf"),
    "pooled leaves with linear interpolation": ("pooled", "linear"),
}
FILLINGS = {
    "all": "all rows",
    "in_bag": "in-bag rows",
    "out_of_bag": "out-of-bag rows",
    "leaf_bag": "the rows kept for the leaves",
}


class Estimator(NamedTuple):
    """One way to get quantiles from trees. `members` is None for the model's own."""

    combine: str
    method: str
    members: str | None = None


def drawn(bundle: Bundle) -> Any:
    """How often each tree drew each row, for its cuts or for its leaves."""
    return np.asarray(bundle.bags) + (0 if bundle.leaf_bags is None else bundle.leaf_bags)


def _copies(subject: Subject, filling: str) -> Floats:
    """How many copies of each row may fill each tree's leaves: (trees, rows)."""
    bundle = subject.bundle
    bags = np.ones((subject.n_trees, 1)) if bundle.bags is None else np.asarray(bundle.bags)
    honest = bags if bundle.leaf_bags is None else bundle.leaf_bags
    copies = {
        "all": np.ones_like(bags),
        "in_bag": bags,
        "out_of_bag": bags == 0,
        "leaf_bag": honest,
    }[filling]
    return np.asarray(copies * (bundle.sample_weight > 0), dtype=np.float64)


def _eligible(subject: Subject, filling: str) -> list[Members]:
    weights = _copies(subject, filling) * subject.row_weight
    trees = zip(subject.train_leaves, weights, strict=True)
    return [Members(leaves, subject.y, weight) for leaves, weight in trees]


def _weight(stored: StoredMembers) -> Floats:
    return np.ones(len(stored.node)) if stored.weight is None else stored.weight


def own_members(subject: Subject) -> list[Members]:
    """The members that the model stores, or else those that its profile implies."""
    if subject.bundle.members is not None:
        return [
            Members(tree.node, tree.value if tree.read_as is None else tree.read_as, _weight(tree))
            for tree in subject.bundle.members
        ]
    if subject.bundle.settings.max_members is not None:
        raise NotChecked("the leaves keep random draws: give each tree's members")
    return _eligible(subject, subject.profile.members)


def leaf_members(subject: Subject) -> str:
    def judge(filling: str) -> None:
        trees = zip(subject.bundle.members or [], _copies(subject, filling), strict=True)
        for tree, (stored, copies) in enumerate(trees):
            weighted = stored.weight is not None or subject.strict
            for fault in _member_faults(
                subject, tree, stored, copies * (subject.row_weight if weighted else 1.0)
            ):
                raise fault

    others = {f"leaves filled from {text}": filling for filling, text in FILLINGS.items()}
    judge_convention(judge, subject.profile.members, others)
    return f"from {FILLINGS[subject.profile.members]}"


def _member_faults(
    subject: Subject, tree: int, stored: StoredMembers, eligible: Floats
) -> Iterator[Fault]:
    """Members are compared by leaf and target, since some libraries keep only the target."""
    y, leaves, weight = subject.y, subject.train_leaves[tree], _weight(stored)
    n_rows, limit = len(y), subject.bundle.settings.max_members
    nodes = np.concatenate([leaves, stored.node])
    rank = np.unique(np.concatenate([y, stored.value]), return_inverse=True)[1]
    group = np.unique(nodes * len(rank) + rank, return_inverse=True)[1]
    allowed = np.bincount(group[:n_rows], eligible, len(group))[group]
    held = np.bincount(group[n_rows:], weight, len(group))[group]
    slack = 4 * n_rows * subject.standard.roundoff * allowed

    def fault(node: Any, rows: Indices, message: str, expected: float, actual: float) -> Fault:
        where = {"tree": tree, "node": int(node), "rows": rows.tolist()}
        return Fault("QNT-membership", message, expected=expected, actual=actual, **where)

    for at in np.flatnonzero((held > allowed + slack)[n_rows:]):
        value, entry = stored.value[at], n_rows + at
        rows = np.flatnonzero(y == value) if stored.row is None else stored.row[at : at + 1]
        message = f"the leaf gives the target {value} more weight than its rows have there"
        if not (leaves[rows] == stored.node[at]).any():
            message = f"the leaf stores the target {value} of a row that does not reach it"
        yield fault(stored.node[at], rows, message, float(allowed[entry]), float(held[entry]))
    if limit is None:
        for row in np.flatnonzero((held < allowed - slack)[:n_rows] & (eligible > 0)):
            message = "a row that reaches the leaf is missing from it, or weighs too little"
            yield fault(
                leaves[row], np.array([row]), message, float(allowed[row]), float(held[row])
            )
        return
    due = np.minimum(np.bincount(leaves, eligible, nodes.max() + 1), limit)
    kept = np.bincount(stored.node, weight, nodes.max() + 1)
    for node in np.flatnonzero(due != kept):
        message = "the leaf keeps the wrong number of draws"
        yield fault(node, np.flatnonzero(leaves == node), message, due[node], kept[node])


def snapped(answer: Any, y: Floats, standard: Standard) -> Floats:
    """Interpolating all the way to a target, from one however far off, may miss it by rounding."""
    found, targets = np.asarray(answer, dtype=np.float64), np.sort(y)
    play = 16 * standard.roundoff * np.abs(targets).max()
    above = np.searchsorted(targets, found).clip(max=len(targets) - 1)
    nearest = np.where(targets[above] - found <= play, targets[above], targets[above - 1])
    return np.where(np.abs(nearest - found) <= play, nearest, found)


def _assert_quantiles(subject: Subject, answer: Any, reached: Indices, leave_out: bool) -> None:
    clipped = [m.read_as for m in subject.bundle.members or () if m.read_as is not None]

    def judge(estimator: Estimator) -> None:
        if estimator.members is None and not leave_out:
            members = own_members(subject)
        else:
            members = _eligible(subject, estimator.members or subject.profile.members)
        if estimator.method == "linear" and any(np.mod(m.weight, 1).any() for m in members):
            raise Fault("QNT-linear", "linear interpolation needs whole-number weights")
        assert_right = partial(
            assert_member_quantiles,
            members=members,
            query_leaves=reached,
            quantiles=subject.recorded.answers.levels,
            combine=estimator.combine,
            method=estimator.method,
            leave_out=leave_out,
            standard=subject.standard,
        )
        try:
            assert_right(answer)
        except Fault:  # not sooner: in float32 a right answer often lies near some other target
            if estimator.method != "linear":
                raise
            assert_right(snapped(answer, np.concatenate([subject.y, *clipped]), subject.standard))

    others = {text: Estimator(*formula) for text, formula in FORMULAS.items()}
    for filling, rows in FILLINGS.items():
        for text, formula in FORMULAS.items():
            others[f"{text}, filled from {rows}"] = Estimator(*formula, filling)
    judge_convention(judge, Estimator(subject.profile.combine, subject.profile.method), others)


def quantiles(subject: Subject) -> str:
    queries, answers = subject.recorded
    asked = queries[: len(answers.quantiles)]
    _assert_quantiles(subject, answers.quantiles, subject.leaves(asked), leave_out=False)
    return f"{len(asked):,} queries, {len(answers.levels)} levels"


def out_of_bag_quantiles(subject: Subject) -> str:
    bundle, answer = subject.bundle, subject.recorded.answers.out_of_bag_quantiles
    leave_out = subject.profile.members in (
        "all",
        "out_of_bag",
    )  # else the row is in none of these leaves
    if leave_out and bundle.settings.max_members is not None:
        raise NotChecked("a leaf's random draw may be the row itself: leave these answers out")
    reached = np.where(drawn(bundle) == 0, subject.train_leaves, -1)
    try:
        _assert_quantiles(subject, answer, reached[:, : len(answer)], leave_out)
    except Fault as fault:
        fault.clause = "QNT-out-of-bag"
        raise
    return f"{len(answer):,} rows"
