"""Thin fit/predict classes over `reference`, with scikit-learn's conventions and no mathematics."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from qrf_ref import reference
from qrf_ref.leaf_summary import summarise_leaves
from qrf_ref.models import Forest
from qrf_ref.support import arithmetic, arrays, inputs
from qrf_ref.support.arrays import Floats, Ints

MEMBERSHIPS = ("all", "in_bag", "out_of_bag")


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before `fit`."""


@dataclass(eq=False)
class _Estimator:
    """Parameters are dataclass fields. `fit` checks them, and changes nothing if it fails."""

    _estimator_type = "regressor"  # scikit-learn before 1.6 reads this, and `_more_tags`

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments; they take effect at the next `fit`."""
        for name in params:
            inputs.choice(name, f"a parameter of {type(self).__name__}", self.get_params())
        vars(self).update(params)
        return self

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² of `predict`, as scikit-learn's model selection expects by default."""
        predicted = self.predict(X)  # type: ignore[attr-defined]
        y = inputs.vector(y, "y", len(predicted))
        weight = inputs.sample_weight(sample_weight, len(y))
        weight, unit = weight / weight.max(), arithmetic.unit([y, predicted])
        mean = arithmetic.mean(y, weight)
        error, spread = ((weight * (y / unit - p / unit) ** 2).sum() for p in (predicted, mean))
        return float(1 - error / spread) if spread else float(error == 0)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "n_features_in_" in state:  # version 0.1.0 did not record the settings of a fit
            vars(self).setdefault("fitted_params_", self.get_params())

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags

        return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags())

    def _more_tags(self) -> dict[str, bool]:
        return {"requires_y": True}

    def _remember(self, given: Any, X: Floats, y: Floats, weight: Floats) -> None:
        # Copies, so that the caller may go on to change the arrays.
        self.X_train_, self.y_train_, self.sample_weight_ = X.copy(), y.copy(), weight.copy()
        self.n_features_in_ = X.shape[1]
        self.fitted_params_ = self.get_params()  # `set_params` changes the next fit, not this one
        vars(self).pop("feature_names_in_", None)
        if (names := inputs.column_names(given)) is not None:
            self.feature_names_in_ = np.fromiter(names, object)

    def _require_fit(self) -> None:
        if not hasattr(self, "n_features_in_"):
            # scikit-learn's tools catch its own error, which has the same two bases.
            error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
            raise error(f"this {type(self).__name__} is not fitted yet: call fit first")

    def _rows(self, X: ArrayLike) -> Floats:
        self._require_fit()
        inputs.same_columns(X, getattr(self, "feature_names_in_", None))
        table = inputs.floats(X, "X")
        if table.ndim == 2 and table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return inputs.matrix(table, "X", self.n_features_in_)


@dataclass(eq=False)
class RegressionTree(_Estimator):
    """A CART regression tree. After `fit`, `tree_` is the `Tree`."""

    max_depth: int | None = None
    min_samples_leaf: int = 1
    max_features: float | str | None = 1.0
    random_state: inputs.RandomState = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the tree. X (rows, features); y, sample_weight (rows,)."""
        table, y, weight = inputs.training_set(X, y, sample_weight)
        params = self.get_params()
        seed = inputs.seed(params.pop("random_state"))
        tree = reference.grow_tree(X, y, sample_weight=weight, seed=seed, **params)
        self._keep(Forest([tree], tree.feature_names))
        self._remember(X, table, y, weight)
        return self

    def apply(self, X: ArrayLike) -> Ints:
        """The leaf that each row reaches: (rows,)."""
        X = self._rows(X)
        return reference.apply_forest(self._forest, X)[:, 0]

    def predict(self, X: ArrayLike) -> Floats:
        """The value of that leaf: (rows,)."""
        leaves = self.apply(X)
        return self.tree_.value[leaves]

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the drop in training SSE (MDI)."""
        self._require_fit()
        return reference.impurity_importance(
            self._forest, self.X_train_, self.y_train_, sample_weight=self.sample_weight_
        )

    def _keep(self, forest: Forest) -> None:
        self._forest, self.tree_ = forest, forest[0]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "tree_"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_forest" in state:
            self._keep(self._forest)


@dataclass(eq=False)
class GradientBoosting(_Estimator):
    """Gradient boosting with squared loss. After `fit`, `booster_` is the `Booster`."""

    n_estimators: int = 100
    learning_rate: float = 0.1
    max_depth: int | None = 1
    min_samples_leaf: int = 1
    l2_regularization: float = 0.0

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Run every round. X (rows, features); y, sample_weight (rows,)."""
        table, y, weight = inputs.training_set(X, y, sample_weight)
        self.booster_ = reference.boost(X, y, sample_weight=weight, **self.get_params())
        self._remember(X, table, y, weight)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The prediction after the last round: (rows,)."""
        X = self._rows(X)
        return reference.predict_booster(self.booster_, X)

    def staged_predict(self, X: ArrayLike) -> Iterator[Floats]:
        """The prediction after each round in turn, each of shape (rows,)."""
        X = self._rows(X)
        return reference.stages(self.booster_, X)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the drop in the residuals' SSE, over all rounds (MDI)."""
        self._require_fit()
        return reference.booster_importance(
            self.booster_, self.X_train_, self.y_train_, sample_weight=self.sample_weight_
        )


@dataclass(eq=False)
class QuantileRegressionForest(_Estimator):
    """A random forest that predicts any quantile of the target from one fit.

    membership: who fills the leaves: "all" training rows, those "in_bag" with their copies, or
        those "out_of_bag".
    combine: "average" gives each tree's leaf the same total weight; "pooled" joins their members.
    method: "inverse_cdf", or "linear" interpolation of pooled values.
    max_leaf_values: the most targets that a leaf keeps; see `summarise_leaves`. None keeps all.
    n_jobs: threads that grow the trees, -1 for one on each core. It never changes a result.

    After `fit`: `trees_`, and `bags_` and `membership_`, both of shape (trees, rows).
    """

    n_estimators: int = 100
    max_depth: int | None = None
    min_samples_leaf: int = 5
    max_features: float | str | None = 1.0
    bootstrap: bool = True
    max_samples: float | None = None
    random_state: inputs.RandomState = None
    n_jobs: int | None = None
    membership: str = "all"
    combine: str = "average"
    method: str = "inverse_cdf"
    max_leaf_values: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees and fill their leaves. X (rows, features); y, sample_weight (rows,)."""
        table, y, weight = inputs.training_set(X, y, sample_weight)
        inputs.choice(self.membership, "membership", MEMBERSHIPS)
        inputs.quantile_convention(self.combine, self.method, weight)
        seed = inputs.seed(self.random_state)
        bags = self._draw_bags(weight, seed)
        trees = self._grow(table, y, weight, bags, seed)
        trees.feature_names = inputs.column_names(X)
        membership = _membership(self.membership, bags, weight)
        membership = _summary(membership, trees, table, y, self.get_params())
        self._filled = reference.fill_leaves(
            trees, table, y, membership=membership, combine=self.combine, method=self.method
        )
        self.trees_, self.bags_, self.membership_ = trees, bags, membership
        self._remember(X, table, y, weight)
        return self

    def predict(self, X: ArrayLike, quantiles: ArrayLike = 0.5) -> Floats:
        """Quantiles of the target: (rows,) for one level, (rows, levels) for a sequence."""
        X = self._rows(X)
        return reference.predict_quantiles(self._filled, X, quantiles)

    def predict_mean(self, X: ArrayLike) -> Floats:
        """The mean of the trees, which is the ordinary random forest: (rows,)."""
        X = self._rows(X)
        return reference.forest_mean(self.trees_, X)

    def predict_oob(self, quantiles: ArrayLike = 0.5) -> Floats:
        """Quantiles for each training row from the trees that did not draw it; NaN if none."""
        self._require_fit()
        return reference.predict_out_of_bag(self._filled, self.X_train_, self.bags_, quantiles)

    def predict_oob_mean(self) -> Floats:
        """The mean for each training row of the trees that did not draw it; NaN if none."""
        self._require_fit()
        return reference.out_of_bag_mean(self.trees_, self.X_train_, self.bags_)

    def weights(self, X: ArrayLike) -> Floats:
        """The weight of each training row for each query: (rows, training rows)."""
        X = self._rows(X)
        return reference.predict_weights(self._filled, X)

    def apply(self, X: ArrayLike) -> Ints:
        """The leaf that each row reaches in each tree: (rows, trees)."""
        X = self._rows(X)
        return reference.apply_forest(self.trees_, X)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the drop in training SSE, over all trees (MDI)."""
        self._require_fit()
        return reference.impurity_importance(
            self.trees_,
            self.X_train_,
            self.y_train_,
            bags=self.bags_,
            sample_weight=self.sample_weight_,
        )

    def __getstate__(self) -> dict[str, Any]:
        """The filled leaves are most of a forest's memory, and follow from the rest."""
        state = vars(self).copy()
        if filled := state.pop("_filled", None):
            state["_convention"] = {"combine": filled.combine, "method": filled.method}
            state["bags_"] = self.bags_.astype(arrays.narrowest(self.bags_.max()))
            if self.fitted_params_.get("max_leaf_values"):
                return state | {"membership_": self.fitted_params_["membership"]}
            for name in MEMBERSHIPS:
                with contextlib.suppress(ValueError):  # one that overflows is not the one
                    if (
                        self.membership_ == _membership(name, self.bags_, self.sample_weight_)
                    ).all():
                        return state | {"membership_": name}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if convention := vars(self).pop("_convention", None):
            self.bags_ = self.bags_.astype(np.intp)
            if isinstance(name := state["membership_"], str):
                whole = _membership(name, self.bags_, self.sample_weight_)
                self.membership_ = _summary(
                    whole, self.trees_, self.X_train_, self.y_train_, self.fitted_params_
                )
            self._filled = reference.fill_leaves(
                self.trees_, self.X_train_, self.y_train_, membership=self.membership_, **convention
            )

    def _draw_bags(self, weight: Floats, seed: int) -> Ints:
        if not isinstance(self.bootstrap, bool | np.bool_):
            raise TypeError(f"bootstrap must be True or False, not {self.bootstrap!r}")
        if self.bootstrap:
            return reference.draw_bags(
                len(weight),
                self.n_estimators,
                max_samples=self.max_samples,
                sample_weight=weight,
                seed=seed,
            )
        if self.max_samples is not None:
            raise ValueError("max_samples needs bootstrap=True: without it each tree has every row")
        if self.membership == "out_of_bag":
            raise ValueError("membership='out_of_bag' needs bootstrap=True: no row is out of bag")
        n_trees = inputs.n_estimators(self.n_estimators)
        inputs.table_size(n_trees * len(weight), "n_estimators × rows")
        return np.tile((weight > 0).astype(np.intp), (n_trees, 1))

    def _grow(self, X: Floats, y: Floats, weight: Floats, bags: Ints, seed: int) -> Forest:
        seeds = inputs.tree_seeds(seed, len(bags))

        def grow(block: slice) -> Forest:
            return reference.grow_forest(
                X,
                y,
                bags[block],
                sample_weight=weight,
                max_depth=self.max_depth,
                min_samples_leaf=self.min_samples_leaf,
                max_features=self.max_features,
                seed=seeds[block],
            )

        threads = _threads(self.n_jobs)
        if threads == 1:
            return grow(slice(None))
        with ThreadPoolExecutor(threads) as pool:
            parts = pool.map(grow, arrays.chunks(len(bags), 1, -(-len(bags) // threads)))
            return Forest([tree for part in parts for tree in part])


def _membership(name: str, bags: Ints, weight: Floats) -> Floats:
    """QNT-membership: the weight of each row in each tree's leaves."""
    counts = 1 if name == "all" else bags if name == "in_bag" else bags == 0
    with inputs.no_overflow("sample_weight overflows when multiplied by the bag counts"):
        return np.broadcast_to(counts * weight, bags.shape)


def _summary(whole: Floats, trees: Forest, X: Floats, y: Floats, params: dict[str, Any]) -> Floats:
    """What `max_leaf_values` keeps of a membership."""
    if (most := params.get("max_leaf_values")) is None:
        return whole
    return summarise_leaves(trees, X, y, most, membership=whole, method=params["method"])


def _threads(n_jobs: int | None) -> int:
    """None is one thread, -1 one for each core, -2 all but one; never more than there are cores."""
    cores = os.cpu_count() or 1
    asked = 1 if n_jobs is None else inputs.integer(n_jobs, "n_jobs", -(2**31))
    if asked == 0:
        raise ValueError("n_jobs must not be 0: use None for one thread, or -1 for all cores")
    return min(asked, cores) if asked > 0 else max(1, cores + 1 + asked)
