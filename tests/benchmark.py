"""Time the reference beside its peers: `tox -e bench`, or `tox -e bench -- boosting shapley`.

The two sides take turns in one process, on one thread; each figure is the best of up to five
turns. A row is printed only after the two answers were seen to agree. Memory is the peak rise in
resident size during one more run, in a forked process (Linux only).
"""

import ctypes
import functools
import multiprocessing
import pickle
import re
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import scipy.stats
import scoringrules
import shap
import xgboost
from quantile_forest import RandomForestQuantileRegressor
from sklearn import ensemble, inspection, metrics

import qrf_conformance
import qrf_ref
from qrf_conformance.audits import audit_bundle
from qrf_ref import GradientBoosting, QuantileRegressionForest

LEVELS = [k / 20 for k in range(1, 20)]
# name: rows, features, kind of data, trees, depth, leaf, max_features
FORESTS = {
    "700×1": (700, 1, "plain", 200, 12, 8, 1.0),
    "2,400×6": (2400, 6, "plain", 200, 12, 10, 0.7),
    "20,000×8": (20_000, 8, "plain", 20, None, 5, 1.0),
    "200,000×8": (200_000, 8, "plain", 2, None, 5, 1.0),
    "wide, 1,000×300": (1000, 300, "plain", 20, None, 5, 0.33),
    "5 distinct values, 20,000×8": (20_000, 8, "coarse", 20, None, 5, 1.0),
    "heavy tails, 10,000×8": (10_000, 8, "heavy", 10, None, 5, 1.0),
    "one-row leaves, 10,000×8": (10_000, 8, "plain", 20, None, 1, 1.0),
    "huge leaves, 10,000×8": (10_000, 8, "plain", 20, None, 500, 1.0),
}


def data(rows, features, kind="plain", seed=0):
    """Features that float32 holds exactly, so that both sides see the same cuts."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, features), np.float32).astype(float)
    if kind == "coarse":
        X = np.floor(X * 5) / 4
    a, b, c = (X[:, j % features] for j in range(3))
    noise = rng.standard_t(1.5, rows) if kind == "heavy" else rng.normal(size=rows)
    return X, 1.5 * np.sin(2 * np.pi * a) + 2 * b * c + (0.25 + 1.1 * b) * noise


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def peak_memory(work):
    if sys.platform != "linux":
        return "-"

    def megabytes(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3

    def measure(pipe):
        ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse pages that count as taken
        Path("/proc/self/clear_refs").write_text("5")
        before = megabytes("VmRSS")
        work()
        pipe.send(megabytes("VmHWM") - before)

    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=measure, args=[theirs])
    child.start()
    child.join()
    assert child.exitcode == 0
    return f"{ours.recv():.0f}"


def compare(work, shape, ours, theirs, agree, target=None):
    turns = []
    while len(turns) < 5 and (len(turns) < 2 or np.sum(turns) < 6):
        (our_time, our_result), (their_time, their_result) = timed(ours), timed(theirs)
        turns.append((our_time, their_time))
    assert agree(our_result, their_result), f"{work}, {shape}: the two sides did different work"
    our_time, their_time = np.min(turns, axis=0)
    ratio = our_time / their_time
    verdict = "" if target is None else f"{target} {'met' if ratio <= target else 'missed'}"
    cells = [work, shape, f"{our_time:.3g}", f"{their_time:.3g}", f"{ratio:.2f}", verdict]
    print("|", " | ".join([*cells, peak_memory(ours), peak_memory(theirs)]), "|", flush=True)


def alone(work, shape, ours):
    print(f"| {work} | {shape} | {timed(ours)[0]:.3g} | | | | {peak_memory(ours)} | |", flush=True)


def close(tolerance, measure=lambda result: result):
    def agree(ours, theirs):
        ours, theirs = np.asarray(measure(ours)), np.asarray(measure(theirs))
        return (
            ours.shape == theirs.shape and abs(ours - theirs).max() <= tolerance * abs(theirs).max()
        )

    return agree


def leaves(X):
    """The random streams differ, so forests agree in size and in loss, not number for number."""
    return lambda model: sum(len(np.unique(column)) for column in model.apply(X).T)


def twin_of(settings, X, y):
    """We time our default, which keeps more rows in a leaf than quantile-forest does.

    Its twin has the same trees and the peer's conventions, so that their losses can be compared.
    """
    conventions = {"membership": "in_bag", "combine": "pooled", "method": "linear"}
    return QuantileRegressionForest(**conventions, **settings).fit(X, y)


def same_loss(targets, twin_predictions, levels=LEVELS):
    def agree(our_predictions, their_predictions):
        both = np.array([twin_predictions, their_predictions])
        known = ~np.isnan(both).any(axis=(0, 2))
        losses = [qrf_ref.pinball_loss(targets[known], each[known], levels) for each in both]
        return our_predictions.shape == their_predictions.shape and close(0.05)(*losses)

    return agree


def one_forest(shape, rows, features, kind, trees, depth, leaf, max_features):
    (X, y), (queries, truth) = data(rows, features, kind), data(rows // 4, features, kind, seed=1)
    settings = {"n_estimators": trees, "max_depth": depth, "min_samples_leaf": leaf}
    settings |= {"max_features": max_features, "random_state": 0}
    ours, scikit = QuantileRegressionForest(**settings), ensemble.RandomForestRegressor(**settings)
    theirs = RandomForestQuantileRegressor(max_samples_leaf=None, **settings)

    def fit_scikit():
        return scikit.fit(X, y)

    compare("Forest fit", shape, lambda: ours.fit(X, y), fit_scikit, close(0.05, leaves(X)), 0.7)
    twin = twin_of(settings, X, y)
    compare(
        "Fit and 19 quantiles",
        shape,
        lambda: ours.fit(X, y).predict(queries, LEVELS),
        lambda: theirs.fit(X, y).predict(queries, quantiles=LEVELS),
        same_loss(truth, twin.predict(queries, LEVELS)),
        0.5,
    )
    compare(
        "Out-of-bag quantiles",
        shape,
        lambda: ours.predict_oob(LEVELS),
        lambda: theirs.predict(X, quantiles=LEVELS, oob_score=True),
        same_loss(y, twin.predict_oob(LEVELS)),
        0.5,
    )
    compare(
        "One query",
        shape,
        lambda: ours.predict(queries[:1], LEVELS),
        lambda: theirs.predict(queries[:1], quantiles=LEVELS),
        lambda a, b: a.shape == b.shape and a.min() <= b.max() and b.min() <= a.max(),
    )
    compare(
        "Permutation importance",
        shape,
        lambda: qrf_ref.permutation_importance(ours.predict_mean, queries, truth, random_state=0),
        lambda: inspection.permutation_importance(
            scikit, queries, truth, scoring="neg_mean_squared_error", random_state=0
        ),
        close(1 if kind == "heavy" else 0.1, lambda result: result.importances_mean),
        0.5,
    )
    compare(
        "Audit, against the fit",
        shape,
        lambda: qrf_conformance.audit(scikit, X, y),
        fit_scikit,
        lambda report, _: report.ok,
        2,
    )


def forests():
    for shape, workload in FORESTS.items():
        one_forest(shape, *workload)


def large_leaves():
    """TREES grows its forests with leaves of hundreds of rows."""

    def one(rows, features, trees, leaf, **options):
        (X, y), (queries, truth) = data(rows, features), data(rows // 4, features, seed=1)
        settings = {"n_estimators": trees, "min_samples_leaf": leaf, "random_state": 0} | options
        ours, levels = QuantileRegressionForest(**settings), [0.1, 0.5, 0.9]
        theirs = RandomForestQuantileRegressor(max_samples_leaf=None, **settings)
        compare(
            "Fit and 3 quantiles",
            f"{rows:,}×{features}, {trees} trees, leaves of {leaf:,}",
            lambda: ours.fit(X, y).predict(queries, levels),
            lambda: theirs.fit(X, y).predict(queries, quantiles=levels),
            same_loss(truth, twin_of(settings, X, y).predict(queries, levels), levels),
            0.5,
        )

    one(15_000, 8, 100, 400)
    one(20_000, 26, 200, 500, max_features=0.33, max_samples=0.5)
    one(30_000, 8, 100, 1500, max_features=0.33)


def out_of_bag():
    def one(rows, trees, leaf):
        X, y = data(rows, 8)
        settings = {"n_estimators": trees, "min_samples_leaf": leaf, "random_state": 0}
        ours = QuantileRegressionForest(**settings).fit(X, y)
        theirs = RandomForestQuantileRegressor(max_samples_leaf=None, **settings).fit(X, y)
        compare(
            "Out-of-bag quantiles",
            f"{rows:,}×8, {trees} trees, leaves of {leaf:,}",
            lambda: ours.predict_oob(LEVELS),
            lambda: theirs.predict(X, quantiles=LEVELS, oob_score=True),
            same_loss(y, twin_of(settings, X, y).predict_oob(LEVELS)),
            0.5,
        )

    one(10_000, 20, 500)
    one(6000, 60, 800)


def zeros():
    """Equal targets are never parted, so most rows share a few huge leaves. We are our own peer."""

    def calibration(rows, kept):
        X, y = data(rows, 4)
        y = np.where(kept(X, y), np.exp(y / 2), 0)
        forest = QuantileRegressionForest(100, random_state=0).fit(X, y)
        return lambda: qrf_ref.fit_calibration(forest, [0.05, 0.95])

    for shape, kept in {
        "84% zeros, set by a feature": lambda X, y: X[:, 0] > 0.84,
        "84% zeros, set by the target": lambda X, y: y > np.quantile(y, 0.84),
    }.items():
        compare(
            "Calibration on 20,000 rows, against 2,000",
            shape,
            calibration(20_000, kept),
            calibration(2000, kept),
            lambda *both: all(each.levels[0] <= each.levels[1] for each in both),
            15,
        )


def few_values():
    def one(rows, features, leaf):
        X, y = data(rows, features, "coarse")
        settings = {"n_estimators": 20, "min_samples_leaf": leaf, "random_state": 0}
        compare(
            "Forest fit",
            f"5 distinct values, {rows:,}×{features}, leaves of {leaf}",
            lambda: QuantileRegressionForest(**settings).fit(X, y),
            lambda: ensemble.RandomForestRegressor(**settings).fit(X, y),
            close(0.05, leaves(X)),
            1,
        )

    one(20_000, 8, 5)
    one(10_000, 26, 20)


def memory():
    X, y = data(50_000, 8)
    booster, shape = GradientBoosting(300), "300 rounds on 50,000×8"
    alone("Boosting", shape, lambda: booster.fit(X, y))
    alone("Its feature_importances_", shape, lambda: booster.feature_importances_)
    forest = QuantileRegressionForest(200, min_samples_leaf=500, random_state=0)
    stored = pickle.dumps(forest.fit(*data(20_000, 8)))
    shape = f"20,000×8, 200 trees, leaves of 500: {len(stored) / 1e6:.1f} MB"
    alone("Opening a pickled forest", shape, lambda: pickle.loads(stored))


def boosting():
    def one(rows, features, depth):
        X, y = data(rows, features)
        shape = f"{rows:,}×{features}, depth {depth}"
        exact = ensemble.GradientBoostingRegressor(n_estimators=300, max_depth=depth)
        binned = ensemble.HistGradientBoostingRegressor(
            max_iter=300, max_depth=depth, min_samples_leaf=1, early_stopping=False
        )

        def ours():
            return GradientBoosting(300, max_depth=depth).fit(X, y)

        same = close(1e-3, lambda model: model.score(X, y))
        compare("300 boosting rounds", shape, ours, lambda: exact.fit(X, y), same, 0.33)
        near = close(0.05, lambda model: model.score(X, y))
        work = "The same, against HistGradientBoosting (approximate)"
        compare(work, shape, ours, lambda: binned.fit(X, y), near)

    for workload in [(20_000, 26, 1), (20_000, 26, 3), (500, 10, 3)]:
        one(*workload)


def shapley():
    def by_paths(model, rows):
        return shap.TreeExplainer(model).shap_values(rows, check_additivity=False)

    def one(depth, target):
        X, y = data(5000, 12)
        model = ensemble.RandomForestRegressor(20, max_depth=depth, random_state=0).fit(X, y)
        trees = [
            (
                np.maximum(t.feature, -1),
                t.threshold,
                t.children_left,
                t.children_right,
                t.value.ravel(),
            )
            for t in (each.tree_ for each in model.estimators_)
        ]
        rows, background = data(1000, 12, seed=1)[0], X[:100]
        covers = [each.tree_.weighted_n_node_samples for each in model.estimators_]
        for queries in [rows] if depth > 6 else [rows, data(20_000, 12, seed=2)[0]]:
            compare(
                "Path-dependent Shapley",
                f"20 trees, depth {depth}, {len(queries):,} rows",
                functools.partial(qrf_ref.path_dependent_shapley_values, trees, queries, covers),
                functools.partial(by_paths, model, queries),
                close(1e-12),
                0.5 if depth <= 6 else 1,
            )
        compare(
            "Tree Shapley",
            f"20 trees, depth {depth}",
            lambda: qrf_ref.tree_shapley_values(trees, rows, background),
            lambda: shap.TreeExplainer(model, background).shap_values(rows, check_additivity=False),
            close(1e-4),
            target,
        )

    for workload in [(1, None), (3, 0.1), (6, 0.1), (12, 1)]:
        one(*workload)


def audits():
    X, y = data(100_000, 20)

    def one(model):
        compare(
            "Audit, against the fit",
            f"default {type(model).__name__}, 100,000×20",
            lambda: qrf_conformance.audit(model, X, y),
            lambda: model.fit(X, y),
            lambda report, _: report.ok,
            15,
        )

    one(lightgbm.LGBMRegressor(n_jobs=1, verbose=-1).fit(X, y))
    one(xgboost.XGBRegressor(n_jobs=1).fit(X, y))
    one(ensemble.HistGradientBoostingRegressor(random_state=0).fit(X, y))
    forest = ensemble.RandomForestRegressor(20, min_samples_leaf=5, random_state=0).fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "forest.json")
        assert qrf_conformance.write_bundle(forest, X, y, path).ok
        alone("Audit of a bundle", "20 trees, 100,000×20", lambda: audit_bundle(path))


def predictor():
    def one(shape, model, X, y):
        model.fit(X, y)
        engine_times = []

        def predict(rows):
            seconds, answers = timed(lambda: model.predict(rows))
            engine_times.append(seconds)
            return answers

        seconds, report = timed(lambda: qrf_conformance.audit_predictor(model, predict))
        assert report.ok, report
        ours, engine = seconds - sum(engine_times), sum(engine_times)
        target = f"10 s {'met' if ours < 10 else 'missed'}" if shape.startswith("500") else ""
        work = "audit_predictor, beside the engine's own time"
        print(f"| {work} | {shape} | {ours:.3g} | {engine:.3g} | | {target} | | |", flush=True)

    X, y = data(5000, 20)
    booster = ensemble.HistGradientBoostingRegressor(max_iter=500, max_leaf_nodes=64)
    one("500 trees of 64 leaves", booster, X - 0.5, y)
    one("100 full trees on 2,000×8", ensemble.RandomForestRegressor(random_state=0), *data(2000, 8))


def scores():
    def one(rows):
        rng = np.random.default_rng(0)
        y, predicted, members = (
            rng.normal(size=rows),
            rng.normal(size=rows),
            rng.normal(size=(rows // 50, 50)),
        )
        weights, dates = rng.random(rows), np.arange(rows) // 100
        for work, ours, theirs in [
            (
                "Weighted quantiles, against NumPy",
                lambda: qrf_ref.weighted_quantile(y, weights, LEVELS),
                lambda: np.quantile(y, LEVELS, weights=weights, method="inverted_cdf"),
            ),
            (
                "Pinball loss, against scikit-learn",
                lambda: qrf_ref.pinball_loss(y, predicted, 0.9),
                lambda: metrics.mean_pinball_loss(y, predicted, alpha=0.9),
            ),
            (
                "CRPS, against scoringrules",
                lambda: qrf_ref.crps(y[: len(members)], members),
                lambda: scoringrules.crps_ensemble(
                    y[: len(members)], members, estimator="qd"
                ).mean(),
            ),
            (
                "Rank IC, against SciPy",
                lambda: qrf_ref.rank_ic(y, predicted, dates),
                lambda: (
                    scipy.stats.spearmanrho(
                        y.reshape(-1, 100), predicted.reshape(-1, 100), axis=1
                    ).statistic
                ),
            ),
        ]:
            compare(work, f"{rows:,} values", ours, theirs, close(1e-9))

    one(1000)
    one(1_000_000)


def scale():
    def one(rows, depth):
        (X, y), queries = data(rows, 8), data(rows, 8, seed=1)[0]
        forest = QuantileRegressionForest(100, depth, random_state=0)
        shape = f"{rows:,}×8, 100 {'stumps' if depth else 'trees'}"
        alone("Fit", shape, lambda: forest.fit(X, y))
        for count in (rows // 10, rows):
            work = functools.partial(forest.predict, queries[:count], LEVELS)
            alone(f"19 quantiles for {count:,} queries", shape, work)

    for depth in (None, 1):
        one(10_000, depth)
        one(100_000, depth)


def commands():
    def python(*arguments):
        command = [sys.executable, *arguments]
        return lambda: subprocess.run(command, input=b"", capture_output=True, check=True)

    def ran(*results):
        return all(result.returncode == 0 for result in results)

    ours, theirs = python("-c", "import qrf_ref"), python("-c", "import quantile_forest")
    compare("Start-up, against quantile-forest", "import", ours, theirs, ran)
    serve = f'"{sys.executable}" -m qrf_conformance serve'
    for name, arguments in {
        "serve, start to exit": ["serve"],
        "check --strict": ["check", "--strict"],
        "check --strict, over the pipe to serve": ["check", "--strict", "--command", serve],
    }.items():
        seconds, _ = timed(python("-m", "qrf_conformance", *arguments))
        print(f"| qrf-ref | {name} | {seconds:.3g} | | | | | |", flush=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="quantile_forest")  # rows with no out-of-bag tree
    worst_cases = large_leaves, out_of_bag, zeros, few_values, memory
    others = boosting, shapley, audits, predictor, scores, scale, commands
    parts = {part.__name__: part for part in (forests, *worst_cases, *others)}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"no benchmark is called {unknown.pop()!r}; choose from {', '.join(parts)}")
    print("| Work | Input | Ours, s | Peer, s | Ratio | Target | Our MB | Peer's MB |")
    print("|---" * 8 + "|")
    for name in sys.argv[1:] or parts:
        parts[name]()
