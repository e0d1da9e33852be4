"""A port's own permutations, seen directly or through the importances that they cause.

No check here judges a million counts, so none raises a false alarm with probability over 1e-9.
"""

from collections.abc import Iterator
from itertools import combinations, permutations, product
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator

from qrf_conformance.checks.shared.declaring import Checks
from qrf_conformance.checks.shared.sampling import SEEDS
from qrf_conformance.core.arrays import Flags, draw_seed
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.models import polynomial
from qrf_conformance.judges.permutation import assert_permutations, loss_on
from qrf_conformance.judges.randomness import assert_frequency
from qrf_conformance.transport.judged import JudgedPort

checks = Checks()
DRAW, IMPORTANCE = "draw_permutations", "permutation_importance"
FIRST_COLUMN = polynomial((1, [0]))
SAME_HALF = "a row in the first half of its date took from that half"
ORDERS = np.array(list(permutations(range(4))))


def _clause(dates: Any) -> str:
    return "PRM-repeats" if dates is None else "PRM-within-date"


def _calendars(rng: Generator, n_dates: int, size: int) -> Iterator[tuple[Any, Flags, Any]]:
    """Shuffled dates of `size` rows each, which rows are in the first half of their date, and the
    dates' names: integers, then integers that float32 or int32 would merge, then text."""
    codes = rng.permutation(np.arange(n_dates * size) % n_dates)
    first_half = codes.argsort(kind="stable").argsort() % size < size // 2
    days = rng.permutation(n_dates)[codes]
    stamps = 1_700_000_000_000 + days // 2 + (days % 2 << 32)
    for dates in (days - 1, stamps, (np.datetime64("2024-02-27") + days).astype(str)):
        yield codes, first_half, dates


def _permitted(dates: list[int] | None) -> Any:
    """The orders of four rows that keep each in its date."""
    date = np.array(dates or [0] * 4)
    return ORDERS[(date[ORDERS] == date).all(axis=1)]


def _orders_of_four(port: JudgedPort, operation: str, n_repeats: int, dates: Any, seed: int) -> Any:
    """Permutations of four rows. Under these targets each one has an importance of its own."""
    if operation == DRAW:
        return port.draw_permutations(4, n_repeats, dates=dates, seed=seed)
    x, y = np.arange(4.0), np.array([0.0, 1, 4, 16])
    answer = port.permutation_importance(
        FIRST_COLUMN, x[:, None], y, dates=dates, n_repeats=n_repeats, random_state=seed
    )
    rises = ((x[ORDERS] - y) ** 2 - (x - y) ** 2).mean(axis=1)
    distance = np.abs(answer.importances.T - rises)
    if (worst := distance.min(axis=1)).max() > 2**14 * port.standard.roundoff:
        actual = answer.importances[0, worst.argmax()]
        raise Fault("PRM-importance", "no permutation of the rows gives this rise", actual=actual)
    drawn = ORDERS[distance.argmin(axis=1)]
    assert_permutations(drawn, 4, n_repeats, dates=dates)
    return drawn


def _moved(
    port: JudgedPort, source: Flags, target: Flags, n_repeats: int, dates: Any, seed: int
) -> Any:
    """For each repeat, how many `target` rows took their value from a `source` row."""
    answer = port.permutation_importance(
        FIRST_COLUMN, source[:, None], target, dates=dates, n_repeats=n_repeats, random_state=seed
    )
    # The loss counts the rows where prediction and target differ.
    differing = (answer.baseline + answer.importances[0]) * len(source)
    return np.clip((source.sum() + target.sum() - differing) / 2, 0, target.sum())


@checks.add(
    "draw-permutations-within-dates",
    DRAW,
    ["PRM-within-date", "PRM-repeats"],
    given=st.tuples(st.lists(st.integers(-1, 2), min_size=1, max_size=9), st.integers(0, 99)),
)
def stay_inside_their_date(port: JudgedPort, case: tuple[list[int], int]) -> None:
    dates, seed = case
    port.draw_permutations(len(dates), 3, dates=dates, seed=seed)


@checks.for_each(
    "{}-uniform", [DRAW, IMPORTANCE], ["PRM-repeats", "PRM-within-date", "PRM-importance"]
)
def uniform(port: JudgedPort, operation: str, rng: Generator) -> None:
    many = 30_000 if operation == DRAW else 1400
    plans = [(None, many), ([7, 3, 7, 7], many // 3), ([0, 1, 0, 1], many // 3)]
    for dates, n_repeats in plans:
        drawn = _orders_of_four(port, operation, n_repeats, dates, draw_seed(rng))
        possible = _permitted(dates)
        chance, clause = 1 / len(possible), _clause(dates)
        for order in possible:
            count = (drawn == order).all(axis=1).sum()
            assert_frequency(count, n_repeats, chance, clause, f"{order.tolist()} was drawn")
        for lag in (1, 2, 5, 16, 256):
            again = (drawn[lag:] == drawn[:-lag]).all(axis=1)
            event = f"a permutation came again {lag} repeats later"
            assert_frequency(again.sum(), len(again), chance, "PRM-repeats", event)


@checks.for_each("{}-seeded", [DRAW, IMPORTANCE], "PRM-repeats")
def seeded(port: JudgedPort, operation: str, rng: Generator) -> None:
    for seed in (0, draw_seed(rng)):
        first, again, other = (
            _orders_of_four(port, operation, 19, None, s) for s in (seed, seed, seed + 1)
        )
        if not np.array_equal(first, again):
            raise Fault(
                "PRM-repeats", "the same seed gives other draws", expected=first, actual=again
            )
        if np.array_equal(first, other):
            raise Fault("PRM-repeats", "another seed gives the same draws", actual=other)
    if operation == DRAW:
        default, zero = (port.draw_permutations(4, 19, seed=seed) for seed in (None, 0))
        if not np.array_equal(default, zero):
            raise Fault("PRM-repeats", "the default seed is not 0", expected=zero, actual=default)


@checks.for_each("{}-own-streams", [DRAW, IMPORTANCE], "PRM-repeats")
def own_streams(port: JudgedPort, operation: str, rng: Generator) -> None:
    """No run of repeats comes again, at any distance, under the same seed or another."""

    def drawn(n_repeats: int, seed: int) -> Any:
        port.calls.clear()
        return _orders_of_four(port, operation, n_repeats, None, seed) @ 4 ** np.arange(4)

    def compare(first: Any, later: Any, lags: range, seeds: str) -> None:
        """Judge the lag at which the two are most alike."""
        same = first[:, None] == later
        lag = max(lags, key=lambda k: np.trace(same, k) - (len(first) - abs(k)) / 8)
        event = f"{seeds}, a permutation came again {lag} repeats later"
        assert_frequency(np.trace(same, lag), len(first) - abs(lag), 1 / 24, "PRM-repeats", event)

    long = drawn(1061, 7)
    compare(long, long, range(1, 1031), "under one seed")
    for one, other in combinations([(seed, drawn(67, seed)) for seed in SEEDS], 2):
        compare(one[1], other[1], range(-43, 44), f"from seed {one[0]} to seed {other[0]}")


@checks.add("draw-permutations-large", DRAW, ["PRM-repeats", "PRM-within-date"])
def large_draws(port: JudgedPort, rng: Generator) -> None:
    port.draw_permutations(1, 1)
    for n_rows, n_repeats in ((19, 521), (263, 67), (1031, 37), (70_001, 2)):
        drawn = port.draw_permutations(n_rows, n_repeats, seed=draw_seed(rng))
        quarter = 4 * np.arange(n_rows) // n_rows
        for target, source in product(range(4), repeat=2):
            taken = quarter[drawn[:, quarter == target]] == source
            event = f"a row of quarter {target} took from quarter {source}"
            assert_frequency(
                taken.sum(), taken.size, (quarter == source).mean(), "PRM-repeats", event
            )
    for n_dates, size in ((3, 350), (263, 4), (1031, 2)):
        for codes, first_half, dates in _calendars(rng, n_dates, size):
            drawn = port.draw_permutations(len(codes), 3, dates=dates, seed=draw_seed(rng))
            stayed = first_half[drawn[:, first_half]]
            assert_frequency(stayed.sum(), stayed.size, 0.5, "PRM-within-date", SAME_HALF)
    port.draw_permutations(70_001, 1, dates=rng.permutation(70_001) % 66_000, seed=draw_seed(rng))


@checks.add("permutation-importance-large-draws", IMPORTANCE, ["PRM-repeats", "PRM-within-date"])
def large_draws_of_importance(port: JudgedPort, rng: Generator) -> None:
    quarter = np.arange(2060) // 515
    for target, source in ((0, 0), (0, 1), (1, 0), (0, 3), (3, 0), (2, 3), (3, 2), (3, 3)):
        moved = _moved(port, quarter == source, quarter == target, 131, None, draw_seed(rng))
        event = f"a row of quarter {target} took from quarter {source}"
        assert_frequency(moved.sum(), 515 * 131, 0.25, "PRM-repeats", event)
    last = np.arange(70_001) >= 65_536
    moved = _moved(port, last, last, 1, None, draw_seed(rng))
    assert_frequency(moved.sum(), last.sum(), last.mean(), "PRM-repeats", "a last row stayed last")

    for n_dates, size in ((3, 350), (263, 16)):
        for codes, first_half, dates in _calendars(rng, n_dates, size):
            stayed = _moved(port, first_half, first_half, 3, dates, draw_seed(rng))
            assert_frequency(stayed.sum(), 3 * first_half.sum(), 0.5, "PRM-within-date", SAME_HALF)
            _constant_within_dates(port, codes, dates, draw_seed(rng))
    codes = rng.integers(0, 7, 16_411)
    _constant_within_dates(port, codes, codes, draw_seed(rng))


def _constant_within_dates(port: JudgedPort, codes: Any, dates: Any, seed: int) -> None:
    answer = port.permutation_importance(
        FIRST_COLUMN, codes[:, None], codes, dates=dates, random_state=seed
    )
    if answer.importances.any():
        message = "shuffling a column that is constant within each date changed the loss"
        raise Fault("PRM-within-date", message, expected=0, actual=answer.importances)


@checks.add("permutation-importance-drawn-options", IMPORTANCE, ["PRM-importance", "PRM-loss"])
def drawn_options(port: JudgedPort, rng: Generator) -> None:
    """Under any mix of options, each rise is that of some permitted order of four rows."""
    model = polynomial((1, [0]), (2, [1, 2]), (-0.5, [0, 1]))
    X, y = port.rounded(rng.normal(size=(4, 3)), "X"), port.rounded(rng.normal(size=4))
    for loss, dates, groups in product(("mse", "mae"), (None, [7, 3, 7, 7]), (None, [[2, 0], [1]])):
        answer = port.permutation_importance(
            model,
            X,
            y,
            groups=groups,
            dates=dates,
            n_repeats=9,
            loss=loss,
            random_state=draw_seed(rng),
        )
        _, before, play_before = loss_on(model, X, y, loss, port.standard)
        for group, rises in zip(groups or [[0], [1], [2]], answer.importances, strict=True):
            tables = np.where(np.isin(range(3), group), X[_permitted(dates)], X)
            after, play = np.array(
                [loss_on(model, Z, y, loss, port.standard)[1:] for Z in tables]
            ).T
            explained = np.abs(rises[:, None] - (after - before)) <= play + play_before
            if not explained.any(axis=1).all():
                message = f"no permitted shuffle of columns {group} gives this rise in {loss}"
                raise Fault("PRM-importance", message, actual=rises[~explained.any(axis=1)][0])


@checks.add("permutation-importance-drawn-groups", IMPORTANCE, ["PRM-groups", "PRM-importance"])
def drawn_groups(port: JudgedPort, rng: Generator) -> None:
    twins = polynomial((1, [0]), (-1, [2]))
    for n_rows in (38, 4100):
        x = rng.permutation(n_rows) % 2
        X, y = np.column_stack([x, x, x]), np.zeros(n_rows)
        for dates in (None, np.arange(n_rows) // n_rows + 7):
            given = {"groups": [[2, 0], [0], [2]], "dates": dates, "n_repeats": 9}
            answer = port.permutation_importance(twins, X, y, random_state=draw_seed(rng), **given)
            together, first, last = answer.importances
            if together.any():
                message = "twin columns that cancel did not take the same permutation"
                raise Fault("PRM-groups", message, expected=0, actual=together)
            for alone in (first, last):
                event = "a row holding 1 took a 0 in one column only"
                assert_frequency(
                    alone.sum() * n_rows / 2, 9 * n_rows / 2, 0.5, "PRM-importance", event
                )


checks.refusals(
    DRAW,
    {"n_rows": 3, "n_repeats": 2},
    n_rows=[0, -1],
    n_repeats=[0, -1],
    dates=[[5, 5], [5, 5, 6, 6]],
)
