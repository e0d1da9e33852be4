"""The user's data, checked against the model, as a table of numbers and back again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from qrf_conformance.auditing.bundle import Bundle, Ensemble, NotCovered
from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.tables import Sparse, Table
from qrf_conformance.libraries.common.reading import LARGEST, SEVERAL_OUTPUTS, Refused
from qrf_ref.support import inputs


@dataclass(frozen=True)
class Features:
    """A user's X. In `table`, each label has become its code."""

    given: Any
    table: Table
    labels: Mapping[int, Sequence[Any]]

    def as_given(self, rows: Table) -> Any:
        """Rows of codes, in a form that the model takes in the same way as the user's X."""
        if isinstance(rows, Sparse):
            arrays = rows.value, rows.feature.astype(np.int32), rows.starts.astype(np.int32)
            return import_module("scipy.sparse").csr_matrix(arrays, rows.shape)
        if not self.labels:
            return rows
        columns: list[Any] = list(rows.T)
        codes = {at: np.nan_to_num(rows[:, at], nan=-1).astype(np.intp) for at in self.labels}
        for at, labels in self.labels.items():
            columns[at] = np.array([*labels, np.nan], dtype=object)[codes[at]]
        if not hasattr(self.given, "iloc"):
            return np.column_stack(columns).astype(
                object if self.given.dtype.kind in "OUS" else float
            )
        pandas = import_module("pandas")
        for at, labels in self.labels.items():
            if (kind := self.given.dtypes.iloc[at]) == "category":
                known = kind.categories  # XGBoost insists on the width of their integers too
                same = known if known.tolist() == list(labels) else list(labels)
                columns[at] = pandas.Categorical.from_codes(codes[at], same, kind.ordered)
        return (
            pandas.DataFrame(dict(enumerate(columns)))
            .infer_objects()
            .set_axis(self.given.columns, axis=1)
        )


@dataclass(frozen=True)
class Training(Features):
    """The data that the user says the model was fitted on."""

    y: Floats
    weight: Floats
    weighted: bool  # whether weights were given at all
    offset: Floats | None

    def match_rows(self, fitted: int) -> None:
        if fitted != len(self.y):
            raise Refused(f"X has {len(self.y)} rows, but the model was fitted on {fitted}")

    def bundle(self, ensemble: Ensemble, **fields: Any) -> Bundle:
        """The model with this data, and whatever else its library's home knows."""
        data: dict[str, Any] = {
            "X": self.table,
            "y": self.y,
            "sample_weight": self.weight,
            "offset": self.offset,
        }
        return Bundle(**vars(replace(ensemble, labels=self.labels)) | data | fields)


def read_features(X: Any, model: Ensemble) -> Features:
    """Arrays, frames or a sparse matrix. Labels take the model's codes, or else the frame's."""
    columns = inputs.column_names(X)
    kinds = [str(kind).lower() for kind in getattr(X, "dtypes", ())] if columns else []
    coded = [at for at, kind in enumerate(kinds) if kind.startswith(("categor", "enum"))]
    if (coded or model.labels) and hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if not hasattr(X, "shape"):
        X = np.array(X, dtype=object)
    if len(X.shape) == 1 and model.n_features == 1:
        X = X.to_frame() if hasattr(X, "to_frame") else X[:, None]
    if len(X.shape) != 2 or not X.shape[0]:
        raise ValueError(f"X must have shape (rows, features), not {X.shape}")
    if X.shape[1] != model.n_features:
        raise ValueError(
            f"X has {X.shape[1]} features, but the model was fitted on {model.n_features}"
        )
    if columns is not None and model.columns is not None:
        # LightGBM writes a space in a name as an underscore.
        ours, theirs = (
            [str(name).replace(" ", "_") for name in each] for each in (columns, model.columns)
        )
        if ours != theirs and sorted(ours) == sorted(theirs):
            raise ValueError(f"X has the columns {ours}, but the model was fitted on {theirs}")
    if hasattr(X, "tocsr"):
        stored = X.tocsr(copy=True)
        stored.sum_duplicates()
        row = np.arange(X.shape[0]).repeat(np.diff(stored.indptr))
        entries = row, stored.indices.astype(np.intp), _numbers(stored.data)
        return Features(X, Sparse(X.shape, *entries, model.absent), {})
    labels = {
        at: list(X.dtypes.iloc[at].categories) for at in coded if model.codes_categories
    } | dict(model.labels)
    labels |= zip(coded, model.category_lists, strict=False)
    if not hasattr(X, "iloc") and not labels:
        return Features(X, np.ascontiguousarray(_numbers(X)), labels)
    table = np.empty(X.shape)
    for at in range(X.shape[1]):
        column = X.iloc[:, at] if hasattr(X, "iloc") else X[:, at]
        if at in labels:
            codes = {label: float(code) for code, label in enumerate(labels[at])}
            table[:, at] = [codes.get(label, np.nan) for label in column.tolist()]
        else:
            table[:, at] = _numbers(column)
    return Features(X, table, labels)


def _numbers(values: Any) -> Floats:
    """Infinity goes the way of the largest number."""
    try:
        if hasattr(values, "iloc"):
            values = values.to_numpy(dtype=np.float64, na_value=np.nan)
        return np.asarray(
            np.asarray(values).astype(np.float64, casting="unsafe").clip(-LARGEST, LARGEST)
        )
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"X must hold numbers, or the categories that the model knows: {error}"
        ) from None


def read_training(features: Features, y: Any, sample_weight: Any, offset: Any) -> Training:
    n_rows, targets = len(features.table), inputs.floats(y, "y")
    if targets.ndim == 2 and len(targets) == n_rows and targets.shape[1] > 1:
        raise NotCovered(SEVERAL_OUTPUTS)
    if offset is not None:
        offset = inputs.vector(
            np.full(n_rows, offset) if np.isscalar(offset) else offset, "offset", n_rows
        )
    return Training(
        **vars(features),
        y=inputs.vector(targets, "y", n_rows),
        weight=inputs.sample_weight(sample_weight, n_rows),
        weighted=sample_weight is not None,
        offset=offset,
    )
