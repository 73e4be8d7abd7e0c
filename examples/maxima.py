"""How often a fit ends below a model that is nested in it.

Scale effects and the cauchit link can give a likelihood several maxima. Each model is
fitted to seeded data sets of 60 to 400 rows, as is every model that lacks some of its terms.
"""

import argparse
import itertools
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import ordstat

# The link, the number of ranks, whether five rows are remote; then the location, scale
# and nominal terms.
MODELS = {
    "Scale, two ranks": ("logit", 2, False, "x", "x", ""),
    "Two scale terms, two ranks": ("logit", 2, False, "x z", "x z", ""),
    "Scale, four ranks": ("probit", 4, False, "x", "x g", ""),
    "Scale, remote rows": ("logit", 3, True, "x z", "x", ""),
    "Nominal": ("logit", 4, False, "z", "", "x g"),
    "Nominal and scale": ("cloglog", 3, False, "z", "x", "g"),
    "Cauchit": ("cauchit", 4, False, "x z g", "", ""),
    "Cauchit, remote rows": ("cauchit", 2, True, "x z g", "", ""),
    "Cauchit, nominal and scale": ("cauchit", 3, True, "x", "z", "g"),
}


def simulated(seed, n_ranks, has_remote_rows):
    rng = np.random.default_rng(seed)
    n = rng.choice([60, 150, 400])
    x, z = rng.normal(size=(2, n))
    g = rng.choice(list("abc"), n)
    latent = rng.choice([0, 0.4, 1, 2]) * x + rng.choice([0, 0.5]) * z + (g == "b") / 2
    latent += rng.logistic(size=n) * np.exp(rng.choice([0, 0.3]) * x)
    shares = (
        rng.uniform(0.15, 0.85, 1) if n_ranks == 2 else np.arange(1, n_ranks) / n_ranks
    )
    y = np.searchsorted(np.quantile(latent, shares), latent)
    if has_remote_rows:
        x[:3], z[3:5] = 10 * rng.normal(size=3), 10 * rng.normal(size=2)
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": y})


def subsets(text):
    terms = text.split()
    sizes = range(len(terms) + 1)
    return [
        " + ".join(s) for size in sizes for s in itertools.combinations(terms, size)
    ]


def shortfall(model, seed):
    """How far the fit is below the best nested one, and whether it gave no warning."""
    link, n_ranks, has_remote_rows, *parts = model
    data = simulated(seed, n_ranks, has_remote_rows)
    heights = []
    for terms, s, n in itertools.product(*map(subsets, parts)):  # the whole model last
        with warnings.catch_warnings(record=True, action="always") as warned:
            fit = ordstat.fit(
                f"y ~ {terms or 1}", data, link, scale=s or None, nominal=n or None
            )
        heights.append(fit.llf)
    return max(heights) - heights[-1], not warned


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=300)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    print(f"Of {options.samples} data sets: below a nested fit; of those, no warning")
    for name, model in MODELS.items():
        found = Parallel(options.jobs)(
            delayed(shortfall)(model, seed) for seed in range(options.samples)
        )
        below = [is_silent for gap, is_silent in found if gap > 1e-6]
        print(f"{name:30}{len(below):4}{sum(below):4}", flush=True)


if __name__ == "__main__":
    main()
