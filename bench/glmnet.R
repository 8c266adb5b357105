# Serves bench/glmnet.py: reads a logistic job from a folder, then obeys "run" and "save" on stdin.
suppressMessages(library(glmnet))
args <- commandArgs(trailingOnly = TRUE)
read <- function(name) {
  path <- file.path(args[1], name)
  if (file.exists(path)) readBin(path, "double", file.size(path) / 8)
}
cores <- as.integer(args[2])
shape <- read("shape")
X <- if (is.null(read("rows"))) matrix(read("X"), shape[1]) else
  Matrix::sparseMatrix(read("rows") + 1, read("columns") + 1, x = read("X"), dims = shape)
Y <- matrix(read("Y"), shape[1])
lams <- read("lams")
folds <- read("folds")
glmnet.control(fdev = 0, devmax = 1, thresh = as.numeric(args[3]), maxit = 1e7)

# cv.glmnet would keep λ/m, not λ, across folds. Fold -1 is all rows, which gives the refit.
path <- function(fold, k) {
  rows <- folds != fold
  fit <- glmnet(X[rows, ], Y[rows, k], "binomial", alpha = 0, lambda = lams / sum(rows),
                standardize = FALSE)
  theta <- rbind(fit$a0, as.matrix(fit$beta))
  z <- as.matrix(X[!rows, ] %*% theta[-1, ]) + rep(theta[1, ], each = sum(!rows))
  list(theta = theta, loss = colMeans(log1p(exp(z * (1 - 2 * Y[!rows, k])))))
}
tasks <- expand.grid(k = seq_len(ncol(Y)), fold = read("ids"))

input <- file("stdin", "r")
repeat {
  cat("ready\n")
  flush(stdout())
  command <- readLines(input, 1)
  if (!length(command)) break
  if (command == "run") paths <- parallel::mcmapply(path, tasks$fold, tasks$k, mc.cores = cores)
  else writeBin(unlist(paths["theta", ], use.names = FALSE), file.path(args[1], "theta"))
}
