// spec/quantiles.md. A distribution is a list of members {row, weight}, all of positive weight.

import {
  checkMatrix, checkOption, checkVector, checkWeights, count, ensure, nonNegative, readLevels,
} from "./input.js";
import { checkTrees, leafOf } from "./models.js";
import {
  SLACK, column, filled, groupBy, rescaled, runningSums, shares, sortedBy,
} from "./numerics.js";

const toMembers = (weights) =>
  weights.map((weight, row) => ({ row, weight })).filter(({ weight }) => weight > 0);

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

/** QNT-levels and QNT-empty-leaf */
function quantilesOf(members, y, quantiles, method) {
  const sorted = sortedBy(members, ({ row }) => y[row]);
  const values = sorted.map(({ row }) => y[row]);
  const quantile = sorted.length > 0 ? METHODS[method](values, column(sorted, "weight")) : () => NaN;
  return Array.isArray(quantiles) ? quantiles.map(quantile) : quantile(quantiles);
}

export function weighted_quantile({ values, weights, quantiles }) {
  checkVector("values", values);
  checkWeights("weights", weights, values.length);
  readLevels(quantiles);
  return quantilesOf(toMembers(weights), values, quantiles, "inverse_cdf");
}

/** QNT-membership: checks a forest, and returns a function from a query to its leaf in each tree. */
function readLeaves({ trees, X_train, membership, combine = "average", method = "inverse_cdf" }) {
  checkMatrix("X_train", X_train);
  checkTrees(trees, X_train[0].length);
  checkOption("combine", combine, ["average", "pooled"]);
  checkOption("method", method, Object.keys(METHODS));
  ensure(method !== "linear" || combine === "pooled", "the linear method needs pooled leaves");
  membership ??= trees.map(() => filled(X_train.length, 1));
  const rule = method === "linear" ? count : nonNegative;
  checkMatrix("membership", membership, { rows: trees.length, columns: X_train.length, rule });

  const members = trees.map((tree, b) =>
    groupBy(toMembers(membership[b]), ({ row }) => leafOf(tree, X_train[row])),
  );
  return (x) => trees.map((tree, b) => members[b].get(leafOf(tree, x)) ?? []);
}

function normalised(members) {
  return shares(column(members, "weight")).map((weight, i) => ({ row: members[i].row, weight }));
}

/** QNT-pooled and QNT-average, up to a constant factor. A row recurs for each leaf that holds it. */
function combined(leaves, combine) {
  return combine === "pooled" ? leaves.flat() : leaves.flatMap(normalised);
}

export function leaf_weights(args) {
  const { X_train, X, combine } = args;
  const leavesOf = readLeaves(args);
  checkMatrix("X", X, { columns: X_train[0].length });
  return X.map((x) => {
    const members = normalised(combined(leavesOf(x), combine));
    const weights = filled(X_train.length, members.length > 0 ? 0 : NaN);
    for (const { row, weight } of members) weights[row] += weight;
    return weights;
  });
}

/** Checks the targets and levels, and returns a function from a query's leaves to its quantiles. */
function readEstimator({ X_train, y, quantiles, combine, method = "inverse_cdf" }) {
  checkVector("y", y, { length: X_train.length });
  readLevels(quantiles);
  return (leaves) => quantilesOf(combined(leaves, combine), y, quantiles, method);
}

export function forest_quantiles(args) {
  const leavesOf = readLeaves(args);
  const estimate = readEstimator(args);
  checkMatrix("X", args.X, { columns: args.X_train[0].length });
  return args.X.map((x) => estimate(leavesOf(x)));
}

/** QNT-out-of-bag */
export function out_of_bag_quantiles(args) {
  const { trees, X_train, bags } = args;
  const leavesOf = readLeaves(args);
  const estimate = readEstimator(args);
  checkMatrix("bags", bags, { rows: trees.length, columns: X_train.length, rule: count });
  return X_train.map((x, query) => {
    const leaves = leavesOf(x).filter((_, b) => bags[b][query] === 0);
    return estimate(leaves.map((members) => members.filter(({ row }) => row !== query)));
  });
}
