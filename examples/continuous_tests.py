"""How often the intervals for a continuous outcome miss the truth.

    python examples/continuous_tests.py [--trials 1000] [--jobs 2] [--only DESIGN ...]

Each figure is a percentage whose nominal value is 5, or 20 for the predicted interval.
docs/evidence/accuracy.md has them.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from effect_tests import NODE_WEIGHTS, NODES, logistic_errors, misses
from joblib import Parallel, delayed
from scipy import optimize, special

import ordstat

ARM, SLOPE, BAR = 0.8, 0.7, 2.0
ROW = {"arm": [1], "x": [0.5]}
DESIGNS = {
    "100 rows": {"n": 100},
    "400 rows": {"n": 400},
    "2,000 rows": {"n": 2000},
    "Limit": {"n": 400, "limits": [0.8]},
    "Three limits": {"n": 400, "limits": [0.5, 0.7, 0.9]},
    "12 clusters": {"n": 360, "size": 30},
    "40 clusters": {"n": 400, "size": 10},
    "Weights": {"n": 400, "is_weighted": True},
    "Imputed": {"n": 400, "is_imputed": True},
    "Very skewed": {"n": 400, "spread": 0.45},
}
LOGS = np.linspace(-12, 18, 601)  # of the outcome, for the true means


def beyond(log_value, latent, spread):
    return special.expit(latent - log_value / spread)


def true_mean(latents, weights, spread, limit):
    """That of the outcome as it is recorded: at the lowest limit if it is below that."""
    logs = LOGS if not limit else np.log(limit) + LOGS - LOGS[0]
    heights = beyond(logs[:, None], latents, spread) @ weights * np.exp(logs)
    return np.exp(logs[0]) + (heights[1:] + heights[:-1]) @ np.diff(logs) / 2


def true_quantile(q, latents, weights, spread):
    def excess(log_value):
        return beyond(log_value, latents, spread) @ weights - (1 - q)

    return np.exp(optimize.brentq(excess, -20, 20))


def truths(latents, weights, spread, limit):
    latents, weights = np.asarray(latents), np.asarray(weights)
    return np.array(
        [
            true_mean(latents, weights, spread, limit),
            true_quantile(0.5, latents, weights, spread),
            true_quantile(0.9, latents, weights, spread),
            beyond(np.log(BAR), latents, spread) @ weights,
        ]
    )


def sample(rng, n, spread, size=1, limits=()):
    """log(y) is logistic. A cluster lies in one arm, and each row has one of the limits."""
    data = pd.DataFrame({"g": np.arange(n) // size, "x": rng.normal(size=n)})
    data["arm"], data["w"] = data.g % 2, rng.lognormal(0, 0.5, n)
    latent = ARM * data.arm + SLOPE * data.x + logistic_errors(n, size, rng)
    data["y"] = np.exp(spread * latent)
    if limits:
        limit = rng.choice(limits, n)
        data["lower"] = data.y.where(data.y > limit)
        data["y"] = data.y.clip(lower=limit)
    return data


def study(rng, n, spread=0.25, size=1, limits=(), is_weighted=False, is_imputed=False):
    data = given = sample(rng, n, spread, size, limits)
    options = {"cluster": "g"} if size > 1 else {}
    if is_weighted:
        options["sampling_weights"] = "w"
    if is_imputed:
        is_lost = rng.random(n) < special.expit(np.log(data.y) / spread / 3 - 1.2)
        given, options["impute"] = data.assign(x=data.x.mask(is_lost)), 5
    fit = ordstat.fit(
        f"{'interval(lower, y)' if limits else 'y'} ~ arm + x", given, **options
    )
    limit, result = min(limits, default=0), {}
    result["Slope"] = misses(fit.tidy()[:1], ARM)

    shares = (data.w if is_weighted else 0 * data.w + 1).to_numpy()
    # Averages take the covariates as fixed. Augmented effects are for the population.
    in_sample, in_population = (
        [truths(ARM * arm + SLOPE * x, weights, spread, limit) for arm in (0, 1)]
        for x, weights in ((data.x, shares / shares.sum()), (NODES, NODE_WEIGHTS))
    )
    of_row = truths([ARM + SLOPE * 0.5], [1.0], spread, limit)
    outcomes = {
        "mean": {"outcome": "mean"},
        "median": {"q": 0.5},
        "90% quantile": {"q": 0.9},
        "exceedance": {"at_least": BAR},
    }
    for place, (name, asked) in enumerate(outcomes.items()):
        average = fit.average_probabilities(at={"arm": 1}, **asked).to_frame()
        contrast = fit.contrasts("arm", **asked).to_frame()
        result[f"Row's {name}"] = misses(fit.probabilities(ROW, **asked), of_row[place])
        result[f"Average's {name}"] = misses(average, in_sample[1][place])
        result[f"Contrast's {name}"] = misses(
            contrast, np.diff(in_sample, axis=0)[0, place]
        )

    is_modelled = len(limits) > 1
    effects = fit.treatment_effects(
        "arm",
        at_least=BAR,
        q=[0.5, 0.9],
        method="model" if is_modelled else "augmented",
    ).to_frame()
    gaps = np.diff(in_sample if is_modelled else in_population, axis=0)[0]
    for name, row, gap in zip(outcomes, (3, 4, 5, 1), gaps, strict=True):
        result[f"Trial's {name}"] = misses(effects[row : row + 1], gap)

    new = sample(rng, 500, spread)
    predicted, recorded = fit.predict(new), new.y.clip(lower=limit)
    result["Predicted interval"] = (
        1 - recorded.between(predicted.lower, predicted.upper).mean()
    )
    return result | {"Withheld": pd.Series(result).isna().mean()}


def one_trial(design, seed):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = study(np.random.default_rng(seed), **design)
    return result | {"Warned": bool(caught)}


def rates(design, trials, first_seed=0, jobs=None):
    seeds = range(first_seed, first_seed + trials)
    results = Parallel(jobs)(delayed(one_trial)(design, seed) for seed in seeds)
    return 100 * pd.DataFrame(results).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--only", nargs="+", choices=DESIGNS, default=DESIGNS)
    given = parser.parse_args()
    for name in given.only:
        found = rates(DESIGNS[name], given.trials, given.first_seed, given.jobs)
        print(name, found.round(1).to_dict(), flush=True)


if __name__ == "__main__":
    main()
