"""The stages of the audit of an explanation: its values, then any base value."""

import numpy as np

from qrf_conformance.auditing.bundle import NotCovered
from qrf_conformance.auditing.report import Report, Stage
from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.text import counted
from qrf_conformance.explanations.mistakes import cause
from qrf_conformance.explanations.question import SINGLE, Question

COARSE = 0.01  # errors past this part of the largest value are no pass, even if rounding made them


def judge_explanation(asked: Question, values: Floats, base: Floats | None) -> Report:
    """`values` is (rows, features). `base`, if it was given, has an entry for each row."""
    stages = [_stage("Shapley values", asked, values)]
    if base is not None:
        stages.append(_stage("base value", asked, base))
    return Report(f"an explanation of {asked.model.library}", stages)


def _stage(name: str, asked: Question, given: Floats) -> Stage:
    if asked.model.unread:
        return Stage(name, "not checked", asked.model.unread)
    try:
        return Stage(name, "passed", STAGES[name](asked, given))
    except Fault as fault:
        return Stage.failed(name, fault)
    except NotCovered as reason:
        return Stage(name, "not checked", str(reason))


def _values(asked: Question, values: Floats) -> str:
    right, wrong = asked.values, asked.wrong(values)
    errors = np.nan_to_num(np.abs(values - right), nan=np.inf, posinf=np.inf)
    if wrong.any():
        row, feature = divmod(int(np.where(wrong, errors, -1).argmax()), right.shape[1])
        rows = np.flatnonzero(wrong.any(axis=1))
        raise Fault(
            asked.clause,
            f"{wrong.sum():,} of {wrong.size:,} {asked.definition} values are wrong, in "
            f"{counted(len(rows), 'row')}, by up to {errors[row, feature]:.3g}. "
            f"{cause(asked, values)}",
            expected=float(right[row, feature]),
            actual=float(values[row, feature]),
            rows=[row],
            feature=feature,
        )
    if errors.max() > COARSE * np.abs(right).max() + SINGLE * asked.spread:
        raise NotCovered(
            f"the values are off by up to {errors.max():.3g}, which float32 can lose on "
            f"predictions as large as {asked.size:.3g}: centre the targets, or explain in float64"
        )
    scale = "" if asked.model.link == "identity" else f", on the {asked.model.link} scale"
    return f"{right.size:,} {asked.definition} values{scale}, each within {errors.max():.1g}"


def _base(asked: Question, base: Floats) -> str:
    play = asked.summing(abs(asked.base)) + SINGLE * (abs(asked.model.base) + asked.size)
    varies = np.mean(abs(base - asked.base) > play) > 0.5 and np.ptp(base) > play
    if varies and asked.model.takes_offset:
        raise NotCovered(
            "it differs from row to row, as it does if each has an offset (base_margin): "
            "subtract that, and add the model's own start"
        )
    right = np.full(len(base), asked.base)
    assert_near(base, right, play, "the base value, or bias,", asked.clause, "rows")
    return f"{asked.base:.6g}, the mean prediction"


STAGES = {"Shapley values": _values, "base value": _base}
