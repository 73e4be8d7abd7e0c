# Writes the values that the tests compare with. From the top of the repository:
#
#   Rscript tests/reference/make_reference.R
#
# Needs the R packages ordinal, MASS, carData, coin, numDeriv, jsonlite, rms, VGAM,
# car, sandwich and marginaleffects.

suppressMessages({
  library(ordinal)
  library(splines)
})
options(contrasts = c("contr.treatment", "contr.treatment"), warn = 1)
tight <- clm.control(gradTol = 1e-11, relTol = 1e-12, maxIter = 500, convergence = "silent")

save_json <- function(x, name) {
  jsonlite::write_json(x, file.path("tests/reference", name),
    digits = I(17), auto_unbox = TRUE, na = "null", dataframe = "columns"
  )
}

# Slopes, then thresholds, as ordstat orders them.
described <- function(fit) {
  errors <- sqrt(diag(vcov(fit)))
  slopes <- if (is.null(fit$beta)) numeric() else fit$beta[!is.na(fit$beta)]
  estimates <- c(slopes, fit$alpha)
  list(
    names = I(names(estimates)), params = I(unname(estimates)),
    bse = I(unname(errors[names(estimates)])), llf = as.numeric(logLik(fit)),
    aic = AIC(fit), nobs = nobs(fit)
  )
}

# clm truncates the Cauchy's outer thresholds, so this link is maximised directly.
cauchit <- function(formula, data) {
  x <- model.matrix(formula, data)[, -1, drop = FALSE]
  y <- as.integer(model.response(model.frame(formula, data)))
  k <- max(y)
  bounds <- function(p) {
    cuts <- c(-Inf, p[-seq_len(ncol(x))], Inf)
    eta <- drop(x %*% p[seq_len(ncol(x))])
    list(lower = cuts[y] - eta, upper = cuts[y + 1] - eta)
  }
  loglik <- function(p) with(bounds(p), sum(data$n * log(pcauchy(upper) - pcauchy(lower))))
  score <- function(p) with(bounds(p), {
    mass <- (pcauchy(upper) - pcauchy(lower)) / data$n
    up <- dcauchy(upper) / mass
    down <- dcauchy(lower) / mass
    c(-crossprod(x, up - down), tapply(up, y, sum)[-k] - tapply(down, y, sum)[-1])
  })
  start <- clm(formula, data = data, weights = n, link = "cauchit")
  p <- c(start$beta, start$alpha)
  for (step in 1:8) p <- p - solve(numDeriv::jacobian(score, p), score(p))
  errors <- sqrt(diag(solve(-numDeriv::jacobian(score, p))))
  list(
    names = I(names(p)), params = I(unname(p)), bse = I(errors), llf = loglik(p),
    aic = 2 * length(p) - 2 * loglik(p), nobs = sum(data$n)
  )
}

analyses <- list(
  wine = list("rating ~ temp + contact", transform(wine, n = 1)),
  housing = list("Sat ~ Infl + Type + Cont", transform(MASS::housing, n = Freq)),
  wvs = list(
    "poverty ~ country * (gender + religion + degree + age)",
    transform(carData::WVS, n = 1)
  ),
  soup = list("SURENESS ~ PRODID + DAY + SOUPTYPE + GENDER", transform(soup, n = 1))
)
fits <- list()
for (name in names(analyses)) {
  formula <- as.formula(analyses[[name]][[1]])
  data <- analyses[[name]][[2]]
  for (link in c("logit", "probit", "cloglog", "loglog", "cauchit")) {
    values <- if (link == "cauchit") {
      cauchit(formula, data)
    } else {
      described(clm(formula, data = data, weights = n, link = link, control = tight))
    }
    fits[[length(fits) + 1]] <- c(
      list(data = name, formula = analyses[[name]][[1]], link = link), values
    )
  }
}
save_json(fits, "links.json")

# Formulas, on simulated rows. The new rows lie partly outside the training range.
set.seed(1)
simulate <- function(n, spread) {
  d <- data.frame(
    x = round(rnorm(n) * spread, 3), z = round(runif(n, 0.5, 4 * spread), 3),
    k = sample(1:6, n, TRUE), g = sample(c("a", "b", "c"), n, TRUE),
    h = sample(c("no", "yes"), n, TRUE), body.mass = round(rnorm(n, 25, 3), 1),
    `my x` = round(rnorm(n), 3), check.names = FALSE
  )
  d$tied <- pmax(0, round(rnorm(n, 0.4), 1))
  latent <- d$x + 0.3 * d$x^2 + log(d$z) + (d$g == "b") + rlogis(n)
  d$y <- findInterval(latent, c(0, 1.2, 2.5)) + 1
  d
}
training <- simulate(240, 1)
new <- simulate(8, 2.5)
double <- function(v) 2 * v
formulas <- c(
  "y ~ 1", "y ~ .", "y ~ . - g - `my x`", "y ~ g * x", "y ~ x:g + z", "y ~ x + g:x",
  "y ~ (x + g + h)^2", "y ~ (x + z + h)^3 - x:z:h", "y ~ (x + z):(g + h)",
  "y ~ g * h - g:h", "y ~ g / x", "y ~ g / h", "y ~ g + h %in% g", "y ~ g:h",
  "y ~ x + z %in% (g + h)", "y ~ x + I(x^2)", "y ~ I(k^2) + I(-x^2) + I(2^-z)",
  "y ~ I(x > 0 & k > 2) + I(z < 1 | !k > 5)", "y ~ I((x > 0) + (z > 2))",
  "y ~ I(z * k %% 4) + I(k %/% 2)", 'y ~ I(g %in% c("a", "c")) + I(k %in% 2:4)',
  "y ~ factor(k)", "y ~ as.factor(k) * h", 'y ~ factor(g, levels = c("c", "a", "b"))',
  'y ~ relevel(factor(g), ref = "b")', "y ~ relevel(factor(g), 3)",
  'y ~ relevel(factor(k), ref = "4")', "y ~ C(factor(g), contr.sum)",
  "y ~ C(factor(k), contr.poly)", "y ~ C(factor(g), contr.helmert)",
  "y ~ poly(x, 3)", "y ~ poly(x, degree = 2, raw = TRUE)", "y ~ poly(z, 2) * h",
  "y ~ ns(x, 4)", "y ~ ns(x, df = 1)", "y ~ ns(k, df = 3)", "y ~ ns(tied, 4)",
  "y ~ ns(x, knots = c(-0.5, 0.5), Boundary.knots = c(-1.5, 1.5))",
  "y ~ ns(z, df = 3, Boundary.knots = c(1, 3))", "y ~ splines::ns(z, 2):h",
  "y ~ bs(x, df = 5)", "y ~ bs(z)", "y ~ bs(z, degree = 1, knots = 2)",
  "y ~ bs(tied, df = 5, degree = 2)", "y ~ scale(x) + scale(z, scale = FALSE)",
  "y ~ scale(z, center = FALSE)", "y ~ log(z) + sqrt(k) + exp(x / 4)",
  "y ~ log(z, 2) + log10(k) + abs(x)", "y ~ x + offset(log(z))",
  "y ~ offset(x + z / 2)", "y ~ `my x` * body.mass", "y ~ log(body.mass)",
  "y ~ double(x)", "y ~ ifelse(x > 0, x, 0) + pmin(z, 2)",
  "y ~ cut(x, c(-Inf, -1, 0, 1, Inf))", "y ~ cut(k, c(1, 3, 6), include.lowest = TRUE)",
  'y ~ as.numeric(h == "yes")'
)
ranked <- transform(training, y = factor(y, ordered = TRUE))
names(ranked) <- names(training)
formula_fits <- lapply(formulas, function(text) {
  fit <- suppressWarnings(clm(as.formula(text), data = ranked, control = tight))
  model <- delete.response(terms(model.frame(as.formula(text), ranked)))
  frame <- suppressWarnings(model.frame(model, new, xlev = fit$xlevels))
  x <- suppressWarnings(model.matrix(model, frame, contrasts.arg = fit$contrasts))
  slopes <- c(0, replace(fit$beta, is.na(fit$beta), 0))
  offset <- model.offset(frame)
  latent <- drop(x %*% slopes) + if (is.null(offset)) 0 else offset
  below <- plogis(outer(-latent, fit$alpha, "+"))
  c(list(formula = text, cumulative = unname(below)), described(fit))
})
save_json(list(training = training, new = new, fits = formula_fits), "formulas.json")

# Wilcoxon's tests: coin where ordstat is exact, wilcox.test where it approximates.
set.seed(2)
sides <- c("two.sided", "greater", "less")
rank_tests <- list()
for (size in list(c(7, 7), c(12, 5), c(20, 20), c(9, 40), c(600, 600))) {
  a <- round(rnorm(size[1], 0.3) * 2)
  b <- round(rnorm(size[2]) * 2)
  large <- size[1] > 500
  group <- factor(rep(1:2, size))
  p <- sapply(sides, function(side) {
    if (large) {
      return(wilcox.test(a, b, alternative = side, exact = FALSE)$p.value)
    }
    coin::pvalue(coin::wilcox_test(c(a, b) ~ group, alternative = side, distribution = "exact"))
  })
  statistic <- unname(wilcox.test(a, b, exact = FALSE)$statistic)
  rank_tests[[length(rank_tests) + 1]] <- list(
    a = a, b = b, paired = FALSE, statistic = statistic, p = as.list(p)
  )
  if (size[1] != size[2]) next
  p <- sapply(sides, function(side) {
    if (large) {
      return(wilcox.test(a, b, paired = TRUE, alternative = side, exact = FALSE)$p.value)
    }
    coin::pvalue(coin::wilcoxsign_test(a ~ b,
      alternative = side, distribution = "exact", zero.method = "Wilcoxon"
    ))
  })
  statistic <- unname(wilcox.test(a, b, paired = TRUE, exact = FALSE)$statistic)
  rank_tests[[length(rank_tests) + 1]] <- list(
    a = a, b = b, paired = TRUE, statistic = statistic, p = as.list(p)
  )
}
save_json(rank_tests, "wilcoxon.json")

source("tests/reference/inference.R")
