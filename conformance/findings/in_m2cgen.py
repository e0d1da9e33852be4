"""Findings in m2cgen. Each function returns the model's answer and that of the code."""

import m2cgen
import numpy as np
from sklearn.tree import DecisionTreeRegressor


def both(x, y, query):
    model = DecisionTreeRegressor().fit(np.array(x)[:, None], y)
    exec(m2cgen.export_to_python(model), code := {})
    return model.predict([[query]]).item(), code["score"]([query])


def missing_goes_right():
    return both([1, 2, np.nan], [0, 1, 0], np.nan)


def rows_not_rounded():
    return both([0.2, 0.4], [0, 1], 0.3)


FINDINGS = [missing_goes_right, rows_not_rounded]
