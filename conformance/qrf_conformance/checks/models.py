"""Checks of a whole library through `fit_model`: on the scenarios, and on each addition alone and
in pairs. A port gets only those of the scopes that it names."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from numpy.random import Generator

from qrf_conformance.auditing.batches import batches
from qrf_conformance.auditing.bundle import LEVELS, Bundle
from qrf_conformance.auditing.probes import probes, sweep
from qrf_conformance.auditing.subject import Subject
from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.core.check import Check, Level, Need
from qrf_conformance.core.faults import Fault, Rejected
from qrf_conformance.core.trees import assert_structure, leaves_of
from qrf_conformance.judges.randomness import (
    assert_feature_draws,
    assert_frequency,
    assert_no_repeated_bags,
)
from qrf_conformance.strategies.additions import ADDITIONS, SIZES, case, combine
from qrf_conformance.strategies.scenarios import SCENARIOS, Data, Scenario, grid, smooth
from qrf_conformance.transport.judged import JudgedPort, under

# A scope is "{model}-model". A quantile forest is also a forest, so its own checks are fewer.
MODELS = ("tree", "forest", "quantile-forest", "booster")
QUANTILE_LEVELS = (*LEVELS, *(np.arange(1, 16) / 16), 1 / 3, 0.99)
MOST_QUERIES, PROBED_CUTS = 1000, 40

# The libraries' scenarios, less those about the types of Python's arrays.
SHARED = """grid leaf-floor continuous decimals zero-gain tiny-features minute-features
    huge-features close-features adjacent-features small-targets tiny-targets huge-targets
    offset-targets shifted-group offset-group few-trees small-bags two-rows many-rows many-features
    many-trees whole-weights fractional-weights tiny-weights zero-weights"""
OWN = {
    "constant-targets": Scenario(
        "y = 0.1", lambda rng: grid(rng)._replace(y=np.full(96, 0.1)), "CART-stopping", "strict"
    ),
    "many-values": Scenario(
        "100,000 normal rows, of which some are neighbours in float32",
        lambda rng: smooth(rng, 100_000, 1),
        "CART-threshold",
        settings={"trees": 1, "depth": None, "leaf": 12},
        draws=1,
    ),
    "long-and-wide": Scenario(
        "33,001 rows of 53 features, so that a bag too holds over 2^20 values",
        lambda rng: grid(rng, 33_001, 53),
        settings={"trees": 1, "depth": 2},
        draws=1,
    ),
    "large-leaves": Scenario(
        "70,001 rows with no ties",
        lambda rng: smooth(rng, 70_001),
        "QNT-membership",
        settings={"trees": 2, "depth": 6},
        draws=1,
    ),
}
FOR_QUANTILES = """grid leaf-floor continuous tiny-targets few-trees two-rows many-trees
    large-leaves whole-weights fractional-weights zero-weights"""
ARGUMENTS = {"trees": "n_trees", "depth": "max_depth", "leaf": "min_samples_leaf"}

CUTS = ("CART-best-cut", "CART-legal-cut", "CART-stopping", "CART-feature-sampling", "BST-gain")
LEAVES = ("CART-leaf-value", "BST-leaf-value")
OUTPUTS = ("CART-routing", "BAG-mean", "BST-staged")
CLAUSES = {  # that any check of the model may find broken
    "tree": (*CUTS[:3], LEAVES[0], *OUTPUTS[:2]),
    "forest": (*CUTS[:3], LEAVES[0], *OUTPUTS[:2], "BAG-draws", "BAG-size"),
    "quantile-forest": ("QNT-membership", "QNT-average", "QNT-pooled", "QNT-end-levels"),
    "booster": (*CUTS[:3], LEAVES[1], "BST-start", "BST-staged"),
}
# Where an addition alone is tried, a fault under a general clause is filed under its own.
REFILED = {
    "histograms": dict.fromkeys(CUTS, "HIST-cuts"),
    "missing-values": dict.fromkeys(CUTS, "MIS-cuts") | dict.fromkeys(OUTPUTS, "MIS-routing"),
    "categories": dict.fromkeys(CUTS, "CAT-best-cut") | dict.fromkeys(OUTPUTS, "CAT-routing"),
    "row-sampling": dict.fromkeys((*CUTS, *LEAVES, "BAG-draws"), "SMP-rows"),
    "column-sampling": dict.fromkeys(CUTS, "SMP-columns"),
    "honest": dict.fromkeys((*CUTS, *LEAVES, "QNT-membership"), "SMP-honest"),
    "gain-limit": dict.fromkeys(("CART-stopping", "BST-gain"), "LIM-min-gain"),
    "monotone": {"LIM-shrunk-leaf": "MON-cuts"},
    "weights": dict.fromkeys((*CUTS, *LEAVES), "CART-sample-weight"),
    **{
        name: dict.fromkeys((*CUTS, LEAVES[1], "BST-staged"), "LOSS-rounds")
        for name in ADDITIONS
        if name.endswith("-loss")
    },
}


def _kind(model: str) -> str:
    return model.removeprefix("quantile-")


def _fit(
    model: str, port: JudgedPort, data: Data, queries: Floats | None = None, **asked: Any
) -> Bundle:
    """The audited bundle. The default queries are training rows, from the first to the last."""
    usual: dict[str, Any] = {"max_depth": 4, "n_trees": 3, "sample_weight": data.weight}
    if model == "booster":
        usual["learning_rate"] = 0.5
    elif model == "tree":
        asked["n_trees"] = None
    elif "row_fraction" not in asked:
        usual["bag_size"] = len(data.y)
    if model == "quantile-forest":
        usual["levels"] = QUANTILE_LEVELS
    if queries is None:
        queries = data.X[np.linspace(0, len(data.y) - 1, min(len(data.y), 99)).astype(int)]
    port.fit_model(data.X, data.y, queries, _kind(model), **usual | asked)
    bundle: Bundle = port.measured
    return bundle


def _telling_queries(bundle: Bundle, rng: Generator) -> Floats:
    """A row of each leaf, rows on and beside thresholds, and sweeps of constrained features."""
    X, nodes = reals(bundle.X), assert_structure(bundle.trees, bundle.n_features)  # type: ignore[arg-type]
    row = np.zeros(len(nodes.left), np.intp)
    row[leaves_of(nodes, X, bundle.profile.routing)] = np.arange(len(X))
    for level in reversed(nodes.branches):
        row[level] = row[nodes.left[level]]
    cuts = rng.permutation(np.flatnonzero(nodes.left >= 0))[:PROBED_CUTS]
    parts: list[Any] = [
        X[rng.permutation(np.unique(row))[:MOST_QUERIES]],
        probes(replace(bundle, takes_missing=bool(np.isnan(X).any())), nodes, cuts, row[cuts])[0],
        *(sweep(bundle, nodes, at) for at in np.flatnonzero(bundle.settings.monotone).tolist()),
    ]
    queries = np.concatenate(parts)
    for feature in bundle.categorical:  # where a category that it never saw goes is free
        queries = queries[np.isin(x := queries[:, feature], X[:, feature]) | np.isnan(x)]
    return reals(queries)


def _fit_and_probe(model: str, port: JudgedPort, rng: Generator, data: Data, **asked: Any) -> None:
    """Queries go with the data, so it takes a second fit to aim them at the model's own cuts."""
    bundle = _fit(model, port, data, **asked)
    _fit(model, port, data, _telling_queries(bundle, rng), **asked)


def _scenario(scenario: Scenario, model: str, port: JudgedPort, rng: Generator) -> None:
    for draw in range(scenario.draws):
        data = scenario.make(rng)
        asked = {ARGUMENTS.get(key, key): value for key, value in scenario.settings.items()}
        asked.pop("oob_score", None)  # out-of-bag answers are judged wherever they are given
        if "max_samples" in asked:
            asked["bag_size"] = int(asked.pop("max_samples") * len(data.y))
        if draw or (len(data.y) > MOST_QUERIES and model != "quantile-forest"):
            _fit(model, port, data, seed=draw, **asked)
        else:
            _fit_and_probe(model, port, rng, data, seed=draw, **asked)


def _additions(names: Sequence[str], model: str, port: JudgedPort, rng: Generator) -> None:
    alone = len(names) == 1
    for seed, size in enumerate([*range(len(SIZES))] * (2 if alone else 1)):
        data, asked = case(rng, names, size)
        if model == "booster" and size == 1:
            asked["l2_regularization"] = 2.0
        try:
            if alone or size == 1:
                _fit_and_probe(model, port, rng, data, seed=seed, **asked)
            else:
                _fit(model, port, data, seed=seed, **asked)
        except Rejected:
            if (model, *names) != ("quantile-forest", "monotone"):  # which it may refuse
                raise
        except Fault as fault:
            refiled = REFILED.get(names[0], {}) if alone else {}
            with under(refiled.get(fault.clause, fault.clause)):
                raise


def _l2_penalty(model: str, port: JudgedPort, rng: Generator) -> None:
    for penalty, rate in ((0.5, 1.0), (4.0, 0.25), (32.0, 0.5)):
        _fit(model, port, smooth(rng), n_trees=5, l2_regularization=penalty, learning_rate=rate)


def _many_queries(model: str, port: JudgedPort, rng: Generator) -> None:
    for count in (1, 70_001):
        _fit(model, port, grid(rng), grid(rng, count).X, n_trees=2)


def _conventions(model: str, port: JudgedPort, rng: Generator) -> None:
    """A library may bin some data and not other, so the kind of threshold is left out."""
    sets = [
        SCENARIOS[name].make(rng) for name in ("grid", "continuous", "close-features", "two-rows")
    ]
    first, *others = (vars(_fit(model, port, data).profile) for data in sets)
    for other in others:
        for name in sorted(first.keys() - {"threshold"}):
            if other[name] != first[name]:
                message = f"the convention {name} changes with the data"
                raise Fault("FIT-conventions", message, expected=first[name], actual=other[name])


def _seeds(model: str, port: JudgedPort, rng: Generator) -> None:
    data = grid(rng)
    fits = [_fit(model, port, data, n_trees=20, max_depth=1, seed=seed) for seed in (0, 1, 2)]
    assert_no_repeated_bags(np.concatenate([each.bags for each in fits]))


def _row_draws(model: str, port: JudgedPort, rng: Generator) -> None:
    with under("SMP-rows"):
        _fit(model, port, grid(rng), n_trees=120, max_depth=1, row_fraction=0.5)


def _feature_draws(model: str, port: JudgedPort, rng: Generator) -> None:
    """The audit passes a cut that is better than its draw allows, so count how often that is."""
    slow: dict[str, Any] = {"learning_rate": 2.0**-8} if model == "booster" else {}
    for drawn in (1, 2):
        data = smooth(rng, 100, 5)
        bundle = _fit(model, port, data, n_trees=300, max_depth=2, max_features=drawn, **slow)
        with under("SMP-columns" if slow else "CART-feature-sampling"), np.errstate(all="ignore"):
            for growth in (batch.growth for batch in batches(Subject(bundle, False))):
                roots = growth.nodes.roots[growth.inner[growth.nodes.roots]]
                hits = growth.scan.best[roots].argmax(axis=1) == growth.nodes.feature[roots]
                assert_frequency(
                    hits.sum(), len(roots), drawn / 5, "", "a root used the best feature"
                )
                if bundle.profile.feature_draws == "node":
                    assert_feature_draws(growth)


def _bin_counts(model: str, port: JudgedPort, rng: Generator) -> None:
    """As many values as bins, one more, and one fewer, with a step at the very last."""
    for values in (254, 255, 256, 257):
        x = rng.permutation(np.arange(4 * values) % values)
        y = 8.0 * (x == values - 1) + rng.normal(size=len(x))
        _fit_and_probe(model, port, rng, Data(reals(x[:, None]), y), max_bins=255)


def _weighted_bins(model: str, port: JudgedPort, rng: Generator) -> None:
    X, y, _ = smooth(rng, 200, 1)
    copies = np.where(X[:, 0] > 0, 5, 1)
    sets = Data(X, y, copies), Data(X.repeat(copies, axis=0), y.repeat(copies))
    fits = [_fit(model, port, data, max_bins=8) for data in sets]
    weighted, repeated = (reals((each.bin_edges or [])[0]) for each in fits)  # type: ignore[arg-type]
    if not np.array_equal(*(edges.searchsorted(X[:, 0]) for edges in (weighted, repeated))):
        message = "whole weights give other bins than repeated rows do"
        raise Fault("HIST-bins", message, expected=repeated, actual=weighted)


def _refusal(spoil: Callable[[Data], Data], model: str, port: JudgedPort, rng: Generator) -> None:
    _fit(model, port, data := grid(rng))  # a refusal means nothing if it refuses this too
    X, y, weight = spoil(data)
    with suppress(Rejected):
        port.unjudged("fit_model", X, y, X[:1], _kind(model), sample_weight=weight)
        raise Fault("NUM-refusal", "invalid input was answered", expected="a refusal")


def _check(
    model: str,
    name: str,
    body: Callable[[str, JudgedPort, Generator], None],
    clauses: Sequence[str],
    additions: Sequence[str] = (),
    level: Level = "core",
    needs: tuple[Need, ...] = (),
) -> Check:
    return Check(
        f"{model}-model-{name}",
        tuple(dict.fromkeys([*clauses, *CLAUSES[model], "FIT-settings", "FIT-answers"])),
        ("fit_model",),
        partial(body, model),
        level,
        needs,
        chapter=ADDITIONS[additions[-1]].chapter if additions else "models",
        scopes=(f"{model}-model", *additions),
    )


def _scenario_checks(model: str) -> Iterator[Check]:
    names = [*SHARED.split(), *(name for name in OWN if name != "large-leaves")]
    for name in FOR_QUANTILES.split() if model == "quantile-forest" else names:
        each = (SCENARIOS | OWN)[name]
        if each.applies == "bagged" and _kind(model) != "forest":
            continue
        if (model, name) != ("tree", "many-trees"):
            additions = ["weights"] * name.endswith("-weights")
            wide = each.applies == "wide targets" or name == "huge-targets"
            needs: tuple[Need, ...] = ("float64",) if wide else ()
            body = partial(_scenario, each)
            yield _check(model, name, body, [each.clause], additions, each.level, needs)


def _addition_checks(model: str) -> Iterator[Check]:
    kind = _kind(model)
    names = [name for name, each in ADDITIONS.items() if kind in each.kinds]
    pairs = [pair for pair in combinations(names, 2) if model == kind and combine(kind, *pair)]
    for chosen in [*zip(names), *pairs]:
        clauses = [clause for name in chosen for clause in ADDITIONS[name].clauses]
        yield _check(model, "-with-".join(chosen), partial(_additions, chosen), clauses, chosen)


def _other_checks(model: str) -> Iterator[Check]:
    check = partial(_check, model)
    yield check("conventions", _conventions, ["FIT-conventions"])
    if model == "quantile-forest":
        return
    yield check("many-queries", _many_queries, ["CART-prediction"])
    yield check("bin-counts", _bin_counts, ["HIST-bins", "HIST-cuts"], ["histograms"])
    yield check("weighted-bins", _weighted_bins, ["HIST-bins"], ["weights", "histograms"], "strict")
    nan = partial(_refusal, lambda data: data._replace(y=np.append(data.y[1:], np.nan)))
    zero = partial(_refusal, lambda data: data._replace(weight=0 * data.y))
    yield check("missing-target", nan, ["NUM-refusal"], level="strict")
    yield check("all-zero-weights", zero, ["NUM-refusal"], ["weights"], "strict")
    if model != "tree":
        yield check("row-draws", _row_draws, ["SMP-rows"], ["row-sampling"])
    if model == "forest":
        yield check("seeds", _seeds, ["BAG-draws"])
        yield check("feature-draws", _feature_draws, ["CART-feature-sampling"])
    if model == "booster":
        yield check("l2-penalty", _l2_penalty, ["BST-gain"])
        yield check("feature-draws", _feature_draws, ["SMP-columns"], ["column-sampling"])


CHECKS = [
    each
    for model in MODELS
    for checks in (_scenario_checks, _other_checks, _addition_checks)
    for each in checks(model)
]
