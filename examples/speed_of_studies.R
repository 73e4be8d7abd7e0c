# One timed job for speed_of_studies.py: Rscript speed_of_studies.R TASK DATA (FORMULA | M).
# Prints JSON: seconds and, for a survey, the slopes and their standard errors.

arguments <- commandArgs(TRUE)
task <- arguments[1]
suppressMessages(library(if (task == "Imputing") "mice" else "survey", character.only = TRUE))
data <- read.csv(arguments[2], na.strings = "", stringsAsFactors = TRUE)
data$y <- ordered(data$y)
elapsed <- function() as.numeric(Sys.time() - start, units = "secs")
numbers <- function(x) paste(format(x, digits = 15), collapse = ",")

if (task == "Imputing") {
  data$o <- ordered(data$o)
  start <- Sys.time()
  tables <- complete(mice(data, as.integer(arguments[3]), maxit = 10, seed = 1, printFlag = FALSE), "all")
  cat(sprintf("[%g]", elapsed()))
} else {
  start <- Sys.time()
  design <- if (task == "Replicates") {
    svrepdesign(repweights = "rep[0-9]+", weights = ~weight, data = data, type = "bootstrap")
  } else {
    svydesign(~unit, strata = ~stratum, weights = ~weight, data = data)
  }
  fit <- svyolr(as.formula(arguments[3]), design)
  errors <- sqrt(diag(vcov(fit)))[1:10]
  cat(sprintf("[%g, [%s], [%s]]", elapsed(), numbers(coef(fit)[1:10]), numbers(errors)))
}
