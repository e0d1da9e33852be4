"""Read the settings and the conventions in a bundle file."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any, get_args

import numpy as np

from qrf_conformance.auditing import json_fields as read
from qrf_conformance.auditing.bundle import Settings
from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.judges.criteria import AbsoluteError, Criterion, Gains, PoissonDeviance, Shrunk
from qrf_conformance.judges.losses import LOSSES, Loss, Quantile

_COUNT, _AMOUNT = partial(read.whole, least=1), partial(read.number, least=0)
LOSS_PARAMETERS: tuple[str, ...] = ("level", "delta", "power", "at_zero")
EACH_TREE = ("min_weight", "min_gain", "learning_rate")  # one number, or one for each tree


def _amounts(value: Any, name: str) -> Any:
    found = [_AMOUNT(each, name) for each in read.items(value)]
    return found[0] if len(found) == 1 else np.array(found)


SETTINGS: dict[str, Callable[[Any, str], Any]] = {
    "max_depth": partial(read.whole, least=0),
    **dict.fromkeys(
        ("max_leaves", "min_samples_split", "max_features", "n_trees", "trees_per_round"), _COUNT
    ),
    **dict.fromkeys(("bag_size", "max_members", "max_bins", "exact_bins"), _COUNT),
    **dict.fromkeys(EACH_TREE, _amounts),
    **dict.fromkeys(("l2_regularization", "l1_regularization", "max_step"), _AMOUNT),
    **dict.fromkeys(("min_samples_leaf", *LOSS_PARAMETERS), _AMOUNT),
    **dict.fromkeys(("replace", "stops_early", "even_bins"), read.flag),
    "loss": partial(read.choice, options=LOSSES),
    "monotone": read.vector,
    "interactions": lambda groups, name: [
        read.vector(g, f"{name}[{at}]") for at, g in enumerate(read.items(groups))
    ],
}
TREE_CRITERIA: dict[str, Criterion] = {"absolute": AbsoluteError, "poisson": PoissonDeviance}
LOSS_SETTINGS = {
    "quantile": ("level", 0, 1),
    "huber": ("delta", 0, math.inf),
    "tweedie": ("power", 1, 2),
}


def read_profile(given: dict[str, Any], profiles: Mapping[str, Profile]) -> Profile:
    profile = profiles[read.choice(given.get("profile", "qrf_ref"), "profile", profiles)]
    options = {
        f.name: [each for each in get_args(f.type) if isinstance(each, str)]
        for f in fields(Profile)
    }
    changes: dict[str, Any] = {}
    for key, value in read.record(given.get("conventions", {}), "conventions", (), options).items():
        name, least = f"conventions.{key}", 0 if key == "zero_band" else -math.inf
        changes[key] = (
            read.choice(value, name, options[key])
            if options[key]
            else read.number(value, name, least)
        )
    profile = replace(profile, **changes)
    if (profile.method, profile.combine) == ("linear", "average"):
        raise ValueError('conventions.method "linear" needs conventions.combine "pooled"')
    return profile


def read_settings(entry: Any, boosted: bool, n_features: int, n_trees: int) -> Settings:
    given = {
        key: SETTINGS[key](value, f"settings.{key}")
        for key, value in read.record(entry, "settings", (), SETTINGS).items()
    }
    for key in EACH_TREE:
        if (size := np.size(given.get(key, 0))) not in (1, n_trees):
            raise ValueError(f"settings.{key} has {size} values, but needs 1 or {n_trees}")
    if "monotone" in given:
        signs = read.vector(given["monotone"].tolist(), "settings.monotone", n_features)
        given["monotone"] = read.indices(signs, "settings.monotone", -1, 2).tolist()
    given["interactions"] = [
        read.indices(group, "settings.interactions", 0, n_features).tolist()
        for group in given.get("interactions", ())
    ]
    name = given.pop("loss", "squared")
    loss, criterion = _take_loss(name, given), _take_criterion(given)
    if not boosted and name != "squared":
        if name not in TREE_CRITERIA or criterion is not Gains or given.get("l2_regularization"):
            raise ValueError(
                'a forest\'s settings.loss must be "squared", or else "absolute" or "poisson" '
                "with no penalty or constraint"
            )
        criterion, loss = TREE_CRITERIA[name], loss if loss.refits else Loss()
    return Settings(**given, loss=loss, criterion=criterion)


def _take_loss(name: str, given: dict[str, Any]) -> Loss:
    """The loss of this name. Its parameters are removed from `given`."""
    own = {key: given.pop(key) for key in LOSS_PARAMETERS if key in given}
    key, least, most = LOSS_SETTINGS.get(name, ("", 0, 0))
    if key and not least < own.get(key, least) < most:
        raise ValueError(f'settings.loss "{name}" needs settings.{key}, between {least} and {most}')
    if isinstance(loss := LOSSES[name](own), Quantile):
        if (at_zero := own.pop("at_zero", 1.0)) > 1:
            raise ValueError(f"settings.at_zero must be from 0 to 1, not {at_zero:g}")
        loss = replace(loss, at_zero=at_zero)
    if unused := own.keys() - {key}:
        raise ValueError(f'settings.{min(unused)} has no meaning for the loss "{name}"')
    return loss


def _take_criterion(given: dict[str, Any]) -> Criterion:
    """The same for what shrinks or bounds a leaf's value."""
    l1, max_step = given.pop("l1_regularization", 0), given.pop("max_step", 0)
    if l1 or max_step or any(given.get("monotone", ())):
        return partial(Shrunk, l1=l1, max_step=max_step, monotone=given.get("monotone", ()))
    return Gains
