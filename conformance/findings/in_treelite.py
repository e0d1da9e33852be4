"""Findings in treelite. Each function returns the model's answer and treelite's."""

import numpy as np
import treelite
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from xgboost import XGBRegressor


def both(model, imported, query):
    row = np.array([[query]], float)
    return round(model.predict(row).item(), 3), round(
        treelite.gtil.predict(imported, row).item(), 3
    )


def zero_as_missing_lost():
    model = LGBMRegressor(n_estimators=1, learning_rate=1, zero_as_missing=True, verbose=-1)
    model.fit(np.array([[0.0], [1], [2]] * 20), [1, 0, 1] * 20)
    return both(model, treelite.frontend.from_lightgbm(model.booster_), 0)


def rounds_past_the_best():
    X, model = [[1], [2]], XGBRegressor(early_stopping_rounds=3)
    model.fit(X, [0, 1], eval_set=[(X, [1, 0])], verbose=False)
    return both(model, treelite.frontend.from_xgboost(model.get_booster()), 2)


def rows_not_rounded():
    model = RandomForestRegressor(1, bootstrap=False).fit([[0.2], [0.4]], [0, 1])
    return both(model, treelite.sklearn.import_model(model), 0.3)


FINDINGS = [zero_as_missing_lost, rounds_past_the_best, rows_not_rounded]
