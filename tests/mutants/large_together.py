"""Ports with a faulty path for when the product of two sizes is large."""

import numpy as np

from mutants import Mutant
from mutants.combinations import IMPORTANCE, special


def product(first, second):
    """The lengths of two arguments, or one's length and width, multiply to more than 2²⁰."""

    def size(given, name):
        value = given["X"].T if name == "features" else given[name]
        return len(getattr(value, "trees", value))

    return lambda given: size(given, first) * size(given, second) > 2**20


def last_columns_skipped(X):
    return X[:, : X.shape[1] // 4 * 4]


def first_column_skipped(X):
    return X * (np.arange(X.shape[1]) > 0)


def whole_blocks(items):
    return items[: len(items) // 8 * 8]


def tail_as_head(rows):
    """The last, partial block reads the rows of the first."""
    return np.concatenate([whole_blocks(rows), rows[: len(rows) % 8]])


CELLS, VISITS = product("X", "features"), product("X", "trees")
GROWERS = ("best_split", "grow_tree", "grow_forest", "random_forest", "boost")
FAULTY = {
    "CART-best-cut": {
        **{
            f"{name}-skips-the-last-features": special(name, CELLS, X=last_columns_skipped)
            for name in GROWERS
        },
        "first-feature-skipped": special("grow_tree", CELLS, X=first_column_skipped),
    },
    "CART-leaf-value": {
        "last-targets-misread": special("grow_tree", CELLS, y=tail_as_head),
    },
    "CART-routing": {"apply-misreads-last-rows": special("apply_tree", CELLS, X=tail_as_head)},
    "CART-prediction": {"last-rows-misread": special("predict_tree", CELLS, X=tail_as_head)},
    "CART-importance": {
        "last-trees-gain-nothing": special("impurity_importance", VISITS, trees=whole_blocks)
    },
    "BAG-mean": {"last-trees-not-averaged": special("forest_mean", VISITS, trees=whole_blocks)},
    "BAG-out-of-bag-mean": {
        "last-bags-misread": special("out_of_bag_mean", VISITS, bags=tail_as_head)
    },
    "BST-staged": {
        f"{name}-misreads-last-rows": special(name, product("X", "booster"), X=tail_as_head)
        for name in ("staged_predict", "predict_booster")
    },
    "QNT-membership": {
        **{
            f"weights-misread-{rows}-by-{other}": special(
                "leaf_weights", product(rows, other), **{rows: tail_as_head}
            )
            for rows, other in (("X", "trees"), ("X_train", "trees"), ("X", "X_train"))
        },
        "last-queries-misread": special("forest_quantiles", VISITS, X=tail_as_head),
    },
    "QNT-out-of-bag": {
        "out-of-bag-forgets-membership": special(
            "out_of_bag_quantiles", product("X_train", "trees"), membership=None
        )
    },
    "PRM-loss": {"wide-table-misread": special(IMPORTANCE, CELLS, X=tail_as_head)},
    "PRM-repeats": {
        "last-repeats-misread": special(
            IMPORTANCE, product("X", "permutations"), permutations=tail_as_head
        ),
    },
    **{
        clause: {
            f"{name}-drops-background": special(
                name, product("X", "background"), background=whole_blocks
            )
        }
        for clause, name in (
            ("SHP-interventional", "shapley_values"),
            ("SHP-trees", "tree_shapley_values"),
        )
    },
}
MUTANTS = [
    Mutant(name, clause, replace=port, check="*-large-together")
    for clause, ports in FAULTY.items()
    for name, port in ports.items()
]
MUTANTS.append(
    Mutant(
        "last-bags-grow-the-first-trees",
        "CART-best-cut",
        replace=special("grow_forest", product("X", "bags"), bags=tail_as_head),
        check="*-many-and-long",
    )
)
