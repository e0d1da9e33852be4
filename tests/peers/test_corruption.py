"""One corrupted number in a model of a peer library is caught and located."""

import numpy as np
import pytest
from quantile_forest import RandomForestQuantileRegressor
from sklearn import datasets

from qrf_conformance import audit

pytestmark = pytest.mark.filterwarnings("ignore")  # the libraries' own, while fitting
X, y = datasets.load_diabetes(return_X_y=True)


@pytest.mark.parametrize("size", [1, 3, None])
def test_quantile_forest_member(size):
    model = RandomForestQuantileRegressor(5, min_samples_leaf=5, max_samples_leaf=size).fit(X, y)
    leaves, slots = model.apply(X)[:, 2], np.asarray(model.forest_.y_train_leaves)
    stranger = np.flatnonzero(~np.isin(y, y[leaves == leaves[0]]))[0]
    slots[2, leaves[0], 0, 0] = np.argsort(model.sorter_[:, 0])[stranger] + 1
    failure = audit(model, X, y).failure
    assert (failure.name, failure.tree, failure.node) == ("leaf members", 2, leaves[0])
    assert failure.rows == [stranger]


def test_an_unfitted_model_is_refused():
    with pytest.raises(ValueError, match="not been fitted"):
        audit(RandomForestQuantileRegressor(), X, y)
