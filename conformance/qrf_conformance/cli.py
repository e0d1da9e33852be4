"""The `qrf-ref` command line. Each command imports what it needs only when it runs."""

import io
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from qrf_conformance.core.text import printable
from qrf_conformance.running.report_file import deliver, refuse_to_overwrite, remove_stale
from qrf_conformance.running.scopes import SCOPES
from qrf_conformance.transport.pipe import TIMEOUT

EXIT_STATUSES = (
    "Exit status: 0 nothing failed; 1 a check failed; "
    "2 bad usage, bad input, a port that does not load, or what was asked for was not checked."
)
NEEDS_EXTRA = (
    "checking needs the conformance extra. In a clone of qrf_ref, run: pip install '.[conformance]'"
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the rules hold signs that ASCII lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if words[:1] == ["reproduce"]:  # it has a parser of its own
            from qrf_conformance.experiments.command import main as reproduce

            status = reproduce(words[1:])
        else:
            options = _parse(words)
            status = options.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("qrf-ref: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader has had enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    except (ValueError, OSError, ImportError) as error:
        lacks_extra = isinstance(error, ImportError) and str(error.name).startswith("hypothesis")
        print(printable(f"qrf-ref: {NEEDS_EXTRA if lacks_extra else error}"), file=sys.stderr)
        for note in getattr(error, "__notes__", []):
            print(printable(f"  | {note}"), file=sys.stderr)
        return 2
    return status


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="qrf-ref", description="The oracle for tree ensembles.", epilog=EXIT_STATUSES
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, epilog=EXIT_STATUSES)

    check = command("check", "Check a port or a library; by default, the reference.")
    check.set_defaults(run=_check)
    target = check.add_mutually_exclusive_group()
    target.add_argument("--port", metavar="MODULE", help="a Python module, by name or by path")
    target.add_argument("--command", metavar="CMD", help="a program that speaks the protocol")
    target.add_argument("--library", metavar="NAME", help="an installed library, such as sklearn")
    check.add_argument(
        "--scope",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME",
        help=f"what the port must conform as: {', '.join(SCOPES)}",
    )
    check.add_argument(
        "--only",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME",
        help="chapters, check ids, clauses or operations to run; * is a wildcard",
    )
    check.add_argument("--list", action="store_true", help="list the checks and run nothing")
    check.add_argument("--known-failures", metavar="FILE", help="checks that may fail, and why")
    check.add_argument("--seed", type=int, default=0, help="for generated input (default 0)")
    check.add_argument("--examples", type=int, metavar="N", help="cases for each property")
    check.add_argument(
        "--timeout",
        type=float,
        default=TIMEOUT,
        metavar="SECONDS",
        help="for a port to start, and for each call (default %(default)g)",
    )

    audit = command("audit", "Audit a fitted model that was saved as a JSON bundle.")
    audit.set_defaults(run=_audit)
    audit.add_argument("bundle", metavar="BUNDLE.json")
    predictor = command("predictor", "Write rows for an inference engine, or judge its answers.")
    predictor.set_defaults(run=_predictor)
    predictor.add_argument(
        "model", metavar="MODEL", help="a JSON bundle, or a .py file that defines `model`"
    )
    predictor.add_argument("rows", metavar="ROWS.csv", help="written, unless ANSWERS is given")
    predictor.add_argument("answers", nargs="?", metavar="ANSWERS", help="a number for each row")
    predictor.add_argument(
        "--dtype", choices=("float64", "float32"), default="float64", help="of the engine's input"
    )
    predictor.add_argument("--no-missing", action="store_true", help="it is never given NaN")
    for each in (audit, predictor):
        each.add_argument(
            "--waive",
            action="extend",
            nargs="+",
            default=[],
            metavar="STAGE",
            help="stages that may go unjudged",
        )
    for each in (check, audit):
        each.add_argument("--strict", action="store_true", help="let strict checks count")
    for each in (check, audit, predictor):
        each.add_argument("--report", type=_writable, metavar="FILE", help="also write JSON")

    serve = command("serve", "Answer JSON-lines requests with the reference.")
    serve.set_defaults(run=_serve)
    serve.add_argument("--port", metavar="MODULE", help="serve this Python module instead")

    vectors = command("vectors", "Export the frozen vectors as JSON, a file for each chapter.")
    vectors.set_defaults(run=_export)
    vectors.add_argument("folder", type=Path, metavar="FOLDER")

    show = command("show", "Print a rule, the function that states it, and a worked example.")
    show.set_defaults(run=_show)
    show.add_argument(
        "name",
        nargs="*",
        metavar="NAME",
        help="a section (TREES 8.1), a clause (CART-gain) or a vector; with none, list them",
    )

    command("reproduce", "Rerun the experiments of the source documents.")
    return parser


def _writable(name: str) -> Path:
    """Refuse a hopeless path before the run, not after it."""
    path = Path(name)
    if os.path.isdir(path) or not os.path.isdir(path.parent):
        raise ArgumentTypeError(f"{name!r} is not a file in a folder that exists")
    return path


def _parse(words: list[str]) -> Namespace:
    """The options. From here on, whatever goes wrong, `--report` holds no earlier verdict."""
    try:
        options = _parser().parse_args(words)
    except SystemExit as usage:
        for option, name in pairwise(part for word in words for part in word.split("=", 1)):
            if usage.code and option == "--report":
                remove_stale(Path(name))
        raise
    given = vars(options)
    if given.get("report") and not given.get("list"):
        inputs = [given.get(name) for name in ("bundle", "known_failures", "port")]
        inputs += [given.get(name) for name in ("model", "rows", "answers")]
        refuse_to_overwrite(options.report, inputs, given.get("command"))
        remove_stale(options.report)
    return options


def _check(options: Namespace) -> int:
    from qrf_conformance.running.command import check

    return check(options)


def _audit(options: Namespace) -> int:
    from qrf_conformance.auditing.report import EXIT_STATUS
    from qrf_conformance.audits import audit_bundle

    report = audit_bundle(options.bundle, options.strict, options.waive)
    deliver(report, options.report, report.as_json)
    return EXIT_STATUS[report.verdict]


def _predictor(options: Namespace) -> int:
    from qrf_conformance.auditing.report import EXIT_STATUS
    from qrf_conformance.predictors.files import through_files

    if (report := through_files(options)) is None:
        return 0
    deliver(report, options.report, report.as_json)
    return EXIT_STATUS[report.verdict]


def _serve(options: Namespace) -> int:
    from qrf_conformance.transport.serving import serve

    serve(options.port)
    return 0


def _show(options: Namespace) -> int:
    from qrf_conformance.showing.pages import show

    print(show(" ".join(options.name)))
    return 0


def _export(options: Namespace) -> int:
    from qrf_conformance.vectors import export

    print(printable(f"Wrote {export(options.folder)} vectors to {options.folder}"))
    return 0
