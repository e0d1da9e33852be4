"""The public audits: each reads a model or a file into a bundle, and judges that."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from qrf_conformance.auditing.bundle import NotCovered
from qrf_conformance.auditing.reader import MOST_BYTES, read_bundle, read_ensemble
from qrf_conformance.auditing.report import Report, Stage, stage_names
from qrf_conformance.auditing.run import run_stages
from qrf_conformance.auditing.stages import NAMES
from qrf_conformance.auditing.writer import document_of
from qrf_conformance.explanations.stages import STAGES
from qrf_conformance.libraries import bundle_of, ensemble_of, profiles, unforeseen
from qrf_conformance.libraries.common.explanations import explanation_report
from qrf_conformance.libraries.common.wrappers import layers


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


def write_bundle(
    model: Any,
    X: Any,
    y: Any,
    path: str | os.PathLike[str],
    sample_weight: Any = None,
    *,
    offset: Any = None,
) -> Report:
    """Save a fitted model, its data and its answers as a bundle file. Returns the file's audit.

    That has the model's own verdict, or is partial where the file cannot state a library's rule.
    """
    target = Path(path)
    try:
        bundle = bundle_of(model, X, y, sample_weight, offset)
        with unforeseen():
            live = run_stages(bundle)
        if live["structure"].status == "failed":
            raise NotCovered(live["structure"].detail)
    except NotCovered as reason:
        raise ValueError(f"model cannot be written as a bundle: {reason}") from None
    document, report = document_of(bundle, live)
    text = json.dumps(document, allow_nan=False, separators=(",", ":")) + "\n"
    if len(text) > MOST_BYTES:
        raise ValueError(f"the file would be over {MOST_BYTES:,} bytes: use fewer trees or rows")
    target.write_text(text, encoding="ascii")
    return report


def audit_explanation(
    model: Any, X: Any, values: Any, background: Any = None, *, waive: str | Iterable[str] = ()
) -> Report:
    """Check the Shapley values of the rows X, for a fitted model or the path of a bundle.

    values: an array or frame, with or without a last column for the bias, or shap's Explanation.
    background: the rows of interventional values. With none, the values are path-dependent.
    """
    waived, (model, transformers) = stage_names(waive, STAGES), layers(model)
    if type(background).__module__.startswith("shap."):  # a masker
        background = background.data
    for steps in (each for side, each in transformers if side == "X"):
        X = steps.transform(X)
        background = None if background is None else steps.transform(background)
    try:
        is_path = isinstance(model, str | os.PathLike)
        ensemble = read_ensemble(model, profiles()) if is_path else ensemble_of(model)
    except NotCovered as reason:
        return Report(type(model).__name__, [Stage("all stages", "not checked", str(reason))])
    return explanation_report(ensemble, X, values, background).waiving(waived)
