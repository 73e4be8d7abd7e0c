# mice's side of imputation_tests.py: Rscript imputation_tests.R GIVEN RESULT M.
# It keeps mice's default methods and its five iterations.

arguments <- commandArgs(TRUE)
suppressMessages({library(mice); library(ordinal)})
options(contrasts = c("contr.treatment", "contr.treatment"))
given <- read.csv(arguments[1], na.strings = "")
m <- as.integer(arguments[3])

one <- function(rows) {
  data <- with(rows, data.frame(x, z, g = factor(g), o = ordered(o), y = ordered(y)))
  completed <- complete(mice(data, m, seed = rows$seed[1], printFlag = FALSE), "all")
  fits <- lapply(completed, function(table) clm(y ~ x + g + o + z, data = table))
  t(sapply(names(fits[[1]]$beta), function(name) {
    pooled <- pool.scalar(sapply(fits, function(f) coef(f)[name]),
                          sapply(fits, function(f) vcov(f)[name, name]),
                          n = nrow(data), k = length(coef(fits[[1]])))
    reach <- qt(0.975, pooled$df) * sqrt(pooled$t)
    c(estimate = pooled$qbar, conf_low = pooled$qbar - reach, conf_high = pooled$qbar + reach)
  }))
}

write.csv(do.call(rbind, lapply(split(given, given$seed), one)), arguments[2], row.names = FALSE)
