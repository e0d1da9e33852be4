// spec/models.md: the glue between a library, here histograms.js, and the suite.

import { boost } from "./histograms.js";
import { checkVector, checkWeights, ensure } from "./input.js";
import { filled } from "./numerics.js";

/** Linked nodes as a bundle's arrays. */
function flatten(root) {
  const nodes = [root];
  const children = [];
  for (const { left, right } of nodes) {
    children.push(left ? [nodes.push(left) - 1, nodes.push(right) - 1] : [-1, -1]);
  }
  return {
    feature: nodes.map((node) => node.feature ?? -1),
    threshold: nodes.map((node) => node.threshold ?? null),
    missing_left: nodes.map((node) => node.missingLeft ?? false),
    left: children.map(([left]) => left),
    right: children.map(([, right]) => right),
    value: nodes.map((node) => node.value ?? null),
  };
}

export function fit_model({ X, y, queries, kind, ...asked }) {
  const { sample_weight = filled(y.length, 1), max_bins = 255 } = asked;
  ensure(kind === "booster", "this library fits boosters only");
  checkVector("y", y);
  checkWeights("sample_weight", sample_weight, y.length);
  const model = boost(X, y, sample_weight, {
    rounds: asked.n_trees ?? 1,
    maxDepth: asked.max_depth ?? Infinity,
    floor: asked.min_samples_leaf ?? 1,
    rate: asked.learning_rate ?? 1,
    lambda: asked.l2_regularization ?? 0,
    maxBins: max_bins,
  });
  return {
    base: model.base,
    trees: model.trees.map(flatten),
    bin_edges: model.edges,
    settings: { max_bins, exact_bins: max_bins },
    answers: { predictions: queries.map(model.predict) },
  };
}
