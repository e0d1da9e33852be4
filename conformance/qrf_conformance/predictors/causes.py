"""The known faults of engines. A guess is a changed model, which must predict as the engine did."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from qrf_conformance.core.arrays import Flags, Floats, Indices, reals
from qrf_conformance.core.trees import CODES, descend
from qrf_conformance.judges.losses import LINKS
from qrf_conformance.predictors.model import Model

MOST_CAUSES = 3
SWAPPING_WORK = 20_000_000  # (tree, row) pairs spent on looking for the order of the columns


class Guess(NamedTuple):
    """What the engine does, in words that follow "it", and a model that does so too."""

    words: str
    model: Model
    nodes: Sequence[int] = ()  # where, if at one place; the rows cannot tell several apart


def explanation(model: Model, X: Floats, answers: Floats) -> list[Guess]:
    """A few faults that together give all these answers, or none."""
    found: list[Guess] = []
    wrong = model.wrong(X, answers)
    while wrong.any() and len(found) < MOST_CAUSES:
        guesses = [*_comparisons(model), *_readings(model), *_sums(model, X, answers)]
        best: tuple[int, Guess | None, Flags] = (wrong.sum(), None, wrong)
        for guess in guesses:
            if (left := guess.model.wrong(X, answers)).sum() < best[0]:
                best = (left.sum(), guess, left)
            if not best[0]:
                break
        if best[1] is None:
            break
        found.append(best[1])
        model, wrong = best[1].model, best[2]
    return [] if wrong.any() else found


def _nodes(model: Model, **changes: Any) -> Model:
    return replace(model, nodes=replace(model.nodes, **changes))


def _prepared(model: Model, change: Callable[[Floats], Any]) -> Model:
    return replace(model, prepare=lambda X: change(model.prepare(X)))


def _roundings(values: Floats) -> Iterator[tuple[str, Floats]]:
    yield "float16", reals(values.astype(np.float16))
    exponent = np.floor(np.log10(np.abs(np.where(values == 0, 1, values)))) + 1
    for digits in range(9):
        unit = 10.0 ** (digits - exponent)
        yield f"{digits} decimals", np.where(np.abs(values) < 1e15, values.round(digits), values)
        yield f"{digits} significant digits", (values * unit).round() / unit


def _comparisons(model: Model) -> Iterator[Guess]:
    """These hide one another, so they are tried together, the fewest first."""
    routing, threshold = model.routing, model.nodes.threshold
    narrow, other = routing.features == "float32", "<" if routing.comparison == "<=" else "<="
    nearest = threshold.astype(np.float32)
    below, above = (np.nextafter(nearest, np.float32(end)) for end in (-np.inf, np.inf))
    of_rows = (
        "does not round the rows to float32, as the model does"
        if narrow
        else 'rounds the rows to float32 (if it is meant to, declare the dtype "float32")'
    )
    of_sign = f"goes left if x {other} threshold, where the model has {routing.comparison}"
    thresholds: dict[str, Any] = {
        "": threshold,
        "rounds the thresholds to float32": nearest,
        "rounds the thresholds down to float32": np.where(nearest > threshold, below, nearest),
        "rounds the thresholds up to float32": np.where(nearest < threshold, above, nearest),
    }
    together = product(("", of_rows), thresholds, ("", of_sign))
    for slips in sorted(together, key=lambda slips: -slips.count(""))[1:]:
        rule: Any = {"features": "float64" if narrow else "float32"} if slips[0] else {}
        rule |= {"comparison": other} if slips[2] else {}
        changed = _nodes(model, threshold=reals(thresholds[slips[1]]))
        told = ", and ".join(filter(None, slips))
        yield Guess(told, replace(changed, routing=replace(routing, **rule)))
    for way, moved in (("below", below), ("above", above)):
        words = f"rounds the thresholds to float32, and takes the next float32 {way}"
        yield Guess(words, _nodes(model, threshold=reals(moved)))
    for name, rounded in _roundings(threshold):
        yield Guess(f"rounds the thresholds to {name}", _nodes(model, threshold=rounded))


def _readings(model: Model) -> Iterator[Guess]:
    nodes, routing = model.nodes, model.routing
    for way, left in (("right", False), ("left", True), ("the wrong way", ~nodes.missing_left)):
        sides = np.broadcast_to(left, nodes.left.shape)
        yield Guess(f"sends every missing value (NaN) {way}", _nodes(model, missing_left=sides))
    yield Guess("reads a missing value (NaN) as zero", _prepared(model, np.nan_to_num))
    for words, value in (("zero as missing", 0.0), (f"{routing.missing_value} as a number", None)):
        yield Guess(f"reads {words}", replace(model, routing=replace(routing, missing_value=value)))
    if nodes.by_category.any():
        side: Any = "left" if routing.categories_go == "right" else "right"
        flipped = replace(model, routing=replace(routing, categories_go=side))
        yield Guess(f"sends the categories that a cut lists {side}", flipped)
        for bits in (32, 64, 256):
            short = _nodes(model, listed=nodes.listed[nodes.listed % CODES < bits])
            yield Guess(f"loses the categories from {bits} on", short)


def _sums(model: Model, X: Floats, answers: Floats) -> Iterator[Guess]:
    """Faults of arithmetic. Their sizes are medians, which a few other faults do not move."""
    nodes, n_trees, averaged = model.nodes, len(model.nodes.roots), int(model.divisor > 1)
    terms = replace(model, used=n_trees).terms(X)
    ours, theirs = terms[: model.used].sum(axis=0), model.link.to_sum(answers) - model.base
    names = {link: f"applies a {name} link" for name, link in LINKS.items()}
    for link in dict.fromkeys([model.link, *names]):
        words = "leaves out the link function" if link is LINKS["identity"] else names.get(link, "")
        start = np.median(link.to_sum(answers) - ours)
        starts = f"has the wrong start value: {start:.7g}, where the model has {model.base:.7g}"
        yield Guess(words, replace(model, link=link))
        both = starts if link is model.link else f"{words}, and {starts}"
        yield Guess(both, replace(model, link=link, base=start))
    for divisors in [np.full(n_trees, model.divisor), np.arange(1, n_trees + 1)][: 1 + averaged]:
        staged = terms.cumsum(axis=0) * (model.divisor / divisors[:, None])
        used = int(np.median(np.abs(staged - theirs), axis=1).argmin()) + 1
        words = f"drops rounds: it uses only the first {used} of {model.used} trees"
        if used > model.used:
            words = f"adds rounds past the best: it uses {used} trees, and the model {model.used}"
        yield Guess(words, replace(model, used=used, divisor=divisors[used - 1]))
    yield Guess("sums the trees, where the model takes their mean", replace(model, divisor=1))
    factor = np.median(theirs[ours != 0] / ours[ours != 0]) if ours.any() else 1
    words = f"multiplies the sum of the trees by {factor:.6g}"
    yield Guess(words, replace(model, divisor=model.divisor / factor))
    factor = np.median((theirs + model.base) / (ours + model.base))
    scaled = replace(model, base=model.base * factor, divisor=model.divisor / factor)
    yield Guess(f"multiplies the start value and the trees by {factor:.6g}", scaled)
    for words, times in (("leaves out tree {}", 0), ("counts tree {} twice", 2)):
        errors = np.abs(ours + (times - 1) * terms[: model.used] - theirs)
        tree = int(errors.mean(axis=1).argmin())
        changed = _nodes(model, value=np.where(nodes.tree == tree, times, 1) * nodes.value)
        yield Guess(words.format(tree), changed, [nodes.roots[tree]])
    for name, rounded in _roundings(nodes.value):
        yield Guess(f"rounds the leaves' values to {name}", _nodes(model, value=rounded))


def one_leaf(model: Model, X: Floats, answers: Floats) -> Guess:
    """Of the first row's leaves, the one whose value best accounts for the errors."""
    leaves, value = model.leaves(X), model.nodes.value.copy()
    error = model.link.to_sum(answers) - model.base - value[leaves].sum(axis=0) / model.divisor
    reach = leaves == leaves[:, :1]
    shift = reach @ np.nan_to_num(error, posinf=0, neginf=0) / reach.sum(axis=1)
    tree = (shift**2 * reach.sum(axis=1)).argmax()
    alike = leaves[(reach == reach[tree]).all(axis=1), 0]
    value[alike[0]] += shift[tree] * model.divisor
    words = f"is off by {shift[tree] * model.divisor:+.3g} in the value of one leaf"
    return Guess(words, _nodes(model, value=value), alike.tolist())


def one_cut(model: Model, X: Floats, answers: Floats) -> Guess | None:
    """A cut on the first row's way whose other side gives its answer, and most of the others."""
    nodes, leaves = model.nodes, model.leaves(X[:1])[:, 0]
    steps, leaf = path(model, leaves)
    cuts, seen = nodes.parent[steps], model.seen(X[:1])
    others = nodes.left[cuts] + nodes.right[cuts] - steps
    gained = nodes.value[descend(nodes, seen, others, 0 * cuts, model.routing)] - nodes.value[leaf]
    error = model.link.to_sum(answers[0]) - model.base - nodes.value[leaves].sum() / model.divisor
    found = []
    for cut in cuts[np.abs(gained / model.divisor - error).argsort(kind="stable")[:8]].tolist():
        left, right = nodes.left.copy(), nodes.right.copy()
        left[cut], right[cut] = right[cut], left[cut]
        if not (wrong := (turned := _nodes(model, left=left, right=right)).wrong(X, answers))[0]:
            found.append((wrong.sum(), cut, turned))
    if not found:
        return None
    _, cut, turned = min(found, key=lambda each: each[0])
    missing = np.isnan(model.seen(X)[:, nodes.feature[cut]]).all()
    words = f"sends {'a missing value (NaN)' if missing else 'rows'} the wrong way at one cut"
    return Guess(words, turned, [cut])


def path(model: Model, leaves: Indices) -> tuple[Indices, Indices]:
    """The nodes below the roots on the way to these leaves, and the leaf that each leads to."""
    found, at = [np.empty((2, 0), np.intp)], np.stack([leaves, leaves])
    while (at := at[:, model.nodes.depth[at[0]] > 0]).size:
        found.append(at.copy())
        at[0] = model.nodes.parent[at[0]]
    steps, leaf = np.concatenate(found, axis=1)
    return steps, leaf


def columns(model: Model, X: Floats, answers: Floats, orders: list[Indices]) -> list[Guess]:
    """An order of the columns that gives these answers, if any: a likely one, bettered by swaps."""
    X, answers, plain = X[:48], answers[:48], np.arange(X.shape[1])

    def closest(tried: Indices) -> Indices:
        tables = X[:, tried].swapaxes(0, 1).reshape(-1, len(plain))
        errors = np.abs(model.predict(tables).reshape(len(tried), -1) - answers)
        return np.asarray(tried[np.sqrt(errors).sum(axis=1).argmin()])

    order = closest(np.array([plain, plain[::-1], np.roll(plain, 1), np.roll(plain, -1), *orders]))
    cuts = np.bincount(model.nodes.feature[model.nodes.left >= 0], minlength=len(plain))
    turns = SWAPPING_WORK // (X.size * max(model.used, len(plain)))
    for feature in np.tile(np.argsort(-cuts, kind="stable"), 4)[:turns]:
        if not model.wrong(X[:, order], answers).any():
            break
        swaps, other = np.tile(order, (len(plain), 1)), np.roll(plain, -feature)
        swaps[plain, other], swaps[:, feature] = order[feature], order[other]
        order = closest(swaps)
    moved = [f"{order[at]} for {at}" for at in np.flatnonzero((order != plain) & (cuts > 0))]
    words = f"has the columns out of order: it reads column {', '.join(moved[:8])}"
    guess = Guess(words + ", ..." * (len(moved) > 8), _prepared(model, lambda X: X[:, order]))
    return [] if guess.model.wrong(X, answers).any() else [guess]


def rounded_answers(model: Model, X: Floats, answers: Floats) -> str | None:
    """How the answers were rounded, if that is all that is wrong with them."""
    expected = model.predict(X)
    for (name, same), (_, rounded) in zip(_roundings(answers), _roundings(expected), strict=True):
        # Where the engine's own rounding tips a digit, it is still no further off than the others.
        if (
            np.allclose(same, answers, 1e-14, 0)
            and np.isclose(rounded, same, 1e-14, 0).mean() > 0.8
        ):
            furthest = 1.2 * np.abs(rounded - expected).max()
            if np.abs(answers - expected).max() <= furthest:
                return f"rounds its answers to {name}"
    return None
