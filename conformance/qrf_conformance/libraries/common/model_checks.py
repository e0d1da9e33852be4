"""Checks of any library's models: fit on each scenario and audit; then compare related fits."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from qrf_conformance.auditing.run import run_stages
from qrf_conformance.auditing.stages import NAMES
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.check import Check, Level
from qrf_conformance.core.faults import Fault, NotApplicable, NotChecked, PortError, Rejected
from qrf_conformance.libraries import bundle_of
from qrf_conformance.libraries.common.library import Family, Trait, attempt, library_check
from qrf_conformance.strategies.additions import ADDITIONS, SIZES, case, combine
from qrf_conformance.strategies.scenarios import (
    SCENARIOS,
    Data,
    Scenario,
    grid,
    smooth,
    zero_weights,
)

SAME = 1e-5  # of the largest prediction: two fits may sum in another order, in float32


def family_checks(group: str, family: Family) -> Iterator[Check]:
    for name, scenario in SCENARIOS.items():
        if scenario.applies in (None, *family.traits):
            body = partial(_audit_scenario, family, scenario)
            yield library_check(group, name, scenario.clause, body, scenario.level)
    for name, each in COMPARISONS.items():
        if each.applies in (None, *family.traits):
            yield library_check(group, name, each.clause, partial(each.body, family), each.level)
    own = [name for name in ADDITIONS if name in family.additions.split()]
    kind = "booster" if "learning_rate" in family.settings else "forest"
    for names in [*combinations(own, 1), *combinations(own, 2)]:
        if combine(kind, names[0], names[-1]):
            body, clause = partial(_audit_additions, family, names), ADDITIONS[names[-1]].clauses[0]
            yield library_check(group, f"with-{'-and-'.join(names)}", clause, body, "core")


def fit(family: Family, data: Data, **settings: Any) -> Any:
    return attempt(family.make(**settings).fit, data.X, data.y, sample_weight=data.weight)


def assert_audit(
    model: Any, data: Data, about: str, strict: bool = False, stages: tuple[str, ...] = NAMES
) -> None:
    """The model passes its audit."""
    bundle = bundle_of(model, *data)
    if strict:  # here a library may not plead that small values are zero
        bundle = replace(bundle, profile=replace(bundle.profile, zero_band=0.0))
    report = attempt(run_stages, bundle, strict, stages)
    if stage := report.failure:
        raise Fault(
            stage.clause,
            f"on {about}, {stage.name}: {stage.detail}",
            expected=stage.expected,
            actual=stage.actual,
            model=report.library,
            where=stage.place,
        )
    if report.gaps:
        raise NotChecked(f"{report.gaps[0].name}: {report.gaps[0].detail}")


def _audit_scenario(family: Family, scenario: Scenario, rng: Generator) -> None:
    for _ in range(scenario.draws):
        data = scenario.make(rng)
        model = (_fit_if_offered if "max_samples" in scenario.settings else fit)(
            family, data, **scenario.settings
        )
        strict = scenario.level == "strict"
        assert_audit(model, data, scenario.about, strict, scenario.stages or NAMES)


def _fit_if_offered(family: Family, data: Data, **settings: Any) -> Any:
    """A release may lack an option, or refuse two together."""
    try:
        return fit(family, data, **settings)
    except Rejected as refusal:
        raise NotApplicable(f"the library refuses this: {refusal}") from None


def _audit_additions(family: Family, names: tuple[str, ...], rng: Generator) -> None:
    for size in range(len(SIZES)):
        data, settings = case(rng, names, size)
        leaf, depth = settings.pop("min_samples_leaf"), settings.pop("max_depth", 4)
        model = _fit_if_offered(family, data, leaf=leaf, depth=depth, **settings)
        assert_audit(model, data, f"{len(data.y)} rows with {' and '.join(names)}")


def _unbagged(family: Family) -> dict[str, Any]:
    return {"bootstrap": False} if "bagged" in family.traits else {}


def _assert_same(answer: Any, expected: Any, what: str, clause: str) -> None:
    assert_near(answer, expected, SAME * np.abs(expected).max(), what, clause, "rows")


def _mean(model: Any, X: Any) -> Any:
    """The mean of the trees. quantile-forest predicts from random draws instead."""
    if hasattr(model, "default_quantiles"):
        return np.mean([tree.predict(X) for tree in model.estimators_], axis=0)
    return attempt(getattr(model, "predict_mean", model.predict), X)


def _zero_weight_is_dropped(leaf: int, family: Family, rng: Generator) -> None:
    """One feature and no ties, so that each fit has one right answer."""
    X, y, _ = smooth(rng, 60, 1)
    weight, settings = zero_weights(rng, len(y)), {"leaf": leaf, **_unbagged(family)}
    weighted = fit(family, Data(X, y, weight), **settings)
    dropped = fit(family, Data(X[weight > 0], y[weight > 0]), **settings)
    what = "with weight zero for some rows instead of dropping them, the prediction"
    _assert_same(_mean(weighted, X + 1e-3), _mean(dropped, X + 1e-3), what, "CART-sample-weight")


def _weight_is_repetition(rows: int, family: Family, rng: Generator) -> None:
    X, y, _ = smooth(rng, rows, 1)
    weight, settings = rng.integers(1, 5, len(y)), {"depth": 2, **_unbagged(family)}
    weighted = fit(family, Data(X, y, weight), **settings)
    repeated = fit(family, Data(X.repeat(weight, axis=0), y.repeat(weight)), **settings)
    what = "with whole weights instead of repeated rows, the prediction"
    _assert_same(_mean(weighted, X), _mean(repeated, X), what, "CART-sample-weight")


def _query_forms(family: Family, rng: Generator) -> None:
    """A row's prediction does not depend on the array's type or layout, or on the other rows."""
    data = grid(rng)
    model, X = fit(family, data), data.X
    expected = attempt(model.predict, X)
    for form, answer in {
        "in column order": lambda: model.predict(np.asfortranarray(X)),
        "in a strided view": lambda: model.predict(X.repeat(2, axis=1)[::-1, ::2])[::-1],
        "as int8": lambda: model.predict(X.astype(np.int8)),
        "as float32": lambda: model.predict(X.astype(np.float32)),
        "as big-endian floats": lambda: model.predict(X.astype(">f8")),
        "one at a time": lambda: np.concatenate([model.predict(row[None]) for row in X]),
        "last of 70,000": lambda: model.predict(np.tile(X, (730, 1)))[-len(X) :],
    }.items():
        try:
            _assert_same(
                attempt(answer), expected, f"for rows {form}, the prediction", "CART-prediction"
            )
        except PortError:
            if "endian" not in form:  # refusing is fine; misreading is not
                raise


def _constant_targets(family: Family, rng: Generator) -> None:
    X = grid(rng).X
    for value in (1.4, 0.1, 7.3, 1e6 + 0.1, *rng.integers(1, 1000, 6) / 10):
        y = np.full(len(X), value)
        for at, tree in enumerate(bundle_of(fit(family, Data(X, y)), X, y).trees):
            if len(tree.left) > 1:
                message = f"every target is {value}, yet the tree has {len(tree.left)} nodes"
                raise Fault("CART-stopping", message, expected=1, actual=len(tree.left), tree=at)


def _constant_mean(family: Family, rng: Generator) -> None:
    X, y = np.zeros((3, 1)), np.full(3, 0.1)
    answer = attempt(fit(family, Data(X, y)).predict, X)
    assert_near(answer, y, 0, "the mean of three targets of 0.1", "CART-leaf-value", "rows")


def _fractions(family: Family, rng: Generator) -> None:
    """0.7 × 90 falls just short of 63 in floating point."""
    data = grid(rng, 90, 90)
    settings = {"max_samples": 0.7} if "bagged" in family.traits else {}
    model = fit(family, data, max_features=0.7, **settings)
    bundle, tree = bundle_of(model, *data), np.ravel(getattr(model, "estimators_", [model])[0])[0]
    assert_near(tree.max_features_, 63, 0, "0.7 of 90 features", "NUM-counts")
    if "bagged" in family.traits:
        assert_near(bundle.bags[0].sum(), 63, 0, "0.7 of 90 rows", "NUM-counts")


def _refuses(case: str, family: Family, rng: Generator) -> None:
    X, y, _ = grid(rng)
    first = np.arange(len(y)) == 0
    data = {
        "weights that are all zero": Data(X, y, np.zeros(len(y))),
        "a target that is NaN": Data(X, np.where(first, np.nan, y)),
    }[case]
    try:
        prediction = attempt(fit(family, data).predict, X[:1])
    except PortError:
        return
    raise Fault("NUM-refusal", f"it fits {case}", expected="an error", actual=prediction.tolist())


class Comparison(NamedTuple):
    body: Callable[[Family, Generator], None]
    clause: str
    level: Level = "core"
    applies: Trait | None = None


COMPARISONS = {
    "zero-weight-is-dropped": Comparison(partial(_zero_weight_is_dropped, 1), "CART-sample-weight"),
    "zero-weight-leaf-floor": Comparison(
        partial(_zero_weight_is_dropped, 3), "CART-sample-weight", applies="exact floor"
    ),
    "weight-is-repetition": Comparison(
        partial(_weight_is_repetition, 40), "CART-sample-weight", applies="exact floor"
    ),
    "weight-is-repetition-in-bins": Comparison(
        partial(_weight_is_repetition, 1000), "HIST-bins", applies="quantile bins"
    ),
    "query-forms": Comparison(_query_forms, "CART-prediction"),
    "constant-targets": Comparison(_constant_targets, "CART-stopping", "strict"),
    "constant-mean": Comparison(_constant_mean, "CART-leaf-value", "strict", "one tree"),
    "fractions": Comparison(_fractions, "NUM-counts", "strict", "fractions"),
    "all-zero-weights": Comparison(
        partial(_refuses, "weights that are all zero"), "NUM-refusal", "strict"
    ),
    "missing-target": Comparison(
        partial(_refuses, "a target that is NaN"), "NUM-refusal", "strict"
    ),
}
