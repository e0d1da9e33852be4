// How a node is cut and a tree is grown, for CART, forests and boosting alike.
// `data` is {X, y, weights}, and a node is a list of its rows, all of positive weight.

import { checkInteger, ensure } from "./input.js";
import {
  allEqual, ascending, greatest, pick, range, readCount, sortedBy, sum, unitOf, weightedMean,
} from "./numerics.js";
import { shuffled } from "./random.js";

const TIE_MARGIN = 1e-9;

/** CART-sample-weight */
export const positiveRows = (weights) => range(weights.length).filter((row) => weights[row] > 0);

/** CART-leaf-value */
export const meanOf = ({ y, weights }, rows) => weightedMean(pick(y, rows), pick(weights, rows));

export function featureCount(nFeatures, maxFeatures = { fraction: 1 }) {
  const k = readCount("max_features", maxFeatures, nFeatures);
  ensure(k <= nFeatures, "max_features exceeds the number of features");
  return k;
}

/** Checks the arguments that limit growth, and fills in their defaults. */
export function readRules({ max_depth, min_samples_leaf = 1, max_features }, nFeatures) {
  if (max_depth !== undefined) checkInteger("max_depth", max_depth, 0);
  checkInteger("min_samples_leaf", min_samples_leaf, 1);
  const k = featureCount(nFeatures, max_features);
  return { maxDepth: max_depth ?? Infinity, floor: min_samples_leaf, k, lambda: 0 };
}

/**
 * NUM-scale: a node's rows as points {x, w, z}, with weights and centred targets near 1.
 * Each side of a cut also gets the phantom row of BST-gain, which weighs nothing in CART.
 */
export function standardise({ X, y, weights }, rows, lambda = 0) {
  const targets = pick(y, rows);
  const masses = pick(weights, rows);
  if (lambda > 0) {
    targets.push(0);
    masses.push(2 * lambda);
  }
  const centre = weightedMean(targets, masses);
  const targetUnit = unitOf(targets.map((target) => target - centre));
  const weightUnit = unitOf(masses);
  const point = (x, weight, target) => ({ x, w: weight / weightUnit, z: (target - centre) / targetUnit });
  const points = rows.map((row) => point(X[row], weights[row], y[row]));
  const phantom = lambda > 0 ? point(null, lambda, 0) : { w: 0, z: 0 };
  const sse = sum([...points, phantom, phantom].map(({ w, z }) => w * z * z));
  return { points, phantom, sse, centre, targetUnit, weightUnit };
}

/** The weight and mean of the phantom row with the first point, the first two, and so on. */
function runningSides(points, phantom) {
  let weight = phantom.w;
  let total = phantom.w * phantom.z;
  return points.map(({ w, z }) => {
    weight += w;
    total += w * z;
    return { weight, mean: total / weight };
  });
}

/** CART-gain */
export function gainOf(left, right) {
  const weight = left.weight * (right.weight / (left.weight + right.weight));
  return weight * (left.mean - right.mean) ** 2;
}

/** CART-threshold */
function midpoint(low, high) {
  const middle = low / 2 + high / 2;
  return middle < high ? middle : low;
}

/** CART-legal-cut: every legal cut of one feature, by ascending threshold, in the node's units. */
export function legalCuts(node, feature, floor) {
  const points = sortedBy(node.points, ({ x }) => x[feature]);
  const lefts = runningSides(points, node.phantom);
  const rights = runningSides([...points].reverse(), node.phantom).reverse();
  const cuts = [];
  for (let size = floor; size <= points.length - floor; size++) {
    const [low, high] = [points[size - 1].x[feature], points[size].x[feature]];
    if (low === high) continue;
    const [left, right] = [lefts[size - 1], rights[size]];
    cuts.push({ feature, threshold: midpoint(low, high), gain: gainOf(left, right), left, right });
  }
  return cuts;
}

/** CART-best-cut and CART-ties. Undefined if no cut is legal, or if the best one loses. */
export function bestCut(node, features, floor) {
  const score = (gain) => (node.sse === 0 ? 0 : Math.sqrt(gain / node.sse));
  const cuts = features.flatMap((feature) => legalCuts(node, feature, floor));
  const best = greatest(cuts.map(({ gain }) => score(gain)));
  if (best < score(penaltyOf(node)) - TIE_MARGIN) return undefined;
  return cuts.find(({ gain }) => score(gain) >= best - TIE_MARGIN);
}

/** BST-gain. The phantom row lies G / (H + 2λ) from the centre. */
function penaltyOf({ points, phantom }) {
  const weight = sum(points.map(({ w }) => w)) + phantom.w;
  return phantom.w * phantom.z ** 2 * (1 + phantom.w / weight);
}

/** CART-stopping and CART-feature-sampling: the cut that a node takes, if any. */
function chooseCut(data, rows, depth, { maxDepth, floor, k, lambda }, draw) {
  if (depth === maxDepth || allEqual(pick(data.y, rows))) return undefined;
  const all = range(data.X[0].length);
  const features = k === all.length ? all : shuffled(all, draw).slice(0, k).sort(ascending);
  return bestCut(standardise(data, rows, lambda), features, floor);
}

export function partition(X, rows, feature, threshold) {
  return [
    rows.filter((row) => X[row][feature] <= threshold),
    rows.filter((row) => X[row][feature] > threshold),
  ];
}

/** Grows a tree from a list of pending nodes, since it may be too deep for recursion. */
export function grow(data, rules, { draw, leafValue = (rows) => meanOf(data, rows) }) {
  const tree = { feature: [], threshold: [], left: [], right: [], value: [] };
  const pending = [];
  function addNode(rows, depth) {
    const node = tree.feature.length;
    tree.feature[node] = tree.left[node] = tree.right[node] = -1;
    tree.threshold[node] = tree.value[node] = 0;
    pending.push({ node, rows, depth });
    return node;
  }

  addNode(positiveRows(data.weights), 0);
  while (pending.length > 0) {
    const { node, rows, depth } = pending.pop();
    const cut = chooseCut(data, rows, depth, rules, draw);
    if (cut) {
      const [left, right] = partition(data.X, rows, cut.feature, cut.threshold);
      tree.feature[node] = cut.feature;
      tree.threshold[node] = cut.threshold;
      tree.left[node] = addNode(left, depth + 1);
      tree.right[node] = addNode(right, depth + 1);
    } else {
      tree.value[node] = leafValue(rows);
    }
  }
  return tree;
}

/** BAG-growth. The weights are rescaled first, so that the product cannot overflow. */
export function bagWeights(bag, weights) {
  const unit = unitOf(weights);
  const product = bag.map((copies, row) => copies * (weights[row] / unit));
  ensure(product.some((weight) => weight > 0), "a bag holds no row of positive weight");
  return product;
}
