"""The working of the operations that the documents do by hand.

Each function takes a call's arguments and the reference's answer, and yields paragraphs.
"""

import math
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any

import numpy as np

from qrf_conformance.core.operation import Arguments
from qrf_conformance.showing.data import drawn
from qrf_conformance.showing.sheet import Lesson, Sheet, feature_names, sub, table
from qrf_ref import reference

ROUNDS_IN_FULL = 2


def cuts(args: Arguments, answer: Any, sheet: Sheet) -> Iterator[str]:
    """The table of every legal cut, for `cut_gains` and `best_split`."""
    X, y, number = args["x" if "x" in args else "X"], args["y"], sheet.number
    X, w = X.reshape(len(y), -1), args.get("sample_weight", np.ones(len(y)))
    options = {name: args[name] for name in ("sample_weight", "min_samples_leaf") if name in args}
    n, mean = "W" if "sample_weight" in args else "n", np.average(y, weights=w)
    sse = w @ (y - mean) ** 2
    yield (
        f"Uncut, the mean is ȳ = {number(mean, 'mean')} "
        f"and the sum of squared errors is SSE = {number(sse, 'sse_parent')}."
    )
    best = reference.best_split(X, y, **options) if "x" in args else answer
    if best is None:
        yield "No cut is legal."
        return
    yield Lesson(
        "A cut sends the rows at or below it left (L) and the others right (R). It lowers the SSE"
        f"\nby its gain = balance · gap², where balance = {n}_L·{n}_R / {n} and gap = ȳ_R − ȳ_L."
    )
    names = feature_names(X.shape[1])
    for j, x in enumerate(X.T):
        threshold, gain, low, high = reference.cut_gains(x, y, **options)
        left = (x <= threshold[:, None]) @ w
        right, chosen = w.sum() - left, (threshold == best.threshold) & (j == best.feature)
        rival = np.where(np.isclose(gain, best.gain, rtol=1e-9, atol=1e-20), "ties", "")
        yield table(
            sheet.column(f"{names[j]} <=", threshold, "result.threshold"),
            sheet.column(f"{n}_L", left),
            sheet.column(f"{n}_R", right),
            sheet.column("ȳ_L", low, "result.left_value"),
            sheet.column("ȳ_R", high, "result.right_value"),
            sheet.column("gap", high - low, "mean_gap"),
            sheet.column("balance", left * right / w.sum(), "balance"),
            sheet.column("gain", gain, "result.gain"),
            ["", *np.where(chosen, "best", rival)],
            gap=2,
        )
    goes_left = X[:, best.feature] <= best.threshold
    errors = w * (y - np.where(goes_left, best.left_value, best.right_value)) ** 2
    cut, gained, below, above = (
        number(getattr(best, name), f"result.{name}")
        for name in ("threshold", "gain", "left_value", "right_value")
    )
    yield (
        f"The best cut is {names[best.feature]} <= {cut}, "
        f"with {below} on the left and {above} on the right.\n"
        f"The SSE falls by {gained}, to {number(errors[goes_left].sum(), 'sse_children[0]')} + "
        f"{number(errors[~goes_left].sum(), 'sse_children[1]')} = "
        f"{number(errors.sum(), 'sse_after')}."
    )


def rounds(args: Arguments, booster: Any, sheet: Sheet) -> Iterator[str]:
    """Boosting: the first rounds row by row, and a line for each of the others."""
    X, y, number = args["X"], args["y"], sheet.number
    names = feature_names(X.shape[1])
    F = [np.full(len(y), booster.base), *reference.staged_predict(booster, X)]
    mse = np.average((y - np.array(F)) ** 2, axis=1, weights=args.get("sample_weight"))
    yield (
        f"Start from the mean: F₀ = {number(booster.base, 'result.base')}. "
        f"Its mean squared error (MSE) is {number(mse[0], 'mse[0]')}."
    )
    for m, tree in enumerate(booster.trees[:ROUNDS_IN_FULL]):
        before, after, h = sub("F", m), sub("F", m + 1), sub("h", m + 1)
        yield f"Round {m + 1}. Fit a tree {h} to the residuals r = y − {before}."
        yield _leaves(args, tree, y - F[m], m, sheet)
        rate = number(args.get("learning_rate", 0.1))
        yield f"Take that step: {after} = {before} + {rate}·{h}."
        yield table(
            *map(sheet.column, names, X.T),
            sheet.column("y", y),
            sheet.column(before, F[m]),
            sheet.column("r", y - F[m], f"residuals[{m}]"),
            sheet.column("step", reference.predict_tree(tree, X)),
            sheet.column(after, F[m + 1], f"fitted[{m + 1}]"),
        )
        yield f"The MSE goes from {number(mse[m])} to {number(mse[m + 1], f'mse[{m + 1}]')}."
    if later := range(ROUNDS_IN_FULL + 1, len(F)):
        yield "The later rounds go the same way."
        yield table(
            sheet.column("round", later),
            ["root of its tree", *(drawn(booster.trees[m - 1], names, sheet)[0] for m in later)],
            sheet.column("MSE", mse[later], [f"mse[{m}]" for m in later]),
        )


def _leaves(args: Arguments, tree: Any, r: Any, m: int, sheet: Sheet) -> str:
    """Round m's tree, and beside each leaf where its value comes from."""
    rate, penalty = args.get("learning_rate", 0.1), args.get("l2_regularization", 0)
    w, leaf = args.get("sample_weight", np.ones(len(r))), reference.apply_tree(tree, args["X"])
    h, path, number = tree._replace(value=tree.value / rate), f"result.trees[{m}]", sheet.number
    rows, total = ("Σw", "Σwr") if "sample_weight" in args else ("rows", "Σr")
    nodes, steps = [sub("h", m + 1)], [f"step = {number(rate)}·{sub('h', m + 1)}"]
    workings = [f"= {total} / ({rows} + λ)" if penalty else f"= {total} / {rows}"]
    for node, line in enumerate(drawn(h, feature_names(args["X"].shape[1]), sheet)):
        if tree.feature[node] >= 0:
            printed = sheet.beside(tree.threshold[node], f"{path}.threshold[{node}]")
            working = step = ""
        else:
            k, own = np.sum(tree.feature[:node] < 0), leaf == node
            printed = sheet.beside(h.value[node], f"leaves[{m}][{k}]")
            G, H = number(w[own] @ r[own], f"leaf_sums[{k}]" * (m == 0)), number(w[own].sum())
            working = f"= {G} / ({H} + {number(penalty)})" if penalty else f"= {G} / {H}"
            step = number(tree.value[node], f"{path}.value[{node}]")
        nodes.append(f"{line} {printed}".rstrip())
        workings.append(working)
        steps.append(step)
    return table(nodes, workings, steps)


def coalitions(args: Arguments, answer: Any, sheet: Sheet) -> Iterator[str]:
    """Interventional Shapley values of one row: what each coalition is worth, and who adds what."""
    f = args["model" if "model" in args else "predict"]
    x, background = args["X"][0], args["background"]
    p, number = len(x), sheet.number
    if len(args["X"]) > 1 or p > 3:
        return
    sets = [S for size in range(p + 1) for S in combinations(range(p), size)]
    mixed = {S: np.where(np.isin(range(p), S), x, background) for S in sets}
    v = {S: float(f(rows).mean()) for S, rows in mixed.items()}

    def name(S: tuple[int, ...]) -> str:
        return "{" + ", ".join(sub("x", j) for j in S) + "}"

    def calls(rows: Any) -> str:
        text = ", ".join(f"f({', '.join(map(number, row))})" for row in rows)
        return text if len(rows) == 1 else f"mean of {text}"

    yield Lesson(
        "A coalition S is a set of known features. They take the row's values, and the others the"
        "\nbackground's. Its worth v(S) is what the model then predicts."
    )
    yield table(
        ["S", *map(name, sets)],
        ["prediction", *map(calls, mixed.values())],
        sheet.column("v(S)", v.values(), [worth_path(rows[0]) for rows in mixed.values()]),
    )
    yield Lesson("The features join in a random order. Each gets what it adds, on average.")
    for j in range(p):
        without = [S for S in sets if j not in S]
        joined = [v[tuple(sorted((*S, j)))] for S in without]
        adds = [after - v[S] for S, after in zip(without, joined, strict=True)]
        chances = [f"1/{p * math.comb(p - 1, len(S))}" for S in without]
        terms = (f"{c}·{_factor(number(a))}" for c, a in zip(chances, adds, strict=True))
        steps = table(
            [f"{sub('x', j)} joins", *map(name, without)],
            ["chance", *chances],
            sheet.column("v before", [v[S] for S in without]),
            sheet.column("v after", joined),
            sheet.column("adds", adds),
        )
        phi = number(answer[0, j], f"result[0][{j}]")
        yield f"{steps}\n  {sub('φ', j)} = {' + '.join(terms)} = {phi}"
    yield (
        f"The values add up to {number(answer.sum(), 'total[0]')}: the row's prediction, "
        f"{number(v[sets[-1]])}, less the background's, {number(v[()])}."
    )


def worth_path(row: Any) -> str:
    """Where a sheet holds the printed worth of the coalition that predicts this row."""
    return f"worth{[float(each) for each in row]}"


def _factor(number: str) -> str:
    return f"({number})" if number.startswith("-") else number


def shuffles(args: Arguments, answer: Any, sheet: Sheet) -> Iterator[str]:
    """Permutation importance with one permutation: the predictions after each shuffle."""
    if len(args.get("permutations", [])) != 1:
        return
    X, loss = args["X"], args.get("loss", "mse").upper()
    groups = args.get("groups", [[j] for j in range(X.shape[1])])
    names = [", ".join(sub("x", j) for j in group) for group in groups]
    plain, *shuffled = reference.permuted_predictions(
        args["predict"], X, groups, args["permutations"]
    )
    yield "Shuffle one group of features at a time, so that row i takes row π's, and predict again."
    yield table(
        sheet.column("i", range(len(X))),
        sheet.column("π", args["permutations"][0]),
        sheet.column("y", args["y"]),
        sheet.column("f", plain),
        *map(sheet.column, [f"f, {name} shuffled" for name in names], shuffled),
    )
    baseline, rise = sheet.number(answer.baseline, "result.baseline"), answer.importances[:, 0]
    yield f"Unshuffled, the {loss} is {baseline}. A group's importance is how far that rises."
    each = range(len(groups))
    yield table(
        ["shuffled", *names],
        sheet.column(loss, answer.baseline + rise, [f"shuffled_loss[{g}][0]" for g in each]),
        sheet.column("importance", rise, [f"result.importances[{g}][0]" for g in each]),
    )


def quantiles(args: Arguments, answer: Any, sheet: Sheet) -> Iterator[str]:
    """The quantiles of some weighted values, or of a forest's weights for one query."""
    columns: dict[str, Any] = {}
    if "values" in args:
        y, w = args["values"], args["weights"] / args["weights"].sum()
    elif len(args["X"]) == 1 and np.isfinite(answer).all():
        trees, X_train, X, y = args["trees"], args["X_train"], args["X"], args["y"]
        options = {name: args[name] for name in ("membership", "combine") if name in args}
        [w] = reference.leaf_weights(trees, X_train, X, **options)
        shared = reference.apply_forest(trees, X_train) == reference.apply_forest(trees, X)
        members = shared.T * args.get("membership", 1)
        columns = {f"in tree {b}": counts for b, counts in enumerate(members)}
        yield "Count the training rows in the query's leaf of each tree. " + (
            "Pool them: every copy weighs the same."
            if args.get("combine") == "pooled"
            else "Every tree has the same weight,\nand divides it among those rows."
        )
    else:
        return
    order, levels, found = np.argsort(y), np.ravel(args["quantiles"]), np.ravel(answer)
    yield table(
        sheet.column("value", y[order]),
        *(sheet.column(name, counts[order]) for name, counts in columns.items()),
        sheet.column("share of weight", w[order]),
        sheet.column("so far", w[order].cumsum()),
    )
    if args.get("method") == "linear":
        z = y[order].repeat(members.sum(axis=0).astype(int)[order])
        yield (
            f"Written out, the pool is z = {', '.join(map(sheet.number, z))}. "
            "A level's quantile is read between its entries,\nat position h = level · (N − 1)."
        )
        position = [sheet.column("h", levels * (len(z) - 1))]
    else:
        yield Lesson(
            'A level\'s quantile is the first value with weight whose "so far" reaches it.'
        )
        position = []
    yield table(sheet.column("level", levels), *position, sheet.column("quantile", found))


def variance(args: Arguments, answer: Any, sheet: Sheet) -> Iterator[str]:
    """The part that the trees share, and the part that averaging thins."""
    shared = reference.forest_variance(args["variance"], args["correlation"], math.inf)
    parts = f"{sheet.number(shared)} + {sheet.number(answer - shared)}"
    yield f"  ρσ² + (1 − ρ)σ²/B = {parts} = {sheet.number(answer, 'result')}"


# A function that yields nothing leaves its example to the general presentation.
STEPS: dict[str, Callable[[Arguments, Any, Sheet], Iterator[str]]] = {
    "cut_gains": cuts,
    "best_split": cuts,
    "boost": rounds,
    "shapley_values": coalitions,
    "tree_shapley_values": coalitions,
    "permutation_importance": shuffles,
    "weighted_quantile": quantiles,
    "forest_quantiles": quantiles,
    "forest_variance": variance,
}
