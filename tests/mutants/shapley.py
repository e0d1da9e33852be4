"""Faulty and correct ports of Shapley values. Most of the faulty ones still add up."""

from collections import Counter
from functools import partial
from math import comb, factorial

import numpy as np

import qrf_ref
from mutants import Mutant, Variant
from qrf_conformance.core.trees import Booster, Tree

right, right_conditional, right_for_trees = (
    qrf_ref.shapley_values,
    qrf_ref.conditional_shapley_values,
    qrf_ref.tree_shapley_values,
)
right_for_paths = qrf_ref.path_dependent_shapley_values


def worths(predict, X, background, real=np.float64):
    """The coalitions, (2^p, p), and their worths, (rows, 2^p), each from a plain running sum."""
    p = X.shape[1]
    known = (np.arange(2**p)[:, None] >> np.arange(p)) % 2 == 1
    hybrids = np.where(known[:, None], X[:, None, None], background)
    predicted = predict(hybrids.reshape(-1, p)).reshape(hybrids.shape[:3]).astype(real)
    return known, predicted.cumsum(axis=2)[..., -1] / real(len(background))


def signed_sum(
    predict, X, background, weight=lambda k, p: 1 / (p * comb(p - 1, k)), real=np.float64
):
    """Adds each worth to the features that are in its coalition, and takes it from the others."""
    known, worth = worths(predict, X, background, real)
    p, size = X.shape[1], known.sum(axis=1, keepdims=True)
    table = np.array([weight(k, p) for k in range(p)] + [0], real)
    return (worth[..., None] * np.where(known, table[size - 1], -table[size])).cumsum(axis=1)[:, -1]


def kernel_regression(predict, X, background):
    """Weighted least squares over all the coalitions, with the last value fixed by efficiency."""
    known, worth = worths(predict, X, background)
    p, size = X.shape[1], known[1:-1].sum(axis=1)
    root = np.array([(comb(p, k) * k * (p - k)) ** -0.5 for k in size.tolist()])[:, None]
    gain, inside = (worth - worth[:, :1]).T, known[1:-1] * 1.0
    design, target = inside[:, :-1] - inside[:, -1:], gain[1:-1] - inside[:, -1:] * gain[-1]
    rest = np.linalg.lstsq(root * design, root * target, rcond=None)[0] if p > 1 else gain[:0]
    return np.vstack([rest, gain[-1] - rest.sum(axis=0)]).T


def over_orders(predict, X, background, orders):
    _, worth = worths(predict, X, background)
    values = np.zeros(X.shape)
    for order in (orders := orders(X.shape[1])):
        values[:, order] += np.diff(worth[:, np.append(0, np.cumsum(1 << order))])
    return values / len(orders)


def sampled(p):
    return [np.random.default_rng(seed).permutation(p) for seed in range(2000)]


def made_to_add_up(port):
    def repaired(predict, X, background):
        values = port(predict, X, background)
        gap = predict(X) - predict(background).mean() - values.sum(axis=1)
        return values + gap[:, None] / X.shape[1]

    return repaired


def wider_than(p, faulty):
    return lambda f, X, Z: (faulty if X.shape[1] > p else right)(f, X, Z)


def column_shuffled(background):
    return np.random.default_rng(0).permuted(background, axis=0)


def near_matches(predict, X, background):
    return right_conditional(predict, np.round(X, 9), np.round(background, 9))


def trees_of(model):
    return [model] if isinstance(model, Tree) else getattr(model, "trees", model)


def walk_pairs(model, X, background, real=np.float64, remembers=True, share=None):
    """Walks each tree with a row and a background row, forking where they part."""
    share = share or (lambda a, b: factorial(a - 1) * factorial(b) / factorial(a + b))
    values = np.zeros(X.shape, real)
    for tree in trees_of(model):
        inner = tree.feature >= 0

        def turns(rows, tree=tree, inner=inner):
            return [row.tobytes() for row in (rows[:, tree.feature] <= tree.threshold) & inner]

        feature, children = tree.feature.tolist(), np.array([tree.right, tree.left]).T.tolist()
        explained, others, done = turns(X), Counter(turns(background)), {}
        for x in set(explained):
            done[x] = found = np.zeros(X.shape[1], real)
            for z, count in others.items():
                waiting = [(0, (), ())]
                while waiting:
                    node, A, B = waiting.pop()
                    j, to = feature[node], children[node]
                    if j < 0:
                        for sign, own, other in ((1, A, B), (-1, B, A)):
                            if own:
                                found[list(own)] += real(
                                    sign * count * tree.value[node] * share(len(own), len(other))
                                )
                    elif x[node] == z[node] or (remembers and j in A + B):
                        waiting.append((to[(z if j in B else x)[node]], A, B))
                    else:
                        waiting += [(to[x[node]], (*A, j), B), (to[z[node]], A, (*B, j))]
        values += np.array([done[x] for x in explained])
    return values / len(background) / (len(model) if isinstance(model, list) else 1)


def factorials_in_32_bits(a, b):
    return factorial(a - 1) * factorial(b) / (factorial(a + b) % 2**32 or 1)


def with_trees(change):
    def port(model, X, background):
        trees = change(trees_of(model))
        return right_for_trees(
            Booster(0, trees) if isinstance(model, Booster) else trees, X, background
        )

    return port


def each_tree(field, change):
    return with_trees(
        lambda trees: [t._replace(**{field: change(getattr(t, field))}) for t in trees]
    )


def extend_and_unwind(model, X, covers):
    """The usual TreeSHAP: multiply a path's features in, then divide each one out again."""
    values = np.zeros(X.shape)
    for tree, cover in zip(trees_of(model), covers, strict=True):
        for value, sides in paths(tree, cover, X):
            d, weights = len(sides), np.ones((1, len(X)))
            for size, (o, z) in enumerate(sides.values(), 1):
                s, none = np.arange(size + 1)[:, None], np.zeros((1, len(X)))
                unknown, known = np.vstack([weights, none]), np.vstack([none, weights])
                weights = (z * unknown * (size - s) + o * known * s) / (size + 1)
            for j, (o, z) in sides.items():
                rest, inside = weights[d], 0
                for s in range(d - 1, -1, -1):
                    inside = inside + (term := rest * (d + 1) / (s + 1))
                    rest = weights[s] - term * z * (d - s) / (d + 1)
                outside = (d + 1) / (d - np.arange(d)) @ weights[:d]
                values[:, j] += value * np.where(o, (1 - z) * inside, -outside)
    return values / (len(model) if isinstance(model, list) else 1)


def paths(tree, cover, X, player=lambda node, j: j):
    """Each leaf's value, and for each player on its path the o and z of SHP-path-dependent."""
    waiting = [(0, {})]
    while waiting:
        node, sides = waiting.pop()
        if (j := tree.feature[node]) < 0:
            yield tree.value[node], sides
            continue
        (o, z), left = sides.get(player(node, j), (True, 1)), X[:, j] <= tree.threshold[node]
        for child, goes in ((tree.left[node], left), (tree.right[node], ~left)):
            side = o & goes, z * cover[child] / cover[node]
            waiting.append((child, sides | {player(node, j): side}))


def by_coefficients(model, X, covers, player=lambda node, j: j, weight=lambda s, d: 1 / d):
    """The mean product over the coalitions of each size, with each feature left out in turn."""
    values = np.zeros(X.shape)
    for tree, cover in zip(trees_of(model), covers, strict=True):
        for value, sides in paths(tree, cover, X, player):
            d, (o, z) = len(sides), (np.array([side[k] for side in sides.values()]) for k in (0, 1))
            means = np.zeros((d + 2, d, len(X)))
            means[1] = 1
            for n in range(1, d):
                s, k = np.arange(n + 1)[:, None, None], (np.arange(d) + n) % d
                known, unknown = means[: n + 1] * o[k], means[1 : n + 2] * z[k, None]
                means[1 : n + 2] = (s * known + (n - s) * unknown) / n
            total = np.tensordot([weight(s, d) for s in range(d)], means[1:-1], 1)
            for at, key in enumerate(sides):
                values[:, key % X.shape[1]] += value * (o[at] - z[at]) * total[at]
    return values / (len(model) if isinstance(model, list) else 1)


def with_covers(change):
    return lambda model, X, covers: right_for_paths(model, X, [change(each) for each in covers])


def by_orders(orders):
    return partial(over_orders, orders=orders)


FAULTY = {
    ("shapley_values", "SHP-formula"): {
        "banzhaf-weights": made_to_add_up(partial(signed_sum, weight=lambda k, p: 2.0 ** (1 - p))),
        "one-order": by_orders(lambda p: [np.arange(p)]),
        "an-order-and-its-reverse": by_orders(lambda p: [np.arange(p), np.arange(p)[::-1]]),
        "samples-past-twelve-features": wider_than(12, by_orders(sampled)),
        "factorial-overflows": partial(
            signed_sum, weight=lambda k, p: factorials_in_32_bits(k + 1, p - k - 1)
        ),
        "integer-answers": lambda f, X, Z: np.round(right(f, X, Z)),
        "float32-rows": lambda f, X, Z: right(f, np.float32(X), Z),
        "close-features-are-dummies": lambda f, X, Z: right(
            f, np.where(np.isclose(X, Z[0]), Z[0], X), Z
        ),
    },
    ("shapley_values", "SHP-interventional"): {
        "mean-background-row": lambda f, X, Z: right(f, X, Z.mean(axis=0, keepdims=True)),
        "first-background-row": lambda f, X, Z: right(f, X, Z[:1]),
        "columns-drawn-apart": lambda f, X, Z: right(f, X, column_shuffled(Z)),
        "distinct-background-rows": lambda f, X, Z: right(f, X, np.unique(Z, axis=0)),
        "chunks-of-1024-rows-mixed-up": lambda f, X, Z: right(f, X[np.arange(len(X)) % 1024], Z),
        "background-cut-to-100": lambda f, X, Z: right(f, X, Z[:100]),
        "background-cut-to-65536": lambda f, X, Z: right(f, X, Z[: 2**16]),
    },
    ("shapley_values", "SHP-axioms"): {
        "worth-of-nothing-shared-out": lambda f, X, Z: right(f, X, Z) + f(Z).mean() / X.shape[1],
        "favours-early-features": by_orders(lambda p: [np.arange(p)]),
    },
    ("shapley_values", "NUM-scale"): {
        "small-values-are-zero": lambda f, X, Z: (v := right(f, X, Z)) * (abs(v) > 1e-10),
    },
    ("shapley_values", "NUM-refusal"): {
        "background-is-broadcast": lambda f, X, Z: right(
            f, X, np.broadcast_to(Z, (len(Z), X.shape[1]))
        ),
    },
    ("conditional_shapley_values", "SHP-conditional"): {
        "interventional-instead": right,
        "matches-count-once": lambda f, X, Z: right_conditional(f, X, np.unique(Z, axis=0)),
        "row-joins-the-background": lambda f, X, Z: right_conditional(f, X, np.vstack([Z, X])),
        "close-values-match": near_matches,
    },
    ("tree_shapley_values", "SHP-trees"): {
        "repeated-feature-is-two-players": partial(walk_pairs, remembers=False),
        "forest-is-summed": lambda m, X, Z: right_for_trees(Booster(0, trees_of(m)), X, Z),
        "booster-is-averaged": lambda m, X, Z: right_for_trees(trees_of(m), X, Z),
        "trees-route-with-less-than": each_tree("threshold", lambda t: np.nextafter(t, -np.inf)),
        "trees-with-float32-thresholds": each_tree("threshold", np.float32),
        "eight-bit-features": each_tree("feature", lambda f: np.where(f < 0, f, f % 256)),
        "only-255-trees": with_trees(lambda trees: trees[:255]),
        "tree-background-cut-to-100": lambda m, X, Z: right_for_trees(m, X, Z[:100]),
        "long-paths-overflow": partial(walk_pairs, share=factorials_in_32_bits),
    },
    ("path_dependent_shapley_values", "SHP-path-dependent"): {
        "unwinding-cancels-on-long-paths": extend_and_unwind,
        "each-cut-is-a-player": lambda m, X, C: by_coefficients(
            m, X, C, player=lambda node, j: node * X.shape[1] + j
        ),
        "paths-with-banzhaf-weights": partial(
            by_coefficients, weight=lambda s, d: comb(d - 1, s) / 2 ** (d - 1)
        ),
        "covers-ignored": with_covers(np.ones_like),
        "covers-rounded-up": with_covers(np.ceil),
        "covers-with-an-epsilon": with_covers(lambda cover: cover + 1e-15),
        "paths-of-a-forest-summed": lambda m, X, C: right_for_paths(Booster(0, trees_of(m)), X, C),
        "paths-route-with-less-than": lambda m, X, C: right_for_paths(
            m, np.nextafter(X, np.inf), C
        ),
    },
}

MUTANTS = [
    Mutant(name, clause, replace={operation: port})
    for (operation, clause), ports in FAULTY.items()
    for name, port in ports.items()
]

VARIANTS = [
    Variant(
        "signed-sums-and-pair-walks",
        replace={"shapley_values": signed_sum, "tree_shapley_values": walk_pairs},
    ),
    Variant("path-coefficients", replace={"path_dependent_shapley_values": by_coefficients}),
    Variant("kernel-regression", replace={"shapley_values": kernel_regression}),
    Variant(
        "single-precision",
        replace={
            "shapley_values": partial(signed_sum, real=np.float32),
            "conditional_shapley_values": lambda *arguments: np.float32(
                right_conditional(*arguments)
            ),
            "tree_shapley_values": partial(walk_pairs, real=np.float32),
        },
        precision="float32",
    ),
]
