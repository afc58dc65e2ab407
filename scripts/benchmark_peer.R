# benchmark_peer.py for glmnet 5: Rscript benchmark_peer.R
suppressPackageStartupMessages(library(glmnet))

read_job <- function(folder, loss) {
  numbers <- function(name) readBin(file.path(folder, name), numeric(), n = file.size(file.path(folder, name)) %/% 8)
  shape <- numbers("shape")
  by_rows <- function(name) t(matrix(numbers(name), ncol = shape[1]))
  X <- if (file.exists(file.path(folder, "X"))) by_rows("X") else
    sparseMatrix(i = numbers("indices"), p = numbers("indptr"), x = numbers("data"), dims = shape, index1 = FALSE)
  y <- drop(by_rows("y"))
  if (loss == "cox") y <- survival::Surv(y[, 1], y[, 2])
  list(folder = folder, X = X, y = y, lams = numbers("lams"))
}

solve_job <- function(job, loss, tol, folds, count) {
  X <- job$X
  call <- function(method, ...) method(
    X, job$y, family = if (loss == "gamma") Gamma(link = "log") else loss, lambda = job$lams[1:count],
    standardize = FALSE, type.gaussian = if (ncol(X) < nrow(X)) "covariance" else "naive", cox.ties = "efron",
    control = list(thresh = tol, epsnr = min(1e-6, tol), maxit = 1e7, fdev = 0, devmax = 1), ...
  )
  if (folds == 0) call(glmnet) else call(cv.glmnet, foldid = (seq_len(nrow(X)) - 1) %% folds + 1)$glmnet.fit
}

# Outputs vary fastest, then the intercept and coefficients, then strengths.
flattened <- function(fit, loss) {
  found <- coef(fit)
  if (loss == "cox") found <- rbind(0, found)
  if (!is.list(found)) found <- list(found)
  as.numeric(t(sapply(found, function(output) as.numeric(as.matrix(output)))))
}

input <- file("stdin", "r")
job <- list(folder = "")
while (length(line <- readLines(input, 1))) {
  given <- strsplit(line, "\t")[[1]]
  if (job$folder != given[7]) job <- read_job(given[7], given[1])
  limit <- as.numeric(given[6])
  began <- Sys.time()
  elapsed <- function() as.numeric(difftime(Sys.time(), began, units = "secs"))
  fit <- tryCatch({
    setTimeLimit(elapsed = limit)
    suppressWarnings(solve_job(job, given[1], as.numeric(given[3]), as.integer(given[4]), as.integer(given[5])))
  }, error = function(cause) if (elapsed() < limit) stop(cause), finally = setTimeLimit())
  seconds <- if (is.null(fit)) Inf else elapsed()
  if (!is.null(fit)) writeBin(flattened(fit, given[1]), file.path(job$folder, "answer"))
  cat(seconds, "\n")
  flush(stdout())
}
