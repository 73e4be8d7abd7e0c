"""The commands. Each loads the library only once it runs, so that --help is quick."""

import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer import Argument, Option

from ordstat.cli.flags import (
    Alpha,
    At,
    Better,
    By,
    Clusters,
    Counts,
    Data,
    Digits,
    Errors,
    Fitting,
    Formula,
    Imputing,
    Json,
    Labels,
    Model,
    NewRows,
    Out,
    Random,
    Reading,
    Rule,
    SamplingWeights,
    SavedModel,
    SaveRows,
    Splitting,
    Subset,
    SurveyFlags,
    Units,
    Weights,
    grouped,
)
from ordstat.notes import in_shell
from ordstat.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"ordstat {__version__}")
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[
        bool,
        Option(
            "--version",
            callback=_print_version,
            is_eager=True,
            help="Print the version.",
        ),
    ] = False,
) -> None:
    """Ordinal regression that predicts intervals of ranks."""


@app.command()
@grouped
def fit(
    formula: Formula,
    data: Data,
    fitting: Fitting,
    errors: Errors,
    sampling: SurveyFlags,
    imputing: Imputing,
    reading: Reading,
    model: Model = "logit",
    out: Out = None,
    table: Annotated[
        Path | None,
        Option(help="Write a paper's regression table, in the same formats."),
    ] = None,
    save: Annotated[Path | None, Option(help="Save the model, for predict.")] = None,
    save_rows: SaveRows = None,
    layout: Annotated[
        str | None,
        Option(help="That table's layout: stacked (the default), inline or rows."),
    ] = None,
    label: Labels = None,
    alpha: Alpha = 0.05,
    scores: Annotated[
        bool, Option(help="Cross-validate the predictions, which takes ten more fits.")
    ] = True,
    random: Random = None,
    json: Json = False,
) -> None:
    """Fit a model and print its summary."""
    import ordstat
    from ordstat.cli import inputs, outputs, values

    outputs.check_targets([data], [out, table], save)
    inputs.check_table_options(table, layout)
    rows = inputs.saved_rows(save_rows, save, inputs.model(model, fitting))
    result = inputs.fit(
        formula, data, model, fitting, errors, reading, sampling, imputing
    )
    asked, words = values.random(random), values.labels(label) or None
    summary = result.summary(random=asked, scores=scores, alpha=alpha, labels=words)
    if save:
        result.save(save, rows=rows)
    if table:
        models = {result.formula.partition("~")[0].strip(" `"): result}
        chosen: Any = layout or "stacked"
        fits = models if chosen == "stacked" else result
        ordstat.table(
            fits, layout=chosen, labels=words, alpha=alpha, scores=scores and "auto"
        ).save(table)
    record = outputs.fit_record(result, asked, alpha, scores) if json else None
    outputs.report(summary, out, record)


@app.command()
@grouped
def predict(
    model: SavedModel,
    data: Data,
    reading: Reading,
    new_rows: NewRows,
    rule: Rule = None,
    time: Annotated[
        float | None,
        Option(help="For a model of transitions, the later time to predict."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="Write a .csv, .tsv or .json file, or a folder for a folder."),
    ] = None,
    json: Json = False,
) -> None:
    """Print every row and column of the data, with its interval and probabilities."""
    import ordstat
    from ordstat.cli import folders, inputs, outputs, predictions, values

    asked, options = values.rule(rule), values.new_rows(new_rows)
    options["time"] = time
    if os.path.isdir(data):
        target = folders.check_target(out, json)
        loaded = ordstat.load(model, trust=new_rows.trust)
        table = folders.read(data, reading)
        folders.check_writable(data)
        added = loaded.augment(table, asked, **options)
        added.to_parquet(target, write_index=table.index.name is not None)
        return
    outputs.check_targets([data, model], [out], check_table=predictions.check_target)
    loaded = ordstat.load(model, trust=new_rows.trust)
    contents = inputs.contents_for(loaded, data, reading)
    added = loaded.augment(contents.table, asked, **options)
    predictions.write(contents, added, out, as_json=json)


@app.command()
@grouped
def calibrate(
    model: SavedModel,
    data: Data,
    reading: Reading,
    new_rows: NewRows,
    rule: Annotated[
        str | None,
        Option(
            help="coverage=0.9 (the default), with ,by=site or ,by_rank; or error=0.05 or "
            "budget=0.2, with ,bar=3, ,loss=linear or ,confidence=0.95."
        ),
    ] = None,
    weights: Weights = None,
    counts: Counts = None,
    save: Annotated[
        Path | None, Option(help="Save the calibrated model, for predict.")
    ] = None,
    save_rows: SaveRows = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Set a saved model's rule on rows of known rank that it was not fitted to."""
    import ordstat
    from ordstat.cli import calibration, inputs, outputs, values

    outputs.check_targets([data, model], [out], save)
    loaded = ordstat.load(model, trust=new_rows.trust)
    rows = inputs.saved_rows(save_rows, save, loaded.model)
    table = inputs.contents_for(loaded, data, reading).table
    options = values.new_rows(new_rows) | {
        "weights": values.frequencies(weights, counts)
    }
    calibrated = loaded.calibrate(table, cast(Any, values.rule(rule)), **options)
    summary, record = calibration.report(calibrated, table, options)
    if save:
        calibrated.save(save, rows=rows)
    outputs.report(summary, out, record if json else None)


@app.command()
@grouped
def agreement(
    data: Data,
    first: Annotated[str, Argument(help="The column of one grader's ranks.")],
    second: Annotated[str, Argument(help="The column of the other's.")],
    reading: Reading,
    levels: Annotated[
        str | None, Option(help='The ranks from lowest to highest: "low,mid,high".')
    ] = None,
    weights: Weights = None,
    counts: Counts = None,
    sampling_weights: SamplingWeights = None,
    cluster: Annotated[
        str | None, Option(help="A column of clusters, such as patients.")
    ] = None,
    alpha: Alpha = 0.05,
    out: Out = None,
    json: Json = False,
) -> None:
    """Print how far two graders agree, with kappa and the confusion table."""
    import ordstat
    from ordstat.cli import inputs, outputs, values

    outputs.check_targets([data], [out])
    table, ranks = inputs.ranked(data, reading, [first, second], levels)

    def column(name: str | None) -> Any:
        return name and inputs.column(table, name)

    result = ordstat.agreement(
        column(first),
        column(second),
        levels=ranks,
        weights=values.frequencies(column(weights), column(counts)),
        sampling_weights=column(sampling_weights),
        cluster=column(cluster),
        alpha=alpha,
    )
    record = {
        "measures": result.to_frame(),
        "confusion": result.confusion.to_numpy().tolist(),
    }
    outputs.report(
        result, out, {"levels": list(result.confusion), **record} if json else None
    )


@app.command()
@grouped
def evaluate(
    formula: Formula,
    data: Data,
    fitting: Fitting,
    sampling: SurveyFlags,
    splitting: Splitting,
    imputing: Imputing,
    reading: Reading,
    model: Model = "logit",
    cluster: Clusters = None,
    random: Random = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Score a model on rows that it was not fitted to."""
    import ordstat
    from ordstat.cli import inputs, outputs, values

    outputs.check_targets([data], [out])
    scheme = values.scheme(splitting, fitting.seed)
    problem = inputs.problem(
        formula, data, fitting, reading, sampling, imputing, cluster
    )
    asked = values.random(random)
    problem["model"] = inputs.model(model, fitting)
    if "cluster" in problem:  # evaluate() takes clusters only from a fit
        problem = {"formula": ordstat.fit(**problem)}
    result = ordstat.evaluate(
        scheme=scheme, random=asked, n_jobs=splitting.jobs, **problem
    )
    record: dict[str, object] = {"score": result.score, "splits": result.scores}
    record |= outputs.question_record(result._question)
    outputs.report(result.summary(), out, record if json else None)


@app.command()
@grouped
def compare(
    formula: Formula,
    data: Data,
    fitting: Fitting,
    sampling: SurveyFlags,
    splitting: Splitting,
    imputing: Imputing,
    reading: Reading,
    model: Annotated[
        list[str] | None,
        Option(help="Repeat it for each model; the first is the reference."),
    ] = None,
    against: Annotated[
        list[str] | None,
        Option(help='A further formula, such as ". ~ . + age". May be repeated.'),
    ] = None,
    metrics: Annotated[
        str | None,
        Option(help='The scores to test, such as "quadratic_kappa,log_loss".'),
    ] = None,
    cluster: Clusters = None,
    random: Random = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Compare models or formulas on the same splits."""
    import ordstat
    from ordstat.cli import inputs, outputs, values

    outputs.check_targets([data], [out])
    scheme = values.scheme(splitting, fitting.seed)
    problem = inputs.problem(
        formula, data, fitting, reading, sampling, imputing, cluster
    )
    asked = values.random(random)
    fits = inputs.rivals(problem, model or [], against or [], fitting)
    result = ordstat.compare(
        fits,
        scheme=scheme,
        metrics=values.items(metrics) or None,
        random=asked,
        n_jobs=splitting.jobs,
    )
    record: dict[str, object] = {"tests": result.tests, "splits": result.scores}
    record |= outputs.question_record(result._question)
    outputs.report(result.summary(), out, record if json else None)


@app.command()
@grouped
def contrasts(
    formula: Formula,
    data: Data,
    variable: Annotated[
        str,
        Argument(
            help='The predictor whose levels are compared; "a,b" for differences of differences.'
        ),
    ],
    fitting: Fitting,
    errors: Errors,
    sampling: SurveyFlags,
    imputing: Imputing,
    reading: Reading,
    model: Model = "logit",
    by: By = None,
    at: At = None,
    pairs: Annotated[
        str,
        Option(help="reference, all, consecutive or trend; or one for each predictor."),
    ] = "reference",
    adjust: Annotated[
        str,
        Option(
            help="tukey, holm, bonferroni or none. auto is tukey for all pairs, or else holm."
        ),
    ] = "auto",
    average: Annotated[
        str, Option(help="rows, or balanced for the grid of emmeans.")
    ] = "rows",
    outcome: Annotated[
        str | None,
        Option(help="latent (the default), rank, at_least, mean or quantile."),
    ] = None,
    at_least: Annotated[
        list[str] | None,
        Option(
            help="Compare the chance of this rank or a better one. May be repeated."
        ),
    ] = None,
    q: Annotated[
        list[float] | None,
        Option("--q", help="Compare this quantile. May be repeated."),
    ] = None,
    better: Better = "higher",
    alpha: Alpha = 0.05,
    label: Labels = None,
    digits: Digits = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Compare the levels of a predictor."""
    from ordstat.cli import inputs, outputs, values

    outputs.check_targets([data], [out])
    fit = inputs.fit_for_effects(
        formula, data, model, fitting, errors, reading, sampling, imputing
    )
    options: dict[str, Any] = {"adjust": adjust, "average": average, "q": q or None}
    options["pairs"] = values.items(pairs) if "," in pairs else pairs
    is_one = variable in fit._fit.fitted.formula.predictor_columns
    table = fit.contrasts(
        variable if is_one else values.items(variable),
        at_least=[values.among(rank, fit.levels) for rank in at_least or ()] or None,
        by=values.items(by) or None,
        at=values.settings(at, fit),
        alpha=alpha,
        labels=values.labels(label),
        outcome=cast(Any, outcome),
        better=cast(Any, better),
        **options,
    )
    outputs.report_table(table, digits, out, json)


@app.command()
@grouped
def treatment_effects(
    formula: Formula,
    data: Data,
    variable: Annotated[str, Argument(help="The column of arms.")],
    fitting: Fitting,
    errors: Errors,
    sampling: SurveyFlags,
    imputing: Imputing,
    reading: Reading,
    model: Model = "logit",
    at_least: Annotated[
        list[str] | None,
        Option(help="Give the risk of this rank or a better one. May be repeated."),
    ] = None,
    q: Annotated[
        list[float] | None,
        Option("--q", help="Also compare this quantile, such as 0.9. May be repeated."),
    ] = None,
    outcome: Annotated[
        str | None,
        Option(
            help="Give only one kind of measure: rank, at_least, mean, quantile or latent."
        ),
    ] = None,
    by: By = None,
    at: At = None,
    better: Better = "higher",
    control: Annotated[
        str | None,
        Option(help="The control arm; by default, a placebo or the reference level."),
    ] = None,
    method: Annotated[
        str, Option(help="augmented, or model to lean on proportional odds.")
    ] = "augmented",
    alpha: Alpha = 0.05,
    label: Labels = None,
    digits: Digits = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Give a trial's odds ratio, risk difference, win odds and other effects."""
    from ordstat.cli import inputs, outputs, values

    outputs.check_targets([data], [out])
    fit = inputs.fit_for_effects(
        formula, data, model, fitting, errors, reading, sampling, imputing
    )
    table = fit.treatment_effects(
        variable,
        at_least=[values.among(rank, fit.levels) for rank in at_least or ()] or None,
        by=values.items(by) or None,
        at=values.settings(at, fit),
        control=values.among(control, values.values_of(variable, fit)),
        q=q or None,
        outcome=cast(Any, outcome),
        alpha=alpha,
        labels=values.labels(label),
        better=cast(Any, better),
        method=cast(Any, method),
    )
    outputs.report_table(table, digits, out, json)


@app.command()
@grouped
def describe(
    data: Data,
    sampling: SurveyFlags,
    reading: Reading,
    by: Annotated[str | None, Option(help="The column of arms or groups.")] = None,
    variables: Annotated[
        str | None, Option(help='The columns to describe: "age,sex".')
    ] = None,
    statistic: Annotated[
        str,
        Option(
            help='For numbers: median or mean. For single columns: "age=mean,score=count".'
        ),
    ] = "median",
    overall: Annotated[bool, Option(help="Add a column for all the groups.")] = True,
    weights: Weights = None,
    counts: Counts = None,
    sampling_weights: SamplingWeights = None,
    cluster: Units = None,
    subset: Subset = None,
    label: Labels = None,
    digits: Digits = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Print the baseline table: each column's distribution, by arm."""
    import ordstat
    from ordstat.cli import inputs, outputs, values

    outputs.check_targets([data], [out])
    design: dict[str, Any] = {"sampling_weights": sampling_weights}
    design |= inputs.survey_options(sampling, sampling_weights, cluster)
    table = ordstat.describe(
        inputs.contents(data, reading).table,
        by=by,
        variables=values.items(variables) or None,
        statistic=values.assigned(values.items(statistic), "--statistic age=mean")
        if "=" in statistic
        else statistic,
        overall=overall,
        weights=values.frequencies(weights, counts),
        **design,
        subset=subset,
        labels=values.labels(label),
    )
    outputs.report_table(table, digits, out, json)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {in_shell(message)}", file=sys.stderr)


def main() -> None:
    from ordstat.cli.folders import on_any_cluster
    from ordstat.errors import OrdstatError

    warnings.showwarning = _show_warning
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    try:
        with on_any_cluster():
            app(prog_name="ordstat")
    except OrdstatError as error:
        sys.exit(f"Error: {in_shell(error)}")
