"""What XGBoost records beside each node: a weight H, a value w before any refit, and a gain.

They need no data to be read. They show a leaf that was changed afterwards, and the learning rate
and penalties of a model that has lost its settings. The histogram methods record a leaf's w times
the learning rate, and the exact method records it as it is.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from qrf_conformance.core.arrays import Flags, Floats, Indices, reals
from qrf_conformance.core.assertions import assert_near
from qrf_conformance.core.faults import Fault
from qrf_conformance.libraries.common.reading import shares
from qrf_conformance.libraries.xgboost.rules import Penalties
from qrf_conformance.libraries.xgboost.stored import Stored

AGREE = 2e-5  # relative, between sums of a few float32 products


class Records:
    """The figures of each cut's node and its two children, (3, cuts)."""

    SIGN = np.array([-1.0, 1, 1])

    def __init__(self, stored: Stored) -> None:
        self.stored, nodes = stored, stored.nodes
        self.nodes, self.cut = nodes, np.flatnonzero(nodes.left >= 0)
        self.family = np.array([self.cut, nodes.left[self.cut], nodes.right[self.cut]])
        self.recorded, self.gain = stored.per_node("base_weights"), stored.per_node("loss_changes")
        self.H, self.gain = stored.weight[self.family], self.gain[self.cut]
        self.leaf = nodes.left[self.family] < 0
        self.leaves = self.family[self.leaf]

    def _values(self, scale: Floats | float) -> Floats:
        """w, where each tree's leaves were recorded times `scale`."""
        scale = np.broadcast_to(scale, len(self.nodes.roots))[self.nodes.tree[self.cut]]
        return reals(self.recorded[self.family] / np.where(self.leaf, scale, 1.0))

    def agree(self, scale: Floats | float, given: Penalties, error: float = AGREE) -> Flags:
        """The cuts whose children add up to their node, and to its gain, where none is clipped."""
        w, H = self._values(scale), self.H + given.l2
        scores = w * w * H + 2 * (given.l1 - given.scored_l1) * np.abs(w)
        sums = w * H + given.l1 * np.sign(w)
        hidden = given.l1 * (w == 0).sum(axis=0)
        return np.asarray(
            (np.abs(self.SIGN @ scores - self.gain) <= error * scores.sum(axis=0))
            & (np.abs(self.SIGN @ sums) <= error * np.abs(sums).sum(axis=0) + hidden)
        )

    def agreement(self, scale: Floats | float, given: Penalties) -> float:
        """The share of the cuts with a leaf that agree closely."""
        agree = self.agree(scale, given, AGREE / 10)[self.leaf.any(axis=0)]
        return float(agree.mean()) if agree.size else 1.0

    def clipped(self, scale: Floats | float, given: Penalties) -> bool:
        """Whether a cut that does not agree has a value at a step limit or a monotone bound."""
        w, odd = self._values(scale), ~self.agree(scale, given)
        at_most = np.isclose(np.abs(w), most := np.abs(w).max(initial=0), 1e-6, 0)
        bound = at_most & (at_most[1:].sum() > 1 or np.isclose(float(f"{most:.2g}"), most, 1e-6, 0))
        middle, above = np.zeros(len(self.nodes.tree)), self.cut
        middle[self.cut] = w[1:].mean(axis=0)
        for _ in self.nodes.levels:
            above = self.nodes.parent[above]
            bound |= np.abs(w - middle[above]) <= 1e-6 * np.abs(w).max(axis=0)
        return bool(bound[:, odd].any())

    def fitted(self, given: Penalties) -> tuple[float, Penalties] | None:
        """The scale of the leaves, λ and α that most cuts agree on, if there are such."""
        w, sign = self.recorded[self.family], self.SIGN[:, None]
        outer, inner = w * w * self.leaf, sign * w * w * ~self.leaf
        terms = np.column_stack([(outer * self.H).sum(0), outer.sum(0), inner.sum(0)])
        size = self.gain + np.abs(inner * self.H).sum(0)
        terms, rest = terms / size[:, None], (self.gain - (inner * self.H).sum(0)) / size
        if len(rest) < 3 or not np.isfinite(terms).all():
            return None
        # The gain is linear in 1/scale², λ/scale² and λ. A few cuts at a time leave out wrong ones.
        rng = np.random.default_rng(0)
        some = [rng.permutation(len(rest))[:8] for _ in range(12)]
        fits = [np.linalg.lstsq(terms[each], rest[each], rcond=None)[0] for each in some]
        error = min((np.abs(terms @ each - rest) for each in fits), key=np.median)
        good = error <= max(4 * float(np.median(error)), 1e-6)
        square, product, _ = np.linalg.lstsq(terms[good], rest[good], rcond=None)[0]
        if square <= 0:
            return None
        scale, l2 = float(square**-0.5), max(product / square, 0.0)
        w = self._values(scale)
        l1 = (-(self.SIGN @ (w * (self.H + l2))) / (self.SIGN @ np.sign(w)))[w.all(axis=0)]
        l1 = float(np.median(l1)) if l1.size else given.l1
        noise = 1e-6 * float(np.median(np.abs(w * self.H).sum(axis=0)))
        found = replace(given, l2=float(l2), l1=l1 if l1 > noise else 0.0)
        return (scale, found) if self.agreement(scale, found) >= 0.5 else None

    def ratios(self) -> Floats:
        """For each tree, what most of its leaves hold for each unit of their recorded value."""
        leaves = np.flatnonzero((self.nodes.left < 0) & (self.recorded != 0))
        return self._middle(leaves, self.stored.value[leaves] / self.recorded[leaves])

    def scales(self, given: Penalties) -> Floats:
        """For each tree, the scale of its leaves that its last cuts agree on; else NaN."""
        w, H, unscored = self.recorded[self.family], self.H + given.l2, given.l1 - given.scored_l1
        a, b = (w * w * H)[1:].sum(axis=0), unscored * np.abs(w[1:]).sum(axis=0)
        c = self.gain + w[0] ** 2 * H[0] + 2 * unscored * np.abs(w[0])
        last = self.leaf[1:].all(axis=0) & (w.all(axis=0) | (not given.l1))
        if given.max_step:  # two leaves of one weight at opposite limits would agree on any scale
            last &= w[1] != -w[2]
        scale = (b + np.sqrt(b * b + a * c)) / c
        scales = self._middle(self.cut[last], scale[last])
        borne_out = np.bincount(self.nodes.tree[self.cut], last & self.agree(scales, given))
        return np.where(np.isin(np.arange(len(scales)), np.flatnonzero(borne_out)), scales, np.nan)

    def _middle(self, nodes: Indices, values: Floats) -> Floats:
        """The lower median of each tree's values; NaN if it has none."""
        tree = self.nodes.tree[nodes]
        sizes = np.bincount(tree, minlength=len(self.nodes.roots))
        ordered = np.append(values[np.lexsort((values, tree))], np.nan)
        return reals(ordered[np.where(sizes, sizes.cumsum() - sizes // 2 - 1, -1)])

    @property
    def leaves_scaled(self) -> bool:
        """Whether most leaves were recorded as they are used."""
        leaves = self.leaves[self.recorded[self.leaves] != 0]
        same = self.stored.value[leaves] == self.recorded[leaves]
        return bool(2 * same.sum() >= len(same))

    def assert_leaves(self) -> None:
        """Each leaf holds the value that was recorded for it, times one learning rate."""
        ratio = 1.0 if self.leaves_scaled else self.ratios()[self.nodes.tree[self.leaves]]
        right, value = np.nan_to_num(ratio * self.recorded[self.leaves]), self.stored.value
        wrong = np.abs(value[self.leaves] - right) > 1e-6 * np.abs(right) + 1e-37
        if wrong.any():
            at = np.where(wrong, self.leaves, len(value)).argmin()
            raise Fault(
                "BST-leaf-value",
                "the leaf's value is not the one that the model recorded when it grew the leaf",
                expected=float(right[at]),
                actual=float(value[self.leaves[at]]),
                **self.nodes.place(self.leaves[at]),
            )

    def assert_cover(self, reported: Mapping[str, Floats]) -> None:
        """Importance by cover follows from the weights of the nodes that were cut."""
        feature, n_features = self.nodes.feature[self.cut], self.stored.n_features
        total, cuts = (np.bincount(feature, each, n_features) for each in (self.H[0], None))
        for kind, right in (("total_cover", total), ("cover", total / np.maximum(cuts, 1))):
            tolerance = (len(feature) + n_features + 8) * 2.0**-23 * shares(right)
            what = f"the importance by {kind}"
            assert_near(
                reported[kind], shares(right), tolerance, what, "CART-importance", "feature"
            )
