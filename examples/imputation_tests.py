"""The bias and coverage of fits with impute=, beside complete cases, mice and jomo.

    python examples/imputation_tests.py [STUDY ...] [--trials 1000] [--method mice] [--jobs 2]

The studies are in imputation_designs.py, and docs/evidence/accuracy.md has the figures.
"""

import argparse
import subprocess
import tempfile
import warnings
from pathlib import Path

import pandas as pd
from imputation_designs import STUDIES
from joblib import Parallel, delayed

import ordstat

TABLES = 5
METHODS = ("ordstat", "full", "complete", "mice", "jomo")


def estimated(study, data, **options):
    """Return the estimate of the study's term, with its error and interval."""
    with warnings.catch_warnings(action="ignore"):
        fit = ordstat.fit(study.formula, data, **study.options, **options)
        if study.term == "sd":
            row = fit.variance_components().to_frame().iloc[0]
        else:
            row = fit.tidy().set_index("term").loc[study.term]
    return row[["estimate", "std_error", "conf_low", "conf_high"]].astype(float)


def trial(name, method, seed, m=TABLES):
    study = STUDIES[name]
    full, holed = study.tables(seed)
    if method != "ordstat":
        return estimated(study, full if method == "full" else holed)
    impute = ordstat.Impute(m, predictors=study.predictors)
    return estimated(study, holed, impute=impute, seed=seed)


def completed_in_r(study, method, seeds, m):
    """Yield each sample's completed tables."""
    formula = study.formula
    if method == "jomo":
        parts = [study.options.get(part, "~") for part in ("nominal", "scale")]
        formula += "".join(f" +{part[1:]}" for part in parts if part[1:])
        if cluster := study.options.get("cluster"):
            formula += f" + (1 | {cluster})"
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder) / "given.csv", Path(folder) / "result.csv"
        samples = (study.tables(seed)[1].assign(seed=seed) for seed in seeds)
        pd.concat(samples).to_csv(given, index=False)
        script = Path(__file__).with_suffix(".R")
        command = ["Rscript", script, method, formula, given, result, str(m)]
        subprocess.run(command, check=True)
        for _, sample in pd.read_csv(result).groupby("seed"):
            yield [table for _, table in sample.groupby("number")]


def results(name, method, seeds, jobs=None, m=TABLES):
    study = STUDIES[name]
    if method in ("mice", "jomo"):
        samples = completed_in_r(study, method, seeds, m)
        work = (delayed(estimated)(study, tables) for tables in samples)
    else:
        work = (delayed(trial)(name, method, seed, m) for seed in seeds)
    return pd.DataFrame(Parallel(jobs)(work))


def judged(found, truth):
    """Return the mean estimate, its bias in standard errors, and the percentage covered."""
    covers = (found.conf_low <= truth) & (truth <= found.conf_high)
    return {
        "mean": found.estimate.mean(),
        "spread": found.estimate.std(),
        "error": found.std_error.mean(),
        "bias": (found.estimate.mean() - truth) / found.estimate.std(),
        "coverage": 100 * covers.mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--method", choices=METHODS, default="ordstat")
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--tables", type=int, default=TABLES)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.trials)
    for name in given.studies:
        found = results(name, given.method, seeds, given.jobs, given.tables)
        figures = judged(found, STUDIES[name].truth)
        text = ", ".join(f"{what} {value:.3f}" for what, value in figures.items())
        print(f"{name}, {given.method}: {text}", flush=True)


if __name__ == "__main__":
    main()
