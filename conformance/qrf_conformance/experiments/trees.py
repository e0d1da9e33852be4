"""TREES: which of its panels are run, and the four of §8.5-8.6 with what it says of them."""

from functools import partial

import numpy as np
from numpy.random import Generator

import qrf_ref
from qrf_conformance.core.arrays import draw_seed
from qrf_conformance.experiments import application, comparison, mistakes, panel, protocols
from qrf_conformance.experiments.comparison import ENSEMBLES, FITTED, LINEAR_MODELS, TREE_MODELS, of
from qrf_conformance.experiments.protocols import Protocol
from qrf_conformance.experiments.study import Measured, Measurements, Series, Study, Tables
from qrf_conformance.experiments.verdicts import Claim, Figure, Finding

PANELS = {
    "interaction": (panel.interaction, panel.MAIN_LOADING),
    "linear": (panel.linear, panel.MAIN_LOADING),
    "interaction x5": (panel.interaction, panel.STRONG_LOADING),
    "linear x5": (panel.linear, panel.STRONG_LOADING),
}
COLUMNS = ["R2 %", "IC", "Sharpe 0 bp", "Sharpe 10 bp", "Sharpe 20 bp", "turnover"]
ABOUT = """\
Models forecast five-day returns on simulated assets, and are tested on later dates. Returns follow
three features, q1 to q3, linearly or through an interaction; x5 has five times the signal. Three
features come from prices, and the rest are noise. In "sign flip" the signal reverses near the end.
  R2 is against the training mean. IC is the daily rank correlation of forecast and return, and t
  is its t-statistic. Sharpe is the yearly ratio of a long-short portfolio after costs in basis
  points (bp); drawdown is its worst fall at 10 bp. MDI is importance by drop in training error.
TREES published no code, so these panels only follow its description. A figure or claim that misses
here may miss because of that, or of the size of this run: it does not show that TREES is wrong."""


def study(title: str, data_sets: int, main: Protocol, stopping: Protocol, wide: Protocol) -> Study:
    """Panels of one size in one data set share their shocks, so their results can be paired."""
    parts = {
        name: partial(measure, protocol=main, signal=signal, loading=loading)
        for name, (signal, loading) in PANELS.items()
    }
    parts["mistakes"] = partial(mistakes.measure, protocol=stopping)
    parts["base"] = partial(application.measure, protocol=wide, flip=False)
    parts["sign flip"] = partial(application.measure, protocol=wide, flip=True)
    return Study(title, ABOUT, data_sets, parts, findings, tables)


def measure(
    rng: Generator, protocol: Protocol, signal: panel.Signal, loading: float
) -> Measurements:
    """Each model's scores, boosting's choice of rounds and, on an interaction, the importances."""
    data = panel.simulate(rng, signal, loading, protocol.days, protocol.assets)
    walk = partial(comparison.walk, data, protocol, random_state=draw_seed(rng))
    repeats = {"forest": comparison.REPEATS} if signal is panel.interaction else {}
    walks = {model: walk(model, importance_repeats=repeats.get(model, 0)) for model in FITTED}
    measured = comparison.compare(data, protocol.stride, walks)
    folds = walks["boosting"].folds
    measured["rounds"] = np.mean([fold.params["n_estimators"] for fold in folds])
    chosen = qrf_ref.least_mean_error(folds[-1].errors).setting
    measured["last validation curve"] = folds[-1].errors[chosen].mean(axis=0)
    if repeats:
        rises = comparison.mse_rises(walks["forest"])
        measured |= {
            "MSE rise": rises.mean(axis=0),
            "last MSE rise": rises[-1],
            "last MDI": walks["forest"].folds[-1].model.feature_importances_,
            "stability": qrf_ref.rank_stability(rises).correlation.mean(),
        }
    return measured


def tables(measured: Measured) -> Tables:
    models = ("zero", "training mean", *FITTED)
    return {
        f"Panel: {name} (§8.5, §8.6)": comparison.table(measured[name], models, COLUMNS)
        for name in PANELS
    } | application.tables(measured)


def findings(measured: Measured) -> dict[str, list[Finding]]:
    weak, weak_linear, strong, strong_linear = (measured[name] for name in PANELS)
    return {
        "The main, weak signal (§8.5)": _main_loading(weak, weak_linear),
        "Five times the signal (§8.6)": _strong_loading(weak, strong, strong_linear),
        "The forest's importances, interaction panels (§8.6)": _importance(weak, strong),
        **mistakes.findings(measured["mistakes"]),
        **application.findings(measured),
    }


def _main_loading(weak: Series, weak_linear: Series) -> list[Finding]:
    return [
        Figure("linear: largest t of an IC", of(weak_linear, FITTED, "t").max(0), "1.35"),
        Figure("linear: the tree's IC", weak_linear["tree IC"], "0.0057"),
        Figure("linear: the tree's Sharpe, 10 bp", weak_linear["tree Sharpe 10 bp"], "0.59"),
        Claim("interaction: every R2 is negative: best", of(weak, FITTED, "R2 %").max(0), below=0),
        Claim(
            "linear: every R2 is negative: best", of(weak_linear, FITTED, "R2 %").max(0), below=0
        ),
        Claim("trees miss the interaction: best t", of(weak, TREE_MODELS, "t").max(0), below=2),
    ]


def _strong_loading(weak: Series, strong: Series, strong_linear: Series) -> list[Finding]:
    ensembles, lines = (of(strong, models, "IC").mean(0) for models in (ENSEMBLES, LINEAR_MODELS))
    ridge = strong_linear["Ridge IC"]
    near_ridge = of(strong_linear, ENSEMBLES, "IC").mean(0) / ridge
    return [
        Claim("interaction: IC, forest and boosting - linear", ensembles - lines, above=0),
        Claim("interaction: about twice: ratio of the two", ensembles / lines, 1.5, 2.5),
        Claim("linear: those two match Ridge: ratio of ICs", near_ridge, 0.9, 1.1),
        Claim("linear: IC of one tree - Ridge", strong_linear["tree IC"] - ridge, below=0),
        Claim("linear: Ridge's Sharpe, 10 bp", strong_linear["Ridge Sharpe 10 bp"], 5, 10),
        Claim("boosting runs longer: rounds, x5 - main", strong["rounds"] - weak["rounds"], 0),
    ]


def _importance(weak: Series, strong: Series) -> list[Finding]:
    rise, mdi = strong["MSE rise"], strong["last MDI"]
    gained = np.maximum(strong["last MSE rise"], 0)
    noise_share = gained[:, panel.NOISE].sum(axis=1) / gained.sum(axis=1)
    weak_rise = weak["MSE rise"]
    return [
        *(
            Figure(f"x5: q{column + 1} shuffled, MSE rise in 1e-4", rise[:, column], printed)
            for column, printed in enumerate(["0.318", "0.099", "0.061"])
        ),
        *(
            Figure(f"x5: last MDI of q{column + 1}", mdi[:, column], printed)
            for column, printed in enumerate(["0.235", "0.150", "0.135"])
        ),
        Figure(
            "x5: last MDI of the other 23 columns", 1 - mdi[:, panel.SIGNAL].sum(axis=1), "0.48"
        ),
        Figure("x5: rank correlation between folds", strong["stability"], "0.36"),
        Figure("main: rank correlation between folds", weak["stability"], "0.12"),
        Claim(
            "x5: share given to noise, MDI - permutation",
            mdi[:, panel.NOISE].sum(axis=1) - noise_share,
            above=0,
        ),
        Claim(
            "main: noise leads: its best MSE rise - q's",
            weak_rise[:, panel.NOISE].max(axis=1) - weak_rise[:, panel.SIGNAL].max(axis=1),
            above=0,
        ),
    ]


STUDY = study(
    "quick size (every fifth day, few folds, small grids; see --full)",
    5,
    protocols.QUICK,
    protocols.QUICK_STOPPING,
    protocols.QUICK_WIDE,
)
FULL_STUDY = study("full size", 3, protocols.FULL, protocols.FULL_STOPPING, protocols.FULL_WIDE)
