"""Time smooths beside mgcv, and the lasso's path beside glmnet, on the same data and one thread.

R's packages are included if Rscript has them, and their answers must then agree with ours.
glmnet has only two ranks, so it gets the five cut in two. The run takes about a minute.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from speed import has_r_package, run_r, timed
from threadpoolctl import threadpool_limits

import ordstat
from ordstat.models import Cumulative
from ordstat.models.likelihood.penalty_path import path_of

CUTS = [-1.5, -0.3, 0.8, 2.2]
EDF_WITHIN, SLOPES_WITHIN = 0.15, 0.005


def in_r(package, job, data, *arguments):
    if not has_r_package(package):
        return np.nan, None
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "data.csv", index=False)
        return run_r(Path(__file__).with_suffix(".R"), job, path, *arguments)


def smooths(rows):
    rng = np.random.default_rng(0)
    a, b, c = rng.random((3, rows))
    latent = 1.5 * np.sin(2 * np.pi * a) + 2.5 * np.exp(-40 * (b - 0.6) ** 2)
    latent += 4 * (c - 0.5) ** 2 - 0.7 + rng.logistic(size=rows)
    data = pd.DataFrame({"a": a, "b": b, "c": c, "y": np.digitize(latent, CUTS) + 1})

    def work():
        return ordstat.fit("y ~ s(a) + s(b) + s(c)", data)

    edf = work().smooth_terms().to_frame()["edf"]
    ours, (theirs, their_edf) = timed(work), in_r("mgcv", "smooths", data)
    if their_edf:
        assert abs(edf.to_numpy() - their_edf).max() < EDF_WITHIN
    print(
        f"Three smooths, {rows:,} rows: {ours:.3f} s; gam {theirs:.3f} s, {theirs / ours:.1f}x"
    )


def lasso(rows, width):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, width)) + 0.5 * rng.normal(size=(rows, 1))
    latent = x[:, :10] @ np.resize([0.6, -0.4], 10) + rng.logistic(size=rows)
    data = pd.DataFrame(x).add_prefix("x").assign(y=np.digitize(latent, CUTS) + 1)
    model = Cumulative(penalty="tune", l1_ratio=1)
    # The path alone has no public door.
    its_rows = ordstat.fit("y ~ .", data, Cumulative(penalty=1))._fit.training.rows
    works = {
        ("path", 20): lambda: path_of(its_rows, model, 20),
        ("tuned", 30): lambda: ordstat.fit("y ~ .", data, model),
    }
    for (job, count), work in works.items():
        ours, penalties = timed(work), path_of(its_rows, model, count).penalties
        theirs, slopes = in_r("glmnet", job, data, ",".join(map(str, penalties)))
        if slopes:
            last = Cumulative(penalty=penalties[-1], l1_ratio=1)
            binary = ordstat.fit("I(y > 3) ~ .", data, last).params[:-1]
            assert abs(binary.to_numpy() - slopes).max() < SLOPES_WITHIN
        print(
            f"Lasso, {job}, {rows:,} by {width}: {ours:.3f} s; glmnet {theirs:.3f} s; "
            f"ours takes {ours / theirs:.1f} times as long"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    for rows in [1_000] if quick else [5_000, 50_000]:
        smooths(rows)
    lasso(*((200, 20) if quick else (2_000, 200)))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
