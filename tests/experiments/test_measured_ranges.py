"""QRF and QRFR over many data sets, against means and sds that other implementations gave."""

import re
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import qrf_ref
from qrf_conformance.checks import experiments
from qrf_conformance.experiments import baselines, errata, qrfr, worked
from qrf_conformance.experiments.command import STUDIES
from qrf_conformance.experiments.study import run
from qrf_conformance.running.catalogue import select
from qrf_conformance.running.runner import run_check
from qrf_conformance.transport.port import InProcess


@pytest.fixture(autouse=True)
def without_baselines(monkeypatch):
    monkeypatch.setattr(baselines, "installed", lambda: False)  # test_baselines.py has them


@cache
def measured(document):
    return run(STUDIES[document], seed=0)


def findings(document):
    sections = STUDIES[document].findings(measured(document)).values()
    return [finding for section in sections for finding in section] + worked.findings(document)


@pytest.mark.parametrize(
    ("document", "name", "mean", "sd"),
    [
        ("QRF", "quantile forest loss", 0.250, 0.014),
        ("QRF", "Gaussian, sd from a forest loss", 0.252, 0.015),
        ("QRF", "Gaussian, one sd loss", 0.258, 0.015),
        ("QRF", "Gaussian that ignores x loss", 0.377, 0.016),
        ("QRF", "quantile forest calibration error", 0.053, 0.019),
        ("QRF", "quantile forest coverage", 0.854, 0.026),
        ("QRFR", "forest coverage", 0.806, 0.018),
        ("QRFR", "forest width", 2.847, 0.055),
    ],
)
def test_mean_and_spread(document, name, mean, sd):
    values = measured(document)[document][name]
    assert len(values) >= 25
    # Three standard errors of the difference between two means of that many data sets.
    assert values.mean() == pytest.approx(mean, abs=3 * sd * np.sqrt(2 / len(values)))
    assert sd / 2 < values.std(ddof=1) < 2 * sd


def test_the_true_quantiles_score_as_theory_says():
    # The mean sd is 0.8 in QRF and 1.1 in QRFR. A Gaussian's pinball loss is sd × its density.
    loss = measured("QRF")["QRF"]["true quantiles loss"]
    width = measured("QRFR")["QRFR"]["true width"]
    for values, expected in ((loss, 0.2366), (width, 1.1 * 2 * 1.28155)):
        assert values.mean() == pytest.approx(expected, abs=3 * values.std() / len(values) ** 0.5)


def test_width_rises_with_x2_in_every_data_set():
    widths = measured("QRFR")["QRFR"]["forest width by bin"]
    assert (np.diff(widths) > 0).all()
    assert widths.mean(axis=0) == pytest.approx([1.52, 2.38, 3.37, 4.14], rel=0.03)


@pytest.mark.parametrize(
    ("document", "label", "verdict"),
    [
        ("QRF", "Gaussian, one sd", "inconsistent"),
        ("QRF", "Gaussian that ignores x", "consistent"),
        ("QRF", "§4 a tie", "holds"),
        ("QRF", "§8 nearly 60%", "fails"),
        ("QRF", "§8 the 90% band", "fails"),
        ("QRF", "   and once calibrated", "holds"),
        ("QRFR", "coverage", "consistent"),
        ("QRFR", "mean width", "inconsistent"),
        ("QRFR", "§3.3 it widens", "holds"),
    ],
)
def test_known_verdicts(document, label, verdict):
    finding = next(each for each in findings(document) if each.label.startswith(label))
    assert finding.verdict == verdict


@pytest.mark.parametrize("document", ["QRF", "QRFR"])
def test_the_verdicts_and_the_errata_agree(document):
    missed = [each for each in findings(document) if each.verdict in ("fails", "inconsistent")]
    assert missed
    assert [each.label for each in missed if not each.erratum] == []
    assert not [
        each.label for each in findings(document) if each.erratum and each.verdict == "holds"
    ]
    quoted = {errata.quote(document, each.erratum) for each in findings(document) if each.erratum}
    page = (Path(__file__).parents[2] / errata.PAGE).read_text(encoding="utf-8")
    rows = re.findall(rf"(?m)^\| {document} .*? \| (.*?) \|", page.split("## Their experiments")[1])
    assert rows
    assert [says for says in rows if not any(says in note for note in quoted)] == []


def test_the_seeded_data_of_qrfr_do_not_give_its_printed_width():
    # scikit-learn's forest gives 0.822 and 2.888; other seeds move them by about 0.005 and 0.003.
    coverage, width, script = qrfr.own_run(with_scikit_learn=False)
    assert (coverage.value, width.value) == pytest.approx((0.822, 2.888), abs=0.02)
    assert script.verdict == "not run"


@pytest.mark.parametrize("experiment", [experiments.QRF, experiments.QRFR], ids=["qrf", "qrfr"])
def test_the_spec_states_the_ranges_that_are_checked(experiment):
    chapter = (Path(__file__).parents[2] / "spec" / "experiments.md").read_text(encoding="utf-8")
    clause = chapter.split(f"### {experiment.clause}\n")[1].split("###")[0]
    rows = re.findall(r"\| (\w+) \| \S+ \| \S+ \| (\S+) to (\S+) \|", clause)
    assert {name: (float(low), float(high)) for name, low, high in rows} == experiment.ranges


def scikit_learn_forest(X, y, *, seed, **options):
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(random_state=seed, **options).fit(X, y)
    trees = [
        (np.maximum(t.feature, -1), t.threshold, t.children_left, t.children_right, t.value.ravel())
        for t in (estimator.tree_ for estimator in forest.estimators_)
    ]
    return trees, [np.bincount(rows, minlength=len(y)) for rows in forest.estimators_samples_]


def outcomes(seed=0, **port):
    checks = select(["experiments"], operations=["random_forest"])
    return [run_check(InProcess(SimpleNamespace(**port)), check, seed=seed) for check in checks]


@pytest.mark.parametrize("seed", [1, 2])
def test_a_float32_port_with_its_own_randomness_passes(seed):
    results = outcomes(
        seed,
        random_forest=scikit_learn_forest,
        forest_quantiles=qrf_ref.forest_quantiles,
        PRECISION="float32",
    )
    assert [result.status for result in results] == ["passed", "passed"]


@pytest.mark.parametrize(
    "spoil", [lambda q: q[:, ::-1], lambda q: q * np.nan, np.transpose, lambda q: q[:, :0]]
)
def test_quantiles_that_cannot_be_scored_are_a_fault(spoil):
    results = outcomes(
        random_forest=lambda X, y, **options: qrf_ref.random_forest(X, y, n_estimators=2),
        forest_quantiles=lambda *data, **options: spoil(qrf_ref.forest_quantiles(*data, **options)),
    )
    assert [result.failure.clause for result in results] == ["EXP-qrf", "EXP-qrfr"]
    assert all("cannot be scored" in result.failure.message for result in results)
