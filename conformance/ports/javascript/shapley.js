// spec/shapley.md. A coalition is an integer whose bit j is set if it holds feature j.

import { checkMatrix, ensure } from "./input.js";
import { isLeaf, readModel } from "./models.js";
import { filled, mean, range } from "./numerics.js";

const MOST_FEATURES = 20;

const holds = (coalition, feature) => (coalition & (1 << feature)) !== 0;

/** 1 / C(a + b, a), without factorials. */
function inverseBinomial(a, b) {
  let product = 1;
  for (let k = 1; k <= b; k++) product *= k / (a + k);
  return product;
}

function readPredictor(model, X, background) {
  checkMatrix("X", X);
  checkMatrix("background", background, { columns: X[0].length });
  return readModel(model, X[0].length);
}

/** SHP-formula */
function shapleyOf(nFeatures, worthOf) {
  ensure(nFeatures <= MOST_FEATURES, `X has more than ${MOST_FEATURES} features`);
  const features = range(nFeatures);
  const worths = range(2 ** nFeatures).map(worthOf);
  const values = filled(nFeatures, 0);
  worths.forEach((worth, coalition) => {
    const absent = features.filter((feature) => !holds(coalition, feature));
    for (const feature of absent) {
      const weight = inverseBinomial(nFeatures - absent.length, absent.length) / absent.length;
      values[feature] += weight * (worths[coalition | (1 << feature)] - worth);
    }
  });
  return values;
}

/** SHP-interventional */
export function shapley_values({ predict, X, background }) {
  const model = readPredictor(predict, X, background);
  return X.map((x) =>
    shapleyOf(x.length, (coalition) => {
      const mixed = (z) => z.map((value, j) => (holds(coalition, j) ? x[j] : value));
      return mean(background.map((z) => model(mixed(z))));
    }),
  );
}

/** SHP-conditional */
export function conditional_shapley_values({ predict, X, background }) {
  const model = readPredictor(predict, X, background);
  return X.map((x) =>
    shapleyOf(x.length, (coalition) => {
      const known = range(x.length).filter((feature) => holds(coalition, feature));
      if (known.length === x.length) return model(x);
      const matches = background.filter((z) => known.every((feature) => z[feature] === x[feature]));
      ensure(matches.length > 0, "no background row matches a coalition");
      return mean(matches.map(model));
    }),
  );
}

/** SHP-trees, step 1: each leaf's value, and the interval of each feature on its path. */
function* leavesOf(tree) {
  const pending = [{ node: 0, intervals: [] }];
  while (pending.length > 0) {
    const { node, intervals } = pending.pop();
    if (isLeaf(tree, node)) {
      yield { value: tree.value[node], intervals };
      continue;
    }
    const [feature, threshold] = [tree.feature[node], tree.threshold[node]];
    const others = intervals.filter((interval) => interval.feature !== feature);
    const { low = -Infinity, high = Infinity } =
      intervals.find((interval) => interval.feature === feature) ?? {};
    const left = { feature, low, high: Math.min(high, threshold) };
    const right = { feature, low: Math.max(low, threshold), high };
    pending.push({ node: tree.left[node], intervals: [...others, left] });
    pending.push({ node: tree.right[node], intervals: [...others, right] });
  }
}

const outside = (x, { feature, low, high }) => x[feature] <= low || x[feature] > high;

/** SHP-trees, steps 2 to 4: adds what one leaf gives to x against one background row z. */
function addLeaf(values, { value, intervals }, x, z) {
  if (intervals.some((interval) => outside(x, interval) && outside(z, interval))) return;
  const A = intervals.filter((interval) => outside(z, interval));
  const B = intervals.filter((interval) => outside(x, interval));
  const amount = value * inverseBinomial(A.length, B.length);
  for (const { feature } of A) values[feature] += amount / A.length;
  for (const { feature } of B) values[feature] -= amount / B.length;
}

export function tree_shapley_values({ model, X, background }) {
  ensure(!model.polynomial, "model must be a tree, a forest or a booster");
  readPredictor(model, X, background);
  const trees = model.forest ?? model.booster?.trees ?? [model.tree];
  const totals = X.map((x) => filled(x.length, 0));
  for (const tree of trees) {
    for (const leaf of leavesOf(tree)) {
      X.forEach((x, row) => background.forEach((z) => addLeaf(totals[row], leaf, x, z)));
    }
  }
  const divisor = background.length * (model.forest ? trees.length : 1);
  return totals.map((values) => values.map((total) => total / divisor));
}
