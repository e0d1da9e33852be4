"""Read quantile-forest's regressors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import quantile_forest

from qrf_conformance.auditing.bundle import (
    LEVELS,
    Answers,
    Bundle,
    Ensemble,
    Live,
    StoredMembers,
)
from qrf_conformance.core.tables import Sparse, Table
from qrf_conformance.core.trees import FittedTree, assert_structure
from qrf_conformance.judges.criteria import monotone_bounds
from qrf_conformance.libraries.common.parameters import changed_parameters
from qrf_conformance.libraries.common.reading import Refused, unfitted
from qrf_conformance.libraries.common.training import Training
from qrf_conformance.libraries.sklearn import exact, reading

PARAMETERS = replace(
    reading.PARAMETERS,
    judged=f"{reading.PARAMETERS.judged} max_samples_leaf",
    inert=f"{reading.PARAMETERS.inert} default_quantiles",
)
DENSE_ENTRIES = 1 << 20


def ensemble(model: Any) -> Ensemble:
    if not hasattr(model, "forest_"):
        raise unfitted(model)
    forest = exact.ensemble(model)
    return replace(
        forest,
        takes_missing=False,
        library=f"quantile-forest {quantile_forest.__version__} {type(model).__name__}",
        profile=replace(
            forest.profile, members="in_bag", combine="pooled", method="linear", mean="members"
        ),
    )


def _clipped(tree: FittedTree, members: StoredMembers, signs: Sequence[int]) -> StoredMembers:
    """A constrained cut keeps its sides' members apart, at the mean of the two sides' means."""
    nodes = assert_structure([tree], len(signs))
    sums = np.array([np.bincount(members.node, w, len(tree.left)) for w in (members.value, None)])
    for cut in reversed(nodes.branches):
        sums[:, cut] = sums[:, nodes.left[cut]] + sums[:, nodes.right[cut]]
    bounds = monotone_bounds(nodes, np.array(signs), sums[0] / sums[1], clip_first=False)
    return members._replace(read_as=members.value.clip(*bounds[:, members.node]))


def bundle(model: Any, ensemble: Ensemble, training: Training) -> Bundle:
    forest = exact.forest(model, ensemble, training)
    order, targets = model.sorter_[:, 0], np.asarray(model.forest_.y_train)[0]
    if not np.array_equal(training.y[order], targets):
        raise Refused("y is not what the model was fitted on, or its rows are in another order")

    members = []
    for slots in np.asarray(model.forest_.y_train_leaves)[:, :, 0]:
        node, slot = np.nonzero(slots)
        rank = slots[node, slot] - 1  # 0 marks an empty slot
        members.append(StoredMembers(node, targets[rank], row=order[rank]))
    if any(signs := forest.settings.monotone):
        members = [
            _clipped(tree, own, signs) for tree, own in zip(forest.trees, members, strict=True)
        ]
    limit = model.max_samples_leaf
    if isinstance(limit, float):
        limit = int(np.ceil(limit * len(order)))

    def predict(rows: Table, levels: Any, **options: Any) -> Any:
        """It fits on a sparse matrix, but may fail to predict from one."""
        if not isinstance(rows, Sparse):
            return model.predict(rows, levels, **options)
        step, parts = DENSE_ENTRIES // rows.shape[1] + 1, []
        for part in (slice(first, first + step) for first in range(0, len(rows), step)):
            own = (
                options | {"indices": options["indices"][part]} if "indices" in options else options
            )
            parts.append(predict(training.as_given(rows[part]).toarray(), levels, **own))
        return np.concatenate(parts)

    def answer(queries: Table, sample: int) -> Answers:
        levels, rows, out_of_bag = list(LEVELS), training.table[:sample], None
        if model.bootstrap:
            out_of_bag = predict(rows, levels, oob_score=True, indices=np.arange(len(rows)))
        # The weighted route passes over all training rows for each query; keep that for a sample.
        means = predict(queries, "mean", weighted_quantile=False)
        return replace(
            exact.forest_answers(model, training.as_given(queries), means),
            quantiles=predict(queries[:sample], levels),
            out_of_bag_quantiles=out_of_bag,
        )

    found = replace(
        forest,
        settings=replace(forest.settings, max_members=limit),
        model=cast(Live, forest.model)._replace(answer=answer),
        members=members,
    )
    return PARAMETERS.account(found, changed_parameters(model))
