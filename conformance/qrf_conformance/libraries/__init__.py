"""One home for each library: how to read its models, its conventions, and its own checks."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any, cast

from qrf_conformance.auditing.bundle import Bundle, Ensemble, Live, NotCovered
from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.core.faults import describe
from qrf_conformance.libraries.common.library import Library, Reader
from qrf_conformance.libraries.common.parameters import EVERYTHING
from qrf_conformance.libraries.common.reading import Refused, Unsupported
from qrf_conformance.libraries.common.training import read_features, read_training
from qrf_conformance.libraries.common.wrappers import unwrapped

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


@cache
def library(package: str) -> Library:
    return cast(Library, import_module(f"{__name__}.{package}").LIBRARY)


def profiles() -> dict[str, Profile]:
    """The conventions that a bundle may name."""
    return {
        name: each for package in REGISTERED for name, each in library(package).profiles.items()
    }


def reader_of(model: Any) -> Reader:
    packages = [kind.__module__.partition(".")[0] for kind in type(model).__mro__]
    for package in packages:
        if package in REGISTERED and (reading := library(package).reading):
            return cast(Reader, import_module(reading))
    readable = ", ".join(library(each).name for each in REGISTERED if library(each).reading)
    raise Unsupported(model, f"a fitted regressor from {readable}; for others, write a bundle file")


def ensemble_of(model: Any) -> Ensemble:
    """What a fitted model predicts with."""
    with unforeseen():
        return cast(Ensemble, quietly(reader_of(model).ensemble)(model))


def bundle_of(model: Any, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Bundle:
    """The bundle of a fitted model and the data it was fitted on."""
    model, X, y, doubt = quietly(unwrapped)(model, X, y)
    ensemble = ensemble_of(model)
    if offset is not None and ensemble.kind != "booster":
        raise ValueError(f"offset is for a booster, but model is a {type(model).__name__}")
    training = read_training(read_features(X, ensemble), y, sample_weight, offset)
    with unforeseen():
        bundle: Bundle = quietly(reader_of(model).bundle)(model, ensemble, training)
    live, assumed = cast(Live, bundle.model), dict.fromkeys(EVERYTHING if doubt else (), doubt)
    return replace(
        bundle,
        model=Live(quietly(live.answer), quietly(live.route)),
        assumed={**bundle.assumed} | assumed,
    )


@contextmanager
def unforeseen() -> Iterator[None]:
    """A model that is not built as its library's home expects gets no verdict, and no traceback."""
    try:
        yield
    except (Refused, Unsupported, NotCovered):
        raise
    except Exception as error:
        raise NotCovered(f"the model could not be read or asked: {describe(error)}") from error


def quietly(call: Callable[..., Any]) -> Callable[..., Any]:
    """Libraries warn about how the audit asks them, for example without column names."""

    def quiet(*arguments: Any) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return call(*arguments)

    return quiet
