"""Mutate qrf_ref/reference.py and its helpers in every small way, and see what the suite misses.

    python tests/sweep.py [MODULE | MODULE.NAME ...]

It fails unless the survivors are exactly those of survivors.toml. It needs Linux.
"""

import argparse
import collections
import gc
import importlib
import inspect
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

TESTS = Path(__file__).parent
PORT = InProcess(qrf_ref)
# By default it runs the modules whose survivors are listed. The others run when they are named.
LISTED = ["reference", "arithmetic", "scanning", "growing", "weights", "members", "filling"]
HELPERS = [*LISTED[1:], "routing", "table", "blocks", "coalitions", "arrays", "checked"]
MODULES = {"reference": qrf_ref.reference} | {
    name: importlib.import_module(f"qrf_ref.support.{name}") for name in HELPERS
}
# These only size a batch or choose between two routes, so that every change to them is equivalent.
SPEED_ONLY = {
    *("AT_ONCE", "CROWDED", "IN_CACHE", "IN_MEMORY", "cost", "costs"),
    *("cost_of_scan", "quickest_blocks"),
}
MEMORY = 4 * 2**30
SURVIVED, WRONG, CRASHED = 0, 1, 2  # exit codes of a mutant's process


def profile(check):
    """The CPU seconds that a check takes on the reference, and the lines that it executes."""
    lines = {module.__file__: set() for module in MODULES.values()}

    def trace(frame, event, argument):
        if frame.f_code.co_filename not in lines:
            return None
        lines[frame.f_code.co_filename].add(frame.f_lineno)
        return trace

    start = time.process_time()
    sys.settrace(trace)
    result = run_check(PORT, check, shrink=False)
    sys.settrace(None)
    if result.status != "passed":
        sys.exit(f"the reference itself does not pass {check.id}")
    return time.process_time() - start, lines, check


def install(module, mutation):
    """Redefine one name of a module, and every use of it within the package."""
    original = getattr(module, mutation.name)
    exec(mutation.code, vars(module))
    mutant = getattr(module, mutation.name)
    if inspect.isfunction(original):  # it may be held as another function's default, too
        for part in ("__code__", "__defaults__", "__kwdefaults__"):
            setattr(original, part, getattr(mutant, part))
    for name, user in list(sys.modules.items()):
        if name.partition(".")[0] == "qrf_ref" and vars(user).get(mutation.name) is original:
            setattr(user, mutation.name, mutant)


def with_mutant(module, mutation, job, *arguments):
    """What the job returns in a forked copy of this process, which saves starting Python again."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    code = CRASHED
    try:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
        install(module, mutation)
        code = job(*arguments)
    finally:
        os._exit(code)


def limit_time(seconds):
    """End this process after so much more CPU time."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


def run_suite(module, mutation, profiles):
    """Run the checks that reach the changed statement, until one fails."""
    for seconds, lines, check in profiles:
        reached = lines[module.__file__]
        if reached.intersection(mutation.lines or reached):
            limit_time(1 + 10 * seconds)
            if failure := run_check(PORT, check, shrink=False).failure:
                return WRONG if failure.kind == "wrong" else CRASHED
    return SURVIVED


def run_test(test):
    limit_time(60)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # the Hypothesis plugin warns if loaded late
    return pytest.main(["-x", "-p", "no:cacheprovider", str(TESTS / test)])


def listed_survivors():
    """The entry of survivors.toml for each (module.name, change)."""
    entries = tomllib.loads((TESTS / "survivors.toml").read_text(encoding="utf-8"))["survivors"]
    return {tuple(line.split(": ", 1)): entry for entry in entries for line in entry["changes"]}


def outcome(module, mutation, profiles, entry):
    """What became of a mutant. An outcome in capitals fails the sweep."""
    code = with_mutant(module, mutation, run_suite, module, mutation, profiles)
    if code != SURVIVED:
        if entry:
            return "LISTED, BUT KILLED"
        return "killed by a wrong answer" if code == WRONG else "killed by a crash or timeout"
    if not entry:
        return "SURVIVED, AND NOT LISTED"
    if "test" not in entry:
        return "equivalent"
    caught = with_mutant(module, mutation, run_test, entry["test"]) == pytest.ExitCode.TESTS_FAILED
    return "out of a port's reach, killed by a test" if caught else "NOT KILLED BY ITS TEST"


def all_mutants():
    """Each (module.name, change), with its module and its mutation."""
    return {
        (f"{name}.{mutation.name}", mutation.change): (module, mutation)
        for name, module in MODULES.items()
        for mutation in mutations(Path(module.__file__).read_text(encoding="utf-8"), SPEED_ONLY)
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help="such as scanning or reference.boost")
    mutants, listed, counts = all_mutants(), listed_survivors(), collections.Counter()
    pieces = {
        part: [key for key in mutants if f"{key[0]}.".startswith(f"{part}.")]
        for part in parser.parse_args().parts or LISTED
    }
    if empty := [part for part, keys in pieces.items() if not keys]:
        parser.error(f"there is nothing to mutate in {empty}")

    def record(result, name, change):
        counts[result] += 1
        if result.isupper():
            print(f"{result}: {name}: {change}", flush=True)

    for key in sorted(listed.keys() - mutants.keys()):
        record("LISTED, BUT NO LONGER A MUTANT", *key)
    profiles = sorted((profile(c) for c in all_checks() if not c.scopes), key=lambda each: each[0])
    gc.freeze()  # or the collector would make every child copy all of this process's memory
    for part, keys in pieces.items():
        for key in keys:
            record(outcome(*mutants[key], profiles, listed.get(key)), *key)
        print(f"{part}: {len(keys)} mutants done", flush=True)

    for result, count in [*counts.most_common(), ("in all", counts.total())]:
        print(f"{count:6}  {result}")
    print(f"{sum(os.times()[:4]):6.0f}  CPU seconds")
    return any(result.isupper() for result in counts)


if __name__ == "__main__":
    sys.exit(main())
