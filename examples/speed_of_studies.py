"""Time survey fits beside R's svyolr, and impute beside mice, on the same data and one thread.

A survey fit runs from the design to the tests of its coefficients, and the answers must agree. R's
side is included if Rscript has the packages. The whole run takes about six minutes;
`--quick` takes seconds.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from imputation_tests import samples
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


def imputing(rows, m):
    """Ten iterations, and the completed tables. mice keeps its default methods."""
    data = samples(0, rows)[1]
    ours = timed(lambda: list(ordstat.impute(data, m)))
    print(f"\nImputing: {rows:,} rows, m = {m}\n  ordstat{ours:9.3f} s", flush=True)
    if has_r_package("mice"):
        (seconds,) = in_r("Imputing", data, m)
        print(
            f"  mice   {seconds:9.3f} s{seconds / ours:7.0f} times as long", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    formula, data, replicates = surveyed(1_000 if quick else 100_000)
    staged = ordstat.Survey("weight", strata="stratum", clusters="unit")
    race("Linearisation", formula, data, staged)
    replicated = ordstat.Survey("weight", replicates="rep*", method="bootstrap")
    race("Replicates", formula, data.join(replicates), replicated)
    for rows, m in [(200, 2)] if quick else [(500, 20), (20_000, 5)]:
        imputing(rows, m)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
