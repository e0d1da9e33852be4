// Trees, forests, boosters and polynomials: how each is checked, and what it predicts.

import { checkList, checkVector, ensure, finite, indexBelow } from "./input.js";
import { mean, sum } from "./numerics.js";

export const isLeaf = (tree, node) => tree.feature[node] === -1;

/** CART-structure */
export function checkTree(tree, nFeatures) {
  const length = tree.feature?.length;
  for (const field of ["feature", "threshold", "left", "right", "value"]) {
    checkVector(`a tree's ${field}`, tree[field], { length });
  }
  const reached = new Set([0]); // Iteration also visits the nodes added on the way.
  for (const node of reached) {
    const children = [tree.left[node], tree.right[node]];
    if (isLeaf(tree, node)) {
      ensure(children.every((child) => child === -1), `leaf ${node} has a child`);
      continue;
    }
    ensure(indexBelow(nFeatures)(tree.feature[node]), `node ${node} reads a feature that X lacks`);
    for (const child of children) {
      ensure(indexBelow(length)(child) && !reached.has(child), `node ${node} has a bad child`);
      reached.add(child);
    }
  }
  ensure(reached.size === length, "a node cannot be reached from the root");
}

export function checkTrees(trees, nFeatures) {
  checkList("trees", trees);
  for (const tree of trees) checkTree(tree, nFeatures);
}

export function checkBooster({ base, trees }, nFeatures) {
  ensure(finite(base), "base must be finite");
  checkTrees(trees, nFeatures);
}

/** CART-routing */
export function leafOf(tree, x) {
  let node = 0;
  while (!isLeaf(tree, node)) {
    node = x[tree.feature[node]] <= tree.threshold[node] ? tree.left[node] : tree.right[node];
  }
  return node;
}

/** CART-prediction */
export const treeValue = (tree, x) => tree.value[leafOf(tree, x)];

/** Checks a model, and returns a function from one row to its prediction. */
export function readModel({ tree, forest, booster, polynomial }, nFeatures) {
  if (tree) {
    checkTree(tree, nFeatures);
    return (x) => treeValue(tree, x);
  }
  if (forest) {
    checkTrees(forest, nFeatures);
    return (x) => mean(forest.map((member) => treeValue(member, x)));
  }
  if (booster) {
    checkBooster(booster, nFeatures);
    return (x) => booster.base + sum(booster.trees.map((member) => treeValue(member, x)));
  }
  for (const { coefficient, features } of polynomial) {
    ensure(finite(coefficient), "a coefficient must be finite");
    ensure(features.every(indexBelow(nFeatures)), "a term reads a feature that X lacks");
  }
  const termValue = ({ coefficient, features }, x) =>
    features.reduce((product, feature) => product * x[feature], coefficient);
  return (x) => sum(polynomial.map((term) => termValue(term, x)));
}
