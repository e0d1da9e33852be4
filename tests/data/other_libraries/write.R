# Usage: Rscript write.R ranger.R FOLDER ROWS TREES SEED. Needs grf, randomForest and jsonlite.
# Writes a bundle for each kind of forest. The files here have 40 rows, 3 trees and seed 1.
arguments <- commandArgs(trailingOnly = TRUE)
source(arguments[1]) # for full_digits
n <- as.integer(arguments[3])
n_trees <- as.integer(arguments[4])
set.seed(as.integer(arguments[5]))
x <- matrix(round(rnorm(3 * n), 2), n)
y <- round(2 * x[, 1] + rnorm(n), 2)

save_bundle <- function(name, package, x, ...) {
  bundle <- list(
    format = "qrf-bundle", version = 1, kind = "forest", library = paste(package, packageVersion(package)),
    X = full_digits(x), y = full_digits(y), ...
  )
  text <- jsonlite::toJSON(bundle, auto_unbox = TRUE, json_verbatim = TRUE, digits = NA)
  writeLines(text, file.path(arguments[2], paste0(name, ".json")))
}

fit <- randomForest::randomForest(x, y, ntree = n_trees, mtry = 2, keep.inbag = TRUE)
save_bundle(
  "randomForest", "randomForest", x,
  conventions = list(leaf_floor = "copies", zero_gain = "stops"),
  settings = list(n_trees = n_trees, max_features = 2, min_samples_split = 6, bag_size = n),
  bags = unname(t(fit$inbag)),
  trees = lapply(seq_len(n_trees), function(index) {
    nodes <- unname(randomForest::getTree(fit, index))
    list(
      feature = nodes[, 3] - 1, threshold = full_digits(nodes[, 4]),
      left = nodes[, 1] - 1, right = nodes[, 2] - 1, value = full_digits(nodes[, 6])
    )
  }),
  answers = list(predictions = full_digits(predict(fit, x)), out_of_bag_predictions = full_digits(fit$predicted))
)

# alpha = 0 drops a leaf floor that shrinks with the node, and empty leaves are kept.
# grf draws a random number of features, at least one.
save_grf <- function(name, grower, x, honesty, answers, ...) {
  fit <- grower(
    x, y, num.trees = n_trees, alpha = 0, min.node.size = 2, honesty = honesty,
    honesty.prune.leaves = FALSE, num.threads = 1, ...
  )
  counts <- function(lists) t(sapply(lists, function(rows) tabulate(unlist(rows) + 1, n)))
  drawn <- counts(fit$`_drawn_samples`)
  filling <- counts(fit$`_leaf_samples`)
  save_bundle(
    name, "grf", x,
    conventions = list(
      threshold = "lower", zero_gain = "stops", mean = "members", members = if (honesty) "leaf_bag" else "in_bag"
    ),
    settings = list(n_trees = n_trees, max_features = 1, min_samples_split = 3, replace = FALSE),
    bags = if (honesty) drawn - filling else drawn, leaf_bags = if (honesty) filling,
    trees = lapply(seq_len(n_trees), function(index) {
      children <- fit$`_child_nodes`[[index]]
      rows <- fit$`_leaf_samples`[[index]]
      at_cuts <- function(values) ifelse(children[[1]] == 0, -1, values)
      cuts <- fit$`_split_values`[[index]] # NaN parts missing values from all others
      list(
        feature = at_cuts(fit$`_split_vars`[[index]]), threshold = full_digits(ifelse(is.na(cuts), -1e308, cuts)),
        left = at_cuts(children[[1]]), right = at_cuts(children[[2]]),
        missing_left = fit$`_send_missing_left`[[index]],
        value = full_digits(sapply(rows, function(own) if (length(own)) mean(y[own + 1]) else 0)),
        members = list(node = rep(seq_along(rows) - 1, lengths(rows)), row = unlist(rows))
      )
    }),
    answers = lapply(answers(fit, x), full_digits)
  )
}

means <- function(fit, x) {
  list(predictions = predict(fit, x)$predictions, out_of_bag_predictions = predict(fit)$predictions)
}
quantiles <- function(fit, x) {
  levels <- c(0.1, 0.5, 0.9)
  list(levels = levels, quantiles = predict(fit, x, quantiles = levels)$predictions)
}
save_grf("grf-honest", grf::regression_forest, x, TRUE, means, ci.group.size = 1)
save_grf("grf-missing", grf::regression_forest, replace(x, runif(3 * n) < 0.15, NA), FALSE, means, ci.group.size = 1)
save_grf("grf-quantiles", grf::quantile_forest, x, TRUE, quantiles, regression.splitting = TRUE)
