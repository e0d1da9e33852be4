"""From many wrong answers to one small row, a place in the trees and a cause."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qrf_conformance.core.arrays import Flags, Floats, Indices, reals
from qrf_conformance.core.text import some
from qrf_conformance.predictors import causes
from qrf_conformance.predictors.causes import Guess
from qrf_conformance.predictors.engine import Engine, NoAnswer
from qrf_conformance.predictors.model import Model
from qrf_conformance.predictors.rows import Rows

SAMPLE = 150  # wrong rows, and as many right ones, on which guesses are tried
MOST_COLUMNS = 300  # whose order is traced by asking the engine


class Answered(NamedTuple):
    """What an engine said. `right` and `wrong` are both false where it said nothing."""

    model: Model
    rows: Rows
    answers: Floats
    right: Flags
    wrong: Flags
    engine: Engine | None  # None if it cannot be asked again


class Diagnosis(NamedTuple):
    row: Floats
    answer: float
    cause: str
    node: int | None = None
    routing: bool = False  # whether the row went the wrong way


def spread(chosen: Flags, most: int = SAMPLE) -> Indices:
    """A few of the chosen rows, from all over."""
    return np.random.default_rng(0).permutation(np.flatnonzero(chosen))[:most]


def diagnose(told: Answered, first: int, names: Sequence[Any] | None) -> Diagnosis:
    """Start from the wrong row `first`. A cause is named only if it explains every mismatch."""
    model, rows, engine = told.model, told.rows, told.engine
    row, answer = rows[np.array([first])], told.answers[[first]]
    if engine is not None:
        with suppress(NoAnswer):
            for copies in (row, row.repeat(64, axis=0)):
                if not model.wrong(copies, engine.ask(copies)).all():
                    cause = "Its answer depends on the batch: it gets this row right in another"
                    return Diagnosis(row[0], answer[0], cause)
            row, answer = _smallest(model, engine, row, answer)
    if not np.isfinite(told.answers[told.wrong]).any():
        return Diagnosis(row[0], answer[0], "It answers NaN or infinity")

    leaf, cut = _places(told, row, answer)
    found, local = _widespread(told, row, answer, causes.explanation), leaf or cut
    if len(found) != 1 and leaf and not _refuting(told, leaf, told.wrong).size:
        found = [leaf]
    found = found or _widespread(
        told, row, answer, partial(causes.columns, orders=_orders(told, names))
    )
    if not found and cut and not _refuting(told, cut, told.wrong).size:
        found = [cut]
    if found:
        return _described(model, found, row, answer[0], "It")
    sample = spread(told.wrong, 20 * SAMPLE)
    if rounding := causes.rounded_answers(model, rows[sample], told.answers[sample]):
        return Diagnosis(row[0], answer[0], f"It {rounding}")
    unknown = "No known cause explains every mismatch"
    if local is None:
        return Diagnosis(row[0], answer[0], unknown)
    return _described(model, [local], row, answer[0], f"{unknown}. For this row, it")


def _widespread(
    told: Answered,
    row: Floats,
    answer: Floats,
    guess: Callable[[Model, Floats, Floats], list[Guess]],
) -> list[Guess]:
    """Guesses made on this row and a sample, which the rows that refute them then join."""
    sample, witnesses = np.append(spread(told.wrong), spread(told.right)), told.wrong.copy()
    witnesses[spread(told.right, 20 * SAMPLE)] = True
    for _ in range(3):
        X = np.concatenate([row, told.rows[sample]])
        found = guess(told.model, X, np.append(answer, told.answers[sample]))
        if not found or _worsens(told, found[-1]):
            break
        if not (refuting := _refuting(told, found[-1], witnesses)).size:
            return found
        sample = np.append(refuting, sample)
    return []


def _worsens(told: Answered, guess: Guess) -> bool:
    """Whether it only meets small errors halfway, at the cost of the answers that were right."""
    rows = spread(told.right)
    X, answers = told.rows[rows], told.answers[rows]
    before, after = (np.abs(each.predict(X) - answers).sum() for each in (told.model, guess.model))
    return bool(after > 2 * before + 1e-13 * np.abs(answers).sum())


def _places(told: Answered, row: Floats, answer: Floats) -> tuple[Guess | None, Guess | None]:
    """The one leaf, and the one cut, that would account for this row and those near it."""
    model, (near, near_answers) = told.model, _neighbours(told, row)
    X, answers = np.concatenate([row, near]), np.append(answer, near_answers)
    # An error that is neither this row's nor none belongs to another fault.
    error = model.link.to_sum(answers) - model.link.to_sum(model.predict(X))
    alike = ~(np.minimum(np.abs(error), np.abs(error - error[0])) > abs(error[0]) / 3)
    leaf = causes.one_leaf(model, X[alike], answers[alike])
    reach = (model.leaves(X) == leaf.nodes[0]).any(axis=0)
    left = leaf.model.wrong(X[reach], answers[reach])
    holds = not left[alike[reach]].any() and left.mean() < 0.5
    sample = spread(told.wrong)
    X, answers = np.concatenate([row, told.rows[sample]]), np.append(answer, told.answers[sample])
    return leaf if holds else None, causes.one_cut(model, X, answers)


def _orders(told: Answered, names: Sequence[Any] | None) -> list[Indices]:
    """Orders in which the engine may read its columns: by name, or as its answers show.

    From the roots down, each feature's first cut is crossed by one column at a time. The columns
    that are not yet placed all hold one value, so their order does not matter.
    """
    model, rows, nodes = told.model, told.rows, told.model.nodes
    order, unplaced = np.arange(width := rows.domain.n_features), np.ones(width, bool)
    by_name = np.argsort([str(name) for name in (order if names is None else names)])
    if told.engine is not None and not rows.domain.labels and width <= MOST_COLUMNS:
        cuts = np.concatenate([np.empty(0, np.intp), *nodes.branches])
        cuts = cuts[rows.reachable[nodes.left[cuts]] & rows.reachable[nodes.right[cuts]]]
        for cut in cuts[np.sort(np.unique(nodes.feature[cuts], return_index=True)[1])]:
            feature, free = nodes.feature[cut], np.flatnonzero(unplaced)
            X = rows.towards(nodes.left[[cut]], rows.entry[nodes.left[[cut]]]).repeat(len(free), 0)
            X[:, free] = X[0, feature]
            X[np.arange(len(free)), free] = rows.entry[nodes.right[cut]]
            with suppress(NoAnswer):
                errors = told.engine.ask(X[:, order.argsort()]) - model.predict(X[free == feature])
                source = free[np.lexsort((free != feature, np.abs(errors)))[0]]
                order[[feature, source]], unplaced[feature] = order[[source, feature]], False
    return [by_name, by_name.argsort(), order]


def _refuting(told: Answered, guess: Guess, witnesses: Flags) -> Indices:
    """Some of these rows that the guess does not predict as the engine did."""
    width = told.rows.domain.n_features
    for rows in [spread(witnesses), *told.model.batches(np.flatnonzero(witnesses), width)]:
        if (left := guess.model.wrong(told.rows[rows], told.answers[rows])).any():
            return np.asarray(rows[left][:SAMPLE])
    return np.empty(0, np.intp)


def _described(
    model: Model, found: list[Guess], row: Floats, answer: float, opening: str
) -> Diagnosis:
    """The place is the guess's own, or else the first cut at which it sends the row elsewhere."""
    words = f"{opening} {'; and it '.join(guess.words for guess in found)}"
    trees = zip(model.leaves(row)[:, 0], found[-1].model.leaves(row)[:, 0], strict=False)
    parted = next(([a, b] for a, b in trees if a != b), None)
    places = next((guess.nodes for guess in found if guess.nodes), [])
    if places[1:]:
        others = "tree " + some([str(model.nodes.tree[each]) for each in places[1:]], 5)
        words += f" (or of a leaf that the same rows reach, in {others})"
    if parted and not places:
        a, b = (model.nodes.parent[causes.path(model, np.array([each]))[0]] for each in parted)
        shared = np.intersect1d(a, b)
        places = [shared[model.nodes.depth[shared].argmax()]]
    return Diagnosis(row[0], answer, words, int(places[0]) if places else None, bool(parted))


def _smallest(model: Model, engine: Engine, row: Floats, answer: Floats) -> tuple[Floats, Floats]:
    """The row with as many zeros, and then as few digits, as leave its answer wrong."""

    def kept(features: Any, values: Any) -> bool:
        nonlocal row, answer
        tried = row.repeat(len(values), axis=0)
        tried[:, features] = reals(values).astype(engine.form.dtype)[:, None]
        with suppress(NoAnswer):
            for at in np.flatnonzero(model.wrong(tried, answers := engine.ask(tried)))[:1]:
                row, answer = tried[[at]], answers[[at]]
                return True
        return False

    blocks = [np.flatnonzero(row[0] != 0)]
    while blocks:
        if not kept(block := blocks.pop(), [0]) and len(block) > 1:
            blocks += np.array_split(block, 2)
    for feature in np.flatnonzero(np.nan_to_num(row[0])):
        if feature not in engine.form.like.labels:
            kept([feature], [float(f"{row[0, feature]:.{digits}g}") for digits in range(1, 10)])
    return row, answer


def _neighbours(told: Answered, row: Floats) -> tuple[Floats, Floats]:
    """Rows that share some of this row's leaves and not others, which tells those leaves apart."""
    model, rows, nodes = told.model, told.rows, told.model.nodes
    leaves = model.leaves(row)[:, 0]
    aimed = np.flatnonzero(np.isin(rows.node, leaves) & (told.right | told.wrong))
    X, answers = rows[aimed], told.answers[aimed]
    if told.engine is not None:
        steps = causes.path(model, leaves)[0]
        others = nodes.left[nodes.parent[steps]] + nodes.right[nodes.parent[steps]] - steps
        others = others[rows.reachable[others] & ~np.isnan(rows.entry[others])]
        moves = np.unique([nodes.feature[nodes.parent[others]], rows.entry[others]], axis=1)
        with suppress(NoAnswer):
            for batch in model.batches(np.arange(moves.shape[1]), row.size)[:1]:
                moved = row.repeat(len(batch), axis=0)
                moved[batch, moves[0, batch].astype(int)] = moves[1, batch]
                X, answers = np.concatenate([X, moved]), np.append(answers, told.engine.ask(moved))
    return X, answers
