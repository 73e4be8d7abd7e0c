"""The commands for a paper's other tables: contrasts, treatment effects and the baseline."""

from typing import Annotated, Any, cast

from typer import Argument, Option

from ordstat.cli.flags import (
    Counts,
    Data,
    Errors,
    Fitting,
    Formula,
    Imputing,
    Json,
    Labels,
    Model,
    Out,
    Reading,
    Sampling,
    SamplingWeights,
    Subset,
    Units,
    Weights,
    grouped,
)

Alpha = Annotated[float, Option(help="One minus the confidence level.")]
By = Annotated[
    str | None, Option(help='Compare within the groups of these columns: "a,b".')
]
At = Annotated[
    list[str] | None, Option(help='Set a predictor: "age=30,60". May be repeated.')
]
Better = Annotated[str, Option(help="Which ranks are good: higher or lower.")]
Digits = Annotated[int | None, Option(help="The number of decimals to print.")]


@grouped
def contrasts(
    formula: Formula,
    data: Data,
    variable: Annotated[str, Argument(help="The predictor whose levels are compared.")],
    fitting: Fitting,
    errors: Errors,
    sampling: Sampling,
    imputing: Imputing,
    reading: Reading,
    model: Model = "logit",
    by: By = None,
    at: At = None,
    pairs: Annotated[str, Option(help="reference, all or consecutive.")] = "reference",
    adjust: Annotated[
        str,
        Option(
            help="tukey, holm, bonferroni or none. auto is tukey for all pairs, or else holm."
        ),
    ] = "auto",
    average: Annotated[
        str, Option(help="rows, or balanced for the grid of emmeans.")
    ] = "rows",
    outcome: Annotated[str, Option(help="latent, rank, at_least or mean.")] = "latent",
    better: Better = "higher",
    alpha: Alpha = 0.05,
    label: Labels = None,
    digits: Digits = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Compare the levels of a predictor."""
    from ordstat.cli import inputs, lists, outputs

    outputs.check_targets([data], [out])
    fit = inputs.fit_for_effects(
        formula, data, model, fitting, errors, reading, sampling, imputing
    )
    options: dict[str, Any] = {"pairs": pairs, "adjust": adjust, "average": average}
    table = fit.contrasts(
        variable,
        by=lists.items(by) or None,
        at=inputs.settings(at, fit),
        alpha=alpha,
        labels=inputs.labels(label),
        outcome=cast(Any, outcome),
        better=cast(Any, better),
        **options,
    )
    outputs.report_table(table, digits, out, json)


@grouped
def treatment_effects(
    formula: Formula,
    data: Data,
    variable: Annotated[str, Argument(help="The column of arms.")],
    fitting: Fitting,
    errors: Errors,
    sampling: Sampling,
    imputing: Imputing,
    reading: Reading,
    model: Model = "logit",
    at_least: Annotated[
        list[str] | None,
        Option(help="Give the risk of this rank or a better one. May be repeated."),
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
    from ordstat.cli import inputs, lists, outputs

    outputs.check_targets([data], [out])
    fit = inputs.fit_for_effects(
        formula, data, model, fitting, errors, reading, sampling, imputing
    )
    table = fit.treatment_effects(
        variable,
        at_least=[inputs.among(rank, fit.levels) for rank in at_least or ()] or None,
        by=lists.items(by) or None,
        at=inputs.settings(at, fit),
        control=inputs.among(control, inputs.values_of(variable, fit)),
        alpha=alpha,
        labels=inputs.labels(label),
        better=cast(Any, better),
        method=cast(Any, method),
    )
    outputs.report_table(table, digits, out, json)


@grouped
def describe(
    data: Data,
    sampling: Sampling,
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
    from ordstat.cli import inputs, lists, outputs, studies

    outputs.check_targets([data], [out])
    design: dict[str, Any] = {"sampling_weights": sampling_weights}
    design |= studies.survey_options(sampling, sampling_weights, cluster)
    table = ordstat.describe(
        inputs.contents(data, reading).table,
        by=by,
        variables=lists.items(variables) or None,
        statistic=inputs.assigned(lists.items(statistic), "--statistic age=mean")
        if "=" in statistic
        else statistic,
        overall=overall,
        weights=inputs.frequencies(weights, counts),
        **design,
        subset=subset,
        labels=inputs.labels(label),
    )
    outputs.report_table(table, digits, out, json)
