"""TREES' panel has the stated clock and structure, and its experiments use it without leaks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qrf_conformance.experiments import comparison, panel, protocols
from qrf_conformance.experiments.ridge import Ridge
from qrf_conformance.experiments.stopping import rounds_run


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
    ("protocol", "n_folds", "labelled"), [(protocols.FULL, 12, 750), (protocols.QUICK, 3, 149)]
)
def test_folds_train_only_on_labels_that_have_matured(protocol, n_folds, labelled):
    X, y, days = simulated(assets=2).rows(protocol.stride)
    walk = protocol.walk(Ridge(), {}, X, y, days)
    assert len(walk.folds) == n_folds
    assert len(np.unique(days[~np.isnan(y + walk.predicted)])) == labelled
    for fold in walk.folds:
        assert 6 <= days[fold.test].min() - days[fold.train].max() < 6 + protocol.stride


@pytest.mark.parametrize("stride", [1, 5])
def test_the_label_itself_is_a_perfect_forecast(stride):
    data = simulated(days=300, assets=10)
    _, y, _ = data.rows(stride)
    scores = comparison.scores(data, stride, y, np.zeros(len(y)))
    assert (scores["R2"], scores["IC"]) == pytest.approx((100, 1))
    assert scores["Sharpe 0"] > scores["Sharpe 10"] > scores["Sharpe 20"] > 10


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
    assert rounds_run(np.array(errors), patience=2) == rounds
