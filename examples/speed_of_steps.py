"""Time the steps that follow a fit, beside that fit, at a usual size and at ten times that.

    python examples/speed_of_steps.py [targets|scale|continuous] [--only NAME ...] [--quick]

`targets` has the steps that could most easily dwarf the fit, and R's orm if Rscript has rms. The
other two parts time every method, for five ranks and for as many values as rows.
"""

import argparse
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import pyplot
from speed import has_r_package, run_r, timed
from threadpoolctl import threadpool_limits

import ordstat

FORMULA = "y ~ arm + x + z + site"
AGREES_WITHIN = 1e-5
LONG_ENOUGH = 0.5  # seconds of runs of one step


def trial(rows, ranks=None, sites=3, seed=0):
    """A skewed outcome with as many values as rows, or cut into ranks. Clusters have 20 rows."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"arm": rng.integers(2, size=rows), "g": np.arange(rows) // 20})
    data["x"], data["z"] = rng.normal(size=(2, rows))
    data["site"] = pd.Categorical(rng.integers(sites, size=rows))
    latent = 0.5 * data.arm + data.x + rng.logistic(size=rows)
    if ranks is None:
        return data.assign(y=np.exp(latent / 3))
    return data.assign(y=pd.qcut(latent, ranks, labels=False))


def step_seconds(step, formula, data):
    """The median over runs on fresh fits, since a fit keeps what it has worked out."""
    seconds = []
    while len(seconds) < 9 and sum(seconds) < LONG_ENOUGH:
        fit = ordstat.fit(formula, data)
        start = time.process_time()
        step(fit)
        seconds.append(time.process_time() - start)
        pyplot.close("all")
    return np.median(seconds)


def peak_megabytes(step, formula, data):
    fit = ordstat.fit(formula, data)
    tracemalloc.start()
    step(fit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def target(name, step, tables, formula=FORMULA):
    print(f"\n{name}")
    for label, data in tables.items():
        seconds = step_seconds(step, formula, data)
        of_fit = timed(lambda data=data: ordstat.fit(formula, data))
        print(
            f"  {label:28}{seconds:8.3f} s{seconds / of_fit:8.1f} fits"
            f"{peak_megabytes(step, formula, data):7.0f} MB",
            flush=True,
        )


def beside_orm(data, n_rows):
    """Means and medians with their intervals, for the first rows, given the fit."""
    new = data[:n_rows]

    def step(fit):
        frames = [fit.probabilities(new, outcome="mean"), fit.probabilities(new, q=0.5)]
        return pd.concat(frames)[["estimate", "conf_low", "conf_high"]].to_numpy()

    ours = step_seconds(step, FORMULA, data)
    line = f"  {n_rows:,} of {len(data):,} rows: {ours:.3f} s"
    if has_r_package("rms"):
        with tempfile.TemporaryDirectory() as folder:
            data.to_csv(path := Path(folder) / "data.csv", index=False)
            script = Path(__file__).with_suffix(".R")
            seconds, theirs = run_r(script, path, FORMULA, n_rows)
        answer = step(ordstat.fit(FORMULA, data))
        gap = abs(np.reshape(theirs, answer.shape) / answer - 1).max()
        line += f"; orm {seconds:.2f} s, or {seconds / ours:.0f} times as long; within {gap:.0e}"
        if gap > AGREES_WITHIN:
            raise SystemExit(f"{line}\norm's answers differ.")
    print(line, flush=True)


def targets(shrink):
    def by_rows(usual, ranks=None):
        sizes = usual // shrink, 10 * usual // shrink
        return {f"{rows:,} rows": trial(rows, ranks) for rows in sizes}

    def cluster_tests(fit):
        return fit.robust("g").tidy()

    target("Cluster tests, four ranks", cluster_tests, by_rows(10_000, 4))
    for rule in (None, ordstat.FBeta()):
        name = type(rule).__name__ if rule else "the default rule"
        new = trial(100, seed=1)
        target(
            f"predict, 100 rows, {name}",
            lambda fit, rule=rule, new=new: fit.predict(new, rule),
            by_rows(1_000),
        )
    print("\nMeans and medians with intervals")
    for data in by_rows(500).values():
        beside_orm(data, min(len(data), 100))
    target("Cluster tests, continuous", cluster_tests, by_rows(1_000))
    resamples = 200 // shrink
    target(
        f"validate, continuous, {resamples} resamples",
        lambda fit: fit.validate(resamples=resamples),
        by_rows(1_000),
    )
    tables = {
        f"{sites} levels": trial(10_000 // shrink, 5, sites)
        for sites in (10, max(100 // shrink, 20))
    }
    target("All pairs", lambda fit: fit.contrasts("site", pairs="all"), tables)


def methods(is_continuous, new, folder):
    """A call of each public method that a fit without random terms or transitions has."""
    bar = 1.5 if is_continuous else 3
    mean = {"outcome": "mean"} if is_continuous else {}
    path = Path(folder) / "model.ordstat"
    calls = {
        "summary": lambda fit: str(fit.summary()),
        "summary, no scores": lambda fit: str(fit.summary(scores=False)),
        "update": lambda fit: fit.update(". ~ . - z"),
        "robust": lambda fit: fit.robust("g").tidy(),
        "robust, no clusters": lambda fit: fit.robust().tidy(),
        "save": lambda fit: fit.save(path, rows="needed"),
        "load": lambda _: ordstat.load(path),
        "conf_int, profile": lambda fit: fit.conf_int(method="profile"),
        "wald_test": lambda fit: fit.wald_test("x = z"),
        "probabilities": lambda fit: fit.probabilities(**mean),
        "probabilities, median": lambda fit: fit.probabilities(q=0.5),
        "probabilities, at_least": lambda fit: fit.probabilities(at_least=bar),
        "average_probabilities": lambda fit: fit.average_probabilities(
            by="arm", **mean
        ),
        "margins": lambda fit: fit.margins(**mean),
        "contrasts": lambda fit: fit.contrasts("site", outcome="mean"),
        "treatment_effects": lambda fit: fit.treatment_effects("arm", at_least=bar),
        "subgroups": lambda fit: fit.subgroups("arm", "site"),
        "power": lambda fit: fit.power("arm", 200),
        "predict_proba": lambda fit: fit.predict_proba(new[:200]),
        "augment": lambda fit: fit.augment(new[:200]),
        "score": lambda fit: fit.score(new),
        "calibrate": lambda fit: fit.calibrate(new[:500]),
        "referral_curve": lambda fit: fit.referral_curve(bar=fit.levels[3]),
        "decision_curve": lambda fit: fit.decision_curve(bar),
        "triage": lambda fit: fit.triage(fit.levels[3]),
        "plot_effect": lambda fit: fit.plot_effect("x"),
        "plot_subgroups": lambda fit: fit.plot_subgroups("arm", "site"),
        "table": lambda fit: str(ordstat.table(fit)),
        "evaluate": lambda fit: str(ordstat.evaluate(fit).summary()),
    }
    without_arguments = """tidy glance conf_int cov_params equation drop1 anova brant nominal_test
        scale_test goodness_of_fit residuals influence simulate validate importance predict
        agreement plot_forest plot_proportional_odds plot_check plot_residuals plot_intervals
        plot_calibration"""
    for name in without_arguments.split():
        calls[name] = lambda fit, name=name: getattr(fit, name)()
    return calls


def every_method(ranks, usual, only):
    columns = {}
    for rows in (usual, 10 * usual):
        data, new = trial(rows, ranks), trial(rows, ranks, seed=1)
        new.index += rows
        column = columns[rows] = {"fit": timed(lambda d=data: ordstat.fit(FORMULA, d))}
        with tempfile.TemporaryDirectory() as folder:
            for name, step in methods(ranks is None, new, folder).items():
                if only and name.partition(",")[0] not in only:
                    continue
                try:
                    column[name] = step_seconds(step, FORMULA, data)
                except ordstat.OrdstatError as error:
                    print(f"{name} at {rows:,} rows: {error}", flush=True)
    table = pd.DataFrame(columns)
    small, large = table[usual], table[10 * usual]
    table = table.assign(growth=large / small, fits=large / large["fit"])
    print(table.round({usual: 3, 10 * usual: 3, "growth": 1, "fits": 1}).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["targets", "scale", "continuous"])
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--quick", action="store_true")
    given = parser.parse_args()
    shrink = 10 if given.quick else 1
    if given.part in (None, "targets"):
        targets(shrink)
    if given.part in (None, "scale"):
        every_method(5, 10_000 // shrink, given.only)
    if given.part in (None, "continuous"):
        every_method(None, 1_000 // shrink, given.only)


if __name__ == "__main__":
    matplotlib.use("Agg")
    warnings.simplefilter("ignore", ordstat.OrdstatWarning)
    with threadpool_limits(1):
        main()
