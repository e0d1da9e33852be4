// spec/tuning.md

import {
  checkInteger, checkList, checkMatrix, checkVector, checkWeights, ensure, indexBelow, nonNegative,
  share,
} from "./input.js";
import { SLACK, argsort, ascending, pick, shares } from "./numerics.js";
import * as scores from "./scores.js";

/** TUN-coverage */
export function fold_coverage({ y, lower, upper, folds }) {
  checkVector("y", y);
  checkList("folds", folds);
  checkMatrix("lower", lower, { rows: folds.length, columns: y.length });
  checkMatrix("upper", upper, { rows: folds.length, columns: y.length });
  for (const { train, test } of folds) {
    checkVector("train", train, { rule: indexBelow(y.length) });
    checkVector("test", test, { rule: indexBelow(y.length) });
    const trained = new Set(train);
    ensure(!test.some((row) => trained.has(row)), "a row is on both sides of a fold");
  }
  const [test, train] = ["test", "train"].map((side) => ({
    y: folds.flatMap((fold) => pick(y, fold[side])),
    lower: folds.flatMap((fold, f) => pick(lower[f], fold[side])),
    upper: folds.flatMap((fold, f) => pick(upper[f], fold[side])),
  }));
  return {
    picp: scores.picp(test),
    pinaw: scores.pinaw(test),
    in_sample_picp: scores.picp(train),
    in_sample_pinaw: scores.pinaw(train),
  };
}

/** TUN-window */
export function narrowest_in_window({ picp, pinaw, coverage }) {
  checkVector("picp", picp, { rule: share });
  checkVector("pinaw", pinaw, { length: picp.length, rule: nonNegative });
  ensure(coverage > 0 && coverage < 1, "coverage must be strictly between 0 and 1");
  const inside = (setting) => {
    const excess = picp[setting] - coverage;
    return excess >= -0.02 - SLACK && excess <= 0.03 + SLACK;
  };
  return argsort(pinaw).find(inside) ?? null;
}

// Math.hypot neither overflows nor underflows.
const distance = (a, b) => a.reduce((length, value, j) => Math.hypot(length, value - b[j]), 0);

/** TUN-trim */
export function trim_weights({ weights, X_train, X, k }) {
  checkMatrix("X_train", X_train);
  checkMatrix("X", X, { columns: X_train[0].length });
  checkList("weights", weights, X.length);
  checkInteger("k", k, 1);
  return weights.map((line, query) => {
    checkWeights("a row of weights", line, X_train.length);
    const distances = X_train.map((x) => distance(x, X[query]));
    const nearest = distances.filter((_, row) => line[row] > 0).sort(ascending);
    const limit = nearest[k - 1] ?? Infinity;
    return shares(line.map((weight, row) => (distances[row] * (1 - SLACK) <= limit ? weight : 0)));
  });
}
