# Rscript mgcv.R FOLDER FITTER FORMULA WHAT
# Fits each FOLDER/train*.f64 (rows of x1, ..., xp, y as doubles) and prints one line for it:
# for WHAT = "fit" the seconds and the error on test*.f64; for "p" the last smooth term's p-value.
suppressMessages(library(mgcv))
arguments <- as.list(setNames(commandArgs(TRUE), c("folder", "fitter", "formula", "what")))
columns <- readLines(file.path(arguments$folder, "columns"))
formula <- as.formula(arguments$formula)

load_rows <- function(file) {
  values <- readBin(file, "double", file.size(file) / 8)
  as.data.frame(matrix(values, ncol = length(columns), byrow = TRUE, dimnames = list(NULL, columns)))
}
fit <- function(rows) {
  if (arguments$fitter == "gam") gam(formula, data = rows, method = "REML")
  else bam(formula, data = rows, discrete = TRUE, nthreads = 2)
}

files <- sort(Sys.glob(file.path(arguments$folder, "train*.f64")))
if (length(files) == 1) invisible(fit(head(load_rows(files), 1000)))  # warm up before timing
for (file in files) {
  train <- load_rows(file)
  seconds <- system.time(model <- fit(train))[["elapsed"]]
  if (arguments$what == "p") {
    cat(tail(summary(model)$s.pv, 1), "\n")
  } else {
    test <- load_rows(sub("train([0-9]+)", "test\\1", file))
    cat(seconds, mean((predict(model, test) - test$y)^2), "\n")
  }
}
