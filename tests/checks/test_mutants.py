"""The suite has teeth: it catches every mutant, and raises no alarm on a correct variant."""

import os

import pytest

from mutants import listed
from qrf_conformance.running.catalogue import all_checks, select
from qrf_conformance.running.runner import run_check

SEEDS = range(int(os.environ.get("QRF_VARIANT_SEEDS", "2")))


def cases(name):
    return [pytest.param(entry, id=f"{chapter}/{entry.name}") for chapter, entry in listed(name)]


@pytest.mark.parametrize("mutant", cases("MUTANTS"))
def test_mutant_gives_a_wrong_answer_under_its_clause(mutant):
    checks = select([mutant.clause], operations=() if mutant.patch else mutant.replace)
    checks, seen = select([mutant.check], among=checks), []
    port = mutant.build()
    for check in checks:
        if failure := run_check(port, check, shrink=False).failure:
            if (failure.kind, failure.clause) == ("wrong", mutant.clause):
                return
            seen.append(f"{check.id}: {failure.kind}, {failure.clause}: {failure.message}")
    pytest.fail("\n".join([f"survived {len(checks)} checks of {mutant.clause}", *seen]))


@pytest.mark.parametrize("variant", cases("VARIANTS"))
def test_correct_variant_passes_core(variant):
    operations = [*variant.operations, *variant.replace]
    assert operations, "a patched variant must name the operations that it changes"
    checks = [check for check in select(operations) if check.level == "core"]
    if "QRF_VARIANT_SEEDS" not in os.environ:  # whole forests are slow on the plainer variants
        checks = select([variant.check], among=[c for c in checks if c.chapter != "experiments"])
    port = variant.build()
    for seed in SEEDS:
        results = [run_check(port, check, seed=seed, shrink=False) for check in checks]
        alarms = [(r.check.id, r.failure.clause, r.failure.message) for r in results if r.failure]
        assert not alarms, f"seed {seed}"
        assert any(result.status == "passed" for result in results)


def test_every_clause_has_a_mutant():
    clauses = {clause for check in all_checks() for clause in check.clauses}
    assert clauses == {mutant.clause for _, mutant in listed("MUTANTS")}


def test_names_are_unique():
    names = [(chapter, entry.name) for chapter, entry in listed("MUTANTS") + listed("VARIANTS")]
    assert len(names) == len(set(names))
