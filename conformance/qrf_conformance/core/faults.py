"""The ways to not pass: a wrong answer, no answer, or nothing checked."""

import traceback
from pathlib import Path
from typing import Any


class Fault(AssertionError):
    """A wrong answer: the clause it breaks, and where (`tree`, `node`, `rows`) if that is known."""

    def __init__(
        self, clause: str, message: str, *, expected: Any = None, actual: Any = None, **where: Any
    ) -> None:
        super().__init__(f"{clause}: {message}")
        self.clause = clause
        self.message = message
        self.expected = expected
        self.actual = actual
        self.where = where

    def restated(self, clause: str, message: str) -> "Fault":
        """The same finding at the same place, by someone who knows its cause better."""
        return Fault(clause, message, expected=self.expected, actual=self.actual, **self.where)


class NotChecked(Exception):
    """A check could not be made, for the reason given. It neither passes nor fails."""


class NotApplicable(NotChecked):
    """There is nothing to check, which is no gap."""


class PortError(Exception):
    """A call that gave no answer to judge."""

    kind = "error"
    log = ""  # the end of what a lost process wrote to standard error


class Rejected(PortError):
    """The port refused the input. That is a failure only if the input was valid."""

    kind = "rejected"


class Malformed(PortError):
    """The reply is not of the declared kind, or breaks the protocol."""

    kind = "malformed"


class ChangedArguments(PortError):
    """A Python port wrote to what it was given."""

    kind = "changed-arguments"


class Crashed(PortError):
    """The port raised anything but a ValueError, or its process ended."""

    kind = "crash"


class TimedOut(PortError):
    """The port did not answer in time."""

    kind = "timeout"


def describe(error: BaseException) -> str:
    """An exception on one line, with the place that raised it."""
    text = f"{type(error).__name__}: {error}"
    frames = traceback.extract_tb(error.__traceback__)[1:]
    if not frames:
        return text
    return f"{text} ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"
