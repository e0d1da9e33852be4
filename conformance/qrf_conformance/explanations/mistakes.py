"""Say why values are wrong: which other question they answer, if it is a known one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from qrf_conformance.auditing.bundle import NotCovered
from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.explanations.question import Question

TRIED = 16  # rows on which a guess is tried, before it is confirmed on all
DEEP = {"float32": 24, "float64": 48}  # features on a path
KEPT = 100  # rows of a background that shap keeps


def cause(asked: Question, values: Floats) -> str:
    """What explains every one of the values; failing that, whether they at least add up."""
    if not np.isfinite(values).all():
        return "Some are not finite"
    rows = np.abs(values - asked.values).max(axis=1).argsort()[-TRIED:]
    few = replace(asked, X=asked.X[rows])
    for words, changes in _other_questions(asked, values):
        with suppress(NotCovered):
            other = replace(few, **changes)
            if np.array_equal(other.values, few.values) or other.wrong(values[rows]).any():
                continue
            if not replace(asked, **changes).wrong(values).any():
                return f"They are {words}"
    for words, mended in _mended(asked, values):
        if not asked.wrong(mended).any():
            return f"They are {words}"
    if asked.background is None and asked.longest_path >= DEEP[asked.model.profile.sums]:
        return f"{_sums(asked, values)}. In trees this deep, the usual TreeSHAP loses its digits"
    return _sums(asked, values)


def _sums(asked: Question, values: Floats) -> str:
    gap = values.sum(axis=1) - asked.values.sum(axis=1)
    play = asked.rounded_leaves(values) + asked.summing(np.abs(asked.values).max())
    if np.abs(gap).max() <= play:
        return "They add up to the predictions all the same"
    if len(gap) > 1 and np.ptp(gap) <= 2 * play:
        return "They add up from another base value: give the background that they were made with"
    scale = "" if asked.model.link == "identity" else f" on the {asked.model.link} scale"
    return f"They do not add up to the predictions{scale}"


def _other_questions(asked: Question, values: Floats) -> Iterator[tuple[str, dict[str, Any]]]:
    model, given = asked.model, asked.background

    def changed(**fields: Any) -> dict[str, Any]:
        return {"model": replace(model, **fields)}

    def convention(**fields: Any) -> dict[str, Any]:
        return changed(profile=replace(model.profile, **fields))

    if given is None:
        yield "interventional values against X: give background=X", {"background": asked.X}
        other = "weight" if model.profile.cover == "count" else "count"
        yield f"the values with each node's {other} as its cover", convention(cover=other)
        even = [np.ones(len(tree.left)) for tree in model.trees]
        yield "the values with equal covers", changed(node_weights=even, node_counts=even)
    else:
        yield "the path-dependent values, which use no background: give none", {"background": None}
        yield "the values against the mean background row", {"background": given.mean(axis=0)[None]}
    name, rows = ("X", asked.X) if given is None else ("the background", given)
    counts = np.split(asked.reaching(rows), asked.nodes.roots[1:])
    recounted = changed(node_weights=counts, node_counts=counts) | {"background": None}
    yield f"path-dependent values whose covers count the rows of {name}", recounted
    if len(rows) > KEPT:
        words = (
            f"interventional values against only {KEPT} of the {len(rows):,} rows of {name}. For "
            f"shap to keep all, give it shap.maskers.Independent(rows, max_samples={len(rows)})"
        )
        # shap's own draw, the one that it made in earlier releases, and the first rows
        yield words, {"background": rows[np.random.RandomState(0).permutation(len(rows))[:KEPT]]}
        yield words, {"background": rows[np.random.RandomState(0).randint(len(rows), size=KEPT)]}
        yield words, {"background": rows[:KEPT]}

    used, every = len(asked.trees), len(model.trees)
    if used < every:
        words = f"the values of all {every} trees, but the model's best round ends at {used}"
        yield words, changed(trees_used=None)
    if (count := _trees_added_up(asked, values)) != used:
        words = f"the values of the first {count} trees, but the model predicts with {used}"
        yield words, changed(trees_used=count)

    other = "<" if model.profile.left_if == "<=" else "<="
    yield f"the values if a row goes left on {other} the threshold", convention(left_if=other)
    other = "float64" if model.profile.features == "float32" else "float32"
    yield f"the values if rows are read as {other}", convention(features=other)
    with np.errstate(over="ignore"):
        narrow = [reals(np.nan_to_num(tree.threshold.astype(np.float32))) for tree in model.trees]
    trees = [tree._replace(threshold=t) for tree, t in zip(model.trees, narrow, strict=True)]
    single = replace(model.profile, features="float32")
    yield "the values if thresholds are rounded to float32", changed(trees=trees, profile=single)
    if model.profile.missing_value is not None:
        words = f"the values if {model.profile.missing_value:g} is a number, and not missing"
        yield words, convention(missing_value=None)
    nodes = asked.nodes
    cuts = np.arange(len(nodes.left))
    zero = ~nodes.goes_right(cuts, np.zeros(len(cuts)), model.profile.routing)
    for way, left in (("left", zero | True), ("right", zero & False), ("where 0 does", zero)):
        sides = zip(asked.trees, np.split(left, nodes.roots[1:]), strict=True)
        trees = [tree._replace(missing_left=own) for tree, own in sides]
        yield f"the values if every missing value goes {way}", changed(trees=trees)


def _trees_added_up(asked: Question, values: Floats) -> int:
    """How many trees make the predictions that the values come nearest to adding up to."""
    whole = Question(replace(asked.model, trees_used=None), asked.X[: 4 * TRIED])
    staged = whole.nodes.value[whole.leaves(whole.X)].cumsum(axis=0)
    if asked.model.kind == "forest":
        staged /= np.arange(1, len(staged) + 1)[:, None]
    return int(np.ptp(staged - values[: 4 * TRIED].sum(axis=1), axis=1).argmin()) + 1


def _mended(asked: Question, values: Floats) -> Iterator[tuple[str, Floats]]:
    """Each is the right values, if the words say what became of them."""
    right = asked.values
    if len(asked.trees) > 1:
        yield "summed over the trees, not averaged", values / len(asked.trees)
    if right.any() and values.any():
        at = np.unravel_index(np.abs(right).argmax(), right.shape)
        if factor := values[at] / right[at]:
            yield f"{factor:.6g} times the right values", values / factor
    for axis, name in enumerate(("rows", "columns")):
        mix = np.sqrt(np.arange(right.shape[1 - axis]) + 1)  # so that unlike lines seldom tie
        found, wanted = ((each.swapaxes(0, axis) @ mix).argsort() for each in (values, right))
        mended = values.take(found[wanted.argsort()], axis)
        yield f"the right values with the {name} in another order", mended
    with suppress(NotCovered):
        words = "each cut's change in the mean along the row's path, as approx_contribs gives"
        yield words, values - _along_paths(asked) + right


def _along_paths(asked: Question) -> Floats:
    nodes, means = asked.nodes, asked.node_means
    found, rows = np.zeros(asked.X.shape), np.arange(len(asked.X))
    for node in asked.leaves(asked.X):
        while ((parent := nodes.parent[node]) != node).any():
            found[rows, nodes.feature[parent]] += means[node] - means[parent]
            node = parent
    return found / asked.divisor
