"""The operation `fit_model`: put the question and the answer together as a bundle, and audit it."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from qrf_conformance.auditing import json_fields as read
from qrf_conformance.auditing.bundle import Bundle, Recorded
from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.auditing.reader import FORMAT, VERSION, parse_bundle
from qrf_conformance.auditing.run import run_stages
from qrf_conformance.auditing.stages import NAMES
from qrf_conformance.core.arrays import Floats, reals
from qrf_conformance.core.faults import Fault, Malformed, NotChecked
from qrf_conformance.core.kinds import INDICES, INTEGER, MATRIX, NUMBER, TEXT, VECTOR, Kind, plain
from qrf_conformance.core.operation import operation
from qrf_conformance.core.standard import CORE, ROUNDOFF, Standard
from qrf_conformance.judges.randomness import assert_frequency, assert_no_repeated_bags

# The arguments that are a bundle's settings of the same name, with their defaults.
SETTINGS: dict[str, tuple[Kind, Any]] = {
    "n_trees": (INTEGER, 1),
    "min_samples_leaf": (INTEGER, 1),
    "learning_rate": (NUMBER, 1),
    "loss": (TEXT, "squared"),
    "monotone": (INDICES, None),
    **dict.fromkeys(("max_depth", "max_leaves", "max_features"), (INTEGER, None)),
    **dict.fromkeys(("bag_size", "max_bins"), (INTEGER, None)),
    **dict.fromkeys(("l2_regularization", "l1_regularization"), (NUMBER, 0)),
    **dict.fromkeys(("max_step", "min_gain"), (NUMBER, 0)),
    **dict.fromkeys(("level", "delta", "power"), (NUMBER, None)),
}
OTHERS = {
    "sample_weight": VECTOR,
    "levels": VECTOR,
    "seed": INTEGER,
    "categorical": INDICES,
    "row_fraction": NUMBER,
    "honest": Kind(),
}
OWN_SETTINGS = ("max_bins", "exact_bins", "even_bins", "max_members", "at_zero")
WIDEST_ZERO_BAND = 1e-30
NARROWED = "the library's {} are {}, but its hello declares {}"


@operation(
    "fit_model",
    {"X": MATRIX, "y": VECTOR, "queries": MATRIX, "kind": TEXT},
    Kind(),
    {name: kind for name, (kind, _) in SETTINGS.items()} | OTHERS,
)
def assert_fit_model(
    answer: Any,
    X: Floats,
    y: Floats,
    queries: Floats,
    kind: str,
    *,
    standard: Standard = CORE,
    **asked: Any,
) -> Bundle:
    """The answer is a model of what was asked for, and passes a full audit. Returns its bundle."""
    try:
        document = _document(plain(answer), X, y, queries, kind, asked)
        bundle = parse_bundle(document, {"qrf_ref": _profile(standard)})
    except ValueError as error:
        raise Malformed(f"the result is not a bundle: {error}") from None
    _assert_conventions(bundle.profile, standard)
    _assert_answered(bundle, kind, asked)
    _assert_rows(bundle, asked)
    _assert_some_bins(bundle)
    stages: Collection[str] = NAMES
    if any(asked.get("monotone", ())):  # members' quantiles would break the constraint (MON-kept)
        stages = set(NAMES) - {"leaf members", "quantiles", "out-of-bag quantiles"}
        _assert_plausible_quantiles(bundle)
    report = run_stages(bundle, standard.strict, stages)
    if stage := report.failure:
        place = {key: getattr(stage, key) for key in ("tree", "node", "feature", "rows")}
        raise Fault(
            str(stage.clause),
            f"{stage.name}: {stage.detail}",
            expected=stage.expected,
            actual=stage.actual,
            **{key: at for key, at in place.items() if at not in (None, [])},
        )
    if report.gaps:
        raise NotChecked(f"{report.gaps[0].name}: {report.gaps[0].detail}")
    return bundle


def _profile(standard: Standard) -> Profile:
    sums = standard.precision
    return Profile(features=standard.feature_precision, targets=sums, gradients=sums, sums=sums)


def _document(
    answer: Any, X: Floats, y: Floats, queries: Floats, kind: str, asked: dict[str, Any]
) -> dict[str, Any]:
    """Whatever the answer says of the data is replaced by what was sent."""
    if not isinstance(answer, dict):
        raise ValueError(f"it must be an object, not {read.shown(answer)}")
    sent = {key: plain(asked.get(key)) for key in ("sample_weight", "categorical")}
    sent |= dict.fromkeys(("offset", "start_given", "features_drawn"))
    sent |= {"format": FORMAT, "version": VERSION, "kind": kind.replace("tree", "forest")}
    sent |= {"X": X.tolist(), "y": y.tolist(), "queries": queries.tolist()}
    sent["settings"] = _settings(_object(answer, "settings"), len(y), kind, asked)
    sent["answers"] = _object(answer, "answers") | {"levels": plain(asked.get("levels"))}
    if asked.get("honest"):
        sent["conventions"] = _object(answer, "conventions") | {"members": "leaf_bag"}
    return answer | sent


def _object(answer: Mapping[str, Any], key: str) -> dict[str, Any]:
    value = answer.get(key) or {}
    return read.record(value, key, (), value)


def _settings(stated: dict[str, Any], n_rows: int, kind: str, asked: dict[str, Any]) -> Any:
    """A library may repeat what it was asked for, and add only what is its own (FIT-settings)."""
    settings = {key: plain(asked.get(key, default)) for key, (_, default) in SETTINGS.items()}
    settings |= {"min_samples_split": 2, "min_weight": 0, "replace": "row_fraction" not in asked}
    if kind == "forest" and settings["replace"]:
        settings["bag_size"] = asked.get("bag_size", n_rows)
    if settings["loss"] not in ("absolute", "quantile"):
        stated.pop("at_zero", None)
    for key, value in stated.items():
        if key in OWN_SETTINGS and key not in asked:
            settings[key] = value
        elif read.items(value) != read.items(settings.get(key)):
            message = f"the model states {key} other than as it was asked for"
            raise Fault("FIT-settings", message, expected=settings.get(key), actual=value)
    return settings


def _assert_conventions(profile: Profile, standard: Standard) -> None:
    """No convention takes back the hello's precision, or switches a stage off (FIT-conventions)."""
    for name, declared in (
        ("features", standard.feature_precision),
        ("sums", standard.precision),
        ("node_sums", standard.precision),
    ):
        if ROUNDOFF.get(stated := getattr(profile, name), 0) > ROUNDOFF[declared]:
            raise Fault("FIT-conventions", NARROWED.format(name, stated, declared))
    for name, barred in (
        ("threshold", profile.threshold == "random"),
        ("missing_value", profile.missing_value is not None),
        ("zero_band", profile.zero_band > WIDEST_ZERO_BAND),
    ):
        if barred:
            message = f"fit_model does not allow this value of the convention {name}"
            raise Fault("FIT-conventions", message, actual=getattr(profile, name))


def _assert_answered(bundle: Bundle, kind: str, asked: dict[str, Any]) -> None:
    assert isinstance(bundle.model, Recorded)
    answers, bagged = bundle.model.answers, kind == "forest" or "row_fraction" in asked
    for name, needed, given in (
        ("answers.predictions", True, answers.predictions),
        ("answers.quantiles", "levels" in asked, answers.quantiles),
        ("bags", bagged, bundle.bags),
        ("leaf_bags", asked.get("honest"), bundle.leaf_bags),
        ("bin_edges", bundle.profile.threshold == "bin_edge", bundle.bin_edges),
    ):
        if needed and given is None:
            raise Fault("FIT-answers", f"the result lacks {name}")
    if bundle.leaf_bags is not None and not asked.get("honest"):
        raise Fault("FIT-settings", "the trees are honest, which was not asked for")
    if (
        not bagged
        and bundle.bags is not None
        and (bundle.bags != 1)[:, bundle.sample_weight > 0].any()
    ):
        raise Fault("FIT-settings", "rows were sampled, which was not asked for")


def _assert_rows(bundle: Bundle, asked: dict[str, Any]) -> None:
    """Each tree has its own sample of the fraction asked for (SMP-rows, SMP-honest)."""
    if (fraction := asked.get("row_fraction")) is None:
        return
    parts = [bundle.bags] if bundle.leaf_bags is None else [bundle.bags, bundle.leaf_bags]
    clause, chance = "SMP-honest" if parts[1:] else "SMP-rows", fraction / len(parts)
    for bags in (part[:, bundle.sample_weight > 0] for part in parts):
        if bags.max() > 1:
            raise Fault(
                clause, "a row was drawn twice, without replacement", actual=int(bags.max())
            )
        # A sample of a fixed size may round that size either way.
        total, due, n_trees = bags.sum(), chance * bags.size, len(bags)
        total = np.clip(due, total - n_trees, total + n_trees)
        assert_frequency(total, bags.size, chance, clause, "a row was drawn")
        if bundle.profile.sample_weight == "multiplies" or "sample_weight" not in asked:
            for count in (bags.sum(axis=0).min(), bags.sum(axis=0).max()):
                assert_frequency(count, n_trees, chance, clause, "one row was drawn")
            assert_no_repeated_bags(bags, replace=False)


def _assert_some_bins(bundle: Bundle) -> None:
    """With one bin there would be no cut to judge (HIST-bins)."""
    side: Any = "left" if bundle.profile.left_if == "<=" else "right"
    for feature, x in enumerate(reals(bundle.profile.routing.read(bundle.X)).T):  # type: ignore[arg-type]
        edges = bundle.bin_edges[feature] if bundle.bin_edges else None
        x = x[(bundle.sample_weight > 0) & ~np.isnan(x)]
        if edges is None or feature in bundle.categorical or not x.size or x.min() == x.max():
            continue
        if np.ptp(edges.searchsorted([x.min(), x.max()], side)) == 0:
            message = "the feature's values differ, yet all are in one bin"
            raise Fault("HIST-bins", message, actual=edges, feature=feature)


def _assert_plausible_quantiles(bundle: Bundle) -> None:
    assert isinstance(bundle.model, Recorded)
    if (answers := bundle.model.answers).quantiles is not None:
        ordered = reals(answers.quantiles)[:, np.argsort(answers.levels)]
        steps = np.diff(ordered, prepend=bundle.y.min(), append=bundle.y.max())
        if not (steps >= -4 * ROUNDOFF[bundle.profile.sums] * np.abs(bundle.y).max()).all():
            raise Fault("MON-kept", "quantiles must rise with the level, within the targets' range")
