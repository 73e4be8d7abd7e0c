"""Coverage, size and gaps of ordstat's intervals, beside MAPIE's sets on the same posteriors.

Each repeat fits proportional odds to 500 rows, calibrates on 500 others and tests on the rest.
With --by-site, each site is calibrated apart.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from mapie.classification import SplitConformalClassifier

import ordstat
from ordstat.sklearn import IntervalClassifier

PREDICTORS = {
    "marriage": ["age", "yrs_married", "children", "religious", "educ", "affairs"],
    "wvs": ["age", "country", "gender", "religion", "degree"],
    "soup": ["PRODID", "DAY", "SOUPTYPE", "SOUPFREQ", "COLD", "AGEGROUP"],
    "housing": ["Infl", "Type", "Cont"],
}
SITES = {"wvs": "country", "soup": "LOCATION", "housing": "Type"}


def described(sets: np.ndarray, y: np.ndarray) -> dict[str, float]:
    filled = sets.cumsum(axis=1).astype(bool) & sets[:, ::-1].cumsum(axis=1)[
        :, ::-1
    ].astype(bool)
    return {
        "coverage": filled[np.arange(len(y)), y].mean(),
        "size": filled.sum(axis=1).mean(),
        "gaps": (filled != sets).any(axis=1).mean(),
        "empty": (~sets.any(axis=1)).mean(),
    }


def one_repeat(x, y, sites, level, seed):
    """MAPIE has no groups, so it is calibrated and applied in each site apart."""
    train, calibrate, test = np.split(
        np.random.default_rng(seed).permutation(len(y)), [500, 1000]
    )
    ranks, table = np.arange(y.max() + 1), x.assign(y=y, site=sites)
    model = IntervalClassifier(levels=list(ranks)).fit(x.iloc[train], y[train])
    rule = ordstat.Coverage(level, by="site" if sites.any() else None)
    fit = model.fit_.calibrate(table.iloc[calibrate], rule)
    ours = fit.predict(table.iloc[test])[["lower", "upper"]].to_numpy(int)
    sets = {
        "ordstat": (ours[:, :1] <= ranks) & (ranks <= ours[:, 1:]),
        "MAPIE": np.zeros((len(test), len(ranks)), dtype=bool),
    }
    for site in np.unique(sites):
        own, is_here = calibrate[sites[calibrate] == site], sites[test] == site
        mapie = SplitConformalClassifier(
            model, level, conformity_score="lac", prefit=True
        )
        mapie.conformalize(x.iloc[own], y[own])
        sets["MAPIE"][is_here] = mapie.predict_set(x.iloc[test[is_here]])[1][:, :, 0]
    return pd.DataFrame(
        {name: described(each, y[test]) for name, each in sets.items()}
    ).T


def mean_of_repeats(x, y, sites, level, repeats):
    return (
        sum(one_repeat(x, y, sites, level, seed) for seed in range(repeats)) / repeats
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=50)
    parser.add_argument("--by-site", action="store_true")
    options = parser.parse_args()
    warnings.filterwarnings(
        "ignore", "X does not have valid feature names"
    )  # MAPIE drops them
    results = {}
    for name in SITES if options.by_site else PREDICTORS:
        data, predictors = ordstat.datasets.load(name), PREDICTORS[name]
        response = data.attrs["response"]
        data = data.loc[data.index.repeat(data.get("Freq", 1))].reset_index(drop=True)
        x, y = (
            pd.get_dummies(data[predictors], drop_first=True, dtype=float),
            data[response].cat.codes.to_numpy(),
        )
        sites = pd.factorize(data[SITES[name]])[0] if options.by_site else 0 * y
        for level in (0.8, 0.9):
            asked = mean_of_repeats(x, y, sites, level, options.repeats)
            theirs = asked.loc["MAPIE", "coverage"]
            if abs(theirs - asked.loc["ordstat", "coverage"]) > 0.01:
                matched = mean_of_repeats(x, y, sites, theirs, options.repeats)
                asked.loc["ordstat, at MAPIE's coverage"] = matched.loc["ordstat"]
            results[name, level] = asked
    print("Coverage and size are with any gaps filled.")
    print(pd.concat(results).round(3).to_string())


if __name__ == "__main__":
    main()
