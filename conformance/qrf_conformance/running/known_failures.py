"""The file in which a port lists the checks that it is known to fail."""

import json
from collections.abc import Collection
from difflib import get_close_matches
from os import PathLike
from pathlib import Path

from qrf_conformance.core.text import brief

FORMAT, VERSION = "qrf-ref-known-failures", 1


def read_known_failures(path: str | PathLike[str], ids: Collection[str]) -> dict[str, str]:
    """The reason for each check in the file. Every one must be among `ids`."""
    try:
        content = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError(f'{path} must be an object whose "format" is "{FORMAT}"')
    if content.get("version") != VERSION:
        raise ValueError(f"{path} has version {brief(content.get('version'))}, not {VERSION}")
    failures = content.get("failures")
    if not isinstance(failures, dict):
        raise ValueError(f'"failures" in {path} must be an object from check ids to reasons')
    for check, reason in failures.items():
        if check not in ids:
            hint = "".join(f"; did you mean {near}?" for near in get_close_matches(check, ids, 1))
            raise ValueError(f"{path} lists {brief(check)}, which is not the id of a check{hint}")
        if not isinstance(reason, str) or not reason.strip():
            raise ValueError(f"{path} gives no reason for {check}")
    return failures
