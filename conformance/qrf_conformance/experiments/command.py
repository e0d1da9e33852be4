"""`qrf-ref reproduce`."""

import argparse
import math
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from qrf_conformance.core.progress import Progress
from qrf_conformance.experiments import qrf, qrfr, text, trees
from qrf_conformance.experiments.study import run
from qrf_ref.support import inputs

STUDIES = {"QRF": qrf.STUDY, "QRFR": qrfr.STUDY, "TREES": trees.STUDY}
MOST_DATA_SETS = 10_000
NEEDS_EXTRA = "--plots needs the plots extra. In a clone of qrf_ref, run: pip install '.[plots]'"
QUIET_SECONDS = 10


class _LoggedProgress(Progress):
    """A run is long enough to be taken for a hang, so a log gets a line now and then too."""

    _last_line = -math.inf

    def show(self, label: str) -> None:
        super().show(label)
        if not sys.stderr.isatty() and time.monotonic() - self._last_line >= QUIET_SECONDS:
            print(f"running {label}", file=sys.stderr, flush=True)
            self._last_line = time.monotonic()


def main(argv: list[str]) -> int:
    """A claim that fails is a finding about its document, so a finished run always returns 0."""
    options = _parser().parse_args(argv)
    inputs.integer(options.seed, "--seed", 0)
    if options.data_sets is not None and not 1 <= options.data_sets <= MOST_DATA_SETS:
        raise ValueError(f"--data-sets must be from 1 to {MOST_DATA_SETS}, not {options.data_sets}")
    studies = STUDIES | ({"TREES": trees.FULL_STUDY} if options.full else {})
    documents = [name for name in studies if name in (options.only or studies)]
    if options.plots is not None:
        _prepare_plots(options.plots, documents)
    print(text.LEGEND, flush=True)
    for document in documents:
        study = studies[document]
        study = study._replace(data_sets=options.data_sets or study.data_sets)
        print(f"\n== {document}: {study.title}; data sets: {study.data_sets}")
        print(study.about, end="\n\n", flush=True)
        with _LoggedProgress(study.data_sets * len(study.parts)) as progress:
            measured = run(study, options.seed, progress.show)
        print(text.report(document, study, measured), flush=True)
        if options.plots is not None:
            from qrf_conformance.experiments.plots import draw

            for path in draw(document, measured, options.seed, options.plots):
                print(f"Drew {str(path)!r}")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="qrf-ref reproduce",
        description="Rerun the documents' experiments, and judge their figures and claims.",
    )
    add = parser.add_argument
    add("--only", nargs="+", action="extend", type=str.upper, choices=STUDIES, help="default: all")
    add("--full", action="store_true", help="TREES with all its dates, folds and grids: hours")
    add("--data-sets", type=int, metavar="N", help="for each experiment; more decide more claims")
    add("--seed", type=int, default=0, metavar="N", help="draws other data sets (default 0)")
    add("--plots", type=Path, metavar="FOLDER", help="draw the pictures; needs the plots extra")
    return parser


def _prepare_plots(folder: Path, documents: list[str]) -> None:
    """Find out now, not after the experiments, that their pictures cannot be saved."""
    if documents == ["QRFR"]:
        raise ValueError("--plots has nothing to draw for QRFR: the pictures are of QRF and TREES")
    try:
        import_module("qrf_conformance.experiments.plots")
    except ImportError as error:
        raise ValueError(f"{NEEDS_EXTRA} ({error})") from error
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ValueError(f"--plots cannot write in {str(folder)!r}: {error.strerror}") from error
