"""The lines and notes of a table that shows each model's average marginal effects."""

from collections.abc import Iterator, Sequence
from typing import Any

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.effects.contrasts import check_reversible
from ordstat.effects.margins import SLOPE, Population
from ordstat.effects.paths import Paths
from ordstat.effects.scenarios import Scenarios, scenarios_of, variable_names
from ordstat.errors import OptionError, listed, shown, suggestion
from ordstat.report.journal.options import TableOptions
from ordstat.report.journal.selection import Record, check_distinct
from ordstat.report.labels import Labels
from ordstat.report.margins import change_text, margins_meaning
from ordstat.report.outcomes import group_text, noun_for, scale_notes
from ordstat.report.scenarios import error_notes, latent_notes
from ordstat.tables.cells import Footnote


def _scenarios(options: TableOptions, fit: FittedAnalysis) -> Scenarios:
    assert options.outcome is not None
    return scenarios_of(fit, None, None, options.alpha, options.outcome)


def _variables(options: TableOptions, scenarios: Scenarios) -> list[str]:
    names = scenarios.changing_variables()
    return names if options.keep is None else [n for n in options.keep if n in names]


def check_kept_variables(options: TableOptions) -> None:
    names = (name for _, fit in options.fits() for name in variable_names(fit.fitted))
    known = list(dict.fromkeys(names))
    for name in options.keep or ():
        if name not in known:
            raise OptionError(
                f"keep names {shown(name)}, but margins are those of the predictors' columns."
                f"{suggestion(name, known)} They are {listed(known, most=20) or 'none'}."
            )


def margin_lines(options: TableOptions) -> list[Record]:
    lines = []
    for name, fit in options.fits():
        scenarios = _scenarios(options, fit)
        if variables := _variables(options, scenarios):
            of_fit = _lines(options, scenarios, variables)
            lines += [line | {"model": name} for line in of_fit]
    check_distinct(lines)
    if keep := options.keep:
        lines.sort(key=lambda line: keep.index(line["key"][0]))
    return lines


def _lines(
    options: TableOptions, scenarios: Scenarios, variables: Sequence[str]
) -> Iterator[Record]:
    population = scenarios.population
    labels = options.labels.with_factors(population)
    fitted, outcome = population.fitted, population.outcome
    frame, pairs = scenarios.margins(list(variables))
    if outcome.is_latent and options.better == "lower":
        check_reversible(fitted, options.better)
        turned = -frame[["estimate", "conf_high", "conf_low"]].to_numpy()
        frame[["estimate", "conf_low", "conf_high"]] = turned
    common = {
        "part": "location",
        "is_ratio": False,
        "is_shaped": False,
        "is_test": False,
    }
    for row, pair in zip(frame.to_dict("records"), pairs, strict=True):
        term, section = row["term"], ""
        if len(outcome.chosen) != 1:
            section = group_text(row.get("group"), outcome, fitted, labels)
        variable = labels.variable(term)
        level = change_text(term, pair, labels) if pair else ""
        label = f"{variable}: {level or SLOPE}"
        yield (
            row
            | common
            | {
                "key": (term, row["contrast"], section),
                "label": f"{label} ({section})" if section else label,
                "variable": variable,
                "level": level,
                "section": section,
                "is_reference": False,
                "is_withheld": population.variance is None
                or population.variance.is_withheld,
            }
        )


def margin_sentences(
    options: TableOptions, lines: Sequence[Record]
) -> Iterator[list[tuple[str, Any]]]:
    """Yield each kind of note, as a sentence for each fit under its heading."""
    by_fit = []
    for name, fit in options.fits():
        scenarios = _scenarios(options, fit)
        notes = _notes(
            scenarios.population, _variables(options, scenarios), options, lines
        )
        by_fit.append([(name, note) for note in notes])
    yield from map(list, zip(*by_fit, strict=True))


def _notes(
    population: Population,
    shown_variables: Sequence[str],
    options: TableOptions,
    lines: Sequence[Record],
) -> list[str]:
    fitted, outcome, labels = population.fitted, population.outcome, options.labels
    has_slopes = any(line["contrast"] == SLOPE for line in lines)
    is_stacked = options.layout == "stacked"
    meaning = margins_meaning(
        noun_for(outcome, fitted, labels), has_slopes=has_slopes and is_stacked
    )
    if has_slopes and not is_stacked:
        meaning += " A number's effect is for each unit."
    if outcome.is_latent:
        meaning += (
            f" A positive one means {labels.favoured_ranks([fitted], options.better)}."
        )
    elif options.better == "lower":
        meaning += " Lower ranks are better."
    if isinstance(population, Paths):
        time = labels.variable(population.schedule.time)
        meaning += (
            f" They are effects on the state at {time} {population.times[-1]:.10g}, and rest "
            "on the model of transitions."
        )
    method, *of_variance = error_notes(population)
    hidden = [n for n in variable_names(fitted) if n not in shown_variables]
    return [
        meaning,
        " ".join(map(_for_readers, scale_notes(outcome, fitted, labels))),
        " ".join(filter(None, latent_notes(population, shown_variables, labels))),
        _adjusted_for(hidden, labels) if shown_variables else "",
        _for_readers(method),
        " ".join(map(_for_readers, of_variance)),
    ]


def _adjusted_for(names: Sequence[str], labels: Labels) -> str:
    hidden = listed(map(labels.variable, names), most=30)
    return hidden and f"Also adjusted for {hidden}."


def _for_readers(note: Footnote) -> str:
    return str(getattr(note, "in_paper", note))
