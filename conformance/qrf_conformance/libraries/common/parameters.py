"""Account for every parameter of a library."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from inspect import signature
from typing import Any

from qrf_conformance.auditing.bundle import BINS, LIMITS, OUTPUTS, ROWS, SEARCH, TARGETS, Bundle

EVERYTHING = (ROWS, TARGETS, LIMITS, BINS, SEARCH, OUTPUTS, "settings", "bags", "routing")


@dataclass(frozen=True)
class Parameters:
    """Each name is in one of three classes. A test fails if an installed library has any other."""

    judged: str  # names, parted by spaces. The reader names any value that it cannot judge.
    inert: str  # without effect on the model, or only on which random draws it gets
    withholding: Mapping[str, tuple[str, ...]] = field(
        default_factory=dict
    )  # -> stages or premises

    @property
    def names(self) -> list[str]:
        return [*self.judged.split(), *self.inert.split(), *self.withholding]

    def account(self, bundle: Bundle, changed: Iterable[str]) -> Bundle:
        """The bundle, with the gaps that follow from these parameters being off their defaults."""
        gaps, assumed, changed = dict(bundle.not_checked), dict(bundle.assumed), list(changed)
        for name in changed:
            reason = f"the specification does not cover {name}: refit without it"
            gaps = dict.fromkeys(self.withholding.get(name, ()), reason) | gaps
        if unknown := sorted(set(changed) - set(self.names)):
            gaps["settings"] = f"the audit does not know {', '.join(unknown)}: refit without it"
            assumed |= dict.fromkeys(EVERYTHING, gaps["settings"])
        return replace(bundle, not_checked=gaps, assumed=assumed)


def changed_parameters(estimator: Any) -> list[str]:
    """The parameters of an estimator in scikit-learn's style that are not at their defaults."""
    defaults = {name: each.default for name, each in signature(type(estimator)).parameters.items()}

    def same(value: Any, default: Any) -> bool:
        return value is default or (isinstance(value, str | int | float) and bool(value == default))

    given = estimator.get_params(deep=False)
    return [name for name, value in given.items() if not same(value, defaults.get(name))]
