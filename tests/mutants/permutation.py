"""Faulty and correct ports of permutations and permutation importance."""

from functools import partial

import numpy as np

import qrf_ref
from mutants import Mutant, Variant


def draws(n_rows, n_repeats, *, dates=None, seed=0, shuffle=None, key=lambda dates: dates):
    """Shuffles the rows of one date after another."""
    rng = np.random.default_rng(seed)
    shuffle = shuffle or (lambda rng, repeats, size: rng.random((repeats, size)).argsort(axis=1))
    codes = np.unique(np.zeros(n_rows) if dates is None else key(dates), return_inverse=True)[1]
    result = np.tile(np.arange(n_rows), (n_repeats, 1))
    for rows in np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1]):
        if len(rows) > 1:
            result[:, rows] = rows[shuffle(rng, n_repeats, len(rows))]
    return result


def swapping(partners):
    """A shuffle that swaps each place i with one in the range `partners(i, size)`."""

    def shuffle(rng, repeats, size):
        orders, line = np.tile(np.arange(size), (repeats, 1)), np.arange(repeats)
        for i in range(size):
            low, high = partners(i, size)
            other = rng.integers(low, max(high, low + 1), repeats)
            orders[line, i], orders[line, other] = orders[line, other], orders[line, i]
        return orders

    return shuffle


def in_blocks(block):
    def shuffle(rng, repeats, size):
        return (np.arange(size) // block + rng.random((repeats, size))).argsort(axis=1)

    return shuffle


def rotation(rng, repeats, size):
    return (np.arange(size) + rng.integers(size, size=(repeats, 1))) % size


def one_for_all_repeats(rng, repeats, size):
    return np.tile(rng.permutation(size), (repeats, 1))


def one_for_all_dates(rng, repeats, size):
    return np.random.default_rng(size).random((repeats, size)).argsort(axis=1)


def mean_loss(error, loss):
    return np.mean(np.abs(error) if loss == "mae" else error**2)


def running_loss(error, loss, real=np.float64):
    error = error.astype(real)[::-1]
    return np.cumsum((np.abs(error) if loss == "mae" else error**2) / real(len(error)))[-1]


def importance(
    predict,
    X,
    y,
    *,
    groups=None,
    dates=None,
    permutations=None,
    n_repeats=5,
    loss="mse",
    random_state=None,
    draw=draws,
    measure=mean_loss,
    first_measure=None,
    restores=True,
    apart=False,
    rise=np.subtract,
):
    """A plain port, whose last six arguments say how it differs. Each group draws afresh."""
    seeds = np.random.default_rng(random_state)
    baseline = (first_measure or measure)(predict(X) - y, loss)
    shuffled, losses = X.copy(), []
    for group in [[j] for j in range(X.shape[1])] if groups is None else groups:
        orders = permutations
        if orders is None:
            orders = draw(len(y), n_repeats, dates=dates, seed=seeds.integers(2**31))
        losses.append([])
        for order in orders:
            for column in group:
                shuffled[:, column] = (X if restores else shuffled)[order, column]
                order = seeds.permutation(order) if apart and permutations is None else order
            losses[-1].append(measure(predict(shuffled) - y, loss))
        shuffled = X.copy()
    return baseline, rise(np.array(losses), baseline)


def differing(**how):
    return {"permutation_importance": partial(importance, **how)}


def changed(name, change):
    """The reference, with one keyword argument changed whenever it is given."""

    def port(*positional, **keywords):
        keywords |= {name: change(keywords[name])} if name in keywords else {}
        return qrf_ref.permutation_importance(*positional, **keywords)

    return {"permutation_importance": port}


def on_first(count):
    return lambda error, loss: mean_loss(error[:count], loss)


def in_chunks(error, loss):
    return np.mean([mean_loss(error[i : i + 1024], loss) for i in range(0, len(error), 1024)])


FAULTY = {
    "PRM-importance": {
        "inverse-permutation": changed("permutations", lambda p: p.argsort(axis=1)),
        "ratio-of-losses": differing(rise=np.divide),
        "sign-reversed": differing(rise=lambda after, before: before - after),
        "negative-rises-clipped": differing(
            rise=lambda after, before: np.maximum(after - before, 0)
        ),
        "columns-reversed": differing(rise=lambda after, before: after[::-1] - before),
        "sixteen-bit-permutations": changed(
            "permutations", lambda p: np.argsort(np.argsort(p % 2**16))
        ),
    },
    "PRM-groups": {
        "first-column-of-a-group": changed("groups", lambda groups: [g[:1] for g in groups]),
        "groups-of-at-most-64": changed(
            "groups", lambda groups: [g[g < 64] if len(g) > 2 else g for g in groups]
        ),
        "columns-drawn-apart": differing(apart=True),
    },
    "PRM-repeats": {
        "shuffles-pile-up": differing(restores=False),
        "repeats-averaged": differing(
            rise=lambda after, before: 0 * after + after.mean(axis=1, keepdims=True) - before
        ),
        "given-permutations-cut-to-five": changed("permutations", lambda p: p[:5]),
    },
    "PRM-loss": {
        "always-squared": changed("loss", lambda loss: "mse"),
        "root-of-the-loss": differing(measure=lambda error, loss: mean_loss(error, loss) ** 0.5),
        "float32-loss": differing(measure=partial(running_loss, real=np.float32)),
        "first-10000-rows": differing(measure=on_first(10_000)),
        "mean-of-unequal-chunks": differing(measure=in_chunks),
    },
    "PRM-unread": {
        "baseline-by-another-routine": differing(first_measure=running_loss),
        "never-quite-zero": differing(rise=lambda after, before: after - before + 1e-300),
    },
    "NUM-scale": {
        "small-rises-are-zero": differing(rise=lambda a, b: (a - b) * (abs(a - b) > 1e-12))
    },
    "NUM-refusal": {"permutations-may-cross-dates": changed("dates", lambda dates: None)},
}

FAULTY_DRAWS = {
    "PRM-repeats": {
        "swaps-with-any-row": partial(draws, shuffle=swapping(lambda i, size: (0, size))),
        "no-row-stays": partial(draws, shuffle=swapping(lambda i, size: (0, i))),
        "rotates": partial(draws, shuffle=rotation),
        "same-in-every-repeat": partial(draws, shuffle=one_for_all_repeats),
        "shuffles-blocks-of-256": partial(draws, shuffle=in_blocks(256)),
        "shuffles-blocks-of-65536": partial(draws, shuffle=in_blocks(2**16)),
        "seed-ignored": lambda *sizes, dates=None, seed=0: draws(*sizes, dates=dates),
    },
    "PRM-within-date": {
        "dates-ignored": partial(draws, key=lambda dates: np.zeros(len(dates))),
        "dates-taken-as-sorted": partial(draws, key=np.sort),
        "runs-taken-for-dates": partial(draws, key=lambda d: np.cumsum(d != np.roll(d, 1))),
        "eight-bit-dates": partial(draws, key=lambda d: np.unique(d, return_inverse=True)[1] % 256),
        "float32-dates": partial(draws, key=lambda d: np.float32(d) if d.dtype.kind == "i" else d),
        "same-in-every-date": partial(draws, shuffle=one_for_all_dates),
    },
}

MUTANTS = [
    Mutant(name, clause, replace=port)
    for clause, ports in FAULTY.items()
    for name, port in ports.items()
] + [
    Mutant(name + suffix, clause, replace=port)
    for clause, ports in FAULTY_DRAWS.items()
    for name, draw in ports.items()
    for suffix, port in (("", {"draw_permutations": draw}), ("-unseen", differing(draw=draw)))
]

VARIANTS = [
    Variant(
        "sorts-random-keys", replace={"draw_permutations": draws, **differing(measure=running_loss)}
    ),
    Variant(
        "single-precision",
        replace=differing(measure=partial(running_loss, real=np.float32)),
        precision="float32",
    ),
]
