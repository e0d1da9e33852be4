"""Ask a live XGBoost model: for its leaves, predictions and importance, and for its bins."""

from functools import cached_property
from typing import Any

import numpy as np
import xgboost

from qrf_conformance.auditing.bundle import Answers, Ensemble
from qrf_conformance.core.arrays import Floats, Indices, reals
from qrf_conformance.core.tables import Table
from qrf_conformance.libraries.common.reading import shares, some_rounds
from qrf_conformance.libraries.common.training import Features, Training
from qrf_conformance.libraries.xgboost.parameters import Config
from qrf_conformance.libraries.xgboost.stored import Stored, apart

IMPORTANCE = {"total_gain": "penalised", "gain": "mean_gain", "weight": "cuts"}
# The approximate method makes its bins from the rows of the first round, as these weight them.
WEIGHTING = "tree_method subsample seed seed_per_iteration booster skip_drop scale_pos_weight"


class Asked:
    def __init__(self, stored: Stored, ensemble: Ensemble, training: Training) -> None:
        self.stored, self.ensemble, self.training = stored, ensemble, training
        self._last: tuple[int, list[Indices]] = -1, []

    def matrix(self, rows: Table, kind: Any = xgboost.DMatrix, **options: Any) -> Any:
        """Rows of codes in XGBoost's own form."""
        missing, cut = self.ensemble.profile.missing_value, set(self.ensemble.categorical)
        if cut:
            types = ["c" if at in cut else "q" for at in range(rows.shape[1])]
            options |= {"feature_types": types, "enable_categorical": True}
        data = Features(None, rows, {}).as_given(rows)
        return kind(data, missing=np.nan if missing is None else missing, **options)

    def _leaves(self, booster: Any, matrix: Any, first: int) -> list[Indices]:
        leaves = booster.predict(matrix, pred_leaf=True, validate_features=False)
        columns = leaves.reshape(matrix.num_row(), -1).T.astype(np.intp)
        return [
            kept.searchsorted(column) if kept[-1] >= len(kept) else column
            for kept, column in zip(self.stored.kept[first:], columns, strict=False)
        ]

    def route(self, tree: int, rows: Table) -> Indices:
        at, place = divmod(tree, self.stored.width)
        matrix = self.matrix(rows, nthread=1)
        return self._leaves(self.stored.booster[at], matrix, tree - place)[place]

    @cached_property
    def _training_matrix(self) -> Any:
        return self.matrix(self.training.table)

    def training_leaves(self, at: int) -> list[Indices]:
        """Each training row's leaf in each tree of a round."""
        if self._last[0] != at:
            first = at * self.stored.width
            self._last = at, self._leaves(self.stored.booster[at], self._training_matrix, first)
        return self._last[1]

    def answer(self, queries: Table, sample: int) -> Answers:
        booster, wrapper, width = self.stored.booster, self.stored.wrapper, self.stored.width
        matrix = self.matrix(queries)

        def predict(rounds: int = 0) -> Any:
            return booster.predict(matrix, validate_features=False, iteration_range=(0, rounds))

        reported = self.importances()
        return Answers(
            leaves=self._leaves(booster, matrix, 0),
            predictions=predict()
            if wrapper is None
            else wrapper.predict(self.training.as_given(queries), validate_features=False),
            staged={at * width: predict(at) for at in some_rounds(booster.num_boosted_rounds())},
            importances={ours: reported[kind] for kind, ours in IMPORTANCE.items()},
        )

    def importances(self) -> dict[str, Floats]:
        """Each kind, as shares. An estimator answers for the kind that it is set to."""
        booster, wrapper, found = self.stored.booster, self.stored.wrapper, {}
        names = booster.feature_names or [f"f{at}" for at in range(self.stored.n_features)]
        for kind in (*IMPORTANCE, "cover", "total_cover"):
            scores = booster.get_score(importance_type=kind)
            found[kind] = shares([scores.get(name, 0.0) for name in names])
        if wrapper is not None:
            found[wrapper.importance_type or "gain"] = reals(wrapper.feature_importances_)
        return found

    def bin_edges(self, given: Config, quantised: bool) -> list[Floats]:
        """The bins of a QuantileDMatrix, or those that a first round makes for a DMatrix."""
        data, options = self.training, {"max_bin": given.whole("max_bin")}
        weight = data.weight if data.weighted else None
        if quantised:
            matrix = self.matrix(data.table, xgboost.QuantileDMatrix, weight=weight, **options)
        else:
            matrix = self.matrix(data.table, label=data.y == 1, weight=weight)
            names = WEIGHTING.split() if given.approximate else ()
            kept = {name: given.text[name] for name in names if name in given.text}
            apart(lambda: xgboost.train(options | kept | {"max_depth": 1}, matrix, 1))
        ends, edges = matrix.get_quantile_cut()
        return np.split(reals(edges), ends[1:-1].astype(np.intp))
