"""Faulty and correct ports made from the reference. Each chapter lists its own in a module here."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import qrf_ref
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.transport.port import InProcess


@dataclass(frozen=True, kw_only=True)
class Change:
    """The reference, with text patched in one of its modules, or operations replaced, or both."""

    patch: Sequence[tuple[str, str]] = ()
    module: str = "reference"
    replace: Mapping[str, Callable] = field(default_factory=dict)
    precision: str | Mapping[str, str] = "float64"
    check: str = "*"  # the checks to try it on, as in --only

    def build(self):
        assert self.patch or self.replace, "nothing is changed"
        assert set(self.replace) <= set(all_operations()), "only operations can be replaced"
        base = patched(self.module, self.patch) if self.patch else qrf_ref
        offered = {name: getattr(base, name) for name in all_operations() if hasattr(base, name)}
        return InProcess(SimpleNamespace(**offered | dict(self.replace), PRECISION=self.precision))


@dataclass(frozen=True)
class Mutant(Change):
    """A faulty port, which must give a wrong answer under `clause`."""

    name: str
    clause: str


@dataclass(frozen=True)
class Variant(Change):
    """A correct port, which must pass the core checks of `operations` and of those replaced."""

    name: str
    operations: Sequence[str] = ()


def patched(module, patch):
    """A private copy of qrf_ref in which each (old, new) is applied to the text of one module."""
    source = (Path(qrf_ref.__file__).parent / f"{module.replace('.', '/')}.py").read_text(
        encoding="utf-8"
    )
    for old, new in patch:
        assert source.count(old) == 1, f"{module}.py holds {old!r} {source.count(old)} times"
        source = source.replace(old, new)
    return package_with(module, source)


def package_with(module, source):
    """A private copy of qrf_ref in which one module has the given source."""

    class Loader(SourceFileLoader):
        def get_code(self, fullname):
            return compile(source, self.path, "exec")

    class Finder:
        @staticmethod
        def find_spec(name, path, target=None):
            if name != f"qrf_ref.{module}":
                return None
            spec = PathFinder.find_spec(name, path)
            spec.loader = Loader(name, spec.origin)
            return spec

    def unload():
        names = [name for name in sys.modules if name.partition(".")[0] == "qrf_ref"]
        return {name: sys.modules.pop(name) for name in names}

    originals = unload()
    try:
        with mock.patch.object(sys, "meta_path", [Finder, *sys.meta_path]):
            return import_module("qrf_ref")
    finally:
        unload()
        sys.modules.update(originals)


def listed(name):
    """(chapter, entry) for each entry of the list `name` in every module of this package."""
    return [
        (path.stem, entry)
        for path in sorted(Path(__file__).parent.glob("[!_]*.py"))
        for entry in getattr(import_module(f"{__name__}.{path.stem}"), name, [])
    ]
