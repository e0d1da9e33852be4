"""`qrf-ref show`, as its readers see it. The expected figures are those of TREES."""

import re
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

import qrf_ref
from qrf_conformance.cli import main
from qrf_conformance.core.clauses import CHAPTERS, clause_texts, rule
from qrf_conformance.showing import functions, index
from qrf_conformance.showing.examples import example
from qrf_conformance.showing.pages import show
from qrf_conformance.vectors import load_vectors


def lines(name):
    return [" ".join(line.split()) for line in show(name).splitlines()]


def test_the_eight_stocks_table_of_cuts():
    page = lines("TREES §8.1")
    start = page.index("x <= n_L n_R ȳ_L ȳ_R gap balance gain") + 1
    assert page[start] == "1.5 1 7 -2 0.8571 2.8571 [2.857] 0.875 7.1429 [7.143]"
    assert page[start + 3] == "4.5 [4.5] 4 4 -1 [-1] 2 [2] 3 2 18 [18] best"
    gains = [re.sub(r" \[.*?]| best", "", row).split()[-1] for row in page[start : start + 7]]
    exact = ["50/7", "32/3", "242/15", "18", "54/5", "32/3", "18/7"]
    assert list(map(Fraction, gains)) == [round(Fraction(gain), 4) for gain in exact]
    assert "The SSE falls by 18, to 2 + 2 = 4." in page
    assert any(line.startswith("def _gain(") for line in page)


def test_a_tie_is_marked():
    assert [line.split()[0] for line in lines("s-tie-thresholds") if line.endswith(" ties")] == [
        "3.5"
    ]


def test_the_two_rounds_of_boosting():
    assert {
        "Start from the mean: F₀ = 0.5 [0.5]. Its mean squared error (MSE) is 2.75 [2.75].",
        "1 -2 0.5 -2.5 [-2.5] -0.75 -0.25 [-0.25]",
        "x <= 3.5? [3.5]",
        "|- yes: -1.0833 [-13/12] = -3.25 / 3 -0.5417 [-13/24]",
        "4 0 -0.25 0.25 [0.25] 0.325 0.075 [0.075]",
        "The MSE goes from 1.0625 to 0.5344 [0.5344].",
        "4 x <= 1.5? 0.2014 [0.2014]",
        "|- yes: -0.75 [-0.75] = -6 [-6] / (4 + 4) -0.75",
    } <= set(lines("TREES §8.3"))


def test_the_coalitions_and_the_twins():
    assert {
        "predict f(x) = x₀ + 2·x₀·x₁",
        "{x₀} f(1, 0) 1 [1]",
        "{x₀, x₁} f(1, 1) 3 [3]",
        "φ₀ = 1/2·1 + 1/2·3 = 2 [2]",
        "φ₁ = 1/2·0 + 1/2·2 = 1 [1]",
    } <= set(lines("E07"))
    assert {"0 2 -0.9 -0.9 0.3 -0.9 0.3", "x₀ 1.575 [1.575] 1.56 [1.560]"} <= set(lines("8.4"))


def test_the_working_of_shapley_values_adds_up():
    pages = "\n".join(show(vector["id"]) for vector in load_vectors("shapley"))
    sums = re.findall(r"^  φ[₀-₉] = (.+) = (\S+)", pages, re.MULTILINE)
    assert len(sums) > 15
    for terms, value in sums:
        factors = [term.split("·") for term in terms.split(" + ")]
        total = sum(Fraction(chance) * Fraction(adds.strip("()")) for chance, adds in factors)
        assert total == pytest.approx(float(value), abs=1e-4)


def test_the_two_forests_give_their_two_quantiles():
    assert {"0 1 1 0.75 0.75", "0.7 0"} <= set(lines("two-leaves-averaged"))
    assert "0.7 1.4 0.4" in lines("two-leaves-interpolated")


def test_the_numbers_come_from_the_reference(monkeypatch):
    monkeypatch.setattr(qrf_ref, "forest_variance", lambda *_: 0.5)
    assert "= 0.5 [0.37: DIFFERS]" in show("forest-variance-10")


def test_digits_that_matter_are_kept():
    assert "result.threshold 1.0000000000000002" in lines("s-midpoint-adjacent")
    assert "0.20000000298023224" in show("r-float32-threshold")


@pytest.mark.parametrize("chapter", index.chapters())
def test_every_vector_is_shown_with_its_printed_figures(chapter):
    for vector in index.vectors_of(chapter):
        page = show(vector["id"])
        printed = vector.get("printed", {})
        for path, texts in printed.items() if isinstance(printed, dict) else [("", printed)]:
            if path != "fitted[2][0]":  # printed twice, to four digits and to six
                assert all(f"[{text}" in page for text in np.ravel(texts)), (vector["id"], path)
        assert ("DIFFERS" in page) == bool(vector.get("erratum")), vector["id"]
        assert ("refuse" in page.split("== Example")[1].split("Why it")[0]) == (
            vector["expect"] == "refused"
        )


def test_no_chapter_of_vectors_is_missed():
    assert {v["id"] for chapter in CHAPTERS for v in load_vectors(chapter)} <= set(index.vectors())


def test_every_clause_is_shown_with_its_rule():
    for clause in clause_texts():
        words = re.findall(r"\w+", re.sub(r"\]\(.*?\)", "", rule(clause)))
        page = show(clause)
        assert " ".join(words) in " ".join(re.findall(r"\w+", page)), clause
        assert "example:" not in page


def test_every_section_is_shown_and_listed():
    contents = show("")
    assert [name for name in [*index.sections(), *clause_texts()] if name not in contents] == []
    for name, section in index.sections().items():
        page = show(name)
        assert all(each in page for each in section.clauses + section.functions), name
    assert "because the document has no results" in show("TREES 11")
    assert "least squares gives 0.66" in show("TREES 8.4")
    assert "stump-eight-stocks" in show("cart")


@pytest.mark.parametrize(
    ("clause", "name"),
    [("CART-gain", "_gain"), ("QNT-pooled", "_weights"), ("SCR-pinball", "pinball_loss")],
)
def test_a_clause_finds_the_function_that_states_it(clause, name):
    assert functions.stating(clause)[0].name == name
    assert f"def {name}(" in show(clause)


def test_an_operation_that_the_reference_lacks_shows_its_expected_answer():
    tree = {"feature": [1, -1, -1], "threshold": [2, 0, 0], "left": [2, -1, -1]}
    tree |= {"right": [1, -1, -1], "value": [0, 5, 6], "missing_left": [True, False, False]}
    expect = {"base": 7, "trees": [tree, tree | {"categories": [[0, 3], None, None]}]}
    vector = {"op": "fit_more", "args": {"y": [1, "NaN"]}, "expect": expect, "source": ""}
    text = " ".join(" ".join(example(vector)).split())
    assert "y 1 NaN" in text
    assert "does not offer fit_more. The expected answer: result.base 7" in text
    assert "x₁ is missing, or x₁ <= 2? |- yes: 6 `- no: 5" in text
    assert "x₁ is missing, or x₁ in {0, 3}? |- yes: 6" in text


@pytest.mark.parametrize(
    ("meant", "typed"),
    [
        ("TREES §8.1", ["trees 8.1", "trees8.1", "Trees-8.1", "§8.1", "8.1.", "TREES section 8.1"]),
        ("TREES P01", ["P01", "p1", "40-P01", "trees p01", "TREES §18 (P01)"]),
        ("TREES §8", ["trees 8"]),
        ("QRF §3", ["qrf 3", " QRF  §  3 "]),
        ("QRFR", ["qrfr"]),
        ("CART-gain", ["cart-gain", "CART_GAIN", "cart gain", "`CART-gain`"]),
        ("e01-gains", ["E01 gains"]),
    ],
)
def test_names_as_people_type_them(meant, typed):
    assert {index.resolve(each) for each in typed} == {meant}


def test_no_two_names_are_confused():
    names = [*index.sections(), *clause_texts(), *index.vectors()]
    assert [name for name in names if index.resolve(name) != name] == []


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("CART-gian", "CART-gain"),
        ("tress 8.1", "TREES §8.1"),
        ("TREES 8.7", "TREES §8.6"),
        ("3", "TREES §3, QRF §3, QRFR §3"),
        ("pinball", "SCR-pinball"),
        ("cut_gains", "threshold-scan"),
        ("zzzz\x1b[2J", "lists what there is"),
        ("§", "lists what there is"),
    ],
)
def test_a_near_miss_is_named(typed, hint, capsys):
    assert main(["show", typed]) == 2
    out, err = capsys.readouterr()
    assert (out, "\x1b" in err) == ("", False)
    assert hint in err


def test_it_needs_numpy_alone_and_no_unicode_terminal():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['hypothesis', 'pytest', 'sklearn']));"
        "sys.stdout.reconfigure(encoding='ascii');"
        "from qrf_conformance.cli import main; sys.exit(main(['show', 'trees', '8.5']))"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "12 [12]" in run.stdout
