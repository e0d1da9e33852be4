"""Judge a port's own random draws by how often things happen.

A count c of N trials with chance p is refused when N·KL(c/N ‖ p) > 38. By the Chernoff bound, a
fair source does that with probability under 2e⁻³⁸ < 7e-17 for each count and each N. Where N is
itself random it takes under 10⁴ values, so a check of up to 1,000 counts raises a false alarm with
probability under 1e-9.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qrf_conformance.core.arrays import Flags, Floats, Indices
from qrf_conformance.core.faults import Fault
from qrf_conformance.judges.cuts import gain_tolerance
from qrf_conformance.judges.growth import Growth

SURPRISE = 38.0
BLOCKS = 16  # runs of rows whose draws are counted together


def _surprise(count: Any, trials: Any, chance: Any) -> Any:
    """N·KL(c/N ‖ p), of numbers or arrays."""
    pairs = (count, trials * chance), (trials - count, trials * (1 - chance))
    with np.errstate(divide="ignore", invalid="ignore"):
        return sum(np.where(seen, seen * np.log(np.divide(seen, due)), 0) for seen, due in pairs)


def assert_frequency(count: float, trials: float, chance: float, clause: str, event: str) -> None:
    """An event of this chance could well happen `count` times in `trials`."""
    if _surprise(count, trials, chance) > SURPRISE:
        message = f"{event} {count:.0f} times in {trials:.0f}, which chance cannot explain"
        raise Fault(clause, message, expected=round(trials * chance, 1), actual=int(count))


def _seeds_collide(repeats: int, n_trees: int) -> bool:
    """Whether trees that each draw a seed of 31 bits, as scikit-learn's do, could well repeat
    so often: with probability over 1e-5. That excuses one repeat from about 200 trees."""
    due = n_trees**2 / 2**32
    return repeats <= due or repeats * math.log(due) - math.lgamma(repeats + 1) > math.log(1e-5)


def _log_chance(bag: Floats, chances: Floats, replace: bool) -> float:
    """The log of an upper bound on the chance of drawing just this bag."""

    def log_orders(counts: Floats | Indices) -> float:
        return math.lgamma(counts.sum() + 1) - sum(map(math.lgamma, counts + 1))

    if np.ptp(chances) == 0:  # however the counts arose, all their arrangements are equally likely
        return -log_orders(np.unique(bag, return_counts=True)[1])
    chances, drawn = chances / chances.max(), bag > 0
    if replace:
        return log_orders(bag) + float(bag[drawn] @ np.log(chances[drawn] / chances.sum()))
    if drawn.all():
        return 0.0
    # Each row arrives after an exponential wait, and the bag's rows all come before any other.
    # Sum over the time at which the first other comes, in steps that can only overstate.
    rates = chances[drawn] / chances[~drawn].sum()
    times = np.geomspace(1e-3, 100 + 2 * len(bag), 400)
    all_in = np.array([np.log(-np.expm1(-rates * time)).sum() for time in times])
    return float(np.logaddexp.reduce(np.append(all_in, 0) - np.append(0, times)))


def assert_no_repeated_bags(
    bags: ArrayLike, chances: ArrayLike | None = None, *, replace: bool = True
) -> None:
    """Bags, (trees, rows), come again no more often than independent ones would (BAG-draws).

    Each row is drawn in proportion to its entry in `chances`; by default all alike. Bags may
    differ in size, and `replace` matters only where the positive chances differ.

    Among B bags, each repeat of a bag of chance p multiplies the evidence by 1/(B²p). With fair
    draws that product has a mean under e, so it passes e³⁸ with probability under 1e-16.
    """
    counts = np.asarray(bags)
    odds = np.ones(counts.shape[1]) if chances is None else np.asarray(chances, dtype=np.float64)
    trees_with: dict[bytes, list[int]] = {}
    for tree, bag in enumerate(counts):
        trees_with.setdefault(bag.tobytes(), []).append(tree)
    if _seeds_collide(len(counts) - len(trees_with), max(1, len(counts))):
        return
    surprise = 0.0
    for first, *others in trees_with.values():
        if others:
            log_chance = _log_chance(counts[first, odds > 0] * 1.0, odds[odds > 0], replace)
            surprise += len(others) * max(0, -log_chance - 2 * math.log(len(counts)))
        if surprise > SURPRISE:
            message = (
                f"trees {first} and {others[0]} have the same bag, and only {len(trees_with)} of "
                f"the {len(counts)} bags are distinct, which chance cannot explain"
            )
            raise Fault("BAG-draws", message, tree=others[0])


def assert_uniform_draws(bags: ArrayLike, sample_weight: ArrayLike | None = None) -> None:
    """Bags of one size were drawn independently, uniformly and with replacement (BAG-draws)."""
    counts = np.asarray(bags, dtype=np.float64)
    rows = np.arange(counts.shape[1])
    if sample_weight is not None:
        rows = np.flatnonzero(sample_weight)
    counts, n_rows = counts[:, rows], len(rows)
    assert_no_repeated_bags(counts)
    totals, size = counts.sum(axis=0), counts[0].sum()

    def check(count: float, trials: float, chance: float, event: str) -> None:
        assert_frequency(count, trials, chance, "BAG-draws", event)

    position = np.arange(n_rows)
    groups = {f"row {rows[at]}": position == at for at in (totals.argmin(), totals.argmax())}
    groups["every second row"] = position % 2 == 0
    for block in np.array_split(position, min(BLOCKS, n_rows)):
        groups[f"rows {rows[block[0]]} to {rows[block[-1]]}"] = np.isin(position, block)
    for name, group in groups.items():
        check(totals[group].sum(), totals.sum(), float(group.mean()), f"a draw hit {name}")

    # Rows compete for a bag's draws, which only narrows the spread of these counts.
    missed, chance = counts == 0, (1 - 1 / n_rows) ** size
    check(missed.sum(), missed.size, chance, "a row was left out of a bag")
    for lag in np.unique(np.minimum([1, 2, 4, 8, 16, 32, 64, 128, 256], len(counts) - 1)):
        if lag:
            before, again = missed[:-lag], missed[:-lag] & missed[lag:]
            event = f"a row left out of one bag was also left out of the bag {lag} later"
            check(again.sum(), before.sum(), chance, event)


def assert_unrelated(sets: Flags, names: Sequence[str], clause: str, members: str) -> None:
    """No two of these random sets, (sets, items), have more in common than chance explains.

    That shows a stream used twice, even if it is shifted. Each set must be equally likely to be
    any of its size. A million pairs raise a false alarm with probability under 1e-10.
    """
    chosen = sets.astype(np.float32)
    common = (chosen @ chosen.T).astype(np.float64)
    size = common.diagonal()
    chance = size / sets.shape[1]
    excess = common > size[:, None] * chance
    surprise = np.triu(np.where(excess, _surprise(common, size[:, None], chance), 0), 1)
    if not _seeds_collide(int((surprise > SURPRISE).sum()), len(sets)):
        one, other = np.argwhere(surprise > SURPRISE)[0]
        message = (
            f"{names[one]} and {names[other]} seem to share a random stream: "
            f"{common[one, other]:.0f} of {size[one]:.0f} {members} are the same"
        )
        due = round(size[one] * chance[other], 1)
        raise Fault(clause, message, expected=due, actual=int(common[one, other]))


def assert_feature_draws(growth: Growth) -> None:
    """Each node drew its k features afresh, with every set equally likely (CART-feature-sampling).

    A node whose best feature is clear uses it just when it was drawn: with chance k/p, whatever
    other nodes did.
    """
    nodes, best = growth.nodes, growth.scan.best
    n_features = best.shape[1]
    drawn = growth.rules.features_drawn or n_features
    usable = growth.inner & (best > -np.inf).all(axis=1)

    def check(trials: Flags, hits: Flags, chance: float, event: str) -> None:
        count = (trials & hits).sum()
        assert_frequency(count, trials.sum(), chance, "CART-feature-sampling", event)

    # Features that a node might wrongly favour or shun: each one, and those of earlier nodes.
    node, is_root = np.arange(len(best)), growth.depth == 0
    sibling, earlier_root = nodes.left[growth.parent], nodes.roots[nodes.tree - 1]
    suspects = {f"feature {feature}": np.full(len(best), feature) for feature in range(n_features)}
    for name, related, other in (
        ("the parent's feature", ~is_root, growth.parent),
        ("the left sibling's feature", ~is_root & (sibling != node), sibling),
        ("the previous root's feature", is_root & (node > 0), earlier_root),
    ):
        suspects[name] = np.where(related, nodes.feature[other], -1)
    if drawn == 1:
        for name, feature in suspects.items():
            trials = usable & (feature >= 0)
            check(trials, nodes.feature == feature, 1 / n_features, f"{name} was drawn")
    if n_features < 3 or drawn == n_features:
        return
    ranking = np.argsort(-best, axis=1)[:, :3]
    with np.errstate(invalid="ignore"):
        leads = -np.diff(np.take_along_axis(best, ranking, axis=1), axis=1)
    clear = usable[:, None] & (leads > 2 * gain_tolerance(growth)[:, None])
    first, second = ranking[:, 0], ranking[:, 1]
    chance = drawn / n_features
    for name, feature in {"any feature": first, **suspects}.items():
        event = f"where {name} was the best, it was used"
        check(clear[:, 0] & (first == feature), nodes.feature == first, chance, event)
    # Where the best was not drawn, the draw was k of the other p − 1, near it or far from it.
    missed = clear.all(axis=1) & (nodes.feature != first)
    apart = np.minimum((second - first) % n_features, (first - second) % n_features)
    for step in range(1, n_features // 2 + 1):
        event = f"where the best feature was not used, the second best, {step} away, was used"
        check(missed & (apart == step), nodes.feature == second, drawn / (n_features - 1), event)
