// spec/cart.md

import {
  bagWeights, bestCut, centred, featureCount, gainOf, grow, legalCuts, meanOf, partition,
  readRules, standardise, sumOfSquares,
} from "./growth.js";
import { checkInteger, checkMatrix, checkVector, count, readTrainingWeights } from "./input.js";
import { checkTree, checkTrees, isLeaf, leafOf } from "./models.js";
import { column, filled, pick, positiveRows, range, shares, sum } from "./numerics.js";
import { generator } from "./random.js";

function readRoot(args) {
  const weights = readTrainingWeights(args);
  const { floor } = readRules(args, args.X[0].length);
  return { node: standardise({ X: args.X, y: args.y, weights }, positiveRows(weights)), floor };
}

/** A cut in the units of the data. */
function describe({ feature, threshold, gain, leftMean, rightMean }, node) {
  const { centre, targetUnit, weightUnit } = node;
  return {
    feature,
    threshold,
    gain: (Math.sqrt(gain) * Math.sqrt(weightUnit) * targetUnit) ** 2,
    left_value: (centre + leftMean) * targetUnit,
    right_value: (centre + rightMean) * targetUnit,
  };
}

export function cut_gains({ x, ...args }) {
  checkVector("x", x);
  const { node, floor } = readRoot({ ...args, X: x.map((value) => [value]) });
  const cuts = legalCuts(node, 0, floor).map((cut) => describe(cut, node));
  const fields = ["threshold", "gain", "left_value", "right_value"];
  return Object.fromEntries(fields.map((field) => [field, column(cuts, field)]));
}

export function best_split(args) {
  const { node, floor } = readRoot(args);
  const cut = bestCut(node, range(args.X[0].length), floor);
  return cut ? describe(cut, node) : null;
}

export function feature_count({ n_features, max_features }) {
  checkInteger("n_features", n_features, 1);
  return featureCount(n_features, max_features);
}

export function grow_tree({ X, y, sample_weight, seed = 0, ...limits }) {
  const weights = readTrainingWeights({ X, y, sample_weight });
  return grow({ X, y, weights }, readRules(limits, X[0].length), { draw: generator(seed) });
}

export function apply_tree({ tree, X }) {
  checkMatrix("X", X);
  checkTree(tree, X[0].length);
  return X.map((x) => leafOf(tree, x));
}

export function predict_tree({ tree, X }) {
  return pick(tree.value, apply_tree({ tree, X }));
}

/** Sends the rows down one tree, and adds the gain of each cut to that of its feature. */
function addGains(gains, tree, data) {
  const weightOf = (rows) => sum(pick(data.weights, rows));
  const pending = [{ node: 0, rows: positiveRows(data.weights) }];
  while (pending.length > 0) {
    const { node, rows } = pending.pop();
    if (isLeaf(tree, node)) continue;
    const feature = tree.feature[node];
    const [left, right] = partition(data.X, rows, feature, tree.threshold[node]);
    if (left.length > 0 && right.length > 0) {
      const means = [meanOf(data, left), meanOf(data, right)];
      gains[feature] += gainOf(weightOf(left), weightOf(right), ...means);
    }
    pending.push({ node: tree.left[node], rows: left }, { node: tree.right[node], rows: right });
  }
}

/** CART-importance */
export function impurity_importance({ trees, X, y, bags, sample_weight }) {
  const weights = readTrainingWeights({ X, y, sample_weight });
  checkTrees(trees, X[0].length);
  bags ??= trees.map(() => filled(X.length, 1));
  checkMatrix("bags", bags, { rows: trees.length, columns: X.length, rule: count });

  const { z } = centred(y.map((target, row) => (weights[row] > 0 ? target : 0)), weights);
  const gains = filled(X[0].length, 0);
  let sse = 0;
  trees.forEach((tree, b) => {
    const inBag = bagWeights(bags[b], weights);
    addGains(gains, tree, { X, y: z, weights: inBag });
    sse += sumOfSquares(z, inBag);
  });
  return sum(gains) > 1e-18 * sse ? shares(gains) : gains.fill(0);
}
