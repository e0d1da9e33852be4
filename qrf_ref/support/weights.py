"""Weights on sorted values, and the search for where their running sum reaches a level."""

import math
from typing import Protocol

import numpy as np

from qrf_ref.support import arithmetic, arrays
from qrf_ref.support.arrays import Floats, Ints


class Weights(Protocol):
    """A weight w[i] ≥ 0 for each of some values in ascending order."""

    @property
    def total(self) -> Floats:
        """Σw."""

    def first_to_reach(self, amounts: Floats) -> Ints:
        """The first i with w[i] > 0 and w[0] + … + w[i] ≥ amount, else the last with w[i] > 0."""


class ListedWeights:
    """`Weights` given as one array, all positive."""

    def __init__(self, weights: Floats) -> None:
        rescaled = np.maximum(arithmetic.rescaled(weights), math.ulp(0))  # never to zero
        self.running = RunningSums(rescaled[None])
        self.total = self.running.sums[0, -1]

    def first_to_reach(self, amounts: Floats) -> Ints:
        """See `Weights`."""
        return self.running.first_to_reach(np.array(0), amounts)


class RunningSums:
    """The running sum of each line of a stack of weights."""

    def __init__(self, weights: Floats) -> None:
        self.weights, self.sums = weights, arithmetic.running_sum(weights)

    def first_to_reach(self, line: Ints, amounts: Floats) -> Ints:
        """As in `Weights`, for each amount in its own line. It bisects them all together."""
        amounts, length = np.maximum(amounts, math.ulp(0)), self.sums.shape[1]
        first = line * length
        place = first + np.zeros(amounts.shape, np.intp)
        while length > 1:
            half = length // 2
            place += half * (self.sums.take(place + (half - 1)) < amounts)
            length -= half
        found: Ints = place - first
        if (self.sums.take(place) < amounts).any():
            last = self.sums.shape[1] - 1 - (self.weights[:, ::-1] > 0).argmax(axis=1)
            found = np.minimum(found, last.take(line))
        return found

    def before(self, line: Ints, place: Ints) -> Floats:
        """The sum of the weights before a place."""
        return np.where(place > 0, arrays.at(self.sums, line, place - 1), 0)
