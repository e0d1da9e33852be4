"""Whole libraries behind `fit_model`: the plain trainer, with one switch on for each fault."""

from mutants import Mutant, Variant
from mutants._trainer import library

FLOAT32_FEATURES = {"features": "float32", "sums": "float64"}


def faulty(switch, clause, check, *others, precision="float64", **own):
    return Mutant(
        " with ".join([switch, *others, *own]),
        clause,
        replace={"fit_model": library(switch, *others, **own)},
        check=check.replace(" ", "-model-"),
        precision=precision,
    )


MUTANTS = [
    # Held to what was asked, and to what is declared
    faulty("states-its-depth", "FIT-settings", "tree grid", "ignores-max_depth", max_depth=2),
    faulty("samples-unasked", "FIT-settings", "booster grid", row_fraction=0.5),
    faulty("ignores-max_depth", "CART-stopping", "tree grid"),
    faulty("ignores-min_samples_leaf", "CART-legal-cut", "forest leaf-floor"),
    faulty("ignores-bag_size", "BAG-size", "forest small-bags"),
    faulty("ignores-max_features", "CART-feature-sampling", "forest feature-draws"),
    faulty("ignores-sample_weight", "CART-sample-weight", "forest weights"),
    faulty("ignores-l2_regularization", "BST-gain", "booster l2-penalty"),
    faulty("says-random", "FIT-conventions", "tree conventions"),
    faulty("says-float32", "FIT-conventions", "forest conventions", "float32-sums"),
    faulty("changes-its-conventions", "FIT-conventions", "booster conventions"),
    faulty("no-quantiles", "FIT-answers", "quantile-forest grid"),
    faulty("float32-sums", "CART-leaf-value", "tree continuous", precision=FLOAT32_FEATURES),
    # Faults of any library
    faulty("absolute-epsilon", "CART-stopping", "tree tiny-features"),
    faulty("uncentred", "CART-best-cut", "tree offset-targets"),
    faulty("secretly-less-than", "BAG-mean", "forest grid"),
    faulty("narrow-thresholds", "BST-staged", "booster continuous"),
    faulty("skips-last-features", "CART-best-cut", "forest long-and-wide"),
    faulty(
        "midpoint-rounds-up",
        "CART-threshold",
        "tree many-values",
        "float32-features",
        precision=FLOAT32_FEATURES,
    ),
    faulty("one-sample", "BAG-draws", "forest many-trees"),
    faulty("seed-plus-index", "BAG-draws", "forest seeds"),
    faulty("secretly-pooled", "QNT-average", "quantile-forest continuous"),
    faulty("loses-a-member", "QNT-average", "quantile-forest large-leaves"),
    faulty("loses-a-member", "QNT-membership", "quantile-forest large-leaves", "pooled"),
    # Histograms
    faulty("never-subtracts", "HIST-cuts", "booster histograms"),
    faulty("never-subtracts", "CART-best-cut", "forest continuous", max_bins=255),
    faulty("skips-odd-bins", "HIST-cuts", "forest histograms"),
    faulty("midpoint-for-edge", "HIST-cuts", "tree histograms"),
    faulty("one-bin", "HIST-bins", "tree histograms"),
    faulty("one-bin-too-many", "HIST-bins", "booster bin-counts"),
    faulty("last-value-shares-a-bin", "HIST-bins", "forest bin-counts"),
    faulty("bins-ignore-weights", "HIST-bins", "booster weighted-bins"),
    # Missing values and categories
    faulty("missing-is-zero", "MIS-cuts", "tree missing-values"),
    faulty("missing-always-right", "MIS-cuts", "booster missing-values"),
    faulty("never-parts-missing", "MIS-cuts", "forest missing-values"),
    faulty("predicts-missing-right", "MIS-routing", "booster missing-values"),
    faulty("missing-is-category-0", "CART-best-cut", "tree categories-with-missing-values"),
    faulty("codes-as-numbers", "CAT-best-cut", "forest categories"),
    faulty("orders-by-sum", "CAT-best-cut", "booster categories"),
    faulty("one-word-of-categories", "CAT-routing", "booster categories"),
    # Sampling
    faulty("one-sample", "SMP-rows", "booster row-draws", "coin-for-each-row"),
    faulty("ignores-row_fraction", "SMP-rows", "booster row-sampling", row_fraction=0.5),
    faulty("updates-only-the-sample", "SMP-rows", "booster row-sampling"),
    faulty("ignores-max_features", "SMP-columns", "booster feature-draws", "uncentred"),
    faulty("dishonest", "SMP-honest", "forest honest"),
    # Losses
    faulty("starts-at-the-mean", "LOSS-start", "booster quantile-loss"),
    faulty("log-link-starts-at-zero", "LOSS-start", "booster gamma-loss"),
    faulty("no-curvature", "LOSS-rounds", "booster tweedie-loss"),
    faulty("forgets-the-link", "LOSS-rounds", "booster poisson-loss"),
    faulty("cuts-on-residuals", "LOSS-rounds", "booster absolute-loss"),
    faulty("mean-for-median", "LOSS-leaf-value", "tree absolute-loss"),
    faulty("unweighted-median", "LOSS-leaf-value", "forest weights-with-absolute-loss"),
    faulty("unweighted-absolute-cuts", "LOSS-tree-criteria", "tree weights-with-absolute-loss"),
    # Penalties, limits and constraints
    faulty("l1-only-in-cuts", "LIM-shrunk-leaf", "booster l1-penalty"),
    faulty("limit-only-in-leaves", "LIM-shrunk-leaf", "booster step-limit"),
    faulty("one-leaf-too-many", "LIM-leaves", "forest leaf-limit"),
    faulty("secretly-by-depth", "LIM-leaves", "booster leaf-limit"),
    faulty("halves-the-gain", "LIM-min-gain", "tree gain-limit"),
    faulty("forgets-bounds", "MON-cuts", "booster monotone"),
    faulty("members-break-constraint", "MON-kept", "quantile-forest monotone"),
]


def correct(name, check, *switches, precision="float64", **own):
    replace = {"fit_model": library(*switches, **own)}
    return Variant(name, replace=replace, check=check, precision=precision)


OTHER_WAYS = "less-than by-depth zero-gain-stops listed-go-right draws-per-tree coin-for-each-row"
VARIANTS = [
    correct("the plain trainer", "booster-model-histograms*"),
    correct(
        "other conventions",
        "booster-model-missing-values-with-[clqr]*",
        *OTHER_WAYS.split(),
        "zero-is-negative",
        "equal-width",
    ),
    correct("thresholds at the lower value", "forest-model-honest", "lower", "counts-copies"),
    correct(
        "255 bins in float32",
        "quantile-forest-model-h*",
        "pooled",
        "float32-features",
        "float32-sums",
        "uncentred",
        precision="float32",
        max_bins=255,
    ),
]
