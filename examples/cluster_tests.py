"""How often robust tests reject a true null, and how often they find a real effect.

Each design has four ranks and four predictors: one that varies by row, one that varies
partly by cluster, one that is constant in a cluster, and a treatment. Rows of a cluster
are correlated through a Gaussian copula, so the model for a single row is true.
"""

import argparse
import sys
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import ordstat
from ordstat.models import Cumulative, Sequential

FORMULA = "y ~ row + mixed + level + treated"
SLOPES = pd.Series({"row": 0.3, "mixed": 0.4, "level": 0.5, "treated": 1.2})
TESTS = {
    "row": "Row slope",
    "level": "Cluster slope",
    "treated": "Treatment",
    "margin": "Its margin",
    "overall": "Overall",
    "brant": "Brant",
}


@dataclass(frozen=True)
class Design:
    clusters: int | None
    rows: int
    size_spread: float = 1.0
    """The standard deviation of the logarithms of the clusters' sizes."""
    correlation: float = 0.25
    treated: int | None = None
    """The number of treated clusters, or of rows without clusters. By default, half."""
    weight_spread: float = 0.0
    """The standard deviation of the logarithms of the sampling weights."""
    model: Any = "logit"
    method: str = "sandwich"
    scale: str | None = None
    has_gap: bool = False
    """Whether half the rows never get the second rank, and have nominal effects."""

    def draw(self, rng, effect=0.0, drift=0.0):
        """`effect` scales the slopes, and `drift` makes one differ between thresholds."""
        cluster = np.arange(self.rows)
        if self.clusters:
            shares = rng.lognormal(0, self.size_spread, self.clusters)
            sizes = np.round(self.rows * shares / shares.sum()).clip(min=2)
            cluster = np.repeat(np.arange(self.clusters), sizes.astype(int))

        def normal(correlation):
            shared = rng.normal(size=cluster[-1] + 1)[cluster]
            own = rng.normal(size=len(cluster))
            return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own

        data = pd.DataFrame(
            {"row": normal(0), "mixed": normal(0.5), "level": normal(1)}
        )
        data["treated"] = 1.0 * (cluster < (self.treated or (cluster[-1] + 1) // 2))
        latent = effect * data.to_numpy() @ SLOPES.to_numpy()
        latent += special.logit(special.ndtr(normal(self.correlation)))
        gaps = np.log(3) * np.exp(drift * data["row"].to_numpy())
        data["y"] = (latent[:, None] > np.outer(gaps, [-1, 0, 1])).sum(axis=1)
        data["half"] = np.arange(len(data)) % 2
        if self.has_gap:
            data.loc[(data["half"] == 1) & (data["y"] == 1), "y"] = 2
        return data.assign(
            id=cluster, w=rng.lognormal(0, self.weight_spread, len(data))
        )

    def fit(self, data, tests):
        weights = "w" if self.weight_spread else None
        parts = {"scale": self.scale, "nominal": "~ half" if self.has_gap else None}
        fit = ordstat.fit(FORMULA, data, self.model, sampling_weights=weights, **parts)
        cluster = "id" if self.clusters else None
        return fit.robust(cluster, method=self.method, resamples=100, tests=tests)


DESIGNS = {
    "35 unequal clusters": Design(35, 700),
    "35 unequal, 3 treated": Design(35, 700, treated=3),
    "35 equal, 3 treated": Design(35, 700, size_spread=0, treated=3),
    "35 unequal, 1 treated": Design(35, 700, treated=1),
    "10 unequal": Design(10, 300),
    "10 equal": Design(10, 300, size_spread=0),
    "10 very unequal, correlation 0.5": Design(10, 300, 1.5, 0.5),
    "20 unequal, sampling weights": Design(20, 400, weight_spread=1),
    "100 very unequal": Design(100, 1000, size_spread=1.5),
    "No clusters, 60 rows": Design(None, 60),
    "No clusters, 200 rows, 8 treated": Design(None, 200, treated=8),
    "No clusters, 200 rows, sampling weights": Design(None, 200, weight_spread=1.5),
    "15 unequal, probit": Design(15, 300, model="probit"),
    "15 unequal, adjacent": Design(15, 300, model="adjacent"),
    "15 unequal, stopping cloglog": Design(15, 300, model=Sequential("cloglog")),
    "15 unequal, multinomial": Design(15, 300, model="multinomial"),
    "15 unequal, 3 treated, Firth": Design(
        15, 150, treated=3, model=Cumulative(firth=True)
    ),
    "15 unequal, bootstrap": Design(15, 300, method="bootstrap"),
    "15 unequal, ordinal ridge": Design(15, 300, model="ordinal_ridge"),
    "15 unequal, cauchit": Design(15, 300, model="cauchit"),
    "15 unequal, a scale effect": Design(15, 300, scale="~ half"),
    "15 unequal, thresholds that meet": Design(15, 300, has_gap=True),
}


def p_values(design, data, tests):
    """NaN where a test is withheld. Slopes of a multinomial model are the top rank's."""
    fit = design.fit(data, tests)
    prefix = "3:" if design.model == "multinomial" else ""
    found = {name: fit.pvalues[prefix + name] for name in ("row", "level", "treated")}
    found["margin"] = fit.margins("treated").to_frame()["p_value"].iloc[-1]
    slopes = [name for name in fit.params.index if name.endswith(tuple(SLOPES.index))]
    found["overall"] = fit.wald_test(slopes).to_frame()["p_value"].iloc[-1]
    is_plain = design.scale is None and not design.has_gap
    if is_plain and design.model == "logit" and design.method == "sandwich":
        found["brant"] = fit.brant().to_frame()["p_value"].iloc[0]
        ends = fit.conf_int().loc[SLOPES.index]
        is_inside = (ends["conf_low"] <= SLOPES) & (ends["conf_high"] >= SLOPES)
        found["covered"] = is_inside[ends["conf_low"].notna()].mean()
    return found


def simulate(design, samples, seed, tests="small-sample", effect=0.0, drift=0.0):
    """One row a sample, with the p-value of each test."""
    rng = np.random.default_rng(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ordstat.OrdstatWarning)
        drawn = (design.draw(rng, effect, drift) for _ in range(samples))
        rows = [
            p_values(design, data, tests) for data in drawn if data["y"].nunique() == 4
        ]
    return pd.DataFrame(rows)


def rejections(p):
    """The percentage among the tests that were given."""
    return 100 * (p.dropna() <= 0.05).mean()


def table_rows(name, samples, seed):
    design = DESIGNS[name]
    if design.method == "bootstrap" or design.model == "ordinal_ridge":
        samples = max(samples // 3, 4)  # each takes 100 more fits
    fewer = max(samples // 4, 1)
    small = simulate(design, samples, [seed, 0])
    large = simulate(design, fewer, [seed, 0], "large-sample")
    real = simulate(design, fewer, [seed, 1], effect=1)
    if "brant" in real:
        real["brant"] = simulate(design, fewer, [seed, 2], drift=0.25)["brant"]
    levels, powers = [name], [name]
    for test in TESTS:
        if test not in small or small[test].isna().all():
            levels.append("withheld" if test in small else "")
            powers.append(levels[-1])
            continue
        mark = "*" if small[test].isna().mean() > 0.05 else ""
        levels.append(
            f"{rejections(small[test]):.1f}{mark} ({rejections(large[test]):.0f})"
        )
        powers.append(f"{100 * (real[test] <= 0.05).mean():.0f}")
    return levels, [
        *powers,
        f"{100 * real['covered'].mean():.0f}" if "covered" in real else "",
    ]


def print_table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---", *["--:"] * (len(header) - 1)], *rows):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    running = Parallel(options.jobs, return_as="generator")(
        delayed(table_rows)(name, options.samples, 1000 * options.seed + place)
        for place, name in enumerate(DESIGNS)
    )
    results = []
    for levels, powers in running:
        print(*levels, sep="; ", file=sys.stderr, flush=True)
        results.append((levels, powers))
    header = ["Design", *TESTS.values()]
    print_table(
        "False positives in %, with those of the large-sample tests in brackets. "
        "A star marks a test that was not given in over 5% of the samples.",
        header,
        [levels for levels, _ in results],
    )
    print_table("Power in %", [*header, "Coverage"], [powers for _, powers in results])
