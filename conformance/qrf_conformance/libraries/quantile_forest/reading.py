"""quantile-forest: scikit-learn's forest, with members stored in the leaves."""

from dataclasses import replace
from typing import Any

import numpy as np
import quantile_forest

from qrf_conformance.auditing.bundle import (
    LEVELS,
    Answers,
    Bundle,
    Live,
    StoredMembers,
    exclusions,
)
from qrf_conformance.core.arrays import Floats
from qrf_conformance.libraries.common.training import MONOTONE, Training, unfitted
from qrf_conformance.libraries.quantile_forest import PROFILES
from qrf_conformance.libraries.sklearn.reading import forest, forest_answers


def read(model: Any, training: Training) -> Bundle:
    if not hasattr(model, "forest_"):
        raise unfitted(model)
    training.match(model.n_features_in_, getattr(model, "feature_names_in_", None))
    bundle = forest(model, training)
    order, targets = model.sorter_[:, 0], np.asarray(model.forest_.y_train)[0]
    if not np.array_equal(training.y[order], targets):
        raise ValueError("y is not what the model was fitted on, or its rows are in another order")

    members = []
    for slots in np.asarray(model.forest_.y_train_leaves)[:, :, 0]:
        node, slot = np.nonzero(slots)
        rank = slots[node, slot] - 1  # 0 marks an empty slot
        members.append(StoredMembers(node, targets[rank], row=order[rank]))
    limit = model.max_samples_leaf
    if isinstance(limit, float):
        limit = int(np.ceil(limit * len(order)))

    def answer(queries: Floats, sample: int) -> Answers:
        levels, rows = list(LEVELS), training.X[:sample]
        out_of_bag = None
        if model.bootstrap:
            indices = np.arange(len(rows))
            out_of_bag = model.predict(rows, levels, oob_score=True, indices=indices)
        # The weighted route passes over all training rows for each query; keep that for a sample.
        means = model.predict(queries, "mean", weighted_quantile=False)
        return replace(
            forest_answers(model, queries, means),
            quantiles=model.predict(queries[:sample], levels),
            out_of_bag_quantiles=out_of_bag,
        )

    assert isinstance(bundle.model, Live)
    clipped = "means", "quantiles", "out-of-bag quantiles"
    return replace(
        bundle,
        library=f"quantile-forest {quantile_forest.__version__} {type(model).__name__}",
        profile=replace(PROFILES["quantile-forest"], sample_weight=bundle.profile.sample_weight),
        settings=replace(bundle.settings, max_members=limit),
        model=bundle.model._replace(answer=answer),
        members=members,
        not_checked={**bundle.not_checked}
        | exclusions((model.monotonic_cst is not None, clipped, MONOTONE)),
    )
