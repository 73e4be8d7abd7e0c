"""How often `compare` calls two equally good models different, under each scheme.

The response depends equally on a and b. One model sees only a, the other only b.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import ordstat
from ordstat import CrossTesting, CrossValidation, Holdout

SCHEMES = {
    "One holdout": Holdout(1 / 3),
    "20 holdouts": Holdout(1 / 3, repeats=20),
    "10-fold cross-validation": CrossValidation(10),
    "10-fold, 5 repeats": CrossValidation(10, repeats=5),
    "Cross-testing": CrossTesting(),
    "Cross-testing, 5 repeats": CrossTesting(repeats=5),
    "Vagel's variant": CrossTesting(variant="vagel"),
    "Vagel's variant, 5 repeats": CrossTesting(variant="vagel", repeats=5),
}


def tests_on_one_sample(scheme: object, rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows))
    y = np.searchsorted([-2, -0.6, 0.6, 2], a + b + rng.logistic(size=rows))
    fit = ordstat.fit("y ~ a", {"y": y, "a": a, "b": b})
    rivals = {"a": fit, "b": fit.update("y ~ b")}
    # Unless it is asked for, Wilcoxon's test is withheld wherever it fails.
    result = ordstat.compare(rivals, scheme=replace(scheme, seed=seed), test="wilcoxon")
    return result.tests


def rejection_rates(
    scheme: object, samples: int, rows: int, jobs: int = 1
) -> pd.DataFrame:
    runs = Parallel(jobs)(
        delayed(tests_on_one_sample)(scheme, rows, s) for s in range(samples)
    )
    p_values = pd.concat(runs).set_index("metric")[["p_corrected", "p_wilcoxon"]]
    rates = (p_values < 0.05).groupby("metric").mean()
    return rates.where(p_values.notna().groupby("metric").any())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    rows = {}
    for name, scheme in SCHEMES.items():
        rates = rejection_rates(scheme, options.samples, options.rows, options.jobs)
        rows[name] = {**rates["p_corrected"], "f1, Wilcoxon": rates["p_wilcoxon"]["f1"]}
    print("Share of samples with p < 0.05, or NaN if the test is withheld")
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
