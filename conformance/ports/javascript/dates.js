// spec/dates.md

import {
  checkDates, checkInteger, checkList, checkMatrix, checkVector, ensure, finiteOrMissing,
  indexBelow, nonNegative,
} from "./input.js";
import {
  SLACK, argsort, ascending, column, filled, least, mean, range, spearman,
} from "./numerics.js";
import { paired_ic, rank_ic } from "./scores.js";
import { LOSSES, scoreShuffles } from "./shuffling.js";

/** Checks the dates and the clock. Returns their number, and a function that makes a fold. */
function readCalendar({ dates, horizon, lag = 1, available_at }) {
  checkDates("dates", dates);
  ensure((horizon === undefined) !== (available_at === undefined), "give horizon or available_at");
  checkInteger("lag", lag, 0);
  if (available_at) {
    checkDates("available_at", available_at, dates.length);
    ensure(typeof available_at[0] === typeof dates[0], "available_at and dates differ in kind");
    ensure(dates.every((date, row) => date <= available_at[row]), "a label precedes its date");
  } else {
    checkInteger("horizon", horizon, 0);
  }

  const calendar = [...new Set(dates)].sort(ascending);
  const stepOf = new Map(calendar.map((date, step) => [date, step]));
  const steps = dates.map((date) => stepOf.get(date));
  const rows = range(dates.length);

  /** DAT-label-clock */
  function foldAt(opening, length) {
    const known = (row) =>
      available_at ? available_at[row] <= calendar[opening] : steps[row] + lag + horizon <= opening;
    const train = rows.filter((row) => steps[row] < opening && known(row));
    const test = rows.filter((row) => steps[row] >= opening && steps[row] < opening + length);
    ensure(train.length > 0, "a fold has no training row");
    return { train, test };
  }
  return { nDates: calendar.length, foldAt };
}

/** DAT-folds */
export function walk_forward_folds({ min_train_dates, test_dates, ...clock }) {
  const { nDates, foldAt } = readCalendar(clock);
  checkInteger("min_train_dates", min_train_dates, 1);
  checkInteger("test_dates", test_dates, 1);
  ensure(min_train_dates < nDates, "min_train_dates leaves no date to test on");
  const nFolds = Math.ceil((nDates - min_train_dates) / test_dates);
  return range(nFolds).map((f) => foldAt(min_train_dates + f * test_dates, test_dates));
}

/** DAT-inner-folds */
export function inner_folds({ validation_dates, n_folds = 2, ...clock }) {
  const { nDates, foldAt } = readCalendar(clock);
  checkInteger("validation_dates", validation_dates, 1);
  checkInteger("n_folds", n_folds, 1);
  const first = nDates - n_folds * validation_dates;
  ensure(first > 0, "the validation windows leave no date to train on");
  return range(n_folds).map((f) => foldAt(first + f * validation_dates, validation_dates));
}

/** DAT-missing */
export function drop_missing({ X, y, train, test }) {
  checkMatrix("X", X, { rule: finiteOrMissing });
  checkVector("y", y, { length: X.length, rule: finiteOrMissing });
  ensure([...train, ...test].every(indexBelow(X.length)), "a row index is out of range");
  const hasFeatures = (row) => !X[row].some(Number.isNaN);
  const keptTrain = train.filter((row) => hasFeatures(row) && !Number.isNaN(y[row]));
  const keptTest = test.filter(hasFeatures);
  return {
    train: keptTrain,
    test: keptTest,
    n_train_dropped: train.length - keptTrain.length,
    n_test_dropped: test.length - keptTest.length,
  };
}

/** DAT-choice */
export function least_mean_error({ errors }) {
  checkList("errors", errors);
  const points = errors.flatMap((table, setting) => {
    checkMatrix("a table of errors", table, { rows: errors[0].length, rule: nonNegative });
    return table[0].map((_, r) => ({ setting, rounds: r + 1, error: mean(column(table, r)) }));
  });
  const lowest = least(column(points, "error"));
  return points.find(({ error }) => error * (1 - SLACK) <= lowest);
}

/** DAT-importance */
export function importance_by_date(args) {
  const { y, dates } = args;
  const { intact, shuffled } = scoreShuffles(args, (predicted) => ({
    mse: LOSSES.mse(y, predicted),
    ics: rank_ic({ y, predicted, dates }),
  }));
  const rise = ({ mse }) => mse - intact.mse;
  const drop = ({ ics }) => paired_ic({ first: intact.ics, second: ics }).difference;
  return {
    mse_rise: shuffled.map((repeats) => mean(repeats.map(rise))),
    ic_drop: shuffled.map((repeats) => mean(repeats.map(drop))),
  };
}

/** DAT-top-k */
export function top_k({ importance, k }) {
  checkVector("importance", importance);
  checkInteger("k", k, 1);
  return argsort(importance.map((value) => -value)).slice(0, k);
}

/** DAT-rank-stability */
export function rank_stability({ importances, k = 10 }) {
  checkMatrix("importances", importances);
  ensure(importances.length >= 2, "importances must have at least two folds");
  const times = filled(importances[0].length, 0);
  for (const importance of importances) {
    for (const feature of top_k({ importance, k })) times[feature]++;
  }
  const correlation = importances.slice(1).map((next, f) => spearman(importances[f], next));
  return { correlation, times_in_top: times };
}
