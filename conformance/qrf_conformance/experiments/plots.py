"""The documents' pictures. This is the only module that needs matplotlib."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import qrf_ref
from qrf_conformance.core.arrays import Floats
from qrf_conformance.experiments import comparison, panel, qrf, trees
from qrf_conformance.experiments.generators import gaussian_quantiles, qrf_mean, qrf_sample, qrf_sd
from qrf_conformance.experiments.study import Measured, stream

BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#999999"  # safe for colour-blindness


def draw(document: str, measured: Measured, seed: int, folder: Path) -> list[Path]:
    """Save the pictures of one document, and return their paths."""
    pictures: dict[str, dict[str, Callable[[], Figure]]] = {
        "QRF": {
            "band": lambda: band(seed),
            "calibration": lambda: calibration(measured),
            "loss": lambda: loss(measured),
            "quantile-functions": lambda: quantile_functions(seed),
        },
        "TREES": {
            "cuts-and-variance": cuts_and_variance,
            "rounds": lambda: rounds(measured),
            "panels": lambda: panel_scores(measured),
            "importance": lambda: importance(measured),
        },
    }
    paths = []
    for name, picture in pictures.get(document, {}).items():
        paths.append(folder / f"{name}.png")
        picture().savefig(paths[-1], dpi=100)
    return paths


def band(seed: int) -> Figure:
    x, levels, forest = np.linspace(0, 1, 400), np.array([0.05, 0.95]), _one_forest(seed)
    new = qrf_sample(stream(seed, 1), 2000)
    truth = gaussian_quantiles(qrf_mean(x), qrf_sd(x), levels)
    figure, panels = _canvas("A 90% band on new rows, whose noise grows with x", columns=2)
    bands: dict[str, Callable[..., Floats]] = {
        "Raw": forest.predict,
        "Calibrated": partial(qrf_ref.calibrated_quantiles, forest),
    }
    for axes, (name, predict) in zip(panels, bands.items(), strict=True):
        low, high = predict(new.X, levels).T
        inside = (low <= new.y) & (new.y <= high)
        axes.fill_between(x, *predict(x, levels).T, color=BLUE, alpha=0.2, lw=0, label="the band")
        axes.plot(new.X[inside], new.y[inside], ".", color=GREY, markersize=2)
        axes.plot(new.X[~inside], new.y[~inside], ".", color=ORANGE, markersize=3, label="missed")
        axes.plot(x, truth, "--", color="black", lw=1)[0].set_label("true 5% and 95%")
        axes.set(title=f"{name}: covers {inside.mean():.0%}", xlabel="x", ylabel="y", xlim=(0, 1))
    panels[0].legend(loc="lower left")
    return figure


def calibration(measured: Measured) -> Figure:
    got = measured["QRF"]
    title = f"Calibration on test rows, mean of {len(got['quantile forest curve'])} data sets"
    figure, (curve, gap) = _canvas(title, columns=2)
    curve.plot([0, 1], [0, 1], "--", color="black", lw=1, label="perfect")
    gap.axhline(0, linestyle="--", color="black", lw=1)
    for model, label, colour in (("quantile", "before", ORANGE), ("calibrated", "after", BLUE)):
        observed = got[f"{model} forest curve"].mean(axis=0)
        curve.plot(qrf.LEVELS, observed, ".-", color=colour, label=f"{label} calibration")
        gap.plot(qrf.LEVELS, observed - qrf.LEVELS, ".-", color=colour)
    curve.set(xlabel="level asked for", ylabel="share of targets at or below")
    gap.set(xlabel="level asked for", ylabel="that share minus the level")
    curve.legend()
    return figure


def loss(measured: Measured) -> Figure:
    losses = np.array([measured["QRF"][f"{model} loss"] for model in qrf.PRINTED_LOSS])
    figure, [axes] = _canvas("Pinball loss over 19 levels: lower is better")
    rows = np.arange(len(losses))
    axes.barh(rows, losses.mean(axis=1), color=BLUE, alpha=0.3, label="measured mean")
    axes.plot(losses, rows, "|", color=BLUE, lw=1)[0].set_label("one data set")
    printed = [float(text or "nan") for text in qrf.PRINTED_LOSS.values()]
    axes.plot(
        printed, rows - 0.25, "v", color=ORANGE, label="printed in QRF §4 (0.381: two readings)"
    )
    axes.set_yticks(rows, list(qrf.PRINTED_LOSS))
    axes.set(xlabel="pinball loss")
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def quantile_functions(seed: int) -> Figure:
    x, levels = np.array([0.2, 0.5, 0.8]), np.arange(1, 100) / 100
    forecasts = _one_forest(seed).predict(x, levels)
    truths = gaussian_quantiles(qrf_mean(x), qrf_sd(x), levels)
    figure, panels = _canvas("Conditional quantile functions from one forest", columns=len(x))
    for axes, at, forecast, truth in zip(panels, x, forecasts, truths, strict=True):
        axes.step(levels, forecast, where="mid", color=BLUE, label="forest")
        axes.plot(levels, truth, "--", color="black", lw=1, label="true")
        axes.set(title=f"x = {at}", xlabel="level")
        axes.sharey(panels[0])
    panels[0].set(ylabel="quantile of y")
    panels[0].legend(loc="lower right")
    return figure


def cuts_and_variance() -> Figure:
    """TREES §10, figure 1: the worked examples of §8.1 and §8.2."""
    cuts = qrf_ref.cut_gains(np.arange(1, 9), [-2, -1, -1, 0, 2, 1, 3, 2])
    figure, (gains, variance) = _canvas("One cut, and many trees: constructed examples", columns=2)
    colours = [BLUE if gain == cuts.gain.max() else GREY for gain in cuts.gain]
    gains.bar(cuts.threshold, cuts.gain, color=colours)
    gains.set(
        title="Eight stocks", xlabel="threshold", ylabel="drop in SSE, %²", xticks=cuts.threshold
    )
    counts = np.arange(1, 101)
    for single, correlation, colour in ((1, 0.3, ORANGE), (1.2, 0.1, BLUE)):
        curve = [qrf_ref.forest_variance(single, correlation, int(count)) for count in counts]
        variance.semilogx(counts, curve, color=colour, label=f"σ² = {single}, ρ = {correlation}")
        variance.axhline(single * correlation, linestyle="--", color=colour, lw=1)
    variance.set(title="Down to ρσ²", xlabel="trees", ylabel="variance of their mean", ylim=0)
    variance.legend()
    return figure


def rounds(measured: Measured) -> Figure:
    """TREES §10, figure 2: the curves on which boosting's rounds are chosen."""
    title = "Choosing rounds on simulated panels: last fold, a line for each data set"
    figure, panels = _canvas(title, columns=2)
    for axes, name in zip(panels, ("interaction", "interaction x5"), strict=True):
        curves = measured[name]["last validation curve"]
        change = 100 * (curves / curves[:, :1] - 1)
        axes.plot(np.arange(change.shape[1]) + 1, change.T, color=BLUE, lw=1)
        axes.plot(change.argmin(axis=1) + 1, change.min(axis=1), "o", color=ORANGE, label="chosen")
        axes.set(title=name, xlabel="round")
        axes.sharey(panels[0])
    panels[0].set(ylabel="inner validation MSE, % over round 1")
    panels[0].legend()
    return figure


def panel_scores(measured: Measured) -> Figure:
    """TREES §10, figure 3: each model's IC and Sharpe ratio after costs, on the four panels."""
    title = "Test scores on simulated panels: bars are means, dots are data sets"
    figure, panels = _canvas(title, columns=2, height=5)
    places, colours = np.arange(len(trees.PANELS)), (GREY, "black", GREEN, BLUE, ORANGE)
    for axes, score in zip(panels, ("IC", "Sharpe 10 bp"), strict=True):
        for number, (model, colour) in enumerate(zip(comparison.FITTED, colours, strict=True)):
            values = np.array([measured[name][f"{model} {score}"] for name in trees.PANELS])
            at = places + (number - 2) / 6
            axes.barh(at, values.mean(axis=1), 1 / 6, color=colour, alpha=0.5, label=model)
            axes.plot(values, at, ".", color=colour, markersize=3)
        axes.axvline(0, color="black", lw=1)
        axes.invert_yaxis()
    panels[0].set_yticks(places, list(trees.PANELS))
    panels[0].set(xlabel="IC: mean daily rank correlation")
    panels[1].set(xlabel="yearly Sharpe ratio after 10 bp", yticks=[])
    panels[1].legend(loc="upper right")
    return figure


def importance(measured: Measured) -> Figure:
    """TREES §10, figure 4."""
    got = measured["interaction x5"]
    mdi, rise = got["last MDI"], got["last MSE rise"]
    title = f"A forest's importances: interaction ×5, last fold, mean of {len(mdi)} data sets"
    figure, panels = _canvas(title, columns=2, height=5.5)
    noise = [f"noise {number + 1}" for number in range(panel.NOISE_COLUMNS)]
    names = [*panel.SIGNAL_NAMES, *noise, *panel.PRICE_NAMES]
    groups = (
        ("signal", panel.SIGNAL, BLUE),
        ("pure noise", panel.NOISE, GREY),
        ("from prices", panel.PRICE, GREEN),
    )
    for axes, values in zip(panels, (mdi, rise), strict=True):
        for label, columns, colour in groups:
            axes.barh(names[columns], values.mean(axis=0)[columns], color=colour, label=label)
        axes.axvline(0, color="black", lw=1)
        axes.set(ylim=(len(names), -1))
    panels[0].set(xlabel="MDI: share of the drop in training SSE")
    panels[1].set(xlabel="permutation: rise in validation MSE, ×10⁻⁴", yticks=[])
    panels[1].legend(loc="center right")
    return figure


def _one_forest(seed: int) -> qrf_ref.QuantileRegressionForest:
    train = qrf_sample(rng := stream(seed, 0), qrf.TRAIN_ROWS)
    return qrf.fit(train.X, train.y, rng)


def _canvas(title: str, columns: int = 1, height: float = 4) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(8, height), layout="constrained")
    figure.suptitle(title)
    return figure, list(figure.subplots(1, columns, squeeze=False)[0])
