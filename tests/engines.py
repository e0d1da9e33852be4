"""An inference engine for scikit-learn's models that shares no code with the audit.

Its attributes are there to be spoilt.
"""

from types import SimpleNamespace

import numpy as np


def exact_tree(tree, rate=1.0):
    return SimpleNamespace(
        leaf=tree.children_left < 0,
        feature=tree.feature.copy(),
        threshold=tree.threshold.copy(),
        left=tree.children_left.copy(),
        right=tree.children_right.copy(),
        value=rate * tree.value.ravel(),
        missing_left=tree.missing_go_to_left > 0,
    )


def binned_tree(nodes):
    return SimpleNamespace(
        leaf=nodes["is_leaf"] > 0,
        feature=nodes["feature_idx"].copy(),
        threshold=nodes["num_threshold"].copy(),
        left=nodes["left"].copy(),
        right=nodes["right"].copy(),
        value=nodes["value"].copy(),
        missing_left=nodes["missing_go_to_left"] > 0,
    )


class Engine:
    def __init__(self, model, **changes):
        self.reads, self.sums, self.goes_left = np.float32, np.float64, np.less_equal
        self.base, self.mean, self.link, self.lanes = 0.0, False, lambda total: total, 1
        if hasattr(model, "_predictors"):
            self.trees = [binned_tree(each.nodes) for (each,) in model._predictors]
            self.reads, self.base = np.float64, model._baseline_prediction.item()
            self.link = np.exp if model.loss == "poisson" else self.link
        elif hasattr(model, "learning_rate"):
            self.trees = [exact_tree(e.tree_, model.learning_rate) for (e,) in model.estimators_]
            self.base = model.init_.constant_.item()
        else:
            self.trees = [exact_tree(e.tree_) for e in getattr(model, "estimators_", [model])]
            self.mean = "last"
        vars(self).update(changes)

    def each(self, name, change):
        """Change one array of every tree."""
        for tree in self.trees:
            setattr(tree, name, change(getattr(tree, name)))
        return self

    def at(self, tree, node, name, change):
        """Change one entry of one tree."""
        array = getattr(self.trees[tree], name)
        array[node] = change(array[node])
        return self

    def leaves(self, tree, X):
        at = np.zeros(len(X), int)
        while (rows := np.flatnonzero(~tree.leaf[at])).size:
            node = at[rows]
            x = X[rows, tree.feature[node]]
            left = self.goes_left(x, tree.threshold[node])
            left = np.where(np.isnan(x), tree.missing_left[node], left)
            at[rows] = np.where(left, tree.left[node], tree.right[node])
        return at

    def __call__(self, X):
        X, count = np.asarray(X, self.reads).astype(float), len(self.trees)
        lanes = np.zeros((self.lanes, len(X)), self.sums)
        lanes[0] = self.base
        for at, tree in enumerate(self.trees):
            value = tree.value / count if self.mean == "first" else tree.value
            lanes[at % self.lanes] += value.astype(self.sums)[self.leaves(tree, X)]
        total = lanes.sum(axis=0)
        return self.link(total / self.sums(count) if self.mean == "last" else total)
