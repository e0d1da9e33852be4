"""Read the settings and the conventions in a bundle file."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any, get_args

from qrf_conformance.auditing import json_fields as read
from qrf_conformance.auditing.bundle import Settings
from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.judges.criteria import AbsoluteError, Criterion, PoissonDeviance, Shrunk
from qrf_conformance.judges.losses import LOSSES, Quantile

_COUNT, _AMOUNT = partial(read.whole, least=1), partial(read.number, least=0)
SETTINGS: dict[str, Callable[[Any, str], Any]] = {
    "max_depth": partial(read.whole, least=0),
    **dict.fromkeys(
        ("max_leaves", "min_samples_split", "max_features", "n_trees", "trees_per_round"), _COUNT
    ),
    **dict.fromkeys(("bag_size", "max_members", "max_bins", "exact_bins"), _COUNT),
    **dict.fromkeys(("min_samples_leaf", "min_weight", "min_gain", "learning_rate"), _AMOUNT),
    **dict.fromkeys(("l2_regularization", "l1_regularization", "max_step"), _AMOUNT),
    **dict.fromkeys(("level", "delta", "power", "at_zero"), _AMOUNT),
    "replace": read.flag,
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


def read_settings(entry: Any, boosted: bool, n_features: int) -> Settings:
    given = {
        key: SETTINGS[key](value, f"settings.{key}")
        for key, value in read.record(entry, "settings", (), SETTINGS).items()
    }
    name = given.pop("loss", "squared")
    if name in LOSS_SETTINGS:
        key, least, most = LOSS_SETTINGS[name]
        if not least < given.get(key, least) < most:
            raise ValueError(
                f'settings.loss "{name}" needs settings.{key}, between {least} and {most}'
            )
    loss = LOSSES[name](given)
    for key, _, _ in [LOSS_SETTINGS[name]] if name in LOSS_SETTINGS else ():
        del given[key]
    if isinstance(loss, Quantile):
        loss = replace(loss, at_zero=given.pop("at_zero", 1.0))
    if unused := given.keys() & {"level", "delta", "power", "at_zero"}:
        raise ValueError(f'settings.{min(unused)} has no meaning for the loss "{name}"')
    if "monotone" in given:
        signs = read.vector(given["monotone"].tolist(), "settings.monotone", n_features)
        given["monotone"] = read.indices(signs, "settings.monotone", -1, 2).tolist()
    given["interactions"] = [
        read.indices(g, "settings.interactions", 0, n_features).tolist()
        for g in given.get("interactions", ())
    ]
    shrinking = (
        given.pop("l1_regularization", 0),
        given.pop("max_step", 0),
        given.get("monotone", ()),
    )
    if any(shrinking[:2]) or any(shrinking[2]):
        given["criterion"] = partial(
            Shrunk, l1=shrinking[0], max_step=shrinking[1], monotone=shrinking[2]
        )
    if not boosted and name != "squared":
        if name not in TREE_CRITERIA or "criterion" in given or given.get("l2_regularization"):
            raise ValueError(
                'a forest\'s settings.loss must be "squared", or else "absolute" or "poisson" '
                "with no penalty or constraint"
            )
        given["criterion"], loss = (
            TREE_CRITERIA[name],
            loss if loss.refits else LOSSES["squared"]({}),
        )
    return Settings(**given, loss=loss)
