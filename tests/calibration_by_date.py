"""Print the table of calibration choices in qrf_ref/forecasting.md. It needs skfolio."""

import numpy as np
import pandas as pd
from skfolio.datasets import load_sp500_dataset

import qrf_ref

LEVELS = [0.01, 0.05]
CLOCK = {"min_train_dates": 756, "test_dates": 126, "horizon": 5}
CHOICES = {"raw": 0, "126 dates": 126, "all (default)": None}


def generated(seed, swing, n_dates=2770):
    """20 correlated stocks with heavy tails, whose shared volatility drifts by `swing` a day."""
    rng, level = np.random.default_rng(seed), np.zeros(n_dates)
    for day in range(1, n_dates):
        level[day] = 0.985 * level[day - 1] + swing * rng.normal()
    shocks = 0.6 * rng.standard_t(5, (n_dates, 1)) + 0.8 * rng.standard_t(5, (n_dates, 20))
    size = 0.008 * rng.uniform(0.6, 1.6, 20) * np.exp(level)[:, None]
    return pd.DataFrame(np.exp(np.cumsum(size * shocks, axis=0)))


def scores(prices, leaf, window):
    """For each level, the share of breaches and the pinball loss."""
    daily = prices.pct_change()
    features = [daily.rolling(21).std(), daily.rolling(63).std(), *map(prices.pct_change, (5, 21))]
    X = np.column_stack([np.ravel(each) for each in features])
    y, dates = qrf_ref.forward_returns(prices, horizon=5).ravel(), prices.index.repeat(20)
    forest = qrf_ref.QuantileRegressionForest(10, min_samples_leaf=leaf, max_features=2)
    options = CLOCK | {"quantiles": LEVELS, "calibration_dates": window}
    predicted = qrf_ref.walk_forward(forest, X, y, dates, **options).predicted
    losses = [qrf_ref.pinball_loss(y, *each) for each in zip(predicted.T, LEVELS, strict=True)]
    return qrf_ref.calibration_curve(y, predicted, LEVELS).observed, losses


def main():
    stocks = load_sp500_dataset()
    panels = {
        "Real": [stocks[str(year) : str(year + 10)] for year in (1990, 2001, 2012)],
        "Generated": [generated(0, 0), generated(1, 0.07)],
    }
    for name, prices in panels.items():
        for leaf in (5, 100):
            got = np.array(
                [[scores(p, leaf, window) for p in prices] for window in CHOICES.values()]
            )
            breaches, loss = got[:, :, 0].mean(axis=1), (got[:, :, 1] / got[0, :, 1]).mean(axis=1)
            for choice, share, ratio in zip(CHOICES, breaches, loss, strict=True):
                figures = [*map("{:.1%}".format, share), *map("{:.3f}".format, ratio)]
                print("|", " | ".join([name, str(leaf), choice, *figures]), "|", flush=True)


if __name__ == "__main__":
    main()
