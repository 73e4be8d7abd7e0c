"""Whether referrals, coverage and agreement keep their promises, by simulation.

    python examples/grading_tests.py [STUDY ...] [--trials 1000]

docs/evidence/prediction.md has the figures.
"""

import argparse
import timeit
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score

import ordstat
from ordstat import Coverage, Referral

CUTS, POPULATION = [-3, 0, 3], 200_000


def graded(rng, n, size=1, sd=0.0, noise=1.0):
    """Four ranks. Each cluster of `size` rows has a shift, which the model cannot know."""
    site = np.arange(n) // size
    x, z = rng.normal(size=(2, n))
    latent = 6 * x + sd * rng.normal(size=n)[site] + noise * rng.logistic(size=n)
    return pd.DataFrame(
        {"x": x, "z": z, "site": site, "y": np.searchsorted(CUTS, latent)}
    )


def referrals(rule, trials, n=1000, size=1, sd=0.0, noise=1.0, cluster=None):
    """Calibrate one model many times, and judge each rule on a population of new clusters."""
    rng = np.random.default_rng(0)
    fit = ordstat.fit(
        "y ~ x", graded(rng, 1000).eval("site = -1 - site"), cluster=cluster
    )
    new = graded(rng, POPULATION, 1, sd, noise)
    proba = fit.predict_proba(new)
    if rule.bar is None:
        risks, is_wrong = 1 - proba.max(axis=1), proba.idxmax(axis=1) != new.y
    else:
        passes = proba.loc[:, rule.bar :].sum(axis=1)
        risks, is_wrong = (
            np.minimum(passes, 1 - passes),
            (passes > 0.5) != (new.y >= rule.bar),
        )
    order = np.argsort(risks.to_numpy())
    errors = np.append(
        0, is_wrong.to_numpy()[order].cumsum() / np.arange(1, POPULATION + 1)
    )
    thresholds = [
        fit.calibrate(graded(rng, n, size, sd, noise), rule).rule.threshold
        for _ in range(trials)
    ]
    decided = risks.to_numpy()[order].searchsorted(thresholds, side="right")
    found = {"referred": 100 - 100 * decided.mean() / POPULATION}
    if rule.error:
        found["kept"] = 100 * (errors[decided] <= rule.error).mean()
        found["fewest"] = (
            100 - 100 * np.flatnonzero(errors <= rule.error).max() / POPULATION
        )
    return found


def error_rates(trials):
    rule, at_bar = Referral(error=0.05), Referral(error=0.05, bar=2)
    yield "300 rows", referrals(rule, trials, 300)
    yield "1,000 rows", referrals(rule, trials)
    yield "5,000 rows", referrals(rule, trials, 5000)
    yield "model too sure", referrals(rule, trials, noise=2)
    yield "at a bar", referrals(at_bar, trials)
    yield "budget of 20%", referrals(Referral(budget=0.2), trials)
    for size in (20, 100):
        for cluster in (None, "site"):
            name = f"{1000 // size} clusters, {'' if cluster else 'not '}declared"
            yield name, referrals(rule, trials, size=size, sd=2, cluster=cluster)


def clustered_coverage(trials, n_clusters, sd, cluster):
    rng = np.random.default_rng(0)
    fit = ordstat.fit(
        "y ~ x", graded(rng, 1000).eval("site = -1 - site"), cluster=cluster
    )
    new = graded(rng, 20_000, 1, sd)
    proba, scores = fit.predict_proba(new), []
    for _ in range(trials):
        try:
            rule = fit.calibrate(
                graded(rng, 400, 400 // n_clusters, sd), Coverage(0.9)
            ).rule
        except ordstat.OrdstatError:  # too few clusters, so nothing is promised
            continue
        found = ordstat.decide(proba, rule)
        covered = (found.lower <= new.y) & (new.y <= found.upper)
        scores.append((100 * covered.mean(), found.n_ranks.mean()))
    covered, size = np.mean(scores, axis=0)
    return {
        "covered": covered,
        "size": size,
        "refused": 100 - 100 * len(scores) / trials,
    }


def clusters(trials):
    for count, sd in ((5, 6), (10, 6), (20, 6), (20, 0)):
        for cluster in (None, "site"):
            name = f"{count} clusters with SD {sd}, {'' if cluster else 'not '}declared"
            yield name, clustered_coverage(trials, count, sd, cluster)


def at_sites(rng, sizes):
    """The three sites grade ever less carefully, which the model does not know."""
    parts = (
        graded(rng, n, noise=2.0**site).assign(site=site)
        for site, n in enumerate(sizes)
    )
    return pd.concat(parts, ignore_index=True)


def sites(trials):
    rng = np.random.default_rng(0)
    fit = ordstat.fit("y ~ x", at_sites(rng, [600, 300, 100]))
    for by in (None, "site"):
        covered = 0
        for _ in range(trials):
            new = at_sites(rng, [500] * 3)
            found = fit.calibrate(
                at_sites(rng, [300, 150, 50]), Coverage(0.9, by=by)
            ).predict(new)
            covered += (
                ((found.lower <= new.y) & (new.y <= found.upper))
                .groupby(new.site)
                .mean()
            )
        yield f"by={by}", (100 * covered / trials).add_prefix("site ").to_dict()


def two_graders(rng, n, correlation, cuts, size=1):
    """In clusters, the cases are alike, and so are the second grader's slips."""
    shared = rng.normal(size=(2, n))[:, np.arange(n) // size]
    case, slip = (shared + rng.normal(size=(2, n))) / np.sqrt(2)
    second = correlation * case + np.sqrt(1 - correlation**2) * slip
    return np.searchsorted(cuts, case), np.searchsorted(cuts, second)


def true_agreement(a, b):
    kappas = (cohen_kappa_score(a, b, weights=each) for each in ("linear", "quadratic"))
    return np.array([np.mean(a == b), np.mean(abs(a - b) <= 1), *kappas])


def covered_by(frames, truths):
    hits = [
        (frame.conf_low <= truth + 1e-9) & (truth - 1e-9 <= frame.conf_high)
        for frame, truth in zip(frames, truths, strict=True)
        if not frame.estimate.hasnans
    ]
    return dict(zip(frames[0].measure, 100 * np.mean(hits, axis=0), strict=True))


def graders_coverage(trials, n, correlation, cuts, size=1):
    rng = np.random.default_rng(0)
    truth = true_agreement(*two_graders(rng, POPULATION, correlation, cuts))
    if not correlation:
        truth[2:] = 0
    options = {
        "levels": range(len(cuts) + 1),
        "cluster": np.arange(n) // size if size > 1 else None,
    }
    frames = [
        ordstat.agreement(
            *two_graders(rng, n, correlation, cuts, size), **options
        ).to_frame()
        for _ in range(trials)
    ]
    return {"kappa": truth[-1], **covered_by(frames, [truth] * trials)}


def graders(trials):
    even, rare = [-1, 0, 1], [0.8, 1.3, 1.8]
    yield "50 cases by chance", graders_coverage(trials, 50, 0, even)
    yield "50 cases", graders_coverage(trials, 50, 0.8, even)
    yield "50 cases, nearly all agreed", graders_coverage(trials, 50, 0.995, even)
    yield "100 cases, rare high ranks", graders_coverage(trials, 100, 0.9, rare)
    yield "500 cases", graders_coverage(trials, 500, 0.8, even)
    yield "20 clusters of 10", graders_coverage(trials, 200, 0.8, even, 10)


def models(trials):
    """Cross-validated figures, against those of each sample's own model in the population."""
    rng = np.random.default_rng(0)
    new, frames, truths, curves = graded(rng, 20_000, noise=3), [], [], []
    for _ in range(trials):
        fit = ordstat.fit("y ~ x + z", graded(rng, 200, noise=3))
        proba = fit.predict_proba(new).to_numpy()
        frames.append(fit.agreement().to_frame())
        truths.append(true_agreement(new.y, proba.argmax(axis=1)))
        half = fit.referral_curve().to_frame().iloc[5]
        decided = 1 - proba.max(axis=1) <= half.threshold
        error = (proba.argmax(axis=1) != new.y)[decided].mean()
        curves.append(half.conf_low <= error <= half.conf_high)
    yield (
        "200 rows",
        {**covered_by(frames, truths), "error rate": 100 * np.mean(curves)},
    )


def comparisons(trials):
    """Two predictors are equally good, so every rejection is false."""
    rng, metrics = np.random.default_rng(0), ["quadratic_kappa", "exact", "error_rate"]
    for scheme in (ordstat.CrossValidation(), ordstat.Holdout()):
        rejected = []
        for _ in range(trials):
            data = graded(rng, 300)
            data[["a", "b"]] = data[["x"]].to_numpy() + 0.4 * rng.normal(size=(300, 2))
            fits = {
                n: ordstat.fit(f"y ~ {n}", data, rule=Referral(cost=0.4)) for n in "ab"
            }
            tests = ordstat.compare(fits, scheme=scheme, metrics=metrics).tests
            rejected.append((tests.p_corrected < 0.05).mask(tests.p_corrected.isna()))
        yield (
            type(scheme).__name__,
            dict(zip(metrics, 100 * np.array(rejected, float).mean(0), strict=True)),
        )


def flagged(draw, n, trials):
    rng, shares = np.random.default_rng(0), []
    for _ in range(trials):
        rows = pd.DataFrame(
            {"x": draw(rng, n + 2000), "y": rng.integers(3, size=n + 2000)}
        )
        outside = ordstat.fit("y ~ x", rows[:n]).augment(rows[n:]).outside
        shares.append(outside.notna().mean())
    return 100 * np.mean(shares)


def flags(trials):
    shapes = {
        "normal": lambda rng, n: rng.normal(size=n),
        "exponential": lambda rng, n: rng.exponential(size=n),
        "lognormal": lambda rng, n: rng.lognormal(size=n),
        "t with 3 df": lambda rng, n: rng.standard_t(3, n),
    }
    for name, draw in shapes.items():
        yield name, {f"{n} rows": flagged(draw, n, trials) for n in (30, 100, 1000)}


def speed(_):
    """The seconds that a million rows take."""
    rng = np.random.default_rng(0)
    fit, spare = ordstat.fit("y ~ x + z", graded(rng, 2000)), graded(rng, 5000, 500)
    new = graded(rng, 1_000_000, 100_000)
    fixed = ordstat.FBeta(), ordstat.Point(), ordstat.Utility(), Referral(cost=0.2)
    calibrated = (
        Coverage(),
        Coverage(by="site"),
        Referral(budget=0.2),
        Referral(error=0.05, bar=2),
    )
    for rule in (*fixed, *calibrated):
        ready = fit.update(rule=rule) if rule in fixed else fit.calibrate(spare, rule)
        seconds = {
            name: min(
                timeit.repeat(partial(getattr(ready, name), new), number=1, repeat=3)
            )
            for name in ("predict", "augment")
        }
        yield rule.label, seconds


STUDIES = {
    each.__name__: each
    for each in (
        error_rates,
        clusters,
        sites,
        graders,
        models,
        comparisons,
        flags,
        speed,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--trials", type=int, default=1000)
    given = parser.parse_args()
    warnings.simplefilter("ignore", ordstat.OrdstatWarning)
    for name in given.studies:
        table = pd.DataFrame(dict(STUDIES[name](given.trials))).T
        print(f"\n{name}\n{table.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
