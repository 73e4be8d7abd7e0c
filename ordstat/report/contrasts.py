"""The table of comparisons among predictors' levels."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from ordstat.effects import contrasts as of_levels
from ordstat.effects.comparisons import Comparisons, read_comparisons
from ordstat.effects.latent import moves_with
from ordstat.effects.margins import SLOPE, Population
from ordstat.effects.scenarios import Scenarios
from ordstat.errors import OptionError, listed, option
from ordstat.inference.variance.simultaneous import ADJUSTMENTS
from ordstat.models.fitted_model import FittedModel
from ordstat.models.nested_factors import nested_factors
from ordstat.models.parameters import Ratio
from ordstat.report.coefficients import ratio_meaning, ratio_of
from ordstat.report.estimates import (
    RowBlock,
    estimate_table,
    interval_heading,
    spread_columns,
    with_forest,
    with_shared_decimals,
)
from ordstat.report.labels import Labels
from ordstat.report.outcomes import group_text, noun_for, scale_notes
from ordstat.report.scenarios import (
    error_notes,
    grid_note,
    latent_notes,
    nesting_note,
    own_groups_note,
    scenario_text,
    tidy_numbers,
    transition_notes,
)
from ordstat.system.options import BETTER, Better, as_list, check_choice
from ordstat.tables.cells import Footnote, PValue
from ordstat.tables.table import PlottedTable

NOT_ADJUSTED = "P-values and intervals are not adjusted for the number of comparisons."
_ADJUSTED = {
    "tukey": "P-values and intervals have Tukey's adjustment for the comparisons{among}.",
    "holm": (
        "P-values have Holm's adjustment, and intervals Bonferroni's, for the "
        "comparisons{among}."
    ),
    "bonferroni": "P-values and intervals have Bonferroni's adjustment for the comparisons{among}.",
    "none": NOT_ADJUSTED,
}
NOT_ESTIMABLE = (
    "cannot be estimated: the data lack a combination of values that it needs, or give it "
    "no finite estimate"
)
_MOST_WEIGHTS_LISTED = 12


def contrasts(
    scenarios: Scenarios,
    variable: Any,
    pairs: Any,
    adjust: str | None,
    average: str,
    better: Better,
    labels: Labels,
) -> PlottedTable:
    check_choice("better", better, BETTER)
    population = scenarios.population
    labels = labels.with_factors(population)
    crossed = read_comparisons(scenarios, variable, pairs)
    variables = [each.variable for each in crossed]
    adjust = _read_adjust(adjust, crossed, pairs)
    population.check_changes(
        variables, "compare mean ranks with " + option("outcome", "mean")
    )
    if population.outcome.is_latent:
        of_levels.check_reversible(population.fitted, better)
    for name in (each.variable for each in crossed if not each.levels):
        # On a balanced grid, a step would pass for a slope of zero.
        if average != "rows" and population.slope(name) is None:
            raise of_levels.no_slope(name)
    scenarios = of_levels.without(scenarios, variables).averaged(
        average, *(each.variable for each in crossed if each.levels)
    )
    frame = of_levels.contrasts(scenarios, crossed, adjust, better)
    if as_list(pairs) in (["reference"], ["consecutive"]) and frame["estimate"].hasnans:
        _check_not_nested(population, variables[0], scenarios.keys)
    return _contrasts_table(frame, scenarios, crossed, adjust, better, labels)


def _read_adjust(adjust: str | None, crossed: Sequence[Comparisons], pairs: Any) -> str:
    adjust = "none" if adjust is None else adjust
    check_choice("adjust", adjust, ("auto", *ADJUSTMENTS))
    are_pairs = len(crossed) == 1 and not crossed[0].are_trends
    if adjust == "tukey" and not are_pairs:
        raise OptionError(
            "Tukey's method is for the pairs of one predictor's levels. Pass "
            + option("adjust", "holm")
            + "."
        )
    if adjust == "auto":
        return "tukey" if are_pairs and as_list(pairs) == ["all"] else "holm"
    return adjust


def _check_not_nested(population: Population, variable: str, keys: list[str]) -> None:
    for names in nested_factors(population.fitted, population.observed):
        outer = names[: names.index(variable)] if variable in names else []
        if blocks := listed(name for name in outer if name in keys):
            raise OptionError(
                f"{variable} lies within {blocks}, so the blocks do not share "
                "these pairs of its levels. Pass " + option("pairs", "all") + "."
            )


def _names(comparisons: Comparisons, labels: Labels, is_crossed: bool) -> Iterator[str]:
    variable = comparisons.variable
    for name in comparisons.names:
        if name == SLOPE:
            yield f"Slope of {labels.variable(variable)}"
        elif isinstance(name, str):
            yield name.capitalize()
        else:
            ends = [labels.level(variable, level) for level in name[::-1]]
            is_bare = is_crossed and not any(map(str.isalpha, "".join(ends)))
            difference = " - ".join(ends)
            yield f"{labels.variable(variable)} {difference}" if is_bare else difference


def _contrasts_table(
    frame: pd.DataFrame,
    scenarios: Scenarios,
    crossed: Sequence[Comparisons],
    adjust: str,
    better: str,
    labels: Labels,
) -> PlottedTable:
    """Lay out a block for each family of comparisons."""
    fitted, outcome = scenarios.population.fitted, scenarios.population.outcome
    ratio = _ratio_in(frame, fitted, len(crossed))
    products = itertools.product(
        *(_names(each, labels, len(crossed) > 1) for each in crossed)
    )
    names = list(map(of_levels.crossed_name, products))
    numbers = tidy_numbers(frame, scenarios.keys)
    records, blocks, joint = frame.to_dict("records"), [], []
    lost: list[str] = []
    for first in range(0, len(frame), len(names)):
        record = records[first]
        scenario = scenario_text(record, scenarios.keys, labels)
        rank = group_text(record.get("group"), outcome, fitted, labels)
        heading = "; ".join(
            filter(None, (scenario, "" if len(outcome.chosen) == 1 else rank))
        )
        rows = with_shared_decimals(numbers[first : first + len(names)])
        blocks.append(RowBlock(names, rows, heading))
        where = f" ({heading})" if heading else ""
        lost += (
            name + where for name in itertools.compress(names, rows["estimate"].isna())
        )
        if len(names) > 1 and not pd.isna(record.get("p_interaction")):
            test = f"Wald's test of all these differences together{where}: "
            joint.append((test, PValue(record["p_interaction"]), "."))
    notes = [*_notes(scenarios, crossed, ratio, better, labels)]
    if len(names) > 1 and "conf_low" in numbers:
        among = " within each block" if len(blocks) > 1 else ""
        notes[1:1] = [*joint, _ADJUSTED[adjust].format(among=among)]
    if lost:
        notes.append(
            f"A contrast shown as n/a {NOT_ESTIMABLE}. That holds for {listed(lost)}."
        )
    table = estimate_table(
        "Contrast",
        blocks,
        spread_columns(list(numbers), scenarios.alpha, ratio.heading if ratio else ""),
        title=f"Contrasts of {' × '.join(labels.variable(each.variable) for each in crossed)}",
        notes=tuple(filter(None, notes)),
        data=frame,
    )
    kind = "Difference of differences" if len(crossed) > 1 else "Difference"
    measure = ratio.name if ratio else f"{kind} in {noun_for(outcome, fitted, labels)}"
    interval = interval_heading(scenarios.alpha)
    if len(names) > 1 and adjust != "none":
        interval = f"simultaneous {interval}"
    return with_forest(table, blocks, measure, interval, as_ratios=bool(ratio))


def _ratio_in(frame: pd.DataFrame, fitted: FittedModel, n_crossed: int) -> Ratio | None:
    ratio = ratio_of(fitted) if "odds_ratio" in frame else None
    if ratio is None or n_crossed == 1:
        return ratio
    return Ratio(f"Ratio of {ratio.name.lower()}s", "Ratio", ratio.meaning)


def _notes(
    scenarios: Scenarios,
    crossed: Sequence[Comparisons],
    ratio: Ratio | None,
    better: str,
    labels: Labels,
) -> Iterator[Footnote]:
    population, variables = scenarios.population, [each.variable for each in crossed]
    fitted, variance, outcome = (
        population.fitted,
        population.variance,
        population.outcome,
    )
    yield _meaning(population, len(crossed) > 1, better, labels)
    yield from (_weights_note(each, labels) for each in crossed if each.are_trends)
    if fitted.parameters and len(crossed) > 1 and not moves_with(fitted, variables):
        yield (
            f"No term has {listed(map(labels.variable, variables))} together, so these "
            "differences come only from the model's curve, and are no evidence of interaction."
        )
    if others := covariates(fitted, variables, labels):
        averaged = grid_note(scenarios, labels) or "Averaged over the observed data."
        yield f"Adjusted for {others}. {averaged}"
    yield nesting_note(population, labels)
    yield from transition_notes(scenarios, labels)
    if not outcome.is_latent or variance is None:
        yield from scale_notes(outcome, fitted, labels)
        yield from error_notes(population)
        return
    if ratio:
        meaning = ratio_meaning(ratio, better)
        yield f"The interval is that of the {ratio.name.lower()}. {meaning}".strip()
    yield own_groups_note(population)
    yield from latent_notes(population, variables, labels)
    yield variance.full_note


def _meaning(
    population: Population, is_crossed: bool, better: str, labels: Labels
) -> str:
    fitted, outcome = population.fitted, population.outcome
    differences = "Differences of differences" if is_crossed else "Differences"
    if not outcome.is_latent:
        direction = " Lower ranks are better." if better == "lower" else ""
        return f"{differences} in {noun_for(outcome, fitted, labels)}.{direction}"
    favoured = labels.favoured_ranks([fitted], better)
    if is_crossed:
        return f"{differences} on the latent scale, which runs to {favoured}."
    return f"{differences} on the latent scale. A positive one means {favoured}."


def _weights_note(trends: Comparisons, labels: Labels) -> str:
    levels = [labels.level(trends.variable, level) for level in trends.levels]
    if len(levels) > _MOST_WEIGHTS_LISTED:
        return (
            f"The trends are orthogonal polynomials from {levels[0]} to {levels[-1]}."
        )
    weights = (
        f"{name} {', '.join(f'{weight:z.3g}' for weight in row)}"
        for name, row in zip(trends.names, trends.weights.toarray(), strict=True)
    )
    return (
        f"The weights of {listed(levels, most=len(levels))} are: {'; '.join(weights)}."
    )


def covariates(fitted: FittedModel, variables: Sequence[str], labels: Labels) -> str:
    others = (
        name for name in fitted.formula.predictor_columns if name not in variables
    )
    return listed(map(labels.variable, others), most=30)
