"""`qrf-ref check`: run the selected checks on a port or a library, and report."""

from argparse import Namespace
from contextlib import closing

from qrf_conformance.core.progress import Progress
from qrf_conformance.running.catalogue import all_checks
from qrf_conformance.running.known_failures import read_known_failures
from qrf_conformance.running.library_checks import library_checks, named_library
from qrf_conformance.running.report import EXIT_STATUS, Report
from qrf_conformance.running.report_file import deliver
from qrf_conformance.running.report_text import render
from qrf_conformance.running.runner import run_check
from qrf_conformance.running.settings import Settings
from qrf_conformance.transport.connect import connect
from qrf_conformance.transport.port import InProcess, Port


def check(options: Namespace) -> int:
    """Returns the exit status."""
    library = options.library
    available = all_checks() if library is None else library_checks(library)
    settings = _settings(options, {each.id for each in available})
    checks = settings.selected(available)
    if options.list:
        for each in checks:
            print(each.id, each.chapter, each.level, ",".join(each.clauses), sep="\t")
        return 0
    port: Port = (
        InProcess(named_library(library).port)
        if library
        else connect(options.port, options.command, settings.timeout)
    )
    due = settings.in_scope(available)
    if settings.scopes:  # a port is free to lack what its scope does not need
        asked = port.operations.union(settings.scope.operations)
        checks, due = (
            [c for c in some if asked.issuperset(c.operations)] for some in (checks, due)
        )
    results = []
    with closing(port), Progress(len(checks)) as progress:
        for each in checks:
            progress.show(each.id)
            results.append(run_check(port, each, seed=settings.seed, examples=settings.examples))
    unselected = {each.id for each in due} - {each.id for each in checks}
    report = Report(settings, port, results, len(unselected))
    deliver(render(report), options.report, report.as_json)
    return EXIT_STATUS[report.verdict]


def _settings(options: Namespace, ids: set[str]) -> Settings:
    named = {f"--{name}": getattr(options, name) for name in ("port", "command", "library")}
    target = next((pair for pair in named.items() if pair[1] is not None), ())
    known = read_known_failures(options.known_failures, ids) if options.known_failures else {}
    given = {name: getattr(options, name) for name in ("strict", "seed", "examples", "timeout")}
    return Settings(target, known_failures=known, scopes=options.scope, only=options.only, **given)
