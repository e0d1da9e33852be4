"""The conformance suite of qrf_ref: validate a port, or audit a fitted model."""

from importlib import import_module
from typing import Any

# Imported on first use, so that the judges load without Hypothesis, pytest or the reference.
_HOMES = {
    "CORE": "core.standard",
    "STRICT": "core.standard",
    "Fault": "core.faults",
    "Standard": "core.standard",
    "audit": "audits",
    "audit_explanation": "audits",
    "audit_predictor": "predictors.audit",
    "port_tests": "running.pytest_cases",
    "write_bundle": "audits",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
