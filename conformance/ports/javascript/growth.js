// How a node is cut and a tree is grown, for CART, forests and boosting alike.
// `data` is {X, y, weights}, and a node is a list of its rows, all of positive weight.

import { checkInteger, ensure } from "./input.js";
import {
  allEqual, argsort, ascending, column, greatest, pick, positiveRows, range, readCount, sum,
  unitOf, weightedMean,
} from "./numerics.js";
import { shuffled } from "./random.js";

const TIE_MARGIN = 1e-9;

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
 * NUM-scale: the targets as (centre + z) · unit, where z has a weighted mean of 0. The heaviest
 * row's target is subtracted first, since the rounding of a mean could outweigh a light row.
 */
export function centred(targets, weights) {
  const unit = unitOf(targets);
  const anchor = targets[weights.indexOf(greatest(weights))] / unit;
  const offsets = targets.map((target) => target / unit - anchor);
  const shift = weightedMean(offsets, weights);
  return { z: offsets.map((offset) => offset - shift), centre: anchor + shift, unit };
}

export const sumOfSquares = (z, w) => sum(z.map((value, i) => w[i] * value * value));

/**
 * A node's rows X, weights w and centred targets z, in units that cannot overflow.
 * Each side of a cut also gets the phantom row of BST-gain, which weighs nothing in CART.
 */
export function standardise({ X, y, weights }, rows, lambda = 0) {
  const targets = pick(y, rows);
  const masses = pick(weights, rows);
  if (lambda > 0) {
    targets.push(0, 0);
    masses.push(lambda, lambda);
  }
  const { z, centre, unit: targetUnit } = centred(targets, masses);
  const weightUnit = unitOf(masses);
  const w = masses.map((mass) => mass / weightUnit);
  const sse = sumOfSquares(z, w);
  const phantom = lambda > 0 ? { w: w.at(-1), z: z.at(-1) } : { w: 0, z: 0 };
  // BST-gain's penalty, given that the phantom row lies G / (H + 2λ) from the centre.
  const penalty = phantom.w * phantom.z ** 2 * (sum(w) / (sum(w) - phantom.w));
  return { X: pick(X, rows), w, z, phantom, sse, penalty, centre, targetUnit, weightUnit };
}

/** The weight and mean of a side that holds the first row of `order`, the first two, and so on. */
function runningSides({ w, z, phantom }, order) {
  const sides = { weights: new Array(order.length), means: new Array(order.length) };
  let weight = phantom.w;
  let total = phantom.w * phantom.z;
  for (let i = 0; i < order.length; i++) {
    weight += w[order[i]];
    total += w[order[i]] * z[order[i]];
    sides.weights[i] = weight;
    sides.means[i] = total / weight;
  }
  return sides;
}

/** CART-gain */
export function gainOf(leftWeight, rightWeight, leftMean, rightMean) {
  return leftWeight * (rightWeight / (leftWeight + rightWeight)) * (leftMean - rightMean) ** 2;
}

/** CART-threshold */
function midpoint(low, high) {
  const middle = low / 2 + high / 2;
  return middle < high ? middle : low;
}

/** CART-legal-cut: every legal cut of one feature, by ascending threshold, in the node's units. */
export function legalCuts(node, feature, floor) {
  const x = column(node.X, feature);
  const order = argsort(x);
  const left = runningSides(node, order);
  const right = runningSides(node, [...order].reverse());
  const cuts = [];
  for (let size = floor; size <= x.length - floor; size++) {
    const low = x[order[size - 1]];
    const high = x[order[size]];
    if (low === high) continue;
    const [i, j] = [size - 1, x.length - size - 1];
    const [leftMean, rightMean] = [left.means[i], right.means[j]];
    const gain = gainOf(left.weights[i], right.weights[j], leftMean, rightMean);
    cuts.push({ feature, threshold: midpoint(low, high), gain, leftMean, rightMean });
  }
  return cuts;
}

/** CART-best-cut and CART-ties. Undefined if no cut is legal, or if the best one loses. */
export function bestCut(node, features, floor) {
  const score = (gain) => (node.sse === 0 ? 0 : Math.sqrt(gain / node.sse));
  const cuts = [].concat(...features.map((feature) => legalCuts(node, feature, floor)));
  const best = score(cuts.reduce((most, { gain }) => Math.max(most, gain), 0));
  if (best < score(node.penalty) - TIE_MARGIN) return undefined;
  return cuts.find(({ gain }) => score(gain) >= best - TIE_MARGIN);
}

/** CART-stopping and CART-feature-sampling: the cut that a node takes, if any. */
function chooseCut(data, rows, depth, { maxDepth, floor, k, lambda }, draw) {
  if (depth === maxDepth || rows.length < 2 * floor) return undefined;
  if (allEqual(pick(data.y, rows))) return undefined;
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
