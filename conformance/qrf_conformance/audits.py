"""The public audits: each reads a model or a file into a bundle, and judges that."""

import os
from typing import Any

from qrf_conformance.auditing.bundle import NotCovered
from qrf_conformance.auditing.reader import read_bundle
from qrf_conformance.auditing.report import Report, Stage
from qrf_conformance.auditing.stages import run_stages
from qrf_conformance.libraries import bundle_of, profiles


def audit(model: Any, X: Any, y: Any, sample_weight: Any = None, *, strict: bool = False) -> Report:
    """Check a fitted model against the data it was fitted on. The report's `ok` is the verdict.

    `strict` withdraws the allowances for uncentred sums and for negligible absolute floors.
    """
    try:
        bundle = bundle_of(model, X, y, sample_weight)
    except NotCovered as reason:
        return Report(type(model).__name__, [Stage("all stages", "not checked", str(reason))])
    return run_stages(bundle, strict)


def audit_bundle(path: str | os.PathLike[str], strict: bool = False) -> Report:
    """The same for a model in a bundle file. A malformed file raises ValueError."""
    return run_stages(read_bundle(path, profiles()), strict)
