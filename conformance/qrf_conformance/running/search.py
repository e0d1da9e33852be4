"""Drive Hypothesis: the same examples on every run, bounded shrinking, and no files left."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from unittest import mock

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.errors import Flaky
from hypothesis.strategies import SearchStrategy

from qrf_conformance.core.faults import NotChecked

F = TypeVar("F")

SHRINK_ATTEMPTS = 150


class _Failed(Exception):
    """Tells Hypothesis that an example failed."""


class _Enough(BaseException):
    """Ends the search at once: Hypothesis lets anything but an Exception through."""


def smallest_failure(
    attempt: Callable[[Any], F | None],
    strategy: SearchStrategy[Any],
    seed: int,
    examples: int,
    shrink: bool,
) -> F | None:
    """The simplest failure that `attempt` returns on cases from the strategy, if there is any."""
    found: F | None = None
    interruption: NotChecked | None = None
    attempts_left = SHRINK_ATTEMPTS if shrink else 0

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def search(case: Any) -> None:
        nonlocal found, interruption, attempts_left
        try:
            failure = attempt(case)
        except NotChecked as reason:
            interruption = reason
            raise _Enough from None
        found = failure or found
        if found:
            attempts_left -= 1
            if attempts_left < 0:
                raise _Enough
        if failure:
            raise _Failed

    # A port that fails only now and then is Flaky to Hypothesis, and has still failed.
    with suppress(_Failed, _Enough, Flaky), _without_local_constants():
        search()
    if interruption and not found:
        raise interruption
    return found


@contextmanager
def _without_local_constants() -> Iterator[None]:
    """Stop Hypothesis from drawing the literals of whatever modules happen to be imported.

    They would make a verdict depend on the caller's code, and be cached in the caller's folder.
    Hypothesis has no setting for this.
    """
    try:
        from hypothesis.internal.conjecture import providers
        from hypothesis.internal.constants_ast import Constants

        forget = providers.CONSTANTS_CACHE.cache.clear
    except (ImportError, AttributeError):  # private names: losing them must not stop the suite
        forget = None
    if forget is None:
        yield
        return
    forget()
    try:
        with mock.patch.object(providers, "_get_local_constants", Constants, create=True):
            yield
    finally:
        forget()
