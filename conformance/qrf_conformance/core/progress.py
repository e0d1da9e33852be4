"""A progress line on a terminal, and nothing in a log."""

import shutil
import sys
from typing import Self


class Progress:
    """Call `show` as each of `total` steps begins. Leaving the context wipes the line."""

    def __init__(self, total: int) -> None:
        self._total, self._step = total, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._draw("")

    def show(self, label: str) -> None:
        self._step += 1
        self._draw(f"[{self._step}/{self._total}] {label}")

    def _draw(self, text: str) -> None:
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            print(text[:width].ljust(width), end="\r", file=sys.stderr, flush=True)
