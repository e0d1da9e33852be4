# Write a ranger regression forest as a bundle for `qrf-ref audit`.
#
#   source("ranger.R")
#   fit <- ranger::ranger(x = x, y = y, keep.inbag = TRUE, quantreg = TRUE)
#   write_bundle(fit, x, y, "bundle.json")
#
# Pass on case.weights if you gave them to ranger.

# jsonlite keeps 15 digits at most, and a threshold needs 17.
full_digits <- function(values) {
  spell <- function(row) {
    paste0("[", paste(ifelse(is.finite(row), sprintf("%.17g", as.double(row)), "null"), collapse = ","), "]")
  }
  if (!is.matrix(values)) return(structure(spell(values), class = "json"))
  structure(paste0("[", paste(apply(values, 1, spell), collapse = ","), "]"), class = "json")
}

ranger_tree <- function(fit, index) {
  children <- fit$forest$child.nodeIDs[[index]]
  leaf <- children[[1]] == 0
  values <- full_digits(fit$forest$split.values[[index]])  # thresholds of cuts and values of leaves
  tree <- list(
    feature = ifelse(leaf, -1, fit$forest$split.varIDs[[index]]), threshold = values,
    left = ifelse(leaf, -1, children[[1]]), right = ifelse(leaf, -1, children[[2]]), value = values
  )
  if (!is.null(fit$random.node.values)) {
    drawn <- fit$random.node.values[, index]
    tree$members <- list(node = which(!is.na(drawn)) - 1, value = full_digits(drawn[!is.na(drawn)]))
  }
  tree
}

# Training rows with one feature moved onto, and just beside, thresholds of the first tree.
threshold_probes <- function(fit, x) {
  cuts <- head(which(fit$forest$child.nodeIDs[[1]][[1]] > 0), 10)
  do.call(rbind, lapply(cuts, function(node) {
    steps <- fit$forest$split.values[[1]][node] * (1 + c(0, -2^-52, 2^-52, -2^-23, 2^-23))
    rows <- x[rep(head(seq_len(nrow(x)), 10), each = length(steps)), , drop = FALSE]
    rows[, fit$forest$split.varIDs[[1]][node] + 1] <- steps
    rows
  }))
}

# Stage -> reason, for the arguments of the call that the specification does not cover.
uncovered_stages <- function(fit) {
  search <- c("best cuts", "stopping")
  spoils <- list(
    inbag = "bags", split.select.weights = search, always.split.variables = search,
    regularization.factor = c(search, "importance"), holdout = "out-of-bag means"
  )
  reasons <- list()
  for (argument in intersect(names(spoils), names(fit$call))) {
    reasons[spoils[[argument]]] <- paste(argument, "was given")
  }
  if (!fit$splitrule %in% c("variance", "extratrees")) {
    reasons[c(search, "thresholds", "importance")] <- paste("the split rule is", fit$splitrule)
  }
  reasons
}

write_bundle <- function(fit, x, y, path, case.weights = NULL, levels = c(0.9, 0, 0.5, 0.05, 1)) {
  if (fit$treetype != "Regression") stop("fit must be a regression forest")
  if (is.null(fit$inbag.counts)) stop("fit must be grown with keep.inbag = TRUE")
  x <- as.matrix(x[, fit$forest$independent.variable.names, drop = FALSE])
  if (!is.numeric(x) || anyNA(x)) stop("x must hold numbers only, with none missing")
  if (nrow(x) != fit$num.samples) stop("x must hold the rows that the forest was grown on")
  caller <- parent.frame()  # ranger keeps some settings only in its call
  given <- function(name) if (is.null(fit[[name]])) eval(fit$call[[name]], caller) else fit[[name]]
  queries <- rbind(x, threshold_probes(fit, x))
  ask <- function(...) predict(fit, queries, ...)$predictions
  answers <- list(leaves = t(ask(type = "terminalNodes")), predictions = full_digits(ask()))
  if (length(fit$predictions)) answers$out_of_bag_predictions <- full_digits(fit$predictions)
  if (!is.null(fit$random.node.values)) {
    answers$levels <- full_digits(levels)
    answers$quantiles <- full_digits(ask(type = "quantiles", quantiles = levels))
  }
  gains <- fit$variable.importance
  if (fit$importance.mode == "impurity" && sum(gains) > 0) answers$importances <- full_digits(gains / sum(gains))
  fraction <- c(given("sample.fraction"), if (fit$replace) 1 else 0.632)[1]
  depth <- given("max.depth")
  bundle <- list(
    format = "qrf-bundle", version = 1, kind = "forest", profile = "ranger",
    library = paste("ranger", packageVersion("ranger")),
    conventions = if (fit$splitrule == "extratrees") list(threshold = "random"),
    settings = list(
      n_trees = fit$num.trees,
      max_depth = if (isTRUE(depth > 0)) depth, max_features = fit$mtry, max_members = 1,
      min_samples_split = fit$min.node.size + 1, min_samples_leaf = max(1, given("min.bucket")),
      bag_size = if (is.null(fit$call$holdout)) floor(fraction * nrow(x)), replace = fit$replace
    ),
    X = full_digits(x), y = full_digits(y), sample_weight = if (!is.null(case.weights)) full_digits(case.weights),
    bags = do.call(rbind, fit$inbag.counts),
    trees = lapply(seq_len(fit$num.trees), ranger_tree, fit = fit),
    queries = full_digits(queries), answers = answers, not_checked = uncovered_stages(fit)
  )
  writeLines(jsonlite::toJSON(bundle, auto_unbox = TRUE, json_verbatim = TRUE, digits = NA), path)
}
