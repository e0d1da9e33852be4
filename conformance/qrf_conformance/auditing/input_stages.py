"""The stages that judge what the trees were given: settings, bags, bins and a start."""

import numpy as np

from qrf_conformance.auditing.subject import Subject
from qrf_conformance.core.arrays import Floats, Indices
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.tables import Sparse, stored_columns
from qrf_conformance.judges.bagging import assert_bags
from qrf_conformance.judges.boosting import assert_start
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
    settings, X, held = subject.settings, subject.X, subject.row_weight
    side = "left" if subject.profile.left_if == "<=" else "right"
    for feature, entries, x in stored_columns(X):
        if (
            feature in subject.bundle.categorical
            or (edges := subject.columns.edges[feature]) is None
        ):
            continue
        rows = X.row[entries] if isinstance(X, Sparse) else np.arange(len(X))
        weights = np.array([held, held > 0])
        weights = np.column_stack(
            [weights[:, rows], weights.sum(axis=1) - weights[:, rows].sum(axis=1)]
        )
        weights = weights[:, : len(x)][:, present := ~np.isnan(x)]
        values, place = np.unique(x[present], return_inverse=True)
        weights = np.array([np.bincount(place, each, len(values)) for each in weights])
        every, values, weights = len(values), values[weights[1] > 0], weights[:, weights[1] > 0]
        bin = edges.searchsorted(values, side)  # type: ignore[call-overload]
        shared = np.flatnonzero(np.diff(bin) == 0)
        if (filled := len(values) - len(shared)) > (settings.max_bins or np.inf):
            raise Fault(
                "HIST-bins",
                "a feature has too many bins",
                expected=settings.max_bins,
                actual=filled,
                feature=feature,
            )
        if shared.size and every <= (settings.exact_bins or 0):
            message = f"the feature has only {every} values, yet two of them share a bin"
            raise Fault(
                "HIST-bins",
                message,
                actual=values[shared[0] + np.arange(2)].tolist(),
                feature=feature,
            )
        if shared.size and settings.even_bins and settings.max_bins:
            share = min(_fullest(bin, each / each.sum()) for each in weights)
            if share > EVEN_BINS / settings.max_bins + SAMPLING:
                raise Fault(
                    "HIST-bins",
                    "one bin holds far more than its share of the rows",
                    expected=1 / settings.max_bins,
                    actual=share,
                    feature=feature,
                )


def _fullest(bin: Indices, shares: Floats) -> float:
    """The greatest share of the rows in a bin, without its two commonest values."""
    order = np.lexsort((shares, bin))
    rarer = bin[order][:-2] == bin[order][2:]
    return float(np.bincount(bin[order][:-2], shares[order][:-2] * rarer, 1).max())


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
