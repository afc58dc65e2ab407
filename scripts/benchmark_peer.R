# benchmark_peer.py for glmnet 5: Rscript benchmark_peer.R FOLDER FAMILY TOL FOLDS
suppressPackageStartupMessages(library(glmnet))
given <- commandArgs(trailingOnly = TRUE)
setwd(given[1])
numbers <- function(name) readBin(name, numeric(), n = file.size(name) %/% 8)
y <- numbers("y")
X <- t(matrix(numbers("X"), ncol = length(y)))
folds <- as.integer(given[4])
settings <- list(
  x = X, y = y, family = given[2], lambda = numbers("lams"), standardize = FALSE,
  type.gaussian = if (ncol(X) < nrow(X)) "covariance" else "naive",
  control = list(thresh = as.numeric(given[3]), maxit = 1e7, fdev = 0, devmax = 1)
)
times <- numeric()
repeat {
  began <- Sys.time()
  fit <- if (folds == 0) {
    with(settings, glmnet(x, y, family, lambda = lambda, standardize = standardize, type.gaussian = type.gaussian, control = control))
  } else {
    with(settings, cv.glmnet(x, y, family = family, lambda = lambda, standardize = standardize, type.gaussian = type.gaussian,
                             control = control, foldid = (seq_along(y) - 1) %% folds + 1))$glmnet.fit
  }
  times <- c(times, as.numeric(difftime(Sys.time(), began, units = "secs")))
  if (length(times) >= 6 || (length(times) >= 2 && sum(times[-1]) >= 1)) break
}
writeBin(c(times[1], min(times), as.numeric(as.matrix(coef(fit)))), "answer")
