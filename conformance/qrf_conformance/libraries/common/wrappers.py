"""Find the model inside a pipeline, a search or a transformed target, and the data that it saw."""

import pickle
from copy import deepcopy
from typing import Any, Literal

import numpy as np

from qrf_conformance.libraries.common.reading import unfitted

CROSS_FITTED = (
    "a step of the pipeline gives the training rows other values while fitting than afterwards: "
    "seed its folds (by random_state or cv), or audit the last step on what fit_transform returned"
)


def layers(model: Any) -> tuple[Any, list[tuple[Literal["X", "y"], Any]]]:
    """The inner model, and the transformers of its X and its y, outermost first."""
    found: list[tuple[Literal["X", "y"], Any]] = []
    while True:
        if hasattr(model, "steps"):
            if len(model.steps) > 1:
                found.append(("X", model[:-1]))
            model = model.steps[-1][1]
        elif hasattr(model, "refit") and hasattr(model, "cv"):
            if not hasattr(model, "best_estimator_"):
                raise unfitted(model)
            model = model.best_estimator_
        elif hasattr(model, "regressor_") and hasattr(model, "transformer_"):
            found.append(("y", model.transformer_))
            model = model.regressor_
        else:
            return model, found


def unwrapped(model: Any, X: Any, y: Any) -> tuple[Any, Any, Any, str]:
    """The inner model, its X and y, and any reason to doubt that these are what it saw."""
    (model, transformers), doubt = layers(model), ""
    for side, transformer in transformers:
        if side == "X":
            X, certain = _as_fitted(transformer, X, y)
            doubt = doubt if certain else CROSS_FITTED
        else:
            y = transformer.transform(np.asarray(y, dtype=np.float64).reshape(len(y), -1))
    return model, X, y, doubt


def _as_fitted(steps: Any, X: Any, y: Any) -> tuple[Any, bool]:
    """What the steps handed on while fitting, and whether that is certain.

    Most hand on their `transform`. One that learns from y, such as a target encoder, may not.
    """
    parts = [part for part in steps.get_params().values() if hasattr(part, "get_params")]
    if any(hasattr(part, "fit_resample") for part in parts):
        return steps.transform(X), False
    names = {type(part).__name__ for part in parts} - {"OneHotEncoder", "OrdinalEncoder"}
    if not any(name.endswith("Encoder") for name in names):
        return steps.transform(X), True
    first, second = (deepcopy(steps).fit_transform(X, y) for _ in range(2))
    return first, pickle.dumps(first) == pickle.dumps(second)
