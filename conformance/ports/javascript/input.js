// Checks of arguments (NUM-refusal). Each throws a Refusal that names the argument.

export class Refusal extends Error {}

export function ensure(condition, message) {
  if (!condition) throw new Refusal(message);
}

// Rules for one entry of an array.
export const finite = Number.isFinite;
export const finiteOrMissing = (value) => finite(value) || Number.isNaN(value);
export const nonNegative = (value) => finite(value) && value >= 0;
export const count = (value) => Number.isInteger(value) && value >= 0;
export const share = (value) => nonNegative(value) && value <= 1;
export const indexBelow = (size) => (value) => count(value) && value < size;

export function checkInteger(name, value, least) {
  ensure(Number.isInteger(value) && value >= least, `${name} must be an integer from ${least} up`);
}

export function checkOption(name, value, options) {
  ensure(options.includes(value), `${name} must be one of ${options.join(", ")}`);
}

export function checkList(name, list, length) {
  ensure(Array.isArray(list) && list.length > 0, `${name} must be a list, and not empty`);
  ensure(length === undefined || list.length === length, `${name} must have length ${length}`);
}

export function checkVector(name, vector, { length, rule = finite } = {}) {
  checkList(name, vector, length);
  const bad = vector.findIndex((value) => !rule(value));
  ensure(bad < 0, `${name} cannot hold ${vector[bad]}`);
}

export function checkMatrix(name, matrix, { rows, columns, rule } = {}) {
  checkList(name, matrix, rows);
  for (const row of matrix) {
    checkVector(`a row of ${name}`, row, { length: columns ?? matrix[0].length, rule });
  }
}

export function checkWeights(name, weights, length) {
  checkVector(name, weights, { length, rule: nonNegative });
  ensure(weights.some((weight) => weight > 0), `${name} must not be all zero`);
}

export function checkDates(name, dates, length) {
  const isText = (date) => typeof date === "string" && /^\d{4}-\d\d-\d\d$/.test(date);
  checkVector(name, dates, { length, rule: isText(dates?.[0]) ? isText : Number.isInteger });
}

/** Checks one level or a list of them, and returns a list. */
export function readLevels(quantiles) {
  const levels = Array.isArray(quantiles) ? quantiles : [quantiles];
  checkVector("quantiles", levels, { rule: share });
  return levels;
}

/** Checks a training set, and returns its weights. */
export function readTrainingWeights({ X, y, sample_weight }) {
  checkMatrix("X", X);
  checkVector("y", y, { length: X.length });
  const weights = sample_weight ?? y.map(() => 1);
  checkWeights("sample_weight", weights, X.length);
  return weights;
}
