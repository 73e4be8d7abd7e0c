"""How often tests of shaped, nominal and random terms reject a true null, by family.

Each sample has four ranks. `x` has a slope and a shaped effect, and `idle` has only a slope.
With random terms there are 30 groups of 6 rows, and `between` is constant within a group.
Every figure is a percentage, and should be near 5. The run takes about ten minutes.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import ordstat

SLOPE, EXTRA, BETWEEN, SD = 0.5, 0.2, 0.6, 0.8
CUTS = np.array([-1.2, 0.0, 1.2])
SHAPED = '~ by_cut(x, "linear")'


def drawn(family, eta, rng):
    if family == "logit":
        below = special.expit(eta)
    elif family == "stopping":
        below = 1 - special.expit(-eta).cumprod(axis=1)
    else:
        scores = np.pad(-eta.cumsum(axis=1), ((0, 0), (1, 0)))
        below = special.softmax(scores, axis=1).cumsum(axis=1)[:, :-1]
    return (below < rng.random((len(eta), 1))).sum(axis=1)


def misses(row, truth):
    return not row.conf_low <= truth <= row.conf_high


def with_shape(family, rng):
    data = pd.DataFrame(rng.uniform(-1.7, 1.7, (300, 2)), columns=["x", "idle"])
    slopes = np.outer(data.x, SLOPE + EXTRA * np.arange(3))
    data["y"] = drawn(family, CUTS - slopes - 0.3 * data[["idle"]].to_numpy(), rng)
    fit = ordstat.fit("y ~ x + idle", data, family, nominal=SHAPED)
    freed = fit.nominal_test().to_frame().set_index("term").p_value
    shaped = fit.update(nominal=f"{SHAPED} + by_cut(idle, c(0, 0, 1))")
    return {
        "CI extra slope": misses(fit.tidy().iloc[-1], EXTRA),
        "z idle shape": shaped.tidy().p_value.iloc[-1] < 0.05,
        "LR free against shaped": freed["x"] < 0.05,
        "LR free against parallel": freed["idle"] < 0.05,
    }


def with_groups(family, rng):
    group = np.arange(180) // 6
    data = pd.DataFrame({"id": group, "between": group % 2, "x": rng.normal(size=180)})
    data["idle"], effects = rng.normal(size=(2, 30))[:, group]
    latent = SLOPE * data.x + BETWEEN * data.between + SD * effects
    data["y"] = drawn(family, CUTS - latent.to_numpy()[:, None], rng)
    fit = ordstat.fit("y ~ x + between + idle + (1 | id)", data, family)
    tidy = fit.tidy().set_index("term")
    return {
        "CI within": misses(tidy.loc["x"], SLOPE),
        "CI between": misses(tidy.loc["between"], BETWEEN),
        "t idle between": tidy.p_value["idle"] < 0.05,
        "CI SD": misses(fit.variance_components().to_frame().iloc[0], SD),
    }


DESIGNS = {
    **{
        f"{name}, shaped": (with_shape, name)
        for name in ("logit", "adjacent", "stopping")
    },
    **{f"{name}, mixed": (with_groups, name) for name in ("adjacent", "stopping")},
}


def trial(name, seed):
    design, family = DESIGNS[name]
    with warnings.catch_warnings(action="ignore", category=ordstat.OrdstatWarning):
        return design(family, np.random.default_rng(seed))


def rates(name, trials, jobs=1):
    found = Parallel(jobs)(delayed(trial)(name, seed) for seed in range(trials))
    return 100 * pd.DataFrame(found).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    for name in DESIGNS:
        found = rates(name, options.trials, options.jobs)
        print(
            f"{name}: {', '.join(f'{k} {v:.1f}' for k, v in found.items())}", flush=True
        )
