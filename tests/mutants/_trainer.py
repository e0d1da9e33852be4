"""A plain library behind `fit_model`, which shares no code with the reference or the judge.

Each switch is a fault, or a convention that the answer declares. Given targets and settings as
fractions, it computes in fractions, but for the logarithms of some losses.
"""

import heapq
from itertools import count

import numpy as np

CONVENTIONS = {
    "less-than": {"left_if": "<"},
    "lower": {"threshold": "lower"},
    "by-depth": {"order": "by_depth"},
    "zero-gain-stops": {"zero_gain": "stops"},
    "listed-go-right": {"categories_go": "right"},
    "draws-per-tree": {"feature_draws": "tree"},
    "counts-copies": {"leaf_floor": "copies"},
    "pooled": {"members": "in_bag", "combine": "pooled", "method": "linear"},
    "says-random": {"threshold": "random"},
    "says-float32": {"node_sums": "float32"},
}
DEFAULTS = {
    **dict.fromkeys(["n_trees", "min_samples_leaf", "learning_rate"], 1),
    **dict.fromkeys(["l2_regularization", "l1_regularization", "min_gain", "seed"], 0),
    **dict.fromkeys(["max_depth", "max_leaves", "max_step"], np.inf),
    **dict.fromkeys(["sample_weight", "levels", "bag_size", "row_fraction", "honest"]),
    **dict.fromkeys(["max_features", "max_bins", "monotone", "level", "delta", "power"]),
    "loss": "squared",
    "categorical": (),
}
POWERS = {"poisson": 1, "gamma": 2}


def library(*switches, **own):
    """`fit_model` with these switches on, and these settings in place of the defaults."""

    def fit_model(X, y, queries, kind, **asked):
        asked = {key: value for key, value in asked.items() if f"ignores-{key}" not in switches}
        return Fit(set(switches), X, y, kind, DEFAULTS | own | asked).answer(queries)

    return fit_model


def quantile(values, weights, levels):
    order = np.argsort(values, kind="stable")
    reached = np.cumsum(weights[order])
    at = np.searchsorted(
        reached.astype(float), np.multiply(levels, float(reached[-1])) * (1 - 1e-12)
    )
    return values[order][np.where(np.equal(levels, 1), -1, at)]


class Fit:
    def __init__(self, on, X, y, kind, settings):
        vars(self).update(settings)
        self.on, self.X, self.y, self.boosted = on, X, y, kind == "booster"
        self.w = y * 0 + 1 if self.sample_weight is None else self.sample_weight
        if np.isnan(y.astype(float)).any() or not self.w.any():
            raise ValueError("y must be finite, and some weight positive")
        if "float32-sums" in on:
            self.y, self.w = y.astype(np.float32), self.w.astype(np.float32)
        self.X = self.read(X)
        self.rng = np.random.default_rng(self.seed)
        self.power = POWERS.get(self.loss, self.power)
        self.level = 0.5 if self.loss == "absolute" else self.level
        self.signs = np.zeros(X.shape[1], int) if self.monotone is None else self.monotone
        self.edges = self.max_bins and [self.bin_edges(at) for at in range(X.shape[1])]
        self.bagged = kind == "forest" or self.row_fraction
        self.base = self.start() if self.boosted else 0
        self.trees, self.bags, self.leaf_bags = [], [], []
        F = self.y * 0 + self.base
        for index in range(self.n_trees):
            self.draw_rows(index)
            self.trees.append(tree := self.grow(F))
            if self.boosted:
                step = np.array(tree["value"], F.dtype)[self.route(tree, self.X, fitting=True)]
                F = F + step * (self.bags[-1] if "updates-only-the-sample" in on else 1)

    def read(self, X):
        return np.nan_to_num(X) if "missing-is-zero" in self.on else X

    def bin_edges(self, feature):
        """HIST-bins: an edge in each gap, or in those that best even out the weight."""
        held = ~np.isnan(self.X[:, feature]) & (self.w > 0)
        x, w = self.X[held, feature], self.w[held].astype(float)
        values, bins = np.unique(x), self.max_bins + ("one-bin-too-many" in self.on)
        if feature in self.categorical or len(values) < 2 or "one-bin" in self.on:
            return np.empty(0)
        if "equal-width" in self.on:
            return np.linspace(values[0], values[-1], bins + 1)[1:-1]
        at = np.arange(len(values) - 1)
        if len(values) > bins - ("last-value-shares-a-bin" in self.on):
            w = np.ones(len(x)) if "bins-ignore-weights" in self.on else w
            at = np.searchsorted(values, quantile(x, w, np.arange(1, bins) / bins))
            at = np.unique(at.clip(max=len(values) - 2 - ("last-value-shares-a-bin" in self.on)))
        return np.array([self.between(values[i], values[i + 1]) for i in at])

    def between(self, low, high):
        middle = low / 2 + high / 2
        if "float32-features" in self.on:
            middle = float(np.float32(middle))
        if "less-than" in self.on:
            return middle if middle > low else high
        if "midpoint-rounds-up" in self.on:
            return middle
        return low if "lower" in self.on or middle == high else middle

    def draw_rows(self, index):
        rows, n = np.flatnonzero(self.w), len(self.y)
        rng = np.random.default_rng(self.seed + index) if "seed-plus-index" in self.on else self.rng
        rng = np.random.default_rng(0) if "one-sample" in self.on else rng
        if self.row_fraction and "coin-for-each-row" in self.on:
            rows = rng.permutation(rows[rng.random(len(rows)) < self.row_fraction])
        elif self.row_fraction:
            rows = rng.permutation(rows)[: int(self.row_fraction * len(rows))]
        elif self.bagged:
            rows = rng.choice(rows, self.bag_size or n)
        cutting, filling = np.array_split(rows, 2) if self.honest else (rows, rows)
        self.bags.append(np.bincount(cutting, minlength=n))
        self.leaf_bags.append(np.bincount(filling, minlength=n))

    def least_loss(self, r, w):
        """LOSS-leaf-value"""
        if self.level and "mean-for-median" not in self.on:
            return quantile(r, w * 0 + 1 if "unweighted-median" in self.on else w, self.level)
        if self.delta:
            low, high = r.min(), r.max()
            for _ in range(60):
                middle = (low + high) / 2
                rising = (r - middle).clip(-self.delta, self.delta) @ w > 0
                low, high = (middle, high) if rising else (low, middle)
            return low
        return r[0] + ((r - r[0]) * w).sum() / w.sum()

    def start(self):
        y, w = self.y[self.w > 0], self.w[self.w > 0]
        if self.power:
            return np.log(float(self.least_loss(y, w))) * ("log-link-starts-at-zero" not in self.on)
        return (y * w).sum() / w.sum() if "starts-at-the-mean" in self.on else self.least_loss(y, w)

    def targets(self, F):
        """LOSS-rounds: what a tree is grown on, and the factor on each row's weight."""
        y, p = self.y, self.power
        if not self.boosted:
            return y, 1
        if p:
            a, b = y * np.exp((1 - p) * F), np.exp((2 - p) * F)
            h = b * 0 + 1 if "no-curvature" in self.on else (p - 1) * a + (2 - p) * b
            return (a - b) / h, h
        if self.level and "cuts-on-residuals" not in self.on:
            positive = y > F if "zero-is-negative" in self.on else y >= F
            return (y * 0 + positive - 1 + self.level) * (1 + (self.loss == "absolute")), 1
        return (y - F).clip(-self.delta, self.delta) if self.delta else y - F, 1

    def step(self, H, G, bounds):
        """LIM-shrunk-leaf"""
        l1 = self.l1_regularization * ("l1-only-in-cuts" not in self.on or self.searching)
        limit = np.inf if "limit-only-in-leaves" in self.on and self.searching else self.max_step
        value = (G - np.clip(G, -l1, l1)) / (H + self.l2_regularization)
        return np.clip(np.clip(value, -limit, limit), *bounds)

    def score(self, H, G, value):
        penalty = 2 * self.l1_regularization * abs(value)
        return value * (2 * G - (H + self.l2_regularization) * value) - penalty

    def gains(self, t, w, at, sign, bounds):
        """The gain of a cut after each of the places `at` among ordered rows."""
        if self.loss == "absolute" and not self.boosted:
            w = w * 0 + 1 if "unweighted-absolute-cuts" in self.on else w
            left = np.arange(len(t)) <= at[:, None]
            return errors(t, w[None]) - errors(t, w * left) - errors(t, w * ~left)
        shrunk = self.l2_regularization or self.l1_regularization or self.max_step < np.inf
        plain = not (shrunk or self.signs.any() or (self.power and not self.boosted))
        if plain and "uncentred" not in self.on:
            t = t - t[0]
        (HL, GL), (HR, GR) = (
            [np.cumsum(terms[::way])[::way][at + (way < 0)] for terms in (w, w * t)]
            for way in (1, -1)
        )
        if plain and "uncentred" in self.on:
            return GL**2 / HL + GR**2 / HR - (GL + GR) ** 2 / (HL + HR)
        if plain:
            return HL / (HL + HR) * HR * (GL / HL - GR / HR) ** 2
        H, G = w.sum(), (w * t).sum()
        if self.power and not self.boosted:
            sides = [g * np.log((g / h / (G / H)).astype(float)) for h, g in ((HL, GL), (HR, GR))]
            return np.where((GL > 0) & (GR > 0), sum(sides), -np.inf)
        left, right = self.step(HL, GL, bounds), self.step(HR, GR, bounds)
        gain = self.score(HL, GL, left) + self.score(HR, GR, right)
        gain = gain - self.score(H, G, self.step(H, G, bounds))
        return np.where(sign * (right - left) >= 0, gain, -np.inf)

    def keys(self, feature, rows, t, w):
        """Each order in which to scan a feature. A cut lies between two different keys."""
        x = self.X[rows, feature]
        missing = np.isnan(x)
        if feature in self.categorical:
            blank = 0 if "missing-is-category-0" in self.on else -1
            place = np.unique(np.where(missing, blank, x), return_inverse=True)[1]
            masks = place == np.arange(place.max() + 1)[:, None]
            means = [
                (w * t)[m].sum() / (1 if "orders-by-sum" in self.on else w[m].sum()) for m in masks
            ]
            return [
                place if "codes-as-numbers" in self.on else np.argsort(np.argsort(means))[place]
            ]
        if self.edges:
            x = self.edges[feature].searchsorted(x, "right" if "less-than" in self.on else "left")
            x = x // 2 if "skips-odd-bins" in self.on else x
        ends = (
            [np.inf, -np.inf]
            if missing.any() and "missing-always-right" not in self.on
            else [np.inf]
        )
        return [np.where(missing, end, x) for end in ends]

    def best_cut(self, rows, summed, bounds):
        """The gain, feature and left rows of the best cut. `summed` is `rows`, unless by fault."""
        best, t, w, p = (-np.inf, 0, None), self.t[summed], self.h[summed], self.X.shape[1]
        counts = np.isin(summed, rows) * (
            self.bags[-1][summed] if "counts-copies" in self.on else 1
        )
        features = self.features if "draws-per-tree" in self.on else self.draw_features()
        if "skips-last-features" in self.on and len(rows) * p > 2**20:
            features = features[: p - p % 4]
        for feature in features:
            for key in self.keys(feature, summed, t, w):
                order = np.argsort(key, kind="stable")
                key, below = key[order], np.cumsum(counts[order])[:-1]
                legal = (key[:-1] < key[1:]) & (key[:-1] > -np.inf)
                legal &= np.minimum(below, counts.sum() - below) >= self.min_samples_leaf
                if "never-parts-missing" in self.on:
                    legal &= key[1:] < np.inf
                if "absolute-epsilon" in self.on:
                    legal &= key[1:] - key[:-1] > 1e-7
                if (at := np.flatnonzero(legal)).size:
                    gains = self.gains(t[order], w[order], at, self.signs[feature], bounds)
                    if gains.max() > best[0]:
                        left = summed[order][: at[gains.argmax()] + 1]
                        best = gains.max(), feature, np.isin(rows, left)
        return best

    def draw_features(self):
        p = self.X.shape[1]
        return (
            np.sort(self.rng.permutation(p)[: self.max_features]) if self.max_features else range(p)
        )

    def describe(self, feature, x, left):
        """The cut that sends these values left."""
        missing = np.isnan(x)
        cut = {"feature": feature, "missing_left": bool(left[missing].any())}
        if feature in self.categorical:
            listed = left != ("listed-go-right" in self.on)
            return cut | {"categories": np.unique(x[listed & ~missing]).astype(int).tolist()}
        low, high = x[left & ~missing].max(), x[~left & ~missing].min(initial=np.inf)
        if high == np.inf:
            return cut | {"threshold": np.inf}
        if self.edges and "midpoint-for-edge" not in self.on:
            edges = self.edges[feature]
            side = "right" if "less-than" in self.on else "left"
            return cut | {"threshold": edges[edges.searchsorted(low, side)]}
        return cut | {"threshold": self.between(low, high)}

    def grow(self, F):
        self.t, curvature = self.targets(F)
        self.h, self.features = (
            self.w * curvature * self.bags[-1].astype(F.dtype),
            self.draw_features(),
        )
        self.searching, nodes, limits, waiting, turn = True, [], [], [], count()

        def open_node(rows, summed, depth, bounds):
            blank = {"feature": -1, "threshold": 0, "left": -1, "right": -1, "value": 0}
            nodes.append(blank | {"missing_left": False, "categories": None})
            limits.append((rows, bounds))
            if depth < self.max_depth and self.t[rows].min() < self.t[rows].max():
                gain, feature, left = self.best_cut(rows, summed, bounds)
                gain = gain / 2 if "halves-the-gain" in self.on else gain
                # Where no penalty applies, a gain is negative only by rounding.
                unpenalised = not (self.boosted or self.signs.any() or self.min_gain)
                enough = gain > self.min_gain or (
                    "zero-gain-stops" not in self.on and (gain == self.min_gain or unpenalised)
                )
                if left is not None and enough:
                    rank = depth if self.on & {"by-depth", "secretly-by-depth"} else -gain
                    heapq.heappush(
                        waiting, (rank, next(turn), len(nodes) - 1, depth, feature, left)
                    )
            return len(nodes) - 1

        everything = np.flatnonzero(self.bags[-1])
        open_node(everything, everything, 0, (-np.inf, np.inf))
        while waiting and (len(nodes) + 1) // 2 < self.max_leaves + (
            "one-leaf-too-many" in self.on
        ):
            *_, node, depth, feature, left = heapq.heappop(waiting)
            (rows, (low, high)), sign = limits[node], self.signs[feature]
            sides, bounds = (rows[left], rows[~left]), [(low, high)] * 2
            if sign and "forgets-bounds" not in self.on:  # MON-cuts
                middle = sum(self.mean_step(side, self.h, (low, high)) for side in sides) / 2
                bounds = [(low, middle), (middle, high)][::sign]
            nodes[node] |= self.describe(feature, self.X[rows, feature], left)
            for name, side, own in zip(("left", "right"), sides, bounds, strict=True):
                stale = "never-subtracts" in self.on and 2 * len(side) > len(rows)
                nodes[node][name] = open_node(side, rows if stale else side, depth + 1, own)
        tree = {key: [node[key] for node in nodes] for key in nodes[0]}
        self.searching, filled = False, np.flatnonzero(self.leaf_bags[-1])
        weight = (
            self.w * curvature * (self.bags[-1] + self.leaf_bags[-1]).astype(F.dtype)
            if self.honest
            else self.h
        )
        reached = self.route(tree, self.X[filled]) if self.honest else None
        for node, (rows, bounds) in enumerate(limits):
            if tree["left"][node] < 0:
                if self.honest and "dishonest" not in self.on and (reached == node).any():
                    rows = filled[reached == node]
                if self.level or self.delta or not (self.boosted or self.signs.any()):
                    value = self.least_loss((self.y - F)[rows], weight[rows])
                else:
                    value = self.mean_step(rows, weight, bounds)
                tree["value"][node] = self.learning_rate * value
        return tree

    def mean_step(self, rows, weight, bounds):
        return self.step(weight[rows].sum(), (weight[rows] * self.t[rows]).sum(), bounds)

    def route(self, tree, X, fitting=False):
        on = self.on if not fitting else self.on & set(CONVENTIONS)
        leaves, pending = np.zeros(len(X), int), [(0, np.arange(len(X)))]
        while pending:
            node, rows = pending.pop()
            if tree["left"][node] < 0 or not len(rows):
                leaves[rows] = node
                continue
            x, threshold = X[rows, tree["feature"][node]], tree["threshold"][node]
            if (listed := tree["categories"][node]) is not None:
                codes = x % 64 if "one-word-of-categories" in on else x
                left = np.isin(codes, listed) != ("listed-go-right" in on)
            else:
                threshold = np.float32(threshold) if "narrow-thresholds" in on else threshold
                left = x < threshold if on & {"less-than", "secretly-less-than"} else x <= threshold
            left[np.isnan(x)] = tree["missing_left"][node] and "predicts-missing-right" not in on
            pending += [(tree["left"][node], rows[left]), (tree["right"][node], rows[~left])]
        return leaves

    def quantiles(self, reached):
        stored = []
        for tree, bag in zip(self.trees, self.leaf_bags, strict=True):
            weight = (bag if self.honest or "pooled" in self.on else 1) * self.w.astype(float)
            weight = bag * 1.0 if "pooled" in self.on else weight
            if "loses-a-member" in self.on and len(weight) > 2**16:
                weight[np.flatnonzero(weight)[-1]] = 0
            leaves = np.where(weight > 0, self.route(tree, self.X), -1)
            stored.append({leaf: (self.y[m := leaves == leaf], weight[m]) for leaf in set(leaves)})
            if "pooled" in self.on:  # and stored as plain copies
                rows = np.arange(len(weight)).repeat(weight.astype(int))
                tree["members"] = {"node": leaves[rows], "row": rows}
            if self.signs.any() and "members-break-constraint" not in self.on:
                values = np.array(tree["value"])[:, None]
                stored[-1] = {leaf: (value, np.ones(1)) for leaf, value in enumerate(values)}
        found = {}
        for path in set(paths := list(zip(*reached, strict=True))):
            held = [each[leaf] for each, leaf in zip(stored, path, strict=True) if leaf in each]
            if not held:
                found[path] = self.levels * np.nan
                continue
            values = np.concatenate([y for y, _ in held])
            weights = np.concatenate(
                [w if self.on & {"pooled", "secretly-pooled"} else w / w.sum() for _, w in held]
            )
            if "pooled" in self.on:
                found[path] = np.quantile(
                    values.repeat(weights.astype(int)).astype(float), self.levels
                )
            else:
                found[path] = quantile(values, weights, self.levels)
        return [found[path] for path in paths]

    def answer(self, queries):
        reached = [self.route(tree, self.read(queries)) for tree in self.trees]
        values = [
            np.array(t["value"], self.y.dtype)[at]
            for t, at in zip(self.trees, reached, strict=True)
        ]
        total = sum(values, self.base) if self.boosted else sum(values) / len(values)
        if self.power and self.boosted and "forgets-the-link" not in self.on:
            total = np.exp(total)
        answer = {
            "trees": self.trees,
            "answers": {"predictions": total},
            "conventions": {},
            "settings": {},
        }
        for switch in sorted(self.on & set(CONVENTIONS)):
            answer["conventions"] |= CONVENTIONS[switch]
        if "changes-its-conventions" in self.on and len(self.y) > 100:
            answer["conventions"]["zero_gain"] = "stops"
        if "zero-is-negative" in self.on:
            answer["settings"]["at_zero"] = 0
        if "states-its-depth" in self.on:
            answer["settings"]["max_depth"] = self.max_depth
        if self.edges:
            answer["bin_edges"] = self.edges
            answer["settings"] |= {"max_bins": self.max_bins}
            if "equal-width" not in self.on:
                answer["settings"] |= {"exact_bins": self.max_bins, "even_bins": True}
            if "one-bin" in self.on:
                answer["settings"] = {}
        if self.levels is not None and "no-quantiles" not in self.on:
            answer["answers"]["quantiles"] = self.quantiles(reached)
        given = {"base": self.boosted, "bags": self.bagged, "leaf_bags": self.honest}
        return answer | {key: getattr(self, key) for key in given if given[key]}


def errors(t, weights):
    """Σw·|t − median| for each row of weights."""
    order = np.argsort(t)
    reached = np.cumsum(weights[:, order], axis=1)
    median = t[order][(2 * reached >= reached[:, -1:]).argmax(axis=1)]
    return (weights * abs(t - median[:, None])).sum(axis=1)
