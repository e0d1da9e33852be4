"""`audit_predictor`, and the reading of its arguments."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from qrf_conformance.auditing.bundle import Ensemble, NotCovered
from qrf_conformance.auditing.reader import read_ensemble
from qrf_conformance.auditing.report import Report, Stage, stage_names
from qrf_conformance.core.arrays import Floats, Indices, reals
from qrf_conformance.core.standard import ROUNDOFF, Precision
from qrf_conformance.core.tables import Sparse
from qrf_conformance.judges.losses import Link
from qrf_conformance.libraries import ensemble_of, profiles, quietly
from qrf_conformance.libraries.common.training import Features, read_features
from qrf_conformance.libraries.common.wrappers import layers
from qrf_conformance.predictors.diagnosis import spread
from qrf_conformance.predictors.engine import Engine, forms
from qrf_conformance.predictors.model import Model
from qrf_conformance.predictors.rows import OWN, Domain, Rows
from qrf_conformance.predictors.trial import NAMES, Trial

MOST_ENTRIES = 200_000_000  # in the caller's rows, made dense
LAST_STEP = (
    "only a pipeline's last step is checked, on the rows that it sees, so make the engine from "
    "model[-1]. To check an export of the other steps, compare it with model.predict on your rows"
)


@np.errstate(all="ignore")
def audit_predictor(
    model: Any,
    predict: Callable[[Any], Any],
    X: Any = None,
    *,
    dtype: Any = "float64",
    missing: bool = True,
    waive: str | Iterable[str] = (),
) -> Report:
    """Check that `predict` answers as the model's trees do. `report.verdict` is the result.

    model: a fitted model or the path of a bundle. Of a Pipeline, `predict` stands for the last
        step, and is given rows as that step sees them; X is put through the other steps.
    predict: takes a table of rows, and returns a number for each.
    X: rows of your own, to be judged too.
    dtype: "float32" if the engine's input is that. One that refuses float64 need not say so.
    missing: False if the engine will never be given NaN.
    waive: the names of stages that may go unjudged.
    """
    waived = stage_names(waive, NAMES)
    if not callable(predict):
        raise TypeError(f"predict must be a function of rows, not a {type(predict).__name__}")
    try:
        source = Source(model, dtype, missing)
    except NotCovered as reason:
        return _unjudged(type(model).__name__, str(reason))
    ensemble, own = source.ensemble, None if X is None else source.features(X)
    try:
        engine = Engine.greeted(predict, forms(ensemble, own, source.dtype), ensemble.n_features)
    except ValueError as error:
        if not source.steps:
            raise
        return _unjudged(source.name, f"{LAST_STEP}. {error}")
    rows = source.rows(engine.form.dtype, engine.form.like.labels, own)

    def answer(table: Floats, numbers: Indices) -> Floats:
        as_it_is = own and rows.stage[numbers[0]] == OWN and engine.form.dtype == "float64"
        return engine.ask(table, own.given if own and as_it_is and source.dense(own) else None)

    trial = Trial(ensemble, rows, answer, engine)
    if source.steps and trial.told.wrong.any() and source.all_steps_explain(trial, engine):
        return _unjudged(source.name, f"predict is the whole pipeline, but {LAST_STEP}")
    name = f"{source.name}, given {engine.form}"
    return Report(name, trial.stages(), source.note).waiving(waived)


def _unjudged(name: str, reason: str) -> Report:
    return Report(name, [Stage("all stages", "not checked", reason)])


class Source:
    """The model that an engine was made from, out of any wrappers."""

    def __init__(self, model: Any, dtype: Any, missing: bool) -> None:
        with suppress(TypeError):
            dtype = np.dtype(dtype).name
        if str(dtype) not in ROUNDOFF:
            raise ValueError(f'dtype must be "float64" or "float32", not {dtype!r}')
        if not isinstance(missing, bool | np.bool_):
            raise TypeError(f"missing must be True or False, not {missing!r}")
        model, transformers = layers(model)
        self.steps, targets = ([t for at, t in transformers if at == side] for side in "Xy")
        is_path = isinstance(model, str | os.PathLike)
        self.ensemble: Ensemble = (
            read_ensemble(model, profiles()) if is_path else ensemble_of(model)
        )
        if self.ensemble.unread or self.ensemble.profile.mean != "trees":
            why = self.ensemble.unread or "it predicts from the rows that its leaves keep"
            raise NotCovered(f"the model's trees do not give its predictions: {why}")
        self.model, self.name = Model.of(self.ensemble), f"an engine for {self.ensemble.library}"
        for transformer in reversed(targets):
            self.model = replace(self.model, link=_then(self.model.link, transformer))
        self.note = f"Note: {LAST_STEP}." if self.steps else ""
        self.dtype: Precision = dtype
        self.missing = missing and self.ensemble.takes_missing

    def features(self, X: Any) -> Features:
        """The caller's rows as the trees see them. Only a frame holds labels in place of codes."""
        for step in self.steps:
            X = quietly(step.transform)(X)
        codes = self.ensemble.codes_categories and not hasattr(X, "columns")
        return read_features(X, replace(self.ensemble, labels={}) if codes else self.ensemble)

    @staticmethod
    def dense(own: Features) -> bool:
        """Whether X can go to the engine as it is: a list has become an array of objects."""
        objects = isinstance(own.given, np.ndarray) and own.given.dtype == object
        return not objects and not isinstance(own.table, Sparse)

    def rows(
        self, dtype: Precision, labels: Mapping[int, Sequence[Any]], own: Features | None
    ) -> Rows:
        model, width = self.model, self.ensemble.n_features
        table: Any = own.table if own else None
        if own and isinstance(table, Sparse):
            if len(table) * width > MOST_ENTRIES:
                raise ValueError(f"X has over {MOST_ENTRIES:,} entries once dense: give fewer rows")
            table = own.as_given(table).toarray()
        if own and not self.missing and np.isnan(table).any():
            why = "missing is False" if self.ensemble.takes_missing else "the model takes none"
            raise ValueError(f"X has missing values, but {why}")
        domain = Domain(width, dtype, self.missing, labels, not self.ensemble.codes_categories)
        if labels:
            model = replace(model, prepare=lambda X: np.where(domain.unseen == X, np.nan, X))
        return Rows(model, domain, table)

    def all_steps_explain(self, trial: Trial, engine: Engine) -> bool:
        """Whether the wrong answers are those of the whole pipeline, which is no engine's fault."""
        told, sample = trial.told, spread(trial.told.wrong)
        with suppress(Exception):  # the steps may well refuse rows that are already transformed
            seen = reals(self.features(engine.form.table(told.rows[sample])).table)  # type: ignore[arg-type]
            return bool(told.model.wrong(seen, told.answers[sample]).mean() < 0.1)
        return False


def _then(link: Link, transformer: Any) -> Link:
    def through(method: Any, values: Any) -> Floats:
        """Transformers take a column, of at least one number and none that is infinite."""
        result = np.array(values, dtype=np.float64)
        if (finite := np.isfinite(result)).any():
            result[finite] = np.ravel(quietly(method)(result[finite][:, None]))
        return result

    return Link(
        lambda y: link.to_sum(through(transformer.transform, y)),
        lambda total: through(transformer.inverse_transform, link.to_prediction(total)),
    )
