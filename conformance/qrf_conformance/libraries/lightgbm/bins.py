"""LightGBM's bins. A model does not keep them, so its Dataset is built again and read."""

import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import lightgbm
import numpy as np

from qrf_conformance.auditing.bundle import Ensemble
from qrf_conformance.core.arrays import Flags, Floats, Indices
from qrf_conformance.core.tables import Sparse, Table, distinct_values
from qrf_conformance.libraries.common.reading import LARGEST
from qrf_conformance.libraries.lightgbm.parameters import BINNING, Config
from qrf_conformance.libraries.lightgbm.text import NAN

ENDLESS = 1e300  # the threshold of a cut that parts missing values from all others
# In a saved Dataset, each of these fields takes 8 bytes.
MAPPER = struct.Struct("<i4x i4x 8x 8x i4x d d 8x I4x")


class Mapper(NamedTuple):
    """The bins of one feature."""

    bounds: Floats  # the thresholds between them, or the category in each after the first
    has_missing_bin: bool
    least: float
    greatest: float
    commonest: int  # the bin that is not stored
    bundle: int | None  # features with the same number share one stored column


def _padded(size: int) -> int:
    return -(-size // 8) * 8


def _mappers(dataset: Any) -> dict[int, Mapper]:
    """Those of the features that a Dataset can cut, from its binary form."""
    with TemporaryDirectory() as folder:
        dataset.save_binary(path := Path(folder, "dataset"))
        data = path.read_bytes()
    header = _padded(data.index(b"\n") + 1) + 8

    def integer(at: int) -> int:
        return int.from_bytes(data[at : at + 4], "little")

    def after(start: int) -> int:
        """Each part follows its own size."""
        return start + int.from_bytes(data[start - 8 : start], "little") + 8

    at = header + 80 + _padded(4 * integer(header + 16))
    features = iter(np.frombuffer(data, "<i4", integer(header + 8), at + 8).tolist())
    group, found = after(after(header)), {}
    for number in range(integer(at)):
        place, size = group + 32, integer(group + 24)
        bundle = number if size > 1 and not data[group] else None
        for _ in range(size):
            count, missing, by_category, *rest = MAPPER.unpack_from(data, place)
            stored = np.frombuffer(
                data, "<i4" if by_category else "<f8", count, place + MAPPER.size
            )
            bounds = stored[1:] if by_category else stored[: -1 - (missing == NAN)]
            least, greatest, commonest = rest
            found[next(features)] = Mapper(
                bounds.astype(float).clip(-LARGEST, LARGEST),
                missing == NAN,
                least,
                greatest,
                commonest,
                bundle,
            )
            place += MAPPER.size + stored.nbytes
        group = after(group)
    return found


def matrix(X: Table) -> Any:
    """A table of numbers and codes, as a Booster takes it."""
    if not isinstance(X, Sparse):
        return X
    arrays = X.value, X.feature.astype(np.int32), X.starts.astype(np.int32)
    return import_module("scipy.sparse").csr_matrix(arrays, X.shape)


def _rebuilt(X: Table, config: Config, categorical: list[int], filtered: bool) -> dict[int, Mapper]:
    names = ("max_bin", "min_data_in_leaf", *BINNING.split())
    options: dict[str, Any] = {name: config.written[name] for name in names}
    for name in ("is_enable_sparse", "enable_bundle", "use_missing", "zero_as_missing"):
        options[name] = bool(config[name])
    options = {name: value for name, value in options.items() if value != ""}
    options |= {"feature_pre_filter": filtered, "verbosity": -1, "num_threads": 1}
    values = X.value if isinstance(X, Sparse) else X
    if (endless := np.abs(values) == LARGEST).any():  # as the user gave them
        values = np.where(endless, np.copysign(np.inf, values), values)
        X = replace(X, value=values) if isinstance(X, Sparse) else values
    found = _mappers(lightgbm.Dataset(matrix(X), categorical_feature=categorical, params=options))
    # LightGBM goes on with the last verbosity and threads that it was given, so give the fit's.
    own = {name: config.whole(name) for name in ("verbosity", "num_threads")}
    lightgbm.Dataset(np.arange(100.0)[:, None], params=own).construct()
    return found


@dataclass(frozen=True)
class Bins:
    mappers: dict[int, Mapper]
    categorical: list[int]
    drawn_from: Flags  # the features that the model says it could cut
    overlooked: Flags  # those that it could have cut, but says it could not
    borrowed: bool  # whether the model's own bins came from other rows
    foreign: bool  # whether they are therefore not these

    @property
    def edges(self) -> list[Floats]:
        numeric = self.mappers.keys() - set(self.categorical)
        return [
            self.mappers[at].bounds if at in numeric else np.empty(0)
            for at in range(len(self.drawn_from))
        ]

    def seen(self, X: Table) -> Table:
        """X as the fit saw it. A NaN with no bin is zero. Where a row has unusual values in two
        features that share a column, which LightGBM allows for 1 row in 10,000, the later wins."""
        n_features = X.shape[1]
        numbers = self.mappers.keys() - set(self.categorical)
        filled = np.isin(
            np.arange(n_features), [f for f in numbers if not self.mappers[f].has_missing_bin]
        )
        values = X.value if isinstance(X, Sparse) else X
        zeroed = np.isnan(values) & filled[X.feature if isinstance(X, Sparse) else ...]
        bundled = sorted(
            ((m.bundle, f) for f, m in self.mappers.items() if m.bundle is not None), reverse=True
        )
        if not bundled and not zeroed.any():
            return X
        values = np.where(zeroed, 0, values)
        if bundled and not self.foreign:
            owner, stored = np.full(len(X), -1), _by_feature(X)
            for bundle, feature in bundled:
                mapper, (places, rows) = self.mappers[feature], stored(feature)
                bins, usual = _binned(mapper, values.take(places), feature not in numbers)
                places, rows = (each[bins != mapper.commonest] for each in (places, rows))
                values.put(places[owner[rows] == bundle], usual)
                owner[rows] = bundle
        return replace(X, value=values) if isinstance(X, Sparse) else values


def _by_feature(X: Table) -> Callable[[int], tuple[Indices, Indices]]:
    """Feature -> the places of its values among those that X stores, and their rows."""
    if not isinstance(X, Sparse):
        rows = np.arange(len(X))
        return lambda feature: (rows * X.shape[1] + feature, rows)
    order = X.feature.argsort(kind="stable")
    places = np.split(order, X.feature[order].searchsorted(np.arange(1, X.shape[1])))
    return lambda feature: (places[feature], X.row[places[feature]])


def _binned(mapper: Mapper, x: Floats, by_category: bool) -> tuple[Indices, float]:
    """The bin of each value, and a value in the commonest bin."""
    if by_category:
        order = mapper.bounds.argsort()
        bins = order.take(mapper.bounds[order].searchsorted(x), mode="clip") + 1
        values = np.append(np.nan, mapper.bounds)
        return bins * (values[bins] == x), float(values[mapper.commonest])
    values = np.append(mapper.bounds, [mapper.greatest, np.nan])
    bins = mapper.bounds.searchsorted(x) + np.isnan(x)
    return bins, float(values[mapper.commonest])


def bins_of(booster: Any, model: Ensemble, infos: list[str], config: Config, X: Table) -> Bins:
    """`infos` is what the text says of each feature: its range, its categories or "none"."""
    named = config.written.get("categorical_feature", "").split(",")
    categorical = sorted({*model.categorical, *(int(at) for at in named if at.isdigit())})
    drawn_from = np.array(infos) != "none"
    mappers = _rebuilt(X, config, categorical, filtered := bool(config["feature_pre_filter"]))
    overlooked = np.isin(np.arange(len(infos)), list(mappers)) & ~drawn_from
    if filtered and len(mappers) < len(infos):
        others = _rebuilt(X, config, categorical, False)
        mappers = {at: each._replace(bundle=None) for at, each in others.items()} | mappers
    dataset: Any = getattr(booster, "train_set", None)
    if getattr(dataset, "_handle", None):
        borrowed = dataset.reference is not None
        return Bins(
            mappers | _mappers(dataset), categorical, drawn_from, overlooked, borrowed, False
        )
    foreign = _from_other_rows(model, infos, mappers)
    return Bins(mappers, categorical, drawn_from, overlooked, foreign, foreign)


def _from_other_rows(model: Ensemble, infos: list[str], mappers: dict[int, Mapper]) -> bool:
    """As after `Dataset.subset`, `reference=` or a save of one of cv's boosters.

    The signs are values that X lacks, or several thresholds that are nowhere near an edge. A single
    such threshold, or one that was rounded, is left to fail.
    """
    feature, threshold = (
        np.concatenate([getattr(tree, name) for tree in model.trees])
        for name in ("feature", "threshold")
    )
    strays = 0
    for at in np.flatnonzero(np.array(infos) != "none").tolist():
        if (mapper := mappers.get(at)) is None:
            return True
        if at in model.categorical:
            if {float(code) for code in infos[at].split(":")[1:]} > set(mapper.bounds.tolist()):
                return True
            continue
        low, high = map(float, infos[at].strip("[]").split(":"))
        beyond = np.array([mapper.least - low, high - mapper.greatest])
        if beyond.min() >= 0 and beyond.max() > 1e-6 * max(abs(low), abs(high)):
            return True
        used = np.unique(threshold[(feature == at) & (threshold < ENDLESS)])
        near = [mapper.bounds.searchsorted(used + way * np.abs(used)) for way in (-1e-6, 1e-6)]
        strays += int(np.count_nonzero(near[0] == near[1]))
    return strays > 1


def exact_bins(X: Table, config: Config) -> int | None:
    """Up to how many values a feature of X is promised a bin for each.

    A value needs `min_data_in_bin` rows, and the negative values get only their share of the bins.
    """
    if len(X) > config["bin_construct_sample_cnt"] or config.written["max_bin_by_feature"]:
        return None
    most = room = config.whole("max_bin") - 3
    for distinct in distinct_values(X):
        feature, value = distinct.feature - distinct.feature[0], distinct.value
        rows, signs = distinct.totals(X, np.ones(len(X))), (value < 0, value > 0)
        nonzero = signs[0] | signs[1]
        cramped = np.bincount(feature, nonzero & (rows < config["min_data_in_bin"])) > 0
        for sign in signs:
            share = np.bincount(feature, rows * sign) / np.bincount(feature, rows * nonzero).clip(1)
            cramped |= np.bincount(feature, sign) > np.floor(share * room).clip(1)
        most = int(np.bincount(feature, nonzero)[cramped].min(initial=most + 1)) - 1
    return most if most > 1 else None
