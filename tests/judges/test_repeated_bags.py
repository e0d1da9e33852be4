"""Repeated bags are caught wherever they stand, and excused where chance explains them."""

import math
from collections import Counter
from fractions import Fraction
from itertools import permutations

import numpy as np
import pytest

from qrf_conformance import Fault
from qrf_conformance.judges.randomness import (
    _log_chance,
    assert_no_repeated_bags,
    assert_uniform_draws,
)

KINDS = [(replace, skew) for replace in (True, False) for skew in (0, 1, 3)]


def drawn(rng, n_trees, n_rows, replace, skew):
    chances = np.exp(skew * rng.normal(size=n_rows))
    size, p = n_rows if replace else (2 * n_rows + 1) // 3, chances / chances.sum()
    draws = [rng.choice(n_rows, size, replace, p) for _ in range(n_trees)]
    return np.array([np.bincount(rows, minlength=n_rows) for rows in draws]), chances


@pytest.mark.parametrize(("replace", "skew"), KINDS)
def test_one_repeat_anywhere_is_caught(replace, skew):
    bags, chances = drawn(np.random.default_rng(0), 20, 400, replace, skew)
    assert_no_repeated_bags(bags, chances, replace=replace)
    bags[17] = bags[4]
    with pytest.raises(Fault, match="trees 4 and 17 have the same bag"):
        assert_no_repeated_bags(bags, chances, replace=replace)


def test_a_large_forest_may_draw_one_seed_twice():
    bags, _ = drawn(np.random.default_rng(0), 1000, 100, True, 0)
    bags[700] = bags[4]
    assert_no_repeated_bags(bags)
    bags[900] = bags[5]
    with pytest.raises(Fault, match="only 998 of the 1000"):
        assert_no_repeated_bags(bags)


@pytest.mark.parametrize("n_rows", [15, 300])
def test_two_threads_with_one_set_of_bags(n_rows):
    bags, _ = drawn(np.random.default_rng(0), 10, n_rows, True, 0)
    with pytest.raises(Fault, match="only 10 of the 20"):
        assert_uniform_draws(np.tile(bags, (2, 1)))


@pytest.mark.parametrize(("replace", "skew"), KINDS)
def test_tiny_data_repeat_by_chance(replace, skew):
    rng = np.random.default_rng(1)
    for n_rows in (1, 2, 3, 5, 8, 13):
        bags, chances = drawn(rng, 200, n_rows, replace, skew)
        padded = np.pad(bags, ((0, 0), (0, 50))), np.pad(chances, (0, 50))  # never drawn
        assert_no_repeated_bags(*padded, replace=replace)


def test_the_chance_of_a_weighted_bag_without_replacement_is_never_understated():
    weights, exact = [1, 2, 3, 10, 400], Counter()
    for order in permutations(range(5), 3):
        left = [sum(weights) - sum(weights[row] for row in order[:at]) for at in range(3)]
        exact[frozenset(order)] += Fraction(math.prod(weights[r] for r in order), math.prod(left))
    for rows, chance in exact.items():
        bag = np.isin(range(5), list(rows)) * 1.0
        assert _log_chance(bag, np.array(weights, float), False) >= math.log(chance)
