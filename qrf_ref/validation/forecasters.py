"""Fitting any library's regressor, and asking it for its mean, its quantiles or its stages.

`levels` is None where the mean is wanted. scikit-learn's wrappers pass on only `predict`, which for
a quantile forest is the median, so we look inside them.
"""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from qrf_ref.support import inputs
from qrf_ref.support.arrays import Floats
from qrf_ref.validation.settings import configured


class EachLevel(NamedTuple):
    """For an estimator that learns one quantile at a time: a fitted copy for each level."""

    models: list[Any]


def fitted(estimator: Any, X: Floats, y: Floats, levels: Floats | None) -> Any:
    """A fitted copy of the estimator, or `EachLevel`."""
    if levels is not None and (name := _level_parameter(estimator)):
        copies = [configured(estimator, {name: level}) for level in levels.tolist()]
        return EachLevel([fitted(each, X, y, None) for each in copies])
    model = configured(estimator, {})
    model.fit(X.copy(), y.copy())  # some estimators centre their input in place
    return model


def forecast(model: Any, X: Floats, levels: Floats | None) -> Floats:
    """The mean, (rows,), or the quantiles, (rows, levels)."""
    if isinstance(model, EachLevel):
        return np.column_stack([forecast(each, X, None) for each in model.models])
    core, X = _core(model), X.copy()
    if levels is None:
        mean = _ask(model, X, core.predict_mean) if hasattr(core, "predict_mean") else None
        result = model.predict(X) if mean is None else mean
        return inputs.vector(result, "the result of predict", len(X))
    if "quantiles" not in inspect.signature(core.predict).parameters:
        raise TypeError(
            f"quantiles needs an estimator with predict(X, quantiles) or with a quantile loss, "
            f"and this {type(core).__name__} has neither"
        )
    result = _ask(model, X, lambda rows: core.predict(rows, quantiles=levels.tolist()))
    table = inputs.matrix(result, "the result of predict", len(levels))
    inputs.vector(table[:, 0], "the result of predict", len(X))
    return table


def stages(model: Any, X: Floats) -> Iterator[Any]:
    """A booster's forecast after each round."""
    if isinstance(model, EachLevel):
        return map(np.column_stack, zip(*(stages(each, X) for each in model.models), strict=False))
    staged: Iterator[Any] = _ask(model, X.copy(), _core(model).staged_predict)
    return staged


def rounds_parameter(estimator: Any) -> str | None:
    """The parameter that counts a booster's rounds; None for a model that has no stages."""
    params = estimator.get_params()
    for name, value in params.items():
        switch = name.replace("n_iter_no_change", "early_stopping")
        if switch.endswith("early_stopping") and params.get(switch, value):
            raise ValueError(
                f"switch off {switch if switch in params else name}: it validates on random rows, "
                "which share dates and overlapping labels with the training rows"
            )
    prefix, last = _last_step(estimator)
    if not hasattr(last, "staged_predict"):
        return None
    for name in (prefix + "n_estimators", prefix + "max_iter"):
        if name in params:
            return name
    raise ValueError(
        "an estimator with staged_predict needs n_estimators or max_iter for its rounds"
    )


def _level_parameter(estimator: Any) -> str | None:
    """The parameter for the level of a quantile loss, in scikit-learn, LightGBM or XGBoost."""
    prefix, last = _last_step(estimator)
    params = last.get_params()
    loss = params.get("loss", params.get("objective"))
    if "quantile" in params and loss in (None, "quantile"):
        return prefix + "quantile"
    if loss == "quantile":
        return prefix + "alpha"
    return prefix + "quantile_alpha" if loss == "reg:quantileerror" else None


def _last_step(estimator: Any) -> tuple[str, Any]:
    """The end of a Pipeline, and what the Pipeline puts before the names of its parameters."""
    prefix = ""
    while hasattr(estimator, "steps") and hasattr(estimator, "named_steps"):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def _inside(model: Any) -> Any:
    """What a fitted Pipeline, search or TransformedTargetRegressor wraps; otherwise None."""
    if hasattr(model, "named_steps"):
        return model.steps[-1][1]
    if hasattr(model, "transformer_"):
        return getattr(model, "regressor_", None)
    return getattr(model, "best_estimator_", None)


def _core(model: Any) -> Any:
    return model if (inside := _inside(model)) is None else _core(inside)


def _ask(model: Any, X: Any, method: Callable[[Any], Any]) -> Any:
    """Call a method of the model's core, with the transforms that its wrappers would apply."""
    if (inside := _inside(model)) is None:
        return method(X)
    if hasattr(model, "named_steps") and len(model.steps) > 1:
        X = model[:-1].transform(X)
    result = _ask(inside, X, method)
    if hasattr(model, "transformer_"):
        result = model.transformer_.inverse_transform(result.reshape(-1, 1)).reshape(result.shape)
    return result
