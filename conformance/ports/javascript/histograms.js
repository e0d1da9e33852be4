// spec/histograms.md and spec/missing.md: a small histogram booster. It knows nothing of
// the suite; fit_model.js is all that joins the two.

import { ascending, column, filled, pick, range, sum } from "./numerics.js";

/** HIST-bins: an edge in each gap between values, or in gaps at even steps of the weight. */
function edgesOf(values, weights, maxBins) {
  const weightOf = new Map();
  values.forEach((x, row) => {
    if (weights[row] > 0 && !Number.isNaN(x)) weightOf.set(x, (weightOf.get(x) ?? 0) + weights[row]);
  });
  const distinct = [...weightOf.keys()].sort(ascending);
  const total = sum([...weightOf.values()]);
  const edges = [];
  let reached = 0;
  distinct.slice(1).forEach((high, at) => {
    const low = distinct[at];
    reached += weightOf.get(low);
    const due = reached * maxBins >= (edges.length + 1) * total || high === distinct.at(-1);
    if (edges.length < maxBins - 1 && (due || distinct.length <= maxBins)) {
      const middle = low / 2 + high / 2;
      edges.push(middle < high ? middle : low);
    }
  });
  return edges;
}

/** Each row's bin, for each feature. Missing values have a last bin of their own. */
function binned(X, weights, maxBins) {
  return range(X[0].length).map((feature) => {
    const values = column(X, feature);
    const edges = edgesOf(values, weights, maxBins);
    const binOf = (x) => (x <= edges.at(-1) ? edges.findIndex((edge) => x <= edge) : edges.length);
    return { edges, bins: values.map((x) => (Number.isNaN(x) ? edges.length + 1 : binOf(x))) };
  });
}

const NOTHING = { count: 0, H: 0, G: 0 };
const plus = (a, b) => ({ count: a.count + b.count, H: a.H + b.H, G: a.G + b.G });

/** BST-gain, for sums of targets that were measured from `centre`. */
function gainOf(left, right, centre, lambda) {
  const [a, b, H] = [left.H + lambda, right.H + lambda, left.H + right.H];
  const gap = (left.G - lambda * centre) / a - (right.G - lambda * centre) / b;
  const G = left.G + right.G + H * centre;
  const penalty = lambda && (G * G * lambda) / ((H + lambda) * (H + 2 * lambda));
  return (a / (a + b)) * b * gap * gap - penalty;
}

/** HIST-cuts and MIS-cuts. Null if no legal cut has a gain of at least 0. */
function bestCut(columns, rows, targets, weights, { floor, lambda }) {
  const centre = targets[rows[0]];
  let best = null;
  for (const [feature, { edges, bins }] of columns.entries()) {
    const sums = filled(edges.length + 2, NOTHING);
    for (const row of rows) {
      const own = { count: 1, H: weights[row], G: weights[row] * (targets[row] - centre) };
      sums[bins[row]] = plus(sums[bins[row]], own);
    }
    const missing = sums.pop();
    const above = filled(sums.length, NOTHING);
    for (let bin = sums.length - 1; bin > 0; bin--) above[bin - 1] = plus(above[bin], sums[bin]);
    let below = NOTHING;
    sums.forEach((own, bin) => {
      below = plus(below, own);
      for (const missingLeft of below.count > 0 ? [false, true] : []) {
        const left = missingLeft ? plus(below, missing) : below;
        const right = missingLeft ? above[bin] : plus(above[bin], missing);
        if (Math.min(left.count, right.count) < floor) continue;
        const gain = gainOf(left, right, centre, lambda);
        if (best ? gain > best.gain : gain >= 0) best = { gain, feature, bin, missingLeft };
      }
    });
  }
  return best;
}

/** One tree, as linked nodes. Rows of weight zero take no part. */
function growTree(columns, targets, weights, rules) {
  function grow(rows, depth) {
    const varied = rows.some((row) => targets[row] !== targets[rows[0]]);
    const cut = varied && depth < rules.maxDepth && bestCut(columns, rows, targets, weights, rules);
    if (!cut) {
      const [first, H] = [targets[rows[0]], sum(pick(weights, rows))];
      const mean = first + sum(rows.map((row) => weights[row] * (targets[row] - first))) / H;
      return { value: rules.rate * mean * (H / (H + rules.lambda)) };
    }
    const { edges, bins } = columns[cut.feature];
    const goesLeft = (row) => (bins[row] > edges.length ? cut.missingLeft : bins[row] <= cut.bin);
    const left = grow(rows.filter(goesLeft), depth + 1);
    const right = grow(rows.filter((row) => !goesLeft(row)), depth + 1);
    return { ...cut, threshold: edges[cut.bin] ?? Infinity, left, right };
  }
  return grow(range(targets.length).filter((row) => weights[row] > 0), 0);
}

/** CART-routing and MIS-routing */
function valueOf(node, x) {
  while (node.left) {
    const value = x[node.feature];
    node = (Number.isNaN(value) ? node.missingLeft : value <= node.threshold) ? node.left : node.right;
  }
  return node.value;
}

/** spec/boosting.md, on histogram trees */
export function boost(X, y, weights, { rounds, maxBins, ...rules }) {
  const columns = binned(X, weights, maxBins);
  const base = growTree(columns, y, weights, { maxDepth: 0, rate: 1, lambda: 0 }).value;
  let fitted = filled(y.length, base);
  const trees = range(rounds).map(() => {
    const tree = growTree(columns, y.map((target, row) => target - fitted[row]), weights, rules);
    fitted = fitted.map((F, row) => F + valueOf(tree, X[row]));
    return tree;
  });
  const predict = (x) => trees.reduce((F, tree) => F + valueOf(tree, x), base);
  return { base, trees, edges: columns.map(({ edges }) => edges), predict };
}
