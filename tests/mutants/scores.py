"""Faulty and correct ports of the scores."""

import numpy as np

import qrf_ref
from mutants import Mutant, Variant


def in_scores(name, clause, old, new):
    return Mutant(name, clause, module="validation.scores", patch=[(old, new)])


def in_point_scores(name, clause, old, new):
    return Mutant(name, clause, module="validation.point_scores", patch=[(old, new)])


def first_rows_only(operation, limit=2**16):
    """The rows past a 16-bit index are lost."""
    return lambda y, lower, upper: operation(y[:limit], lower[:limit], upper[:limit])


def gaps_closed(series, lags=4):
    present = series[~np.isnan(series)]
    return qrf_ref.newey_west_t(present, lags) if len(present) > lags else np.nan


MUTANTS = [
    in_scores(
        "slopes-swapped",
        "SCR-pinball",
        "_dot(above, levels) + _dot(below, 1 - levels)",
        "_dot(below, levels) + _dot(above, 1 - levels)",
    ),
    in_scores("levels-summed", "SCR-pinball", "total / predicted.size", "total / len(y)"),
    in_scores("last-chunk-wins", "SCR-pinball", "total += _dot(above", "total = _dot(above"),
    in_scores("crps-halved", "SCR-crps", "2 * total / len(y)", "total / len(y)"),
    in_scores("crps-at-step-ends", "SCR-crps", " - share / 2", ""),
    in_scores(
        "weights-left-unsorted", "SCR-crps", "np.take_along_axis(weights, order, 1)", "weights"
    ),
    in_scores(
        "strictly-below",
        "SCR-calibration-curve",
        "y[:, None] <= predicted",
        "y[:, None] < predicted",
    ),
    in_scores(
        "signed-error", "SCR-calibration-curve", "np.abs(observed - levels)", "(observed - levels)"
    ),
    in_scores("upper-bound-excluded", "SCR-picp", "(y <= upper)", "(y < upper)"),
    Mutant("picp-short-index", "SCR-picp", replace={"picp": first_rows_only(qrf_ref.picp)}),
    in_scores("range-of-bounds", "SCR-pinaw", '_range(y, "y")', "(upper.max() - lower.min() or 1)"),
    in_scores(
        "edges-go-up",
        "SCR-width-by-bin",
        "position.astype(np.intp)",
        "np.minimum(position + 1e-9, n_bins - 1).astype(np.intp)",
    ),
    in_scores(
        "empty-bin-is-zero", "SCR-width-by-bin", "total / count", "total / np.maximum(count, 1)"
    ),
    in_scores("crossed-bounds-accepted", "NUM-refusal", "if crossed.any():", "if False:"),
    Mutant(
        "r2-against-test-mean",
        "SCR-r2",
        replace={
            "out_of_sample_r2": lambda y, predicted, _: qrf_ref.out_of_sample_r2(
                y, predicted, np.nanmean(y)
            )
        },
    ),
    Mutant(
        "missing-forecast-is-zero",
        "SCR-r2",
        replace={
            "out_of_sample_r2": lambda y, predicted, baseline: qrf_ref.out_of_sample_r2(
                y, np.nan_to_num(predicted), baseline
            )
        },
    ),
    in_point_scores("ties-ranked-by-position", "SCR-rank-ic", "new[line] = True", "new[:] = True"),
    Mutant(
        "undefined-ic-is-zero",
        "SCR-rank-ic",
        replace={"rank_ic": lambda *args: np.nan_to_num(qrf_ref.rank_ic(*args))},
    ),
    Mutant(
        "dates-sorted-as-text",
        "SCR-rank-ic",
        replace={
            "rank_ic": lambda y, predicted, dates: qrf_ref.rank_ic(
                y, predicted, np.unique(dates.astype(str), return_inverse=True)[1]
            )
        },
    ),
    in_point_scores(
        "unpaired-means",
        "SCR-paired-ic",
        "first[shared], second[shared]",
        "np.nan_to_num(first), np.nan_to_num(second)",
    ),
    Mutant("gaps-closed", "SCR-newey-west", replace={"newey_west_t": gaps_closed}),
    in_point_scores("one-lag-short", "SCR-newey-west", "width = lags + 1", "width = max(lags, 1)"),
    in_point_scores("five-lags-by-default", "SCR-newey-west", "lags: int = 4", "lags: int = 5"),
    Mutant(
        "t-with-an-epsilon",
        "NUM-scale",
        replace={
            "newey_west_t": lambda series, **lags: (
                qrf_ref.newey_west_t(series, **lags) if np.ptp(series) > 1e-12 else np.nan
            )
        },
    ),
]


def textbook(stored):
    """The scores by their usual formulas, with plain running sums, in one precision."""

    def total(terms):
        return np.cumsum(stored(terms))[-1] if np.size(terms) else stored(0)

    def mean(terms):
        return total(terms) / stored(np.size(terms)) if np.size(terms) else np.nan

    def pinball_loss(y, predicted, levels):
        miss = stored(y)[:, None] - stored(predicted).reshape(len(y), -1)
        return mean(miss * (stored(levels) - (miss < 0)))

    def crps(y, values, weights=1):
        scores = []
        table = np.broadcast_arrays(stored(y)[:, None], stored(values), stored(weights))
        for target, sample, weight in zip(*table, strict=True):
            order = sample.argsort()
            share = weight[order] / total(weight)
            spread = total(share * sample[order] * (2 * share.cumsum() - share - 1))
            scores.append(total(share * np.abs(sample[order] - target)) - spread)
        return mean(scores)

    def width_by_bin(x, lower, upper, n_bins=4):
        edges = stored(np.linspace(x.min(), x.max(), n_bins + 1))
        bins = np.searchsorted(edges[1:-1], stored(x))
        widths = [mean(stored(upper[bins == j]) - stored(lower[bins == j])) for j in range(n_bins)]
        return edges, np.bincount(bins, minlength=n_bins), widths

    def out_of_sample_r2(y, predicted, baseline):
        kept = ~np.isnan(y + predicted + baseline)
        errors = [total((stored(y) - stored(each))[kept] ** 2) for each in (predicted, baseline)]
        return 1 - errors[0] / errors[1]

    def ranks(values):
        _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
        return stored(counts.cumsum() - (counts - 1) / 2)[place]

    def rank_ic(y, predicted, dates):
        ics = []
        for date in np.unique(dates):
            rows = (dates == date) & ~np.isnan(y + predicted)
            a, b = (ranks(each[rows]) - stored(rows.sum() + 1) / 2 for each in (y, predicted))
            spread = np.sqrt(total(a * a)) * np.sqrt(total(b * b))
            ics.append(total(a * b) / spread if spread else np.nan)
        return ics

    def newey_west_t(series, lags=4):
        present = stored(series[~np.isnan(series)])
        d = np.nan_to_num(stored(series) - stored(mean(present)))
        terms = [2 * (1 - k / (lags + 1)) * total(d[k:] * d[:-k]) for k in range(1, lags + 1)]
        spread = total([total(d * d), *terms])
        return total(present) / np.sqrt(spread) if spread else np.nan

    return {
        "picp": lambda y, lower, upper: mean((lower <= y) & (y <= upper)),
        "pinaw": lambda y, lower, upper: (mean(upper) - mean(lower)) / stored(np.ptp(y)),
        **{
            f.__name__: f
            for f in (pinball_loss, crps, width_by_bin, out_of_sample_r2, rank_ic, newey_west_t)
        },
    }


VARIANTS = [
    Variant("textbook-formulas", replace=textbook(np.asarray)),
    Variant(
        "textbook-formulas-float32",
        replace=textbook(np.float32),
        precision="float32",
        operations=["calibration_curve", "paired_ic"],
    ),
]
