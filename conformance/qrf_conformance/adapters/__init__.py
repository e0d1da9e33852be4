"""Turn a fitted model into a bundle. Each adapter imports its library only when it is used."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any, cast

from qrf_conformance.adapters.training import Training, read_training
from qrf_conformance.auditing.bundle import STAGES, Bundle, Live

# The package that a model's class comes from -> its adapter.
ADAPTERS = {
    "qrf_ref": "reference",
    "quantile_forest": "quantile_forest",
    "lightgbm": "lightgbm",
    "xgboost": "xgboost",
    "sklearn": "sklearn",
}
NEED_NO_DATA = ("structure", "routing", "bags", "means", "quantiles", "boosting rounds")


def bundle_of(model: Any, X: Any, y: Any, sample_weight: Any = None) -> Bundle:
    """The bundle of a fitted model and the data it was fitted on."""
    packages = [kind.__module__.partition(".")[0] for kind in type(model).__mro__]
    adapter = next((ADAPTERS[package] for package in packages if package in ADAPTERS), None)
    if adapter is None:
        raise TypeError(
            f"model is a {type(model).__name__}, but audit takes a fitted regressor from qrf_ref, "
            "scikit-learn, quantile-forest, LightGBM or XGBoost; for others, write a bundle file"
        )
    read: Callable[[Any, Training], Bundle] = import_module(f"{__name__}.{adapter}").read
    training = read_training(X, y, sample_weight)
    bundle: Bundle = quietly(read)(model, training)
    if training.missing:
        gaps = {s: "X has missing values" for s in STAGES if s not in NEED_NO_DATA}
        bundle = replace(bundle, not_checked={**bundle.not_checked, **gaps})
    live = cast(Live, bundle.model)
    return replace(bundle, model=Live(quietly(live.answer), quietly(live.route)))


def quietly(call: Callable[..., Any]) -> Callable[..., Any]:
    """Libraries warn about how the audit asks them, for example without column names."""

    def quiet(*arguments: Any) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return call(*arguments)

    return quiet
