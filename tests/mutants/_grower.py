"""A plain node-at-a-time port in small methods, so that a mutant or a variant can replace one."""

import numpy as np

import qrf_ref


def altered(operations, **methods):
    """The named operations of a `Plain` port that has these methods in place of its own."""
    port = type("Altered", (Plain,), methods)()
    return {name: getattr(port, name) for name in operations.split()}


def wrapped(operation, *, before=None, after=None):
    """The reference's operation, with its keywords edited before or its answer edited after."""
    original = getattr(qrf_ref, operation)

    def call(*arguments, **keywords):
        answer = original(
            *arguments, **keywords | (before(*arguments, **keywords) if before else {})
        )
        return after(answer, *arguments, **keywords) if after else answer

    return {operation: call}


class Plain:
    dtype = np.float64

    def data(self, X, y, weight):
        weight = np.ones(len(y)) if weight is None else weight
        return (np.asarray(part, self.dtype) for part in (X, y, weight))

    def present(self, w):
        return np.flatnonzero(w > 0)

    def order(self, x):
        return x.argsort()

    def sums(self, terms):
        return terms.cumsum()[:-1], terms[::-1].cumsum()[-2::-1]

    def gains(self, y, w, l2):
        (a, b), (left, right) = self.sums(w), self.sums(w * (y if l2 else y - self.value(y, w, 0)))
        if l2:
            return left**2 / (a + l2) + right**2 / (b + l2) - (left + right) ** 2 / (a + b + l2)
        return a / (a + b) * b * (left / a - right / b) ** 2

    def distinct(self, x):
        return x[:-1] < x[1:]

    def roomy(self, w, floor):
        on_left = np.arange(1, len(w))
        return (on_left >= floor) & (len(w) - on_left >= floor)

    def threshold(self, low, high):
        middle = (low + high) / 2  # core tries neighbouring values in float32 only
        return np.where(middle < high, middle, low)[()] if self.dtype is np.float32 else middle

    def pick(self, gains):
        return int(np.argmax(gains))

    def value(self, y, w, l2):
        return (w * y).sum() / (w.sum() + l2)

    def best(self, X, y, w, floor, features, l2=0):
        """(gain, feature, threshold), or None."""
        found, features = [], features if len(y) > 1 else []
        for feature in features:
            order = self.order(X[:, feature])
            x, weight = X[order, feature], w[order]
            legal = np.flatnonzero(self.distinct(x) & self.roomy(weight, floor))
            if len(legal):
                gains = self.gains(y[order], weight, l2)
                at = legal[self.pick(gains[legal])]
                found.append((gains[at], feature, self.threshold(x[at], x[at + 1])))
        return found[self.pick(np.array([cut[0] for cut in found]))] if found else None

    def batches(self, rng, n_features, drawn, depth):
        """Sets of features to try in turn. This port stops if its one draw has no legal cut."""
        return [range(drawn) if drawn == n_features else rng.permutation(n_features)[:drawn]]

    def too_deep(self, depth, max_depth):
        return max_depth is not None and depth >= max_depth

    def pure(self, y):
        return y.min() == y.max()

    def worth(self, gain, l2):
        return not l2 or gain >= 0

    def tree(self, X, y, w, max_depth, floor, drawn, rng, l2=0):
        nodes, pending = [None], [(0, self.present(w), 0)]
        while pending:
            node, rows, depth = pending.pop()
            cut, target, weight = None, y[rows], w[rows]
            if not self.too_deep(depth, max_depth) and len(rows) > 1 and not self.pure(target):
                for features in self.batches(rng, X.shape[1], drawn, depth):
                    if cut := self.best(X[rows], target, weight, floor, features, l2):
                        break
            if cut and self.worth(cut[0], l2):
                left = X[rows, cut[1]] <= cut[2]
                nodes[node] = (cut[1], cut[2], len(nodes), len(nodes) + 1, 0)
                pending += [
                    (len(nodes), rows[left], depth + 1),
                    (len(nodes) + 1, rows[~left], depth + 1),
                ]
                nodes += [None, None]
            else:
                nodes[node] = (-1, 0, -1, -1, self.value(target, weight, l2))
        return qrf_ref.Tree(*map(np.array, zip(*nodes, strict=True)))

    def best_split(self, X, y, *, sample_weight=None, min_samples_leaf=1):
        X, y, w = self.data(X, y, sample_weight)
        X, y, w = (part[self.present(w)] for part in (X, y, w))
        if cut := self.best(X, y, w, min_samples_leaf, range(X.shape[1])):
            gain, feature, threshold = cut
            left = X[:, feature] <= threshold
            values = (
                self.value(y[side], w[side], 0) if side.any() else 0 for side in (left, ~left)
            )
            return feature, threshold, gain, *values
        return None

    def cut_gains(self, x, y, *, sample_weight=None, min_samples_leaf=1):
        x, y, w = self.data(x, y, sample_weight)
        rows = self.present(w)
        x, y, w = (part[rows[self.order(x[rows])]] for part in (x, y, w))
        if len(x) < 2:
            return [], [], [], []
        legal = self.distinct(x) & self.roomy(w, min_samples_leaf)
        means = np.divide(self.sums(w * y), self.sums(w))
        return [
            part[legal] for part in (self.threshold(x[:-1], x[1:]), self.gains(y, w, 0), *means)
        ]

    def grow_tree(self, X, y, **settings):
        return self.grow_forest(X, y, np.ones((1, len(y))), **settings)[0]

    def streams(self, seed, n_trees):
        return [np.random.default_rng([seed, 7])] * n_trees

    def bag_weights(self, bag, w):
        return bag.astype(self.dtype) * w

    def grow_forest(
        self,
        X,
        y,
        bags,
        *,
        sample_weight=None,
        max_depth=None,
        min_samples_leaf=1,
        max_features=1.0,
        seed=0,
    ):
        X, y, w = self.data(X, y, sample_weight)
        drawn = qrf_ref.feature_count(X.shape[1], max_features)
        return [
            self.tree(X, y, self.bag_weights(bag, w), max_depth, min_samples_leaf, drawn, rng)
            for bag, rng in zip(bags, self.streams(seed, len(bags)), strict=True)
        ]

    def draw(self, rng, w, size, n_trees):
        return rng.multinomial(size, (w > 0) / np.count_nonzero(w), n_trees)

    def random_forest(self, X, y, *, n_estimators=100, max_samples=None, **settings):
        w = settings.get("sample_weight", np.ones(len(y)))
        size = qrf_ref.bag_size(int(np.count_nonzero(w)), max_samples)
        bags = self.draw(np.random.default_rng(settings.get("seed", 0)), w, size, n_estimators)
        return self.grow_forest(X, y, bags, **settings), bags

    def start(self, y, w):
        return self.value(y, w, 0)

    def advance(self, fitted, step, rate):
        return fitted + rate * step

    def boost(
        self,
        X,
        y,
        *,
        sample_weight=None,
        n_estimators=100,
        learning_rate=0.1,
        max_depth=1,
        min_samples_leaf=1,
        l2_regularization=0.0,
    ):
        X, y, w = self.data(X, y, sample_weight)
        base, trees, rate = self.start(y, w), [], self.dtype(learning_rate)
        fitted = np.full(len(y), base, self.dtype)
        for _ in range(n_estimators):
            limits = max_depth, min_samples_leaf, X.shape[1]
            tree = self.tree(X, y - fitted, w, *limits, None, self.dtype(l2_regularization))
            fitted = self.advance(fitted, qrf_ref.predict_tree(tree, X).astype(self.dtype), rate)
            trees.append(tree._replace(value=rate * tree.value))
        return base, trees


def raw_gains(self, y, w, l2):
    """Running sums of the targets as they are, with the right side as the total less the left."""
    a, left = w.cumsum(), (w * y).cumsum()
    (a, b), (left, right) = ((part[:-1], part[-1] - part[:-1]) for part in (a, left))
    return left**2 / (a + l2) + right**2 / (b + l2) - (left + right) ** 2 / (a + b + l2)


def walk(tree, X, goes_left=np.less_equal, steps=None):
    """Each row's node after following the tree, for at most `steps` levels."""
    node = np.zeros(len(X), dtype=int)
    for _ in range(steps or len(tree.left)):
        if not len(rows := np.flatnonzero(tree.left[node] >= 0)):
            break
        at = node[rows]
        left = goes_left(X[rows, tree.feature[at]], tree.threshold[at])
        node[rows] = np.where(left, tree.left[at], tree.right[at])
    return node


def outputs(trees, X, dtype=np.float64):
    """Each tree's predictions, (trees, rows)."""
    return np.array([tree.value[walk(tree, X)] for tree in trees], dtype)
