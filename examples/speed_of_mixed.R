# One timed fit for speed_of_mixed.py: Rscript speed_of_mixed.R FORMULA DATA NODES USE_MATRIX.
# Prints JSON: seconds, the log-likelihood, the slopes, and their standard errors.

arguments <- commandArgs(TRUE)
suppressMessages(library(ordinal))
data <- read.csv(arguments[2], stringsAsFactors = TRUE)
data$y <- ordered(data$y)

start <- Sys.time()
fit <- clmm(as.formula(arguments[1]), data = data, nAGQ = as.integer(arguments[3]),
            control = clmm.control(useMatrix = as.logical(arguments[4])))
errors <- sqrt(diag(vcov(fit)))[names(fit$beta)]
seconds <- as.numeric(Sys.time() - start, units = "secs")

numbers <- function(x) paste(format(x, digits = 15), collapse = ",")
cat(sprintf("[%g, %s, [%s], [%s]]", seconds, numbers(fit$logLik), numbers(fit$beta), numbers(errors)))
