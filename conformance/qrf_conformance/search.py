"""Drive Hypothesis: the same examples on every run, bounded shrinking, and no files left."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import Flaky
from hypothesis.strategies import SearchStrategy

if TYPE_CHECKING:
    from qrf_conformance.runner import Failure

SHRINK_ATTEMPTS = 200


class _Failed(Exception):
    """Tells Hypothesis that an example failed."""


class _Enough(BaseException):
    """Ends the search at once: Hypothesis lets anything but an Exception through."""


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    import atexit

    folder = tempfile.TemporaryDirectory(prefix="qrf-ref-")
    atexit.register(folder.cleanup)
    set_hypothesis_home_dir(folder.name)
    return folder


def smallest_failure(
    attempt: Callable[[Any], "Failure | None"],
    strategy: SearchStrategy[Any],
    seed: int,
    examples: int,
    shrink: bool,
) -> "Failure | None":
    """The simplest failure of `attempt` found on cases from the strategy, if there is any."""
    _scratch()
    found: Failure | None = None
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
        nonlocal found, attempts_left
        failure = attempt(case)
        found = failure or found
        if found:
            attempts_left -= 1
            if attempts_left < 0:
                raise _Enough
        if failure:
            raise _Failed

    with suppress(_Failed, _Enough, Flaky):
        search()
    return found
