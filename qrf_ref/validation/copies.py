"""Rows that are copies of one another. A model that saw one copy has seen them all.

Equal rows are not always copies: with few distinct values, independent rows coincide by chance, and
new rows will do so too. spec/calibration.md says how the two are told apart.
"""

import numpy as np

from qrf_ref.support import arrays
from qrf_ref.support.arrays import Floats, Ints

NEGLIGIBLE = 0.01  # copies among fewer of the rows than this move no coverage by more
COMMON = 0.05  # a row that makes up this much of the data is a common outcome, not a copy


def equal_rows(table: Floats) -> Ints:
    """A number for each row, which rows share if they are equal."""
    return arrays.distinct_lines(np.ascontiguousarray(table + 0.0).view(np.intp))[1]


def originals(X: Floats, y: Floats) -> Ints:
    """A number for each row, from 0, which rows share only if they are copies."""
    cell, target = equal_rows(X), np.unique(y, return_inverse=True)[1]
    # The distinct rows, by their features and then by ascending target.
    _, first, kind, count = np.unique(
        cell * len(y) + target, return_index=True, return_inverse=True, return_counts=True
    )
    cell, target = cell[first], target[first]

    # A target that is common elsewhere, such as a count of 0, explains its own repeats.
    in_cell, with_target = np.bincount(cell, count)[cell], np.bincount(target, count)[target]
    expected = (in_cell - 1) * (with_target - count) / np.maximum(len(y) - in_cell, 1)
    suspect = (count - 1 > 2 * expected) & (count < COMMON * len(y))

    # Rounded targets are equal by chance about half as often as they are one step apart.
    beside = cell[1:] == cell[:-1]
    step = np.unique(np.log(np.diff(y[first] / 2)[beside] + 5e-324).round(4), return_inverse=True)[
        1
    ]
    one_step_apart = np.bincount(step, (count[1:] * count[:-1])[beside]).max(initial=0)
    equal = (count * (count - 1) // 2)[suspect].sum()

    own = np.arange(len(y))
    if equal <= one_step_apart or (count - 1)[suspect].sum() < NEGLIGIBLE * len(y):
        return own
    return np.unique(np.where(suspect[kind], first[kind], own), return_inverse=True)[1]
