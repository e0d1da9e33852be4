"""Ports that give each tree or repeat a random stream of its own, and number the streams."""

import numpy as np

import qrf_ref
from mutants import Mutant, Variant
from mutants._grower import Plain, altered
from mutants.combinations import IMPORTANCE

# The stream for item `index` of `count`: a key, and how many draws of that key's stream to skip.
FAULTY = {
    "index-within-two-threads": lambda seed, index, count: ([seed, index % -(-count // 2)], 0),
    "index-within-three-threads": lambda seed, index, count: ([seed, index % -(-count // 3)], 0),
    "number-wraps-at-256": lambda seed, index, count: ([seed, index % 256], 0),
    "number-wraps-at-1000": lambda seed, index, count: ([seed, index % 1000], 0),
    "seed-plus-index": lambda seed, index, count: (seed + index, 0),
    "seed-xor-index": lambda seed, index, count: (seed ^ index, 0),
    "seed-in-16-bits": lambda seed, index, count: ([seed % 2**16, index], 0),
    "seed-only-shifts-the-stream": lambda seed, index, count: (index, seed % 1009),
}
RIGHT = {
    "seed-and-index": lambda seed, index, count: ([seed, index], 0),
    "seed-times-count-plus-index": lambda seed, index, count: (seed * count + index, 0),
}


def streams(numbering, seed, count, purpose):
    for index in range(count):
        key, skipped = numbering(seed, index, count)
        rng = np.random.default_rng([purpose, *np.atleast_1d(key)])
        rng.random(skipped)
        yield rng


def features(numbering, operation):
    def batches(self, rng, n_features, drawn, depth):
        if drawn == 1:
            return [[int(rng.random() * n_features)]]
        return Plain.batches(self, rng, n_features, drawn, depth)

    return altered(
        operation, batches=batches, streams=lambda _, seed, n: streams(numbering, seed, n, 1)
    )


def bags(numbering):
    def random_forest(X, y, *, n_estimators=100, max_samples=None, **settings):
        rows = np.flatnonzero(settings.get("sample_weight", np.ones(len(y))))
        size = qrf_ref.bag_size(len(rows), max_samples)
        each = streams(numbering, settings.get("seed", 0), n_estimators, 2)
        draws = [rows[(rng.random(size) * len(rows)).astype(int)] for rng in each]
        counts = qrf_ref.bag_counts(draws, len(y))
        return qrf_ref.grow_forest(X, y, counts, **settings), counts

    return {"random_forest": random_forest}


def shuffles(numbering):
    def draw(n_rows, n_repeats, *, dates=None, seed=0):
        seeds = [int(rng.integers(2**62)) for rng in streams(numbering, seed, n_repeats, 3)]
        return np.vstack([qrf_ref.draw_permutations(n_rows, 1, dates=dates, seed=s) for s in seeds])

    def importance(predict, X, y, *, n_repeats=5, random_state=0, **options):
        if "permutations" not in options:
            dates = options.get("dates")
            options["permutations"] = draw(len(y), n_repeats, dates=dates, seed=random_state)
        return qrf_ref.permutation_importance(predict, X, y, **options)

    return {"draw_permutations": draw}, {IMPORTANCE: importance}


def ports(name, numbering):
    """(name, the clause at stake, the operations replaced)."""
    sampling = "CART-feature-sampling"
    yield f"features-{name}", sampling, features(numbering, "grow_forest")
    yield f"bags-{name}", "BAG-draws", bags(numbering)
    if name in ("seed-plus-index", "number-wraps-at-1000", "seed-and-index"):
        yield f"own-forest-features-{name}", sampling, features(numbering, "random_forest")
        for kind, port in zip(("permutations", "importance"), shuffles(numbering), strict=True):
            yield f"{kind}-{name}", "PRM-repeats", port


MUTANTS = [
    Mutant(name, clause, replace=port, check="*-streams")
    for pair in FAULTY.items()
    for name, clause, port in ports(*pair)
]
MUTANTS.append(
    Mutant(
        "tree-seed-in-16-bits",
        "CART-feature-sampling",
        replace=features(FAULTY["seed-in-16-bits"], "grow_tree"),
        check="*-streams",
    )
)
VARIANTS = [
    Variant(name, replace=port, check="*-streams")
    for pair in RIGHT.items()
    for name, _, port in ports(*pair)
]
