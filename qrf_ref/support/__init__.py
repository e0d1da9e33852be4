"""What serves `reference`, which holds the mathematics. Nothing here changes a rule.

Arguments    checked (for each function), inputs (for each kind of value), frames, predictors
Arithmetic   arithmetic (careful sums), arrays (many short lists at once)
Trees        table (sorted columns), scanning (one node), growing (many), routing, drawing
Quantiles    filling (the leaves' rows), members (sums over them), blocks, weights (the search)
Shapley      coalitions
"""
