"""How a LightGBM model was fitted, as the settings and the inputs of a bundle."""

from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from qrf_conformance.auditing.batches import batches
from qrf_conformance.auditing.bundle import (
    BINS,
    SEARCH,
    TARGETS,
    Bundle,
    Settings,
    reasons,
)
from qrf_conformance.auditing.run import run_stages
from qrf_conformance.auditing.subject import Subject
from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.core.trees import FittedTree
from qrf_conformance.judges.criteria import Gains
from qrf_conformance.judges.losses import LINKS, Loss, nearest
from qrf_conformance.libraries.lightgbm.bins import Bins, exact_bins
from qrf_conformance.libraries.lightgbm.draws import drawn_count
from qrf_conformance.libraries.lightgbm.history import SIX_DIGITS, Bags, History, same
from qrf_conformance.libraries.lightgbm.parameters import NUMBERS, Config
from qrf_conformance.libraries.lightgbm.rules import Categories, Leaves
from qrf_conformance.libraries.lightgbm.text import numbers

NO_OFFSET = "the model was fitted from an init_score, which it does not keep: give it as offset="
MAYBE_OFFSET = (
    "the first tree does not follow from the data, and the model does not say whether it was "
    "fitted from an init_score: if it was, give that as offset="
)
OTHER_ROWS = (
    "the rows that a round sampled could not be drawn again: give X in the order of the fit, "
    "or refit with the same sampling in every round"
)
OTHER_FEATURES = (
    "the features that a tree drew could not be drawn again: refit with feature_fraction or "
    "feature_fraction_bynode alone, and no parameter reset on the way"
)
OTHER_DROPS = (
    "the trees that DART dropped could not be drawn again: refit in one call, with no reset"
)
FOREIGN_BINS = (
    "the model's bins came from other rows than X: audit a Booster that still has its Dataset "
    "(keep_training_booster=True), or refit on a Dataset of these rows alone"
)


def gaps(bundle: Bundle, *rules: Any, field: str = "not_checked") -> Bundle:
    """The bundle with more of its `not_checked` or `assumed`."""
    changes: dict[str, Any] = {field: reasons(*rules) | dict(getattr(bundle, field))}
    return replace(bundle, **changes)


def settings_of(config: Config, bins: Bins, loss: Loss, X: Any) -> Settings:
    binned = {at: bins.mappers[at].bounds for at in bins.categorical if at in bins.mappers}
    categories, signs = Categories(config, binned), [*chain(*config.lists("monotone_constraints"))]
    penalties = (config[name] > 0 for name in ("lambda_l1", "max_delta_step", "path_smooth"))
    plain = not (binned or any(signs) or any(penalties))
    limits = [*chain(*config.lists("max_bin_by_feature"))]
    sampled = min(len(X), config["bin_construct_sample_cnt"])
    return Settings(
        max_depth=config.whole("max_depth") if config["max_depth"] > 0 else None,
        max_leaves=config.whole("num_leaves"),
        min_samples_leaf=max(config["min_data_in_leaf"], 2 * (config["path_smooth"] > 0)),
        # LightGBM adds and takes 1e-15 from its sums, so a side just at the floor may miss it.
        min_weight=float(np.nextafter(config["min_sum_hessian_in_leaf"], np.inf)),
        min_gain=config["min_gain_to_split"],
        l2_regularization=config["lambda_l2"],
        max_bins=max(limits, default=config.whole("max_bin")),
        exact_bins=None if bins.borrowed else exact_bins(X, config),
        even_bins=not (limits or bins.borrowed)
        and sampled >= max(2000, 200 * config["min_data_in_bin"]),
        monotone=signs if any(signs) else (),
        interactions=config.lists("interaction_constraints"),
        loss=loss,
        criterion=Gains if plain else partial(Leaves, categories=categories, monotone=signs),
        category_search=categories,
    )


def with_bins(bundle: Bundle, bins: Bins) -> Bundle:
    bundle = replace(bundle, bin_edges=bins.edges, categorical=bins.categorical)
    return gaps(
        bundle,
        (bins.foreign, [BINS], FOREIGN_BINS),
        (bins.foreign and bins.categorical, [SEARCH], FOREIGN_BINS),
    )


def with_features(bundle: Bundle, history: History, bins: Bins) -> Bundle:
    """Where a draw is not proved, a tree surely drew the features that it cuts."""
    config, among = history.config, int(bins.drawn_from.sum())
    per_tree = drawn_count(among, config["feature_fraction"])
    per_node = drawn_count(per_tree, config["feature_fraction_bynode"])
    allowed = np.broadcast_to(bins.drawn_from, history.used.shape)
    if per_tree < among:
        drawn, proved = history.features(bins.drawn_from)
        possible = history.used.sum(axis=1) <= per_tree
        allowed = np.where((~proved & possible)[:, None], history.used, drawn)
        whole = not (history.spare or history.scheduled or history.inherited)
        doubt = (not proved.all(), ["feature draws"], OTHER_FEATURES)
        bundle = gaps(bundle, doubt, field="not_checked" if whole else "assumed")
        if per_node < per_tree:  # then a node surely drew only the feature that it cuts
            allowed = allowed | (~proved[:, None] & bins.drawn_from)
    settings = replace(bundle.settings, max_features=per_node if per_node < per_tree else None)
    return replace(bundle, allowed=allowed | bins.overlooked, settings=settings)


def with_rounds(bundle: Bundle, history: History) -> Bundle:
    """The rate, the start and the rows of each round."""
    config, rates = history.config, history.rates.copy()
    if not history.split[0] and history.kind != "rf":
        rates[0] = 0  # it holds only the start
    rounded = [config[name] for name in NUMBERS.split() if config.loaded]
    rounded += rates.tolist() if history.scheduled or history.inherited else []
    bundle = replace(
        bundle,
        settings=replace(bundle.settings, learning_rate=rates),
        setting_error=SIX_DIGITS * any(map(_looks_rounded, rounded)),
        start_given=True,  # it is judged as part of the first tree's leaves
        bags_replayed=True,
    )
    if history.sampling == "bagging":
        bundle = _with_bags(bundle, history.bags())
    if history.dropouts:
        other = not same(history.shrinkage, rates)[1:].all() or history.shrinkage[0] < 0
        bundle = replace(bundle, records=history.assert_no_negated_tree)
        bundle = gaps(bundle, (other, [TARGETS], OTHER_DROPS))
    if TARGETS not in bundle.not_checked:
        bundle = _with_start(bundle, history)
        if history.sampling == "goss":
            data = bundle.settings.loss, bundle.y, bundle.sample_weight
            bundle = _with_bags(
                bundle, history.one_sided_bags(*data, history.sums(*_start(bundle, history)))
            )
        if history.dropouts:
            bundle = replace(bundle, starts=history.starts(*_start(bundle, history)))
    return replace(bundle, inherited=history.inherited)


def _looks_rounded(setting: float) -> bool:
    """In the text, 0.1 is whole but 0.0333333 is not."""
    return setting % 1 != 0 and float(f"{setting:.6g}") == setting != float(f"{setting:.3g}")


def _with_bags(bundle: Bundle, bags: Bags) -> Bundle:
    unproved = {bags.unproved: OTHER_ROWS} if bags.unproved < len(bundle.trees) else {}
    return replace(bundle, bags=bags.table, unproved=unproved)


def _start(bundle: Bundle, history: History) -> tuple[Floats | None, float]:
    return bundle.offset, (bundle.folded_start or 0.0) / history.faded[0]


def _with_start(bundle: Bundle, history: History) -> Bundle:
    """A model records only whether it has a start of its own, by a first shrinkage of 1."""
    loss, first, averaged = bundle.settings.loss, bundle.trees[0], history.kind == "rf"
    if averaged:
        bundle = replace(bundle, settings=replace(bundle.settings, trees_per_round=history.n_trees))
    if bundle.offset is not None:
        return bundle
    starts = [
        float(LINKS[loss.link].to_sum(point))
        for point, _ in loss.start(bundle.y, bundle.sample_weight)
    ]
    if not history.split[0] and not averaged:
        bundle = replace(bundle, folded_start=float(first.value[0]), start_given=False)
        if not history.config["boost_from_average"]:  # it takes a start only once it finds no cut
            bundle = replace(bundle, starts=history.starts(None, 0.0))
        return gaps(bundle, (not first.value[0], [TARGETS], MAYBE_OFFSET), field="assumed")
    starts = list(dict.fromkeys(starts)) if history.config["boost_from_average"] else [0.0]
    own = same(history.shrinkage[0], history.faded[0]) or averaged
    if not own and min(map(abs, starts)) > 1e-12:
        return gaps(bundle, (True, [TARGETS], NO_OFFSET))
    choices = [_starting_from(start, bundle, history, own) for start in starts]
    bundle = min(choices, key=partial(_misfit, history)) if starts[1:] else choices[0]
    unsure = not averaged and (not own or history.config["learning_rate"] == 1)
    if unsure and np.count_nonzero(wrong := ~(_errors(bundle) <= 1e-5)) > max(len(wrong) / 2, 1):
        return gaps(bundle, (True, [TARGETS], MAYBE_OFFSET), field="assumed")
    return bundle


def _starting_from(start: float, bundle: Bundle, history: History, own: bool) -> Bundle:
    rates = np.array(bundle.settings.learning_rate)
    if history.kind == "rf":  # every tree holds the start
        trees = [tree._replace(value=tree.value - start * rates[0]) for tree in bundle.trees]
        return replace(bundle, trees=trees, base=start)
    bundle = replace(bundle, folded_start=start * history.faded[0])
    if history.dropouts:
        bundle = replace(bundle, starts=history.starts(*_start(bundle, history)))
    elif own and (history.scheduled or history.inherited):
        values, steps = _first_leaves(bundle)
        rate = np.median((values / steps)[np.abs(steps) >= 1e-3 * np.abs(steps).max()])
        known = [each for each in rates[1:2] if same(each, rate)]
        rates[0] = known[0] if known else rate if rate > 0 else rates[0]
    return replace(bundle, settings=replace(bundle.settings, learning_rate=rates))


def _first_leaves(bundle: Bundle) -> tuple[Floats, Floats]:
    """The first tree's leaves less the start, and what each should be at a rate of 1."""
    batch = next(batches(subject := Subject(bundle, False)))
    growth, loss = batch.growth, bundle.settings.loss
    leaves = np.flatnonzero(~growth.inner & (growth.nodes.tree == 0) & (growth.size > 0))
    values, steps = growth.nodes.value[leaves], growth.gains.values[leaves]
    for at, leaf in enumerate(leaves.tolist() if loss.refits else ()):
        rows = growth.rows[growth.run(leaf)]
        best = loss.best((subject.y - np.asarray(batch.fitted)[0])[rows], subject.row_weight[rows])
        steps[at] = nearest(best, values[at] / reals(bundle.settings.learning_rate)[0])
    return values, steps


def _errors(bundle: Bundle) -> Floats:
    """Those of the first tree's leaves, relative to the largest leaf."""
    values, steps = _first_leaves(bundle)
    errors = np.abs(values - reals(bundle.settings.learning_rate)[0] * steps)
    return reals(errors / np.abs(values).max())


def _misfit(history: History, bundle: Bundle) -> float:
    """At a rate of 1 the start cancels in a leaf, but it shows in the roots' recorded gains."""
    growth = next(batches(Subject(bundle, False))).growth
    gains = growth.gains.in_data_units(growth.gains.own)[growth.nodes.roots]
    error = sum(
        np.abs(gain / numbers(block, "split_gain")[:1] - 1).sum()
        for gain, block in zip(gains, history.text.blocks, strict=False)
    )
    return float(np.median(_errors(bundle)) + error)


def with_tree_count(bundle: Bundle, history: History) -> Bundle:
    """A fit has all its rounds, unless a callback stopped it or a round found no cut."""
    config = history.config
    if config.loaded or history.inherited or hasattr(history.booster, "train_set"):
        return bundle  # these may have been cut short or carried on
    stops = history.n_trees < history.rounds and (
        history.booster.best_iteration > 0 or not _could_go_on(bundle, history)
    )
    settings = replace(bundle.settings, n_trees=history.rounds, stops_early=stops)
    return replace(bundle, settings=settings)


def _could_go_on(bundle: Bundle, history: History) -> bool:
    """Whether another tree would surely have had a cut."""
    if history.sampling or history.dropouts or history.config["feature_fraction"] < 1:
        return False
    none, zero = np.full(1, -1), np.zeros(1)
    next_round = replace(
        bundle,
        trees=[FittedTree(none, zero, none, none, zero)],
        offset=next(islice(history.sums(*_start(bundle, history)), history.n_trees, None)),
        folded_start=None,
        settings=replace(bundle.settings, learning_rate=1.0),
    )
    return run_stages(next_round, only=["stopping"]).failure is not None
