"""Ask an engine, in the first form of table that it takes."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from qrf_conformance.auditing.bundle import Ensemble
from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.standard import Precision
from qrf_conformance.core.text import counted, printable
from qrf_conformance.libraries.common.training import Features


class NoAnswer(Exception):
    """The engine raised an error for these rows or, if `malformed`, returned something else."""

    def __init__(self, what: str, rows: Any, malformed: bool = False) -> None:
        super().__init__(printable(what, 300))
        self.rows, self.malformed = rows, malformed


@dataclass(frozen=True)
class Form:
    """How rows are handed over: an array or a frame, with categories as codes or as labels."""

    dtype: Precision
    like: Features

    def __str__(self) -> str:
        return f"{self.dtype} {'frames' if hasattr(self.like.given, 'iloc') else 'arrays'}"

    def table(self, rows: Floats) -> Any:
        """A new table, which the engine is free to change."""
        table = self.like.as_given(rows.astype(self.dtype))
        if not isinstance(table, np.ndarray) or table.dtype == object:
            return table
        table = table.astype(self.dtype, copy=False)
        if hasattr(self.like.given, "iloc"):
            return import_module("pandas").DataFrame(table, columns=self.like.given.columns)
        return table


def forms(model: Ensemble, own: Features | None, dtype: Precision) -> Iterator[Form]:
    """The caller's kind of frame, then arrays, then a frame like that of the model's fit."""
    labels = dict(model.labels)
    if not model.codes_categories:  # one more label, which the model has never seen
        labels = {at: [*known, _unseen(known)] for at, known in labels.items()}
    elif len(model.category_lists) == len(model.categorical):
        labels |= zip(sorted(model.categorical), model.category_lists, strict=True)

    def like(given: Any, labels: Any) -> list[Form]:
        features = Features(given, np.empty(0), labels)
        return [Form(each, features) for each in dict.fromkeys((dtype, "float32"))]

    if own and hasattr(own.given, "iloc"):
        yield from like(own.given, own.labels if model.codes_categories else labels)
    text = any(isinstance(known[-1], str) for known in labels.values() if known)
    yield from like(
        np.empty(0, object if text else float), {} if model.codes_categories else labels
    )
    if model.columns is not None:
        with suppress(ImportError):
            frame = import_module("pandas").DataFrame(columns=list(model.columns))
            yield from like(frame.astype({frame.columns[at]: "category" for at in labels}), labels)


def _unseen(known: Any) -> Any:
    last = max(known, default=0)
    return f"{last} (unseen)" if isinstance(last, str) else last + 1


@dataclass
class Engine:
    """A function from a table to its predictions."""

    predict: Callable[[Any], Any]
    form: Form
    refused_batch: NoAnswer | None = None  # one whose rows it answered in smaller batches

    @classmethod
    def greeted(cls, predict: Callable[[Any], Any], forms: Iterator[Form], width: int) -> "Engine":
        """The engine with the first form that it answers."""
        refusals: dict[str, NoAnswer] = {}
        for form in forms:
            rows = np.full((2, width), 0.5)
            rows[:, list(form.like.labels)] = 0
            try:
                (engine := cls(predict, form)).ask(rows)
            except NoAnswer as refusal:
                refusals.setdefault(str(form), refusal)
            else:
                return replace(engine, refused_batch=None)
        told = {str(why): form for form, why in reversed(refusals.items())}
        raise ValueError(
            f"predict must take a table of {counted(width, 'column')} and return a number for each "
            "row. " + " ".join(f"For {form}, it {why}." for why, form in reversed(told.items()))
        ) from next(iter(refusals.values())).__cause__

    def ask(self, X: Floats, as_given: Any = None) -> Floats:
        """An answer for each row. A refused batch is halved, down to the row that is to blame."""
        if as_given is not None:
            with suppress(NoAnswer):
                return self._call(deepcopy(as_given), X)
        try:
            return self._call(self.form.table(X), X)
        except NoAnswer as refusal:
            if len(X) == 1:
                raise
            answers = np.concatenate([self.ask(half) for half in np.array_split(X, 2)])
            self.refused_batch = self.refused_batch or refusal
            return answers

    def _call(self, table: Any, X: Floats) -> Floats:
        try:
            with warnings.catch_warnings(action="ignore"):
                answer = self.predict(table)
        except Exception as error:
            raise NoAnswer(f"raised {type(error).__name__}: {error}", X) from error
        try:
            numbers = np.asarray(answer)
            if answer is not None and numbers.size == len(X) == max(numbers.shape, default=1):
                return numbers.astype(np.float64).ravel()
        except (TypeError, ValueError):
            numbers = np.empty(0)
        what = f"shape {numbers.shape}" if numbers.shape and numbers.size else type(answer).__name__
        raise NoAnswer(f"returned {what} for {counted(len(X), 'row')}", X, malformed=True)
