"""Findings in onnxmltools. Each function returns the model's answer and that of its export."""

import numpy as np
import onnxmltools
import onnxruntime
from lightgbm import LGBMRegressor
from onnxmltools.convert.common.data_types import FloatTensorType
from xgboost import XGBRegressor

STUMP = {"n_estimators": 1, "learning_rate": 1, "min_child_samples": 1, "verbose": -1}


def both(model, x, y, query, convert=onnxmltools.convert_lightgbm):
    row = np.array([[query]], np.float32)
    model.fit(np.array(x * 20)[:, None], y * 20)
    graph = convert(model, initial_types=[("X", FloatTensorType([None, 1]))])
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return round(model.predict(row).item(), 3), round(session.run(None, {"X": row})[0].item(), 3)


def narrowed_threshold():
    return both(LGBMRegressor(**STUMP), [0.1, 0.3], [0, 1], 0.2)


def forest_divided_by_100():
    forest = LGBMRegressor(boosting_type="rf", subsample=0.5, subsample_freq=1, **STUMP)
    return both(forest, [1, 2], [0, 1], 2)


def zero_as_missing_lost():
    return both(LGBMRegressor(zero_as_missing=True, **STUMP), [0, 1, 2], [1, 0, 1], 0)


def logistic_link_lost():
    model = XGBRegressor(objective="reg:logistic", n_estimators=20)
    return both(model, [1, 2], [0, 1], 2, onnxmltools.convert_xgboost)


FINDINGS = [narrowed_threshold, forest_divided_by_100, zero_as_missing_lost, logistic_link_lost]
