"""Time survey fits beside R's svyolr, and imputing beside mice, on the same data and one thread.

A survey fit runs from the design to the tests of its coefficients, and the answers must agree. R's
side is included if Rscript has the packages. The whole run takes about ten minutes, of which
`--imputing` runs the second half; `--quick` takes seconds.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special
from speed import has_r_package, run_r, simulate, timed
from threadpoolctl import threadpool_limits

import ordstat

# In standard errors. svyolr stops a little short of its own maximum.
SLOPES_WITHIN, ERRORS_WITHIN = 0.05, 0.01
STRATA, UNITS, REPLICATES = 50, 10, 80


def in_r(task, data, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "data.csv", index=False)
        return run_r(Path(__file__).with_suffix(".R"), task, path, *arguments)


def surveyed(rows):
    """Ten predictors and five ranks, with bootstrap replicates of the units."""
    formula, data = simulate(rows, 10, 5)
    rng, unit = np.random.default_rng(1), np.arange(rows) % (STRATA * UNITS)
    data = data.assign(stratum=unit // UNITS, unit=unit)
    data["weight"] = rng.lognormal(0, 0.5, rows)
    counts = rng.multinomial(UNITS - 1, np.full(UNITS, 1 / UNITS), (REPLICATES, STRATA))
    factors = counts.reshape(REPLICATES, -1).T[unit] * UNITS / (UNITS - 1)
    replicates = pd.DataFrame(factors).mul(data.weight, axis=0).add_prefix("rep")
    return formula, data, replicates


def race(task, formula, data, survey):
    def in_python():
        tidy = ordstat.fit(formula, data, survey=survey).tidy()
        return tidy[["estimate", "std_error"]][:10].to_numpy().T

    answer, ours = in_python(), timed(in_python)
    print(f"\n{task}: {len(data):,} rows\n  ordstat{ours:9.3f} s", flush=True)
    if not has_r_package("survey"):
        return
    seconds, *theirs = in_r(task, data, formula)
    slopes, errors = (abs(np.array(theirs) - answer) / answer[1]).max(axis=1)
    print(
        f"  svyolr {seconds:9.3f} s{seconds / ours:7.0f} times as long; slopes within "
        f"{slopes:.0e} and errors within {errors:.0e} of an error",
        flush=True,
    )
    if slopes > SLOPES_WITHIN or errors > ERRORS_WITHIN:
        raise SystemExit("svyolr's answers differ.")


def with_gaps(rows):
    """A numeric, a nominal and an ordinal predictor each lack 40%, by the outcome and z."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=rows)
    x = 0.4 * z + rng.normal(size=rows)
    g = (np.outer(z, [0, 0.5, -0.4]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    o = np.searchsorted([-0.8, 0.8], 0.5 * x + rng.logistic(size=rows))
    latent = 0.6 * x + np.take([0, 0.7, -0.6], g) + 0.5 * o + 0.4 * z
    y = np.searchsorted([-1, 0.5, 2], latent + rng.logistic(size=rows))
    data = pd.DataFrame(
        {"x": x, "z": z, "g": pd.Categorical.from_codes(g, list("abc"))}
    )
    data["o"] = pd.Categorical.from_codes(o, [1, 2, 3], ordered=True)
    data["y"] = pd.Categorical.from_codes(y, [1, 2, 3, 4], ordered=True)
    for name, of_y, of_z in (("x", 0.6, 0.4), ("g", 0.6, -0.4), ("o", -0.6, 0.4)):
        chance = special.expit(-0.46 + of_y * (y - 1.5) + of_z * z)
        data[name] = data[name].mask(rng.random(rows) < chance)
    return data


def imputing(rows, m):
    """Up to the completed tables. mice keeps its default methods, and has ten iterations."""
    data = with_gaps(rows)
    print(f"\nImputing: {rows:,} rows, m = {m}")
    ours = {
        name: timed(
            lambda formula=formula: list(ordstat.impute(data, m, formula=formula))
        )
        for name, formula in (("plain", None), ("compatible", "y ~ x + g + o + z"))
    }
    theirs = in_r("Imputing", data, m)[0] if has_r_package("mice") else None
    for name, seconds in ours.items():
        beside = (
            f"; mice takes {theirs:.1f} s, or {theirs / seconds:.1f} times as long"
            if theirs
            else ""
        )
        print(f"  {name:11}{seconds:7.3f} s{beside}", flush=True)


def questionnaire(rows, n_items):
    """Items of five points, each 5% missing, at the defaults. Each is timed once."""
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(rows, n_items)) + rng.normal(size=(rows, 1))
    numbers = pd.DataFrame(np.searchsorted([-1.2, -0.4, 0.4, 1.2], latent)).add_prefix(
        "q"
    )
    numbers = numbers.mask(rng.random(numbers.shape) < 0.05)
    items = numbers.astype(pd.CategoricalDtype(range(5), ordered=True))
    helped = {"formula": "q0 ~ q1 + q2", "predictors": "."}
    print(f"\nA questionnaire: {rows:,} rows, {n_items} items")
    for name, data, options in (
        ("ordered", items, {}),
        ("numbers", numbers, {}),
        ("compatible", items, helped),
    ):
        start = time.perf_counter()
        list(ordstat.impute(data, **options))
        print(f"  {name:11}{time.perf_counter() - start:7.1f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--imputing", action="store_true")
    given = parser.parse_args()
    if not given.imputing:
        formula, data, replicates = surveyed(1_000 if given.quick else 100_000)
        staged = ordstat.Survey("weight", strata="stratum", clusters="unit")
        race("Linearisation", formula, data, staged)
        replicated = ordstat.Survey("weight", replicates="rep*", method="bootstrap")
        race("Replicates", formula, data.join(replicates), replicated)
    for rows, m in [(200, 2)] if given.quick else [(500, 20), (20_000, 5)]:
        imputing(rows, m)
    questionnaire(*((100, 3) if given.quick else (2_000, 100)))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
