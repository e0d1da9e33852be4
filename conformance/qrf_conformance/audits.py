"""The public audits: each reads a model or a file into a bundle, and judges that."""

import os
from collections.abc import Iterable
from typing import Any

from qrf_conformance.auditing.bundle import NotCovered
from qrf_conformance.auditing.reader import read_bundle
from qrf_conformance.auditing.report import Report, Stage, stage_names
from qrf_conformance.auditing.run import run_stages
from qrf_conformance.auditing.stages import NAMES
from qrf_conformance.libraries import bundle_of, profiles, unforeseen


def audit(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    strict: bool = False,
    offset: Any = None,
    waive: str | Iterable[str] = (),
) -> Report:
    """Check a fitted model against the data it was fitted on. `report.verdict` is the result.

    strict: withdraw the allowances for uncentred sums and for negligible absolute floors.
    offset: each row's start, if a booster was fitted from one (`base_margin`, `init_score`).
    waive: the names of stages that may go unjudged.
    """
    waived = stage_names(waive, NAMES)
    try:
        bundle = bundle_of(model, X, y, sample_weight, offset)
        with unforeseen():
            return run_stages(bundle, strict).waiving(waived)
    except NotCovered as reason:
        return Report(type(model).__name__, [Stage("all stages", "not checked", str(reason))])


def audit_bundle(
    path: str | os.PathLike[str], strict: bool = False, waive: str | Iterable[str] = ()
) -> Report:
    """The same for a model in a bundle file. A malformed file raises ValueError."""
    waived = stage_names(waive, NAMES)
    return run_stages(read_bundle(path, profiles()), strict).waiving(waived)
