"""`qrf-ref reproduce --plots`, which needs matplotlib."""

import numpy as np
import pytest
from matplotlib.image import imread

from qrf_conformance.cli import main
from qrf_conformance.experiments import plots


def test_qrf_pictures_are_saved_in_a_new_folder(tmp_path):
    folder = tmp_path / "new" / "pictures"
    assert main(["reproduce", "--only", "QRF", "--data-sets", "2", "--plots", str(folder)]) == 0
    pictures = sorted(folder.iterdir())
    assert [path.stem for path in pictures] == ["band", "calibration", "loss", "quantile-functions"]
    assert all(imread(path)[..., :3].std() > 0.05 for path in pictures)


def test_importance_bars_are_the_means_over_data_sets(tmp_path):
    mdi, rise = np.random.default_rng(0).uniform(size=(2, 3, 26))
    measured = {"interaction x5": {"last MDI": mdi, "last MSE rise": rise * 1e-4}}
    for axes, values in zip(plots.importance(measured).axes, (mdi, rise), strict=True):
        assert [bar.get_width() for bar in axes.patches] == pytest.approx(values.mean(axis=0))
    assert plots.draw("TREES", measured, 0, tmp_path) == list(tmp_path.glob("importance.png"))


@pytest.mark.parametrize("folder", ["file", "file/pictures"])
def test_a_folder_that_cannot_be_written_is_refused_before_any_work(tmp_path, capsys, folder):
    (tmp_path / "file").touch()
    assert main(["reproduce", "--plots", str(tmp_path / folder)]) == 2
    out, error = capsys.readouterr()
    assert not out
    assert "--plots cannot write in" in error
