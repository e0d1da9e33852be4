// spec/bagging.md

import { bagWeights, grow, readRules } from "./growth.js";
import {
  checkInteger, checkMatrix, count, ensure, indexBelow, nonNegative, readTrainingWeights, share,
} from "./input.js";
import { checkTrees, readModel, treeValue } from "./models.js";
import { filled, mean, positiveRows, range, readCount } from "./numerics.js";
import { generator } from "./random.js";

/** BAG-size */
export function bag_size({ n_rows, max_samples }) {
  checkInteger("n_rows", n_rows, 1);
  return max_samples === undefined ? n_rows : readCount("max_samples", max_samples, n_rows);
}

/** BAG-counts */
export function bag_counts({ draws, n_rows }) {
  checkInteger("n_rows", n_rows, 1);
  checkMatrix("draws", draws, { rule: indexBelow(n_rows) });
  return draws.map((rows) => {
    const bag = filled(n_rows, 0);
    for (const row of rows) bag[row]++;
    return bag;
  });
}

function growTrees({ X, y, ...limits }, weights, bags, draw) {
  const rules = readRules(limits, X[0].length);
  return bags.map((bag) => grow({ X, y, weights: bagWeights(bag, weights) }, rules, { draw }));
}

export function grow_forest({ bags, seed = 0, ...args }) {
  const weights = readTrainingWeights(args);
  checkMatrix("bags", bags, { columns: weights.length, rule: count });
  return growTrees(args, weights, bags, generator(seed));
}

/** BAG-draws */
export function random_forest({ n_estimators = 100, max_samples, seed = 0, ...args }) {
  const weights = readTrainingWeights(args);
  checkInteger("n_estimators", n_estimators, 1);
  const rows = positiveRows(weights);
  const size = bag_size({ n_rows: rows.length, max_samples });
  const draw = generator(seed);
  const draws = range(n_estimators).map(() => range(size).map(() => rows[draw(rows.length)]));
  const bags = bag_counts({ draws, n_rows: weights.length });
  return { trees: growTrees(args, weights, bags, draw), bags };
}

/** BAG-mean */
export function forest_mean({ trees, X }) {
  checkMatrix("X", X);
  return X.map(readModel({ forest: trees }, X[0].length));
}

/** BAG-out-of-bag-mean */
export function out_of_bag_mean({ trees, X, bags }) {
  checkMatrix("X", X);
  checkTrees(trees, X[0].length);
  checkMatrix("bags", bags, { rows: trees.length, columns: X.length, rule: count });
  return X.map((x, row) => {
    const unseen = trees.filter((_, b) => bags[b][row] === 0);
    return mean(unseen.map((tree) => treeValue(tree, x)));
  });
}

/** BAG-variance */
export function forest_variance({ variance, correlation, n_trees }) {
  ensure(nonNegative(variance), "variance must be finite, and at least 0");
  ensure(share(correlation), "correlation must be from 0 to 1");
  if (n_trees !== Infinity) checkInteger("n_trees", n_trees, 1);
  return variance * (correlation + (1 - correlation) / n_trees);
}
