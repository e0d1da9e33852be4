"""R's ranger, whose bundles adapters/ranger.R writes."""

from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.libraries.common.library import Library

_PROFILE = Profile(leaf_floor="copies", sample_weight="draws", combine="pooled", method="linear")

LIBRARY = Library("ranger", profiles={"ranger": _PROFILE})
