"""Time ordstat beside statsmodels' OrderedModel, from formula to standard errors."""

import argparse
import platform
import time

import numpy as np
import pandas as pd
from statsmodels.miscmodels.ordinal_model import OrderedModel
from threadpoolctl import threadpool_limits

import ordstat


def simulate(rows: int, predictors: int, ranks: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, predictors))
    latent = x @ rng.normal(0, 0.3, predictors) + rng.logistic(size=rows)
    return (
        pd.DataFrame(x).add_prefix("x").assign(y=ordstat.equal_frequency(latent, ranks))
    )


def with_ordstat(formula: str, data: pd.DataFrame) -> pd.DataFrame:
    fit = ordstat.fit(formula, data)
    return pd.DataFrame({"estimate": fit.params, "error": fit.bse})


def with_statsmodels(formula: str, data: pd.DataFrame) -> pd.DataFrame:
    model = OrderedModel.from_formula(formula, data, distr="logit")
    fit = model.fit(method="bfgs", disp=False)
    return pd.DataFrame({"estimate": fit.params, "error": fit.bse})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--predictors", type=int, default=20)
    parser.add_argument("--ranks", type=int, default=5)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    data = simulate(options.rows, options.predictors, options.ranks)
    slopes = list(data.columns[:-1])
    formula = f"y ~ {' + '.join(slopes)}"

    contenders = {"ordstat": with_ordstat, "OrderedModel, BFGS": with_statsmodels}
    seconds, answers = {name: [] for name in contenders}, {}
    with threadpool_limits(1):
        for _ in range(options.runs):
            for name, contender in contenders.items():
                start = time.perf_counter()
                answers[name] = contender(formula, data).loc[slopes]
                seconds[name].append(time.perf_counter() - start)

    ours, theirs = answers.values()
    gap = ((ours - theirs).abs().max(axis=1) / ours["error"]).max()
    if gap > 0.05:
        raise SystemExit(f"The answers differ by {gap:.2f} standard errors.")
    medians = {name: np.median(times) for name, times in seconds.items()}
    print(
        f"{options.rows:,} rows, {options.predictors} predictors, {options.ranks} ranks; "
        f"one thread on {platform.machine()}; median of {options.runs} runs"
    )
    for name, median in medians.items():
        print(f"{name:20}{median:9.3f} s{median / medians['ordstat']:8.0f} x")
    print(f"Slopes and errors agree within {gap:.1e} standard errors.")


if __name__ == "__main__":
    main()
