"""The rows that reach a node form a box, with one *side* for each feature that its path cuts.

For one box, a row matters only through its *pattern*: the sides on which it is outside.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from qrf_ref.models import LEAF, Forest
from qrf_ref.support.arrays import Bools, Floats, Ints, padded, stacks

WALK_ENTRIES = 2**20  # (box, side, row) entries that go down a level at once
SIDE_ENTRIES = 2**17  # the same, in a stack that is handed out
LEAST_ROWS = 64  # fewer rows count as this many, which caps the boxes in a stack

# (cuts, each one's feature in every row) -> which rows each cut sends right
GoesRight = Callable[[Ints, Floats], Bools]


class Boxes(NamedTuple):
    """A stack of boxes. A side that only pads has feature -1, share 1 and no row outside."""

    node: Ints
    feature: Ints  # (boxes, sides)
    share: Floats  # (boxes, sides): the product of the shares at that feature's cuts
    outside: Bools  # (boxes, sides, rows)

    def part(self, which: Any, sides: int | None = None) -> "Boxes":
        """Some of the boxes, with their first sides."""
        at = which, slice(sides)
        return Boxes(self.node[which], self.feature[at], self.share[at], self.outside[at])


class Patterns(NamedTuple):
    """For each box, the distinct patterns of some rows, padded to one number with repeats."""

    outside: Bools  # (boxes, patterns, sides)
    of_row: Ints  # (boxes, rows): each row's pattern, counted through the whole stack


def right_boxes(
    forest: Forest, rows: Floats, share: Floats, goes_right: GoesRight
) -> Iterator[Boxes]:
    """The box of every right child, in stacks of boxes with a like number of sides."""
    columns, cost = rows.T.copy(), max(len(rows), LEAST_ROWS)
    roots = forest.roots[forest.feature[forest.roots] != LEAF]
    none = np.zeros((len(roots), 0, len(rows)), bool)
    waiting = [Boxes(roots, np.zeros(none.shape[:2], np.intp), np.ones(none.shape[:2]), none)]
    while waiting:
        cuts = waiting.pop()
        room = max(1, WALK_ENTRIES // (cost * (cuts.feature.shape[1] + 1)))
        if len(cuts.node) > room:
            waiting.append(cuts.part(slice(room, None)))
        if not len((cuts := cuts.part(slice(room))).node):
            continue
        right = goes_right(cuts.node, columns[forest.feature[cuts.node]])
        children = _children(forest, cuts, share, right)
        sides = (children.feature >= 0).sum(axis=1)
        for stack in stacks(sides[1::2] * cost, SIDE_ENTRIES):
            yield children.part(2 * stack + 1, sides[2 * stack[0]])
        inner = np.flatnonzero(forest.feature[children.node] != LEAF)
        waiting.append(children.part(inner, sides[inner].max(initial=0)))


def _children(forest: Forest, cuts: Boxes, share: Floats, right: Bools) -> Boxes:
    """The boxes of each cut's left and right child in turn."""
    n_cuts, n_sides, n_rows = cuts.outside.shape
    shape, node = (n_cuts, 2, n_sides + 1), forest.children[cuts.node]
    tables = np.full(shape, -1), np.ones(shape), np.zeros((*shape, n_rows), bool)
    for table, above in zip(tables, cuts[1:], strict=True):
        table[:, :, :-1] = above[:, None]
    feature, shares, outside = tables
    # All the cuts of one feature make a single side, so that the feature is one player.
    cut, own = np.arange(n_cuts), forest.feature[cuts.node, None]
    side = ((feature[:, 0] == own) | (feature[:, 0] < 0)).argmax(axis=1)
    feature[cut, :, side] = own
    shares[cut, :, side] *= share[node]
    outside[cut, 0, side] |= right
    outside[cut, 1, side] |= ~right
    return Boxes(node.ravel(), *(table.reshape(-1, *table.shape[2:]) for table in tables))


def patterns(outside: Bools) -> Patterns:
    """Group the rows by the sides of each box that they are outside: (boxes, sides, rows)."""
    n_boxes, n_sides, n_rows = outside.shape
    box, label = np.arange(n_boxes)[:, None], np.zeros((n_boxes, n_rows), np.uint8)
    # A row's label gains one bit for each side. Renumbering the labels that occur keeps them
    # small, however many sides there are.
    n_labels = 1
    for side in range(n_sides):
        n_labels *= 2
        label = label.astype(np.min_scalar_type(n_labels), copy=False)
        label += label
        label += outside[:, side].view(np.uint8)
        if side == n_sides - 1 and 8 << n_sides <= n_rows:  # so few that it is quicker to list all
            every = np.arange(n_labels)[:, None] >> np.arange(n_sides)[::-1] & 1 == 1
            return Patterns(every[None].repeat(n_boxes, axis=0), label + box * n_labels)
        if n_labels > 2 * n_rows or side == n_sides - 1:
            place = label + box * n_labels
            a_row_with = np.full((n_boxes, n_labels), -1)
            a_row_with.ravel()[place] = np.arange(n_rows)
            seen = (a_row_with >= 0).cumsum(axis=1, dtype=np.int32)
            label, n_labels = (seen - 1).take(place), int(seen.max())
    examples = padded(a_row_with[a_row_with >= 0], seen[:, -1].astype(np.intp), 0)
    return Patterns(outside[box, :, examples], label + box * n_labels)
