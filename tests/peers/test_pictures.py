"""`qrf-ref reproduce --plots`, which needs matplotlib."""

import numpy as np
import pytest
from matplotlib.image import imread

from qrf_conformance.cli import main
from qrf_conformance.experiments import plots
from qrf_conformance.experiments.comparison import FITTED
from qrf_conformance.experiments.trees import PANELS


def test_qrf_pictures_are_saved_in_a_new_folder(tmp_path):
    folder = tmp_path / "new" / "pictures"
    assert main(["reproduce", "--only", "QRF", "--data-sets", "2", "--plots", str(folder)]) == 0
    pictures = sorted(folder.iterdir())
    assert [path.stem for path in pictures] == ["band", "calibration", "loss", "quantile-functions"]
    assert all(imread(path)[..., :3].std() > 0.05 for path in pictures)


@pytest.fixture
def measured():
    rng = np.random.default_rng(0)
    shapes = {"last MDI": (3, 26), "last MSE rise": (3, 26), "last validation curve": (3, 9)}
    shapes |= {f"{model} {score}": 3 for model in FITTED for score in ("IC", "Sharpe 10 bp")}
    return {
        panel: {name: rng.uniform(1, 2, shape) for name, shape in shapes.items()}
        for panel in PANELS
    }


def test_the_four_figures_of_trees_are_saved(measured, tmp_path):
    paths = plots.draw("TREES", measured, 0, tmp_path)
    assert [path.stem for path in paths] == ["cuts-and-variance", "rounds", "panels", "importance"]
    assert all(imread(path)[..., :3].std() > 0.05 for path in paths)


def test_the_first_figure_shows_the_worked_numbers():
    gains, variance = plots.cuts_and_variance().axes
    heights = [bar.get_height() for bar in gains.patches]
    assert (heights[0], heights[3]) == pytest.approx((50 / 7, 18))
    assert variance.lines[0].get_ydata()[[0, 9, 99]] == pytest.approx([1, 0.37, 0.307])


def test_the_chosen_round_is_the_lowest_of_its_curve(measured):
    measured["interaction x5"]["last validation curve"] = np.array([[4.0, 3, 5], [2, 4, 1]])
    chosen = plots.rounds(measured).axes[1].lines[-1]
    assert chosen.get_xydata().tolist() == [[2, -25], [3, -50]]


def test_bars_are_the_means_over_data_sets(measured):
    for axes, name in zip(
        plots.importance(measured).axes, ("last MDI", "last MSE rise"), strict=True
    ):
        means = measured["interaction x5"][name].mean(axis=0)
        assert [bar.get_width() for bar in axes.patches] == pytest.approx(means)
    for axes, name in zip(plots.panel_scores(measured).axes, ("IC", "Sharpe 10 bp"), strict=True):
        means = [measured[panel][f"{model} {name}"].mean() for model in FITTED for panel in PANELS]
        assert [bar.get_width() for bar in axes.patches] == pytest.approx(means)


@pytest.mark.parametrize("folder", ["file", "file/pictures"])
def test_a_folder_that_cannot_be_written_is_refused_before_any_work(tmp_path, capsys, folder):
    (tmp_path / "file").touch()
    assert main(["reproduce", "--plots", str(tmp_path / folder)]) == 2
    out, error = capsys.readouterr()
    assert not out
    assert "--plots cannot write in" in error
