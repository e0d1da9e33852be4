"""A tree as text, one node to a line."""

from collections.abc import Sequence
from typing import Any

from qrf_ref.support.arrays import Floats, Ints


def drawn(
    tree: tuple[Ints, Floats, Ints, Ints, Floats], names: Sequence[Any] | None, max_depth: float
) -> str:
    """Each cut as a question, with the side that answers yes above the side that answers no."""
    feature, threshold, left, right, value = tree
    digits, lines = _digits_to_tell_apart(set(threshold[feature >= 0].tolist())), []
    waiting = [(0, 0, "", "")]  # node, depth, the start of its line, and that of the lines below
    while waiting:
        node, depth, start, below = waiting.pop()
        if feature[node] < 0:
            lines.append(f"{start}{value[node]:.6g}")
            continue
        question = f"{start}{_name(names, feature[node])} <= {threshold[node]:.{digits}g}?"
        lines.append(question if depth < max_depth else f"{question} ...")
        if depth < max_depth:
            waiting.append((right[node], depth + 1, f"{below}`- no:  ", f"{below}   "))
            waiting.append((left[node], depth + 1, f"{below}|- yes: ", f"{below}|  "))
    return "\n".join(lines)


def _name(names: Sequence[Any] | None, feature: int) -> str:
    name = f"x[{feature}]" if names is None else names[feature]
    if not isinstance(name, str):
        return f"x[{name}]"
    return name if name.isprintable() else repr(name)


def _digits_to_tell_apart(numbers: set[float]) -> int:
    return next(d for d in range(6, 18) if len({f"{n:.{d}g}" for n in numbers}) == len(numbers))
