"""The guide's example on skfolio's stock prices prints what the guide shows, and draws."""

import re
from pathlib import Path

import pytest

import qrf_ref

PAGE = Path(qrf_ref.__file__).with_name("forecasting.md").read_text(encoding="utf-8")


def test_from_real_prices_to_a_picture(tmp_path, monkeypatch, capsys):
    pytest.importorskip("skfolio")
    pytest.importorskip("matplotlib").use("agg")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
    assert f"```text\n{capsys.readouterr().out}```" in PAGE
    assert (tmp_path / "value_at_risk.png").stat().st_size > 10_000
