"""`qrf-ref check`: run the selected checks on a port or a library, and report."""

import json
from argparse import Namespace
from contextlib import closing

from qrf_conformance.core.progress import Progress
from qrf_conformance.running.catalogue import all_checks, select
from qrf_conformance.running.known_failures import read_known_failures
from qrf_conformance.running.library_checks import library_checks, named_library
from qrf_conformance.running.report import EXIT_STATUS, Report, Settings
from qrf_conformance.running.report_text import render
from qrf_conformance.running.runner import run_check
from qrf_conformance.transport.connect import connect
from qrf_conformance.transport.port import InProcess, Port


def check(options: Namespace) -> int:
    """Returns the exit status."""
    library = options.library
    available = all_checks() if library is None else library_checks(library)
    checks = select(options.only, among=available)
    if options.list:
        for each in checks:
            print(each.id, each.chapter, each.level, ",".join(each.clauses), sep="\t")
        return 0
    settings = _settings(options, {each.id for each in available})
    implementation: Port = (
        InProcess(named_library(library).port)
        if library
        else connect(options.port, options.command, settings.timeout)
    )
    results = []
    with closing(implementation), Progress(len(checks)) as progress:
        for each in checks:
            progress.show(each.id)
            results.append(
                run_check(implementation, each, seed=settings.seed, examples=settings.examples)
            )
    unselected = len(available) - len(checks)
    report = Report(
        settings, implementation.precision, implementation.operations, results, unselected
    )
    print(render(report))
    if options.report:
        options.report.write_text(json.dumps(report.as_json()) + "\n")
    return EXIT_STATUS[report.verdict]


def _settings(options: Namespace, ids: set[str]) -> Settings:
    named = {f"--{name}": getattr(options, name) for name in ("port", "command", "library")}
    target = next((pair for pair in named.items() if pair[1] is not None), ())
    known = read_known_failures(options.known_failures, ids) if options.known_failures else {}
    return Settings(target, options.strict, options.seed, options.examples, options.timeout, known)
