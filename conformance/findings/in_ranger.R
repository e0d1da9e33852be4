# Findings in ranger. Usage: Rscript in_ranger.R
library(ranger)
x <- data.frame(a = 1:4)
step <- c(0, 0, 1, 1)

say <- function(name, right, given) {
  cat(name, if (given == right) "fixed\n" else paste0("present: ", given, ", not ", right, "\n"))
}

first_cut <- function(y) {
  fit <- ranger(x = x, y = y, num.trees = 1, min.node.size = 1, replace = FALSE, sample.fraction = 1)
  fit$forest$split.values[[1]][1]
}

say("offset_targets", 2.5, first_cut(step + 1e9))
say("huge_targets", 2.5, first_cut(step * 1e200))

# The row of weight zero holds the only target above 1.
fit <- ranger(x = x, y = c(step[1:3], 99), case.weights = c(1, 1, 1, 0), quantreg = TRUE, seed = 1)
say("zero_weight_members", 1, predict(fit, x, type = "quantiles", quantiles = 1)$predictions[4])
