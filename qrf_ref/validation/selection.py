"""What a fold of `walk_forward` decides on its inner folds: a setting, its rounds, its columns.

The rules are in spec/dates.md.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref.reference import SLACK
from qrf_ref.support import arithmetic, inputs
from qrf_ref.support.arrays import Bools, Floats, Ints
from qrf_ref.validation import forecasters
from qrf_ref.validation.folds import inner_folds
from qrf_ref.validation.importance import (
    DatedImportance,
    QuantileImportance,
    importance_by_date,
    quantile_importance,
    top_k,
)
from qrf_ref.validation.point_scores import mean_squared_error
from qrf_ref.validation.scores import pinball_loss
from qrf_ref.validation.settings import Setting, configured

SHUFFLED = 0.1  # the share of a column's variance that must lie within dates, for a shuffle to tell


class Choice(NamedTuple):
    """The index of a setting, its number of rounds (from 1), and its mean error there."""

    setting: int
    rounds: int
    error: float


def least_mean_error(errors: Iterable[ArrayLike]) -> Choice:
    """DAT-choice: the lowest point of the curves that result from averaging over the inner folds.

    errors: for each setting, (folds, rounds); a model without rounds has one. Of equal errors the
    first setting wins, then the fewest rounds.
    """
    if not isinstance(errors, Iterable):
        raise TypeError("errors must hold a (folds, rounds) table for each setting")
    tables = [inputs.floats(table, "errors") for table in errors]
    if not tables or any(t.ndim != 2 or not t.size or len(t) != len(tables[0]) for t in tables):
        raise ValueError(
            "errors must hold a (folds, rounds) table for each setting, on equal folds"
        )
    if any(table.min() < 0 for table in tables):
        raise ValueError("errors must not be negative: the least wins, so give losses, not scores")
    curves = [(table / len(table)).sum(axis=0) for table in tables]
    least = min(curve.min() for curve in curves)
    tied = [curve * (1 - SLACK) <= least for curve in curves]
    setting = int(np.argmax([each.any() for each in tied]))
    stage = int(tied[setting].argmax())
    return Choice(setting, stage + 1, float(curves[setting][stage]))


class Rows(NamedTuple):
    """Features and labels, with each row's step and the step at which its label is known."""

    X: Floats
    y: Floats
    step: Ints
    known: Ints

    def take(self, rows: Ints) -> "Rows":
        """Some of the rows."""
        return Rows(self.X[rows], self.y[rows], self.step[rows], self.known[rows])


class Decision(NamedTuple):
    """What to refit, and the evidence for it."""

    template: Any  # shared by all folds that choose its setting
    rounds: Setting
    params: Setting
    columns: Ints
    errors: list[Floats]
    importance: DatedImportance | QuantileImportance | None = None

    def estimator(self) -> Any:
        """A copy with the setting and the rounds that were chosen."""
        return configured(self.template, self.rounds)


@dataclass(frozen=True)
class Search:
    """What there is to choose from, and how to judge it: `walk_forward`'s arguments, checked."""

    settings: list[Setting]
    estimators: list[Any]
    levels: Floats | None
    n_folds: int
    validation_dates: int | None
    test_dates: int
    repeats: int
    groups: list[Ints]
    names: list[Any]
    n_top: int | None
    seed: int

    def decide(self, rows: Rows, train: Ints) -> Decision:
        """Everything that a fold decides. All it looks at is its own training rows."""
        rounds = [forecasters.rounds_parameter(each) for each in self.estimators]
        has_choice = len(self.settings) > 1 or any(rounds)
        inner = self._inner(rows.take(train)) if has_choice or self.repeats else []
        best, stop, errors = 0, {}, []
        if has_choice:
            errors = [self._errors(each, inner) for each in self.estimators]
            best, n_rounds, _ = least_mean_error(errors)
            stop = {name: n_rounds} if (name := rounds[best]) else {}
        columns = np.arange(rows.X.shape[1])
        decision = Decision(
            self.estimators[best], stop, self.settings[best] | stop, columns, errors
        )
        if not self.repeats:
            return decision
        importance = self._importance(decision.estimator(), *inner[-1])
        if self.n_top:
            columns = self._top_columns(importance[0], _shuffled(rows.X[train], inner[-1][1]))
        return decision._replace(columns=columns, importance=importance)

    def _inner(self, past: Rows) -> list[tuple[Rows, Rows]]:
        """The training and validation rows of each inner fold."""
        room = max(1, len(np.unique(past.step)) // (self.n_folds + 1))
        length = self.validation_dates or min(self.test_dates, room)
        folds = inner_folds(past.step, length, n_folds=self.n_folds, available_at=past.known)
        return [(past.take(train), past.take(test)) for train, test in folds]

    def _errors(self, estimator: Any, inner: list[tuple[Rows, Rows]]) -> Floats:
        """One setting's loss on each inner window after each round: (folds, rounds)."""
        table = []
        for train, window in inner:
            model = forecasters.fitted(estimator, train.X, train.y, self.levels)
            if forecasters.rounds_parameter(estimator):
                stages = forecasters.stages(model, window.X)
            else:
                stages = iter([forecasters.forecast(model, window.X, self.levels)])
            table.append([self._loss(window.y, stage) for stage in stages])
        stopped = min(map(len, table))  # a booster may end early once it fits perfectly
        return np.array([errors[:stopped] for errors in table])

    def _loss(self, y: Floats, predicted: Floats) -> float:
        if self.levels is None:
            return mean_squared_error(y, predicted)
        return pinball_loss(y, inputs.floats(predicted, "the result of predict"), self.levels)

    def _importance(
        self, estimator: Any, train: Rows, window: Rows
    ) -> DatedImportance | QuantileImportance:
        model = forecasters.fitted(estimator, train.X, train.y, self.levels)

        def predict(X: Floats) -> Floats:
            return forecasters.forecast(model, X, self.levels)

        X, y, step, _ = window
        how: Any = {"groups": self.groups, "n_repeats": self.repeats, "random_state": self.seed}
        if self.levels is None:
            return importance_by_date(predict, X, y, step, **how)._replace(names=self.names)
        importance = quantile_importance(predict, X, y, step, self.levels, **how)
        return importance._replace(names=self.names)

    def _top_columns(self, rise: Floats, shuffled: Bools) -> Ints:
        """The columns of the best groups, and those that had no chance to show their worth."""
        ranked = [self.groups[at] for at in top_k(rise, len(rise))]
        best = [group for group in ranked if shuffled[group].any()][: self.n_top]
        return np.unique(np.concatenate(best + [group[~shuffled[group]] for group in ranked]))


def _shuffled(past: Floats, window: Rows) -> Bools:
    """For each column, whether shuffling the window within its dates really changes it."""
    scale = arithmetic.unit(np.abs(past).max(axis=0))
    _, date, size = np.unique(window.step, return_inverse=True, return_counts=True)
    within = [np.var(x - (np.bincount(date, x) / size)[date]) for x in (window.X / scale).T]
    constant = past.min(axis=0) == past.max(axis=0)
    result: Bools = constant | (np.array(within) >= SHUFFLED * np.var(past / scale, axis=0))
    return result
