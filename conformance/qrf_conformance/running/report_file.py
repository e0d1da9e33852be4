"""The file of `--report`, which never replaces other work and never outlives the next run."""

import json
import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any


def refuse_to_overwrite(path: Path, inputs: Sequence[str | None], command: str | None) -> None:
    """Raise a ValueError if the file is one that the run reads, or holds anything but JSON."""
    if not path.is_file() or not path.stat().st_size:
        return
    with suppress(ValueError):  # a command that cannot be split is refused when it is started
        inputs = [*inputs, *shlex.split(command or "", posix=os.name != "nt")]
    read = any(name and os.path.exists(name) and path.samefile(name) for name in inputs)
    with path.open("rb") as file:
        is_json = path.suffix == ".json" or file.read(1) == b"{"
    if read or not is_json:
        raise ValueError(f"--report would overwrite {str(path)!r}: name another file")


def remove_stale(path: Path) -> None:
    """Delete an earlier run's report, lest a run that ends without one leave its verdict."""
    try:
        content = json.loads(path.read_bytes()) if path.is_file() else None
    except (OSError, ValueError, RecursionError):
        return
    if isinstance(content, dict) and (
        "verdict" in content or content.get("format") == "qrf-audit-report"
    ):
        path.resolve().unlink()


def deliver(text: object, path: Path | None, as_json: Callable[[], Any]) -> None:
    """Write the report and print it. The file comes first, as printing can meet a closed pipe."""
    try:
        if path:
            path.write_text(json.dumps(as_json()) + "\n")
    finally:
        print(text)
