# One timed fit for speed.py: Rscript speed.R PEER DATA ROWS RUNS. Prints JSON.

arguments <- commandArgs(TRUE)
peer <- arguments[1]
values <- readBin(arguments[2], "double", file.size(arguments[2]) / 8)
data <- as.data.frame(matrix(values, as.integer(arguments[3])))
slopes <- head(names(data), -1)
names(data)[ncol(data)] <- "y"
data$y <- ordered(data$y)
formula <- reformulate(slopes, "y")
rm(values)

suppressMessages(library(if (peer == "clm") "ordinal" else "rms", character.only = TRUE))
fitted <- function() {
  fit <- if (peer == "clm") clm(formula, data = data) else orm(formula, data = data)
  c(coef(fit)[slopes], sqrt(diag(vcov(fit)))[slopes])
}
before <- sum(gc(reset = TRUE)[, 2])
seconds <- numeric()
while (length(seconds) < as.integer(arguments[4]) && sum(seconds) < 5) {
  start <- Sys.time()
  answer <- fitted()
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
megabytes <- 1.048576 * (sum(gc()[, 6]) - before)
cat(sprintf("[%g, %g, [%s]]", median(seconds), megabytes, paste(format(answer, digits = 15), collapse = ",")))
