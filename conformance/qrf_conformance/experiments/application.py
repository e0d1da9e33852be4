"""TREES §13 and C01: a longer, wider linear panel, with ablations, seeds and a change of sign."""

import numpy as np
from numpy.random import Generator

import qrf_ref
from qrf_conformance.core.arrays import Floats, draw_seed, reals
from qrf_conformance.experiments import baselines, comparison
from qrf_conformance.experiments.comparison import ENSEMBLES, FITTED, LINEAR_MODELS, TREE_MODELS, of
from qrf_conformance.experiments.panel import MAIN_LOADING, PRICE, Panel, linear, simulate
from qrf_conformance.experiments.protocols import Protocol
from qrf_conformance.experiments.study import Measured, Measurements, Series, Tables
from qrf_conformance.experiments.verdicts import Claim, Figure, Finding, NotRun
from qrf_ref.validation.walk import WalkForward

NOISE_COLUMNS, TOP, FLIP_AT = 40, 10, 0.75
SCENARIOS = ("base", "sign flip")
ABLATIONS = ("no prices", "prices only", "top 10")
SEEDS = ("forest", "forest, seed 2", "forest, seed 3")
SHARPE = "Sharpe 10 bp"
COLUMNS = ["IC", "IC - Ridge", SHARPE, "Sharpe 20 bp", "turnover", "drawdown %"]


def simulated(rng: Generator, protocol: Protocol, flip: bool) -> Panel:
    days = protocol.days
    loading = np.where(flip & (np.arange(days) >= FLIP_AT * days), -MAIN_LOADING, MAIN_LOADING)
    return simulate(rng, linear, loading, days, protocol.assets, NOISE_COLUMNS)


def measure(rng: Generator, protocol: Protocol, flip: bool) -> Measurements:
    panel = simulated(rng, protocol, flip)
    columns = np.arange(panel.features.shape[-1])
    prices, traits = columns[PRICE], np.delete(columns, PRICE)
    seed = draw_seed(rng)

    def walk(model: str, **options: object) -> WalkForward:
        return comparison.walk(panel, protocol, model, **{"random_state": seed} | options)

    walks = {model: walk(model) for model in (*LINEAR_MODELS, *_shrunk())}
    measured: Measurements = {}
    for model in TREE_MODELS:
        walks[model] = walk(model, importance_repeats=comparison.REPEATS, groups=[prices, traits])
        measured[f"{model} group rise"] = comparison.mse_rises(walks[model]).mean(axis=0)
    for model in ENSEMBLES:
        walks[f"{model}, no prices"] = walk(model, columns=traits)
        walks[f"{model}, prices only"] = walk(model, columns=prices)
        walks[f"{model}, top 10"] = top = walk(
            model, importance_repeats=comparison.REPEATS, n_top_features=TOP
        )
        steady = qrf_ref.rank_stability(comparison.mse_rises(top), TOP)
        measured[f"{model} stability"] = steady.correlation.mean()
        measured[f"{model} q1 in top"] = steady.times_in_top[0] / len(top.folds)
    # TREES reports seeds on the base scenario. Boosting draws nothing, so it has none.
    if not flip:
        walks |= {name: walk("forest", random_state=draw_seed(rng)) for name in SEEDS[1:]}
        forecasts = np.array([walks[name].predicted for name in SEEDS])
        measured["seed correlation"] = np.corrcoef(forecasts[:, ~np.isnan(forecasts[0])]).min()
    return measured | comparison.compare(panel, protocol.stride, walks)


def tables(measured: Measured) -> Tables:
    ablated = (f"{model}, {ablation}" for model in ENSEMBLES for ablation in ABLATIONS)
    models = [*LINEAR_MODELS, *_shrunk(), *TREE_MODELS, *ablated]
    return {
        f"The wider panel, {name} scenario (§13)": comparison.table(measured[name], models, COLUMNS)
        for name in SCENARIOS
    }


def findings(measured: Measured) -> dict[str, list[Finding]]:
    base, flip = (measured[name] for name in SCENARIOS)
    return {
        "Forecasts and costs on the wider panel (§13)": _costs(base, flip),
        "Leaving features out (§13, C01)": _ablations(base, flip),
        "Groups, folds and seeds, base scenario (§13, C01)": _stability(base),
        "Other linear models, base scenario (§13)": (
            _rivals(base) if _shrunk() else [NotRun(model) for model in baselines.SHRUNK]
        ),
    }


def _shrunk() -> tuple[str, ...]:
    return baselines.SHRUNK if baselines.installed() else ()


def _costs(base: Series, flip: Series) -> list[Finding]:
    def best(models: tuple[str, ...], score: str) -> Floats:
        return reals(np.fmax.reduce([*of(base, models, score), *of(flip, models, score)]))

    trees, lines = (of(base, models, "turnover").mean(0) for models in (TREE_MODELS, LINEAR_MODELS))
    return [
        Figure("the forest's IC", base["forest IC"], "0.0266"),
        Figure("its Sharpe, 0 bp", base["forest Sharpe 0 bp"], "1.13"),
        Figure("its Sharpe, 10 bp", base["forest Sharpe 10 bp"], "0.64"),
        Figure("its Sharpe, 20 bp", base["forest Sharpe 20 bp"], "0.16"),
        Figure("its drawdown, %", base["forest drawdown %"], "12.3"),
        Figure("sign flip: its Sharpe, 10 bp", flip[f"forest {SHARPE}"], "-0.08"),
        Figure("sign flip: Ridge's Sharpe, 10 bp", flip[f"Ridge {SHARPE}"], "-0.15"),
        Claim("nothing forecasts well: best R2 %", best(FITTED, "R2 %"), below=0.04),
        Claim("no tree model beats Ridge's IC: best t", best(TREE_MODELS, "t over Ridge"), below=2),
        Claim("trees trade more: turnover - linear models'", trees - lines, above=0),
        Claim(
            "the flip hurts: mean Sharpe, flip - base",
            (of(flip, FITTED, SHARPE) - of(base, FITTED, SHARPE)).mean(0),
            below=0,
        ),
    ]


def _ablations(base: Series, flip: Series) -> list[Finding]:
    def change(
        got: Series, ablation: str, score: str, models: tuple[str, ...] = ENSEMBLES
    ) -> Floats:
        ablated = of(got, (f"{model}, {ablation}" for model in models), score)
        return reals((ablated - of(got, models, score)).mean(0))

    return [
        *(
            Figure(f"forest, {name}: Sharpe, 10 bp", base[f"forest, {name} {SHARPE}"], printed)
            for name, printed in zip(ABLATIONS, ["0.27", "-0.05", "0.28"], strict=True)
        ),
        Claim("prices help: IC without - with", change(base, "no prices", "IC"), below=0),
        Claim(
            "prices nearly suffice for boosting: change in IC",
            change(base, "prices only", "IC", ("boosting",)),
            above=-0.005,
        ),
        Claim(
            "sign flip: it does better on them: in Sharpe",
            change(flip, "prices only", SHARPE, ("boosting",)),
            above=0,
        ),
        Claim("the top 10 do worse: change in Sharpe", change(base, "top 10", SHARPE), below=0),
    ]


def _stability(got: Series) -> list[Finding]:
    prices, traits = of(got, TREE_MODELS, "group rise").mean(0).T
    return [
        Claim("price columns shuffled: MSE rise in 1e-4", prices, -0.002, 0.002),
        Figure("all other columns shuffled", traits, "0.05"),
        Figure("forest: importances' correlation between folds", got["forest stability"], "0.01"),
        Figure("boosting: the same", got["boosting stability"], "0.09"),
        Figure("forest: share of folds with q1 in the top 10", got["forest q1 in top"], "0.69"),
        Figure("three forests: least correlation of forecasts", got["seed correlation"], "0.962"),
        Figure("their range of IC", np.ptp(of(got, SEEDS, "IC"), axis=0), "0.0034"),
        Figure("their range of Sharpe, 10 bp", np.ptp(of(got, SEEDS, SHARPE), axis=0), "0.20"),
    ]


def _rivals(got: Series) -> list[Finding]:
    return [
        Figure("Lasso: IC - Ridge", got["Lasso IC - Ridge"], "0.0017"),
        Figure("Elastic Net: IC - Ridge", got["Elastic Net IC - Ridge"], "0.0103"),
        Claim(
            "Elastic Net leads: Sharpe - tree models'",
            got[f"Elastic Net {SHARPE}"] - of(got, TREE_MODELS, SHARPE).mean(0),
            above=0,
        ),
        Claim("PCA helps R2: % - Ridge's", got["PCA + Ridge R2 %"] - got["Ridge R2 %"], above=0),
        Claim("and hurts IC: IC - Ridge", got["PCA + Ridge IC - Ridge"], below=0),
    ]
