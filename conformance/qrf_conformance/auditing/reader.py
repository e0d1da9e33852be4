"""Read a bundle file. Whatever is wrong with it raises a ValueError that names the field."""

import json
import os
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from qrf_conformance.auditing import json_fields as read
from qrf_conformance.auditing.bundle import (
    BINS,
    LIMITS,
    OUTPUTS,
    ROWS,
    SEARCH,
    TARGETS,
    Answers,
    Bundle,
    Ensemble,
    Recorded,
    StoredMembers,
    reasons,
)
from qrf_conformance.auditing.file_settings import read_profile, read_settings
from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.auditing.stages import NAMES
from qrf_conformance.core.arrays import Flags, Floats, Indices
from qrf_conformance.core.faults import Fault
from qrf_conformance.core.trees import CODES, FIELDS, FittedTree, assert_structure
from qrf_conformance.judges.criteria import AbsoluteError

FORMAT, VERSION = "qrf-bundle", 1
MOST_BYTES = 500_000_000
MOST_ENTRIES = 100_000_000  # in a table that the audit has to build
LARGEST = np.finfo(np.float64).max
PREMISES = (ROWS, TARGETS, LIMITS, BINS, SEARCH, OUTPUTS)

REQUIRED, DATA = ("format", "version", "kind", "trees"), ("X", "y")
OPTIONAL = ("library", "profile", "conventions", "settings", "sample_weight", "base", "bags")
OPTIONAL_INPUTS = (
    "n_features",
    "offset",
    "start_given",
    "leaf_bags",
    "features_drawn",
    "bin_edges",
    "categorical",
)
OPTIONAL_OUTPUTS = ("queries", "answers", "not_checked")


def read_bundle(path: str | os.PathLike[str], profiles: Mapping[str, Profile]) -> Bundle:
    """The bundle in a JSON file."""
    return parse_bundle(_document(path), profiles)


def read_ensemble(path: str | os.PathLike[str], profiles: Mapping[str, Profile]) -> Ensemble:
    """The model in a bundle file, which need hold no data."""
    given = _fields(_document(path), REQUIRED)
    n_rows = len(read.items(given["y"])) if "y" in given else None
    X = read.table(given["X"], "X", n_rows, missing=True) if "X" in given else None
    return _ensemble(given, profiles, X)


def _document(path: str | os.PathLike[str]) -> Any:
    with open(path, "rb") as file:
        oversized = os.fstat(file.fileno()).st_size > MOST_BYTES
        content = b"" if oversized else file.read(MOST_BYTES + 1)  # a pipe has no size
    if oversized or len(content) > MOST_BYTES:
        raise ValueError(f"the file is over {MOST_BYTES:,} bytes: write fewer trees or rows")
    try:
        return json.loads(content, object_pairs_hook=read.without_repeats)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the file is not valid JSON: {error}") from None


def _fields(document: Any, required: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(document, dict) or read.single(document.get("format")) != FORMAT:
        raise ValueError(f'format must be "{FORMAT}": this file is not a bundle')
    version = read.whole(document.get("version"), "version", 1)
    if version != VERSION:
        raise ValueError(f"version is {version}, but this release reads {VERSION}: upgrade qrf-ref")
    optional = [key for key in DATA if key not in required]
    return read.record(
        document,
        "the bundle",
        required,
        (*optional, *OPTIONAL, *OPTIONAL_INPUTS, *OPTIONAL_OUTPUTS),
    )


def _ensemble(given: dict[str, Any], profiles: Mapping[str, Profile], X: Floats | None) -> Ensemble:
    kind = read.choice(given["kind"], "kind", ("forest", "booster"))
    if X is None and "n_features" not in given:
        raise ValueError("the bundle lacks the field n_features, which it needs if it has no X")
    n_features = read.whole(given.get("n_features", X is not None and X.shape[1]), "n_features", 1)
    if X is not None and X.shape[1] != n_features:
        raise ValueError(f"n_features is {n_features}, but X has {X.shape[1]} columns")
    records = _records(given)
    listed: Any = []
    if "categorical" in given:
        listed = read.vector(given["categorical"], "categorical")
    categorical = read.indices(np.unique(listed), "categorical", 0, n_features).tolist()
    trees = _trees(records, n_features, categorical)
    settings = read_settings(given.get("settings", {}), kind == "booster", n_features, len(trees))
    if ("base" in given) != (kind == "booster"):
        raise ValueError('base must be given if kind is "booster", and only then')
    return Ensemble(
        library=read.text(given.get("library", "a bundle"), "library"),
        profile=read_profile(given, profiles),
        kind="booster" if kind == "booster" else "forest",
        trees=trees,
        n_features=n_features,
        base=read.number(given.get("base", 0), "base"),
        link=settings.loss.link,
        takes_missing=any("missing_left" in record for record in records),
        categorical=categorical,
        node_weights=_recorded(records, trees, "weight"),
        node_counts=_recorded(records, trees, "count"),
    )


def _records(given: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        read.record(
            entry,
            f"trees[{index}]",
            FIELDS,
            ("members", "missing_left", "categories", "weight", "count", "features_drawn"),
        )
        for index, entry in enumerate(read.items(given["trees"]))
    ]


def parse_bundle(document: Any, profiles: Mapping[str, Profile]) -> Bundle:
    """The bundle in decoded JSON."""
    given = _fields(document, REQUIRED + DATA)
    profile = read_profile(given, profiles)
    y = read.vector(given["y"], "y")
    X = read.table(given["X"], "X", len(y), missing=True)
    queries = X
    if "queries" in given:
        queries = read.table(given["queries"], "queries", columns=X.shape[1], missing=True)
    for name, values, precision in (
        ("X", X, profile.features),
        ("queries", queries, profile.features),
        ("y", y, profile.targets),
    ):
        if (np.abs(values) > np.finfo(precision).max).any():
            raise ValueError(f"{name} holds a number too large for the profile's {precision}")

    entries = read.items(given["trees"])
    refuse_over_limit(len(entries) * max(len(X), len(queries)), "trees × rows of X or of queries")
    model = _ensemble(given, profiles, X)
    kind, trees = model.kind, list(model.trees)
    for name, values in {"X": X, "queries": queries}.items():
        _refuse_unreadable(values, name, model)
    tables = {
        key: read.indices(read.table(given[key], key, len(trees), width), key, 0, end)
        for key, width, end in (
            ("bags", len(y), 2**31),
            ("leaf_bags", len(y), 2**31),
            ("features_drawn", X.shape[1], 2),
        )
        if key in given
    }
    answers = _answers(given.get("answers", {}), trees, len(y), queries, profile.importance)
    _refuse_unusable(answers, kind, "bags" in tables)
    for key, usable, need in (
        ("offset", kind == "booster", 'kind "booster"'),
        ("leaf_bags", kind == "forest" and "bags" in given, 'kind "forest" and bags'),
    ):
        if key in given and not usable:
            raise ValueError(f"{key} needs {need}")
    settings = read_settings(given.get("settings", {}), kind == "booster", X.shape[1], len(trees))
    edges = _bin_edges(given["bin_edges"], X.shape[1]) if "bin_edges" in given else None
    if edges is not None:
        profile = replace(profile, threshold="bin_edge")
    allowed = _allowed(tables.get("features_drawn"), _records(given), model)
    if isinstance(allowed, list):  # each node's draw is known, whatever its size
        settings = replace(settings, max_features=None)
    binned = profile.threshold == "bin_edge"
    if (settings.max_bins or settings.exact_bins) and not binned:
        raise ValueError("settings.max_bins and settings.exact_bins need bin_edges")
    return Bundle(
        **vars(replace(model, profile=profile)),
        X=X,
        y=y,
        sample_weight=_sample_weight(given, len(y)),
        settings=settings,
        model=Recorded(queries, answers),
        offset=read.vector(given["offset"], "offset", len(y)) if "offset" in given else None,
        start_given=read.flag(given.get("start_given", False), "start_given"),
        bags=tables.get("bags"),
        leaf_bags=tables.get("leaf_bags"),
        allowed=allowed,
        bin_edges=edges,
        members=_members(_records(given), trees, y),
        not_checked=reasons(
            (binned and edges is None, [BINS], "the search is binned: give bin_edges"),
            (
                settings.criterion is AbsoluteError and (binned or model.categorical),
                [SEARCH],
                "the specification does not cover a forest's absolute loss with bins or categories",
            ),
        )
        | _reasons(given.get("not_checked", {})),
    )


def _bin_edges(entry: Any, n_features: int) -> list[Floats | None]:
    if len(lists := read.items(entry)) != n_features and n_features == 1:
        lists = [lists]
    if len(lists) != n_features:
        raise ValueError(
            f"bin_edges has {len(lists)} lists, but needs one for each of {n_features} features"
        )
    edges: list[Floats | None] = []
    for at, each in enumerate(lists):
        edges.append(
            own := np.empty(0) if each in (None, [], {}) else read.vector(each, f"bin_edges[{at}]")
        )
        if (np.diff(own) < 0).any():
            raise ValueError(f"bin_edges[{at}] must be ascending")
    return edges


def _allowed(by_tree: Any, records: list[dict[str, Any]], model: Ensemble) -> Any:
    """The features open to each tree, or to each of its nodes."""
    if not any("features_drawn" in record for record in records):
        return None if by_tree is None else by_tree > 0
    if by_tree is not None:
        raise ValueError("give features_drawn in the bundle or in each tree, not in both")
    found = []
    for at, (record, tree) in enumerate(zip(records, model.trees, strict=True)):
        name, size = f"trees[{at}].features_drawn", len(tree.left)
        table = read.table(record.get("features_drawn", []), name, size, model.n_features)
        found.append(read.indices(table, name, 0, 2) > 0)
    return found


def _refuse_unreadable(table: Floats, name: str, model: Ensemble) -> None:
    if not model.takes_missing and (holes := np.argwhere(np.isnan(table))).size:
        place = f"{name}[{holes[0, 0]}][{holes[0, 1]}]"
        raise ValueError(f"{place} is missing, so the trees need missing_left")
    for feature in model.categorical:
        codes = np.nan_to_num(table[:, feature])
        read.indices(codes, f"in the categorical column {feature}, {name}", 0, CODES // 2)


def _recorded(
    records: list[dict[str, Any]], trees: list[FittedTree], key: str
) -> list[Floats] | None:
    if not any(key in record for record in records):
        return None
    return [
        read.vector(
            record.get(key, [None] * len(tree.left)),
            f"trees[{at}].{key}",
            len(tree.left),
            missing=True,
        )
        for at, (record, tree) in enumerate(zip(records, trees, strict=True))
    ]


def refuse_over_limit(entries: int, what: str) -> None:
    if entries > MOST_ENTRIES:
        raise ValueError(f"{what} is {entries:,}, over the limit of {MOST_ENTRIES:,}")


def _sample_weight(given: dict[str, Any], n_rows: int) -> Floats:
    if "sample_weight" not in given:
        return np.ones(n_rows)
    weight = read.vector(given["sample_weight"], "sample_weight", n_rows)
    if weight.min() < 0 or not weight.any():
        raise ValueError("sample_weight must not be negative, nor all zero")
    return weight


def _reasons(entry: Any) -> dict[str, str]:
    given = read.record(entry, "not_checked", (), NAMES[1:] + PREMISES)
    return {stage: read.text(why, f"not_checked.{stage}") for stage, why in given.items()}


def _trees(
    records: list[dict[str, Any]], n_features: int, categorical: list[int]
) -> list[FittedTree]:
    trees = [
        _tree(record, f"trees[{at}]", n_features, categorical) for at, record in enumerate(records)
    ]
    refuse_over_limit(
        sum(len(tree.left) for tree in trees) * n_features, "nodes of trees × columns of X"
    )
    try:
        assert_structure(trees, n_features)
    except Fault as fault:
        place = f"trees[{fault.where['tree']}], node {fault.where['node']}"
        cycle = "parent" in fault.message or "root" in fault.message
        advice = "; left and right must form a tree, with no cycle" if cycle else ""
        raise ValueError(f"{place}: {fault.message}{advice}") from None
    return trees


def _tree(record: dict[str, Any], name: str, n_features: int, categorical: list[int]) -> FittedTree:
    size = len(read.vector(record["left"], f"{name}.left"))

    def column(key: str, missing: bool = False) -> Floats:
        return read.vector(record[key], f"{name}.{key}", size, missing)

    feature = read.indices(column("feature"), f"{name}.feature", -1, n_features)
    threshold, sides = column("threshold", missing=True), None
    if "missing_left" in record:
        flags = [int(f) if type(f) is bool else f for f in read.items(record["missing_left"])]
        numbers = np.nan_to_num(read.vector(flags, f"{name}.missing_left", size, missing=True))
        sides = read.indices(numbers, f"{name}.missing_left", 0, 2) > 0
        threshold = threshold.clip(-LARGEST, LARGEST)  # infinity parts missing values from others
    return FittedTree(
        feature=feature,
        threshold=threshold,
        left=read.indices(column("left"), f"{name}.left", -1, size),
        right=read.indices(column("right"), f"{name}.right", -1, size),
        value=column("value", missing=True),
        missing_left=sides,
        categories=_categories(record, f"{name}.categories", np.isin(feature, categorical)),
    )


def _categories(record: dict[str, Any], name: str, by_category: Flags) -> dict[int, Indices]:
    """A cut that lists no category parts missing values from all others."""
    if "categories" not in record and not by_category.any():
        return {}
    if len(sets := read.items(record.get("categories", []))) != len(by_category):
        raise ValueError(f"{name} has {len(sets)} entries, but needs {len(by_category)}")
    listed = {node: np.empty(0, np.intp) for node in np.flatnonzero(by_category).tolist()}
    for node, codes in enumerate(sets):
        if read.single(codes) not in (*read.MISSING, [], {}):
            place = f"{name}[{node}]"
            if node not in listed:
                raise ValueError(f"{place} is given, but its feature is not in categorical")
            listed[node] = read.indices(read.vector(codes, place), place, 0, CODES // 2)
    return listed


def _members(
    records: list[dict[str, Any]], trees: list[FittedTree], y: Floats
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


def _answers(
    entry: Any, trees: list[FittedTree], n_rows: int, queries: Floats, importance: str
) -> Answers:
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
    for key, (rows, columns) in (
        ("leaves", (len(trees), n_queries)),
        ("quantiles", (n_queries, n_levels)),
        ("out_of_bag_quantiles", (None, n_levels)),
    ):
        if key in given:
            values[key] = read.table(given[key], f"answers.{key}", rows, columns, missing=True)
            if "quantiles" in key:
                refuse_over_limit(
                    len(trees) * values[key].size, f"trees × entries of answers.{key}"
                )
    if (given_rows := len(values.get("out_of_bag_quantiles", ()))) > n_rows:
        raise ValueError(f"answers.out_of_bag_quantiles has {given_rows} rows, but X has {n_rows}")
    for at, leaves in enumerate(values.get("leaves", ())):
        read.indices(leaves, f"answers.leaves[{at}]", 0, len(trees[at].left))
    if "staged" in given:
        values["staged"] = _staged(given["staged"], len(trees), n_queries)
    if "importances" in values:
        values["importances"] = {importance: values["importances"]}
    return Answers(**values)


def _staged(entry: Any, n_trees: int, n_queries: int) -> dict[int, Floats] | None:
    """A round that was not asked about is null."""
    lines = read.items(entry)
    if len(lines) != n_trees or None not in lines:
        return dict(enumerate(read.table(entry, "answers.staged", n_trees, n_queries, True), 1))
    return {
        at + 1: read.vector(line, f"answers.staged[{at}]", n_queries, missing=True)
        for at, line in enumerate(lines)
        if line is not None
    } or None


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
