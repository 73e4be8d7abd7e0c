"""How often the intervals and tests of smooths, and those after a choice of terms, are wrong.

    python examples/shape_tests.py [smooths|auto|lasso] [--trials 1000] [--jobs 2]

Each figure is a percentage whose nominal value is 5, unless its name says otherwise.
docs/evidence/accuracy.md has them.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special, stats

import ordstat
from ordstat.models import Cumulative

CUTS, SLOPE = np.array([-1.5, -0.3, 0.8, 2.2]), 1.5
ADDITIVE = "y ~ z + t + s(wave) + s(line) + s(flat)"
SMOOTHS = {
    "400 rows": {},
    "150 rows": {"n": 150},
    "2,000 rows": {"n": 2000},
    "Probit": {"model": "probit"},
    "Adjacent": {"model": "adjacent"},
    "Stopping": {"model": "stopping"},
    "Nominal effects": {"nominal": "~ t"},
    "Scale effects": {"scale": "~ t"},
    "Ordered factors": {"levels": 7},
    "A curve for each arm": {"n": 800, "by": "t"},
    "Sampling weights": {"n": 800, "is_sampled": True},
    "50 clusters of 10": {"n": 500, "size": 10},
    "The same as a survey": {"n": 500, "size": 10, "is_survey": True},
    "50 groups of 10, mixed": {"n": 500, "size": 10, "is_mixed": True},
    "30% imputed": {"impute": 10},
}
AUTO = {
    "No departure": {"departure": 0},
    "Small": {"departure": 0.15},
    "Moderate": {"departure": 0.3},
    "Large": {"departure": 0.7},
    "Moderate, 150 rows": {"departure": 0.5, "n": 150},
    "Moderate, 40 clusters": {"departure": 0.3, "size": 10},
}
LASSO = {
    "200 rows, 20 predictors": {"width": 20},
    "200 rows, 40 predictors": {"width": 40},
}


def misses(frame, truth):
    is_given = frame["conf_low"].notna().all()
    return (
        np.mean((frame["conf_low"] > truth) | (frame["conf_high"] < truth))
        if is_given
        else None
    )


def rejects(p_value):
    return None if np.isnan(p_value) else p_value < 0.05


def noise(rng, n, size):
    """Logistic errors, which are correlated within clusters of this size."""
    normal = rng.normal(size=n)
    if size > 1:
        normal = 0.8 * normal + 0.6 * rng.normal(size=n // size).repeat(size)
    return special.logit(stats.norm.cdf(normal))


def drawn(rng, data, latent, size, options):
    n, model = len(data), options.get("model")
    if model == "adjacent":
        steps = np.cumsum(latent[:, None] - CUTS, axis=1)
        proba = special.softmax(np.insert(steps, 0, 0, axis=1), axis=1)
        return (rng.random((n, 1)) > proba.cumsum(axis=1)).sum(axis=1)
    if model == "stopping":
        goes_on = latent[:, None] + rng.logistic(size=(n, len(CUTS))) > CUTS
        return goes_on.cumprod(axis=1).sum(axis=1)
    errors = rng.normal(size=n) if model == "probit" else noise(rng, n, size)
    treated = data["t"].to_numpy()[:, None] == "b"
    errors = errors[:, None] * np.exp(0.5 * treated * ("scale" in options))
    cuts = CUTS + treated * np.linspace(-0.4, 0.4, 4) * ("nominal" in options)
    return (latent[:, None] + errors > cuts).sum(axis=1)


def curve_misses(fit, data, name, truth):
    """The share of rows at which a centred curve's interval misses. It has no public door."""
    recipe, values = fit._fit.fitted.recipe, fit.params.to_numpy()
    design = recipe.apply(data)[1]
    gradient = np.zeros((len(data), len(values)))
    for label, columns in recipe.curves.items():
        if label.startswith(f"s({name})"):
            places = fit.params.index.get_indexer(np.array(design.names)[columns])
            gradient[:, places] = design.matrix[:, columns]
    gradient -= gradient.mean(axis=0)
    test = fit._fit.variance.wald(gradient @ values, gradient)
    return misses(pd.DataFrame(test.columns()), truth - truth.mean())


def smooths(seed, n=400, size=1, levels=0, by=None, **options):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.random((n, 3)), columns=["wave", "line", "flat"])
    data = data.assign(z=rng.normal(size=n), t=rng.choice(["a", "b"], n))
    # Of all the predictors, one that is the same throughout a cluster is the hardest.
    data["flat"], data["id"] = (
        data["flat"][::size].repeat(size).to_numpy(),
        np.arange(n) // size,
    )
    if levels:
        data[["wave", "line", "flat"]] = (
            data[["wave", "line", "flat"]] * levels // 1
        ) / levels
    truths = {
        "wave": 1.5 * np.sin(2 * np.pi * data["wave"]),
        "line": data["line"] - 0.5,
    }
    latent = (SLOPE * data["z"] + sum(truths.values())).to_numpy()
    formula = ADDITIVE.replace("s(wave)", f"s(wave, by={by})") if by else ADDITIVE
    if options.pop("is_mixed", False):
        latent = latent + rng.normal(size=n // size).repeat(size)
        formula, size = f"{formula} + (1 | id)", 1
    data["y"] = drawn(rng, data, latent, size, options)
    if levels:
        for name in ("wave", "line", "flat"):
            data[name] = pd.Categorical(data[name], ordered=True)
    if options.pop("is_survey", False):
        data["weight"] = 1.0
        options["survey"] = ordstat.Survey("weight", clusters="id")
    elif size > 1:
        options["cluster"] = "id"
    if options.pop("is_sampled", False):
        chance = np.where((data["y"] > 2) == (data["flat"] > 0.5), 0.3, 0.8)
        data = data.assign(weight=1 / chance)[rng.random(n) < chance]
        options["sampling_weights"] = "weight"
    given = data.copy()
    if "impute" in options:
        given["wave"] = data["wave"].mask(
            rng.random(n) < np.where(data["y"] > 2, 0.45, 0.2)
        )
    fit = ordstat.fit(formula, given, **options)
    tests = fit.smooth_terms().to_frame()
    straight = fit.update(
        ". ~ . - s(line) + " + ("as.numeric(line)" if levels else "line")
    )
    found = {
        "Slope": misses(fit.conf_int().loc[["z"]], SLOPE),
        "Wavy curve": curve_misses(
            fit, data, "wave", truths["wave"][data.index].to_numpy()
        ),
        "Straight curve": curve_misses(
            fit, data, "line", truths["line"][data.index].to_numpy()
        ),
        "Test of a flat curve": rejects(tests["p_value"].iloc[-1 - 2 * bool(by)]),
        "Test of a straight one": rejects(
            straight.anova(fit).to_frame()["p_value"].iloc[1]
        ),
    }
    if by:
        common = fit.update(ADDITIVE).anova(fit).to_frame()
        found["Test of equal curves"] = rejects(common["p_value"].iloc[1])
    return found


def slope_at_first_cut(fit):
    """The interval for the slope of x there, whether or not x was freed."""
    ends = fit.conf_int()
    if "x" in ends.index:
        return ends.loc[["x"]]
    low, high = -ends.loc["0|1:x"].to_numpy()[::-1]
    return pd.DataFrame({"conf_low": [low], "conf_high": [high]})


def auto(seed, departure, n=400, size=1):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.integers(2, size=n), "id": np.arange(n) // size})
    data = data.assign(z=rng.normal(size=n) + 0.5 * data["x"], idle=rng.normal(size=n))
    slopes, cuts = 0.6 + departure * np.array([1, 0, -1]), np.array([-1.0, 0.4, 1.8])
    latent = np.outer(data["x"], slopes) + 0.7 * data[["z"]].to_numpy()
    data["y"] = (latent + noise(rng, n, size)[:, None] > cuts).sum(axis=1)
    cluster = "id" if size > 1 else None
    fit = ordstat.fit("y ~ x + z + idle", data, nominal="auto", cluster=cluster)
    freed = [name for name in ("x", "z", "idle") if name not in fit.params]
    as_if_planned = fit.update(nominal="~ " + " + ".join(freed) if freed else None)
    ours, usual = slope_at_first_cut(fit), slope_at_first_cut(as_if_planned)
    width = ours.diff(axis=1).iloc[0, 1] / usual.diff(axis=1).iloc[0, 1]
    tidy = fit.tidy().set_index("term")
    return {
        "Freed x (power)": "x" in freed,
        "Freed another": bool(set(freed) - {"x"}),
        "As if planned": misses(usual, slopes[0]),
        "ordstat": misses(ours, slopes[0]),
        "Width beside that (ratio)": width,
        "Slope of z": misses(tidy.loc[["z"]], 0.7) if "z" in tidy.index else False,
        "Test of no effect": "idle" in tidy.index and rejects(tidy["p_value"]["idle"]),
    }


def lasso(seed, width, n=200):
    """A trial without an effect, in which the lasso chooses what to adjust for."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, width))).add_prefix("x")
    latent = data.iloc[:, :10].sum(axis=1) / 2 + rng.logistic(size=n)
    data = data.assign(arm=rng.choice(["a", "b"], n), y=np.digitize(latent, CUTS))
    model = Cumulative(penalty="tune", l1_ratio=1, unpenalised="arm")
    effects = ordstat.fit("y ~ .", data, model).treatment_effects(
        "arm", better="higher"
    )
    p_values = effects.to_frame().set_index("measure")["p_value"]
    return {name: rejects(p_values[name]) for name in ("mean_difference", "win_odds")}


STUDIES = {"smooths": (smooths, SMOOTHS), "auto": (auto, AUTO), "lasso": (lasso, LASSO)}


def _quietly(study, seed, design):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ordstat.OrdstatWarning)
        return study(seed, **design)


def rates(study, design, trials, first_seed=0, jobs=None):
    seeds = range(first_seed, first_seed + trials)
    found = pd.DataFrame(
        Parallel(jobs)(delayed(_quietly)(study, s, design) for s in seeds), dtype=float
    )
    withheld = pd.Series({"Withheld": found.isna().mean(axis=None)})
    return 100 * pd.concat([found.mean(), withheld])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=list(STUDIES))
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--skip", type=int, default=0, help="designs to pass over")
    parser.add_argument("--stop", type=int, help="the design to stop before")
    given = parser.parse_args()
    study, designs = STUDIES[given.study]
    for name, design in list(designs.items())[given.skip : given.stop]:
        found = rates(study, design, given.trials, given.first_seed, given.jobs)
        print(name, found.round(1).to_dict(), flush=True)


if __name__ == "__main__":
    main()
