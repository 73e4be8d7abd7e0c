# R's side of imputation_tests.py: Rscript imputation_tests.R METHOD FORMULA GIVEN RESULT M.
# It only completes the tables, so that every method is pooled alike. mice keeps its
# defaults. jomo is told the model, as far as it can take it.

arguments <- commandArgs(TRUE)
method <- arguments[1]
model <- as.formula(gsub("factor\\((\\w+)\\)", "\\1", arguments[2]))
given <- read.csv(arguments[3], na.strings = "")
m <- as.integer(arguments[5])

by_mice <- function(data) {
  data$y <- ordered(data$y)
  if (is.character(data$g)) data$g <- factor(data$g)
  mice::complete(mice::mice(data, m, printFlag = FALSE), "all")
}

by_jomo <- function(data) {
  data$y <- factor(data$y + 1)
  if ("g" %in% names(data)) data$g <- factor(data$g)
  settings <- list(model, data, nburn = 300, nbetween = 100, nimp = m, output = 0)
  is_mixed <- "|" %in% all.names(model)
  if (is_mixed) settings$level <- ifelse(names(data) == "x", 2, 1)
  long <- do.call(if (is_mixed) jomo::jomo.clmm else jomo::jomo.polr, settings)
  lapply(seq_len(m), function(number) {
    table <- data
    for (name in names(data)[colSums(is.na(data)) > 0]) {
      table[[name]] <- long[long$Imputation == number, name]
    }
    table$y <- as.integer(table$y) - 1
    table
  })
}

one <- function(rows) {
  seed <- rows$seed[1]
  set.seed(seed)
  impute <- if (method == "mice") by_mice else by_jomo
  capture.output(tables <- suppressWarnings(impute(rows[names(rows) != "seed"])))
  do.call(rbind, Map(cbind, tables, seed = seed, number = seq_len(m)))
}

completed <- do.call(rbind, lapply(split(given, given$seed), one))
write.csv(completed, arguments[4], row.names = FALSE, na = "")
