// spec/permutation.md

import { checkDates, checkInteger, checkOption, checkVector } from "./input.js";
import { filled, range, rowsByDate } from "./numerics.js";
import { generator, shuffled } from "./random.js";
import { LOSSES, scoreShuffles } from "./shuffling.js";

/** PRM-repeats and PRM-within-date */
export function draw_permutations({ n_rows, n_repeats, dates, seed = 0 }) {
  checkInteger("n_rows", n_rows, 1);
  checkInteger("n_repeats", n_repeats, 1);
  dates ??= filled(n_rows, 0);
  checkDates("dates", dates, n_rows);
  const draw = generator(seed);
  const blocks = rowsByDate(dates);
  return range(n_repeats).map(() => {
    const sources = range(n_rows);
    for (const rows of blocks) {
      shuffled(rows, draw).forEach((source, i) => (sources[rows[i]] = source));
    }
    return sources;
  });
}

export function permutation_importance({
  predict, X, y, groups, dates, permutations, random_state, n_repeats = 5, loss = "mse",
}) {
  checkVector("y", y);
  checkOption("loss", loss, Object.keys(LOSSES));
  dates ??= filled(y.length, 0);
  permutations ??= draw_permutations({ n_rows: y.length, n_repeats, dates, seed: random_state });
  const score = (predicted) => LOSSES[loss](y, predicted);
  const losses = scoreShuffles({ predict, X, y, groups, dates, permutations }, score);
  return {
    baseline: losses.intact,
    importances: losses.shuffled.map((repeats) => repeats.map((value) => value - losses.intact)),
  };
}
