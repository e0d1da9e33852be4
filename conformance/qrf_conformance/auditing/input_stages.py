"""The stages that judge what the trees were given: settings, bags, bins and a start."""

import numpy as np

from qrf_conformance.auditing.subject import Subject
from qrf_conformance.core.arrays import Floats, Indices, reals
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.tables import distinct_values
from qrf_conformance.judges.bagging import assert_bags
from qrf_conformance.judges.boosting import assert_start
from qrf_conformance.judges.columns import ranks
from qrf_conformance.judges.randomness import assert_no_repeated_bags, assert_uniform_draws

EVEN_BINS, SAMPLING = 4, 0.02  # a bin may hold this many shares of the rows, and this much more


def settings(subject: Subject) -> str:
    asked, actual = subject.settings.n_trees, subject.n_trees
    if asked is not None and (
        actual > asked or (actual < asked and not subject.settings.stops_early)
    ):
        clause = "BST-residuals" if subject.boosted else "BAG-growth"
        raise Fault(
            clause, "the number of trees is not the one asked for", expected=asked, actual=actual
        )
    return ""


def bags(subject: Subject) -> str:
    bundle, settings = subject.bundle, subject.settings
    # A library whose draws ignore the weights may draw a row that has none.
    weight = None if subject.profile.zero_weight == "drawn" else bundle.sample_weight
    counts = assert_bags(
        bundle.bags,
        subject.n_trees,
        len(bundle.y),
        size=settings.bag_size,
        sample_weight=weight,
        replace=settings.replace,
    )
    if (
        bundle.leaf_bags is not None
        and (both := np.argwhere((counts > 0) & (bundle.leaf_bags > 0))).size
    ):
        message = "a row both chose the cuts of an honest tree and fills its leaves"
        raise Fault("SMP-honest", message, tree=int(both[0, 0]), rows=[int(both[0, 1])])
    chances = np.ones(len(bundle.y)) if weight is None else weight[weight > 0]
    uniform = subject.profile.sample_weight == "multiplies" or np.ptp(chances) == 0
    if settings.replace and uniform and settings.bag_size is not None and not subject.boosted:
        assert_uniform_draws(counts, weight)
        return "counts, size and fair draws"
    if not subject.boosted:
        odds = weight if weight is None or not uniform else weight > 0
        assert_no_repeated_bags(counts, odds, replace=settings.replace)
    return "counts" if settings.bag_size is None else "counts and size"


def bins(subject: Subject) -> None:
    """The bins keep what the library promises of them (HIST-bins)."""
    settings, columns = subject.settings, subject.columns
    for distinct in distinct_values(subject.X):
        weights = np.array(
            [
                distinct.totals(subject.X, w)
                for w in (subject.row_weight, reals(subject.row_weight > 0))
            ]
        )
        binned = columns.binned[distinct.feature] & ~np.isnan(distinct.value)
        n_values = np.bincount(distinct.feature, binned)
        if not (kept := binned & (weights[1] > 0)).any():
            continue
        feature, value, weights = distinct.feature[kept], distinct.value[kept], weights[:, kept]
        new = (np.diff(feature, prepend=-1) > 0) | (
            np.diff(columns.bin_of(distinct)[kept], prepend=0) > 0
        )
        # In one bin, values that only rounding parts are one value.
        first = np.flatnonzero(new | ranks(feature, value, *subject.gap)[0])
        feature, value, new = feature[first], value[first], new[first]
        weights = np.add.reduceat(weights, first, axis=1)
        n_bins = np.bincount(feature, new)[feature]
        rules = [
            (
                n_bins > (settings.max_bins or np.inf),
                "the feature has more bins than max_bins",
                n_bins,
            ),
            (
                ~new & (n_values[feature] <= (settings.exact_bins or 0)),
                "the feature has few values, yet this one shares a bin",
                value,
            ),
        ]
        if settings.even_bins and settings.max_bins:
            share = np.min(
                [_crowding(new.cumsum(), w / np.bincount(feature, w)[feature]) for w in weights],
                axis=0,
            )
            rules.append(
                (
                    share > EVEN_BINS / settings.max_bins + SAMPLING,
                    "one bin holds far more than its share of the rows",
                    share,
                )
            )
        for wrong, message, actual in rules:
            if wrong.any():
                at = wrong.argmax()
                raise Fault(
                    "HIST-bins", message, actual=float(actual[at]), feature=int(feature[at])
                )


def _crowding(bins: Indices, shares: Floats) -> Floats:
    """For each value, the share of the rows in its bin, without the bin's two commonest values."""
    shares = shares[np.lexsort((shares, bins))]
    return reals(np.bincount(bins, shares * (bins == np.append(bins, [-1, -1])[2:]))[bins])


def boosting_start(subject: Subject) -> None:
    bundle = subject.bundle
    start = bundle.base if bundle.folded_start is None else bundle.folded_start
    assert_start(
        start,
        subject.y,
        bundle.sample_weight,
        subject.node_standard,
        subject.settings.loss,
        subject.accuracy,
    )
