"""`qrf-ref check --library NAME`: drive generated data through a library and judge the results."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from qrf_conformance.checks import Check

# Name -> the package it needs, and the modules here that hold its checks.
LIBRARIES = {
    "lightgbm": ("lightgbm", ["models"]),
    "numpy": ("numpy", ["numpy"]),
    "qrf_ref": ("qrf_ref", ["models"]),
    "quantile-forest": ("quantile_forest", ["models", "quantile_forest"]),
    "shap": ("shap", ["shap"]),
    "sklearn": ("sklearn", ["models", "permutation"]),
    "xgboost": ("xgboost", ["models"]),
}
ALIASES = {"scikit-learn": "sklearn", "quantile_forest": "quantile-forest", "qrf-ref": "qrf_ref"}
NAMES = tuple(LIBRARIES)


def library_checks(name: str) -> list[Check]:
    """Every check of an installed library."""
    name = _known(name)
    package, modules = LIBRARIES[name]
    # The boosters are driven through their scikit-learn interface.
    for needed in (package, "sklearn") if name in ("lightgbm", "xgboost") else (package,):
        if find_spec(needed) is None:
            install = {"sklearn": "scikit-learn"}.get(needed, name)
            raise ValueError(f"--library {name} needs {install}: pip install {install}")
    return [each for m in modules for each in import_module(f"{__name__}.{m}").checks(name)]


def library_port(name: str) -> Any:
    """The operations that a library offers directly, for the checks that any port gets."""
    return import_module(f"{__name__}.numpy") if _known(name) == "numpy" else None


def _known(name: str) -> str:
    name = ALIASES.get(name.lower(), name.lower())
    if name not in LIBRARIES:
        raise ValueError(f"--library must be one of {', '.join(NAMES)}, not {name!r}")
    return name
