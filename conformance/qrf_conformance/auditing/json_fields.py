"""Read the fields of decoded JSON, as R, PowerShell and other writers spell them.

Those writers drop the brackets of a one-element array, or put them round a scalar; write an
absent field as null, {} or []; and write a missing number as null, "NA" or "NaN".
"""

import json
import math
from collections.abc import Collection
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from qrf_conformance.core.arrays import Floats, Indices

MISSING = (None, "NA", "NaN")
INFINITE = ("Inf", "-Inf", "Infinity", "-Infinity")
SHOWN = 60  # characters of a wrong value


def shown(value: Any) -> str:
    """A short, printable form of a value from the file."""
    if isinstance(value, list | dict):
        return "an array" if isinstance(value, list) else "an object"
    spelt = json.dumps(value)
    return spelt if len(spelt) <= SHOWN else spelt[:SHOWN] + "..."


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An object whose keys are distinct; JSON decoders would silently keep the last."""
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the field {shown(key)} appears twice")
        result[key] = value
    return result


def items(value: Any) -> list[Any]:
    """An array's elements."""
    if isinstance(value, dict) and value.keys() == {"value", "Count"}:  # Windows PowerShell
        value = value["value"]
    return value if isinstance(value, list) else [value]


def single(value: Any) -> Any:
    """A scalar, without the brackets that may be round it."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def record(
    value: Any, name: str, required: Collection[str], optional: Collection[str]
) -> dict[str, Any]:
    """An object's fields, less the absent ones. An unknown field is more likely a slip than not."""
    if not isinstance(value, dict):
        raise ValueError(f"{name} must be an object, not {shown(value)}{_depth_advice(value)}")
    for key in value:
        if key not in required and key not in optional:
            known = ", ".join([*required, *optional])
            raise ValueError(f"{name} has the unknown field {shown(key)}; its fields are {known}")
    given = {key: item for key, item in value.items() if item not in (None, {}, [])}
    for key in required:
        if key not in given:
            raise ValueError(f"{name} lacks the field {key}, or it is empty")
    return given


def text(value: Any, name: str) -> str:
    if not isinstance(value := single(value), str):
        raise ValueError(f"{name} must be text, not {shown(value)}")
    return value


def choice(value: Any, name: str, options: Collection[str]) -> str:
    if (word := text(value, name)) not in options:
        raise ValueError(f"{name} must be one of {', '.join(options)}, not {shown(word)}")
    return word


def flag(value: Any, name: str) -> bool:
    if not isinstance(value := single(value), bool):
        raise ValueError(f"{name} must be true or false, not {shown(value)}")
    return value


def number(value: Any, name: str, least: float = -math.inf) -> float:
    found = float(vector(_entry(single(value), name), name, 1)[0])
    if found < least:
        raise ValueError(f"{name} must be at least {least}, not {found:g}")
    return found


def whole(value: Any, name: str, least: int) -> int:
    found = number(value, name)
    if found % 1 or not least <= found < 2**53:
        raise ValueError(f"{name} must be a whole number from {least}, not {found:g}")
    return int(found)


def vector(value: Any, name: str, length: int | None = None, missing: bool = False) -> Floats:
    """Finite numbers; `missing` also lets missing and infinite ones through."""
    entries = items(value)
    if not entries or length not in (None, len(entries)):
        raise ValueError(f"{name} has {len(entries)} values, but needs {length or 'some'}")
    if not set(map(type, entries)) <= {int, float, type(None)}:
        entries = [_entry(single(entry), f"{name}[{at}]") for at, entry in enumerate(entries)]
    try:
        numbers = np.array(entries, dtype=np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for float64") from None
    if not missing and not np.isfinite(numbers).all():
        at = [int(np.argmin(np.isfinite(numbers)))]
        raise ValueError(f"{name}{at if len(numbers) > 1 else ''} is missing or infinite")
    return numbers


def table(
    value: Any,
    name: str,
    rows: int | None = None,
    columns: int | None = None,
    missing: bool = False,
) -> Floats:
    """An array of rows. A lone row, or a lone column, may come as a flat array."""
    lines = items(value)
    if not lines:
        raise ValueError(f"{name} is empty")
    lone_row = rows == 1 or (rows is None and columns != 1)
    if lone_row and not any(isinstance(line, list | dict) for line in lines):
        lines = [lines]
    if rows not in (None, len(lines)):
        raise ValueError(f"{name} has {len(lines)} rows, but needs {rows}")
    width = columns or len(items(lines[0]))
    if all(type(line) is list and len(line) == width for line in lines):
        with suppress(ValueError):  # row by row, the message names the place
            return vector(list(chain(*lines)), name, None, missing).reshape(-1, width)
    return np.array(
        [vector(line, f"{name}[{at}]", width, missing) for at, line in enumerate(lines)]
    )


def indices(numbers: Floats, name: str, least: int, end: int) -> Indices:
    """Whole numbers from `least` to `end` - 1."""
    wrong = ~((numbers >= least) & (numbers < end) & (numbers == np.floor(numbers)))
    if wrong.any():
        at = np.argwhere(wrong)[0]
        found = numbers[tuple(at)]
        advice = " (indices start at 0, not 1)" if found == end else ""
        raise ValueError(
            f"{name}{''.join(f'[{index}]' for index in at)} is {found:g}, "
            f"but must be a whole number from {least} to {end - 1}{advice}"
        )
    return numbers.astype(np.intp)


def _entry(value: Any, name: str) -> Any:
    if value in MISSING:
        return math.nan
    if value in INFINITE:
        return float(value)
    if type(value) not in (int, float):
        raise ValueError(f"{name} must be a number, not {shown(value)}{_depth_advice(value)}")
    return value


def _depth_advice(value: Any) -> str:
    flattened = isinstance(value, str) and (" " in value or value.startswith(("System.", "@{")))
    return "; in PowerShell, use ConvertTo-Json -Depth 10" if flattened else ""
