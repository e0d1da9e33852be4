// spec/quantiles.md

import {
  checkMatrix, checkOption, checkVector, checkWeights, count, ensure, nonNegative, readLevels,
} from "./input.js";
import { checkTrees, leafOf } from "./models.js";
import {
  SLACK, argsort, filled, greatest, groupBy, pick, positiveRows, rescaled, runningSums, shares,
  unitOf,
} from "./numerics.js";

/** The first index whose cumulative weight is at least `goal`, or else the last, by bisection. */
function firstReaching(cumulative, goal) {
  let [low, high] = [0, cumulative.length - 1];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (cumulative[middle] >= goal) high = middle;
    else low = middle + 1;
  }
  return low;
}

// Each method takes ascending values with their weights, and returns the quantile function.
const METHODS = {
  /** QNT-inverse-cdf, QNT-end-levels and NUM-steps */
  inverse_cdf(values, weights) {
    const cumulative = runningSums(rescaled(weights));
    return (level) => {
      if (level === 1) return values.at(-1);
      return values[firstReaching(cumulative, level * cumulative.at(-1) * (1 - SLACK))];
    };
  },

  /** QNT-linear, without writing out the copies */
  linear(values, copies) {
    const cumulative = runningSums(copies);
    return (level) => {
      const position = level * (cumulative.at(-1) - 1);
      const k = Math.floor(position);
      const [a, b] = [k + 1, k + 2].map((rank) => values[firstReaching(cumulative, rank)]);
      const g = position - k;
      return Number.isFinite(b - a) ? a + g * (b - a) : (1 - g) * a + g * b;
    };
  },
};

/** QNT-levels and QNT-empty-leaf. All the weights are positive. */
function quantilesOf(values, weights, { quantiles, method = "inverse_cdf" }) {
  const order = argsort(values);
  const quantile =
    order.length > 0 ? METHODS[method](pick(values, order), pick(weights, order)) : () => NaN;
  return Array.isArray(quantiles) ? quantiles.map(quantile) : quantile(quantiles);
}

export function weighted_quantile({ values, weights, quantiles }) {
  checkVector("values", values);
  checkWeights("weights", weights, values.length);
  readLevels(quantiles);
  const rows = positiveRows(weights);
  return quantilesOf(pick(values, rows), pick(weights, rows), { quantiles });
}

/** Checks a forest. Returns for each tree its members' weights, and a Map from leaf to rows. */
function readForest({ trees, X_train, membership, combine = "average", method = "inverse_cdf" }) {
  checkMatrix("X_train", X_train);
  checkTrees(trees, X_train[0].length);
  checkOption("combine", combine, ["average", "pooled"]);
  checkOption("method", method, Object.keys(METHODS));
  ensure(method !== "linear" || combine === "pooled", "the linear method needs pooled leaves");
  membership ??= trees.map(() => filled(X_train.length, 1));
  const rule = method === "linear" ? count : nonNegative;
  checkMatrix("membership", membership, { rows: trees.length, columns: X_train.length, rule });

  const unit = method === "linear" ? 1 : unitOf(membership.map(greatest)); // Copies stay whole.
  return trees.map((tree, b) => ({
    tree,
    weights: membership[b].map((weight) => weight / unit),
    leaves: groupBy(positiveRows(membership[b]), (row) => leafOf(tree, X_train[row])),
  }));
}

/** QNT-average and QNT-pooled: a Map from each member to its weight, up to a constant factor. */
function queryWeights(forest, x, combine, rowLeftOut) {
  const totals = new Map();
  for (const { tree, weights, leaves } of forest) {
    const rows = (leaves.get(leafOf(tree, x)) ?? []).filter((row) => row !== rowLeftOut);
    const divisor = combine === "pooled" ? 1 : runningSums(pick(weights, rows)).at(-1);
    for (const row of rows) totals.set(row, (totals.get(row) ?? 0) + weights[row] / divisor);
  }
  return totals;
}

function queryQuantiles(forest, x, args, rowLeftOut) {
  const totals = queryWeights(forest, x, args.combine, rowLeftOut);
  return quantilesOf(pick(args.y, [...totals.keys()]), [...totals.values()], args);
}

export function leaf_weights(args) {
  const { X_train, X, combine } = args;
  const forest = readForest(args);
  checkMatrix("X", X, { columns: X_train[0].length });
  return X.map((x) => {
    const totals = queryWeights(forest, x, combine);
    return shares(X_train.map((_, row) => totals.get(row) ?? 0)); // 0 / 0 with no member
  });
}

export function forest_quantiles(args) {
  const { X_train, y, X, quantiles } = args;
  const forest = readForest(args);
  checkVector("y", y, { length: X_train.length });
  checkMatrix("X", X, { columns: X_train[0].length });
  readLevels(quantiles);
  return X.map((x) => queryQuantiles(forest, x, args));
}

/** QNT-out-of-bag */
export function out_of_bag_quantiles(args) {
  const { X_train, y, bags, quantiles } = args;
  const forest = readForest(args);
  checkVector("y", y, { length: X_train.length });
  checkMatrix("bags", bags, { rows: forest.length, columns: X_train.length, rule: count });
  readLevels(quantiles);
  return X_train.map((x, row) => {
    const unseen = forest.filter((_, b) => bags[b][row] === 0);
    return queryQuantiles(unseen, x, args, row);
  });
}
