"""The stages that judge predictions against the model's own trees."""

import numpy as np

from qrf_conformance.auditing.member_stages import own_members
from qrf_conformance.auditing.subject import Subject, judge_convention
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.faults import Fault, NotChecked
from qrf_conformance.judges.bagging import assert_forest_mean, assert_out_of_bag_mean
from qrf_conformance.judges.boosting import assert_predict_booster, assert_staged_predict


def means(subject: Subject) -> str:
    bundle, (queries, answers) = subject.bundle, subject.recorded
    if answers.predictions is None:
        raise NotChecked("no predictions were given")

    def judge(mean: str) -> None:
        if mean == "members":
            _assert_member_mean(subject)
        else:
            rule = subject.profile.routing
            assert_forest_mean(
                answers.predictions, bundle.trees, queries, subject.standard, routing=rule
            )

    others = {"the mean of the trees": "trees"}
    if bundle.members is not None or bundle.settings.max_members is None:
        others["the mean of the leaves' members"] = "members"
    judge_convention(judge, subject.profile.mean, others)
    return f"{len(queries):,} queries"


def _assert_member_mean(subject: Subject) -> None:
    queries, answers = subject.recorded
    total, mass, count = np.zeros((3, len(queries)))
    trees = zip(subject.bundle.trees, own_members(subject), subject.leaves(queries), strict=True)
    for tree, members, reached in trees:
        leaf, value, weight = map(np.asarray, members)
        sums, weights, sizes = (
            np.bincount(leaf, terms, len(tree.left))[reached]
            for terms in (weight * value, weight, None)
        )
        share = 1.0 if subject.profile.combine == "pooled" else np.where(weights, 1 / weights, 0)
        total, mass, count = total + share * sums, mass + share * weights, count + sizes
    tolerance = 4 * (count + 2) * subject.standard.roundoff * np.abs(subject.y).max()
    clause = f"QNT-{subject.profile.combine}"
    assert_near(answers.predictions, total / mass, tolerance, "the members' mean", clause, "rows")


def out_of_bag_means(subject: Subject) -> None:
    bundle, answer = subject.bundle, subject.recorded.answers.out_of_bag_predictions
    rule = subject.profile.routing
    try:
        assert_out_of_bag_mean(
            answer, bundle.trees, bundle.X, bundle.bags, subject.standard, routing=rule
        )
    except Fault as fault:
        if fault.where and np.isnan(fault.expected):
            fault.message += ": every tree drew this row, so it has no out-of-bag value"
        raise


def boosting_rounds(subject: Subject) -> str:
    bundle, (queries, answers) = subject.bundle, subject.recorded
    staged, rule, standard = answers.staged or {}, subject.profile.routing, subject.standard
    if answers.predictions is None and not staged:
        raise NotChecked("no predictions were given")
    whole = bundle.base, bundle.trees
    if list(staged) == list(range(1, subject.n_trees + 1)):
        assert_staged_predict(list(staged.values()), whole, queries, standard, routing=rule)
    else:
        for rounds, answer in staged.items():
            try:
                part = bundle.base, bundle.trees[:rounds]
                assert_predict_booster(answer, part, queries, standard, routing=rule)
            except Fault as fault:
                fault.message += f" after {rounds} rounds"
                raise
    if answers.predictions is not None:
        assert_predict_booster(answers.predictions, whole, queries, standard, routing=rule)
    rounds_seen = {*staged, *([] if answers.predictions is None else [subject.n_trees])}
    return f"{len(queries):,} queries after {len(rounds_seen)} of {subject.n_trees} rounds"
