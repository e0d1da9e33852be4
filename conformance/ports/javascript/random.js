// Math.random takes no seed, so this is the sfc32 generator, started from a hash of the seed.

import { createHash } from "node:crypto";
import { checkInteger } from "./input.js";

/** Returns a function that draws an integer from 0 to size - 1. */
export function generator(seed) {
  checkInteger("seed", seed, 0);
  const hash = createHash("sha256").update(String(seed)).digest();
  let [a, b, c, counter] = [0, 4, 8, 12].map((offset) => hash.readInt32LE(offset));
  return (size) => {
    const bits = (a + b + counter++) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + bits) | 0;
    return Math.floor(((bits >>> 0) / 2 ** 32) * size);
  };
}

/** A Fisher–Yates shuffle of a copy. */
export function shuffled(items, draw) {
  const result = [...items];
  for (let i = result.length - 1; i > 0; i--) {
    const j = draw(i + 1);
    [result[i], result[j]] = [result[j], result[i]];
  }
  return result;
}
