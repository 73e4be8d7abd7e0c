# Writes surveyed.csv, a simulated sample, and surveyed.json, R's results for it.
# svyglm is used, on two ranks, because svyolr stops short of its maximum.

suppressMessages({library(survey); library(jsonlite)})
set.seed(16)
d <- expand.grid(person = 1:3, home = 1:3, town = 1:4, region = c("east", "north", "south", "west", "isle"))
d <- d[!(d$region == "isle" & d$town > 1) & !(d$region == "east" & d$town == 4), ]
town <- as.integer(interaction(d$region, d$town, drop = TRUE))
home <- as.integer(interaction(town, d$home, drop = TRUE))
n <- nrow(d)
d$towns <- c(6, 9, 5, 12, 3)[as.integer(d$region)]
d$homes <- sample(3:9, max(town), TRUE)[town]
d$people <- sample(3:6, max(home), TRUE)[home]
d$w <- round(d$towns * d$homes * d$people * runif(n, 0.8, 1.2), 1)
d$x <- round(rnorm(n) + 0.5 * rnorm(max(town))[town], 2)
d$g <- sample(c("a", "b", "c"), n, TRUE)
d$y <- 1 + findInterval(0.8 * d$x + 0.5 * (d$g == "b") + 0.5 * rnorm(max(town))[town] + rlogis(n), c(-0.6, 0.9))
d$high <- as.integer(d$y > 1)
factors <- matrix(sample(c(0.3, 1, 1.7), 12 * max(town), TRUE), max(town))[town, ]
d[paste0("rep", 1:12)] <- round(d$w * factors, 2)
write.csv(d, "surveyed.csv", row.names = FALSE, quote = FALSE)
names(d)[names(d) == "g"] <- "group" # with replicates, svyglm takes a column g for its own call

results <- function(design, options, subset = NA) {
  if (!is.na(subset)) design <- design[eval(parse(text = subset), design$variables), ]
  fit <- svyglm(high ~ x + group, design, family = quasibinomial, control = glm.control(1e-15, 100))
  means <- svymean(~ x + group, design)
  list(options = options, subset = subset, slopes = unname(coef(fit)[-1]), errors = unname(SE(fit)[-1]),
       df = degf(design), errors_of_means = unname(SE(means)))
}
staged <- function(lonely, clusters, fpc, subset = NA) {
  options(survey.lonely.psu = lonely)
  design <- suppressWarnings(svydesign(reformulate(clusters), strata = ~region, weights = ~w, data = d, nest = TRUE,
                                       fpc = if (length(fpc)) reformulate(fpc)))
  given <- list(strata = "region", clusters = I(clusters), lonely = lonely)
  results(design, c(given, if (length(fpc)) list(fpc = I(fpc))), subset)
}
replicated <- function(method, type, mse, ...) {
  design <- suppressWarnings(svrepdesign(repweights = "rep[0-9]+", weights = ~w, data = d, type = type, mse = mse,
                                         combined.weights = TRUE, ...))
  results(design, list(replicates = "rep*", method = method, mse = mse))
}
stages <- c("town", "home", "person")
sizes <- c("towns", "homes", "people")
write_json(list(
  three_stages = staged("certainty", stages, sizes),
  adjust = staged("adjust", stages, sizes),
  average = staged("average", stages, sizes),
  average_in_domain = staged("average", stages, sizes, "region != 'west' & x > -0.5"),
  domain = staged("remove", stages, sizes, "x > -0.3"),
  last_stage_with_replacement = staged("adjust", stages, sizes[1:2]),
  without_fpc = staged("adjust", stages, NULL),
  jk1 = replicated("jk1", "JK1", FALSE, scale = 11 / 12),
  brr = replicated("brr", "BRR", TRUE),
  bootstrap = replicated("bootstrap", "bootstrap", FALSE),
  sdr = replicated("sdr", "successive-difference", TRUE)
), "surveyed.json", digits = 13, auto_unbox = TRUE)
