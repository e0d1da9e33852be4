"""Read a bundle file. Whatever is wrong with it raises a ValueError that names the field."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from typing import Any, get_args

import numpy as np

from qrf_conformance.auditing import json_fields as read
from qrf_conformance.auditing.bundle import (
    SEARCH,
    STAGES,
    Answers,
    Bundle,
    Recorded,
    Settings,
    StoredMembers,
    exclusions,
)
from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.trees import FIELDS, Tree, assert_structure

FORMAT, VERSION = "qrf-bundle", 1
MOST_BYTES = 500_000_000
MOST_ENTRIES = 100_000_000  # in a table that the audit has to build

REQUIRED = ("format", "version", "kind", "X", "y", "trees")
OPTIONAL = ("library", "profile", "conventions", "settings", "sample_weight", "base", "bags")
OPTIONAL_OUTPUTS = ("queries", "answers", "not_checked")


def read_bundle(path: str | os.PathLike[str], profiles: Mapping[str, Profile]) -> Bundle:
    """The bundle in a JSON file."""
    with open(path, "rb") as file:
        oversized = os.fstat(file.fileno()).st_size > MOST_BYTES
        content = b"" if oversized else file.read(MOST_BYTES + 1)  # a pipe has no size
    if oversized or len(content) > MOST_BYTES:
        raise ValueError(f"the file is over {MOST_BYTES:,} bytes: write fewer trees or rows")
    try:
        document = json.loads(content, object_pairs_hook=read.without_repeats)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the file is not valid JSON: {error}") from None
    return parse_bundle(document, profiles)


def parse_bundle(document: Any, profiles: Mapping[str, Profile]) -> Bundle:
    """The bundle in decoded JSON."""
    if not isinstance(document, dict) or read.single(document.get("format")) != FORMAT:
        raise ValueError(f'format must be "{FORMAT}": this file is not a bundle')
    version = read.whole(document.get("version"), "version", 1)
    if version != VERSION:
        raise ValueError(f"version is {version}, but this release reads {VERSION}: upgrade qrf-ref")
    given = read.record(document, "the bundle", REQUIRED, OPTIONAL + OPTIONAL_OUTPUTS)
    kind = read.choice(given["kind"], "kind", ("forest", "booster"))
    profile = _profile(given, profiles)
    y = read.vector(given["y"], "y")
    X = read.table(given["X"], "X", len(y))
    queries = X
    if "queries" in given:
        queries = read.table(given["queries"], "queries", columns=X.shape[1])
    for name, values, precision in (
        ("X", X, profile.features),
        ("queries", queries, profile.features),
        ("y", y, profile.targets),
    ):
        if np.abs(values).max() > np.finfo(precision).max:
            raise ValueError(f"{name} holds a number too large for the profile's {precision}")

    entries = read.items(given["trees"])
    _limit(len(entries) * max(len(X), len(queries)), "trees × rows of X or of queries")
    records = [
        read.record(entry, f"trees[{index}]", FIELDS, ("members",))
        for index, entry in enumerate(entries)
    ]
    trees = _trees(records, X.shape[1])
    if ("base" in given) != (kind == "booster"):
        raise ValueError('base must be given if kind is "booster", and only then')
    bags = None
    if "bags" in given:
        bags = read.indices(read.table(given["bags"], "bags", len(trees), len(y)), "bags", 0, 2**31)
    answers = _answers(given.get("answers", {}), trees, len(y), queries)
    _refuse_unusable(answers, kind, bags is not None)
    return Bundle(
        library=read.text(given.get("library", "a bundle"), "library"),
        profile=profile,
        kind="booster" if kind == "booster" else "forest",
        X=X,
        y=y,
        sample_weight=_sample_weight(given, len(y)),
        trees=trees,
        settings=_settings(given.get("settings", {})),
        model=Recorded(queries, answers),
        base=read.number(given.get("base", 0), "base"),
        bags=bags,
        members=_members(records, trees, y),
        not_checked=exclusions((profile.threshold == "bin_edge", SEARCH, "the search is binned"))
        | _reasons(given.get("not_checked", {})),
    )


def _limit(entries: int, what: str) -> None:
    if entries > MOST_ENTRIES:
        raise ValueError(f"{what} is {entries:,}, over the limit of {MOST_ENTRIES:,}")


def _profile(given: dict[str, Any], profiles: Mapping[str, Profile]) -> Profile:
    profile = profiles[read.choice(given.get("profile", "qrf_ref"), "profile", profiles)]
    options: dict[str, Collection[str]] = {f.name: get_args(f.type) for f in fields(Profile)}
    changes: dict[str, Any] = {
        key: read.choice(value, f"conventions.{key}", options[key])
        if options[key]
        else read.number(value, f"conventions.{key}", 0)
        for key, value in read.record(
            given.get("conventions", {}), "conventions", (), options
        ).items()
    }
    profile = replace(profile, **changes)
    if (profile.method, profile.combine) == ("linear", "average"):
        raise ValueError('conventions.method "linear" needs conventions.combine "pooled"')
    return profile


def _settings(entry: Any) -> Settings:
    values: dict[str, Any] = {}
    known = {field.name: field.type for field in fields(Settings)}
    for key, value in read.record(entry, "settings", (), known).items():
        name = f"settings.{key}"
        if known[key] is bool:
            values[key] = read.flag(value, name)
        elif known[key] is float:
            values[key] = read.number(value, name, 0)
        else:
            values[key] = read.whole(value, name, 0 if key == "max_depth" else 1)
    return Settings(**values)


def _sample_weight(given: dict[str, Any], n_rows: int) -> Floats:
    if "sample_weight" not in given:
        return np.ones(n_rows)
    weight = read.vector(given["sample_weight"], "sample_weight", n_rows)
    if weight.min() < 0 or not weight.any():
        raise ValueError("sample_weight must not be negative, nor all zero")
    return weight


def _reasons(entry: Any) -> dict[str, str]:
    reasons = read.record(entry, "not_checked", (), STAGES[1:])
    return {stage: read.text(why, f"not_checked.{stage}") for stage, why in reasons.items()}


def _trees(records: list[dict[str, Any]], n_features: int) -> list[Tree]:
    trees = [_tree(record, f"trees[{at}]", n_features) for at, record in enumerate(records)]
    _limit(sum(len(tree.left) for tree in trees) * n_features, "nodes of trees × columns of X")
    try:
        assert_structure(trees, n_features)
    except Fault as fault:
        place = f"trees[{fault.where['tree']}], node {fault.where['node']}"
        cycle = "parent" in fault.message or "root" in fault.message
        advice = "; left and right must form a tree, with no cycle" if cycle else ""
        raise ValueError(f"{place}: {fault.message}{advice}") from None
    return trees


def _tree(record: dict[str, Any], name: str, n_features: int) -> Tree:
    size = len(read.vector(record["left"], f"{name}.left"))

    def column(key: str, missing: bool = False) -> Floats:
        return read.vector(record[key], f"{name}.{key}", size, missing)

    return Tree(
        feature=read.indices(column("feature"), f"{name}.feature", -1, n_features),
        threshold=column("threshold", missing=True),
        left=read.indices(column("left"), f"{name}.left", -1, size),
        right=read.indices(column("right"), f"{name}.right", -1, size),
        value=column("value", missing=True),
    )


def _members(
    records: list[dict[str, Any]], trees: list[Tree], y: Floats
) -> list[StoredMembers] | None:
    if not any("members" in record for record in records):
        return None
    return [
        _tree_members(record.get("members"), f"trees[{at}].members", len(tree.left), y)
        for at, (record, tree) in enumerate(zip(records, trees, strict=True))
    ]


def _tree_members(entry: Any, name: str, n_nodes: int, y: Floats) -> StoredMembers:
    given = read.record(entry, name, ("node",), ("row", "value", "weight"))
    if ("row" in given) == ("value" in given):
        raise ValueError(f"{name} must have either row or value")
    node = read.indices(read.vector(given["node"], f"{name}.node"), f"{name}.node", 0, n_nodes)
    columns = {key: read.vector(given[key], f"{name}.{key}", len(node)) for key in given}
    if "weight" in columns and columns["weight"].min() < 0:
        raise ValueError(f"{name}.weight must not be negative")
    if "value" in columns:
        return StoredMembers(node, columns["value"], columns.get("weight"))
    row = read.indices(columns["row"], f"{name}.row", 0, len(y))
    return StoredMembers(node, y[row], columns.get("weight"), row)


def _answers(entry: Any, trees: list[Tree], n_rows: int, queries: Floats) -> Answers:
    given = read.record(entry, "answers", (), [field.name for field in fields(Answers)])
    values: dict[str, Any] = {}
    if "levels" in given:
        values["levels"] = levels = read.vector(given["levels"], "answers.levels")
        if levels.min() < 0 or levels.max() > 1:
            raise ValueError("answers.levels must be from 0 to 1 (95% is 0.95)")
    elif given.keys() & {"quantiles", "out_of_bag_quantiles"}:
        raise ValueError("answers.levels is missing, and the quantiles need it")
    n_queries, n_levels = len(queries), len(values.get("levels", ()))
    for key, length in (
        ("predictions", n_queries),
        ("out_of_bag_predictions", n_rows),
        ("importances", queries.shape[1]),
    ):
        if key in given:
            values[key] = read.vector(given[key], f"answers.{key}", length, missing=True)
    for key, shape in (
        ("leaves", (len(trees), n_queries)),
        ("staged", (len(trees), n_queries)),
        ("quantiles", (n_queries, n_levels)),
        ("out_of_bag_quantiles", (n_rows, n_levels)),
    ):
        if key in given:
            values[key] = read.table(given[key], f"answers.{key}", *shape, missing=True)
            if "quantiles" in key:
                _limit(len(trees) * values[key].size, f"trees × entries of answers.{key}")
    for at, leaves in enumerate(values.get("leaves", ())):
        read.indices(leaves, f"answers.leaves[{at}]", 0, len(trees[at].left))
    if "staged" in values:
        values["staged"] = dict(enumerate(values["staged"], 1))
    return Answers(**values)


def _refuse_unusable(answers: Answers, kind: str, bagged: bool) -> None:
    """An answer that no stage would look at must not seem to have passed."""
    out_of_bag = "out_of_bag_predictions", "out_of_bag_quantiles"
    for unusable, keys, need in (
        (kind != "booster", ("staged",), 'kind "booster"'),
        (kind != "forest", ("quantiles", *out_of_bag), 'kind "forest"'),
        (not bagged, out_of_bag, "bags"),
    ):
        for key in keys:
            if unusable and getattr(answers, key) is not None:
                raise ValueError(f"answers.{key} needs {need}")
