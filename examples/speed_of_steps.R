# Means and medians by orm, for speed_of_steps.py: Rscript speed_of_steps.R DATA FORMULA ROWS.
# Prints JSON: the seconds after the fit, then each estimate with its two limits.

arguments <- commandArgs(TRUE)
suppressMessages(library(rms))
data <- read.csv(arguments[1])
data$site <- factor(data$site)
fit <- orm(as.formula(arguments[2]), data = data, eps = 1e-10, y.precision = 14)
new <- data[seq_len(as.integer(arguments[3])), ]

start <- Sys.time()
x <- predict(fit, new, type = "x")
colnames(x) <- tail(names(coef(fit)), ncol(x))  # Quantile() matches them by name
latent <- predict(fit, new)
means <- Mean(fit)(latent, X = x, conf.int = 0.95)
medians <- Quantile(fit)(0.5, latent, X = x, conf.int = 0.95)
seconds <- as.numeric(Sys.time() - start, units = "secs")

with_limits <- function(estimates) {
  limits <- attr(estimates, "limits")
  rbind(as.vector(estimates), limits$lower, limits$upper)
}
numbers <- format(c(with_limits(means), with_limits(medians)), digits = 15)
cat(sprintf("[%g, [%s]]", seconds, paste(numbers, collapse = ",")))
