# Rscript mgcv.R FOLDER CALL WHAT
# Evaluates CALL on each table d in FOLDER/train*.f64 (rows of doubles; a column g is a factor), and
# prints a line for it. WHAT is "fit" for the seconds and the error of the mean on test*.f64, "link"
# for that of the linear predictor without group effects, or "p" for
# the last smooth term's p-value.
suppressMessages(library(mgcv))
arguments <- as.list(setNames(commandArgs(TRUE), c("folder", "call", "what")))
columns <- readLines(file.path(arguments$folder, "columns"))

load_rows <- function(file) {
  values <- readBin(file, "double", file.size(file) / 8)
  d <- as.data.frame(matrix(values, ncol = length(columns), byrow = TRUE, dimnames = list(NULL, columns)))
  for (name in intersect(columns, c("g", "kind"))) d[[name]] <- factor(d[[name]])
  d
}
fit <- function(d) suppressWarnings(eval(parse(text = arguments$call)))

files <- sort(Sys.glob(file.path(arguments$folder, "train*.f64")))
if (length(files) == 1) invisible(try(fit(head(load_rows(files), 1000)), silent = TRUE))  # warm up
for (file in files) {
  train <- load_rows(file)
  seconds <- system.time(model <- fit(train))[["elapsed"]]
  if (arguments$what == "p") {
    cat(tail(summary(model)$s.pv, 1), "\n")
  } else {
    test <- load_rows(sub("train([0-9]+)", "test\\1", file))
    if (arguments$what == "link") {
      test$g <- train$g[1]
      predicted <- as.matrix(suppressWarnings(predict(model, test, exclude = "s(g)")))[, 1]
    } else {
      predicted <- predict(model, test, type = "response")
    }
    cat(seconds, mean((predicted - test$y)^2), "\n")
  }
}
