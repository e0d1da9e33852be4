"""The stages that judge predictions against the model's own trees."""

import numpy as np

from qrf_conformance.auditing.bundle import Live, Recorded
from qrf_conformance.auditing.member_stages import drawn, own_members
from qrf_conformance.auditing.probes import SWEPT_VALUES, sweep
from qrf_conformance.auditing.subject import Subject, judge_convention
from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.text import counted
from qrf_conformance.core.trees import leaves_of
from qrf_conformance.judges.bagging import assert_forest_mean, assert_out_of_bag_mean
from qrf_conformance.judges.boosting import (
    staged_predictions,
)


def means(subject: Subject) -> str:
    bundle, (queries, answers) = subject.bundle, subject.recorded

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
    rule, silent = subject.profile.routing, drawn(bundle) > 0
    if bundle.leaf_bags is not None and subject.profile.mean == "members":
        for row, leaves, bag in zip(silent, subject.train_leaves, bundle.leaf_bags, strict=True):
            row |= np.bincount(leaves, bag * subject.row_weight)[leaves] == 0  # an empty leaf
    try:
        assert_out_of_bag_mean(
            answer, bundle.trees, bundle.X, silent, subject.standard, routing=rule
        )
    except Fault as fault:
        if fault.where and np.isnan(fault.expected):
            fault.message += ": every tree drew this row, so it has no out-of-bag value"
        raise


def boosting_rounds(subject: Subject) -> str:
    bundle, (queries, answers) = subject.bundle, subject.recorded
    expected, error = staged_predictions(
        (bundle.base, bundle.trees), queries, subject.standard, subject.profile.routing, bundle.link
    )
    asked = [*(answers.staged or {}).items()]
    if answers.predictions is not None:
        asked.append((bundle.trees_used or subject.n_trees, answers.predictions))
    for trees, answer in asked:
        try:
            assert_near(
                answer, expected[trees], error[trees], "the prediction", "BST-staged", "rows"
            )
        except Fault as fault:
            fault.message += f" after {counted(trees, 'tree')}"
            fault.where["tree"] = trees - 1
            raise
    return f"{len(queries):,} queries, at {len(dict(asked))} points of the {subject.n_trees} rounds"


def constraints(subject: Subject) -> str:
    """Each tree's leaves, and a live model's outputs, keep the monotone constraints (MON-kept)."""
    bundle, nodes, model = subject.bundle, subject.nodes, subject.bundle.model
    signs = np.array(subject.settings.monotone)
    for feature in np.flatnonzero(signs).tolist():
        rows = sweep(bundle, nodes, feature)
        outputs = {"a tree's value": nodes.value[leaves_of(nodes, rows, subject.profile.routing)].T}
        if isinstance(model, Live):
            answers = model.answer(rows, len(rows))
            outputs |= {"a quantile": answers.quantiles, "the prediction": answers.predictions}
        for name, output in outputs.items():
            if output is not None:
                _assert_rising(
                    subject,
                    feature,
                    name,
                    signs[feature]
                    * reals(output).reshape(-1, SWEPT_VALUES, np.size(output) // len(rows)),
                )
    if isinstance(model, Recorded) and model.answers.quantiles is not None:
        queries, quantiles = reals(model.queries), reals(model.answers.quantiles)  # type: ignore[arg-type]
        for feature in np.flatnonzero(signs).tolist():
            others = np.delete(queries, feature, axis=1)
            order = np.lexsort((queries[:, feature], *others.T))
            pairs = np.column_stack([order[:-1], order[1:]])
            pairs = pairs[
                (others[pairs[:, 0]] == others[pairs[:, 1]]).all(axis=1)
                & ~np.isnan(queries[pairs[:, 1], feature])
            ]
            _assert_rising(subject, feature, "a quantile", signs[feature] * quantiles[pairs])
    return counted(int(np.count_nonzero(signs)), "monotone feature")


def _assert_rising(subject: Subject, feature: int, name: str, values: Floats) -> None:
    """`values` is (rows, ascending values of the feature, outputs)."""
    play = (
        4
        * subject.n_trees
        * subject.standard.roundoff
        * np.abs(values).max(axis=1, keepdims=True, initial=0)
    )
    if (wrong := np.argwhere(np.diff(values, axis=1) < -play)).size:
        row, step, output = wrong[0]
        pair = subject.settings.monotone[feature] * values[row, step : step + 2, output]
        message = f"{name} moves against the constraint as the feature rises"
        raise Fault("MON-kept", message, actual=pair.tolist(), feature=feature)
