"""Shapley values, and the rows that they explain, in the forms that users have them."""

from typing import Any

import numpy as np

from qrf_conformance.auditing.bundle import Ensemble
from qrf_conformance.auditing.report import Report
from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.tables import Sparse
from qrf_conformance.explanations.question import Question
from qrf_conformance.explanations.stages import judge_explanation
from qrf_conformance.libraries.common.training import read_features
from qrf_ref.support import inputs


def explanation_report(model: Ensemble, X: Any, values: Any, background: Any) -> Report:
    """Read the user's arguments, and judge them."""
    rows = _rows(X, "X", model)
    if background is not None:
        inputs.same_columns(background, inputs.column_names(X), "background")
        background = _rows(background, "background", model)
    names = inputs.column_names(X) or ([] if model.columns is None else list(model.columns))
    return judge_explanation(Question(model, rows, background), *_values(values, rows, names))


def _rows(given: Any, name: str, model: Ensemble) -> Floats:
    """A dense table, in which labels have become codes. A vector may be a single row."""
    if not np.iterable(given) and not hasattr(given, "shape"):
        raise TypeError(f"{name} must be an array or a frame, not a {type(given).__name__}")
    shape = given.shape if hasattr(given, "shape") else np.array(given, dtype=object).shape
    if model.n_features > 1 and len(shape) == 1:
        given = given.to_frame().T if hasattr(given, "to_frame") else [list(given)]
    try:
        table = read_features(given, model).table
    except ValueError as error:
        raise ValueError(name + str(error).removeprefix("X")) from None
    if isinstance(table, Sparse):
        stored, table = table, np.full(table.shape, table.absent)
        table[stored.row, stored.feature] = stored.value
    if not model.takes_missing and np.isnan(table).any():
        raise ValueError(f"{name} holds NaN, but the model takes no missing values")
    return table


def _values(given: Any, X: Floats, features: list[Any]) -> tuple[Floats, Floats | None]:
    """The values as (rows, features), and each row's base value if they came with one."""
    base, labels = getattr(given, "base_values", None), inputs.column_names(given)
    if hasattr(given, "base_values"):  # shap's Explanation
        given, labels = given.values, given.feature_names
    n_rows, n_features = X.shape
    try:
        if np.iscomplexobj(given := given.toarray() if hasattr(given, "toarray") else given):
            raise TypeError("it holds complex ones")
        values = np.asarray(given, np.float64)
        base = None if base is None else np.asarray(base, np.float64).ravel()
    except (TypeError, ValueError) as error:
        raise ValueError(f"values must be a table of numbers: {error}") from None
    # An axis of length one, such as that of a single output, says nothing.
    width = values.size // n_rows
    if width - n_features not in (0, 1) or values.squeeze().shape != tuple(
        each for each in (n_rows, width) if each != 1
    ):
        raise ValueError(
            f"values must have the shape of X, {X.shape}, or a last column more for the bias, "
            f"not {values.shape}"
        )
    values = values.reshape(n_rows, width)
    place = {label: at for at, label in enumerate([] if labels is None else labels)}
    if len(place) == width and len(set(features) & set(place)) == n_features:
        order = [place.pop(feature) for feature in features]
        values = values[:, [*order, *place.values()]]
    if base is not None and len(base) not in (1, n_rows):
        raise ValueError(f"values has {len(base)} base values, but X has {n_rows} rows")
    base = values[:, -1] if width > n_features else base
    return values[:, :n_features], None if base is None else np.broadcast_to(base, n_rows)
