"""TREES §8.5-8.6, §12.1 and §13: which panels are run, and what the chapter says of them."""

from functools import partial

import numpy as np

from qrf_conformance.experiments import comparison, protocols, stopping
from qrf_conformance.experiments.panel import (
    MAIN_LOADING,
    NOISE,
    SIGNAL,
    STRONG_LOADING,
    interaction,
    linear,
)
from qrf_conformance.experiments.protocols import Protocol
from qrf_conformance.experiments.study import Measured, Series, Study
from qrf_conformance.experiments.text import mean_and_sd
from qrf_conformance.experiments.verdicts import Claim, Figure, Finding
from qrf_ref.support.arrays import Floats

LINEAR_MODELS, ENSEMBLES = ("OLS", "Ridge"), ("forest", "boosting")
TREE_MODELS = ("tree", *ENSEMBLES)
FITTED = (*LINEAR_MODELS, *TREE_MODELS)
PANELS = ("interaction", "linear", "interaction x5", "linear x5")
COLUMNS = {  # score: its heading and decimals
    "R2": ("R2 %", 2),
    "IC": ("IC", 3),
    "Sharpe 0": ("Sharpe, 0 bp", 2),
    "Sharpe 10": ("10 bp", 2),
    "Sharpe 20": ("20 bp", 2),
    "turnover": ("turnover", 1),
}
MSE_UNIT = 1e-4


def study(title: str, data_sets: int, panels: Protocol, early_stopping: Protocol) -> Study:
    """The four panels of one data set share their shocks, so their results can be paired."""
    compare = partial(comparison.measure, protocol=panels)
    parts = {
        "interaction": partial(compare, signal=interaction, loading=MAIN_LOADING, importance=True),
        "linear": partial(compare, signal=linear, loading=MAIN_LOADING, ablation=True),
        "interaction x5": partial(
            compare, signal=interaction, loading=STRONG_LOADING, importance=True
        ),
        "linear x5": partial(compare, signal=linear, loading=STRONG_LOADING),
        "early stopping": partial(stopping.measure, protocol=early_stopping),
    }
    return Study(title, data_sets, parts, findings, tables)


def tables(measured: Measured) -> dict[str, list[list[str]]]:
    """For each panel, a row of scores for each model."""

    def row(got: Series, model: str) -> list[str]:
        cells = [
            mean_and_sd(got[f"{model} {name}"], places) for name, (_, places) in COLUMNS.items()
        ]
        return [model, *cells]

    heading = ["", *(title for title, _ in COLUMNS.values())]
    return {
        f"Panel: {panel} (R2 against the training mean)": [
            heading,
            *(row(measured[panel], model) for model in ("zero", "training mean", *FITTED)),
        ]
        for panel in PANELS
    }


def findings(measured: Measured) -> dict[str, list[Finding]]:
    weak, weak_linear, strong, strong_linear = (measured[panel] for panel in PANELS)
    return {
        "Main loading (§8.5)": _main_loading(weak, weak_linear),
        "Five-fold loading (§8.6)": _strong_loading(weak, strong, strong_linear),
        "The forest's importances, interaction panels (§8.6)": _importance(weak, strong),
        "Early stopping, interaction panel; MSE in 1e-4 (§12.1)": _stopping(
            measured["early stopping"]
        ),
        "Costs and ablation, linear panel (§13)": _costs(weak_linear),
    }


def _of(got: Series, models: tuple[str, ...], score: str) -> Floats:
    """(models, data sets)."""
    return np.array([got[f"{model} {score}"] for model in models])


def _main_loading(weak: Series, weak_linear: Series) -> list[Finding]:
    return [
        Figure("linear: largest t of an IC", _of(weak_linear, FITTED, "t").max(0), "1.35"),
        Figure("linear: the tree's IC", weak_linear["tree IC"], "0.0057"),
        Figure("linear: the tree's Sharpe, 10 bp", weak_linear["tree Sharpe 10"], "0.59"),
        Claim("interaction: every R2 is negative: best", _of(weak, FITTED, "R2").max(0), below=0),
        Claim("linear: every R2 is negative: best", _of(weak_linear, FITTED, "R2").max(0), below=0),
        Claim("trees miss the interaction: best t", _of(weak, TREE_MODELS, "t").max(0), below=2),
    ]


def _strong_loading(weak: Series, strong: Series, strong_linear: Series) -> list[Finding]:
    ensembles, lines = (_of(strong, models, "IC").mean(0) for models in (ENSEMBLES, LINEAR_MODELS))
    ridge = strong_linear["Ridge IC"]
    near_ridge = _of(strong_linear, ENSEMBLES, "IC").mean(0) / ridge
    return [
        Claim("interaction: IC of ensembles - linear models", ensembles - lines, above=0),
        Claim("interaction: about twice: ratio of the two", ensembles / lines, 1.5, 2.5),
        Claim("linear: ensembles match Ridge: ratio of ICs", near_ridge, 0.9, 1.1),
        Claim("linear: IC of one tree - Ridge", strong_linear["tree IC"] - ridge, below=0),
        Claim("linear: Ridge's Sharpe, 10 bp", strong_linear["Ridge Sharpe 10"], 5, 10),
        Claim("boosting runs longer: rounds, x5 - main", strong["rounds"] - weak["rounds"], 0),
    ]


def _importance(weak: Series, strong: Series) -> list[Finding]:
    rise, mdi = strong["MSE rise"] / MSE_UNIT, strong["last MDI"]
    gained = np.maximum(strong["last MSE rise"], 0)
    noise_share = gained[:, NOISE].sum(axis=1) / gained.sum(axis=1)
    weak_rise = weak["MSE rise"] / MSE_UNIT
    return [
        *(
            Figure(f"x5: q{column + 1} shuffled, MSE rise in 1e-4", rise[:, column], printed)
            for column, printed in enumerate(["0.318", "0.099", "0.061"])
        ),
        *(
            Figure(f"x5: last MDI of q{column + 1}", mdi[:, column], printed)
            for column, printed in enumerate(["0.235", "0.150", "0.135"])
        ),
        Figure("x5: last MDI of the other 23 columns", 1 - mdi[:, SIGNAL].sum(axis=1), "0.48"),
        Figure("x5: rank correlation between folds", strong["stability"], "0.36"),
        Figure("main: rank correlation between folds", weak["stability"], "0.12"),
        Claim(
            "x5: share given to noise, MDI - permutation",
            mdi[:, NOISE].sum(axis=1) - noise_share,
            above=0,
        ),
        Claim(
            "main: noise leads: its best MSE rise - q's",
            weak_rise[:, NOISE].max(axis=1) - weak_rise[:, SIGNAL].max(axis=1),
            above=0,
        ),
    ]


def _stopping(got: Series) -> list[Finding]:
    validation, random, dated, zero = (
        got[name] / MSE_UNIT
        for name in ("random validation", "random test", "dated test", "zero test")
    )
    return [
        Figure("random rows: validation MSE", validation, "22.06"),
        Figure("random rows: test MSE", random, "26.01"),
        Figure("by date: test MSE", dated, "24.72"),
        Claim("random rows flatter: validation - test", validation - random, below=0),
        Claim(
            "they stop later: rounds, random - dated", got["random rounds"] - got["dated rounds"], 0
        ),
        Claim("they test worse: random - dated", random - dated, above=0),
        Claim("worse than forecasting zero: random - zero", random - zero, above=0),
    ]


def _costs(got: Series) -> list[Finding]:
    trees, lines = (_of(got, models, "turnover").mean(0) for models in (TREE_MODELS, LINEAR_MODELS))
    return [
        Figure("the forest's IC", got["forest IC"], "0.0266"),
        Figure("its Sharpe, 0 bp", got["forest Sharpe 0"], "1.13"),
        Figure("its Sharpe, 10 bp", got["forest Sharpe 10"], "0.64"),
        Figure("its Sharpe, 20 bp", got["forest Sharpe 20"], "0.16"),
        Figure("without price features, 10 bp", got["forest, no prices Sharpe 10"], "0.27"),
        Claim(
            "prices help: IC without - with",
            got["forest, no prices IC"] - got["forest IC"],
            below=0,
        ),
        Claim("trees trade more: turnover - linear models'", trees - lines, above=0),
    ]


STUDY = study(
    "quick size (every fifth day, 3 folds, small grids; see --full)",
    5,
    protocols.QUICK,
    protocols.QUICK_STOPPING,
)
FULL_STUDY = study("full size", 3, protocols.FULL, protocols.FULL_STOPPING)
