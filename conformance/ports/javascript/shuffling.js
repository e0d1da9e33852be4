// What permutation importance and importance by date have in common.

import { checkDates, checkList, checkMatrix, checkVector, ensure, indexBelow } from "./input.js";
import { readModel } from "./models.js";
import { mean, range } from "./numerics.js";

/** PRM-within-date */
function checkPermutations(permutations, dates) {
  const columns = dates.length;
  checkMatrix("permutations", permutations, { columns, rule: indexBelow(columns) });
  for (const sources of permutations) {
    ensure(new Set(sources).size === columns, "a permutation repeats a row");
    const keepsDate = (source, row) => dates[source] === dates[row];
    ensure(sources.every(keepsDate), "a permutation crosses a date");
  }
}

/**
 * PRM-importance and PRM-groups: scores the intact predictions, and those after each shuffle.
 * Returns {intact, shuffled}, where `shuffled` is (groups, repeats).
 */
export function scoreShuffles({ predict, X, y, groups, dates, permutations }, score) {
  checkMatrix("X", X);
  checkVector("y", y, { length: X.length });
  const nFeatures = X[0].length;
  const model = readModel(predict, nFeatures);
  groups ??= range(nFeatures).map((feature) => [feature]);
  checkList("groups", groups);
  for (const group of groups) checkVector("a group", group, { rule: indexBelow(nFeatures) });
  checkDates("dates", dates, X.length);
  checkPermutations(permutations, dates);

  function predictShuffled(group, sources) {
    return X.map((x, row) => {
      const mixed = [...x];
      for (const feature of group) mixed[feature] = X[sources[row]][feature];
      return model(mixed);
    });
  }
  return {
    intact: score(X.map(model)),
    shuffled: groups.map((group) =>
      permutations.map((sources) => score(predictShuffled(group, sources))),
    ),
  };
}

/** PRM-loss */
export const LOSSES = {
  mse: (y, predicted) => mean(y.map((target, row) => (target - predicted[row]) ** 2)),
  mae: (y, predicted) => mean(y.map((target, row) => Math.abs(target - predicted[row]))),
};
