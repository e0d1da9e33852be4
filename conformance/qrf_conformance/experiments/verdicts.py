"""What a document says, beside what many data sets gave, and the verdict that follows.

Where the document is at fault, `erratum` holds words that pick out its row in spec/errata.md.
"""

import math
from typing import NamedTuple

import numpy as np

from qrf_conformance.core.arrays import Floats
from qrf_conformance.vectors.printed import TOLERANCE, agrees

LIKELY, NEARLY_CERTAIN = 0.95, 0.999


class Figure(NamedTuple):
    """A quantity measured on each data set, and the value that a document prints for one."""

    label: str
    values: Floats
    printed: str = ""
    erratum: str = ""

    @property
    def verdict(self) -> str:
        """Could one more data set give the printed value? Judged by prediction intervals."""
        if not self.printed:
            return ""
        mean, sd, n = spread(self.values)
        if n < 2:
            return "undecided"
        rounding = 0.5 / 10 ** len(self.printed.partition(".")[2])
        gap = abs(float(self.printed) - mean) - rounding
        error = sd * math.sqrt(1 + 1 / n)
        if gap <= student_t(LIKELY, n - 1) * error:
            return "consistent"
        return "inconsistent" if gap > student_t(NEARLY_CERTAIN, n - 1) * error else "undecided"


class Claim(NamedTuple):
    """A statement that a quantity, averaged over data sets, lies strictly between two bounds."""

    label: str
    values: Floats
    above: float = -math.inf
    below: float = math.inf
    erratum: str = ""

    @property
    def printed(self) -> str:
        if self.below == math.inf:
            return f"> {self.above:g}"
        if self.above == -math.inf:
            return f"< {self.below:g}"
        return f"{self.above:g} to {self.below:g}"

    @property
    def verdict(self) -> str:
        """Is the mean's confidence interval inside the bounds, outside them, or across one?"""
        mean, sd, n = spread(self.values)
        if n < 2:
            return "undecided"
        margin = student_t(LIKELY, n - 1) * sd / math.sqrt(n)
        if self.above < mean - margin and mean + margin < self.below:
            return "holds"
        if mean + margin <= self.above or self.below <= mean - margin:
            return "fails"
        return "undecided"


class Number(NamedTuple):
    """A quantity that no data set moves, and the value that a document prints for it."""

    label: str
    value: float
    printed: str = ""
    erratum: str = ""

    @property
    def verdict(self) -> str:
        if not self.printed:
            return ""
        return "holds" if agrees(self.value, self.printed, TOLERANCE, as_printed=True) else "fails"


class NotRun(NamedTuple):
    """A comparison with a model of scikit-learn, which is not installed."""

    label: str
    printed: str = ""
    erratum: str = ""
    verdict: str = "not run"


Finding = Figure | Claim | Number | NotRun


def spread(values: Floats) -> tuple[float, float, int]:
    """The mean, standard deviation and number of the values that are not NaN."""
    values = values[~np.isnan(values)]
    n = len(values)
    mean = float(values.mean()) if n else math.nan
    return mean, float(values.std(ddof=1)) if n > 1 else math.nan, n


def student_t(confidence: float, degrees: int) -> float:
    """The t with P(|T| ≤ t) = confidence.

    With T = √ν·tan θ, the density of θ is proportional to cos^(ν−1) θ on a finite range, which a
    plain sum integrates well.
    """
    angles = np.linspace(0, math.pi / 2, 20_001)
    mass = np.cumsum(np.cos((angles[:-1] + angles[1:]) / 2) ** (degrees - 1))
    return math.sqrt(degrees) * math.tan(np.interp(confidence, mass / mass[-1], angles[1:]))
