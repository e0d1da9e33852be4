"""Faulty and correct ports of spec/cart.md: finding and scoring cuts."""

import numpy as np

import qrf_ref
from mutants import Mutant, Variant
from mutants._grower import Plain, altered, raw_gains, wrapped

SPLIT, TREE = "best_split", "grow_tree"


def at_most_candidates(limit):
    def distinct(self, x):
        gaps = Plain.distinct(self, x)
        return gaps & (gaps.cumsum() % -(-max(1, gaps.sum()) // limit) == 0)

    return distinct


def whole_vectors_only(self, x):
    """A loop over eight gaps at a time, with no tail."""
    gaps = Plain.distinct(self, x)
    return gaps & (np.arange(len(gaps)) < (len(gaps) // 8 * 8 if len(gaps) > 64 else len(gaps)))


def carry_lost_between_chunks(self, terms):
    left, right = Plain.sums(self, terms)
    left[8192:] = terms[8192:-1].cumsum()
    return left, right


def long_sums_in_float32(self, terms):
    sums = Plain.sums(self, terms.astype(np.float32) if len(terms) > 1000 else terms)
    return np.array(sums, np.float64)


def last_feature_dropped_if_wide_and_long(self, X, y, w, floor, features, l2=0):
    tried = features[:-1] if len(features) > 8 and len(y) > 10_000 else features
    return Plain.best(self, X, y, w, floor, tried, l2)


def counts_multiplied_in_int32(self, y, w, l2):
    on_left = np.arange(1, len(y))
    product = on_left * (len(y) - on_left)
    return Plain.gains(self, y, w, l2) * (product.astype(np.int32) / product)


def first_features(limit):
    def best(self, X, y, w, floor, features, l2=0):
        return Plain.best(self, X, y, w, floor, [each for each in features if each < limit], l2)

    return best


def margin(absolute=0.0, relative=0.0):
    return lambda self, gains: int(np.argmax(gains >= gains.max() * (1 - relative) - absolute))


def gives_up_when_the_best_is_illegal(X, y, **settings):
    free = qrf_ref.best_split(X, y, **settings | {"min_samples_leaf": 1})
    bound = qrf_ref.best_split(X, y, **settings)
    return bound if bound == free else None


def first_that_can_cut(self, X, y, w, floor, features, l2=0):
    cuts = (Plain.best(self, X, y, w, floor, [feature], l2) for feature in features)
    return next(filter(None, cuts), None)


def edited(**edits):
    """best_split with each named field of its answer passed through a function of (split, y)."""
    return wrapped(
        SPLIT,
        after=lambda split, X, y, **_: (
            split and split._replace(**{name: edit(split, y) for name, edit in edits.items()})
        ),
    )


def single(function):
    return lambda self, y, w, l2: function(self, y.astype(np.float32), w.astype(np.float32), l2)


def at_random(self, gains):
    return int(np.random.default_rng(len(gains)).choice(np.flatnonzero(gains == gains.max())))


MUTANTS = [
    Mutant(
        "leaf-is-the-median",
        "CART-leaf-value",
        replace=altered(TREE, value=lambda s, y, w, l2: np.median(y)),
    ),
    Mutant("leaf-in-float32", "CART-leaf-value", replace=altered(TREE, value=single(Plain.value))),
    Mutant(
        "sides-swapped",
        "CART-leaf-value",
        replace=edited(
            left_value=lambda s, y: s.right_value, right_value=lambda s, y: s.left_value
        ),
    ),
    Mutant(
        "constant-leaf-off-by-an-ulp",
        "CART-leaf-value",
        replace=altered(TREE, value=lambda s, y, w, l2: np.average(y, weights=w)),
    ),
    Mutant("gain-per-row", "CART-gain", replace=edited(gain=lambda s, y: s.gain / len(y))),
    Mutant(
        "gain-in-float32",
        "CART-gain",
        replace=wrapped(
            "cut_gains", after=lambda c, *_, **__: c._replace(gain=c.gain.astype(np.float32))
        ),
    ),
    Mutant(
        "cuts-between-equal-values",
        "CART-legal-cut",
        replace=altered("cut_gains", distinct=lambda s, x: x[:-1] <= x[1:]),
    ),
    Mutant(
        "negative-zero-is-distinct",
        "CART-legal-cut",
        replace=altered("cut_gains", distinct=lambda s, x: np.diff(x.view(np.int64)) != 0),
    ),
    Mutant(
        "floor-on-the-left-only",
        "CART-legal-cut",
        replace=altered(SPLIT, roomy=lambda s, w, m: np.arange(1, len(w)) >= m),
    ),
    Mutant(
        "floor-counts-weight",
        "CART-legal-cut",
        replace=altered(TREE, roomy=lambda s, w, m: np.minimum(*s.sums(w)) >= m),
    ),
    Mutant(
        "floor-in-uint8",
        "CART-legal-cut",
        replace=altered(SPLIT, roomy=lambda s, w, m: Plain.roomy(s, w, m % 256)),
    ),
    Mutant(
        "floor-dropped-past-2000-rows",
        "CART-legal-cut",
        replace=altered(SPLIT, roomy=lambda s, w, m: Plain.roomy(s, w, m if len(w) < 2000 else 1)),
    ),
    Mutant(
        "threshold-at-the-lower-value",
        "CART-threshold",
        replace=altered(SPLIT, threshold=lambda s, low, high: low),
    ),
    Mutant(
        "threshold-in-float32",
        "CART-threshold",
        replace=altered(SPLIT, threshold=lambda s, low, high: np.float32((low + high) / 2)),
    ),
    Mutant("midpoint-rounds-up", "CART-legal-cut", replace=altered(SPLIT)),
    Mutant(
        "last-cut-skipped",
        "CART-best-cut",
        replace=altered(
            SPLIT, roomy=lambda s, w, m: Plain.roomy(s, w, m) & (np.arange(1, len(w)) < len(w) - m)
        ),
    ),
    Mutant(
        "no-balance-factor",
        "CART-best-cut",
        replace=altered(
            TREE, gains=lambda s, y, w, l2: np.subtract(*np.divide(s.sums(w * y), s.sums(w))) ** 2
        ),
    ),
    Mutant(
        "gives-up-on-an-illegal-best",
        "CART-best-cut",
        replace={SPLIT: gives_up_when_the_best_is_illegal},
    ),
    Mutant("255-bins", "CART-best-cut", replace=altered(TREE, distinct=at_most_candidates(255))),
    Mutant(
        "65535-bins", "CART-best-cut", replace=altered(SPLIT, distinct=at_most_candidates(65_535))
    ),
    Mutant(
        "vector-tail-dropped", "CART-best-cut", replace=altered(SPLIT, distinct=whole_vectors_only)
    ),
    Mutant(
        "carry-lost-between-chunks",
        "CART-gain",
        replace=altered("cut_gains", sums=carry_lost_between_chunks),
    ),
    Mutant(
        "carry-lost-between-chunks-in-float32",
        "CART-best-cut",
        precision="float32",
        replace=altered(SPLIT, sums=carry_lost_between_chunks, dtype=np.float32),
    ),
    Mutant(
        "long-sums-in-float32-in-boost",
        "CART-best-cut",
        replace=altered("boost", sums=long_sums_in_float32),
    ),
    Mutant(
        "long-sums-in-float32-in-a-forest",
        "CART-best-cut",
        replace=altered("random_forest", sums=long_sums_in_float32),
    ),
    Mutant(
        "65535-bins-in-a-forest",
        "CART-best-cut",
        replace=altered("random_forest", distinct=at_most_candidates(65_535)),
    ),
    Mutant(
        "last-feature-dropped-if-wide-and-long",
        "CART-best-cut",
        replace=altered("random_forest", best=last_feature_dropped_if_wide_and_long),
    ),
    Mutant(
        "counts-multiplied-in-int32",
        "CART-best-cut",
        replace=altered(SPLIT, gains=counts_multiplied_in_int32),
    ),
    Mutant(
        "cut-index-in-uint16",
        "CART-best-cut",
        replace=altered(TREE, pick=lambda s, gains: int(gains.argmax()) % 65_536),
    ),
    Mutant(
        "features-in-a-64-bit-mask", "CART-best-cut", replace=altered(TREE, best=first_features(64))
    ),
    Mutant(
        "feature-index-in-uint8", "CART-best-cut", replace=altered(SPLIT, best=first_features(256))
    ),
    Mutant(
        "first-feature-that-can-cut",
        "CART-best-cut",
        replace=altered(SPLIT, best=first_that_can_cut),
    ),
    Mutant(
        "tie-margin-of-a-millionth",
        "CART-best-cut",
        replace=altered(SPLIT, pick=margin(relative=1e-6)),
    ),
    Mutant(
        "ties-go-to-the-last",
        "CART-ties",
        replace=altered(SPLIT, pick=lambda s, gains: len(gains) - 1 - int(gains[::-1].argmax())),
    ),
    Mutant("ties-left-to-rounding", "CART-ties", replace=altered(TREE)),
    Mutant(
        "weights-ignored-in-the-scan",
        "CART-sample-weight",
        replace=altered(TREE, gains=lambda s, y, w, l2: Plain.gains(s, y, np.ones(len(y)), l2)),
    ),
    Mutant(
        "weights-rounded-up",
        "CART-sample-weight",
        replace=wrapped(
            SPLIT,
            before=lambda X, y, **k: {
                "sample_weight": np.ceil(k.get("sample_weight", np.ones(len(y))))
            },
        ),
    ),
    Mutant(
        "weightless-rows-kept",
        "CART-sample-weight",
        replace=wrapped(
            TREE,
            before=lambda X, y, **k: {
                "sample_weight": k.get("sample_weight", np.ones(len(y))) + 1e-100
            },
        ),
    ),
    Mutant("variance-floor", "NUM-scale", replace=altered(TREE, pure=lambda s, y: y.var() < 2e-16)),
    Mutant("absolute-tie-margin", "NUM-scale", replace=altered(SPLIT, pick=margin(absolute=1e-30))),
    Mutant(
        "close-features-merged",
        "NUM-scale",
        replace=altered(TREE, distinct=lambda s, x: x[:-1] + 1e-15 < x[1:]),
    ),
    Mutant(
        "light-rows-dropped",
        "NUM-scale",
        replace=altered(SPLIT, present=lambda s, w: np.flatnonzero(w > 1e-12)),
    ),
    Mutant(
        "mean-rounded-beside-light-rows",
        "NUM-scale",
        module="support.arithmetic",
        patch=[("arrays.reorder(y, w.argmax(axis=-1, keepdims=True))", "0")],
    ),
    Mutant("offset-cancels", "NUM-scale", replace=altered(SPLIT, gains=raw_gains)),
    Mutant(
        "negative-weights-dropped",
        "NUM-refusal",
        replace=wrapped(
            SPLIT,
            before=lambda X, y, **k: {
                "sample_weight": np.maximum(k.get("sample_weight", np.ones(len(y))), 0)
            },
        ),
    ),
]

VARIANTS = [
    Variant(
        "raw-sums-and-random-ties",
        replace=altered("cut_gains best_split", gains=raw_gains, pick=at_random),
    ),
    Variant(
        "raw-sums-in-float32",
        precision="float32",
        replace=altered("cut_gains best_split", gains=raw_gains, dtype=np.float32),
    ),
    Variant(
        "descending-ties-and-other-midpoint",
        replace=altered(
            SPLIT,
            order=lambda s, x: len(x) - 1 - x[::-1].argsort(kind="stable"),
            pick=lambda s, gains: len(gains) - 1 - int(gains[::-1].argmax()),
            threshold=lambda s, low, high: low + (high - low) / 2,
        ),
    ),
]
