"""The linear baseline of TREES §8.5."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from qrf_conformance.core.arrays import Floats, reals


@dataclass
class Ridge:
    """Least squares plus alpha × the squared slopes of the standardised features; 0 gives OLS."""

    alpha: float = 0.0

    def get_params(self) -> dict[str, Any]:
        return asdict(self)

    def fit(self, X: Floats, y: Floats) -> Self:
        centre, scale = X.mean(axis=0), X.std(axis=0)
        scale[np.ptp(X, axis=0) == 0] = np.inf  # a constant column gets no slope
        Z = (X - centre) / scale
        gram = Z.T @ Z + self.alpha * np.eye(len(scale))
        self.slopes_ = np.linalg.lstsq(gram, Z.T @ (y - y.mean()), rcond=None)[0] / scale
        self.intercept_ = y.mean() - centre @ self.slopes_
        return self

    def predict(self, X: Floats) -> Floats:
        return reals(self.intercept_ + X @ self.slopes_)
