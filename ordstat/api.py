"""The front doors: fitting, deciding, evaluating and comparing."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.analysis.fitting import fit_analysis
from ordstat.analysis.misrepresented import check_represented
from ordstat.analysis.parameters import IntervalMethod
from ordstat.analysis.pooling import check_alike
from ordstat.analysis.random_effects import Random
from ordstat.analysis.reading import Namespace, read_analysis
from ordstat.analysis.specification import Specification, options_among
from ordstat.analysis.updating import asking, refitted, updated_analysis
from ordstat.effects.outcomes import OutcomeName
from ordstat.errors import OptionError, OrdstatError, option
from ordstat.formula.scope import callers_names
from ordstat.imputation.options import Impute
from ordstat.inference.wilcoxon import (
    Alternative,
    WilcoxonResult,
    rank_sum,
    read_samples,
    signed_rank,
)
from ordstat.interval_rules.posteriors import read_posteriors
from ordstat.interval_rules.rules import Rule, as_rule, usual_rule
from ordstat.prediction.comparing import (
    named,
    read_learners,
    read_references,
    read_tasks,
)
from ordstat.prediction.paired_tests import TESTS, TestName
from ordstat.report.journal.options import (
    LAYOUTS,
    Layout,
    Switch,
    TableEstimate,
    TableOptions,
    by_response,
    check_margins,
    is_on,
    read_labels,
    read_outcome,
    read_ratio,
)
from ordstat.report.journal.side_by_side import side_by_side
from ordstat.report.journal.statistics import read_statistics
from ordstat.results.benchmark import Benchmark
from ordstat.results.comparison import Comparison
from ordstat.results.evaluation import Evaluation
from ordstat.results.fit import Fit
from ordstat.rows.transitions.options import Transitions
from ordstat.storage.loading import blamed_on_file, open_saved
from ordstat.storage.restoring import loaded_fit
from ordstat.surveys.survey import Survey
from ordstat.system.files import existing_file
from ordstat.system.limits import MANY_RANKS
from ordstat.system.options import (
    BETTER,
    DEFAULT_SEED,
    Better,
    as_list,
    check_choice,
    check_flag,
    checked,
)
from ordstat.tables.table import PlottedTable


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
    survey: Survey | None = None,
    subset: Any = None,
    rule: Rule | None = None,
    grid: Any = None,
    nominal: str | None = None,
    scale: str | None = None,
    impute: int | Impute | None = None,
    transitions: Transitions | None = None,
    seed: int = DEFAULT_SEED,
) -> Fit:
    """Fit an ordinal model.

    Parameters
    ----------
    formula : str
        Such as ``"rating ~ temp * contact + ns(age, 3)"``, in R's spelling or
        patsy's. It may call the caller's own functions. The cumulative, adjacent and
        sequential models also take random terms such as ``(1 | judge)`` or
        ``(1 + time | patient)``. For ranks that are known only to lie in a range, make
        the response ``interval(lower, upper)``.
    data : DataFrame, polars DataFrame or dict of columns
        Rows in which the response or a term is missing are dropped, unless `impute` is
        given. Several completed tables give the fit that `pool` would.
        A Dask DataFrame is accepted too, and is fitted over its partitions.
    model : str, model or scikit-learn classifier
        A cumulative link: "logit", "probit", "cloglog", "loglog" or "cauchit". Another
        family: "adjacent", "stopping" or "multinomial". One of mord's: "all_threshold",
        "immediate_threshold", "squared_threshold", "ordinal_ridge" or "lad". The
        Gaussian process "gp", the support vector machine "svm", "boosting" or "ensemble".
        To set options, pass an object from `ordstat.models`, such as ``Cumulative(firth=True)``.
        Any classifier with ``predict_proba`` works too.
    levels : list, optional
        The ranks from lowest to highest. Needed for text, unless the response is an
        ordered categorical or every label starts with a number. A non-answer such as
        "Don't know" counts as missing if it is not listed.
    weights : str, array or Counts, optional
        Frequencies: how many cases each row stands for. Weights that look like a survey's
        are refused, unless `Counts` says that they are frequencies.
    sampling_weights : str or array, optional
        Survey weights, on any scale. They imply robust standard errors.
    cluster : str or array, optional
        A column, or a value for each row. Rows that share a value may be correlated.
        This gives the errors and tests of `Fit.robust`, and tuning and cross-validation
        keep each cluster whole.
    survey : Survey, optional
        A survey's design, which then gives the weights, the errors and the tests. A
        subset, and the rows without missing values, are a domain of it.
    subset : str or array of bool, optional
        The rows to use: a condition such as ``"age >= 18 & arm == 'a'"``, the name of
        a column of True and False, or an array with True or False for each row. A row
        whose condition is missing is left out.
    rule : Rule
        How each row's probabilities become an interval of ranks. The default,
        ``FBeta()``, maximises the expected F1. Above 50 ranks it is ``Central(0.8)``.
    grid : dict of lists, or list of such dicts, optional
        Values to choose among by 5-fold cross-validated F1: any of the model's
        options, "model", "formula", and the rule's "beta".
    nominal : str, optional
        Terms with an effect of their own at each threshold, as in ``"~ country"``. A
        term such as ``by_cut(age, "linear")`` or ``by_cut(age, c(0, 0, 1))`` has only one
        extra slope, with that shape over the thresholds, and ``age`` stays in the formula.
        ``"~ ."`` frees every term, and ``"auto"`` those that tests show to need it.
    scale : str, optional
        Terms that change the spread of the latent scale, as in ``"~ group"``.
    impute : int or Impute, optional
        Impute the missing values this many times, in a way that is compatible with this
        model, and pool the fits. The fit then also predicts new rows that have gaps.
    transitions : Transitions, optional
        For a long table in which each state follows from the subject's last one. The fit is a
        first-order Markov model, which gives `Fit.occupancy` and `Fit.time_in_state`.
    seed : int
        Fixes the summary's folds, the imputations and anything random in the model.

    Returns
    -------
    Fit
        The fitted model. Start with its `summary`, `tidy` and `predict`.

    Examples
    --------
    >>> import ordstat
    >>> housing = ordstat.datasets.load("housing")
    >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
    >>> fit.params.round(2)
    Infl[T.Medium]    0.58
    Infl[T.High]      1.29
    Cont[T.High]      0.27
    Low|Medium       -0.03
    Medium|High       1.12
    dtype: float64

    Fit another family, to some of the rows:

    >>> ordstat.fit("Sat ~ Infl", housing, "adjacent", weights="Freq", subset="Cont == 'Low'")
    <Fit: Adjacent-category logit model, Sat ~ Infl, 713 rows>
    """
    specification = Specification.of(**options_among(locals()))
    namespace = Namespace(callers_names())
    analysis = read_analysis(specification, namespace, takes_partitions=True)
    return Fit(fit_analysis(analysis))


@checked
def pool(fits: Iterable[Fit]) -> Fit:
    """Combine the fits to several completed tables by Rubin's rules.

    Parameters
    ----------
    fits : list of Fit
        One model's fit to each table, whether `impute` or another program completed them.
        They may have a survey's design, clusters or random terms.

    Returns
    -------
    Fit
        Its estimates are the fits' means, and its errors allow for their spread. Its `tidy`
        adds Barnard and Rubin's ``df`` and ``fmi``, the fraction of missing information.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")[["PID", "selfLR", "age"]]
    >>> anes.loc[::4, "selfLR"] = None
    >>> completed = ordstat.impute(anes, m=5)
    >>> fit = ordstat.pool([ordstat.fit("PID ~ selfLR + age", t) for t in completed])
    >>> fit.nobs
    944
    >>> fit.tidy().loc[0, ["estimate", "std_error"]].astype(float).round(1).to_list()
    [1.0, 0.1]
    """
    given = as_list(fits)
    if not given or not all(isinstance(each, Fit) for each in given):
        raise OptionError(
            "pool() takes a list of results of fit(), one for each completed table, as in "
            'pool([fit("y ~ x", table) for table in impute(data)]).'
        )
    analyses = [each._fit.analysis for each in given]
    if any(each.is_pooled or each.specification.impute for each in analyses):
        raise OptionError(
            "A fit here is pooled already. Pass the fits to single tables."
        )
    check_alike(analyses, "fit")
    tables = [each.specification.data for each in analyses]
    stacked = replace(analyses[0].specification, data=tables)
    analysis = refitted(analyses[0], stacked)
    check_represented(analysis)
    return Fit(fit_analysis(analysis))


@checked
def load(path: str | os.PathLike[str], *, data: Any = None, trust: bool = False) -> Fit:
    """Open a model that `Fit.save` wrote. By default, no code in the file is run.

    Parameters
    ----------
    path : str or path
        The file to open.
    data : table, optional
        The training rows, for the methods that need them, such as `Fit.margins`. They
        are checked against the fit. They also bring back any leverages and groups that the
        file left out. A file saved with ``rows=True`` has them already.
    trust : bool
        Let the stored formula call any function, including those of yours that are
        defined where you call this. A formula is code, so trust only files you know.

    Returns
    -------
    Fit
        The model as it was saved.

    Examples
    --------
    >>> import ordstat
    >>> import tempfile
    >>> housing = ordstat.datasets.load("housing")
    >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/model.ordstat")
    ...     loaded = ordstat.load(f"{folder}/model.ordstat")
    >>> loaded.predict_proba({"Infl": ["High"], "Cont": ["Low"]}).round(2)
        Low  Medium  High
    0  0.21    0.25  0.54
    """
    check_flag("trust", trust)
    file = existing_file(path, "model.ordstat")
    saved = open_saved(file, callers_names(), trust=trust)
    with blamed_on_file(file, passing=OrdstatError):
        return Fit(loaded_fit(saved, data), saved)


@checked
def decide(proba: Any, rule: Rule | None = None) -> pd.DataFrame:
    """Turn any model's probabilities of the ranks into intervals of ranks.

    Parameters
    ----------
    proba : DataFrame or array
        The probabilities, with a row for each case and a column for each rank, lowest
        first. The ranks are named by the DataFrame's columns, or else 1, 2, ... A
        wholly missing row gives a missing result.
    rule : Rule, optional
        How to choose each interval. The default is that of `fit`.

    Returns
    -------
    DataFrame
        ``lower``, ``upper``, ``n_ranks`` and ``probability``, as from `Fit.predict`, and under
        a `Referral` also ``refer``.

    Examples
    --------
    >>> import ordstat
    >>> ordstat.decide([[0.8, 0.1, 0.1], [0.1, 0.45, 0.45]])
       lower  upper  n_ranks  probability
    0      1      1        1          0.8
    1      2      3        2          0.9
    """
    valid, levels, index, present = read_posteriors(proba)
    rule = as_rule(rule, usual_rule(len(levels)))
    return (
        rule.on_scale(levels.labels).intervals(valid).to_frame(levels, index, present)
    )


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
    survey: Survey | None = None,
    subset: Any = None,
    nominal: str | None = None,
    scale: str | None = None,
    impute: int | Impute | None = None,
    transitions: Transitions | None = None,
    random: Random = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    checkpoint: str | Path | None = None,
) -> Evaluation:
    """Score a model on rows that played no part in fitting or tuning it.

    Parameters
    ----------
    formula : str or Fit
        A formula as in `fit`, or a fitted model. A `Fit` brings its own data and
        options, and any that are given here replace them.
    data : table, optional
        The rows to split. They are required with a formula.
    model : str, model or scikit-learn classifier, optional
        As in `fit`. With a formula, the default is "logit".
    scheme : CrossValidation, Holdout, CrossTesting, splitter or index pairs, optional
        How to split the rows. The default is 10-fold cross-validation. Every scheme keeps
        a fit's clusters, or the groups of its random terms, whole, unless it has
        ``groups=False``.
    grid : dict of lists, or list of such dicts, optional
        Values to choose among, as in `fit`. They are chosen again inside each split.
    rule : Rule, optional
        How each row's probabilities become an interval of ranks.
    levels : list, optional
        The ranks from lowest to highest.
    weights, sampling_weights : str or array, optional
        Frequencies and survey weights, as in `fit`.
    survey : Survey, optional
        A survey's design. The scores are weighted, and splits keep its units whole.
    subset : str or array of bool, optional
        The rows to use, as in `fit`.
    nominal, scale : str, optional
        Terms with nominal effects and with scale effects, as in `fit`.
    impute : int or Impute, optional
        Impute inside each training part, and predict the test rows that have gaps too.
    transitions : Transitions, optional
        As in `fit`. Each state is then predicted from the last one that is known.
    random : {"conditional", "marginal"}, optional
        For a model with random terms. By default the splits keep groups whole, which
        scores a new patient. "conditional" splits each group's rows instead, which scores
        a new visit of a known patient. "marginal" never uses what is known of a group.
    seed : int, optional
        Fixes the default scheme's folds and anything random in the model.
    n_jobs : int, optional
        The number of worker processes; -1 uses every core. ``joblib.parallel_config``
        can supply another backend, such as Dask.
    checkpoint : str or path, optional
        A folder that keeps finished splits, so that repeating an interrupted call
        resumes it.

    Returns
    -------
    Evaluation
        The scores on each split's test rows, and their summary.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> scheme = ordstat.CrossValidation(3)
    >>> result = ordstat.evaluate("PID ~ age + selfLR", anes, scheme=scheme)
    >>> result.scores[["f1", "recall", "mean_size"]].round(2)
             f1  recall  mean_size
    split
    0      0.40    0.63       2.25
    1      0.41    0.61       2.18
    2      0.41    0.65       2.37
    """
    options = options_among(locals())
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(formula, Fit):
        analysis = formula._fit.observed
        del given["formula"]
        if given:
            analysis = updated_analysis(analysis, given, callers_names())
    else:
        specification = Specification.of(**{"formula": formula, "data": data} | given)
        analysis = read_analysis(specification, Namespace(callers_names()))
    analysis = asking({"": analysis}, random)[""]
    return Evaluation(analysis, analysis.scheme(scheme), n_jobs, checkpoint)


@checked
def compare(
    fits: Mapping[str, Fit],
    *,
    scheme: Any = None,
    reference: str | None = None,
    test: TestName = "corrected",
    metrics: str | Sequence[str] | None = None,
    random: Random = None,
    n_jobs: int | None = None,
    checkpoint: str | Path | None = None,
) -> Comparison:
    """Refit several models on identical splits, and test their differences.

    Parameters
    ----------
    fits : dict of Fit
        Two or more fits, by name. They must share their rows, ranks and weights.
    scheme : CrossValidation, Holdout, CrossTesting, splitter or index pairs, optional
        How to split the rows. The default is 10-fold cross-validation. Every scheme keeps
        a fit's clusters, or the groups of its random terms, whole, unless it has
        ``groups=False``.
    reference : str, optional
        The model that the others are tested against; by default, the first.
    test : {"corrected", "wilcoxon", "rank-sum"}
        The test behind the significance marks and ``p_adjusted``. When the splits
        overlap, only the corrected test supports a claim about new data. "rank-sum"
        is Alonso et al.'s one-sided test, and is not adjusted.
    metrics : list of str, optional
        The scores to report and test: any of `Fit.score`, or the measures of `Fit.agreement`,
        such as "quadratic_kappa". The default is five of the former or, if every rule is a
        `Referral`, "referred", "error_rate" and "log_loss". Above 50 ranks it has the RPS in
        place of F1 and the log loss.
    random : {"conditional", "marginal"}, optional
        For a model with random terms. By default the splits keep groups whole, which
        scores a new patient. "conditional" splits each group's rows instead, which scores
        a new visit of a known patient. "marginal" never uses what is known of a group.
    n_jobs : int, optional
        The number of worker processes; -1 uses every core. ``joblib.parallel_config``
        can supply another backend, such as Dask.
    checkpoint : str or path, optional
        A folder that keeps finished splits, so that repeating an interrupted call
        resumes it.

    Returns
    -------
    Comparison
        Each model's scores, and the tests of their differences from the reference.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> small = ordstat.fit("PID ~ age", anes)
    >>> fits = {"small": small, "large": small.update(". ~ . + selfLR")}
    >>> result = ordstat.compare(fits, scheme=ordstat.CrossValidation(3))
    >>> result.scores.groupby("model")["f1"].mean().round(2)
    model
    large    0.41
    small    0.26
    Name: f1, dtype: float64
    """
    by_name = named(fits, "fits", '{"small": fit, "large": fit.update(". ~ . + age")}')
    if len(by_name) < 2 or not all(isinstance(each, Fit) for each in by_name.values()):
        raise OptionError(
            "compare() takes two or more results of fit(). For one, use evaluate()."
        )
    reference = next(iter(by_name)) if reference is None else str(reference)
    check_choice("reference", reference, by_name)
    check_choice("test", test, TESTS)
    analyses = asking(
        {name: each._fit.observed for name, each in by_name.items()}, random
    )
    clustered = (
        each
        for each in (analyses[reference], *analyses.values())
        if each.groups is not None
    )
    return Comparison(
        analyses,
        next(clustered, analyses[reference]).scheme(scheme),
        reference,
        test,
        metrics,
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
    """Score every learner on every data set.

    Parameters
    ----------
    tasks : dict
        The data sets. A key is a name, or (group, name) for a table with group
        averages. A value is (formula, data), or a dict of those and any of levels,
        weights, sampling_weights, survey, scheme and random, as in `evaluate`.
    learners : dict, or list of model names
        The models to run, by name. A value is a model, or a dict of any of model,
        rule, grid, nominal and scale.
    scheme : CrossValidation, Holdout, CrossTesting, splitter or index pairs, optional
        How to split the tasks that have no scheme of their own. The default is 20
        random holdouts. The groups of any random terms stay whole.
    reference : str or dict, optional
        The learner that the others are tested against, by default the first; or a
        dict from each learner to its own reference.
    test : {"corrected", "wilcoxon", "rank-sum"}
        The test behind the significance marks within each task, as in `compare`.
    seed : int
        Fixes the default scheme's splits and anything random in the models.
    n_jobs : int, optional
        The number of worker processes; -1 uses every core. ``joblib.parallel_config``
        can supply another backend, such as Dask.
    checkpoint : str or path, optional
        A folder that keeps finished splits, so that repeating an interrupted call
        resumes it.

    Returns
    -------
    Benchmark
        The scores of each learner on each task, and the tests between learners.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> tasks = {"age": ("PID ~ age", anes), "views": ("PID ~ selfLR", anes)}
    >>> scheme = ordstat.CrossValidation(3)
    >>> result = ordstat.benchmark(tasks, ["logit", "adjacent"], scheme=scheme)
    >>> result.scores.groupby(["task", "model"])["f1"].mean().round(2)
    task   model
    age    adjacent    0.27
           logit       0.26
    views  adjacent    0.40
           logit       0.42
    Name: f1, dtype: float64
    """
    check_choice("test", test, TESTS)
    by_name = read_learners(learners)
    references = read_references(reference, list(by_name))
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
    layout: Layout = "stacked",
    keep: Any = None,
    statistics: Any = None,
    estimate: TableEstimate | None = None,
    outcome: OutcomeName | None = None,
    at_least: Any = None,
    q: Any = None,
    better: Better = "higher",
    uncertainty: Literal["conf_int", "std_error"] = "conf_int",
    method: IntervalMethod = "wald",
    alpha: float = 0.05,
    labels: Mapping[Any, str] | None = None,
    stars: Switch = "auto",
    thresholds: Switch = "auto",
    scores: Switch = "auto",
    title: str = "",
) -> PlottedTable:
    """Set models side by side, as a paper's regression table does.

    Parameters
    ----------
    fits : Fit, list of Fit, or dict of Fit
        The models, one for each column. A dict's keys become the headings; without
        one, fits of different outcomes are headed by those. A list of
        fits under one key shares a column, as unadjusted estimates do. In the rows
        layout, fits of different outcomes under one key each get a row.
    layout : {"stacked", "inline", "rows"}
        "stacked" puts each interval under its estimate. "inline" gives
        ``5.44 (2.61–11.34)`` with a column of p-values, and a heading for each factor.
        "rows" gives those cells with one row for each model, for many outcomes.
    keep : str or list of str, optional
        The variables, terms or coefficients to show, in this order. A note names the rest.
    statistics : str or list of str, optional
        What to show of each whole model: "nobs", "groups", a column of `Fit.glance` such
        as "aic" or "r2_nagelkerke", or a cross-validated score such as "rps". By
        default, the inline layout and the rows show only the first two.
    estimate : {"odds_ratio", "coefficient", "margins"}, optional
        What to show for each effect; by default, ratios if every model has them. Each
        family has its own ratio: those of "adjacent", "stopping" and "multinomial"
        are not cumulative odds ratios. A spline is shown as the contrast of its quartiles,
        with its tests, unless "coefficient" is asked for. "margins" shows `Fit.margins`.
    outcome : {"rank", "at_least", "mean", "quantile", "latent"}, optional
        What the margins are of, as in `Fit.margins`; by default, each rank's probability.
    at_least : rank, number or list, optional
        Give the margins of the probability of this rank or a better one.
    q : float or list, optional
        Give the margins of this quantile.
    better : {"higher", "lower"}
        Which ranks are good, as in `Fit.treatment_effects`. A ratio above 1, or a positive
        coefficient, is then a benefit.
    uncertainty : {"conf_int", "std_error"}
        Whether a confidence interval or a standard error is shown with each estimate.
    method : {"wald", "profile"}
        How the confidence intervals are made, as in `Fit.conf_int`.
    alpha : float
        One minus the confidence level: 0.05 gives 95% intervals.
    labels : dict, optional
        Your own words for a variable (``"temp"``), a level (``"warm"``) or a whole
        line (``"temp: warm"``, or its name in `Fit.params`). The inline layout and the
        rows also use the variable labels that the data's file had.
    stars : bool
        Whether to show significance marks; by default, in the stacked layout.
    thresholds : bool
        Whether to show the thresholds; by default, in the stacked layout without `keep`, if
        there are at most 50 ranks.
    scores : bool
        Whether to show cross-validated scores; by default, in the stacked layout without
        `statistics`. Leaving them out is quicker.
    title : str
        The table's caption.

    Returns
    -------
    PlottedTable
        Print it, save it, draw it with ``plot()``, or take its numbers with ``to_frame()``.

    Examples
    --------
    >>> import ordstat
    >>> housing = ordstat.datasets.load("housing")
    >>> small = ordstat.fit("Sat ~ Cont", housing, weights="Freq")
    >>> fits = {"Crude": small, "Adjusted": small.update(". ~ . + Infl")}
    >>> frame = ordstat.table(fits, scores=False).to_frame().set_index("label")
    >>> frame.loc["Cont: High", ["model", "estimate", "conf_low", "conf_high"]].round(2)
                   model  estimate  conf_low  conf_high
    label
    Cont: High     Crude      1.18      0.99       1.41
    Cont: High  Adjusted      1.31      1.09       1.57
    """
    check_choice("better", better, BETTER)
    check_choice("layout", layout, LAYOUTS)
    check_choice("uncertainty", uncertainty, ("conf_int", "std_error"))
    if isinstance(keep, Mapping):
        raise OptionError(
            f"keep takes only names, as in {option('keep', list(keep))}. For the effect of "
            "a change between two values, pass the dict to fit.margins()."
        )
    models = _read_models(fits)
    names = read_labels(labels, models, layout)
    is_stacked = layout == "stacked"
    if margins_of := read_outcome(estimate, (outcome, at_least, q), better):
        check_margins(method, thresholds)
    most_ranks = max(len(each.fitted.positions) for each in chain(*models.values()))
    options = TableOptions(
        models if isinstance(fits, Mapping) else by_response(models, names, layout),
        layout,
        read_ratio(estimate, models),
        better,
        uncertainty == "std_error",
        method,
        alpha,
        names,
        is_on(stars, is_stacked),
        is_on(thresholds, is_stacked and keep is None and most_ranks <= MANY_RANKS),
        None if keep is None else list(map(str, as_list(keep))),
        read_statistics(statistics, scores, layout, chain(*models.values())),
        statistics is not None,
        estimate == "coefficient",
        margins_of,
    )
    return side_by_side(options, str(title))


def _read_models(given: Any) -> dict[str, tuple[FittedAnalysis, ...]]:
    given = [given] if isinstance(given, Fit) else given
    if isinstance(given, list | tuple):
        given = {f"({number})": each for number, each in enumerate(given, start=1)}
    by_name = named(given, "fits", '{"small": small, "large": large}, or a list')
    models = {}
    for name, value in by_name.items():
        fits = value if isinstance(value, list | tuple) else [value]
        if not fits or not all(isinstance(each, Fit) for each in fits):
            raise OptionError("table() takes results of fit().")
        models[name] = tuple(each._fit for each in fits)
    return models


@checked
def wilcoxon(
    a: Any,
    b: Any = None,
    *,
    paired: bool = True,
    alternative: Alternative = "two-sided",
) -> WilcoxonResult:
    """Compare two samples by Wilcoxon's signed-rank or rank-sum test.

    In small samples the p-value is exact, even with ties and zero differences.

    Parameters
    ----------
    a, b : list, array or Series
        Numbers, or ordered categoricals with the same levels. Two Series are paired
        by index. Without `b`, `a` holds the differences.
    paired : bool
        True for the signed-rank test, which drops equal pairs and is exact for up to
        500 unequal ones. False for the rank-sum test, which is exact while the smaller
        sample's size times the total size is at most 14,000.
    alternative : {"two-sided", "greater", "less"}
        "greater" tests whether `a` tends to exceed `b`, and "less" the reverse.

    Returns
    -------
    WilcoxonResult
        ``statistic``, ``pvalue``, ``n``, and the ``method`` that ran.

    Examples
    --------
    >>> import ordstat
    >>> after, before = [3, 4, 4, 5, 2, 5, 4], [2, 2, 3, 3, 2, 2, 3]
    >>> result = ordstat.wilcoxon(after, before)
    >>> print(result.n, round(result.pvalue, 3))
    6 0.031
    """
    check_choice("alternative", alternative, ("two-sided", "greater", "less"))
    return (signed_rank if paired else rank_sum)(
        *read_samples(a, b, paired), alternative
    )
