"""Other people's data as text that is safe to print."""

import json
from typing import Any

from qrf_conformance.core.kinds import plain


def printable(text: str, limit: int | None = None) -> str:
    """The text on one line, with control characters escaped, cut to about `limit` characters."""
    if limit is not None and len(text) > limit:
        text = f"{text[:limit]}... ({len(text):,} characters)"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def brief(value: Any, limit: int = 300) -> str:
    """Any value as one short line of JSON."""
    try:
        return printable(json.dumps(plain(value), ensure_ascii=False), limit)
    except RecursionError:
        return "(nested too deeply to show)"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def some(names: list[str], most: int) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
