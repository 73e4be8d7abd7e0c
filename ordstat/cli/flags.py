"""The flags that several commands share. This imports nothing slow."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from typer import Argument, Option

Formula: TypeAlias = Annotated[str, Argument(help='Such as "rating ~ temp + contact".')]
Data: TypeAlias = Annotated[
    str, Argument(help="A file, a folder of Parquet files, or an example such as anes.")
]
Model: TypeAlias = Annotated[
    str,
    Option(
        help="logit, probit, cloglog, loglog, cauchit, adjacent, stopping, multinomial, "
        "gp, svm, boosting, ensemble, or one of mord's."
    ),
]
Rule: TypeAlias = Annotated[
    str | None,
    Option(
        help="beta=1 (the default), beta=tune, mode, median, u65 or u80; central=0.8 (the "
        "default above 50 ranks); coverage=0.9, with "
        ",by=site or ,by_rank; or to refer rows budget=0.2, error=0.05 or cost=0.3, with ,bar=3, "
        ",loss=linear or ,confidence=0.95."
    ),
]
SavedModel: TypeAlias = Annotated[Path, Argument(help="A file from fit --save.")]
SaveRows: TypeAlias = Annotated[
    str | None,
    Option(
        help="What that file holds of the rows: none (the default), needed for what the "
        "model works from, or all."
    ),
]
Random: TypeAlias = Annotated[
    str | None,
    Option(
        help="With random terms: conditional, for new rows of known groups, or marginal, "
        "to average over groups."
    ),
]
Weights: TypeAlias = Annotated[str | None, Option(help="A column of frequencies.")]
Counts: TypeAlias = Annotated[
    str | None, Option(help="A column of frequencies that look like survey weights.")
]
SamplingWeights: TypeAlias = Annotated[
    str | None, Option(help="A column of survey weights.")
]
Units: TypeAlias = Annotated[
    str | None, Option(help='A survey\'s sampling units, by stage: "a,b".')
]
Clusters: TypeAlias = Annotated[
    str | None,
    Option(
        help='A column of clusters to keep whole, or a survey\'s units by stage: "a,b".'
    ),
]
Subset: TypeAlias = Annotated[
    str | None, Option(help='The rows to use, such as "age >= 18".')
]
Labels: TypeAlias = Annotated[
    list[str] | None,
    Option(
        help='Your words for a column or level: "age=Age (years)". May be repeated.'
    ),
]
Alpha: TypeAlias = Annotated[float, Option(help="One minus the confidence level.")]
By: TypeAlias = Annotated[
    str | None, Option(help='Compare within the groups of these columns: "a,b".')
]
At: TypeAlias = Annotated[
    list[str] | None, Option(help='Set a predictor: "age=30,60". May be repeated.')
]
Better: TypeAlias = Annotated[
    str, Option(help="Which ranks are good: higher or lower.")
]
Digits: TypeAlias = Annotated[
    int | None, Option(help="The number of decimals to print.")
]
Json: TypeAlias = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Out: TypeAlias = Annotated[
    Path | None,
    Option(help="Also write the result as .tex, .docx, .html, .md, .csv or .txt."),
]


@dataclass(frozen=True)
class Fitting:
    levels: Annotated[
        str | None,
        Option(help='The ranks from lowest to highest: "a,b,c" or "a < b < c".'),
    ] = None
    weights: Weights = None
    counts: Counts = None
    sampling_weights: SamplingWeights = None
    subset: Subset = None
    firth: Annotated[
        bool, Option("--firth", help="Give a cumulative link Firth's bias reduction.")
    ] = False
    penalty: Annotated[
        str | None, Option(help="A cumulative link's penalty: a number, or tune.")
    ] = None
    l1_ratio: Annotated[
        float | None, Option(help="The lasso's share of the penalty; 0 is the ridge.")
    ] = None
    unpenalised: Annotated[
        str | None, Option(help="Terms that the penalty leaves alone, joined by +.")
    ] = None
    quadrature: Annotated[
        int | None,
        Option(
            help="Nodes for random terms; 1 is Laplace. By default, as many as needed."
        ),
    ] = None
    nominal: Annotated[
        str | None,
        Option(
            help="Terms with an effect at each threshold, by_cut(x, 'linear'), or auto."
        ),
    ] = None
    scale: Annotated[
        str | None, Option(help="Terms that change the latent spread.")
    ] = None
    subject: Annotated[
        str | None, Option(help="For a model of transitions, the column of subjects.")
    ] = None
    time: Annotated[str | None, Option(help="Its column of times.")] = None
    previous: Annotated[
        str | None,
        Option(help="Its column of last states, unless the formula has previous(y)."),
    ] = None
    absorbing: Annotated[
        str | None, Option(help='The states that nobody leaves: "a,b".')
    ] = None
    rule: Rule = None
    seed: Annotated[int, Option(help="Fixes the folds and anything else random.")] = 0


@dataclass(frozen=True)
class Errors:
    robust: Annotated[
        bool, Option("--robust", help="Use sandwich standard errors.")
    ] = False
    cluster: Annotated[
        str | None,
        Option(
            help='A column to cluster those errors by, or a survey\'s units by stage: "a,b".'
        ),
    ] = None
    large_sample: Annotated[
        bool,
        Option("--large-sample", help="Give robust errors R's z and chi-square tests."),
    ] = False


@dataclass(frozen=True)
class SurveyFlags:
    strata: Annotated[str | None, Option(help="A survey's column of strata.")] = None
    fpc: Annotated[
        str | None,
        Option(help='Its populations or sampling fractions, by stage: "a,b".'),
    ] = None
    lonely: Annotated[
        str | None,
        Option(
            help="For a stratum with one unit: fail, certainty, remove, adjust or average."
        ),
    ] = None
    replicates: Annotated[
        str | None, Option(help='Its columns of replicate weights: "a,b,c" or "rep*".')
    ] = None
    replicate_method: Annotated[
        str | None, Option(help="brr, fay, jk1, jk2, jkn, bootstrap or sdr.")
    ] = None
    rho: Annotated[float | None, Option(help="Fay's coefficient.")] = None
    replicate_scale: Annotated[
        str | None,
        Option(help="The replicates' factor, or one for each, if not the usual."),
    ] = None
    mse: Annotated[
        bool | None,
        Option(help="Measure replicates from the full estimate, not their mean."),
    ] = None
    survey_df: Annotated[
        float | None,
        Option(help="The tests' df; by default, the design's less the slopes."),
    ] = None


@dataclass(frozen=True)
class Imputing:
    impute: Annotated[
        int | None,
        Option(
            metavar="M",
            help="Impute missing values M times, compatibly with the model.",
        ),
    ] = None
    impute_from: Annotated[
        str | None,
        Option(help="Impute from the formula's columns and these, and not from all."),
    ] = None


@dataclass(frozen=True)
class NewRows:
    unseen: Annotated[
        str, Option(help="A level that the model never saw is an error, or missing.")
    ] = "error"
    extrapolate: Annotated[
        bool,
        Option(
            "--extrapolate",
            help="Accept rows that are mostly far outside the training range.",
        ),
    ] = False
    random: Random = None
    trust: Annotated[
        bool, Option("--trust", help="Let the stored formula call any function.")
    ] = False


@dataclass(frozen=True)
class Splitting:
    scheme: Annotated[
        str, Option(help="cross-validation, holdout or cross-testing.")
    ] = "cross-validation"
    folds: Annotated[
        int | None, Option(help="By default 10, or 5 in cross-testing.")
    ] = None
    test_size: Annotated[float | None, Option(help="The share of rows to test on.")] = (
        None
    )
    repeats: Annotated[int, Option(help="How many times to draw the splits.")] = 1
    groups: Annotated[
        str | None, Option(help="A column whose groups stay together.")
    ] = None
    jobs: Annotated[int | None, Option(help="Worker processes; -1 for every core.")] = (
        None
    )


@dataclass(frozen=True)
class Reading:
    sep: Annotated[str | None, Option(help="The file's separator; tab for a tab.")] = (
        None
    )
    decimal: Annotated[str | None, Option(help="Its decimal mark.")] = None
    encoding: Annotated[str | None, Option(help="Its text encoding.")] = None
    sheet: Annotated[
        str | None, Option(help="A workbook's sheet, or an R data frame.")
    ] = None
    header: Annotated[
        int | None, Option(help="The line of column names; 0 for none.")
    ] = None
    skip: Annotated[str | None, Option(help='Lines to leave out: "2,3".')] = None
    missing: Annotated[
        str | None, Option(help='Codes for a missing value: "n/a,-99".')
    ] = None
    text: Annotated[str | None, Option(help="Columns to keep as text.")] = None
    value_labels: Annotated[
        bool, Option(help="Turn labelled codes into their labels.")
    ] = True
    scheduler: Annotated[
        str | None,
        Option(help="For a folder, the address of a Dask cluster to work on."),
    ] = None


def given_flags(group: Any) -> list[str]:
    """Name the flags of a group that do not have their defaults."""
    given = (f.name for f in fields(group) if getattr(group, f.name) != f.default)
    return [f"--{name.replace('_', '-')}" for name in given]


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each dataclass argument as flags of their own."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation
        for name, p in parameters.items()
        if is_dataclass(p.annotation)
    }
    members = {
        name: inspect.signature(group).parameters for name, group in groups.items()
    }
    flat = [p for name, p in parameters.items() if name not in groups]
    flat += [p for each in members.values() for p in each.values()]

    @functools.wraps(command)
    def call(**flags: Any) -> None:
        gathered = {
            name: group(**{k: flags.pop(k) for k in members[name]})
            for name, group in groups.items()
        }
        command(**flags, **gathered)

    vars(call)["__signature__"] = inspect.Signature(
        [p.replace(kind=p.KEYWORD_ONLY) for p in flat]
    )
    call.__annotations__ = {p.name: p.annotation for p in flat}
    return call
