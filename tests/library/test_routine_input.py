"""Every score and validation routine, called as a hurried user would."""

import copy
import inspect
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

import qrf_ref
from qrf_ref import QuantileRegressionForest, RegressionTree

Y = np.array([1.0, 2, 4, 3, 7, 5, 6, 9])
X = np.column_stack([Y[::-1], np.arange(8.0)])
DATES = np.arange(8.0) // 2
FOREST = QuantileRegressionForest(20, min_samples_leaf=2, random_state=0).fit(X, Y)
STUMP = qrf_ref.grow_tree(X, Y, max_depth=1)
FORECAST = {"y": Y, "predicted": X, "quantiles": np.array([1.0, 0])}
BOUNDS = {"lower": Y // 2, "upper": Y // 2 + 2}
CLOCK = {"dates": DATES, "horizon": 1, "lag": 0}
VALIDATED = {"forest": FOREST, "X": X, "y": Y, "coverage": 0.5, "folds": 2, "random_state": 1}
CALLS = {
    "summarise_leaves": {"trees": [STUMP], "X_train": X, "y": Y, "max_leaf_values": 1},
    "pinball_loss": FORECAST,
    "calibration_curve": FORECAST,
    "crps": {"y": Y, "values": X, "weights": X + 1},
    "picp": {"y": Y, **BOUNDS},
    "pinaw": {"y": Y, **BOUNDS},
    "width_by_bin": {"x": Y, **BOUNDS, "n_bins": 2},
    "out_of_sample_r2": {"y": Y, "predicted": Y // 2, "baseline": Y * 0},
    "rank_ic": {"y": Y, "predicted": Y // 2, "dates": DATES},
    "paired_ic": {"first": Y % 2, "second": Y % 3 - 1},
    "newey_west_t": {"series": Y, "lags": 2},
    "calibration_map": {
        "y": Y,
        "predicted": np.sort(X),
        "grid": np.array([0.0, 1]),
        "quantiles": 0.5,
    },
    "fit_calibration": {"forest": FOREST, "quantiles": 0.5},
    "calibrated_quantiles": {"forest": FOREST, "X": X, "quantiles": 0.5},
    "calibrated_interval": {"forest": FOREST, "X": X, "coverage": 0.5},
    "cross_validated_coverage": VALIDATED,
    "tune_intervals": {**VALIDATED, "grid": {"max_depth": [1]}},
    "fold_coverage": {
        "y": Y,
        "lower": Y[None] // 2,
        "upper": Y[None],
        "folds": [([0, 1, 4], [2, 3, 5])],
    },
    "narrowest_in_window": {"picp": Y % 2, "pinaw": Y, "coverage": 0.99},
    "trim_weights": {"weights": np.ones((8, 8)), "X_train": X, "X": X, "k": 2},
    "walk_forward_folds": {**CLOCK, "min_train_dates": 2, "test_dates": 1},
    "inner_folds": {**CLOCK, "validation_dates": 1, "n_folds": 2},
    "drop_missing": {"X": X, "y": Y, "train": np.arange(4.0), "test": np.arange(4.0, 8)},
    "least_mean_error": {"errors": np.array([X, X + 1])},
    "importance_by_date": {
        "predict": FOREST.predict,
        "X": X,
        "y": Y,
        "dates": DATES,
        "n_repeats": 2,
    },
    "coverage_test": {"y": Y, **BOUNDS, "dates": DATES, "coverage": 0.9, "horizon": 1},
    "forward_returns": {"prices": Y, "dates": np.arange(8.0), "horizon": 1, "lag": 0},
    "top_k": {"importance": Y, "k": 2},
    "rank_stability": {"importances": X, "k": 1},
    "walk_forward": {
        "estimator": RegressionTree(),
        "X": X,
        "y": Y,
        **CLOCK,
        "min_train_dates": 3,
        "test_dates": 1,
        "grid": {"max_depth": [1, 2]},
        "n_inner_folds": 1,
        "validation_dates": 1,
        "importance_repeats": 1,
        "n_top_features": 1,
    },
}
TAKE_NAN = {
    **dict.fromkeys(["pinball_loss", "calibration_curve", "calibration_map"], ("y", "predicted")),
    **dict.fromkeys(["picp", "pinaw", "fold_coverage", "coverage_test"], ("y", "lower", "upper")),
    **dict.fromkeys(["cross_validated_coverage", "tune_intervals"], ("X", "y")),
    **dict.fromkeys(["drop_missing", "walk_forward"], ("X", "y")),
    "crps": ("y", "values", "weights"),
    "width_by_bin": ("x", "lower", "upper"),
    "out_of_sample_r2": ("y", "predicted", "baseline"),
    "rank_ic": ("y", "predicted"),
    "paired_ic": ("first", "second"),
    "newey_west_t": ("series",),
    "forward_returns": ("prices",),
}


def each(kind):
    pairs = [
        (f, name) for f, args in CALLS.items() for name in args if isinstance(args[name], kind)
    ]
    return pytest.mark.parametrize(("function", "name"), pairs)


def call(function, **changes):
    result = getattr(qrf_ref, function)(**CALLS[function] | changes)
    return result.predicted if function == "walk_forward" else result


def with_first(array, value):
    array = array.astype(object)
    array.flat[0] = value
    return array.tolist()


def test_every_public_routine_is_tried():
    public = {name: getattr(qrf_ref, name) for name in qrf_ref.__all__}
    core = ("qrf_ref.reference", "qrf_ref.tree_shapley", "qrf_ref.validation.ledger")
    assert set(CALLS) == {
        n for n, f in public.items() if inspect.isfunction(f) and f.__module__ not in core
    }


@each(np.ndarray)
def test_spoilt_arrays_are_refused_by_name(function, name):
    good = CALLS[function][name]
    spoilt = [with_first(good, value) for value in (np.inf, "one", [1, 2])]
    spoilt += [good + 1j, np.ma.masked_equal(good, good.flat[0]), np.stack([[good, good]] * 2)]
    if name not in TAKE_NAN.get(function, ()):
        spoilt += [with_first(good, np.nan), with_first(good, None)]
    if name not in ("train", "test"):
        spoilt.append(good[:0])
    for value in spoilt:
        with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
            call(function, **{name: value})


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (f, name)
        for f, args in CALLS.items()
        for name in args
        if name != "y" and "y" in args and np.shape(args[name])[:1] == (8,)
    ]
    + [("paired_ic", "second"), ("narrowest_in_window", "pinaw"), ("trim_weights", "weights")],
)
def test_a_single_row_is_not_broadcast(function, name):
    with pytest.raises(ValueError, match=r"expected|shape|only 1 rows"):
        call(function, **{name: CALLS[function][name][:1]})


@each(np.ndarray)
def test_other_forms_give_the_same_answer_and_are_left_unchanged(function, name):
    good, expected = CALLS[function][name], call(function)
    frozen = good.copy()
    frozen.flags.writeable = False
    forms = [frozen, good.tolist(), good.astype(np.int8), good.astype(np.float32)]
    if good.ndim == 1:
        forms.append(pd.Series(good, index=np.arange(len(good))[::-1]))
    if name == "y":
        forms.append(good[:, None])
    for form in forms:
        before = copy.deepcopy(form)
        assert_equal(call(function, **{name: form}), expected)
        assert np.array_equal(form, before)


@pytest.mark.parametrize(
    ("function", "name"), [(f, name) for f, names in TAKE_NAN.items() for name in names]
)
def test_none_and_pandas_na_are_missing_as_nan_is(function, name):
    good = CALLS[function][name]
    expected = call(function, **{name: with_first(good, np.nan)})
    for missing in (None, pd.NA):
        assert_equal(call(function, **{name: with_first(good, missing)}), expected)


@each(int)
def test_counts_must_be_whole_and_in_range(function, name):
    for value in (-1, 1.5, "2", True):
        with pytest.raises((ValueError, TypeError), match=name):
            call(function, **{name: value})


@each(float)
def test_levels_must_be_inside_zero_and_one(function, name):
    for value in (95, -0.1, 0, 1, np.nan, "0.9"):
        with pytest.raises((ValueError, TypeError), match=name):
            call(function, **{name: value})


HUGE = np.array([1.7e308, -1.7e308] * 4)


@pytest.mark.parametrize(
    ("function", "changes", "message"),
    [
        ("pinball_loss", {"quantiles": [5, 95]}, "95% is 0.95"),
        ("pinball_loss", {"predicted": X.T}, "a column for each level"),
        ("pinball_loss", {"predicted": Y}, "a column for each level"),
        ("pinball_loss", {"y": HUGE, "predicted": -HUGE, "quantiles": 0.5}, "overflows"),
        ("crps", {"y": HUGE, "values": HUGE, "weights": None}, "overflows"),
        ("crps", {"weights": -X}, "weights must not be negative"),
        ("crps", {"weights": 0 * X}, "all zero"),
        ("picp", {"lower": Y + 3}, "bounds cross"),
        ("pinaw", {"y": 0 * Y}, "y is constant"),
        ("pinaw", {"y": HUGE}, "overflows"),
        ("width_by_bin", {"lower": -abs(HUGE), "upper": abs(HUGE)}, "overflows"),
        ("width_by_bin", {"n_bins": 10**12}, "n_bins must be at most"),
        ("out_of_sample_r2", {"predicted": HUGE}, "overflows"),
        ("out_of_sample_r2", {"predicted": Y * np.nan}, "every row is missing"),
        ("rank_ic", {"dates": ["1/2/2024"] * 8}, "ISO"),
        ("calibration_map", {"predicted": X}, "cross"),
        ("calibrated_interval", {"forest": QuantileRegressionForest()}, "not fitted"),
        ("calibrated_interval", {"forest": RegressionTree()}, "must be a QuantileRegressionForest"),
        ("calibrated_interval", {"validation": X}, "validation must be a pair"),
        ("calibrated_interval", {"validation": (X, Y[1:])}, "y of validation"),
        ("tune_intervals", {"grid": {"min_leaf": [1]}}, "min_leaf"),
        ("tune_intervals", {"grid": {"max_depth": 3}}, "list of values"),
        ("tune_intervals", {"grid": {"combine": {"average", "pooled"}}}, "list of values"),
        ("tune_intervals", {"grid": {"max_depth": []}}, "grid is empty"),
        ("tune_intervals", {"grid": [1, 2]}, "list of dicts"),
        ("tune_intervals", {"forest": RegressionTree()}, "quantiles"),
        ("cross_validated_coverage", {"folds": 9}, "only 8 rows"),
        ("cross_validated_coverage", {"folds": [0, 1] * 4}, r"\(train, test\) pairs"),
        ("cross_validated_coverage", {"folds": [(Y > 4, Y <= 4)]}, "not a mask"),
        ("trim_weights", {"weights": np.zeros((8, 8))}, "all zero"),
        ("walk_forward", {"estimator": RegressionTree}, "must be an object"),
        ("walk_forward", {"horizon": None}, "give horizon"),
        ("walk_forward", {"horizon": 10**30}, "no label is known"),
        ("walk_forward", {"horizon": None, "available_at": ["2024-01-01"] * 8}, "one kind"),
        ("walk_forward", {"min_train_dates": 6}, "none of 4 dates"),
        ("walk_forward", {"validation_dates": 3}, "validation_dates"),
        ("walk_forward", {"importance_repeats": 0}, "need importance_repeats"),
        ("walk_forward", {"y": Y * np.nan}, "every training row"),
    ],
)
def test_mistakes_are_named(function, changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(function, **changes)


def test_one_large_sample_is_scored_in_linear_memory():
    values = np.arange(200_000) / 200_000
    tracemalloc.start()
    score = qrf_ref.crps(values, values)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert score == pytest.approx((1 - 200_000**-2) / 6, rel=1e-12)  # half of E|U − U'|
    assert peak < 20 * values.nbytes
