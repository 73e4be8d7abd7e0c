# Rewrites effects.csv and effects.json: effects, splines and codings on a simulated sample.
suppressMessages({
  library(rms); library(ordinal); library(marginaleffects); library(emmeans)
})
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
set.seed(31)
n <- 400
d <- data.frame(
  sex = sample(c("f", "m"), n, TRUE), land = sample(c("a", "b", "c"), n, TRUE),
  dose = sample(c(0, 10, 25, 100), n, TRUE), age = round(runif(n, 2, 8), 1)
)
latent <- with(d, 0.5 * (sex == "m") * (1 + (land == "c")) + dose / 120 +
  (age - 5) / 3 * (1 + (land == "b")) + ((age - 5) / 3)^2)
d$y <- findInterval(latent + rlogis(n), c(-0.5, 0.6, 1.5, 2.6)) + 1
write.csv(d, file.path(here, "effects.csv"), row.names = FALSE, quote = FALSE)
d$rank <- ordered(d$y)
d$level <- factor(d$dose)
for (name in c("sex", "land")) d[[name]] <- factor(d[[name]])
exact <- clm.control(gradTol = 1e-11)
numbers <- function(estimate, error) list(estimate = estimate, std_error = error)
of_emmeans <- function(x) {
  s <- as.data.frame(summary(x, adjust = "none"))
  numbers(s[[attr(summary(x), "estName")]], s$SE)
}

m <- clm(rank ~ sex * land + level + age * land + I(age^2), data = d, control = exact)
cells <- function(mode) emmeans(m, ~ sex * land, mode = mode)
doses <- emmeans(m, ~level)
slopes <- emtrends(m, ~land, var = "age", delta.var = 1e-6)
by_emmeans <- list(
  latent = of_emmeans(emmeans(m, ~land)),
  crossed = of_emmeans(contrast(cells("latent"), interaction = "trt.vs.ctrl")),
  crossed_mean = of_emmeans(contrast(cells("mean.class"), interaction = "trt.vs.ctrl")),
  even_trends = of_emmeans(contrast(doses, "poly")),
  uneven_trends = of_emmeans(contrast(doses, "opoly", scores = c(0, 10, 25, 100))),
  slope_gaps = of_emmeans(contrast(slopes, "trt.vs.ctrl")),
  joint_p = pchisq(2 * test(contrast(cells("latent"), interaction = "trt.vs.ctrl"), joint = TRUE)$F.ratio, 2, lower.tail = FALSE)
)

# Each function takes the estimates by rank and land, and gives the numbers that are wanted.
by_land <- function(effects, reduce) {
  found <- effects(function(x) {
    cells <- tapply(x$estimate, list(x$group, x$land), identity)
    values <- reduce(cells)
    data.frame(term = seq_along(values), estimate = as.vector(values))
  })
  numbers(found$estimate, found$std.error)
}
everywhere <- datagrid(model = m, land = levels(d$land), grid_type = "counterfactual")
gaps <- function(h) avg_comparisons(m, variables = "sex", newdata = everywhere, by = "land", hypothesis = h)
ages <- function(h) avg_slopes(m, variables = "age", newdata = everywhere, by = "land", hypothesis = h)
against_first <- function(v) v[-1] - v[1]
by_marginaleffects <- list(
  crossed_rank = by_land(gaps, function(x) t(x[, -1] - x[, 1])),
  crossed_at_least = by_land(gaps, function(x) against_first(colSums(x[4:5, ]))),
  crossed_mean = by_land(gaps, function(x) against_first(1:5 %*% x)),
  slopes_at_least = by_land(ages, function(x) colSums(x[4:5, ])),
  slope_gaps_mean = by_land(ages, function(x) against_first(1:5 %*% x))
)

dd <- datadist(d)
options(datadist = "dd")
of_spline <- function(formula) {
  f <- orm(formula, data = d, eps = 1e-10)
  tests <- anova(f)
  own <- grep("^age", rownames(tests))[1]
  quartiles <- summary(f, sex = "f", est.all = FALSE, age = quantile(d$age, c(0.25, 0.75)))
  list(
    slopes = unname(coef(f)[-(1:4)]), contrast = numbers(quartiles[1, "Effect"], quartiles[1, "S.E."]),
    overall = tests[own, 1:2], nonlinear = tests[own + grep("Nonlinear", rownames(tests)[-(1:own)])[1], 1:2]
  )
}
columns <- list(
  plain = rnorm(300), few_rows = rnorm(40), whole = round(rnorm(300, 50, 9)),
  heap_below = c(rep(0, 90), rexp(210)), heaps = c(rep(0, 40), runif(220), rep(1, 40)),
  heap_and_few = c(rep(0, 10), rexp(70)), six_values = sample(6, 200, TRUE),
  counts = rpois(300, 3), mostly_tied = c(rep(5, 240), runif(60, 0, 10))
)
knots <- lapply(columns, function(x) {
  x <- round(x, 4)
  list(x = x, knots = lapply(3:7, function(k) suppressWarnings(rcspline.eval(x, nk = k, knots.only = TRUE))))
})

codings <- c(
  "C(level, contr.sdif)", "C(level, c(-3, 0, 1, 2))", "C(level, c(0, 1, 1, 5), 1)",
  "C(level, contr.poly, 2)", "C(level, contr.SAS)", "C(level, contr.treatment(4, base = 2))",
  "C(level, contr.sum(4))", "C(level, 'contr.helmert')",
  "C(level, cbind(Any = c(-3, 1, 1, 1), top = c(0, -1, -1, 2)))",
  "C(level, matrix(c(1, -1, 0, 0, 0, 1, -1, 0, 0, 0, 1, -1), ncol = 3))"
)
contr.sdif <- MASS::contr.sdif
coded <- lapply(codings, function(term) {
  f <- clm(as.formula(paste("rank ~", term)), data = d, control = exact)
  list(term = term, slopes = I(unname(f$beta)))
})

results <- list(
  emmeans = by_emmeans, marginaleffects = by_marginaleffects,
  splines = list(alone = of_spline(y ~ rcs(age, 4) + sex), crossed = of_spline(y ~ rcs(age, 4) * sex)),
  knots = knots, codings = coded
)
lines <- paste0('"', names(results), '": ', vapply(results, jsonlite::toJSON, "", auto_unbox = TRUE, digits = 11, null = "null"))
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), file.path(here, "effects.json"))
