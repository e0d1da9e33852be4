"""The chapters of the suite, and the modules that declare their operations and checks."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from typing import TypeVar

CHAPTERS = (
    "cart",
    "bagging",
    "quantiles",
    "boosting",
    "permutation",
    "shapley",
    "numerics",
    "scores",
    "calibration",
    "tuning",
    "dates",
    "experiments",
)

T = TypeVar("T")


def declared(package: str, chapter: str, kind: type[T]) -> Iterator[T]:
    """Every `kind`, alone or in a list, at the top level of `<chapter>` and `<chapter>_*`."""
    for module in pkgutil.iter_modules(import_module(package).__path__):
        if module.name.partition("_")[0] == chapter:
            for value in vars(import_module(f"{package}.{module.name}")).values():
                values = value if isinstance(value, list) else [value]
                yield from (each for each in values if isinstance(each, kind))
