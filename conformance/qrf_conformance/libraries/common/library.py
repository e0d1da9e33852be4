"""What the harness knows of a library, and the tools for writing its checks."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from qrf_conformance.auditing.bundle import Bundle, Ensemble
from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.core.check import Check, Level
from qrf_conformance.core.faults import Crashed, NotApplicable, Rejected, describe
from qrf_conformance.libraries.common.training import Training
from qrf_conformance.strategies.scenarios import Trait as Trait


@dataclass(frozen=True)
class Family:
    """A model class, with the settings that let it grow as freely as the specification does."""

    path: str
    settings: Mapping[str, Any]
    traits: tuple[Trait, ...]
    # A setting -> its own name for it, None if it has none, or a function that gives its settings.
    names: Mapping[str, str | Callable[[Any], dict[str, Any]] | None] = field(default_factory=dict)
    no_depth_limit: int | None = None
    additions: str = ""  # those of strategies/additions.py that it has, parted by spaces

    def make(self, trees: int = 4, depth: int | None = 4, leaf: int = 1, **others: Any) -> Any:
        module, _, name = self.path.rpartition(".")
        try:
            kind = getattr(import_module(module), name)
        except ImportError:
            raise NotApplicable(f"{module} is not installed") from None
        asked = {"n_estimators": trees, "max_depth": depth or self.no_depth_limit, **others}
        if leaf > 1:
            asked["min_samples_leaf"] = leaf
        settings = dict(self.settings)
        for key, value in asked.items():
            if own := self.names.get(key, key):
                settings |= own(value) if callable(own) else {own: value}
        return kind(**settings)


class Reader(Protocol):
    """A module that reads a library's models."""

    def ensemble(self, model: Any) -> Ensemble:
        """What the model predicts with. It needs no data."""

    def bundle(self, model: Any, ensemble: Ensemble, training: Training) -> Bundle:
        """That, with how it was fitted and a way to ask it."""


@dataclass(frozen=True)
class Library:
    """Making one imports nothing that is optional, so a bundle can name any profile."""

    name: str  # after --library
    needs: Mapping[str, str] = field(default_factory=dict)  # for --library: package -> pip's name
    reading: str | None = None  # the module that reads its models: a `Reader`
    profiles: Mapping[str, Profile] = field(default_factory=dict)
    families: Mapping[str, Family] = field(default_factory=dict)  # driven through the scenarios
    checks: Callable[[], Iterable[Check]] = tuple  # any others
    port: Any = None  # the operations that it offers as they are


def lazily(package: str, path: str) -> Callable[..., Any]:
    """The function at "module.name" in the package, imported when it is called."""
    module, _, name = path.rpartition(".")
    return lambda *arguments: getattr(import_module(f"{package}.{module}"), name)(*arguments)


def attempt(call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call into a library, where an exception is a finding and not the suite's own."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return call(*arguments, **options)
    except Exception as error:
        raise (Rejected if isinstance(error, ValueError) else Crashed)(describe(error)) from error


def library_check(
    group: str, name: str, clause: str, body: Callable[[np.random.Generator], None], level: Level
) -> Check:
    """A check that runs once on a seeded generator, and is counted under `group`."""
    return Check(f"{group}-{name}", (clause,), (), lambda _, rng: body(rng), level, chapter=group)
