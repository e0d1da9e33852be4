"""Findings in skl2onnx. Each function returns the model's answer and that of its export."""

import numpy as np
import onnxruntime
import skl2onnx
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor


def both(model, x, y, query):
    row = np.array([[query]], np.float32)
    model.fit(np.array(x)[:, None], y)
    session = onnxruntime.InferenceSession(skl2onnx.to_onnx(model, row).SerializeToString())
    return round(model.predict(row).item(), 3), round(session.run(None, {"X": row})[0].item(), 3)


def stump(**settings):
    return HistGradientBoostingRegressor(
        max_iter=1, learning_rate=1, min_samples_leaf=1, **settings
    )


def missing_goes_right():
    return both(RandomForestRegressor(1, bootstrap=False), [1, 2, np.nan], [0, 1, 0], np.nan)


def hist_link_lost():
    return both(stump(loss="poisson"), [1, 2], [5, 5], 1)


def hist_categories_lost():
    return both(stump(categorical_features=[0]), [0, 1, 2] * 20, [0, 1, 0] * 20, 0)


def hist_narrowed_threshold():
    return both(stump(), [0.1, 0.3], [0, 1], 0.2)


FINDINGS = [missing_goes_right, hist_link_lost, hist_categories_lost, hist_narrowed_threshold]
