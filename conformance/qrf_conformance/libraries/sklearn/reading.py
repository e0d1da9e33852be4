"""Read scikit-learn's regression trees, forests and both kinds of gradient boosting."""

from dataclasses import replace
from typing import Any, cast

from sklearn import ensemble as ensembles
from sklearn.tree import DecisionTreeRegressor

from qrf_conformance.auditing.bundle import Bundle, Ensemble
from qrf_conformance.libraries.common.parameters import EVERYTHING, Parameters, changed_parameters
from qrf_conformance.libraries.common.reading import Unsupported, unfitted
from qrf_conformance.libraries.common.training import Training
from qrf_conformance.libraries.sklearn import exact, histogram

PARAMETERS = Parameters(
    judged=f"""{exact.TREE_SETTINGS} splitter monotonic_cst n_estimators bootstrap max_samples
        oob_score warm_start loss learning_rate subsample alpha init random_state
        validation_fraction n_iter_no_change quantile max_iter l2_regularization max_bins
        categorical_features interaction_cst early_stopping""",
    inert="n_jobs verbose tol scoring",  # the last two choose only how many rounds there are
)
# Each kind of model -> what it has once it is fitted, and how it is read.
KINDS = {
    DecisionTreeRegressor: ("tree_", exact.ensemble, exact.tree),
    ensembles.RandomForestRegressor: ("estimators_", exact.ensemble, exact.forest),
    ensembles.ExtraTreesRegressor: ("estimators_", exact.ensemble, exact.forest),
    ensembles.GradientBoostingRegressor: ("estimators_", exact.ensemble, exact.boosting),
    ensembles.HistGradientBoostingRegressor: ("_predictors", histogram.ensemble, histogram.bundle),
}


def _kind(model: Any) -> Any:
    for kind, readers in KINDS.items():
        if isinstance(model, kind):
            return readers
    raise Unsupported(model, "a regression tree, forest or gradient booster")


def ensemble(model: Any) -> Ensemble:
    stored, read, _ = _kind(model)
    if not hasattr(model, stored):
        raise unfitted(model)
    return cast(Ensemble, read(model))


def bundle(model: Any, ensemble: Ensemble, training: Training) -> Bundle:
    found = PARAMETERS.account(
        _kind(model)[2](model, ensemble, training), changed_parameters(model)
    )
    if type(model) not in KINDS and model.get_params(deep=False).keys() - set(PARAMETERS.names):
        reason = f"{type(model).__module__} has parameters of its own, and may fit in its own way"
        return replace(found, assumed=dict.fromkeys(EVERYTHING, reason))
    return found
