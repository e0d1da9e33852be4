"""TREES' panel has the stated clock and structure, and its experiments use it without leaks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qrf_conformance.experiments import application, comparison, mistakes, panel, protocols
from qrf_conformance.experiments.ridge import Ridge
from qrf_ref import RegressionTree


def simulated(signal=panel.linear, loading=0.002, days=1260, assets=40):
    return panel.simulate(np.random.default_rng(0), signal, loading, days, assets)


def test_features_and_labels_by_their_definitions():
    data = simulated(days=100, assets=2)
    growth, day = 1 + data.returns, 70
    assert_allclose(data.labels[day], growth[72:77].prod(axis=0) - 1)
    reversal, momentum, volatility = data.features[day, :, panel.PRICE].T
    assert_allclose(reversal, 1 - growth[66:71].prod(axis=0))
    assert_allclose(momentum, growth[11:66].prod(axis=0) - 1)
    assert_allclose(volatility, data.returns[51:71].std(axis=0, ddof=1))
    assert_array_equal(np.flatnonzero(np.isnan(data.features).any(axis=(1, 2))), range(60))
    assert_array_equal(np.flatnonzero(np.isnan(data.labels).any(axis=1)), range(94, 100))


def test_a_return_moves_only_later_features_and_five_earlier_labels():
    data = simulated(days=100, assets=2)
    returns = data.returns.copy()
    returns[80] += 0.1
    other = panel.from_returns(data.features[..., :-3], returns)
    assert_array_equal(other.features[:80], data.features[:80])
    moved = ~np.isclose(other.labels, data.labels, equal_nan=True)
    assert_array_equal(np.flatnonzero(moved.any(axis=1)), range(74, 79))


@pytest.mark.parametrize(
    ("signal", "formula"),
    [
        (panel.linear, lambda a, b, c: a + b / 2 + c / 4),
        (panel.interaction, lambda a, b, c: np.where(b > 0, a, 0) + 0.8 * (abs(c) - 0.7978845608)),
    ],
)
def test_characteristics_move_the_next_days_return(signal, formula):
    loaded, unloaded = (simulated(signal, loading, 100, 3) for loading in (0.002, 0))
    expected = 0.002 * formula(*loaded.features[:-1, :, :3].transpose(2, 0, 1))
    assert_allclose((loaded.returns - unloaded.returns)[1:], expected, atol=1e-12)


def test_persistence_market_shock_and_overlap():
    data = simulated(loading=0)
    traits, market = data.features[..., :-3], data.returns.mean(axis=1)

    def with_next_day(values):
        return np.corrcoef(values[:-1].ravel(), values[1:].ravel())[0, 1]

    assert traits.std() == pytest.approx(1, abs=0.03)
    assert with_next_day(traits) == pytest.approx(0.98, abs=0.002)
    assert with_next_day(data.labels[:-6]) == pytest.approx(4 / 5, abs=0.02)
    assert market.std() == pytest.approx(np.sqrt(0.01**2 + 0.02**2 / 40), rel=0.15)
    assert (data.returns - market[:, None]).std() == pytest.approx(0.02, rel=0.03)


@pytest.mark.parametrize(
    ("protocol", "n_folds", "labelled"),
    [(protocols.FULL, 12, 750), (protocols.QUICK, 2, 149), (protocols.FULL_WIDE, 16, 1002)],
)
def test_folds_train_only_on_labels_that_have_matured(protocol, n_folds, labelled):
    X, y, days = simulated(days=protocol.days, assets=2).rows(protocol.stride)
    walk = protocol.walk(Ridge(), {}, X, y, days)
    assert len(walk.folds) == n_folds
    assert len(np.unique(days[~np.isnan(y + walk.predicted)])) == labelled
    for fold in walk.folds:
        assert 6 <= days[fold.test].min() - days[fold.train].max() < 6 + protocol.stride


@pytest.mark.parametrize("stride", [1, 5])
def test_the_label_itself_is_a_perfect_forecast(stride):
    data = simulated(days=300, assets=10)
    _, y, _ = data.rows(stride)
    scores = comparison.scores(data, stride, y, np.zeros(len(y)), -y)
    assert (scores["R2 %"], scores["IC"], scores["IC - Ridge"]) == pytest.approx((100, 1, 2))
    assert scores["Sharpe 0 bp"] > scores["Sharpe 10 bp"] > scores["Sharpe 20 bp"] > 10


def test_the_sign_flips_on_day_1134_and_nothing_else_changes():
    base, flipped = (
        application.simulated(
            np.random.default_rng(0), protocols.FULL_WIDE._replace(assets=2), flip
        )
        for flip in (False, True)
    )
    assert base.features.shape == (1512, 2, 46)
    assert_array_equal(flipped.returns[:1134], base.returns[:1134])
    signal = base.features[1133:-1, :, :3] @ [1, 0.5, 0.25]
    assert_allclose((base.returns - flipped.returns)[1134:], 2 * 0.0004 * signal, atol=1e-15)


def test_an_ablation_sees_only_its_columns_but_the_same_rows():
    data = simulated(days=800, assets=2)
    whole, part = (
        comparison.walk(data, protocols.QUICK, "OLS", columns) for columns in (slice(None), [0, 1])
    )
    assert len(part.folds[0].model.slopes_) == 2
    assert_array_equal(part.folds[0].train, whole.folds[0].train)


def test_later_rows_move_the_cuts_through_clipping_and_binning_but_not_standardising():
    # Only the last of 20 training rows has y = 1. Their own 95% point, 18.05, clips the cut at 18.5
    # down to 18.025. Sixteen bins of all 40 rows put 18 and 19 together, and so do not part them.
    X = np.concatenate([np.arange(20), [18.25], np.arange(100, 119)])[:, None]
    y, rows = 1.0 * (X[:, 0] >= 19), np.arange(40)
    got = mistakes.preprocessing(RegressionTree(), X, y, rows[:20], rows[20:])
    assert (got["clipping changed"], got["clipping saving"]) == (1 / 20, 1 / 20)
    assert got["binning changed"] > 0
    assert (got["standardising changed"], got["standardising saving"]) == (0, 0)


def test_ols_recovers_a_plane_whatever_the_scales():
    X = np.random.default_rng(0).normal(size=(30, 3)) * [1e-6, 1e6, 0] + [0, 0, 0.1]
    model = Ridge().fit(X, 2 + X @ [3e6, -1e-6, 0])
    assert model.predict(np.array([[1e-6, 2e6, 7]])) == pytest.approx([3])


def test_ridge_shrinks_orthogonal_slopes_by_n_over_n_plus_alpha():
    X = np.array([[-1.0, -5], [-1, 5], [1, -5], [1, 5]])
    model = Ridge(alpha=12).fit(X, 7 + X @ [4, 8])
    assert (model.intercept_, *model.slopes_) == pytest.approx((7, 1, 2))


@pytest.mark.parametrize(
    ("errors", "rounds"),
    [([5, 4, 3, 2], 4), ([5, 4, 4, 6, 1], 4), ([5, 6, 4, 7, 7, 1], 5), ([1, 2, 3, 0], 3)],
)
def test_stopping_waits_two_rounds_for_a_lower_error(errors, rounds):
    assert mistakes.rounds_run(np.array(errors), patience=2) == rounds
