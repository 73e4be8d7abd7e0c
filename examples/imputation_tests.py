"""The bias and coverage of fits with impute=, beside complete cases, mice and jomo.

    python examples/imputation_tests.py [STUDY ...] [--trials 1000] [--method mice] [--jobs 2]

The studies are in imputation_designs.py. With --tests, it counts the rejections of true
hypotheses instead. docs/evidence/accuracy.md has the figures.
"""

import argparse
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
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


def rejections(kind, seed, m=TABLES):
    """Test what is true in 20 groups of 15 rows. About a third of x and of g is missing."""
    rng, group = np.random.default_rng(seed), np.arange(300) // 15
    data = pd.DataFrame({"id": group, "arm": group % 2, "x": rng.normal(size=300)})
    latent = 0.6 * data.x + (kind != "independent") * rng.normal(size=20)[group]
    data["y"] = np.searchsorted([-1, 0, 1], latent + rng.logistic(size=300))
    data["g"] = rng.choice(list("abc"), 300)
    for name in "xg":
        data[name] = data[name].mask(rng.random(300) < 0.2 + 0.09 * data.y)
    formula = "y ~ arm + x + g" + " + (1 | id)" * (kind == "mixed")
    options = {"cluster": "id"} if kind == "clustered" else {}
    with warnings.catch_warnings(action="ignore"):
        fit = ordstat.fit(formula, data, impute=m, seed=seed, **options)
        joint = fit.wald_test(["g[T.b] = 0", "g[T.c] = 0"]).to_frame()
        found = {"arm": fit.pvalues["arm"], "factor": joint.p_value.iloc[-1]}
        if kind == "independent":
            found["Brant"] = fit.brant().to_frame().p_value.iloc[0]
            found["subgroups"] = (
                fit.subgroups("arm", "g").to_frame().p_interaction.iloc[1]
            )
    return pd.Series(found) < 0.05


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--method", choices=METHODS, default="ordstat")
    parser.add_argument("--tests", choices=("independent", "clustered", "mixed"))
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--tables", type=int, default=TABLES)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.trials)
    if given.tests:
        work = (delayed(rejections)(given.tests, seed, given.tables) for seed in seeds)
        rates = 100 * pd.DataFrame(Parallel(given.jobs)(work)).mean()
        print(given.tests, rates.round(1).to_dict())
        return
    for name in given.studies:
        found = results(name, given.method, seeds, given.jobs, given.tables)
        figures = judged(found, STUDIES[name].truth)
        text = ", ".join(f"{what} {value:.3f}" for what, value in figures.items())
        print(f"{name}, {given.method}: {text}", flush=True)


if __name__ == "__main__":
    main()
