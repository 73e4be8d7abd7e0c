"""The front doors: fitting, deciding, evaluating and comparing."""

import copy
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from ordstat.decision.posteriors import read_posteriors
from ordstat.decision.rules import DEFAULT_RULE, Rule, as_rule
from ordstat.errors import OptionError, OrdstatError
from ordstat.files import existing_file
from ordstat.formula.scope import callers_names
from ordstat.inference.rank_tests import (
    Alternative,
    WilcoxonResult,
    rank_sum,
    signed_rank,
)
from ordstat.inference.samples import read_samples
from ordstat.options import DEFAULT_SEED, check_choice, checked
from ordstat.pipeline.arguments import read_analysis, updated
from ordstat.pipeline.tasks import named, read_learners, read_references, read_tasks
from ordstat.resampling.schemes import Holdout, as_scheme
from ordstat.results.benchmark import Benchmark
from ordstat.results.comparison import Comparison
from ordstat.results.evaluation import Evaluation
from ordstat.results.fit.front import Fit, fit_analysis, loaded_fit
from ordstat.results.fit.parameters import IntervalMethod
from ordstat.results.reports.ratios import EstimateKind
from ordstat.results.side_by_side import SideBySide
from ordstat.results.significance import TESTS, TestName
from ordstat.storage.loading import blamed_on_file, open_saved
from ordstat.tables.table import Table
from ordstat.variance.methods import Robust


@checked
def fit(
    formula: str,
    data: Any,
    model: Any = "logit",
    *,
    levels: Iterable[Any] | None = None,
    weights: Any = None,
    sampling_weights: Any = None,
    cluster: Any = None,
    subset: Any = None,
    rule: Rule = DEFAULT_RULE,
    grid: Any = None,
    nominal: str | None = None,
    scale: str | None = None,
    seed: int = DEFAULT_SEED,
) -> Fit:
    """Fit an ordinal model.

    Parameters
    ----------
    formula : str
        Such as ``"rating ~ temp * contact + ns(age, 3)"``, in R's spelling or
        patsy's. It may call the caller's own functions.
    data : DataFrame, polars DataFrame or dict of columns
        Rows in which the response or a term is missing are dropped.
    model : str, model or scikit-learn classifier
        A cumulative link: "logit", "probit", "cloglog", "loglog" or "cauchit". Another
        family: "adjacent", "stopping" or "multinomial". One of mord's: "all_threshold",
        "immediate_threshold", "squared_threshold",
        "ordinal_ridge" or "lad". The Gaussian process "gp", the support vector machine
        "svm", or "ensemble". An object from `ordstat.models`, to set options.
        Or any classifier with ``predict_proba``.
    levels : list, optional
        The ranks from lowest to highest. Needed for text, unless the response is an
        ordered categorical or every label starts with a number.
    weights : str or array, optional
        Frequencies: how many cases each row stands for.
    sampling_weights : str or array, optional
        Survey weights, on any scale. They imply robust standard errors.
    cluster : str or array, optional
        Rows that share a value may be correlated. This gives the errors and tests of
        `Fit.robust`, and tuning and cross-validation keep each cluster whole.
    subset : str or array of bool, optional
        The rows to use: a condition such as ``"age >= 18 & arm == 'a'"``, a column of
        True and False, or one of those for each row. A missing value leaves a row out.
    rule : Rule
        How a posterior becomes an interval.
    grid : dict of lists, or list of such dicts, optional
        Values to choose among by 5-fold cross-validated F1: any of the model's
        options, "model", "formula", and the rule's "beta".
    nominal : str, optional
        Terms with an effect of their own at each threshold, as in ``"~ country"``.
    scale : str, optional
        Terms that change the spread of the latent scale, as in ``"~ group"``.
    seed : int
        Fixes the summary's folds and anything random in the model.

    Returns
    -------
    Fit
    """
    analysis = read_analysis(
        callers_names(),
        formula=formula,
        data=data,
        model=model,
        levels=levels,
        weights=weights,
        sampling_weights=sampling_weights,
        subset=subset,
        nominal=nominal,
        scale=scale,
        rule=rule,
        grid=grid,
        seed=seed,
        robust=None if cluster is None else Robust(copy.deepcopy(cluster)),
    )
    return fit_analysis(analysis)


@checked
def load(path: str | os.PathLike[str], *, data: Any = None, trust: bool = False) -> Fit:
    """Open a model that `Fit.save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
    data : table, optional
        The training rows, for the methods that need them. They are checked.
    trust : bool
        Let the stored formula call any function, including those of yours that are
        defined where you call this. A formula is code, so trust only files you know.

    Returns
    -------
    Fit
    """
    if not isinstance(trust, bool):
        raise OptionError("trust must be True or False.")
    file = existing_file(path, "model.ordstat")
    saved = open_saved(file, callers_names(), trust=trust)
    with blamed_on_file(file, passing=OrdstatError):
        return loaded_fit(saved, data)


@checked
def decide(proba: Any, rule: Rule = DEFAULT_RULE) -> pd.DataFrame:
    """Turn anyone's posteriors into intervals of ranks.

    Parameters
    ----------
    proba : DataFrame or array
        One row a case and one column a rank, lowest first. The ranks are named by
        the DataFrame's columns, or else 1, 2, ... A wholly missing row gives a
        missing result.
    rule : Rule

    Returns
    -------
    DataFrame
        ``lower``, ``upper``, ``n_ranks`` and ``probability``, as from `Fit.predict`.
    """
    rule = as_rule(rule)
    valid, levels, index, present = read_posteriors(proba)
    return rule.intervals(valid).to_frame(levels, index, present)


@checked
def evaluate(
    formula: str | Fit,
    data: Any = None,
    model: Any = None,
    *,
    scheme: Any = None,
    grid: Any = None,
    rule: Rule | None = None,
    levels: Iterable[Any] | None = None,
    weights: Any = None,
    sampling_weights: Any = None,
    subset: Any = None,
    nominal: str | None = None,
    scale: str | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    checkpoint: str | Path | None = None,
) -> Evaluation:
    """Score a model on rows that played no part in fitting or tuning it.

    Parameters
    ----------
    formula : str or Fit
        A `Fit` brings its own data and options, and any given here replace them.
    data, model, grid, rule, levels, weights, sampling_weights, subset, nominal, scale, seed
        As in `fit`. The grid is tuned again inside each split.
    scheme : CrossValidation, Holdout, CrossTesting, splitter or index pairs
        By default, 10-fold cross-validation that keeps a fit's clusters whole.
    n_jobs : int, optional
        Worker processes; -1 uses every core. ``joblib.parallel_config`` can supply
        another backend, such as Dask.
    checkpoint : path, optional
        A folder for finished splits, so that the same call resumes after a stop.

    Returns
    -------
    Evaluation
    """
    options = {
        "data": data,
        "model": model,
        "grid": grid,
        "rule": rule,
        "levels": levels,
    }
    options |= {"weights": weights, "sampling_weights": sampling_weights, "seed": seed}
    options |= {"subset": subset, "nominal": nominal, "scale": scale}
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(formula, Fit):
        analysis = formula._analysis
        if given:
            analysis = updated(analysis, given, callers_names())
    else:
        options |= {"model": "logit", "seed": DEFAULT_SEED, **given}
        analysis = read_analysis(callers_names(), formula=formula, **options)
    return Evaluation(analysis, analysis.scheme(scheme), n_jobs, checkpoint)


@checked
def compare(
    fits: Mapping[str, Fit],
    *,
    scheme: Any = None,
    reference: str | None = None,
    test: TestName = "corrected",
    n_jobs: int | None = None,
    checkpoint: str | Path | None = None,
) -> Comparison:
    """Refit several models on identical splits, and test their differences.

    Parameters
    ----------
    fits : dict of Fit
        By name. They must share their rows, ranks and weights.
    scheme, n_jobs, checkpoint
        As in `evaluate`.
    reference : str, optional
        The model that the others are tested against; by default, the first.
    test : {"corrected", "wilcoxon", "rank-sum"}
        What the significance marks and ``p_adjusted`` follow. Over overlapping
        splits, only the corrected test supports a claim about new data. "rank-sum"
        is Alonso et al.'s one-sided test, and is not adjusted.

    Returns
    -------
    Comparison
    """
    by_name = named(fits, "fits", '{"small": fit, "large": fit.update(". ~ . + age")}')
    if len(by_name) < 2 or not all(isinstance(each, Fit) for each in by_name.values()):
        raise OptionError(
            "compare() takes two or more results of fit(). For one, use evaluate()."
        )
    reference = next(iter(by_name)) if reference is None else str(reference)
    check_choice("reference", reference, by_name)
    check_choice("test", test, TESTS)
    analyses = {name: each._analysis for name, each in by_name.items()}
    clustered = (
        p for p in (analyses[reference], *analyses.values()) if p.cluster is not None
    )
    return Comparison(
        analyses,
        next(clustered, analyses[reference]).scheme(scheme),
        reference,
        test,
        n_jobs,
        checkpoint,
    )


@checked
def benchmark(
    tasks: Mapping[Any, Any],
    learners: Any,
    *,
    scheme: Any = None,
    reference: str | Mapping[str, str] | None = None,
    test: TestName = "corrected",
    seed: int = DEFAULT_SEED,
    n_jobs: int | None = None,
    checkpoint: str | Path | None = None,
) -> Benchmark:
    """Run every learner on every data set.

    Parameters
    ----------
    tasks : dict
        A key is a name, or (group, name) for a table with group averages. A value is
        (formula, data), or a dict of those and any of levels, weights,
        sampling_weights and scheme.
    learners : dict, or list of model names
        A value is a model, or a dict of any of model, rule, grid, nominal and scale.
    scheme : optional
        As in `evaluate`, for tasks without their own. By default, 20 holdouts.
    reference : str or dict, optional
        The learner that the others are tested against, by default the first; or a
        dict from each learner to its own reference.
    test
        As in `compare`, for the marks within each task.
    seed, n_jobs, checkpoint
        As in `evaluate`.

    Returns
    -------
    Benchmark
    """
    check_choice("test", test, TESTS)
    by_name = read_learners(learners)
    references = read_references(reference, list(by_name))
    scheme = as_scheme(scheme, Holdout(repeats=20, seed=seed))
    return Benchmark(
        read_tasks(tasks, by_name, scheme, seed, callers_names()),
        references,
        test,
        n_jobs,
        checkpoint,
    )


@checked
def table(
    fits: Any,
    *,
    estimate: EstimateKind | None = None,
    uncertainty: Literal["conf_int", "std_error"] = "conf_int",
    method: IntervalMethod = "wald",
    alpha: float = 0.05,
    labels: Mapping[Any, str] | None = None,
    stars: bool = True,
    thresholds: bool = True,
    scores: bool = True,
    title: str = "",
) -> Table:
    """Set models side by side, as a paper's regression table does.

    Parameters
    ----------
    fits : list of Fit, or dict of them by heading
    estimate : {"odds_ratio", "coefficient"}, optional
        By default, odds ratios if every model has them.
    uncertainty : {"conf_int", "std_error"}
        What stands under each estimate.
    method, alpha
        Of the intervals, as in `Fit.conf_int`.
    labels : dict, optional
        Your own words for a variable (``"temp"``), a level (``"warm"``) or a whole
        line (``"temp: warm"``, or its name in `Fit.params`).
    stars, thresholds, scores : bool
        Whether to show significance marks, thresholds and cross-validated scores.
    title : str

    Returns
    -------
    Table
    """
    fits = [fits] if isinstance(fits, Fit) else fits
    if isinstance(fits, list | tuple):
        fits = {f"({number})": each for number, each in enumerate(fits, start=1)}
    by_name = named(fits, "fits", '{"small": small, "large": large}, or a list')
    if not all(isinstance(each, Fit) for each in by_name.values()):
        raise OptionError("table() takes results of fit().")
    check_choice("uncertainty", uncertainty, ("conf_int", "std_error"))
    shows_errors = uncertainty == "std_error"
    options = (
        estimate,
        shows_errors,
        method,
        alpha,
        labels,
        bool(stars),
        thresholds,
        scores,
    )
    return SideBySide(by_name, *options).table(str(title))


@checked
def wilcoxon(
    a: Any,
    b: Any = None,
    *,
    paired: bool = True,
    alternative: Alternative = "two-sided",
) -> WilcoxonResult:
    """Wilcoxon's signed-rank or rank-sum test, exact under ties and zeros.

    Parameters
    ----------
    a, b : list, array or Series
        Numbers, or ordered categoricals with the same levels. Two Series are paired
        by index. Without `b`, `a` holds the differences.
    paired : bool
        True for the signed-rank test, which drops equal pairs and is exact up to 500
        others. False for the rank-sum test, which is exact while the smaller
        sample's size times the total is at most 14,000.
    alternative : {"two-sided", "greater", "less"}
        "greater" tests whether `a` tends to exceed `b`.

    Returns
    -------
    WilcoxonResult
        ``statistic``, ``pvalue``, ``n``, and the ``method`` that ran.
    """
    check_choice("alternative", alternative, ("two-sided", "greater", "less"))
    return (signed_rank if paired else rank_sum)(
        *read_samples(a, b, paired), alternative
    )
