"""How an XGBoost model was fitted, as a bundle."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qrf_conformance.auditing.bundle import (
    BINS,
    LIMITS,
    OUTPUTS,
    ROWS,
    SEARCH,
    TARGETS,
    Bundle,
    Ensemble,
    Live,
    Settings,
    reasons,
)
from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.core.tables import Sparse, Table, values_at
from qrf_conformance.judges.losses import Loss, nearest
from qrf_conformance.libraries.common.training import Training
from qrf_conformance.libraries.xgboost import draws, rules
from qrf_conformance.libraries.xgboost.asking import Asked
from qrf_conformance.libraries.xgboost.origin import LOADED, UPDATERS, Origin
from qrf_conformance.libraries.xgboost.parameters import PARAMETERS
from qrf_conformance.libraries.xgboost.records import Records
from qrf_conformance.libraries.xgboost.replay import Replay
from qrf_conformance.libraries.xgboost.stored import RELEASE, Stored

OTHER_ROWS = (
    "the rows that were sampled could not be drawn again: give the X, y, sample_weight and offset "
    "that it was fitted on, or refit in one call on the CPU, with uniform sampling or none"
)
OTHER_START = (
    "the first tree did not start from base_score with these targets: if the model was fitted with "
    "a base_margin, give it as offset="
)
OTHER_BINS = "the thresholds are not among the bins of this X: refit on a matrix without ref="
MOVING_BINS = "tree_method='approx' makes new bins in each round for this loss: refit with 'hist'"
OTHER_DROPS = "the trees that DART dropped could not be drawn again: refit in one call"
OTHER_FEATURES = "the features may have been drawn with weights: refit without feature_weights"
CUSTOM = "a Booster does not keep a custom objective: give it to an XGBRegressor"
MARKER = "a model does not record which number was missing: if it was {:g}, put NaN in its place"
MARKERS = (-99, -999, -9999, -99999, -999999)


@np.errstate(all="ignore")
def bundle(stored: Stored, ensemble: Ensemble, training: Training) -> Bundle:
    training = replace(training, weight=reals(training.weight.astype(np.float32)))
    asked, records = Asked(stored, ensemble, training), Records(stored)
    origin = Origin(stored, records)
    given, y = origin.given, reals(training.y.astype(np.float32))
    loss, custom = _loss(origin, training)
    start = ensemble.base if training.offset is None else training.offset
    replay = Replay(asked, given, loss or Loss(), y, training.weight, start)

    def judge_records() -> str:
        if given.text["updater"] in UPDATERS and origin.rates_in_leaves:
            records.assert_leaves()
        records.assert_cover(asked.importances())
        return ""

    found = training.bundle(
        ensemble,
        profile=replace(
            ensemble.profile,
            threshold="midpoint" if given.exact else "bin_edge",
            min_gain="prunes" if given.exact else "stops",
            order="best_first" if given.text["grow_policy"] == "lossguide" else "by_depth",
        ),
        settings=_settings(origin, loss or Loss(), training.table, ensemble.profile),
        model=Live(asked.answer, asked.route),
        records=judge_records,
        start_given=bool(custom) or not stored.config["boost_from_average"],
        setting_error=origin.error,
        not_checked=origin.gaps
        | reasons(
            (loss is None, [TARGETS], custom or f"the audit does not know {stored.objective}"),
            (ensemble.unread, [OUTPUTS], ensemble.unread),
        ),
        assumed=reasons((custom, [TARGETS], custom)) | origin.assumed,
    )
    found = _with_rows(found, origin, replay)
    found = _with_features(found, origin, replay)
    found = found if given.exact else _with_bins(found, origin, asked)
    return PARAMETERS.account(_with_start(found, origin, replay), origin.changed)


def _noted(found: Bundle, field: str, reason: str, *names: str) -> Bundle:
    noted: dict[str, Any] = {field: dict.fromkeys(names, reason) | getattr(found, field)}
    return replace(found, **noted)


def _loss(origin: Origin, training: Training) -> tuple[Loss | None, str]:
    """The loss, if it is known; and a doubt, if it is the user's own."""
    stored, own = origin.stored, getattr(origin.wrapper, "objective", None)
    if callable(own):
        loss = rules.Custom(objective=own, weights=training.weight if training.weighted else None)
        return loss, "a custom objective may have a state, or curvature that is not positive"
    means = {True, False} if origin.loaded else {RELEASE >= (3, 0)}
    known = rules.loss_of(stored.objective, origin.given.of_objective, training.weighted, means)
    # With a custom objective, XGBoost does not work out a start.
    if known and stored.config["boost_from_average"] and stored.config["base_score"] == 0.5:
        used = training.weight > 0
        starts = known.start(training.y[used], training.weight[used])
        if (origin.wrapper is None or origin.loaded) and abs(nearest(starts, 0.5) - 0.5) > 1e-6:
            return None, CUSTOM
    return known, ""


def _indicators(X: Table, profile: Profile, signs: Sequence[int]) -> list[int]:
    """The constrained features that have one value, beside missing ones."""
    columns = {
        at: np.asarray(profile.routing.read(values_at(X, np.arange(len(X)), at)))
        for at in np.flatnonzero(signs).tolist()
    }
    return [at for at, x in columns.items() if np.fmin.reduce(x) == np.fmax.reduce(x)]


def _settings(origin: Origin, loss: Loss, X: Table, profile: Profile) -> Settings:
    stored, given, penalties = origin.stored, origin.given, origin.penalties
    groups = given.listed("interaction_constraints")
    alone = set(range(stored.n_features)).difference(*groups) if groups else ()
    wrapper, bins = origin.wrapper, None if given.exact else given.whole("max_bin")
    few, most = given.whole("max_cat_to_onehot"), given.whole("max_cat_threshold")
    turned = _indicators(X, profile, penalties.monotone) if given.exact else []
    return Settings(
        max_depth=given.whole("max_depth") or None,
        max_leaves=None if given.exact else given.whole("max_leaves") or None,
        min_samples_leaf=penalties.min_weight,
        min_gain=given["gamma"],
        learning_rate=origin.rates * stored.tree_weights,
        l2_regularization=penalties.l2,
        n_trees=origin.n_trees,
        stops_early=wrapper is not None
        and bool(wrapper.early_stopping_rounds or wrapper.callbacks),
        trees_per_round=stored.width,
        max_bins=bins and bins + given.approximate,
        exact_bins=None if given.approximate else bins,
        even_bins=not given.approximate,
        monotone=penalties.monotone if any(penalties.monotone) else (),
        interactions=[
            *([at for at in group if at < stored.n_features] for group in groups),
            *([at] for at in alone),
        ],
        loss=loss,
        criterion=penalties.criterion(stored.weight[stored.nodes.roots].min(), turned),
        category_search=partial(rules.category_search, few, most, penalties),
    )


def _with_rows(found: Bundle, origin: Origin, replay: Replay) -> Bundle:
    if replay.drops and not replay.drops_proved:
        reason = LOADED if origin.loaded else OTHER_DROPS
        return _noted(found, "not_checked", reason, TARGETS, ROWS)
    found = replace(found, starts=replay.sums_before if replay.drops else None)
    if origin.given["subsample"] == 1:
        if origin.loaded and not replay.first_root_fits:
            return _noted(_noted(found, "not_checked", LOADED, ROWS), "assumed", LOADED, ROWS)
        return found
    if not replay.proved:
        return _noted(_noted(found, "not_checked", OTHER_ROWS, ROWS), "assumed", OTHER_ROWS, ROWS)
    if replay.proved < replay.n_rounds:
        found = _noted(found, "not_checked", OTHER_ROWS, "settings")
        found = replace(found, unproved={replay.proved * replay.width: OTHER_ROWS})
    return replace(found, bags=np.array(replay.bags), bags_replayed=True)


def _with_features(found: Bundle, origin: Origin, replay: Replay) -> Bundle:
    """Where the draws cannot be made again, each cut must be the best of some draw."""
    every, of_tree, of_level, of_node = draws.draw_sizes(origin.given, found.n_features)
    if of_node == every:
        return found
    seeds = [seed for drawn in replay.rounds for seed in drawn.feature_seeds]
    if (allowed := draws.features_drawn(origin.stored, origin.given, seeds)) is not None:
        return replace(found, allowed=allowed)
    scope: Any = "tree" if of_node == of_tree else "node" if of_level == every else "level"
    return replace(
        _noted(found, "assumed", OTHER_FEATURES, "feature draws"),
        settings=replace(found.settings, max_features=of_node),
        profile=replace(found.profile, feature_draws=scope),
    )


def _with_bins(found: Bundle, origin: Origin, asked: Asked) -> Bundle:
    """An estimator bins its own X. A Booster may have been given either kind of matrix, or bins."""
    given, nodes, loss = origin.given, origin.stored.nodes, found.settings.loss
    if given.approximate and origin.stored.objective != "reg:squarederror" and not loss.refits:
        return _noted(found, "not_checked", MOVING_BINS, BINS, SEARCH)
    cut = (nodes.left >= 0) & ~nodes.by_category
    used = np.unique(nodes.feature[cut] + 1j * nodes.threshold[cut])

    def strays(edges: list[Floats]) -> int:
        feature = np.arange(len(edges)).repeat(list(map(len, edges)))
        return int((~np.isin(used, feature + 1j * np.concatenate(edges))).sum())

    edges = asked.bin_edges(given, quantised=not given.approximate)
    certain = origin.wrapper is not None and not origin.loaded and not given.approximate
    if not certain and strays(edges):
        edges = min(edges, asked.bin_edges(given, quantised=False), key=strays)
    on_cpu = origin.stored.config.text["device"] == "cpu"
    if strays(edges) > min(1 + len(used) / 100, len(used) / 4) and not (certain and on_cpu):
        found = _noted(found, "not_checked", LOADED if origin.loaded else OTHER_BINS, BINS)
        return _noted(found, "assumed", found.not_checked[BINS], SEARCH)
    return replace(found, bin_edges=[each[1:-1] for each in edges])  # the ends only bound the bins


def _with_start(found: Bundle, origin: Origin, replay: Replay) -> Bundle:
    """A base_margin is not recorded, nor is a matrix's `missing`. The first root shows a margin."""
    values = found.X.value if isinstance(found.X, Sparse) else found.X
    if origin.wrapper is None or origin.loaded:
        least = np.fmin.reduce(values, axis=None, initial=0)
        if least in MARKERS and found.profile.missing_value is None:
            found = _noted(found, "assumed", MARKER.format(least), ROWS, LIMITS)
    if found.offset is not None or not replay.proved:
        return found
    loss, F, weight = replay.loss, reals(replay.start), replay.weight * replay.bags[0]
    descent = weight * loss.descent(replay.y, F)
    H = np.sum(weight * loss.curvature(replay.y, F))
    same_weight = replay.first_root_fits
    play = 1e-6 * (np.abs(descent).sum() + H * np.abs(F).max()) * np.array([-1, 1])
    low, high = origin.penalties.step(H, descent.sum() + play)
    recorded = origin.records.recorded[0]
    same_sum = abs(recorded - np.clip(recorded, low, high)) <= 1e-4 * abs(recorded) + play[1] / H
    other_rows = not same_weight and (loss == Loss() or loss.refits)
    return (
        found
        if other_rows or (same_weight and same_sum)
        else _noted(found, "assumed", OTHER_START, ROWS)
    )
