"""A progress line on a terminal, and nothing in a log."""

import shutil
import sys
import time
from typing import Self


class Progress:
    """Call `show` as each of `total` steps begins. Leaving the context wipes the line."""

    def __init__(self, total: int, patience: float = 0.0) -> None:
        """Nothing is shown for the first `patience` seconds."""
        self._total, self._step, self._quiet_until = total, 0, time.monotonic() + patience

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._draw("")

    def show(self, label: str) -> None:
        self._step += 1
        self._draw(f"[{self._step}/{self._total}] {label}")

    def _draw(self, text: str) -> None:
        if sys.stderr.isatty() and time.monotonic() >= self._quiet_until:
            width = shutil.get_terminal_size().columns - 1
            print(text[:width].ljust(width), end="\r", file=sys.stderr, flush=True)
