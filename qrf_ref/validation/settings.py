"""Grids of parameters, and copies of an estimator that take one setting from them."""

import copy
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

Setting = dict[str, Any]
Grid = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]


def expand(grid: Grid) -> list[Setting]:
    """Every combination from a dict of lists, the last name varying fastest; or a list of dicts."""
    if isinstance(grid, Mapping):
        for name, values in grid.items():
            # The first of tied settings wins, and a set's order changes from run to run.
            if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
                raise TypeError(f"grid[{name!r}] must be a list of values to try, not {values!r}")
        grid = [
            dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())
        ]
    settings = list(grid) if isinstance(grid, Iterable) else [grid]
    if not all(isinstance(setting, Mapping) for setting in settings):
        raise TypeError("grid must be a dict of lists, or a list of dicts")
    if not settings:
        raise ValueError("grid is empty: there is no setting to try")
    return [dict(setting) for setting in settings]


def configured(estimator: Any, setting: Setting) -> Any:
    """A copy of the estimator with these parameters, whose next fit starts from nothing."""
    if isinstance(estimator, type) or not all(
        hasattr(estimator, method) for method in ("get_params", "fit", "predict")
    ):
        raise TypeError(
            f"the estimator must be an object with get_params, fit and predict, not {estimator!r}"
        )
    model, setting = copy.deepcopy((estimator, setting))
    # Only the estimator knows what it takes: LightGBM and XGBoost list a parameter once it is set.
    try:
        if hasattr(model, "set_params"):
            model.set_params(**setting)
        else:
            model = type(model)(**model.get_params() | setting)
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            f"grid has a setting that {type(model).__name__} refuses: {error}"
        ) from None
    if unknown := setting.keys() - model.get_params().keys():
        raise ValueError(f"grid names {unknown}, which {type(model).__name__} does not have")
    for name, value in model.get_params().items():
        if name.endswith("warm_start") and value:
            raise ValueError(f"set {name}=False: a fold must not inherit what other rows taught")
    return model


def seeded(estimator: Any, seed: int) -> Any:
    """A copy whose random_state, if it was left at None, is fixed: a choice must be repeatable."""
    params = configured(estimator, {}).get_params()
    unset = [name for name in params if name.endswith("random_state") and params[name] is None]
    return configured(estimator, dict.fromkeys(unset, seed % 2**31))
