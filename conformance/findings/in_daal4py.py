"""Findings in daal4py. Each function returns the model's answer and daal4py's."""

import daal4py
import numpy as np
from lightgbm import LGBMRegressor


def both(x, y, query):
    model, row = LGBMRegressor(n_estimators=1, learning_rate=1, verbose=-1), np.array([[query]])
    model.fit(np.array(x * 20, float)[:, None], y * 20)
    converted = daal4py.mb.convert_model(model)
    return round(model.predict(row).item(), 3), round(converted.predict(row).item(), 3)


def threshold_goes_right():
    return both([1, 2], [0, 1], 1.5)


def missing_goes_left():
    return both([-2, -1], [0, 1], np.nan)


FINDINGS = [threshold_goes_right, missing_goes_left]
