"""Write a live model's bundle as a document that the reader takes.

A file cannot hold a library's own rules, so it states the nearest of the specification's. The two
audits are then compared, and a stage on which they differ is listed as not checked.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from qrf_conformance.auditing.batches import batches
from qrf_conformance.auditing.bundle import Bundle, Live, Settings
from qrf_conformance.auditing.file_settings import SETTINGS
from qrf_conformance.auditing.probes import queries_for, sweep
from qrf_conformance.auditing.profiles import Profile
from qrf_conformance.auditing.reader import FORMAT, VERSION, parse_bundle, refuse_over_limit
from qrf_conformance.auditing.report import Report
from qrf_conformance.auditing.run import run_stages
from qrf_conformance.auditing.subject import QUANTILE_ROWS, Subject
from qrf_conformance.core.arrays import Floats
from qrf_conformance.core.kinds import plain
from qrf_conformance.core.tables import Sparse, Table, joined
from qrf_conformance.core.trees import FIELDS
from qrf_conformance.judges.criteria import AbsoluteError, PoissonDeviance, Shrunk
from qrf_conformance.judges.losses import Huber, Loss, Quantile

OWN_RULE = "it rests on a rule of the library's own, which a file cannot state: audit the model"
BY_LINK = {"identity": "squared", "log": "poisson", "logit": "logistic"}


def document_of(bundle: Bundle, live: Report) -> tuple[dict[str, Any], Report]:
    """The bundle as JSON data, and its audit: that never fails or passes where `live` does not."""
    document = _document(Subject(bundle, strict=False))
    found = {stage.name: stage for stage in live.stages}
    while True:
        report = run_stages(parse_bundle(document, {"qrf_ref": Profile()}))
        failed = {stage.name for stage in report.stages if stage.status == "failed"}
        gaps = {
            name: OWN_RULE for name in failed if name not in found or found[name].status == "passed"
        }
        gaps |= {stage.name: stage.detail for stage in live.gaps if stage.name in failed}
        if not gaps:
            break
        document["not_checked"] |= gaps  # which may uncover the stages that the fault had hidden
    if live.verdict != "passed" and not report.failure:
        for stage in (stage for stage in live.stages if stage.status != "passed"):
            lead = "the model itself fails here: " * (stage.status == "failed")
            document["not_checked"][stage.name] = lead + stage.detail
        report = run_stages(parse_bundle(document, {"qrf_ref": Profile()}))
    return document, report


@np.errstate(all="ignore")
def _document(subject: Subject) -> dict[str, Any]:
    bundle, conventions = subject.bundle, dict(vars(subject.profile))
    refuse_over_limit(len(bundle.y) * bundle.n_features, "rows × columns of X")
    if bundle.bags_replayed and conventions["zero_weight"] == "dropped":
        conventions["zero_weight"] = "drawn"
    queries, answers = _answers(subject)
    if importances := answers.pop("importances"):
        own = subject.profile.importance
        conventions["importance"] = own if own in importances else next(iter(importances))
        answers["importances"] = importances[conventions["importance"]]
    draws = [] if bundle.allowed is None else [np.atleast_2d(each) for each in bundle.allowed]
    by_node = any(len(each) > 1 for each in draws)
    edges: Any = bundle.bin_edges
    document = {
        "format": FORMAT,
        "version": VERSION,
        "library": bundle.library,
        "kind": bundle.kind,
        "conventions": _changed(conventions, Profile()),
        "settings": _changed(_settings(subject), Settings()),
        "categorical": list(bundle.categorical),
        "bin_edges": edges and [[] if e is None else e[np.isfinite(e)] for e in edges],
        "base": bundle.base + (bundle.folded_start or 0) if subject.boosted else None,
        "start_given": bundle.start_given,
        "trees": [_tree(bundle, at, by_node) for at in range(subject.n_trees)],
        "y": bundle.y,
        "sample_weight": bundle.sample_weight if (bundle.sample_weight != 1).any() else None,
        "offset": bundle.offset,
        "bags": _counts(bundle.bags),
        "leaf_bags": _counts(bundle.leaf_bags),
        "features_drawn": _counts(np.vstack(draws)) if draws and not by_node else None,
        "answers": {key: value for key, value in answers.items() if value is not None},
        "not_checked": bundle.not_checked,
    }
    given = plain({key: value for key, value in document.items() if value is not None})
    return {**given, "X": _rows(bundle.X), "queries": _rows(queries)}


def _changed(values: Mapping[str, Any], default: object) -> dict[str, Any]:
    usual = plain(vars(default))
    return {key: value for key, value in plain(values).items() if value != usual.get(key)}


def _counts(table: Any) -> Any:
    return None if table is None else np.asarray(table, np.int64)


def _rows(table: Table) -> Any:
    dense: Any = table
    if isinstance(table, Sparse):
        dense = np.full(table.shape, table.absent)
        dense[table.row, table.feature] = table.value
    null: Any = None
    return np.where(np.isnan(dense), null, dense).tolist()


def _tree(bundle: Bundle, at: int, by_node: bool) -> dict[str, Any]:
    tree = bundle.trees[at]
    record = {key: getattr(tree, key) for key in FIELDS}
    if not at:
        record["value"] = tree.value - (bundle.folded_start or 0)
    if tree.missing_left is not None:
        record["missing_left"] = tree.missing_left
    if tree.categories:
        record["categories"] = [tree.categories.get(node) for node in range(len(tree.left))]
    for key, recorded in (("weight", bundle.node_weights), ("count", bundle.node_counts)):
        if recorded:
            record[key] = recorded[at]
    if by_node:
        record["features_drawn"] = _counts(bundle.allowed[at])
    if bundle.members:
        members = bundle.members[at]
        keys = "node", "weight", "value" if members.row is None else "row"
        record["members"] = {key: getattr(members, key) for key in keys}
    return record


def _answers(subject: Subject) -> tuple[Table, dict[str, Any]]:
    """The queries of a live audit, and the sweeps that show a broken constraint."""
    bundle, nodes = subject.bundle, subject.nodes
    assert isinstance(bundle.model, Live)
    swept = np.flatnonzero(subject.settings.monotone).tolist()
    queries = joined(
        [queries_for(bundle, nodes, QUANTILE_ROWS), *(sweep(bundle, nodes, at) for at in swept)]
    )
    given = bundle.model.answer(queries, len(queries))
    answers = {field.name: getattr(given, field.name) for field in fields(given)}
    staged: dict[int, Floats] = dict(given.staged or {})
    if bundle.trees_used not in (None, subject.n_trees) and given.predictions is not None:
        staged[bundle.trees_used or 0] = answers.pop("predictions")
    answers["staged"] = [staged.get(at + 1) for at in range(subject.n_trees)] if staged else None
    if given.quantiles is None and given.out_of_bag_quantiles is None:
        del answers["levels"]
    return queries, answers


def _settings(subject: Subject) -> dict[str, Any]:
    settings = {key: value for key, value in vars(subject.settings).items() if key in SETTINGS}
    for key, value in settings.items():
        if isinstance(value, np.ndarray) and key != "monotone" and np.ptp(value) == 0:
            settings[key] = value.flat[0]
    if subject.profile.threshold != "bin_edge":
        settings["max_bins"] = settings["exact_bins"] = None
    gains = next(batches(subject)).growth.gains
    if isinstance(gains, Shrunk):
        settings["l1_regularization"] = gains.l1 or None
        settings["max_step"] = gains.max_step if np.isfinite(gains.max_step) else None
    settings["interactions"] = [group for group in settings["interactions"] if len(group)]
    del settings["loss"]
    if subject.boosted:
        return settings | _loss(subject.settings.loss, subject.bundle.link)
    if isinstance(gains, PoissonDeviance):
        settings["loss"] = "absolute" if isinstance(gains, AbsoluteError) else "poisson"
    return settings


def _loss(loss: Loss, link: str) -> dict[str, Any]:
    """The nearest of the specification's losses. It has the model's link in any case."""
    power = getattr(loss, "power", 1)
    if link == "identity" and isinstance(loss, Quantile):
        named = (
            {"loss": "absolute"} if loss.factor == 2 else {"loss": "quantile", "level": loss.level}
        )
        return {**named, "at_zero": loss.at_zero}
    if link == "identity" and isinstance(loss, Huber):
        return {"loss": "huber", "delta": loss.delta}
    if link == "log" and 1 < power <= 2:
        return {"loss": "gamma"} if power == 2 else {"loss": "tweedie", "power": power}
    return {"loss": BY_LINK[link]}
