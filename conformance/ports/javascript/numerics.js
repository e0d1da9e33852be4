// spec/numerics.md, and the arithmetic on lists that every chapter uses.

import { checkInteger, ensure } from "./input.js";

export const SLACK = 1e-12;

export const filled = (length, value) => new Array(length).fill(value);
export const range = (length) => filled(length, 0).map((_, index) => index);
export const pick = (values, indices) => indices.map((index) => values[index]);
export const column = (matrix, index) => matrix.map((row) => row[index]);
export const ascending = (a, b) => (a < b ? -1 : a > b ? 1 : 0);

/** The indices that sort the numbers. Equal numbers keep their order. */
export const argsort = (values) => range(values.length).sort((i, j) => values[i] - values[j]);

export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const mean = (values) => sum(values) / values.length; // NaN for no values
export const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
export const greatest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
export const allEqual = (values) => values.every((value) => value === values[0]);
export const positiveRows = (weights) => range(weights.length).filter((row) => weights[row] > 0);

/** A Map from each key to the items that have it, in their order. */
export function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push(item);
  }
  return groups;
}

/** The row indices of each date, oldest date first. */
export function rowsByDate(dates) {
  const groups = groupBy(range(dates.length), (row) => dates[row]);
  return [...groups.keys()].sort(ascending).map((date) => groups.get(date));
}

/** NUM-scale: a power of two near the largest magnitude. Dividing by it does not round. */
export function unitOf(values) {
  const largest = values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  return largest === 0 ? 1 : 2 ** Math.min(Math.floor(Math.log2(largest)), 1023);
}

export function rescaled(values) {
  const unit = unitOf(values);
  return values.map((value) => value / unit);
}

/** Weights divided by their sum. */
export function shares(weights) {
  const scaled = rescaled(weights);
  const total = sum(scaled);
  return scaled.map((weight) => weight / total);
}

export function weightedMean(values, weights) {
  if (allEqual(values)) return values[0];
  return shares(weights).reduce((total, share, i) => total + share * values[i], 0);
}

/** NUM-running-sum */
export function runningSums(weights) {
  let total = 0;
  let lost = 0;
  return weights.map((weight) => {
    const next = total + weight;
    lost += weight - (next - total);
    total = next;
    return total + lost;
  });
}

/** NUM-counts: how many of `total` things a count or a fraction asks for. */
export function readCount(name, amount, total) {
  const fraction = amount?.fraction;
  if (fraction === undefined) {
    checkInteger(name, amount?.count, 1);
    return amount.count;
  }
  ensure(fraction > 0 && fraction <= 1, `${name} must be a fraction in (0, 1]`);
  return Math.max(1, Math.floor(fraction * total * (1 + SLACK)));
}

/** Ranks less their mean. Equal values share the mean of their ranks. */
function centredRanks(values) {
  const first = new Map();
  const last = new Map();
  [...values].sort(ascending).forEach((value, rank) => {
    if (!first.has(value)) first.set(value, rank);
    last.set(value, rank);
  });
  return values.map((value) => (first.get(value) + last.get(value) - (values.length - 1)) / 2);
}

/** The correlation of ranks. It is 0 / 0, so NaN, if either list has no two different values. */
export function spearman(first, second) {
  const dot = (u, v) => sum(u.map((value, i) => value * v[i]));
  const [a, b] = [first, second].map(centredRanks);
  const correlation = dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
  return Math.max(-1, Math.min(1, correlation));
}
