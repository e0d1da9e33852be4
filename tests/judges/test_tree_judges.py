"""The floating-point judges of trees, against exact arithmetic and libraries' conventions."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from sklearn.ensemble import RandomForestRegressor

from qrf_conformance.checks.shared.exactly import exact_rows
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.standard import CORE, STRICT
from qrf_conformance.core.trees import Routing, assert_structure
from qrf_conformance.exact import trees as exact
from qrf_conformance.judges import cart, cuts
from qrf_conformance.judges.bagging import assert_bags
from qrf_conformance.judges.boosting import assert_boost
from qrf_conformance.judges.columns import Columns
from qrf_conformance.judges.growth import Growth, Rules
from qrf_conformance.judges.importance import Credits, assert_importance
from qrf_conformance.judges.randomness import assert_frequency
from qrf_conformance.judges.trees import assert_routing
from qrf_conformance.strategies.trees import samples

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def stump(threshold, left=0.0, right=0.0, feature=0):
    return [feature, -1, -1], [threshold, 0, 0], [1, -1, -1], [2, -1, -1], [0, left, right]


def clause_of(judge, *arguments, **keywords):
    try:
        judge(*arguments, **keywords)
    except Fault as fault:
        return fault.clause
    return None


def data(sample):
    return {name: getattr(sample, name) for name in ("X", "y", "sample_weight", "min_samples_leaf")}


@seeded
@given(samples())
def test_core_accepts_just_the_optimal_cuts_and_strict_just_the_first(sample):
    legal = exact.cuts(exact_rows(sample), sample.min_samples_leaf)
    best = exact.best_cut(exact_rows(sample), sample.min_samples_leaf)
    assert clause_of(cart.assert_best_split, None, **data(sample)) == (best and "CART-best-cut")
    for cut in legal:
        core = None if cut.gain == best.gain else "CART-best-cut"
        strict = core or (None if cut == best else "CART-ties")
        for standard, clause in ((CORE, core), (STRICT, strict)):
            assert (
                clause_of(cart.assert_best_split, cut, **data(sample), standard=standard) == clause
            )


@seeded
@given(samples())
def test_scan_finds_the_exact_best_gain_of_each_feature(sample):
    floor, l2 = sample.min_samples_leaf, sample.l2_regularization
    rules = Rules(min_samples_leaf=floor, l2_regularization=l2)
    growth = Growth(
        [cart.LEAF], sample.X, sample.y, sample_weight=sample.sample_weight, rules=rules
    )
    legal = exact.cuts(exact_rows(sample), floor, l2)
    for feature in range(sample.X.shape[1]):
        gain = max((float(cut.gain) for cut in legal if cut.feature == feature), default=-np.inf)
        assert cuts.best_cut(growth, 0, feature)["gain"] == pytest.approx(gain, abs=1e-12)


@seeded
@given(samples())
def test_exact_trees_and_boosters_pass_strict(sample):
    rows, depth = exact_rows(sample), sample.max_depth
    tree, _ = exact.grow(rows, depth, sample.min_samples_leaf)
    keywords = {**data(sample), "max_depth": depth, "standard": STRICT}
    assert clause_of(cart.assert_grow_tree, tree, **keywords) is None
    base, trees, _ = exact.boost(rows, 3, 0.5, *sample[3:])
    keywords |= {"n_estimators": 3, "learning_rate": 0.5, "l2_regularization": sample[-1]}
    assert clause_of(assert_boost, (base, trees), **keywords) is None


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (([0, -1], [0, 0], [1, -1], [1, -1], [0, 0]), "more than one parent"),
        (([0, -1], [0, 0], [0, -1], [1, -1], [0, 0]), "other than the root"),
        (([-1, 0, -1], [0] * 3, [-1, 1, -1], [-1, 2, -1], [0] * 3), "cannot be reached"),
        (([-2], [0], [-1], [-1], [0]), "a leaf has"),
        (([-1], [0], [-1], [-1], [0, 0]), "one length"),
        (stump(0, feature=1), "feature is not in"),
        (stump(np.nan), "threshold is not finite"),
        (stump(0, np.inf), "value is not finite"),
        (None, "expected a record"),
    ],
)
def test_malformed_trees_are_named(tree, message):
    with pytest.raises(Fault, match=message) as caught:
        assert_structure([cart.LEAF, tree], 1)
    assert (caught.value.clause, caught.value.where["tree"]) == ("CART-structure", 1)


def test_float32_features_with_strict_comparison_go_right_of_their_own_threshold():
    tree, X = stump(0.20000000298023224), [[0.2]]
    assert clause_of(assert_routing, [[2]], [tree], X, Routing("<", "float32")) is None
    for routing in (Routing(), Routing("<"), Routing(features="float32")):
        assert clause_of(assert_routing, [[2]], [tree], X, routing) == "CART-routing"


@pytest.mark.parametrize(
    ("tree", "y", "keywords", "rules", "convention", "clause"),
    [
        (
            stump(0.5, 0, 1),
            [0, 1],
            {"bags": [[2, 2]]},
            Rules(min_samples_leaf=2),
            {"floor_counts": "copies"},
            "CART-legal-cut",
        ),
        (
            stump(0.5, 0, 1),
            [0, 1],
            {"sample_weight": [2, 2.5]},
            Rules(min_samples_leaf=2),
            {"floor_counts": "weight"},
            "CART-legal-cut",
        ),
        (cart.LEAF, [-1, 1], {}, Rules(), {"min_samples_split": 3}, "CART-stopping"),
        (cart.LEAF, [-1, 1], {}, Rules(min_gain=1.9), {"min_gain": 2.0}, "CART-stopping"),
        (stump(0.5, 1, 1), [1, 1], {}, Rules(), {"equal_targets_stop": False}, "CART-stopping"),
        (
            stump(0.5, 0, np.float32(0.1)),
            [0, 0.1],
            {},
            Rules(),
            {"accuracy": 2**-24},
            "CART-leaf-value",
        ),
    ],
)
def test_each_convention_excuses_what_the_specification_forbids(
    tree, y, keywords, rules, convention, clause
):
    for used, verdict in ((rules, clause), (replace(rules, **convention), None)):
        growth = Growth([tree], [0, 1], y, rules=used, **keywords)
        assert clause_of(cuts.assert_growth, growth) == verdict


@pytest.mark.parametrize(
    ("field", "leaf", "clause"), [(1, False, "CART-threshold"), (4, True, "CART-leaf-value")]
)
def test_a_fitted_forest_passes_until_one_node_is_changed(field, leaf, clause):
    rng = np.random.default_rng(0)
    X, y = rng.integers(999, size=(300, 4)), rng.normal(size=300)
    model = RandomForestRegressor(5, min_samples_leaf=2, max_features=2, random_state=0).fit(X, y)
    trees = [
        (
            np.maximum(t.feature, -1),
            t.threshold.copy(),
            t.children_left,
            t.children_right,
            t.value.flatten(),
        )
        for t in (each.tree_ for each in model.estimators_)
    ]
    bags = assert_bags(
        [np.bincount(rows, minlength=300) for rows in model.estimators_samples_], 5, 300, size=300
    )
    growth = cart.assert_grow_forest(trees, X, y, bags, min_samples_leaf=2, max_features=2)
    judged = model.feature_importances_, Credits.of(growth.gains), X.shape[1], CORE
    assert_importance(*judged, "trees")
    assert clause_of(assert_importance, *judged) == "CART-importance"

    node = np.flatnonzero((trees[3][0] < 0) == leaf)[7]
    trees[3][field][node] += 1e-7
    with pytest.raises(Fault) as caught:
        cart.assert_grow_forest(trees, X, y, bags, min_samples_leaf=2, max_features=2)
    visits = model.estimators_[3].decision_path(X).toarray()[:, node] * bags[3]
    assert caught.value.clause == clause
    assert caught.value.where == {
        "tree": 3,
        "node": node,
        "rows": list(np.flatnonzero(visits)[:20]),
    }


def test_a_tree_thousands_of_levels_deep_is_judged():
    n = 2000
    feature, threshold, left, right, value = np.full((5, 2 * n - 1), -1.0)
    inner = np.arange(0, 2 * n - 2, 2)
    feature[inner], threshold[inner] = 0, inner / 2 + 0.5
    left[inner], right[inner] = inner + 1, inner + 2
    y = np.arange(n) % 2
    value[[*inner + 1, -1]] = y
    growth = cart.assert_grow_tree((feature, threshold, left, right, value), np.arange(n), y)
    assert growth.depth.max() == n - 1


def test_all_heads_is_refused_only_once_its_chance_is_negligible():
    """2⁻⁵⁴ is above e⁻³⁸, and 2⁻⁵⁵ below."""
    assert clause_of(assert_frequency, 54, 54, 0.5, "BAG-draws", "heads") is None
    assert clause_of(assert_frequency, 55, 55, 0.5, "BAG-draws", "heads") == "BAG-draws"


@pytest.mark.parametrize(("gap", "clause"), [(0.9, "CART-stopping"), (1.0, None)])
def test_values_within_a_librarys_gap_need_no_cut(gap, clause):
    X = np.array([[0.0], [1.0]])
    growth = Growth([cart.LEAF], X, [-1, 1], columns=Columns(X, gap=(gap, 1.0)))
    assert clause_of(cuts.assert_growth, growth) == clause
