"""How often a mixed model's tests reject a true null, and how often its intervals miss.

Each design has four ranks, groups of unequal size, and four predictors. `within` varies
by row and `between` by group, and each has a twin without any effect. Every figure is a
percentage, and should be near 5. The whole run takes about an hour on two cores.
"""

import argparse
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import ordstat
from ordstat.errors import DataError

FIXED = "y ~ within + between + idle_within + idle_between"
WITHIN, BETWEEN, CUTS = 0.5, 0.8, [-1.0, 0.4, 1.8]
CORRELATION, OTHER_SD = 0.3, 0.7


@dataclass(frozen=True)
class Design:
    groups: int
    rows: int
    """On average, in each group."""
    sd: float = 1.0
    terms: str = "(1 | id)"
    slope_sd: float = 0.0
    """Of the slope of `idle_within`."""

    def draw(self, rng):
        sizes = 1 + rng.poisson(self.rows - 1, self.groups)
        group = np.repeat(np.arange(self.groups), sizes)
        place = np.arange(len(group)) - np.repeat(sizes.cumsum() - sizes, sizes)
        first, second, idle = rng.normal(size=(3, self.groups))[:, group]
        data = pd.DataFrame(
            {"id": group, "between": group % 2, "idle_between": idle}
            | {name: rng.normal(size=len(group)) for name in ("within", "idle_within")}
        )
        slopes = CORRELATION * first + np.sqrt(1 - CORRELATION**2) * second
        shift = self.sd * first + self.slope_sd * slopes * data.idle_within
        if self.other_sd:  # visits of three rows within a group, or items across groups
            data["other"] = 100 * group + place // 3 if "/" in self.terms else place
            shift += self.other_sd * rng.normal(size=data.other.max() + 1)[data.other]
        latent = WITHIN * data.within + BETWEEN * data.between + shift
        return data.assign(
            y=np.searchsorted(CUTS, latent + rng.logistic(size=len(data)))
        )

    @property
    def other_sd(self):
        return OTHER_SD if "other" in self.terms else 0.0

    def true_margin(self, data):
        """The average effect of `between` on the probability of the highest rank."""
        slope = self.slope_sd * data.idle_within.to_numpy()
        variance = self.sd**2 + 2 * CORRELATION * self.sd * slope + slope**2
        nodes, weights = np.polynomial.hermite_e.hermegauss(40)
        latent = np.outer(nodes, np.sqrt(variance + self.other_sd**2))
        latent += WITHIN * data.within.to_numpy() - CUTS[-1]
        rises = special.expit(latent + BETWEEN) - special.expit(latent)
        return weights @ rises.mean(axis=1) / weights.sum()


SLOPE = "(1 + idle_within | id)"
DESIGNS = {
    **{f"{n} groups of 10": Design(n, 10) for n in (5, 10, 30)},
    **{f"{n} groups of 3": Design(n, 3) for n in (30, 200)},
    "10 groups of 30, SD 0.3": Design(10, 30, 0.3),
    "30 groups of 5, SD 2.5": Design(30, 5, 2.5),
    **{
        f"{n} groups of {k}, SD 0": Design(n, k, 0.0)
        for n, k in ((10, 10), (30, 5), (200, 3))
    },
    **{
        f"{n} groups of {k}, slopes": Design(n, k, 1.0, SLOPE, 0.6)
        for n, k in ((10, 20), (30, 10), (200, 5))
    },
    "30 groups of 10, equal slopes": Design(30, 10, 1.0, SLOPE),
    "10 groups of 18, nested": Design(10, 18, 1.0, "(1 | id/other)"),
    "30 groups of 12, crossed": Design(30, 12, 1.0, "(1 | id) + (1 | other)"),
}


def misses(row, truth):
    is_known = not np.isnan(row.conf_low + row.conf_high)
    return float(not row.conf_low <= truth <= row.conf_high) if is_known else np.nan


def trial(design, seed):
    data = design.draw(np.random.default_rng([seed, design.groups, design.rows]))
    with warnings.catch_warnings(action="ignore", category=ordstat.OrdstatWarning):
        try:
            fit = ordstat.fit(f"{FIXED} + {design.terms}", data)
        except DataError:
            return {}
        tidy = fit.tidy().set_index("term")
        parts = fit.variance_components().to_frame()
        has_idle_variance = not design.sd or (
            design.terms == SLOPE and not design.slope_sd
        )
        tests = fit.anova() if has_idle_variance else fit.drop1()
        ratios = tests.to_frame().set_index("term").p_value
        idle = tidy.loc["idle_between"]
        found = {
            "z between": below_5(
                2 * special.ndtr(-abs(idle.estimate / idle.std_error))
            ),
            "t between": below_5(idle.p_value),
            "t within": below_5(tidy.p_value["idle_within"]),
            "LR between": below_5(ratios["idle_between"]),
            "LR within": below_5(ratios["idle_within"]),
            "CI between": misses(tidy.loc["between"], BETWEEN),
            "CI within": misses(tidy.loc["within"], WITHIN),
            "CI margin": misses(
                fit.margins("between").to_frame().iloc[-1], design.true_margin(data)
            ),
            "CI SD": misses(parts.iloc[0], design.sd),
        }
        if len(parts) > 1:
            found["CI second SD"] = misses(
                parts.iloc[1], design.slope_sd + design.other_sd
            )
        if design.slope_sd:
            found["CI correlation"] = misses(parts.iloc[2], CORRELATION)
        if has_idle_variance:
            found["LR variance"] = below_5(ratios.iloc[-1])
    return found


def below_5(p_value):
    return np.nan if np.isnan(p_value) else float(p_value < 0.05)


def rates(design, trials, jobs=1, first_seed=0):
    seeds = range(first_seed, first_seed + trials)
    found = pd.DataFrame(Parallel(jobs)(delayed(trial)(design, seed) for seed in seeds))
    # A trial without some figure counts here, and not in that figure.
    found["No result"] = found.isna().any(axis=1)
    return 100 * found.astype(float).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--seed", type=int, default=0, help="That of the first trial.")
    parser.add_argument(
        "--only", default="", help="Run the designs whose name has this."
    )
    options = parser.parse_args()
    for name, design in DESIGNS.items():
        if options.only in name:
            found = rates(design, options.trials, options.jobs, options.seed)
            print(
                f"{name}: {', '.join(f'{k} {v:.1f}' for k, v in found.items())}",
                flush=True,
            )


if __name__ == "__main__":
    main()
