// spec/boosting.md

import { grow, meanOf, readRules } from "./growth.js";
import {
  checkInteger, checkMatrix, ensure, finite, nonNegative, readTrainingWeights,
} from "./input.js";
import { checkBooster, readModel, treeValue } from "./models.js";
import { filled, pick, positiveRows, range, weightedMean } from "./numerics.js";

const addTree = (predicted, tree, X) => X.map((x, row) => predicted[row] + treeValue(tree, x));

export function boost({
  X, y, sample_weight, min_samples_leaf,
  n_estimators = 100, learning_rate = 0.1, max_depth = 1, l2_regularization: lambda = 0,
}) {
  const weights = readTrainingWeights({ X, y, sample_weight });
  checkInteger("n_estimators", n_estimators, 1);
  ensure(finite(learning_rate) && learning_rate > 0, "learning_rate must be finite, and above 0");
  ensure(nonNegative(lambda), "l2_regularization must be finite, and at least 0");
  const rules = { ...readRules({ max_depth, min_samples_leaf }, X[0].length), lambda };

  const base = meanOf({ y, weights }, positiveRows(weights));
  let predicted = filled(y.length, base);
  const trees = range(n_estimators).map(() => {
    const residuals = y.map((target, row) => target - predicted[row]);
    // BST-leaf-value: G / (H + λ) is the mean of the leaf's rows and one phantom row.
    const leafValue = (rows) =>
      learning_rate * weightedMean([...pick(residuals, rows), 0], [...pick(weights, rows), lambda]);
    const tree = grow({ X, y: residuals, weights }, rules, { leafValue });
    predicted = addTree(predicted, tree, X);
    return tree;
  });
  return { base, trees };
}

/** BST-staged */
export function staged_predict({ booster, X }) {
  checkMatrix("X", X);
  checkBooster(booster, X[0].length);
  let predicted = filled(X.length, booster.base);
  return booster.trees.map((tree) => {
    predicted = addTree(predicted, tree, X);
    return predicted;
  });
}

export function predict_booster({ booster, X }) {
  checkMatrix("X", X);
  return X.map(readModel({ booster }, X[0].length));
}
