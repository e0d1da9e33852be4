# Usage: Rscript ranger_models.R ranger.R FOLDER. Writes a bundle for each setting and data set.
arguments <- commandArgs(trailingOnly = TRUE)
source(arguments[1])
library(ranger)
set.seed(0)

sets <- list(
  mtcars = mtcars, swiss = swiss, trees = trees, quakes = quakes[1:300, c(4, 1:3, 5)],
  air = na.omit(airquality), cars = cars[2:1]
)
for (name in names(sets)) {
  x <- sets[[name]][-1]
  y <- sets[[name]][[1]]
  weights <- runif(length(y), 0.2, 3)
  depth <- 3
  fits <- list(
    default = ranger(x = x, y = y, num.trees = 10, keep.inbag = TRUE, importance = "impurity"),
    quantiles = ranger(x = x, y = y, num.trees = 90, keep.inbag = TRUE, quantreg = TRUE),
    full = ranger(x = x, y = y, num.trees = 5, keep.inbag = TRUE, min.node.size = 1, mtry = ncol(x)),
    shallow = ranger(x = x, y = y, num.trees = 1, keep.inbag = TRUE, max.depth = depth),
    subsample = ranger(x = x, y = y, num.trees = 5, keep.inbag = TRUE, replace = FALSE, sample.fraction = 0.7),
    weighted = ranger(x = x, y = y, num.trees = 5, keep.inbag = TRUE, case.weights = weights),
    random = ranger(x = x, y = y, num.trees = 5, keep.inbag = TRUE, splitrule = "extratrees"),
    formula = ranger(y ~ ., cbind(x, y = y), num.trees = 5, keep.inbag = TRUE, oob.error = FALSE)
  )
  if ("min.bucket" %in% names(formals(ranger))) {
    fits$bucket <- ranger(x = x, y = y, num.trees = 5, keep.inbag = TRUE, min.bucket = 4)
  }
  for (setting in names(fits)) {
    path <- file.path(arguments[2], paste0(name, "-", setting, ".json"))
    write_bundle(fits[[setting]], x, y, path, case.weights = if (setting == "weighted") weights)
  }
}
