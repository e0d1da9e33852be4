"""The checks that `--library NAME` runs."""

from importlib.util import find_spec

from qrf_conformance.core.check import Check
from qrf_conformance.libraries import REGISTERED, library
from qrf_conformance.libraries.common.library import Library
from qrf_conformance.libraries.common.model_checks import family_checks
from qrf_conformance.running.catalogue import all_checks
from qrf_conformance.transport.port import InProcess


def named_library(name: str) -> Library:
    """An installed library, by its own name, its package's or pip's."""
    known = {package: library(package) for package in REGISTERED if library(package).needs}
    for package, found in known.items():
        if name.lower() in (found.name, package, found.needs[package]):
            for needed, install in found.needs.items():
                if find_spec(needed) is None:
                    raise ValueError(
                        f"--library {found.name} needs {install}: pip install {install}"
                    )
            return found
    names = ", ".join(each.name for each in known.values())
    raise ValueError(f"--library must be one of {names}, not {name!r}")


def library_checks(name: str) -> list[Check]:
    """The checks of the operations that it offers, of its models, and its own."""
    found = named_library(name)
    offered = InProcess(found.port).operations
    checks = (
        [each for each in all_checks() if offered.issuperset(each.operations)] if offered else []
    )
    checks += [each for pair in found.families.items() for each in family_checks(*pair)]
    return [*checks, *found.checks()]
