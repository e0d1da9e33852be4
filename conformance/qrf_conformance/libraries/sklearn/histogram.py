"""scikit-learn's HistGradientBoostingRegressor."""

import copy
import math
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import sklearn

from qrf_conformance.auditing.bundle import (
    BINS,
    LIMITS,
    SEARCH,
    TARGETS,
    Bundle,
    Ensemble,
    Live,
    Settings,
    reasons,
)
from qrf_conformance.core.arrays import Indices
from qrf_conformance.judges.criteria import Gains
from qrf_conformance.judges.losses import Loss, Poisson, Tweedie
from qrf_conformance.libraries.common.reading import flat_tree, set_bits
from qrf_conformance.libraries.common.training import Training
from qrf_conformance.libraries.sklearn import PROFILES
from qrf_conformance.libraries.sklearn.exact import (
    WARM,
    boosted_answers,
    monotone_signs,
    training_rows,
)
from qrf_conformance.libraries.sklearn.rules import LinearScore, Percentile, category_search
from qrf_ref.support.frames import is_missing

LINKS = {"IdentityLink": "identity", "LogLink": "log", "LogitLink": "logit"}
LEAST_WEIGHT = 1e-3  # on each side of a cut. It is excused unless it forbids nearly all of them.
BINNED_ROWS = 200_000  # beyond this, the bins come from a sample


def _order(model: Any) -> Indices:
    """The user's feature at each of the model's own places: it puts categories first."""
    categorical = np.zeros(model.n_features_in_, bool) | (
        model.is_categorical_ is not None and model.is_categorical_
    )
    return np.argsort(~categorical, kind="stable")


def ensemble(model: Any) -> Ensemble:
    order, trees, labels = _order(model), [], {}
    for (predictor,) in model._predictors:
        nodes, sets = predictor.nodes, predictor.raw_left_cat_bitsets
        cuts = np.flatnonzero(nodes["is_categorical"] & (nodes["is_leaf"] == 0))
        categories = {int(at): set_bits(sets[nodes["bitset_idx"][at]]) for at in cuts}
        rest = (
            nodes[key] for key in ("num_threshold", "left", "right", "value", "missing_go_to_left")
        )
        threshold, left, right, value, missing = rest
        trees.append(
            flat_tree(
                nodes["is_leaf"],
                order[nodes["feature_idx"]],
                threshold,
                left,
                right,
                value,
                missing,
                categories,
            )
        )
    if model.is_categorical_ is not None:
        known = model._preprocessor.named_transformers_["encoder"].categories_
        for feature, values in zip(order.tolist(), known, strict=False):
            labels[feature] = [each for each in values.tolist() if not is_missing(each)]
    return Ensemble(
        library=f"scikit-learn {sklearn.__version__} {type(model).__name__}",
        profile=replace(PROFILES["sklearn-hist"], unseen_missing="larger_side"),
        kind="booster",
        trees=trees,
        n_features=model.n_features_in_,
        base=float(np.ravel(model._baseline_prediction)[0]),
        link=LINKS[type(model._loss.link).__name__],
        takes_missing=True,
        columns=getattr(model, "feature_names_in_", None),
        categorical=list(labels),
        labels=labels,
        node_counts=[each.nodes["count"].astype(float) for (each,) in model._predictors],
    )


def _interactions(given: Any, n_features: int) -> list[list[int]]:
    if isinstance(given, str):
        return list(map(list, combinations(range(n_features), 2 if given == "pairwise" else 1)))
    groups = [list(group) for group in given or ()]
    return [*groups, sorted(set(range(n_features)).difference(*groups))] if groups else []


def bundle(model: Any, ensemble: Ensemble, training: Training) -> Bundle:
    order, n_rows, bags = _order(model), len(training.y), None
    fitted_rows, weighted = int(model._predictors[0][0].nodes["count"][0]), training.weighted
    even_bins = bool(training.weight.all())
    held_out = model.do_early_stopping_ and model.validation_fraction is not None
    if held_out and fitted_rows < n_rows:  # else X_val was given
        kept = np.isin(
            np.arange(n_rows), training_rows(n_rows, model.validation_fraction, model._random_seed)
        )
        bags = np.broadcast_to(kept, (len(ensemble.trees), n_rows))
        training = replace(training, weight=training.weight * kept)
    else:
        training.match_rows(fitted_rows)

    def route(at: int, X: Any) -> Any:
        # There is no apply, so predict with each node's number in place of its value.
        numbered = copy.copy(model._predictors[at][0])
        numbered.nodes = numbered.nodes.copy()
        numbered.nodes["value"] = np.arange(len(numbered.nodes))
        return numbered.predict(X[:, order], *model._bin_mapper.make_known_categories_bitsets(), 1)

    percentile = partial(Percentile, interpolates=not weighted, start_interpolates=not weighted)
    loss = {
        "squared_error": Loss(),
        "absolute_error": percentile(factor=2.0),
        "quantile": percentile(model.quantile or 0.5),
        "poisson": Poisson(),
        "gamma": Tweedie(2.0),
    }.get(model.loss)
    signs = monotone_signs(model)
    shrunk = any(signs) or model.l2_regularization
    # A tree that finds no cut adds nothing, unless the loss then refits its one leaf.
    refits = loss is not None and loss.refits
    idle = [not refits and tree.value.tolist() == [0] for tree in ensemble.trees]
    return training.bundle(
        ensemble,
        settings=Settings(
            max_depth=model.max_depth,
            max_leaves=model.max_leaf_nodes,
            min_samples_leaf=model.min_samples_leaf,
            min_weight=LEAST_WEIGHT if training.weight.sum() > 10 * LEAST_WEIGHT else 0.0,
            max_features=math.ceil(model.max_features * ensemble.n_features),
            learning_rate=np.where(idle, 0.0, model.learning_rate),
            l2_regularization=model.l2_regularization,
            n_trees=model.max_iter,
            stops_early=bool(model.do_early_stopping_),
            max_bins=model.max_bins,
            exact_bins=model.max_bins if fitted_rows <= BINNED_ROWS else None,
            even_bins=even_bins,
            monotone=signs,
            interactions=_interactions(model.interaction_cst, ensemble.n_features),
            loss=loss or Loss(),
            criterion=partial(LinearScore, monotone=signs) if shrunk else Gains,
            category_search=category_search,
        ),
        model=Live(
            lambda queries, sample: boosted_answers(model, training.as_given(queries)), route
        ),
        bags=bags,
        bags_replayed=True,
        bin_edges=[
            np.asarray(model._bin_mapper.bin_thresholds_[at], float) for at in order.argsort()
        ],
        not_checked=reasons((loss is None, [TARGETS], "the loss is your own")),
        assumed=reasons((model.warm_start, [LIMITS, TARGETS, SEARCH, BINS], WARM)),
    )
