"""Programs that need commit b184272 or later. Each returns its results by name."""

from pathlib import Path

import numpy as np

import ordstat
from ordstat import models
from tests.released.calls import FORMULA, outputs_of, regression, rows
from tests.support import HERE, grouped, two_arms, with_gaps

TRIAL = "y ~ arm + x + g"


def further_families():
    chosen = {
        "adjacent": "adjacent",
        "stopping": "stopping",
        "continuation": models.Sequential("cloglog", direction="continuation"),
        "multinomial": "multinomial",
        "firth": models.Cumulative(firth=True),
    }
    fits = {name: ordstat.fit(FORMULA, rows(), model) for name, model in chosen.items()}
    fits["subset"] = ordstat.fit(FORMULA, rows(), subset="u > -1 & n %in% c(1, 2)")
    return {name: regression(fit) for name, fit in fits.items()}


def boosting():
    model = models.Boosting(learning_rate=0.2, max_iter=10)
    return {"proba": ordstat.fit(FORMULA, rows(), model).predict_proba(rows(3, 1))}


def further_formulas():
    data = with_gaps(rows(), "u")
    terms = [
        "x + ifelse(is.na(u), 0, u) + is.na(u)",
        "interaction(g, x > 0) + findInterval(z, seq(-1, 1))",
        'paste0(g, "1") + signif(x, 2) + as.character(n)',
    ]
    fits = {each: ordstat.fit(f"y ~ {each}", data) for each in terms}
    return {text: [fit.nobs, fit.llf, fit.params] for text, fit in fits.items()}


def clusters():
    fit = ordstat.fit(FORMULA, rows(), cluster="school")
    return {
        "tidy": fit.tidy(),
        "anova": fit.anova(),
        "brant": fit.brant(),
        "margins": fit.margins("x"),
        "large-sample": fit.robust("school", tests="large-sample").tidy(),
    }


def random_terms():
    data, new = grouped(), grouped(3, 2, seed=1)
    fit = ordstat.fit("y ~ x + arm + (1 | id)", data)
    crossed = fit.update(". ~ . + (1 | item)", model=models.Cumulative(quadrature=1))
    slopes = ordstat.fit("y ~ x + t + (1 + t | id)", grouped(slope_sd=0.6))
    return {
        "fits": [[each.tidy(), each.llf] for each in (fit, crossed, slopes)],
        "components": fit.variance_components(icc=True),
        "effects": fit.random_effects(),
        "known": fit.predict_proba(new),
        "marginal": fit.probabilities(new, random="marginal"),
        "anova": fit.update("y ~ x + arm").anova(fit),
        "evaluate": ordstat.evaluate(
            fit, scheme=ordstat.CrossValidation(3), random="conditional"
        ).score,
    }


def _with_replicates(table):
    """A jackknife that leaves out each of eight sets of sites in turn."""
    kept = {f"rep{k}": table.w * (table.site % 8 != k) * 8 / 7 for k in range(8)}
    return table.assign(stratum=table.site % 3, sites=50, **kept)


def surveys():
    data = _with_replicates(two_arms())
    designs = {
        "stages": ordstat.Survey("w", strata="stratum", clusters="site", fpc="sites"),
        "replicates": ordstat.Survey(
            "w", replicates=[f"rep{k}" for k in range(8)], method="jk1", mse=True
        ),
    }
    fits = {k: ordstat.fit(TRIAL, data, survey=each) for k, each in designs.items()}
    fits["domain"] = fits["stages"].update(subset="sex == 'f'")
    return {k: [f.tidy(), f.anova(), f.margins("arm")] for k, f in fits.items()}


def imputation():
    data = with_gaps(two_arms()[["y", "arm", "x", "g"]], "x", "g", share=0.15)
    tables = ordstat.impute(data, 4, iterations=3, seed=1)
    fit = ordstat.fit(TRIAL, tables)
    return {
        "filled": tables[0].x[data.x.isna()],
        "pooled": [fit.tidy(), fit.anova(), fit.margins("arm")],
        "pool": ordstat.pool([ordstat.fit(TRIAL, each) for each in tables]).tidy(),
    }


def partitions():
    from dask.dataframe import from_pandas

    fit = ordstat.fit(TRIAL, from_pandas(two_arms(), 3), weights="n")
    return {
        "tidy": [fit.tidy(), fit.robust("site").tidy()],
        "margins": fit.margins("x"),
        "score": fit.score(),
    }


def trials():
    data = two_arms()
    fit, shares = ordstat.fit(TRIAL, data), [0.3, 0.3, 0.4]
    return {
        "describe": ordstat.describe(data, by="arm", variables=["x", "g"]),
        "contrasts": fit.contrasts("g", pairs="all", average="balanced"),
        "mean": fit.average_probabilities(by="arm", outcome="mean"),
        "at least": fit.margins("x", outcome="at_least"),
        "treatment_effects": fit.treatment_effects("arm", at_least=3),
        "subgroups": fit.subgroups("arm", ["sex"]),
        "sample_size": ordstat.sample_size(shares, 2).n,
        "power": ordstat.power(shares, 2, 200).power,
        "inline": ordstat.table(fit, layout="inline"),
    }


def validation():
    fit, new = ordstat.fit(FORMULA, rows()), rows(120, 1)
    return {
        "optimism": fit.validate(resamples=20),
        "held out": fit.validate(new, resamples=20),
        "importance": fit.importance(new),
    }


def saved_with_rows():
    fit = ordstat.fit("y ~ x + arm + (1 | id)", grouped())
    fit.save("mixed.ordstat", rows=True)
    loaded = ordstat.load("mixed.ordstat")
    return {"tidy": loaded.tidy(), "proba": loaded.predict_proba(grouped(3, 2, 1))}


def survey_exports():
    names = ("qualtrics.csv", "surveymonkey.csv")
    return {name: ordstat.read(HERE / "cases" / "files" / name) for name in names}


_READ = (
    "--sep , --decimal . --encoding utf-8 --header 1 --skip 3 --missing -99 "
    "--text g --value-labels"
)
_FIT = "--levels 1,2,3,4 --nominal sex --scale x --weights n --seed 2"
_DESIGN = (
    "--sampling-weights w --strata stratum --cluster site --fpc sites --lonely adjust"
)
_REPLICATES = (
    "--sampling-weights w --replicates 'rep*' --replicate-method jk1 "
    "--replicate-scale 0.9 --mse --survey-df 7"
)
_FAY = "--sampling-weights w --replicates 'fay*' --replicate-method fay --rho 0.5"
_SUBSET = "--subset 'x > -1.5'"
_MIXED = "'y ~ arm + x + (1 | site)' trial.csv --quadrature 3"
_PRINT = "--label x=Dose --digits 2 --out out.md"
_IMPUTE = "--impute 3 --impute-from sex"
COMMANDS = [
    f"fit '{TRIAL}' trial.csv --firth {_SUBSET} --table t.md --layout inline --label x=X",
    f"fit '{TRIAL}' trial.csv --cluster site --large-sample",
    f"fit '{TRIAL}' gaps.csv {_IMPUTE}",
    f"fit {_MIXED} --random conditional --save m",
    "predict m trial.csv --random marginal",
    f"evaluate {_MIXED} --random conditional --folds 3",
    f"evaluate '{TRIAL}' trial.csv --firth {_SUBSET} --folds 3",
    f"compare {_MIXED} --random marginal --against '. ~ . + g' --folds 3",
    f"compare '{TRIAL}' trial.csv --firth {_SUBSET} --against '. ~ . - g' --folds 3",
    f"contrasts '{TRIAL}' trial.csv g {_READ} {_FIT} {_PRINT} --model probit",
    f"contrasts '{TRIAL}' trial.xlsx g --sheet Rows --pairs all --adjust holm --firth "
    f"--average balanced --outcome mean --by arm --at x=0,1 --alpha 0.1 {_SUBSET}",
    f"treatment-effects '{TRIAL}' trial.csv arm {_READ} {_FIT} {_PRINT} --model logit",
    f"treatment-effects '{TRIAL}' trial.xlsx arm --sheet Rows --at-least 2 --firth "
    f"--better lower --control drug --by g --at x=0 --alpha 0.1 {_SUBSET}",
    f"describe trial.csv {_READ} {_PRINT} --by arm --variables x,g --weights n",
    f"describe trial.xlsx --sheet Rows --variables x --statistic mean --overall {_SUBSET}",
    *(
        f"{command} {options}"
        for command in (
            "fit 'y ~ arm' trial.csv",
            "evaluate 'y ~ arm' trial.csv --folds 3",
            "compare 'y ~ arm' trial.csv --against '. ~ . + x' --folds 3",
            "contrasts 'y ~ arm' trial.csv arm",
            "treatment-effects 'y ~ arm' trial.csv arm",
            "describe trial.csv --by arm --variables x",
        )
        for options in (_DESIGN, _REPLICATES, _FAY)
    ),
    *(
        f"{command} {data} arm {options}"
        for command in ("contrasts", "treatment-effects")
        for data, options in (
            ("'y ~ arm + x' gaps.csv", _IMPUTE),
            ("'y ~ arm + x' trial.csv", "--robust --large-sample"),
            (_MIXED, ""),
        )
    ),
]


def command_line_for_studies():
    data = _with_replicates(two_arms(120).round(3))
    halves = np.random.default_rng(0).choice([0.5, 1.5], (8, 24))
    data = data.assign(
        **{f"fay{k}": data.w * h[data.site] for k, h in enumerate(halves)}
    )
    Path("trial.csv").write_text(data.to_csv(index=False))
    data.to_excel("trial.xlsx", sheet_name="Rows", index=False)
    with_gaps(data[["y", "arm", "x", "g", "sex"]], "x").to_csv("gaps.csv", index=False)
    return outputs_of(COMMANDS)


PROGRAMS = (
    further_families,
    boosting,
    further_formulas,
    clusters,
    random_terms,
    surveys,
    imputation,
    partitions,
    trials,
    validation,
    saved_with_rows,
    survey_exports,
    command_line_for_studies,
)
