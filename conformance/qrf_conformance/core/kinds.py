"""The kinds of argument and result: how each is read into one normal form and written as JSON.

Normal forms are float64 and int64 arrays, Python scalars, lists and named tuples. Reading always
copies. `loose` is for JSON, whose writers often cannot tell a scalar from a one-element array.
"""

import math
import reprlib
from collections import namedtuple
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from qrf_conformance.core.assertions import fields_of
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.models import Model, Term
from qrf_conformance.core.trees import Booster, Tree, in_preorder

NON_FINITE = {"NaN", "Infinity", "-Infinity", "Inf", "-Inf"}


class Unreadable(ValueError):
    """A value is not of the kind declared for it."""

    def __init__(self, where: str, wanted: str, value: Any) -> None:
        super().__init__(f"{where} must be {wanted}, not {reprlib.repr(value)}")


def plain(value: Any) -> Any:
    """Any value as strict JSON data, with "NaN", "Infinity" and "-Infinity" as strings."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "biu" or (value.dtype.kind == "f" and np.isfinite(value).all()):
            return value.tolist()
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, Model):
        return MODEL.write(value)
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else str(value)


class Kind:
    """Any JSON data, taken as it is. Subclasses narrow that."""

    def read(self, value: Any, where: str, loose: bool = False) -> Any:
        """The normal form of a Python or JSON value; `where` names it in an error."""
        return plain(value)

    def write(self, value: Any) -> Any:
        """A normal form as JSON data."""
        return plain(value)

    def for_python(self, value: Any) -> Any:
        """An argument as a Python port receives it."""
        return value

    def canonical(self, value: Any) -> Any:
        """A judged result without its free choices, such as the numbering of nodes."""
        return value


@dataclass(frozen=True)
class Numbers(Kind):
    """An array of one of the given ranks. Rank 0 is a Python scalar."""

    ranks: tuple[int, ...]
    whole: bool = False

    def read(self, value: Any, where: str, loose: bool = False) -> Any:
        if value is None and not loose:
            raise Unreadable(where, "numbers", value)
        array, rank = self._array(value, where), self.ranks[-1]
        if array.ndim not in self.ranks and array.size == 1 and loose:
            array = array.reshape((1,) * rank)
        elif array.shape == (0,) and rank > 1 and 1 not in self.ranks:
            array = array.reshape((0,) * rank)
        if array.ndim not in self.ranks:
            wanted = " or ".join(f"a {n}-D array" if n else "one number" for n in self.ranks)
            raise Unreadable(where, wanted, _Shape(array.shape))
        return array if array.ndim else array.item()

    def _array(self, value: Any, where: str) -> Any:
        try:
            array = np.array(value)
            if array.dtype.kind in "OU":
                array = np.vectorize(_number, otypes=[float])(np.array(value, dtype=object))
            if array.dtype.kind not in "biuf":
                raise TypeError
        except (TypeError, ValueError, OverflowError, RuntimeError, MemoryError):
            raise Unreadable(where, "numbers, in rows of equal length", value) from None
        if self.whole:
            if array.dtype.kind == "f" and not np.all(
                (abs(array) < 2**62) & (array == np.round(array))
            ):
                raise Unreadable(where, "whole numbers", value)
            return array.astype(np.int64)
        large = array[abs(array) > 2**53].tolist() if array.dtype.kind in "iu" else []
        # Integers that float64 cannot hold stay as they are, for the port to refuse.
        return array if any(float(n) != n for n in large) else array.astype(np.float64)


class _Shape(tuple[int, ...]):
    def __repr__(self) -> str:
        return f"of shape {tuple(self)}" if self else "one number"


def _number(item: Any) -> float:
    if isinstance(item, str) and item not in NON_FINITE:
        raise ValueError(item)
    return math.nan if item is None else float(item)


def floats(*ranks: int) -> Numbers:
    """Real numbers: `floats(2)` is a matrix, `floats(0, 1)` a scalar or a vector."""
    return Numbers(ranks)


def integers(*ranks: int) -> Numbers:
    """Indices or counts."""
    return Numbers(ranks, whole=True)


class Text(Kind):
    """A string."""

    def read(self, value: Any, where: str, loose: bool = False) -> Any:
        value = plain(value)
        if loose and isinstance(value, list) and len(value) == 1:
            value = value[0]
        if not isinstance(value, str):
            raise Unreadable(where, "text", value)
        return value


class Dates(Kind):
    """Integers or ISO 8601 strings, in an array."""

    def read(self, value: Any, where: str, loose: bool = False) -> Any:
        items = np.array(value, dtype=None if hasattr(value, "dtype") else object)
        if not (items.size and all(isinstance(d, str | np.datetime64) for d in items.flat)):
            return INDICES.read(value, where, loose)
        if items.ndim != 1 and not (loose and items.size == 1):
            raise Unreadable(where, "a list of dates", value)
        return items.astype(str).ravel()


class CountOrFraction(Kind):
    """An int or a float, which JSON tells apart as {"count": 3} and {"fraction": 0.5}."""

    def read(self, value: Any, where: str, loose: bool = False) -> Any:
        if isinstance(value, Mapping) and list(value) == ["count"]:
            return INTEGER.read(value["count"], where, loose)
        if isinstance(value, Mapping) and list(value) == ["fraction"]:
            return _Fraction(NUMBER.read(value["fraction"], where, loose))
        if not loose and isinstance(value, int | np.integer | float):
            return _Fraction(value) if isinstance(value, float) else int(value)
        raise Unreadable(where, '{"count": n} or {"fraction": f}', value)

    def write(self, value: Any) -> Any:
        return {"fraction" if isinstance(value, float) else "count": plain(value)}

    def for_python(self, value: Any) -> Any:
        return float(value) if isinstance(value, float) else value


class _Fraction(float):
    """A setting, not data: it is never rounded to float32, which would change 0.7 of 90."""


@dataclass(frozen=True)
class Maybe(Kind):
    """None, or a value of another kind."""

    kind: Kind

    def read(self, value: Any, where: str, loose: bool = False) -> Any:
        return None if value is None else self.kind.read(value, where, loose)

    def write(self, value: Any) -> Any:
        return None if value is None else self.kind.write(value)

    def for_python(self, value: Any) -> Any:
        return None if value is None else self.kind.for_python(value)

    def canonical(self, value: Any) -> Any:
        return None if value is None else self.kind.canonical(value)


@dataclass(frozen=True)
class ListOf(Kind):
    """A list of values of one kind, which may differ in size."""

    kind: Kind

    def read(self, value: Any, where: str, loose: bool = False) -> Any:
        if isinstance(value, str | Mapping) or not np.iterable(value):
            raise Unreadable(where, "a list", value)
        return [self.kind.read(item, f"{where}[{i}]", loose) for i, item in enumerate(value)]

    def write(self, value: Any) -> Any:
        return [self.kind.write(item) for item in value]

    def for_python(self, value: Any) -> Any:
        return [self.kind.for_python(item) for item in value]

    def canonical(self, value: Any) -> Any:
        return [self.kind.canonical(item) for item in value]


class Record(Kind):
    """Named fields, read from a mapping, from attributes or from a tuple in their order."""

    def __init__(self, type_: Any, /, **fields: Kind) -> None:
        """`type_` is a named tuple class, or the name of one to make."""
        self.type_ = namedtuple(type_, fields) if isinstance(type_, str) else type_
        self.fields = fields

    def read(self, value: Any, where: str, loose: bool = False) -> Any:
        try:
            items = fields_of(value, list(self.fields), "")
        except Fault:
            raise Unreadable(where, f"a record of {', '.join(self.fields)}", value) from None
        pairs = zip(self.fields.items(), items, strict=True)
        return self.type_(*(kind.read(v, f"{where}.{name}", loose) for (name, kind), v in pairs))

    def write(self, value: Any) -> Any:
        return {name: kind.write(getattr(value, name)) for name, kind in self.fields.items()}

    def canonical(self, value: Any) -> Any:
        return self.type_(*(k.canonical(getattr(value, name)) for name, k in self.fields.items()))


class TreeRecord(Record):
    """A tree, whose node numbering is free."""

    def canonical(self, value: Any) -> Any:
        return in_preorder(value)


NUMBER, VECTOR, MATRIX = floats(0), floats(1), floats(2)
INTEGER, INDICES, COUNTS = integers(0), integers(1), integers(2)
TEXT, DATES = Text(), Dates()
COUNT_OR_FRACTION = CountOrFraction()
TREE = TreeRecord(
    Tree, feature=INDICES, threshold=VECTOR, left=INDICES, right=INDICES, value=VECTOR
)
TREES = ListOf(TREE)
BOOSTER = Record(Booster, base=NUMBER, trees=TREES)
FOLDS = ListOf(Record("Fold", train=INDICES, test=INDICES))
CUTTING: dict[str, Kind] = {"sample_weight": VECTOR, "min_samples_leaf": INTEGER}
MODELS: dict[str, Kind] = {
    "polynomial": ListOf(Record(Term, coefficient=NUMBER, features=INDICES)),
    "tree": TREE,
    "forest": TREES,
    "booster": BOOSTER,
}


@dataclass(frozen=True)
class ModelKind(Kind):
    """A Model, in JSON {kind: content}. Python ports get a callable or, if `bare`, the content."""

    bare: bool = False

    def read(self, value: Any, where: str, loose: bool = False) -> Any:
        if isinstance(value, Model):
            value = {value.kind: value.content}
        if not (isinstance(value, Mapping) and len(value) == 1 and set(value) <= set(MODELS)):
            raise Unreadable(where, f"an object with one key, of {', '.join(MODELS)}", value)
        [(kind, content)] = value.items()
        return Model(kind, MODELS[kind].read(content, f"{where}.{kind}", loose))

    def write(self, value: Any) -> Any:
        return {value.kind: MODELS[value.kind].write(value.content)}

    def for_python(self, value: Any) -> Any:
        return value.content if self.bare else value


MODEL, TREE_MODEL = ModelKind(), ModelKind(bare=True)


def to_float32(value: Any) -> Any:
    """Reals rounded to float32, though still held as float64; anything else as it is."""
    if type(value) is float or (isinstance(value, np.ndarray) and value.dtype.kind == "f"):
        with np.errstate(over="ignore", under="ignore"):
            rounded = np.asarray(value).astype(np.float32).astype(np.float64)
        return rounded if isinstance(value, np.ndarray) else float(rounded)
    return value


def identical(first: Any, second: Any) -> bool:
    """Whether two normal forms hold the same values, NaN included."""
    if type(first) is not type(second):
        return False
    if isinstance(first, np.ndarray):
        return bool(first.shape == second.shape and first.tobytes() == second.tobytes())
    if isinstance(first, Model):
        return identical(first.content, second.content)
    if isinstance(first, dict):
        return identical(list(first.items()), list(second.items()))
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(identical, first, second))
    return bool(first == second or (first != first and second != second))
