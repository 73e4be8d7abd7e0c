# The peer of speed_of_transitions.py: Rscript speed_of_transitions.R DATA PATIENTS.
# Prints JSON: the seconds to fit, the seconds to follow the first patients in both arms, and
# their mean days at home under control.

arguments <- commandArgs(TRUE)
suppressMessages(library(rms))
data <- read.csv(arguments[1])
data$yprev <- factor(data$yprev)
first <- head(data[data$day == 1, ], as.integer(arguments[2]))
seconds <- function(work) system.time(work)[["elapsed"]]

fitting <- seconds({
  fit <- robcov(lrm(y ~ yprev + arm + age + day, data, x = TRUE, y = TRUE, opt_method = "LM"), data$id)
})
at_home <- function(row, arm) {
  patient <- data.frame(arm = arm, age = first$age[row], yprev = first$yprev[row])
  chances <- Hmisc::soprobMarkovOrdm(
    fit, patient, times = seq_len(max(data$day)), ylevels = 0:4, absorb = 4, tvarname = "day"
  )
  sum(chances[, 1])
}
following <- seconds(days <- outer(seq_len(nrow(first)), 0:1, Vectorize(at_home)))
cat(sprintf("[%g, %g, %.12g]", fitting, following, mean(days[, 1])))
