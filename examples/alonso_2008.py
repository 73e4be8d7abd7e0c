"""Tables 3 to 5 of Alonso et al. (2008), with ordstat's own models added.

Twelve data sets, each cut into 5 and 10 ranks, with 20 random splits apiece. As in the
paper, every split trains on the same number of rows from each rank. The whole run takes
two to three processor hours. Finished splits are kept in the output folder, so the same
command resumes after a stop. `--quick` takes about a minute.
"""

import argparse
from pathlib import Path

import numpy as np

import ordstat
from ordstat.models import SVM, GaussianProcess

TRAINING_ROWS = {
    "pyrimidines": 50,
    "triazines": 100,
    "wisconsin": 150,
    "machine_cpu": 150,
    "auto_mpg": 200,
    "boston": 300,
    "stock": 300,
    "abalone": 300,
    "bank": 300,
    "computer": 300,
    "california": 300,
    "census": 300,
}
SEED = 2008
TUNED, SINGLE = ordstat.FBeta("tune"), ordstat.Point("mode")
PAPERS_GP = GaussianProcess("rbf", separate_lengths=False)
PAPERS_SVM = SVM(search="fine", folds=2, repeats=5)
LEARNERS = {
    "nd_MAP": {"model": PAPERS_GP, "rule": TUNED},
    "nd_SVM": {"model": PAPERS_SVM, "rule": TUNED},
    "MAP": {"model": PAPERS_GP, "rule": SINGLE},
    "SVM": {"model": PAPERS_SVM, "rule": SINGLE},
    "logit": "logit",
    "mord": "all_threshold",
    "svm": "svm",
    "gp": "gp",
    "ensemble": "ensemble",
}
# As in the paper, a single-rank learner is tested against its own interval form.
REFERENCES = dict.fromkeys(LEARNERS, "nd_MAP") | {"SVM": "nd_SVM"}
TABLES = {
    "f1": "table3",
    "recall": "table4_recall",
    "mean_size": "table4_size",
    "linear_loss": "table5",
}


def equal_count_splits(ranks, n_train, splits):
    """Training rows drawn in equal numbers from each rank; all the others are for testing."""
    rng, codes = np.random.default_rng(SEED), ranks.cat.codes.to_numpy()
    by_rank = [np.flatnonzero(codes == code) for code in np.unique(codes)]
    count = n_train // len(by_rank)
    for _ in range(splits):
        train = np.concatenate([rng.permutation(rows)[:count] for rows in by_rank])
        yield train, np.setdiff1d(np.arange(len(codes)), train)


def tasks(names, all_bins, splits, folder):
    found = {}
    for bins in all_bins:
        for name in names:
            data = ordstat.datasets.load(name, folder)
            data["target"] = ordstat.equal_frequency(data["target"], bins, ties="split")
            scheme = ordstat.CrossValidation(
                equal_count_splits(data["target"], TRAINING_ROWS[name], splits),
                seed=SEED,
                inner_folds=2,
                inner_repeats=5,
            )
            found[f"{bins} bins", name] = {
                "formula": "target ~ .",
                "data": data,
                "scheme": scheme,
            }
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two tasks, two splits")
    parser.add_argument("--data", help="a folder with the data, to spare the download")
    parser.add_argument("--out", type=Path, default=Path("alonso_2008"))
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    size = (
        (["pyrimidines", "machine_cpu"], [5], 2)
        if options.quick
        else (TRAINING_ROWS, [5, 10], 20)
    )
    result = ordstat.benchmark(
        tasks(*size, options.data),
        LEARNERS,
        reference=REFERENCES,
        n_jobs=options.jobs,
        checkpoint=options.out / "splits",
    )
    print(result.summary())
    for metric, name in TABLES.items():
        for suffix in ("tex", "md", "csv"):
            result.table(metric).save(options.out / f"{name}.{suffix}")


if __name__ == "__main__":
    main()
