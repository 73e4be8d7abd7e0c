# Timed fits for speed_of_penalties.py: Rscript speed_of_penalties.R smooths|path|tuned DATA.
# Prints JSON: the median seconds, and the smooths' edf or the last penalty's slopes.

arguments <- commandArgs(TRUE)
data <- read.csv(arguments[2])

if (arguments[1] == "smooths") {
  suppressMessages(library(mgcv))
  formula <- y ~ s(a, bs = "cr") + s(b, bs = "cr") + s(c, bs = "cr")
  work <- function() gam(formula, family = ocat(R = 5), data = data, method = "REML")
  answer <- function(fit) summary(fit)$edf
} else {
  suppressMessages(library(glmnet))
  x <- as.matrix(data[names(data) != "y"])
  y <- data$y > 3
  penalties <- as.numeric(strsplit(arguments[3], ",")[[1]]) / nrow(x)
  fitter <- if (arguments[1] == "path") glmnet else cv.glmnet
  work <- function() fitter(x, y, family = "binomial", lambda = penalties)
  answer <- function(fit) as.numeric(coef(fit, s = min(penalties)))[-1]
}

fit <- work()
seconds <- replicate(if (nrow(data) > 10000) 1 else 5, system.time(work())[["elapsed"]])
cat(sprintf("[%g, [%s]]", median(seconds), paste(answer(fit), collapse = ",")))
