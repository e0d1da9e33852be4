"""One home for each library: how to read its models, its conventions, and its own checks."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any, cast

from qrf_conformance.auditing.bundle import STAGES, Bundle, Live
from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.libraries.common.library import Library
from qrf_conformance.libraries.common.training import read_training

# Each is a module here with a `LIBRARY`, named after the package that its models come from.
REGISTERED = (
    "lightgbm",
    "numpy",
    "qrf_ref",
    "quantile_forest",
    "ranger",
    "shap",
    "sklearn",
    "xgboost",
)
NEED_NO_DATA = ("structure", "routing", "bags", "means", "quantiles", "boosting rounds")


@cache
def library(package: str) -> Library:
    return cast(Library, import_module(f"{__name__}.{package}").LIBRARY)


def profiles() -> dict[str, Profile]:
    """The conventions that a bundle may name."""
    return {
        name: each for package in REGISTERED for name, each in library(package).profiles.items()
    }


def bundle_of(model: Any, X: Any, y: Any, sample_weight: Any = None) -> Bundle:
    """The bundle of a fitted model and the data it was fitted on."""
    packages = [kind.__module__.partition(".")[0] for kind in type(model).__mro__]
    read = next(filter(None, (library(p).read for p in packages if p in REGISTERED)), None)
    if read is None:
        raise TypeError(
            f"model is a {type(model).__name__}, but audit takes a fitted regressor from qrf_ref, "
            "scikit-learn, quantile-forest, LightGBM or XGBoost; for others, write a bundle file"
        )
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
