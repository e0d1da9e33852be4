"""The stage that judges each kind of importance that the model reports."""

from functools import partial

import numpy as np

from qrf_conformance.auditing.batches import Batch
from qrf_conformance.auditing.subject import Subject, judge_convention
from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.faults import NotChecked
from qrf_conformance.judges.criteria import Gains
from qrf_conformance.judges.importance import Credits, assert_importance

CONVENTIONS = {
    "shares of the total drop in SSE": "total",
    "shares found tree by tree, then averaged": "per_tree",
    "shares of the total gain with the L2 penalty": "penalised",
    "shares of each feature's mean gain": "mean_gain",
    "shares of the number of cuts": "cuts",
}
STORED_GAIN_ERROR = 1e-5  # libraries that round their gradients also round the gains they record
MATERIAL = 0.01


def gather_credits(batch: Batch) -> None:
    growth, subject = batch.growth, batch.subject
    own = growth.gains
    plain = own if own.degree == 1 or not own.clause else Gains(growth, 0.0)
    found = {"plain": Credits.of(plain), "penalised": Credits.of(own)}
    total = growth.totals[0][growth.root[growth.inner]]
    found["per_weight"] = found["plain"]._replace(
        amount=found["plain"].amount / total, error=found["plain"].error / total
    )
    for name, credits in found.items():
        error = credits.error + STORED_GAIN_ERROR * bool(subject.accuracy) * np.abs(credits.amount)
        subject.credits.setdefault(name, []).append(
            credits._replace(tree=credits.tree + batch.trees.start, error=error)
        )


def importance(subject: Subject) -> None:
    for convention, answer in (subject.recorded.answers.importances or {}).items():
        judge_convention(partial(_judge, subject, reals(answer)), convention, CONVENTIONS)


def _judge(subject: Subject, answer: Floats, convention: str) -> None:
    n_features, feature = subject.bundle.n_features, subject.nodes.feature
    if convention == "cuts":
        counts = np.bincount(feature[feature >= 0], minlength=n_features)
        if answer.sum() < 1.5:  # as shares
            counts = counts / max(counts.sum(), 1)
        assert_near(
            answer, counts, 1e-6 * (counts <= 1), "the number of cuts", "CART-importance", "feature"
        )
        return
    source = {"total": "plain", "per_tree": "plain", "mean_gain": "penalised"}.get(
        convention, convention
    )
    credits = Credits(*map(np.concatenate, zip(*subject.credits[source], strict=True)))
    averaged = (
        "trees" if convention == "per_tree" else "cuts" if convention == "mean_gain" else None
    )
    shares = assert_importance(answer, credits, n_features, subject.standard, averaged)  # type: ignore[arg-type]
    if shares.any() and np.ptp(subject.y) and np.abs(answer - shares).max() > MATERIAL:
        raise NotChecked(
            "rounding on this data can explain a large error in the shares, and there is one. "
            "Subtract the mean of y and refit, or give strict=True"
        )
