# Rewrites more_formulas.json: skip patterns and everyday functions, on cases/formulas.csv.
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
d <- read.csv(file.path(here, "..", "cases", "formulas.csv"), na.strings = "")
for (name in c("b", "c", "w")) d[[name]] <- d[[name]] == "True"
d$f <- factor(d$f)
d$o <- ordered(d$o, c("low", "mid", "top"))
terms <- c(
  "ifelse(b, m, 0)", "ifelse(b, m, x) + z", "ifelse(w, log(abs(m) + 1), -1) * g",
  "ifelse(w, m > 0, FALSE)", "ifelse(m > 0, x, ifelse(b, z, NA))", "ifelse(is.na(n), 'none', n)",
  "ifelse(is.na(m), mean(m, na.rm = TRUE), m)", "I(x > median(m, na.rm = TRUE))",
  "ifelse(w, scale(m), 0)", "ifelse(x > 0, log(x), NA)", "ifelse(n == 'r', x, z)",
  "I(b | m > 0)", "I(b & m > 0)", "I(!(m > 0 | n == 'r'))", "xor(b, m > 0)",
  "I(n %in% c('r', NA))", "I(!m %in% c(0.5, 1))", "I(m %in% NA) + x", "I(w * m)", "w:m",
  "is.na(m) * x", "I(is.na(m) + is.na(n))", "is.na(log(x))", "x + offset(ifelse(w, m / 9, 0))",
  "pmin(m, x, 1, na.rm = TRUE)", "pmax(m, x, 0)", "addNA(cut(m, c(-Inf, 0, Inf)))",
  "factor(ifelse(k == 4, NA, k))", "factor(k, exclude = c(1, 2))", "factor(n, exclude = 'r') + x",
  "factor(n, levels = c('s', NA, 'r'), exclude = NULL)", "factor(n, levels = c('s', 'r', NA))",
  "relevel(addNA(n), 's')", "addNA(g)", "paste(n, h, sep = '_')", "paste0('k', k)",
  "interaction(n, h, b)", "interaction(k, b, drop = TRUE):x", "as.numeric(interaction(g, h))",
  "I(as.character(b) == 'TRUE')", "I(as.character(k / 2) == '1')", "as.character(n)",
  "as.logical(m)", "signif(x * 123, 2)", "signif(m)", "droplevels(o)",
  "C(factor(k), base = 3) * x", "findInterval(m, seq(-1, 1, 0.5))",
  "findInterval(k, c(2, 4), rightmost.closed = TRUE)", "findInterval(k, 2:3, left.open = TRUE)",
  "cut(x, seq(from = -4, to = 4, length.out = 4))", "I(k %in% seq(2))", "I(k %in% seq(4, 1, -2))",
  "cut(x, seq(-4, by = 3, length.out = 4))"
)
formulas <- c(paste("y ~", terms), "ifelse(k == 4, NA, y) ~ x", "ifelse(w, m > 0, b) ~ x")
cases <- lapply(formulas, function(text) {
  fit <- suppressWarnings(glm(as.formula(text), binomial, d))
  list(formula = text, nobs = nobs(fit), llf = as.numeric(logLik(fit)))
})
lines <- vapply(cases, jsonlite::toJSON, "", auto_unbox = TRUE, digits = 10)
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), file.path(here, "more_formulas.json"))
