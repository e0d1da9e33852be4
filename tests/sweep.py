"""Mutate qrf_ref/reference.py in every small way, and see what the conformance suite misses.

    python tests/sweep.py [FUNCTION ...]

It fails unless the survivors are exactly those of survivors.toml. It needs Linux.
"""

import argparse
import collections
import gc
import os
import resource
import signal
import sys
import time
import tomllib
from pathlib import Path

import pytest

import qrf_ref
from mutations import mutations
from qrf_conformance.running.catalogue import all_checks
from qrf_conformance.running.runner import run_check
from qrf_conformance.transport.port import InProcess
from qrf_ref import reference

TESTS = Path(__file__).parent
PORT = InProcess(qrf_ref)
MEMORY = 4 * 2**30
SURVIVED, WRONG, CRASHED = 0, 1, 2  # exit codes of a mutant's process


def profile(check):
    """The CPU seconds that a check takes on the reference, and the lines that it executes."""
    lines = set()

    def trace(frame, event, argument):
        if frame.f_code.co_filename != reference.__file__:
            return None
        lines.add(frame.f_lineno)
        return trace

    start = time.process_time()
    sys.settrace(trace)
    result = run_check(PORT, check, shrink=False)
    sys.settrace(None)
    if result.status != "passed":
        sys.exit(f"the reference itself does not pass {check.id}")
    return time.process_time() - start, lines, check


def install(mutation):
    """Redefine one name of the reference, and every import of it within the package."""
    original = getattr(reference, mutation.name)
    exec(mutation.code, vars(reference))
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "qrf_ref" and vars(module).get(mutation.name) is original:
            setattr(module, mutation.name, getattr(reference, mutation.name))


def with_mutant(mutation, job, *arguments):
    """What the job returns in a forked copy of this process, which saves starting Python again."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    code = CRASHED
    try:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
        install(mutation)
        code = job(*arguments)
    finally:
        os._exit(code)


def limit_time(seconds):
    """End this process after so much more CPU time."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


def run_suite(mutation, profiles):
    """Run the checks that reach the changed statement, until one fails."""
    for seconds, lines, check in profiles:
        if lines.intersection(mutation.lines or lines):
            limit_time(1 + 10 * seconds)
            if failure := run_check(PORT, check, shrink=False).failure:
                return WRONG if failure.kind == "wrong" else CRASHED
    return SURVIVED


def run_test(test):
    limit_time(60)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # the Hypothesis plugin warns if loaded late
    return pytest.main(["-x", "-p", "no:cacheprovider", str(TESTS / test)])


def listed_survivors():
    """The entry of survivors.toml for each (function, change)."""
    entries = tomllib.loads((TESTS / "survivors.toml").read_text(encoding="utf-8"))["survivors"]
    return {tuple(line.split(": ", 1)): entry for entry in entries for line in entry["changes"]}


def outcome(mutation, profiles, entry):
    """What became of a mutant. An outcome in capitals fails the sweep."""
    code = with_mutant(mutation, run_suite, mutation, profiles)
    if code != SURVIVED:
        if entry:
            return "LISTED, BUT KILLED"
        return "killed by a wrong answer" if code == WRONG else "killed by a crash or timeout"
    if not entry:
        return "SURVIVED, AND NOT LISTED"
    if "test" not in entry:
        return "equivalent"
    caught = with_mutant(mutation, run_test, entry["test"]) == pytest.ExitCode.TESTS_FAILED
    return "out of a port's reach, killed by a test" if caught else "NOT KILLED BY ITS TEST"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("functions", nargs="*", help="mutate only these (default: everything)")
    mutants = list(mutations(Path(reference.__file__).read_text(encoding="utf-8")))
    listed, names = listed_survivors(), {mutation.name for mutation in mutants}
    chosen = set(parser.parse_args().functions) or names
    if chosen - names:
        parser.error(f"reference.py has nothing to mutate in {sorted(chosen - names)}")

    counts = collections.Counter()

    def record(result, name, change):
        counts[result] += 1
        if result.isupper():
            print(f"{result}: {name}: {change}", flush=True)

    for key in sorted(listed.keys() - {mutation[:2] for mutation in mutants}):
        record("LISTED, BUT NO LONGER A MUTANT", *key)
    profiles = sorted(map(profile, all_checks()), key=lambda each: each[0])
    gc.freeze()  # or the collector would make every child copy all of this process's memory
    for mutation in mutants:
        if mutation.name in chosen:
            record(outcome(mutation, profiles, listed.get(mutation[:2])), *mutation[:2])

    for result, count in [*counts.most_common(), ("in all", counts.total())]:
        print(f"{count:6}  {result}")
    print(f"{sum(os.times()[:4]):6.0f}  CPU seconds")
    return any(result.isupper() for result in counts)


if __name__ == "__main__":
    sys.exit(main())
