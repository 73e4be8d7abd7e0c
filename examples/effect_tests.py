"""How often the intervals of effects, quantiles, splines, risks and shares miss the truth.

    python examples/effect_tests.py {effects,quantiles,risks,shares} [--trials 1000] [--jobs 2]

Each figure is a percentage whose nominal value is 5. docs/evidence/accuracy.md has them.
"""

import argparse
import warnings

import matplotlib
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib import pyplot
from scipy import special

import ordstat

CUTS, RANKS = np.array([-0.6, 0.5, 1.4, 2.4]), np.arange(1, 6)
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
NODE_WEIGHTS /= NODE_WEIGHTS.sum()
LANDS, DOSES = ["a", "b", "c"], [0, 1, 2]
SHARED = 0.3  # of the latent variance, in a cluster
FORMULA = "y ~ sex * land + factor(dose) * sex + x * sex + rcs(z, 4) + rcs(noise, 3)"
EFFECTS = {
    "200 rows": {"n": 200},
    "600 rows": {"n": 600},
    "400 rows, adjacent": {"n": 400, "kind": "adjacent"},
    "30 clusters of 15": {"n": 450, "kind": "clusters"},
    "30 groups of 15, mixed": {"n": 450, "kind": "mixed"},
    "Survey of 60 units": {"n": 900, "kind": "survey"},
    "400 rows, imputed": {"n": 400, "kind": "imputed"},
}
SHARES = {
    name: design
    for name, design in EFFECTS.items()
    if name == "200 rows" or design.get("kind") in ("clusters", "mixed", "survey")
}
QUANTILES = {
    "3 values": {"n": 300, "n_values": 3},
    "5 values": {"n": 300, "n_values": 5},
    "11 values": {"n": 300, "n_values": 11},
    "40 values": {"n": 300, "n_values": 40},
    "Continuous, 80 rows": {"n": 80},
    "Continuous, 200 rows": {"n": 200},
    "5 labels": {"n": 300, "n_values": 5, "are_labels": True},
}
RISKS = {
    "300 new rows": {"n": 300},
    "2,000 new rows": {"n": 2000},
    "2,000 new rows, miscalibrated": {"n": 2000, "is_off": True},
    "1,000 new rows, rare event": {"n": 1000, "shift": -3.0},
    "40 new clusters of 15": {"n": 600, "size": 15},
    "400 rows, cross-validated": {"n": 400, "is_new": False},
}


def misses(frame, truth):
    """The share of the intervals that leave their true value out, or NaN if there are none."""
    is_out = (frame.conf_low > truth) | (frame.conf_high < truth)
    return is_out.astype(float).where(frame.conf_low.notna()).mean()


def logistic_errors(n, size, rng):
    """They are logistic one by one, but alike within each cluster."""
    normal = rng.normal(size=n)
    if size > 1:
        shared = rng.normal(size=n // size).repeat(size)
        normal = np.sqrt(SHARED) * shared + np.sqrt(1 - SHARED) * normal
    return special.logit(special.ndtr(normal))


def covariates(n, rng):
    columns = {"sex": rng.integers(2, size=n), "land": rng.choice(LANDS, n)}
    columns |= {name: rng.normal(size=n) for name in ("x", "z", "noise")}
    return pd.DataFrame(columns).assign(dose=rng.choice(DOSES, n))


def true_latent(data):
    """The gap between the sexes differs by land, but not by dose, and z acts in a line."""
    land = np.select([data.land == "b", data.land == "c"], [0.3, 0.6])
    by_sex = data.sex * (0.3 + land + 0.3 * data.x)
    return np.asarray(by_sex - land + 0.2 * data.dose**2 + 0.4 * data.x + 0.5 * data.z)


def true_probabilities(latent, kind):
    if kind == "adjacent":
        steps = np.cumsum(latent[:, None] - CUTS, axis=1)
        return special.softmax(np.insert(steps, 0, 0, axis=1), axis=1)
    shifts = NODES if kind == "mixed" else 0 * NODES[:1]
    below = special.expit(CUTS - (latent + shifts[:, None])[..., None])
    below = np.average(below, axis=0, weights=NODE_WEIGHTS[: len(shifts)])
    return np.diff(below, prepend=0, append=1)


def sample_and_fit(n, kind, rng):
    data, options = covariates(n, rng).assign(site=np.arange(n) // 15), {}
    latent = true_latent(data)
    if kind == "mixed":
        latent = latent + rng.normal(size=n // 15).repeat(15)
    errors = logistic_errors(n, 15 if kind in ("clusters", "survey") else 1, rng)
    below = true_probabilities(latent, "" if kind == "mixed" else kind).cumsum(axis=1)
    data["y"] = 1 + (below[:, :-1] < special.expit(errors)[:, None]).sum(axis=1)
    given = data
    if kind == "survey":  # high ranks are half as likely to be drawn
        given = data.assign(w=1.0 + (data.y > 3))
        given = given[rng.random(n) < 1 / given.w]
        options = {"survey": ordstat.Survey("w", clusters="site")}
    elif kind == "imputed":
        given = data.assign(x=data.x.mask(rng.random(n) < 0.08 * data.y))
        options = {"impute": 10}
    elif kind == "clusters":
        options = {"cluster": "site"}
    formula = FORMULA + " + (1 | site)" * (kind == "mixed")
    model = "adjacent" if kind == "adjacent" else "logit"
    return data, ordstat.fit(formula, given, model, **options)


def effects(rng, n, kind=""):
    data, fit = sample_and_fit(n, kind, rng)
    rows = covariates(20_000, rng) if kind == "survey" else data

    def truth(outcome, **values):
        latent = true_latent(rows.assign(**values))
        if outcome == "latent":
            return latent.mean() - CUTS.mean()
        shares = true_probabilities(latent, kind).mean(axis=0)
        return shares @ RANKS if outcome == "mean" else shares[3:].sum()

    def contrasts(variables, outcome, **options):
        asked = {"at_least": 4} if outcome == "risk" else {"outcome": outcome}
        return fit.contrasts(variables, adjust="none", **asked, **options).to_frame()

    found = {}
    for outcome in ("latent", "mean", "risk"):
        gaps = np.array(
            [
                truth(outcome, sex=1, land=v) - truth(outcome, sex=0, land=v)
                for v in LANDS
            ]
        )
        crossed = contrasts(["sex", "land"], outcome)
        found[f"Gaps, {outcome}"] = misses(crossed, gaps[1:] - gaps[0])
    found["Joint test"] = 1.0 * (
        contrasts(["sex", "dose"], "latent").p_interaction[0] < 0.05
    )
    by_dose = [truth("mean", dose=dose) for dose in DOSES]
    trends = contrasts("dose", "mean", pairs="trend")
    found["Trends"] = misses(trends, np.array([[-1, 0, 1], [1, -2, 1]]) @ by_dose)
    slope = fit.margins("x", outcome="latent").to_frame()
    found["Latent slope"] = misses(slope, 0.4 + 0.3 * rows.sex.mean())
    found["Gap of slopes"] = misses(contrasts(["x", "sex"], "latent"), 0.3)
    levels = fit.average_probabilities(at={"land": LANDS}, outcome="latent").to_frame()
    found["Latent value"] = misses(levels, [truth("latent", land=v) for v in LANDS])
    return found | of_splines(fit)


def of_splines(fit):
    frame = ordstat.table(fit, layout="inline", keep=["z", "noise"]).to_frame()
    frame = frame.set_index("label")
    (label,) = frame.index[frame.index.str.match(r"z .* against")]
    high, low = map(float, label.rpartition(", ")[2].split(" against "))
    return {
        "Spline's contrast": misses(frame.loc[[label]], np.exp(0.5 * (high - low))),
        "Overall test": 1.0 * (frame.p_value["noise (spline), overall test"] < 0.05),
        "Nonlinearity": 1.0
        * (frame.p_value["z (spline), test of nonlinearity"] < 0.05),
    }


def quantiles(rng, n, n_values=None, are_labels=False):
    data = pd.DataFrame({"x": rng.normal(size=n), "arm": np.arange(n) % 2})
    latent = data.x + 0.7 * data.arm + rng.logistic(size=n)
    cuts = np.linspace(-12, 12, 2401)
    if n_values:
        cuts = 1.25 * special.logit(np.arange(1, n_values) / n_values) + 0.35
    data["y"] = np.searchsorted(cuts, latent) if n_values else np.exp(latent / 3)
    labels = list("vwxyz") if are_labels else None
    response = np.array(labels)[data.y] if labels else data.y
    fit = ordstat.fit("y ~ x + arm", data.assign(y=response), levels=labels)

    def truth(means, q):
        below = special.expit(cuts - np.reshape(means, (-1, 1))).mean(axis=0)
        if not n_values:
            return np.exp(np.interp(q, below, cuts) / 3)
        if labels:
            return labels[np.searchsorted(below, q)]
        knots = np.arange(len(cuts)) + (below - below[0]) / (below[-1] - below[0])
        return np.interp(q, [0, *below, 1], [0, *knots, len(cuts)])

    found = {}
    for q in (0.5, 0.75):
        row = fit.probabilities({"x": [-0.5], "arm": [0]}, q=q)
        found[f"One row, {q}"] = misses(row, truth(-0.5, q))
        average = fit.average_probabilities(at={"arm": 0}, q=q).to_frame()
        control = truth(data.x, q)
        found[f"Average, {q}"] = misses(average, control)
        if not labels:
            gap = truth(data.x + 0.7, q) - control
            found[f"Difference, {q}"] = misses(
                fit.contrasts("arm", q=q).to_frame(), gap
            )
    return found


def risks(rng, n, size=1, shift=0.0, is_off=False, is_new=True):
    def true_latent(x, is_later):
        return shift + (0.7 * x + 0.15 * x**2 - 0.3 if is_off and is_later else 1.2 * x)

    def drawn(n, is_later):
        x = rng.normal(size=n)
        latent = true_latent(x, is_later) + logistic_errors(n, size, rng)
        site = np.arange(n) // size + 10_000 * is_later
        return pd.DataFrame({"x": x, "y": np.searchsorted(CUTS, latent), "site": site})

    matplotlib.use("Agg")
    cluster = "site" if size > 1 else None
    fit = ordstat.fit("y ~ x", drawn(600 if is_new else n, False), cluster=cluster)
    new = drawn(n, True) if is_new else None
    x = special.ndtri(np.arange(0.5, 4000) / 4000)
    predicted = fit.predict_proba({"x": x}).loc[:, 2:].sum(axis=1).to_numpy()
    chance = special.expit(true_latent(x, True) - CUTS[1])
    found = {}
    for name, share in (("low", 0.2), ("middle", 0.6), ("high", 0.97)):
        threshold = np.quantile(predicted, share)
        gains = chance - (1 - chance) * threshold / (1 - threshold)
        curve = fit.decision_curve(2, new, thresholds=threshold).to_frame()
        found[f"Net benefit, {name}"] = misses(
            curve, (gains * (predicted >= threshold)).mean()
        )
    corners = (
        fit.plot_calibration(new, at_least=2).collections[0].get_paths()[0].vertices
    )
    band = pd.DataFrame(corners).groupby(0)[1].agg(conf_low="min", conf_high="max")
    found["Calibration band"] = misses(band, np.interp(band.index, predicted, chance))
    pyplot.close("all")
    return found


def shares(rng, n, kind=""):
    matplotlib.use("Agg")
    axes = sample_and_fit(n, kind, rng)[1].plot_check("land")
    ends = np.vstack([ax.collections[0].get_segments() for ax in axes])[..., 0]
    pyplot.close("all")
    rows = covariates(5000, np.random.default_rng(0))
    truth = [true_probabilities(true_latent(rows.assign(land=v)), kind) for v in LANDS]
    frame = pd.DataFrame(ends, columns=["conf_low", "conf_high"])
    return {"Observed share": misses(frame, np.mean(truth, axis=1).ravel())}


STUDIES = {
    "effects": (effects, EFFECTS),
    "quantiles": (quantiles, QUANTILES),
    "risks": (risks, RISKS),
    "shares": (shares, SHARES),
}


def one_trial(study, design, seed):
    with warnings.catch_warnings(action="ignore"):
        try:
            return study(np.random.default_rng(seed), **design) | {"Refused": 0}
        except ordstat.OrdstatError:
            return {"Refused": 1}


def rates(study, design, trials, first_seed=0, jobs=None):
    seeds = range(first_seed, first_seed + trials)
    found = Parallel(jobs)(delayed(one_trial)(study, design, seed) for seed in seeds)
    return 100 * pd.DataFrame(found).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    study, designs = STUDIES[given.study]
    for name, design in designs.items():
        found = rates(study, design, given.trials, given.first_seed, given.jobs)
        print(name, found.round(1).to_dict(), flush=True)


if __name__ == "__main__":
    main()
