"""Judge Shapley values of a fitted model, by the arithmetic of `qrf_ref.tree_shapley`."""
