"""Whether fits, scores and guarantees hold when ranks are known only as ranges, by simulation.

    python examples/range_tests.py [STUDY ...] [--trials 1000]

docs/evidence/accuracy.md has the figures.
"""

import argparse
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.special import expit

import ordstat
from ordstat.errors import DataError

CUTS, RANGE = np.array([-1.5, -0.5, 0.5, 1.5]), "interval(lower, upper)"
LEVELS = list(range(len(CUTS) + 1))


def drawn(rng, proba):
    return (proba.cumsum(axis=1) < rng.random(len(proba))[:, None]).sum(axis=1)


def sample(rng, n, model="logit", size=1, sd=0.0, slope=1.0):
    """Five ranks that follow x. The column z has no effect."""
    x, z = rng.normal(size=(2, n))
    group = np.arange(n) // size
    shift = slope * x + sd * rng.normal(size=n)[group]
    latent, eta = shift + rng.logistic(size=n), CUTS - shift[:, None]
    y = CUTS.searchsorted(latent)
    if model == "stopping":
        stops = rng.random(eta.shape) < expit(eta)
        y = np.where(stops.any(axis=1), stops.argmax(axis=1), len(CUTS))
    elif model != "logit":
        odds = np.exp(np.pad(-eta.cumsum(axis=1), ((0, 0), (1, 0))))
        y = drawn(rng, odds / odds.sum(axis=1, keepdims=True))
    return pd.DataFrame({"x": x, "z": z, "group": group, "latent": latent, "y": y})


def in_pairs(rng, data):
    """Most graders cannot tell one pair of neighbours apart, and more of them where z is high."""
    low = rng.integers(len(CUTS), size=len(data))
    is_unsure = rng.random(len(data)) < expit(1 + data.z)
    is_range = is_unsure & data.y.between(low, low + 1)
    return data.assign(
        lower=data.y.mask(is_range, low), upper=data.y.mask(is_range, low + 1)
    )


def one_sided(rng, data):
    """Each row is known only to lie above or below a cut of its own."""
    cut = rng.integers(len(CUTS), size=len(data))
    is_above = data.y > cut
    return data.assign(
        lower=np.where(is_above, cut + 1, np.nan), upper=np.where(is_above, np.nan, cut)
    )


def detection_limits(rng, data):
    """A continuous value, from two laboratories that miss a third and a half of the values."""
    value, limit = np.exp(data.latent).round(2), np.where(data.z > 0, 0.45, 1.0)
    return data.assign(lower=value.where(value > limit), upper=np.maximum(value, limit))


def borderline(rng, data):
    """A grader gives two ranks to the cases that lie near the threshold between them."""
    distances = abs(data.latent.to_numpy()[:, None] - CUTS)
    low, is_range = distances.argmin(axis=1), distances.min(axis=1) < 0.2
    return data.assign(
        lower=data.y.mask(is_range, low), upper=data.y.mask(is_range, low + 1)
    )


def informative_survey(rng, data):
    """Keep all the rows of high rank and a third of the others."""
    weight = np.where(data.y >= 3, 1.0, 3.0)
    return data.assign(w=weight)[rng.random(len(data)) < 1 / weight]


def slopes(trials, coarsen=in_pairs, n=300, terms="", truth=1.0, rows=None, **options):
    rng, found = np.random.default_rng(0), []
    name = "1:x" if options.get("model") == "multinomial" else "x"
    for _ in range(trials):
        data = coarsen(rng, sample(rng, n, options.get("model", "logit"), **rows or {}))
        if "survey" in options:
            data = informative_survey(rng, data)
        table = ordstat.fit(f"{RANGE} ~ x + z{terms}", data, **options).tidy()
        x, z = (table.set_index("term").loc[name.replace("x", each)] for each in "xz")
        is_covered = x.conf_low <= truth <= x.conf_high
        share = data.lower.ne(data.upper).mean()
        found.append(
            (100 * share, x.estimate, 100 * is_covered, 100 * (z.p_value < 0.05))
        )
    means = np.mean(found, axis=0)
    return dict(zip(("ranges", "estimate", "covered", "rejected"), means, strict=True))


def marginal_slope(sd):
    """Return what a fit that ignores the groups' effects estimates."""
    data = sample(np.random.default_rng(1), 2_000_000, sd=sd)
    return ordstat.fit("y ~ x", data).params["x"]


def estimates(trials):
    yield "pairs", slopes(trials)
    yield "one side only", slopes(trials, one_sided)
    yield "detection limits", slopes(trials, detection_limits, 200)
    for model in ("adjacent", "stopping", "multinomial"):
        yield model, slopes(trials, model=model)
    grouped = {"size": 15, "sd": 1.0}
    yield (
        "20 clusters",
        slopes(trials, truth=marginal_slope(1), rows=grouped, cluster="group"),
    )
    yield "20 random intercepts", slopes(trials, terms=" + (1 | group)", rows=grouped)
    yield "survey", slopes(trials, n=600, survey=ordstat.Survey("w"))
    yield "borderline cases", slopes(trials, borderline)


def shortcuts(trials):
    """Fit the same pairs without interval()."""
    rng, found = np.random.default_rng(0), {}
    truth = np.diff(
        expit(CUTS[:, None] - rng.normal(size=200_000)).mean(axis=1), prepend=0
    )[0]
    for _ in range(trials):
        data = in_pairs(rng, sample(rng, 300))
        fits = {
            "interval()": ordstat.fit(f"{RANGE} ~ x + z", data),
            "the lower end": ordstat.fit("lower ~ x + z", data),
            "without the ranges": ordstat.fit(
                "lower ~ x + z", data, subset="lower == upper"
            ),
        }
        for name, fit in fits.items():
            lowest = fit.predict_proba(data)[0].mean()
            found.setdefault(name, []).append(
                (fit.params["x"], fit.pvalues["z"] < 0.05, lowest)
            )
    for name, values in found.items():
        slope, rejected, lowest = np.mean(values, axis=0)
        yield (
            name,
            {
                "estimate": slope,
                "rejected": 100 * rejected,
                "lowest": lowest,
                "true": truth,
            },
        )


def settled(data):
    return data.assign(lower=data.y, upper=data.y)


def scored(trials, coarsen, n, n_noise):
    """Return the held-out scores from ranges, less those from the hidden ranks."""
    rng, gaps = np.random.default_rng(0), []
    noise = [f"noise{k}" for k in range(n_noise)]
    for _ in range(trials):
        data = coarsen(rng, sample(rng, n + 500))
        data[noise] = rng.normal(size=(len(data), n_noise))
        fit = ordstat.fit(" + ".join([f"{RANGE} ~ x", *noise]), data[:n], levels=LEVELS)
        gaps.append(fit.score(data[n:]) - fit.score(settled(data[n:])))
    return pd.DataFrame(gaps).mean()[["f1", "recall", "linear_loss", "rps"]]


def scores(trials):
    trials = max(trials // 5, 1)
    yield "pairs", scored(trials, in_pairs, 300, 0)
    yield "pairs, overfitted", scored(trials, in_pairs, 150, 30)
    yield "borderline cases", scored(trials, borderline, 300, 0)
    yield "one side only", scored(trials, one_sided, 600, 0)
    yield "one side only, overfitted", scored(trials, one_sided, 300, 30)


def guarantees(trials, coarsen=borderline):
    """Calibrate a model that is too sure on ranges, and judge each rule by the hidden ranks."""
    rng = np.random.default_rng(0)
    fit = ordstat.fit(f"{RANGE} ~ x", coarsen(rng, sample(rng, 1000, slope=8)))
    new = sample(rng, 20_000, slope=5)
    proba, found = fit.predict_proba(new), []
    for _ in range(trials):
        spare = coarsen(rng, sample(rng, 500, slope=5))
        rules = ordstat.Coverage(0.9), ordstat.Referral(error=0.05, bar=2)
        wide, sure = (
            ordstat.decide(proba, fit.calibrate(spare, r).rule) for r in rules
        )
        is_wrong = (sure.lower >= 2) != (new.y >= 2)
        errors = is_wrong[~sure.refer].sum() / max((~sure.refer).sum(), 1)
        found.append(
            (
                new.y.between(wide.lower, wide.upper).mean(),
                errors <= 0.05,
                sure.refer.mean(),
            )
        )
    means = 100 * np.mean(found, axis=0)
    return dict(zip(("covered", "kept", "referred"), means, strict=True))


def calibration(trials):
    yield "borderline cases", guarantees(trials)
    yield "pairs", guarantees(trials, in_pairs)
    yield "no ranges", guarantees(trials, lambda _, data: settled(data))


def in_one_arm(rng, data):
    """The treated patients' graders seldom choose between the ranks 2 and 3."""
    is_unsure = rng.random(len(data)) < rng.uniform(0.6, 1)
    is_range = is_unsure & data.y.between(2, 3) & (data.arm == 1)
    return data.assign(lower=data.y.mask(is_range, 2), upper=data.y.mask(is_range, 3))


def trial_effects(trials, coarsen, n):
    """The drug widens the spread, so its odds are not proportional."""
    rng, found = np.random.default_rng(0), []
    arms = np.array([[0.1, 0.2, 0.4, 0.2, 0.1], [0.2, 0.1, 0.2, 0.2, 0.3]])
    truths = {"risk_difference": 0.2, "mean_difference": np.diff(arms @ LEVELS).item()}
    for _ in range(trials):
        data = sample(rng, n).assign(arm=np.arange(n) % 2)
        data = coarsen(rng, data.assign(y=drawn(rng, arms[data.arm])))
        fit = ordstat.fit(f"{RANGE} ~ arm", data)
        with suppress(DataError):
            table = fit.treatment_effects("arm", at_least=3)
            rows = table.to_frame().set_index("measure")
            low, high = rows.conf_low, rows.conf_high
            found.append({m: low[m] <= v <= high[m] for m, v in truths.items()})
    covered = 100 * pd.DataFrame(found).mean()
    return {**covered, "refused": 100 * (1 - len(found) / trials)}


def trials_of_drugs(trials):
    yield "pairs, 200 patients", trial_effects(trials, in_pairs, 200)
    yield "one side only, 800 patients", trial_effects(trials, one_sided, 800)
    yield "one arm's pair, 800 patients", trial_effects(trials, in_one_arm, 800)


STUDIES = {
    each.__name__: each
    for each in (estimates, shortcuts, scores, calibration, trials_of_drugs)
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
