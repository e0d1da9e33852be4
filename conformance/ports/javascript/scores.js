// spec/scores.md

import {
  checkDates, checkInteger, checkList, checkMatrix, checkVector, checkWeights, ensure,
  finiteOrMissing, readLevels,
} from "./input.js";
import {
  SLACK, allEqual, argsort, column, filled, greatest, least, mean, pick, range, rescaled,
  rowsByDate, runningSums, shares, spearman, sum, unitOf,
} from "./numerics.js";

const pinball = (error, level) => (error > 0 ? level * error : (level - 1) * error);

/** The rows at which none of the lists is NaN. */
const complete = (rows, ...lists) =>
  rows.filter((row) => lists.every((list) => !Number.isNaN(list[row])));

/** Checks a forecast of quantiles, and returns it as (rows, levels) with its levels. */
function readForecast({ y, predicted, quantiles }) {
  checkVector("y", y);
  checkList("predicted", predicted);
  const levels = readLevels(quantiles);
  const table = Array.isArray(quantiles) ? predicted : predicted.map((value) => [value]);
  checkMatrix("predicted", table, { rows: y.length, columns: levels.length });
  return { y, table, levels };
}

/** Checks the bounds of an interval, and returns its widths. */
function readWidths(lower, upper, length) {
  checkVector("lower", lower, { length });
  checkVector("upper", upper, { length });
  ensure(lower.every((bound, row) => bound <= upper[row]), "lower exceeds upper");
  return upper.map((bound, row) => bound - lower[row]);
}

/** SCR-pinball */
export function pinball_loss(args) {
  const { y, table, levels } = readForecast(args);
  return mean(table.flatMap((line, row) => line.map((q, j) => pinball(y[row] - q, levels[j]))));
}

function crpsOfRow(target, values, weights) {
  checkVector("values", values);
  weights ??= filled(values.length, 1);
  checkWeights("weights", weights, values.length);
  const order = argsort(values);
  const stretches = shares(pick(weights, order));
  const ends = runningSums(stretches);
  const losses = order.map((j, i) => pinball(target - values[j], ends[i] - stretches[i] / 2));
  return 2 * sum(losses.map((loss, i) => stretches[i] * loss));
}

/** SCR-crps */
export function crps({ y, values, weights }) {
  checkVector("y", y);
  const [allValues, allWeights] = [values, weights].map((table) =>
    Array.isArray(table?.[0]) ? table : filled(y.length, table),
  );
  checkMatrix("values", allValues, { rows: y.length });
  checkList("weights", allWeights, y.length);
  return mean(y.map((target, row) => crpsOfRow(target, allValues[row], allWeights[row])));
}

/** SCR-calibration-curve */
export function calibration_curve(args) {
  const { y, table, levels } = readForecast(args);
  const observed = levels.map((_, j) => mean(table.map((line, row) => Number(y[row] <= line[j]))));
  const errors = levels.map((level, j) => Math.abs(observed[j] - level));
  return { observed, largest_error: greatest(errors) };
}

/** SCR-picp */
export function picp({ y, lower, upper }) {
  checkVector("y", y);
  readWidths(lower, upper, y.length);
  return mean(y.map((target, row) => Number(lower[row] <= target && target <= upper[row])));
}

/** SCR-pinaw */
export function pinaw({ y, lower, upper }) {
  checkVector("y", y);
  ensure(!allEqual(y), "y is constant");
  return mean(readWidths(lower, upper, y.length)) / (greatest(y) - least(y));
}

/** SCR-width-by-bin */
export function width_by_bin({ x, lower, upper, n_bins = 4 }) {
  checkVector("x", x);
  ensure(!allEqual(x), "x is constant");
  checkInteger("n_bins", n_bins, 1);
  const start = least(x);
  const span = greatest(x) - start;
  const bins = range(n_bins).map(() => []);
  readWidths(lower, upper, x.length).forEach((width, row) => {
    bins[Math.floor(((x[row] - start) / span) * n_bins * (1 - SLACK))].push(width);
  });
  return {
    edges: range(n_bins + 1).map((j) => start + (span * j) / n_bins),
    n_rows: column(bins, "length"),
    width: bins.map(mean),
  };
}

/** SCR-r2 */
export function out_of_sample_r2({ y, predicted, baseline }) {
  checkVector("y", y, { rule: finiteOrMissing });
  const baselines = Array.isArray(baseline) ? baseline : filled(y.length, baseline);
  checkVector("predicted", predicted, { length: y.length, rule: finiteOrMissing });
  checkVector("baseline", baselines, { length: y.length, rule: finiteOrMissing });
  const rows = complete(range(y.length), y, predicted, baselines);
  const errorsOf = (forecast) => rows.map((row) => y[row] - forecast[row]);
  ensure(errorsOf(baselines).some((error) => error !== 0), "baseline errs in no complete row");
  const unit = unitOf(errorsOf(baselines));
  const squaredError = (forecast) => sum(errorsOf(forecast).map((error) => (error / unit) ** 2));
  return 1 - squaredError(predicted) / squaredError(baselines);
}

/** SCR-rank-ic */
export function rank_ic({ y, predicted, dates }) {
  checkVector("y", y, { rule: finiteOrMissing });
  checkVector("predicted", predicted, { length: y.length, rule: finiteOrMissing });
  checkDates("dates", dates, y.length);
  return rowsByDate(dates)
    .map((rows) => complete(rows, y, predicted))
    .map((rows) => spearman(pick(y, rows), pick(predicted, rows)));
}

/** SCR-paired-ic */
export function paired_ic({ first, second }) {
  const rule = (ic) => finiteOrMissing(ic) && !(Math.abs(ic) > 1);
  checkVector("first", first, { rule });
  checkVector("second", second, { length: first.length, rule });
  const shared = complete(range(first.length), first, second);
  const [a, b] = [first, second].map((series) => mean(pick(series, shared)));
  return { first: a, second: b, difference: a - b, n_dates: shared.length };
}

/** SCR-newey-west */
export function newey_west_t({ series, lags = 4 }) {
  checkVector("series", series, { rule: finiteOrMissing });
  checkInteger("lags", lags, 0);
  ensure(lags < series.length, "lags must be less than the length of the series");
  const present = complete(range(series.length), series);
  if (allEqual(pick(series, present))) return NaN;

  const values = rescaled(pick(series, present));
  const centre = mean(values);
  const d = filled(series.length, 0);
  present.forEach((t, i) => (d[t] = values[i] - centre));
  const products = (lag) => sum(d.slice(lag).map((later, t) => later * d[t]));
  let variance = products(0);
  for (let lag = 1; lag <= lags; lag++) variance += 2 * (1 - lag / (lags + 1)) * products(lag);
  return sum(values) / Math.sqrt(variance);
}
