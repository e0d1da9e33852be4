// spec/calibration.md

import { checkMatrix, checkVector, ensure, share } from "./input.js";
import { SLACK, ascending } from "./numerics.js";

/** CAL-rank */
function rankOf(level, nRows) {
  const rank = level < 0.5
    ? Math.floor((level + SLACK) * (nRows + 1))
    : Math.ceil((level - SLACK) * (nRows + 1));
  ensure(rank >= 1 && rank <= nRows, `${nRows} rows are too few for the level ${level}`);
  return rank;
}

export function calibration_map({ y, predicted, grid, quantiles }) {
  checkVector("y", y);
  checkVector("grid", grid, { rule: share });
  checkVector("quantiles", quantiles, { rule: share });
  checkMatrix("predicted", predicted, { rows: y.length, columns: grid.length });
  ensure(grid.slice(1).every((level, j) => level > grid[j]), "grid must strictly ascend");
  for (const line of predicted) {
    ensure(line.slice(1).every((value, j) => value >= line[j]), "a row of predicted falls");
  }

  const reached = grid.map((_, j) => y.filter((target, row) => target <= predicted[row][j]).length);
  const last = grid.length - 1;
  const [firstErrors, lastErrors] = [0, last].map((j) =>
    y.map((target, row) => target - predicted[row][j]).sort(ascending),
  );

  // CAL-inverse-map and CAL-shift
  const answers = quantiles.map((level) => {
    const rank = rankOf(level, y.length);
    const j = reached.findIndex((targets) => targets >= rank);
    if (j === -1) return { level: grid[last], shift: lastErrors[rank - 1] };
    return { level: grid[j], shift: j === 0 ? firstErrors[rank - 1] : 0 };
  });
  return { levels: answers.map(({ level }) => level), shifts: answers.map(({ shift }) => shift) };
}
