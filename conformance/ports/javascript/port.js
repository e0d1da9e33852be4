// conformance/protocol.md: one JSON request a line in, one JSON reply a line out.

import { createInterface } from "node:readline";
import * as bagging from "./bagging.js";
import * as boosting from "./boosting.js";
import * as calibration from "./calibration.js";
import * as cart from "./cart.js";
import * as dates from "./dates.js";
import * as models from "./fit_model.js";
import { Refusal } from "./input.js";
import * as permutation from "./permutation.js";
import * as quantiles from "./quantiles.js";
import * as scores from "./scores.js";
import * as shapley from "./shapley.js";
import * as tuning from "./tuning.js";

// A chapter's file exports its operations and nothing else.
const operations = {
  ...cart, ...bagging, ...quantiles, ...boosting, ...permutation, ...shapley,
  ...scores, ...calibration, ...tuning, ...dates, ...models,
};

const NOT_FINITE = ["NaN", "Infinity", "-Infinity"];

/** Reads the numbers that travel as strings. A null argument is one that was not given. */
function decode(value) {
  if (value === null) return undefined;
  if (Array.isArray(value)) return value.map(decode);
  if (typeof value !== "object") return NOT_FINITE.includes(value) ? Number(value) : value;
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, decode(field)]));
}

function encode(_key, value) {
  return typeof value === "number" && !Number.isFinite(value) ? String(value) : value;
}

function answer({ id, op, args }) {
  try {
    return { id, result: operations[op](args) };
  } catch (error) {
    return error instanceof Refusal ? { id, error: error.message } : { id, crash: error.stack };
  }
}

const send = (message) => console.log(JSON.stringify(message, encode));

send({ protocol: 1, operations: Object.keys(operations) });
for await (const line of createInterface({ input: process.stdin })) {
  send(answer(decode(JSON.parse(line))));
}
